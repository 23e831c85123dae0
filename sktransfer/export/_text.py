"""The graphs that read strings: as numbers, as levels, for a word, and as scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._tables.fields import Category
from .._tables.scores import TextScore
from .._tables.text import END, START, fold, space_out, spaced
from ._terms import any_of, matches, spellings, term_sums

# The numbers that the graph reads, and all that Python does.
_NUMERAL = r" *[-+]?(\d{1,99}(\.\d{0,99})?|\.\d{1,99})([eE][-+]?0?\d{1,2})? *"
_ANY_NUMERAL = (
    r"[\s\pZ]*[-+]?(\p{Nd}+\.?\p{Nd}*|\.\p{Nd}+)([eE][-+]?\p{Nd}{1,3})?[\s\pZ]*"
)
# Standard operators join up to this many of a level's words. It must be a power of 2.
_N_WORDS = 8
_UNKNOWN = -1


def _split(texts: Any, n_parts: int, **options: str) -> Any:
    """Return each text's first parts, the last with all the rest, or else empty strings."""
    graph = texts.graph
    parts = graph.add("StringSplit", texts.reshape(-1), maxsplit=n_parts - 1, **options)
    graph.more_outputs(np.int64)
    shape = np.concatenate([parts.sizes(end=1), [n_parts]])
    blanks = graph.add("Expand", graph.constant("", object), shape)
    return np.concatenate([parts, blanks], axis=1)[:, np.arange(n_parts)]


def stripped(texts: Any) -> Any:
    """Return a column of strings without their padding."""
    return _split(texts, 1)


def _parsed(texts: Any) -> Any:
    """Return the number that each text of a column spells, or NaN."""
    is_number = matches(texts, _NUMERAL)
    exponent: Any = ""
    rest = stripped(np.where(is_number, texts, "0"))
    for letter in "eE":
        parts = _split(rest, 2, delimiter=letter)
        rest, exponent = parts[:, [0]], exponent + parts[:, [1]]
    # A cast takes its decimal point from the locale, so "1.25" is cast as "125e-2".
    parts = _split(rest, 2, delimiter=".")
    n_decimals = np.log(("1" + parts[:, [1]]).astype(float) * 2) / np.log(10)
    exponent = np.where(exponent == "", "0", exponent).astype(np.int64)
    exponent = (exponent - n_decimals.astype(np.int64)).astype(object)
    numbers = (parts[:, [0]] + parts[:, [1]] + "e" + exponent).astype(float)
    return np.where(is_number, numbers, np.nan)


def as_numbers(values: Any, lenient: bool = False) -> Any:
    """Return a matrix as doubles, as `Number` reads it, and refuse what that refuses."""
    graph = values.graph
    if values.dtype != object:
        graph.refuse(abs(values) == np.inf)
        return values.astype(float)
    parsed = _parsed(values.reshape(-1, 1))
    numbers = graph.add("Reshape", parsed, values.sizes(), allowzero=1)
    is_missing = matches(values, r"(?i)[\s\pZ]*([-+]?nan)?[\s\pZ]*")
    is_fault = matches(values, _ANY_NUMERAL) if lenient else ~is_missing
    graph.refuse(np.isnan(numbers) & is_fault)
    return numbers


def if_present(texts: Any, values: Any) -> Any:
    """Return the values, with NaN for a blank text."""
    return np.where(matches(texts, " *"), np.nan, values)


def has_word(texts: Any, word: str) -> Any:
    """Return what `Word.read` does."""
    found = term_sums(texts, space_out, {spaced(word): np.ones(1)}, {})
    return if_present(texts, found)


def read_scores(scores: Sequence[TextScore], texts: Any) -> Any:
    """Return the cells of a column's scores, of shape (n_rows, n_scores)."""
    vocabulary = scores[0].vocabulary
    phrases = [
        term if START in term or END in term else f" {term} "
        for term in vocabulary.phrases.splitlines()
    ]
    # A last weight counts the spaces, which are one more than the tokens.
    weights = np.column_stack([*(s.weights for s in scores), 0 * scores[0].weights])
    once = dict(zip(phrases, weights, strict=False))
    each = dict(zip(vocabulary.grams.splitlines(), weights[len(once) :], strict=True))
    sums = term_sums(texts, space_out, once, each | {" ": np.eye(len(scores) + 1)[-1]})
    n_tokens = np.maximum(sums[:, [-1]] - 1, 1)
    return if_present(texts, sums[:, np.arange(len(scores))] / np.sqrt(n_tokens))


def _unspaced(character: str) -> str:
    return "".join(fold(character).split())


def _simplified(texts: Any) -> Any:
    """Return a column of ASCII strings in lower case, and without spaces."""
    graph = texts.graph
    # "C" is the one locale that every machine has.
    lower = graph.add(
        "StringNormalizer", texts.reshape(-1), case_change_action="LOWER", locale="C"
    )
    words, count = _split(lower, _N_WORDS), _N_WORDS
    while count := count // 2:
        firsts = 2 * np.arange(count)
        words = words[:, firsts] + words[:, firsts + 1]
    return words


def _by_other_spelling(field: Category, texts: Any) -> Any:
    """Return the level that each text is another spelling of, NaN, or inf if in doubt."""
    keyed = {k: code for k, code in field._codes_by_key.items() if code is not None}
    truths = {name: keyed[k] for k, name in enumerate(["false", "true"]) if k in keyed}
    keys = {str(key): code for key, code in keyed.items()} | truths
    is_short = all(len(str(level).split()) <= _N_WORDS for level in field.levels)
    if not keys or (is_short and all(map(str.isascii, keys))):
        found = _simplified(texts).look_up(keys, np.nan)
        # Standard operators cannot turn a no-break space, say, into ASCII.
        alike = any_of(c for c, s in spellings(_unspaced).items() if s.isascii())
        doubted = matches(texts, f"{alike}*") & ~matches(texts, "[ -~]*")
        found = np.where(doubted, np.inf, found)
    else:
        terms = {START + key + END: np.array([code + 1]) for key, code in keys.items()}
        found = term_sums(texts, _unspaced, terms, {}) - 1
        found = np.where(found < 0, np.nan, found)
    numbers = {
        float(key): code
        for key, code in keyed.items()
        if not isinstance(key, str) and abs(key) < 2**53
    }
    if numbers:
        found = np.where(
            np.isnan(found), _parsed(texts).look_up(numbers, np.nan), found
        )
    return found


def exact_levels(field: Category, texts: Any, unseen: float) -> Any:
    """Return the level that each text spells exactly, or else `unseen`, or NaN if it is empty."""
    codes = {
        level if isinstance(level, str) else str(level).removesuffix(".0"): code
        for code, level in enumerate(field.levels)
    }
    return texts.look_up(codes | {"": np.nan}, unseen)


def read_levels(field: Category, texts: Any) -> Any:
    """Return the cells of a category of text. Only unknown values take the slow way."""
    codes = exact_levels(field, texts, _UNKNOWN)

    def respelled(rows: Any) -> Any:
        unknown = stripped(texts[rows])
        found = exact_levels(field, unknown, _UNKNOWN)
        return np.where(found == _UNKNOWN, _by_other_spelling(field, unknown), found)

    codes = texts.graph.update_rows(codes, (codes == _UNKNOWN).reshape(-1), respelled)
    texts.graph.refuse(codes == np.inf)
    return np.where(codes == np.inf, np.nan, codes)
