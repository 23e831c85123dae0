"""What each column of the training table is, and reading later tables the same way."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array
from .columns import (
    Column,
    as_array,
    column_names,
    date_error,
    is_numeric,
    read_column,
    read_columns,
)

# The most levels of a category that get a feature each.
MAX_LEVELS = 100
# With more levels than this a level must recur to be kept, which drops row IDs, and
# the levels are also read by their mean targets.
FEW_LEVELS = 32
_MIN_RECURRENCE = 3

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?(?i:nan|inf)")
_FORMATTED_NUMBER = re.compile(r"[-+($€£\s]*\d[\d.,'\s]*[%)$€£]?")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})([ T]\d.*)?")


@dataclass
class Schema(Record, tag="schema"):
    """Reads a table as one float per cell: a number, a level's index, or NaN.

    Attributes
    ----------
    levels : list of (list or None)
        Each categorical column's levels, and None for a numeric column.
    parsed : list of bool
        Whether a numeric column came as text.
    """

    levels: list[list[Any] | None]
    parsed: list[bool]

    @classmethod
    def infer(
        cls,
        table: Any,
        categorical_features: Any = "from_dtype",
        max_levels: int | None = MAX_LEVELS,
    ) -> "Schema":
        """Find the columns' kinds and commonest levels. Other levels count as missing."""
        listed = _categorical_mask(categorical_features, list(column_names(table)))
        schema = cls([None] * len(listed), [False] * len(listed))
        if is_numeric(table) and not listed.any():
            return schema
        from_dtype = isinstance(categorical_features, str)
        for j, column in enumerate(read_columns(table)):
            declared = listed[j] or (from_dtype and column.declared)
            if declared or column.is_text:
                counts = count_levels(column)
                if not declared and _spells_numbers(column.name, list(counts)):
                    schema.parsed[j] = True
                else:
                    schema.levels[j] = _frequent_levels(counts, max_levels)
        return schema

    @property
    def categorical(self) -> Array:
        """Whether each column is categorical."""
        return np.array([levels is not None for levels in self.levels])

    @property
    def sources(self) -> Array:
        """For each column of the cells, the table's column that it comes from."""
        return np.arange(len(self.levels))

    def extended(
        self, table: Any, blank: Array, max_levels: int = MAX_LEVELS
    ) -> "Schema":
        """Return the schema with a stream's new levels appended, in order of arrival.

        A `blank` column has had no value yet, so it may still turn out to be text.
        """
        if self.levels.count(None) == len(self.levels) and is_numeric(table):
            return self
        schema = Schema(list(self.levels), list(self.parsed))
        for j in np.flatnonzero(self.categorical | blank).tolist():
            column, known = read_column(table, j), self.levels[j]
            found = list(count_levels(column))
            if known is None and (self.parsed[j] or not column.is_text):
                continue
            if known is None and _spells_numbers(column.name, found):
                schema.parsed[j] = True
                continue
            as_codes(column, known or [])  # It refuses levels of another type.
            schema.levels[j] = list(dict.fromkeys([*(known or []), *found]))[
                :max_levels
            ]
        return schema

    def decode(self, column: int, values: Array) -> Array:
        """Return what one column's cells stand for."""
        if (levels := self.levels[column]) is None:
            return values
        is_text = not levels or isinstance(levels[0], str)
        named = np.array([*levels, None], object if is_text else float)
        return named[np.nan_to_num(values, nan=-1).astype(int)]

    def read(self, table: Any, *, keep_unseen: bool = False) -> Array:
        """Return the cells, of shape (n_rows, n_columns). They may be `table` itself.

        An unknown level is NaN, or with `keep_unseen` the number of known levels.
        """
        if self.levels.count(None) == len(self.levels) and is_numeric(table):
            cells = as_array(table)
        else:
            cells = np.empty(table.shape, order="F")
            for j, column in enumerate(read_columns(table)):
                levels = self.levels[j]
                if levels is None:
                    cells[:, j] = as_numbers(column, self.parsed[j])
                else:
                    cells[:, j] = as_codes(
                        column, levels, len(levels) if keep_unseen else np.nan
                    )
        refuse_infinity(cells, column_names(table))
        return cells


def refuse_infinity(cells: Array, names: Sequence[Any]) -> None:
    """Raise an error that names the first column with an infinite cell."""
    if (infinite := np.isinf(cells)).any():
        raise ValueError(
            f"Column {names[int(infinite.any(axis=0).argmax())]!r} of X contains infinity. "
            "Replace it with a finite number, or with NaN if it stands for a missing value."
        )


def _categorical_mask(choice: Any, names: list[Any]) -> Array:
    mask = np.zeros(len(names), bool)
    if choice is None or (isinstance(choice, str) and choice == "from_dtype"):
        return mask
    chosen = np.asarray(choice)
    if chosen.ndim == 1 and chosen.dtype == bool and len(chosen) == len(names):
        return chosen
    if chosen.ndim == 1 and chosen.dtype != bool:
        known = range(len(names)) if chosen.dtype.kind in "iu" else names
        if all(item in known for item in chosen.tolist()):
            mask[[known.index(item) for item in chosen.tolist()]] = True
            return mask
    raise ValueError(
        'categorical_features must be "from_dtype", None, a boolean per column, or a '
        f"list of names or positions among X's {len(names)} columns; got {choice!r}."
    )


def count_levels(column: Column) -> Counter[Any]:
    """Count each value that is not missing."""
    return Counter(column.values[column.present].tolist())


def _frequent_levels(counts: Counter[Any], most: int | None) -> list[Any]:
    least = _MIN_RECURRENCE if len(counts) > FEW_LEVELS else 1
    ranked = sorted(
        (-count, level) for level, count in counts.items() if count >= least
    )
    return sorted(level for _, level in ranked[:most])


def _spells_numbers(name: Any, texts: list[str]) -> bool:
    """Tell whether text is numbers, and refuse dates and numbers that are unclear."""

    def mostly(pattern: re.Pattern[str]) -> bool:
        return sum(bool(pattern.fullmatch(text)) for text in texts) > 0.9 * len(texts)

    if mostly(_DATE):
        raise date_error(name)
    stray = next((text for text in texts if not _NUMBER.fullmatch(text)), None)
    if stray is None:
        # A few whole numbers are more likely codes.
        return len(texts) > FEW_LEVELS or any("." in text for text in texts)
    if len(texts) > 9 and mostly(_FORMATTED_NUMBER):
        raise ValueError(
            f"Column {name!r} is text that looks like numbers, but {stray!r} is not a "
            "plain one. Convert the column to numbers, with NaN for missing, or list "
            "it in categorical_features."
        )
    return False


def as_numbers(column: Column, parsed: bool) -> Array:
    """Return a column that must be numeric."""
    if not column.is_text:
        return column.values
    for text in count_levels(column):
        if not (parsed and _NUMBER.fullmatch(text)):
            raise ValueError(
                f"Column {column.name!r} was numeric in training, but holds text, such "
                f"as {text!r}. Convert it to numbers, with NaN for missing."
            )
    return column.values.astype(float)


def as_codes(column: Column, levels: list[Any], unseen: float = np.nan) -> Array:
    """Return each cell's index in `levels`, or else `unseen`, or NaN if it is missing."""
    was_text = bool(levels) and isinstance(levels[0], str)
    if levels and column.is_text != was_text and (found := count_levels(column)):
        raise ValueError(
            f"Column {column.name!r} had levels such as {levels[0]!r} in training, but "
            f"holds {next(iter(found))!r}. Give it the type that it had in training."
        )
    codes = {level: code for code, level in enumerate(levels)}
    found_codes = map(codes.get, column.values.tolist(), repeat(unseen))
    return np.where(column.present, np.fromiter(found_codes, float), np.nan)
