"""Biradial units that test a few features each, as a path through a tree does."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit

from ..._runtime.compile import inlined
from ..._runtime.scalar import MAX_EXPONENT, ONE, TINY, ZERO, positive, sigmoid
from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ...transfer._algebra import from_log
from ...transfer._base import Prior, Rows
from .kinds import Block, Kind, Seed, UnitKernel
from .nested import THRESHOLD_RATE, NestedBoxes, absent_edge
from .trees import ROOT

# An edge's slope at the start, per standard deviation.
_SLOPE = 4.0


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
                offset, pull = (
                    X[j, row] - threshold,
                    weights[unit, row] * out[unit, row],
                )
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
    from_trees: ClassVar[bool] = True
    forward, backward = _forward, _backward

    @classmethod
    def start(
        cls, n_units: int, seed: Seed, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        # A tree has about half as many leaves as nodes.
        nested, edges = NestedBoxes.start(2 * n_units, seed, rng)
        leaves = np.setdiff1d(np.arange(2 * len(edges)), nested.splits[:, 0])
        edges[:, 1] = np.log(_SLOPE)
        return cls.apart(nested, edges, leaves[:n_units])

    @classmethod
    def apart(
        cls, nested: NestedBoxes, edges: Array, units: Array
    ) -> tuple[Self, Array]:
        """Return some nested boxes, each with its own copy of its edges."""
        paths = nested.paths[units]
        features = np.where(paths == ROOT, -1, nested.splits[paths // 2, 1])
        params = np.hstack([*edges.T[:, paths // 2], 2 * (paths % 2) - 1])
        return cls(features), params * np.tile(features >= 0, 3)

    def grown(
        self, params: Array, count: int, seed: Seed, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        units, added = self.start(count, seed, rng)
        features = np.vstack([self.features, units.features])
        return replace(self, features=features), np.vstack([params, added])

    def _monotone(
        self, params: Array, signs: Array, directions: Array
    ) -> tuple[Self, Array]:
        # A unit follows its first constrained edge, and edges that disagree are dropped.
        edges = params.reshape(len(params), 3, -1)
        ways = np.append(directions, 0)[self.features] * edges[:, 2]
        first = np.take_along_axis(ways, (ways != 0).argmax(axis=1)[:, None], 1)
        features = np.where(ways * first < 0, -1, self.features)
        order = np.argsort(features < 0, axis=1, kind="stable")
        edges[:] = np.take_along_axis(edges, order[:, None], 2)
        return replace(self, features=np.take_along_axis(features, order, 1)), first[
            :, 0
        ]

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
        biases = np.where(is_edge, -slopes * t, MAX_EXPONENT)  # No edge: a factor of 1.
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
