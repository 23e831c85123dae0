"""Sparse boxes that share their edges, as the nodes of a tree do."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from ...._models.rbf.kinds import Block, Kind, UnitKernel
from ...._runtime.compile import inlined
from ...._runtime.scalar import ONE, TINY, ZERO, positive, sigmoid
from ...._runtime.storage import Record
from ...._runtime.typing import Array
from ....transfer._algebra import from_log
from ....transfer._base import Prior, Rows

# The most edges of a box, and the parent of a tree's first edge.
MAX_DEPTH, ROOT = 5, -1
#: A tree's cut is already near its place, so it moves more slowly than a slope.
THRESHOLD_RATE = 0.3


@inlined
def absent_edge(stand_ins: Array, j: int, threshold: float, slope: float) -> Any:
    """Return the means, over the stand-ins, of an edge e, e(1 - e) and that times x - t."""
    value = steepness = moment = ZERO
    for i in range(stand_ins.shape[1]):
        offset = stand_ins[j, i] - threshold
        edge = sigmoid(slope * offset)
        value += edge
        steepness += edge * (ONE - edge)
        moment += edge * (ONE - edge) * offset
    count: Any = np.float32(stand_ins.shape[1])
    return value / count, steepness / count, moment / count


@UnitKernel
def _forward(params: Array, block: Block) -> None:
    X, out, edges, n_rows = block.X, block.out, block.memo, block.X.shape[1]
    for k in range(len(edges)):
        parent, j = block.layout[k, 0], block.layout[k, 1]
        threshold, slope = params[2 * k], positive(params[2 * k + 1])
        n_missing = ZERO
        for row in range(n_rows):
            edges[k, row] = sigmoid(slope * (X[j, row] - threshold))
            n_missing += ZERO if X[j, row] == X[j, row] else ONE
        if n_missing:
            absent = absent_edge(block.stand_ins, j, threshold, slope)[0]
            for row in range(n_rows):
                edges[k, row] = edges[k, row] if X[j, row] == X[j, row] else absent
        for row in range(n_rows):
            whole = ONE if parent == ROOT else out[parent, row]
            above = whole * edges[k, row]
            out[2 * k, row] = whole - above
            out[2 * k + 1, row] = above if above > TINY else ZERO


@UnitKernel
def _backward(params: Array, block: Block, weights: Array, gradient: Array) -> None:
    X, out, edges, n_rows = block.X, block.out, block.memo, block.X.shape[1]
    for k in range(len(edges) - 1, -1, -1):
        parent, j = block.layout[k, 0], block.layout[k, 1]
        threshold, slope = params[2 * k], positive(params[2 * k + 1])
        total = moment = missed = ZERO
        for row in range(n_rows):
            offset, lower = X[j, row] - threshold, out[2 * k, row]
            pull = (weights[2 * k + 1, row] - weights[2 * k, row]) * lower
            total += pull * edges[k, row] if offset == offset else ZERO
            moment += pull * edges[k, row] * offset if offset == offset else ZERO
            missed += ZERO if offset == offset else pull
        if missed:  # It holds a factor of 1 - e.
            absent = absent_edge(block.stand_ins, j, threshold, slope)
            missed /= ONE - absent[0] + TINY
            total, moment = total + missed * absent[1], moment + missed * absent[2]
        gradient[2 * k], gradient[2 * k + 1] = -slope * total, slope * moment
        for row in range(0 if parent == ROOT else n_rows):
            below, above = weights[2 * k, row], weights[2 * k + 1, row]
            weights[parent, row] += below + (above - below) * edges[k, row]


@dataclass
class NestedBoxes(Record, Kind, tag="nested_boxes"):
    """Each edge e = sigma(s (x[f] - t)) cuts a box h into the units h (1 - e) and h e.

    That box is an earlier unit, or the whole space. So a unit is a product of a few
    edges, as one of `SparseBoxes` is, and costs half an exponential. An edge's
    parameters are [t, log s].

    Attributes
    ----------
    splits : ndarray of shape (n_units / 2, 2)
        The unit that each edge cuts, or `ROOT`, and its feature f.
    """

    splits: Array
    name: ClassVar[str] = "sparse_boxes"
    forward, backward = _forward, _backward

    @cached_property
    def paths(self) -> Array:
        """Each unit's ancestors from the root on, itself, and then `ROOT` as padding."""
        parents = np.append(self.splits[:, 0].repeat(2), ROOT)
        paths = [np.arange(len(parents) - 1)]
        while len(paths) < MAX_DEPTH:
            paths.append(parents[paths[-1]])
        upward = np.transpose(paths)
        depths = (upward != ROOT).sum(axis=1, keepdims=True)
        return np.take_along_axis(upward, depths - 1 - np.arange(MAX_DEPTH), 1)

    def edges(self, params: Array) -> tuple[Array, Array, Array]:
        """Return each edge's feature and [t, log s], and each unit's sides of edges.

        The side below the k-th edge is 2k, and that above it 2k + 1. `ROOT` is none.
        """
        return self.splits[:, 1], params, self.paths

    def _graph(self, params: Array, rows: Rows) -> Array:
        f, (t, log_s) = self.splits[:, 1], params.T[:, :, None]
        slopes, x = from_log(log_s), rows.X[f]
        absent = expit(slopes * (rows.stand_ins[f] - t)).mean(axis=1, keepdims=True)
        edges = np.where(np.isnan(x), absent, expit(slopes * x - slopes * t))
        paths = self.paths.T[:, :, None]
        is_edge, is_above = paths != ROOT, paths % 2
        # A factor is e above an edge, 1 - e below it, and 1 past the root.
        signs = is_edge * (2.0 * is_above - 1)
        factors = signs * edges[np.maximum(self.paths.T, 0) // 2] + (signs <= 0)
        return factors.prod(axis=0)

    def sizes(self, n_params: int, n_features: int) -> tuple[int, int]:
        return 2 * len(self.splits), len(self.splits)

    def arguments(self) -> tuple[Any, Any]:
        return self.splits, []

    def _layer_shape(self, n_units: int, n_features: int) -> tuple[int, ...]:
        return n_units // 2, 2

    def _prior(self, shape: tuple[int, ...], stand_ins: Array) -> Prior:
        return Prior(np.array([THRESHOLD_RATE, 1]))
