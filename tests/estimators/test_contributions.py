"""Contributions are Shapley values against the training rows, and add up to the output."""

import pickle
from itertools import combinations
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as some
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import sktransfer as st


def quick(kind=st.BiradialRBFRegressor, **options):
    return kind(effort="quick", random_state=0, **options)


def shapley(function, row, background):
    """Return the values by their definition, for a frame of one row."""
    names, n = list(background), background.shape[1]
    worth = {
        frozenset(known): function(
            background.assign(**{name: row[name].iloc[0] for name in known})
        ).mean(axis=0)
        for size in range(n + 1)
        for known in combinations(names, size)
    }
    return [
        sum(
            (worth[known | {name}] - worth[known]) / (n * comb(n - 1, len(known)))
            for known in worth
            if name not in known
        )
        for name in names
    ]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    a = rng.normal(size=800)
    X = pd.DataFrame(
        {
            "a": a,
            "b": np.where(rng.random(800) < 0.1, np.nan, a + rng.normal(size=800)),
            "shop": rng.choice(["x", "y", "z"], 800),
            "day": pd.date_range("2020-01-01", periods=800),
            "constant": 1.0,
        }
    )
    is_weekend = X["day"].dt.day_of_week > 4
    y = a * X["b"].fillna(2) * (X["shop"] != "x") + 2 * is_weekend + X.index / 400
    return X, y.to_numpy() + 0.1 * rng.normal(size=800)


@pytest.fixture(scope="module")
def fitted(table):
    return quick().fit(*table)


def test_they_match_the_definition_with_gaps_and_past_the_range(fitted, table):
    X = table[0]
    rows = X.iloc[:4].copy()
    rows.loc[0, "a"], rows.loc[1, "day"] = np.nan, pd.Timestamp("2024-06-01")
    found = fitted.predict_contributions(rows)
    exact = [shapley(fitted.predict, rows.iloc[[k]], X) for k in range(4)]
    assert np.linalg.norm(found[:, :-1] - exact) < 0.1 * np.linalg.norm(exact)
    assert_allclose(found[:, -1], fitted.predict(X).mean(), atol=1e-4)
    assert_array_equal(found[:, 4], 0)


def test_an_additive_model_gets_each_columns_own_term():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"])
    X["b"] += X["a"]
    X["shop"] = rng.choice(list("wxyz"), 2000, p=[0.6, 0.25, 0.1, 0.05])
    y = np.sin(2 * X["a"]) + (X["b"] > 1) - 2 * (X["shop"] == "y")
    model = quick(interaction_cst="no_interactions").fit(X, y)
    found = model.predict_contributions(X.iloc[:50])
    for j, name in enumerate(X):
        term = model.predict(X.iloc[[0] * len(X)].assign(**{name: X[name].to_numpy()}))
        misses = found[:, j] - (term[:50] - term.mean())
        assert np.ptp(misses) < 1e-4
        assert abs(misses[0]) < 0.01


@pytest.mark.parametrize("n_columns", [3, 60])
def test_a_rare_level_with_a_large_effect_leaves_the_other_columns_alone(n_columns):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(6000, n_columns))).add_prefix("x")
    X["plan"] = rng.choice(["basic", "plus", "fleet"], 6000, p=[0.6, 0.398, 0.002])
    y = 2 * X["x0"] - 500 * (X["plan"] == "fleet") + 0.1 * rng.normal(size=6000)
    model = quick(interaction_cst="no_interactions").fit(X, y)
    rows = X[X["plan"] != "fleet"][:10]
    found = model.predict_contributions(rows)
    term = model.predict(rows.iloc[[0] * len(X)].assign(x0=X["x0"].to_numpy()))
    assert_allclose(found[:, 0], term[rows.index] - term.mean(), atol=0.05)


def test_the_weak_columns_of_a_wide_table_get_their_own_values():
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(2000, 70)), np.linspace(0.2, 1, 70)
    model = quick().fit(X, X @ slopes)
    found = model.predict_contributions(X[:5])
    assert_allclose(found[:, :-1], (X[:5] - X.mean(axis=0)) * slopes, atol=0.1)
    assert_allclose(found.sum(axis=1), model.predict(X[:5]))


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_an_offset_goes_into_the_baseline(loss):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(600, 2)), rng.uniform(0, 2, 600)
    model = quick(loss=loss).fit(
        X, rng.poisson(np.exp(offset + X[:, 0])), offset=offset
    )
    expected = model.predict(X[:9], offset=offset[:9])
    found = model.predict_contributions(X[:9], offset=offset[:9])
    assert_allclose(found.sum(1), np.log(expected) if loss == "poisson" else expected)
    moved = found - model.predict_contributions(X[:9])
    assert_allclose(moved, np.outer(offset[:9], [0, 0, 1]), atol=1e-9)


@given(some.floats(allow_infinity=False), some.sampled_from(["x", "new", None]))
def test_they_add_up_for_any_row(fitted, table, a, shop):
    row = table[0].iloc[:1].assign(a=a, shop=shop)
    assert_allclose(fitted.predict_contributions(row).sum(axis=1), fitted.predict(row))


def test_a_row_gets_the_same_alone_in_threads_and_from_a_pickle(fitted, table):
    X = table[0].iloc[:20]
    stored = pickle.dumps(fitted)
    together = fitted.predict_contributions(X)
    copy = pickle.loads(stored).set_params(n_jobs=2)
    assert_allclose(
        copy.predict_contributions(X.iloc[[13]])[0], together[13], atol=1e-9
    )
    assert_allclose(copy.predict_contributions(X), together, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "make", "output", "shape"),
    [
        (quick(st.BiradialRBFClassifier), lambda y: y > 1, "decision_function", ()),
        (
            st.TAMLPClassifier(n_units=4, max_iter=3),
            lambda y: np.digitize(y, [1, 2]),
            "decision_function",
            (3,),
        ),
        (
            quick(st.BiradialRBFClassifier),
            lambda y: np.c_[y > 1, y > 2],
            "decision_function",
            (2,),
        ),
        (quick(), lambda y: np.c_[1e6 + y, np.maximum(y - 2, 0)], "predict", (2,)),
        (quick(transfer="biradial", n_units=3), abs, "predict", ()),
        (quick(loss="gamma"), lambda y: 50 * abs(y), "predict", ()),
    ],
    indirect=["model"],
)
def test_they_add_up_to_each_kind_of_output(table, model, make, output, shape):
    X, y = table
    expected = getattr(model.fit(X, make(y)), output)(X)
    expected = np.log(expected) if getattr(model, "loss", "") == "gamma" else expected
    found = model.predict_contributions(X.iloc[:10])
    assert found.shape == (10, 6, *shape)
    assert_allclose(found.sum(axis=1), expected[:10], rtol=1e-10, atol=1e-10)
    assert_allclose(found[0, -1], expected.mean(axis=0), atol=1e-3)


def test_a_pair_of_categories_shares_its_effect():
    rng = np.random.default_rng(0)
    codes = rng.integers(14, size=(3000, 2))
    X = pd.DataFrame(codes, columns=["from", "to"]).map("city {}".format)
    model = quick().fit(X, rng.normal(size=(14, 14))[tuple(codes.T)])
    exact = [shapley(model.predict, X.iloc[[k]], X) for k in range(8)]
    found = model.predict_contributions(X.iloc[:8])[:, :-1]
    assert np.linalg.norm(found - exact) < 0.1 * np.linalg.norm(exact)


def test_the_background_heeds_the_weights():
    X = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    weights = np.where(X[:, 0] > 0, 9.0, 1.0)
    found = quick().fit(X, X.sum(axis=1), weights).predict_contributions(X[:20])
    assert_allclose(found[:, :2], X[:20] - np.average(X, 0, weights), atol=0.06)


def test_they_follow_a_model_that_goes_on_learning():
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = quick(n_units=4).partial_fit(X[:20], X[:20, 0])
    model.predict_contributions(X[:1])
    for _ in range(60):
        model.partial_fit(X, X[:, 1])
    found = model.predict_contributions(X[:20])
    assert_allclose(found.sum(axis=1), model.predict(X[:20]))
    assert_allclose(found[:, :2], (X[:20] - X.mean(axis=0)) * [0, 1], atol=0.2)


def test_the_background_keeps_how_columns_go_together_and_no_rows_value():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X[:, 1] += 2 * X[:, 0]
    kept = quick().fit(X, X.sum(axis=1))._background.cells
    assert not np.isin(kept, X).any()
    assert_allclose(np.cov(kept.T), np.cov(X.T), atol=0.2)


def test_what_cannot_be_explained_is_refused():
    old = pickle.loads((Path(__file__).parents[1] / "stored/1/blend.pkl").read_bytes())
    with pytest.raises(ValueError, match="Fit it again"):
        old.predict_contributions(pd.DataFrame({"size": [0.0], "kind": ["a"]}))
    X = sparse.random_array((600, 150), density=0.1, format="csr", rng=0)
    with pytest.raises(ValueError, match="sparse"):
        quick().fit(X, X.sum(axis=1)).predict_contributions(X[:1])
