"""Free text and phrases, as words and character n-grams."""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from .._runtime.typing import Array

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"

#: Returns a text's words, in lower case.
split_words = CountVectorizer(
    token_pattern=rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"
).build_analyzer()

_split_grams = CountVectorizer(
    analyzer="char_wb", ngram_range=(3, 3), lowercase=False
).build_analyzer()

# The most terms of one column, and the most words that are read of one text.
_MAX_TERMS, _MAX_WORDS = 30_000, 2000
# Fewer distinct values than this are plain levels.
_MIN_PHRASES = 10
# Values are phrases if this share of them have a word in common with others.
_SHARING = 0.25
# That is judged on this many values at most.
_N_PROBES = 1000


def are_phrases(texts: list[str], *, need_spaces: bool) -> bool:
    """Tell whether distinct texts share words, as titles do and IDs or hashes do not."""
    texts = texts[:: -(-len(texts) // _N_PROBES)]
    if len(texts) < _MIN_PHRASES:
        return False
    if need_spaces and 2 * sum(" " in text for text in texts) < len(texts):
        return False
    words = [set(filter(str.isalpha, split_words(text))) for text in texts]
    counts = Counter(word for found in words for word in found)
    shared = {word for word, count in counts.items() if 1 < count < len(texts)}
    return sum(not shared.isdisjoint(found) for found in words) > _SHARING * len(texts)


def common_words(texts: list[str], counts: list[int], n_words: int) -> list[str]:
    """Return the words that split the observations most evenly."""
    totals: Counter[str] = Counter()
    for text, count in zip(texts, counts, strict=True):
        totals.update(dict.fromkeys(split_words(text), count))
    n_rows = sum(counts)
    ranked = sorted((-min(k, n_rows - k), word) for word, k in totals.items())
    return sorted(word for minority, word in ranked[:n_words] if minority < -2)


def _counts(rows: Iterable[list[str]], places: Mapping[str, int], width: int) -> Any:
    """Return a sparse row for each list of terms, of length 1 if all have a place."""
    indices, ends, sizes = array("i"), [0], []
    for terms in rows:
        indices.extend([places[term] for term in terms if term in places])
        ends.append(len(indices))
        sizes.append(len(terms) or 1)
    values = np.repeat(np.array(sizes, float) ** -0.5, np.diff(ends))
    return sparse.csr_array((values, np.array(indices), ends), (len(sizes), width))


def _terms(word: str) -> list[str]:
    return [f"<{word[:30]}>", *_split_grams(word[:30])]


def _texts_by_words(texts: list[str]) -> tuple[Any, list[str]]:
    split = [list(dict.fromkeys(split_words(text)[:_MAX_WORDS])) for text in texts]
    words = list(dict.fromkeys(chain.from_iterable(split)))
    places = {word: k for k, word in enumerate(words)}
    return _counts(split, places, len(words)), words


def term_factors(texts: list[str], places: Mapping[str, int]) -> list[Any]:
    """Return matrices of texts by words and of words by terms, to be multiplied.

    A word's terms are itself and its character n-grams. Kept apart, each word is split
    only once.
    """
    by_words, words = _texts_by_words(texts)
    return [by_words, _counts(map(_terms, words), places, len(places))]


def learn_terms(texts: list[str], counts: Array) -> tuple[list[str], list[Any]]:
    """Return the commonest terms in texts of so many observations, and `term_factors`."""
    by_words, words = _texts_by_words(texts)
    split = list(map(_terms, words))
    terms = sorted(set(chain.from_iterable(split)))
    by_terms = _counts(split, {term: k for k, term in enumerate(terms)}, len(terms))
    totals = (counts @ by_words.sign()) @ by_terms.sign()
    kept = np.argsort(-totals, kind="stable")[:_MAX_TERMS]
    kept = np.sort(kept[totals[kept] > 1])
    return [terms[k] for k in kept.tolist()], [by_words, by_terms[:, kept]]
