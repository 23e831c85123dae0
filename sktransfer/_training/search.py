"""Choosing the penalty, and how long to train, on held-out rows.

The networks are trained in stages, each under a weaker penalty than the last, for as
long as the held-out loss falls. A stage starts where the last ended, so the whole
search costs about one training.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._runtime.progress import Progress, quiet
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .objective import Trainee, by_blocks
from .plan import Plan
from .validation import Fold, Validation

# A stage gains if it lowers the held-out loss by this many standard errors.
_GAIN_ERRORS = 0.7
# A model has learned something once it beats a constant by this many.
_LEARNED_ERRORS = 3.0
# The training loss that is shown beside the held-out one is that of this many rows.
_CURVE_ROWS = 496


@dataclass
class Search:
    """One candidate's networks, a fold each, and the stage at which they validated best.

    Attributes
    ----------
    trainees, best : list of Trainee
        The networks as they stand, and as they were at that stage.
    n_networks : int
        How many of them the model may keep.
    stage : int
        That stage, counted from 1.
    share : float
        How far the raw outputs go from the baseline towards the networks' own.
    raw : ndarray
        The raw outputs for the held-out rows, after that shrinkage.
    curve : dict
        The penalty and the losses after every stage, the later ones too.
    """

    trainees: list[Trainee]
    plan: Plan
    validation: Validation
    n_networks: int
    best: list[Trainee] = field(default_factory=list)
    stage: int = 0
    share: float = 1.0
    raw: Array = field(default_factory=lambda: np.empty(0))
    loss: float = np.inf
    curve: dict[str, list[float]] = field(default_factory=dict)

    def shrunk(self, trainee: Trainee) -> Any:
        """Return a network as it stands, with the shrinkage applied."""
        return trainee.trained().rescaled(
            self.share, (1 - self.share) * trainee.data.baseline
        )

    def assess(self, stage: int, outputs: list[Array], workers: Workers) -> None:
        """Keep the present stage if it gains. `outputs` are each fold's held-out ones."""
        first, validation, rows = (
            self.trainees[0],
            self.validation,
            self.validation.rows,
        )
        baselines = [
            np.tile(t.data.baseline, (len(own), 1))
            for t, own in zip(self.trainees, outputs, strict=True)
        ]
        start, end = (
            rows.plus_offset(validation.out_of_fold(own))
            for own in (baselines, outputs)
        )
        share = (
            1.0 if self.plan.fixed_alpha else validation.best_share(start, end - start)
        )
        raw = start + share * (end - start)
        some = first.data.take(first.rows[:_CURVE_ROWS])
        point = {
            "alpha": first.alpha,
            "training_loss": some.mean_loss(
                some.predict(first.trained(), workers, first.params.dtype)
            ),
            "validation_loss": validation.loss(raw),
        }
        self.curve = {name: [*self.curve.get(name, []), v] for name, v in point.items()}
        if not self.best or validation.is_better(
            raw, self.raw, _GAIN_ERRORS * (self.plan.patience > 1)
        ):
            self.best, self.stage = [replace(t) for t in self.trainees], stage
            self.share, self.raw, self.loss = share, raw, point["validation_loss"]


def has_learned(searches: list[Search], plain: Validation) -> bool:
    """Tell whether any candidate clearly beats the best constant."""
    return bool(plain) and any(
        plain.is_better(own.raw, plain.constant, _LEARNED_ERRORS) for own in searches
    )


def search(searches: list[Search], workers: Workers, progress: Progress) -> None:
    """Take some candidates through the stages side by side. Each stops in its own time."""
    validation = searches[0].validation  # They differ only in their offsets.

    def advance(task: tuple[Search, Trainee, Fold]) -> Array:
        own, trainee, fold = task
        trainee.stage = stage
        trainee.alpha = (
            own.plan.alphas[stage - 1] if validation else own.plan.blind_alpha
        )
        if own.plan.searches or validation:
            own.plan.solver([trainee], own.plan.stage_length, workers, quiet)
        model, X = trainee.trained(), validation.rows.X[fold.held_out]
        found = (
            by_blocks(
                lambda block: model.predict(block.astype(trainee.params.dtype)),
                X,
                workers,
            )
            if validation
            else X
        )
        return found

    def goes_on(own: Search) -> bool:
        # Some patterns, such as parity, show only once the penalty is weak enough.
        is_hopeful = stage - own.stage < own.plan.patience or (
            own.plan.patience > 1
            and not has_learned([own], validation.plain or validation)
        )
        return is_hopeful and stage < len(own.plan.alphas)

    n_stages, n_folds = (
        max(len(own.plan.alphas) for own in searches),
        len(validation.folds),
    )
    active = searches
    with progress.phase("validation", n_stages) as report:
        for stage in range(1, n_stages + 1):
            tasks = [
                (own, *pair)
                for own in active
                for pair in zip(own.trainees, validation.folds, strict=True)
            ]
            outputs = list(workers.map(advance, tasks))
            if not validation:
                for own in searches:
                    own.best, own.stage = own.trainees, len(own.plan.alphas)
                break
            for k, own in enumerate(active):
                own.assess(stage, outputs[k * n_folds :][:n_folds], workers)
            loss = min(own.curve["validation_loss"][-1] for own in active)
            active = list(filter(goes_on, active))
            if report(loss) or not active:
                break
