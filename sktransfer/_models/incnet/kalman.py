"""One row's update of the extended Kalman filter.

With d = df/dp: e = y - f, R_y = R + d'Pd, p += e Pd / R_y, P += Q - Pd d'P / R_y.
Several outputs are observed one after another.
"""

import numpy as np

from ..._runtime.compile import Kernel, inlined
from ..._runtime.typing import Array
from .covariance import dot, downdate, project

# An error beyond this many standard deviations counts only as much as one there.
_MAX_SURPRISE = 4.0
_MIN_NOISE = 1e-12
_LMS_RATE = 0.3
# Smaller derivatives become 0: they move nothing, and would breed denormal numbers.
_NEGLIGIBLE = 1e-30
# A class whose probability is within this of its label is not updated.
_SETTLED = 1e-3


@inlined
def _derivative(
    params: Array, inputs: Array, slopes: Array, gains: Array, output: int, d: Array
) -> None:
    n_units, per_unit = slopes.shape
    first = n_units * per_unit + output * len(inputs)
    for i in range(len(d)):
        d[i] = 0.0
    for unit in range(n_units):
        weight = params[first + unit] * gains[unit]
        for i in range(per_unit):
            slope = weight * slopes[unit, i]
            d[unit * per_unit + i] = slope if abs(slope) > _NEGLIGIBLE else 0.0
    for i in range(len(inputs)):
        d[first + i] = inputs[i]


@inlined
def _readout_inputs(units: Array, gains: Array, others: Array) -> Array:
    inputs = np.empty(len(units) + len(others))
    for i in range(len(inputs)):
        value = units[i] * gains[i] if i < len(units) else others[i - len(units)]
        inputs[i] = value if abs(value) > _NEGLIGIBLE else 0.0
    return inputs


@Kernel
def output_variances(
    params: Array,
    cells: Array,
    bounds: Array,
    gains: Array,
    units: Array,
    slopes: Array,
    others: Array,
    out: Array,
) -> None:
    """Put d'Pd of each output in `out`."""
    inputs = _readout_inputs(units, gains, others)
    d, projected = np.empty(len(params)), np.empty(len(params))
    for output in range(len(out)):
        _derivative(params, inputs, slopes, gains, output, d)
        out[output] = project(cells, bounds, d, projected)


@Kernel
def update(
    params: Array,
    cells: Array,
    bounds: Array,
    priors: Array,
    gains: Array,
    units: Array,
    slopes: Array,
    others: Array,
    y: Array,
    noise: Array,
    activity: Array,
    settings: Array,
) -> tuple[float, float]:
    """Learn one row. Return its squared error and its e^2 / R_y, averaged over outputs.

    `units`, `slopes` and `others` are the units' outputs, their derivatives, and the
    rest of the readout's inputs. `noise`, each output's R, and `activity`, each unit's
    mean squared output, are running means that move by the rates in `settings`.
    """
    is_classifier, is_lms, weight, noise_rate, activity_rate, drift = settings
    n_units, per_unit = slopes.shape
    n_outputs, n_geometry = len(y), n_units * per_unit
    inputs = _readout_inputs(units, gains, others)
    raw, peak = np.zeros(n_outputs), 0.0 if n_outputs == 1 else -np.inf
    for k in range(n_outputs):
        raw[k] = dot(inputs, params[n_geometry + k * len(inputs) :])
        peak = max(peak, raw[k])
    normalizer = np.exp(-peak) if n_outputs == 1 else 0.0
    for k in range(n_outputs):
        normalizer += np.exp(raw[k] - peak)

    # Only active units get process noise, or a seldom active one would be pruned.
    process = np.empty(len(params))
    for i in range(len(inputs)):
        share = min(inputs[i] * inputs[i], 1.0)
        for k in range(n_outputs):
            process[n_geometry + k * len(inputs) + i] = drift * share
        if i < n_units:
            activity[i] += activity_rate * (inputs[i] * inputs[i] - activity[i])
            for j in range(per_unit):
                process[i * per_unit + j] = drift * share

    d, projected = np.empty(len(params)), np.empty(len(params))
    step = np.zeros(len(params))
    squares, surprise = 0.0, 0.0
    for k in range(n_outputs):
        # Log loss is a squared error of (y - p) / v with the variance 1 / v, near f.
        fitted = np.exp(raw[k] - peak) / normalizer if is_classifier else raw[k]
        error = y[k] - fitted
        squares += error * error
        if is_classifier:
            spread = fitted * (1 - fitted)
            surprise += error * error / (spread + 0.01)
            if abs(error) < _SETTLED or weight == 0:
                continue
            spread = max(spread, abs(error) / 4)  # Or a sure mistake would overshoot.
            error, variance = error / spread, 1 / (spread * weight)
        else:
            variance = noise[k] / weight
        _derivative(params, inputs, slopes, gains, k, d)
        uncertainty = project(cells, bounds, d, projected)
        total = variance + (0.0 if is_lms else uncertainty)
        if not is_classifier:
            ratio = min(error * error / total, _MAX_SURPRISE**2)
            surprise += ratio
            noise[k] = max(noise[k] * (1 + noise_rate * (ratio - 1)), _MIN_NOISE)
            total = max(total, error * error / _MAX_SURPRISE**2)
        error -= dot(d, step)
        gain = _LMS_RATE * error / (total + uncertainty) if is_lms else error / total
        scale = 1 / np.sqrt(total)
        for i in range(len(d)):
            step[i] += gain * projected[i]
            projected[i] *= scale
        if not is_lms:
            downdate(cells, bounds, projected, process, priors)
            for i in range(len(d)):
                process[i] = 0.0
    for i in range(len(params)):
        params[i] += step[i]
    return squares / n_outputs, surprise / n_outputs
