"""Quantiles and intervals hold what they promise, on rows that the model has not seen."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as some
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sktransfer as st


def quick(**options):
    return st.BiradialRBFRegressor(effort="quick", random_state=0, **options)


def draw(n_rows, seed):
    """Return rows, and their mean and the scale of their noise, which rises fivefold."""
    X = np.random.default_rng(seed).uniform(0, 1, (n_rows, 3))
    return X, 3 + np.sin(5 * X[:, 0]), 0.1 + 0.4 * X[:, 1]


def skewed(n_rows, seed):
    X, mean, scale = draw(n_rows, seed)
    return X, mean + scale * np.random.default_rng(seed + 1).exponential(size=n_rows)


def covered(model, X, y, coverage=0.9):
    bounds = model.predict_interval(X, coverage)
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(*skewed(6000, 0))


def test_quantiles_follow_the_size_and_the_skew_of_the_noise(fitted):
    X, mean, scale = draw(2000, 2)
    shares = [0.05, 0.5, 0.95]
    truth = mean[:, None] + np.outer(scale, stats.expon.ppf(shares))
    widths = truth[:, 2:] - truth[:, :1]
    assert np.mean(abs(fitted.predict_quantiles(X, shares) - truth) / widths) < 0.08


@pytest.mark.parametrize(("coverage", "slack"), [(0.5, 0.05), (0.999, 0.002)])
def test_any_coverage_is_met(fitted, coverage, slack):
    found = covered(fitted, *skewed(20_000, 2), coverage).mean()
    assert found == pytest.approx(coverage, abs=slack)


@given(
    some.lists(some.floats(1e-9, 1 - 1e-9), min_size=2, max_size=8),
    some.lists(some.floats(allow_infinity=False), min_size=3, max_size=3),
)
def test_quantiles_never_cross(fitted, shares, row):
    found = fitted.predict_quantiles([row], shares)[0]
    assert np.isfinite(found).all()
    assert (np.diff(found[np.argsort(shares)]) >= 0).all()


@pytest.mark.parametrize(
    "model",
    [
        quick(loss="absolute_error"),
        quick(loss="quantile", quantile=0.8),
        quick(loss="poisson"),
        quick(loss="gamma"),
        quick(alpha=0.1, max_iter=10),
        quick(transfer="gaussian", n_units=6),
        st.TAMLPRegressor(n_units=6, max_iter=10, random_state=0),
    ],
    indirect=True,
)
def test_every_loss_and_way_of_training_covers(model):
    model.fit(*skewed(1500, 0))
    # Coverage that rests on 300 held-out rows has a standard error of 0.017.
    assert 0.85 < covered(model, *skewed(3000, 2)).mean() < 0.95


def test_a_limit_of_the_target_is_reached_exactly():
    def capped(seed):
        X, y = skewed(2500, seed)
        return X, np.clip(y, 2.7, 4.1)

    X, y = capped(2)
    model = quick().fit(*capped(0))
    bounds, inside = model.predict_interval(X), covered(model, X, y)
    assert (bounds.min(), bounds.max()) == (2.7, 4.1)
    assert inside[y == 2.7].mean() > 0.9
    assert inside[y == 4.1].mean() > 0.85
    model.partial_fit(X[:2], [3.0, 5.0])
    assert model.predict_interval(X).max() > 4.1


def test_mostly_zero_amounts_get_a_band_from_zero():
    def claims(seed):
        X, rng = draw(4000, seed)[0], np.random.default_rng(seed + 1)
        return X, rng.gamma(2 * rng.poisson(0.05 + 0.4 * X[:, 0]), 500)

    X, y = claims(2)
    bounds = quick(loss="tweedie").fit(*claims(0)).predict_interval(X)
    assert np.mean(bounds[:, 0] == 0) > 0.95
    assert np.mean(y > bounds[:, 1]) == pytest.approx(0.05, abs=0.02)


def test_each_output_has_its_own_band():
    def two(seed):
        X, y = skewed(2000, seed)
        noise = np.random.default_rng(seed + 5).normal(size=len(X))
        return X, np.column_stack([y, 1e6 * (X[:, 2] + 0.1 * noise)])

    model, (X, y) = quick().fit(*two(0)), two(2)
    assert model.predict_quantiles(X, [0.1, 0.5, 0.9]).shape == (2000, 3, 2)
    assert_allclose(covered(model, X, y).mean(axis=0), 0.9, atol=0.04)


def test_heavy_rows_set_the_band():
    rng = np.random.default_rng(0)
    X, is_calm = rng.normal(size=(3000, 2)), rng.random(3000) < 0.5
    y = rng.normal(size=3000) * np.where(is_calm, 1, 10)
    model = quick().fit(X, y, sample_weight=np.where(is_calm, 1, 0.001))
    width = np.median(np.diff(model.predict_interval(X)))
    assert width == pytest.approx(2 * stats.norm.ppf(0.95), rel=0.15)


def test_new_groups_are_covered_when_groups_are_given():
    def patients(seed, count):
        rng, ids = np.random.default_rng(seed), np.arange(count).repeat(12)
        X = rng.normal(size=(count, 6))[ids] + 0.02 * rng.normal(size=(len(ids), 6))
        return X, X[:, 0] + rng.normal(size=count)[ids], ids

    X, y, ids = patients(0, 300)
    new = patients(1, 400)[:2]
    assert 0.84 < covered(quick().fit(X, y, groups=ids), *new).mean() < 0.95
    assert covered(quick().fit(X, y), *new).mean() < 0.75


def test_the_latest_rows_or_the_given_ones_set_the_band():
    X, mean, _ = draw(3000, 0)
    days = pd.date_range("2020-01-01", periods=3000)
    noise = np.random.default_rng(1).normal(size=3000)
    y = mean + noise * np.where(np.arange(3000) < 1900, 0.1, 0.5)
    by_time = quick().fit(X[:2400], y[:2400], times=days[:2400])
    by_rows = quick().fit(X[:1900], y[:1900], X_val=X[1900:2400], y_val=y[1900:2400])
    for model in (by_time, by_rows):
        assert 0.85 < covered(model, X[2400:], y[2400:]).mean() < 0.95


def test_a_stored_model_gives_a_row_the_same_band_alone(fitted):
    X = draw(100, 3)[0]
    bounds, copy = fitted.predict_interval(X), pickle.loads(pickle.dumps(fitted))
    assert_allclose(copy.predict_interval(X[7:8]), bounds[7:8], rtol=1e-9)


def test_a_constant_target_has_no_width():
    X = draw(40, 0)[0]
    assert_array_equal(quick().fit(X, np.full(40, -7.3)).predict_interval(X), -7.3)


def test_what_cannot_be_served_is_refused(fitted):
    X, y = skewed(100, 0)
    for match, call in [
        ("coverage", lambda: fitted.predict_interval(X, 90)),
        ("quantiles", lambda: fitted.predict_quantiles(X, [0.5, 1])),
        ("quantiles", lambda: fitted.predict_quantiles(X, [])),
        ("held-out", lambda: quick().fit(X[:5], y[:5]).predict_interval(X)),
        ("held-out", lambda: quick().partial_fit(X, y).predict_interval(X)),
    ]:
        with pytest.raises(ValueError, match=match):
            call()
