"""Networks that only rise, or only fall, with some features.

Every unit that reads such a feature moves one way with all of them, and its weight has
the sign that makes this the right way. Solvers hold those signs, so the constraint holds
for any values of the other features, and after any further training.
"""

from dataclasses import replace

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
