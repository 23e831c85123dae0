"""Extraction: known answers, pipelines, and the thresholds."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from sktransfer import BiradialRBFClassifier, BiradialRBFRegressor, RuleClassifier
from sktransfer._runtime.threads import Workers
from sktransfer._training.losses import LogLoss
from sktransfer._training.objective import Data
from sktransfer.rules import Interval, Levels, extract_rules
from sktransfer.rules._bins import Bins
from sktransfer.rules._steepen import steepening_rounds
from sktransfer.rules._thresholds import shortest_decimal

NETWORK = BiradialRBFClassifier(n_units=64, random_state=0)


def test_iris_takes_two_rules():
    X, y = load_iris(return_X_y=True)
    model = RuleClassifier(max_conditions=3, random_state=0).fit(X, y)
    assert len(model.rules_) == 2
    assert model.score(X, y) >= 0.98


def test_monk_1_is_found_exactly_from_a_part_of_its_rows():
    grid = itertools.product("123", "123", "12", "123", "1234", "12")
    X = pd.DataFrame(grid, columns=[f"a{k}" for k in range(1, 7)])
    y = (X.a1 == X.a2) | (X.a5 == "1")
    rows = np.random.default_rng(0).permutation(432)[:200]
    model = RuleClassifier(random_state=0).fit(X.iloc[rows], y[rows])
    assert model.score(X, y) == 1
    assert model.rules_.n_conditions == 7


def test_a_rare_exception_is_found():
    X = np.random.default_rng(0).integers(10, size=(4000, 4))
    y = (X[:, 0] > 4) | ((X[:, 1] == 3) & (X[:, 2] == 9))
    model = RuleClassifier(max_conditions=6, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert model.rules_.n_conditions == 3


def test_auto_keeps_few_conditions_on_noisy_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    y = (X[:, 2] > 0) ^ (rng.random(600) < 0.2)
    assert RuleClassifier(random_state=0).fit(X, y).rules_.n_conditions == 1


def test_the_slope_penalty_makes_boxes():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (1000, 2))
    data = Data(
        X.astype(np.float32), (abs(X).max(1) < 1).astype(int), np.ones(1000), LogLoss(2)
    )
    with Workers(1) as workers:
        *_, network = steepening_rounds(data, np.zeros((2, 1)), rng, workers)
    units = network.unit_outputs(X)
    assert np.mean((units > 0.1) & (units < 0.9)) < 0.1
    assert np.mean((network.predict(X)[:, 0] > 0) == data.y) > 0.97


def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "opened": pd.date_range("2020-01-01", periods=600),
            "income": 1000.0 * rng.integers(10, 90, 600),
            "grade": rng.choice([1, 2, 3, 4], 600),
        }
    )
    y = np.where((X["income"] > 40_000) & X["grade"].isin([1, 3]), "approve", "refer")
    return X.assign(outcome=y), y


def test_rules_see_through_a_search_and_a_pipeline_to_the_raw_columns():
    X, y = loans()
    numbers = make_pipeline(
        SimpleImputer(), FunctionTransformer(np.log), StandardScaler()
    )
    columns = make_column_transformer(
        (numbers, ["income"]), (OneHotEncoder(), ["grade"])
    )
    grid = {"biradialrbfclassifier__transfer": ["logistic"]}
    search = GridSearchCV(make_pipeline(columns, NETWORK), grid, cv=2).fit(X, y)
    before = pickle.dumps(search.best_estimator_[-1])
    rules = extract_rules(search, X, y, max_conditions=2)
    assert pickle.dumps(search.best_estimator_[-1]) == before
    assert_array_equal(rules.predict(X), y)
    # Not the column that gives the answer away, which the pipeline drops.
    conditions = {c.feature: c for rule in rules for c in rule.conditions}
    assert conditions.keys() == {"income", "grade"}
    assert isinstance(conditions["grade"], Levels)
    assert conditions["income"] in (
        Interval("income", 40_000),
        Interval("income", None, 40_000),
    )


def test_after_pca_rules_use_its_outputs():
    X, y = load_iris(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(StandardScaler(), PCA(2), StandardScaler(), NETWORK).fit(
        X, y
    )
    rules = extract_rules(pipeline, X, y, max_conditions=2)
    assert rules.feature_names == ["pca0", "pca1"]
    assert np.mean(rules.predict(pipeline[:2].transform(X)) == y) > 0.9


def test_a_regressor_and_an_unfitted_model_are_refused():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="not a classifier"):
        extract_rules(make_pipeline(BiradialRBFRegressor()), X, y)
    with pytest.raises(NotFittedError):
        extract_rules(BiradialRBFClassifier(), X, y)


@given(st.lists(st.integers(-5, 5), min_size=2, max_size=9))
def test_the_best_cut_is_the_best_of_all_intervals(gains):
    gains = np.array(gains, float)
    bins = Bins.of(np.arange(len(gains), dtype=float)[:, None], np.array([False]))
    covered = bins.tighten(bins.box(0, {}), gains, edge_cost=0.0).covered
    spans = itertools.combinations(range(len(gains) + 1), 2)
    assert gains[covered].sum() == max(0, *(gains[a:b].sum() for a, b in spans))


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (1.9, 3.0, 2),
        (4.9, 5.0, 4.9),
        (0.1234, 0.1342, 0.13),
        (-0.2, 0.3, 0),
        (480, 620, 600),
    ],
)
def test_thresholds_are_short(low, high, expected):
    assert shortest_decimal(low, high) == expected


@given(
    st.lists(st.floats(-1e300, 1e300), min_size=2, max_size=2, unique=True).map(sorted)
)
def test_a_threshold_parts_its_two_values(bounds):
    assert bounds[0] <= shortest_decimal(*bounds) < bounds[1]
