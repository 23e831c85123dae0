"""From boxes on bins to conditions in the user's units."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from .._runtime.typing import Array
from .._tables.fields import Category, DatePart, Field, Word, spelling_key
from ._bins import Box
from ._conditions import (
    FIELD_PARTS,
    NAMES,
    Condition,
    HasWord,
    Interval,
    Levels,
    Period,
    spell_part,
    whole_units,
)

# A time is cut at a multiple of the first of these seconds that will do.
_ROUND_SECONDS = (86_400, 3600, 900, 60, 1)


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


def threshold_between(low: float, high: float) -> float:
    """Return a short number that parts two values, in single precision as well if it can.

    A column may be float32 in training and decimal later, or the reverse.
    """
    with np.errstate(over="ignore"):
        lows, highs = (
            (value, float(np.float32(value)), float(str(np.float32(value))))
            for value in (low, high)
        )
    is_apart = max(lows) < min(highs)
    return shortest_decimal(*((max(lows), min(highs)) if is_apart else (low, high)))


def _round_time(below: float, above: float) -> int:
    """Return round seconds in (below, above], or `above` if the two are in one second."""
    for step in _ROUND_SECONDS:
        multiple = step * math.ceil((below + above + 1) / 2 / step)
        for candidate in (multiple, multiple - step):
            if below < candidate <= above:
                return candidate
    return int(above)


@dataclass
class Reading:
    """One column of the cells, with what its conditions need to know.

    Attributes
    ----------
    name : str
    field : Field
    is_boolean : bool
    values : ndarray of shape (n_rows,)
    tops : ndarray
        The greatest value in each bin.
    """

    name: str
    field: Field
    is_boolean: bool
    values: Array
    tops: Array

    def _gaps(self, mask: Array, matters: Array) -> list[tuple[float, float] | None]:
        """Return for each end of a run of bins the two values that it must part, if any."""
        inside, deciding = np.flatnonzero(mask[:-1]), self.values[matters]
        gaps: list[tuple[float, float] | None] = []
        for b in (inside[0] - 1, inside[-1]):
            if not 0 <= b < len(self.tops) - 1:
                gaps.append(None)
                continue
            top = self.tops[b]
            below, above = deciding[deciding <= top], deciding[deciding > top]
            # With no such row on one side, the cut stays next to its bin.
            above = above if len(above) else self.values[self.values > top]
            gaps.append((float(below.max() if len(below) else top), float(above.min())))
        return gaps

    def _interval(self, mask: Array, matters: Array) -> tuple[Condition, Array]:
        low: float | None = 0.0  # With equal ends no number passes.
        high = low
        if mask[:-1].any():
            low, high = (
                gap and threshold_between(*gap) for gap in self._gaps(mask, matters)
            )
        is_flag = self.tops.tolist() == [0, 1] and low != high
        if is_flag:
            low, high = (None, 0.5) if low is None else (0.5, None)
        elif low is not None and high is not None:
            low = min(low, high)
        parsed, lenient = (getattr(self.field, n, False) for n in ("parsed", "lenient"))
        interval = Interval(
            self.name, low, high, bool(mask[-1]), parsed, lenient, is_flag
        )
        return interval, interval.holds(self.values)

    def _period(
        self, field: DatePart, mask: Array, matters: Array
    ) -> tuple[Condition, Array]:
        own_names = {theirs: own for own, theirs in FIELD_PARTS.items()}
        part = own_names.get(field.part, field.part)
        # A range with nothing in it.
        ends: list[Any] = [2, 1] if part in NAMES else [0, 0]
        if mask[:-1].any():
            gaps = [
                gap and whole_units(part, np.array(gap))
                for gap in self._gaps(mask, matters)
            ]
            ends = [None if gap is None else _round_time(*gap) for gap in gaps]
            if part in NAMES and ends[1] is not None:
                ends[1] -= 1
        start, end = (None if one is None else spell_part(part, one) for one in ends)
        period = Period(self.name, part, start, end, bool(mask[-1]), field.calendar)
        return period, period.holds(whole_units(part, self.values))

    def _levels(
        self, levels: list[Any], mask: Array, matters: Array
    ) -> tuple[Condition, Array]:
        """List the levels that pass, or else those that fail."""
        codes = np.nan_to_num(self.values, nan=len(levels)).astype(int)
        is_ordered = getattr(self.field, "ordered", True)
        places = self.tops.searchsorted(range(len(levels)))
        if is_ordered:  # A level without rows keeps its place.
            places = np.minimum(places, len(self.tops) - 1)
            met = np.append(np.ones(len(levels), bool), (codes == len(levels)).any())
        else:
            met = np.bincount(codes[matters], minlength=len(levels) + 1) > 0
        passes = mask[np.append(places, -1)]
        passing, failing = (passes & met)[:-1], (~passes & met)[:-1]
        shorter = 0 < 2 * failing.sum() < passing.sum() and not is_ordered
        negated = bool(passes[-1] if met[-1] else shorter)
        listed = failing if negated else passing
        if not listed.any():  # The condition is only on whether a value is missing.
            negated, listed = not negated, passing | failing
        chosen = [level for level, kept in zip(levels, listed, strict=True) if kept]
        keys, known = set(map(spelling_key, chosen)), set(chosen)
        others = [v for v in levels if v not in known and spelling_key(v) in keys]
        condition = Levels(self.name, tuple(chosen), negated, tuple(others))
        return condition, (np.append(listed, False) != negated)[codes]

    def condition(self, mask: Array, matters: Array) -> tuple[Condition, Array]:
        """Return the briefest condition that agrees with a mask on some rows, and who passes."""
        field = self.field
        if self.is_boolean:
            levels = getattr(field, "levels", [0, 1])
            return self._levels(list(map(bool, levels)), mask, matters)
        if isinstance(field, Category):
            return self._levels(field.levels, mask, matters)
        if isinstance(field, DatePart):
            return self._period(field, mask, matters)
        if isinstance(field, Word):
            present = bool(mask[-2]) if mask[0] != mask[-2] else None
            passes = mask[self.tops.searchsorted(self.values)]
            if present is None:  # The condition is only on whether there is a text.
                return HasWord(self.name, "", bool(mask[0]), bool(mask[-1])), passes
            return HasWord(self.name, field.word, present, bool(mask[-1])), passes
        return self._interval(mask, matters)


def to_conditions(
    boxes: list[Box], readings: dict[int, Reading], is_list: bool
) -> list[tuple[Condition, ...]]:
    """Write each condition as briefly as leaves each row with the same rules."""
    premises = []
    reached: Any = np.True_
    for box in boxes:
        n_rows = len(readings[box.cuts[0].column].values)
        passes, premise = {cut.column: cut.passes[:n_rows] for cut in box.cuts}, []
        for column, mask, *_ in sorted(box.cuts):
            passes[column] = np.ones(n_rows, bool)
            matters = reached & np.all(list(passes.values()), axis=0)
            condition, passes[column] = readings[column].condition(mask, matters)
            premise.append(condition)
        premises.append(tuple(premise))
        if is_list:
            reached = reached & ~np.all(list(passes.values()), axis=0)
    return premises
