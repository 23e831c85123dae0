"""Deciding what a column of the training table is: numbers, dates, codes or text."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from .._runtime.typing import Array
from . import dates
from .columns import Column
from .fields import (
    NUMERAL,
    SPECIAL_NUMBER,
    Category,
    DatePart,
    Field,
    Ignored,
    Number,
    Word,
)
from .text import are_phrases, common_words

#: With more levels than this, a rare level may be dropped, which is what drops row IDs.
FEW_LEVELS = 32
EMPTY = "empty in training"
# A level with fewer observations than this is rare.
_MIN_RECURRENCE = 3
# Rare levels are worth keeping if a level seen once is expected this often in as many
# new rows, by the Good-Turing estimate.
_MIN_RETURNS = 0.05
# The most levels of one column, which bounds the size of a model.
_MOST_LEVELS = 200_000
# Text is numbers, with exceptions, if this share of its distinct values are.
_MOSTLY = 0.9

_FORMATTED_NUMBER = re.compile(
    r"[-+\u2212($€£\s]*\d+(,\d\d)*([.,'\u2019\s]\d{3})*([.,]\d*)?\s?[-%)$€£]?"
)
# Text that would pass for row IDs: a year among short numbers, and a number with a unit.
_DATE_LIKE = re.compile(
    r"(?=.*\d\D+\d)(\D{0,12}\d\d?(?!\d)){0,5}\D{0,12}(19|20)\d\d(\D{1,12}\d\d?){0,6}\D{0,6}"
)
_WITH_UNIT = re.compile(r"\D{0,4}\d+([.,]\d+ ?| )[^\d\s]{0,5}")
_LEADING_ZERO = re.compile(r"0\d+")
_WORD = re.compile(r"(?!(?i:#?n/?a)$).*[^\W\d_]")


@dataclass
class Reader:
    """Chooses the fields of each column. `Schema.infer` documents the options."""

    rows: Array | slice
    max_levels: int | None
    keep_rare: bool = False
    n_words: int = 0
    stream: bool = False

    def fields(
        self, source: int, column: Column, listed: bool, from_dtype: bool = True
    ) -> tuple[list[Field], bool]:
        """Return a column's fields, the main one first, and whether it holds phrases.

        A `listed` column is only levels. With `from_dtype`, a category dtype is not
        parsed as dates or numbers, unless its values would be lost as levels.
        """
        declared = listed or (from_dtype and column.declared)
        if not (declared or column.is_text):
            if np.isnan(column.numbers[self.rows]).all() and column.kind == "number":
                return [Ignored(source, EMPTY)], False
            if column.kind == "number":
                return [Number(source)], False
            return self._dates(source, column, dates.zone_calendar(column)), False
        distinct, codes = column.factorized
        counts = np.bincount(codes[self.rows] + 1, minlength=len(distinct) + 1)[1:]
        used = np.array(
            sorted(np.flatnonzero(counts).tolist(), key=distinct.__getitem__), int
        )
        values, counts = [distinct[k] for k in used.tolist()], counts[used]
        if declared and column.order:
            return [Category(source, column.order, ordered=True)], False
        if not values:
            return [
                Category(source, [])
                if declared and self.stream
                else Ignored(source, EMPTY)
            ], False
        main = self._category(source, values, counts)
        if listed or not column.is_text:
            return [main], False
        if not declared or isinstance(main, Ignored):
            if dates.spells_durations(values):
                return [
                    DatePart(source, "duration", dates.Calendar(format="iso"))
                ], False
            if calendar := dates.find_calendar(column, used):
                return self._dates(source, column, calendar), False
            as_number, as_code = _number_or_code(column.name, values)
            number = Number(source, parsed=True, lenient=as_code)
            if as_number:
                return [main, number] if as_code and isinstance(main, Category) else [
                    number
                ], False
        if isinstance(main, Ignored):
            _refuse_unread_quantities(column.name, values)
        if not are_phrases(values, need_spaces=len(values) <= FEW_LEVELS):
            return [main], False
        words = (
            common_words(values, counts.tolist(), self.n_words) if self.n_words else []
        )
        return [main, *(Word(source, word) for word in words)], True

    def _category(self, source: int, values: list[Any], counts: Array) -> Field:
        once, twice = np.bincount(np.minimum(counts, 3), minlength=3)[1:3]
        worthwhile = self.keep_rare and 2 * twice >= _MIN_RETURNS * once
        keeps_all = worthwhile or self.stream or len(values) <= FEW_LEVELS
        kept = np.argsort(-counts, kind="stable")[: self.max_levels or _MOST_LEVELS]
        kept = np.sort(kept[counts[kept] >= (1 if keeps_all else _MIN_RECURRENCE)])
        if not len(kept):
            return Ignored(source, "its values do not recur, like row IDs")
        return Category(source, [values[k] for k in kept.tolist()])

    def _dates(
        self, source: int, column: Column, calendar: dates.Calendar
    ) -> list[Field]:
        if column.kind == "duration":
            return [DatePart(source, "duration", calendar)]
        cycles = list(dates.CYCLES)
        if not self.stream:
            seconds = column.cached(calendar, lambda: calendar.seconds(column))[
                self.rows
            ]
            if not len(seconds := np.unique(seconds[seconds == seconds])):
                return [Ignored(source, EMPTY)]
            cycles = dates.supported_cycles(seconds)
        return [DatePart(source, part, calendar) for part in ["elapsed", *cycles]]


def _refuse_unread_quantities(name: Any, texts: list[str]) -> None:
    """Refuse dates and amounts in a spelling that is not understood."""
    probes = texts[:: -(-len(texts) // 100)]
    for pattern, kind in ((_DATE_LIKE, "dates"), (_WITH_UNIT, "numbers")):
        found = list(filter(pattern.fullmatch, probes))
        if len(found) > _MOSTLY * len(probes):
            raise ValueError(
                f"Column {name!r} is text that looks like {kind}, such as {found[0]!r}, in a "
                f"spelling that is not understood. Convert it to {kind}, or drop it."
            )


def _number_or_code(name: Any, texts: list[str]) -> tuple[bool, bool]:
    """Tell whether distinct texts may be numbers, and whether they may be levels.

    Amounts that are not plain numbers are refused, since "1,234" has two meanings.
    """
    plain, strays = [], []
    for text in map(str.strip, texts):
        if NUMERAL.fullmatch(text):
            plain.append(text)
        elif text and not SPECIAL_NUMBER.fullmatch(text):
            strays.append(text)
    n_words = sum(bool(_WORD.match(text)) for text in strays)
    if n_words > (1 - _MOSTLY) * len(texts):
        return False, True
    formatted = [text for text in strays if _FORMATTED_NUMBER.fullmatch(text)]
    is_code = (
        n_words > len(formatted)
        or any(map(_LEADING_ZERO.fullmatch, plain))
        or len(set(map(Decimal, plain))) < len(plain)
    )
    is_many = len(texts) > FEW_LEVELS
    if is_code and len(formatted) <= (1 - _MOSTLY) * len(texts):
        return is_many and len(plain) > _MOSTLY * len(texts), True
    if not strays:
        is_whole = not any("." in text for text in plain)
        return is_many or not is_whole, is_whole
    if len(texts) > 9 and len(plain) + len(formatted) > _MOSTLY * len(texts):
        raise ValueError(
            f"Column {name!r} is text that looks like numbers, but {strays[0]!r} is not a "
            "plain one. Convert the column to numbers, with NaN for missing, or list "
            "it in categorical_features."
        )
    return False, True
