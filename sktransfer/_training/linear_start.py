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
            if len(rows) == len(data):
                return fit(data)
            no_features = replace(data, X=data.X[:, :0])
            return fit(replace(no_features.take(rows), cells=data.cells[rows]))

        sets = [*(fold.train for fold in validation.folds), np.arange(len(data))]
        distinct = {rows.tobytes(): rows for rows in sets}
        parts = workers.map(fit_on, distinct.values())
        fitted = dict(zip(distinct, parts, strict=True))
        start = cls(validation, [fitted[rows.tobytes()] for rows in sets], workers)
        if data.sample and data.sample.times is not None:
            # The held-out rows are the future, so they show how far trends go on.
            flat = replace(start, parts=[part.damped(0) for part in start.parts])
            level = flat._held_out(1)
            trends = start._held_out(1) - level
            damping = validation.best_share(validation.rows.plus_offset(level), trends)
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
        outputs = [
            self._outputs(part, share, plain.rows.cells[fold.held_out])
            for part, fold in zip(self.parts, plain.folds, strict=False)
        ]
        return plain.out_of_fold(outputs)

    def _outputs(self, part: Any, share: float, cells: Array) -> Array:
        shrunk = part.shrunk(share, self.plain.data.baseline)
        return by_blocks(shrunk.predict, cells, self.workers)

    def linear(self, weight: float) -> Any:
        """Return the part for all rows, where candidates of this weight hold it whole."""
        if not self.parts:
            return None
        return self.parts[-1].shrunk(weight * self.share, self.plain.data.baseline)

    def validation(self, is_whole: bool) -> Validation:
        """Return the validation whose offsets are the linear parts, or only their dates."""
        plain, share = self.plain, self.share * is_whole
        if self.parts and is_whole not in self._started:
            *own, data = (
                plain.data.starting_from(self._outputs(part, share, plain.data.cells))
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
