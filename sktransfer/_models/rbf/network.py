"""One hidden layer of transfer functions, and its linear readout."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from ..._runtime.compile import Kernel
from ..._runtime.scalar import ONE, ZERO
from ..._runtime.storage import Record
from ..._runtime.typing import Array, Pass
from ...transfer._base import Rows, Units
from ...transfer._catalogue import check_has_graph

# The linear term's penalty, relative to that of a unit's weight.
_LINEAR_PENALTY = 3.0
# Learning rates, relative to the geometry's.
_READOUT_RATE, _LINEAR_RATE = 0.8, 0.5


@Kernel
def _add_share(hidden: Array, scaling: Array, readout: Array, raw: Array) -> None:
    """Add some inputs' share to `raw`. `scaling` has their offsets and gains, or is empty."""
    is_scaled = len(scaling) > 0
    # Unlike BLAS, this loop rounds every row alike, so equal rows get equal outputs.
    for output in range(len(raw)):
        for unit in range(len(hidden)):
            offset = scaling[unit, 0] if is_scaled else ZERO
            gain = scaling[unit, 1] if is_scaled else ONE
            weight = gain * readout[unit, output]
            for row in range(hidden.shape[1]):
                raw[output, row] += weight * (hidden[unit, row] - offset)


@dataclass
class Network(Record, tag="network"):
    """raw = (gains * (units(x) - offsets)) @ A + x @ B + c.

    Attributes
    ----------
    transfers : list of Units
        Transfer functions, or the boxes of a blend.
    sizes : list of int
        The number of units of each transfer.
    params : ndarray of shape (n_params,)
        Each transfer's units, then the readout: A, B if `linear`, and c.
    offsets, gains : ndarray of shape (n_units,)
        Fixed at the start. They standardise the units' outputs, so that one range of
        penalties and one learning rate suit every transfer.
    stand_ins : ndarray of shape (n_features, n_values)
        Equally likely values of each feature, which stand in for a missing one.
    stiffness : float
        The penalty on moving the geometry, relative to that on the readout's weights.
    linear : bool
        Whether the readout sees the features too.
    frozen : bool
        Whether only the readout is trained.
    signs : ndarray of shape (n_params,), optional
        The sign that a monotone network's parameters must keep, or 0.
    """

    transfers: list[Units]
    sizes: list[int]
    params: Array
    offsets: Array
    gains: Array
    stand_ins: Array
    stiffness: float
    linear: bool
    frozen: bool
    signs: Array | None = None

    @property
    def n_units(self) -> int:
        """The number of hidden units."""
        return len(self.gains)

    @cached_property
    def _layout(self) -> list[tuple[slice, tuple[int, ...]]]:
        n_features = len(self.stand_ins)
        shapes = [
            units._layer_shape(size, n_features)
            for units, size in zip(self.transfers, self.sizes, strict=True)
        ]
        bounds = [0, *accumulate(map(math.prod, shapes)), len(self.params)]
        shapes.append((self.n_units + self.linear * n_features + 1, -1))
        spans = [slice(*ends) for ends in pairwise(bounds)]
        return list(zip(spans, shapes, strict=True))

    @cached_property
    def _spans(self) -> list[slice]:
        """Each group's units."""
        return [slice(*ends) for ends in pairwise([0, *accumulate(self.sizes)])]

    def split(self, params: Array) -> tuple[list[Array], Array]:
        """Return views of each transfer's parameters, and of the readout."""
        views = [params[span].reshape(shape) for span, shape in self._layout]
        return views[:-1], views[-1]

    def _per_parameter(self, geometry: float, *readout: float, by: str) -> Array:
        """Return a value per parameter: `geometry` times the field `by` of the units'
        prior, and then those of `readout` for the units, the linear term and the bias."""
        values = np.full(len(self.params), geometry)
        views, weights = self.split(values)
        for units, view in zip(self.transfers, views, strict=True):
            view *= getattr(units._prior(view.shape, self.stand_ins), by)
        weights[: self.n_units], weights[self.n_units : -1], weights[-1] = readout
        return values

    @cached_property
    def rates(self) -> Array:
        """Each parameter's relative learning rate, which is 0 if it is not trained."""
        moves = float(not self.frozen)
        return self._per_parameter(moves, _READOUT_RATE, _LINEAR_RATE, 1, by="rate")

    @cached_property
    def penalties(self) -> Array:
        """Each parameter's weight in the penalty."""
        return self._per_parameter(
            self.stiffness, 1, _LINEAR_PENALTY, 0, by="stiffness"
        )

    @cached_property
    def anchor(self) -> Array:
        """Where the penalty pulls: the geometry to where it is, the readout to 0."""
        return self.params * self._per_parameter(1.0, 0, 0, 0, by="anchor")

    def unit_effects(self, X: Array) -> Array:
        """Return the units' outputs times the size of their weights."""
        weights = self.split(self.params)[1][: self.n_units]
        return self.unit_outputs(X) * self.gains * np.linalg.norm(weights, axis=1)

    def _rows(self, X: Array) -> Rows:
        return Rows.of(X, self.constants[X.dtype.char][0])

    def _unit_passes(self, geometry: list[Array], rows: Rows) -> list[Pass]:
        layers = zip(self.transfers, geometry, strict=True)
        return [units._evaluate(params, rows) for units, params in layers]

    def unit_outputs(self, X: Array) -> Array:
        """Return the transfer functions' values, of shape (n_rows, n_units)."""
        passes = self._unit_passes(self.split(self.params)[0], self._rows(X))
        return np.hstack([outputs for outputs, _ in passes])

    @cached_property
    def constants(self) -> dict[str, list[Array]]:
        """The stand-ins, and each unit's offset and gain, in each precision."""
        arrays = self.stand_ins, np.column_stack([self.offsets, self.gains])
        return {code: [np.array(a, code, order="C") for a in arrays] for code in "fd"}

    @cached_property
    def _input_gains(self) -> Array:
        """A column with a gain for each row of the readout."""
        n_others = self.linear * len(self.stand_ins) + 1
        return np.append(self.gains, np.ones(n_others))[:, None]

    def _inputs(self, passes: list[Pass], rows: Rows) -> Array:
        """Return what the readout weighs, before the gains: (n_inputs, n_rows)."""
        dtype, n_linear = rows.X.dtype, self.linear * len(self.stand_ins)
        inputs = np.empty((self.n_units + n_linear + 1, len(rows.X)), dtype)
        offsets = self.constants[dtype.char][1][:, :1]
        for (outputs, _), span in zip(passes, self._spans, strict=True):
            np.subtract(outputs.T, offsets[span], out=inputs[span])
        inputs[self.n_units : -1], inputs[-1] = rows.filled.T[:n_linear], 1
        return inputs

    def forward(self, params: Array, X: Array, mask: Array | None = None) -> Pass:
        """Return the raw outputs of a block of rows, and their vector-Jacobian product.

        `mask`, of shape (n_units, n_rows), multiplies the units, for dropout.
        """
        (geometry, readout), rows = self.split(params), self._rows(X)
        passes, n_units = self._unit_passes(geometry, rows), self.n_units
        inputs, gains = self._inputs(passes, rows), self._input_gains.astype(X.dtype)
        readout = gains * readout
        if mask is not None:
            inputs[:n_units] *= mask

        def vjp(weights: Array) -> Array:
            gradient = np.zeros_like(params)
            by_geometry, by_readout = self.split(gradient)
            by_readout[:] = gains * np.dot(inputs, weights)
            if not self.frozen:
                by_hidden = np.dot(readout[:n_units], weights.T)
                by_hidden = by_hidden if mask is None else by_hidden * mask
                for k, (_, units_vjp) in enumerate(passes):
                    by_geometry[k][:] = units_vjp(by_hidden[self._spans[k]].T)
            return gradient

        return np.dot(readout.T, inputs).T, vjp

    def jacobian(self, params: Array, X: Array) -> Array:
        """Return d raw / d params, of shape (n_rows, n_outputs, n_params).

        The units must be transfer functions, which share no parameters.
        """
        geometry, readout = self.split(params)
        rows, n_rows, n_outputs = self._rows(X), len(X), readout.shape[1]
        inputs = self._inputs(self._unit_passes(geometry, rows), rows)
        inputs *= self._input_gains
        by_readout = np.einsum("ir,oq->roiq", inputs, np.eye(n_outputs))
        # Each row gets a copy of the units, and only that row has weight in its copy.
        copies = [np.tile(units, (n_rows, 1)) for units in geometry]
        weights, parts = readout[: self.n_units] * self.gains[:, None], []
        for k, (_, vjp) in enumerate(self._unit_passes(copies, rows)):
            size = self.sizes[k]
            by_row = vjp(np.eye(n_rows).repeat(size, axis=1)).reshape(n_rows, size, -1)
            parts.append(np.einsum("rup,uo->roup", by_row, weights[self._spans[k]]))
        parts.append(by_readout)
        return np.dstack([part.reshape(n_rows, n_outputs, -1) for part in parts])

    def rescaled(self, factor: float, shift: Array) -> Self:
        """Return the network whose raw output is factor * raw + shift."""
        params = self.params.copy()
        readout = self.split(params)[1]
        readout *= factor
        readout[-1] += shift
        return replace(self, params=params)

    def predict(self, X: Array) -> Array:
        """Return the raw outputs of a block of rows, in the precision of `X`."""
        if len(X) > 1 and (n_spare := -len(X) % 16):
            # BLAS rounds the rows of a partial tile differently, and equal rows must tie.
            return self.predict(np.concatenate([X, X[[0] * n_spare]]))[: len(X)]
        geometry, readout = self.split(self.params.astype(X.dtype, copy=False))
        rows, scaling = self._rows(X), self.constants[X.dtype.char][1]
        raw = readout[-1:].T.repeat(len(X), axis=1)
        # Unlike `forward` this lets go of each group's arrays, so they stay in the cache.
        for units, own, span in zip(self.transfers, geometry, self._spans, strict=True):
            hidden = np.ascontiguousarray(units._evaluate(own, rows)[0].T, X.dtype)
            _add_share(hidden, scaling[span], readout[span], raw)
        if self.linear:
            columns = np.ascontiguousarray(rows.filled.T)
            _add_share(columns, scaling[:0], readout[self.n_units : -1], raw)
        return raw.T

    def _graph_rows(self, X: Array) -> Rows:
        filled = np.where(np.isnan(X), self.stand_ins.mean(axis=1)[:, None], X)
        return Rows(X, filled, self.stand_ins)

    def graph(self, X: Array) -> Array:
        """State `predict` for `export`. `X` is of shape (n_features, n_rows)."""
        geometry, readout = self.split(self.params.astype(float))
        X, filled, _ = self._graph_rows(X)
        dtype = self.transfers[0]._graph_dtype
        rows = Rows(X.astype(dtype), filled.astype(dtype), self.stand_ins)
        weights = readout[: self.n_units].T * self.gains
        shares = []
        for units, own, span in zip(self.transfers, geometry, self._spans, strict=True):
            check_has_graph(units)
            shares.append(weights[:, span] @ units._graph(own, rows))
        raw = reduce(np.add, shares).astype(float)
        if self.linear:
            raw = raw + readout[self.n_units : -1].T @ filled
        return raw.T + (readout[-1] - weights @ self.offsets)


def average(networks: list[Any], weights: Array | None = None) -> Any:
    """Return the one wide network whose raw output is the weighted mean of several's."""
    shares = np.ones(len(networks)) if weights is None else weights
    shares = shares / shares.sum()

    def joined(name: str) -> Array:
        splits = [network.split(getattr(network, name)) for network in networks]
        pairs = list(zip(networks, (readout for _, readout in splits), strict=True))
        parts = [
            *(own for geometry, _ in splits for own in geometry),
            *(readout[: network.n_units] for network, readout in pairs),
            np.tensordot(shares, [readout[net.n_units :] for net, readout in pairs], 1),
        ]
        return np.concatenate([part.ravel() for part in parts])

    gains = [net.gains * share for net, share in zip(networks, shares, strict=True)]
    return replace(
        networks[0],
        transfers=[units for network in networks for units in network.transfers],
        sizes=[size for network in networks for size in network.sizes],
        params=joined("params"),
        signs=None if networks[0].signs is None else np.sign(joined("signs")),
        offsets=np.concatenate([network.offsets for network in networks]),
        gains=np.concatenate(gains),
    )
