"""The graph that finds terms in a text, character by character.

No standard operator splits a string into characters, so this uses onnxruntime's
`Tokenizer`. The graph spells each character as Python does, and every term is then a run
of characters that `TfIdfVectorizer` can count.
"""

import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from .._runtime.typing import Array
from .._tables.text import END, START

# A character's code is its code point, or 1 if no term has it, plus the first of these if
# it is a letter or a digit, plus the second times its class as a combining mark.
_ALPHANUMERIC, _MARK = 2**21, 2**22
_SPACE, _APOSTROPHE = ord(" "), ord("'")
# More characters than this with one spelling are matched by a pattern, and not listed.
_MANY = 200


def matches(texts: Any, pattern: str) -> Any:
    """Tell whether each whole text matches a pattern, in the syntax of RE2."""
    return texts.graph.add("RegexFullMatch", texts, dtype=bool, pattern=pattern)


def any_of(characters: Iterable[str]) -> str:
    """Return the pattern of one among some sorted characters."""
    runs = groupby(enumerate(map(ord, characters)), lambda pair: pair[1] - pair[0])
    points = ([point for _, point in run] for _, run in runs)
    return "[" + "".join(rf"\x{{{p[0]:x}}}-\x{{{p[-1]:x}}}" for p in points) + "]"


@cache
def spellings(spell: Callable[[str], str]) -> dict[str, str]:
    """Return how each character is spelled, but for unassigned and private ones."""
    characters, unused = map(chr, range(sys.maxunicode + 1)), ("Cn", "Co", "Cs")
    return {c: spell(c) for c in characters if unicodedata.category(c) not in unused}


def _spelled(
    text: Any,
    spell: Callable[[str], str],
    alphabet: set[str],
    code: Callable[[str], int],
) -> Any:
    """Return the codes of one text's characters as `spell` writes them, in Unicode's order."""
    graph, groups = text.graph, defaultdict[tuple[int, ...], list[str]](list)
    groups[tuple(map(code, spell("\U0010ffff")))] = []  # Any unassigned character.
    known = spellings(spell) | {c: spell(c) for c in sorted(alphabet)}
    for character, spelling in known.items():
        groups[tuple(map(code, spelling))].append(character)
    options = {"mark": 0, "mincharnum": 1, "pad_value": " ", "separators": [""]}
    characters = graph.add("Tokenizer", text, domain="com.microsoft", **options)
    members = list(enumerate(groups.values()))
    listed = {c: k for k, group in members if len(group) <= _MANY for c in group}
    places = characters.look_up(listed, 0)
    for k, group in members[1:]:
        if len(group) > _MANY:
            places = np.where(matches(characters, any_of(sorted(group))), k, places)
    table = np.zeros((len(groups), max(map(len, groups))), np.int64)
    for row, found in zip(table, groups, strict=True):
        row[: len(found)] = found
    codes = graph.constant(table)[places.astype(np.int64)].reshape(-1)
    codes = graph.add("Compress", codes, codes > 0)
    # Each run of combining marks is sorted by class.
    classes = codes / _MARK
    keys = 256 * graph.add("CumSum", (classes == 0).astype(np.int64), 0) + classes
    graph.add("TopK", keys, keys.sizes(), largest=0)
    return codes[graph.more_outputs(np.int64)[0]]


def _tidied(codes: Any) -> Any:
    """Drop the spaces around an apostrophe inside a word, and repeated spaces."""
    graph = codes.graph

    def before(values: Any, steps: int) -> Any:
        return graph.add("Pad", values.astype(np.int64), [steps, -steps])

    is_space, is_letter = (codes == _SPACE).astype(np.int64), codes / _ALPHANUMERIC
    is_letter = is_letter - is_letter / 2 * 2
    is_inner = before(is_letter, 2) * before(is_letter, -2) * (codes == _APOSTROPHE)
    reasons = before(is_inner, 1) + before(is_inner, -1) + before(is_space, 1)
    return graph.add("Compress", codes, is_space * reasons == 0)


def term_sums(
    texts: Any, spell: Callable[[str], str], once: dict[str, Any], each: dict[str, Any]
) -> Any:
    """Return the summed weights of each text's terms, of shape (n_rows, n_weights).

    A text is spelled between `START` and `END`, with a space inside each unless `spell`
    drops spaces. A term of `once` counts once, and one of `each` wherever it occurs.
    """
    graph, terms = texts.graph, sorted(once | each, key=len)
    alphabet, zero = {*"".join(terms), *" '", START, END}, 0 * (once | each)[terms[0]]
    sizes = np.bincount(list(map(len, terms)))

    @cache
    def code(c: str) -> int:
        flags = _ALPHANUMERIC * c.isalnum() + _MARK * unicodedata.combining(c)
        return flags + (ord(c) if c in alphabet else 1)

    def weights(given: dict[str, Any]) -> Array:
        return np.array([given.get(term, zero) for term in terms], float)

    def sums(text: Any) -> list[Any]:
        inner = _spelled(text, spell, alphabet, code)
        codes = np.concatenate([[code(START)], inner, [code(END)]])
        counts = graph.add(
            "TfIdfVectorizer",
            _tidied(codes),
            dtype=np.float32,
            mode="TF",
            min_gram_length=1,
            max_gram_length=len(sizes) - 1,
            max_skip_count=0,
            ngram_counts=(sizes * np.arange(len(sizes))).cumsum()[:-1].tolist(),
            ngram_indexes=list(range(len(terms))),
            pool_int64s=list(map(code, "".join(terms))),
        ).astype(float)[None]
        return [np.sign(counts) @ weights(once) + counts @ weights(each)]

    # A further row and a space keep the operators from getting nothing, which they refuse.
    rows: Any = np.concatenate([texts, [[""]]])
    rows = " " + rows + " "
    body = graph.subgraph(lambda row: sums(row.reshape(1)), object)
    found = graph.add("Scan", rows[:, None], dtype=float, body=body, num_scan_inputs=1)
    return graph.add("Slice", found[:, 0], [0], [-1], [0])
