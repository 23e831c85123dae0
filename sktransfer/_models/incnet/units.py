"""Adding, removing and merging units, in the parameters and in their covariance."""

import numpy as np

from ..._runtime.compile import Kernel, inlined
from ..._runtime.typing import Array
from .network import FilteredNetwork

# The first variances of a unit's shape and weights, for standardised features and targets.
_SHAPE_PRIOR = 0.25
_WEIGHT_PRIOR = 20.0


@inlined
def weight_index(network: FilteredNetwork, k: int, unit: int) -> int:
    """Return where a unit's weight for an output is among the parameters."""
    n_units, n_features = network.sites.shape
    n_later = (len(network.noise) - k) * (n_units + n_features + 1)
    return len(network.params) - n_later + unit


@inlined
def locate(network: FilteredNetwork, index: int) -> tuple[Array, int]:
    """Return the block that holds a parameter's covariances, and its place in that."""
    blocks = network.shape_blocks
    if index >= len(blocks) * blocks.shape[1]:
        blocks, index = network.blocks, index - len(blocks) * blocks.shape[1]
    return blocks[index // blocks.shape[1]], index % blocks.shape[1]


@inlined
def n_shape_params(network: FilteredNetwork) -> int:
    """Return the number of parameters in a unit's shape."""
    n_units, n_features = network.sites.shape
    n_weights = len(network.noise) * (n_units + n_features + 1)
    return (len(network.params) - n_weights) // max(n_units, 1)


@inlined
def _set_unit(network: FilteredNetwork, unit: int, values: Array, gain: float) -> None:
    """Give a place a shape and then weights, which are independent of all else."""
    per_unit = len(values) - len(network.noise)
    network.gains[unit] = gain
    for i in range(len(values)):
        index, prior, variance = unit * per_unit + i, _SHAPE_PRIOR, _SHAPE_PRIOR
        if i >= per_unit:
            index, prior = weight_index(network, i - per_unit, unit), _WEIGHT_PRIOR
            # A new weight is known to within the error that it mends.
            variance = values[i] * values[i] + 2 * network.noise[i - per_unit]
            variance = prior if network.is_lms else min(prior, variance)
        block, place = locate(network, index)
        for j in range(len(block)):
            block[place, j] = block[j, place] = 0.0
        block[place, place] = variance if gain else 0.0
        network.params[index], network.priors[index] = values[i], prior if gain else 0.0


@Kernel
def add_unit(
    values: Array, network: FilteredNetwork, gain: float, site: Array, birth: int
) -> int:
    """Add a unit, given its shape and then its weights, and return its place."""
    unit = 0
    while network.gains[unit]:
        unit += 1
    _set_unit(network, unit, values, gain)
    network.activity[unit], network.births[unit] = 0.1, birth
    for j in range(len(site)):
        network.sites[unit, j] = site[j]
    return unit


@inlined
def remove_unit(network: FilteredNetwork, unit: int) -> None:
    """Free a unit's place."""
    _set_unit(
        network, unit, np.zeros(n_shape_params(network) + len(network.noise)), 0.0
    )


@inlined
def make_up_for(network: FilteredNetwork, unit: int) -> None:
    """Correct the weights for the loss of a unit, by -(w_i / P_ii) P[:, i].

    The shapes are left alone: the correction is linear, and they are not.
    """
    n_units, n_features = network.sites.shape
    for k in range(0 if network.is_lms else len(network.noise)):
        index = weight_index(network, k, unit)
        block, i = locate(network, index)
        factor = network.params[index] / block[i, i]
        for j in range(-unit, n_units + n_features + 1 - unit):
            network.params[index + j] -= factor * block[i, i + j]


@inlined
def fold_into(network: FilteredNetwork, kept: int, unit: int, ratio: float) -> None:
    """Give one unit the weights of another, whose output is `ratio` times its own."""
    for k in range(len(network.noise)):
        index = weight_index(network, k, kept)
        network.params[index] += ratio * network.params[index + unit - kept]
        block, i = locate(network, index)
        size = 0 if network.is_lms else len(block)
        for j in range(size):
            block[i, j] += ratio * block[i + unit - kept, j]
        for j in range(size):
            block[j, i] += ratio * block[j, i + unit - kept]


@Kernel
def forget(params: Array, network: FilteredNetwork, share: float) -> None:
    """Move the units' weights, and the covariance, a share of the way to the prior.

    Left as they were, outdated units would learn to cancel each other and stay.
    """
    for k in range(len(network.noise)):
        for unit in range(len(network.gains)):
            params[weight_index(network, k, unit)] *= 1 - share
    for index in range(len(params)):
        block, i = locate(network, index)
        for j in range(len(block)):
            block[i, j] *= 1 - share
        block[i, i] += share * network.priors[index]
