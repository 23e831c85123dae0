"""Recording NumPy code as an ONNX graph.

A `Tensor` stands for an array that is known only when the model runs. NumPy's operators
and functions take it, and each adds a node. Whatever involves no tensor is computed at
once, and becomes a constant of the tensor's precision when it meets one.
"""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import GraphProto, NodeProto, ValueInfoProto, helper, numpy_helper

#: The operator sets. 20 is the first that can match text against a pattern.
OPSETS = {"": 20, "ai.onnx.ml": 2}
# Doubles are hashed modulo this prime, the last below 2^53.
_PRIME = 2.0**53 - 111

_OPERATORS = {
    "absolute": "Abs",
    "add": "Add",
    "arctan": "Atan",
    "bitwise_and": "And",
    "divide": "Div",
    "exp": "Exp",
    "expit": "Sigmoid",
    "floor": "Floor",
    "gemm": "Gemm",
    "invert": "Not",
    "log": "Log",
    "matmul": "MatMul",
    # What these two make of NaN is up to the runtime.
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "sign": "Sign",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "tanh": "Tanh",
}
_TESTS = {
    "equal": "Equal",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "isnan": "IsNaN",
    "less": "Less",
    "less_equal": "LessOrEqual",
}
# The functions that have no operator, or none for doubles.
_COMPOSED: dict[str, Callable[..., Any]] = {
    "arcsinh": lambda z: np.sign(z) * np.log(abs(z) + np.sqrt(z * z + 1)),
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "floor_divide": lambda a, b: np.floor(a / b),
    "remainder": lambda a, b: a - a // b * b,
    "square": lambda x: x * x,
}


def _element_type(dtype: Any) -> int:
    """Return ONNX's code for a dtype. Strings have the dtype object."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph, with those methods of an array that the models need."""

    def __init__(self, graph: "Graph", name: str, dtype: Any) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def __bool__(self) -> bool:
        raise TypeError("A tensor has no value until the graph runs.")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any) -> Any:
        name = ufunc.__name__
        if name in _COMPOSED:
            return _COMPOSED[name](*operands)
        if name == "matmul" and self.dtype == float:
            # Older runtimes fuse a MatMul of doubles into an operator that they lack.
            constant = next(x for x in operands if not isinstance(x, Tensor))
            name = "gemm" if constant.ndim == 2 else name
        operands = self.graph.alike(*operands)
        if name in _TESTS:
            return self.graph.add(_TESTS[name], *operands, dtype=bool)
        if name == "add" and self.dtype == object:
            return self.graph.add("StringConcat", *operands)
        return self.graph.add(_OPERATORS[name], *operands)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        graph = self.graph
        if function is np.where:
            values = graph.alike(*args[1:], default=float)
            return graph.add("Where", args[0], *values, dtype=values[0].dtype)
        if function is np.concatenate:
            parts = graph.alike(*args[0])
            return graph.add("Concat", *parts, axis=options.get("axis", 0))
        return _COMPOSED[function.__name__](*args, **options)

    def __getitem__(self, key: Any) -> Any:
        """Index by whole slices, None, and one array or number."""
        found = self
        for axis, index in enumerate(key if isinstance(key, tuple) else (key,)):
            if index is None:
                found = self.graph.add("Unsqueeze", found, [axis])
            elif not (isinstance(index, slice) and index == slice(None)):
                found = self.graph.add("Gather", found, index, axis=axis)
        return found

    @property
    def T(self) -> Any:
        """The transposed matrix."""
        return self.graph.add("Transpose", self, perm=[1, 0])

    def astype(self, dtype: Any) -> Any:
        if self.dtype == dtype:
            return self
        return self.graph.add("Cast", self, dtype=dtype, to=_element_type(dtype))

    def reshape(self, *shape: int) -> Any:
        return self.graph.add("Reshape", self, shape)

    def _reduce(self, operator: str, axis: int | None, keepdims: bool) -> Any:
        axes = [] if axis is None else [[axis]]
        return self.graph.add(operator, self, *axes, keepdims=int(keepdims))

    def sum(self, axis: int | None = None, keepdims: bool = False) -> Any:
        return self._reduce("ReduceSum", axis, keepdims)

    def prod(self, axis: int) -> Any:
        """Multiply factors that are not negative."""
        if self.dtype == float:  # Older runtimes have no product of doubles.
            return np.exp(self.graph.add("Log", self).sum(axis))
        return self._reduce("ReduceProd", axis, False)

    def max(self, axis: int | None = None, keepdims: bool = False) -> Any:
        return self._reduce("ReduceMax", axis, keepdims)

    def argmax(self, axis: int) -> Any:
        return self.graph.add("ArgMax", self, dtype=np.int64, axis=axis, keepdims=0)

    def filled_with(self, value: float) -> Any:
        """Return doubles of one value, in this tensor's shape."""
        return self.graph.add("Expand", float(value), self.sizes())

    def sizes(self, **options: int) -> Any:
        """Return the shape, or with `end` its first part."""
        return self.graph.add("Shape", self, dtype=np.int64, **options)

    def look_up(self, entries: dict[Any, Any], default: float) -> Any:
        """Return each element's value in a dictionary of single floats, or the default."""
        keys: Any = list(entries)
        values = list(map(float, entries.values()))
        if not len(keys):  # The operator needs a key.
            return self.filled_with(default)
        if self.dtype.kind != "f":
            name = "keys_strings" if self.dtype == object else "keys_int64s"
            table = {name: keys, "values_floats": values}
            found = self._encode(np.float32, default_float=float(default), **table)
            return found.astype(float)
        # A key cannot be a double. Scaled up, each is an integer, whose remainder is exact
        # and finds the only key that the element can equal.
        keys = np.asarray(keys, float)
        least = abs(keys[keys != 0]).min(initial=1).clip(1e-200)
        scale = 2.0 ** (53 - np.frexp(least)[1])
        hashes = self.graph.add("Mod", self * scale, _PRIME, fmod=1).astype(np.int64)
        places = hashes._encode(
            np.int64,
            keys_int64s=list(map(int, np.fmod(keys * scale, _PRIME))),
            values_int64s=list(range(len(keys))),
        )
        key, value = (self.graph.constant(v, float)[places] for v in (keys, values))
        return np.where(key == self, value, default)

    def _encode(self, dtype: Any, **table: Any) -> Any:
        return self.graph.add(
            "LabelEncoder", self, dtype=dtype, domain="ai.onnx.ml", **table
        )

    def named(self, name: str) -> "Tensor":
        """Return the same values under another name."""
        self.graph.nodes.append(helper.make_node("Identity", [self.name], [name]))
        return Tensor(self.graph, name, self.dtype)

    def describe(self, shape: Sequence[Any] | None = None) -> ValueInfoProto:
        """Return its declaration as an input or an output."""
        return helper.make_tensor_value_info(
            self.name, _element_type(self.dtype), shape
        )


class Graph:
    """The nodes recorded so far. The names of their results begin with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        #: The operator sets of the nodes, those of subgraphs included.
        self.opsets = dict(OPSETS)
        #: For each row, how many of its cells `predict` would refuse.
        self.faults: Any = None
        self._names = (f"{prefix}{k}" for k in count())

    def add(
        self, operator: str, *inputs: Any, dtype: Any = None, **options: Any
    ) -> Any:
        """Add a node, and return its result, by default of the first input's dtype."""
        tensors = [x if isinstance(x, Tensor) else self.constant(x) for x in inputs]
        result = self._new(tensors[0].dtype if dtype is None else dtype)
        names = [tensor.name for tensor in tensors]
        self.opsets.setdefault(options.get("domain", ""), 1)
        # Older runtimes name a fused node after its parts, and refuse two of one name.
        node = helper.make_node(operator, names, [result.name], result.name, **options)
        self.nodes.append(node)
        return result

    def refuse(self, is_fault: Any) -> None:
        """Note the faulty cells of a matrix that has all the table's rows."""
        found = is_fault.astype(np.float32).sum(axis=1, keepdims=True)
        self.faults = found if self.faults is None else self.faults + found

    def more_outputs(self, *dtypes: Any) -> list[Tensor]:
        """Return the further results of the node that was added last."""
        results = list(map(self._new, dtypes))
        self.nodes[-1].output.extend(result.name for result in results)
        return results

    def constant(self, values: Any, dtype: Any = None) -> Any:
        """Return an array as a tensor."""
        values = np.asarray(values, dtype)
        stored = numpy_helper.from_array(values)
        return self.add("Constant", dtype=values.dtype, value=stored)

    def alike(self, *operands: Any, default: Any = bool) -> Any:
        """Return operands as tensors of the first tensor's dtype that is not boolean."""
        dtypes = (
            x.dtype for x in operands if isinstance(x, Tensor) and x.dtype != bool
        )
        dtype = next(dtypes, default)
        return [
            x.astype(dtype) if isinstance(x, Tensor) else self.constant(x, dtype)
            for x in operands
        ]

    def _new(self, dtype: Any) -> Tensor:
        return Tensor(self, next(self._names), dtype)

    def subgraph(self, function: Callable[..., Any], *dtypes: Any) -> GraphProto:
        """Record a function of inputs of some dtypes as a graph of its own."""
        outer, self.nodes = self.nodes, []
        inputs = [self._new(dtype) for dtype in dtypes]
        outputs = [self.add("Identity", result) for result in function(*inputs)]
        inner, self.nodes = self.nodes, outer
        # A loop's counter and condition are scalars, and all else is a matrix.
        given, returned = (
            [x.describe([] if x.dtype.kind in "ib" else [None, None]) for x in tensors]
            for tensors in (inputs, outputs)
        )
        return helper.make_graph(inner, next(self._names), given, returned)

    def update_rows(self, values: Any, chosen: Any, new: Callable[[Any], Any]) -> Any:
        """Return `values` with ``new(indices)`` in the `chosen` rows. Only those pay for it."""

        def updated() -> list[Tensor]:
            indices = self.add("NonZero", chosen, dtype=np.int64)
            return [self.add("ScatterND", values, indices.T, new(indices[0]))]

        return self.add(
            "If",
            chosen.astype(np.float32).sum() > 0,
            dtype=values.dtype,
            then_branch=self.subgraph(updated),
            else_branch=self.subgraph(lambda: [values]),
        )

    def map_blocks(self, function: Callable[[Any], Any], matrix: Any, most: int) -> Any:
        """Apply a function from doubles to doubles to blocks of up to `most` rows."""
        n_rows = matrix.sizes(end=1)
        # The blocks are of one size, and zeros fill the last one up.
        least = np.maximum(n_rows, 1)
        n_blocks = (least + (most - 1)) / most
        size = (least + n_blocks - 1) / n_blocks
        pads = np.concatenate([[0, 0], n_blocks * size - n_rows, [0]])
        padded = self.add("Pad", matrix, pads)
        blocks = self.add("Reshape", padded, np.concatenate([n_blocks, size, [-1]]))
        body = self.subgraph(lambda block: [function(block)], float)
        found = self.add("Scan", blocks, body=body, num_scan_inputs=1)
        return self.add("Slice", self.add("Flatten", found, axis=2), [0], n_rows, [0])
