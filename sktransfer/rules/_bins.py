"""Rows as bin numbers, on which the best cut of a feature is quick to find."""

from dataclasses import dataclass, replace

import numpy as np

from .._runtime.compile import Kernel
from .._runtime.typing import Array

# A numeric column with more distinct values is cut only at this many quantiles.
_MAX_BINS = 1000
# New conditions are sought on this many columns: those that do best alone.
_MAX_SEARCHED = 64


@Kernel
def _best_cut(
    gains: Array,
    rows: Array,
    codes: Array,
    n_bins: Array,
    categorical: Array,
    columns: Array,
    edge_cost: float,
) -> tuple[float, int, Array]:
    best, best_column, best_mask = -np.inf, -1, np.zeros(0, np.bool_)
    for j in columns:
        size = n_bins[j]
        sums = np.zeros(size + 1)
        for k in range(len(rows)):
            sums[codes[j, rows[k]]] += gains[k]
        first, last, total = 0, -1, 0.0
        if categorical[j]:
            for b in range(size):
                total += max(sums[b], 0.0)
            total -= edge_cost
        else:  # The run of bins with the greatest sum; an open end is free.
            running, start, total = 0.0, 0, -edge_cost
            for b in range(size):
                if running < -edge_cost:
                    running, start = -edge_cost, b
                running += sums[b]
                closed = running - (edge_cost if b < size - 1 else 0.0)
                if closed > total:
                    first, last, total = start, b, closed
        total += max(sums[size], 0.0)
        if total > best + 1e-9:
            best, best_column, best_mask = total, j, np.zeros(size + 1, np.bool_)
            for b in range(size + 1):
                by_sign = categorical[j] or b == size
                best_mask[b] = sums[b] > 1e-9 if by_sign else first <= b <= last
    return best, best_column, best_mask


@dataclass(frozen=True)
class Box:
    """A rule on bins: its class, which bins of some columns pass, and the rows that do."""

    label: int
    masks: dict[int, Array]
    covered: Array


@dataclass
class Bins:
    """A table's cells as bin numbers. A column's last number stands for missing.

    Attributes
    ----------
    codes : ndarray of shape (n_columns, n_rows)
    tops : list of ndarray
        The greatest value in each bin of each column.
    n_bins, categorical, searched : ndarray of shape (n_columns,)
    """

    codes: Array
    tops: list[Array]
    n_bins: Array
    categorical: Array
    searched: Array

    @classmethod
    def of(cls, cells: Array, categorical: Array) -> "Bins":
        """Give each distinct value, or each quantile, a bin."""
        codes, all_tops = np.empty(cells.shape[::-1], np.uint16), []
        for j, values in enumerate(cells.T):
            present = np.sort(values[~np.isnan(values)])
            tops = np.unique(present)
            if len(tops) > _MAX_BINS:
                tops = np.unique(
                    present[np.linspace(0, len(present) - 1, _MAX_BINS).astype(int)]
                )
            codes[j] = np.searchsorted(tops, values)  # NaN sorts last.
            all_tops.append(tops)
        n_bins = np.array(list(map(len, all_tops)))
        return cls(codes, all_tops, n_bins, categorical, np.ones(len(codes), bool))

    def screened(self, values: Array) -> "Bins":
        """Search fewer columns of a wide table. `values` is (n_classes, n_rows)."""
        if len(self.codes) <= _MAX_SEARCHED:
            return self
        rows, merits = np.arange(values.shape[1]), np.zeros(len(self.codes))
        layout = self.codes, self.n_bins, self.categorical
        for own in values:
            gains = own - values.sum(axis=0) * (own.sum() / values.sum())
            for j in range(len(merits)):
                merits[j] += _best_cut(gains, rows, *layout, np.array([j]), 0.0)[0]
        return replace(self, searched=(-merits).argsort().argsort() < _MAX_SEARCHED)

    def take(self, rows: Array) -> "Bins":
        """Return some rows, in the same bins."""
        return replace(self, codes=self.codes.take(rows, axis=1))

    def passes(self, column: int, mask: Array) -> Array:
        """Tell which rows meet one condition."""
        return mask.take(self.codes[column])

    def box(self, label: int, masks: dict[int, Array]) -> Box:
        """Return the rule with these conditions."""
        covered = np.ones(self.codes.shape[1], bool)
        for column, mask in masks.items():
            covered &= self.passes(column, mask)
        return Box(label, masks, covered)

    def without(self, box: Box, column: int) -> Box:
        """Return a rule less one condition."""
        return self.box(box.label, {j: m for j, m in box.masks.items() if j != column})

    def tighten(
        self, box: Box, gains: Array, edge_cost: float, column: int | None = None
    ) -> Box:
        """Add the condition, on `column` or any new one, that keeps the most gain."""
        free = self.searched.copy()
        free[list(box.masks)] = False
        columns = np.flatnonzero(free) if column is None else np.array([column])
        rows = np.flatnonzero(box.covered & (gains != 0))
        _, found, mask = _best_cut(
            gains[rows],
            rows,
            self.codes,
            self.n_bins,
            self.categorical,
            columns,
            edge_cost,
        )
        if found < 0:
            return box
        covered = box.covered & self.passes(found, mask)
        if np.array_equal(covered[rows], box.covered[rows]):
            return box
        return Box(box.label, {**box.masks, found: mask}, covered)
