"""Biradial units that test a few features each, as a path through a tree does."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from ...._models.rbf.kinds import Block, Kind, UnitKernel
from ...._runtime.compile import inlined
from ...._runtime.scalar import MAX_EXPONENT, ONE, TINY, ZERO, positive, sigmoid
from ...._runtime.storage import Record
from ...._runtime.typing import Array
from ....transfer._algebra import from_log
from ....transfer._base import Prior, Rows
from .nested import ROOT, THRESHOLD_RATE, absent_edge


@inlined
def _edge(params: Array, block: Block, unit: int, k: int) -> tuple[int, float, float]:
    """Return an edge's feature, its threshold, and its slope times its direction."""
    depth = block.layout.shape[1]
    first = 3 * depth * unit + k
    slope = params[first + 2 * depth] * positive(params[first + depth])
    return block.layout[unit, k], params[first], slope


@UnitKernel
def _forward(params: Array, block: Block) -> None:
    X, out, n_rows = block.X, block.out, block.X.shape[1]
    has_missing = np.zeros(len(X), np.bool_)
    for j in range(len(X)):
        for row in range(n_rows):
            has_missing[j] |= X[j, row] != X[j, row]
    for unit in range(len(out)):
        for row in range(n_rows):
            out[unit, row] = ONE
        for k in range(block.layout.shape[1]):
            j, threshold, slope = _edge(params, block, unit, k)
            if j < 0:
                break
            absent = ONE
            if has_missing[j]:
                absent = absent_edge(block.stand_ins, j, threshold, slope)[0]
            for row in range(n_rows):
                edge = sigmoid(slope * (X[j, row] - threshold))
                value = out[unit, row] * (edge if X[j, row] == X[j, row] else absent)
                out[unit, row] = value if value > TINY else ZERO


@UnitKernel
def _backward(params: Array, block: Block, weights: Array, gradient: Array) -> None:
    X, out, depth = block.X, block.out, block.layout.shape[1]
    for unit in range(len(out)):
        for k in range(depth):
            j, threshold, slope = _edge(params, block, unit, k)
            if j < 0:
                break
            total = moment = missed = ZERO
            for row in range(X.shape[1]):
                offset = X[j, row] - threshold
                pull = weights[unit, row] * out[unit, row]
                share = pull * sigmoid(-slope * offset)
                total += share if offset == offset else ZERO
                moment += share * offset if offset == offset else ZERO
                missed += ZERO if offset == offset else pull
            if missed:  # It holds a factor of the edge's mean.
                absent = absent_edge(block.stand_ins, j, threshold, slope)
                missed /= absent[0]
                total, moment = total + missed * absent[1], moment + missed * absent[2]
            first = 3 * depth * unit + k
            gradient[first], gradient[first + depth] = -slope * total, slope * moment


@dataclass
class SparseBoxes(Record, Kind, tag="sparse_boxes"):
    """prod_k sigma(d_k s_k (x[f_k] - t_k)): a biradial unit without its idle edges.

    A unit's parameters are [t, log s, d]. The direction d is 1 or -1, and stays so.

    Attributes
    ----------
    features : ndarray of shape (n_units, max_edges)
        Each edge's feature f. A unit with fewer edges ends in -1.
    """

    features: Array
    name: ClassVar[str] = "sparse_boxes"
    forward, backward = _forward, _backward

    def edges(self, params: Array) -> tuple[Array, Array, Array]:
        """Return what `NestedBoxes.edges` does."""
        thresholds, log_slopes, directions = np.hsplit(params, 3)
        sides = 2 * np.arange(directions.size).reshape(directions.shape) + (
            directions > 0
        )
        return (
            np.maximum(self.features, 0).ravel(),
            np.column_stack([thresholds.ravel(), log_slopes.ravel()]),
            np.where(self.features < 0, ROOT, sides),
        )

    def _graph(self, params: Array, rows: Rows) -> Array:
        f, is_edge = self.features.T, self.features.T[:, :, None] >= 0
        t, log_s, d = np.split(params.T[:, :, None], 3)
        slopes = is_edge * d * from_log(log_s)
        biases = np.where(is_edge, slopes * -t, MAX_EXPONENT)  # No edge: a factor of 1.
        absent = expit(slopes * rows.stand_ins[f] + biases).mean(axis=2, keepdims=True)
        x = rows.X[f]
        return np.where(np.isnan(x), absent, expit(slopes * x + biases)).prod(axis=0)

    def sizes(self, n_params: int, n_features: int) -> tuple[int, int]:
        return len(self.features), 0

    def arguments(self) -> tuple[Any, Any]:
        return self.features, []

    def _layer_shape(self, n_units: int, n_features: int) -> tuple[int, ...]:
        return n_units, 3 * self.features.shape[1]

    def _prior(self, shape: tuple[int, ...], stand_ins: Array) -> Prior:
        return Prior(np.repeat([THRESHOLD_RATE, 1, 0], self.features.shape[1]))
