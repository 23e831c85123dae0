"""Scaling a stream's columns, whose origins and units may change as it goes on."""

import math
from collections import namedtuple
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ..._runtime.compile import Kernel
from ..._runtime.scalar import log
from ..._runtime.storage import Record
from ..._runtime.typing import Array

# A number turns logarithmic this many standard deviations from its median.
_BEND = 3.0
_LIMIT = 12.0
# The feature of a category's first levels. That of any later one is 0.
_PLACES = (-1.0, 1.0)
# A column is scaled anew when its median moves by this many deviations, or its deviation
# changes by this factor.
_MOVED = 8.0
# The same, for a column that changes slowly, whose latest rows show less of its range.
_MOVED_SLOWLY = 30.0


@Kernel
def encode(cells: Array, encoder: tuple[Array, ...], out: Array) -> None:
    """Put each cell's feature in `out`, given a `StreamEncoder`'s arrays."""
    origins, scales, lows, highs, places = encoder
    for row in range(len(cells)):
        for j in range(len(scales)):
            x = min(max(cells[row, j], lows[j]), highs[j])
            is_number = cells[row, j] == cells[row, j] and scales[j] > 0
            out[row, j] = (x - origins[j]) / scales[j] if is_number else 0.0
    flat = out.ravel()
    for i in range(len(flat)):  # The library's asinh is not vectorised.
        z = min(abs(flat[i]) / _BEND, 1e6)
        size = min(_BEND * log(z + np.sqrt(z * z + 1)), _LIMIT)
        flat[i] = math.copysign(size, flat[i])
    for j in range(len(scales)):
        for row in range(len(cells) if scales[j] < 0 else 0):
            if cells[row, j] < len(places):
                out[row, j] = places[int(cells[row, j])]


def robust_scales(values: Array) -> tuple[Array, Array]:
    """Return each column's middle, and a deviation that a wild value cannot inflate.

    The middle is the mean of the three central values, so that it is no one row's.
    """
    columns, counts = np.arange(values.shape[1]), (values == values).sum(axis=0)
    ranks = np.clip((counts - 1) // 2 + np.arange(-1, 2)[:, None], 0, counts - 1)
    below, median, above = np.sort(values, axis=0)[ranks, columns]
    origins = median + (below / 3 - median / 3) + (above / 3 - median / 3)
    offsets = np.sort(abs(values - origins), axis=0)
    n_ties = (offsets == 0).sum(axis=0)
    typical = offsets[np.minimum((n_ties + counts - 1) // 2, len(values) - 1), columns]
    typical = np.where(n_ties < counts, typical, 0)
    ratios = np.minimum(offsets, 8 * typical) / np.where(typical > 0, typical, 1)
    spreads = np.sqrt(np.nansum(ratios**2, axis=0) / np.maximum(counts, 1))
    return origins, typical * np.maximum(spreads, 0.5)


@dataclass
class StreamEncoder(Record, tag="stream_encoder"):
    """Maps each column to one feature, which is 0 for a missing cell.

    Attributes
    ----------
    origins, scales : ndarray of shape (n_columns,)
        The scale is -1 for a category, and 0 for a column that has not varied yet. Such
        a column's feature is 0, so that its start changes nothing that was learned.
    lows, highs : ndarray of shape (n_columns,)
        A cell is clipped to this range, which is infinite for a category.
    places : ndarray
        The feature of each of a category's first levels.
    """

    origins: Array
    scales: Array
    lows: Array
    highs: Array
    places: Array

    @classmethod
    def fit(cls, cells: Array, categorical: Array) -> "StreamEncoder":
        """Take the scales from some rows."""
        origins, scales = robust_scales(cells)
        lows, highs = np.fmin.reduce(cells), np.fmax.reduce(cells)
        is_open = categorical | np.isnan(lows)
        lows[is_open], highs[is_open], scales[categorical] = -np.inf, np.inf, -1
        return cls(origins, scales, lows, highs, np.array(_PLACES))

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        """The fields, as a kernel takes them. They only ever change in place."""
        return self.origins, self.scales, self.lows, self.highs, self.places

    def transform(self, cells: Array) -> Array:
        """Return the features of C-ordered cells."""
        out = np.empty(cells.shape)
        encode(cells, self.arrays, out)
        return out

    def restore(self, features: Array) -> Array:
        """Return the numbers that have these features. A category's features stay."""
        unbent = _BEND * np.sinh(features.clip(-99, 99) / _BEND)
        numbers = self.origins + self.scales * unbent
        return np.where(self.scales < 0, features, numbers)

    def overshoots(self, cells: Array) -> Array:
        """Return how far each cell is above its range, or negative, below it."""
        return cells - np.minimum(np.maximum(cells, self.lows), self.highs)

    def _rescale(self, columns: Array, cells: Array) -> None:
        new = StreamEncoder.fit(cells, self.scales < 0)
        for own, values in zip(self.arrays[:4], new.arrays, strict=False):
            own[columns] = values[columns]

    def scale_new_columns(self, cells: Array) -> None:
        """Scale the columns that begin to vary in the latest rows."""
        varies = ((cells != self.origins) & (cells == cells)).any(axis=0)
        if (begins := varies & (self.scales == 0)).any():
            earlier = np.broadcast_to(self.origins, cells.shape)
            self._rescale(begins, np.vstack([earlier, cells]))

    def scale_moved_columns(self, cells: Array) -> bool:
        """Scale anew the columns that both halves of the latest rows show to have moved.

        Tell whether there were any. A count, such as the time elapsed, is left alone.
        """
        moved = self.scales > 0
        for half in np.split(cells, 2):
            origins, scales = robust_scales(half)
            steps = np.diff(half, axis=0)
            rises, falls = (steps > 0).mean(axis=0), (steps < 0).mean(axis=0)
            is_quick = (abs(steps) > scales / 2).mean(axis=0) > 0.5
            bound = np.where(is_quick, _MOVED, _MOVED_SLOWLY)
            moved &= (np.minimum(rises, falls) > 0.1) & (
                (abs(origins - self.origins) / bound > self.scales)
                | (scales / bound > self.scales)
                | (scales < self.scales / bound / np.where(is_quick, 1, _MOVED))
            )
            if not moved.any():
                return False
        self._rescale(moved, half)
        return True


EncoderArrays = namedtuple("EncoderArrays", [f.name for f in fields(StreamEncoder)])  # type: ignore[misc]
