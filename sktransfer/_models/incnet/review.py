"""The review that follows every few rows: forgetting, pruning and growth."""

import numpy as np

from ..._runtime.compile import Kernel, inlined
from ..._runtime.scalar import ONE, TINY
from ..._runtime.typing import Array
from ...transfer._biradial import unpack_window, window, window_power
from .arrays import State, named
from .forward import predict, to_probabilities
from .growth import Evidence, grow, propose_box
from .inputs import encode
from .network import FilteredNetwork
from .noise import MEAN_WEIGHT, error_bound
from .pruning import shrink
from .units import forget

#: The rows from one review to the next.
PERIOD = 16
# When most of a period's rows have an e^2 / R_y this high, the function has changed.
_CHANGE = 3.0
# A row proposes a unit when its e^2 / R_y passes this: chi-square's 80% quantile.
_SURPRISE = 1.64
# So many of a period's most surprising rows share the candidates.
_N_SITES = 4
# The thresholds for growth and pruning rise from 0 over this many rows. Units that come
# early shape the fit best, and there is little evidence for them yet.
_MATURE = 4000
# Rows whose loss has less curvature than this, as with a rare class, count as fewer.
_FULL_CURVATURE = 0.08
# As evidence, an error is cut off at this many times the bound for outliers.
_MAX_ERROR = 1.5

_encode, _predict, _forget = encode.loop, predict.loop, forget.loop


@Kernel
def assess(
    scores: Array, places: Array, network: FilteredNetwork, sites: Array
) -> bool:
    """Forget if the function has changed, and tell whether a unit may be added.

    `places` are the recent rows' in the ring, oldest first. `sites` gets, for each
    candidate, the index among those of one of the most surprising rows.
    """
    first = max(0, len(places) - PERIOD)
    n_sites, n_high, total = min(_N_SITES, len(places)), 0, 0.0
    for row in range(first, len(places)):
        own, rank = scores[places[row], 1], 0
        n_high, total = n_high + (own > _CHANGE), total + own
        for other in range(first, len(places)):
            rival = scores[places[other], 1]
            rank += rival > own or (rival == own and other < row)
        for i in range(rank, len(sites) if rank < n_sites else 0, n_sites):
            sites[i] = row
    n_outputs, noise, has_room = len(network.noise), 0.0, False
    for k in range(n_outputs):
        noise += network.noise[k] / n_outputs
    if n_high > 0.75 * PERIOD:
        _forget(network.params, network, min(1.0, noise * total / PERIOD))
    for unit in range(len(network.gains)):
        has_room |= network.gains[unit] == 0
    return has_room and scores[places[sites[0]], 1] > _SURPRISE / n_outputs


@Kernel
def find_errors(raw: Array, places: Array, state: State) -> tuple[Array, Array]:
    """Return `Evidence`'s errors and curvatures, given the raw outputs at some places."""
    stream, network, _ = named(state)
    (n_rows, n_outputs), scales = raw.shape, stream.target_scales
    errors, curvatures = np.empty((n_outputs, n_rows)), np.empty((n_outputs, n_rows))
    mean_weight = stream.running[MEAN_WEIGHT, 0]
    for row in range(n_rows):
        y, fitted = stream.targets[places[row]], raw[row]
        weight = y[-1] / mean_weight if mean_weight else 1.0
        if stream.is_classifier:
            to_probabilities(fitted)
        for k in range(n_outputs):
            if stream.is_classifier:
                error = (y[0] == k + (n_outputs == 1)) - fitted[k]
                curvature = fitted[k] * (1 - fitted[k])
            else:
                error, curvature = (y[k] - scales[0, k]) / scales[1, k] - fitted[k], 1.0
                bound = np.sqrt(error_bound(stream.running, k, network.noise[k]))
                error = min(max(error, -_MAX_ERROR * bound), _MAX_ERROR * bound)
            errors[k, row], curvatures[k, row] = weight * error, weight * curvature
    return errors, curvatures


_find_errors = find_errors.loop


@inlined
def box_outputs(shapes: Array, features: Array) -> Array:
    """Return each biradial unit's outputs on some rows, found in single precision."""
    n_rows, n_features = features.shape
    # The product shares an array with its inputs, for the reason that `biradial` gives.
    columns = np.empty((n_features + 1, n_rows), np.float32)
    shape, out = np.empty((1, 3, 1), np.float32), np.empty((len(shapes), n_rows))
    for j in range(n_features):
        for row in range(n_rows):
            columns[j, row] = features[row, j]
    for unit in range(len(shapes)):
        for row in range(n_rows):
            columns[n_features, row] = ONE
        for j in range(n_features):
            for kind in range(3):
                shape[0, kind, 0] = shapes[unit, kind * n_features + j]
            unpacked = unpack_window(shape, 0, 0)
            for row in range(n_rows):
                x = columns[j, row]
                value = window(x, window_power(x, x, unpacked), unpacked)[0]
                columns[n_features, row] = max(columns[n_features, row] * value, TINY)
        for row in range(n_rows):
            out[unit, row] = columns[n_features, row]
    return out


@inlined
def _transposed(values: Array) -> Array:
    out = np.empty((values.shape[1], len(values)))
    for i in range(len(values)):
        for j in range(len(out)):
            out[j, i] = values[i, j]
    return out


@inlined
def _strictness(curvatures: Array, age: int) -> float:
    """Return the share of the thresholds for growth and pruning that is in force."""
    total, (n_outputs, n_rows) = 0.0, curvatures.shape
    for k in range(n_outputs):
        for row in range(n_rows):
            total += curvatures[k, row]
    return min(1.0, min(1.0, total / n_rows / _FULL_CURVATURE) * age / _MATURE)


@Kernel
def review(
    draws: Array,
    places: Array,
    sites: Array,
    state: State,
    given: tuple[Array, Array, Array],
    age: int,
    may_grow: bool,
    may_shrink: bool,
) -> None:
    """Remove a unit, and add one, if the rows at some places of the ring say so.

    `given` has the units' outputs on those rows, the candidates' shapes and their outputs,
    or is empty if the units are biradial.
    """
    stream, network, levels = named(state)
    n_rows, (n_units, n_features) = len(places), network.sites.shape
    cells, features = np.empty((n_rows, n_features)), np.empty((n_rows, n_features))
    for row in range(n_rows):
        for j in range(n_features):
            cells[row, j] = stream.memory[places[row], j]
    _encode(cells, stream.origins, stream.scales, stream.places, features)
    units, shapes, outputs = given
    if not len(units):
        # The candidates' shapes, and then those of the network's units.
        n_new, per_unit = len(sites) if may_grow else 0, 3 * n_features
        shapes = np.empty((n_new + n_units, per_unit))
        for i in range(n_new):
            propose_box(features, sites[i], draws[i], stream.is_classifier, shapes[i])
        for unit in range(n_units):
            for i in range(per_unit):
                shapes[n_new + unit, i] = network.params[unit * per_unit + i]
        outputs = box_outputs(shapes, features)
        units = _transposed(outputs[n_new:])
    raw = np.empty((n_rows, len(network.noise)))
    _predict(cells, features, units, state, raw)
    errors, curvatures = _find_errors(raw, places, state)
    strictness = _strictness(curvatures, age)
    if may_shrink:
        shrink(network, _transposed(units), age, strictness)
    if may_grow:
        recent = Evidence(cells, features, errors, curvatures)
        candidates = sites, draws, shapes, outputs
        grow(network, levels, stream, recent, candidates, age, strictness)
