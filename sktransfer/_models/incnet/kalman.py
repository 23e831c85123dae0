"""The extended Kalman filter's update, row after row.

With d = df/dp: e = y - f, R_y = R + d'Pd, p += e Pd / R_y, P += Q - Pd d'P / R_y.
Several outputs are observed one after another. A unit's shape and gates reach them all
through the unit's one output, so they are updated once, however many outputs there are.
"""

import numpy as np

from ..._runtime.compile import Kernel, inlined
from ..._runtime.scalar import exp, sigmoid
from ..._runtime.typing import Array
from .covariance import dot, downdate
from .forward import biradial, evaluate, linearize, output_variance, span_of
from .levels import EFFECT, GATE, Levels, find_entries, observe
from .network import FilteredNetwork
from .noise import (
    MAX_SURPRISE,
    MEAN_WEIGHT,
    error_bound,
    track_noise,
    track_target,
    varied_share,
)

_MIN_NOISE = 1e-12
_LMS_RATE = 0.3
# A class whose probability is within this of its label is not updated.
_SETTLED = 1e-3
# A row of a class is heavy at this many times the mean weight.
_HEAVY = 3.0
# The process noise per row and parameter is this many times R, up to this much.
_DRIFT_PER_NOISE, _MAX_DRIFT = 5.0, 1e-5
# The rows that the running mean of a unit's activity reaches back.
_ACTIVITY_ROWS = 2000

_biradial = biradial.loop


@inlined
def _to_probabilities(raw: Array) -> None:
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
def _heavy_step(
    share: float, is_member: bool, weight: float, variance: float
) -> tuple[float, float]:
    """Return the e and R_y that move a logit of this variance to its posterior's mode.

    A heavy row moves it too far for the loss to count as quadratic. The move m solves
    m = variance * weight * (the probability of a mistake after it).
    """
    right = min(max(share if is_member else 1 - share, 1e-12), 1 - 1e-12)
    logit, low, high = np.log(right / (1 - right)), 0.0, min(variance * weight, 30.0)
    move, wrong = 0.0, 1 - right
    for _ in range(24):
        move = (low + high) / 2
        wrong = sigmoid(-logit - move)
        low, high = (move, high) if move < variance * weight * wrong else (low, move)
    # The loss's mean curvature along the move, as if the row came in many light parts.
    curvature = max((1 - right - wrong) / move, wrong * (1 - wrong))
    total = variance + 1 / (weight * curvature)
    return (1 if is_member else -1) * move / variance * total, total


@Kernel
def learn(
    cells: Array,
    features: Array,
    targets: Array,
    scales: Array,
    target_scales: Array,
    ranges: tuple[Array, Array],
    network: FilteredNetwork,
    levels: Levels,
    running: Array,
    given: tuple[Array, Array],
    age: int,
    agility: float,
    is_classifier: bool,
    out: Array,
) -> None:
    """Learn some rows, and put each one's squared error and its e^2 / R_y in `out`.

    A row of `targets` has a class's index or a value per output, and then the row's weight.
    `given` has one row's unit outputs and slopes, or is empty if the units are biradial.
    """
    params, noise, n_outputs = network.params, network.noise, len(network.noise)
    n_units, n_features = network.sites.shape
    n_inputs = n_units + n_features + 1
    n_shapes = len(params) - n_outputs * n_inputs
    units, slopes = given
    if not len(units):
        units = np.empty(n_units)
        slopes = np.zeros((n_units, n_shapes // max(n_units, 1)))
    per_unit, entries = slopes.shape[1], np.empty((n_features, 2), np.int64)
    factors, inputs, fitted = np.empty(n_units), np.empty(n_inputs), np.empty(n_outputs)
    d, projected, step, process = np.empty((4, len(params)))
    # For each unit's output, and then for each output's effects: the variance at first
    # and as it stands, the process noise, and the arguments of `observe`.
    first_spreads, spreads, drifts, pulls, shrinks = np.empty((5, n_units + n_outputs))

    for row in range(len(cells)):
        age += 1
        for j in range(n_features):
            if cells[row, j] == cells[row, j]:
                ranges[0][j] = min(ranges[0][j], cells[row, j])
                ranges[1][j] = max(ranges[1][j], cells[row, j])
        running[MEAN_WEIGHT, 0] += (targets[row, -1] - running[MEAN_WEIGHT, 0]) / age
        weight = targets[row, -1] / running[MEAN_WEIGHT, 0]

        found = entries[: find_entries(levels, cells[row], scales, entries)]
        if not len(given[0]):
            _biradial(features[row], params, network.gains, units, slopes)
        evaluate(network, levels, found, features[row], units, factors, inputs, fitted)
        linearize(network, levels, found, factors, inputs, slopes, projected, spreads)
        if is_classifier:
            _to_probabilities(fitted)

        # Only active units get process noise, or a seldom active one would be pruned.
        shape_drift = 0.0
        for k in range(n_outputs):
            drift = min(_MAX_DRIFT, _DRIFT_PER_NOISE * noise[k])
            drifts[n_units + k] = agility * weight * drift * varied_share(running, k)
            shape_drift += drifts[n_units + k] / n_outputs
        for unit in range(n_units):
            square = inputs[unit] * inputs[unit]
            network.activity[unit] += (square - network.activity[unit]) / _ACTIVITY_ROWS
            drifts[unit] = shape_drift * min(square, 1.0)
            for i in range(per_unit):
                process[unit * per_unit + i] = drifts[unit]
        for k in range(n_outputs):
            own = process[n_shapes + k * n_inputs :]
            for i in range(n_inputs):
                own[i] = drifts[n_units + k] * min(inputs[i] * inputs[i], 1.0)
        for i in range(len(spreads)):
            first_spreads[i], pulls[i], shrinks[i] = spreads[i], 0.0, 0.0
        for i in range(len(step)):
            step[i] = 0.0

        squares, surprise = 0.0, 0.0
        for k in range(n_outputs):
            if is_classifier:
                # Near f, log loss is a squared error of (y - p) / v, of variance 1 / v.
                error = (targets[row, 0] == k + (n_outputs == 1)) - fitted[k]
                spread = fitted[k] * (1 - fitted[k])
                squares += error * error
                surprise += error * error / (spread + 0.01)
                if abs(error) < _SETTLED:
                    continue
                spread = max(
                    spread, abs(error) / 2
                )  # Or a sure mistake would overshoot.
                error, variance = error / spread, 1 / spread
            else:
                y = (targets[row, k] - target_scales[0, k]) / target_scales[1, k]
                y = min(max(y, -1e100), 1e100)
                error, variance = y - fitted[k], noise[k]
                squares += error * error
                track_target(running, k, targets[row, k], y, weight, age)
            uncertainty = output_variance(
                network, k, inputs, slopes, spreads, d, projected
            )
            total = variance / weight + uncertainty
            if is_classifier and weight > _HEAVY:
                is_member = error > 0
                error, total = _heavy_step(fitted[k], is_member, weight, uncertainty)
            if not is_classifier:
                expected = variance + (0.0 if network.is_lms else uncertainty)
                bound = error_bound(running, k, expected)
                surprise += min(error * error / expected, MAX_SURPRISE**2)
                ratio = track_noise(running, k, error, bound, expected, weight, age)
                noise[k] = max(variance * ratio, _MIN_NOISE)
                total *= max(1.0, error * error / bound)

            # The earlier outputs' updates have mended some of the error.
            blocks, start, stop = span_of(network, k, n_inputs)
            weights = params[n_shapes + k * n_inputs :]
            error -= dot(d[start:stop], step[start:])
            for unit in range(n_units):
                error -= weights[unit] * first_spreads[unit] * pulls[unit]
            gain = error / total * (_LMS_RATE if network.is_lms else 1.0)
            pulls[n_units + k], shrinks[n_units + k] = gain, 1 / total
            for unit in range(n_units):
                if first_spreads[unit] > 0:
                    slope = weights[unit] * spreads[unit] / first_spreads[unit]
                    pulls[unit] += gain * slope
                    shrinks[unit] += slope * slope / total
                    spreads[unit] -= (weights[unit] * spreads[unit]) ** 2 / total
            own, moves, scale = projected[start:stop], step[start:], 1 / np.sqrt(total)
            for i in range(len(own)):
                moves[i] += gain * own[i]
            for i in range(len(own)):
                own[i] *= scale
            if not network.is_lms:
                downdate(blocks, own, process[start:], network.priors[start:])
            for i in range(start, stop):
                process[i] = 0.0

        for unit in range(n_units if len(network.shape_blocks) else 0):
            own, moves = projected[unit * per_unit :], step[unit * per_unit :]
            scale = np.sqrt(shrinks[unit])
            for i in range(per_unit):
                moves[i] = pulls[unit] * own[i]
                own[i] *= scale
        if not network.is_lms:
            downdate(network.shape_blocks, projected, process, network.priors)
        for i in range(len(params)):
            params[i] += step[i]
        for unit in range(n_units):
            pulls[unit] *= inputs[unit]
            shrinks[unit] *= inputs[unit] * inputs[unit]
        for kind in (GATE, EFFECT):
            start, stop = (0, n_units) if kind == GATE else (n_units, len(pulls))
            observe(
                levels,
                found,
                kind,
                start,
                pulls[start:stop],
                shrinks[start:],
                drifts[start:],
            )
        out[row, 0] = squares / n_outputs
        out[row, 1] = min(weight, 1.0) * surprise / n_outputs
