"""A constant input, for a transfer function whose formula has no threshold."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array, Pass
from ...transfer._algebra import with_one
from ...transfer._base import Rows, Transfer, Units
from ...transfer._program import Node


def _widened(X: Array) -> Array:
    return np.pad(X, [(0, 0), (0, 1)], constant_values=1)


def in_network(transfer: Transfer) -> "Transfer | WithConstantInput":
    """Return the units that a network makes of a transfer function."""
    return transfer if transfer._has_threshold else WithConstantInput(transfer)


@dataclass
class WithConstantInput(Record, Units, tag="constant_input"):
    """Units that see one more feature, which is always 1.

    Without it every unit's boundary would pass through the origin, and a layer of them
    could fit only odd functions.
    """

    transfer: Transfer
    local: ClassVar[bool] = False
    separable: ClassVar[bool] = False

    @property
    def _is_compiled(self) -> bool:
        return self.transfer._is_compiled

    def _compose(self, params: Array, x: Node) -> Node:
        return self.transfer._compose(params, with_one(x))

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        """Return starting parameters, as a transfer does."""
        return self.transfer.initialize(_widened(centers), _widened(X), coverage, rng)

    def _layer_shape(self, n_units: int, n_features: int) -> tuple[int, ...]:
        return self.transfer._layer_shape(n_units, n_features + 1)

    def _evaluate(self, params: Array, rows: Rows) -> Pass:
        return self.transfer.forward(params, _widened(rows.filled))
