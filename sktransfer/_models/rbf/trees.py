"""The loops that cut one tree of boxes, and that give those their values."""

import numpy as np

from ..._runtime.compile import Kernel, inlined
from ..._runtime.scalar import ZERO
from ..._runtime.typing import Array
from ..._tables.folds import MIN_OBSERVATIONS

# No box has more edges.
_MAX_DEPTH = 8
# The columns of the table in which `cut_tree` describes each box while it works.
_START, _END, _DEPTH, _SLOT, _FEATURE, _BIN, _DIRECTION = range(7)
# An unsigned index needs no test for a negative one.
_ONE, _TWO = np.uint64(1), np.uint64(2)


@inlined
def _best_edge(
    sums: Array, starts: Array, signs: Array, is_open: Array, limits: Array
) -> tuple[float, int, int, int]:
    """Return the best edge's gain, its feature, the last bin below it, and its direction.

    `sums` has a box's curvature and gradients in each bin. A feature's first bin is for
    missing cells, which may go with either side.
    """
    penalty, least, n_stats = limits[0], limits[1], sums.shape[1]
    whole = g1 = g2 = g3 = ZERO
    for place in range(starts[0], starts[1]):
        whole, g1 = whole + sums[place, 0], g1 + sums[place, 1]
        if n_stats > 2:
            g2, g3 = g2 + sums[place, 2], g3 + sums[place, 3]
    g1, g2, g3 = g1 / whole, g2 / whole, g3 / whole
    best_gain, best_feature, best_bin, direction = ZERO, 0, 0, 0
    for j in range(len(starts) - 1):
        has_missing = sums[starts[j], 0] > limits[2]
        for skipped in range((1 + has_missing) * is_open[j]):
            own = sums[starts[j] + skipped : starts[j + 1] - 1]
            # The lower side's curvature, and its gradients about the box's mean.
            low = d1 = d2 = d3 = ZERO
            for place in range(len(own)):
                h = own[place, 0]
                low, d1 = low + h, d1 + (own[place, 1] - h * g1)
                squares = d1 * d1
                if n_stats > 2:
                    d2 = d2 + (own[place, 2] - h * g2)
                    d3 = d3 + (own[place, 3] - h * g3)
                    squares += d2 * d2 + d3 * d3
                sizes = (low + penalty) * (whole - low + penalty)
                if squares > best_gain * sizes:
                    if (
                        min(low, whole - low) < least
                        or h <= limits[2]
                        or signs[j] * d1 < 0
                    ):
                        continue
                    best_gain = squares / sizes
                    best_feature = j
                    best_bin = place + skipped
                    goes_up = skipped if has_missing else low + low < whole
                    direction = -1 if goes_up else 1
    return best_gain * (whole + penalty + penalty), best_feature, best_bin, direction


@Kernel
def cut_tree(
    stats: Array,
    table: tuple,
    rows: Array,
    chosen: tuple,
    limits: Array,
    work: tuple,
    links: Array,
    edges: Array,
) -> int:
    """Cut the box that gains most, again and again, and return the number of boxes.

    Parameters
    ----------
    stats : ndarray of shape (n_rows, 2 or 4)
        Each row's curvature, and one or three gradients.
    table : tuple
        The rows' bins, and the threshold above each bin of each feature.
    rows : ndarray
        Those that the tree sees. They are reordered, so that each box has a span.
    chosen : tuple
        The features that it sees, where their bins start in a histogram, their monotonic
        signs, and whether they are in each set of features that may interact.
    limits : ndarray
        The penalty, a box's least curvature, a bin's least, and whether any two sets of
        features may interact.
    work : tuple
        Room for a histogram per uncut box, for a table of the boxes, for their gains, for
        the sets that are open to them, and for some rows.
    links, edges : ndarray
        Filled in as `BoostedBoxes` describes them. Their length limits the tree.
    """
    (bins, thresholds), (features, starts, signs, together) = table, chosen
    sums, boxes, gains, open_sets, spare = work
    is_open, n_stats = np.empty(len(features), np.bool_), stats.shape[1]
    boxes[0, _START] = 0
    boxes[0, _END] = len(rows)
    boxes[0, _DEPTH] = 0
    boxes[0, _SLOT] = 0
    for k in range(together.shape[1]):
        open_sets[0, k] = True
    n_boxes, n_new, smaller, larger = 1, 1, 0, -1
    while True:
        if n_new:  # The larger part's histogram is its box's less the smaller part's.
            own, n_sums = sums[boxes[smaller, _SLOT]], starts[-1] * n_stats
            flat, rest = own.reshape(-1), sums[boxes[max(larger, 0), _SLOT]].reshape(-1)
            for k in range(n_sums):
                flat[k] = ZERO
            span = rows[boxes[smaller, _START] : boxes[smaller, _END]]
            for i in range(len(span)):
                row = span[i]
                h = stats[row, 0]
                g1 = stats[row, 1]
                g2 = stats[row, -2]
                g3 = stats[row, -1]
                for j in range(len(features) * (n_stats == 2)):
                    first = _TWO * (starts[j] + bins[row, features[j]])
                    flat[first] += h
                    flat[first + _ONE] += g1
                for j in range(len(features) * (n_stats > 2)):
                    place = starts[j] + bins[row, features[j]]
                    own[place, 0] += h
                    own[place, 1] += g1
                    own[place, 2] += g2
                    own[place, 3] += g3
            for k in range(n_sums * (larger >= 0)):
                rest[k] -= flat[k]
        for box in range(n_boxes - n_new, n_boxes):
            links[box, 0], links[box, 1], edges[box, 0], edges[box, 1] = 0, box, 0, 0
            size = boxes[box, _END] - boxes[box, _START]
            can_cut = (
                boxes[box, _DEPTH] < _MAX_DEPTH
                and size >= 2 * MIN_OBSERVATIONS
                and n_boxes + 2 <= len(links)
            )
            for j in range(len(features)):
                is_open[j] = False
                for k in range(together.shape[1] * can_cut):
                    is_open[j] |= open_sets[box, k] and together[j, k]
            found = _best_edge(sums[boxes[box, _SLOT]], starts, signs, is_open, limits)
            (
                gains[box],
                boxes[box, _FEATURE],
                boxes[box, _BIN],
                boxes[box, _DIRECTION],
            ) = found

        box = 0
        for other in range(n_boxes):
            box = other if gains[other] > gains[box] else box
        if gains[box] <= 0 or n_boxes + 2 > len(links):
            return n_boxes
        start, end, j = boxes[box, _START], boxes[box, _END], boxes[box, _FEATURE]
        last, direction, feature = boxes[box, _BIN], boxes[box, _DIRECTION], features[j]
        middle, n_past = start, 0
        for i in range(start, end):
            row = rows[i]
            place = bins[row, feature]
            is_past = (place > 0) & ((place > last) == (direction > 0))
            rows[middle], spare[n_past] = row, row
            middle, n_past = middle + (not is_past), n_past + is_past
        for i in range(n_past):
            rows[middle + i] = spare[i]
        gains[box], n_new = ZERO, 0
        if min(middle - start, n_past) < MIN_OBSERVATIONS:
            continue
        links[box, 0], links[box, 1] = feature, n_boxes
        edges[box, 0], edges[box, 1] = direction, direction * thresholds[feature, last]
        smaller = n_boxes + (n_past < middle - start)
        larger = 2 * n_boxes + 1 - smaller
        boxes[n_boxes, _START], boxes[n_boxes, _END] = start, middle
        boxes[n_boxes + 1, _START], boxes[n_boxes + 1, _END] = middle, end
        boxes[smaller, _SLOT], boxes[larger, _SLOT] = (
            (n_boxes + 1) // 2,
            boxes[box, _SLOT],
        )
        if limits[3] and n_boxes == 1:  # The first edge's set may then join any other.
            own_set = together[j].argmax()
            for other in range(len(features)):
                is_joined = together[other, own_set]
                for k in range(together.shape[1]):
                    together[other, k] |= is_joined
        for part in range(n_boxes, n_boxes + 2):
            boxes[part, _DEPTH] = boxes[box, _DEPTH] + 1
            for k in range(together.shape[1]):
                open_sets[part, k] = open_sets[box, k] and together[j, k]
        n_boxes, n_new = n_boxes + 2, 2


@Kernel
def set_values(
    gradient: Array,
    curvature: Array,
    boxes: Array,
    links: Array,
    edges: Array,
    signs: Array,
    constants: Array,
    work: Array,
    values: Array,
    raw: Array,
) -> None:
    """Give a tree's boxes their values, and add those to the rows' `raw` outputs.

    A box's value is a Newton step that the penalty pulls towards the value of the box
    around it. `signs` are the features' monotonic signs, and `constants` the penalty, the
    longest step and the learning rate. `work` has room for four numbers a box.
    """
    penalty, longest, rate = constants[0], constants[1], constants[2]
    slopes, bends, lows, highs = work[0], work[1], work[2], work[3]
    for k in range(raw.shape[1]):
        for box in range(len(links)):
            slopes[box] = bends[box] = 0
        for row in range(len(boxes)):
            slopes[boxes[row]] += gradient[row, k]
            bends[boxes[row]] += curvature[row, k]
        for box in range(len(links) - 1, -1, -1):
            if edges[box, 0]:
                slopes[box] = slopes[links[box, 1]] + slopes[links[box, 1] + 1]
                bends[box] = bends[links[box, 1]] + bends[links[box, 1] + 1]
        values[0, k] = min(max(-slopes[0] / (bends[0] + penalty), -longest), longest)
        lows[0], highs[0] = -longest, longest
        for box in range(len(links)):
            first = np.int64(links[box, 1])
            for part in range(first, first + 2 * (edges[box, 0] != 0)):
                value = (penalty * values[box, k] - slopes[part]) / (
                    bends[part] + penalty
                )
                values[part, k] = min(max(value, lows[box]), highs[box])
                lows[part], highs[part] = lows[box], highs[box]
            sign = signs[links[box, 0]] * edges[box, 0]
            if sign != 0:
                # All the boxes on one side stay below all those on the other.
                lower, upper = first + (sign < 0), first + (sign > 0)
                if values[lower, k] > values[upper, k]:
                    values[lower, k] = values[upper, k] = values[box, k]
                highs[lower] = lows[upper] = (values[lower, k] + values[upper, k]) / 2
            values[box, k] *= rate
        for row in range(len(boxes)):
            raw[row, k] += values[boxes[row], k]
