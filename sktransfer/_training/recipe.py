"""Training from start to end: search on held-out rows, then finish on all of them."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from .._progress import Progress, quiet
from .._threads import Workers
from ..transfer import Transfer
from .objective import Data, Trainee
from .plan import Plan
from .search import N_FOLDS, Choice, can_hold_out, hold_out, search

# The penalty where there are too few rows to choose one, or only one pass over them.
DEFAULT_ALPHA = 0.01
# Folds are added, up to all of them, until about this many rows are validated.
_MIN_HELD_OUT = 150


def choose_stage(
    trainees: list[Trainee],
    plan: Plan,
    validation: Data | None,
    workers: Workers,
    progress: Progress,
) -> Choice:
    """Leave the trainees at the stage that validates best, and with all the rows."""
    data, rng = trainees[0].data, trainees[0].rng
    if validation is None and not can_hold_out(data):
        fixed = plan.alphas[0] == plan.alphas[-1]
        return Choice(
            len(plan.alphas), plan.alphas[0] if fixed else DEFAULT_ALPHA, np.inf
        )
    searchers = list(trainees)
    if validation is None:
        n_folds = min(N_FOLDS, -(-_MIN_HELD_OUT * N_FOLDS // len(data)))
        extra = rng.spawn(max(0, n_folds - len(trainees)))
        searchers += [replace(trainees[0], rng=own) for own in extra]
        held_out = hold_out(searchers, rng)
    else:
        held_out = [validation] * len(trainees)
    with progress.phase("validation", len(plan.alphas)) as report:
        choice = search(
            searchers,
            held_out,
            plan.alphas,
            plan.solver,
            plan.stage_length,
            workers,
            report,
        )
    all_rows = np.arange(len(data))
    trainees[:] = [replace(kept, rows=all_rows) for kept in searchers[: len(trainees)]]
    return choice


def final_length(plan: Plan, choice: Choice) -> int:
    """Return the iterations on all rows: more, the longer validation kept improving."""
    return max(
        1, round(plan.final_length * (choice.stage + 1) / (len(plan.alphas) + 1))
    )


def smooth_transfers(transfers: list[Transfer]) -> list[list[Transfer]]:
    """Return the layers to train in turn. With no hard function there is one."""
    steps = zip_longest(*(transfer.surrogates() for transfer in transfers))
    layers = [
        [smooth or own for smooth, own in zip(step, transfers, strict=True)]
        for step in steps
    ]
    return layers or [transfers]


def harden(
    trainees: list[Trainee],
    transfers: list[Transfer],
    plan: Plan,
    alpha: float,
    workers: Workers,
) -> None:
    """Steepen the smooth stand-ins, then fit the readout to the hard functions."""
    if not any(transfer.surrogates() for transfer in transfers):
        return
    for layer in [*smooth_transfers(transfers)[1:], transfers]:
        for trainee in trainees:
            frozen = trainee.model.frozen or layer is transfers
            trainee.model = replace(trainee.model, transfers=layer, frozen=frozen)
        plan.solver(trainees, alpha, plan.stage_length, workers, quiet)
