"""What every solver minimises: a weighted loss plus a quadratic penalty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np

from .._runtime.progress import Report
from .._runtime.threads import Workers, row_blocks
from .._runtime.typing import Array, Pass
from .losses import Loss


class Model(Protocol):
    """A dataclass that the solvers can train. `Network` documents the members."""

    params: Array

    @property
    def n_units(self) -> int: ...
    @property
    def rates(self) -> Array: ...
    @property
    def penalties(self) -> Array: ...
    @property
    def anchor(self) -> Array: ...
    def forward(self, params: Array, X: Array, mask: Array | None = None) -> Pass: ...


@dataclass
class Data:
    """Encoded rows, their targets, their weights, and the loss that judges a fit.

    Rows with one number in `groups`, which count from 0, are held out together.
    """

    X: Array
    y: Array
    weights: Array
    loss: Loss
    groups: Array | None = None

    def __post_init__(self) -> None:
        self.weights = self.weights.astype(np.float32, copy=False)

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def baseline(self) -> Array:
        """The best constant raw output."""
        return self.loss.baseline(self.y, self.weights)

    @cached_property
    def targets(self) -> Array:
        """The targets as compiled training reads them: float32, with a row per row."""
        return np.ascontiguousarray(self.y.reshape(len(self), -1), np.float32)

    def mean_loss(self, raw: Array) -> float:
        """Return the weighted mean loss of some raw outputs."""
        losses = self.loss(raw, self.y)[0]
        return float(np.dot(losses, self.weights) / (self.weights.sum() or 1))

    def take(self, rows: Array) -> "Data":
        """Return a copy of some rows, without groups."""
        return Data(self.X[rows], self.y[rows], self.weights[rows], self.loss)

    def evaluate(
        self, model: Model, params: Array, rows: Array, mask: Array | None = None
    ) -> tuple[float, Array]:
        """Return a block's summed loss and its gradient, as precise as `params`."""
        X = self.X.take(rows, axis=0).astype(params.dtype, copy=False)
        raw, vjp = model.forward(params, X, mask)
        losses, by_raw = self.loss(raw, self.y[rows])
        weights = self.weights[rows]
        by_raw = np.multiply(by_raw, weights[:, None], dtype=params.dtype)
        return float(np.dot(losses, weights)), vjp(by_raw)


@dataclass
class Trainee:
    """A model in training. Its objective is, over the total weight of its `rows`,

    sum(weights * losses) + strictness * alpha / 2 * sum(penalties * (params - anchor)^2).

    `strictness` lets models that want different penalties share one call of a solver.
    """

    model: Any
    params: Array
    data: Data
    rows: Array
    rng: np.random.Generator
    strictness: float = 1.0

    @classmethod
    def start(cls, model: Model, data: Data, rng: np.random.Generator) -> "Trainee":
        """Begin at the model's own parameters, with all the rows."""
        return cls(model, model.params, data, np.arange(len(data)), rng)

    @property
    def total_weight(self) -> float:
        """The weight of the rows in training."""
        return float(self.data.weights[self.rows].sum(dtype=float)) or 1.0

    def with_all_rows(self) -> "Trainee":
        """Return a copy that trains on the rows that were held out, too."""
        return replace(self, rows=np.arange(len(self.data)))

    def trained(self) -> Any:
        """Return the model as it stands."""
        return replace(self.model, params=self.params.astype(float))

    def penalty(self, params: Array, alpha: float) -> tuple[float, Array]:
        """Return the penalty and its gradient."""
        shifts = params - self.model.anchor
        pull = self.strictness * alpha * self.model.penalties * shifts
        return float(np.dot(pull, shifts)) / 2, pull

    def objective(
        self, params: Array, alpha: float, workers: Workers
    ) -> tuple[float, Array]:
        """Return the objective and its gradient, summing blocks in a fixed order."""
        value, gradient = self.penalty(params, alpha)
        for block_value, block_gradient in workers.map(
            lambda block: self.data.evaluate(self.model, params, self.rows[block]),
            row_blocks(len(self.rows)),
        ):
            value += block_value
            gradient += block_gradient
        total_weight = self.total_weight
        return value / total_weight, gradient / total_weight


#: ``solver(trainees, alpha, max_iter, workers, report)`` gives each trainee new
#: `params`, and returns the mean objective after each iteration.
Solver: TypeAlias = Callable[[list[Trainee], float, int, Workers, Report], list[float]]
