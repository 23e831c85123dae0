"""The best decision list of each size, by adding, pruning and moving edges.

A list is a sequence of boxes, and its last box, with no condition, is the default.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from .._runtime.typing import Array
from ._bins import Bins, Box

DecisionList: TypeAlias = list[Box]

# The most conditions that a rule starts with.
_MAX_START = 5
_MAX_WINDOWS = 10
# A list grows this far past the wanted size before it is pruned back.
_OVERSHOOT = 1.5
# It does so this many times, from each of this many classes as the default.
_N_CYCLES, _N_DEFAULTS = 2, 2
# The new rules, of each origin, whose edges are moved before one is chosen.
_N_FINALISTS = 3
# What a bound costs, in rows, so that an interval is closed only for a reason.
_EDGE_COST = 0.3
# And what a rule costs, so that of two lists as good the shorter wins.
_RULE_COST = 0.5
_TOLERANCE = 1e-6


def size(rules: DecisionList) -> int:
    """Return the number of conditions."""
    return sum(len(box.masks) for box in rules)


def deciders(rules: DecisionList) -> Array:
    """Return each row's deciding rule."""
    deciding = np.full(len(rules[0].covered), len(rules) - 1)
    for k in reversed(range(len(rules) - 1)):
        np.putmask(deciding, rules[k].covered, k)
    return deciding


@dataclass
class Search:
    """Maximises the summed value of the predictions.

    Attributes
    ----------
    bins : Bins
    values : ndarray of shape (n_classes, n_rows)
        What predicting each class for each row is worth. A typical row adds up to 1.
    """

    bins: Bins
    values: Array

    def earned(self, rules: DecisionList) -> Array:
        """Return the value of each row's prediction."""
        earned = self.values[rules[-1].label].copy()
        for box in reversed(rules[:-1]):
            np.putmask(earned, box.covered, self.values[box.label])
        return earned

    def score(self, rules: DecisionList) -> float:
        """Return the summed value."""
        return float(self.earned(rules).sum())

    def _gains(self, before: DecisionList, label: int, after: DecisionList) -> Array:
        """Return what each row gains if a rule between two parts of a list takes it."""
        gains = self.values[label] - self.earned(after)
        for box in before:
            gains *= ~box.covered
        return gains

    def shorten(self, box: Box) -> Iterator[Box]:
        """Yield ever shorter versions of a steepened unit's box."""
        own = self.values[box.label]
        others = self.values.sum(axis=0) - own
        # Between one against the rest, and weighing the two sides equally.
        gains = own - others * min(1, own.sum() / (others.sum() + _TOLERANCE)) ** 0.5
        fails = {j: ~self.bins.passes(j, mask) for j, mask in box.masks.items()}
        columns = sorted(fails, key=lambda j: np.dot(fails[j], gains))[:_MAX_WINDOWS]
        while columns:
            if len(columns) <= _MAX_START:
                short = self.bins.box(box.label, {j: box.masks[j] for j in columns})
                yield self._move_edges(short, gains)
            alone = gains * (np.sum([fails[j] for j in columns], axis=0) == 1)
            columns.remove(max(columns, key=lambda j: np.dot(fails[j], alone)))

    def _move_edges(self, box: Box, gains: Array, *, swap: bool = False) -> Box:
        """Move each condition to its best cut; with `swap`, on any column."""
        for column in list(box.masks):
            rest = self.bins.without(box, column)
            box = self.bins.tighten(rest, gains, _EDGE_COST, None if swap else column)
        return box

    def polish(self, rules: DecisionList) -> DecisionList:
        """Move every edge and mend every label, once, and drop rules that do nothing."""
        rules = list(rules)
        for k in reversed(range(len(rules) - 1)):
            gains = self._gains(rules[:k], rules[k].label, rules[k + 1 :])
            rules[k] = self._move_edges(rules[k], gains, swap=True)
            if np.dot(gains, rules[k].covered) < _TOLERANCE:
                del rules[k]
            elif not rules[k].masks:
                del rules[k + 1 :]
        deciding = deciders(rules)
        totals = np.array([np.bincount(deciding, v, len(rules)) for v in self.values])
        return [
            replace(box, label=int(own.argmax())) if own.max() > own[box.label] else box
            for box, own in zip(rules, totals.T, strict=True)
        ]

    def _exceptions(self, rules: DecisionList, earned: Array) -> Iterator[Box]:
        """Yield boxes grown around the rows that are still wrong."""
        regrets = np.maximum(self.values - earned, 0).sum(axis=1)
        for label in np.argsort(-regrets, kind="stable")[:3].tolist():
            for position in {0, len(rules) - 1}:
                gains = self._gains(rules[:position], label, rules[position:])
                wins, losses = np.maximum(gains, 0), np.maximum(-gains, 0)
                box = self.bins.box(label, {})
                for _ in range(_MAX_START - 1):
                    won, lost = np.dot(wins, box.covered), np.dot(losses, box.covered)
                    if min(won, lost) < _TOLERANCE:
                        break
                    # Weighing both sides equally finds a rare exception step by step.
                    box = self.bins.tighten(
                        box, wins - losses * (won / lost), _EDGE_COST
                    )
                    yield box

    def _tighter(self, rules: DecisionList) -> Iterator[DecisionList]:
        """Yield the list with one more condition in a rule."""
        for k, box in enumerate(rules[:-1]):
            gains = self._gains(rules[:k], box.label, rules[k + 1 :])
            yield [
                *rules[:k],
                self.bins.tighten(box, gains, _EDGE_COST),
                *rules[k + 1 :],
            ]

    def _folded(self, rules: DecisionList) -> Iterator[DecisionList]:
        """Yield the list with an exception to the default written into another rule."""
        for k, box in enumerate(rules[:-1]):
            if len(box.masks) == 1 and box.label == rules[-1].label:
                yield from self._tighter(rules[:k] + rules[k + 1 :])

    def _larger(self, rules: DecisionList, pool: list[Box]) -> Iterator[DecisionList]:
        """Yield the list with one more condition in a rule, or with one more rule."""
        yield from self._tighter(rules)
        earned, deciding = self.earned(rules), deciders(rules)
        changes = self.values - earned

        def placed(box: Box) -> tuple[float, int, Box]:
            rows = np.flatnonzero(box.covered)
            by_rule = np.bincount(deciding[rows], changes[box.label, rows], len(rules))
            gains = by_rule[::-1].cumsum()
            return (
                gains.max() / len(box.masks),
                len(rules) - 1 - int(gains.argmax()),
                box,
            )

        ranked = sorted((placed(box) for box in pool if box.masks), key=lambda p: -p[0])
        fresh = [placed(box) for box in self._exceptions(rules, earned) if box.masks]
        # The longest of the fresh boxes may need its edges moved before it gains.
        fresh.sort(key=lambda p: (-max(p[0], 0), -len(p[2].masks)))
        for _, k, box in ranked[:_N_FINALISTS] + fresh[:_N_FINALISTS]:
            box = self._move_edges(box, self._gains(rules[:k], box.label, rules[k:]))
            if box.masks:
                yield [*rules[:k], box, *rules[k:]]

    def _smaller(self, rules: DecisionList) -> Iterator[DecisionList]:
        """Yield the list without one rule, or without one condition."""
        for k, box in enumerate(rules[:-1]):
            yield rules[:k] + rules[k + 1 :]
            gains = self._gains(rules[:k], box.label, rules[k + 1 :])
            for column in box.masks:
                rest = self._move_edges(self.bins.without(box, column), gains)
                yield [*rules[:k], rest, *(rules[k + 1 :] if rest.masks else [])]

    def _best_step(
        self, rules: DecisionList, options: Iterator[DecisionList]
    ) -> tuple[float, DecisionList]:
        """Return the option that gains most, or loses least, per condition."""
        score, n_conditions = self.score(rules), size(rules)
        rates = [
            (
                (self.score(option) - score) / max(1, abs(size(option) - n_conditions)),
                option,
            )
            for option in options
        ]
        return max(rates, key=lambda pair: pair[0], default=(0.0, rules))

    def run(self, boxes: list[Box], max_conditions: int) -> list[DecisionList]:
        """Return the best list found with at most 0, 1, ... `max_conditions`."""
        boxes = [self.bins.box(box.label, box.masks) for box in boxes]
        pool = [short for box in boxes for short in self.shorten(box)]
        best: dict[int, tuple[float, DecisionList]] = {}

        def note(rules: DecisionList) -> DecisionList:
            score = self.score(rules) - _RULE_COST * len(rules)
            if score > best.get(size(rules), (-np.inf,))[0] + _TOLERANCE:
                best[size(rules)] = score, rules
            return rules

        ceiling = max(_OVERSHOOT * max_conditions, max_conditions + _MAX_START)
        commonest = np.argsort(-self.values.sum(axis=1), kind="stable")
        for default in commonest[:_N_DEFAULTS].tolist():
            rules = note([self.bins.box(default, {})])
            for cycle in range(_N_CYCLES):
                for _ in range(int(2 * ceiling)):
                    gain, larger = self._best_step(rules, self._larger(rules, pool))
                    if gain < _EDGE_COST or size(rules) >= ceiling:
                        break
                    rules = note(self.polish(larger))
                floor = (
                    0
                    if cycle == _N_CYCLES - 1
                    else min(size(rules), max_conditions) // 2
                )
                while size(rules) > floor:
                    rules = note(
                        self.polish(self._best_step(rules, self._smaller(rules))[1])
                    )

        for _, rules in list(best.values()):
            for option in self._folded(rules):
                note(option)
        lists = [best[0]]
        for n in range(1, min(max_conditions, max(best)) + 1):
            better = n in best and best[n][0] > lists[-1][0] + _TOLERANCE
            lists.append(best[n] if better else lists[-1])
        return [rules for _, rules in lists]
