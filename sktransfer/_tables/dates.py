"""Dates, times of day and durations: from text to seconds, and from seconds to parts."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from statistics import mode
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from dateutil import parser

from .._runtime.storage import Record
from .._runtime.typing import Array
from .columns import Column

WEEKDAYS = [names[1] for names in parser.parserinfo.WEEKDAYS]
#: The `Calendar.format` of integers such as 20240131.
INTEGERS = "%Y%m%d"
_DAY = 86_400
EPOCH = datetime(1970, 1, 1)
# The days in 400 years and in 4, and from 1 March of the year 0 to 1970.
_ERA, _LEAP_CYCLE, _DAYS_TO_EPOCH = 146_097, 1461, 719_468


def _fifths(seconds: Any) -> Any:
    """Return the time since 1 March in fifths of a day, of which a month has 153 on average."""
    # In a year that begins with March the leap day comes last, and the months' lengths
    # repeat every five months.
    of_century = (4 * (seconds // _DAY + _DAYS_TO_EPOCH) + 3) % _ERA // 4
    return 5 * ((4 * of_century + 3) % _LEAP_CYCLE // 4) + 2


#: Each part of a date, from the seconds since 1970 on its local clock. They are plain
#: arithmetic, which serves a float, an array and an exported graph alike.
PARTS: dict[str, Callable[[Any], Any]] = {
    "elapsed": lambda seconds: seconds / _DAY,
    "hour": lambda seconds: seconds % _DAY / 3600,
    "weekday": lambda seconds: (seconds // _DAY + 3) % 7,
    "day": lambda seconds: _fifths(seconds) % 153 // 5 + 1,
    "month": lambda seconds: (_fifths(seconds) // 153 + 2) % 12 + 1,
    "duration": lambda seconds: seconds / 3600,
}
#: The days that a column must span for a cycle to be told from the time elapsed.
CYCLES = {"hour": 1, "weekday": 8, "day": 62, "month": 400}


def supported_cycles(seconds: Array) -> list[str]:
    """Return the cycles that some sorted dates vary in, and span."""
    span = (seconds[-1] - seconds[0]) / _DAY
    varied = [part for part in CYCLES if np.ptp(PARTS[part](seconds))]
    if "day" not in varied:  # The weekday of a month's first day means nothing.
        varied = [part for part in varied if part != "weekday"]
    return [part for part in varied if span >= CYCLES[part]]


def integer_seconds(numbers: Any) -> Any:
    """Return the seconds of integers such as 20240131, by arithmetic like `PARTS`."""
    months = numbers // 10_000 * 12 + numbers // 100 % 100 - 3
    years = months // 12
    days = 365 * years + years // 4 - years // 100 + years // 400
    days = days + (153 * (months % 12) + 2) // 5 + numbers % 100 - 1
    return (days - _DAYS_TO_EPOCH) * _DAY


def are_integer_dates(numbers: Array) -> bool:
    """Tell whether numbers are days of 1900 to 2199, apart from 0 and 99991231."""
    numbers = np.setdiff1d(numbers[numbers == numbers], [0, 99_991_231])
    if len(numbers) < 5 or numbers[0] < 19e6 or numbers[-1] > 22e6:
        return False
    month, day = (PARTS[part](integer_seconds(numbers)) for part in ("month", "day"))
    return bool((100 * month + day == numbers % 10_000).all())


def time_zone(name: str) -> tzinfo | None:
    """Return the zone of a name such as "Asia/Tokyo" or "+09:00"."""
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)


def _on_clock(utc: Array, name: str) -> Array:
    """Return the local seconds of some instants in a zone."""
    zone, start = time_zone(name), EPOCH.replace(tzinfo=UTC)

    def offsets(steps: Array, size: int) -> Array:
        moments: Any = (start + timedelta(0, k) for k in (size * steps).tolist())
        return np.array(
            [m.astimezone(zone).utcoffset().total_seconds() for m in moments]
        )

    inside = np.nan_to_num(utc).clip(-6e10, 25e10)  # Python's years end at 1 and 9999.
    days, codes = np.unique(np.floor(inside / _DAY), return_inverse=True)
    first, last = offsets(days, _DAY), offsets(days + 1, _DAY)
    found, changes = first[codes], (first != last)[codes]
    found[changes] = offsets(inside[changes], 1)
    return utc + found


_ISO = re.compile(r"\d{4}-W?\d\d-\d\d?([T ]\d.*)?|(19|20)\d{6}([T ]\d.*|_\d{6})?")
_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?", re.A)
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])")
# These add nothing: the last day of a pandas week, and a zone's name after its offset.
_REDUNDANT = re.compile(
    r"/\d{4}-\d\d-\d\d$|(:[\d.]+ ?(?:GMT)?[+-][\d:]+)(?: \(.+\)|\[.+\]| [A-Z]{3,4})$"
)
_ZONE = r"(?: ?(?:Z|UTC|[A-Z]{2,3}T))?(?: ?[+-]\d[\d:]*)?"
_STAMP = re.compile(
    r"(?P<day>[^:]{6,40}?)(?:(?P<gap>[T:]|,? (?:at )?)"
    rf"(?P<clock>\d\d?:\d\d[\d:.,]*(?: ?[ap]\.?m\.?)?{_ZONE})(?P<year> \d{{4}})?)?",
    re.I,
)
_DURATION = re.compile(
    r"(?=.)(?:(-?\d+) days?,? ?\+?)?"
    rf"(?:(\d{{1,5}}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?:\s?([ap])\.?m\.?)?{_ZONE})?",
    re.I,
)
_NUMBER, _NAME = re.compile(r"\d+"), re.compile(r"[a-z]{3,}", re.I)
# strptime has no directive for these parts of a day.
_NO_DIRECTIVE = re.compile(r"\d{5}|\d(st|nd|rd|th)|[QW]\d")
_NAMES = parser.parserinfo()
_SHAPES = str.maketrans("123456789", "0" * 9)
_BLANKS = {"", "nan", "nat", "none", "null"}
_ORDERS = "dmy", "mdy", "ymd"
# Text is tried as dates if most of this many of its values are, in some order.
_N_PROBES = 30
# A column of which this share is dates, but not all, has a fault.
_MOSTLY = 0.9
# These years of two digits may as well be births in the 1900s as maturities in the 2000s.
_UNCLEAR_YEARS = range(2040, 2069)


def _roles(day: str, order: str) -> str:
    """Return "d", "m" or "y" for each number in a day, or "" if they make no day."""
    sizes = list(map(len, _NUMBER.findall(day)))
    is_named = any(map(_NAMES.month, _NAME.findall(day)))
    n_parts, has_century = len(sizes) + is_named, 4 in sizes
    # Without a century "1-2" is a range, and "1.2.10" or "2019.1" is a version.
    is_version = "." in day and not is_named and (n_parts == 2 or 1 in sizes)
    if n_parts + has_century < 3 or (is_version and n_parts + has_century < 4):
        return ""
    if sizes[0] == 4:
        order = "ymd"
    elif is_named and (has_century or order != "ymd"):
        order = "dmy"
    return order.replace("m", "m" * (not is_named)).replace("d", "d" * (n_parts > 2))


@lru_cache(2**16)
def _day(text: str, order: str, first_year: int) -> datetime:
    """Return the day that a text spells, or raise a ValueError.

    If the order is left open, or is "ymd" and does not fit, only one other may fit.
    """
    days = set()
    for tried in [order] if order in _ORDERS[:2] else [order, *_ORDERS[:2]]:
        with suppress(ValueError):
            day = _parse_day(text, _roles(text, tried))
            if not re.search(r"\d{4}", text):
                day = day.replace(first_year + (day.year - first_year) % 100)
            if tried == order:
                return day
            days.add(day)
    (day,) = days
    return day


def _parse_day(text: str, roles: str) -> datetime:
    if not roles:
        raise ValueError(text)
    order = {"dayfirst": roles[0] == "d", "yearfirst": roles[0] == "y"}
    spaced = re.sub("[年月日년월일]", " ", text)
    day = parser.parse(spaced, default=EPOCH, ignoretz=True, **order)
    # dateutil swaps the numbers where the order is impossible, which would hide a fault.
    parts = {"d": f"{day.day:02}", "m": f"{day.month:02}", "y": f"{day.year:04}"}
    for role, number in zip(roles, _NUMBER.findall(text), strict=True):
        if not parts[role].endswith(f"{int(number):0{len(number)}}"):
            raise ValueError(text)
    return day


@lru_cache(2**17)
def _clock(text: str) -> tuple[timedelta, tzinfo | None]:
    """Return a time of day, and its offset. A name such as "IST" does not tell one."""
    # dateutil takes "GMT+1" for an hour behind, as POSIX does and people do not.
    text = re.sub("(?i)(GMT|UTC) ?(?=[+-])", "", text)
    moment = parser.parse(text, default=EPOCH, tzinfos=lambda _, offset: offset)
    return moment.replace(tzinfo=None) - EPOCH, moment.tzinfo


def _duration(text: str) -> float:
    if not (match := _DURATION.fullmatch(text)):
        return np.nan if text.lower() in _BLANKS else np.inf
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[:4])
    hours = hours % 12 + 12 * (match[5] in "pP") if match[5] else hours
    return _DAY * days + 3600 * hours + 60 * minutes + seconds


@dataclass(frozen=True)
class Calendar(Record, tag="calendar"):
    """How a column's dates are read. ISO text and true dates are always understood.

    Attributes
    ----------
    order : {"dmy", "mdy", "ymd", ""}
        For dates that do not show it. With "" such a date is refused.
    format : str or None
        The strptime format of all of training's text, "iso" for ISO 8601 without an
        offset, `INTEGERS`, or else "mixed". None if training had true dates.
    zone : str or None
        Training's time zone or offset, to which other dates are converted.
    first_year : int
        A year of two digits is this one or one of the next 99.
    """

    order: str = ""
    format: str | None = None
    zone: str | None = None
    first_year: int = 1969

    def moment(self, text: str) -> datetime | None:
        """Return the moment that a text spells, with its offset."""
        if _ISO.fullmatch(text):
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        with suppress(ValueError, OverflowError):
            if quarter := _QUARTER.fullmatch(text):
                return datetime(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
            text = _REDUNDANT.sub(r"\1", " ".join(text.split()))
            if match := _STAMP.fullmatch(text):
                day = match["day"] + (match["year"] or "")
                time, zone = _clock(match["clock"] or "0:00")
                found = _day(day, self.order, self.first_year) + time
                return found.replace(tzinfo=zone) if zone else found
        return None

    def parse(self, texts: list[str]) -> Array:
        """Return the texts' local seconds (NaN if blank, inf if unreadable), and offsets."""
        found = np.full((2, len(texts)), np.nan)
        if all(map(_PLAIN_ISO.fullmatch, texts)):  # NumPy is five times as fast.
            with suppress(ValueError):
                found[0] = np.array(texts, "M8[us]").view(np.int64) / 1e6
                return found
        for k, moment in enumerate(map(self.moment, texts)):
            if moment is None:
                found[0, k] = np.nan if texts[k].lower() in _BLANKS else np.inf
                continue
            if (offset := moment.utcoffset()) is not None:
                found[1, k] = offset.total_seconds()
                moment = moment.replace(tzinfo=None)
            found[0, k] = (moment - EPOCH).total_seconds()
        return found

    def parsed(self, column: Column) -> Array:
        """Return `parse` of a text column's distinct values."""
        key = self.order, self.first_year
        return column.cached(key, lambda: self.parse(column.factorized[0]))

    def seconds(self, column: Column, is_duration: bool) -> Array:
        """Return a column's durations, or its dates' local times since 1970."""
        wanted = "duration" if is_duration else "date"
        if column.kind == wanted:
            zone = column.zone and (self.zone or column.zone)
            return _on_clock(column.numbers, zone) if zone else column.numbers
        if column.kind == "number" and self.format == INTEGERS:
            return integer_seconds(np.where(column.numbers, column.numbers, np.nan))
        values = texts = column.factorized[0]
        # Zero is a blank, and a CSV reader makes 20240131 a number.
        if not column.is_text:
            is_number = column.kind == "number"
            texts = [f"{v:.0f}".lstrip("0") if is_number else "?" for v in values]
        if is_duration:
            found = np.array(list(map(_duration, texts)))
        else:
            parsed = self.parsed(column) if column.is_text else self.parse(texts)
            found, offsets = parsed
            if self.zone and (has_offset := offsets == offsets).any():
                converted = _on_clock(found - offsets, self.zone)
                found = np.where(has_offset, converted, found)
        if np.isinf(found).any():
            raise ValueError(
                f"Column {column.name!r} holds {wanted}s, but "
                f"{values[np.isinf(found).argmax()]!r} is not one, or is not written like "
                "the others. Correct it or make it missing, or convert the column with "
                "pandas.to_datetime or to_timedelta."
            )
        return column.spread(found)


def spells_durations(texts: list[str]) -> bool:
    """Tell whether text is times of day, or durations such as "2 days 03:00:00"."""
    return any(":" in text for text in texts) and np.inf not in map(_duration, texts)


def find_calendar(column: Column, used: Array) -> Calendar | None:
    """Return how a text column spells dates, or None if it does not.

    `used` has the positions of the distinct values that count, in random order.
    """
    values = column.factorized[0]
    probes = [values[k] for k in used[:_N_PROBES].tolist()]
    tried = {order: Calendar(order).parse(probes)[0] for order in _ORDERS}
    shares = {order: np.isfinite(found).mean() for order, found in tried.items()}
    if max(shares.values()) < 0.5:
        return None

    def read(order: str) -> Array:
        return Calendar(order).parsed(column)[0, used]

    # Where the order makes no difference, the texts are parsed once.
    is_plain = all(np.array_equal(tried["dmy"], v, True) for v in tried.values())
    if is_plain and not np.isinf(read("")).any():
        return _settled(Calendar(), column, used)
    likely = [order for order in _ORDERS if shares[order] == max(shares.values())]
    valid = [order for order in likely if not np.isinf(read(order)).any()]
    if not valid:
        # Days before months in some cells, and after them in others, are a fault too.
        if np.isfinite(list(map(read, _ORDERS))).any(axis=0).mean() < _MOSTLY:
            return None
        return Calendar(min(likely, key=lambda order: np.isinf(read(order)).sum()))
    # A year of two digits comes last, unless the dates lie closer if it comes first.
    if min(valid, key=lambda order: np.nanstd(read(order))) != "ymd":
        valid = [order for order in valid if order != "ymd"]
    for other in valid[1:]:
        if (differs := abs(read(valid[0]) - read(other)) > 0).any():
            raise _unclear(column, used[differs], "the order of day, month and year")
    return _settled(Calendar("" if valid[1:] else valid[0]), column, used)


def _unclear(column: Column, examples: Array, what: str) -> ValueError:
    return ValueError(
        f"Column {column.name!r} holds dates such as {column.factorized[0][examples[0]]!r}, "
        f"and none shows {what}. Convert it with pandas.to_datetime(..., format=...), or "
        "list it in categorical_features."
    )


def _settled(calendar: Calendar, column: Column, used: Array) -> Calendar:
    """Return a calendar with its texts' format and zone, and the century of short years."""
    used = used[np.isfinite(calendar.parsed(column)[0, used])]
    seconds, offsets = calendar.parsed(column)[:, used]
    texts = map(column.factorized[0].__getitem__, used.tolist())
    shapes = set("\0".join(texts).translate(_SHAPES).split("\0"))
    formats = {spelling(shape, calendar.order or "dmy") for shape in shapes}
    calendar = replace(calendar, format="mixed" if len(formats) > 1 else formats.pop())
    if not all(re.search("^[^:]*0000| 0000$", shape) for shape in shapes):
        years = 1970 + seconds // (365.25 * _DAY)
        if (is_unclear := np.isin(years, _UNCLEAR_YEARS)).any():
            raise _unclear(column, used[is_unclear], "its century")
        middle = int(years.min() + years.max()) // 2
        calendar = replace(calendar, first_year=middle - 49)
    if (has_offset := offsets == offsets).any():
        zone = column.zone or _zone_of(seconds[has_offset], offsets[has_offset])
        calendar = replace(calendar, zone=zone)
    return calendar


def _zone_of(seconds: Array, offsets: Array) -> str:
    """Return a zone whose summer time explains some offsets, or else the commonest offset."""
    utc = seconds - offsets
    for name in sorted(available_timezones()) if np.ptp(offsets) else ():
        if all((_on_clock(utc[:n], name) == seconds[:n]).all() for n in (10, 2000)):
            return name
    offset = timezone(timedelta(seconds=mode(offsets.tolist())))
    return str(offset).removeprefix("UTC") or "UTC"


def spelling(text: str, order: str) -> str:
    """Return the `Calendar.format` of one date."""
    if _PLAIN_ISO.fullmatch(text):
        return "iso"
    match = _STAMP.fullmatch(text)
    if not match or match["year"] or _NO_DIRECTIVE.search(match["day"]):
        return "mixed"
    roles = list(_roles(match["day"], order))
    if len(roles) != len(_NUMBER.findall(match["day"])):
        return "mixed"

    def directive(token: re.Match[str]) -> str:
        if token[0].isdigit():
            return "%" + roles.pop(0).replace("y", "Y" if len(token[0]) == 4 else "y")
        letter = "b" if _NAMES.month(token[0]) else "a"
        return "%" + (letter if len(token[0]) == 3 else letter.upper())

    clock = match["clock"] or ""
    hours = "%I:%M" if re.search("(?i)[ap]m", clock) else "%H:%M"
    clock = re.sub(r"\d+:\d+", hours, clock, count=1)
    clock = re.sub("(?i)[ap]m$", "%p", re.sub(r"(?<=%M:)\d\d", "%S", clock))
    day = re.sub(r"\d+|[A-Za-z]{3,}", directive, match["day"])
    if re.search(r"(?<!%)[\w.]", clock):  # A fraction or a zone is left.
        return "mixed"
    return day + (match["gap"] or "") + clock
