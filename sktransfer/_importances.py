"""How much a fitted model's output depends on each column."""

from collections.abc import Callable

import numpy as np

from ._threads import Workers
from ._typing import Array

# Shuffling every column costs about this many passes over the training rows.
_N_PASSES = 4
_LEAST_ROWS, _MOST_ROWS = 32, 1024


def count_probe_rows(n_rows: int, n_columns: int) -> int:
    """Return how many training rows to measure on."""
    return int(np.clip(_N_PASSES * n_rows // n_columns, _LEAST_ROWS, _MOST_ROWS))


def shuffle_importances(
    predict: Callable[[Array], Array],
    X: Array,
    columns: Array,
    n_columns: int,
    workers: Workers,
) -> Array:
    """Return each column's share of the squared change in output when it is shuffled.

    `X` is in random order, and `columns` tells which column each feature comes from.
    """
    used = np.unique(columns)
    raw, others = predict(X), np.roll(X, 1, axis=0)

    def change(column: int) -> float:
        shuffled = np.where(columns == column, others, X)
        return float(np.square(predict(shuffled) - raw, dtype=float).sum())

    changes = np.zeros(n_columns)
    changes[used] = list(workers.map(change, used))
    return changes / (changes.sum() or 1.0)
