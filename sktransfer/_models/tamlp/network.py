"""Layers whose units give sigma(a) + k(a) + P(h|x) g(a), and a linear readout."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array, Pass
from ...transfer._algebra import Elementwise
from ...transfer._base import Prior, Rows, Units
from ...transfer._catalogue import check_has_graph
from ...transfer._composed import Activated
from ...transfer._program import Arrays, Node, Operation, Program
from ..rbf.network import Network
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
class AdaptiveLayers(Record, Units, tag="adaptive_layers"):
    """An MLP's hidden layers, with an inner network, and perhaps a relevance, for each unit.

    The parameters are flat: the inputs' inner networks, then each layer's `LayerParams`.

    Attributes
    ----------
    transfer : Transfer
        Gives the activation a and sigma.
    n_features : int
    sizes : list of int
        The units in each layer.
    n_inner : int
        The hidden units of each inner network. With 0 this is a plain MLP.
    gated : bool
        Whether the units have a relevance. If not it is 1.
    n_input_inner : int
        The hidden units of the inner network k that turns each input x into x + k(x).
    """

    transfer: Activated
    n_features: int
    sizes: list[int]
    n_inner: int = 0
    gated: bool = False
    n_input_inner: int = 0
    separable: ClassVar[bool] = False
    _graph_dtype = np.float32

    @property
    def _is_compiled(self) -> bool:
        return self.transfer._is_compiled

    @cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        shapes: list[tuple[int, ...]] = [(self.n_features, 4, self.n_input_inner)]
        for n_inputs, size in pairwise([self.n_features, *self.sizes]):
            shapes.append((size, self.transfer.n_params(n_inputs)))
            shapes.append((size, 4, self.n_inner))
            shapes.append((size, self.gated * (2 * self.n_features + 1)))
        return shapes

    @cached_property
    def n_params(self) -> int:
        """The number of parameters."""
        return sum(map(math.prod, self._shapes))

    def _layer_shape(self, n_units: int, n_features: int) -> tuple[int, ...]:
        return (self.n_params,)

    def split(self, params: Array) -> tuple[Array, list[LayerParams]]:
        """Return views of the inputs' inner networks, and of each layer's parameters."""
        parts = np.split(params, np.cumsum(list(map(math.prod, self._shapes[:-1]))))
        first, *rest = map(np.reshape, parts, self._shapes)
        return first, [LayerParams(*rest[k : k + 3]) for k in range(0, len(rest), 3)]

    def _prior(self, shape: tuple[int, ...], stand_ins: Array) -> Prior:
        rates, stiffnesses = np.full(shape, _INPUT_RATE), np.ones(shape)
        for layer in self.split(rates)[1]:
            layer.outer[:] = _DENSE_RATE / np.sqrt(layer.outer.shape[1])
            layer.inner[:] = _INNER_RATE
            layer.gates[:] = _DENSE_RATE / np.sqrt(layer.gates.shape[1] + 1)
        self.split(stiffnesses)[0][:] = _INPUT_PENALTY
        return Prior(rates, stiffnesses)

    def gate_gain(self, size: int) -> float:
        """Return what multiplies g, to make up in part for a relevance of about 1 / size."""
        return math.sqrt(size) if self.gated else 0.0

    def _layers(self, params: Array, x: Node) -> list[Layer]:
        (first, rest), layers = self.split(params), []
        inputs = inner.added(first, x, x) if self.n_input_inner else x
        for own in rest:
            activations, inputs = _outer_units(self.transfer, own.outer, inputs)
            gain = self.gate_gain(len(own.outer))
            shares = [relevance.posteriors(own.gates, x, gain)] if self.gated else []
            if self.n_inner:
                inputs = inner.added(own.inner, activations, inputs, *shares)
            layers.append(Layer(activations, shares[0] if shares else None, inputs))
        return layers

    def _compose(self, params: Array, x: Node) -> Node:
        return self._layers(params, x)[-1].outputs

    @cached_property
    def layers(self) -> list[Layer]:
        """The layers, as operations on the features."""
        return self._layers(np.arange(self.n_params), Node(self.n_features))

    @cached_property
    def program(self) -> Program:
        """Gives the last layer's outputs, for features without NaN."""
        return Program([self.layers[-1].outputs], self.n_params)

    def _evaluate(self, params: Array, rows: Rows) -> Pass:
        return self.program(params, rows.filled)

    def values(self, params: Array, X: Array, depth: int, name: str) -> Array:
        """Return a field of a `Layer`, of shape (n_units, n_rows), with no gain."""
        node, size = getattr(self.layers[depth], name), self.sizes[depth]
        if node is None:
            return np.ones((size, len(X)))
        values = Program([node], len(params))(params, X)[0].T
        return values / self.gate_gain(size) if name == "relevance" else values

    def _graph(self, params: Array, rows: Rows) -> Array:
        check_has_graph(self.transfer)
        (first, layers), hidden = self.split(params), rows.filled
        if self.n_input_inner:
            hidden = hidden + inner.graph(first, hidden)
        for layer in layers:
            activations = self.transfer._activation_graph(layer.outer, hidden)
            hidden, shares = self.transfer._output_graph(activations), None
            if self.gated:
                gain = self.gate_gain(len(layer.gates))
                shares = gain * relevance.graph(layer.gates, rows.filled)
            if self.n_inner:
                hidden = hidden + inner.graph(layer.inner, activations, shares)
        return hidden


class AdaptiveNetwork(Network, tag="adaptive_network"):
    """A readout of `AdaptiveLayers`. Several networks, once averaged, read as one wide one."""

    transfers: list[Any]

    @classmethod
    def of(cls, layers: AdaptiveLayers, parts: list[Array], stand_ins: Array) -> Self:
        """Take the layers' parameters and then the readout's, in any number of parts."""
        size, params = layers.sizes[-1], np.concatenate([p.ravel() for p in parts])
        scaling = np.zeros(size), np.ones(size)
        options: Any = {"stiffness": 1.0, "linear": False, "frozen": False}
        return cls([layers], [size], params, *scaling, stand_ins, **options)

    @property
    def layers(self) -> AdaptiveLayers:
        """The hidden layers, which are alike in all the averaged networks."""
        return self.transfers[0]

    @cached_property
    def rates(self) -> Array:
        """Each parameter's relative learning rate."""
        rate = _DENSE_RATE / np.sqrt(self.n_units + 1)
        return self._per_parameter(1.0, rate, rate, rate, by="rate")

    @cached_property
    def anchor(self) -> Array:
        """The penalty pulls towards the start, which for a TA-MLP is its outer MLP."""
        return self.params

    def layer_values(self, X: Array, depth: int, name: str) -> Array:
        """Return a field of a `Layer`, of shape (n_rows, n_units)."""
        geometry, X = self.split(self.params)[0], self._rows(X).filled
        values = np.vstack([self.layers.values(p, X, depth, name) for p in geometry]).T
        # Each network's relevances add up to 1, and so must all of them.
        is_shared = name == "relevance" and self.layers.gated
        return values / len(geometry) if is_shared else values

    def activation_functions(self, grid: Array, depth: int, share: float) -> Array:
        """Return a layer's outputs, (n_points, n_units), at some activations and a relevance."""
        layers, geometry = self.layers, self.split(self.params)[0]
        params = np.vstack([layers.split(own)[1][depth].inner for own in geometry])
        activations = np.tile(grid, (len(params), 1))
        gain = len(geometry) * layers.gate_gain(layers.sizes[depth])
        shares = np.full_like(activations, share * gain)
        corrections = inner.evaluate(params, activations, shares)[0]
        return layers.transfer.output(activations.T)[0] + corrections.T
