"""Any string as terms: its words, pairs of words, first and last characters, and n-grams."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .._runtime.storage import Record
from .._runtime.typing import Array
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


def _phrases(tokens: list[str]) -> set[str]:
    line = " ".join([START, *tokens, END])
    sizes = range(3, min(len(line) - 1, _MAX_END + 2) + 1)
    ends = [line[:n] for n in sizes] + [line[-n:] for n in sizes]
    return {*tokens, *map(" ".join, pairwise(tokens)), *ends}


def _grams(word: str) -> list[str]:
    word = f" {word} "
    return [word[k : k + n] for n in _GRAM_SIZES for k in range(len(word) - n + 1)]


def _numbering() -> defaultdict[str, int]:
    """Return a mapping that gives each new key the next index."""
    return defaultdict(count().__next__)


def _count_matrix(rows: Iterable[Iterable[str]], places: Mapping[str, int]) -> Any:
    """Return how often each row has each term. A `_numbering` takes in every new term."""
    indices, ends, grows = array("i"), [0], isinstance(places, defaultdict)
    for terms in rows:
        known = terms if grows else filter(places.__contains__, terms)
        indices.extend(map(places.__getitem__, known))
        ends.append(len(indices))
    shape = len(ends) - 1, len(places)
    matrix = sparse.csr_array((np.ones(len(indices)), np.array(indices), ends), shape)
    if not grows:  # A set's order differs between processes, and would change the sums.
        matrix.sum_duplicates()
    return matrix


@dataclass
class TermCounts:
    """The terms of some texts. The n-grams are counted for each distinct word just once.

    Attributes
    ----------
    phrases : sparse array of shape (n_texts, n_phrases)
    words : sparse array of shape (n_texts, n_words)
    grams : sparse array of shape (n_words, n_grams)
    """

    phrases: Any
    words: Any
    grams: Any

    @classmethod
    def of(
        cls, texts: list[Any], phrases: Mapping[str, int], grams: Mapping[str, int]
    ) -> "TermCounts":
        """Count the terms that have a place."""
        # Equal tokens share one string, or a million texts would take gigabytes.
        words, shared = _numbering(), dict[str, str]().setdefault
        tokens = [list(map(shared, t, t)) for t in map(tokenize, map(str, texts))]
        by_word = _count_matrix(tokens, words)
        by_phrase = _count_matrix(map(_phrases, tokens), phrases)
        return cls(by_phrase, by_word, _count_matrix(map(_grams, words), grams))

    @cached_property
    def row_scales(self) -> Array:
        """One over the root of each text's number of tokens, as a column."""
        return np.maximum(np.diff(self.words.indptr), 1)[:, None] ** -0.5

    def __matmul__(self, weights: Array) -> Array:
        """Return each text's sum of weights, over the root of its number of tokens."""
        first, second = np.split(weights, [self.phrases.shape[1]])
        totals = self.phrases @ first + self.words @ (self.grams @ second)
        return self.row_scales * totals

    def transposed_product(self, values: Array) -> Array:
        """Multiply by the transpose of the matrix that ``@`` multiplies by."""
        values = self.row_scales * values
        return np.vstack(
            [self.phrases.T @ values, self.grams.T @ (self.words.T @ values)]
        )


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
        return [dict(zip(terms, count())) for terms in lines]

    def count(self, texts: list[Any]) -> TermCounts:
        """Return the terms of some texts."""
        return TermCounts.of(texts, *self._places)


def learn_terms(
    texts: list[str], observations: Array
) -> tuple[Vocabulary, TermCounts, Array]:
    """Return the commonest terms of distinct texts, their counts, and a scale for each.

    The scale is the term's inverse document frequency, as in TF-IDF.
    """
    places = _numbering(), _numbering()
    found = TermCounts.of(texts, *places)
    by_text = found.phrases, (found.words @ found.grams).sign()
    names, kept, scales = [], [], []
    for terms, matrix in zip(map(list, places), by_text, strict=True):
        totals = (observations @ matrix).round(6)
        common = np.flatnonzero(totals >= MIN_OBSERVATIONS).tolist()
        ranked = sorted(
            (-totals[k], terms[k], k) for k in common if len(terms[k]) <= _MAX_LENGTH
        )[:_MAX_TERMS]
        names.append("\n".join(term for _, term, _ in ranked))
        kept.append([k for *_, k in ranked])
        scales.append(1 + np.log(observations.sum() / totals[kept[-1]]))
    is_end = [START in term or END in term for term in names[0].splitlines()]
    scales = [np.where(is_end, _END_SCALE, 1) * scales[0], _GRAM_SCALE * scales[1]]
    phrases = found.phrases[:, kept[0]].sorted_indices()
    counts = TermCounts(phrases, found.words, found.grams[:, kept[1]])
    return Vocabulary(*names), counts, np.concatenate(scales)


def whole_word(phrase: str) -> str | None:
    """Return a phrase as people write it, if it is a word that a rule could name."""
    word = unicodedata.normalize("NFC", phrase)
    if all(map(_IS_HAN, word.split())):  # Most Chinese words have two characters.
        return word.replace(" ", "")
    is_word = " " not in word and (len(word) > 1 or unicodedata.category(word) == "So")
    return word if is_word or "\uac00" <= word[0] == word <= "\ud7a3" else None
