"""A table's cells as the density sees them, and back."""

from dataclasses import dataclass

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ..._tables.encoder import NUMBER, Encoder, encode_rows
from ..._tables.sample import Sample
from ..._tables.schema import Schema

# No unit is narrower than this many standard deviations of a feature, nor than this
# share of the gap between a discrete feature's values.
_FLOOR, _GAP_SHARE = 0.03, 0.3
# A value that many rows share is a spike too, however close together the others are.
_SHARED_FLOOR = 0.5


def _floor(values: Array) -> float:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    gap = min(np.median(np.diff(distinct)), 2) if len(distinct) > 1 else 0
    shared = counts.max() / counts.sum()
    return max(_FLOOR, _GAP_SHARE * gap, _SHARED_FLOOR * shared**2)


@dataclass
class DensityColumns(Record, tag="density_columns"):
    """Maps cells to the numbers that vary, standardised, then an indicator per level.

    Each categorical column has one more level, for any that training did not have. A
    missing number is NaN, and a missing category has no level.

    Attributes
    ----------
    numbers : Encoder
        It is one to one, so that a density carries over.
    categories : ndarray of int
        The categorical columns.
    bounds : ndarray of shape (len(categories) + 1,)
        Where each one's indicators begin.
    floors : ndarray of shape (n_numbers,)
        The least standard deviation of a unit.
    typical : ndarray of shape (n_columns,)
        A value of each column, which for a constant one is all there is to know.
    whole : ndarray of shape (n_columns,)
        Whether a column had only whole numbers.
    sources : ndarray of shape (n_columns,)
        As in `Schema`.
    """

    numbers: Encoder
    categories: Array
    bounds: Array
    floors: Array
    typical: Array
    whole: Array
    sources: Array

    @classmethod
    def fit(
        cls, schema: Schema, cells: Array, sample: Sample, warp: bool
    ) -> "DensityColumns":
        """Find the scales and the floors."""
        encoder = Encoder.fit(schema, cells, sample, warp=warp, squeeze=False)
        encoder = encoder.select(
            (encoder.kinds == NUMBER)
            & np.isfinite(encoder.scales)
            & ~schema.categorical[encoder.inputs]
        )
        categories = np.flatnonzero(schema.categorical)
        bounds = np.cumsum([0, *(len(schema.levels[j] or ()) + 1 for j in categories)])
        floors = list(map(_floor, encode_rows(encoder, cells, sample.rows).T))
        typical = np.fmax.reduce(cells[sample.rows].astype(float), axis=0)
        whole = np.array(
            [not (np.nan_to_num(column[sample.rows]) % 1).any() for column in cells.T]
        )
        return cls(
            encoder,
            categories,
            bounds,
            np.array(floors),
            typical,
            whole,
            schema.sources,
        )

    @property
    def columns(self) -> Array:
        """The column that each feature comes from."""
        levels = self.categories.repeat(np.diff(self.bounds))
        return self.sources[np.r_[self.numbers.inputs, levels]]

    def transform(self, cells: Array) -> Array:
        """Return the features of a block of rows."""
        indicators = np.zeros((len(cells), self.bounds[-1]))
        codes = cells[:, self.categories]
        rows, columns = np.nonzero(codes == codes)
        indicators[rows, self.bounds[columns] + codes[rows, columns].astype(int)] = 1
        return np.hstack([self.numbers.transform(cells), indicators])

    def restore(self, numbers: Array, scores: Array) -> Array:
        """Return cells, given standardised numbers and a score for each level."""
        cells = np.tile(self.typical, (len(numbers), 1))
        cells[:, self.numbers.inputs] = self.numbers.unscale(numbers)
        for j, start, stop in zip(
            self.categories, self.bounds, self.bounds[1:], strict=False
        ):
            known = scores[:, start : stop - 1]
            cells[:, j] = known.argmax(axis=1) if known.shape[1] else np.nan
        return np.where(self.whole, cells.round(), cells)
