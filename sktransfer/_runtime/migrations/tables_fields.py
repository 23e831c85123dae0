"""How models of format 2 read text, by their own tokeniser, and look up a number."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._tables.columns import Column
from ..._tables.fields import Field
from ..._tables.lookups import Lookup
from ..._tables.scores import Score
from ..storage import Record
from ..typing import Array

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_MAX_WORDS, _MAX_LETTERS = 2000, 30


def split_words(text: str) -> list[str]:
    """Return a text's runs of letters and digits, in lower case."""
    return _TOKEN.findall(text.lower())


@dataclass
class OldWord(Field, Record, tag="word"):
    """1 if a text has a word, by `split_words`, and otherwise 0."""

    word: str

    def read(self, column: Column) -> Array:
        texts = column.factorized[0]
        words = column.cached(
            "old words", lambda: [set(split_words(str(t))) for t in texts]
        )
        return column.spread([self.word in found for found in words])

    @property
    def pattern(self) -> str:
        """The texts that have the word, in the syntax of RE2."""
        gap = rf"([^\pL\pN]|[{_UNSPACED}])"
        word = "".join(rf"\x{{{ord(letter):x}}}" for letter in self.word)
        if re.fullmatch(f"[{_UNSPACED}]?", self.word):
            return f"(?is).*{word}.*"
        return f"(?is)(.*{gap})?{word}({gap}.*)?"

    def describe(self) -> str:
        return "text"


@dataclass
class OldTextScore(Score, Record, tag="text_score"):
    """A weighted sum over a text's distinct words, and over each word's trigrams."""

    terms: Array
    weights: Array

    @cached_property
    def _weights(self) -> dict[str, float]:
        return dict(zip(self.terms.tolist(), self.weights.tolist(), strict=True))

    def _word_score(self, word: str) -> float:
        terms = [f"<{word}>", *(f" {word} "[k : k + 3] for k in range(len(word)))]
        return sum(self._weights.get(term, 0.0) for term in terms) / len(terms) ** 0.5

    def read(self, column: Column) -> Array:
        texts = [
            dict.fromkeys(split_words(str(text))[:_MAX_WORDS])
            for text in column.factorized[0]
        ]
        scores = {w: self._word_score(w[:_MAX_LETTERS]) for w in set().union(*texts)}
        sums = [sum(map(scores.__getitem__, words)) for words in texts]
        return column.spread(sums / np.sqrt([len(words) or 1 for words in texts]))

    def describe(self) -> str:
        return "text"


@dataclass
class NumberLookup(Lookup, tag="number_lookup"):
    """A table with an entry for each value of a number."""

    def row_keys(self, cells: Array) -> Array:
        values = np.clip(cells[:, self.inputs[0]].astype(float), -1e38, 1e38)
        # A fraction is the same value in single and in double precision.
        return np.where(values == np.floor(values), values, values.astype(np.float32))
