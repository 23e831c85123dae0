"""The rows that each network of a search trains on, and those that validate it."""

from dataclasses import dataclass

import numpy as np

from .._runtime.threads import BLOCK_ROWS, Workers, row_blocks
from .._runtime.typing import Array
from .._tables.folds import hold_out
from .objective import Data, Trainee

# The search trains on this many rows at most. The refit sees them all.
_MAX_SEARCH_ROWS = 250_000
# Up to all the folds are validated, to have this many rows on each side of the predictions.
_ALL_FOLDS, _TAIL_ROWS = 5, 30


@dataclass
class Validation:
    """One fold for each network of a candidate. It is false if no rows are held out.

    Attributes
    ----------
    training_rows : list of ndarray
        Each fold's positions in the training data.
    rows : Data
        All the held-out rows, each once.
    held_out : list of ndarray
        Each fold's positions in `rows`.
    """

    training_rows: list[Array]
    rows: Data
    held_out: list[Array]

    @classmethod
    def of(
        cls,
        data: Data,
        given: Data | None,
        n_folds: int,
        rng: np.random.Generator,
        wanted: bool = True,
    ) -> "Validation":
        """Take the user's validation rows, or else hold some out if that is wanted."""
        splits = []
        if given is None and wanted and data.sample is not None:
            # A far quantile is placed by the few rows beyond it, so it needs more folds.
            needed = min(
                _ALL_FOLDS, int(_ALL_FOLDS * _TAIL_ROWS / (data.loss.tail * len(data)))
            )
            splits = hold_out(data.sample, data.y, max(n_folds, needed), rng)
        if not splits:
            rows = data.take(np.arange(0)) if given is None else given
            everything = [np.arange(len(data))] * n_folds
            return cls(everything, rows, [np.arange(len(rows))] * n_folds)
        held = np.unique(np.concatenate([split.held_out for split in splits]))
        rows = data.take(held)
        rows.sample = data.sample and data.sample.take(held)
        if data.sample and data.sample.times is not None:
            # The future lies past the training range, where predictions level off.
            past = data.X[splits[0].train]
            lows, highs = np.fmin.reduce(past), np.fmax.reduce(past)
            rows.X = np.where(
                lows > rows.X, lows, np.where(highs < rows.X, highs, rows.X)
            )
        return cls(
            [rng.permutation(split.train)[:_MAX_SEARCH_ROWS] for split in splits],
            rows,
            [np.searchsorted(held, split.held_out) for split in splits],
        )

    def __bool__(self) -> bool:
        return len(self.rows) > 0

    def loss(self, outputs: Array) -> float:
        """Return the mean loss of raw outputs for the held-out rows, if there are any."""
        return self.rows.mean_loss(outputs) if self else np.inf

    def is_better(self, outputs: Array, others: Array, n_errors: float) -> bool:
        """Tell whether some outputs have a lower loss, by so many standard errors."""
        rows = self.rows
        new, old = (
            rows.loss.validation_loss(raw, rows.y)[0] for raw in (outputs, others)
        )
        gains = (old - new) * rows.weights
        return bool(gains.sum() > n_errors * gains.std() * np.sqrt(len(gains)))

    def outputs(self, trainees: list[Trainee], workers: Workers) -> Array:
        """Return for each held-out row the mean raw output of the networks that lacked it."""
        tasks = [
            (model, own[block])
            for model, own in zip(
                map(Trainee.trained, trainees), self.held_out, strict=True
            )
            for block in row_blocks(len(own), BLOCK_ROWS)
        ]
        dtype = trainees[0].params.dtype
        totals = np.zeros((len(self.rows), len(trainees[0].data.baseline)))
        found = workers.map(
            lambda t: t[0].predict(self.rows.X[t[1]].astype(dtype)), tasks
        )
        for (_, positions), raw in zip(tasks, found, strict=True):
            totals[positions] += raw
        return totals / np.bincount(np.concatenate(self.held_out))[:, None]
