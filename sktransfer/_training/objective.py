"""What every solver minimises: a weighted loss plus a quadratic penalty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np

from .._runtime.progress import Report
from .._runtime.threads import BLOCK_ROWS, Workers, row_blocks
from .._runtime.typing import Array, Pass
from .._tables.sample import Sample
from .losses import Loss


def draw_rows(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Return up to `count` different rows, the heavier ones more likely."""
    if count >= len(weights):
        return rng.permutation(len(weights))
    keys = rng.exponential(size=len(weights)) / np.maximum(weights, 1e-300, dtype=float)
    return np.sort(np.argpartition(keys, count)[:count])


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
    """Encoded rows, their targets, their weights, and the loss.

    Attributes
    ----------
    sample : Sample, optional
        Tells which rows may be held out together.
    served : callable, optional
        Gives a block's features as `predict` will see them, if those differ from `X`.
        In training, a level's mean target leaves the row's own out.
    weight_unit : float
        What the weights were divided by after the class weights were applied.
    """

    X: Array
    y: Array
    weights: Array
    loss: Loss
    sample: Sample | None = None
    served: Callable[[slice], Array] | None = None
    weight_unit: float = 1.0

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

    @property
    def mean_weight(self) -> float:
        """The mean weight of a row, on the user's scale."""
        unit = self.weight_unit * (self.sample.unit if self.sample else 1)
        return unit * float(self.weights.mean(dtype=float))

    def mean_loss(self, raw: Array) -> float:
        """Return the weighted mean loss of some raw outputs."""
        losses = self.loss.validation_loss(raw, self.y)[0]
        return float(np.dot(losses, self.weights) / (self.weights.sum() or 1))

    def mean_loss_and_gradient(self, raw: Array) -> tuple[float, Array]:
        """Return `mean_loss`, and its gradient in the raw outputs."""
        losses, gradient = self.loss.validation_loss(raw, self.y)
        shares = self.weights / (self.weights.sum(dtype=float) or 1)
        return float(np.dot(losses, shares)), gradient * shares[:, None]

    def predict(self, model: Any, workers: Workers, dtype: Any = float) -> Array:
        """Return a model's raw outputs for all the rows."""
        features = self.served or self.X.__getitem__
        blocks = row_blocks(len(self), BLOCK_ROWS)
        return np.vstack(
            list(
                workers.map(lambda b: model.predict(features(b).astype(dtype)), blocks)
            )
        )

    def take(self, rows: Array) -> "Data":
        """Return a copy of some rows."""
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

    sum(weights * losses) + alpha / 2 * sum(penalties * (params - anchor)^2).
    """

    model: Any
    params: Array
    data: Data
    rows: Array
    rng: np.random.Generator
    alpha: float = 0.0
    stage: int = 0

    @classmethod
    def start(
        cls, model: Model, data: Data, rng: np.random.Generator, alpha: float = 0.0
    ) -> "Trainee":
        """Begin at the model's own parameters, with all the rows."""
        return cls(model, model.params, data, np.arange(len(data)), rng, alpha)

    @property
    def total_weight(self) -> float:
        """The weight of the rows in training."""
        return float(self.data.weights[self.rows].sum(dtype=float)) or 1.0

    @property
    def signs(self) -> Array:
        """For each parameter 1 if it may not be negative, -1 if not positive, else 0."""
        signs = getattr(self.model, "signs", None)
        return np.zeros(len(self.params)) if signs is None else signs

    def with_all_rows(self) -> "Trainee":
        """Return a copy that trains on the rows that were held out, too."""
        return replace(self, rows=np.arange(len(self.data)))

    def trained(self) -> Any:
        """Return the model as it stands."""
        return replace(self.model, params=self.params.astype(float))

    def objective(self, params: Array, workers: Workers) -> tuple[float, Array]:
        """Return the objective and its gradient, summing blocks in a fixed order."""
        shifts = params - self.model.anchor
        gradient = self.alpha * self.model.penalties * shifts
        value = float(np.dot(gradient, shifts)) / 2
        for block_value, block_gradient in workers.map(
            lambda block: self.data.evaluate(self.model, params, self.rows[block]),
            row_blocks(len(self.rows)),
        ):
            value += block_value
            gradient += block_gradient
        total_weight = self.total_weight
        return value / total_weight, gradient / total_weight


#: ``solver(trainees, max_iter, workers, report)`` gives each trainee new
#: `params`, and returns the mean objective after each iteration.
Solver: TypeAlias = Callable[[list[Trainee], int, Workers, Report], list[float]]
