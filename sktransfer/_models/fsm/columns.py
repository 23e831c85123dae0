"""A table's cells as the density sees them, and back."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ..._tables.cross_fitting import N_FOLDS, CrossFit
from ..._tables.encoder import NUMBER, Encoder, encode_rows
from ..._tables.sample import Sample
from ..._tables.schema import MAX_LEVELS, Schema
from .discrete import Buckets, Lattice
from .growth import present_means

# No unit is narrower than this many standard deviations of a feature, nor than this
# share of the gap between a discrete feature's values.
_FLOOR, _GAP_SHARE = 0.03, 0.3
# A number with up to this many values is treated as a category of them.
_FEW_VALUES = 3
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
        The categorical columns, and the numeric ones of very few values.
    bounds : ndarray of shape (len(categories) + 1,)
        Where each one's indicators begin.
    floors : ndarray of shape (n_numbers,)
        The least standard deviation of a unit.
    typical : ndarray of shape (n_columns,)
        Each column's mean, which for a constant one is all there is to know.
    whole : ndarray of shape (n_columns,)
        Whether a column had only whole numbers.
    sources : ndarray of shape (n_columns,)
        As in `Schema`.
    lattices : list of Lattice
    buckets : list of Buckets
    """

    numbers: Encoder
    categories: Array
    bounds: Array
    floors: Array
    typical: Array
    whole: Array
    sources: Array
    lattices: list[Lattice]
    buckets: list[Buckets]

    @classmethod
    def fit(
        cls, schema: Schema, cells: Array, y: Array, sample: Sample, warp: bool
    ) -> tuple["DensityColumns", Array]:
        """Return the mapping, and the features of a sample's cells, which it changes."""
        # A mixture only sorts levels by their means, which gives no row's target away.
        fit = CrossFit.of(sample, y, N_FOLDS - 1)
        sizes, buckets, lattices, rows = {}, [], [], np.arange(len(cells))
        every_row = replace(sample, rows=rows)
        encoder = Encoder.fit(schema, cells, every_row, warp=warp, squeeze=False)
        for j, (levels, own) in enumerate(zip(schema.levels, cells.T, strict=True)):
            # Time goes on, so a date is never confined to those of training.
            is_time = getattr(schema.fields[j], "part", "") == "elapsed"
            if levels is not None:
                sizes[j] = len(levels)
                if len(levels) > MAX_LEVELS:
                    found, own[:] = Buckets.fit(fit, own, j, len(levels))
                    buckets.append(found)
                    sizes[j] = int(found.codes.max())
            elif not is_time and (lattice := Lattice.fit(own, j)):
                lattices.append(lattice)
                is_complete = not lattice.log_shares(own).any()
                if is_complete and 1 < len(lattice.values) <= _FEW_VALUES:
                    sizes[j] = len(lattice.values)
        categories = np.array(list(sizes), int)
        is_number = (encoder.kinds == NUMBER) & np.isfinite(encoder.scales)
        encoder = encoder.select(is_number & ~np.isin(encoder.inputs, categories))
        mapping = cls(
            encoder,
            categories,
            np.cumsum([0, *(size + 1 for size in sizes.values())]),
            np.array(list(map(_floor, encode_rows(encoder, cells, rows).T))),
            np.where((cells == cells).any(axis=0), present_means(cells), np.nan),
            ~(np.nan_to_num(cells) % 1).any(axis=0),
            schema.sources,
            lattices,
            buckets,
        )
        return mapping, encode_rows(replace(mapping, buckets=[]), cells, rows)

    @property
    def columns(self) -> Array:
        """The column that each feature comes from."""
        levels = self.categories.repeat(np.diff(self.bounds))
        return self.sources[np.r_[self.numbers.inputs, levels]]

    @cached_property
    def _recoded(self) -> list[tuple[int, Lattice | Buckets]]:
        """The categories whose cells are not their levels yet, by their place."""
        places = {j: place for place, j in enumerate(self.categories.tolist())}
        parts: list[Lattice | Buckets] = [*self.lattices, *self.buckets]
        return [(places[part.column], part) for part in parts if part.column in places]

    def log_factors(self, cells: Array) -> Array:
        """Return the logarithm of what turns the features' density into the cells'."""
        logs = np.nansum(self.numbers.log_slopes(cells), axis=1)
        parts: list[Lattice | Buckets] = [*self.lattices, *self.buckets]
        return logs + sum(part.log_shares(cells[:, part.column]) for part in parts)

    def transform(self, cells: Array) -> Array:
        """Return the features of a block of rows."""
        indicators = np.zeros((len(cells), self.bounds[-1]))
        codes = cells[:, self.categories].astype(float)
        for place, part in self._recoded:
            codes[:, place] = part.encode(codes[:, place])
        rows, columns = np.nonzero(codes == codes)
        indicators[rows, self.bounds[columns] + codes[rows, columns].astype(int)] = 1
        return np.hstack([self.numbers.transform(cells), indicators])

    def restore(
        self, numbers: Array, scores: Array, rng: np.random.Generator | None = None
    ) -> Array:
        """Return cells, given standardised numbers and a score for each level.

        A bucket gives a random one of its levels, or without `rng` its commonest.
        """
        cells = np.tile(self.typical, (len(numbers), 1))
        cells[:, self.numbers.inputs] = self.numbers.unscale(numbers)
        for place, j in enumerate(self.categories):
            known = scores[:, self.bounds[place] : self.bounds[place + 1] - 1]
            cells[:, j] = known.argmax(axis=1) if known.shape[1] else np.nan
        for lattice in self.lattices:
            own, is_level = cells[:, lattice.column], lattice.column in self.categories
            places = own if is_level else lattice.encode(own)
            own[:] = lattice.values[places.astype(int)]
        for bucket in self.buckets:
            cells[:, bucket.column] = bucket.decode(cells[:, bucket.column], rng)
        return np.where(self.whole, cells.round(), cells)
