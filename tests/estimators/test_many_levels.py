"""Categories of many levels, such as towns or customers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

from sktransfer import (
    BiradialRBFClassifier,
    BiradialRBFRegressor,
    TAMLPClassifier,
    TAMLPRegressor,
)
from sktransfer.rules import extract_rules

each_network = pytest.mark.parametrize(
    "kind",
    [BiradialRBFClassifier, BiradialRBFRegressor, TAMLPClassifier, TAMLPRegressor],
)


def towns(n_rows=3000, n_towns=400):
    """Return a table and a target, most of which is the effect of the town."""
    rng = np.random.default_rng(0)
    town, size = rng.integers(n_towns, size=n_rows), rng.normal(size=n_rows)
    X = pd.DataFrame({"size": size, "town": [f"t{k}" for k in town]})
    return X, rng.normal(size=n_towns)[town] + 0.3 * size


@each_network
def test_every_level_counts(kind):
    X, y = towns()
    model = kind(random_state=0)
    y = np.digitize(y, [-0.5, 0.5]) if is_classifier(model) else y
    assert model.fit(X[:2500], y[:2500]).score(X[2500:], y[2500:]) > 0.75
    assert model.feature_importances_[1] > 0.7


@each_network
@pytest.mark.parametrize("n_customers", [120, 600])
def test_a_model_that_could_lean_on_ids_still_knows_new_ones(kind, n_customers):
    rng = np.random.default_rng(0)
    customer = np.repeat(np.arange(n_customers), 3600 // n_customers)
    y = rng.normal(size=n_customers)[customer]
    X = pd.DataFrame({"spend": y + 0.4 * rng.normal(size=len(y))})
    X["customer"] = [f"c{k}" for k in customer]
    model = kind(random_state=0)
    y = y > 0 if is_classifier(model) else y
    assert model.fit(X[:2400], y[:2400]).score(X[2400:], y[2400:]) > 0.8


def test_levels_that_say_nothing_do_not_leak_the_target():
    X, _ = towns()
    y = X["size"] + np.random.default_rng(1).normal(size=len(X))
    model = BiradialRBFRegressor(random_state=0).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.45


def test_neither_the_order_of_rows_nor_the_targets_unit_matters():
    X, y = towns(1000, 150)
    model = BiradialRBFRegressor(max_iter=2, random_state=0)
    expected = clone(model).fit(X, y).predict(X)
    scale = 2.0**400
    assert_allclose(model.fit(X[::-1], scale * y[::-1]).predict(X), scale * expected)


def test_several_outputs_and_a_constant_one():
    X, y = towns()
    y = np.column_stack([np.zeros(len(y)), y])
    model = BiradialRBFRegressor(random_state=0).fit(X[:2500], y[:2500])
    assert_allclose(model.predict(X[2500:]).std(axis=0), [0, 1], atol=0.2)


def test_rules_name_the_levels():
    X, y = towns(2000, 120)
    model = BiradialRBFClassifier(random_state=0).fit(X, y > 0)
    assert np.mean(extract_rules(model, X, y > 0, 4).predict(X) == (y > 0)) > 0.8


@pytest.mark.parametrize("n_towns", [5, 32, 33, 150])
def test_each_level_has_its_own_slope_beside_a_curve(n_towns):
    rng, n_rows = np.random.default_rng(0), 40 * n_towns + 1500
    town, (size, age) = rng.integers(n_towns, size=n_rows), rng.normal(size=(2, n_rows))
    X = pd.DataFrame({"size": size, "age": age, "town": [f"t{k}" for k in town]})
    truth = rng.normal(size=n_towns)[town] * size + abs(age)
    model = BiradialRBFRegressor(effort="quick", random_state=0)
    model.fit(X[1000:], truth[1000:] + 0.2 * rng.normal(size=n_rows - 1000))
    assert model.score(X[:1000], truth[:1000]) > 0.97


def test_combinations_that_are_all_too_rare_to_keep_are_left_out():
    rng = np.random.default_rng(0)
    a, b = np.divmod(np.arange(150).repeat(2), 10)
    X = pd.DataFrame(
        {"a": a.astype(str), "b": b.astype(str), "x": rng.normal(size=300)}
    )
    X = X.astype({"a": "category", "b": "category"})
    y = rng.normal(size=150).repeat(2) + 0.01 * rng.normal(size=300) + X.x
    assert BiradialRBFRegressor(random_state=0).fit(X, y).score(X, y) > 0.3
