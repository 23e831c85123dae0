"""The training rows in a canonical form, so that neither their order in the user's
table nor whether they come repeated or weighted changes the model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._runtime.threads import row_blocks
from .._runtime.typing import Array
from .columns import is_missing
from .repeats import collision_chance, count_draws

# Rows that stand for several draws are split into about this many further rows at most.
_MAX_PIECES = 50_000
# The distinct rows, and the columns, from which the chance of a repeat is estimated.
_PROBE_ROWS, _PROBE_COLUMNS = 1000, 200


@dataclass
class Sample:
    """The separate observations in a table. Copies of a row are one; see `repeats`.

    Attributes
    ----------
    rows : ndarray of int
        Their positions in the table. A row that stands for many draws comes several
        times, so that it can be both trained and validated on.
    weights : ndarray
        They add up to the number of observations.
    groups : ndarray of int
        Counted from 0. Rows of one group are held out together.
    times : ndarray of int, optional
        The rank of each row's time.
    unit : float
        The user's weight that a weight of 1 stands for.
    """

    rows: Array
    weights: Array
    groups: Array
    times: Array | None = None
    unit: float = 1.0

    def take(self, positions: Array) -> "Sample":
        """Return some of the observations."""
        groups = self.groups[positions]
        groups = (np.bincount(groups) > 0).cumsum()[groups] - 1
        times = None if self.times is None else self.times[positions]
        rows, weights = self.rows[positions], self.weights[positions]
        return Sample(rows, weights, groups, times, self.unit)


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


def rank_rows(values: Any, name: str, rows: Any, n_rows: int) -> Array | None:
    """Return the rank of some rows' groups or times, or None if they tell nothing."""
    if values is None:
        return None
    cells = np.asarray(values)
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"{name} has shape {cells.shape}, but X has {n_rows} rows.")
    cells = cells.ravel()[rows]
    if any(map(is_missing, cells)) if cells.dtype == object else np.any(cells != cells):
        raise ValueError(f"{name} has missing values. Give each row one.")
    if name == "times" and isinstance(cells[0], str):
        raise ValueError(
            f"times holds text, such as {str(cells[0])!r}. Pass numbers or dates; "
            "pandas.to_datetime converts text."
        )
    try:
        ranks = np.unique(cells, return_inverse=True)[1]
    except TypeError as error:
        raise ValueError(f"{name} must hold values of one type: {error}") from error
    return ranks if ranks.any() else None


def hash_rows(cells: Array) -> Array:
    """Return a 64-bit hash of each row, which is far quicker to sort than the rows."""
    salts = np.random.default_rng(0).integers(2**63, size=cells.shape[1], dtype="u8")
    found = np.empty(len(cells), np.uint64)
    for block in row_blocks(len(cells), max(1, 2**15 // cells.shape[1])):
        values = np.add(cells[block], 0.0, dtype=float)  # This makes -0 equal to 0.
        values[np.isnan(values)] = np.inf
        bits = values.view(np.uint64) ^ salts
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's.
            bits ^= bits >> 31
            bits *= multiplier
        found[block] = (bits ^ bits >> 31).sum(axis=1)
    return found


def distinct_rows(
    cells: Array,
    y: Array,
    weights: Array,
    categorical: Array,
    groups: Any = None,
    times: Any = None,
) -> Sample:
    """Drop the rows without weight, merge the copies, and sort.

    `categorical` has a flag per column. `groups` and `times` are as the user gave them.
    """
    rows = np.flatnonzero(weights)
    weights, zeros = weights[rows], np.zeros(len(rows), np.int64)
    groups = rank_rows(groups, "groups", rows, len(cells))
    times = rank_rows(times, "times", rows, len(cells))
    given = [ranks for ranks in (groups, times) if ranks is not None]
    alike = refine_groups(zeros, [hash_rows(cells)[rows], *given])
    targets = refine_groups(zeros, y[rows].reshape(len(rows), -1).T)
    equal = refine_groups(alike, [targets])
    first, totals = np.unique(equal, return_index=True)[1], np.bincount(equal, weights)

    draws = np.ones(len(first))
    if (totals != 1).any():
        shown = rows[np.unique(alike, return_index=True)[1]]
        probe = cells[shown[:_PROBE_ROWS], :_PROBE_COLUMNS]
        fill = len(shown) * collision_chance(probe, categorical[:_PROBE_COLUMNS])
        draws = count_draws(
            weights, equal, alike[first], targets[first], fill, y.dtype.kind != "f"
        )
    share = min(1.0, max(_MAX_PIECES, len(rows)) / max((draws - 1).sum(), 1))
    pieces = 1 + (share * (draws - 1)).astype(int)
    kept, unit = first.repeat(pieces), float(totals.sum() / draws.sum())
    together = given[0][kept] if given else np.arange(len(kept))
    if groups is None and times is not None:
        # A period with most of the rows cannot be held out whole, so it is cut up.
        is_large = np.bincount(together)[together] > len(kept) / 2
        together = np.where(is_large, len(rows) + np.arange(len(kept)), together)
    return Sample(
        rows[kept],
        (totals / pieces / unit).repeat(pieces),
        np.unique(together, return_inverse=True)[1],
        None if times is None else times[kept],
        unit,
    )
