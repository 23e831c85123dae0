"""A user's own units: reading them, and steepening them into boxes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeRegressor

from sktransfer import BiradialRBFClassifier, BiradialRBFRegressor
from sktransfer.rules import extract_rules, steepen, trace_windows


@pytest.fixture(scope="module")
def iris():
    X, y = load_iris(return_X_y=True, as_frame=True)
    X = X.iloc[:, 2:]
    model = BiradialRBFClassifier("biradial", n_units=3, random_state=0)
    return X, y, model.fit(X, y)


def softness(model, X):
    outputs = model.unit_activations(X)
    return np.minimum(outputs, 1 - outputs).mean()


def test_three_units_on_iris_become_crisp_and_stay_right(iris):
    X, y, model = iris
    before = pickle.dumps(model)
    steep = steepen(model, X, y)
    assert pickle.dumps(model) == before
    assert softness(steep, X) < 1e-9
    assert steep.score(X, y) >= 0.95
    assert steep.get_params() == model.get_params() | {"linear_term": False}
    copy = pickle.loads(pickle.dumps(steep))
    assert_array_equal(copy.predict_proba(X), steep.predict_proba(X))


def test_the_rules_of_steepened_units_are_those_units(iris):
    X, y, model = iris
    steep = steepen(model, X, y)
    assert_array_equal(extract_rules(steep, X, y).predict(X), steep.predict(X))


@pytest.mark.parametrize("warp_inputs", [False, True])
def test_a_unit_is_at_half_its_height_on_the_edges_that_it_reports(warp_inputs):
    X = pd.DataFrame({"income": np.random.default_rng(0).lognormal(10, 0.5, 400)})
    y = 50.0 * X["income"].between(2e4, 3e4)
    model = BiradialRBFRegressor(
        "biradial",
        n_units=1,
        warp_inputs=warp_inputs,
        linear_term=False,
        random_state=0,
    )
    unit = model.fit(X, y).unit_parameters()
    edges = (unit["centers"] + [-1, 1] * unit["half_widths"]).T
    assert_allclose(edges[:, 0], [2e4, 3e4], rtol=0.03)
    assert_allclose(
        model.unit_activations(pd.DataFrame(edges, columns=["income"])), 0.5, atol=0.01
    )
    assert unit["readout"][0, 0] == pytest.approx(50, rel=0.1)
    assert model.unit_feature_names() == ["income"]


def test_other_transfers_and_categories_have_parameters_too(iris):
    X, y, _ = iris
    X = X.assign(site=np.resize(list("abc"), 150))
    model = BiradialRBFClassifier("gaussian", n_units=4, random_state=0).fit(X, y)
    shapes = {name: v.shape for name, v in model.unit_parameters().items()}
    assert shapes == {
        "params": (4, 6),
        "centers": (4, 5),
        "widths": (4, 5),
        "readout": (4, 3),
    }
    assert model.unit_feature_names()[2:] == ["site = a", "site = b", "site = c"]


def test_a_stronger_penalty_leaves_fewer_rows_on_a_slope(iris):
    X, y, model = iris
    found = [softness(steepen(model, X, y, slope_penalty=g), X) for g in (0.01, 1, 100)]
    assert found[0] > found[1] > found[2] > 0


def test_the_boxes_of_a_steepened_regressor_are_its_whole_prediction():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 50, (400, 2))
    truth = 700 + 90 * ((abs(X[:, 0] - 20) < 10) & (X[:, 1] > 30))
    model = BiradialRBFRegressor("biradial", n_units=3, random_state=0)
    y = truth + rng.normal(size=400)
    steep = steepen(model.fit(X, y), X, y)
    assert steep.score(X, truth) > 0.98
    patterns = np.unique(steep.unit_activations(X).round(6), axis=0)
    assert len(np.unique(steep.predict(X).round(3))) <= len(patterns) <= 8


def test_other_models_and_a_negative_penalty_are_refused(iris):
    X, y, model = iris
    with pytest.raises(ValueError, match='transfer="biradial"'):
        steepen(DecisionTreeRegressor().fit(X, y), X, y)
    with pytest.raises(ValueError, match="slope_penalty"):
        steepen(model, X, y, slope_penalty=-1)


def test_the_traced_windows_are_the_models_own():
    X = pd.DataFrame({"dose": np.linspace(0, 10, 200)})
    y = expit(2 * (X["dose"] - 3)) * expit(2 * (7 - X["dose"]))
    model = BiradialRBFRegressor("biradial", n_units=1, random_state=0).fit(X, y)
    values, windows = trace_windows(model, X, "dose", y=y)
    assert_allclose(values, X["dose"])
    assert_allclose(windows[0].T, model.unit_activations(X), atol=1e-6)
    crisp = steepen(model, X, y).unit_activations(X)
    assert_allclose(windows[-1].T, crisp, atol=1e-6)
