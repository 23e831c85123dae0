"""The paper's procedure: targets for the hidden units, and each inner network fitted alone.

With A(x) the derivative of the raw outputs in the units' corrections, relevance
included, the corrections should change by pinv(A) r to remove a residual r. Only the
inner networks learn. Each sees one unit's activation, so together they explain just a
part of r: a line search sets the step, and a round can be repeated.
"""

import numpy as np
from scipy import optimize

from ..._runtime.progress import Report
from ..._runtime.threads import Workers
from ..._runtime.typing import Array
from ..._training.objective import Data, Trainee, draw_rows
from ...transfer._base import fill_missing
from . import inner

# A round sees at most this many rows, and fewer if the A(x) would pass this many cells.
_MAX_ROWS, _MAX_CELLS = 4000, 4_000_000
_N_GRADIENT_STEPS = 10
_N_ITERATIONS = 10


def hidden_targets(A: Array, residuals: Array, method: str) -> Array:
    """Return for each row the least change of the units that gives A @ change = residual."""
    if method == "pseudo_inverse":
        return np.einsum("ruo,ro->ru", np.linalg.pinv(A, rtol=1e-3), residuals)
    changes = np.zeros((len(A), A.shape[2]))
    rates = 1 / (np.square(A).sum(axis=(1, 2)) + 1e-12)[:, None]
    for _ in range(_N_GRADIENT_STEPS):
        left = residuals - np.einsum("rou,ru->ro", A, changes)
        changes += rates * np.einsum("rou,ro->ru", A, left)
    return changes


def _fit_unit(
    start: Array,
    activations: Array,
    changes: Array,
    weights: Array,
    alpha: float,
    gated: bool,
) -> Array:
    """Return an inner network whose g, or if not `gated` whose k, moves by `changes`."""
    shares = np.full((1, len(activations)), float(gated))
    free = [inner.SLOPE, inner.BIAS, inner.WHEN_RELEVANT if gated else inner.ALWAYS]
    params, weights = start[None].copy(), weights / (weights.sum() + 1e-300)
    targets = inner.evaluate(params, activations[None], shares)[0] + changes
    scale = np.dot(weights, np.square(changes)) + 1e-300
    stiffness = alpha / len(activations)

    def objective(values: Array) -> tuple[float, Array]:
        params[0, free] = values.reshape(len(free), -1)
        outputs, vjp = inner.evaluate(params, activations[None], shares)
        errors, shifts = outputs - targets, values - start[free].ravel()
        value = np.sum(weights * np.square(errors)) + stiffness * np.dot(shifts, shifts)
        gradient = vjp(weights * errors)[0, free].ravel() + stiffness * shifts
        return value / scale, 2 * gradient / scale

    options = {"maxiter": _N_ITERATIONS}
    found = optimize.minimize(
        objective, start[free].ravel(), jac=True, method="L-BFGS-B", options=options
    )
    params[0, free] = found.x.reshape(len(free), -1)
    return params[0]


def _train_layer(
    trainee: Trainee, data: Data, depth: int, method: str, workers: Workers
) -> float:
    network, params = trainee.model, trainee.params.astype(float)
    layers, ((own,), readout) = network.layers, network.split(params)
    X = fill_missing(data.X, network.stand_ins).astype(float)
    activations = layers.values(own, X, depth, "activations")
    relevance = layers.values(own, X, depth, "relevance")
    before = layers.split(own)[1][depth].inner

    vjp, node = layers.program(own, X)[1], layers.layers[depth].outputs
    A = np.stack([vjp(np.tile(w, (len(X), 1)), node) for w in readout[:-1].T], axis=1)
    A *= relevance.T[:, None] * (layers.gate_gain(len(before)) or 1)
    raw = data.plus_offset(network.forward(params, X)[0])
    changes = hidden_targets(A, -data.loss(raw, data.y)[1], method).T

    def fit(unit: int) -> Array:
        problem = activations[unit], changes[unit], relevance[unit] * data.weights
        return _fit_unit(before[unit], *problem, trainee.alpha, layers.gated)

    step, fitted = np.zeros_like(params), list(workers.map(fit, range(len(before))))
    layers.split(step[: len(own)])[1][depth].inner[:] = fitted - before

    def loss(length: float) -> float:
        outputs = network.forward(params + length * step, X)[0]
        return data.mean_loss(data.plus_offset(outputs))

    found = optimize.minimize_scalar(loss, bounds=(0, 8), options={"xatol": 0.1})
    trainee.params = params + found.x * step
    return float(found.fun)


def staged(
    trainees: list[Trainee],
    max_iter: int,
    workers: Workers,
    report: Report,
    method: str,
) -> list[float]:
    """Fit the inner networks layer by layer, from the top, `max_iter` times."""
    curve: list[float] = []
    for _ in range(max_iter):
        losses = []
        for trainee in trainees:
            sizes, data = trainee.model.layers.sizes, trainee.data
            affordable = _MAX_CELLS // (max(sizes) * len(data.baseline))
            count = min(max(affordable, 100), _MAX_ROWS)
            rows = draw_rows(np.ones(len(trainee.rows)), count, trainee.rng)
            sample = data.take(trainee.rows[rows])
            for depth in reversed(range(len(sizes))):
                loss = _train_layer(trainee, sample, depth, method, workers)
            losses.append(loss)
        curve.append(float(np.mean(losses)))
        if report(curve[-1]):
            break
    return curve
