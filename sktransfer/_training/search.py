"""Choosing the penalty, and how long to train, on held-out rows.

The models are trained in stages, each under a weaker penalty than the last, for as
long as the held-out loss falls. A stage starts where the last ended, so the whole
search costs about one training.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from .._runtime.progress import Progress, quiet
from .._runtime.threads import BLOCK_ROWS, Workers, row_blocks
from .._runtime.typing import Array
from .losses import LogLoss
from .objective import Data, Trainee
from .plan import Plan

# The penalty where there are too few rows to choose one, or only one pass over them.
DEFAULT_ALPHA = 0.01
_N_FOLDS = 5
# Folds are added, up to all of them, until about this many rows are validated.
_MIN_HELD_OUT = 150
# More held-out rows than this per model add time and no certainty.
_MAX_HELD_OUT = 10_000
# The search trains on this many rows at most. The final training sees them all.
_MAX_SEARCH_ROWS = 250_000
# The search ends after this many stages that do not lower the loss by this share.
_PATIENCE, _MIN_GAIN = 2, 0.01
# A model has learned something once its loss is this share of a constant's.
_LEARNED = 0.9
_LEAST_CONFIDENCE, _MOST_CONFIDENCE = 0.05, 1.0


@dataclass
class Choice:
    """The best stage, counted from 1, with its penalty and what validation found."""

    stage: float
    alpha: float
    loss: float = np.inf
    confidence: float = 1.0
    has_learned: bool = True
    #: The raw outputs on the held-out rows, scaled by the confidence.
    outputs: Array = field(default_factory=lambda: np.empty(0))


class Fold(NamedTuple):
    """The rows that a model trains on, and those that judge it, if any."""

    rows: Array
    held_out: Data | None


def deal_folds(
    y: Array, groups: Array, n_folds: int, rng: np.random.Generator
) -> Array:
    """Return each row's fold. Groups are dealt in their targets' order, to stratify."""
    first = np.unique(groups, return_index=True)[1]
    order = np.lexsort([rng.random(len(first)), y[first].reshape(len(first), -1)[:, 0]])
    return (order.argsort() % n_folds)[groups]


def hold_out(
    data: Data, count: int, validation: Data | None, rng: np.random.Generator
) -> list[Fold]:
    """Return a fold for each of `count` models, and on a small table further ones.

    With `validation`, or on a table too small to spare any rows, none are given up.
    """
    if (
        validation is not None
        or data.groups is None
        or data.groups.max() < 2 * _N_FOLDS
    ):
        return [Fold(np.arange(len(data)), validation)] * count
    n_wanted = min(_N_FOLDS, -(-_MIN_HELD_OUT * _N_FOLDS // len(data)))
    n_folds = max(_N_FOLDS, (data.groups.max() + 1) // _MAX_HELD_OUT)
    folds = deal_folds(data.y, data.groups, n_folds, rng)
    held = (folds == k % n_folds for k in range(max(count, n_wanted)))
    return [
        Fold(_thinned(np.flatnonzero(~out), rng), data.take(np.flatnonzero(out)))
        for out in held
    ]


def _thinned(rows: Array, rng: np.random.Generator) -> Array:
    if len(rows) <= _MAX_SEARCH_ROWS:
        return rows
    return rng.choice(rows, _MAX_SEARCH_ROWS, replace=False)


def judges(folds: list[Fold]) -> list[Data]:
    """Return each fold's held-out rows, or nothing if there are none."""
    return [fold.held_out for fold in folds if fold.held_out is not None]


def split(
    trainees: list[Trainee], validation: Data | None
) -> tuple[list[Trainee], list[Data]]:
    """Return trainees for the search, and the rows that judge each one.

    Copies of the first take any further folds.
    """
    first = trainees[0]
    folds = hold_out(first.data, len(trainees), validation, first.rng)
    extra = [
        replace(first, rng=own) for own in first.rng.spawn(len(folds) - len(trainees))
    ]
    pairs = zip(trainees + extra, folds, strict=True)
    return [replace(trainee, rows=fold.rows) for trainee, fold in pairs], judges(folds)


def pooled(parts: Sequence[Data]) -> Data:
    """Return the targets and weights of several sets of rows, without their features."""
    y = np.concatenate([data.y for data in parts])
    weights = np.concatenate([data.weights for data in parts])
    return Data(np.empty((len(y), 0)), y, weights, parts[0].loss)


def validate(
    teams: list[list[Trainee]], held_out: Sequence[Data], workers: Workers
) -> list[tuple[float, float, Array]]:
    """Return each team's mean held-out loss, its confidence, and its raw outputs.

    A team has one model per set of held-out rows. A classifier's logits are first scaled
    about the baseline by the best factor, its confidence. Without that a model that is
    right but too sure would lose to a guess.
    """
    rows, baseline = pooled(held_out), teams[0][0].data.baseline

    def predict(task: tuple[Any, Array]) -> Array:
        model, X = task
        return model.forward(model.params, X.astype(float))[0]

    def calibrate(raw: Array) -> tuple[float, float, Array]:
        if not isinstance(rows.loss, LogLoss):
            return rows.mean_loss(raw), 1.0, raw
        shifts = np.asfortranarray(raw - baseline)
        found = minimize_scalar(
            lambda confidence: rows.mean_loss(baseline + confidence * shifts),
            bounds=(_LEAST_CONFIDENCE, _MOST_CONFIDENCE),
            options={"xatol": 0.02},
        )
        return float(found.fun), float(found.x), baseline + found.x * shifts

    tasks = [
        (model, data.X[block])
        for team in teams
        for model, data in zip(map(Trainee.trained, team), held_out, strict=True)
        for block in row_blocks(len(data), BLOCK_ROWS)
    ]
    raw = np.vstack(list(workers.map(predict, tasks)))
    return list(workers.map(calibrate, np.split(raw, len(teams))))


def search(
    trainees: list[Trainee],
    held_out: Sequence[Data],
    plan: Plan,
    workers: Workers,
    progress: Progress,
) -> Choice:
    """Leave the trainees as they were after the stage that validates best."""
    return search_each([trainees], held_out, plan, workers, progress)[0]


def search_each(
    teams: list[list[Trainee]],
    held_out: Sequence[Data],
    plan: Plan,
    workers: Workers,
    progress: Progress,
) -> list[Choice]:
    """Do `search` for several teams side by side. Each stops in its own time."""

    def train(chosen: list[list[Trainee]], alpha: float) -> None:
        trainees = [trainee for team in chosen for trainee in team]
        plan.solver(trainees, alpha, plan.stage_length, workers, quiet)

    if not held_out:
        alpha = plan.alphas[0] if plan.fixed_alpha else DEFAULT_ALPHA
        train(teams, alpha)
        return [Choice(len(plan.alphas), alpha) for _ in teams]
    best = [Choice(1, plan.alphas[0]) for _ in teams]
    kept = [[replace(trainee) for trainee in team] for team in teams]
    rows, active = pooled(held_out), list(range(len(teams)))
    guess = rows.mean_loss(np.tile(teams[0][0].data.baseline, (len(rows), 1)))
    with progress.phase("validation", len(plan.alphas)) as report:
        for stage, alpha in enumerate(plan.alphas, 1):
            running = [teams[k] for k in active]
            train(running, alpha)
            results = validate(running, held_out, workers)
            for k, (loss, confidence, outputs) in zip(active, results, strict=True):
                if stage == 1 or loss < best[k].loss * (1 - _MIN_GAIN):
                    has_learned = loss < _LEARNED * guess
                    best[k] = Choice(
                        stage, alpha, loss, confidence, has_learned, outputs
                    )
                    kept[k] = [replace(trainee) for trainee in teams[k]]
            # Some patterns, such as parity, show only once the penalty is weak enough.
            active = [
                k
                for k in active
                if not best[k].has_learned or stage - best[k].stage < _PATIENCE
            ]
            if report(min(result[0] for result in results)) or not active:
                break
    for team, trainees in zip(teams, kept, strict=True):
        team[:] = trainees
    return best


def final_length(plan: Plan, stage: float) -> int:
    """Return the iterations on all rows: more, the longer validation kept improving."""
    share = 1 if plan.fixed_length else (stage + 1) / (len(plan.alphas) + 1)
    return max(1, round(plan.final_length * share))
