"""How much a fitted model's output depends on each column."""

from collections.abc import Callable

import numpy as np

from .._runtime.threads import BLOCK_ROWS, Workers, row_blocks
from .._runtime.typing import Array

_LEAST_ROWS, _MOST_ROWS = 24, 512


def count_probe_rows(n_rows: int, n_columns: int, n_passes: float = 4) -> int:
    """Return the rows on which shuffling every column costs about `n_passes` passes."""
    return int(np.clip(n_passes * n_rows // max(n_columns, 1), _LEAST_ROWS, _MOST_ROWS))


def shuffle_importances(
    predict: Callable[[Array], Array],
    X: Array,
    columns: Array,
    n_columns: int,
    workers: Workers,
    used: Array | None = None,
) -> Array:
    """Return each column's share of the squared change in output when it is shuffled.

    `X` is in random order, and `columns` tells which column each feature comes from.
    Only the `used` ones are shuffled, by default all.
    """
    used = np.unique(columns) if used is None else used
    raw, others = predict(X), np.roll(X, 1, axis=0)

    def change(part: slice) -> Array:
        shuffled = np.where(columns == used[part, None, None], others, X)
        found = predict(shuffled.reshape(-1, X.shape[1])).reshape(-1, *raw.shape)
        return np.square(found - raw, dtype=float).sum(axis=(1, 2))

    parts = row_blocks(len(used), max(1, BLOCK_ROWS // len(X)))
    changes = np.zeros(n_columns)
    for part, found in zip(parts, workers.map(change, parts), strict=True):
        changes[used[part]] = found
    return changes / (changes.sum() or 1.0)
