"""Choosing the penalty, and how long to train, on held-out rows.

The networks are trained in stages, each under a weaker penalty than the last, for as
long as the held-out loss falls. A stage starts where the last ended, so the whole
search costs about one training.
"""

from collections import defaultdict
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


def search(
    candidates: list[list[Trainee]],
    validation: Validation,
    plan: Plan,
    workers: Workers,
    progress: Progress,
    least_weight: float = 0.0,
) -> list[Choice]:
    """Search the candidates side by side. Each stops in its own time.

    One that lags, and would get less than `least_weight` in their mean, stops early.
    """

    def train_stage(active: list[int], stage: int, alpha: float) -> None:
        trainees = [trainee for k in active for trainee in candidates[k]]
        for trainee in trainees:
            trainee.stage, trainee.alpha = stage, alpha
        if plan.searches or validation:
            plan.solver(trainees, plan.stage_length, workers, quiet)

    active = list(range(len(candidates)))
    if not validation:
        train_stage(active, 1, plan.blind_alpha)
        return [Choice(own, len(plan.alphas), np.empty(0)) for own in candidates]
    best: dict[int, Choice] = {}
    curves: list[dict[str, list[float]]] = [defaultdict(list) for _ in candidates]
    constant = np.tile(candidates[0][0].data.baseline, (len(validation.rows), 1))
    with progress.phase("validation", len(plan.alphas)) as report:
        for stage, alpha in enumerate(plan.alphas, 1):
            train_stage(active, stage, alpha)
            gains, losses = dict.fromkeys(active, 0.0), []
            for k in active:
                choice = _assess(candidates[k], stage, validation, workers)
                losses.append(choice.loss)
                curves[k]["alpha"].append(alpha)
                curves[k]["training_loss"].append(
                    _training_loss(candidates[k][0], workers)
                )
                curves[k]["validation_loss"].append(choice.loss)
                if k not in best:
                    best[k], gains[k] = choice, np.inf
                elif validation.is_better(
                    choice.outputs, best[k].outputs, _GAIN_ERRORS
                ):
                    best[k], gains[k] = choice, best[k].loss - choice.loss
            # Some patterns, such as parity, show only once the penalty is weak enough.
            active = [
                k
                for k in active
                if stage - best[k].stage < _PATIENCE
                or not validation.is_better(best[k].outputs, constant, _LEARNED_ERRORS)
            ]
            lowest = min(choice.loss for choice in best.values())
            lagging = [
                k for k in active if best[k].loss - lowest > _CATCH_UP_STAGES * gains[k]
            ]
            if lagging and least_weight:
                weights = weigh(
                    [choice.outputs for choice in best.values()], validation
                )
                active = [
                    k for k in active if k not in lagging or weights[k] >= least_weight
                ]
            if report(min(losses)) or not active:
                break
    return [replace(choice, curve=dict(curves[k])) for k, choice in best.items()]
