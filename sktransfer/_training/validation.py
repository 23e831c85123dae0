"""The rows that each network of a search trains on, and those that validate it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from .._runtime.typing import Array
from .._tables.folds import hold_out
from .objective import Data

# The search trains on this many rows at most. The refit sees them all.
_MAX_SEARCH_ROWS = 250_000


@dataclass
class Fold:
    """One way to split the data.

    Attributes
    ----------
    data : Data
        All the rows, with the offset that this fold's networks start from.
    train : ndarray
        The positions in `data` of the rows to train on.
    held_out : ndarray
        The positions in `Validation.rows` of those to validate on.
    """

    data: Data
    train: Array
    held_out: Array


@dataclass
class Validation:
    """One fold for each network of a candidate. It is false if no rows are held out.

    Attributes
    ----------
    data : Data
        All the rows, with the offset that the final networks start from.
    folds : list of Fold
    rows : Data
        All the held-out rows, each once.
    positions : ndarray or None
        Their positions in the data, unless the user gave them.
    plain : Validation or None
        The same without the linear part as an offset, if this one has it.
    """

    data: Data
    folds: list[Fold]
    rows: Data
    positions: Array | None = None
    plain: "Validation | None" = None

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
            splits = hold_out(data.sample, data.y, n_folds, rng)
            splits = [
                s._replace(held_out=np.setdiff1d(s.held_out, data.always_trained, True))
                for s in splits
            ]
        if not (splits and all(len(split.held_out) for split in splits)):
            rows = data.take(np.arange(0)) if given is None else given
            fold = Fold(data, np.arange(len(data)), np.arange(len(rows)))
            return cls(data, [fold] * n_folds, rows)
        held = np.unique(np.concatenate([split.held_out for split in splits]))
        rows = data.take(held)
        rows.cells = None if data.cells is None else data.cells[held]
        if data.sample and data.sample.times is not None:
            # The future lies past the training range, and networks read clipped features.
            past = data.X[splits[0].train]
            lows, highs = np.fmin.reduce(past), np.fmax.reduce(past)
            rows.X = np.where(
                lows > rows.X, lows, np.where(highs < rows.X, highs, rows.X)
            )
        folds = [
            Fold(
                data, split.train[:_MAX_SEARCH_ROWS], held.searchsorted(split.held_out)
            )
            for split in splits
        ]
        return cls(data, folds, rows, held)

    def __bool__(self) -> bool:
        return len(self.rows) > 0

    @cached_property
    def constant(self) -> Array:
        """The held-out rows' raw outputs under the best constant."""
        return self.rows.plus_offset(np.tile(self.data.baseline, (len(self.rows), 1)))

    def loss(self, raw: Array) -> float:
        """Return the mean loss of raw outputs for the held-out rows, if there are any."""
        return self.rows.mean_loss(raw) if self else np.inf

    def is_better(self, raw: Array, others: Array, n_errors: float) -> bool:
        """Tell whether some raw outputs have a lower loss, by so many standard errors."""
        rows = self.rows
        new, old = (
            rows.loss.validation_loss(own.astype(np.float32), rows.y)[0]
            for own in (raw, others)
        )
        gains = (old - new) * rows.weights
        return bool(gains.sum() > n_errors * gains.std() * np.sqrt(len(gains)))

    def best_share(self, start: Array, change: Array) -> float:
        """Return the share, from 0 to 1, of a change to the raw outputs that does best."""

        def slope(share: float) -> float:
            _, gradient = self.rows.mean_loss_and_gradient(start + share * change)
            return float(np.vdot(gradient, change))

        if not self or slope(1) <= 0:
            return 1.0
        return 0.0 if slope(0) >= 0 else float(brentq(slope, 0, 1, xtol=0.01))

    def out_of_fold(self, outputs: list[Array]) -> Array:
        """Return each held-out row's mean output, given each fold's for its own rows."""
        totals = np.zeros((len(self.rows), outputs[0].shape[1]))
        for fold, own in zip(self.folds, outputs, strict=True):
            totals[fold.held_out] += own
        counts = np.bincount(np.concatenate([fold.held_out for fold in self.folds]))
        return totals / counts[:, None]
