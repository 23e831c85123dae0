"""Filling a missing feature with its mean given the features that are present."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ...transfer._base import Rows, fill_missing

# The precision matrix grows as the square of the features, so more get their plain mean.
_MAX_FEATURES = 256
# Added to each variance, so that collinear features give a stable answer.
_RIDGE = 0.05
# A network has learned its own use for a feature that is missing in this share of the rows.
_OFTEN_MISSING = 0.01
# A box takes the filled value of a feature when the others explain this share of it.
_WELL_KNOWN = 0.5
# An exported model iterates until each row's squared residual is below this.
_TOLERANCE = 1e-14
# Keeps a solved row from dividing by 0. onnxruntime drops a term that a single float lacks.
_LEAST = 1e-30


@dataclass
class Imputer(Record, tag="imputer"):
    """The features as one Gaussian, under which x_m = -P_mm^-1 P_mo x_o about the means.

    Attributes
    ----------
    precision : ndarray of shape (n_features, n_features)
    imputed : ndarray of shape (n_features,)
        Whether a missing feature is filled so, or else with its plain mean.
    well_known : ndarray of shape (n_features,)
        Whether units that can average over a missing feature take that value too.
    """

    precision: Array
    imputed: Array
    well_known: Array

    @classmethod
    def fit(cls, X: Array, stand_ins: Array) -> "Imputer | None":
        """Estimate the covariance from some rows."""
        if not 1 < X.shape[1] <= _MAX_FEATURES:
            return None
        centered = fill_missing(X, stand_ins) - stand_ins.mean(axis=1)
        covariance = np.dot(centered.T, centered) / len(X)
        shrinkage = X.shape[1] / (X.shape[1] + len(X))
        variances = (1 + shrinkage) * covariance.diagonal() + _RIDGE
        np.fill_diagonal(covariance, variances)
        precision = np.linalg.inv(covariance)
        imputed = np.isnan(X).mean(axis=0) < _OFTEN_MISSING
        explained = 1 - 1 / (precision.diagonal() * variances)
        return cls(precision, imputed, imputed & (explained > _WELL_KNOWN))

    def fill(self, rows: Rows) -> Rows:
        """Return the rows with better values in place of the plain means."""
        missing = np.isnan(rows.X) & self.imputed
        counts, filled = missing.sum(axis=1), rows.filled.copy(order="F")
        pulls = np.dot(rows.filled - rows.stand_ins.mean(axis=1), self.precision)
        for count in np.unique(counts[counts > 0]):
            own = np.flatnonzero(counts == count)[:, None]
            places = np.nonzero(missing[own[:, 0]])[1].reshape(-1, count)
            blocks = self.precision[places[:, :, None], places[:, None, :]]
            filled[own, places] -= np.linalg.solve(blocks, pulls[own, places, None])[
                ..., 0
            ]
        return Rows(
            np.asfortranarray(np.where(self.well_known, filled, rows.X)),
            filled,
            rows.stand_ins,
        )

    def graph(self, rows: Any) -> Rows:
        """State `fill` for `export`, with the rows along the last axis."""
        X, filled, stand_ins = rows
        missing = (np.isnan(X) & self.imputed[:, None]).astype(float)
        plain = filled.T

        def fill(own: Any) -> Any:
            values, mask = plain[own], missing.T[own]
            pulls = (values - stand_ins.mean(axis=1)) @ self.precision
            return values - self._solve(mask, mask * pulls)

        filled = X.graph.update_rows(plain, missing.sum(axis=0) > 0, fill).T
        return Rows(np.where(self.well_known[:, None], filled, X), filled, stand_ins)

    def _solve(self, mask: Any, pulls: Any) -> Any:
        """Return P_mm^-1 pulls in each row by conjugate gradients, as ONNX has no solver."""

        def dot(a: Any, b: Any) -> Any:
            return (a * b).sum(axis=1, keepdims=True)

        def step(x: Any, residual: Any, direction: Any, size: Any) -> Any:
            image = mask * (direction @ self.precision)
            length = size / (dot(direction, image) + _LEAST)
            residual = residual - length * image
            left = dot(residual, residual)
            turned = residual + left / (size + _LEAST) * direction
            return (
                left.max() > _TOLERANCE,
                x + length * direction,
                residual,
                turned,
                left,
            )

        start = 0 * pulls, pulls, pulls, dot(pulls, pulls)
        # Without rounding, one step for each missing feature would do.
        return mask.graph.iterate(step, start, 4 * len(self.precision))[0]
