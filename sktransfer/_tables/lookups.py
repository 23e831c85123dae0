"""Features that are looked up by a level, by several levels together, or by a number."""

from dataclasses import dataclass

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array

# The most keys of one lookup, which bounds the size of a model.
_MAX_KEYS = 100_000
# Levels are hashed by a sum of multiples, modulo 2^64. Stored keys depend on these.
_MULTIPLIERS = np.full(8, 0x1E3779B97F4A7C15).cumprod()


@dataclass
class Lookup(Record, tag="lookup"):
    """A table with an entry for each key.

    Attributes
    ----------
    inputs : list of int
        The columns of the cells that make the key.
    keys : ndarray of shape (n_keys,) or None
        The sorted `row_keys` that have an entry. None if each level of a category has.
    table : ndarray of shape (n_keys + 1, ...)
        The last entry is for any other key.
    """

    inputs: list[int]
    keys: Array | None
    table: Array

    @classmethod
    def of(cls, inputs: list[int], keys: Array | None, entries: Array) -> "Lookup":
        """Return the lookup that gives 0 for any other key."""
        other = np.zeros((1, *entries.shape[1:]))
        return cls(inputs, keys, np.concatenate([entries, other], dtype=np.float32))

    def places(self, cells: Array) -> Array:
        """Return each row's entry, or -1."""
        if self.keys is None:
            return level_codes(cells[:, self.inputs[0]])
        keys = row_keys(cells[:, self.inputs])
        places = self.keys.searchsorted(keys)
        return np.where(self.keys.take(places, mode="clip") == keys, places, -1)

    def __call__(self, cells: Array) -> Array:
        return self.table[self.places(cells)]


def level_codes(cells: Array) -> Array:
    """Return a category's cells as integers, with -1 for a missing one."""
    return np.fmax(cells, -1).astype(np.int64)


def row_keys(cells: Array) -> Array:
    """Return each row's number, or a hash of its levels in several categories."""
    if cells.shape[1] > 1:
        return level_codes(cells) @ _MULTIPLIERS[: cells.shape[1]]
    values = np.clip(cells[:, 0].astype(float), -1e38, 1e38)
    # A fraction is the same value in single and in double precision.
    return np.where(values == np.rint(values), values, values.astype(np.float32))


def group_rows(cells: Array, least: int = 1) -> tuple[Array, Array]:
    """Return the commonest keys, sorted, and each row's index among them, or -1.

    A key must occur `least` times.
    """
    found = row_keys(cells)
    keys, codes, counts = np.unique(found, return_inverse=True, return_counts=True)
    kept = (keys == keys) & (counts >= least)
    if len(keys) > _MAX_KEYS:
        kept[np.argsort(-counts, kind="stable")[_MAX_KEYS:]] = False
    return keys[kept], np.where(kept, kept.cumsum() - 1, -1)[codes]
