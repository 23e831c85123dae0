"""Layers whose units give sigma(a) + k(a) + P(h|x) g(a), and a linear readout."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array, Pass
from ...transfer._algebra import Elementwise
from ...transfer._base import fill_missing
from ...transfer._catalogue import check_has_graph
from ...transfer._composed import Activated
from ...transfer._program import Arrays, Node, Operation, Program
from ..rbf.network import rescaled
from . import inner, relevance

# Relative learning rates. Those of a dense layer are divided by the root of its inputs.
_DENSE_RATE, _INNER_RATE, _INPUT_RATE = 2.0, 0.5, 1.5
# An input's inner network serves every unit, so it is penalised less.
_INPUT_PENALTY = 0.05


class LayerParams(NamedTuple):
    """Views of one layer's parameters, each with a row per unit."""

    outer: Array
    inner: Array
    gates: Array


class Layer(NamedTuple):
    """One layer's values in the network's program. The relevance includes its gain."""

    activations: Node
    relevance: Node | None
    outputs: Node


def _outer_units(transfer: Activated, params: Array, x: Node) -> tuple[Node, Node]:
    """Return a and sigma(a). A user's subclass gives them by its own methods."""
    if transfer._is_compiled:
        activations = transfer._activation(params, x)
        return activations, transfer._output(activations)

    def activate(node: Arrays) -> None:
        node.out.T[:] = transfer.activation(node.params, node.first.T)[0]

    def pull_back(node: Arrays, by: Arrays) -> None:
        given = node.params, node.first.T
        by.params[:] = transfer.activation(*given)[1](by.out.T)
        if len(by.first):
            by.first.T[:] += transfer.input_gradient(*given, by.out.T)

    def output(node: Arrays) -> None:
        node.out.T[:], node.memo.T[:] = transfer.output(node.first.T)

    activations = Operation(activate, pull_back)(params, x)
    return activations, Elementwise(output)(activations)


@dataclass
class AdaptiveNetwork(Record, tag="adaptive_network"):
    """An MLP with an inner network, and perhaps a relevance, for each hidden unit.

    Attributes
    ----------
    transfer : Transfer
        Gives the activation a and sigma.
    sizes : list of int
        The units in each hidden layer.
    n_inner : int
        The hidden units of each inner network. With 0 this is a plain MLP.
    gated : bool
        Whether the units have a relevance. If not it is 1.
    params : ndarray of shape (n_params,)
        The inputs' inner networks, each layer's `LayerParams`, and then the readout
        with its biases last.
    stand_ins : ndarray of shape (n_features, n_values)
    n_input_inner : int
        The hidden units of the inner network k that turns each input x into x + k(x).
    """

    transfer: Activated
    sizes: list[int]
    n_inner: int
    gated: bool
    params: Array
    stand_ins: Array
    n_input_inner: int = 0

    @property
    def n_units(self) -> int:
        """The number of units that the readout sees."""
        return self.sizes[-1]

    @cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        n_features = len(self.stand_ins)
        return [
            shape
            for size, n_inputs in zip(
                self.sizes, [n_features, *self.sizes], strict=False
            )
            for shape in (
                (size, self.transfer.n_params(n_inputs)),
                (size, 4, self.n_inner),
                (size, self.gated * (2 * n_features + 1)),
            )
        ]

    def input_params(self, params: Array) -> Array:
        """Return a view of the inputs' inner networks."""
        shape = len(self.stand_ins), 4, self.n_input_inner
        return params[: math.prod(shape)].reshape(shape)

    def split(self, params: Array) -> tuple[list[LayerParams], Array]:
        """Return views of each layer's parameters, and of the readout."""
        views, start = [], self.input_params(params).size
        for shape in self._shapes:
            views.append(params[start : start + math.prod(shape)].reshape(shape))
            start += views[-1].size
        layers = [LayerParams(*views[k : k + 3]) for k in range(0, len(views), 3)]
        return layers, params[start:].reshape(self.n_units + 1, -1)

    @cached_property
    def rates(self) -> Array:
        """Each parameter's relative learning rate."""
        rates = np.full(len(self.params), _INPUT_RATE)
        layers, readout = self.split(rates)
        for layer in layers:
            layer.outer[:] = _DENSE_RATE / np.sqrt(layer.outer.shape[1])
            layer.inner[:] = _INNER_RATE
            layer.gates[:] = _DENSE_RATE / np.sqrt(layer.gates.shape[1] + 1)
        readout[:] = _DENSE_RATE / np.sqrt(len(readout))
        return rates

    @cached_property
    def penalties(self) -> Array:
        """Each parameter's weight in the penalty."""
        penalties = np.ones(len(self.params))
        self.input_params(penalties)[:] = _INPUT_PENALTY
        self.split(penalties)[1][-1] = 0
        return penalties

    @property
    def anchor(self) -> Array:
        """The penalty pulls towards the start, which for a TA-MLP is its outer MLP."""
        return self.params

    def gate_gain(self, size: int) -> float:
        """Return what multiplies g, to make up in part for a relevance of about 1 / size."""
        return math.sqrt(size) if self.gated else 0.0

    @cached_property
    def layers(self) -> list[Layer]:
        """The hidden layers, as operations on the features."""
        positions, layers = np.arange(len(self.params)), []
        x = inputs = Node(len(self.stand_ins))
        if self.n_input_inner:
            inputs = inner.added(self.input_params(positions), x, x)
        for own in self.split(positions)[0]:
            activations, inputs = _outer_units(self.transfer, own.outer, inputs)
            gain = self.gate_gain(len(own.outer))
            shares = [relevance.posteriors(own.gates, x, gain)] if self.gated else []
            if self.n_inner:
                inputs = inner.added(own.inner, activations, inputs, *shares)
            layers.append(Layer(activations, shares[0] if shares else None, inputs))
        return layers

    @cached_property
    def program(self) -> Program:
        """Gives the last layer's outputs, for features without NaN."""
        return Program([self.layers[-1].outputs], len(self.params))

    def filled(self, X: Array) -> Array:
        """Return the features without NaN."""
        return fill_missing(X, self.stand_ins) if np.isnan(X).any() else X

    def layer_values(self, params: Array, X: Array, depth: int, name: str) -> Array:
        """Return a field of a `Layer`, of shape (n_units, n_rows), with no gain."""
        node, size = getattr(self.layers[depth], name), self.sizes[depth]
        if node is None:
            return np.ones((size, len(X)))
        values = Program([node], len(params))(params, self.filled(X))[0].T
        return values / self.gate_gain(size) if name == "relevance" else values

    def forward(self, params: Array, X: Array, mask: Array | None = None) -> Pass:
        """Return the raw outputs and their vjp. `mask` multiplies the last layer."""
        outputs, hidden_vjp = self.program(params, self.filled(X))
        readout = self.split(params)[1]
        hidden = outputs.T if mask is None else outputs.T * mask

        def vjp(weights: Array) -> Array:
            by_unit = np.dot(readout[:-1], weights.T)
            gradient = hidden_vjp((by_unit if mask is None else by_unit * mask).T)
            by_readout = self.split(gradient)[1]
            by_readout[:-1] = np.dot(hidden, weights)
            by_readout[-1] = weights.sum(axis=0)
            return gradient

        return (np.dot(readout[:-1].T, hidden) + readout[-1:].T).T, vjp

    def predict(self, X: Array) -> Array:
        """Return the raw outputs of a block of rows, in the precision of `X`."""
        return self.forward(self.params.astype(X.dtype, copy=False), X)[0]

    def graph(self, X: Array) -> Array:
        """State `predict` for `export`. `X` is of shape (n_features, n_rows)."""
        check_has_graph(self.transfer)
        layers, readout = self.split(self.params)
        hidden = filled = np.where(np.isnan(X), self.stand_ins.mean(axis=1)[:, None], X)
        if self.n_input_inner:
            hidden = hidden + inner.graph(self.input_params(self.params), hidden)
        for layer in layers:
            activations = self.transfer._activation_graph(layer.outer, hidden)
            hidden, shares = self.transfer._output_graph(activations), None
            if self.n_inner and self.gated:
                gain = self.gate_gain(len(layer.gates))
                shares = gain * relevance.graph(layer.gates, filled)
            if self.n_inner:
                hidden = hidden + inner.graph(layer.inner, activations, shares)
        return (readout[:-1].T @ hidden).T + readout[-1]

    def rescaled(self, factor: float, shift: Array) -> "AdaptiveNetwork":
        """Return the network whose raw output is factor * raw + shift."""
        return rescaled(self, factor, shift)

    def activation_functions(self, grid: Array, depth: int, share: float) -> Array:
        """Return a layer's outputs, (n_points, n_units), at some activations and a relevance."""
        layer = self.split(self.params)[0][depth]
        activations = np.tile(grid, (len(layer.inner), 1))
        shares = np.full_like(activations, share * self.gate_gain(len(activations)))
        corrections = inner.evaluate(layer.inner, activations, shares)[0]
        return self.transfer.output(activations.T)[0] + corrections.T
