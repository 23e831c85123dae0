"""What a kind of unit in the blend has to supply. Each kind is one file."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numba import types

from ..._runtime.address import MATRIX, VECTOR, AddressedKernel
from ..._runtime.typing import Array, Pass
from ..._training.objective import Data, draw_rows
from ...transfer._base import Rows, Units
from ..constraints import Constraints


class Block(NamedTuple):
    """What a kind's kernels get beside their parameters. The rows are the last axis.

    Attributes
    ----------
    layout, constants : ndarray
        The kind's own: a matrix of integers, and a vector.
    stand_ins : ndarray of shape (n_features, n_values)
    X, filled : ndarray of shape (n_features, n_rows)
        The features, with NaN and without.
    memo : ndarray
        Where the forward pass leaves results for the backward one.
    out : ndarray of shape (n_units, n_rows)
    """

    layout: Array
    constants: Array
    stand_ins: Array
    X: Array
    filled: Array
    memo: Array
    out: Array


class Seed(NamedTuple):
    """What new units start from: shuffled rows without NaN, and the raw outputs so far."""

    data: Data
    raw: Array
    stand_ins: Array
    constraints: Constraints

    def worst_rows(self, count: int, rng: np.random.Generator) -> Array:
        """Return the features of some rows, drawn by how much they add to the loss."""
        losses = self.data.loss(self.raw.astype(np.float32), self.data.y)[0]
        losses *= self.data.weights
        rows = draw_rows(np.sqrt(np.maximum(losses, 0)), count, rng)
        return self.data.X[np.resize(rows, count)].astype(float)


_BLOCK = types.NamedTuple((types.int64[:, ::1], VECTOR, *[MATRIX] * 5), Block)


class UnitKernel(AddressedKernel):
    """A kernel that the step loop calls by address, so one compiled loop serves all kinds.

    ``forward(params, block)`` fills in `block.out`, and
    ``backward(params, block, weights, gradient)`` the gradient of sum(weights * out).
    It is called once at most, and may overwrite `weights` and the memo.
    """

    types = VECTOR, _BLOCK, MATRIX, VECTOR


class Kind(Units):
    """A group of units with flat parameters, whose passes are `UnitKernel`s.

    Attributes
    ----------
    name : str
        What `transfer_` calls it.
    """

    name: ClassVar[str]
    forward: ClassVar[UnitKernel]
    backward: ClassVar[UnitKernel]
    _graph_dtype = np.float32

    @classmethod
    def start(
        cls, n_units: int, seed: Seed, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        """Return untrained units and their parameters."""
        raise NotImplementedError

    def grown(
        self, params: Array, count: int, seed: Seed, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        """Return trained units, and after them `count` new ones for what those miss."""
        raise NotImplementedError

    @abstractmethod
    def sizes(self, n_params: int, n_features: int) -> tuple[int, int]:
        """Return the number of units, and the rows that `memo` needs."""

    @abstractmethod
    def arguments(self) -> tuple[Any, Any]:
        """Return the kernels' `layout` and `constants`."""

    @cached_property
    def typed_arguments(self) -> dict[str, tuple[Array, Array]]:
        """The `arguments` as arrays, for each precision."""
        layout, constants = self.arguments()
        return {c: (np.array(layout, np.int64), np.array(constants, c)) for c in "fd"}

    def _evaluate(self, params: Array, rows: Rows) -> Pass:
        X, filled = np.ascontiguousarray(rows.X.T), np.ascontiguousarray(rows.filled.T)
        n_units, n_memo = self.sizes(params.size, len(X))
        memo, out = (np.empty((n, X.shape[1]), X.dtype) for n in (n_memo, n_units))
        own = self.typed_arguments[X.dtype.char]
        block = Block(*own, rows.stand_ins, X, filled, memo, out)
        self.forward(params.ravel(), block)

        def vjp(weights: Array) -> Array:
            gradient = np.zeros(params.size, params.dtype)
            by_out = np.ascontiguousarray(weights.T)
            self.backward(params.ravel(), block, by_out, gradient)
            return gradient.reshape(params.shape)

        return out.T, vjp
