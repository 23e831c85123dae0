"""The compiled part of the search: the best condition to add to a rule, on histograms.

A row's statistics are [c, n, w, w y_1, ..., w y_K]: a score c that it brings to any rule
that takes it, its number of observations, its weight and its weighted targets. A set of rows is
scored from their sum, as c plus the log likelihood of its mean target.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.compile import Kernel, inlined
from .._runtime.typing import Array

#: The positions of the statistics. The targets' sums begin at `SUMS`.
OFFSET, COUNT, WEIGHT, SUMS = range(4)
#: What a column's conditions can be: any run of bins, a run with an open end, or any set.
INTERVAL, ONE_SIDED, LEVELS = range(3)
#: A rule, or a tally, has at least this many observations, so that it tells of no single one.
MIN_ROWS = 3
#: The search cuts a number into at most this many bins.
N_BINS = 64
# The sweeps over runs of bins. The last two move one end of the best run so far.
_SINGLES, _PREFIXES, _SUFFIXES, _UPPER_END, _LOWER_END = range(5)


class Scoring(NamedTuple):
    """How a set of rows is scored.

    Attributes
    ----------
    prior : ndarray of shape (n_statistics,)
        Statistics that are added to every set's, which shrinks its mean.
    power : float
        Of the Tweedie likelihood: 0 for squared error, and 1 for counts and for classes.
    label_bonus : float
        What a row adds if its class is the set's most probable one.
    """

    prior: Array
    power: float
    label_bonus: float = 0.0


@Kernel
def score_sets(totals: Array, scoring: Scoring, scores: Array, slopes: Array) -> None:
    """Fill in the scores of the first rows of `totals`, and their derivatives."""
    prior, power, label_bonus = scoring
    for i in range(len(scores)):
        weight, partition, top = totals[i, WEIGHT] + prior[WEIGHT], 0.0, SUMS
        for k in range(SUMS, len(prior)):
            mean = (totals[i, k] + prior[k]) / weight
            if power == 0:
                slopes[i, k] = mean
                partition += mean * mean / 2
            elif power == 1:
                slopes[i, k] = math.log(max(mean, 1e-12))
                partition += mean
            else:
                mean = max(mean, 1e-12)
                bent = mean ** (1 - power)
                slopes[i, k] = bent / (1 - power)
                partition += math.log(mean) if power == 2 else bent * mean / (2 - power)
            top = k if slopes[i, k] > slopes[i, top] else top
        slopes[i, top] += label_bonus
        slopes[i, OFFSET], slopes[i, COUNT], slopes[i, WEIGHT] = 1.0, 0.0, -partition
        score = 0.0
        for k in range(len(prior)):
            score += slopes[i, k] * (totals[i, k] + prior[k])
        scores[i] = score


@Kernel
def accumulate(stats: Array, rows: Array, groups: Array, totals: Array) -> None:
    """Add some rows' statistics to their groups' totals."""
    width = stats.shape[1]
    for row in rows:
        i = np.uint64(row)  # An unsigned index needs no test for a negative one.
        group = np.uint64(groups[i])
        for k in range(4):  # The compiler unrolls a loop of fixed length.
            totals[group, k] += stats[i, k]
        if width == 5:
            totals[group, 4] += stats[i, 4]
        elif width > 5:
            for k in range(4, width):
                totals[group, k] += stats[i, k]


_score_sets, _accumulate = score_sets.loop, accumulate.loop


@inlined
def _sort_by(keys: Array, order: Array, size: int) -> None:
    """Sort the start of `order` by falling key. Shell's sort compiles faster than argsort."""
    gap = size // 2
    while gap:
        for i in range(gap, size):
            moved, j = order[i], i
            while j >= gap and keys[order[j - gap]] < keys[moved]:
                order[j] = order[j - gap]
                j -= gap
            order[j] = moved
        gap = 1 if gap == 2 else gap * 5 // 11


@Kernel
def best_condition(
    stats: Array,
    rows: Array,
    table: tuple[Array, Array, Array],
    columns: Array,
    penalties: tuple[Array, float, float],
    scoring: Scoring,
    whole: Array,
    best_mask: Array,
    work: tuple[Array, Array, Array],
) -> tuple[int, float]:
    """Return the column of the best condition on some rows, or -1, and its penalty.

    `table` has the codes, and each column's number of bins and kind. `penalties` are those
    of each column, and per nat of naming an edge or a set of levels. The rest of `whole`
    is scored too, if that has weight. `best_mask` holds the bins to start from on the first
    column, if any, and gets those that pass. `work` is from `scratch`.

    Each sweep scores a family of runs of bins. Levels are first sorted by what they would
    add to the best set so far, at that set's mean.
    """
    (codes, n_bins, kinds), (by_column, edge_strength, level_strength) = (
        table,
        penalties,
    )
    sums, below, sets, slopes = work[0][0], work[0][1], work[0][2], work[0][3]
    scores, gains = work[1][0][:2], work[1][1]
    order, filled, mask = work[2][0], work[2][1], work[2][2]
    width, best_column, best, best_penalty = len(whole), -1, -np.inf, 0.0
    scores = scores[: 2 if whole[WEIGHT] > 0 else 1]
    for j in columns:
        size, is_set = n_bins[j], kinds[j] == LEVELS
        first, last, own_best, own_penalty = 0, 0, -np.inf, 0.0
        for b in range(size + 1):
            order[b], mask[b] = b, j == columns[0] and best_mask[b]
            if mask[b] and b < size:
                first, last = first if last else b, b + 1
            for k in range(width):
                sums[b, k] = 0.0
        _accumulate(stats, rows, codes[j], sums)
        # Missing cells are a level like any other, but lie beside a number's bins.
        n_missing = 1 if is_set or not sums[size, WEIGHT] else 2
        length, is_resumed = size + is_set, last > 0
        edge_penalty = edge_strength * math.log(min(max(size, 1), N_BINS))
        for step in range(7 if is_set else 6):
            sweep = step if step < 5 else _UPPER_END
            if is_set and step:
                sweep = _PREFIXES if step % 2 else _SUFFIXES
            if kinds[j] == ONE_SIDED and sweep not in (_PREFIXES, _SUFFIXES):
                continue
            if is_resumed and sweep == _SINGLES:
                sweep = sweep if is_set else _LOWER_END
            if is_set and step % 2:
                for k in range(width):
                    total = 0.0
                    for b in range(length):
                        total += sums[b, k] * mask[b]
                    sets[0, k], sets[1, k] = total, whole[k] - total
                _score_sets(sets, scoring, scores, slopes)
                for b in range(length):
                    gain = 0.0
                    for k in range(width):
                        rest = slopes[1, k] if len(scores) == 2 else 0.0
                        gain += sums[b, k] * (slopes[0, k] - rest)
                    # A single level has an extreme mean, at which only the order is of use.
                    is_rough = step == 1 and not is_resumed
                    gains[b] = gain / (sums[b, WEIGHT] + 1e-9) if is_rough else gain
                _sort_by(gains, order, length)
            for b in range(length if is_set or step < 2 else 0):
                filled[b + 1] = filled[b] + (sums[order[b], WEIGHT] > 0)
                for k in range(width):
                    below[b + 1, k] = below[b, k] + sums[order[b], k]
            everyone = below[length, COUNT] + (0.0 if is_set else sums[size, COUNT])
            start, stop, found = first, last, -1
            for i in range((length + 1) * n_missing):
                end, missing = i // n_missing, i % n_missing
                low, high = end, length if sweep == _SUFFIXES else stop
                if sweep == _SINGLES:
                    high = min(end + 1, length)
                elif sweep in (_PREFIXES, _UPPER_END):
                    low, high = 0 if sweep == _PREFIXES else start, end
                if low > high or (is_set and sweep == _SINGLES and is_resumed):
                    continue
                for k in range(width):
                    total = below[high, k] - below[low, k] + missing * sums[size, k]
                    sets[0, k], sets[1, k] = total, whole[k] - total
                count = sets[0, COUNT]
                if not MIN_ROWS <= count < everyone or 0 < sets[1, COUNT] < MIN_ROWS:
                    continue
                penalty = edge_penalty * ((low > 0) + (high < length)) * (low < high)
                if is_set:  # The logarithm of the number of sets of so many levels.
                    n_in, n_all = filled[high] - filled[low], filled[length]
                    ways = math.lgamma(n_all + 1.0) - math.lgamma(n_in + 1.0)
                    penalty = level_strength * (ways - math.lgamma(n_all - n_in + 1.0))
                _score_sets(sets, scoring, scores, slopes)
                value = scores[0] + scores[-1] * (len(scores) - 1) - penalty
                if value > own_best + 1e-9:
                    own_best, own_penalty = value, penalty
                    first, last, found = low, high, missing
            if found >= 0:
                mask[size] = found
                is_most = 2 * (filled[last] - filled[first]) > filled[length]
                for b in range(length):
                    is_absent = is_set and not sums[order[b], WEIGHT]
                    mask[order[b]] = is_most if is_absent else first <= b < last
        if own_best - by_column[j] > best + 1e-9:
            best_column, best, best_penalty = j, own_best - by_column[j], own_penalty
            for b in range(size + 1):
                best_mask[b] = mask[b] > 0
    return best_column, best_penalty


def scratch(most_bins: int, width: int) -> tuple[Array, Array, Array]:
    """Return the arrays that `best_condition` works in. Allocating there is slow to compile."""
    size = most_bins + 2
    return np.zeros((4, size, width)), np.zeros((2, size)), np.zeros((3, size), int)
