"""Choosing the penalty, and how long to train, on held-out rows.

The networks are trained in stages, each under a weaker penalty than the last, for as
long as the held-out loss falls. A stage starts where the last ended, so the whole
search costs about one training.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._runtime.progress import Progress, quiet
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .calibration import weigh
from .objective import Trainee
from .plan import Plan
from .validation import Validation

# The search ends after this many stages without a gain.
_PATIENCE = 2
# A stage gains if it lowers the held-out loss by this many standard errors.
_GAIN_ERRORS = 0.7
# A model has learned something once it beats a constant by this many.
_LEARNED_ERRORS = 3.0
# A candidate is given up if this many stages like its last would not catch up the best.
_CATCH_UP_STAGES = 3
# No candidate joins after this stage.
_LAST_JOINING = 3
# The training loss that is shown beside the held-out one is that of this many rows.
_CURVE_ROWS = 496


@dataclass
class Choice:
    """A candidate's networks after the stage, counted from 1, that validated best.

    Attributes
    ----------
    temperature : float
        Divides the raw outputs' distance from the baseline.
    outputs : ndarray
        The raw outputs for the held-out rows, after the temperature.
    curve : dict
        The penalty and the losses after every stage, the later ones too.
    """

    trainees: list[Trainee]
    stage: int
    outputs: Array
    loss: float = np.inf
    temperature: float = 1.0
    curve: dict[str, list[float]] = field(default_factory=dict)

    def networks(self) -> list[Any]:
        """Return the networks as they stand, with the temperature applied."""
        factor, baseline = 1 / self.temperature, self.trainees[0].data.baseline
        shift = (1 - factor) * baseline
        return [t.trained().rescaled(factor, shift) for t in self.trainees]

    def with_all_rows(self) -> "Choice":
        """Return a copy whose networks train on the held-out rows too."""
        return replace(self, trainees=[t.with_all_rows() for t in self.trainees])


def _assess(
    trainees: list[Trainee], stage: int, validation: Validation, workers: Workers
) -> Choice:
    rows, baseline = validation.rows, trainees[0].data.baseline
    offsets = validation.outputs(trainees, workers) - baseline
    temperature = rows.loss.temperature(
        lambda t: rows.mean_loss(baseline + offsets / t)
    )
    outputs = baseline + offsets / temperature
    copies = [replace(trainee) for trainee in trainees]
    return Choice(copies, stage, outputs, rows.mean_loss(outputs), temperature)


def _training_loss(trainee: Trainee, workers: Workers) -> float:
    rows = trainee.data.take(trainee.rows[:_CURVE_ROWS])
    return rows.mean_loss(
        rows.predict(trainee.trained(), workers, trainee.params.dtype)
    )


class _Race:
    """Candidates that go through the stages side by side, and each one's best stage."""

    def __init__(
        self,
        candidates: list[list[Trainee]],
        validation: Validation,
        plan: Plan,
        workers: Workers,
    ) -> None:
        self.candidates, self.validation = candidates, validation
        self.plan, self.workers = plan, workers
        self.best: dict[int, Choice] = {}
        #: What each candidate's last stage took off its best loss.
        self.gains: dict[int, float] = {}
        self.curves: list[dict[str, list[float]]] = [
            defaultdict(list) for _ in candidates
        ]

    @property
    def leader(self) -> Choice:
        return min(self.best.values(), key=lambda choice: choice.loss)

    def train(self, which: list[int], stage: int, alpha: float) -> None:
        trainees = [trainee for k in which for trainee in self.candidates[k]]
        for trainee in trainees:
            trainee.stage, trainee.alpha = stage, alpha
        if self.plan.searches or self.validation:
            self.plan.solver(trainees, self.plan.stage_length, self.workers, quiet)

    def advance(self, which: list[int], stage: int) -> None:
        """Take some candidates through a stage, and validate them."""
        alpha = self.plan.alphas[stage - 1]
        self.train(which, stage, alpha)
        for k in which:
            own, curve, old = self.candidates[k], self.curves[k], self.best.get(k)
            new = _assess(own, stage, self.validation, self.workers)
            curve["alpha"].append(alpha)
            curve["training_loss"].append(_training_loss(own[0], self.workers))
            curve["validation_loss"].append(new.loss)
            if old is None:
                self.best[k], self.gains[k] = new, np.inf
            elif self.validation.is_better(new.outputs, old.outputs, _GAIN_ERRORS):
                self.best[k], self.gains[k] = new, old.loss - new.loss
            else:
                self.gains[k] = 0.0

    def has_learned(self, choice: Choice) -> bool:
        constant = np.tile(choice.trainees[0].data.baseline, (len(choice.outputs), 1))
        return self.validation.is_better(choice.outputs, constant, _LEARNED_ERRORS)

    def going_on(self, active: list[int], stage: int, least_weight: float) -> list[int]:
        """Return the candidates that are worth another stage."""
        best, lowest = self.best, self.leader.loss
        # Some patterns, such as parity, show only once the penalty is weak enough.
        active = [
            k
            for k in active
            if stage - best[k].stage < _PATIENCE or not self.has_learned(best[k])
        ]
        lagging = [
            k
            for k in active
            if best[k].loss - lowest > _CATCH_UP_STAGES * self.gains[k]
        ]
        if not (lagging and least_weight):
            return active
        outputs = [choice.outputs for choice in best.values()]
        weights = dict(zip(best, weigh(outputs, self.validation), strict=True))
        return [k for k in active if k not in lagging or weights[k] >= least_weight]


def search(
    candidates: list[list[Trainee]],
    validation: Validation,
    plan: Plan,
    workers: Workers,
    progress: Progress,
    least_weight: float = 0.0,
    least_gains: Sequence[float] = (0.0,),
) -> dict[int, Choice]:
    """Search the candidates side by side. Each stops in its own time.

    One that lags, and would get less than `least_weight` in their mean, stops early. One
    with a least gain joins only when the others have taken that share off the loss of
    their first stage, or have learned nothing.
    """
    race = _Race(candidates, validation, plan, workers)
    active = [k for k, gain in enumerate(least_gains) if not gain]
    if not validation:
        race.train(active, 1, plan.blind_alpha)
        return {k: Choice(candidates[k], len(plan.alphas), np.empty(0)) for k in active}
    with progress.phase("validation", len(plan.alphas)) as report:
        for stage in range(1, len(plan.alphas) + 1):
            race.advance(active, stage)
            first = min(race.curves[k]["validation_loss"][0] for k in race.best)
            joining = [
                k
                for k, gain in enumerate(least_gains)
                if k not in race.best
                and stage <= _LAST_JOINING
                and (
                    race.leader.loss < (1 - gain) * first
                    or not race.has_learned(race.leader)
                )
            ]
            for missed in range(1, stage + 1) if joining else ():
                race.advance(joining, missed)
            losses = [race.curves[k]["validation_loss"][-1] for k in active + joining]
            active = race.going_on(active + joining, stage, least_weight)
            if report(min(losses)) or not active:
                break
    return {
        k: replace(race.best[k], curve=dict(race.curves[k])) for k in sorted(race.best)
    }
