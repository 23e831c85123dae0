"""Rows as bin numbers, and rules as sets of bins."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._runtime.typing import Array
from ._cuts import LEVELS, N_BINS


class Cut(NamedTuple):
    """A condition on bins.

    Attributes
    ----------
    column : int
    mask : ndarray of bool
        Which of the column's bins pass. The last is that of a missing cell.
    penalty : float
        For the choice of those bins, in nats.
    passes : ndarray of bool
        Which rows pass.
    """

    column: int
    mask: Array
    penalty: float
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
    def columns(self) -> frozenset[int]:
        """The columns that it tests."""
        return frozenset(cut.column for cut in self.cuts)

    @cached_property
    def penalty(self) -> float:
        """The penalties of all the conditions, in nats."""
        return sum(cut.penalty for cut in self.cuts)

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
    kinds : ndarray of int
        Which conditions each column takes: `INTERVAL`, `ONE_SIDED` or `LEVELS`.
    """

    codes: Array
    tops: list[Array]
    kinds: Array

    @classmethod
    def of(
        cls, columns: Iterable[Array], kinds: Array, exact: Iterable[int] = ()
    ) -> "Bins":
        """Bin numbers by quantiles. Levels, and the `exact` columns, get a bin per value."""
        codes, all_tops = [], []
        for j, values in enumerate(columns):
            tops, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            if kinds[j] != LEVELS and j not in exact and len(tops) > N_BINS:
                tops = tops[_quantile_ends(counts)]
            codes.append(tops.searchsorted(values).astype(np.uint16))  # NaN sorts last.
            all_tops.append(tops)
        return cls(np.array(codes), all_tops, kinds)

    @cached_property
    def n_bins(self) -> Array:
        """Each column's number of bins, without that of the missing cells."""
        return np.array(list(map(len, self.tops)))

    def take(self, rows: Array) -> "Bins":
        """Return some rows, in the same bins."""
        return replace(self, codes=self.codes.take(rows, axis=1))

    def cut(self, column: int, mask: Array, penalty: float) -> Cut:
        """Return a condition, with the rows that pass it."""
        return Cut(column, mask, penalty, mask.take(self.codes[column]))

    def box(self, cuts: Iterable[Cut] = ()) -> Box:
        """Return the box of some conditions, which may have been made for other rows."""
        return _meet([self.cut(*cut[:3]) for cut in cuts], self.codes.shape[1])


def _quantile_ends(counts: Array) -> Array:
    """Return the last value of each bin, given how often each sorted value occurs."""
    # One common value, such as 0, must not use up the bins.
    reached = np.cumsum(np.minimum(counts, counts.sum() / N_BINS))
    # The tails get narrower bins, as rare classes and high risks lie there.
    even = np.arange(1, N_BINS) / N_BINS
    shares = (even + (1 - np.cos(np.pi * even)) / 2) / 2
    ends = np.searchsorted(reached, shares * reached[-1])
    return np.unique(np.r_[0, ends, len(counts) - 1])
