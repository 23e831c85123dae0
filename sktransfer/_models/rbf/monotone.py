"""Networks that only rise, or only fall, with some features.

Every unit that reads such a feature moves one way with all of them, and its weight has
the sign that makes this the right way. Solvers hold those signs, so the constraint holds
for any values of the other features, and after any further training.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._runtime.typing import Array
from .network import Network


def constrain(network: Network, directions: Array) -> Network:
    """Return the network with its parameters' signs fixed. `directions` has 1, -1 or 0."""
    if not directions.any():
        return network
    params, signs = network.params.copy(), np.zeros(len(network.params), np.int8)
    (geometry, _), (own_signs, readout_signs) = map(network.split, (params, signs))
    groups, unit_signs = [], []
    for units, own, held in zip(network.transfers, geometry, own_signs, strict=True):
        units, ways = units._monotone(own, held, directions)
        groups.append(units)
        unit_signs.append(ways)
    linear = directions[: len(directions) * network.linear]
    readout_signs[:-1] = np.concatenate([*unit_signs, linear])[:, None]
    params = np.where(signs, signs * abs(params), params)
    return replace(network, transfers=groups, params=params, signs=signs)


def read_constraints(given: Any, n_columns: int, names: Array | None) -> Array:
    """Return 1, -1 or 0 for each column, from the user's `monotonic_cst`."""
    if given is None:
        return np.zeros(n_columns, int)
    values = given
    if isinstance(given, dict):
        known = [] if names is None else names.tolist()
        if unknown := [name for name in given if name not in known]:
            raise ValueError(
                f"monotonic_cst names {unknown}, which are not columns of X."
            )
        values = [given.get(name, 0) for name in known or range(n_columns)]
    if np.shape(values) != (n_columns,) or not all(v in (-1, 0, 1) for v in values):
        raise ValueError(
            f"monotonic_cst must give 1, -1 or 0 for each of the {n_columns} columns, or "
            f"be a dict of those by column name; got {given!r}."
        )
    return np.array(values, int)
