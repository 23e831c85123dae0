"""Where sparse boxes start: at the leaves of a few boosted trees."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from ..._runtime.typing import Array
from ..._training.losses import LogLoss
from ..._training.objective import Data
from .sparse import SparseBoxes

#: The feature, threshold and direction of each test on the way to a leaf.
Path: TypeAlias = list[tuple[int, float, int]]

_MAX_DEPTH, _MAX_LEAVES, _MIN_LEAF_ROWS = 5, 12, 3
# Each tree sees this share of the rows, and a split half the features, up to this many.
_ROW_SHARE, _MAX_FEATURES = 0.7, 100
# A tree's cost grows with its outputs, so more than these are mixed down at random.
_MAX_OUTPUTS = 8
_SHRINKAGE, _MAX_STEP = 0.3, 4.0
# An edge's slope at the start, per standard deviation.
_SLOPE = 4.0


def _paths(tree: Any, node: int = 0) -> Iterator[Path]:
    if tree.children_left[node] < 0:
        yield []
        return
    for direction, children in ((-1, tree.children_left), (1, tree.children_right)):
        test = (tree.feature[node], tree.threshold[node], direction)
        yield from ([test, *rest] for rest in _paths(tree, children[node]))


def _fit_tree(data: Data, gradient: Array, rng: np.random.Generator) -> Any:
    if gradient.shape[1] > _MAX_OUTPUTS:
        gradient = np.dot(gradient, rng.normal(size=(gradient.shape[1], _MAX_OUTPUTS)))
    rows = rng.permutation(len(data))[: max(1, round(_ROW_SHARE * len(data)))]
    tree = DecisionTreeRegressor(
        max_depth=_MAX_DEPTH,
        max_leaf_nodes=_MAX_LEAVES,
        min_samples_leaf=_MIN_LEAF_ROWS,
        max_features=min(-(-data.X.shape[1] // 2), _MAX_FEATURES),
        random_state=rng.integers(2**31),
    )
    weights = data.weights[rows].astype(float) + 1e-9  # A class may have no weight.
    with config_context(skip_parameter_validation=True):
        return tree.fit(data.X[rows], gradient[rows], weights, check_input=False)


def _boosted_paths(data: Data, rng: np.random.Generator) -> Iterator[Path]:
    """Yield the leaves of ever more trees, each fitted to what the last ones left."""
    raw, weights = np.tile(data.baseline, (len(data), 1)), data.weights[:, None]
    while True:
        gradient = data.loss(raw, data.y)[1]
        tree = _fit_tree(data, gradient, rng)
        yield from _paths(tree.tree_)
        curvature = np.ones_like(gradient)
        if isinstance(data.loss, LogLoss):
            curvature = abs(gradient) * (1 - abs(gradient))
        leaves = tree.apply(data.X, check_input=False)
        inside = leaves == np.arange(tree.tree_.node_count)[:, None]
        steps = np.dot(inside, weights * gradient)
        steps /= np.dot(inside, weights * curvature) + 1
        raw = raw - _SHRINKAGE * np.clip(steps, -_MAX_STEP, _MAX_STEP)[leaves]


def start_sparse(
    n_units: int, data: Data, rng: np.random.Generator
) -> tuple[SparseBoxes, Array]:
    """Return units and their parameters, from float32 rows without NaN."""
    features = np.full((n_units, _MAX_DEPTH), -1)
    params = np.zeros((n_units, 3, _MAX_DEPTH))
    for unit, path in zip(range(n_units), _boosted_paths(data, rng), strict=False):
        for k, (feature, threshold, direction) in enumerate(path):
            features[unit, k] = feature
            params[unit, :, k] = threshold, np.log(_SLOPE), direction
    return SparseBoxes(features), params.reshape(n_units, -1)
