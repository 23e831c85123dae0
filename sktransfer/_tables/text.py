"""Free text and phrases, as words and character n-grams."""

from collections import Counter

from sklearn.feature_extraction.text import CountVectorizer

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"

#: Returns a text's words, in lower case.
split_words = CountVectorizer(
    token_pattern=rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"
).build_analyzer()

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
