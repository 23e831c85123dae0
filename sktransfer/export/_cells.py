"""The graph that reads a table's columns as cells, as `Schema.read` does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._tables.columns import WHOLE
from .._tables.dates import PARTS
from .._tables.fields import Category, DatePart, Field, Ignored, Number, Word
from .._tables.kinds import EMPTY
from .._tables.schema import Schema
from .._tables.scores import Score, SparseScore
from ._text import as_numbers, has_word, read_levels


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


def read_field(field: Field, column: Any) -> Any:
    """Return one field's cells, of shape (n_rows, 1)."""
    if isinstance(field, Ignored):
        return column.filled_with(np.nan)
    if isinstance(field, Word):
        return has_word(column, field.word)
    if isinstance(field, Category) and _takes_text(field):
        return read_levels([field], [column])
    if isinstance(field, Score) and not isinstance(field, SparseScore):
        raise ValueError(
            "The model reads a column as free text. Serve it from a pickle."
        )
    numbers = as_numbers(column)
    if isinstance(field, Category):
        return numbers.look_up(field.levels, range(len(field.levels)), np.nan)
    if isinstance(field, DatePart):
        return PARTS[field.part](numbers)
    if isinstance(field, SparseScore):
        terms = numbers[:, field.terms]
        scaled = np.where(np.isnan(terms), 0, np.clip(terms / field.limits, -1, 1))
        return scaled @ field.weights[:, None]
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
            return np.concatenate(list(map(as_numbers, self.inputs.values())), axis=1)
        return self.inputs[WHOLE][:, [j]]

    def read(self, schema: Schema) -> Any:
        """Return the cells, of shape (n_rows, n_fields)."""
        fields: list[Any] = schema.fields
        # A matrix's numbers are taken in one step, and so are all the levels of text.
        is_plain = np.array(
            [WHOLE in self.inputs and isinstance(f, Number) for f in fields]
        )
        is_text = np.array([isinstance(f, Category) and _takes_text(f) for f in fields])
        plain, texts, others = map(
            np.flatnonzero, (is_plain, is_text, ~is_plain & ~is_text)
        )
        parts = [read_field(fields[k], self.column(fields[k].source)) for k in others]
        if len(texts):
            columns = list(map(self.column, schema.sources[texts]))
            parts.append(read_levels([fields[k] for k in texts], columns))
        if len(plain):
            numbers, sources = self.inputs[WHOLE], schema.sources[plain]
            is_all = np.array_equal(sources, range(self.n_columns))
            parts.append(as_numbers(numbers if is_all else numbers[:, sources]))
        cells, places = (
            np.concatenate(parts, axis=1),
            np.r_[others, texts, plain].argsort(),
        )
        return cells if (np.diff(places) > 0).all() else cells[:, places]
