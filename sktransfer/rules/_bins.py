"""Rows as bin numbers, and rules as sets of bins."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._runtime.typing import Array


class Cut(NamedTuple):
    """A condition on bins.

    Attributes
    ----------
    column : int
    mask : ndarray of bool
        Which of the column's bins pass. The last is that of a missing cell.
    cost : float
        The nats that it takes to name those bins.
    passes : ndarray of bool
        Which rows pass.
    """

    column: int
    mask: Array
    cost: float
    passes: Array


@dataclass(frozen=True, eq=False)
class Box:
    """A rule's conditions, at most one to a column, and the rows that meet them all."""

    cuts: tuple[Cut, ...]
    covered: Array

    def __len__(self) -> int:
        return len(self.cuts)

    @cached_property
    def rows(self) -> Array:
        """The positions of the covered rows."""
        return np.flatnonzero(self.covered)

    @cached_property
    def cost(self) -> float:
        """The nats that it takes to name the bins of all the conditions."""
        return sum(cut.cost for cut in self.cuts)

    @cached_property
    def key(self) -> frozenset[tuple[int, bytes]]:
        """What is equal for boxes with the same conditions."""
        return frozenset((cut.column, cut.mask.tobytes()) for cut in self.cuts)

    def plus(self, cut: Cut) -> "Box":
        """Return the box with one more condition."""
        return Box((*self.cuts, cut), self.covered & cut.passes)

    def minus(self, cut: Cut) -> "Box":
        """Return the box without one of its conditions."""
        return _meet([c for c in self.cuts if c is not cut], len(self.covered))


def _meet(cuts: list[Cut], n_rows: int) -> Box:
    covered = np.ones(n_rows, bool)
    for cut in cuts:
        covered &= cut.passes
    return Box(tuple(cuts), covered)


@dataclass
class Bins:
    """A table's cells as bin numbers. A column's last number stands for missing.

    Attributes
    ----------
    codes : ndarray of shape (n_columns, n_rows)
    tops : list of ndarray
        The greatest value in each bin of each column.
    categorical : ndarray of bool
        Whether any set of a column's bins makes a condition, or only a run of them.
    """

    codes: Array
    tops: list[Array]
    categorical: Array

    @classmethod
    def of(cls, columns: Iterable[Array], categorical: Array, most: int) -> "Bins":
        """Give each level a bin, and each value of a number, or each of `most` quantiles."""
        codes, all_tops = [], []
        for values, is_category in zip(columns, categorical, strict=True):
            tops, inverse, counts = np.unique(
                values, return_inverse=True, return_counts=True
            )
            size = np.count_nonzero(~np.isnan(tops))  # NaN sorts last.
            kept = np.arange(size)
            if not is_category:
                kept = _quantile_ends(counts[:size], most)
            bins = np.searchsorted(kept, np.arange(len(tops)))
            codes.append(bins.astype(np.uint16)[inverse])
            all_tops.append(tops[kept])
        return cls(np.array(codes), all_tops, categorical)

    def coarser(self, most: int) -> tuple["Bins", list[Array]]:
        """Return fewer bins for the numbers, and for each column the new bin of each old one."""
        codes, all_tops, merges = np.empty_like(self.codes), [], []
        for j, tops in enumerate(self.tops):
            kept = np.arange(len(tops))
            if not self.categorical[j]:
                counts = np.bincount(self.codes[j], minlength=len(tops))
                kept = _quantile_ends(counts[: len(tops)], most)
            merges.append(np.searchsorted(kept, np.arange(len(tops) + 1)))
            codes[j] = merges[j][self.codes[j]]
            all_tops.append(tops[kept])
        return Bins(codes, all_tops, self.categorical), merges

    @cached_property
    def n_bins(self) -> Array:
        """Each column's number of bins, without that of the missing cells."""
        return np.array(list(map(len, self.tops)))

    @cached_property
    def column_cost(self) -> float:
        """The nats that it takes to say that there is a condition, and on which column."""
        return math.log(2 * len(self.codes))

    def take(self, rows: Array) -> "Bins":
        """Return some rows, in the same bins."""
        return replace(self, codes=self.codes.take(rows, axis=1))

    def cut(self, column: int, mask: Array, cost: float) -> Cut:
        """Return a condition, with the rows that pass it."""
        return Cut(column, mask, cost, mask.take(self.codes[column]))

    def box(self, cuts: Iterable[Cut] = ()) -> Box:
        """Return the box of some conditions, which may have been made for other rows."""
        return _meet([self.cut(*cut[:3]) for cut in cuts], self.codes.shape[1])


def _quantile_ends(counts: Array, most: int) -> Array:
    """Return the last value of each bin, given how often each sorted value occurs."""
    if len(counts) <= most:
        return np.arange(len(counts))
    # One common value, such as 0, must not use up the bins.
    reached = np.cumsum(np.minimum(counts, counts.sum() / most))
    # The tails get narrower bins, as rare classes and high risks lie there.
    even = np.arange(1, most) / most
    shares = (even + (1 - np.cos(np.pi * even)) / 2) / 2
    ends = np.searchsorted(reached, shares * reached[-1])
    return np.unique(np.r_[0, ends, len(counts) - 1])
