"""What each column of the training table is, and reading later tables the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._runtime.storage import Record
from .._runtime.typing import Array
from .columns import WHOLE, Column, Columns, infinity_error
from .fields import NUMERAL, Category, Field, Ignored, Number, Placeholder
from .folds import MIN_OBSERVATIONS
from .kinds import EMPTY, Reader, probe_rows
from .observations import Observed, Target
from .scores import Score, SparseScore
from .telling import telling_columns

#: The default limit on the levels of one category.
MAX_LEVELS = 100
#: Of a sparse matrix, so many columns are read one by one.
MAX_SPARSE_COLUMNS = 100


@dataclass
class Schema(Record, tag="schema"):
    """Reads a table as cells: a float matrix of numbers, indices of levels, and NaN.

    Attributes
    ----------
    fields : list of Field
        One for each column of the cells. The first are the table's columns, in order.
        Further readings follow, such as a date's weekday or a code as a number.
        Of a wide sparse matrix only some columns have one.
    unread : list of int
        The table's columns that hold more than their fields read: strings whose terms go
        with the target, and `WHOLE` for a wide sparse matrix.
    """

    fields: list[Field]
    unread: list[int]

    @classmethod
    def infer(
        cls,
        table: Any,
        categorical_features: Any = "from_dtype",
        max_levels: int | None = MAX_LEVELS,
        *,
        target: Target | None = None,
        n_words: int = 0,
        stream: bool = False,
        rising: Array | tuple[()] = (),
        placeholders: bool = True,
    ) -> "Schema":
        """Find how to read each column.

        Parameters
        ----------
        table : what `as_table` returns, or `Columns`
        categorical_features : as the estimators take it
        max_levels : int or None
            Only so many of a column's commonest levels are kept.
        target : Target, optional
            It tells copies of a row from observations, and chooses among texts, words
            and the columns of a wide sparse matrix. Without it, text is only levels.
        n_words : int, default=0
            The most `Word` fields for a column of text.
        stream : bool, default=False
            Whether more rows will come, so that every level and part of a date is kept.
        rising : ndarray of int, optional
            The columns that have a monotonic constraint; see `with_rising`.
        placeholders : bool, default=True
            Whether a common far value is read as a `Placeholder`. This needs a `target`.
        """
        columns = Columns.of(table)
        listed = categorical_mask(categorical_features, list(columns.names))
        observed = Observed(columns, target, listed)
        placeholders = placeholders and not stream and bool(target)
        reader = Reader(observed, max_levels, n_words, stream, placeholders)
        if is_wide_sparse(columns.table) and not stream:
            telling = telling_columns(observed, MAX_SPARSE_COLUMNS)
            chosen = np.unique(np.r_[telling, np.flatnonzero(listed), rising])
            own = [
                reader.fields(j, columns[j], True)[0][0] if listed[j] else Number(j)
                for j in chosen.astype(int).tolist()
            ]
            return cls(own, [WHOLE])
        fields: list[Field] = [Number(j) for j in range(len(listed))]
        unread, plain = [], columns.numeric & ~listed
        if plain.any() and not is_wide_sparse(columns.table):
            positions = np.flatnonzero(plain)
            some = probe_rows(columns.block(positions)[observed.rows])
            ends = np.fmin.reduce(some), np.fmax.reduce(some)
            # Only a column that may be empty, or hold integer dates, is read whole.
            plain[positions] = ends[1].astype(float) < 1e7
            n_ties = np.maximum(*((some == end).sum(axis=0) for end in ends))
            for k in np.flatnonzero(plain[positions] & (n_ties >= MIN_OBSERVATIONS)):
                fields += reader.flags(fields[positions[k]], some[:, k].astype(float))
        for j in np.flatnonzero(~plain).tolist():
            from_dtype = isinstance(categorical_features, str)
            found, is_telling = reader.fields(j, columns[j], listed[j], from_dtype)
            fields[j] = found[0]
            fields += found[1:]
            unread += [j] * is_telling
        schema = cls(fields, unread)
        return schema.with_rising(rising, columns.names) if len(rising) else schema

    @cached_property
    def levels(self) -> list[list[Any] | None]:
        """Each categorical field's levels, and None for any other field."""
        return [getattr(field, "levels", None) for field in self.fields]

    @property
    def categorical(self) -> Array:
        """Whether each field is categorical."""
        return np.array([levels is not None for levels in self.levels])

    @property
    def ordered(self) -> Array:
        """Whether each field is a category whose levels have an order."""
        return np.array([getattr(field, "ordered", False) for field in self.fields])

    @cached_property
    def sources(self) -> Array:
        """For each field, the table's column that it comes from."""
        return np.array([field.source for field in self.fields])

    @cached_property
    def _numbers(self) -> Array:
        """The fields that are `Number`, one at most for each of the table's columns."""
        return np.flatnonzero([isinstance(field, Number) for field in self.fields])

    @cached_property
    def masks(self) -> dict[int, Array]:
        """For each `Placeholder`, the other fields of its column, which it makes missing."""
        is_flag = np.array([isinstance(field, Placeholder) for field in self.fields])
        return {
            k: np.flatnonzero((self.sources == self.sources[k]) & ~is_flag)
            for k in np.flatnonzero(is_flag).tolist()
        }

    @property
    def n_main(self) -> int:
        """The number of first fields, which are one for each column that is read."""
        return len(set(self.sources.tolist()) - {WHOLE})

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every field is a `Number`."""
        return len(self._numbers) == len(self.fields)

    def describe(self, n_columns: int) -> list[str]:
        """Return how each of the table's columns is read, in a few words."""
        found: list[dict[str, None]] = [{} for _ in range(n_columns)]
        for field in self.fields:
            for j in field.terms if isinstance(field, SparseScore) else [field.source]:
                found[j][field.describe()] = None
        return [
            ", ".join([k for k in kinds if not k.startswith("ignored")] or kinds)
            or "ignored: one of too many in a sparse matrix"
            for kinds in found
        ]

    def with_rising(self, rising: Any, names: Sequence[Any]) -> "Schema":
        """Return the schema in which some of the table's columns have one field each,
        which rises with the column: a number, a time elapsed, or a level's rank."""
        fields = list(self.fields)
        for j in rising.tolist():
            own = [field for field in fields if field.source == j]
            main = next((field for field in own if isinstance(field, Number)), own[0])
            is_text = j in self.unread and not isinstance(main, Number)
            if is_text or (isinstance(main, Category) and not main.ordered):
                raise ValueError(
                    f"monotonic_cst constrains column {names[j]!r}, whose values have no "
                    "order. Make it a number or an ordered category, or leave it free."
                )
            fields = [f for f in fields if f.source != j]
            fields.insert(j, main)
        return Schema(fields, [j for j in self.unread if j not in rising])

    def identify(self, table: Columns, cells: Array) -> tuple[Array, Array]:
        """Return cells that differ wherever two rows do, and which of them are categories.

        What is `unread` is hashed, and the scores that were learned from it are left out.
        """
        is_code = self.categorical | [getattr(f, "lenient", False) for f in self.fields]
        if not self.unread:
            return cells, is_code
        kept = np.array([not isinstance(field, Score) for field in self.fields])
        hashes = [table[j].hashes for j in self.unread]
        categorical = np.r_[is_code[kept], [j != WHOLE for j in self.unread]]
        return np.column_stack([cells[:, kept], *hashes]), categorical

    def share_out(self, changes: Array) -> Array:
        """Return a value per column, given also a last one for a `WHOLE` sparse matrix."""
        scores = [field for field in self.fields if isinstance(field, SparseScore)]
        shared = changes[:-1].copy()
        for score in scores:
            shared[score.terms] += changes[-1] * score.shares / len(scores)
        return shared

    def extended(
        self, table: Any, blank: Array, max_levels: int = MAX_LEVELS
    ) -> "Schema":
        """Return the schema with a stream's new levels appended, in order of arrival.

        A `blank` field has had no value yet, so it may still turn out to be of any kind.
        The number of fields stays. If nothing is new, the schema itself is returned.
        """
        if self.is_numeric and not blank.any():
            return self
        columns, fields = Columns.of(table), list(self.fields)
        for k, field in enumerate(self.fields):
            if isinstance(field, Ignored) and field.reason == EMPTY:
                reader = Reader(Observed(columns), max_levels, stream=True)
                column = columns[field.source]
                found = reader.fields(field.source, column, False)[0][0]
                field = field if isinstance(found, Ignored) else found
            if isinstance(field, Category) and not field.ordered:
                field = replace(field, levels=[]) if blank[k] else field
                field = _with_new_levels(field, columns[field.source], max_levels)
            fields[k] = field
        is_same = all(new is old for new, old in zip(fields, self.fields, strict=True))
        return self if is_same else replace(self, fields=fields)

    def decode(self, column: int, values: Array) -> Array:
        """Return what one column's cells stand for."""
        return self.fields[column].decode(values)

    def read(self, table: Any, *, keep_unseen: bool = False) -> Array:
        """Return the cells, of shape (n_rows, n_fields). They may be `table` itself.

        An unknown level is NaN, or with `keep_unseen` the number of known levels.
        """
        columns = Columns.of(table)
        if self.is_numeric and columns.numeric[self.sources].all():
            cells = columns.block(self.sources)
        else:
            cells = self._read_fields(columns, keep_unseen)
        if cells.dtype.kind == "f" and np.isinf(cells).any():
            refuse_infinity(cells, [columns.names[j] for j in self.sources])
        return cells

    def _read_fields(self, columns: Columns, keep_unseen: bool) -> Array:
        table, left = columns.table, dict(enumerate(self.fields))
        cells = np.full((table.shape[0], len(left)), np.nan, order="F")
        # Making a `Column` costs as much as predicting a row, so do without where possible.
        if len(cells) == 1 and isinstance(table, np.ndarray):
            row = table[0]
            for k, field in enumerate(self.fields):
                if (cell := field.read_plain(row[field.source])) is not None:
                    cells[0, k] = cell
                    del left[k]
        elif len(plain := self._numbers[columns.numeric[self.sources[self._numbers]]]):
            cells[:, plain] = columns.block(self.sources[plain])
            left = {k: left[k] for k in sorted(left.keys() - set(plain.tolist()))}
        for k, field in left.items():
            if keep_unseen and isinstance(field, Category):
                cells[:, k] = field.read(columns[field.source], len(field.levels))
            elif not isinstance(field, Ignored):
                cells[:, k] = field.read(columns[field.source])
        for flag, masked in self.masks.items():
            cells[np.ix_(cells[:, flag] == 1, masked)] = np.nan
        return cells


def is_wide_sparse(table: Any) -> bool:
    """Tell whether a table is a sparse matrix with too many columns to read each."""
    return bool(sparse.issparse(table) and table.shape[1] > MAX_SPARSE_COLUMNS)


def _with_new_levels(field: Category, column: Column, max_levels: int) -> Category:
    """Return a category with the values appended that are no level yet."""
    values, codes = column.factorized
    if not column.coded:
        values = [values[k] for k in dict.fromkeys(codes.tolist()) if k >= 0]
    had_text = isinstance(field.levels[0], str) if field.levels else column.is_text
    # As in `fit`, a spelling that is learned from is a level of its own.
    if had_text != column.is_text and column.kind in ("text", "number"):
        field.check_type(column)
        texts = [str(v).removesuffix(".0") for v in values if field.find(v) is None]
        values = texts if had_text else [*map(float, filter(NUMERAL.fullmatch, texts))]
    new = [value for value in dict.fromkeys(values) if value not in field.codes]
    new = new[: max(max_levels - len(field.levels), 0)]
    return replace(field, levels=field.levels + new) if new else field


def refuse_infinity(cells: Array, names: Sequence[Any]) -> None:
    """Raise an error that names the first column with an infinite cell."""
    if (infinite := np.isinf(cells)).any():
        raise infinity_error(names[int(infinite.any(axis=0).argmax())])


def categorical_mask(choice: Any, names: list[Any]) -> Array:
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
