"""The training rows as `Schema.infer` counts them: copies of a row are one observation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._runtime.typing import Array
from .columns import WHOLE, Column, Columns
from .cross_fitting import standardised_outcomes
from .repeats import collision_chance
from .sample import hash_rows, rank_rows, refine_groups

# Equal rows are separate observations if a new row has this chance to equal an old one.
_FILLED = 0.2
# Rows are first compared in this many columns, which usually tell them all apart.
_FIRST_COLUMNS = 12
# The chance of equal rows is estimated from this many distinct rows.
_PROBE_ROWS = 1000
# This share of the groups, or of the times, stands for the rows that a model will serve.
_LATER_SHARE = 0.2


@dataclass
class Target:
    """What a table is to predict, and how its rows belong together.

    Attributes
    ----------
    y : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        Integers for classes, and floats for values.
    weights : ndarray of shape (n_rows,)
    groups, times : array-like of shape (n_rows,), optional
    """

    y: Array
    weights: Array
    groups: Any = None
    times: Any = None


@dataclass
class Observed:
    """A table's observations. Without a target, each row is one.

    `listed` tells which columns the user has named as categories.
    """

    table: Columns
    target: Target | None = None
    listed: Array | bool = False

    @cached_property
    def rows(self) -> Array | slice:
        """The rows that have a weight."""
        if self.target is None or self.target.weights.all():
            return slice(None)
        return np.flatnonzero(self.target.weights)

    def _cells(self, n_columns: int) -> tuple[Array, Array]:
        """Return floats that tell the first columns' cells apart, and which are levels."""
        table = self.table
        if sparse.issparse(table.table):
            return table[WHOLE].hashes[self.rows, None], np.zeros(1, bool)
        is_coded = np.full(len(table.names), self.listed)[:n_columns]
        cells = np.empty((table.table.shape[0], len(is_coded)), order="F")
        if (is_plain := table.numeric[:n_columns] & ~is_coded).any():
            cells[:, is_plain] = table.block(np.flatnonzero(is_plain))
        for j in np.flatnonzero(~is_plain).tolist():
            cells[:, j] = table[j].hashes
            is_coded[j] |= table[j].is_text or table[j].declared
        return cells[self.rows], is_coded

    @cached_property
    def counts(self) -> Array:
        """How many observations each of the `rows` is. Copies share one between them."""
        if self.target is None:
            return np.ones(self.table.table.shape[0])
        weights, y = self.target.weights[self.rows], self.target.y[self.rows]
        hashes = np.sort(hash_rows(self._cells(_FIRST_COLUMNS)[0]))
        if np.diff(hashes).all() and (weights <= 1).all():
            return np.ones(len(y))
        cells, is_coded = self._cells(len(self.table.names))
        _, first, alike = np.unique(hash_rows(cells), True, True)
        equal = refine_groups(alike, y.reshape(len(y), -1).T)
        # Equal features with different targets are no copies.
        is_draw = np.bincount(alike[np.unique(equal, True)[1]])[alike] > 1
        if not sparse.issparse(self.table.table):
            chance = collision_chance(cells[first[:_PROBE_ROWS]], is_coded)
            is_draw |= len(first) * chance >= _FILLED
        sizes = np.bincount(equal)
        draws = np.maximum(np.bincount(equal, weights), sizes)[equal]
        return np.where(is_draw, draws, 1) / sizes[equal]

    @cached_property
    def outcomes(self) -> Array:
        """The standardised targets, of shape (n_outcomes, n_rows)."""
        if self.target is None:
            return np.empty((0, len(self.counts)))
        return standardised_outcomes(self.target.y[self.rows], self.counts)

    def totals(self, column: Column, values: Array | float = 1.0) -> Array:
        """Return the observations of each distinct value, or their sum of `values`."""
        distinct, codes = column.factorized
        places, weights = codes[self.rows] + 1, self.counts * values
        return np.bincount(places, weights, len(distinct) + 1)[1:].round(9)

    @cached_property
    def is_later(self) -> Array | None:
        """Whether each row is among the latest or in the last groups, if there are any."""
        if self.target is None:
            return None
        name = "groups" if self.target.times is None else "times"
        values, n_rows = getattr(self.target, name), len(self.target.y)
        ranks = rank_rows(values, name, self.rows, n_rows)
        return None if ranks is None else ranks > (1 - _LATER_SHARE) * ranks.max()
