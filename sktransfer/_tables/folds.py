"""The one splitter: which rows are held out together, and which train without them."""

from typing import NamedTuple

import numpy as np

from .._runtime.typing import Array
from .sample import Sample

#: A model keeps nothing about a level, a box or an effect that has fewer observations.
MIN_OBSERVATIONS = 3
_N_FOLDS = 5
# A smaller table can spare no rows.
_MIN_ROWS = 10
# Further folds are validated, up to all of them, until about this many rows are.
_MIN_HELD_OUT = 150
# More held-out rows than this in one split add time and no certainty.
_MAX_HELD_OUT = 10_000
# A class has begun late if under this share of its rows come before the latest period.
_LEAST_EARLY = 0.25


class Split(NamedTuple):
    """Positions in a sample: the rows to train on, and those to validate on."""

    train: Array
    held_out: Array


def deal_folds(
    sample: Sample, y: Array, n_folds: int, rng: np.random.Generator
) -> Array:
    """Return each row's fold. `y` has a target per row of the sample.

    A group stays in one fold. Groups are dealt in the order of their targets, which
    stratifies. With times the folds are consecutive periods, and the last is the latest.
    With few groups or times, some folds stay empty.
    """
    groups, sizes = sample.groups, np.bincount(sample.groups)
    ties = rng.random(len(sizes))
    if sample.times is None:
        means = np.bincount(groups, y.reshape(len(y), -1)[:, 0] / sizes[groups])
        return (np.lexsort([ties, means]).argsort() % n_folds)[groups]
    ends = np.zeros(len(sizes))
    np.maximum.at(ends, groups, sample.times)
    order = np.lexsort([ties, ends])
    middles = (np.cumsum(sizes[order]) - sizes[order] / 2) / len(groups)
    return (middles * n_folds).astype(int)[order.argsort()][groups]


def hold_out(
    sample: Sample, y: Array, count: int, rng: np.random.Generator
) -> list[Split]:
    """Return `count` splits, more on a small table, and none on a tiny one.

    With times each split holds out the latest rows, so that the past predicts the future.
    """
    n_rows = len(sample.rows)
    if n_rows < _MIN_ROWS or not sample.groups.any():
        return []
    if sample.times is not None:
        folds = deal_folds(sample, y, _N_FOLDS, rng)
        chosen = np.full(count, folds.max())
        if y.dtype.kind != "f":
            folds[_first_of_late_classes(sample, y, folds == folds.max())] = -1
    else:
        folds = deal_folds(sample, y, max(_N_FOLDS, n_rows // _MAX_HELD_OUT), rng)
        # Rows of one group add little certainty, so it is the groups that are counted.
        n_wanted = -(-_MIN_HELD_OUT * _N_FOLDS // (sample.groups.max() + 1))
        n_splits = max(count, min(n_wanted, _N_FOLDS, folds.max() + 1))
        chosen = np.arange(n_splits) % (folds.max() + 1)
    return [
        Split(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in chosen
    ]


def _first_of_late_classes(sample: Sample, y: Array, is_held: Array) -> Array:
    """Return the earlier half of each class that the training rows would all but lack.

    The final model trains on such a class, so one that had never seen it would be no guide.
    """
    assert sample.times is not None
    early, totals = np.bincount(y, ~is_held), np.bincount(y)
    moved = [np.empty(0, int)]
    for label in np.flatnonzero(early < _LEAST_EARLY * totals):
        rows = np.flatnonzero(y == label)
        moved.append(rows[sample.times[rows].argsort(kind="stable")[: len(rows) // 2]])
    return np.concatenate(moved)
