"""The terms of a linear part as a sparse design matrix, and each term's penalty."""

import numpy as np
from scipy import sparse

from ..._runtime.typing import Array
from ..._tables.folds import MIN_OBSERVATIONS
from .evidence import best_penalty
from .model import NONE, Linear

# The log evidence that a category's effects need, and that an interaction's do.
_LEAST_EVIDENCE, _LEAST_FOR_INTERACTION = 0.5, 7.0


class Design:
    """A matrix with a column for each effect of a model's terms, and a row for each row."""

    def __init__(self, model: Linear, levels: Array, z: Array) -> None:
        self.terms, self.sizes = model.terms, model.table_sizes(model.terms)
        self.places = np.ascontiguousarray(model.places(levels, model.terms), np.int32)
        factors = np.ones(self.places.shape, np.float32)
        has_ramp = self.terms[:, 2] != NONE
        factors[:, has_ramp] = z[:, self.terms[has_ramp, 2]]
        factors = factors.ravel()
        places = self.places.ravel()
        starts = np.arange(len(z) + 1, dtype=np.int32 if len(places) < 2**31 else int)
        layout, shape = (places, starts * len(self.terms)), (len(z), self.sizes.sum())
        self.matrix = sparse.csr_array((factors, *layout), shape)
        self.transposed = self.matrix.T
        squares = factors**2 if has_ramp.any() else factors
        self._squares = sparse.csc_array((squares, *layout), shape[::-1])
        # An effect of one or two rows would give their targets away.
        counts = np.zeros(shape[1], int)
        np.add.at(counts, places, 1)
        self._is_supported = counts >= MIN_OBSERVATIONS

    def by_term(self, flags: Array) -> Array:
        """Tell which terms have any flagged effect."""
        owners = np.arange(len(self.sizes)).repeat(self.sizes)
        return np.bincount(owners, flags, len(self.sizes)) > 0

    def penalties(
        self, effects: Array | int, gradient: Array, curvature: Array, dispersion: float
    ) -> tuple[Array, Array]:
        """Return each effect's penalty, which is infinite without evidence, and curvature."""
        curvatures = (self._squares @ curvature) * self._is_supported[:, None]
        scores, found = curvatures * effects - self.transposed @ gradient, []
        for term, end, size in zip(
            self.terms, self.sizes.cumsum(), self.sizes, strict=True
        ):
            own = slice(end - size, end)
            penalty, evidence = best_penalty(scores[own], curvatures[own], dispersion)
            least = _LEAST_FOR_INTERACTION if term[1:].max() > NONE else _LEAST_EVIDENCE
            found.append(penalty if evidence > least else np.inf)
        penalties = np.where(self._is_supported, np.repeat(found, self.sizes), np.inf)
        return penalties, curvatures
