"""What a model predicts beyond the range of its training rows.

Left alone, local units would fade there and the linear term would run on, and randomly
held-out rows show neither. So a cell is moved to the edge of its column's range, and
the prediction levels off. A straight trend is added past an edge only if it would have
predicted the rows nearest that edge from those further in.

A row past the end of a clock, a column that counts time, is also new in its combination
of values: this year with a month that was seen only last year. A forecaster, a second
network that copes with those, takes over there.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array
from .._tables.fields import DatePart, Field, Number
from .objective import Data

# Trends are sought in this many columns, the most important ones.
_MAX_TRENDS = 12
# A column with a smaller share of the importances has no trend worth continuing.
_LEAST_SHARE = 0.002
# A column's effect is traced at this many of its quantiles.
_N_POINTS = 16
# Each point is the mean over this many rows.
_N_BACKGROUND = 16
# The share of a column's distinct quantiles, at either end, that is held out.
_END_SHARE = 0.25
# A trend must leave less than this share of the squared error of levelling off.
_MAX_MISFIT = 0.2
# And it must lower the loss on the end's rows by this many standard errors.
_MIN_DEVIATIONS = 3.0
_MAX_END_ROWS = 200
# A trend goes on for this many times its column's range, so a wild cell does little harm.
_REACH = 5.0
# The forecaster's weight past a clock's end.
_HANDOVER = 0.9
# That weight is reached within this share of the clock's range.
_RAMP = 0.01
# A clock has at least this many distinct values.
_CLOCK_TICKS = 100


def _is_elapsed(field: Field) -> bool:
    return isinstance(field, DatePart) and field.part == "elapsed"


def trend_columns(fields: Sequence[Field], importances: Array) -> Array:
    """Return the numbers and dates that matter enough to look for a trend in them."""
    shares = importances * [isinstance(f, Number) or _is_elapsed(f) for f in fields]
    columns = np.argsort(-shares, kind="stable")[:_MAX_TRENDS]
    return columns[shares[columns] > _LEAST_SHARE]


def is_clock(field: Field, values: Array) -> bool:
    """Tell whether a column is a date, or has evenly spaced and equally common values."""
    ticks, counts = np.unique(
        values[~np.isnan(values)].astype(float), return_counts=True
    )
    if _is_elapsed(field):
        return len(ticks) > 1
    if len(ticks) < _CLOCK_TICKS:
        return False
    gaps, elapsed = np.diff(ticks / 2), ticks / 2 - ticks[0] / 2
    is_regular = np.mean(np.isclose(gaps, np.median(gaps), 0.05, 0)) > 0.7
    return bool(
        is_regular
        and abs(counts.cumsum() / counts.sum() - elapsed / elapsed[-1]).max() < 0.15
    )


@dataclass
class Extrapolation(Record, tag="extrapolation"):
    """raw(x) = network(clip(x)) + the sum over the trends of slope * distance past the edge.

    Attributes
    ----------
    lows, highs : ndarray of shape (n_columns,)
        Infinite for a column that is not clipped.
    columns, sides : ndarray of shape (n_trends,)
        A side is 1 above the range, and -1 below it.
    slopes : ndarray of shape (n_trends, n_outputs)
        Per length of the column's range.
    spans : ndarray of shape (n_trends,)
        That length.
    reach : float
    forecaster : model or None
    clocks : ndarray of int
    handover, ramp : float
    """

    lows: Array
    highs: Array
    columns: Array
    sides: Array
    slopes: Array
    spans: Array
    reach: float = _REACH
    forecaster: Any = None
    clocks: Array = field(default_factory=lambda: np.empty(0, int))
    handover: float = _HANDOVER
    ramp: float = _RAMP

    @classmethod
    def levelling_off(
        cls, cells: Array, rows: Array, numeric: Array
    ) -> "Extrapolation":
        """Take the numeric columns' ranges from some rows."""
        used = np.zeros((len(cells), 1), bool)
        used[rows] = True
        seen = cells if used.all() else cells[used[:, 0]]
        lows, highs = (f.reduce(seen, axis=0).astype(float) for f in (np.fmin, np.fmax))
        known, none = numeric & ~np.isnan(lows), np.empty(0, int)
        lows, highs = np.where(known, lows, -np.inf), np.where(known, highs, np.inf)
        return cls(lows, highs, none, none, np.empty(0), np.empty(0))

    def widened(self, other: "Extrapolation") -> "Extrapolation":
        """Return a copy whose ranges also cover those that another one knows.

        The forecaster has not seen the rows behind those, so it goes.
        """
        known = np.isfinite(other.lows)
        lows = np.where(known, np.minimum(self.lows, other.lows), self.lows)
        highs = np.where(known, np.maximum(self.highs, other.highs), self.highs)
        return replace(
            self, lows=lows, highs=highs, forecaster=None, clocks=self.clocks[:0]
        )

    def clip(self, cells: Array) -> Array:
        """Return the cells, moved into the ranges."""
        return np.minimum(np.maximum(cells, self.lows), self.highs)

    def apply(
        self, network: Any, encode: Callable[[Array], Array], cells: Array
    ) -> Array:
        """Return the raw outputs, given the network and its encoder."""
        inside = self.clip(cells)
        features = encode(inside)
        raw = network.predict(features)
        has_more = len(self.columns) or self.forecaster is not None
        if not (has_more and ((cells < inside) | (cells > inside)).any()):
            return raw
        if self.forecaster is not None:
            ends = self.highs[self.clocks]
            ramps = self.ramp * (ends - self.lows[self.clocks])
            shares = (
                np.clip(np.fmax(cells[:, self.clocks] - ends, 0), 0, ramps) / ramps
            ).max(axis=1)
            if len(late := np.flatnonzero(shares)):
                changes = self.forecaster.predict(features[late]) - raw[late]
                raw[late] += self.handover * shares[late, None] * changes
        if not len(self.columns):
            return raw
        past = (cells[:, self.columns] - inside[:, self.columns]) * self.sides
        distances = np.minimum(np.fmax(past, 0), self.reach * self.spans) / self.spans
        return raw + np.dot(distances, self.slopes)

    def with_trends(
        self,
        network: Callable[[Array], Array],
        cells: Array,
        data: Data,
        columns: Array,
    ) -> "Extrapolation":
        """Return a copy with the trends that some columns bear out.

        `cells` and `data` are the same rows, in random order.
        """
        found = []
        for j in columns:
            present = cells[~np.isnan(cells[:, j]), j]
            span = 2 * (self.highs[j] / 2 - self.lows[j] / 2)
            if not (len(present) and 0 < span < 1e300):
                continue
            shares = np.linspace(0, 1, _N_POINTS)
            points = np.unique(np.quantile(present, shares, method="nearest"))
            if len(points) * _END_SHARE < 1:
                continue
            probes = np.tile(cells[:_N_BACKGROUND], (len(points), 1, 1))
            probes[:, :, j] = points[:, None]
            raw = network(probes.reshape(-1, cells.shape[1]))
            effects = raw.reshape(len(points), -1, raw.shape[1]).mean(axis=1)
            for side in (1, -1):
                end = _End(j, side, span, points[::side], effects[::side])
                if end.is_straight() and end.lowers_loss(network, cells, data):
                    found.append((j, side, end.final_slope(), span))
        columns, sides, slopes, spans = (
            np.array([t[k] for t in found]) for k in range(4)
        )
        return replace(self, columns=columns, sides=sides, slopes=slopes, spans=spans)


class _End:
    """A column's mean effect on the raw outputs, at points that lead to one end."""

    def __init__(
        self, column: int, side: int, span: float, points: Array, effects: Array
    ) -> None:
        self.column, self.side, self.span, self.effects = column, side, span, effects
        self.last = len(points) - 1 - int(_END_SHARE * len(points))  # Not held out.
        self.cut = points[self.last]
        self.distances = self._past_cut(points)
        self.slope = self._fit(slice(self.last // 3, self.last + 1))

    def _past_cut(self, values: Array) -> Array:
        return (values - self.cut) * self.side / self.span

    def _fit(self, part: slice) -> Array:
        x = self.distances[part] - self.distances[part].mean()
        return np.dot(x, self.effects[part]) / (np.dot(x, x) + 1e-300)

    def is_straight(self) -> bool:
        """Tell whether the slope further in predicts the effect at the end."""
        rises = self.effects[self.last :] - self.effects[self.last]
        misfit = rises - np.outer(self.distances[self.last :], self.slope)
        return bool(np.square(misfit).sum() < _MAX_MISFIT * np.square(rises).sum())

    def lowers_loss(
        self, network: Callable[[Array], Array], cells: Array, data: Data
    ) -> bool:
        """Tell whether the targets at the end bear the trend out, against levelling off."""
        distances = self._past_cut(cells[:, self.column])
        rows = np.flatnonzero(distances > 0)[:_MAX_END_ROWS]
        levelled, y = cells[rows], data.y[rows]
        levelled[:, self.column] = self.cut
        raw = network(levelled)
        continued = raw + np.outer(distances[rows], self.slope)
        gains = (data.loss(raw, y)[0] - data.loss(continued, y)[0]) * data.weights[rows]
        noise = gains.std() * np.sqrt(len(gains))
        return bool(len(gains) > 2 and gains.sum() > _MIN_DEVIATIONS * noise)

    def final_slope(self) -> Array:
        """Return the slope over the half of the points nearest the end."""
        return self._fit(slice(len(self.distances) // 2 - 1, None))
