"""Boosted boxes: biradial units whose edges are infinitely steep, nested as in trees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..._runtime.compile import Kernel
from ..._runtime.storage import Record
from ..._runtime.typing import Array

# Rows are routed in blocks, whose boxes stay in the cache.
_BLOCK = 1024


@Kernel
def route(
    X: Array,
    links: Array,
    edges: Array,
    roots: Array,
    values: Array,
    raw: Array,
    boxes: Array,
) -> None:
    """Add to `raw` the value of each row's box in each tree. `boxes` gets the last tree's.

    `X` has the shape (n_features, n_rows). Every edge is tested on every row, which is
    vectorised, and several times as fast as following each row down its own path.
    """
    for start in range(0, len(boxes), _BLOCK):
        own, totals = boxes[start : start + _BLOCK], raw[start : start + _BLOCK]
        for tree in range(len(roots)):
            for row in range(len(own)):
                own[row] = roots[tree]
            for place in range(
                roots[tree], roots[tree + 1] if tree + 1 < len(roots) else len(links)
            ):
                box = np.uint32(place)
                direction = edges[place, 0]
                threshold = edges[place, 1]
                if direction == 0:
                    continue
                x, first = X[links[box, 0], start : start + _BLOCK], links[box, 1]
                for row in range(len(own)):
                    part = np.uint32(first + (direction * x[row] > threshold))
                    own[row] = part if own[row] == box else own[row]
            for k in range(values.shape[1]):
                for row in range(len(own)):
                    totals[row, k] += values[own[row], k]


@dataclass
class BoostedBoxes(Record, tag="boosted_boxes"):
    """raw = bias + the sum over the trees of the value of the smallest box that holds x.

    An edge cuts a box in two. A row is in the second part if direction * x > threshold,
    and so in the first if x is missing. The boxes that no edge cuts are the units.

    Attributes
    ----------
    links : ndarray of shape (n_boxes, 2)
        The feature of a box's edge, and its first part.
    edges : ndarray of shape (n_boxes, 2)
        The direction, 1 or -1, and the threshold. Both are 0 for an uncut box.
    roots : ndarray of shape (n_trees,)
    params : ndarray of shape (n_boxes, n_outputs)
        The values.
    bias : ndarray of shape (n_outputs,)
    """

    links: Array
    edges: Array
    roots: Array
    params: Array
    bias: Array
    name: ClassVar[str] = "sparse_boxes"

    @classmethod
    def empty(cls, bias: Array) -> "BoostedBoxes":
        """Return the model of a constant."""
        links, edges = np.empty((0, 2), np.uint32), np.empty((0, 2), np.float32)
        return cls(links, edges, links[:, 0].copy(), np.empty((0, len(bias))), bias)

    @cached_property
    def units(self) -> Array:
        """The boxes that no edge cuts."""
        return np.flatnonzero(self.edges[:, 0] == 0)

    @property
    def n_units(self) -> int:
        """The number of those."""
        return len(self.units)

    def predict(self, X: Array) -> Array:
        """Return the raw outputs of a block of rows."""
        raw = self.bias[None].astype(float).repeat(len(X), axis=0)
        X, boxes = np.ascontiguousarray(X.T, np.float32), np.empty(len(X), np.uint32)
        route(X, self.links, self.edges, self.roots, self.params, raw, boxes)
        return raw

    def graph(self, X: Any) -> Any:
        """State `predict` for `export`, by ONNX's operator for trees."""
        if not len(self.roots):
            return self.bias
        trees = self.roots.searchsorted(np.arange(len(self.links)), "right") - 1
        starts, directions = self.roots[trees].astype(int), self.edges[:, 0]
        nodes, is_cut = np.arange(len(trees)) - starts, directions != 0
        firsts, n_outputs = (self.links[:, 1] - starts) * is_cut, len(self.bias)
        lists = {
            "nodes_treeids": trees,
            "nodes_nodeids": nodes,
            "nodes_featureids": self.links[:, 0],
            "nodes_modes": np.array(["LEAF", "BRANCH_GT", "BRANCH_LT"])[
                directions.astype(int)
            ],
            "nodes_values": directions * self.edges[:, 1],
            "nodes_falsenodeids": firsts,
            "nodes_truenodeids": firsts + is_cut,
            "target_treeids": trees[self.units].repeat(n_outputs),
            "target_nodeids": nodes[self.units].repeat(n_outputs),
            "target_ids": np.tile(np.arange(n_outputs), self.n_units),
            "target_weights": self.params[self.units].ravel(),
        }
        options = {name: values.tolist() for name, values in lists.items()}
        raw = X.graph.add(
            "TreeEnsembleRegressor",
            X.T.astype(np.float32),
            domain="ai.onnx.ml",
            n_targets=n_outputs,
            **options,
        )
        return raw.astype(float) + self.bias

    def unit_outputs(self, X: Array) -> Array:
        """Return 1 where a row is in a unit's box and else 0: (n_rows, n_units)."""
        inside = np.ones((len(self.links), len(X)), bool)
        for box in np.flatnonzero(self.edges[:, 0]):
            (feature, first), (direction, threshold) = self.links[box], self.edges[box]
            is_past = direction * X[:, feature].astype(np.float32) > threshold
            inside[first : first + 2] = inside[box] & [~is_past, is_past]
        return inside[self.units].T.astype(float)

    def first(self, count: int) -> "BoostedBoxes":
        """Return the first trees, with about so many units."""
        n_trees = self.roots.searchsorted(2 * count)
        own = slice(self.roots[n_trees] if n_trees < len(self.roots) else None)
        return BoostedBoxes(
            self.links[own],
            self.edges[own],
            self.roots[:n_trees],
            self.params[own],
            self.bias,
        )

    def rescaled(self, factor: float, shift: Array) -> "BoostedBoxes":
        """Return the model whose raw output is factor * raw + shift."""
        return replace(
            self, params=factor * self.params, bias=factor * self.bias + shift
        )


def added(models: list[BoostedBoxes]) -> BoostedBoxes:
    """Return the model whose raw output is the sum of several's."""
    starts = np.cumsum(
        [0, *(len(model.links) for model in models[:-1])], dtype=np.uint32
    )
    placed = list(zip(models, starts, strict=True))
    return BoostedBoxes(
        np.vstack(
            [model.links + np.array([0, start], np.uint32) for model, start in placed]
        ),
        np.vstack([model.edges for model in models]),
        np.concatenate([model.roots + start for model, start in placed]),
        np.vstack([model.params for model in models]),
        np.sum([model.bias for model in models], axis=0),
    )
