"""The graph that reads a table's columns as cells, as `Schema.read` does."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._tables.columns import WHOLE
from .._tables.cross_fitting import SERVED
from .._tables.dates import PARTS
from .._tables.fields import Category, DatePart, Field, Ignored, Number, Word
from .._tables.kinds import EMPTY
from .._tables.schema import Schema
from .._tables.scores import SparseScore
from .._tables.text import _UNSPACED
from ..rules._conditions import show

# The text that a runtime can cast to a double without an error.
_NUMERAL = r" *[-+]?(\d{1,99}(\.\d{0,99})?|\.\d{1,99})([eE][-+]?0?\d{1,2})? *"
# The days in 400 years and in 4, and from 1 March of the year 0 to 1970.
_ERA, _LEAP_CYCLE, _EPOCH = 146_097, 1461, 719_468


def _takes_text(field: Field) -> bool:
    if isinstance(field, Category):  # A double cannot hold a very long integer.
        return any(
            isinstance(level, str) or (type(level) is int and abs(level) >= 2**53)
            for level in field.levels
        )
    if isinstance(field, Ignored):
        return field.reason != EMPTY
    return isinstance(field, Word) or (isinstance(field, Number) and field.lenient)


def text_columns(fields: Sequence[Field]) -> dict[int, bool]:
    """Tell of each column that some fields read whether it goes in as strings."""
    texts = {field.source for field in fields if _takes_text(field)}
    return {j: j in texts for j in sorted({f.source for f in fields} - {WHOLE})}


def _matches(column: Any, pattern: str) -> Any:
    return column.graph.add("RegexFullMatch", column, dtype=bool, pattern=pattern)


def _as_numbers(column: Any) -> Any:
    if column.dtype == object:
        column = np.where(_matches(column, _NUMERAL), column, "NaN")
    return column.astype(float)


def _date_part(part: str, seconds: Any) -> Any:
    if part not in ("day", "month"):
        return PARTS[part](seconds)
    # In years that begin with March the leap day comes last, and any five months that
    # start with March or August have 153 days.
    days = seconds // 86_400 + _EPOCH
    of_century = (4 * days + 3) % _ERA // 4
    fifths = 5 * ((4 * of_century + 3) % _LEAP_CYCLE // 4) + 2
    return fifths % 153 // 5 + 1 if part == "day" else (fifths // 153 + 2) % 12 + 1


def _has_word(column: Any, word: str) -> Any:
    """Return what `Word.read` does, by a pattern in the syntax of RE2."""
    gap = rf"([^\pL\pN]|[{_UNSPACED}])"
    pattern = "".join(rf"\x{{{ord(letter):x}}}" for letter in word)
    stands_alone = re.fullmatch(f"[{_UNSPACED}]?", word)
    pattern = f".*{pattern}.*" if stands_alone else f"(.*{gap})?{pattern}({gap}.*)?"
    return np.where(_matches(column, " *"), np.nan, _matches(column, f"(?is){pattern}"))


def read_field(field: Field, column: Any) -> Any:
    """Return one field's cells, of shape (n_rows, 1)."""
    if isinstance(field, Ignored):
        return column.filled_with(np.nan)
    if _takes_text(field) and column.dtype != object and not isinstance(field, Number):
        raise ValueError(
            f"Column {field.source} held text in training, so its input must be strings."
        )
    if isinstance(field, Word):
        return _has_word(column, field.word)
    if isinstance(field, Category):
        codes = range(len(field.levels))
        if not _takes_text(field):
            return _as_numbers(column).look_up(field.levels, codes, np.nan)
        spelled = [v if isinstance(v, str) else show(v) for v in field.levels]
        return column.look_up(spelled, codes, np.nan)
    numbers = _as_numbers(column)
    if isinstance(field, DatePart):
        return _date_part(field.part, numbers)
    if isinstance(field, SparseScore):
        terms = numbers[:, field.terms]
        scaled = np.where(np.isnan(terms), 0, np.clip(terms / field.limits, -1, 1))
        return scaled @ field.weights[:, SERVED, None]
    assert isinstance(field, Number)
    return numbers


class Table:
    """A graph's inputs by position: columns of shape (n_rows, 1), or a `WHOLE` matrix."""

    def __init__(self, inputs: dict[int, Any], n_columns: int) -> None:
        self.inputs, self.n_columns = inputs, n_columns

    def column(self, j: int) -> Any:
        """Return one column, or the `WHOLE` table."""
        if j in self.inputs:
            return self.inputs[j]
        if j == WHOLE:
            return np.concatenate(list(map(_as_numbers, self.inputs.values())), axis=1)
        return self.inputs[WHOLE][:, [j]]

    def read(self, schema: Schema) -> Any:
        """Return the cells, of shape (n_rows, n_fields)."""
        # All of a matrix's numbers are taken in one step.
        is_plain = np.array(
            [WHOLE in self.inputs and isinstance(f, Number) for f in schema.fields]
        )
        others = [schema.fields[k] for k in np.flatnonzero(~is_plain)]
        parts = [read_field(field, self.column(field.source)) for field in others]
        if not is_plain.any():
            return np.concatenate(parts, axis=1)
        cells = np.concatenate([_as_numbers(self.inputs[WHOLE]), *parts], axis=1)
        places = np.where(
            is_plain, schema.sources, self.n_columns - 1 + (~is_plain).cumsum()
        )
        return (
            cells
            if np.array_equal(places, range(self.n_columns + len(parts)))
            else cells[:, places]
        )
