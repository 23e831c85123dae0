"""A whole model as a graph, with its inputs and outputs."""

from typing import Any

from onnx import ModelProto, helper
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .. import __version__
from .._estimators.rbf import _BiradialRBF
from .._estimators.rules import _Rules
from .._estimators.tamlp import _TAMLP
from .._runtime.checks import check_between
from .._tables.columns import WHOLE
from ..rules import RuleSet
from ._graph import Graph, Tensor
from ._networks import network_source
from ._rules import rules_source
from ._source import Source

# The file format that came with the operator sets. An older runtime refuses a newer one.
_IR_VERSION = 9


def as_source(model: Any, coverage: float | None = None) -> Source:
    """Return what the export needs of a model, or refuse it."""
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    if coverage is not None:
        check_between("coverage", coverage, 0, 1)
        if getattr(model, "_spread", None) is None:
            raise ValueError(
                f"coverage needs a model with intervals, and this {type(model).__name__} "
                "has none. They come from `fit` of a BiradialRBF or TAMLP regressor, on 25 "
                "rows or more."
            )
    if isinstance(model, _BiradialRBF | _TAMLP):
        return network_source(model, coverage)
    if isinstance(model, RuleSet | _Rules):
        return rules_source(getattr(model, "rules_", model))
    raise TypeError(
        f"{type(model).__name__} has no ONNX graph here. to_onnx takes the BiradialRBF, TAMLP "
        "and Rule estimators, and rule sets; skl2onnx.to_onnx takes a Pipeline that ends in "
        "one of those estimators. Serve any other model from a pickle."
    )


def to_onnx(model: Any, *, coverage: float | None = None) -> ModelProto:
    """Return a fitted model, with its reading of the columns, as an ONNX model.

    There is one input of shape (n_rows, 1) for each column, under the column's name:
    doubles with NaN for missing, or strings with "" for missing. A date is the seconds
    since 1970 on its local clock. A model without column names has one input, ``X``.
    A model that was fitted with an offset also has the input ``offset``.

    A classifier's outputs are ``label`` and ``probabilities``. A regressor's is
    ``prediction``, of shape (n_rows, n_outputs). A row that `predict` would refuse, as
    for an infinite cell, gets NaN.

    Parameters
    ----------
    model : estimator or RuleSet
        A fitted BiradialRBF, TAMLP or Rule estimator, a rule set, or a fitted search
        whose best estimator is one.
    coverage : float, optional
        Adds the outputs ``lower`` and ``upper``, the bounds of `predict_interval`.

    Returns
    -------
    onnx.ModelProto

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sktransfer import BiradialRBFClassifier
    >>> model = BiradialRBFClassifier(effort="quick").fit(*load_iris(return_X_y=True))
    >>> [output.name for output in to_onnx(model).graph.output]
    ['label', 'probabilities']
    """
    model = getattr(model, "best_estimator_", model)
    source = as_source(model, coverage)
    names = {j: source.names[j] for j in source.takes_text if source.names}
    names = names or {WHOLE: "X"}
    if "" in names.values():
        raise ValueError(
            "An ONNX input needs a name, but a column's is empty. Rename it."
        )
    # No other name in the graph may be that of a column.
    graph = Graph("_" * (1 + max(len(n) - len(n.lstrip("_")) for n in names.values())))
    takes_text = source.takes_text | {WHOLE: any(source.takes_text.values())}
    inputs = {
        j: Tensor(graph, n, object if takes_text[j] else float)
        for j, n in names.items()
    }

    def unused(name: str) -> str:
        return unused(name + "_") if name in names.values() else name

    offsets = [Tensor(graph, unused("offset"), float)] * bool(source.n_offsets)
    outputs = []
    for name, output in source.outputs(inputs, *offsets).items():
        is_vector = name == "label" and not source.is_multilabel
        shape = ["rows"] if is_vector else ["rows", source.n_outputs]
        outputs.append(output.named(unused(name)).describe(shape))
    shape = ["rows", 1 if source.names else source.n_columns]
    given = [tensor.describe(shape) for tensor in inputs.values()]
    given += [tensor.describe(["rows", source.n_offsets]) for tensor in offsets]
    return helper.make_model(
        helper.make_graph(graph.nodes, type(model).__name__, given, outputs),
        opset_imports=[helper.make_opsetid(*opset) for opset in graph.opsets.items()],
        ir_version=_IR_VERSION,
        producer_name="sktransfer",
        producer_version=__version__,
    )
