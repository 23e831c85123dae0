"""Shapley values of a function of the cells, with the table's columns as the players.

A walk starts at a background row, and gives it the explained row's columns one at a time.
A column's value is the mean change in the output at its step. Each background row is
walked in one order and in the reverse, which is exact for interactions of two columns.
The background and the orders are fixed, so a row's values depend on that row alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.storage import Record
from .._runtime.threads import BLOCK_ROWS, row_blocks
from .._runtime.typing import Array

# The background has up to this many rows, and fewer where they would pass so many cells.
_MAX_ROWS, _MAX_CELLS = 1024, 16_384
# A row is first explained against this many of them, then twice as many, and so on.
_FIRST_ROWS = 32
# It stops when the estimated error is this share of the values' size.
_TOLERANCE = 0.065
# That error is estimated from the disagreement of this many parts of the walks.
_N_PARTS = 4
# A background cell is swapped with those up to about this share of the ranks away.
_SWAP_SHARE = 0.02


@dataclass
class Background(Record, tag="background"):
    """Rows of cells that stand for the training rows, and the mean output over those.

    If the model has learned more since, `baseline` is None.
    """

    cells: Array
    baseline: Array | None = None

    def __post_init__(self) -> None:
        #: What explains the model as it stands, from its first use. It is not stored.
        self.explainers: Any = None

    @classmethod
    def draw(
        cls, cells: Array, rows: Array, weights: Array, sources: Array, numeric: Array
    ) -> "Background":
        """Draw from some rows by weight. `sources` has each field's column of the table.

        Numbers are swapped between rows of similar rank, so that a stored model does not
        hold the training records as they were.
        """
        most = min(_MAX_ROWS, _MAX_CELLS // len(set(sources.tolist())), 2 * len(rows))
        count = max(_FIRST_ROWS, 2 ** int(np.log2(max(most, 1))))
        cumulative, rng = weights.cumsum(), np.random.default_rng(0)
        places = (np.arange(count) + 0.5**0.5) * cumulative[-1] / count
        drawn = cells[rows[cumulative.searchsorted(places)]].astype(float)
        columns, firsts = np.unique(sources, return_index=True)
        order = drawn[:, firsts].argsort(axis=0, kind="stable")
        reach = _SWAP_SHARE * count * numeric[firsts]
        ranks = np.arange(count)[:, None] + reach * rng.random(order.shape)
        donors = np.empty_like(order)
        swapped = np.take_along_axis(order, ranks.argsort(axis=0), 0)
        np.put_along_axis(donors, order, swapped, 0)
        return cls(
            np.take_along_axis(drawn, donors[:, columns.searchsorted(sources)], 0)
        )


def herd(points: Array) -> Array:
    """Order some points so that the first ones, however many, have nearly the mean of all."""
    points = points - points.mean(axis=0)
    products = np.dot(points, points.T)
    costs, order = products.diagonal() / 2, []
    for _ in points:
        order.append(costs.round(10).argmin())
        costs += products[order[-1]]
        costs[order[-1]] = np.inf
    return np.array(order)


@dataclass
class Walks:
    """The walks that explain one function, which maps cells to (n_rows, n_outputs).

    Attributes
    ----------
    starts : ndarray of shape (n_background, n_fields)
        The background, in the order of `herd`.
    players : ndarray of shape (n_fields,)
        Each field's player, or -1 if the function does not read it.
    baseline : ndarray of shape (n_outputs,)
    function : callable
        Gives the output, less any part whose values are known in closed form.
    outputs : ndarray of shape (n_background, n_outputs)
        The whole output for the background.
    """

    starts: Array
    players: Array
    baseline: Array
    function: Callable[[Array], Array]
    outputs: Array

    def __post_init__(self) -> None:
        # Rotations of one order give each player each place once.
        n_players, rng = self.players.max() + 1, np.random.default_rng(0)
        turns = np.arange(len(self.starts))
        orders = rng.random((len(turns) // n_players + 1, n_players)).argsort(axis=1)
        forward = (orders[turns // n_players] + turns[:, None]) % n_players
        self.ranks = np.hstack([forward, n_players - 1 - forward]).reshape(
            -1, n_players
        )
        self.origins = self.function(self.starts).repeat(2, axis=0)
        self.starts = self.starts.repeat(2, axis=0)
        self.variance = self.outputs.var(axis=0).sum()

    def explain(self, row: Array, output: Array, known: Array) -> Array:
        """Return values, (n_players, n_outputs), that add up to `output` - `baseline`.

        `known` are the exact values of whatever part of the output `function` leaves out.
        """
        output = output - known.sum(axis=0)
        steps = self._steps(row, slice(0, 2 * _FIRST_ROWS))
        while True:
            parts = self._values(steps.reshape(_N_PARTS, -1, *known.shape), output)
            values = known + parts.mean(axis=0)
            error = parts.var(axis=0, ddof=1).sum() / _N_PARTS
            size = (np.square(values).sum() + self.variance) / 2
            if error <= _TOLERANCE**2 * size or len(steps) == len(self.starts):
                return values
            more = self._steps(row, slice(len(steps), 2 * len(steps)))
            steps = np.concatenate([steps, more])

    def _values(self, steps: Array, output: Array) -> Array:
        """Return each part's mean steps. What their sum lacks goes to the least certain."""
        values = steps.mean(axis=1)
        doubts = steps.var(axis=1) + 1e-6 * values**2 + 1e-100
        gaps = output - self.baseline - values.sum(axis=1, keepdims=True)
        return values + gaps * doubts / doubts.sum(axis=1, keepdims=True)

    def _steps(self, row: Array, part: slice) -> Array:
        """Return the change at each step, of shape (n_walks, n_players, n_outputs)."""
        starts, ranks = self.starts[part], self.ranks[part]
        differs = (starts != row) & ~(np.isnan(starts) & np.isnan(row))
        walks, fields = np.nonzero(differs & (self.players >= 0))
        # A step that changes no cell needs no evaluation.
        moves = np.zeros(ranks.shape, bool)
        moves[walks, ranks[walks, self.players[fields]]] = True
        (walks, places), by_field = np.nonzero(moves), ranks[:, self.players]
        outputs = np.empty((len(walks), len(self.baseline)))
        # Every walk ends at the row itself, so only the last one's end is evaluated.
        is_repeat = np.diff(walks, append=walks[-1:]) > 0
        needed = np.flatnonzero(~is_repeat)
        for block in row_blocks(len(needed), 2 * BLOCK_ROWS):
            own = needed[block]
            is_taken = by_field[walks[own]] <= places[own, None]
            outputs[own] = self.function(np.where(is_taken, row, starts[walks[own]]))
        outputs[is_repeat] = outputs[-1:]
        is_first = np.diff(walks, prepend=-1) > 0
        before = np.roll(outputs, 1, axis=0)
        before[is_first] = self.origins[part][walks[is_first]]
        steps = np.zeros((*ranks.shape, len(self.baseline)))
        steps[walks, places] = outputs - before
        return steps[np.arange(len(ranks))[:, None], ranks]
