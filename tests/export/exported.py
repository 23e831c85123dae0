"""Running exported models."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

from sktransfer.export import to_onnx
from sktransfer.export._graph import OPSETS, Graph, Tensor


def start(exported):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def run_function(function, X):
    """Record a function of an array of doubles or strings, and run its graph."""
    graph = Graph("_")
    given = Tensor(graph, "X", X.dtype)
    result = function(given).named("result").describe()
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "test", [given.describe()], [result]),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=9,
    )
    return start(exported).run(None, {"X": X})[0]


def _as_input(cells, kind):
    if kind == "tensor(string)":
        return cells.astype(object).where(cells.notna(), "").map(str).to_numpy(object)
    return cells.to_numpy(
        np.float32 if kind == "tensor(float)" else float, na_value=np.nan
    )


def _as_seconds(column):
    if column.dtype.kind == "M":
        column = column.dt.tz_localize(None) - pd.Timestamp(0)
    return column.dt.total_seconds() if column.dtype.kind == "m" else column


def run(exported, X, **more):
    """Check a model, and return its outputs by name for a frame or an array."""
    onnx.checker.check_model(exported, full_check=True)
    session, inputs = start(exported), {}
    for given in session.get_inputs():
        if given.name in more:
            inputs[given.name] = more[given.name].reshape(len(X), -1)
            continue
        is_column = given.name in getattr(X, "columns", ())
        cells = pd.DataFrame(_as_seconds(X[given.name]) if is_column else X)
        inputs[given.name] = _as_input(cells, given.type)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_same(model, X, tolerance=2e-5):
    """Hold the exported model to the model itself."""
    found, expected = run(to_onnx(model), X), model.predict(X)
    if "label" in found:
        assert_allclose(found["probabilities"], model.predict_proba(X), 0, tolerance)
        assert_array_equal(found["label"], expected)
    else:
        expected = expected.reshape(len(X), -1)
        assert_allclose(
            found["prediction"], expected, 1e-12, tolerance * expected.std()
        )
