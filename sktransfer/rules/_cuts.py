"""The compiled part of the search: the best condition to add to a rule, on histograms.

A row's statistics are [c, w, w y_1, ..., w y_K]: its weight, its weighted targets, and
a score c that it brings to any rule that takes it. A set of rows is scored from their
sum, as c plus the log likelihood of its mean target. At a fixed mean that score is linear
in the statistics, so the best set of bins is quick to find. The two steps alternate.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.compile import Kernel, inlined
from .._runtime.typing import Array

# The first intervals to be scored have their ends at these shares of the weight.
_GRID = np.array([0.0, 0.02, 0.08, 0.2, 0.4, 0.6, 0.8, 0.92, 0.98, 2.0])
# A column's edges are refined if the grid gives this share of the best gain so far.
_PROMISING = 0.6
_MAX_ALTERNATIONS = 4
# An edge costs this many nats, times the logarithm of its column's number of bins.
_EDGE_COST = 0.5


class Scoring(NamedTuple):
    """How a set of rows is scored.

    Attributes
    ----------
    prior : ndarray of shape (K + 2,)
        Statistics that are added to every set's, which shrinks its mean.
    power : float
        Of the Tweedie likelihood: 0 for squared error, and 1 for counts and for classes.
    label_bonus : float
        What a row adds if its class is the set's most probable one.
    """

    prior: Array
    power: float
    label_bonus: float


@inlined
def _score(total: Array, scoring: Scoring, slopes: Array) -> float:
    """Return a set's score, and fill in its derivatives in the statistics."""
    prior, power, label_bonus = scoring
    weight, partition, top = total[1] + prior[1], 0.0, 2
    for k in range(2, len(total)):
        mean = (total[k] + prior[k]) / weight
        if power == 0:
            slopes[k] = mean
            partition += mean * mean / 2
        elif power == 1:
            slopes[k] = math.log(max(mean, 1e-12))
            partition += mean
        else:
            mean = max(mean, 1e-12)
            bent = mean ** (1 - power)
            slopes[k] = bent / (1 - power)
            partition += math.log(mean) if power == 2 else bent * mean / (2 - power)
        top = k if slopes[k] > slopes[top] else top
    slopes[0], slopes[1] = 1.0, -partition
    slopes[top] += label_bonus
    score = 0.0
    for k in range(len(total)):
        score += slopes[k] * (total[k] + prior[k])
    return score


@Kernel
def score_sets(totals: Array, scoring: Scoring, scores: Array, slopes: Array) -> None:
    """Fill in the score of each row of `totals`, and its derivatives."""
    for i in range(len(totals)):
        scores[i] = _score(totals[i], scoring, slopes[i])


@inlined
def _accumulate(stats: Array, rows: Array, groups: Array, totals: Array) -> None:
    # Unsigned indices need no test for a negative one, and a fixed width no inner loop.
    if stats.shape[1] <= 4:
        last = stats.shape[1] - 1
        for row in rows:
            i = np.uint64(row)
            group = np.uint64(groups[i])
            totals[group, 0] += stats[i, 0]
            totals[group, 1] += stats[i, 1]
            totals[group, 2] += stats[i, 2]
            if last == 3:
                totals[group, 3] += stats[i, 3]
    else:
        for row in rows:
            total, own = totals[groups[row]], stats[row]
            for k in range(len(own)):
                total[k] += own[k]


#: Adds some rows' statistics to their groups' totals.
accumulate = Kernel(_accumulate)


@inlined
def _score_split(total: Array, whole: Array, scoring: Scoring, work: Array) -> float:
    """Score a set, and also the rest of `whole` if that has weight. work[0] gets the slopes."""
    score = _score(total, scoring, work[0])
    if whole[1] > 0:
        for k in range(len(total)):
            work[2, k] = whole[k] - total[k]
        score += _score(work[2], scoring, work[1])
        for k in range(len(total)):
            work[0, k] -= work[1, k]
    return score


@inlined
def _best_run(gains: Array, size: int, edge_price: float, mask: Array) -> None:
    """Mark the run of bins with the greatest sum. An open end is free."""
    first, last, best = 0, -1, -edge_price
    start, running = 0, 0.0
    for b in range(size):
        if running < -edge_price:
            running, start = -edge_price, b
        running += gains[b]
        closed = running - (edge_price if b < size - 1 else 0.0)
        if closed > best:
            first, last, best = start, b, closed
    for b in range(size):
        mask[b] = first <= b <= last
    mask[size] = gains[size] > 0


@inlined
def _best_levels(gains: Array, sums: Array, price: float, mask: Array) -> None:
    """Mark the levels that gain more than naming them costs. The others go with most."""
    least = 0.0
    for _ in range(3):
        n_in, n_out = 0.5, 0.5
        for b in range(len(sums)):
            mask[b] = gains[b] > least
            n_in += sums[b, 1] > 0 and mask[b]
            n_out += sums[b, 1] > 0 and not mask[b]
        least = price * math.log(n_out / n_in)


@inlined
def _total_and_cost(sums: Array, mask: Array, is_category: bool, total: Array) -> float:
    """Sum the marked bins. Return the nats that name them, or infinity if they part no rows."""
    n_in, n_out, size = 0, 0, len(sums) - 1
    for k in range(len(total)):
        total[k] = 0.0
    for b in range(size + 1):
        if sums[b, 1] > 0 and mask[b]:
            n_in += 1
            for k in range(len(total)):
                total[k] += sums[b, k]
        elif sums[b, 1] > 0:
            n_out += 1
    if n_in == 0 or n_out == 0:
        return np.inf
    if is_category:  # The logarithm of the number of such sets.
        ways = math.lgamma(n_in + n_out + 1.0)
        return ways - math.lgamma(n_in + 1.0) - math.lgamma(n_out + 1.0)
    n_edges = 0
    for b in range(1, size):
        n_edges += mask[b] != mask[b - 1]
    return n_edges * _EDGE_COST * math.log(size)


@inlined
def _start_run(
    sums: Array, whole: Array, scoring: Scoring, work: Array, mask: Array
) -> float:
    """Mark the best interval on a coarse grid, or else the missing cells. Return its score."""
    size, total = len(sums) - 1, work[3]
    weight = 0.0
    for b in range(size):
        weight += sums[b, 1]
    ends, below = np.zeros(len(_GRID), np.int64), np.zeros((len(_GRID), len(total)))
    n_ends, step = 1, 1
    for b in range(size):
        for k in range(len(total)):
            below[n_ends, k] += sums[b, k]
        is_last = b == size - 1
        reached = below[n_ends, 1] + (0.0 if is_last else sums[b + 1, 1] / 2)
        if is_last or (reached > _GRID[step] * weight and below[n_ends, 1] > 0):
            ends[n_ends] = b + 1
            n_ends += 1
            while reached > _GRID[step] * weight:
                step += 1
            for k in range(0 if is_last else len(total)):
                below[n_ends, k] = below[n_ends - 1, k]
    first, last, best = 0, 0, -np.inf
    if sums[size, 1] > 0:
        best = _score_split(sums[size], whole, scoring, work)
    for i in range(n_ends):
        for j in range(i + 1, n_ends):
            for k in range(len(total)):
                total[k] = below[j, k] - below[i, k]
            if 0 < total[1] < (weight + sums[size, 1]) * (1 - 1e-9):
                score = _score_split(total, whole, scoring, work)
                if score > best + 1e-9:
                    first, last, best = ends[i], ends[j], score
    for b in range(size):
        mask[b] = first <= b < last
    mask[size] = first == last
    return best


@inlined
def _start_levels(
    sums: Array, everything: Array, start: int, mask: Array, work: Array
) -> None:
    """Mark the level that deviates most (start 0), or those that deviate like it (1).

    Starts 2 and 3 are their complements.
    """
    top, most, direction = 0, -1.0, work[3]
    for b in range(len(sums)):
        square = 0.0
        for k in range(2, len(direction)):
            square += (sums[b, k] - sums[b, 1] * everything[k] / everything[1]) ** 2
        if sums[b, 1] > 0 and square > most * sums[b, 1]:
            top, most = b, square / sums[b, 1]
    for k in range(2, len(direction)):
        direction[k] = sums[top, k] - sums[top, 1] * everything[k] / everything[1]
    for b in range(len(sums)):
        along = 0.0
        for k in range(2, len(direction)):
            deviation = sums[b, k] - sums[b, 1] * everything[k] / everything[1]
            along += deviation * direction[k]
        mask[b] = (along > 0 if start % 2 else b == top) != (start >= 2)


@Kernel
def best_condition(
    stats: Array,
    rows: Array,
    table: tuple[Array, Array, Array],
    columns: Array,
    scoring: Scoring,
    price: float,
    level_factor: float,
    sets: Array,
    best_mask: Array,
) -> tuple[int, float, float]:
    """Return the column, the score and the cost of the best condition on some rows.

    `table` has the codes, the numbers of bins and whether each column is a category.
    `price` and `level_factor` are a `Problem`'s. `sets` has three totals: of the `rows`;
    of the whole whose rest is scored too, or zeros; and of a set to start from on the
    first column, or zeros. `best_mask` gets the bins that pass.
    """
    codes, n_bins, categorical = table
    everything, whole, current = sets[0], sets[1], sets[2]
    width, most_bins = stats.shape[1], len(best_mask)
    histogram, work = np.empty((most_bins, width)), np.zeros((4, width))
    gains, mask = np.zeros(most_bins), np.zeros(most_bins, np.bool_)
    idle = _score_split(work[3], whole, scoring, work)
    idle = max(idle, _score_split(everything, whole, scoring, work))
    best_column, best, best_score, best_cost = -1, -np.inf, -np.inf, 0.0
    for j in columns:
        size, is_category = n_bins[j], categorical[j]
        sums = histogram[: size + 1]
        sums.fill(0.0)
        _accumulate(stats, rows, codes[j], sums)
        is_resumed = j == columns[0] and current[1] > 0
        for start in range(-1 if is_resumed else 0, 4 if is_category else 1):
            if start >= 0 and is_category:
                _start_levels(sums, everything, start, mask, work)
            elif start >= 0:
                rough = _start_run(sums, whole, scoring, work, mask)
                if best > idle and rough - idle < _PROMISING * (best - idle):
                    break
            before = -np.inf
            for step in range(_MAX_ALTERNATIONS):
                total, cost = current, np.inf
                if start >= 0 or step:
                    total = work[3]
                    cost = _total_and_cost(sums, mask, is_category, total)
                    cost *= level_factor if is_category else 1.0
                    if cost == np.inf:
                        break
                score = _score_split(total, whole, scoring, work)
                value = score - price * cost
                if value > best + 1e-9:
                    best_column, best, best_score, best_cost = j, value, score, cost
                    for b in range(size + 1):
                        best_mask[b] = mask[b]
                if step and value < before + 1e-9:
                    break
                before = value
                for b in range(size + 1):
                    gain = 0.0
                    for k in range(width):
                        gain += sums[b, k] * work[0, k]
                    gains[b] = gain
                if is_category:
                    _best_levels(gains, sums, price * level_factor, mask)
                else:
                    _best_run(gains, size, price * _EDGE_COST * math.log(size), mask)
    return best_column, best_score, best_cost
