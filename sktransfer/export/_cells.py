"""The graph that reads a table's columns as cells, as `Schema.read` does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._runtime.migrations.tables_fields import OldTextScore, OldWord
from .._tables.columns import WHOLE
from .._tables.dates import INTEGERS, PARTS, integer_seconds
from .._tables.fields import (
    Category,
    DatePart,
    Field,
    Ignored,
    Number,
    Placeholder,
    Word,
)
from .._tables.kinds import EMPTY
from .._tables.schema import Schema
from .._tables.scores import SparseScore, TextScore
from ._terms import matches
from ._text import as_numbers, has_word, if_present, read_levels, read_scores


def _takes_text(field: Field) -> bool:
    if isinstance(field, OldTextScore):
        raise ValueError(
            f"Column {field.source} (from 0) is free text, which this model reads as release "
            "0.2 did. Fit the model again to export it, or serve it from a pickle."
        )
    if isinstance(field, Category):  # A double cannot hold a very long integer.
        return any(
            isinstance(level, str) or (type(level) is int and abs(level) >= 2**53)
            for level in field.levels
        )
    if isinstance(field, Ignored):
        return field.reason != EMPTY
    is_code = isinstance(field, Number) and field.lenient
    return is_code or isinstance(field, Word | OldWord | TextScore)


def text_columns(fields: Sequence[Field]) -> dict[int, bool]:
    """Tell of each column that some fields read whether it goes in as strings."""
    texts = {field.source for field in fields if _takes_text(field)}
    return {j: j in texts for j in sorted({f.source for f in fields} - {WHOLE})}


def read_field(field: Field, column: Any) -> Any:
    """Return one field's cells, of shape (n_rows, 1)."""
    match field:
        case Ignored():
            return column.filled_with(np.nan)
        case Word():
            return has_word(column, field.word)
        case OldWord():
            return if_present(column, matches(column, field.pattern))
        case Placeholder():
            return field.flag(read_field(field.main, column))
        case Category() if _takes_text(field):
            return read_levels(field, column)
        case Category():
            values = as_numbers(column, True) if column.dtype == object else column
            return values.astype(float).look_up(field.codes, np.nan)
        case DatePart():
            numbers = as_numbers(column)
            if field.calendar.format == INTEGERS:
                numbers = integer_seconds(np.where(numbers == 0, np.nan, numbers))
            return PARTS[field.part](numbers)
        case SparseScore():
            terms = as_numbers(column)[:, field.terms]
            scaled = np.where(np.isnan(terms), 0, np.clip(terms / field.limits, -1, 1))
            return scaled @ field.weights[:, None]
    assert isinstance(field, Number)
    return as_numbers(column, field.lenient)


class Table:
    """A graph's inputs by position: columns of shape (n_rows, 1), or a `WHOLE` matrix."""

    def __init__(self, inputs: dict[int, Any], n_columns: int) -> None:
        self.inputs, self.n_columns = inputs, n_columns

    def column(self, j: int) -> Any:
        """Return one column, or the `WHOLE` table."""
        if j in self.inputs:
            return self.inputs[j]
        if j == WHOLE:
            return np.concatenate(list(map(as_numbers, self.inputs.values())), axis=1)
        return self.inputs[WHOLE][:, [j]]

    def read(self, schema: Schema) -> Any:
        """Return the cells, of shape (n_rows, n_fields)."""
        # A matrix's numbers are taken in one step, and so are the scores of a text.
        parts, places, plain, scores = [], [], [], dict[int, list[int]]()
        fields: list[Any] = schema.fields
        for k, field in enumerate(fields):
            is_plain = isinstance(field, Number) and not field.lenient
            if isinstance(field, TextScore):
                scores.setdefault(field.source, []).append(k)
            elif is_plain and WHOLE in self.inputs:
                plain.append(k)
            else:
                parts.append(read_field(field, self.column(field.source)))
                places.append(k)
        for j, own in scores.items():
            parts.append(read_scores([fields[k] for k in own], self.column(j)))
            places += own
        if plain:
            numbers, sources = self.inputs[WHOLE], schema.sources[plain]
            is_all = np.array_equal(sources, range(self.n_columns))
            parts.append(as_numbers(numbers if is_all else numbers[:, sources]))
        cells, order = np.concatenate(parts, axis=1), np.argsort(places + plain)
        cells = cells if (np.diff(order) > 0).all() else cells[:, order]
        for flag, masked in schema.masks.items():
            is_masked = cells[:, [flag]] * np.isin(range(len(fields)), masked) == 1
            cells = np.where(is_masked, np.nan, cells)
        return cells
