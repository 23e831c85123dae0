"""Layers whose units give sigma(a) + k(a) + P(h|x) g(a), and a linear readout."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array, Pass
from ...transfer._base import fill_missing
from ...transfer._catalogue import check_has_graph
from ...transfer._composed import Activated
from ..rbf.network import rescaled
from . import inner, relevance

# Relative learning rates. Those of a dense layer are divided by the root of its inputs.
_DENSE_RATE, _INNER_RATE, _INPUT_RATE = 2.0, 0.5, 1.5
# An input's inner network serves every unit, so it is penalised less.
_INPUT_PENALTY = 0.2


class LayerParams(NamedTuple):
    """Views of one layer's parameters, each with a row per unit."""

    outer: Array
    inner: Array
    gates: Array


class LayerPass(NamedTuple):
    """One layer on a block of rows. The arrays are (n_units, n_rows)."""

    activations: Array
    relevance: Array
    outputs: Array
    #: ``backward(weights, gradient, to_inputs)`` fills in the gradient, and returns the
    #: weights on the layer's inputs if asked to.
    backward: Callable[[Array, LayerParams, bool], Array]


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

    def _layer_pass(self, layer: LayerParams, inputs: Array, terms: Array) -> LayerPass:
        activations, activation_vjp = self.transfer.activation(layer.outer, inputs)
        outputs, slopes = (values.T for values in self.transfer.output(activations))
        activations, gain = activations.T, self.gate_gain(len(outputs))
        shares, shares_vjp = np.ones_like(outputs), None
        if self.gated:
            shares, shares_vjp = relevance.evaluate(layer.gates, terms)
        if self.n_inner:
            corrections, inner_vjp = inner.evaluate(
                layer.inner, activations, gain * shares
            )
            outputs = outputs + corrections

        def backward(weights: Array, gradient: LayerParams, to_inputs: bool) -> Array:
            by_activation = weights * slopes
            if self.n_inner:
                gradient.inner[:], through_inner, by_share = inner_vjp(weights)
                by_activation += through_inner
                if shares_vjp:
                    gradient.gates[:] = gain * shares_vjp(by_share)
            gradient.outer[:] = activation_vjp(by_activation.T)
            if not to_inputs:
                return weights
            return self.transfer.input_gradient(layer.outer, inputs, by_activation.T).T

        return LayerPass(activations, shares, outputs, backward)

    def layer_passes(self, params: Array, X: Array) -> list[LayerPass]:
        """Evaluate each hidden layer in turn."""
        return self._passes(params, X)[0]

    def _passes(self, params: Array, X: Array) -> tuple[list[LayerPass], Any]:
        """Return `layer_passes`, and the vjp of the inputs' inner networks, if any."""
        inputs = fill_missing(X, self.stand_ins) if np.isnan(X).any() else X
        terms = relevance.quadratic_terms(inputs) if self.gated else inputs
        inputs_vjp = None
        if self.n_input_inner:
            bends, inputs_vjp = inner.evaluate(
                self.input_params(params), inputs.T, 0 * inputs.T
            )
            inputs = inputs + bends.T
        passes = []
        for layer in self.split(params)[0]:
            passes.append(self._layer_pass(layer, inputs, terms))
            inputs = passes[-1].outputs.T
        return passes, inputs_vjp

    def forward(self, params: Array, X: Array, mask: Array | None = None) -> Pass:
        """Return the raw outputs and their vjp. `mask` multiplies the last layer."""
        (passes, inputs_vjp), readout = self._passes(params, X), self.split(params)[1]
        hidden = passes[-1].outputs if mask is None else passes[-1].outputs * mask

        def vjp(weights: Array) -> Array:
            gradient = np.zeros_like(params)
            by_layer, by_readout = self.split(gradient)
            by_readout[:-1], by_readout[-1] = (
                np.dot(hidden, weights),
                weights.sum(axis=0),
            )
            by_unit = np.dot(readout[:-1], weights.T)
            if mask is not None:
                by_unit *= mask
            for depth in reversed(range(len(passes))):
                by_unit = passes[depth].backward(
                    by_unit, by_layer[depth], bool(depth or inputs_vjp)
                )
            if inputs_vjp:
                self.input_params(gradient)[:] = inputs_vjp(by_unit)[0]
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
