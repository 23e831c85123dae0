"""Our estimators inside what skl2onnx converts, where it can be imported."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import sktransfer as st

from .exported import run

skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)

QUICK = {"effort": "quick", "random_state": 0}
SMALL = {"n_units": 4, "alpha": 1, "random_state": 0}
RNG = np.random.default_rng(0)
PLAIN = RNG.normal(size=(200, 3))
Y = 2 + PLAIN[:, 0] + np.sin(2 * PLAIN[:, 1])


def test_a_search_over_a_pipeline():
    table, y = PLAIN.astype(np.float32), np.where(Y > 2, "high", "low")
    pipeline = make_pipeline(StandardScaler(), st.BiradialRBFClassifier(**QUICK))
    grid = {"biradialrbfclassifier__alpha": [1.0]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(table, y)
    table[::5, 0] = np.nan
    labels, shares = run(skl2onnx.to_onnx(search, table[:1]), table).values()
    assert_array_equal(labels, search.predict(table))
    assert_allclose(pd.DataFrame(shares), search.predict_proba(table), atol=1e-4)


# A named transfer is exported in double precision, and the blend in single.
@pytest.mark.parametrize(("transfer", "atol"), [("biradial", 0), ("auto", 1e-5)])
def test_a_search_over_one_estimator(transfer, atol):
    model = st.BiradialRBFClassifier(transfer=transfer, **SMALL)
    search = GridSearchCV(model, {"alpha": [1.0]}, cv=2).fit(PLAIN, Y > 2)
    exported = skl2onnx.to_onnx(search, PLAIN[:1], options={"zipmap": False})
    found = run(exported, PLAIN)["probabilities"]
    assert_allclose(found, search.predict_proba(PLAIN), atol=atol)


def test_a_frames_columns():
    table = pd.DataFrame(
        {
            "store": RNG.choice(list("abcd"), 200),
            "x": PLAIN[:, 0],
            "colour": np.where(Y > 2, "red", "blue"),
        }
    )
    kinds = skl2onnx.common.data_types
    text, number = kinds.StringTensorType([None, 1]), kinds.DoubleTensorType([None, 1])
    types = list(zip(table, [text, number, text], strict=True))
    model = st.BiradialRBFRegressor(**QUICK).fit(table, Y)
    columns = make_column_transformer((OneHotEncoder(sparse_output=False), ["colour"]))
    pipeline = make_pipeline(columns, st.BiradialRBFRegressor(**SMALL)).fit(table, Y)
    for fitted in (model, pipeline):
        (found,) = run(
            skl2onnx.convert_sklearn(fitted, initial_types=types), table
        ).values()
        assert_allclose(found[:, 0], fitted.predict(table), atol=1e-4)
    with pytest.raises(ValueError, match="target_opset=20"):
        skl2onnx.convert_sklearn(model, initial_types=types, target_opset=15)
    with pytest.raises(ValueError, match="each of its 3 columns"):
        skl2onnx.convert_sklearn(model, initial_types=types[:2])
    with pytest.raises(ValueError, match="must be strings"):
        skl2onnx.to_onnx(model, PLAIN[:1])


def test_rules_in_a_pipeline():
    model = st.RuleRegressor(DecisionTreeRegressor(max_depth=3), max_conditions=3)
    pipeline = make_pipeline(StandardScaler(), model).fit(PLAIN, Y)
    (found,) = run(skl2onnx.to_onnx(pipeline, PLAIN[:1]), PLAIN).values()
    assert_allclose(found[:, 0], pipeline.predict(PLAIN))


CLASSIFIER = st.BiradialRBFClassifier(**SMALL)


@pytest.mark.parametrize(
    "wrapper",
    [
        CalibratedClassifierCV(CLASSIFIER, cv=2),
        CalibratedClassifierCV(CLASSIFIER, cv=2, method="isotonic", ensemble=False),
        CalibratedClassifierCV(make_pipeline(StandardScaler(), CLASSIFIER), cv=2),
        StackingClassifier([("a", CLASSIFIER)], cv=2, stack_method="decision_function"),
    ],
)
def test_a_wrapper_that_would_differ_from_predict_is_refused(wrapper):
    wrapper.fit(PLAIN, np.digitize(Y, [1.5, 2.5]))
    with pytest.raises(ValueError, match=f"{type(wrapper).__name__} exactly"):
        skl2onnx.to_onnx(wrapper, PLAIN[:1], options={"zipmap": False})
