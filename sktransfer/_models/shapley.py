"""Shapley values of a function of the cells, with the table's columns as the players.

A walk starts at a background row, and gives it the explained row's columns one at a time.
A column's value is the mean change in the output at its step. Each background row is
walked in one order and in the reverse, which is exact for interactions of two columns.
The background and the orders are fixed, so a row's values depend on that row alone.

A cell's *effect* is the change that it alone makes in one typical row. The effects are a
control variate: the walks estimate only what they leave, which in an additive model is 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._runtime.threads import BLOCK_ROWS, row_blocks
from .._runtime.typing import Array

# A row is first explained against this many rows, then twice as many, and so on.
_FIRST_ROWS = 32
# It stops when the estimated error is this share of the values' size.
_TOLERANCE = 0.04
# That error is estimated from the disagreement of this many parts of the walks.
_N_PARTS = 4
# This many columns take a step each. The less important ones take so many between them.
_OWN_STEPS, _SHARED_STEPS = 40, 8

#: Maps cells to outputs of shape (n_rows, n_outputs).
Function: TypeAlias = Callable[[Array], Array]


def herd(*parts: Array) -> Array:
    """Order some rows so that the first ones, however many, have nearly the means of all."""
    points = np.hstack([v / np.sqrt(v.var(axis=0).sum() + 1e-30) for v in parts])
    points = points - points.mean(axis=0)
    products = np.dot(points, points.T)
    costs, order = products.diagonal() / 2, []
    for _ in points:
        order.append(costs.round(10).argmin())
        costs += products[order[-1]]
        costs[order[-1]] = np.inf
    return np.array(order)


def walk(
    function: Function,
    row: Array,
    starts: Array,
    origins: Array,
    ranks: Array,
    players: Array,
) -> Array:
    """Return the change at each player's step, of shape (n_walks, n_players, n_outputs).

    `origins` are the outputs of the `starts`, and `ranks` the players' places in each walk.
    """
    differs = (starts != row) & ~(np.isnan(starts) & np.isnan(row))
    walks, fields = np.nonzero(differs & (players >= 0))
    # A step that changes no cell needs no evaluation.
    moves = np.zeros(ranks.shape, bool)
    moves[walks, ranks[walks, players[fields]]] = True
    (walks, places), by_field = np.nonzero(moves), ranks[:, players]
    outputs = np.empty((len(walks), origins.shape[1]))
    # Every walk ends at the row itself, so only the last one's end is evaluated.
    is_repeat = np.diff(walks, append=walks[-1:]) > 0
    needed = np.flatnonzero(~is_repeat)
    for block in row_blocks(len(needed), 2 * BLOCK_ROWS):
        own = needed[block]
        is_taken = by_field[walks[own]] <= places[own, None]
        outputs[own] = function(np.where(is_taken, row, starts[walks[own]]))
    outputs[is_repeat] = outputs[-1:]
    is_first = np.diff(walks, prepend=-1) > 0
    before = np.roll(outputs, 1, axis=0)
    before[is_first] = origins[walks[is_first]]
    steps = np.zeros((*ranks.shape, origins.shape[1]))
    steps[walks, places] = outputs - before
    return steps[np.arange(len(ranks))[:, None], ranks]


def _shares(sizes: Array) -> Array:
    return (sizes + 1e-100) / (sizes + 1e-100).sum(axis=-2, keepdims=True)


@dataclass
class Walks:
    """The walks that explain one function.

    Attributes
    ----------
    function : callable
    background : ndarray of shape (n_rows, n_fields)
        In the order of `herd`.
    columns : ndarray of shape (n_fields,)
        Each field's column, or -1 if the function does not read it.
    importances : ndarray of shape (n_columns,)
    baseline : ndarray of shape (n_outputs,)
    """

    function: Function
    background: Array
    columns: Array
    importances: Array
    baseline: Array

    def __post_init__(self) -> None:
        self.outputs = self.function(self.background)
        effects = self._effects(self.background)
        self.means, self.variances = effects.mean(axis=0), effects.var(axis=0)
        sizes = self.importances + _shares(self.variances).mean(axis=1)
        ranks = np.argsort(-sizes, kind="stable").argsort()
        self.steps = np.minimum(
            ranks, _OWN_STEPS + (ranks - _OWN_STEPS) % _SHARED_STEPS
        )
        n_steps = self.steps.max() + 1
        self.members = 1.0 * (self.steps == np.arange(n_steps)[:, None])
        self.controls = self.members @ (effects - self.means)
        # Rotations of one order give each step each place once.
        turns, rng = np.arange(len(self.background)), np.random.default_rng(0)
        orders = rng.random((len(turns) // n_steps + 1, n_steps)).argsort(axis=1)
        forward = (orders[turns // n_steps] + turns[:, None]) % n_steps
        self.ranks = np.hstack([forward, n_steps - 1 - forward]).reshape(-1, n_steps)

    def _effects(self, rows: Array) -> Array:
        """Return the output of the typical row with each of the rows' cells in turn."""
        n_columns, found = len(self.importances), []
        places = np.arange(len(rows) * n_columns)
        for block in row_blocks(len(places), BLOCK_ROWS):
            own, columns = np.divmod(places[block], n_columns)
            is_taken = self.columns == columns[:, None]
            found.append(
                self.function(np.where(is_taken, rows[own], self.background[0]))
            )
        return np.vstack(found).reshape(len(rows), n_columns, -1)

    def explain(self, row: Array, output: Array) -> Array:
        """Return values, (n_columns, n_outputs), that add up to `output` - `baseline`."""
        mean, variance = self.outputs.mean(axis=0), self.outputs.var(axis=0).sum()
        steps = self._walk(row, 0, _FIRST_ROWS)
        while True:
            parts = steps.reshape(_N_PARTS, -1, *steps.shape[1:])
            # What a part's sum lacks goes to its least certain steps.
            doubts, parts = parts.var(axis=1), parts.mean(axis=1)
            gaps = output - mean - parts.sum(axis=1, keepdims=True)
            parts += gaps * _shares(doubts + 1e-6 * parts**2)
            values = parts.mean(axis=0)
            error = parts.var(axis=0, ddof=1).sum() / _N_PARTS
            size = (np.square(values).sum() + variance) / 2
            if error <= _TOLERANCE**2 * size or len(steps) == len(self.ranks):
                break
            steps = np.concatenate(
                [steps, self._walk(row, len(steps) // 2, len(steps))]
            )
        if len(values) < len(self.steps):
            # The columns of one step get their effects, and share what those leave.
            effects = self._effects(row[None])[0] - self.means
            sizes = effects**2 + self.variances + 1e-100
            left = (values - self.members @ effects) / (self.members @ sizes)
            values = effects + sizes * left[self.steps]
        else:
            values = values[self.steps]
        # The background misses the true mean most in the columns of most variance.
        return values + (mean - self.baseline) * _shares(self.variances)

    def _walk(self, row: Array, start: int, stop: int) -> Array:
        """Return the steps from some background rows, with their control variates."""
        own = np.arange(2 * start, 2 * stop)
        players = np.append(self.steps, -1)[self.columns]
        starts, origins = self.background[own // 2], self.outputs[own // 2]
        steps = walk(self.function, row, starts, origins, self.ranks[own], players)
        return steps + self.controls[own // 2]
