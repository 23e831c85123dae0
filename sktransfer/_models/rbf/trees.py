"""Where sparse boxes start: at the leaves of a few boosted trees."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from ..._runtime.typing import Array
from ..._training.objective import Data

#: The feature, threshold and direction of each test on the way to a leaf.
Path: TypeAlias = list[tuple[int, float, int]]

MAX_DEPTH, _MAX_LEAVES, _MIN_LEAF_ROWS = 5, 12, 3
# Each tree sees this share of the rows.
_ROW_SHARE = 0.7
# A split is sought among half the features, up to this many.
_MAX_FEATURES = 100
# A tree's cost grows with its outputs, so more than these are mixed down at random.
_MAX_OUTPUTS = 8
# The share of a leaf's Newton step that is taken.
_SHRINKAGE = 0.3
_MAX_STEP = 4.0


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
        max_depth=MAX_DEPTH,
        max_leaf_nodes=_MAX_LEAVES,
        min_samples_leaf=_MIN_LEAF_ROWS,
        max_features=min(-(-data.X.shape[1] // 2), _MAX_FEATURES),
        random_state=rng.integers(2**31),
    )
    weights = data.weights[rows].astype(float) + 1e-9  # A class may have no weight.
    with config_context(skip_parameter_validation=True):
        return tree.fit(data.X[rows], gradient[rows], weights, check_input=False)


def boosted_paths(data: Data, raw: Array, rng: np.random.Generator) -> Iterator[Path]:
    """Yield the leaves of ever more trees, each fitted to what the last ones left."""
    weights = data.weights[:, None]
    while True:
        gradient = data.loss(raw, data.y)[1]
        tree = _fit_tree(data, gradient, rng)
        yield from _paths(tree.tree_)
        curvature = data.loss.curvature(gradient)
        leaves = tree.apply(data.X, check_input=False)
        inside = leaves == np.arange(tree.tree_.node_count)[:, None]
        steps = np.dot(inside, weights * gradient)
        steps /= np.dot(inside, weights * curvature) + 1
        raw = raw - _SHRINKAGE * np.clip(steps, -_MAX_STEP, _MAX_STEP)[leaves]
