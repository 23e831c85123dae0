"""The default's hidden units: those that gradients train, and boosted boxes."""

from dataclasses import dataclass

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from .boosted import BoostedBoxes
from .network import Network


@dataclass
class Blended(Record, tag="blended"):
    """The sum of two models' raw outputs. Only the first can go on learning."""

    smooth: Network
    boxes: BoostedBoxes

    @property
    def n_units(self) -> int:
        """The number of hidden units."""
        return self.smooth.n_units + self.boxes.n_units

    def predict(self, X: Array) -> Array:
        """Return the raw outputs of a block of rows."""
        return self.smooth.predict(X) + self.boxes.predict(X)

    def graph(self, X: Array) -> Array:
        """State `predict` for `export`. `X` is of shape (n_features, n_rows)."""
        return self.smooth.graph(X) + self.boxes.graph(X)

    def unit_outputs(self, X: Array) -> Array:
        """Return the units' values, of shape (n_rows, n_units)."""
        return np.hstack([self.smooth.unit_outputs(X), self.boxes.unit_outputs(X)])

    def rescaled(self, factor: float, shift: Array) -> "Blended":
        """Return the model whose raw output is factor * raw + shift."""
        return Blended(
            self.smooth.rescaled(factor, shift), self.boxes.rescaled(factor, 0 * shift)
        )
