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

# Rows of one group raise the dispersion by this factor at most. With a few large groups
# its estimate is mostly their own effects.
_MAX_GROUP_FACTOR = 15.0


def draw_rows(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Return up to `count` different rows, the heavier ones more likely."""
    if count >= len(weights):
        return rng.permutation(len(weights))
    keys = rng.exponential(size=len(weights)) / np.maximum(weights, 1e-300, dtype=float)
    return np.sort(np.argpartition(keys, count)[:count])


def by_blocks(
    function: Callable[[Array], Array], table: Array, workers: Workers
) -> Array:
    """Apply a function to a table's rows, a block at a time."""
    blocks = [table[block] for block in row_blocks(len(table), BLOCK_ROWS)]
    return np.vstack(list(workers.map(function, blocks)))


def mean_curve(curves: list[list[float]]) -> list[float]:
    """Return the mean of some training curves. One that has ended keeps its last value."""
    length = max(map(len, curves))
    padded = [curve + curve[-1:] * (length - len(curve)) for curve in curves]
    return list(np.mean(padded, axis=0).tolist())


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
    offset : ndarray of shape (n_rows, n_outputs), optional
        The part of the raw outputs that is not being trained.
    cells : ndarray of shape (n_rows, n_fields), optional
        What a linear part reads.
    always_trained : ndarray of int
        Rows that cannot validate, as their features hide what `predict` would know.
    weight_unit : float
        What the weights were divided by after the class weights were applied.
    """

    X: Array
    y: Array
    weights: Array
    loss: Loss
    sample: Sample | None = None
    offset: Array | None = None
    cells: Any = None
    always_trained: Array | tuple[()] = ()
    weight_unit: float = 1.0

    def __post_init__(self) -> None:
        self.weights = self.weights.astype(np.float32, copy=False)

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def baseline(self) -> Array:
        """The best constant to add to the offset."""
        if self.offset is None:
            return self.loss.baseline(self.y, self.weights)
        return self.loss.best_shift(self.offset.astype(float), self.y, self.weights)

    def plus_offset(self, outputs: Array, rows: Any = slice(None)) -> Array:
        """Return some rows' raw outputs, given those of the model in training."""
        return outputs if self.offset is None else outputs + self.offset[rows]

    def constant(self) -> Array:
        """Return the raw outputs where the model in training is the `baseline`."""
        return self.plus_offset(self.baseline[None].repeat(len(self), axis=0))

    def unexplained(self) -> Array:
        """Return the target, or with an offset the part of it that the offset leaves."""
        return self.y if self.offset is None else -self.loss(self.constant(), self.y)[1]

    def starting_from(self, outputs: Array) -> "Data":
        """Return a copy with some outputs added to the offset."""
        return replace(
            self, offset=self.plus_offset(outputs).astype(np.float32, order="C")
        )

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
        return self.mean_loss_and_gradient(raw)[0]

    def mean_loss_and_gradient(self, raw: Array) -> tuple[float, Array]:
        """Return `mean_loss`, and its gradient in the raw outputs."""
        losses, gradient = self.loss.validation_loss(raw.astype(np.float32), self.y)
        shares = self.weights / (self.weights.sum(dtype=float) or 1)
        return float(np.dot(losses, shares)), gradient * shares[:, None]

    def derivatives(self, raw: Array) -> tuple[Array, Array]:
        """Return the weighted loss's gradient and curvature in each raw output."""
        raw = raw.astype(np.float32, copy=False)
        gradient = self.loss.validation_loss(raw, self.y)[1]
        curvature = self.loss.curvature(raw, self.y, gradient)
        weights = self.weights[:, None]
        gradient = np.multiply(gradient, weights, order="C")
        return gradient, np.multiply(curvature, weights, order="C")

    def dispersion(self, gradient: Array, curvature: Array, factor: float = 1) -> float:
        """Return the change in the summed loss that counts as one unit of log likelihood.

        That is the noise's variance for the squared error, and 1 for classes. Uneven
        weights raise it, and so do errors that the rows of a group share. `factor`
        corrects errors that are known to be understated.
        """
        squares = apart = np.square(gradient, dtype=float).sum()
        if self.sample and self.sample.groups.max() + 1 < len(self):
            sums = [np.bincount(self.sample.groups, own) for own in gradient.T]
            squares = np.clip(np.square(sums).sum(), apart, _MAX_GROUP_FACTOR * apart)
        total = curvature.sum(dtype=float) + 1e-30
        if self.loss.has_classes:
            mean_weight = np.dot(self.weights, curvature).sum() / total
            return float(squares / (apart + 1e-30) * mean_weight) + 1e-12
        return float(factor * squares / total) + 1e-12

    def outputs(self, model: Any, workers: Workers, dtype: Any = np.float32) -> Array:
        """Return a model's own outputs for all the rows, without the offset."""
        if not len(self):
            return np.empty((0, 1))
        return by_blocks(lambda X: model.predict(X.astype(dtype)), self.X, workers)

    def predict(self, model: Any, workers: Workers, dtype: Any = float) -> Array:
        """Return the raw outputs for all the rows."""
        return self.plus_offset(self.outputs(model, workers, dtype))

    def take(self, rows: Array) -> "Data":
        """Return a copy of some rows, without their cells."""
        sample = self.sample and self.sample.take(rows)
        offset = None if self.offset is None else self.offset[rows]
        return Data(
            self.X[rows], self.y[rows], self.weights[rows], self.loss, sample, offset
        )

    def evaluate(
        self, model: Model, params: Array, rows: Array, mask: Array | None = None
    ) -> tuple[float, Array]:
        """Return a block's summed loss and its gradient, as precise as `params`."""
        X = self.X.take(rows, axis=0).astype(params.dtype, copy=False)
        raw, vjp = model.forward(params, X, mask)
        losses, by_raw = self.loss(self.plus_offset(raw, rows), self.y[rows])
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
