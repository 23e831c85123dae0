"""Which numbers a linear part reads, and how far their slopes go on past the range."""

from dataclasses import replace

import numpy as np

from ..._runtime.typing import Array
from ..._tables.folds import MIN_OBSERVATIONS
from .model import Ramps

# A cell is wild if it lies this many times the range of the others outside that range.
_WILD = 100.0
# A date's further ramps cover these last shares of its range.
_RECENT = np.array([3 / 4, 1 / 2, 1 / 4, 1 / 8, 1 / 16])
# A slope is tested on this share of the rows at each end of its column.
_END_SHARE = 0.25
# Before that test, the slope at an end is the overall one give or take this share.
_DOUBT = 0.5
# Past an end a slope is at most this many times the overall one.
_MAX_FACTOR = 1.5


def find_ramps(cells: Array, numbers: Array, dates: Array, flags: Array) -> Ramps:
    """Return ramps for some columns of the cells, which level off at both ends.

    `numbers` get one over their range, `dates` further ones, and `flags` one for missing.
    """
    values = np.sort(cells[:, numbers], axis=0)
    last = np.maximum(np.count_nonzero(values == values, axis=0) - 1, 0)
    inner = np.minimum(MIN_OBSERVATIONS - 1, last // 3)
    lows, low, high, highs = np.take_along_axis(
        values.clip(-1e150, 1e150), np.array([0 * last, inner, last - inner, last]), 0
    )
    # In place of a wild cell, an end lies a margin past the others.
    reach, margin = _WILD * (high - low), np.ldexp(0.3, np.frexp(high - low)[1])
    lows = np.where((low - lows > reach) & (reach > 0), low - margin, lows)
    highs = np.where((highs - high > reach) & (reach > 0), high + margin, highs)

    is_date = np.isin(numbers, dates)
    starts = highs[is_date, None] - np.outer((highs - lows)[is_date], _RECENT)
    flags = flags[np.isnan(cells[:, flags]).sum(axis=0) >= MIN_OBSERVATIONS]
    fields = np.r_[numbers, numbers[is_date].repeat(len(_RECENT)), flags]
    lows = np.r_[lows, starts.ravel(), 0 * flags]
    highs = np.r_[highs, highs[is_date].repeat(len(_RECENT)), 0 * flags + 1]
    is_flag = np.arange(len(fields)) >= len(fields) - len(flags)
    # The last ramp is constant, so that there is always one.
    kept = np.flatnonzero(highs - lows > 1e-150)
    fields, lows, highs, is_flag = (
        np.append(v[kept], last)
        for v, last in zip((fields, lows, highs, is_flag), (0, 0, 0, True), strict=True)
    )
    spans, level = np.where(highs > lows, highs - lows, 1), np.zeros(len(fields))
    ramps = Ramps(
        fields, lows, highs, lows, spans, is_flag, level, level + 1, level, level, level
    )
    shares, present = ramps.split(cells)[0], is_flag | ~np.isnan(cells[:, fields])
    means = shares.sum(axis=0) / present.sum(axis=0)
    deviations = np.sqrt(np.square((shares - means) * present).mean(axis=0))
    scales = spans * np.where(deviations > 0, deviations, 1)
    return replace(ramps, means=lows + means * spans, scales=scales)


def end_factor(
    x: Array, slopes: Array, effects: Array, weights: Array, dispersion: float
) -> float:
    """Return how far the rows with the highest x bear some slopes out, as a factor on them.

    `effects` are the raw outputs that the rows call for, less those of the other columns.
    """
    k = int((1 - _END_SHARE) * len(x))
    rows = np.flatnonzero(x >= np.partition(x, k)[k])
    x, weights, slopes = x[rows, None], weights[rows], slopes[rows]
    trend = slopes * (x - (weights * x).sum(axis=0) / (weights.sum(axis=0) + 1e-30))
    residuals = effects[rows] - slopes * x
    information = np.vdot(weights * trend, trend) + dispersion / _DOUBT**2
    excess = np.vdot(weights * trend, residuals) / information
    return float(np.clip(1 + excess, 0, _MAX_FACTOR))
