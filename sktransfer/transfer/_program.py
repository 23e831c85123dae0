"""Layers as programs: a few operations in a row, each with two small kernels.

Python runs a program kernel by kernel, in either precision. Compiled training runs the
same list by address. So a formula is written once, and its loop is compiled once for all
the layers that use it. Values are matrices with the rows along the last axis.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import types

from .._runtime.address import MATRIX, AddressedKernel
from .._runtime.compile import inlined
from .._runtime.typing import Array

#: A program's buffers: the features with NaN and without, the values that have a
#: gradient, all other values, and the outputs.
CELLS, FILLED, _VALUES, _MEMO, _OUT = range(5)


class Arrays(NamedTuple):
    """What an operation's kernels work on.

    Attributes
    ----------
    params : ndarray
        A row per unit: its parameters, and then the options.
    first, second, third : ndarray
        The inputs. Those that the operation lacks are empty.
    memo : ndarray
        Where the forward pass leaves results for the backward one.
    out : ndarray
    stand_ins : ndarray of shape (n_features, n_values)
    """

    params: Array
    first: Array
    second: Array
    third: Array
    memo: Array
    out: Array
    stand_ins: Array

    @property
    def dtype(self) -> np.dtype:
        """The precision of them all."""
        return self.out.dtype


class OperationKernel(AddressedKernel):
    """``forward(node)`` fills in `node.out`. ``backward(node, by)`` pulls `by.out` back.

    `by` has the gradient in each array of `node`. The backward pass fills in `by.params`,
    and adds to the inputs' gradients, which are empty where none is wanted.
    """

    types = (types.NamedUniTuple(MATRIX, len(Arrays._fields), Arrays),) * 2


@dataclass(eq=False)
class Node:
    """An operation on other nodes, or the features. Its value has `height` rows.

    Attributes
    ----------
    source : int
        For features, their buffer.
    has_gradient : bool
        Whether the backward pass must reach it.
    params : ndarray
        Not the parameters themselves, but their positions in the flat vector of all.
    """

    height: int
    source: int = FILLED
    has_gradient: bool = False
    operation: Any = None
    inputs: Sequence["Node"] = ()
    params: Any = None
    options: Sequence[float] = ()
    n_memo: int = 0


@dataclass(eq=False)
class Operation:
    """A forward kernel and, unless it only ever reads the features, a backward one.

    Python functions will do in their place, in a program that only Python runs.
    """

    forward: Any
    backward: Any = None

    def node(
        self,
        height: int,
        *inputs: Node,
        params: Array | None = None,
        options: Sequence[float] = (),
        n_memo: int = 0,
    ) -> Node:
        """Apply the operation, for a value of `height` rows."""
        has_gradient = params is not None or any(one.has_gradient for one in inputs)
        params = np.empty((height, 0), int) if params is None else params
        return Node(height, FILLED, has_gradient, self, inputs, params, options, n_memo)

    def __call__(self, params: Array, *inputs: Node, **options: Any) -> Node:
        """Apply the operation, for a value with a row for each row of `params`."""
        return self.node(len(params), *inputs, params=params, **options)


def writable(array: Array, dtype: Any) -> Array:
    """Return an array in C order. To Numba a read-only one would be of another type."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()


@inlined
def _span(buffers: Any, place: Any, k: int) -> Array:
    return buffers[place[k]][place[k + 1] : place[k + 2]]


@inlined
def locate(place: Any, params: Array, buffers: Any, stand_ins: Array) -> Arrays:
    """Return a node's arrays, or their gradients, from one of `Program.places`."""
    return Arrays(
        params[place[0] : place[1]].reshape(place[2], place[3]),
        _span(buffers, place, 4),
        _span(buffers, place, 7),
        _span(buffers, place, 10),
        _span(buffers, place, 13),
        _span(buffers, place, 16),
        stand_ins,
    )


class Program:
    """The operations behind some nodes, in order, and where their arrays lie.

    Parameters
    ----------
    outputs : list of Node
        Their values are stacked. None is another's input.
    n_params : int

    Attributes
    ----------
    operations : list of Operation
    places : list of tuple
        For each, the ends and the shape of its parameters among those gathered. Then the
        buffer and the ends of each input, of the memo, and of the value.
    indices : ndarray
        What to gather from the parameters followed by `constants`. Nodes may share or
        repeat parameters.
    heights : list of int
        Of the last three buffers.
    """

    def __init__(self, outputs: Sequence[Node], n_params: int) -> None:
        self.operations: list[Operation] = []
        self.places: list[tuple[int, ...]] = []
        self.constants: list[float] = []
        self.heights = [0, 0, 0]
        self._spans: dict[Node, tuple[int, int, int]] = {}
        gathered: list[Array] = []

        def reserve(buffer: int, height: int) -> tuple[int, int, int]:
            start = self.heights[buffer - _VALUES]
            self.heights[buffer - _VALUES] += height
            return buffer, start, start + height

        def visit(node: Node) -> tuple[int, int, int]:
            if node.operation is None:
                self._spans[node] = node.source, 0, node.height
            if node in self._spans:
                return self._spans[node]
            spans = [*map(visit, node.inputs), *[(_MEMO, 0, 0)] * 3][:3]
            spans.append(reserve(_MEMO, node.n_memo))
            inner = _VALUES if node.has_gradient else _MEMO
            self._spans[node] = reserve(_OUT if node in outputs else inner, node.height)

            options = n_params + len(self.constants) + np.arange(len(node.options))
            self.constants += map(float, node.options)
            own = np.hstack([node.params, np.tile(options, (len(node.params), 1))])
            start = sum(map(len, gathered))
            gathered.append(own.ravel())
            self.operations.append(node.operation)
            arrays = *sum(spans, ()), *self._spans[node]
            self.places.append((start, start + own.size, *own.shape, *arrays))
            return self._spans[node]

        for node in outputs:
            visit(node)
        self.indices = np.concatenate(gathered)

    def __call__(
        self, params: Array, X: Array, stand_ins: Array | None = None
    ) -> tuple[Array, Callable[..., Array]]:
        """Return the outputs, of shape (n_rows, n_units), and their vjp.

        ``vjp(weights, node)`` gives the gradient in a node's value instead.
        """
        dtype = np.result_type(params, X, np.float32)
        own = np.concatenate([params.ravel(), self.constants], dtype=dtype)
        own, X = own.take(self.indices), writable(X.T, dtype)
        none = X[:0]
        absent = none[:, :0] if stand_ins is None else writable(stand_ins, dtype)
        buffers = X, X, *(np.empty((n, X.shape[1]), dtype) for n in self.heights)
        nodes = [locate(place, own, buffers, absent) for place in self.places]
        for operation, arrays in zip(self.operations, nodes, strict=True):
            operation.forward(arrays)

        def vjp(weights: Array, node: Node | None = None) -> Array:
            by_own, by_values = np.zeros_like(own), np.zeros_like(buffers[_VALUES])
            by_X = np.zeros_like(X) if node and not node.operation else none
            by_all = by_X, by_X, by_values, none, writable(weights.T, dtype)
            for k in reversed(range(len(nodes))):
                by = locate(self.places[k], by_own, by_all, absent)
                if len(by.out):
                    self.operations[k].backward(nodes[k], by)
            if node:
                return _span(by_all, self._spans[node], 0).T
            gradient = np.bincount(self.indices, by_own, params.size)[: params.size]
            return gradient.reshape(params.shape).astype(dtype, copy=False)

        return buffers[_OUT].T, vjp
