"""Splitting a frame, an array or a sparse matrix into columns, whatever its library."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from scipy import sparse
from sklearn.utils import check_array

from .._runtime.typing import Array

#: The position that stands for a whole sparse matrix, as one column.
WHOLE = -1

_NUMBER_TYPES = (Real, Decimal, np.bool_)
_TIME_TYPES = (date, time, timedelta, np.datetime64, np.timedelta64)
# By name, because pandas is not a dependency.
_MISSING_TYPES = {"NoneType", "NAType", "NaTType"}
_LABEL_TYPES = {"Interval", "Period", "UUID"}
# From here on a float cannot hold every integer.
_EXACT_LIMIT = 2.0**53
# With more cells than this, pandas finds the distinct ones faster than Python does.
_FEW_CELLS = 100


@dataclass
class Column:
    """One column of a user's table.

    Attributes
    ----------
    name : str or int
    kind : {"number", "text", "date", "duration", "matrix"}
        Python's dates and times are text, in their ISO spelling.
    numbers : ndarray or None
        Floats with NaN for a missing cell; None for text. A duration is in seconds, and
        a date in seconds since 1970, in UTC if it has a `zone`.
    coded : (list, ndarray) or None
        The value of `factorized`, for text and for integers that a float cannot hold.
    declared : bool
        Whether its dtype says that it is categorical.
    order : list or None
        The levels of an ordered category.
    zone : str or None
        The name or the offset of its dates' time zone.
    zoned : narwhals Series or None
        The dates, if their dtype has a time zone.
    cache : dict
        The results of `cached`.
    """

    name: Any
    kind: str
    numbers: Any = None
    coded: tuple[list[Any], Array] | None = None
    declared: bool = False
    order: list[Any] | None = None
    zone: str | None = None
    zoned: Any = None
    cache: dict[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def is_text(self) -> bool:
        """Whether the values are strings."""
        return self.kind == "text"

    @cached_property
    def factorized(self) -> tuple[list[Any], Array]:
        """The distinct values, and each cell's index among them, or -1 if it is missing."""
        if self.coded:
            return self.coded
        if self.zoned is not None:
            return _from_cells(self.name, self.zoned.to_list()).factorized
        distinct, codes = np.unique(self.numbers, return_inverse=True)
        codes[np.isnan(self.numbers)] = -1
        found = distinct[~np.isnan(distinct)].tolist()
        if self.kind != "number":
            make = np.datetime64 if self.kind == "date" else np.timedelta64
            found = [_spell(make(round(1e6 * v), "us")) for v in found]
        return found, codes

    @cached_property
    def value_hashes(self) -> Array:
        """A number for each distinct value, the same in any table and any process."""
        texts = (str(value).encode(errors="replace") for value in self.factorized[0])
        return np.fromiter(map(zlib.crc32, texts), float)

    def in_hash_order(self, counts: Array) -> Array:
        """Return the distinct values with a count, in an order that the rows' does not change."""
        used = np.flatnonzero(counts)
        return used[np.argsort(self.value_hashes[used])]

    @property
    def hashes(self) -> Array:
        """A float for each row, which is equal for equal cells."""
        if self.kind == "matrix":  # A random projection.
            matrix = self.numbers.copy()
            matrix.data = np.arcsinh(np.nan_to_num(matrix.data, nan=np.pi))
            return matrix @ np.random.default_rng(0).random(matrix.shape[1])
        is_exact = not (self.is_text or (self.coded and _is_long(self.numbers)))
        return self.numbers if is_exact else self.spread(self.value_hashes)

    def spread(self, per_value: Any) -> Array:
        """Return a float for each cell, given one for each distinct value."""
        return np.append(per_value, np.nan)[self.factorized[1]]

    def cached(self, key: Any, compute: Callable[[], Any]) -> Any:
        """Return a result that several readings of the column share."""
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]


class Columns:
    """What `as_table` returned, with each column converted at most once."""

    def __init__(self, table: Any, names: Sequence[Any] | None = None) -> None:
        self.table, self.names = table, names or column_names(table)
        self._read: dict[int, Column] = {}
        self._blocks: dict[bytes, Array] = {}

    @classmethod
    def of(cls, table: Any) -> "Columns":
        """Wrap a table, unless it is wrapped."""
        return table if isinstance(table, cls) else cls(table)

    def __getitem__(self, position: int) -> Column:
        if position not in self._read:
            self._read[position] = read_column(self.table, position)
            self._read[position].name = self.names[position]
        return self._read[position]

    @cached_property
    def numeric(self) -> Array:
        """Whether each column's dtype is one of numbers."""
        if not isinstance(self.table, nw.DataFrame):
            return np.full(len(self.names), self.table.dtype.kind in "biuf")
        dtypes = self.table.schema.values()
        return np.array([dtype.is_float() or dtype.is_integer() for dtype in dtypes])

    def block(self, positions: Array) -> Array:
        """Return some of the `numeric` columns. It may be the table's memory."""
        if (key := positions.tobytes()) not in self._blocks:
            self._blocks[key] = self._convert(positions)
        return self._blocks[key]

    def _convert(self, positions: Array) -> Array:
        is_all = np.array_equal(positions, np.arange(len(self.names)))
        part = self.table if is_all else self.table[:, positions.tolist()]
        if sparse.issparse(part):
            return part.toarray()
        cells = part if isinstance(part, np.ndarray) else part.to_numpy()
        if cells.dtype != object:
            return cells
        return np.column_stack([self[j].numbers for j in positions.tolist()])


def as_table(X: Any) -> Any:
    """Return a narwhals frame, a 2-D array or a CSR array, with rows and columns."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biufOmM":
        return X
    if is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        if 0 in frame.shape:
            raise ValueError(f"X needs a row and a column; its shape is {frame.shape}.")
        return frame
    if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first, as with X.collect().")
    if np.ma.isMaskedArray(X):
        X = np.where(np.ma.getmaskarray(X), np.array(None), X.data)
    table = check_array(
        X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X"
    )
    if sparse.issparse(table):
        table = sparse.csr_array(table, dtype=float, copy=True)
        table.sum_duplicates()
        table.eliminate_zeros()
        if (infinite := np.isinf(table.data)).any():
            raise infinity_error(int(table.indices[infinite].min()))
        return table
    # In a list that has any text, NumPy turns the numbers into text too.
    return np.array(X, dtype=object) if table.dtype.kind in "UST" else table


def as_objects(frame: Any) -> Array:
    """Return the cells of a pandas frame, each of its own type."""
    # One row is far quicker to take by itself, but numbers alone would get one type.
    if len(frame) == 1 and (row := frame.iloc[0]).dtype.kind == "O":
        return row.to_numpy(object)[None]
    return frame.to_numpy(object)


def infinity_error(name: Any) -> ValueError:
    """Return the error for a column with an infinite cell."""
    return ValueError(
        f"Column {name!r} of X contains infinity. Replace it with a finite number, or "
        "with NaN if it stands for a missing value."
    )


def column_names(table: Any) -> Sequence[Any]:
    """Return a frame's names, or an array's positions."""
    return table.columns if isinstance(table, nw.DataFrame) else range(table.shape[1])


def read_column(table: Any, position: int) -> Column:
    """Return one column of what `as_table` returned."""
    if position == WHOLE:  # A model of a sparse matrix may be given a dense one.
        if not sparse.issparse(table):
            dense = Columns(table).block(np.arange(table.shape[1]))
            table = sparse.csr_array(dense, dtype=float)
        return Column(position, "matrix", table)
    if isinstance(table, np.ndarray):
        return _from_array(position, table[:, position])
    if sparse.issparse(table):
        return _from_array(position, table[:, [position]].toarray()[:, 0])
    series = table.get_column(table.columns[position])
    name, dtype = series.name, series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        first = series.drop_nulls().head(1).to_list() or [datetime.now(UTC)]
        zone = _zone_name(first[0]) or str(timezone(first[0].utcoffset()))[3:] or "UTC"
        return replace(_from_array(name, utc), zone=zone, zoned=series)
    if dtype.is_numeric() or isinstance(dtype, nw.Boolean | nw.Datetime | nw.Duration):
        column = _from_array(name, series.to_numpy())
        # With a missing cell, NumPy gets a frame's integers as floats.
        if not (dtype.is_integer() and _is_long(column.numbers)):
            return column
    is_coded = isinstance(dtype, nw.String | nw.Categorical | nw.Enum)
    if is_coded and len(series) > _FEW_CELLS and series.implementation.is_pandas():
        codes, distinct = series.to_native().factorize()
        column = _from_cells(name, distinct.tolist())
        values, places = column.factorized
        column.coded = column.factorized = values, np.append(places, -1)[codes]
        if not column.is_text:
            column.numbers = np.append(column.numbers, np.nan)[codes]
    else:
        column = _from_cells(name, series.to_list())
    column.declared = isinstance(dtype, nw.Categorical | nw.Enum)
    if isinstance(dtype, nw.Enum):
        column.order = _from_cells(name, list(dtype.categories)).factorized[0]
    elif series.implementation.is_pyarrow() and nw.is_ordered_categorical(series):
        levels = series.cat.get_categories().to_list()
        column.order = _from_cells(name, levels).factorized[0]
    return column


def _zone_name(cell: Any) -> str | None:
    """Return the name of a date's zone, whether that is zoneinfo's, pytz's or dateutil's."""
    zone = getattr(cell, "tzinfo", None)
    path = getattr(zone, "_filename", "").partition("zoneinfo/")[2]
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or path or None


def is_missing(cell: Any) -> bool:
    """Tell whether a cell is None, NaN or one of pandas's markers."""
    return type(cell).__name__ in _MISSING_TYPES or bool(cell != cell)


def _is_long(numbers: Array) -> bool:
    return bool((abs(numbers) >= _EXACT_LIMIT).any())


def _from_array(name: Any, values: Array) -> Column:
    kind = values.dtype.kind
    if kind in "mM":
        ticks = values.astype(f"{kind}8[us]")
        seconds = np.where(np.isnat(ticks), np.nan, ticks.view(np.int64) / 1e6)
        return Column(name, "date" if kind == "M" else "duration", seconds)
    if kind in "biuf":
        numbers = np.asarray(values, float)
        if kind == "f" or not _is_long(numbers):
            return Column(name, "number", numbers)
    return _from_cells(name, values.tolist())


def _from_cells(name: Any, cells: list[Any]) -> Column:
    types = {t for t in set(map(type, cells)) if t.__name__ not in _MISSING_TYPES}
    for kind in types:
        is_known = issubclass(kind, (str, *_NUMBER_TYPES, *_TIME_TYPES))
        if not is_known and kind.__name__ not in _LABEL_TYPES:
            raise TypeError(
                f"Column {name!r} holds a {kind.__name__}, but each cell of the X "
                "argument must be a string, a number or a date. Convert or drop the column."
            )
    has_times = any(issubclass(kind, _TIME_TYPES) for kind in types)
    zone = None
    if has_times and (zoned := [c for c in cells if getattr(c, "tzinfo", None)]):
        # Equal instants may differ on their clocks, so they are spelled one by one.
        cells, zone = list(map(_spell, cells)), _zone_name(zoned[0])
    if has_times or not all(issubclass(kind, _NUMBER_TYPES) for kind in types):
        return Column(name, "text", coded=_factorize(cells, _spell), zone=zone)
    distinct, codes = _factorize(cells, _exact)
    numbers = np.array([*distinct, np.nan], float)
    if all(abs(value) < _EXACT_LIMIT for value in distinct):
        distinct = numbers[:-1].tolist()
    return Column(name, "number", numbers[codes], (distinct, codes))


def _factorize(
    cells: list[Any], convert: Callable[[Any], Any]
) -> tuple[list[Any], Array]:
    """Return the distinct converted cells, and each cell's index; -1 if it became None."""
    found: dict[Any, int] = {None: -1}
    codes = dict.fromkeys(cells, -1)
    for cell in codes:
        codes[cell] = found.setdefault(convert(cell), len(found) - 1)
    return list(found)[1:], np.fromiter(map(codes.get, cells), np.intp, len(cells))


def _exact(cell: Any) -> float | int | None:
    if is_missing(cell):
        return None
    return int(cell) if isinstance(cell, Integral) else float(cell)


def _spell(cell: Any) -> str | None:
    if type(cell) is not str:
        if is_missing(cell):
            return None
        if isinstance(cell, np.datetime64 | np.timedelta64):
            cell = cell.astype(f"{cell.dtype.kind}8[us]").item()
        if isinstance(cell, timedelta):  # pandas spells its own kind differently.
            return str(timedelta(seconds=cell.total_seconds()))
        cell = str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
    # Padding is left by how a file was written, and does not make a new level.
    return cell.strip(" ") or None
