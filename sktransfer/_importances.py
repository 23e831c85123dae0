"""How much a fitted model's output depends on each column."""

from collections.abc import Callable

import numpy as np

from ._threads import Workers
from ._training.objective import Data
from ._training.start import draw_rows
from ._typing import Array

# Shuffling every column costs about this many passes over the training rows.
_N_PASSES = 4
_LEAST_ROWS, _MOST_ROWS = 32, 1024


def shuffle_importances(
    predict: Callable[[Array], Array],
    data: Data,
    columns: Array,
    n_columns: int,
    rng: np.random.Generator,
    workers: Workers,
) -> Array:
    """Return each column's share of the squared change in output when it is shuffled.

    `columns` tells which column each feature comes from.
    """
    used = np.unique(columns)
    count = np.clip(_N_PASSES * len(data) // len(used), _LEAST_ROWS, _MOST_ROWS)
    X = data.X[rng.permutation(draw_rows(data.weights, int(count), rng))]
    raw, others = predict(X), np.roll(X, 1, axis=0)

    def change(column: int) -> float:
        shuffled = np.where(columns == column, others, X)
        return float(np.square(predict(shuffled) - raw, dtype=float).sum())

    changes = np.zeros(n_columns)
    changes[used] = list(workers.map(change, used))
    return changes / (changes.sum() or 1.0)
