"""One hidden layer of transfer functions, and its linear readout."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ._storage import Record
from ._typing import Array, Pass
from .transfer import Transfer
from .transfer._base import fill_missing

# The linear term's penalty, relative to that of a unit's weight.
_LINEAR_PENALTY = 3.0
# Learning rates, relative to the geometry's.
_READOUT_RATE, _LINEAR_RATE = 0.8, 0.5


@dataclass
class Network(Record, tag="network"):
    """raw = (gains * (units(x) - offsets)) @ A + x @ B + c.

    Attributes
    ----------
    transfers : list of Transfer
    sizes : list of int
        The number of units of each transfer.
    params : ndarray of shape (n_params,)
        Each transfer's units, then the readout: A, B if `linear`, and c.
    offsets, gains : ndarray of shape (n_units,)
        Constants that put every transfer's outputs on one scale, so that one range of
        penalties and one learning rate suit them all.
    stand_ins : ndarray of shape (n_features, n_values)
        What a missing feature might have been.
    stiffness : float
        The penalty on moving the geometry, relative to that on the readout's weights.
    linear : bool
        Whether the readout sees the features too.
    frozen : bool
        Whether only the readout is trained.
    """

    transfers: list[Transfer]
    sizes: list[int]
    params: Array
    offsets: Array
    gains: Array
    stand_ins: Array
    stiffness: float
    linear: bool
    frozen: bool

    @property
    def n_units(self) -> int:
        """The number of hidden units."""
        return len(self.gains)

    @cached_property
    def _bounds(self) -> list[int]:
        widths = [transfer.n_params(len(self.stand_ins)) for transfer in self.transfers]
        return [0, *np.cumsum(np.multiply(widths, self.sizes)).tolist()]

    def split(self, params: Array) -> tuple[list[Array], Array]:
        """Return views of each transfer's parameters, and of the readout."""
        spans = zip(pairwise(self._bounds), self.sizes, strict=True)
        geometry = [
            params[start:stop].reshape(size, -1) for (start, stop), size in spans
        ]
        n_inputs = self.n_units + self.linear * len(self.stand_ins) + 1
        return geometry, params[self._bounds[-1] :].reshape(n_inputs, -1)

    def _per_parameter(self, geometry: float, *readout: float) -> Array:
        values = np.full(len(self.params), geometry)
        weights = self.split(values)[1]
        weights[: self.n_units], weights[self.n_units : -1], weights[-1] = readout
        return values

    @cached_property
    def rates(self) -> Array:
        """Each parameter's relative learning rate, which is 0 if it is not trained."""
        return self._per_parameter(
            float(not self.frozen), _READOUT_RATE, _LINEAR_RATE, 1
        )

    @cached_property
    def penalties(self) -> Array:
        """Each parameter's weight in the penalty."""
        return self._per_parameter(self.stiffness, 1, _LINEAR_PENALTY, 0)

    @cached_property
    def anchor(self) -> Array:
        """Where the penalty pulls: the geometry to where it is, the readout to 0."""
        return self.params * self._per_parameter(1.0, 0, 0, 0)

    def _unit_passes(self, geometry: list[Array], X: Array) -> tuple[list[Pass], Array]:
        layers = zip(self.transfers, geometry, strict=True)
        if not np.isnan(X).any():
            return [transfer.forward(units, X) for transfer, units in layers], X
        passes = [
            transfer.marginalize(units, X, self.stand_ins) for transfer, units in layers
        ]
        return passes, fill_missing(X, self.stand_ins)

    def unit_outputs(self, X: Array) -> Array:
        """Return the transfer functions' values, of shape (n_rows, n_units)."""
        passes = self._unit_passes(self.split(self.params)[0], X)[0]
        return np.hstack([outputs for outputs, _ in passes])

    def _readout_inputs(self, passes: list[Pass], X: Array) -> Array:
        """Return (n_inputs, n_rows): the units before their gains, X, and ones."""
        parts = [outputs.T for outputs, _ in passes] + [X.T] * self.linear
        inputs = np.empty((sum(map(len, parts)) + 1, len(X)), X.dtype)
        np.concatenate(parts, out=inputs[:-1])
        inputs[-1] = 1
        if self._centered:
            inputs[: self.n_units] -= self.offsets.astype(X.dtype)[:, None]
        return inputs

    @cached_property
    def _centered(self) -> bool:
        return bool(self.offsets.any())

    @cached_property
    def _input_gains(self) -> Array:
        n_others = self.linear * len(self.stand_ins) + 1
        return np.r_[self.gains, np.ones(n_others)][:, None]

    def forward(self, params: Array, X: Array, mask: Array | None = None) -> Pass:
        """Return the raw outputs of a block of rows, and their vector-Jacobian product.

        `mask`, of shape (n_units, n_rows), multiplies the units, for dropout.
        """
        geometry, readout = self.split(params)
        passes, filled = self._unit_passes(geometry, X)
        inputs = self._readout_inputs(passes, filled)
        if mask is not None:
            inputs[: self.n_units] *= mask
        gains = self._input_gains.astype(X.dtype, copy=False)
        readout = readout * gains

        def vjp(weights: Array) -> Array:
            gradient = np.zeros_like(params)
            by_geometry, by_readout = self.split(gradient)
            np.multiply(np.dot(inputs, weights), gains, out=by_readout)
            if self.frozen:
                return gradient
            by_unit = np.dot(readout[: self.n_units], weights.T)
            if mask is not None:
                by_unit *= mask
            start = 0
            for (_, units_vjp), out in zip(passes, by_geometry, strict=True):
                out[:] = units_vjp(by_unit[start : start + len(out)].T)
                start += len(out)
            return gradient

        return np.dot(readout.T, inputs).T, vjp

    def jacobian(self, params: Array, X: Array) -> Array:
        """Return d raw / d params, of shape (n_rows, n_outputs, n_params)."""
        geometry, readout = self.split(params)
        n_rows, n_outputs = len(X), readout.shape[1]
        inputs = self._readout_inputs(*self._unit_passes(geometry, X))
        by_readout = np.einsum(
            "ir,oq->roiq", inputs * self._input_gains, np.eye(n_outputs)
        )
        # Each row gets a copy of the units, and only that row has weight in its copy.
        copies = [np.tile(units, (n_rows, 1)) for units in geometry]
        weights = np.split((readout * self._input_gains), np.cumsum(self.sizes))
        parts = []
        passes = self._unit_passes(copies, X)[0]
        for (_, vjp), size, weight in zip(passes, self.sizes, weights, strict=False):
            by_row = vjp(np.eye(n_rows).repeat(size, axis=1)).reshape(n_rows, size, -1)
            parts.append(np.einsum("rup,uo->roup", by_row, weight))
        return np.concatenate(
            [part.reshape(n_rows, n_outputs, -1) for part in (*parts, by_readout)],
            axis=2,
        )

    def rescaled(self, factor: float, baseline: Array) -> "Network":
        """Return the network whose raw output is `factor` times as far from a baseline."""
        params = self.params.copy()
        rescale_readout(self.split(params)[1], factor, baseline)
        return replace(self, params=params)

    def predict(self, X: Array) -> Array:
        """Return the raw outputs of a block of rows, in the precision of `X`."""
        return self.forward(self.params.astype(X.dtype, copy=False), X)[0]


def rescale_readout(readout: Array, factor: float, baseline: Array) -> None:
    """Scale in place, about a baseline, the outputs of a readout with its biases last."""
    readout *= factor
    readout[-1] += (1 - factor) * baseline


def average(networks: list[Network]) -> Network:
    """Return the one wide network whose raw output is the mean of several's."""
    first, count = networks[0], len(networks)
    geometries, readouts = zip(
        *(net.split(net.params) for net in networks), strict=True
    )

    def by_transfer(per_network: list[Array]) -> Array:
        cuts = [
            np.split(values, np.cumsum(net.sizes))[:-1]
            for net, values in zip(networks, per_network, strict=True)
        ]
        return np.concatenate(
            [np.concatenate(same) for same in zip(*cuts, strict=True)]
        )

    shared = [r[net.n_units :] for net, r in zip(networks, readouts, strict=True)]
    parts = [np.vstack(same) for same in zip(*geometries, strict=True)]
    parts += [by_transfer(list(readouts)), np.mean(shared, axis=0)]
    return replace(
        first,
        sizes=np.sum([net.sizes for net in networks], axis=0).tolist(),
        params=np.concatenate([part.ravel() for part in parts]),
        offsets=by_transfer([net.offsets for net in networks]),
        gains=by_transfer([net.gains for net in networks]) / count,
    )
