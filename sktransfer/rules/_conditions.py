"""A test of one feature: how it runs, how it reads, and its SQL."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._runtime.typing import Array
from .._tables.columns import Column
from .._tables.schema import as_codes, as_numbers, refuse_infinity


def show(value: Any) -> str:
    """Return a number, a label or a name as it is, and on one line."""
    if isinstance(value, float):
        return repr(value + 0.0).removesuffix(".0")
    text = str(value)
    return text if text.isprintable() and text else repr(text)


def sql_literal(value: Any) -> str:
    """Return a string, number or boolean as standard SQL."""
    if isinstance(value, str):
        return _quote(value, "'")
    return str(value).upper() if isinstance(value, bool) else show(value)


def _quote(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return mark + text.replace(mark, 2 * mark) + mark


@dataclass(frozen=True)
class Interval:
    """The condition ``low < feature <= high``.

    Attributes
    ----------
    feature : str
    low, high : float or None
        None leaves that side open. With ``low == high`` no number passes.
    missing : bool
        Whether a missing value passes.
    from_text : bool
        Whether the column may hold its numbers as text.
    """

    feature: str
    low: float | None = None
    high: float | None = None
    missing: bool = False
    from_text: bool = False

    def holds(self, values: Array) -> Array:
        """Tell which of some floats, with NaN for missing, pass."""
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        return np.where(
            np.isnan(values), self.missing, (low < values) & (values <= high)
        )

    def _passes(self, column: Column) -> Array:
        values = as_numbers(column, self.from_text)
        refuse_infinity(values[:, None], [self.feature])
        return self.holds(values)

    def __str__(self) -> str:
        return self.describe(show(self.feature))

    def describe(self, name: str) -> str:
        """Return the condition as text, with `name` for its feature."""
        if self.low is None and self.high is None:
            return f"{name} is {'anything' if self.missing else 'not missing'}"
        if self.low == self.high and self.missing:
            return f"{name} is missing"
        if self.high is None:
            text = f"{name} > {show(self.low)}"
        else:
            start = "" if self.low is None else f"{show(self.low)} < "
            text = f"{start}{name} <= {show(self.high)}"
        return f"({text} or missing)" if self.missing else text

    def _sql(self) -> str:
        name = _quote(self.feature, '"')
        if self.from_text:
            name = f"CAST(NULLIF(TRIM({name}), '') AS DOUBLE PRECISION)"
        tests = [
            f"{name} {sign} {show(bound)}"
            for sign, bound in ((">", self.low), ("<=", self.high))
            if bound is not None
        ]
        test = " AND ".join(tests) or f"{name} IS NOT NULL"
        return f"({test} OR {name} IS NULL)" if self.missing else test


@dataclass(frozen=True)
class Levels:
    """The condition that a feature is, or is not, one of some levels.

    A missing value and a level that is not listed always go the same way.

    Attributes
    ----------
    feature : str
    levels : tuple of str, or tuple of float
    missing : bool
        If False, only the listed levels pass. If True, everything else does.
    """

    feature: str
    levels: tuple[Any, ...]
    missing: bool = False

    def _passes(self, column: Column) -> Array:
        return np.isnan(as_codes(column, list(self.levels))) == self.missing

    def __str__(self) -> str:
        return self.describe(show(self.feature))

    def describe(self, name: str) -> str:
        """Return the condition as text, with `name` for its feature."""
        # Quotes keep a level with a comma, or one called "missing", from misleading.
        levels = [repr(v) if isinstance(v, str) else show(v) for v in self.levels]
        if len(levels) == 1:
            test = f"{'!=' if self.missing else '='} {levels[0]}"
        else:
            test = f"{'not in' if self.missing else 'in'} {{{', '.join(levels)}}}"
        text = f"{name} {test}"
        return f"({text} or missing)" if self.missing else text

    def _sql(self) -> str:
        name = _quote(self.feature, '"')
        value = f"TRIM({name})" if isinstance(self.levels[0], str) else name
        levels = ", ".join(map(sql_literal, self.levels))
        if self.missing:
            return f"({value} NOT IN ({levels}) OR {name} IS NULL)"
        return f"{value} IN ({levels})"


Condition: TypeAlias = Interval | Levels
