"""The linear part of each fold, from which that fold's networks start."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._runtime.threads import Workers
from .._runtime.typing import Array
from .objective import Data, by_blocks
from .validation import Validation


@dataclass
class LinearStart:
    """A linear part for each fold, fitted without its held-out rows, and last one for all.

    Attributes
    ----------
    plain : Validation
        Without them.
    parts : list
        It is empty for a model that has no linear part.
    share : float
        How far from a constant the held-out rows bear them out.
    alone : ndarray
        Their raw outputs for those rows.
    """

    plain: Validation
    parts: list[Any]
    workers: Workers
    share: float = 1.0
    alone: Array = field(default_factory=lambda: np.empty(0))
    _started: dict[bool, Validation] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, validation: Validation, fit: Callable[[Data], Any] | None, workers: Workers
    ) -> "LinearStart":
        """Fit them, once for each different set of rows."""
        data = validation.data
        if fit is None:
            return cls(validation, [], workers, alone=validation.constant)

        def fit_on(rows: Array) -> Any:
            is_all = len(rows) == len(data)
            return fit(
                data if is_all else replace(data.take(rows), cells=data.cells[rows])
            )

        sets = [*(fold.train for fold in validation.folds), np.arange(len(data))]
        distinct = {rows.tobytes(): rows for rows in sets}
        fitted = dict(
            zip(distinct, workers.map(fit_on, distinct.values()), strict=True)
        )
        start = cls(validation, [fitted[rows.tobytes()] for rows in sets], workers)
        if data.sample and data.sample.times is not None:
            # The held-out rows are the future, so they show how far trends go on.
            level = replace(
                start, parts=[part.damped(0) for part in start.parts]
            )._held_out(1)
            damping = validation.best_share(
                validation.rows.plus_offset(level), start._held_out(1) - level
            )
            start.parts = [part.damped(damping) for part in start.parts]
        none, whole = (
            validation.rows.plus_offset(start._held_out(share)) for share in (0, 1)
        )
        start.share = validation.best_share(none, whole - none)
        start.alone = none + start.share * (whole - none)
        return start

    def _held_out(self, share: float) -> Array:
        plain, baseline = self.plain, self.plain.data.baseline
        if not plain:
            return np.empty((0, len(baseline)))
        return plain.out_of_fold(
            [
                by_blocks(
                    part.shrunk(share, baseline).predict,
                    plain.rows.cells[fold.held_out],
                    self.workers,
                )
                for part, fold in zip(self.parts, plain.folds, strict=False)
            ]
        )

    def linear(self, weight: float) -> Any:
        """Return the part for all rows, where candidates of this weight hold it whole."""
        return (
            self.parts[-1].shrunk(weight * self.share, self.plain.data.baseline)
            if self.parts
            else None
        )

    def validation(self, is_whole: bool) -> Validation:
        """Return the validation whose offsets are the linear parts, or only their dates."""
        plain, share = self.plain, self.share * is_whole
        if self.parts and is_whole not in self._started:
            *own, data = (
                plain.data.starting_from(
                    by_blocks(
                        part.shrunk(share, plain.data.baseline).predict,
                        plain.data.cells,
                        self.workers,
                    )
                )
                for part in self.parts
            )
            folds = [
                replace(fold, data=d) for fold, d in zip(plain.folds, own, strict=True)
            ]
            rows = plain.rows.starting_from(self._held_out(share))
            self._started[is_whole] = replace(
                plain, data=data, folds=folds, rows=rows, plain=plain
            )
        return self._started.get(is_whole, plain)
