"""Adam's steps on one network, compiled from end to end.

The units' and the loss's kernels are those that `Network.forward` and `Data.evaluate` call
from Python. A step takes about 0.1 ms, so calling them from there doubles its time, and
leaves a second thread waiting for the GIL. The rows are the last axis throughout.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ..._runtime.address import call
from ..._runtime.compile import Kernel, inlined
from ..._runtime.scalar import ONE
from ..._runtime.typing import Array
from ..._training.adam import MAX_BATCH, Batches, Run, update
from ..._training.losses import evaluate_loss
from .hidden import hidden_layer
from .kinds import Block

_update = update.loop


@inlined
def _columns(table: Array, rows: Array) -> Array:
    """Return ``table[rows].T``, in C order.

    With the rows innermost their cache misses overlap. An unsigned index needs no test
    for a negative one.
    """
    columns = np.empty((table.shape[1], len(rows)), np.float32)
    for i in range(len(columns)):
        for row in range(len(rows)):
            columns[i, row] = table[np.uint64(rows[row]), i]
    return columns


@inlined
def _filled(X: Array, means: Array) -> Array:
    filled = np.empty(X.shape, np.float32)
    for i in range(len(X)):
        for row in range(X.shape[1]):
            filled[i, row] = X[i, row] if X[i, row] == X[i, row] else means[i]
    return filled


@inlined
def _matrix(values: Array, height: int, width: int) -> Array:
    return values[: height * width].reshape(height, width)


@Kernel
def _take_steps(
    params: Array,
    adam: Any,
    batches: Any,
    totals: Array,
    noise: Array,
    kernels: Any,
    network: Any,
    data: Any,
) -> None:
    (moments, constants, scalars), (order, bounds, rates, starts) = adam, batches
    forward, backward, layout, own_constants, n_memo = kernels
    stand_ins, means, scaling, n_linear, frozen = network
    table, y, offset, weights, loss, code, options = data
    n_outputs = len(options)
    n_units, n_masked = len(scaling), len(scaling) if len(noise) else 0
    n_inputs, gradient = n_units + n_linear + 1, np.zeros(len(params), np.float32)
    cut = len(params) - n_inputs * n_outputs
    own, readout = params[:cut], params[cut:].reshape(n_inputs, n_outputs)
    by_own, by_readout = gradient[:cut], gradient[cut:].reshape(n_inputs, n_outputs)
    # Fresh arrays this large would cost page faults in every step.
    scratch = np.empty((3, n_inputs * MAX_BATCH), np.float32)
    memos = np.empty(n_memo * MAX_BATCH, np.float32)
    for k in range(len(rates)):
        rows = order[bounds[k] : bounds[k + 1]]
        n_rows, X = len(rows), _columns(table, rows)
        mask = _matrix(noise[starts[k] :], n_masked, n_rows)
        filled, memo = _filled(X, means), _matrix(memos, n_memo, n_rows)
        hidden = _matrix(scratch[0], n_units, n_rows)
        block = Block(layout, own_constants, stand_ins, X, filled, memo, hidden)
        call(forward, (own, block))

        inputs = _matrix(scratch[1], n_inputs, n_rows)
        for unit in range(n_units):
            center, gain = scaling[unit, 0], scaling[unit, 1]
            for row in range(n_rows):
                kept = mask[unit, row] if n_masked else ONE
                inputs[unit, row] = (hidden[unit, row] - center) * gain * kept
        for i in range(n_linear + 1):
            for row in range(n_rows):
                inputs[n_units + i, row] = filled[i, row] if i < n_linear else ONE
        raw = np.empty((n_outputs, n_rows), np.float32)
        np.dot(readout.T, inputs, raw)
        for output in range(offset.shape[1]):
            for row in range(n_rows):
                raw[output, row] += offset[rows[row], output]

        losses, by_raw = np.empty(n_rows, np.float32), np.empty(raw.shape, np.float32)
        call(loss, (raw, _columns(y, rows), code, options, losses, by_raw))
        total = 0.0
        for row in range(n_rows):
            total += losses[row] * weights[rows[row]]
            for output in range(n_outputs):
                by_raw[output, row] *= weights[rows[row]]

        np.dot(inputs, by_raw.T, by_readout)
        if not frozen:
            by_hidden = _matrix(scratch[2], n_units, n_rows)
            np.dot(readout[:n_units], by_raw, by_hidden)
            for unit in range(n_units):
                gain = scaling[unit, 1]
                for row in range(n_rows):
                    by_hidden[unit, row] *= gain * (
                        mask[unit, row] if n_masked else ONE
                    )
            call(backward, (own, block, by_hidden, by_own))
        penalty = _update(params, gradient, rates[k], moments, constants, scalars)
        totals[k] = total + penalty


class CompiledRun(Run):
    """A run of Adam that takes compiled steps, if the network's units have kernels."""

    @cached_property
    def _arguments(self) -> tuple[Any, ...] | None:
        model, data = self.trainee.model, self.trainee.data
        if (kernels := hidden_layer(model)) is None:
            return None
        stand_ins, scaling = model.constants["f"]
        n_linear, means = int(model.linear) * len(stand_ins), stand_ins.mean(axis=1)
        network = stand_ins, means, scaling, n_linear, bool(model.frozen)
        options = np.full(len(data.baseline), data.loss.option, np.float32)
        offset = np.empty((0, 0), np.float32) if data.offset is None else data.offset
        rows = data.X, data.targets, offset, data.weights
        return kernels, network, (*rows, evaluate_loss.address, data.loss.code, options)

    def _take_steps(
        self, batches: Batches, adam: tuple[Array, Array, Array], losses: Array
    ) -> None:
        if self._arguments is None:
            super()._take_steps(batches, adam, losses)
            return
        self.workers.stop_if_cancelled()
        _take_steps(
            self.trainee.params, adam, batches, losses, self.noise, *self._arguments
        )
