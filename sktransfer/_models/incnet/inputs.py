"""A stream's features, whose number is fixed although new levels may come."""

from dataclasses import dataclass

import numpy as np

from ..._runtime.compile import Kernel
from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ..._tables.schema import MAX_LEVELS

# A number turns logarithmic this many standard deviations from its median.
_BEND = 3.0
_LIMIT = 12.0
# A column that was constant gets its scale from this many other values.
_N_DEVIATIONS = 8
# The number that stands for each level: the first ones far apart, later ones between.
_PLACES = np.r_[
    -1, 1, 0, 2, -2, 4 * ((0.125 + 0.618034 * np.arange(MAX_LEVELS)) % 1) - 2
]
MISSING = MAX_LEVELS


@Kernel
def _encode(
    cells: Array,
    origins: Array,
    scales: Array,
    categorical: Array,
    slots: Array,
    out: Array,
) -> bool:
    is_new = False
    for row in range(cells.shape[0]):
        out[row, cells.shape[1]] = 1.0
        for j in range(cells.shape[1]):
            x = cells[row, j]
            if x != x or categorical[j]:
                code = MISSING if x != x else int(x)
                out[row, j] = 0.0 if x != x else _PLACES[code]
                if slots[j, code] >= 0:
                    out[row, slots[j, code]] = 1.0
                else:
                    is_new = True
            elif scales[j] > 0:
                z = _BEND * np.arcsinh((x - origins[j]) / scales[j] / _BEND)
                out[row, j] = min(max(z, -_LIMIT), _LIMIT)
            else:
                is_new |= x != origins[j]
    return is_new


def robust_scale(values: Array) -> tuple[float, float]:
    """Return a median, and a standard deviation that a wild value cannot inflate."""
    values = values[~np.isnan(values)]
    if not len(values):
        return np.nan, 0.0
    origin = float(np.quantile(values, 0.5, method="lower"))
    offsets = abs(values - origin)
    if not offsets.any():
        return origin, 0.0
    typical = float(np.quantile(offsets[offsets > 0], 0.5, method="lower"))
    spread = np.sqrt(np.mean(np.minimum(offsets / typical, 8) ** 2))
    return origin, typical * max(float(spread), 0.5)


@dataclass
class StreamEncoder(Record, tag="stream_encoder"):
    """Maps cells to one feature per column, then a 1, then flags.

    The units see the features, and the readout sees it all. There is a flag for each
    level and each kind of missing cell so far. A feature that has no scale yet is 0,
    as is a flag before it first appears, so neither's arrival changes what is learned.

    Attributes
    ----------
    origins, scales, categorical : ndarray of shape (n_columns,)
    slots : ndarray of shape (n_columns, MAX_LEVELS + 1)
        The position of each level's flag, and last the missing cell's, or -1.
    deviations : list of list of float
        How far each column without a scale has been from its origin.
    width : int
    """

    origins: Array
    scales: Array
    categorical: Array
    slots: Array
    deviations: list[list[float]]
    width: int

    @classmethod
    def fit(cls, cells: Array, categorical: Array) -> "StreamEncoder":
        """Take the scales from some rows."""
        origins, scales = map(np.array, zip(*map(robust_scale, cells.T), strict=True))
        slots = np.full((len(origins), MISSING + 1), -1)
        deviations: list[list[float]] = [[] for _ in origins]
        return cls(origins, scales, categorical, slots, deviations, len(origins) + 1)

    @property
    def is_blank(self) -> Array:
        """Whether each column has been missing in every row so far."""
        return np.isnan(self.origins) & ~self.categorical

    def transform(self, cells: Array) -> tuple[Array, bool]:
        """Return the encoded rows, and whether `admit` has something to learn there."""
        out = np.zeros((len(cells), self.width))
        cells = np.array(cells, float, order="C")  # Another layout would compile anew.
        return out, _encode(
            cells, self.origins, self.scales, self.categorical, self.slots, out
        )

    def admit(self, row: Array) -> None:
        """Make room for a row's new levels, and note its columns that begin to vary."""
        missing = np.isnan(row)
        for j in np.flatnonzero(missing | self.categorical):
            code = MISSING if missing[j] else int(row[j])
            if self.slots[j, code] < 0:
                self.slots[j, code] = self.width
                self.width += 1
        unscaled = ~missing & ~self.categorical & (self.scales == 0)
        for j in np.flatnonzero(unscaled & (row != self.origins)):
            if np.isnan(self.origins[j]):
                self.origins[j] = row[j]
                continue
            self.deviations[j].append(float(abs(row[j] - self.origins[j])))
            if len(self.deviations[j]) == _N_DEVIATIONS:
                self.scales[j] = np.median(self.deviations[j])
