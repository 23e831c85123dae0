"""A rule set as one SQL expression, in four dialects.

Each condition compares an expression that is NULL wherever `predict` sees a missing value.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._tables.fields import spelling_key
from .._training.losses import LOG_LINK_LOSSES
from ._conditions import Condition, HasWord, Interval, Levels, Period, show, spell_part
from ._format import Content
from ._values import TIE_DIGITS

DIALECTS = ("sqlite", "duckdb", "postgresql", "mysql")
_NUMERAL = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,3})?$"
# The digits, and the letters of scripts that put spaces between words.
_LETTERS = (
    "0-9A-Za-z\u00aa\u00b5\u00ba\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u02af"
    "\u0386-\u1fff\uac00-\ud7a3"
)
# The directives of a date written in digits, in the order of ISO's, and their other names.
_DIRECTIVES = ("%Y", "%m", "%d", "%H", "%M", "%S")
_OTHER_DIRECTIVES = {
    "postgresql": ("YYYY", "MM", "DD", "HH24", "MI", "SS"),
    "mysql": ("%Y", "%m", "%d", "%H", "%i", "%s"),
    "duckdb": _DIRECTIVES,
}

# What differs between the dialects, in their order. {0} is the operand.
_TEMPLATES = {
    "text": (
        "{0}",
        "CAST({0} AS TEXT)",
        "CAST({0} AS TEXT)",
        "CONVERT({0} USING utf8mb4)",
    ),
    "exact": ("{0}", "{0}", "{0}", "CAST({0} AS BINARY)"),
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
    "local": ("{0}", "timezone({1}, {0})", "timezone({1}, {0})", "{0}"),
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
}


@dataclass
class Writer:
    """Writes conditions and outputs in one of the `DIALECTS`."""

    dialect: str

    def _use(self, template: str, *operands: str) -> str:
        found = _TEMPLATES[template][DIALECTS.index(self.dialect)]
        if found is None:
            raise ValueError(
                f"SQLite has no type for a {template}, such as {operands[0]}. Turn that "
                "column into numbers before fitting, or use another dialect."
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
        # What a backslash means depends on the server's settings, except in these forms.
        quoted = self._quoted(value, "'")
        if "\\" in value and self.dialect == "mysql":
            return f"_utf8mb4 X'{value.encode().hex()}'"
        if "\\" in value and self.dialect == "postgresql":
            return "E" + quoted.replace("\\", "\\\\")
        return quoted

    def _trimmed(self, name: str) -> str:
        return f"TRIM({self._use('text', name)})"

    def _number(self, name: str, test: Interval) -> str:
        if test.from_text:
            text = self._trimmed(name)
            if (
                self.dialect == "sqlite"
            ):  # The comparison turns only a numeral into a number.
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
        levels, value = test.levels, name
        if isinstance(levels[0], str):
            value = self._trimmed(name)
            is_plain = test.lookalikes == () and all(map(str.isascii, levels))
            if is_plain and len(set(map(spelling_key, levels))) == len(levels):
                value, levels = f"LOWER({value})", tuple(map(str.lower, levels))
            value = self._use("exact", value)
        elif isinstance(levels[0], bool):
            value, levels = self._use("integer", name), tuple(map(int, levels))
        elif any(level % 1 for level in levels):
            value = self._use("float", name)
        listed = ", ".join(map(self.literal, levels))
        return name, f"{value} {'NOT ' * test.missing}IN ({listed})"

    def _word(self, name: str, test: HasWord) -> tuple[str, str]:
        text = self._trimmed(name)
        word = "".join(
            f"[{c}{c.upper()}]" if c != c.upper() and len(c.upper()) == 1 else c
            for c in test.word
        )
        other = f"[^{_LETTERS}]" * bool(re.match(f"[{_LETTERS}]", test.word))
        if self.dialect == "sqlite":
            found = (
                f"' ' || {text} || ' ' GLOB {self.literal(f'*{other}{word}{other}*')}"
            )
        else:
            pattern = f"(^|{other}){word}($|{other})"
            found = self._use("matches", text, self.literal(pattern))
        found = found if test.word else f"{text} <> ''"
        found = found if test.present else f"{text} <> '' AND NOT ({found})"
        return f"NULLIF({text}, '')", found

    def _moment(self, name: str, test: Period) -> str:
        """Return a column's dates as timestamps on their local clock."""
        pattern, zone = test.calendar.format, test.calendar.zone
        text = f"NULLIF({self._trimmed(name)}, '')"
        if test.part == "duration":
            return text if pattern else name
        if pattern is None:
            local = self._use("local", name, self.literal(zone)) if zone else name
            return self._use("timestamp", local)
        if pattern == "iso":  # The first 19 characters leave out an offset.
            cut = text if self.dialect == "sqlite" else f"SUBSTR({text}, 1, 19)"
            return self._use("timestamp", cut)
        if not re.fullmatch(r"(%[YmdHMS][-/.:, ]*){3,6}", pattern):
            raise ValueError(
                f"SQL cannot read the dates of {name}, which are written as {pattern!r}. "
                "Convert that column with pandas.to_datetime before fitting."
            )
        if self.dialect == "sqlite":
            return _parsed_by_sqlite(text, pattern)
        names = dict(zip(_DIRECTIVES, _OTHER_DIRECTIVES[self.dialect], strict=True))
        own = re.sub("%.", lambda directive: names[directive[0]], pattern)
        return self._use("parsed", text, self.literal(own))

    def _period(self, name: str, test: Period) -> tuple[str, str]:
        value, tests = self._use(test.part, self._moment(name, test)), []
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
        name = self._quoted(test.feature, "`" if self.dialect == "mysql" else '"')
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
        points, labels = (
            np.array(content.values).T,
            list(map(self.literal, content.classes)),
        )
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
        return (
            self._use("greatest", f"0.0, {total}")
            if content.never_negative[k]
            else total
        )


def _parsed_by_sqlite(text: str, pattern: str) -> str:
    """Return the timestamp of a date in digits. SQLite itself reads only ISO's order."""
    parts, rest = dict.fromkeys(_DIRECTIVES, "0"), text
    for directive in re.findall("%.", pattern):
        parts[directive] = f"CAST({rest} AS INTEGER)"  # It reads the leading digits.
        rest = f"LTRIM(LTRIM({rest}, '0123456789'), '-/.:, ')"
    iso = f"printf('%04d-%02d-%02d %02d:%02d:%02d', {', '.join(parts.values())})"
    return f"COALESCE(datetime({text}), datetime({iso}))"
