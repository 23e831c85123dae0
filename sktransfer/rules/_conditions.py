"""A test of one column: how it runs, and how it reads."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from .._runtime.migrations.tables_fields import OldWord
from .._runtime.typing import Array
from .._tables.columns import Column
from .._tables.dates import WEEKDAYS, Calendar
from .._tables.fields import Category, DatePart, Field, Number, Word
from .._tables.schema import refuse_infinity

#: What JSON can hold of a class or a level.
Label: TypeAlias = str | bool | int | float

_EPOCH = datetime(1970, 1, 1)
_MONTHS = "January February March April May June July August September October November December"
#: The parts of a date that are counted in seconds, and the seconds in a unit of their cells.
SECONDS = {"date": 86_400, "time": 3600, "duration": 3600}
#: The other parts, and the name of each of their cells.
NAMES: dict[str, dict[int, str]] = {
    "weekday": dict(enumerate(WEEKDAYS)),
    "day": {day: str(day) for day in range(1, 32)},
    "month": dict(enumerate(_MONTHS.split(), 1)),
}
#: What the table layer calls a part, where it has another name.
FIELD_PARTS = {"date": "elapsed", "time": "hour"}


def show(value: Any) -> str:
    """Return a number, a label or a name as it is, and on one line."""
    if isinstance(value, float):
        return repr(float(value) + 0.0).removesuffix(".0")
    text = str(value)
    return text if text.isprintable() and text else repr(text)


@dataclass(frozen=True)
class _Test:
    feature: str

    def __str__(self) -> str:
        return self.describe(show(self.feature))

    def describe(self, name: str) -> str:
        """Return the condition as text, with `name` for its feature."""
        raise NotImplementedError


def _or_missing(text: str, missing: bool) -> str:
    return f"({text} or missing)" if missing else text


def _about_presence(name: str, low: Any, high: Any, missing: bool) -> str:
    """Return the text of a range that is unbounded, or else empty."""
    if low is None and high is None:
        return f"{name} is {'anything' if missing else 'not missing'}"
    return f"{name} is {'missing' if missing else 'nothing'}"


@dataclass(frozen=True)
class Interval(_Test):
    """The condition ``low < feature <= high``.

    Attributes
    ----------
    feature : str
    low, high : float or None
        None leaves that side open. With ``low == high`` no number passes.
    missing : bool
        Whether a missing value passes.
    from_text : bool
        Whether training had the numbers as text.
    lenient : bool
        Whether text that is no number counts as missing, as among codes, or is refused.
    is_flag : bool
        Whether training had only 0 and 1, which then read as no and yes.
    """

    low: float | None = None
    high: float | None = None
    missing: bool = False
    from_text: bool = False
    lenient: bool = False
    is_flag: bool = False

    def holds(self, values: Array) -> Array:
        """Tell which of some floats, with NaN for missing, pass."""
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        return np.where(
            np.isnan(values), self.missing, (low < values) & (values <= high)
        )

    @property
    def field(self) -> Field:
        """What reads the column."""
        return Number(0, self.from_text, self.lenient)

    def _read(self, column: Column) -> Array:
        values = self.field.read(column)
        refuse_infinity(values[:, None], [self.feature])
        return values

    def _passes(self, column: Column) -> Array:
        return self.holds(self._read(column))

    def describe(self, name: str) -> str:
        """Return the condition as text, with `name` for its feature."""
        if self.low == self.high:
            return _about_presence(name, self.low, self.high, self.missing)
        if self.is_flag:
            answer = "yes" if self.high is None else "no"
            return _or_missing(f"{name} is {answer}", self.missing)
        if self.high is None:
            return _or_missing(f"{name} > {show(self.low)}", self.missing)
        start = "" if self.low is None else f"{show(self.low)} < "
        return _or_missing(f"{start}{name} <= {show(self.high)}", self.missing)


@dataclass(frozen=True)
class Levels(_Test):
    """The condition that a feature is, or is not, one of some levels.

    A missing value and a level that is not listed always go the same way. As in the
    networks, another spelling of a level, such as "yes" for "Yes", counts as that level.

    Attributes
    ----------
    feature : str
    levels : tuple of str, of numbers or of bool
    missing : bool
        If False, only the listed levels pass. If True, everything else does.
    lookalikes : tuple or None
        The levels that training kept apart from a listed one although only the spelling
        differs, as "Aa" does from "AA". With None, levels must be spelled as listed.
    """

    levels: tuple[Label, ...]
    missing: bool = False
    lookalikes: tuple[Label, ...] | None = ()

    @cached_property
    def field(self) -> Category:
        """What finds a value's level. The listed levels come first."""
        return Category(0, [*self.levels, *(self.lookalikes or ())])

    def _code(self, value: Any) -> int | None:
        find = self.field.codes.get if self.lookalikes is None else self.field.find
        return find(value)

    def lists(self, value: Any) -> bool:
        """Tell whether a value is one of the listed levels."""
        code = self._code(value)
        return code is not None and code < len(self.levels)

    def _passes(self, column: Column) -> Array:
        values = column.factorized[0]
        if all(self._code(value) is None for value in values):
            self.field.check_type(column)
        return (column.spread([*map(self.lists, values)]) == 1) != self.missing

    def describe(self, name: str, most: int | None = None) -> str:
        """Return the condition as text, with `name` for its feature and `most` of its levels."""
        # Quotes keep a level with a comma, or one called "missing", from misleading.
        levels = [repr(v) if isinstance(v, str) else show(v) for v in self.levels]
        if most and len(levels) > most + 1:
            levels[most:] = [f"and {len(levels) - most} more"]
        if len(levels) == 1:
            test = f"{'!=' if self.missing else '='} {levels[0]}"
        else:
            test = f"{'not in' if self.missing else 'in'} {{{', '.join(levels)}}}"
        return _or_missing(f"{name} {test}", self.missing)


def spell_part(part: str, number: int) -> str:
    """Return a part of a date as text, given its seconds or its index."""
    if part in NAMES:
        return NAMES[part][number]
    if part == "date":
        moment = _EPOCH + timedelta(seconds=number)
        return moment.isoformat(" ").removesuffix(" 00:00:00")
    minutes, seconds = divmod(abs(number), 60)
    text = f"{'-' * (number < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return text.removesuffix(":00")


def _read_part(part: str, text: str) -> int:
    """Undo `spell_part`."""
    if part in NAMES:
        return {name: number for number, name in NAMES[part].items()}[text]
    if part == "date":
        return round((datetime.fromisoformat(text) - _EPOCH).total_seconds())
    hours, minutes, seconds, *_ = (*map(int, text.lstrip("-").split(":")), 0)
    return (3600 * hours + 60 * minutes + seconds) * (-1 if text[0] == "-" else 1)


@dataclass(frozen=True)
class Period(_Test):
    """The condition that a date, on its local clock, or a duration lies in a range.

    Attributes
    ----------
    feature : str
    part : {"date", "time", "duration", "weekday", "day", "month"}
        What is compared: the whole date, the time of day, and so on.
    start, end : str or None
        Such as "2024-03-01", "07:30", "Monday", "15" or "March". None leaves that side
        open. A weekday, day or month at the end passes, and a date or time does not.
    missing : bool
        Whether a missing value passes.
    calendar : Calendar
        How training's dates were written, and their time zone.
    """

    part: str
    start: str | None = None
    end: str | None = None
    missing: bool = False
    calendar: Calendar = Calendar()  # noqa: RUF009

    @property
    def bounds(self) -> tuple[int | None, int | None]:
        """The least number that passes and the least above it that fails, as seconds or indices."""
        low, high = (
            None if text is None else _read_part(self.part, text)
            for text in (self.start, self.end)
        )
        return low, None if high is None else high + (self.part in NAMES)

    def holds(self, values: Array) -> Array:
        """Tell which of some seconds or indices, with NaN for missing, pass."""
        low, high = (None if bound is None else bound - 1 for bound in self.bounds)
        return Interval(self.feature, low, high, self.missing).holds(values)

    @property
    def field(self) -> Field:
        """What reads the part."""
        return DatePart(0, FIELD_PARTS.get(self.part, self.part), self.calendar)

    def _passes(self, column: Column) -> Array:
        return self.holds(whole_units(self.part, self.field.read(column)))

    def describe(self, name: str) -> str:
        """Return the condition as text, with `name` for its feature."""
        low, high = self.bounds
        if low == high or (low is not None and high is not None and low > high):
            return _about_presence(name, low, high, self.missing)
        if self.part not in ("date", "duration"):
            name = f"{self.part}({name})"
        if self.part in NAMES:
            first, *_, last = NAMES[self.part].values()
            ends = dict.fromkeys([self.start or first, self.end or last])
            text = f"{name} is {' to '.join(ends)}"
        elif self.end is None:
            text = f"{name} >= {self.start}"
        else:
            text = f"{f'{self.start} <= ' if self.start else ''}{name} < {self.end}"
        return _or_missing(text, self.missing)


def whole_units(part: str, cells: Array) -> Array:
    """Return the cells of a part of a date as whole seconds, or as indices."""
    # The nudge undoes the rounding in a division by the unit.
    return np.floor(cells * SECONDS.get(part, 1) + 1e-4)


@dataclass(frozen=True)
class HasWord(_Test):
    """The condition that a text has, or lacks, a word. Case makes no difference.

    Attributes
    ----------
    feature : str
    word : str
        A word in lower case, a number, an emoji, or Han characters. Every text has the empty word.
    present : bool
        Whether the texts with the word pass, or those without.
    missing : bool
        Whether a missing text passes.
    is_old : bool
        Whether it is from release 0.2, in which words were runs of letters and digits.
    """

    word: str
    present: bool = True
    missing: bool = False
    is_old: bool = False

    @property
    def field(self) -> Field:
        """What finds the word."""
        return (OldWord if self.is_old else Word)(0, self.word)

    def _passes(self, column: Column) -> Array:
        found = self.field.read(column)
        has_word = (found == 1) | (not self.word)
        return np.where(np.isnan(found), self.missing, has_word == self.present)

    def describe(self, name: str) -> str:
        """Return the condition as text, with `name` for its feature."""
        if not self.word:
            end = None if self.present else ""
            return _about_presence(name, end, end, self.missing)
        verb = "has" if self.present else "lacks"
        return _or_missing(f"{name} {verb} the word {self.word!r}", self.missing)


Condition: TypeAlias = Interval | Levels | Period | HasWord
