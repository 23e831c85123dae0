"""The graphs that read strings: as numbers, as levels, and for a word."""

import re
import string
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .._runtime.migrations.tables_fields import OldWord
from .._tables.fields import Category
from ..rules._conditions import show

# The text that a runtime can cast to a double without an error.
_NUMERAL = r" *[-+]?(\d{1,99}(\.\d{0,99})?|\.\d{1,99})([eE][-+]?0?\d{1,2})? *"
# Spaces are ignored between this many of a level's words. It must be a power of 2.
_N_WORDS = 8
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_UNKNOWN = -1


def _matches(texts: Any, pattern: str) -> Any:
    return texts.graph.add("RegexFullMatch", texts, dtype=bool, pattern=pattern)


def as_numbers(values: Any) -> Any:
    """Return a tensor as doubles. Text that is no number is missing."""
    if values.dtype == object:
        values = np.where(_matches(values, _NUMERAL), values, "NaN")
    return values.astype(float)


def has_word(texts: Any, word: str) -> Any:
    """Return what `Word.read` does, by a pattern in the syntax of RE2."""
    pattern = OldWord(0, word).pattern
    return np.where(_matches(texts, " *"), np.nan, _matches(texts, pattern))


def _split(texts: Any, n_words: int) -> Any:
    """Return each text's first words, the last with all the rest, or else empty strings."""
    graph = texts.graph
    words = graph.add("StringSplit", texts.reshape(-1), maxsplit=n_words - 1)
    graph.more_outputs(np.int64)
    shape = np.concatenate(
        [graph.add("Shape", words, dtype=np.int64, end=1), [n_words]]
    )
    blanks = graph.add("Expand", graph.constant("", object), shape)
    return np.concatenate([words, blanks], axis=1)[:, np.arange(n_words)]


def stripped(texts: Any) -> Any:
    """Return a column of strings without their padding."""
    return _split(texts, 1)


def _simplified(level: str) -> str:
    """Return a level in lower case and without spaces, as `_simplify` leaves it."""
    words = re.split(" +", level.strip(" "), maxsplit=_N_WORDS - 1)
    return "".join(words).translate(_LOWER)


def _simplify(texts: Any) -> Any:
    """Do `_simplified` on a column of strings."""
    graph = texts.graph
    # "C" is the one locale that every machine has. It knows only the letters of ASCII.
    lower = graph.add(
        "StringNormalizer", texts.reshape(-1), case_change_action="LOWER", locale="C"
    )
    words, count = _split(lower, _N_WORDS), _N_WORDS
    while count := count // 2:
        firsts = 2 * np.arange(count)
        words = graph.add("StringConcat", words[:, firsts], words[:, firsts + 1])
    return words


def _by_other_spelling(field: Category, simplified: Any) -> Any:
    """Return the one level, if any, that each text is another spelling of."""
    keyed = {key: code for key, code in field._codes_by_key.items() if code is not None}
    texts = {_simplified(_spelled(field.levels[code])): code for code in keyed.values()}
    found = simplified.look_up(texts, texts.values(), np.nan)
    numbers = {
        float(k): code
        for k, code in keyed.items()
        if isinstance(k, Decimal) and abs(k) < 2**53
    }
    if not numbers:
        return found
    as_number = as_numbers(simplified).look_up(
        list(numbers), list(numbers.values()), np.nan
    )
    return np.where(np.isnan(found), as_number, found)


def _spelled(level: Any) -> str:
    return level if isinstance(level, str) else show(level)


def exact_levels(field: Category, texts: Any, unseen: float) -> Any:
    """Return the level that each text spells exactly, or else `unseen`, or NaN if it is empty."""
    codes = [*range(len(field.levels)), np.nan]
    return texts.look_up([*map(_spelled, field.levels), ""], codes, unseen)


def read_levels(fields: Sequence[Category], columns: Sequence[Any]) -> Any:
    """Return the cells of some categories of text, of shape (n_rows, n_fields)."""
    graph = columns[0].graph
    found = [
        exact_levels(*pair, _UNKNOWN) for pair in zip(fields, columns, strict=True)
    ]
    codes: Any = np.concatenate(found, axis=1)
    unknown = codes == _UNKNOWN

    def respelled(rows: Any) -> Any:
        # Column by column, since onnxruntime gathers only the first string of a row.
        texts: Any = np.concatenate([column[rows] for column in columns], axis=1)
        texts = texts.reshape(-1, 1)
        texts = graph.update_rows(
            texts, unknown[rows].reshape(-1), lambda own: _simplify(texts[own])
        )
        texts = texts.reshape(-1, len(fields))
        others = [
            _by_other_spelling(field, texts[:, [k]]) for k, field in enumerate(fields)
        ]
        return np.where(unknown[rows], np.concatenate(others, axis=1), codes[rows])

    return graph.update_rows(codes, unknown.astype(float).sum(axis=1) > 0, respelled)
