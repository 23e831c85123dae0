"""Where sparse boxes start: at the nodes of a few boosted trees."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from ..._runtime.compile import Kernel
from ..._runtime.typing import Array
from ..._training.objective import Data

MAX_DEPTH, _MAX_SPLITS = 5, 11
#: The parent of a tree's first split.
ROOT = -1
# Each tree sees this share of the rows.
_ROW_SHARE = 0.7
# A cut is sought among half the features, up to this many.
_MAX_FEATURES = 40
# A tree's cost grows with its outputs, so more than these are mixed down at random.
_MAX_OUTPUTS = 3
# The share of a leaf's Newton step that is taken.
_SHRINKAGE = 0.3
_MAX_STEP = 4.0
# Features are standardised and their tails squeezed, so bins of equal width will do.
_N_BINS = 128


class Split(NamedTuple):
    """A cut of a node. A tree's k-th makes the node 2k below it, and 2k + 1 above."""

    parent: int
    feature: int
    threshold: float


@Kernel
def _best_cut(
    stats: Array, bins: Array, rows: Array, features: Array, sums: Array
) -> tuple[float, int, float]:
    """Return the gain of the best cut, its feature or else -1, and its place in bins.

    `stats` has each row's curvature, which is positive, and then its gradients. `sums`
    is zeros of shape (n_features, n_bins, n_stats).
    """
    n_stats, best = stats.shape[1], (0.0, -1, 0.0)
    for i in range(len(rows)):
        row = np.uint64(rows[i])  # An unsigned index needs no test for a negative one.
        for j in range(len(features)):
            place = bins[row, np.uint64(features[j])]
            sums[j, place, 0] += stats[row, 0]
            sums[j, place, 1] += stats[row, 1]
            for k in range(2, n_stats):
                sums[j, place, k] += stats[row, k]
    for j in range(len(features)):
        for place in range(1, _N_BINS):
            for k in range(n_stats):
                sums[j, place, k] += sums[j, place - 1, k]
        last = -1
        for place in range(_N_BINS):
            if sums[j, place, 0] == (sums[j, last, 0] if last >= 0 else 0):
                continue
            gain, left, whole = 0.0, sums[j, last, 0], sums[j, -1, 0]
            for k in range(1, n_stats if last >= 0 else 0):
                below, total = sums[j, last, k], sums[j, -1, k]
                gain += below * below / (left + 1) - total * total / (whole + 1)
                gain += (total - below) * (total - below) / (whole - left + 1)
            if gain > best[0]:
                best = gain, features[j], (last + place + 1) / 2
            last = place
    return best


def _grow_tree(
    stats: Array, bins: Array, rng: np.random.Generator
) -> tuple[list[Split], list[Array]]:
    """Split the leaf that gains most, again and again. Return each leaf's rows too."""
    n_rows, n_features = bins.shape
    shape = min(-(-n_features // 2), _MAX_FEATURES), _N_BINS, stats.shape[1]
    is_seen: Array = rng.random((n_rows,)) < _ROW_SHARE
    splits: list[Split] = []
    leaves: dict[int, Array] = {}
    waiting: list[tuple[float, int, Split]] = []

    def add_leaf(node: int, rows: Array, depth: int) -> None:
        leaves[node] = rows
        if depth < MAX_DEPTH and len(splits) < _MAX_SPLITS:
            features = rng.permutation(n_features)[: shape[0]]
            seen, sums = rows.compress(is_seen[rows]), np.zeros(shape, np.float32)
            gain, feature, cut = _best_cut(stats, bins, seen, features, sums)
            if feature >= 0:
                heappush(waiting, (-gain, depth, Split(node, feature, cut)))

    add_leaf(ROOT, np.arange(n_rows), 0)
    if not waiting:  # Nothing is left to learn, so any cut will do.
        waiting.append((0, 0, Split(ROOT, int(rng.integers(n_features)), _N_BINS / 2)))
    while waiting and len(splits) < _MAX_SPLITS:
        _, depth, split = heappop(waiting)
        rows = leaves.pop(split.parent)
        is_above = bins[:, split.feature][rows] >= split.threshold
        splits.append(split)
        add_leaf(2 * len(splits) - 2, rows.compress(~is_above), depth + 1)
        add_leaf(2 * len(splits) - 1, rows.compress(is_above), depth + 1)
    return splits, list(leaves.values())


def boosted_trees(
    data: Data, raw: Array, rng: np.random.Generator
) -> Iterator[list[Split]]:
    """Yield ever more trees, each fitted to what the last ones left of `raw`."""
    lows, weights = data.X.min(axis=0), data.weights[:, None]
    widths = (data.X.max(axis=0) - lows + 1e-6) / (_N_BINS - 0.01)
    bins = np.ascontiguousarray((data.X - lows) / widths, np.uint8)
    if (loss := data.loss.milder()) is not data.loss:
        raw = raw + loss.best_shift(raw, data.y, data.weights)
    raw, leaves = raw.astype(np.float32), np.empty(len(data), int)
    while True:
        gradient = loss(raw, data.y)[1]
        curvature = weights * loss.curvature(gradient)
        mixed = gradient = weights * gradient
        if raw.shape[1] > _MAX_OUTPUTS:
            mixed = np.dot(gradient, rng.normal(size=(raw.shape[1], _MAX_OUTPUTS)))
        stats = np.empty((len(data), 1 + mixed.shape[1]), np.float32)
        stats[:, 0], stats[:, 1:] = curvature.mean(axis=1) + 1e-4, mixed
        splits, members = _grow_tree(stats, bins, rng)
        yield [Split(node, j, lows[j] + cut * widths[j]) for node, j, cut in splits]
        inside = np.zeros((len(members), len(data)), np.float32)
        for leaf, rows in enumerate(members):
            inside[leaf, rows], leaves[rows] = 1, leaf
        steps = np.dot(inside, gradient) / (np.dot(inside, curvature) + 1)
        raw -= _SHRINKAGE * np.clip(steps, -_MAX_STEP, _MAX_STEP).take(leaves, axis=0)
