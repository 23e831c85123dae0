"""Any string as terms: its words, pairs of words, first and last characters, and n-grams."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from .._runtime.storage import Record
from .._runtime.typing import Array
from .columns import Column
from .folds import MIN_OBSERVATIONS

#: Marks of a text's two ends. They are control characters, which no token has.
START, END = "\x02", "\x03"

# Han characters are written without spaces, so each is a token.
_IS_HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]").fullmatch
# An apostrophe between two letters or digits is part of the word, as in "don't".
_INNER_APOSTROPHE = re.compile(r"(?<=[^\W_]) ' (?=[^\W_])")
# The same tokens in ASCII text, found faster.
_ASCII_TOKEN = re.compile(r"[a-z0-9]+(?:'[a-z0-9]+)*|[!-~]")
# The lengths of the n-grams inside a word, and the most characters in a start or an end.
_GRAM_SIZES, _MAX_END = (2, 3, 4), 8
# The starts and ends of a marked text, the shortest first. Each has a mark and a space.
_ENDS = [end for n in range(3, _MAX_END + 3) for end in (slice(n), slice(-n, None))]
# A word has many n-grams, and a text many starts and ends, so each counts for less.
_GRAM_SCALE, _END_SCALE = 0.2, 0.3
# A vocabulary has at most this many phrases, and as many n-grams, of at most this length.
_MAX_TERMS, _MAX_LENGTH = 30_000, 48


def fold(text: str) -> str:
    """Return a text in one case and one Unicode form."""
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())


def space_out(character: str) -> str:
    """Return a character folded, and between spaces if it is a token by itself."""
    parts = []
    for part in fold(character).replace("\u2019", "'"):
        category = unicodedata.category(part)
        if category == "Cc" or category[0] == "Z" or part == "\u200b":
            parts.append(" ")
        elif category == "Cf" or "\ufe00" <= part <= "\ufe0f":
            continue  # Joiners and variation selectors only change how a text is drawn.
        else:
            is_letter = category[0] in "LMN" and not _IS_HAN(part)
            parts.append(part if is_letter else f" {part} ")
    return "".join(parts)


class _Spaced(dict[int, str]):
    """The table of `space_out` for `str.translate`, filled as characters turn up."""

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, space_out(chr(code)))


_SPACED = _Spaced()


def tokenize(text: str) -> list[str]:
    """Return a text's folded tokens.

    A token is a run of letters, combining marks and digits, or else one Han character,
    emoji or other symbol. scikit-learn's tokeniser would cut a Hindi word at each vowel.
    """
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())
    spaced = unicodedata.normalize("NFD", text.translate(_SPACED))
    return (_INNER_APOSTROPHE.sub("'", spaced) if "'" in spaced else spaced).split()


def spaced(text: str) -> str:
    """Return a text's tokens, with one space before and after each."""
    return " ".join(["", *tokenize(text), ""])


def _phrases(tokens: list[str]) -> Iterable[str]:
    line = " ".join([START, *tokens, END])
    ends = map(line.__getitem__, _ENDS[: 2 * len(line) - 6])
    return chain(tokens, map(" ".join, pairwise(tokens)), ends)


@lru_cache(64)
def _gram_slices(length: int) -> list[slice]:
    return [slice(k, k + n) for n in _GRAM_SIZES for k in range(length - n + 1)]


class _Counter:
    """Counts terms row by row. Their places start at 1, and by default any term gets one."""

    def __init__(self, places: dict[str, int] | None = None) -> None:
        self.places = defaultdict(count(1).__next__) if places is None else places
        self._find = self.places.__getitem__ if places is None else places.get
        self._found, self._ends = list[int](), [0]

    def add(self, terms: Iterable[str], collect: Any = iter) -> None:
        self._found += collect(filter(None, map(self._find, terms)))
        self._ends.append(len(self._found))

    def matrix(self) -> Any:
        indices = np.fromiter(self._found, np.int32, len(self._found)) - 1
        ends, ones = np.array(self._ends, np.int32), np.ones(len(indices), np.float32)
        shape = len(ends) - 1, len(self.places)
        return sparse.csr_array((ones, indices, ends), shape)


class TermCounts(LinearOperator):
    """A matrix of texts by terms, each row over the root of its number of tokens.

    It is kept as sparse counts of texts by `phrases`, texts by `words`, and words by
    `grams`, so that each distinct word is split into n-grams just once.
    """

    def __init__(self, phrases: Any, words: Any, grams: Any) -> None:
        shape = phrases.shape[0], phrases.shape[1] + grams.shape[1]
        super().__init__(np.float32, shape)
        self.phrases, self.words, self.grams = phrases, words, grams
        self.row_scales = np.diff(words.indptr).clip(1)[:, None] ** -0.5

    def _matmat(self, weights: Array) -> Array:
        n_phrases = self.phrases.shape[1]
        totals = self.phrases @ weights[:n_phrases]
        totals += self.words @ (self.grams @ weights[n_phrases:])
        totals *= self.row_scales
        return totals

    def _rmatmat(self, values: Array) -> Array:
        values = np.multiply(self.row_scales, values, dtype=np.float32)
        by_word = self.words.T @ values
        return np.vstack([self.phrases.T @ values, self.grams.T @ by_word])

    @cached_property
    def squares(self) -> Array:
        """About each column's mean square."""
        return self._rmatmat(self.row_scales / self.shape[0])[:, 0]


def _count_terms(
    texts: Iterable[Any], phrases: _Counter, grams: _Counter
) -> TermCounts:
    """Count the terms that have a place."""
    words = _Counter()
    for tokens in map(tokenize, map(str, texts)):
        words.add(tokens)
        phrases.add(_phrases(tokens), set)
    for word in words.places:
        grams.add(map(f" {word} ".__getitem__, _gram_slices(len(word) + 2)))
    return TermCounts(phrases.matrix(), words.matrix(), grams.matrix())


@dataclass
class Vocabulary(Record, tag="vocabulary"):
    """The terms of a column, as two strings with a term on each line.

    Attributes
    ----------
    phrases : str
        Tokens, pairs of tokens, and the characters after `START` or before `END`, with
        a space between tokens. Each counts once in a text.
    grams : str
        Character n-grams of tokens that have a space at each end. Each occurrence counts.
    """

    phrases: str
    grams: str

    @cached_property
    def _places(self) -> list[dict[str, int]]:
        lines = self.phrases.splitlines(), self.grams.splitlines()
        return [dict(zip(terms, count(1))) for terms in lines]

    def count(self, texts: list[Any]) -> TermCounts:
        """Return the terms of some texts."""
        return _count_terms(texts, *map(_Counter, self._places))


def _all_terms(texts: list[str]) -> tuple[TermCounts, list[tuple[list[str], Any]]]:
    """Return the counts. Then, for phrases and for n-grams, the terms and their texts."""
    phrases, grams = _Counter(), _Counter()
    found = _count_terms(texts, phrases, grams)
    has_gram = found.words @ found.grams
    has_gram.data[:] = 1
    return found, [([*phrases.places], found.phrases), ([*grams.places], has_gram)]


def learn_terms(
    column: Column, used: Array, observations: Array
) -> tuple[Vocabulary, TermCounts, Array]:
    """Return the commonest terms of some distinct texts, their counts, and a scale for each.

    The scale is the term's inverse document frequency, as in TF-IDF.
    """
    texts = [column.factorized[0][k] for k in used.tolist()]
    found, groups = column.cached(used.tobytes(), lambda: _all_terms(texts))
    names, kept, scales = [], [], []
    for terms, has_term in groups:
        totals = (observations[used] @ has_term).round(6)
        common = np.flatnonzero(totals >= MIN_OBSERVATIONS).tolist()
        common = [k for k in common if len(terms[k]) <= _MAX_LENGTH]
        ranked = np.array(sorted(common, key=terms.__getitem__), int)
        ranked = ranked[np.argsort(-totals[ranked], kind="stable")[:_MAX_TERMS]]
        names.append("\n".join(map(terms.__getitem__, ranked.tolist())))
        kept.append(ranked)
        scales.append(1 + np.log(observations[used].sum() / totals[ranked]))
    is_end = [START in term or END in term for term in names[0].splitlines()]
    scales = [np.where(is_end, _END_SCALE, 1) * scales[0], _GRAM_SCALE * scales[1]]
    counts = TermCounts(found.phrases[:, kept[0]], found.words, found.grams[:, kept[1]])
    return Vocabulary(*names), counts, np.concatenate(scales)


def whole_word(phrase: str) -> str | None:
    """Return a phrase as people write it, if it is a word that a rule could name."""
    word = unicodedata.normalize("NFC", phrase)
    if all(map(_IS_HAN, word.split())):  # Most Chinese words have two characters.
        return word.replace(" ", "")
    is_word = " " not in word and (len(word) > 1 or unicodedata.category(word) == "So")
    return word if is_word or "\uac00" <= word[0] == word <= "\ud7a3" else None
