"""What each level of a category, and each column's missing cell, does to the network.

A level adds an effect to each output, and multiplies each unit by a gate between 0 and 2.
These coefficients are filtered one by one, so a row costs the same however many levels
there are. A column's coefficients share a prior of mean 0, whose variance is learned:
a column that tells nothing, such as a row ID, is shrunk away.
"""

from collections import namedtuple
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ..._runtime.compile import inlined
from ..._runtime.scalar import sigmoid
from ..._runtime.storage import Record
from ..._runtime.typing import Array

#: The two kinds of coefficient.
EFFECT, GATE = 0, 1
# The prior variance of each kind at the start, and how much evidence that counts as.
_FIRST_VARIANCES = (0.3, 0.5)
_FIRST_EVIDENCE = 0.02
# The rows that the estimate of a prior variance reaches back.
_PRIOR_ROWS = 500


@dataclass
class Levels(Record, tag="stream_levels"):
    """The coefficients, as sums in which all zeros mean that a level is new.

    Attributes
    ----------
    starts : ndarray of shape (n_columns + 1,)
        Each column's first entry, for its missing cells. Its levels' entries follow.
    sums : ndarray of shape (n_entries, max_units + n_outputs, 2)
        For each gate and then each effect, its mean over its variance, and the precision
        that the rows have added to the prior's.
    spreads : ndarray of shape (n_columns, 2, 2)
        For each kind, running means of a coefficient's square and of the share of it that
        the rows determine. Their ratio is MacKay's estimate of the prior variance.
    """

    starts: Array
    sums: Array
    spreads: Array

    @classmethod
    def empty(cls, starts: Array, width: int) -> "Levels":
        """Return levels of which nothing is known."""
        spreads = np.zeros((len(starts) - 1, 2, 2))
        return cls(starts, np.zeros((starts[-1], width, 2)), spreads)

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        """The fields, as a kernel takes them."""
        return self.starts, self.sums, self.spreads

    def widened(self, counts: Array) -> "Levels":
        """Return a copy with room for this many levels in each column."""
        extra = np.maximum(1 + counts - np.diff(self.starts), 0)
        sums = np.insert(self.sums, self.starts[1:].repeat(extra), 0, axis=0)
        return Levels(self.starts + np.r_[0, extra.cumsum()], sums, self.spreads.copy())


LevelArrays = namedtuple("LevelArrays", [f.name for f in fields(Levels)])  # type: ignore[misc]


@inlined
def find_entries(levels: Levels, cells: Array, scales: Array, found: Array) -> int:
    """Put the column and the entry of each of a row's levels in `found`, and count them."""
    count = 0
    for j in range(len(cells)):
        is_missing = cells[j] != cells[j]
        if is_missing or scales[j] < 0:
            code = 0 if is_missing else 1 + int(cells[j])
            found[count, 0], found[count, 1] = j, levels.starts[j] + code
            count += 1
    return count


@inlined
def prior_precision(levels: Levels, column: int, kind: int) -> float:
    """Return one over the prior variance of a column's coefficients of one kind."""
    squares = levels.spreads[column, kind, 0] + _FIRST_EVIDENCE * _FIRST_VARIANCES[kind]
    return (levels.spreads[column, kind, 1] + _FIRST_EVIDENCE) / squares


@inlined
def posterior(levels: Levels, entry: int, k: int, prior: float) -> tuple[float, float]:
    """Return a coefficient's mean and variance, given the prior's precision."""
    variance = 1 / (levels.sums[entry, k, 1] + prior)
    return levels.sums[entry, k, 0] * variance, variance


@inlined
def observe(
    levels: Levels, found: Array, kind: int, n_units: int, steps: tuple[Array, ...]
) -> None:
    """Filter the gates or the effects of a row's levels, given pulls, shrinks and drifts.

    With v an effect's variance, its mean gains v pull and v loses v^2 shrink. For a gate
    these are scaled by the derivative of its logarithm.
    """
    pulls, shrinks, drifts = steps
    start, stop = (0, n_units) if kind == GATE else (n_units, len(pulls))
    for i in range(len(found)):
        column, entry = found[i, 0], found[i, 1]
        prior = prior_precision(levels, column, kind)
        squares, shares, count = 0.0, 0.0, 0
        for k in range(start, stop):
            if shrinks[k] == 0:
                continue
            mean, variance = posterior(levels, entry, k, prior)
            slope = sigmoid(-mean) if kind == GATE else 1.0
            mean += variance * slope * pulls[k]
            variance *= max(1 - variance * slope * slope * shrinks[k], 1e-6)
            variance = min(variance + drifts[k], 1 / prior)
            levels.sums[entry, k, 0] = mean / variance
            levels.sums[entry, k, 1] = max(1 / variance - prior, 0.0)
            squares += mean * mean
            shares += 1 - variance * prior
            count += 1
        for which in range(2 if count else 0):
            latest = (shares if which else squares) / count
            before = levels.spreads[column, kind, which]
            levels.spreads[column, kind, which] += (latest - before) / _PRIOR_ROWS
