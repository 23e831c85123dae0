"""Several TA-MLPs, trained apart, that read as one with wider layers."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ...transfer._composed import Activated
from .network import AdaptiveNetwork


@dataclass
class Ensemble(Record, tag="adaptive_ensemble"):
    """The mean of the networks' raw outputs. They are all of one shape."""

    networks: list[AdaptiveNetwork]

    @property
    def transfer(self) -> Activated:
        """The outer units' function."""
        return self.networks[0].transfer

    @property
    def sizes(self) -> tuple[int, ...]:
        """The units in each hidden layer, of all the networks together."""
        return tuple(len(self.networks) * size for size in self.networks[0].sizes)

    @property
    def n_units(self) -> int:
        """The units in all the layers."""
        return sum(self.sizes)

    def predict(self, X: Array) -> Array:
        """Return the raw outputs of a block of rows."""
        return np.mean([network.predict(X) for network in self.networks], axis=0)

    def graph(self, X: Array) -> Array:
        """State `predict` for `export`, in the single precision of training."""
        X = X.astype(np.float32)
        total = reduce(np.add, [network.graph(X) for network in self.networks])
        return total.astype(float) / len(self.networks)

    def rescaled(self, factor: float, shift: Array) -> "Ensemble":
        """Return the ensemble whose raw output is factor * raw + shift."""
        return replace(
            self, networks=[n.rescaled(factor, shift) for n in self.networks]
        )

    def layer_values(self, X: Array, depth: int, name: str) -> Array:
        """Return a field of a `Layer`, of shape (n_rows, n_units)."""
        values = np.vstack(
            [n.layer_values(n.params, X, depth, name) for n in self.networks]
        ).T
        # Each network's relevances add up to 1, and so must all of them.
        is_shared = name == "relevance" and self.networks[0].gated
        return values / len(self.networks) if is_shared else values

    def activation_functions(self, grid: Array, depth: int, share: float) -> Array:
        """Return a layer's outputs, (n_points, n_units), at some activations and a relevance."""
        own = share * len(self.networks)
        return np.hstack(
            [n.activation_functions(grid, depth, own) for n in self.networks]
        )

    def readout(self) -> Array:
        """Return the last layer's weights, of shape (n_units, n_outputs)."""
        weights = [network.split(network.params)[1][:-1] for network in self.networks]
        return np.vstack(weights) / len(weights)
