"""From a decision list on bins to conditions in the user's units."""

import math
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from .._runtime.typing import Array
from .._tables.schema import Schema
from ._bins import Bins
from ._conditions import Condition, Interval, Levels
from ._search import DecisionList


def shortest_decimal(low: float, high: float) -> float:
    """Return a number in [low, high) with the fewest digits, and near the middle."""
    middle = (Decimal(low) + Decimal(high)) / 2
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for exponent in range(top, top - 17, -1):
        step = Decimal(1).scaleb(exponent)
        nearest = round(middle / step)
        for multiple in (nearest, nearest - 1):
            if low <= (candidate := float(multiple * step)) < high:
                return candidate
    return low


def _cut(bound: float, deciding: Array, everything: Array) -> float:
    """Return the shortest threshold that parts the deciding values as `bound` does."""
    below, above = deciding[deciding <= bound], deciding[deciding > bound]
    low = below.max() if len(below) else bound
    high = above.min() if len(above) else everything[everything > bound].min()
    return shortest_decimal(float(low), float(high))


def _interval(
    name: str, mask: Array, tops: Array, values: Array, matters: Array
) -> Interval:
    missing, inside = bool(mask[-1]), np.flatnonzero(mask[:-1])
    if not len(inside):
        return Interval(name, 0.0, 0.0, missing)
    low = _cut(tops[inside[0] - 1], values[matters], values) if inside[0] else None
    is_closed = inside[-1] < len(tops) - 1
    high = _cut(tops[inside[-1]], values[matters], values) if is_closed else None
    if (
        low is not None and high is not None and low > high
    ):  # No deciding row is inside.
        low = high
    return Interval(name, low, high, missing)


def _levels(
    name: str, mask: Array, levels: list[Any], codes: Array, matters: Array
) -> tuple[Levels, Array]:
    """List the levels that pass or those that fail, and return the mask that results."""
    met = np.bincount(codes[matters], minlength=len(mask)) > 0
    passing, failing = (mask & met)[:-1], (~mask & met)[:-1]
    shorter = 0 < failing.sum() < passing.sum()
    negated = bool(mask[-1] if met[-1] else shorter)
    listed = failing if negated else passing
    if not listed.any():
        negated, listed = bool(mask[-1]), mask[:-1] != mask[-1]
    chosen = tuple(level for level, kept in zip(levels, listed, strict=True) if kept)
    return Levels(name, chosen, negated), np.append(listed, False) != negated


def to_conditions(
    rules: DecisionList, bins: Bins, cells: Array, schema: Schema, names: list[str]
) -> list[tuple[Condition, ...]]:
    """Write each condition as briefly as leaves every row's prediction as it is."""
    passes = [{j: bins.passes(j, m) for j, m in box.masks.items()} for box in rules]
    labels = np.array([box.label for box in rules])

    def predictions() -> Array:
        always = np.ones(len(cells), bool)
        hits = [np.all([always, *rule.values()], axis=0) for rule in passes]
        return labels[np.argmax(hits, axis=0)]

    premises = []
    for box, rule in zip(rules[:-1], passes, strict=False):
        premise: list[Condition] = []
        for j, mask in sorted(box.masks.items()):
            before = predictions()
            rule[j] = ~rule[j]
            matters = predictions() != before
            if (levels := schema.levels[j]) is None:
                interval = _interval(names[j], mask, bins.tops[j], cells[:, j], matters)
                premise.append(replace(interval, from_text=schema.parsed[j]))
                rule[j] = interval.holds(cells[:, j])
            else:
                seen = [levels[int(code)] for code in bins.tops[j]]
                condition, kept = _levels(names[j], mask, seen, bins.codes[j], matters)
                premise.append(condition)
                rule[j] = bins.passes(j, kept)
        premises.append(tuple(premise))
    return premises
