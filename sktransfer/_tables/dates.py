"""Dates, times of day and durations: from text to seconds, and from seconds to parts."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array
from .columns import Column, local_seconds

WEEKDAYS = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
]
_DAY = 86_400
_EPOCH = datetime(1970, 1, 1)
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


_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?|(19|20)\d{6}(T.*)?")
_CLOCK = (
    r"(?P<h>\d{1,5}):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))?"
    r"(?:\s?(?P<half>[ap])\.?m\.?)?"
    r"\s?(?P<zone>[a-z]{1,4})?(?:(?P<zone_h>[+-]\d\d):?(?P<zone_m>\d\d)?)?"
)
_DURATION = re.compile(rf"(?=.)(?:(?P<days>-?\d+) days?,? ?\+?)?(?:{_CLOCK})?", re.I)
_STAMP = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? )?"
    r"(?P<day>(?:\d{1,4}|[a-z]{3,9})(?:[-/., 年月]{1,2}(?:\d{1,4}|[a-z]{3,9})){1,2}[.日]?"
    r"|\d\d[a-z]{3}\d{4})"
    rf"(?P<rest>(?:[T:]|,? (?:at )?){_CLOCK})?",
    re.I,
)
# What strptime does not read: "1st" for "1", and "Sept" for "Sep".
_SUFFIX = re.compile(r"(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b", re.I)
_TOKEN = re.compile(r"\d+|[a-z]+", re.I)
_SHAPES = str.maketrans("123456789", "0" * 9)
_BLANKS = {"", "nan", "nat", "none", "null"}
# Text is tried as dates if most of this many of its values are, in some order.
_N_PROBES = 30
# A column of which this share is dates, but not all, has a fault.
_MOSTLY = 0.9


@lru_cache(256)
def _day_format(shape: str, order: str) -> str:
    """Return the strptime format of a day, given with every digit as 0."""
    tokens = _TOKEN.findall(shape)
    named = sum(token.isalpha() for token in tokens)
    if named > 1 or tokens.count("0000") > 1:
        raise ValueError(shape)
    has_century = "0000" in tokens
    if tokens[0] == "0000" or (named and order != "ymd"):
        order = "ymd" if tokens[0] == "0000" else "dmy"
    elif has_century and order == "ymd":
        order = "dmy" if named else ""
    # Without a century, "1-2" is a range and "1.2.10" a version.
    is_short = len(tokens) == 2 and ("." in shape or not has_century)
    if not order or is_short or (not has_century and "." in shape and "0" in tokens):
        raise ValueError(shape)
    taken = "y" * has_century + "m" * named + "d" * (len(tokens) == 2)
    free = [f"%{letter}" for letter in order if letter not in taken]

    def directive(token: re.Match[str]) -> str:
        if token[0].isalpha():
            return "%b" if len(token[0]) == 3 else "%B"
        return "%Y" if token[0] == "0000" else free.pop(0) if free else "%%"

    return _TOKEN.sub(directive, shape)


def _clock(match: re.Match[str]) -> timedelta:
    hours = int(match["h"] or 0)
    if match["half"]:
        hours = hours % 12 + 12 * (match["half"] in "pP")
    seconds = 3600 * hours + 60 * int(match["m"] or 0) + float(match["s"] or 0)
    return timedelta(seconds=seconds)


@dataclass(frozen=True)
class Calendar(Record, tag="calendar"):
    """How a column's dates are read. ISO text and true dates are always understood.

    Attributes
    ----------
    order : {"dmy", "mdy", "ymd", ""}
        For dates that do not show it. With "" such a date is refused.
    format : str or None
        The strptime format of training's text, or "iso". None if it had true dates.
    zone : str or None
        Training's time zone, to which dates of another zone are converted.
    first_year : int
        A year of two digits is this one or one of the next 99.
    """

    order: str = ""
    format: str | None = None
    zone: str | None = None
    first_year: int = 1969

    def _day(self, text: str) -> datetime:
        shape = text.translate(_SHAPES)
        try:
            pattern = _day_format(shape, self.order)
        except ValueError:
            if self.order in ("dmy", "mdy"):
                raise
            return self._unordered_day(text)
        day = datetime.strptime(text, pattern)
        if "%y" in pattern:
            return day.replace(self.first_year + (day.year - self.first_year) % 100)
        return day

    def _unordered_day(self, text: str) -> datetime:
        days = set()
        for order in ("dmy", "mdy"):
            with suppress(ValueError):
                days.add(replace(self, order=order)._day(text))
        (day,) = days  # A ValueError unless there is just one.
        return day

    def parse(self, texts: list[str], *, is_duration: bool = False) -> Array:
        """Return the seconds for each text: NaN if it is blank, and inf if unreadable."""
        day = lru_cache(None)(self._day)

        def seconds(text: str) -> float:
            if is_duration:
                if match := _DURATION.fullmatch(text):
                    return (
                        _DAY * int(match["days"] or 0) + _clock(match).total_seconds()
                    )
            elif (found := self.parse_iso(text)) is not None:
                return found
            text = " ".join(text.split())
            match = _STAMP.fullmatch(text) or _STAMP.fullmatch(_SUFFIX.sub("", text))
            if match and not is_duration:
                with suppress(ValueError, OverflowError):
                    moment = day(_SUFFIX.sub("", match["day"]))
                    return self._local(_at(moment, match) if match["rest"] else moment)
            return np.nan if text.lower() in _BLANKS else np.inf

        return np.array(list(map(seconds, texts)))

    def parse_iso(self, text: str) -> float | None:
        """Return the seconds of a date in ISO's spelling, or None for any other text."""
        if _ISO.fullmatch(text):
            with suppress(ValueError, OverflowError):
                return self._local(datetime.fromisoformat(text))
        return None

    def _local(self, moment: datetime) -> float:
        if moment.tzinfo:
            moment = moment.astimezone(ZoneInfo(self.zone)) if self.zone else moment
            moment = moment.replace(tzinfo=None)
        return (moment - _EPOCH).total_seconds()

    def parsed(self, column: Column, is_duration: bool) -> Array:
        """Return `parse` of a text column's distinct values."""
        return column.cached(
            (self.order, self.zone, self.first_year, is_duration),
            lambda: self.parse(column.factorized[0], is_duration=is_duration),
        )

    def seconds(self, column: Column, *, is_duration: bool = False) -> Array:
        """Return a column's durations, or its dates' local times since 1970."""
        wanted = "duration" if is_duration else "date"
        if column.kind == wanted:
            if column.zoned is None or self.zone in (
                None,
                column.zoned.dtype.time_zone,
            ):
                return column.numbers
            return local_seconds(column.zoned.dt.convert_time_zone(self.zone))
        distinct = column.factorized[0]
        if column.is_text:
            found = self.parsed(column, is_duration)
        else:  # Zeros stand in for any value; 20240131 is what a CSV reader makes of a date.
            texts = [
                f"{value:.0f}" if column.kind == "number" else "?" for value in distinct
            ]
            found = self.parse(
                [text.lstrip("0") for text in texts], is_duration=is_duration
            )
        if np.isinf(found).any():
            raise ValueError(
                f"Column {column.name!r} holds {wanted}s, but "
                f"{distinct[np.isinf(found).argmax()]!r} is not one, or is not written like "
                "the others. Correct it or make it missing, or convert the column with "
                "pandas.to_datetime or to_timedelta."
            )
        return column.spread(found)


def _at(day: datetime, match: re.Match[str]) -> datetime:
    """Return a day at the time, and in the zone, that `_CLOCK` matched."""
    moment = day + _clock(match)
    if hours := match["zone_h"]:
        minutes = int(hours[0] + (match["zone_m"] or "0"))
        return moment.replace(
            tzinfo=timezone(timedelta(hours=int(hours), minutes=minutes))
        )
    is_utc = match["zone"] in ("Z", "UTC", "GMT")
    return moment.replace(tzinfo=timezone(timedelta(0))) if is_utc else moment


def zone_calendar(column: Column) -> Calendar:
    """Return the calendar of a column of true dates."""
    if column.zoned is not None:
        with suppress(ZoneInfoNotFoundError, ValueError):  # A fixed offset has no name.
            return Calendar(zone=ZoneInfo(column.zoned.dtype.time_zone).key)
    return Calendar()


def _probes(texts: list[str]) -> list[str]:
    return texts[:: -(-len(texts) // _N_PROBES)]


def spells_durations(texts: list[str]) -> bool:
    """Tell whether text is times of day, or durations such as "2 days 03:00:00"."""
    return any(":" in text for text in _probes(texts)) and all(
        _DURATION.fullmatch(text) or text.lower() in _BLANKS for text in texts
    )


def find_calendar(column: Column, used: Array) -> Calendar | None:
    """Return how a text column spells dates, or None if it does not.

    `used` has the positions of the distinct values that count, in sorted order.
    """
    texts = [column.factorized[0][k] for k in used.tolist()]
    probes = {
        order: Calendar(order).parse(_probes(texts)) for order in ("dmy", "mdy", "ymd")
    }
    shares = {order: np.isfinite(found).mean() for order, found in probes.items()}
    if max(shares.values()) < 0.5:
        return None
    # Where the order makes no difference, the texts are parsed once.
    matters = any(not np.array_equal(probes["dmy"], p, True) for p in probes.values())
    if not matters and not np.isinf(Calendar().parsed(column, False)[used]).any():
        return _settled(Calendar(), texts)
    readings = {
        order: Calendar(order).parsed(column, False)[used]
        for order, share in shares.items()
        if share == max(shares.values())
    }
    valid = {order: v[v == v] for order, v in readings.items() if not np.isinf(v).any()}
    if not valid:
        # Days before months in some cells, and after them in others, are a fault too.
        either = [Calendar(order).parsed(column, False)[used] for order in shares]
        if np.isfinite(either).any(axis=0).mean() < _MOSTLY:
            return None
        return Calendar(
            min(readings, key=lambda order: np.isinf(readings[order]).sum())
        )
    if len(valid) > 1 and "ymd" in valid:
        # A year of two digits comes last, unless the dates lie closer if it comes first.
        spans = {order: np.ptp(seconds) for order, seconds in valid.items()}
        if spans.pop("ymd") >= min(spans.values()):
            del valid["ymd"]
    (order, seconds), *others = valid.items()
    for _, other in others:
        if (differs := seconds != other).any():
            example = [t for t in texts if t.lower() not in _BLANKS][differs.argmax()]
            raise ValueError(
                f"Column {column.name!r} holds dates such as {example!r}, and none shows "
                "the order of day, month and year. Convert it with "
                "pandas.to_datetime(..., format=...), or list it in categorical_features."
            )
    return _settled(Calendar("" if others else order), texts, seconds)


def _settled(
    calendar: Calendar, texts: list[str], seconds: Array | None = None
) -> Calendar:
    """Return a calendar with the format of its texts, and the century of short years."""
    text = next(text for text in texts if text.lower() not in _BLANKS)
    match = _STAMP.fullmatch(_SUFFIX.sub("", " ".join(text.split())))
    if _ISO.fullmatch(text) or not match:
        return replace(calendar, format="iso")
    pattern = _day_format(match["day"].translate(_SHAPES), calendar.order or "dmy")
    if match["rest"]:
        pattern += match["rest"][: match.start("h") - match.start("rest")]
        pattern += ("%I:%M" if match["half"] else "%H:%M") + ":%S" * bool(match["s"])
        pattern += " %p" * bool(match["half"]) + "%z" * bool(match["zone_h"])
    if "%y" not in pattern:
        return replace(calendar, format=pattern)
    seconds = calendar.parse(texts) if seconds is None else seconds
    moments = seconds[seconds == seconds].astype(np.int64).view("M8[s]")
    years = np.unique((moments.astype("M8[Y]").view(np.int64) + 70) % 100)
    # The dates begin after the longest run of unused years, as those of births in 1950 do.
    start = int(years[np.diff(years, prepend=years[-1] - 100).argmax()])
    first_year = 1900 + start - 5 if 35 <= start < 74 else calendar.first_year
    return replace(calendar, format=pattern, first_year=first_year)
