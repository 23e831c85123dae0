"""The bases of the built-in transfer functions, which are programs of operations."""

from abc import abstractmethod
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np

from .._runtime.typing import Array, Pass
from ._base import Rows, Transfer
from ._program import Node, Operation, Program
from ._starts import Start

_MATHS = ("forward", "marginalize", "activation", "input_gradient", "output")


@cache
def _keeps_its_maths(cls: type) -> bool:
    methods = (getattr(cls, name) for name in _MATHS if hasattr(cls, name))
    return all(method.__module__.startswith("sktransfer.") for method in methods)


@lru_cache(64)
def _program(compose: Any, shape: tuple[int, int], n_features: int, _: str) -> Program:
    positions = np.arange(shape[0] * shape[1]).reshape(shape)
    return Program([compose(positions, Node(n_features))], positions.size)


class Composed(Transfer):
    """A transfer function that training can run compiled: an activation, and a function of it.

    A subclass names its `_operation` or writes `_activation`. There, `params` holds the
    parameters' positions.
    """

    # A unit has this many parameters for each feature, and this many more.
    _per_feature: ClassVar[int]
    _per_unit: ClassVar[int] = 0
    _operation: ClassVar[Any]
    # The `Elementwise` output function, if the activation is not the output itself.
    _function: ClassVar[Any] = None

    def n_params(self, n_features: int) -> int:
        """Return the number of parameters of one unit."""
        return self._per_feature * n_features + self._per_unit

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        """Return starting parameters, of shape (n_units, n_params)."""
        return self._start(Start(centers, X, coverage, rng))

    @abstractmethod
    def _start(self, start: Start) -> Array: ...

    def _activation(self, params: Array, x: Node) -> Node:
        return self._operation(params, x)

    def _options(self) -> tuple[float, ...]:
        """Return the output function's further arguments."""
        return ()

    def _output(self, a: Node) -> Node:
        return self._function(a, options=self._options()) if self._function else a

    def _compose(self, params: Array, x: Node) -> Node:
        return self._output(self._activation(params, x))

    @property
    def _is_compiled(self) -> bool:
        return _keeps_its_maths(type(self))

    def _run(
        self, compose: Any, params: Array, X: Array, stand_ins: Any = None
    ) -> Pass:
        # The options are part of the key, since a program holds their values.
        program = _program(compose, params.shape, X.shape[1], repr(vars(self)))
        return program(params, X, stand_ins)

    def forward(self, params: Array, X: Array) -> Pass:
        """Evaluate the units on a block of rows."""
        return self._run(self._compose, params, X)


class Separable(Composed):
    """A product of factors, which can work in the features that are present."""

    separable = True

    def marginalize(self, params: Array, X: Array, stand_ins: Array | None) -> Pass:
        """Average a NaN's factor over `stand_ins`, or leave it out if there are none."""
        return self._run(self._compose, params, X, stand_ins)

    def forward(self, params: Array, X: Array) -> Pass:
        """Evaluate the units on a block of rows."""
        return self.marginalize(params, X, None)


class Normalizable(Separable):
    """A separable function whose factors have known integrals, so that it is a density.

    A unit's parameters begin with its centre.
    """

    heavy_tailed: ClassVar[bool] = False
    _log_factors: ClassVar[Operation]

    def log_density(self, params: Array, X: Array) -> Pass:
        """Return the log of each unit over its integral, in the features present."""
        return self._run(self._log_factors, params, X)

    @abstractmethod
    def with_moments(self, centers: Array, spreads: Array) -> Array:
        """Return one unit's parameters, for about these standard deviations."""

    @abstractmethod
    def limits(self, floors: Array) -> tuple[Array, Array]:
        """Return bounds on a unit's parameters that keep its spreads above `floors`."""

    @abstractmethod
    def draw(self, params: Array, rng: np.random.Generator) -> Array:
        """Return one random point from each unit."""


class Activated(Composed):
    """An output function of one number per unit, its activation. It can be stacked."""

    _cost = 0.3

    def activation(self, params: Array, X: Array) -> Pass:
        """Return the activations, and their vjp."""
        return self._run(self._activation, params, X)

    def input_gradient(self, params: Array, X: Array, weights: Array) -> Array:
        """Return the gradient in X of the activations' weighted sum."""
        x = Node(X.shape[1], has_gradient=True)
        activations = self._activation(np.arange(params.size).reshape(params.shape), x)
        return Program([activations], params.size)(params, X)[1](weights, x)

    def output(self, activations: Array) -> tuple[Array, Array]:
        """Return the output function's values and derivatives."""
        return self._function.evaluate(activations, *self._options())

    def forward(self, params: Array, X: Array) -> Pass:
        """Evaluate the units on a block of rows."""
        if self._is_compiled:
            return super().forward(params, X)
        activations, vjp = self.activation(params, X)
        values, slopes = self.output(activations)
        return values, lambda weights: vjp(weights * slopes)

    def _activation_graph(self, params: Array, X: Array) -> Array:
        raise NotImplementedError

    def _output_graph(self, a: Array) -> Array:
        raise NotImplementedError

    def _graph(self, params: Array, rows: Rows) -> Array:
        return self._output_graph(self._activation_graph(params, rows.filled))
