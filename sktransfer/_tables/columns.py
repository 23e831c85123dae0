"""Splitting a frame or an array into columns of numbers and columns of text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from sklearn.utils import check_array

from .._runtime.typing import Array

_NUMBER_TYPES = (Real, Decimal, np.bool_)
# By name, because pandas is not a dependency.
_MISSING_TYPES = {"NoneType", "NAType", "NaTType"}
_TIME_TYPES = {"date", "datetime", "datetime64", "Timestamp", "time", "timedelta"}


@dataclass
class Column:
    """One column of a user's table.

    Attributes
    ----------
    name : str or int
    values : ndarray
        Floats with NaN for a missing cell, or strings (dtype object) with None.
    declared : bool
        Whether its dtype says that it is categorical.
    """

    name: Any
    values: Array
    declared: bool = False

    @property
    def is_text(self) -> bool:
        """Whether the values are strings."""
        return bool(self.values.dtype == object)

    @property
    def present(self) -> Array:
        """Whether each cell has a value."""
        values = self.values
        return (
            np.not_equal(values, np.array(None)) if self.is_text else ~np.isnan(values)
        )


def as_table(X: Any) -> Any:
    """Return a narwhals frame or a two-dimensional array, with rows and columns."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biufO":
        return X
    if is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        if 0 in frame.shape:
            raise ValueError(f"X needs a row and a column; its shape is {frame.shape}.")
        return frame
    if np.ma.isMaskedArray(X):
        X = np.where(np.ma.getmaskarray(X), np.array(None), X.data)
    table = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    # In a list that has any text, NumPy turns the numbers into text too.
    return np.array(X, dtype=object) if table.dtype.kind in "US" else table


def is_numeric(table: Any) -> bool:
    """Tell whether every column's dtype is one of numbers."""
    if isinstance(table, np.ndarray):
        return table.dtype.kind in "biuf"
    return all(
        dtype.is_float() or dtype.is_integer() for dtype in table.schema.values()
    )


def as_array(table: Any) -> Array:
    """Return the cells of a table of numbers, which may share its memory."""
    cells = table if isinstance(table, np.ndarray) else table.to_numpy()
    if cells.dtype != object:
        return cells
    return np.column_stack([column.values for column in read_columns(table)])


def column_names(table: Any) -> Sequence[Any]:
    """Return a frame's names, or an array's positions."""
    return range(table.shape[1]) if isinstance(table, np.ndarray) else table.columns


def read_column(table: Any, position: int) -> Column:
    """Return one column of what `as_table` returned."""
    if isinstance(table, np.ndarray):
        return Column(position, _typed(position, table[:, position]))
    series = table[:, position]
    name, dtype = series.name, series.dtype
    if dtype.is_temporal():
        raise date_error(name)
    values = series.to_numpy() if dtype.is_numeric() or dtype == nw.Boolean else None
    if values is None or values.dtype == object:
        values = np.fromiter(series.to_list(), object)
    return Column(name, _typed(name, values), dtype in (nw.Categorical, nw.Enum))


def read_columns(table: Any) -> Iterator[Column]:
    """Yield each column in turn."""
    return (read_column(table, position) for position in range(table.shape[1]))


def is_missing(cell: Any) -> bool:
    """Tell whether a cell is None, NaN or one of pandas's markers."""
    return type(cell).__name__ in _MISSING_TYPES or bool(cell != cell)


def date_error(name: Any) -> ValueError:
    """Return the error for a column of dates."""
    return ValueError(
        f"Column {name!r} holds dates or times. Drop it, or turn it into numbers such "
        "as the year, the weekday or the days since a start."
    )


def _typed(name: Any, values: Array) -> Array:
    if values.dtype.kind in "biuf":
        return np.asarray(values, float)
    if values.dtype.kind in "mM":
        raise date_error(name)
    cells = values.tolist()
    types = set(map(type, cells))
    if any(kind.__name__ in _TIME_TYPES for kind in types):
        raise date_error(name)
    missing = {kind for kind in types if kind.__name__ in _MISSING_TYPES}
    for kind in types - missing:
        if not issubclass(kind, (str, *_NUMBER_TYPES)) and kind.__name__ != "Interval":
            raise TypeError(
                f"Column {name!r} holds a {kind.__name__}, but each cell of the X "
                "argument must be a string or a number. Convert or drop the column."
            )
    if all(issubclass(kind, _NUMBER_TYPES) for kind in types - missing):
        return np.array([np.nan if type(c) in missing else c for c in cells], float)

    def as_text(cell: Any) -> str | None:
        if is_missing(cell):
            return None
        if isinstance(cell, _NUMBER_TYPES):
            text = next(c for c in cells if isinstance(c, str))
            raise ValueError(
                f"Column {name!r} mixes numbers, such as {cell!r}, with text, such as "
                f"{text!r}. Make it all numbers, with NaN for missing, or all text."
            )
        # Padding is left by how a file was written, and does not make a new level.
        return str(cell).strip(" ") or None

    texts = {cell: as_text(cell) for cell in dict.fromkeys(cells)}
    return np.fromiter(map(texts.get, cells), object, len(cells))


def with_cells_filled(
    X: Any, fills: Array, decode: Callable[[int, Array], Array]
) -> Any:
    """Return a copy of a table with ``decode(column, fills)`` where `fills` is not NaN."""
    table = as_table(X)
    if isinstance(table, np.ndarray):
        table = table.astype(np.result_type(table, np.float32))
    else:
        table = table.clone()
    for j in np.flatnonzero(~np.isnan(fills).all(axis=0)).tolist():
        rows = np.flatnonzero(~np.isnan(fills[:, j]))
        values = decode(j, fills[rows, j])
        if isinstance(table, np.ndarray):
            table[rows, j] = values
            continue
        series = table[:, j]
        cells = np.fromiter(series.to_list(), object)
        cells[rows] = values
        dtype = series.dtype
        if read_column(table, j).values.dtype == values.dtype == float:
            cells = cells.astype(float)
            dtype = dtype if dtype.is_numeric() or dtype == nw.Boolean else nw.Float64
        elif dtype != nw.Categorical:
            cells, dtype = cells.astype(str), nw.String
        filled = nw.new_series(
            series.name, cells.tolist(), backend=table.implementation
        )
        table = table.with_columns(filled.cast(dtype))
    return table if isinstance(table, np.ndarray) else table.to_native()
