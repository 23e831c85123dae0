"""Totals of the training rows, and the rates and confidence intervals that they give."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from .._runtime.typing import Array
from .._tables.sample import Sample, refine_groups
from ._cuts import MIN_ROWS
from ._format import Content, Tally

# The upper end of a 95% confidence interval, as a quantile, and that of a normal variable.
_UPPER, _Z = 0.975, 1.959964


@dataclass
class Counts:
    """The training rows of each rule, and last of the default; in a sum that has all rows.

    Attributes
    ----------
    rows, weights, squared_weights : ndarray of shape (n_rules + 1,)
    sums, squares : ndarray of shape (n_rules + 1, n_classes or n_outputs)
        All as in a `Tally`, and NaN where an old document lacks them.
    agreeing : float
        In a classifier's list, the weight of the rows whose label is the network's.
    overall : ndarray of shape (n_classes or n_outputs,)
        Each class's share, or each output's mean, among all the rows.
    """

    rows: Array
    weights: Array
    squared_weights: Array
    sums: Array
    squares: Array
    agreeing: float
    overall: Array

    @classmethod
    @np.errstate(over="ignore")
    def of(cls, content: Content) -> "Counts":
        """Add up the tallies."""
        tallies, width = content.tallies, len(content.tallies[0].sums)
        rules = [(tally.hits + "1").index("1") for tally in tallies]

        def by_rule(values: list[Any]) -> Array:
            totals = np.zeros((len(content.premises) + 1, np.size(values[0])))
            np.add.at(totals, rules, np.array(values, float).reshape(len(rules), -1))
            return totals

        rows, weights, squared_weights = by_rule([tally[1:4] for tally in tallies]).T
        sums = by_rule([tally.sums for tally in tallies])
        squares = by_rule(
            [
                (t.squares or np.full(width, np.nan))
                + t.weight * (np.divide(t.sums, t.weight) - sums[k] / weights[k]) ** 2
                for k, t in zip(rules, tallies, strict=True)
            ]
        )
        taught = by_rule([tally.taught for tally in tallies])
        agreeing = sum(
            own[label] for own, label in zip(taught, content.labels, strict=False)
        )
        everyone = slice(0 if content.form == "list" else -1, None)
        overall = sums[everyone].sum(axis=0) / weights[everyone].sum()
        return cls(rows, weights, squared_weights, sums, squares, agreeing, overall)

    @property
    def rare_class(self) -> int:
        """Of two classes, the one whose rate is reported: the rarer, or else the second."""
        return int(self.overall[1] <= self.overall[0] + 1e-9)

    @property
    @np.errstate(all="ignore")
    def rates(self) -> Array:
        """Each class's share, or each output's mean. NaN for a rule without rows."""
        return self.sums / self.weights[:, None]

    @np.errstate(all="ignore")
    def intervals(self, has_classes: bool) -> Array:
        """Return the lower and upper ends of the rates' 95% confidence intervals."""
        n, rates = (self.weights**2 / self.squared_weights)[:, None], self.rates
        if has_classes:  # Wilson's interval.
            spread = _Z * np.sqrt(n * rates * (1 - rates) + _Z**2 / 4)
            ends = n * rates + _Z**2 / 2 + np.array([-spread, spread])
            return (ends / (n + _Z**2)).clip(0, 1)
        errors = np.sqrt(self.squares / self.weights[:, None] / (n - 1))
        return rates + stdtrit(n - 1, _UPPER) * np.array([-errors, errors])


def _merged_cells(hits: Array, y: Array, observations: Array) -> tuple[Array, Array]:
    """Group a list's rows by the rules that hold, and merge the groups that are too small.

    Return each row's group, and a row that has each group's commonest pattern. Groups that
    share their first rules are merged, and never those that different rules decide.
    """
    cells = refine_groups(np.zeros(len(y), np.int64), np.packbits(hits, axis=0))
    firsts, sizes = np.unique(cells, return_index=True, return_counts=True)[1:]
    deciding = hits[:, firsts].argmax(axis=0)
    # A sum of one amount and many zeros would be that amount.
    counts = np.array(
        [np.bincount(cells, observations * v) for v in (1, *(y.T != 0))]
    ).T
    groups, members = np.empty(len(firsts), int), list[list[int]]()
    for rule in np.unique(deciding):
        start, total = len(members), np.zeros(counts.shape[1])
        for cell in np.flatnonzero(deciding == rule).tolist():
            if not total.any():
                members.append([])
            members[-1].append(cell)
            total += counts[cell]
            if total[0] and (total[total > 0] >= MIN_ROWS).all():
                total[:] = 0
        if total.any() and len(members) > start + 1:
            leftover = members.pop()
            members[-1] += leftover
    for group, own in enumerate(members):
        groups[own] = group
    return groups[cells], firsts[[own[sizes[own].argmax()] for own in members]]


@np.errstate(over="ignore")
def tally_rows(
    content: Content,
    hits: Array,
    y: Array,
    taught: Array,
    weights: Array,
    sample: Sample,
    observations: Array,
) -> list[Tally]:
    """Return the tallies of the training rows.

    `y` has indices of classes, or a column per output, and `taught` the network's labels.
    `observations` has a count for each row of the sample.
    """
    observations = np.bincount(sample.rows, observations, len(y))
    # A weight that counts many observations is not as uncertain as one heavy observation.
    own = weights.copy()
    own[sample.rows] = np.minimum(weights[sample.rows], sample.weights * sample.unit)

    def tally(marks: Array, rows: Array) -> Tally:
        shares, n_classes = weights[rows], len(content.classes)
        sums = (
            np.bincount(y[rows], shares, n_classes) if n_classes else shares @ y[rows]
        )
        squares = [] if n_classes else shares @ (y[rows] - sums / shares.sum()) ** 2
        labels: Any = (
            np.bincount(taught[rows], shares, n_classes) if content.labels else []
        )
        totals = len(rows), float(shares.sum()), float(shares @ own[rows])
        lists = (np.nan_to_num(v).tolist() for v in (sums, squares, labels))
        return Tally("".join("01"[hit] for hit in marks[:-1].tolist()), *totals, *lists)

    rows = np.flatnonzero(weights)
    if content.form == "sum":
        pairs = zip(np.eye(len(hits), dtype=bool), hits[:, rows], strict=True)
        return [tally(marks, rows[holds]) for marks, holds in pairs if holds.any()]
    amounts = np.empty((len(rows), 0)) if content.classes else y[rows]
    groups, typical = _merged_cells(hits[:, rows], amounts, observations[rows])
    parts = np.split(rows[groups.argsort(kind="stable")], np.bincount(groups).cumsum())
    return [
        tally(hits[:, i], part) for i, part in zip(rows[typical], parts, strict=False)
    ]
