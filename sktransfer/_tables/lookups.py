"""Features that are looked up by a level, or by several levels together."""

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

    def row_keys(self, cells: Array) -> Array:
        """Return each row's level, or a hash of its levels. `export` traces this."""
        if self.keys is None:
            return level_codes(cells[:, self.inputs[0]])
        return _hash_levels(cells[:, self.inputs], len(self.inputs))

    def __call__(self, cells: Array) -> Array:
        keys = self.row_keys(cells)
        if self.keys is None:
            return self.table[keys]
        places = self.keys.searchsorted(keys)
        is_known = self.keys.take(places, mode="clip") == keys
        return self.table[np.where(is_known, places, -1)]


def level_codes(cells: Array) -> Array:
    """Return a category's cells as integers, with -1 for a missing one."""
    return np.where(cells >= 0, cells, -1).astype(np.int64)


def _hash_levels(cells: Array, n_categories: int) -> Array:
    """Return a key for each row's combination of levels."""
    return level_codes(cells) @ _MULTIPLIERS[:n_categories]


def group_rows(cells: Array, least: int = 1) -> tuple[Array, Array]:
    """Return the sorted keys that occur `least` times, and each row's index in them, or -1."""
    found = _hash_levels(cells, cells.shape[1])
    keys, codes, counts = np.unique(found, return_inverse=True, return_counts=True)
    kept = counts >= least
    if len(keys) > _MAX_KEYS:
        kept[np.argsort(-counts, kind="stable")[_MAX_KEYS:]] = False
    return keys[kept], np.where(kept, kept.cumsum() - 1, -1)[codes]
