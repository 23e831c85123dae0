"""Filling a missing feature with its mean given the features that are present."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...._models.rbf.network import Network
from ...._runtime.storage import Record
from ...._runtime.typing import Array
from ....transfer._base import Rows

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
        graph, dtypes = mask.graph, [part.dtype for part in start]
        body = graph.subgraph(lambda _, __, *now: step(*now), np.int64, bool, *dtypes)
        # Without rounding, one step for each missing feature would do.
        most = 4 * len(self.precision)
        found = graph.add("Loop", most, True, *start, dtype=dtypes[0], body=body)
        graph.more_outputs(*dtypes[1:])
        return found


@dataclass
class ImputingNetwork(Network, tag="imputing_network"):
    """A network that fills missing features from the others."""

    imputer: Any = None

    def _rows(self, X: Array) -> Rows:
        rows = super()._rows(X)
        return rows if rows.filled is rows.X else self.imputer.fill(rows)

    def _graph_rows(self, X: Array) -> Rows:
        return self.imputer.graph(super()._graph_rows(X))
