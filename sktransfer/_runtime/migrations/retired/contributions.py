"""The contributions of a model of format 2, whose background is of training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...._models.background import Background
from ...._models.shapley import herd, walk
from ...._runtime.typing import Array
from .box_values import BoxValues, has_boxes

# A row is first explained against this many of them, then twice as many, and so on.
_FIRST_ROWS = 32
# It stops when the estimated error is this share of the values' size.
_TOLERANCE = 0.065
# That error is estimated from the disagreement of this many parts of the walks.
_N_PARTS = 4


@dataclass
class RowBackground(Background, tag="background"):
    """A background against which sparse boxes are explained in closed form."""

    def explainer(self, estimator: Any, columns: Array) -> Any:
        """Return what explains an estimator's rows, as a `shapley.Walks` does."""
        cells, sources, model = self.cells, estimator._schema.sources, estimator._model
        outputs = estimator._explained(model.raw(cells))
        order = herd(outputs, estimator._unit_effects(cells), estimator._located(cells))
        players = np.where(np.isin(sources, columns), columns.searchsorted(sources), -1)
        baseline = outputs.mean(axis=0) if self.baseline is None else self.baseline
        boxes = _box_values(model, cells, columns)
        walked = partial(_less_the_boxes, estimator, boxes)
        walks = Walks(cells[order], players, baseline, walked, outputs)
        return _Explainer(model, boxes, walks, baseline)


def _box_values(model: Any, cells: Array, columns: Array) -> BoxValues | None:
    if not has_boxes(model.network):
        return None
    encoder = model.encoder
    players = columns.searchsorted(encoder.columns)
    is_combined = [len(lookup.inputs) > 1 for lookup in encoder.lookups]
    players[np.array([False] * cells.shape[1] + is_combined)[encoder.inputs]] = -1
    return BoxValues(model.network, players, len(columns), model.features(cells))


def _less_the_boxes(estimator: Any, boxes: BoxValues | None, cells: Array) -> Array:
    output = estimator._walked_output(cells)
    return output - boxes.predict(estimator._features(cells)) if boxes else output


@dataclass
class _Explainer:
    model: Any
    boxes: BoxValues | None
    walks: "Walks"
    baseline: Array

    def explain(self, row: Array, output: Array) -> Array:
        known = np.zeros((self.walks.ranks.shape[1], len(output)))
        if self.boxes:
            known = self.boxes.explain(self.model.features(row[None]))[0]
        return self.walks.explain(row, output, known)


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
        starts, origins = self.starts[part], self.origins[part]
        return walk(self.function, row, starts, origins, self.ranks[part], self.players)
