"""The training rows in a canonical order, so that neither their order in the user's
table nor whether they come repeated or weighted changes the model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._runtime.typing import Array

# Where rows repeat this often on average, new rows will repeat them too. Validation
# should then hold out copies of a row, so the copies are kept apart.
_MOSTLY_REPEATS = 5


@dataclass
class Sample:
    """The distinct rows of a table.

    Attributes
    ----------
    rows : ndarray of int
        Their positions in the table.
    weights : ndarray
        With a mean of 1.
    groups : ndarray of int
        Ascending. Rows of one group have equal features, and are held out together.
    """

    rows: Array
    weights: Array
    groups: Array


def check_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> Array:
    """Return one finite, non-negative weight per row."""
    if weights is None:
        return np.ones(n_rows)
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    weights = check_array(weights, ensure_2d=False, dtype=float, input_name=name)
    if weights.shape != (n_rows,):
        raise ValueError(f"{name} has shape {weights.shape}, but X has {n_rows} rows.")
    if (weights < 0).any():
        raise ValueError(f"{name} has negative values. Give a row 0 to leave it out.")
    if not weights.any():
        raise ValueError(f"{name} is zero for all rows. One at least must be positive.")
    return weights


def refine_groups(groups: Array, columns: Iterable[Array]) -> Array:
    """Split the groups by each column in turn, numbering them in sorted order."""
    for column in columns:
        if groups.max() + 1 == len(groups):
            break
        ranks = np.unique(column, return_inverse=True)[1]
        groups = np.unique(groups * len(groups) + ranks, return_inverse=True)[1]
    return groups


def distinct_rows(cells: Array, y: Array, weights: Array) -> Sample:
    """Drop the rows without weight, merge the equal ones, and sort."""
    rows = np.flatnonzero(weights)
    weights = weights[rows]
    alike = refine_groups(
        np.zeros(len(rows), np.int64), (column[rows] for column in cells.T)
    )
    equal = refine_groups(alike, y[rows].reshape(len(rows), -1).T)
    if len(rows) >= _MOSTLY_REPEATS * (alike.max() + 1):
        alike = equal = np.lexsort([weights, equal]).argsort()
    first = np.unique(equal, return_index=True)[1]
    totals = np.bincount(equal, weights)
    return Sample(rows[first], totals / totals.mean(), alike[first])
