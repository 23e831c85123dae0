"""Predictions beyond the range of the training rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor

from sktransfer import BiradialRBFClassifier, BiradialRBFRegressor, TAMLPRegressor

each_regressor = pytest.mark.parametrize(
    "model",
    [
        BiradialRBFRegressor(random_state=0),
        BiradialRBFRegressor("gaussian", n_units=30, random_state=0),
        TAMLPRegressor(random_state=0),
    ],
    indirect=True,
)


@each_regressor
def test_a_trend_goes_on_at_the_end_that_bears_it_out_and_levels_off_at_the_other(
    model,
):
    rng = np.random.default_rng(0)
    X = rng.uniform(-10, 10, (800, 2))
    model.fit(X, -2 * np.maximum(X[:, 0], -4) + 0.3 * rng.normal(size=800))
    found = model.predict([[20, 0], [-20, 0], [0, 50]])
    assert_allclose(found, [-40, 8, 0], rtol=0.08, atol=0.7)


@each_regressor
def test_a_wave_neither_fades_nor_runs_on(model):
    x = np.random.default_rng(0).uniform(0, 4.5 * np.pi, (800, 1))
    found = model.fit(x, np.sin(x[:, 0])).predict([[x.max()], [20], [1e12]])
    assert_allclose(found, found[0])
    assert found[0] > 0.7


def test_a_stream_widens_the_range():
    x = np.random.default_rng(0).uniform(0, 1, (500, 1))
    model = BiradialRBFRegressor(n_units=8, random_state=0)
    for part in [x, 2 * x] * 20:
        model.partial_fit(part, part[:, 0])
    inside, edge, far = model.predict([[1.5], [2 * x.max()], [9]])
    assert inside == pytest.approx(1.5, abs=0.2)
    assert far == pytest.approx(edge)


def test_a_forecast_from_a_counter_and_a_calendar_keeps_up_with_trees():
    rng, day = np.random.default_rng(0), np.arange(700).repeat(6)
    shift, season = np.resize(np.arange(6), len(day)), np.sin(2 * np.pi * day / 365)
    heat = season + 0.3 * rng.normal(size=len(day))
    X = np.column_stack([day, day // 365, day % 365 // 31, shift, heat])
    y = rng.poisson((20 + day / 30) * (2 + heat.clip(-1, 1)) * (1 + shift % 3))
    ours, trees = (
        1
        - kind(random_state=0).fit(X[:2700], y[:2700]).score(X[2700:3500], y[2700:3500])
        for kind in (BiradialRBFRegressor, HistGradientBoostingRegressor)
    )
    assert ours < 1.1 * trees


def test_the_swings_of_a_growing_amount_grow_with_it():
    rng = np.random.default_rng(0)
    when = pd.date_range("2024", periods=24 * 130, freq="h")
    days, hours = np.arange(len(when)) / 24, when.hour.to_numpy()
    truth, past = (20 + days) * (1.1 + np.sin(hours * np.pi / 12)), days < 100
    X = pd.DataFrame({"when": when})
    model = BiradialRBFRegressor(random_state=0).fit(X[past], rng.poisson(truth[past]))
    # Swings that stayed as on the last day would leave 2% of the variance.
    assert model.score(X[~past], truth[~past]) > 0.99


@pytest.mark.parametrize("kind", [BiradialRBFRegressor, TAMLPRegressor])
def test_a_falling_series_goes_on_falling_into_a_new_year(kind):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"week": pd.date_range("2019-01-06", periods=180, freq="W")})
    truth = 900 - 2.0 * np.arange(180)
    model = kind(random_state=0).fit(X[:156], truth[:156] + 5 * rng.normal(size=156))
    assert abs(model.predict(X[156:]) - truth[156:]).max() < 8


@pytest.mark.parametrize("n_shops", [8, 45])
def test_each_series_keeps_its_own_level_trend_and_week(n_shops):
    rng, days = np.random.default_rng(0), pd.date_range("2023-03-01", periods=140)
    shop, day = np.divmod(np.arange(n_shops * 140), 140)
    X = pd.DataFrame({"shop": [f"shop{k}" for k in shop], "day": days[day]})
    level, trend, *week = rng.normal(size=(9, n_shops))
    truth = 5 * level[shop] + trend[shop] * day / 40 + np.array(week)[day % 7, shop]
    past, y = day < 112, truth + 0.3 * rng.normal(size=len(day))
    model = BiradialRBFRegressor(effort="quick", random_state=0).fit(
        X[past], y[past], times=day[past]
    )
    assert np.sqrt(np.mean((model.predict(X[~past]) - truth[~past]) ** 2)) < 0.25


def test_every_slope_goes_on_and_a_wild_cell_gives_no_wild_prediction():
    rng = np.random.default_rng(0)
    X, slopes = rng.uniform(size=(600, 25)), rng.uniform(-1, 3, 25)
    model = BiradialRBFRegressor(effort="quick", random_state=0).fit(X, X @ slopes)
    assert_allclose(model.predict(X[:20] + 0.6), (X[:20] + 0.6) @ slopes, rtol=0.02)
    wild = np.where(np.eye(25), 1e9, X[:25])
    assert abs(model.predict(wild) - X[:25] @ slopes).max() < 3.1


def test_a_class_that_begins_in_the_latest_period_is_learned():
    rng, times = np.random.default_rng(1), np.arange(1600)
    y = np.where(
        (times > 700) & (rng.random(1600) < 0.3), 2, rng.integers(2, size=1600)
    )
    X = rng.normal(size=(1600, 3)) + 4 * np.eye(3)[y]
    model = BiradialRBFClassifier(effort="quick", random_state=0).fit(
        X[:800], y[:800], times=times[:800]
    )
    assert model.score(X[800:], y[800:]) > 0.95


def test_a_fifth_is_held_out_though_most_rows_share_the_last_time():
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = BiradialRBFRegressor(effort="quick", random_state=0).fit(
        X, X[:, 0], times=np.arange(500) > 20
    )
    assert model.recipe_["held-out rows"] == pytest.approx(100, abs=5)


def growing_stores(rng):
    """Return six years of monthly sales, whose season and growth follow a store's size."""
    months = pd.date_range("2015-01-01", periods=72, freq="MS")
    X = pd.DataFrame({"store": np.repeat(list("abcdefghijklmnop"), 72)})
    X["date"], t = np.tile(months, 16), np.tile(np.arange(72), 16)
    truth = np.geomspace(10, 5000, 16).repeat(72) * np.exp(0.01 * t)
    truth *= 1 + 0.3 * np.sin(2 * np.pi * t / 12)
    return X, truth * (1 + 0.03 * rng.normal(size=len(t))), truth, t < 60


def test_small_stores_are_forecast_as_well_as_large_ones_under_the_squared_error():
    X, y, truth, past = growing_stores(np.random.default_rng(0))
    model = BiradialRBFRegressor(random_state=0).fit(X[past], y[past])
    assert np.median(abs(model.predict(X[~past]) / truth[~past] - 1)) < 0.05
    assert model.predict(X.assign(date=pd.Timestamp("2200"))).max() < 4 * y.max()


def test_the_cap_on_a_forecast_does_not_tell_the_greatest_target():
    X, y, _, _ = growing_stores(np.random.default_rng(0))
    caps = []
    for factor in (1.0, 1.02):
        own = np.where(y == y.max(), factor * y, y)
        model = BiradialRBFRegressor(effort="quick", random_state=0).fit(X, own)
        caps.append(model._model.linear.tops)
    assert_allclose(*caps)


def test_a_trend_is_not_bent_by_what_only_the_network_can_explain():
    biases = []
    for rng in map(np.random.default_rng, range(3)):
        X, t = pd.DataFrame(rng.normal(size=(1200, 2))).add_prefix("x"), np.arange(1200)
        y = 2 * X.x0 * X.x1 + X.x0 + t / 500 + 0.1 * rng.normal(size=1200)
        X["date"] = pd.Timestamp("2020") + pd.to_timedelta(6 * t, "h")
        model = BiradialRBFRegressor(random_state=0).fit(X[:1000], y[:1000])
        biases.append(np.mean(model.predict(X[1000:]) - y[1000:]))
    assert np.abs(biases).mean() < 0.15
