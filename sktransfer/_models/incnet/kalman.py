"""The extended Kalman filter's update, row after row.

With d = df/dp: e = y - f, R_y = R + d'Pd, p += e Pd / R_y, P += Q - Pd d'P / R_y.
Several outputs are observed one after another. A unit's shape and gates reach them all
through the unit's one output, so they are updated once, however many outputs there are.
"""

import numpy as np

from ..._runtime.compile import Kernel, inlined
from ..._runtime.scalar import sigmoid
from ..._runtime.typing import Array
from .covariance import dot, downdate
from .forward import (
    State,
    biradial,
    evaluate,
    linearize,
    named,
    output_variance,
    span_of,
    to_probabilities,
)
from .inputs import encode
from .levels import find_entries, observe
from .noise import MEAN_WEIGHT, track_noise, track_target, varied_share

_MIN_NOISE = 1e-12
_LMS_RATE = 0.3
# A row's score e^2 / R_y is cut off here.
_MAX_SURPRISE = 16.0
# A class whose weighted error is below this is updated only now and then.
_SMALL_ERROR = 0.02
# The multiples of an irrational number spread evenly over [0, 1), and follow no season.
_GOLDEN = (5**0.5 - 1) / 2
# The process noise per row and parameter is this many times R, up to this much.
_DRIFT_PER_NOISE, _MAX_DRIFT = 5.0, 1e-5
# A class's intercept gains this much variance, as a share of its own over the age. The first
# rows were weighed at probabilities far from a rare class's, and must be outgrown.
_FADING, _FIRST_AGE = 2.0, 20
# The rows that the running mean of a unit's activity reaches back.
_ACTIVITY_ROWS = 2000

_encode = encode.loop


@inlined
def _logit_step(
    share: float, is_member: bool, weight: float, variance: float
) -> tuple[float, float]:
    """Return the e and R_y that move a logit of this variance to its posterior's mode.

    An uncertain logit, or a heavy row, moves too far for the loss to count as quadratic.
    The move m solves m = variance * weight * (the probability of a mistake after it).
    """
    right = min(max(share if is_member else 1 - share, 1e-12), 1 - 1e-12)
    logit, low = np.log(right / (1 - right)), 0.0
    high = min(variance * weight * (1 - right), 30.0)
    move, wrong = 0.0, 1 - right
    for _ in range(16):
        move = (low + high) / 2
        wrong = sigmoid(-logit - move)
        low, high = (move, high) if move < variance * weight * wrong else (low, move)
    # The loss's mean curvature along the move, as if the row came in many light parts.
    curvature = max((1 - right - wrong) / move, wrong * (1 - wrong))
    total = variance + 1 / (weight * curvature)
    return (1 if is_member else -1) * move / variance * total, total


@inlined
def _thin(
    shares: Array, label: float, weight: float, age: int, counts: Array
) -> tuple[float, float, bool]:
    """Put in `counts` how many rows each class's update stands for, which may be 0.

    A small error is learned with a chance in proportion to it, and counts that much more.
    Return the sums of the squared errors and of e^2 / R_y, and whether any class is updated.
    """
    squares, surprise, is_due = 0.0, 0.0, False
    for k in range(len(shares)):
        error = (label == k + (len(shares) == 1)) - shares[k]
        squares += error * error
        surprise += error * error / (shares[k] * (1 - shares[k]) + 0.01)
        chance = min(1.0, abs(error) * weight / _SMALL_ERROR)
        turn = (age + k * k) * _GOLDEN
        counts[k] = 1 / chance if turn - np.floor(turn) < chance else 0.0
        is_due |= counts[k] > 0
    return squares, surprise, is_due


@Kernel
def learn(
    rows: tuple[Array, Array, Array],
    state: State,
    given: tuple[Array, Array],
    age: int,
    drift_scale: float,
) -> None:
    """Learn `rows` of cells and of targets, and fill in their scores, which come third.

    `given` has one row's unit outputs and slopes, or is empty if the units are biradial.
    """
    cells, targets, scores = rows
    stream, encoder, network, levels = named(state)
    blank, scales, running, is_classifier = stream
    for row in range(len(cells)):
        for j in range(len(blank)):
            x = cells[row, j]
            if x == x:
                blank[j], encoder.lows[j] = False, min(encoder.lows[j], x)
                encoder.highs[j] = max(encoder.highs[j], x)
    features = np.empty(cells.shape)
    _encode(cells, state[1], features)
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
    counts = np.empty(n_outputs)

    for row in range(len(cells)):
        age += 1
        running[MEAN_WEIGHT, 0] += (targets[row, -1] - running[MEAN_WEIGHT, 0]) / age
        weight = targets[row, -1] / running[MEAN_WEIGHT, 0]

        found = entries[: find_entries(levels, cells[row], encoder.scales, entries)]
        if not len(given[0]):
            biradial(features[row], params, network.gains, units, slopes)
        evaluate(network, levels, found, features[row], units, factors, inputs, fitted)
        for unit in range(n_units):
            square = inputs[unit] * inputs[unit]
            network.activity[unit] += (square - network.activity[unit]) / _ACTIVITY_ROWS
        squares, surprise, is_due = 0.0, 0.0, True
        if is_classifier:
            to_probabilities(fitted)
            squares, surprise, is_due = _thin(
                fitted, targets[row, 0], weight, age, counts
            )
        scores[row, 0] = squares / n_outputs
        scores[row, 1] = min(weight, 1.0) * surprise / n_outputs
        if not is_due:
            continue
        linearize(network, levels, found, factors, inputs, slopes, projected, spreads)

        # Only active units get process noise, or a seldom active one would be pruned.
        shape_drift = 0.0
        for k in range(n_outputs):
            drift = min(_MAX_DRIFT, _DRIFT_PER_NOISE * noise[k])
            drift *= counts[k] if is_classifier else varied_share(running, k)
            drifts[n_units + k] = drift_scale * weight * drift
            shape_drift += drifts[n_units + k] / n_outputs
        for unit in range(n_units):
            drifts[unit] = shape_drift * min(inputs[unit] * inputs[unit], 1.0)
            own = process[unit * per_unit :]
            for i in range(per_unit):
                own[i] = drifts[unit]
        for i in range(n_shapes, len(process)):
            process[i] = 0.0
        for i in range(len(spreads)):
            first_spreads[i], pulls[i], shrinks[i] = spreads[i], 0.0, 0.0
        for i in range(len(step)):
            step[i] = 0.0

        for k in range(n_outputs):
            if is_classifier and not counts[k]:
                continue
            own = process[n_shapes + k * n_inputs :]
            for i in range(n_inputs):
                own[i] = drifts[n_units + k] * min(inputs[i] * inputs[i], 1.0)
            uncertainty = output_variance(
                network, k, inputs, slopes, spreads, d, projected
            )
            blocks, start, stop = span_of(network, k, n_inputs)
            if is_classifier:
                intercept = n_shapes + (k + 1) * n_inputs - 1 - start
                b, i = divmod(intercept, blocks.shape[1])
                fading = counts[k] * _FADING / (age + _FIRST_AGE)
                own[n_inputs - 1] += fading * blocks[b, i, i]
                is_member = targets[row, 0] == k + (n_outputs == 1)
                error, total = _logit_step(
                    fitted[k], is_member, weight * counts[k], uncertainty
                )
            else:
                y = track_target(running, scales, k, targets[row, k], weight, age)
                error, variance = y - fitted[k], noise[k]
                expected = variance + (0.0 if network.is_lms else uncertainty)
                surprise = min(error * error / expected, _MAX_SURPRISE)
                scores[row, 0] += error * error / n_outputs
                scores[row, 1] += min(weight, 1.0) * surprise / n_outputs
                ratio, bound = track_noise(running, k, error, expected, weight, age)
                noise[k] = max(variance * ratio, _MIN_NOISE)
                total = variance / weight + uncertainty
                total *= max(1.0, error * error / bound)

            # The earlier outputs' updates have mended some of the error.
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
        for kind in range(2 if len(found) else 0):
            observe(levels, found, kind, n_units, (pulls, shrinks, drifts))
