"""Made-up rows that stand for the training rows, and give none of them away.

Rows are drawn and put in blocks of similar ones, and each column is shuffled within the
blocks. That keeps how the columns go together, and breaks up every record. A number is
one that several rows share, or else the mean of several.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array
from .._tables.schema import Schema

# The background's rows. They are fewer where they would pass so many cells.
_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS = 64, 1024, 32_768
# A block has about this many training rows.
_BLOCK_ROWS = 16
# A number stands for this many training rows at least.
_POOLED_ROWS = 4
# The columns' distributions are taken from this many times the background's rows.
_OVERSAMPLING = 16
# A category of up to this many levels gets its exact shares, as a number does.
_FEW_LEVELS = 32


@dataclass
class Background(Record, tag="pooled_background"):
    """Cells, the number of rows that they stand for, and the mean output over those.

    If the model has learned more since, `baseline` is None.
    """

    cells: Array
    n_rows: int
    baseline: Array | None = None

    def __post_init__(self) -> None:
        #: What explains the model as it stands, from its first use. It is not stored.
        self.cached: Any = None

    @classmethod
    def draw(
        cls,
        cells: Array,
        weights: Array,
        outputs: Array,
        locate: Callable[[Array], Array],
        schema: Schema,
    ) -> "Background":
        """Summarise rows, in random order. `locate` maps cells to where they are compared."""
        columns, sources = np.unique(schema.sources, return_inverse=True)
        most = np.clip(_MOST_CELLS // len(columns), _LEAST_ROWS, _MOST_ROWS)
        count, rng = 2 ** int(np.log2(most)), np.random.default_rng(0)
        order = np.argsort(outputs[:, 0].round(4), kind="stable")
        rows = order[_evenly(weights[order], count)]
        # A rare, large effect must show, so that its column can take its part of the mean.
        rows[0], rows[-1] = order[[0, -1]]
        drawn, seen = cells[rows].astype(float), slice(_OVERSAMPLING * count)
        for j, levels in enumerate(schema.levels):
            if len(levels or ()) <= _FEW_LEVELS:
                drawn[:, j] = _pooled(
                    drawn[:, j], cells[seen, j], weights[seen], levels
                )
        size = _BLOCK_ROWS * count / len(np.unique(rows))
        blocks = _similar_blocks(locate(drawn), size)
        shuffles = rng.random((*blocks.shape, len(columns))).argsort(axis=1)
        donors = np.take_along_axis(blocks[:, :, None], shuffles, 1).reshape(count, -1)
        return cls(np.take_along_axis(drawn, donors[:, sources], 0), len(cells))


def _evenly(weights: Array, count: int) -> Array:
    """Return the positions at even steps through the total weight."""
    totals = weights.cumsum()
    return totals.searchsorted((np.arange(count) + 0.499) * totals[-1] / count)


def _pooled(drawn: Array, column: Array, weights: Array, levels: Any) -> Array:
    """Return a column's quantiles, in the order of the values that were drawn from it."""
    order = column.argsort()
    values, n_known = column[order], int(np.sum(column == column))
    counts = values.searchsorted(values, "right") - values.searchsorted(values)
    is_kept = (counts >= _POOLED_ROWS) | bool(levels)
    pooled = np.full(len(values), np.nan)
    if n_slices := min(n_known // _POOLED_ROWS, len(drawn)):
        edges = np.arange(n_slices + 1) * n_known // n_slices
        sizes = np.diff(edges)
        means = np.add.reduceat(values[:n_known] / sizes.repeat(sizes), edges[:-1])
        pooled[:n_known] = means.repeat(sizes)
    pooled = np.where(is_kept, values, pooled)
    found = pooled[_evenly(weights[order], len(drawn))]
    found = found[drawn.argsort(kind="stable").argsort()]
    # The rows of the extreme outputs keep a level or a flag, however rare it is.
    for end in (0, -1):
        found[end] = drawn[end] if drawn[end] in values[is_kept] else found[end]
    return found


def _similar_blocks(points: Array, least: float) -> Array:
    """Halve some points again and again along their main axis. Return a block in each row."""
    blocks = np.arange(len(points))[None]
    while blocks.shape[1] >= 1.5 * least:
        own = points[blocks] - points[blocks].mean(axis=1, keepdims=True)
        along = np.take_along_axis(
            own, own.var(axis=1).argmax(axis=1)[:, None, None], 2
        )
        for _ in range(2):  # Steps of the power method.
            along = own @ (own.transpose(0, 2, 1) @ along)
            along /= abs(along).max(axis=1, keepdims=True) + 1e-300
        order = along[:, :, 0].round(4).argsort(axis=1, kind="stable")
        blocks = np.take_along_axis(blocks, order, 1).reshape(2 * len(blocks), -1)
    return blocks
