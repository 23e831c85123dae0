"""Filling a missing number with its mean given the numbers that are present."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array

# The precision matrix grows as the square of the columns, so more get no imputer.
_MAX_COLUMNS = 256
# Added to each variance, so that collinear columns give a stable answer.
_RIDGE = 0.05
# A model has learned its own use for a cell that is missing in this share of the rows.
_OFTEN_MISSING = 0.01
# A cell is filled if the others explain this share of its column's variance.
_WELL_KNOWN = 0.3
# The steps of conjugate gradients, which are exact for this many missing cells in a row.
_N_STEPS = 8


@dataclass
class Imputer(Record, tag="cell_imputer"):
    """Some columns of the cells as one Gaussian, under which z_m = -P_mm^-1 P_mo z_o.

    Attributes
    ----------
    fields, lows, highs, means, scales : ndarray of shape (n_numbers,)
        z = (clip(cells[fields], lows, highs) - means) / scales.
    precision : ndarray of shape (n_numbers, n_numbers)
    places : ndarray of shape (n_fields,)
        Each column's position in `fields`, or -1 if it is not to be filled.
    """

    fields: Array
    lows: Array
    highs: Array
    means: Array
    scales: Array
    precision: Array
    places: Array

    @classmethod
    def fit(cls, cells: Array, numbers: Array) -> "Imputer | None":
        """Estimate the covariance of some columns, if any of them tells of another."""
        numbers = numbers[np.isnan(cells[:, numbers]).mean(axis=0) < _OFTEN_MISSING]
        if not 1 < len(numbers) <= _MAX_COLUMNS:
            return None
        values = np.sort(cells[:, numbers].clip(-1e150, 1e150), axis=0)
        # The ends are left out, which hold any missing or wild cells.
        # Each bound is the mean of four rows, so that it is no row's own value.
        ranks = np.minimum(
            int(2 * _OFTEN_MISSING * len(cells)) + np.arange(4), len(cells) // 2
        )
        lows, highs = values[ranks].mean(axis=0), values[-1 - ranks].mean(axis=0)
        x = np.fmin(np.fmax(cells[:, numbers], lows), highs)
        means, scales = x.mean(axis=0), x.std(axis=0) + 1e-150
        z = (x - means) / scales
        variance = 1 + _RIDGE + len(numbers) / (len(numbers) + len(z))
        covariance = z.T @ z / len(z)
        np.fill_diagonal(covariance, variance)
        precision, places = np.linalg.inv(covariance), np.full(cells.shape[1], -1)
        is_known = 1 - 1 / (precision.diagonal() * variance) > _WELL_KNOWN
        places[numbers[is_known]] = np.flatnonzero(is_known)
        return (
            cls(numbers, lows, highs, means, scales, precision, places)
            if is_known.any()
            else None
        )

    def fill(self, cells: Array) -> Array:
        """Return the cells, with estimates in place of those that it knows well."""
        rows = np.flatnonzero(np.isnan(cells[:, self.places >= 0]).any(axis=1))
        if len(rows):
            cells = cells.astype(float)
            cells[rows] = self.fill_each(cells[rows])
        return cells

    def fill_each(self, cells: Any) -> Any:
        """Do `fill` without skipping the complete rows. `export` traces this code too."""

        def dot(a: Any, b: Any) -> Any:
            return (a * b).sum(axis=1, keepdims=True) + 1e-30

        x = cells[:, self.fields]
        missing = np.isnan(x).astype(float)
        z = np.where(
            np.isnan(x),
            0,
            (np.clip(x, self.lows, self.highs) - self.means) / self.scales,
        )
        direction = residual = 0 - missing * (z @ self.precision)
        for _ in range(_N_STEPS):
            image = missing * (direction @ self.precision)
            size = dot(residual, residual)
            length = size / dot(direction, image)
            z, residual = z + length * direction, residual - length * image
            direction = residual + dot(residual, residual) / size * direction
        estimates = np.clip(z * self.scales + self.means, self.lows, self.highs)
        return np.where(
            np.isnan(cells) & (self.places >= 0), estimates[:, self.places], cells
        )
