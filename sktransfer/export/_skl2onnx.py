"""The converters by which skl2onnx takes a Pipeline that ends in one of our estimators."""

from typing import Any

from onnx import helper
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types as types
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV

import sktransfer

from .._tables.columns import WHOLE
from ._graph import OPSETS, Graph, Tensor
from ._model import as_source

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [False, True],
}


def _set_types(operator: Any) -> None:
    model, first = operator.raw_operator, operator.inputs[0]
    if as_source(model).is_multilabel:
        raise ValueError(
            "skl2onnx has no outputs for several labels. Use sktransfer.export.to_onnx."
        )
    is_double = any(isinstance(x.type, types.DoubleTensorType) for x in operator.inputs)
    real = types.DoubleTensorType if is_double else types.FloatTensorType
    operator.outputs[-1].type = real(
        [first.get_first_dimension(), as_source(model).n_outputs]
    )
    if is_classifier(model):
        is_text = isinstance(model.classes_[0], str)
        label = types.StringTensorType if is_text else types.Int64TensorType
        operator.outputs[0].type = label([first.get_first_dimension()])


def _dtype(variable: Any) -> Any:
    return helper.tensor_dtype_to_np_dtype(
        variable.type.to_onnx_type().tensor_type.elem_type
    )


def _refuse_inexact_wrappers(scope: Any, model: Any) -> None:
    """Refuse a classifier inside a wrapper that skl2onnx would convert wrongly.

    It hands them probabilities in place of decision values, if need be through a
    Pipeline, and does not interpolate an isotonic calibration.
    """
    for wrapper in (operator.raw_operator for operator in scope.operators.values()):
        stacks_scores = "decision_function" in getattr(wrapper, "stack_method_", ())
        if isinstance(wrapper, CalibratedClassifierCV) or stacks_scores:
            raise ValueError(
                f"skl2onnx cannot convert {type(wrapper).__name__} exactly around "
                f"{type(model).__name__}. Export the classifier itself, whose "
                "probabilities are fitted for log loss, or stack its predict_proba."
            )


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model = operator.raw_operator
    if is_classifier(model):
        _refuse_inexact_wrappers(scope, model)
    if container.target_opset < OPSETS[""]:
        raise ValueError(
            f"sktransfer's models need target_opset={OPSETS['']} or later; "
            f"got {container.target_opset}."
        )
    graph = Graph(scope.get_unique_variable_name("sktransfer") + "_")
    given = [Tensor(graph, x.full_name, _dtype(x)) for x in operator.inputs]
    if len(given) not in (1, model.n_features_in_):
        raise ValueError(
            f"{type(model).__name__} takes one input, or one for each of its "
            f"{model.n_features_in_} columns; got {len(given)}."
        )
    inputs = dict(enumerate(given)) if len(given) > 1 else {WHOLE: given[0]}
    source = as_source(model)
    for j, takes_text in source.takes_text.items():
        if takes_text and inputs.get(j, given[0]).dtype != object:
            raise ValueError(
                f"Column {j} held text in training, so its input must be strings."
            )
    found = source.outputs(inputs).values()
    for result, output in zip(found, operator.outputs, strict=True):
        result.astype(_dtype(output)).named(output.full_name)
    for node in graph.nodes:
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_domain=node.domain,
            op_version=graph.opsets[node.domain],
            name=scope.get_unique_operator_name(node.op_type),
            **{one.name: helper.get_attribute_value(one) for one in node.attribute},
        )
    # Without a node outside the subgraphs, skl2onnx would not import this domain.
    container.node_domain_version_pair_sets.update(graph.opsets.items())


def register() -> None:
    """Make skl2onnx know every estimator. One that has no graph is refused with advice."""
    for name in sktransfer.__all__:
        estimator = getattr(sktransfer, name)
        options = _CLASSIFIER_OPTIONS if is_classifier(estimator()) else None
        update_registered_converter(
            estimator, f"Sktransfer{name}", _set_types, _convert, options=options
        )
