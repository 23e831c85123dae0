"""The range that training gave each column of the cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array


@dataclass
class Ranges(Record, tag="ranges"):
    """Each column's least and greatest cell, which are infinite where it is not clipped.

    Past them local units would fade and ridges would run on, and no held-out row would
    show either. So a network reads a cell as the nearest end of its range.
    """

    lows: Array
    highs: Array

    @classmethod
    def of(cls, cells: Array, numeric: Array) -> "Ranges":
        """Take the numeric columns' ranges."""
        lows, highs = (
            f.reduce(cells, axis=0).astype(float) for f in (np.fmin, np.fmax)
        )
        known = numeric & ~np.isnan(lows)
        return cls(np.where(known, lows, -np.inf), np.where(known, highs, np.inf))

    def widened(self, other: "Ranges") -> "Ranges":
        """Return ranges that also cover those that another one knows."""
        known = np.isfinite(other.lows)
        lows = np.where(known, np.minimum(self.lows, other.lows), self.lows)
        return Ranges(
            lows, np.where(known, np.maximum(self.highs, other.highs), self.highs)
        )

    def clip(self, cells: Any) -> Any:
        """Return the cells, moved into the ranges."""
        return np.minimum(np.maximum(cells, self.lows), self.highs)
