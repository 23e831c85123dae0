"""One hidden layer of transfer functions, and its linear readout."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, compress, pairwise
from typing import Any, TypeAlias

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array, Pass
from ...transfer._base import Rows, Units
from ...transfer._catalogue import check_has_graph
from .kinds import Kind
from .readout import add_share, pull_back, read_out

# The linear term's penalty, relative to that of a unit's weight.
_LINEAR_PENALTY = 3.0
# Learning rates, relative to the geometry's.
_READOUT_RATE, _LINEAR_RATE = 0.8, 0.5

_Backward: TypeAlias = Callable[[Array, Array, Array], None]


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
    def _spans(self) -> list[tuple[slice, slice]]:
        """Each group's units, and its rows of the readout. The last group takes the rest."""
        ends = pairwise([0, *accumulate(self.sizes)])
        return [
            (slice(a, b), slice(a, b if b < self.n_units else None)) for a, b in ends
        ]

    @cached_property
    def _has_weight(self) -> list[bool]:
        readout = self.split(self.params)[1]
        return [bool(readout[span].any()) for span, _ in self._spans]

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
    def constants(self) -> dict[str, tuple[Array, Array, Array]]:
        """The stand-ins, the offsets and gains, and an empty mask, in each precision."""
        arrays = (
            self.stand_ins,
            np.column_stack([self.offsets, self.gains]),
            np.empty((0, 0)),
        )
        return {
            code: tuple(np.array(array, code, order="C") for array in arrays)  # type: ignore[misc]
            for code in "fd"
        }

    def _shares(
        self, params: Array, X: Array, mask: Array | None
    ) -> Iterator[tuple[Array, _Backward]]:
        """Yield each group's share of the raw outputs, (n_outputs, n_rows), and its vjp."""
        geometry, readout = self.split(params)
        _, scaling, no_mask = self.constants[X.dtype.char]
        rows = self._rows(X)
        columns = np.ascontiguousarray(rows.filled.T[: self.linear * X.shape[1]])

        def group(
            units: Units, own: Array, span: slice, part: slice
        ) -> tuple[Array, _Backward]:
            outputs, units_vjp = units._evaluate(own, rows)
            hidden, weights = np.ascontiguousarray(outputs.T, X.dtype), readout[part]
            weighing = scaling[span], no_mask if mask is None else mask[span]
            inputs = np.empty((len(weights), len(X)), X.dtype)
            share = np.empty((weights.shape[1], len(X)), X.dtype)
            read_out(hidden, *weighing, columns, weights, inputs, share)

            def backward(by_raw: Array, by_own: Array, by_readout: Array) -> None:
                by_hidden = np.empty_like(hidden)
                pull_back(
                    inputs, *weighing, weights, by_raw, by_readout[part], by_hidden
                )
                if not self.frozen:
                    by_own[:] = units_vjp(by_hidden.T)

            return share, backward

        for units, own, spans in zip(
            self.transfers, geometry, self._spans, strict=True
        ):
            yield group(units, own, *spans)

    def forward(self, params: Array, X: Array, mask: Array | None = None) -> Pass:
        """Return the raw outputs of a block of rows, and their vector-Jacobian product.

        `mask`, of shape (n_units, n_rows), multiplies the units, for dropout.
        """
        shares, backwards = zip(*self._shares(params, X, mask), strict=True)

        def vjp(weights: Array) -> Array:
            gradient = np.zeros(len(params), params.dtype)
            by_geometry, by_readout = self.split(gradient)
            by_raw = np.ascontiguousarray(weights.T, X.dtype)
            for backward, by_own in zip(backwards, by_geometry, strict=True):
                backward(by_raw, by_own, by_readout)
            return gradient

        return reduce(np.add, shares).T, vjp

    def jacobian(self, params: Array, X: Array) -> Array:
        """Return d raw / d params, of shape (n_rows, n_outputs, n_params).

        The units must be transfer functions, which share no parameters.
        """
        geometry, readout = self.split(params)
        rows, n_rows, n_outputs = self._rows(X), len(X), readout.shape[1]
        hidden = np.hstack([out for out, _ in self._unit_passes(geometry, rows)])
        inputs = [(hidden - self.offsets) * self.gains, *[rows.filled] * self.linear]
        by_readout = np.einsum(
            "ri,oq->roiq",
            np.column_stack([*inputs, np.ones(n_rows)]),
            np.eye(n_outputs),
        )
        # Each row gets a copy of the units, and only that row has weight in its copy.
        copies = [np.tile(units, (n_rows, 1)) for units in geometry]
        weights = np.split(
            readout[: self.n_units] * self.gains[:, None], np.cumsum(self.sizes)
        )
        parts = []
        passes = self._unit_passes(copies, rows)
        for (_, vjp), size, weight in zip(passes, self.sizes, weights, strict=False):
            by_row = vjp(np.eye(n_rows).repeat(size, axis=1)).reshape(n_rows, size, -1)
            parts.append(np.einsum("rup,uo->roup", by_row, weight))
        return np.concatenate(
            [part.reshape(n_rows, n_outputs, -1) for part in (*parts, by_readout)],
            axis=2,
        )

    def rescaled(self, factor: float, shift: Array) -> "Network":
        """Return the network whose raw output is factor * raw + shift."""
        return rescaled(self, factor, shift)

    def predict(self, X: Array) -> Array:
        """Return the raw outputs of a block of rows, in the precision of `X`."""
        geometry, readout = self.split(self.params.astype(X.dtype, copy=False))
        rows, (scaling, unscaled) = self._rows(X), self.constants[X.dtype.char][1:]
        raw = readout[-1:].T.repeat(len(X), axis=1)
        # Unlike `forward` this lets go of each group's arrays, so they stay in the cache.
        groups = zip(self.transfers, geometry, self._spans, strict=True)
        for units, own, (span, _) in compress(groups, self._has_weight):
            hidden = np.ascontiguousarray(units._evaluate(own, rows)[0].T, X.dtype)
            add_share(hidden, scaling[span], readout[span], raw)
        if self.linear:
            columns = np.ascontiguousarray(rows.filled.T)
            add_share(columns, unscaled, readout[self.n_units : -1], raw)
        return raw.T

    def _graph_rows(self, X: Array) -> Rows:
        filled = np.where(np.isnan(X), self.stand_ins.mean(axis=1)[:, None], X)
        return Rows(X, filled, self.stand_ins)

    def graph(self, X: Array) -> Array:
        """State `predict` for `export`. `X` is of shape (n_features, n_rows)."""
        geometry, readout = self.split(self.params.astype(float))
        X, filled, _ = self._graph_rows(X)
        # A blend is trained in single precision. Other layers may have large weights that
        # cancel, which need double precision.
        is_blend = all(isinstance(units, Kind) for units in self.transfers)
        dtype = np.float32 if is_blend else float
        rows = Rows(X.astype(dtype), filled.astype(dtype), self.stand_ins)
        weights = readout[: self.n_units].T * self.gains
        shares = []
        for units, own, (span, _) in zip(
            self.transfers, geometry, self._spans, strict=True
        ):
            check_has_graph(units)
            shares.append(weights[:, span] @ units._graph(own, rows))
        raw = reduce(np.add, shares).astype(float)
        if self.linear:
            raw = raw + readout[self.n_units : -1].T @ filled
        return raw.T + (readout[-1] - weights @ self.offsets)


def rescaled(network: Any, factor: float, shift: Array) -> Any:
    """Do `rescaled` for any network whose `split` ends in a readout, with biases last."""
    params = network.params.copy()
    readout = network.split(params)[1]
    readout *= factor
    readout[-1] += shift
    return replace(network, params=params)


def average(networks: list[Network], weights: Array | None = None) -> Network:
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
