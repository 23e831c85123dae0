"""Adam's steps on one network of a blend, compiled from end to end.

The kernels are those that `Network.forward` and `Data.evaluate` call from Python. A step
takes about 0.1 ms, so calling them from there doubles its time, and leaves a second
thread waiting for the GIL. It is one long function because LLVM optimises a callee again
in each caller: every level of calls would add seconds to the first fit.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ..._runtime.compile import Kernel, inlined
from ..._runtime.scalar import ZERO
from ..._runtime.typing import Array
from ..._training.adam import MAX_BATCH, Batches, Run, update
from ..._training.losses import evaluate_loss
from . import oblique, ridges, sparse
from .readout import pull_back, read_out

_OBLIQUE, _SPARSE, _RIDGES = range(3)

_oblique_forward, _oblique_backward = oblique.forward.loop, oblique.backward.loop
_sparse_forward, _sparse_backward = (
    sparse.edges.forward.loop,
    sparse.edges.backward.loop,
)
_ridges_forward, _ridges_backward = ridges.forward.loop, ridges.backward.loop
_read_out, _pull_back = read_out.loop, pull_back.loop
_evaluate_loss, _update = evaluate_loss.loop, update.loop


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
    network: Any,
    data: Any,
) -> None:
    (moments, constants, scalars), (order, bounds, rates, starts) = adam, batches
    kind, picks, slope, stand_ins, means, scaling, n_linear, n_outputs = network
    table, y, weights, code, quantile = data
    n_units, n_masked = len(scaling), len(scaling) if len(noise) else 0
    n_inputs, gradient = n_units + n_linear + 1, np.zeros(len(params), np.float32)
    cut = len(params) - n_inputs * n_outputs
    own, readout = params[:cut], params[cut:].reshape(n_inputs, n_outputs)
    by_own, by_readout = gradient[:cut], gradient[cut:].reshape(n_inputs, n_outputs)
    shape = (len(picks), 3, picks.shape[1])
    edges = own[: 3 * picks.size].reshape(shape)
    by_edges = by_own[: 3 * picks.size].reshape(shape)
    n_memo = oblique.memo_rows(len(means)) if kind == _OBLIQUE else n_units
    # Fresh arrays this large would cost page faults in every step.
    scratch = np.empty((4, max(n_inputs, n_memo) * MAX_BATCH), np.float32)
    for k in range(len(rates)):
        rows = order[bounds[k] : bounds[k + 1]]
        n_rows, X = len(rows), _columns(table, rows)
        mask = _matrix(noise[starts[k] :], n_masked, n_rows)
        filled, memo = _filled(X, means), _matrix(scratch[0], n_memo, n_rows)
        hidden = _matrix(scratch[1], n_units, n_rows)
        if kind == _OBLIQUE:
            _oblique_forward(own, slope, stand_ins, filled, memo, hidden)
        elif kind == _SPARSE:
            _sparse_forward(edges, X, stand_ins, picks, hidden)
        else:
            _ridges_forward(own, filled, hidden, memo)

        inputs = _matrix(scratch[2], n_inputs, n_rows)
        raw = np.empty((n_outputs, n_rows), np.float32)
        _read_out(hidden, scaling, mask, filled[:n_linear], readout, inputs, raw)
        losses, by_raw = np.empty(n_rows, np.float32), np.empty(raw.shape, np.float32)
        _evaluate_loss(raw, _columns(y, rows), code, quantile, losses, by_raw)
        total = 0.0
        for row in range(n_rows):
            total += losses[row] * weights[rows[row]]
            for output in range(n_outputs):
                by_raw[output, row] *= weights[rows[row]]
        by_hidden = _matrix(scratch[3], n_units, n_rows)
        _pull_back(inputs, scaling, mask, readout, by_raw, by_readout, by_hidden)

        if kind == _OBLIQUE:
            _oblique_backward(
                own, slope, stand_ins, filled, memo, hidden, by_hidden, by_own
            )
        elif kind == _SPARSE:
            zeros = (ZERO, ZERO, ZERO)
            _sparse_backward(
                edges, X, stand_ins, picks, hidden, by_hidden, zeros, by_edges
            )
        else:
            _ridges_backward(filled, memo, by_hidden, by_own)
        totals[k] = total + _update(
            params, gradient, rates[k], moments, constants, scalars
        )


class CompiledRun(Run):
    """A run of Adam on a network with one group of a blend's units."""

    @cached_property
    def _arguments(self) -> tuple[Any, Any]:
        network, data = self.trainee.model, self.trainee.data
        (units,) = network.transfers
        kind, picks, slope = _RIDGES, np.empty((0, 0), np.int64), 0.0
        if isinstance(units, oblique.ObliqueBoxes):
            kind, slope = _OBLIQUE, units.slope
        elif isinstance(units, sparse.SparseBoxes):
            kind, picks = _SPARSE, units.features
        stand_ins, scaling, _ = network.constants["f"]
        features = stand_ins, stand_ins.mean(axis=1)
        sizes = int(network.linear) * len(stand_ins), len(data.baseline)
        loss = data.loss.code, np.float32(data.loss.quantile)
        return (
            (kind, picks, np.float32(slope), *features, scaling, *sizes),
            (data.X, data.targets, data.weights, *loss),
        )

    def _take_steps(
        self, batches: Batches, adam: tuple[Array, Array, Array], losses: Array
    ) -> None:
        self.workers.stop_if_cancelled()
        _take_steps(
            self.trainee.params, adam, batches, losses, self.noise, *self._arguments
        )
