"""A rule set as one SQL expression, in four dialects.

Each condition compares an expression that is NULL wherever `predict` sees a missing value.
"""

import re
import sqlite3
import unicodedata
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from .._tables.columns import Column
from .._tables.fields import spelling_key
from .._tables.text import space_out
from .._training.losses import LOG_LINK_LOSSES
from ._conditions import Condition, HasWord, Interval, Levels, Period, show, spell_part
from ._format import Content
from ._values import TIE_DIGITS

DIALECTS = ("sqlite", "duckdb", "postgresql", "mysql")
_NUMERAL = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,3})?$"
# What the tokeniser drops or replaces: joiners, a variation selector, a curly apostrophe.
_UNSEEN = {"\u200c": "", "\u200d": "", "\ufe0f": "", "\u2019": "'"}
# The directives of a date written in digits, in the order of ISO's, and their other names.
_DIRECTIVES = ("%Y", "%m", "%d", "%H", "%M", "%S")
_OTHER_DIRECTIVES = {
    "postgresql": ("YYYY", "MM", "DD", "HH24", "MI", "SS"),
    "mysql": ("%Y", "%m", "%d", "%H", "%i", "%s"),
    "duckdb": _DIRECTIVES,
}

# What differs between the dialects, in their order. {0} is the operand.
_TEMPLATES = {
    # Text is compared by its characters, whatever collation its column has.
    "text": (
        "{0}",
        'CAST({0} AS TEXT) COLLATE "binary"',
        'CAST({0} AS TEXT) COLLATE "C"',
        "CONVERT({0} USING utf8mb4) COLLATE utf8mb4_bin",
    ),
    # In double quotes, SQLite would take an unknown column for a string.
    "quote": ("`", '"', '"', "`"),
    "float": (
        "CAST({0} AS REAL)",
        "CAST({0} AS DOUBLE)",
        "CAST({0} AS DOUBLE PRECISION)",
        "CAST({0} AS DOUBLE)",
    ),
    "not_nan": ("{0}", "NULLIF({0}, 'NaN')", "NULLIF({0}, 'NaN')", "{0}"),
    "integer": ("{0}", "CAST({0} AS INTEGER)", "CAST({0} AS INTEGER)", "{0}"),
    "greatest": ("MAX({0})", "GREATEST({0})", "GREATEST({0})", "GREATEST({0})"),
    "matches": (None, "regexp_matches({0}, {1})", "{0} ~ {1}", "{0} REGEXP {1}"),
    "timestamp": (
        "datetime(SUBSTR({0}, 1, 19))",
        "CAST({0} AS TIMESTAMP)",
        "CAST({0} AS TIMESTAMP)",
        "CAST({0} AS DATETIME(6))",
    ),
    "parsed": (
        None,
        "strptime({0}, {1})",
        "CAST(to_timestamp({0}, {1}) AS TIMESTAMP)",
        "STR_TO_DATE({0}, {1})",
    ),
    "time zone": (None, "timezone({1}, {0})", "timezone({1}, {0})", None),
    "date": ("{0}", "{0}", "{0}", "{0}"),
    "time": ("time({0})", "CAST({0} AS TIME)", "CAST({0} AS TIME)", "TIME({0})"),
    "weekday": (
        "(strftime('%w', {0}) + 6) % 7 + 1",
        "EXTRACT(ISODOW FROM {0})",
        "EXTRACT(ISODOW FROM {0})",
        "WEEKDAY({0}) + 1",
    ),
    "day": ("CAST(strftime('%d', {0}) AS INTEGER)", *["EXTRACT(DAY FROM {0})"] * 3),
    "month": ("CAST(strftime('%m', {0}) AS INTEGER)", *["EXTRACT(MONTH FROM {0})"] * 3),
    "duration": (
        None,
        *["EXTRACT(EPOCH FROM CAST({0} AS INTERVAL))"] * 2,
        "TIME_TO_SEC({0})",
    ),
    "clock": (
        "strftime('%s', '1970-01-01 ' || {0}) + 0",
        *["EXTRACT(EPOCH FROM CAST({0} AS TIME))"] * 2,
        "TIME_TO_SEC(CAST({0} AS TIME(6)))",
    ),
}


@cache
def _characters() -> tuple[str, dict[str, str]]:
    """Return the ranges of the characters in words, and the other cases of each letter."""
    known = [
        c for c in map(chr, range(1, 0x20000)) if unicodedata.category(c)[0] != "C"
    ]
    runs = groupby(known, lambda c: " " not in space_out(c))
    ends = [(run[0], run[-1]) for is_letter, [*run] in runs if is_letter]
    cases: dict[str, str] = {}
    for c in known:
        folded = unicodedata.normalize("NFC", c.casefold())
        if c != folded and c.lower() + c.upper() != 2 * c:
            cases[folded] = cases.get(folded, "") + c
    return "".join(a if a == b else f"{a}-{b}" for a, b in ends), cases


@dataclass
class Writer:
    """Writes conditions and outputs in one of the `DIALECTS`."""

    dialect: str

    def _use(self, template: str, *operands: str) -> str:
        found = _TEMPLATES[template][DIALECTS.index(self.dialect)]
        if found is None:
            raise ValueError(
                f"The dialect {self.dialect} has no type for the {template} of {operands[0]}. "
                "Before fitting, turn durations into numbers, and dates into local times "
                "with tz_localize(None)."
            )
        return found.format(*operands)

    def _quoted(self, text: str, mark: str) -> str:
        if "\0" in text:
            raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
        return mark + text.replace(mark, 2 * mark) + mark

    def literal(self, value: Any) -> str:
        """Return a string, a number or a boolean."""
        if isinstance(value, bool):
            return str(value).upper()
        if not isinstance(value, str):
            text = show(value)
            # A long decimal is read as a float only if it has an exponent.
            return text + "e0" * (len(text) > 15 and "." in text and "e" not in text)
        # These forms do not depend on the server's settings, or the connection's encoding.
        quoted = self._quoted(value, "'")
        if self.dialect == "mysql" and ("\\" in value or not value.isascii()):
            return f"_utf8mb4 X'{value.encode().hex()}'"
        if "\\" in value and self.dialect == "postgresql":
            return "E" + quoted.replace("\\", "\\\\")
        return quoted

    def _trimmed(self, name: str) -> str:
        return f"TRIM({self._use('text', name)})"

    def _replaced(self, text: str, pairs: dict[str, str]) -> str:
        for old, new in pairs.items():
            text = f"REPLACE({text}, {self.literal(old)}, {self.literal(new)})"
        return text

    def _number(self, name: str, test: Interval) -> str:
        if test.from_text:
            text = self._trimmed(name)
            if self.dialect == "sqlite":  # Only a numeral equals its number.
                is_number = f"CAST({text} AS REAL) = {text}"
            else:
                is_number = self._use("matches", text, self.literal(_NUMERAL))
            return f"CASE WHEN {is_number} THEN {self._use('float', text)} END"
        is_exact = all(abs(bound or 0) < 2**53 for bound in (test.low, test.high))
        if self.dialect == "sqlite" and is_exact:
            return name
        return self._use("not_nan", self._use("float", name))

    def _interval(self, name: str, test: Interval) -> tuple[str, str]:
        value = self._number(name, test)
        tests = [
            f"{value} {sign} {self.literal(bound)}"
            for sign, bound in ((">", test.low), ("<=", test.high))
            if bound is not None
        ]
        return value, " AND ".join(tests)

    def _levels(self, name: str, test: Levels) -> tuple[str, str]:
        levels, value = list[Any](test.levels), name
        if isinstance(levels[0], bool):
            value, levels = self._use("integer", name), list(map(int, levels))
        elif not isinstance(levels[0], str):
            value = self._use("float", name) if any(v % 1 for v in levels) else name
            levels = [v for v, code in test.field.codes.items() if code < len(levels)]
        elif (
            test.lookalikes == ()
            and all(
                isinstance(spelling_key(level), str) and level.isascii()
                for level in levels
            )
            and len(set(map(spelling_key, levels))) == len(levels)
        ):
            value = f"LOWER({self._replaced(self._use('text', name), {' ': ''})})"
            levels = [level.lower().replace(" ", "") for level in levels]
        else:  # Databases differ on the case of other letters, so the spellings are listed.
            spellings = dict.fromkeys(
                unicodedata.normalize(form, case(level))
                for level in levels
                for form in ("NFC", "NFD")
                for case in (str, str.lower, str.upper, str.title, str.capitalize)
            )
            value = self._trimmed(name)
            levels += [v for v in spellings if v not in levels and test.lists(v)]
        listed = ", ".join(map(self.literal, levels))
        return name, f"{value} {'NOT ' * test.missing}IN ({listed})"

    def _word(self, name: str, test: HasWord) -> tuple[str, str]:
        text, word, (letters, cases) = self._trimmed(name), test.word, _characters()
        # The text gets the word's own form of each letter, and the pattern takes any case.
        pairs = {
            c: s for s, own in cases.items() if len(s) > 1 and s in word for c in own
        }
        for c in word:
            forms = (unicodedata.normalize("NFD", one) for one in c + cases.get(c, ""))
            pairs |= {form: c for form in forms if len(form) > 1}
        pattern = "".join(
            f"[{c}{cases.get(c, '')}]" if c in cases or c in "$*+.?|(){}" else c
            for c in word
        )
        if set(word) & set("[]\\^"):
            raise ValueError(f"SQL cannot search {name} for {word!r}. Drop that rule.")
        plain = self._replaced(text, _UNSEEN | pairs)
        # A word ends at what is no letter, but an apostrophe between letters joins them.
        # An emoji or a Han character needs no end.
        ends = [("", "")]
        if re.match(f"[{letters}]", word):
            gaps = f"[^{letters}']", f"[^{letters}]'", f"'[^{letters}]"
            ends = [(before, after) for before in gaps[:2] for after in gaps[::2]]
        if self.dialect == "sqlite":
            padded = f"' ' || {plain} || ' '"
            globs = (self.literal(f"*{a}{pattern}{b}*") for a, b in ends)
            found = " OR ".join(f"{padded} GLOB {glob}" for glob in globs)
            # The class of all letters is slow, so quick tests decide most texts first.
            anywhere, spaced = (
                self.literal(f"*{a}{pattern}{a}*") for a in ("", "[ .,]")
            )
            found = f"{plain} GLOB {anywhere} AND ({padded} GLOB {spaced} OR {found})"
        else:
            (before, after), (quoted_before, quoted_after) = ends[0], ends[-1]
            if before:
                pattern = f"(^'?|{before}|{quoted_before}){pattern}('?$|{after}|{quoted_after})"
            found = self._use("matches", plain, self.literal(pattern))
        found = f"({found})" if word else f"{text} <> ''"
        found = found if test.present else f"{text} <> '' AND NOT ({found})"
        return f"NULLIF({text}, '')", found

    def _moment(self, name: str, test: Period) -> str:
        """Return a column's dates as timestamps on their local clock."""
        pattern, zone = test.calendar.format, test.calendar.zone
        if pattern is None:
            if offset := re.fullmatch(r"([-+]\d\d):(\d\d)", zone or ""):
                # As the name of a zone, PostgreSQL reads an offset with the opposite sign.
                hours, minutes = offset[1], offset[1][0] + offset[2]
                utc = self._use("time zone", name, "'UTC'")
                return f"({utc} + INTERVAL '{60 * int(hours) + int(minutes)} minutes')"
            local = self._use("time zone", name, self.literal(zone)) if zone else name
            return self._use("timestamp", local)
        if pattern == "iso":  # The first 19 characters leave out fractions of a second.
            return self._use("timestamp", self._written(name, 19))
        if zone or not re.fullmatch(r"(%[YmdHMS][-/.:, T]*){3,6}", pattern):
            raise ValueError(
                f"SQL cannot read the dates of {name} as they are written. Convert that "
                "column with pandas.to_datetime before fitting."
            )
        text = self._written(name, 8 if pattern == "%Y%m%d" else 99)
        if self.dialect == "sqlite":
            return _parsed_by_sqlite(text, pattern)
        names = dict(zip(_DIRECTIVES, _OTHER_DIRECTIVES[self.dialect], strict=True))
        own = re.sub("%.", lambda directive: names[directive[0]], pattern)
        return self._use("parsed", text, self.literal(own))

    def _written(self, name: str, length: int) -> str:
        """Return the start of a date's text, or NULL for a blank or a word such as "NaT"."""
        text = self._trimmed(name)
        is_date = f"SUBSTR({text}, 1, 1) BETWEEN '0' AND '9'"
        return f"CASE WHEN {is_date} THEN SUBSTR({text}, 1, {length}) END"

    def _period(self, name: str, test: Period) -> tuple[str, str]:
        if test.part != "duration":
            value = self._use(test.part, self._moment(name, test))
        elif test.calendar.format:
            value = self._use("clock", self._written(name, 99))
        else:
            value = self._use("duration", name)
        tests = []
        for sign, bound in zip((">=", "<"), test.bounds, strict=True):
            if bound is None:
                continue
            shown: Any = bound + (test.part == "weekday")  # ISO counts Monday as 1.
            if test.part in ("date", "time"):
                shown = spell_part(test.part, bound)
            tests.append(f"{value} {sign} {self.literal(shown)}")
        return value, " AND ".join(tests)

    def condition(self, test: Condition) -> str:
        """Return an expression that is true where a condition holds, and else false or NULL."""
        name = self._quoted(test.feature, self._use("quote"))
        writers: dict[type, Any] = {
            Interval: self._interval,
            Levels: self._levels,
            Period: self._period,
            HasWord: self._word,
        }
        value, text = writers[type(test)](name, test)
        text = text or f"{value} IS NOT NULL"
        return f"({text} OR {value} IS NULL)" if test.missing else text

    def _premises(self, content: Content) -> list[str]:
        for name in {c.feature for rule in content.premises for c in rule}:
            if name in content.unfit_for_sql:
                raise ValueError(
                    f"SQL would read some of the text in column {name!r} otherwise than "
                    "predict does, or these rules are from before that was checked. Refit "
                    "them, with dates converted by pandas.to_datetime or to_timedelta, and "
                    "other text in Unicode form NFKC, without tabs or line breaks at its ends."
                )
        return [" AND ".join(map(self.condition, rule)) for rule in content.premises]

    def first_of(self, content: Content, results: list[Any]) -> str:
        """Return the result of a list's deciding rule. The last is the default's."""
        *own, default = map(self.literal, results)
        cases = zip(self._premises(content) or ["1 = 1"], own or [default], strict=True)
        lines = [f"WHEN {premise} THEN {result}" for premise, result in cases]
        return "\n  ".join(["CASE", *lines, f"ELSE {default}"]) + "\nEND"

    def _total(self, content: Content, points: Any) -> str:
        *own, base = (self.literal(float(value)) for value in points)
        terms = [
            f"CASE WHEN {premise} THEN {value} ELSE 0 END"
            for premise, value in zip(self._premises(content), own, strict=True)
        ]
        return "(" + "\n  + ".join([base, *terms]) + ")"

    def label(self, content: Content) -> str:
        """Return each row's class."""
        if content.form == "list":
            return self.first_of(content, [content.classes[k] for k in content.labels])
        points = np.array(content.values).T
        labels = list(map(self.literal, content.classes))
        if len(labels) == 2:
            odds = self._total(content, (points[1] - points[0]).round(TIE_DIGITS))
            test = f"ROUND({odds}, {TIE_DIGITS}) > 0"
            return f"CASE WHEN {test} THEN {labels[1]} ELSE {labels[0]} END"
        totals = [f"ROUND({self._total(content, own)}, {TIE_DIGITS})" for own in points]
        cases = [
            f"WHEN {t} THEN {label}" for t, label in zip(totals, labels, strict=True)
        ]
        return "\n".join(
            [f"CASE {self._use('greatest', ', '.join(totals))}", *cases, "END"]
        )

    def mean(self, content: Content, k: int) -> str:
        """Return each row's probability of one class, or its prediction of one output."""
        values = np.array(content.values).T
        if content.form == "list":
            return self._use("float", self.first_of(content, values[k].tolist()))
        if content.classes:
            others = (np.delete(values, k, axis=0) - values[k]).round(TIE_DIGITS)
            odds = (self._use("float", self._total(content, own)) for own in others)
            return f"1 / (1 + {' + '.join(f'EXP({own})' for own in odds)})"
        total = self._use("float", self._total(content, values[k]))
        if content.loss in LOG_LINK_LOSSES:
            return f"EXP({total})"
        if content.never_negative[k]:
            return self._use("greatest", f"0.0, {total}")
        return total


def _parsed_by_sqlite(text: str, pattern: str) -> str:
    """Return the timestamp of a date in digits. SQLite itself reads only ISO's order."""
    parts, rest = dict.fromkeys(_DIRECTIVES, "0"), text
    for directive, separator in re.findall("(%.)([^%]*)", pattern):
        width = 4 if directive == "%Y" else 2
        parts[directive] = f"CAST(SUBSTR({rest}, 1, {width}) AS INTEGER)"
        after = f"LTRIM(LTRIM({rest}, '0123456789'), '-/.:, T')"
        rest = after if separator else f"SUBSTR({rest}, {width + 1})"
    iso = f"printf('%04d-%02d-%02d %02d:%02d:%02d', {', '.join(parts.values())})"
    return f"datetime({iso})"


def agrees_in_sql(test: Condition, column: Column) -> bool:
    """Tell whether a condition's SQL passes the same of a column's texts as `predict` does."""
    if not column.is_text:
        return True
    texts, codes = column.factorized
    present, firsts = np.unique(codes, return_index=True)
    rows = [(texts[k] if k >= 0 else None,) for k in present.tolist()]
    with closing(sqlite3.connect(":memory:")) as database, suppress(ValueError):
        passes = Writer("sqlite").condition(replace(test, feature="c"))
        database.execute("CREATE TABLE t (c TEXT)")
        database.executemany("INSERT INTO t VALUES (?)", rows)
        found = database.execute(f"SELECT CASE WHEN {passes} THEN 1 END FROM t")
        return bool(
            [bool(one) for (one,) in found] == test._passes(column)[firsts].tolist()
        )
    return True  # The writer refuses it, with a reason of its own.
