"""A network's outputs for a row, their derivatives, and their variance.

The kernels evaluate biradial units themselves. For any other transfer function they are
given the units' outputs, and their derivatives in the shapes.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime.compile import Kernel, inlined
from ..._runtime.scalar import exp, sigmoid
from ..._runtime.typing import Array
from ...transfer._biradial import unpack_window, window, window_power
from .covariance import dot, project
from .inputs import EncoderArrays, encode
from .levels import (
    EFFECT,
    GATE,
    LevelArrays,
    Levels,
    find_entries,
    posterior,
    prior_precision,
)
from .network import FilteredNetwork, NetworkArrays

# Smaller values become 0: they move nothing, and would breed denormal numbers.
_NEGLIGIBLE = 1e-30
# A unit's shape learns nothing from a row at which all its derivatives are below this.
_FLAT = 1e-4

#: The fields of `StreamArrays`, the encoder, the network and the levels. Numba reads plain
#: tuples three times as quickly as named ones, which matters to a call for one row.
State = tuple[tuple[Any, ...], ...]


class StreamArrays(NamedTuple):
    """What the kernels need of a `Stream`'s own fields."""

    blank: Array
    target_scales: Array
    running: Array
    is_classifier: bool


@inlined
def named(state: State) -> tuple[StreamArrays, Any, Any, Any]:
    """Return the stream, the encoder, the network and the levels, with named fields."""
    stream, encoder = StreamArrays(*state[0]), EncoderArrays(*state[1])
    return stream, encoder, NetworkArrays(*state[2]), LevelArrays(*state[3])


@inlined
def to_probabilities(raw: Array) -> None:
    """Turn one row's logits into probabilities, in place."""
    peak = 0.0 if len(raw) == 1 else raw[0]
    for k in range(len(raw)):
        peak = max(peak, raw[k])
    total = exp(-peak) if len(raw) == 1 else 0.0
    for k in range(len(raw)):
        raw[k] = exp(raw[k] - peak)
    for k in range(len(raw)):
        total += raw[k]
    for k in range(len(raw)):
        raw[k] /= total


@inlined
def biradial(
    features: Array, params: Array, gains: Array, units: Array, slopes: Array
) -> None:
    """Put the biradial units' outputs for one row in `units`, and their derivatives."""
    n_units, n_features = len(units), len(features)
    # All the windows lie side by side, so that one long loop is vectorised. Its inputs and
    # results share one array, or where they lie would decide whether it is, and so rounding.
    windows, count = np.empty((2, 4, n_units * n_features + 32)), 0
    for unit in range(n_units):
        for kind in range(4 if gains[unit] else 0):
            source = params[(3 * unit + kind) * n_features :] if kind < 3 else features
            target = windows[0, kind, count:]
            for i in range(n_features):
                target[i] = source[i]
        count += n_features if gains[unit] else 0
    values, partials = windows[1, 3], windows[1]
    for i in range(count):
        x, unpacked = windows[0, 3, i], unpack_window(windows, 0, i)
        values[i], by_shape = window(x, window_power(x, x, unpacked), unpacked)
        partials[0, i], partials[1, i], partials[2, i] = by_shape
    first = 0
    for unit in range(n_units):
        product = 1.0 if gains[unit] else 0.0
        for i in range(n_features if gains[unit] else 0):
            product = max(product * values[first + i], _NEGLIGIBLE)
        units[unit] = product
        for kind in range(3 if gains[unit] else 0):
            source, target = partials[kind, first:], slopes[unit, kind * n_features :]
            for i in range(n_features):
                target[i] = product * source[i]
        first += n_features if gains[unit] else 0


@inlined
def evaluate(
    network: FilteredNetwork,
    levels: Levels,
    found: Array,
    features: Array,
    units: Array,
    factors: Array,
    inputs: Array,
    raw: Array,
) -> None:
    """Fill in each unit's gain times its gates, the readout's inputs, and the raw outputs."""
    n_units, n_outputs = len(units), len(raw)
    for unit in range(n_units):
        factors[unit] = network.gains[unit]
    for k in range(n_outputs):
        raw[k] = 0.0
    for i in range(len(found)):
        prior = prior_precision(levels, found[i, 0], GATE)
        for unit in range(n_units):
            factors[unit] *= 2 * sigmoid(posterior(levels, found[i, 1], unit, prior)[0])
        prior = prior_precision(levels, found[i, 0], EFFECT)
        for k in range(n_outputs):
            raw[k] += posterior(levels, found[i, 1], n_units + k, prior)[0]
    for unit in range(n_units):
        value = units[unit] * factors[unit]
        inputs[unit] = value if abs(value) > _NEGLIGIBLE else 0.0
    for i in range(len(features)):
        inputs[n_units + i] = features[i]
    inputs[-1] = 1.0
    for k in range(n_outputs):
        raw[k] += dot(inputs, network.params[-(n_outputs - k) * len(inputs) :])


@inlined
def linearize(
    network: FilteredNetwork,
    levels: Levels,
    found: Array,
    factors: Array,
    inputs: Array,
    slopes: Array,
    projected: Array,
    spreads: Array,
) -> None:
    """Scale the slopes by the factors, and find what is uncertain outside `blocks`.

    `spreads` gets the variance of each unit's output, from its gates and its shape block,
    and then that of each output's effects. `projected` gets P d for the shape blocks.
    """
    n_units, per_unit = slopes.shape
    for unit in range(n_units):
        is_flat = dot(slopes[unit], slopes[unit]) * factors[unit] ** 2 < _FLAT**2
        for i in range(per_unit):
            slope = slopes[unit, i] * factors[unit]
            slopes[unit, i] = 0.0 if is_flat or abs(slope) < _NEGLIGIBLE else slope
    project(network.shape_blocks, slopes.ravel(), projected)
    for k in range(len(spreads)):
        has_block = k < n_units and len(network.shape_blocks) > 0
        spreads[k] = dot(slopes[k], projected[k * per_unit :]) if has_block else 0.0
    for i in range(len(found)):
        prior = prior_precision(levels, found[i, 0], GATE)
        for unit in range(n_units):
            mean, variance = posterior(levels, found[i, 1], unit, prior)
            spreads[unit] += variance * (inputs[unit] * sigmoid(-mean)) ** 2
        prior = prior_precision(levels, found[i, 0], EFFECT)
        for k in range(n_units, len(spreads)):
            spreads[k] += posterior(levels, found[i, 1], k, prior)[1]


@inlined
def span_of(network: FilteredNetwork, k: int, n_inputs: int) -> tuple[Array, int, int]:
    """Return the blocks that hold an output's weights, and their parameters' range."""
    if len(network.blocks) == 1 and not len(network.shape_blocks):
        return network.blocks, 0, len(network.params)
    count = len(network.blocks) // len(network.noise)
    start = len(network.params) - (len(network.noise) - k) * n_inputs
    return network.blocks[k * count : (k + 1) * count], start, start + n_inputs


@inlined
def output_variance(
    network: FilteredNetwork,
    k: int,
    inputs: Array,
    slopes: Array,
    spreads: Array,
    d: Array,
    projected: Array,
) -> float:
    """Return an output's variance. Fill in d = df/dp and P d, over its `span_of`."""
    n_units, per_unit = slopes.shape
    blocks, start, stop = span_of(network, k, len(inputs))
    first = len(d) - (len(network.noise) - k) * len(inputs)
    weights, own = network.params[first:], d[first:]
    for i in range(start, stop):
        d[i] = 0.0
    for unit in range(n_units if start == 0 else 0):
        by_shape = d[unit * per_unit :]
        for i in range(per_unit):
            by_shape[i] = weights[unit] * slopes[unit, i]
    for i in range(len(inputs)):
        own[i] = inputs[i]
    project(blocks, d[start:], projected[start:])
    variance = dot(d[start:stop], projected[start:]) + spreads[n_units + k]
    for unit in range(n_units):
        variance += weights[unit] * weights[unit] * spreads[unit]
    return max(variance, 0.0)


_encode = encode.loop


@Kernel
def predict(
    cells: Array, state: State, features: Array, units: Array, raw: Array
) -> None:
    """Fill in the raw outputs, and scale the given `units` by their gains and gates.

    With no `features`, the cells are one row of a biradial network, whose units are found.
    """
    _, encoder, network, levels = named(state)
    n_units, n_features = network.sites.shape
    if not len(features):
        features, slopes = np.empty(cells.shape), np.empty((n_units, 3 * n_features))
        _encode(cells, state[1], features)
        biradial(features[0], network.params, network.gains, units[0], slopes)
    entries = np.empty((n_features, 2), np.int64)
    factors, inputs = np.empty(n_units), np.empty(n_units + n_features + 1)
    for row in range(len(cells)):
        found = entries[: find_entries(levels, cells[row], encoder.scales, entries)]
        own = units[row]
        evaluate(network, levels, found, features[row], own, factors, inputs, raw[row])
        for unit in range(n_units):
            own[unit] = inputs[unit]


@Kernel
def predict_variances(
    cells: Array, features: Array, state: State, units: Array, slopes: Array, out: Array
) -> None:
    """Put in `out` the variance that the parameters' own gives one row's raw outputs."""
    _, encoder, network, levels = named(state)
    found = np.empty((len(cells), 2), np.int64)
    found = found[: find_entries(levels, cells, encoder.scales, found)]
    factors, inputs = np.empty(len(units)), np.empty(len(units) + len(cells) + 1)
    d, projected = np.empty(len(network.params)), np.empty(len(network.params))
    spreads = np.empty(len(units) + len(out))
    evaluate(network, levels, found, features, units, factors, inputs, out)
    linearize(network, levels, found, factors, inputs, slopes, projected, spreads)
    for k in range(len(out)):
        out[k] = output_variance(network, k, inputs, slopes, spreads, d, projected)
