"""A regression target's noise, and which large errors are outliers.

An error far beyond the noise counts ever less. But in two kinds of target the large errors
carry the total: one that mostly has one value, such as 0, and an amount with a long tail.
"""

import numpy as np

from ..._runtime.compile import inlined
from ..._runtime.typing import Array

# An error beyond this many standard deviations is an outlier.
_MAX_DEVIATIONS = 4.0
# Unless the target mostly has one value, and the error is within this many times the other
# values' mean distance from it.
_MAX_SPIKE = 12.0
# Or the target was never negative, and the error is within this many times the greatest one
# that was lately accepted. A tail is thus followed step by step, and a wild value is not.
_TAIL_STEP = 2.5
# The rows that the running means, and that greatest error, reach back.
_NOISE_ROWS, _TAIL_ROWS = 200, 3000

#: The rows of the running statistics, which have a column per output: a row's mean weight,
#: the share of targets that equal the median, the others' mean distance from it, the
#: greatest accepted error, and the least prediction, which is 0 until a target is negative.
MEAN_WEIGHT, _TIES, _SPIKE, _TAIL, FLOOR = range(5)


def start_running(n_outputs: int) -> Array:
    """Return the running statistics of a network that has seen no row."""
    return np.outer(np.arange(FLOOR + 1) == _SPIKE, np.ones(n_outputs))


@inlined
def _rate(weight: float, age: int, share: float) -> float:
    """Return a row's part in a running mean, to which only a share of the rows matter."""
    return min(weight / min(age / 4 + 8, _NOISE_ROWS / share), 0.5)


@inlined
def varied_share(running: Array, k: int) -> float:
    """Return the share of the latest targets that differ from the median."""
    return max(1 - running[_TIES, k], 0.01)


@inlined
def track_target(
    running: Array, scales: Array, k: int, target: float, weight: float, age: int
) -> float:
    """Take in an output's target, and return it standardised."""
    standardized = min(max((target - scales[0, k]) / scales[1, k], -1e100), 1e100)
    rate, spike = _rate(weight, age, 1.0), running[_SPIKE, k]
    running[_TIES, k] += rate * ((standardized == 0) - running[_TIES, k])
    if standardized != 0:
        step = min(abs(standardized), _MAX_SPIKE * spike) - spike
        running[_SPIKE, k] += min(rate / varied_share(running, k), 0.1) * step
    if target < 0:
        running[FLOOR, k] = -np.inf
    return standardized


@inlined
def error_bound(running: Array, k: int, variance: float) -> float:
    """Return the square of the greatest error that counts in full."""
    spike = _MAX_SPIKE * running[_SPIKE, k] * running[_TIES, k] ** 2
    tail = _TAIL_STEP * running[_TAIL, k] if running[FLOOR, k] == 0 else 0.0
    return max(_MAX_DEVIATIONS**2 * variance, spike * spike, tail * tail)


@inlined
def track_noise(
    running: Array, k: int, error: float, variance: float, weight: float, age: int
) -> tuple[float, float]:
    """Take in an error of this expected variance. Return the factor on the noise, and
    the `error_bound` before it."""
    bound = error_bound(running, k, variance)
    running[_TAIL, k] *= 1 - 1 / _TAIL_ROWS
    if error * error < bound and age > _NOISE_ROWS:  # Earlier errors are not noise.
        running[_TAIL, k] = max(running[_TAIL, k], error)
    rate = _rate(weight, age, varied_share(running, k))
    return 1 + rate * (min(error * error, bound) / variance - 1), bound
