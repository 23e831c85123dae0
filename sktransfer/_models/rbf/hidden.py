"""A network's hidden units as the compiled steps take them: two kernels and their data."""

from typing import Any

import numpy as np

from ..._runtime.address import call
from ..._runtime.compile import inlined
from ..._runtime.scalar import ZERO
from ..._runtime.typing import Array
from ...transfer._program import CELLS, FILLED, Node, Program, locate
from .kinds import Block, Kind, UnitKernel
from .network import Network

# In a program's layout, an operation has two addresses and then its place.
_WIDTH = 21


@inlined
def _unpack(block: Block) -> Any:
    """Return a program's operations, indices, gathered parameters and buffers."""
    layout, memo, constants = block.layout[0], block.memo, block.constants
    n_values, start = layout[0], 1 + len(constants)
    buffers = block.X, block.filled, memo[:n_values], memo[2 * n_values :], block.out
    return layout[start:].reshape(-1, _WIDTH), layout[1:start], constants, buffers


@UnitKernel
def _forward(params: Array, block: Block) -> None:
    operations, indices, own, buffers = _unpack(block)
    for k in range(len(indices)):
        if indices[k] < len(params):
            own[k] = params[np.uint64(indices[k])]
    for k in range(len(operations)):
        node = locate(operations[k, 2:], own, buffers, block.stand_ins)
        call(operations[k, 0], (node,))


@UnitKernel
def _backward(params: Array, block: Block, weights: Array, gradient: Array) -> None:
    operations, indices, own, buffers = _unpack(block)
    n_values, none, by_own = len(buffers[2]), weights[:0], np.zeros(len(own), own.dtype)
    by_values = block.memo[n_values : 2 * n_values]
    for i in range(n_values):
        for row in range(by_values.shape[1]):
            by_values[i, row] = ZERO
    by_buffers = none, none, by_values, none, weights
    for k in range(len(operations) - 1, -1, -1):
        node = locate(operations[k, 2:], own, buffers, block.stand_ins)
        by = locate(operations[k, 2:], by_own, by_buffers, block.stand_ins)
        if len(by.out):
            call(operations[k, 1], (node, by))
    for k in range(len(gradient)):
        gradient[k] = ZERO
    for k in range(len(indices)):
        if indices[k] < len(params):
            gradient[np.uint64(indices[k])] += by_own[k]


def _program_kernels(groups: list[Any], geometry: list[Array], n_features: int) -> Any:
    """Return the kernels that run some groups' operations, and what their `Block` needs.

    They write to the block's `constants`, so one run owns them.
    """
    outputs = [
        units._compose(own, Node(n_features, CELLS if units.separable else FILLED))
        for units, own in zip(groups, geometry, strict=True)
    ]
    n_params = sum(own.size for own in geometry)
    program, table = Program(outputs, n_params), []
    for one, place in zip(program.operations, program.places, strict=True):
        backward = one.backward.address if one.backward else 0
        table.append((one.forward.address, backward, *place))
    n_values, n_memo, _ = program.heights
    layout = np.concatenate([[n_values], program.indices, *table], dtype=np.int64)
    own = np.append(np.zeros(n_params), program.constants)[program.indices]
    addresses = _forward.address, _backward.address
    return *addresses, layout[None], own.astype(np.float32), 2 * n_values + n_memo


def hidden_layer(network: Network) -> Any:
    """Return the addresses of two `UnitKernel`s, their layout and constants, and the
    height of their memo. Return None if the units are a user's own."""
    geometry = network.split(np.arange(len(network.params)))[0]
    (kind, *others), n_features = network.transfers, len(network.stand_ins)
    if isinstance(kind, Kind) and not others:
        n_memo = kind.sizes(geometry[0].size, n_features)[1]
        addresses = kind.forward.address, kind.backward.address
        return *addresses, *kind.typed_arguments["f"], n_memo
    if all(units._is_compiled for units in network.transfers):
        return _program_kernels(network.transfers, geometry, n_features)
    return None
