"""SciPy's L-BFGS-B and trust-region least squares, in float64."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from .._runtime.progress import Report
from .._runtime.threads import Workers, row_blocks
from .._runtime.typing import Array
from .objective import Trainee, mean_curve

# Least squares refuses a Jacobian with more cells. With SciPy's copies that is 2 GB.
MAX_JACOBIAN = 50_000_000
# A block's Jacobian costs the square of its rows.
_JACOBIAN_ROWS = 32


def _in_turn(
    minimize: Callable[..., Array],
    trainees: list[Trainee],
    max_iter: int,
    workers: Workers,
    report: Report,
) -> list[float]:
    """Train each model's free parameters. Only the last one's iterations are reported."""
    curves: list[list[float]] = []
    for trainee in trainees:
        params, free = trainee.params.astype(float), trainee.model.rates > 0
        trainee.params = params
        curve: list[float] = []

        def expand(values: Array, params: Array = params, free: Array = free) -> Array:
            params[free] = values
            return params

        def record(value: float, curve: list[float] = curve) -> None:
            curve.append(float(value))
            is_last = len(curves) == len(trainees) - 1
            if (is_last and report(value)) or len(curve) == max_iter:
                raise StopIteration

        found = minimize(trainee, params[free], expand, record, workers)
        trainee.params = expand(found)
        curves.append(curve or [trainee.objective(trainee.params, workers)[0]])
    return mean_curve(curves)


def _bounds(trainee: Trainee, origin: Array | float = 0) -> optimize.Bounds:
    signs = trainee.signs[trainee.model.rates > 0]
    return optimize.Bounds(
        np.where(signs > 0, -origin, -np.inf), np.where(signs < 0, -origin, np.inf)
    )


def _lbfgs(
    trainee: Trainee,
    start: Array,
    expand: Callable[[Array], Array],
    record: Callable[[float], None],
    workers: Workers,
) -> Array:
    free = trainee.model.rates > 0

    def objective(values: Array) -> tuple[float, Array]:
        value, gradient = trainee.objective(expand(values), workers)
        return value, gradient[free]

    return optimize.minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=_bounds(trainee) if trainee.signs.any() else None,
        callback=lambda intermediate_result: record(intermediate_result.fun),
        options={"maxiter": 10**9, "maxfun": 10**9, "ftol": 1e-12, "gtol": 1e-7},
    ).x


def _least_squares(
    trainee: Trainee,
    start: Array,
    expand: Callable[[Array], Array],
    record: Callable[[float], None],
    workers: Workers,
) -> Array:
    model, data = trainee.model, trainee.data.take(trainee.rows)
    X, free = data.X.astype(float), model.rates > 0
    row_scales = np.sqrt(data.weights / trainee.total_weight)[:, None]
    stiffness = np.sqrt(trainee.alpha * model.penalties[free] / trainee.total_weight)

    def over_blocks(function: Any, values: Array, size: int) -> Array:
        params = expand(values)
        blocks = row_blocks(len(X), size)
        return np.concatenate([function(params, X[block]) for block in blocks])

    def residuals(values: Array) -> Array:
        raw = over_blocks(lambda params, X: model.forward(params, X)[0], values, 1024)
        shifts = values - model.anchor[free]
        return np.r_[
            (row_scales * (data.plus_offset(raw) - data.y)).ravel(), stiffness * shifts
        ]

    def jacobian(values: Array) -> Array:
        by_row = over_blocks(
            lambda params, X: model.jacobian(params, X)[:, :, free],
            values,
            _JACOBIAN_ROWS,
        )
        by_row *= row_scales[:, :, None]
        return np.vstack([by_row.reshape(-1, len(values)), np.diag(stiffness)])

    # SciPy's first step is as long as its start, which may be near 0, unless that is 0.
    return (
        start
        + optimize.least_squares(
            lambda step: residuals(start + step),
            np.zeros_like(start),
            lambda step: jacobian(start + step),
            bounds=_bounds(trainee, start),
            ftol=1e-4,
            xtol=1e-10,
            gtol=1e-14,
            max_nfev=10**9,
            callback=lambda intermediate_result: record(intermediate_result.cost),
        ).x
    )


lbfgs = partial(_in_turn, _lbfgs)
least_squares = partial(_in_turn, _least_squares)
