"""When a unit is pruned or merged."""

import numpy as np

from ..._runtime.compile import inlined
from ..._runtime.typing import Array
from .covariance import dot
from .network import FilteredNetwork
from .units import fold_into, locate, make_up_for, remove_unit, weight_index

# A unit goes when its w^2 / P_ww is below this, once it is this many rows old.
_SALIENCE = 3.84
_PROBATION = 300
# Units merge when the cosine of their outputs on the recent rows is above this.
_ALIKE = 0.999
# At full size, a unit that explains less than this share of the noise makes room.
_IDLE = 1e-3
# A merger may add this share to an output's noise.
_MAX_LOSS = 0.1


@inlined
def _salience(network: FilteredNetwork, unit: int, is_full: bool, n_rows: int) -> float:
    """Return a unit's w^2 / P_ww, summed over the outputs."""
    salience, explained = 0.0, 0.0
    for k in range(len(network.noise)):
        index = weight_index(network, k, unit)
        block, i = locate(network, index)
        square = network.params[index] * network.params[index]
        salience += square / block[i, i]
        explained += square * network.activity[unit] / network.noise[k]
    if network.is_lms:  # It keeps no variances, so judge by the recent rows.
        return explained * n_rows
    return 0.0 if is_full and explained < _IDLE else salience


@inlined
def _most_alike(outputs: Array) -> tuple[int, int, float]:
    """Return the two units whose outputs have the greatest cosine, and its square."""
    first, second, greatest, squares = 0, 0, 0.0, np.empty(len(outputs))
    for b in range(len(outputs)):
        squares[b] = dot(outputs[b], outputs[b]) + 1e-3
        for a in range(b):
            product = dot(outputs[a], outputs[b])
            if product * product > greatest * squares[a] * squares[b]:
                first, second = a, b
                greatest = product * product / (squares[a] * squares[b])
    return first, second, greatest


@inlined
def shrink(
    network: FilteredNetwork, outputs: Array, age: int, strictness: float
) -> None:
    """Prune the least salient unit if it is not significant, or merge two that are alike.

    `outputs` has a row for each unit, of its outputs on the recent rows.
    """
    (n_units, n_rows), is_full = outputs.shape, True
    for unit in range(n_units):
        is_full &= network.gains[unit] != 0
    weakest, least = -1, np.inf
    for unit in range(n_units):
        if network.gains[unit] and age - network.births[unit] > _PROBATION:
            salience = _salience(network, unit, is_full, n_rows)
            if salience < least:
                weakest, least = unit, salience
    if weakest < 0:
        return
    if least < strictness * _SALIENCE * np.sqrt(len(network.noise)):
        make_up_for(network, weakest)
    else:
        kept, weakest, alike = _most_alike(outputs)
        if alike < _ALIKE * _ALIKE:
            return
        own, other = outputs[weakest], outputs[kept]
        ratio = dot(own, other) / dot(other, other)
        lost = (dot(own, own) - ratio * dot(own, other)) / n_rows
        for k in range(len(network.noise)):
            weight = network.params[weight_index(network, k, weakest)]
            if lost * weight * weight > _MAX_LOSS * network.noise[k]:
                return
        fold_into(network, kept, weakest, ratio)
    remove_unit(network, weakest)
