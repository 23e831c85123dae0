"""Placing a rule's edges soft, and steepening them only as far as the rows demand.

A hard cut follows the few rows next to it, and so varies much between samples. Here a rule
is a biradial unit on its columns' normal scores: each edge is a sigmoid, to which a row
belongs in part, so that all the rows nearby have a say in where it lies.
"""

import numpy as np
from scipy.special import expit, ndtri

from ._bins import Box, Cut
from ._cuts import COUNT, LEVELS
from ._problem import Fit, Slot, totals_by

#: The slopes that an edge is trained at, in turn, before the hard cut.
SLOPES = (2.5, 5.0, 10.0, 20.0)
# A steeper edge moves the centre only if that gains this many standard errors.
_STANDARD_ERRORS = 1.5
# A cut is not moved past just so few rows, which would only put them on the wrong side.
_FEW_ROWS = 4
# A centre stays within this distance of the hard cut, in normal scores.
_REACH = 1.0
# Values whose normal scores differ by less than this are trained on as one.
_RESOLUTION = 0.02
# A column with fewer values keeps its cuts, which are between values that many rows have.
_MIN_VALUES = 12


def _soft_cut(slot: Slot, rest: Box, cut: Cut, edge: int) -> Cut:
    """Return a cut with its edge after the bin `edge` moved. `rest` has the rule's others."""
    bins, mask = slot.problem.bins, cut.mask.copy()
    counts, side = slot.problem.counts(cut.column)[:-1], 1 if mask[edge + 1] else -1
    scores = ndtri((counts.cumsum() - counts / 2) / counts.sum())
    cells = np.round(scores / _RESOLUTION)
    is_new = (np.diff(cells) > 0) | (np.arange(len(cells) - 1) == edge)
    cells = np.append(0, is_new).cumsum()
    positions = np.bincount(cells, scores) / np.bincount(cells)
    centers, hard = (positions[1:] + positions[:-1]) / 2, cells[edge]

    # The rows that this edge decides, and those that the rule takes in any case.
    mask[slice(edge + 1) if side > 0 else slice(edge + 1, -1)] = True
    codes, taken = bins.codes[cut.column], rest.covered & slot.reached
    taken &= mask.take(codes)
    rows = np.flatnonzero(taken & (codes < len(scores)))
    groups = np.append(cells, 0).astype(np.uint16).take(codes)
    totals = totals_by(slot.stats, rows, groups, len(positions))
    always = np.dot(taken, slot.stats) - totals.sum(axis=0)

    # What each row gains by being inside the rule, and the noise in that on either side.
    is_inside = side * (positions - centers[hard]) > 0
    gains = slot.stats[rows] @ slot.slopes(always + is_inside @ totals)
    inside = is_inside[groups[rows]]
    sides = gains[inside], gains[~inside]
    noise = sum(own.var() * len(own) for own in sides if len(own))
    sizes = np.bincount(groups[rows], minlength=len(positions)) / max(len(rows), 1)

    near = np.flatnonzero(abs(centers - centers[hard]) < _REACH)
    distances, best = side * (positions - centers[near, None]), None
    for slope in (*SLOPES, 1e9):
        shares = expit(slope * distances)
        values = slot.scores(always + shares @ totals).round(7)
        k = int(values.argmax()) if slope in SLOPES else int(near.searchsorted(hard))
        best = k if best is None else best
        error = np.sqrt(noise * sizes @ (shares[k] - shares[best]) ** 2)
        best = k if values[k] - values[best] > _STANDARD_ERRORS * error else best
    if abs(shares[best] - shares[k]) @ totals[:, COUNT] <= _FEW_ROWS:
        return cut
    mask[:-1] &= side * (positions[cells] - centers[near[best]]) > 0
    return bins.cut(cut.column, mask, cut.penalty)


def steepened(fit: Fit) -> Fit:
    """Return the rules with each edge trained soft and then steepened, one at a time."""
    bins = fit.problem.bins
    is_fine = (bins.kinds != LEVELS) & (bins.n_bins >= _MIN_VALUES)
    for k, box in enumerate(fit.boxes):
        slot = fit.slot(k)
        for cut in (cut for cut in box.cuts if is_fine[cut.column]):
            rest = box.minus(cut)
            for end in (0, 1):
                edges = np.flatnonzero(np.diff(cut.mask[:-1]))[end:]
                cut = _soft_cut(slot, rest, cut, edges[0]) if len(edges) else cut
            box = rest.plus(cut)
        if box.key != fit.boxes[k].key:
            moved = fit.edited(k, k + 1, box)
            # A sum's slot only approximates the likelihood, and badly near certainty.
            foreseen = np.subtract(*slot.values([fit.boxes[k], box]))
            loss = fit.likelihood - moved.likelihood
            is_close = loss < 2 * foreseen + fit.problem.dispersion
            if is_close and moved.size <= fit.size and not moved.violations:
                fit = moved
    return fit
