"""Training a mixture in stages, each with more units and a weaker penalty."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._runtime.progress import Progress, Report, quiet
from ..._runtime.threads import Workers, row_blocks
from ..._training.adam import adam
from ..._training.losses import LogLoss
from ..._training.objective import Data, Trainee
from ..._training.plan import Plan, make_plan
from ..._training.search import final_length, search, split
from .growth import reshape
from .mixture import HybridLoss, Mixture

# The density's weight in the loss, over the number of columns.
_DENSITY_WEIGHT = 0.3
_FIRST_ALPHA, _ALPHA_RATIO = 8.0, 2.5
# The units per class in the first stage. Each later one may double their number.
_FIRST_UNITS = 2
_EXACT_TRIES, _EXACT_PASSES, _EXACT_ALPHA = 3, 200, 0.05
# On fewer rows a flawless fit can be luck, and on more, holding some out does no harm.
_EXACT_ROWS = (100, 2000)


def _grow_and_adapt(
    trainees: list[Trainee],
    alpha: float,
    max_iter: int,
    workers: Workers,
    report: Report,
    max_units: int,
) -> list[float]:
    for trainee in trainees:
        wanted = max(_FIRST_UNITS * trainee.model.n_classes, 2 * trainee.model.n_units)
        reshape(trainee, min(wanted, max_units))
    return adam(trainees, alpha, max_iter, workers, report)


def _plan(empty: Mixture, data: Data, max_units: int, max_iter: Any) -> Plan:
    plan = make_plan(
        empty, data, solver="adam", alpha="auto", max_iter=max_iter, dropout=0
    )
    n_doublings = max(0, round(math.log2(max_units / (_FIRST_UNITS * empty.n_classes))))
    # New units have further to go in a stage.
    return replace(
        plan,
        solver=partial(_grow_and_adapt, max_units=max_units),
        alphas=[_FIRST_ALPHA / _ALPHA_RATIO**k for k in range(n_doublings + 2)],
        stage_length=plan.stage_length * 2,
    )


def _fit_exactly(
    start: Trainee, max_units: int, workers: Workers
) -> tuple[Mixture, list[float]] | None:
    """Start at full size on all the rows, and return a mixture with no error, if any.

    Structure as fine as the rows' spacing is lost by holding rows out. In a plane
    a flawless fit is evidence enough, since noise does not allow one.
    """
    data = start.data
    for _ in range(_EXACT_TRIES):
        trainee = replace(start)
        reshape(trainee, max_units)
        curve = adam([trainee], _EXACT_ALPHA, _EXACT_PASSES, workers, quiet)
        mixture = trainee.trained()
        if all(
            np.array_equal(mixture.predict(data.X[block]).argmax(axis=1), data.y[block])
            for block in row_blocks(len(data))
        ):
            return mixture, curve
    return None


def train(
    empty: Mixture,
    data: Data,
    n_columns: int,
    *,
    max_units: int,
    max_iter: Any,
    validation: Data | None,
    rng: np.random.Generator,
    workers: Workers,
    progress: Progress,
) -> tuple[Mixture, list[float]]:
    """Grow for as long as held-out rows gain, then adapt on all the rows."""
    loss = HybridLoss(empty.n_classes, _DENSITY_WEIGHT / max(n_columns, 1))
    data = replace(data, loss=loss)
    plan = _plan(empty, data, max_units, max_iter)
    trainees, held_out = split([Trainee.start(empty, data, rng)], validation)
    held_out = [replace(rows, loss=LogLoss(empty.n_classes)) for rows in held_out]
    choice = search(trainees, held_out, plan, workers, progress)
    final = trainees[0].with_all_rows()
    is_fine = not choice.has_learned and n_columns <= 2
    if is_fine and _EXACT_ROWS[0] <= len(data) <= _EXACT_ROWS[1]:
        exact = _fit_exactly(Trainee.start(empty, data, rng), max_units, workers)
        if exact is not None:
            return exact
    reshape(final, limit=0)
    length = final_length(plan, choice.stage)
    with progress.phase("training", length) as report:
        curve = adam([final], choice.alpha, length, workers, report)
    return final.trained(), curve
