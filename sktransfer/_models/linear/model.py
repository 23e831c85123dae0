"""A fitted linear part, which reads a table's cells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array

#: In a term, the place of a category or of a ramp that the term does without.
NONE = -1


def as_constant(values: Array, beside: Any) -> Any:
    """Return an array that `beside`, which `export` may be tracing, can index."""
    return values if isinstance(beside, np.ndarray) else beside.graph.constant(values)


@dataclass
class Ramps(Record, tag="ramps"):
    """The numbers that a linear part reads: z = (clip(x, low, high) - mean) / scale.

    A missing x gives 0. Each attribute has the shape (n_ramps,).

    Attributes
    ----------
    fields : ndarray
        Each x's column of the cells. A date has further ramps, over its latest periods.
    lows, highs, means, scales : ndarray
    is_flag : ndarray
        Whether x is instead 1 for a missing cell, and 0 for any other.
    below, within, above : ndarray
        The factors on the slope below, in and above the range. With 0 it levels off.
    fades : ndarray
        Whether a trend falls back to nothing between `reach` and twice that.
    reach : ndarray
        How far a trend goes on, as a multiple of high - low.
    """

    fields: Array
    lows: Array
    highs: Array
    means: Array
    scales: Array
    is_flag: Array
    below: Array
    within: Array
    above: Array
    fades: Array
    reach: Array

    @property
    def is_bend(self) -> Array:
        """Whether each ramp covers only a date's latest period, which bends its trend."""
        firsts = np.unique(self.fields, return_index=True)[1]
        return ~self.is_flag & ~np.isin(np.arange(len(self.fields)), firsts)

    def split(self, cells: Any) -> tuple[Any, Any]:
        """Return z, and how far x lies past its range, each of shape (n_rows, n_ramps)."""
        x = cells[:, self.fields]
        x = np.where(
            np.isnan(x), np.where(self.is_flag, 1.0, self.means), x * ~self.is_flag
        )
        inside = np.minimum(np.maximum(x, self.lows), self.highs)
        return (inside - self.means) * (self.within / self.scales), x - inside

    def trends(self, past: Any) -> Any:
        """Return what is added to z for some distances past the ranges."""
        reach = self.reach * (self.highs - self.lows) + 1e-30
        shares = np.clip(past, -2 * reach, 2 * reach) / reach
        shares = np.clip(shares, -1, 1) * np.minimum(2 - self.fades * abs(shares), 1)
        return (
            shares * np.where(past > 0, self.above, self.below) * (reach / self.scales)
        )


@dataclass
class Linear(Record, tag="linear"):
    """raw = intercept + z @ slopes + the sum over the terms of effect[levels] * factor.

    A term is looked up by the level of one category, or of two. Its factor is 1, or one
    of the ramps z, which gives each level a slope of its own.

    Attributes
    ----------
    ramps : Ramps
    slopes : ndarray of shape (n_ramps, n_outputs)
    intercept : ndarray of shape (n_outputs,)
    categories, sizes : ndarray of shape (n_categories,)
        Each category's column of the cells, and its levels. The last level is "missing".
    terms : ndarray of shape (n_terms, 3)
        A category, and a second one and a ramp, either of which may be `NONE`.
    effects : ndarray of shape (n_effects, n_outputs)
        The terms' tables, one after another.
    dates : ndarray
        The columns of the cells that count time.
    limits : ndarray of shape (n_outputs,)
        The most that the trends past the ranges may add together.
    """

    ramps: Ramps
    slopes: Array
    intercept: Array
    categories: Array
    sizes: Array
    terms: Array
    effects: Array
    dates: Array
    limits: Array

    def levels(self, cells: Any) -> Any:
        """Return each row's level in each category, as integers."""
        values = cells[:, self.categories]
        return np.where(values < self.sizes, values, self.sizes - 1.0).astype(np.int32)

    def table_sizes(self, terms: Array) -> Array:
        """Return the number of effects in each of some terms."""
        return np.append(self.sizes, 1)[terms[:, :2]].prod(axis=1)

    def places(self, levels: Any, terms: Array) -> Any:
        """Return each row's place among the terms' effects: (n_rows, n_terms)."""
        first, second, sizes = *terms.T[:2], self.table_sizes(terms)
        places = levels[:, first] + (sizes.cumsum() - sizes).astype(np.int32)
        if (second == NONE).all():
            return places
        return places + levels[:, second] * (self.sizes[first] * (second != NONE))

    def predict(self, cells: Any) -> Any:
        """Return the raw outputs of a block of rows. `export` traces this code too."""
        is_array = isinstance(cells, np.ndarray)
        if len(self.terms):
            places = self.places(self.levels(cells), self.terms)
            effects = as_constant(self.effects, cells)[places]

        def total(z: Any, plain: float) -> Any:
            # Unlike BLAS, einsum rounds every row alike, so equal rows get equal outputs.
            raw = np.einsum("ij,jk", z, self.slopes) if is_array else z @ self.slopes
            if not len(self.terms):
                return raw
            if (self.terms[:, 2] == NONE).all():
                return raw + plain * effects.sum(axis=1)
            factors = np.where(self.terms[:, 2] == NONE, plain, z[:, self.terms[:, 2]])
            return raw + (effects * factors[:, :, None]).sum(axis=1)

        z, past = self.ramps.split(cells)
        raw = total(z, 1.0) + self.intercept
        if is_array and not past[:, self.ramps.below + self.ramps.above > 0].any():
            return raw
        return raw + np.clip(
            total(self.ramps.trends(past), 0.0), -self.limits, self.limits
        )

    @property
    def fields(self) -> Array:
        """The columns of the cells that it reads."""
        ramps = np.r_[np.flatnonzero(self.slopes.any(axis=1)), self.terms[:, 2]]
        ramps = ramps[(ramps != NONE) & (ramps < len(self.slopes) - 1)]
        categories = self.terms[:, :2]
        return np.r_[
            self.ramps.fields[ramps], self.categories[categories[categories != NONE]]
        ]

    @property
    def series(self) -> Array:
        """The categories whose levels follow a date in their own ways."""
        is_dated = np.append(np.isin(self.ramps.fields, self.dates), False)
        return self.terms[is_dated[self.terms[:, 2]], 0]

    def damped(self, factor: float) -> "Linear":
        """Return a copy with a factor on the trends past the ranges."""
        below, above = factor * self.ramps.below, factor * self.ramps.above
        return replace(self, ramps=replace(self.ramps, below=below, above=above))

    def shrunk(self, share: float, baseline: Array) -> "Linear":
        """Return a copy that goes only a share of the way from a constant to this one.

        What follows a date stays whole, with the effects of the levels that follow it in
        their own way. So do the trends past the ranges.
        """
        is_dated = np.isin(self.ramps.fields, self.dates)
        ramps = replace(
            self.ramps, within=np.where(is_dated, 1, share) * self.ramps.within
        )
        is_whole = np.isin(self.terms[:, :2], self.series).any(axis=1)
        is_whole |= self.terms[:, 2] != NONE
        factors, sizes = np.where(is_whole, 1, share), self.table_sizes(self.terms)
        effects = (factors.repeat(sizes)[:, None] * self.effects)[
            factors.repeat(sizes) > 0
        ]
        intercept = baseline + share * (self.intercept - baseline)
        return replace(
            self,
            ramps=ramps,
            intercept=intercept,
            terms=self.terms[factors > 0],
            effects=effects,
        )
