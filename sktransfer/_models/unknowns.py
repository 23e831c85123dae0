"""What a regressor cannot know of a row, although no held-out error may have shown it.

That is a missing cell, an unseen level, and a number or a date past its range. `export`
traces `Unknowns.predict` and `interpolate`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array
from .fitted import Fitted
from .imputation import Imputer
from .ranges import Ranges

# This many held-out rows that lack a cell halve the variance that its absence adds.
_ENOUGH_ROWS = 20
# Distances past a range, as shares of it. Bands stop growing at the last.
_DISTANCES = np.array([0, 0.01, 0.05, 0.25, 0.5, 1, 2, 4, 10])
# Carrying a column on past its range is tested for this many columns, and distances.
_TESTED_COLUMNS, _TESTED_DISTANCES = 8, 4
# That test sees only what the model has learned, so its variance is multiplied by this.
_UNDERSTATED = 5.0


def interpolate(x: Any, points: Array, values: Array) -> Any:
    """Return (n_rows, n, m), given x (n_rows, n), points (n, k) and values (n, k, m)."""
    x, gaps = x[:, :, None], np.diff(points, prepend=points[:, :1])
    ramps = np.clip((x - (points - gaps)) / np.where(gaps, gaps, 1), 0, 1)
    places = np.arange(points.shape[1])
    passed = np.where(gaps > 0, ramps, x >= np.where(places, points, -np.inf))
    weights = passed - passed[:, :, np.roll(places, -1)] * (places < places[-1])
    return (weights[:, :, :, None] * values).sum(axis=2)


def _links(imputer: Imputer | None, fields: Array) -> Array:
    """Return the share of a missing cell's variance that each missing cell leaves unknown."""
    links = np.eye(len(fields))
    if imputer:
        filled = np.flatnonzero((places := imputer.places[fields]) >= 0)
        precision = imputer.precision[np.ix_(places[filled], places[filled])]
        left = np.minimum(1 / precision.diagonal(), 1)
        ties = np.square(precision - np.diag(precision.diagonal()))
        ties *= (1 - left) / (ties.sum(axis=0) + 1e-30)
        links[np.ix_(filled, filled)] = np.diag(left) + ties
    return links


@dataclass
class Unknowns(Record, tag="unknowns"):
    """A row's errors have the variance noise * (1 + sum of growth) + |m @ missing|^2.

    Attributes
    ----------
    fields : ndarray of shape (n,)
        The columns of the cells that matter most. m is 0 for those that a row has.
    ranges : Ranges
        Theirs.
    links : ndarray of shape (n, n)
        The square of m is 1 for a missing cell, or less as far as others can fill it.
    missing : ndarray of shape (n_outputs, n, n)
    growth : ndarray of shape (n, n_distances, n_outputs)
    is_relative : bool
        Whether `missing` is for the prediction's logarithm.
    """

    fields: Array
    ranges: Ranges
    links: Array
    missing: Array
    growth: Array
    is_relative: bool

    @classmethod
    def fit(
        cls,
        model: Fitted,
        probes: Array,
        noise_of: Callable[[Array, Array], Array],
        held_out: Array,
        fields: Array,
        is_relative: bool,
    ) -> "Unknowns":
        """Change each cell of some rows. `noise_of` takes their cells and raw outputs."""

        def changed(j: int, values: Any) -> Array:
            return np.where(np.arange(probes.shape[1]) == j, np.c_[values], probes)

        raw = partial(replace(model, imputer=None).raw, dtype=np.float32)
        ranges = Ranges(model.ranges.lows[fields], model.ranges.highs[fields])
        noise = noise_of(probes, before := raw(probes))
        links = _links(model.imputer, fields)
        changes = np.array([raw(changed(j, np.nan)) - before for j in fields])
        variances = np.square(changes / noise).mean(axis=1) * links.diagonal()[:, None]
        growth = variances[:, None] * _DISTANCES[:, None] ** 2
        for k in np.flatnonzero(ranges.highs < np.inf)[:_TESTED_COLUMNS]:
            j, low, high = fields[k], ranges.lows[k], ranges.highs[k]
            x, end, misses = probes[:, j], raw(changed(j, high)), 0 * growth[k]
            for i in range(1, _TESTED_DISTANCES):
                # How far a step inside the range differs from one past its end.
                step = _DISTANCES[i] * high - _DISTANCES[i] * low
                sides = np.where(x < low + step, 1, -1)
                inside = sides[:, None] * (raw(changed(j, x + sides * step)) - before)
                outside = raw(changed(j, high + step)) - end
                misses[i] = np.square((inside - outside) / noise).mean(axis=0)
            growth[k] += _UNDERSTATED * np.maximum.accumulate(misses)
        # A missing cell may also hide that a row is one of the noisy ones.
        hidden = [noise**2 - noise_of(changed(j, np.nan), before) ** 2 for j in fields]
        excess = np.sqrt(np.sum(hidden, axis=1).clip(0))
        diagonal = excess.T[:, None] * np.eye(len(fields))
        n_known = np.count_nonzero(~np.isnan(probes[:, fields]), axis=0).clip(1)
        n_shown = np.isnan(held_out[:, fields]).sum(axis=0)
        fades = np.sqrt(_ENOUGH_ROWS / (_ENOUGH_ROWS + n_shown) / n_known)
        roots: Any = np.linalg.qr(np.hstack([changes.T, diagonal]) * fades, "r")
        return cls(fields, ranges, links, roots.transpose(0, 2, 1), growth, is_relative)

    def learn_horizon(self, early: Array, late: Array, ratios: Array) -> None:
        """Take the growth with time from the ratios of late rows' errors to their noise.

        Time is counted by the column in which those rows lie past the early ones.
        """
        ends = np.fmax.reduce(early[:, self.fields], initial=np.nan)
        past, spans = late[:, self.fields] - ends, self.ranges.highs - self.ranges.lows
        shares = (past > 0).mean(axis=0) * (spans > 0) * (spans < np.inf)
        if shares[k := shares.argmax()] < 0.9:
            return
        horizons = np.fmax(past[:, k], 0) / spans[k]
        # What the errors have beyond the noise is drift, which grows as in a random walk.
        drift = abs(ratios).mean(axis=0) ** 2 - 1
        line = _DISTANCES[:, None] * drift / horizons.mean()
        variances = np.maximum(line, self.growth[k] / _UNDERSTATED)
        # Past the horizons that were tested the slope may be wrong too, which grows faster.
        beyond = np.maximum(_DISTANCES[:, None] / horizons.max(), 1)
        factors = 1 + variances * beyond**2
        # The ratios hold at the mean horizon, and nearer ones get no narrower band.
        usual = interpolate(horizons[:, None], _DISTANCES[None], factors[None]).mean(0)
        self.growth[k] = np.maximum(factors / usual - 1, 0)

    def predict(self, cells: Any, predicted: Any) -> tuple[Any, Any]:
        """Return the factor on the noise's variance, and the variance to add."""
        x, spans = cells[:, self.fields], self.ranges.highs - self.ranges.lows
        spans = np.where((spans > 0) & (spans < np.inf), spans, 1)
        past = np.where(np.isnan(x), 0, abs(x - self.ranges.clip(x)))
        past = np.minimum(past, _DISTANCES[-1] * spans) / spans
        factor = 1 + interpolate(past, _DISTANCES[None], self.growth).sum(axis=1)
        m = np.isnan(x).astype(float)
        m = m * np.sqrt(m @ self.links)
        added = [np.square(m @ own).sum(axis=1, keepdims=True) for own in self.missing]
        units = np.square(predicted) if self.is_relative else 1
        return factor, np.concatenate(added, axis=1) * units
