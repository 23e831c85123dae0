"""Deciding what a column of the training table is: numbers, dates, codes or text."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from scipy.special import entr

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
    Placeholder,
    Word,
)
from .folds import MIN_OBSERVATIONS
from .observations import Observed
from .telling import Texts

EMPTY = "empty in training"
# A far value is a placeholder if it fills this share of its column.
_PLACEHOLDER_SHARE = 0.05
# The most levels of one column, which bounds the size of a model.
_MOST_LEVELS = 200_000
# Text is numbers or dates, with exceptions, if this share of its distinct values are.
_MOSTLY = 0.9
# The kind of a column's text is judged on this many of its distinct values.
_N_PROBES = 2000
# Placeholders are sought in this many rows.
_PROBE_ROWS = 4000
# New levels are usual in a column where under this share of later rows have a known one.
_USUALLY_KNOWN = 0.8

_FORMATTED_NUMBER = re.compile(
    r"[-+\u2212($€£\s]*\d+(,\d\d)*([.,'\u2019\s]\d{3})*([.,]\d*)?\s?[-%)$€£]?"
)
# A year among short numbers, as in a date that the parser does not know. Before them
# may come the names of a weekday and a month, and after them "PM" or a zone.
_DATE_LIKE = re.compile(
    r"(?=.*\d\D+\d)(\w[^\W\dA-Z_]+\.?,? ){0,2}(\d\d?\D{1,12}){0,5}(19|20)\d\d"
    r"(\D{1,12}\d\d?){0,6}([^\dA-Z]{0,3}|\s?[AP]M| Uhr| [A-Z][a-z]+/\w+)"
)
# A number with a unit after it, or with a currency and a fraction, but no "4711X" or "47-RED".
_WITH_UNIT = re.compile(
    r"(?!\d+[-A-Z])(?:\D{1,3} (?=\d+[.,]\d))?(\d+(?:[.,]\d+)?) ?([^\d\s]{0,5})"
)
_LEADING_ZERO = re.compile(r"0\d+")
_WORD = re.compile(r"(?!(?i:#?n/?a)$).*[^\W\d_]")


@dataclass
class Reader:
    """Chooses the fields of each column. `Schema.infer` documents the options."""

    observed: Observed
    max_levels: int | None
    n_words: int = 0
    stream: bool = False
    placeholders: bool = False

    def fields(
        self, source: int, column: Column, listed: bool, from_dtype: bool = True
    ) -> tuple[list[Field], bool]:
        """Return a column's fields, the main one first, and whether its terms are telling.

        A `listed` column is only levels. With `from_dtype`, a category dtype is not
        parsed as dates or numbers, unless its values would be lost as levels.
        """
        declared = listed or (from_dtype and column.declared)
        if not (declared or column.is_text):
            if column.kind != "number":
                calendar = dates.Calendar(zone=column.zone)
                return self._dates(source, column, calendar), False
            return self._numbers(Number(source), column), False
        counts = self.observed.totals(column)
        if not counts.any() and not (self.stream and declared):
            return [Ignored(source, EMPTY)], False
        main = self._category(source, column, counts, declared)
        if listed or column.order or not (column.is_text and counts.any()):
            return [main], False
        fields = [main]
        is_lost = 2 * counts[counts >= MIN_OBSERVATIONS].sum() < counts.sum()
        if is_lost or not declared:
            used = column.in_hash_order(counts)
            probes = [column.factorized[0][k] for k in used[:_N_PROBES].tolist()]
            if dates.spells_durations(probes):
                calendar = dates.Calendar(format="iso")
                return [DatePart(source, "duration", calendar)], False
            if found := dates.find_calendar(column, used):
                return self._dates(source, column, found), False
            as_number, as_code = _number_or_code(column.name, probes)
            number = Number(source, parsed=True, lenient=as_code)
            if not as_code:
                return self._numbers(number, column), False
            if as_number:
                fields = [number] if isinstance(main, Ignored) else [main, number]
            elif is_lost and not self.stream:
                _refuse_unread_quantities(column.name, probes)
        if (texts := Texts.of(column, self.observed)) is None:
            return fields, False
        words = texts.telling_words(self.n_words) if self.n_words else []
        fields += [Word(source, word) for word in words]
        if not (is_telling := bool(words) or texts.are_telling()):
            column.cache.clear()  # Its terms are large, and no score will need them.
        return fields, is_telling

    def _category(
        self, source: int, column: Column, counts: Array, declared: bool
    ) -> Field:
        values, order = column.factorized[0], column.order if declared else None
        if order and self.stream:
            return Category(source, order, ordered=True)
        kept = np.flatnonzero(counts > 0 if self.stream else counts >= MIN_OBSERVATIONS)
        if not (len(kept) or self.stream):
            return Ignored(source, "its values do not recur, like row IDs")
        kept = np.array(sorted(kept.tolist(), key=values.__getitem__), int)
        most = None if order else self.max_levels or _MOST_LEVELS
        kept = kept[np.sort(np.argsort(-counts[kept], kind="stable")[:most])]
        levels = [values[k] for k in kept.tolist()]
        if order:
            levels.sort(key={level: k for k, level in enumerate(order)}.__getitem__)
        variety = 0.0 if self.stream else self._variety(column, counts, kept)
        return Category(source, levels, bool(order), variety)

    def _variety(self, column: Column, counts: Array, kept: Array) -> float:
        """Return the exponential of the levels' entropy, or 0 if new levels are usual."""
        # Were a row new, its level would be known only if enough other rows had it.
        known = counts[kept][counts[kept] > MIN_OBSERVATIONS].sum() / counts.sum()
        if (is_later := self.observed.is_later) is not None:
            later = self.observed.totals(column, is_later)
            known = min(known, later[later < counts].sum() / (later.sum() or 1))
        if known < _USUALLY_KNOWN:
            return 0.0
        return round(float(np.exp(entr(counts[kept] / counts[kept].sum()).sum())), 1)

    def _numbers(self, main: Number, column: Column) -> list[Field]:
        numbers = main.read(column)[self.observed.rows]
        if np.isnan(numbers).all():
            return [Ignored(main.source, EMPTY)]
        flags = self.flags(main, numbers)
        if np.nanmax(numbers) > 1e7 and not main.parsed:
            usual = numbers[~np.isin(numbers, [flag.value for flag in flags])]
            if dates.are_integer_dates(usual):
                calendar = dates.Calendar(format=dates.INTEGERS)
                return [main, *self._dates(main.source, column, calendar)]
        return [main, *flags]

    def _dates(
        self, source: int, column: Column, calendar: dates.Calendar
    ) -> list[Field]:
        if column.kind == "duration":
            return [DatePart(source, "duration", calendar)]
        main, cycles, flags = DatePart(source, "elapsed", calendar), [*dates.CYCLES], []
        if not self.stream:
            days = main.read(column)[self.observed.rows]
            flags = self.flags(main, days)
            days = np.setdiff1d(days[days == days], [flag.value for flag in flags])
            if not len(days):
                return [Ignored(source, EMPTY)]
            cycles = dates.supported_cycles((86_400 * days).round(3))
        return [main, *(DatePart(source, part, calendar) for part in cycles), *flags]

    def flags(self, main: Field, cells: Array) -> list[Placeholder]:
        """Return a flag for each common value that lies far from all the usual ones."""
        values, counts = np.unique(probe_rows(cells), return_counts=True)
        # Quarters, so that no difference overflows.
        values, counts = values[values == values] / 4, counts[values == values]
        if not self.placeholders or len(values) < 4:
            return []
        low, high = values[len(values) // 4], values[-1 - len(values) // 4]
        usual = values[abs(values - (low + high) / 2) / 8 < high - low]
        gaps = np.maximum(values - usual[-1], usual[0] - values)
        # Few values must be farther apart, or the last of 1, 10, ..., 10,000 would count.
        is_far = gaps / (3 + 30 / len(usual)) > usual[-1] - usual[0]
        is_far &= gaps > 1e-6 * abs(values)
        is_common = counts >= max(_PLACEHOLDER_SHARE * counts.sum(), MIN_OBSERVATIONS)
        far = 4 * values[is_far & is_common]
        return [Placeholder(main.source, main, value) for value in far.tolist()]


def probe_rows(cells: Array) -> Array:
    """Return all the rows, or a fixed random draw of them if they are many."""
    if len(cells) <= _PROBE_ROWS:
        return cells
    return cells[np.random.default_rng(0).integers(len(cells), size=_PROBE_ROWS)]


def _refuse_unread_quantities(name: Any, texts: list[str]) -> None:
    """Refuse dates and amounts in a spelling that is not understood."""
    texts = texts[:100]
    amounts = list(filter(None, map(_WITH_UNIT.fullmatch, texts)))
    # Codes such as "1234 AB" have numbers of one length, or many different endings.
    sizes = {len(found[1]) if found[1].isdigit() else found[1] for found in amounts}
    is_amount = len(sizes) > 1 and len({found[2] for found in amounts}) <= 3
    for kind, found in [
        ("dates", list(filter(_DATE_LIKE.fullmatch, texts))),
        ("numbers", [amount[0] for amount in amounts] * is_amount),
    ]:
        if len(found) > _MOSTLY * len(texts):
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
    if is_code and len(formatted) <= (1 - _MOSTLY) * len(texts):
        return len(plain) > _MOSTLY * len(texts), True
    if not strays:
        return True, not any("." in text for text in plain)
    if len(texts) > 9 and len(plain) + len(formatted) > _MOSTLY * len(texts):
        raise ValueError(
            f"Column {name!r} is text that looks like numbers, but {strays[0]!r} is not a "
            "plain one. Convert the column to numbers, with NaN for missing, or list "
            "it in categorical_features."
        )
    return False, True
