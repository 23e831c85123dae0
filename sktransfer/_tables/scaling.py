"""Robust scales of numeric columns, found for many columns at once from their quantiles."""

import numpy as np

from .._runtime.typing import Array

#: The shares at which a column's quantiles are taken.
GRID = (np.arange(256) + 0.5) / 256
#: The two values of a binary feature end up about this far apart, however rare one is.
GAP = 2.0
# Where a column's far tails turn logarithmic, in typical deviations from its median.
_TAIL = 8.0
# A log-like transform is used only if it halves the misfit to a uniform distribution.
_MISFIT_SHARE = 0.5
# Quantiles come from this many rows, or from fewer if they would hold too many cells.
_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 2048, 20_000, 2_000_000


def draw_evenly(weights: Array, n_columns: int) -> Array | slice:
    """Return rows whose plain quantiles are the weighted quantiles of all the rows."""
    most = int(np.clip(_MAX_CELLS // n_columns, _MIN_ROWS, _MAX_ROWS))
    if len(weights) <= most and np.ptp(weights) < 1e-9 * weights[0]:
        return slice(None)
    count, cumulative = min(max(2 * len(weights), _MIN_ROWS), most), weights.cumsum()
    # An irrational offset keeps rounding in the weights from deciding a tie.
    steps = np.arange(count) + 0.5**0.5
    return cumulative.searchsorted(steps * cumulative[-1] / count)


def standardize(values: Array, *, warp: bool, straighten: bool) -> tuple[Array, ...]:
    """Return the origins, bends, means, scales and quantiles that `Encoder` describes.

    `values` has a row for each column, with two different numbers or more, and any NaN.
    """
    values = np.sort(values, axis=1)
    n_present = np.count_nonzero(values == values, axis=1, keepdims=True)
    quantiles = np.take_along_axis(values, (GRID * n_present).astype(int), 1)
    medians = quantiles[:, len(GRID) // 2, None]
    # Deviations are among the values off the median, so a mostly constant column has some.
    n_below = np.count_nonzero(values < medians, axis=1, keepdims=True)
    n_equal = np.count_nonzero(values == medians, axis=1, keepdims=True)
    places = (GRID[2::4] * (n_present - n_equal)).astype(int)
    others = np.take_along_axis(values, places + n_equal * (places >= n_below), 1)
    origins = medians.copy()
    bends = 2 * _TAIL * np.minimum(_lower_median(abs(others / 2 - medians / 2)), 1e299)
    if warp and straighten:
        for j in np.flatnonzero(quantiles[:, 2] < quantiles[:, -3]):
            origins[j], bends[j] = _straighten(quantiles[j], origins[j, 0], bends[j, 0])
    # A model must not hold one row's value, so an origin is a mean of three neighbours.
    ranks = np.sum(values < origins, axis=1) + np.sum(values <= origins, axis=1)
    around = np.clip((ranks[:, None] - 1) // 2 + [-1, 0, 1], 0, n_present - 1)
    shifts = np.sum(np.take_along_axis(values, around, 1) / 3 - origins / 3, axis=1)
    origins += np.clip(shifts[:, None], -bends / _TAIL, bends / _TAIL)

    def bent(v: Array) -> Array:
        with np.errstate(over="ignore"):
            z = np.clip((v - origins) / bends, -1e100, 1e100)
        return np.arcsinh(z) if warp else z

    centers = bent(medians)
    deviations = _lower_median(abs(bent(others) - centers))
    # A wild cell must not squash the rest.
    reach = deviations * (_TAIL if warp else _TAIL**2)
    z = np.clip(bent(quantiles), centers - reach, centers + reach)
    scales = np.maximum(z.std(axis=1), deviations[:, 0] / GAP)
    return origins[:, 0], bends[:, 0], z.mean(axis=1), scales, quantiles


def _lower_median(values: Array) -> Array:
    return np.sort(values, axis=1)[:, (values.shape[1] - 1) // 2, None]


def _straighten(quantiles: Array, origin: float, bend: float) -> tuple[float, float]:
    """Return the origin and bend of a near-logarithm, if the column is that skewed."""
    inner = quantiles[2:-2]
    span = inner[-1] - inner[0]
    if not 0 < span < 1e300:
        return origin, bend
    bends = span * np.array([1e-1, 3e-2, 1e-2, 3e-3, 1e-3])
    origins = np.r_[origin, np.repeat([inner[0], inner[-1], origin], len(bends))]
    bends = np.r_[bend, np.tile(bends, 3)]
    z = np.arcsinh((inner - origins[:, None]) / bends[:, None])
    ranks = np.searchsorted(inner, inner) + np.searchsorted(inner, inner, "right")
    misfits = 1 - np.corrcoef(ranks, z)[0, 1:] ** 2
    best = misfits.argmin()
    if misfits[best] + 0.02 < _MISFIT_SHARE * misfits[0]:
        return origins[best], bends[best]
    return origin, bend
