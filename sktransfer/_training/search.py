"""Choosing the penalty, and how long to train, on held-out rows.

The networks are trained in stages, each under a weaker penalty than the last, for as
long as the held-out loss falls. A stage starts where the last ended, so the whole
search costs about one training.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from .._runtime.progress import Progress, quiet
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .objective import Trainee
from .plan import Plan
from .validation import Validation

# A model has learned something once it beats a constant by this many.
_LEARNED_ERRORS = 3.0
# A candidate is given up if this many stages like its last would leave its loss above
# that many times the lowest.
_CATCH_UP_STAGES, _FAR_BEHIND = 3, 1.4
# One that has learned nothing goes on only if no other has under this share of its loss.
_NEAR = 0.9
# The training loss that is shown beside the held-out one is that of this many rows.
_CURVE_ROWS = 496
_CURVES = "alpha", "training_loss", "validation_loss"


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
    stretch, best_stretch : int
        The factor on the length of a stage: now, and at that one.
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
    stretch: int = 1
    best_stretch: int = 1
    share: float = 1.0
    raw: Array = field(default_factory=lambda: np.empty(0))
    loss: float = np.inf
    curve: dict[str, list[float]] = field(default_factory=dict)

    def shrunk(self, trainee: Trainee) -> Any:
        """Return a network as it stands, with the shrinkage applied."""
        return trainee.trained().rescaled(
            self.share, (1 - self.share) * trainee.data.baseline
        )

    def advance(self, k: int, stage: int, workers: Workers) -> Array:
        """Take a fold's network through a stage, and return its held-out outputs."""
        trainee, plan, validation = self.trainees[k], self.plan, self.validation
        trainee.stage = stage
        trainee.alpha = plan.alphas[stage - 1] if validation else plan.blind_alpha
        if plan.searches or validation:
            plan.solver([trainee], plan.stage_length * self.stretch, workers, quiet)
        rows = validation.rows.take(validation.folds[k].held_out)
        return rows.outputs(trainee.trained(), workers, trainee.params.dtype)

    def assess(self, stage: int, outputs: list[Array], workers: Workers) -> None:
        """Keep the present stage if it gains. `outputs` are each fold's held-out ones."""
        validation, first = self.validation, self.trainees[0]
        baselines = [
            0 * own + t.data.baseline
            for t, own in zip(self.trainees, outputs, strict=True)
        ]
        start = validation.rows.plus_offset(validation.out_of_fold(baselines))
        change = validation.rows.plus_offset(validation.out_of_fold(outputs)) - start
        share = 1.0 if self.plan.fixed_alpha else validation.best_share(start, change)
        raw, some = start + share * change, first.data.take(first.rows[:_CURVE_ROWS])
        fitted = some.predict(first.trained(), workers, first.params.dtype)
        loss = validation.loss(raw)
        point = first.alpha, some.mean_loss(fitted), loss
        for name, value in zip(_CURVES, point, strict=True):
            self.curve.setdefault(name, []).append(value)
        if not self.best or validation.is_better(raw, self.raw, self.plan.gain_errors):
            self.best, self.stage = [replace(t) for t in self.trainees], stage
            self.share, self.raw, self.loss = share, raw, loss
            self.best_stretch = self.stretch

    def goes_on(self, stage: int, lowest: float) -> bool:
        """Tell whether another stage is worth its time, given any candidate's lowest loss."""
        plan, losses = self.plan, self.curve["validation_loss"]
        if stage == len(plan.alphas):
            return False
        # Some patterns, such as parity, show only after long training under a weak penalty.
        if (
            plan.alphas[0] > plan.alphas[-1]
            and not self.has_learned()
            and lowest > _NEAR * self.loss
        ):
            self.stretch = min(2 * self.stretch, plan.most_stretch) if stage > 1 else 1
            return True
        gain = losses[-2] - losses[-1] if stage > 1 else np.inf
        is_in_reach = self.loss - _CATCH_UP_STAGES * max(gain, 0) < _FAR_BEHIND * lowest
        return is_in_reach and stage - self.stage < plan.patience

    @property
    def refit_length(self) -> int:
        """The iterations of the training on all rows."""
        return self.plan.refit_length(self.stage, self.best_stretch)

    def has_learned(self) -> bool:
        """Tell whether the best stage clearly beats the best constant."""
        plain = self.validation.plain or self.validation
        return bool(plain) and plain.is_better(
            self.raw, plain.constant, _LEARNED_ERRORS
        )


def search(
    searches: list[Search], workers: Workers, progress: Progress, lowest: float = np.inf
) -> None:
    """Take some candidates through the stages side by side. Each stops in its own time.

    `lowest` is the best held-out loss of any earlier candidate.
    """
    folds = range(len(searches[0].trainees))
    n_stages, active = max(len(own.plan.alphas) for own in searches), searches
    with progress.phase("validation", n_stages) as report:
        for stage in range(1, n_stages + 1):
            tasks = [
                partial(own.advance, k, stage, workers) for own in active for k in folds
            ]
            outputs = iter(list(workers.map(call, tasks)))
            if not searches[0].validation:
                for own in searches:
                    own.best, own.stage = own.trainees, len(own.plan.alphas)
                break
            for own in active:
                own.assess(stage, [next(outputs) for _ in folds], workers)
            loss = min(own.curve["validation_loss"][-1] for own in active)
            lowest = min(lowest, loss)
            active = [own for own in active if own.goes_on(stage, lowest)]
            if report(loss) or not active:
                break
