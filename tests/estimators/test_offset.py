"""An offset is a known part of the raw output."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.metrics import mean_poisson_deviance, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sktransfer as st

REGRESSOR = st.BiradialRBFRegressor(effort="quick", random_state=0)
CLASSIFIER = st.BiradialRBFClassifier(effort="quick", random_state=0)
SMALL = {"n_units": 6, "max_iter": 10, "random_state": 0}


def problem(n_rows=600, seed=0):
    """Return features, their effect, an offset that goes with one of them, and a generator."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, abs(X[:, 0]) - 1, X[:, 1] + rng.normal(size=n_rows), rng


def rmse(found, expected):
    return np.sqrt(np.mean(np.square(found - expected)))


@pytest.mark.parametrize(
    "model",
    [
        REGRESSOR,
        st.TAMLPRegressor(**SMALL),
        clone(REGRESSOR).set_params(loss="huber"),
        clone(REGRESSOR).set_params(loss="quantile", quantile=0.7),
    ],
    indirect=True,
)
def test_what_an_offset_leaves_is_learned_however_large_it_is(model):
    X, effect, offset, rng = problem()
    offset = 1e9 + 1e7 * offset
    model.fit(X, offset + effect + 0.1 * rng.normal(size=600), offset=offset)
    assert rmse(model.predict(X), effect) < 0.2
    assert_allclose(
        model.predict(X, offset=offset) - offset, model.predict(X), atol=1e-5
    )


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_under_a_log_link_an_offset_is_a_factor_and_totals_balance(loss):
    X, effect, offset, rng = problem(1500)
    mean = 50 * np.exp(effect + offset)
    y = rng.gamma(20, mean / 20)
    model = clone(REGRESSOR).set_params(loss=loss).fit(X, y, offset=offset)
    assert rmse(np.log(model.predict(X) / 50), effect) < 0.1
    assert_allclose(model.predict(X, offset=offset), model.predict(X) * np.exp(offset))
    assert model.predict(X, offset=offset).sum() == pytest.approx(y.sum(), rel=1e-4)


def test_a_log_exposure_does_as_well_as_rates_weighted_by_the_exposure():
    model, errors = clone(REGRESSOR).set_params(loss="poisson"), np.zeros(2)
    for seed in range(4):  # One table's ratio varies by a half, either way.
        X, effect, _, rng = problem(2000, seed)
        years, rates = 1e-3 * np.exp(X[:, 1]), 1e3 * np.exp(effect)
        counts = rng.poisson(years * rates)
        found = (
            model.fit(X, counts, offset=np.log(years)).predict(X),
            model.fit(X, counts / years, sample_weight=years).predict(X),
        )
        errors += [mean_poisson_deviance(rates, own) for own in found]
    assert errors[0] < 1.5 * errors[1]


@pytest.mark.parametrize(
    "model", [CLASSIFIER, st.TAMLPClassifier(**SMALL)], indirect=True
)
def test_an_offset_adds_to_the_log_odds(model):
    X, effect, offset, rng = problem(2000)
    y = np.where(rng.random(2000) < expit(2 * effect + offset), "yes", "no")
    own = model.fit(X, y, offset=offset).decision_function(X)
    assert abs(np.polyfit(X[:, 1], own, 1)[0]) < 0.2
    assert_allclose(model.predict_proba(X, offset=offset)[:, 1], expit(own + offset))
    assert expit(own + offset).mean() == pytest.approx(np.mean(y == "yes"), abs=1e-4)
    expected = np.where(own + offset > 0, "yes", "no")
    assert_array_equal(model.predict(X, offset=offset), expected)
    assert model.score(X, y, offset=offset) == np.mean(expected == y)


def test_each_class_and_each_output_has_its_own_offset():
    X, effect, _, rng = problem()
    offset = 3 * rng.normal(size=(600, 3))
    y = (offset + rng.gumbel(size=(600, 3))).argmax(axis=1)
    model = clone(CLASSIFIER).fit(X, y, offset=offset)
    assert rmse(model.predict_proba(X, offset=offset), softmax(offset, axis=1)) < 0.05
    effects = np.outer(effect, [1, -10, 100])
    model = clone(REGRESSOR).fit(X, effects + offset, offset=offset)
    assert r2_score(effects, model.predict(X)) > 0.98


def test_a_text_is_learned_beside_an_offset_that_dwarfs_it():
    X, _, offset, rng = problem()
    words = rng.choice([f"word{k}" for k in range(300)], (600, 5))
    is_rusty = rng.random(600) < 0.5
    words[:, 2] = np.where(is_rusty, "rusty", "shiny")
    X = pd.DataFrame({"size": X[:, 0], "note": list(map(" ".join, words))})
    y = 100 * offset + is_rusty + 0.1 * rng.normal(size=600)
    model = clone(REGRESSOR).fit(X[:400], y[:400], offset=100 * offset[:400])
    assert r2_score(is_rusty[400:], model.predict(X[400:])) > 0.8


@pytest.mark.parametrize("way", ["partial_fit", "warm_start", "X_val"])
def test_every_way_to_train_heeds_the_offset(way):
    X, effect, offset, _ = problem()
    model, y = clone(REGRESSOR), effect + 5 * offset
    if way == "partial_fit":
        for _ in range(40):
            model.partial_fit(X, y, offset=5 * offset)
    elif way == "warm_start":
        model.set_params(warm_start=True).fit(X[:300], y[:300], offset=5 * offset[:300])
        model.fit(X, y, offset=5 * offset)
    else:
        held = {"X_val": X[400:], "y_val": y[400:], "offset_val": 5 * offset[400:]}
        model.fit(X[:400], y[:400], offset=5 * offset[:400], **held)
    assert r2_score(effect, model.predict(X)) > 0.9


def test_an_offset_is_routed_through_a_pipeline_and_a_search():
    X, effect, offset, _ = problem(300)
    y, pipeline = effect + 9 * offset, make_pipeline(StandardScaler(), clone(REGRESSOR))
    with sklearn.config_context(enable_metadata_routing=True):
        grid = {"biradialrbfregressor__alpha": [0.1]}
        search = GridSearchCV(pipeline, grid, cv=2).fit(X, y, offset=9 * offset)
        assert search.best_score_ > 0.999
        assert rmse(search.best_estimator_.predict(X, offset=9 * offset), y) < 0.2


@pytest.mark.parametrize(
    ("match", "given"),
    [
        ("offset has 3 rows", {"offset": [1, 2, 3]}),
        ("offset has 2 columns", {"offset": np.ones((20, 2))}),
        ("offset contains infinity", {"offset": np.full(20, -np.inf)}),
        ("offset_val", {"offset": 1, "X_val": [[0, 0, 0]], "y_val": [0]}),
    ],
)
def test_a_bad_offset_is_refused(match, given):
    X, effect, *_ = problem(20)
    with pytest.raises(ValueError, match=match):
        clone(REGRESSOR).fit(X, effect, **given)


@pytest.mark.parametrize("size", [1, 1e7])
def test_an_interval_moves_with_the_offset(size):
    X, effect, offset, rng = problem(3000)
    y, offset = size * offset + effect + 0.3 * rng.normal(size=3000), size * offset
    model = clone(REGRESSOR).fit(X[:1500], y[:1500], offset=offset[:1500])
    low, high = model.predict_interval(X[1500:], offset=offset[1500:]).T
    assert 0.84 < np.mean((low < y[1500:]) & (y[1500:] < high)) < 0.96
    assert np.mean(high - low) < 1.3
