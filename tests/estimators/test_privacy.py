"""No pickle, ONNX file or JSON holds what only one or two training rows had."""

import json
import pickle
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from onnx import helper, numpy_helper
from sklearn.base import clone, is_classifier

import sktransfer as st
from sktransfer.export import to_onnx
from tests.estimators.quick import each


def patients(n_rows=600):
    """Return a table, a cost for each row, and the words that one or two rows have."""
    rng = np.random.default_rng(0)
    names, words = (
        np.array(
            ["".join(w) for w in rng.choice(list("bcdfghjklmnpqrstvwxz"), (n_rows, 9))]
        )
        for _ in range(2)
    )
    doctors, is_urgent = rng.integers(8, size=n_rows), rng.random(n_rows) < 0.3
    names[:40] = names[40:80]  # These people came twice.
    income = rng.lognormal(10, 0.4, n_rows)
    X = pd.DataFrame(
        {
            "patient": names,
            "doctor": np.where(
                rng.random(n_rows) < 0.1, names, doctors.astype(str) + "th"
            ),
            "note": np.where(is_urgent, "urgent visit by ", "routine visit by ")
            + words,
            "income": income,
            "debt": income * rng.lognormal(0, 0.3, n_rows),
        }
    )
    cost = 9000 + 300 * doctors + 2000 * is_urgent + 3000 * np.sin(income / 9000)
    return X, cost + 300 * rng.normal(size=n_rows), [*names, *words]


def fit(model, X, cost):
    return model.fit(X, cost > np.median(cost) if is_classifier(model) else cost)


def pickled_numbers(model):
    found = []

    class Collector(pickle.Pickler):
        def persistent_id(self, item):
            if isinstance(item, float | np.floating | np.ndarray):
                found.append(item)

    Collector(BytesIO()).dump(model)
    return found


def exported_numbers(graph):
    for value in (
        helper.get_attribute_value(a) for n in graph.node for a in n.attribute
    ):
        if hasattr(value, "node"):
            yield from exported_numbers(value)
        else:
            yield numpy_helper.to_array(value) if hasattr(value, "dims") else value


def stored_forms(model):
    """Yield the name, the bytes and the numbers of each form that a model is stored in."""
    yield "pickle", pickle.dumps(model), pickled_numbers(model)
    if not type(model).__name__.startswith(("IncNet", "FSM")):
        exported = to_onnx(
            model, coverage=0.9 if hasattr(model, "predict_interval") else None
        )
        yield "ONNX", exported.SerializeToString(), exported_numbers(exported.graph)
    if hasattr(model, "rules_"):
        text, numbers = model.rules_.to_json(), []
        json.loads(text, parse_float=lambda number: numbers.append(float(number)))
        yield "JSON", text.encode(), numbers


def floats(items):
    arrays = [np.ravel(item) for item in items]
    return np.concatenate([a.astype(float) for a in arrays if a.dtype.kind == "f"])


@each()
def test_no_rare_name_or_word_is_stored(model):
    X, cost, secrets = patients()
    for form, stored, _ in stored_forms(fit(model, X, cost)):
        codings = ("utf-8", "utf-32-le")  # The second is that of NumPy's strings.
        found = [s for s in secrets for c in codings if s.encode(c) in stored]
        assert not found, form


@each()
def test_no_rows_number_or_target_is_stored(model):
    X, cost, _ = patients()
    # A column's least and greatest value show in `predict`, which levels off there.
    planted = {name: np.sort(X[name])[1:-1] for name in ("income", "debt")}
    planted["cost"] = cost
    for form, _, numbers in stored_forms(fit(model, X, cost)):
        numbers = floats(numbers)
        for name, values in planted.items():
            both = np.r_[values, values.astype(np.float32)]
            assert not np.intersect1d(numbers, both).size, (form, name)


@pytest.mark.parametrize(
    "model",
    [
        st.BiradialRBFClassifier("biradial", n_units=4, max_iter=2),
        st.BiradialRBFRegressor("biradial", n_units=4, max_iter=2),
        st.TAMLPRegressor(n_units=4, max_iter=2),
        st.IncNetRegressor(max_units=2, max_iter=1),
        st.FSMClassifier(max_units=2),
    ],
    indirect=True,
)
def test_a_pickle_does_not_grow_with_the_rows(model):
    model.set_params(random_state=0)
    X, cost, _ = patients(24_000)
    X["note"] = X["note"].str[:6]
    fewer, more = (
        len(pickle.dumps(fit(clone(model), X[:n], cost[:n]))) for n in (12_000, 24_000)
    )
    # Less than a byte for every two further rows.
    assert more - fewer < 6000
