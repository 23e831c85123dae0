"""The ways to turn one column of a user's table into one column of floats, the cells."""

import re
import warnings
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array
from .columns import Column
from .dates import EPOCH, PARTS, WEEKDAYS, Calendar
from .text import fold, spaced

NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
SPECIAL_NUMBER = re.compile(r"[-+]?(nan|inf)", re.I)
# A batch has lost its levels if under this share of its rows have a known one, it has
_KNOWN_SHARE = 0.05
# at least this many rows,
_MIN_BATCH = 20
# and it has at least this share as many new values as it should have levels.
_NEW_SHARE = 0.6


@dataclass
class Field:
    """One column of the cells.

    Attributes
    ----------
    source : int
        The position of the table's column that it is read from.
    """

    source: int

    def read(self, column: Column) -> Array:
        """Return a float for each cell, with NaN for a missing one."""
        raise NotImplementedError

    def read_plain(self, cell: Any) -> float | None:
        """Return what `read` makes of one cell if that is quick to tell, or else None."""
        return None

    def decode(self, cells: Array) -> Array:
        """Return the values that some cells stand for."""
        return cells

    def describe(self) -> str:
        """Return how the column is read, in a few words."""
        raise NotImplementedError


@dataclass
class Ignored(Field, Record, tag="ignored"):
    """A column that counts as missing, whatever it holds, and the reason."""

    reason: str

    def read(self, column: Column) -> Array:
        return np.full(len(column.factorized[1]), np.nan)

    def describe(self) -> str:
        return f"ignored: {self.reason}"


@dataclass
class Number(Field, Record, tag="number"):
    """A number.

    Attributes
    ----------
    parsed : bool
        Whether training had it as text.
    lenient : bool
        Whether text that is no number counts as missing, as among codes, or is refused.
    """

    parsed: bool = False
    lenient: bool = False

    def read(self, column: Column) -> Array:
        if column.kind == "number":
            return column.numbers
        return column.spread([self._parse(v, column) for v in column.factorized[0]])

    def read_plain(self, cell: Any) -> float | None:
        is_plain = isinstance(cell, float | int | np.float32 | np.int64)
        return float(cell) if is_plain else None

    def _parse(self, value: Any, column: Column) -> float:
        text = value.strip() if column.is_text else "?"
        if self.lenient:
            number = float(text) if NUMERAL.fullmatch(text) else np.nan
            return number if abs(number) < np.inf else np.nan
        if not text or NUMERAL.fullmatch(text) or SPECIAL_NUMBER.fullmatch(text):
            return float(text or "nan")
        raise ValueError(
            f"Column {column.name!r} was numeric in training, but holds "
            f"{'text' if column.is_text else column.kind + 's'}, such as {value!r}. "
            "Convert it to numbers, with NaN for missing."
        )

    def describe(self) -> str:
        return "number"


def spelling_key(level: Any) -> Any:
    """Return what is left of a level without its case, spaces, Unicode form and type."""
    text = fold(str(level)).strip()
    if NUMERAL.fullmatch(text):
        return Decimal(text)
    return {"true": 1, "false": 0}.get(text, "".join(text.split()))


@dataclass
class Category(Field, Record, tag="category"):
    """The index of a level.

    A value that is no level, but has the `spelling_key` of exactly one, is that level.

    Attributes
    ----------
    levels : list of str, or list of numbers
        Floats, unless an integer is too long for one.
    ordered : bool
        Whether the levels are in the user's order.
    variety : float
        The effective number of levels in training. It is 0 if new levels are usual.
    """

    levels: list[Any]
    ordered: bool = False
    variety: float = 0.0

    @cached_property
    def codes(self) -> dict[Any, int]:
        """Each level's index. A fraction is also found in the other float precision."""
        codes = {level: code for code, level in enumerate(self.levels)}
        for level, code in list(codes.items()):
            if type(level) is float and level % 1:
                single = np.float32(level)
                codes.setdefault(float(single), code)
                if float(single) == level:
                    codes.setdefault(float(str(single)), code)
        return codes

    @cached_property
    def _codes_by_key(self) -> dict[Any, int | None]:
        codes: dict[Any, int | None] = {}
        for code, key in enumerate(map(spelling_key, self.levels)):
            codes[key] = None if key in codes else code
        return codes

    def find(self, value: Any) -> int | None:
        """Return the index of a value's level, if it has one."""
        code = self.codes.get(value)
        if code is not None or not self.levels:
            return code
        if type(value) is int and type(self.levels[0]) is float:
            return self.codes.get(float(value))
        return self._codes_by_key.get(spelling_key(value))

    def read(self, column: Column, unseen: float = np.nan) -> Array:
        """Return each cell's level, or else `unseen`, or NaN if it is missing."""
        values = column.factorized[0]
        codes = list(map(self.find, values))
        if values and codes.count(None) == len(codes):
            self.check_type(column)
        is_new = np.array([code is None for code in codes], bool)
        if self.variety and is_new.sum() > 1:
            self._warn_if_recoded(column, is_new)
        return column.spread(np.where(is_new, unseen, np.array(codes, float)))

    def read_plain(self, cell: Any) -> float | None:
        return self.codes.get(cell) if isinstance(cell, str | float | int) else None

    def _warn_if_recoded(self, column: Column, is_new: Array) -> None:
        values, codes = column.factorized
        counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
        n_rows, new = int(counts.sum()), np.flatnonzero(is_new & (counts > 0))
        if (
            n_rows >= _MIN_BATCH
            and counts[~is_new].sum() < _KNOWN_SHARE * n_rows
            and len(new) > max(1, _NEW_SHARE * min(self.variety, n_rows))
        ):
            warnings.warn(
                f"Column {column.name!r} has almost none of its levels from training, "
                f"such as {self.levels[0]!r}. It holds {values[new[0]]!r} and others, "
                "which count as unseen. If it was recoded, code it as in training.",
                stacklevel=2,
            )

    def check_type(self, column: Column) -> None:
        """Refuse numbers in place of words, and the reverse.

        Zeros pass, since wrappers probe a model with them.
        """
        values = column.factorized[0]
        if not (self.levels and any(values)) or column.kind in ("date", "duration"):
            return
        had_text = isinstance(self.levels[0], str)
        keys = self._codes_by_key if had_text else map(spelling_key, values)
        if had_text != column.is_text and all(isinstance(key, str) for key in keys):
            raise ValueError(
                f"Column {column.name!r} had levels such as {self.levels[0]!r} in training, "
                f"but holds {values[0]!r}. Give it the type that it had in training."
            )

    def decode(self, cells: Array) -> Array:
        is_float = all(type(level) is float for level in self.levels)
        named = np.array([*self.levels, None], float if is_float else object)
        return named[np.nan_to_num(cells, nan=-1).astype(int)]

    def describe(self) -> str:
        return f"{'ordered ' * self.ordered}category of {len(self.levels):,} levels"


@dataclass
class DatePart(Field, Record, tag="date_part"):
    """One number about a date, on its local clock, or a duration.

    Attributes
    ----------
    part : str
        "elapsed" is days since 1970, and "hour" runs from 0 to 24, both with fractions.
        "weekday" is an index in `WEEKDAYS`; "day" and "month" count from 1. "duration"
        is the hours in a duration or in a time of day.
    calendar : Calendar
    """

    part: str
    calendar: Calendar

    @property
    def levels(self) -> list[str] | None:
        """The weekdays, which are an ordered category."""
        return WEEKDAYS if self.part == "weekday" else None

    @property
    def ordered(self) -> bool:
        """As for `Category`."""
        return self.part == "weekday"

    def read(self, column: Column) -> Array:
        seconds = partial(self.calendar.seconds, column, self.part == "duration")
        return PARTS[self.part](column.cached(self.calendar, seconds))

    def read_plain(self, cell: Any) -> float | None:
        moment: Any = self.calendar.moment(cell) if isinstance(cell, str) else cell
        is_date = isinstance(moment, datetime) and self.part != "duration"
        if not is_date or moment != moment or moment.tzinfo:
            return None
        since = datetime.combine(moment.date(), moment.time()) - EPOCH
        return PARTS[self.part](since.total_seconds())

    def decode(self, cells: Array) -> Array:
        """Return Python's dates for "elapsed", and its durations for "duration"."""
        if self.part not in ("elapsed", "duration"):
            return cells
        unit, dtype = (86_400, "M8[s]") if self.part == "elapsed" else (3600, "m8[s]")
        return (unit * cells).round().astype(dtype).astype(object)

    def describe(self) -> str:
        return {"elapsed": "date", "day": "day of the month"}.get(self.part, self.part)


@dataclass
class Placeholder(Field, Record, tag="placeholder"):
    """1 where a column has a far value that stands for "none", such as 9999-12-31.

    In those rows `Schema.read` makes the column's numbers and date parts missing.

    Attributes
    ----------
    main : Number or DatePart
    value : float
        What `main` reads there.
    """

    main: Field
    value: float

    def read(self, column: Column) -> Array:
        return self.flag(self.main.read(column))

    def flag(self, cells: Any) -> Any:
        """Return 1 for each of `main`'s cells that is the value in either precision."""
        return (abs(cells / 2 - self.value / 2) <= 5e-8 * abs(self.value)).astype(float)

    def describe(self) -> str:
        return "placeholder"


@dataclass
class Word(Field, Record, tag="whole_word"):
    """1 if a text has a word's tokens in a row, by `tokenize`, and otherwise 0."""

    word: str

    def read(self, column: Column) -> Array:
        values, word = column.factorized[0], spaced(self.word)
        texts = column.cached("spaced", lambda: [spaced(str(v)) for v in values])
        return column.spread([word in text for text in texts])

    def describe(self) -> str:
        return "text"
