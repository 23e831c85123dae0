"""Writing values into the missing cells of a user's table, in the types that it has."""

from datetime import UTC, datetime, timedelta
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._runtime.typing import Array
from .columns import Column, as_table, read_column
from .dates import spelling, time_zone
from .fields import DatePart, Field


def with_cells_filled(X: Any, fills: Array, fields: list[Field]) -> Any:
    """Return a copy of a table with the decoded `fills` in its missing cells.

    `fills` has a column for each field, with NaN where nothing is to be filled. The
    fields are one for each of the table's columns, or for some of a sparse matrix's.
    """
    table = as_table(X)
    if sparse.issparse(table):
        rows, gaps = table.tocoo().row, np.isnan(table.data)
        table.data[gaps] = 0  # A column without a field is mostly 0.
        for field, column in zip(fields, fills.T, strict=True):
            own = gaps & (table.indices == field.source)
            table.data[own] = field.decode(column[rows[own]])
        return type(X)(table).astype(X.dtype)
    is_array = isinstance(table, np.ndarray)
    table = table.copy() if is_array else table.clone()
    for k in np.flatnonzero(~np.isnan(fills).all(axis=0)).tolist():
        field, j = fields[k], fields[k].source
        column = read_column(table, j)
        rows = np.flatnonzero(~np.isnan(fills[:, k]) & (column.factorized[1] < 0))
        values = field.decode(fills[rows, k]).tolist()
        if not values:
            continue
        if is_array:
            if table.dtype.kind == "f" and isinstance(values[0], str):
                table = table.astype(object)
            table[rows, j] = _as_given(values, column, field, table[:, j].tolist())
        else:
            filled = _filled(table[:, j], rows, values, column, field)
            table = table.with_columns(filled)
    return table if is_array else table.to_native()


def _as_given(values: list[Any], column: Column, field: Field, cells: Any) -> list[Any]:
    """Return values in the type, and the spelling, of a column's present cells."""
    if column.kind == "number" and column.factorized[0] and isinstance(values[0], str):
        return [float(value) for value in values]
    if not column.is_text or isinstance(values[0], str):
        return values
    like = cells[int((column.factorized[1] >= 0).argmax())]
    if not isinstance(field, DatePart):
        return [str(value).removesuffix(".0") for value in values]
    if isinstance(like, str):
        pattern = spelling(like, field.calendar.order or "dmy")
        if pattern in ("iso", "mixed") or field.part == "duration":
            is_day = len(like) <= 10 and field.part == "elapsed"
            return [str(value.date() if is_day else value) for value in values]
        return [value.strftime(pattern) for value in values]
    if isinstance(like, datetime):
        return [value.replace(tzinfo=like.tzinfo) for value in values]
    if isinstance(like, timedelta):
        return values
    return [
        v.date() if isinstance(v, datetime) else (datetime.min + v).time()
        for v in values
    ]


def _filled(
    series: Any, rows: Array, values: list[Any], column: Column, field: Field
) -> Any:
    dtype, backend, native = series.dtype, series.implementation, series.to_native()
    cells = np.fromiter(series.to_list(), object)
    values = _as_given(values, column, field, cells)
    if dtype.is_integer() or dtype == nw.Boolean:
        values = [(round if dtype.is_integer() else bool)(value) for value in values]
    # A local time may not exist, unlike a UTC one.
    if column.zone and column.kind == "date":
        zone = time_zone(column.zone)
        values = [value.replace(tzinfo=zone).astimezone(UTC) for value in values]
    kind = native.type if backend.is_pyarrow() else native.dtype
    if column.declared and backend.is_pandas_like():
        known = {str(level).strip(" "): level for level in kind.categories}
        values = [known.get(str(value), value) for value in values]
        new = dict.fromkeys(value for value in values if value not in kind.categories)
        kind = native.cat.add_categories(list(new)).dtype
    if (dtype == nw.Unknown or dtype.is_float()) and not column.factorized[0]:
        # An empty column has no type of its own.
        kind = kind if dtype.is_float() and isinstance(values[0], float) else None
    cells[rows] = values
    make = backend.to_native_namespace()
    if backend.is_pyarrow():
        made = make.chunked_array([cells.tolist()], kind)
    else:
        made = make.Series(cells.tolist(), dtype=kind)
    return nw.from_native(made, series_only=True).alias(series.name)
