"""Biradial units that test a few features each, as a path through a tree does."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._runtime.compile import inlined
from ..._runtime.scalar import ONE, ZERO, exp, positive
from ..._runtime.storage import Record
from ..._runtime.typing import Array, Pass
from ...transfer._base import Prior, Rows, Units
from ...transfer._loops import PerFeature

# A tree's cut is already near its place, so it moves more slowly than a slope.
_THRESHOLD_RATE = 0.3


@inlined
def _unpack_edge(params: Array, unit: int, i: int) -> Any:
    return params[unit, 0, i], params[unit, 2, i] * positive(params[unit, 1, i])


@inlined
def _edge_power(x: float, _: float, unpacked: Any) -> float:
    threshold, slope = unpacked
    return exp(slope * (threshold - x))


@inlined
def _edge(x: float, power: float, unpacked: Any) -> Any:
    threshold, slope = unpacked
    value = ONE / (ONE + power)
    pull = slope * power * value
    return value, (-pull, pull * (x - threshold), ZERO)


edges = PerFeature(
    _unpack_edge, _edge, n_kinds=3, product=True, prepare=_edge_power, picked=True
)


@dataclass
class SparseBoxes(Record, Units, tag="sparse_boxes"):
    """prod_k sigma(d_k s_k (x[f_k] - t_k)): a biradial unit without its idle edges.

    A unit's parameters are [t, log s, d]. The direction d is 1 or -1, and stays so.

    Attributes
    ----------
    features : ndarray of shape (n_units, max_edges)
        Each edge's feature f. A unit with fewer edges ends in -1.
    """

    features: Array

    def _layer_shape(self, n_units: int, n_features: int) -> tuple[int, ...]:
        return n_units, 3 * self.features.shape[1]

    def _prior(self, shape: tuple[int, ...], stand_ins: Array) -> Prior:
        return Prior(np.repeat([_THRESHOLD_RATE, 1, 0], self.features.shape[1]))

    def _evaluate(self, params: Array, rows: Rows) -> Pass:
        return edges(params, rows.X, rows.stand_ins, self.features)
