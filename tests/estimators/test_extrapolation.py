"""Predictions beyond the range of the training rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor
from sktransfer._training.extrapolation import is_clock

from sktransfer import BiradialRBFRegressor, TAMLPRegressor
from sktransfer._tables.fields import Number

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
    rng, hours = np.random.default_rng(0), np.arange(24 * 120)
    past = hours < 24 * 100
    # Hot days come before the growth, and then not again until the future.
    heat = rng.random(len(hours)) * np.where(past & (hours > 24 * 40), 0.2, 1)
    level = np.where(hours < 24 * 50, 20, 60) * np.exp(1.5 * heat)
    y = rng.poisson(level * (1.1 + np.sin(hours * np.pi / 12)))
    X, model = np.c_[hours, hours % 24, heat], BiradialRBFRegressor(random_state=0)
    # With negative values the target is no amount, and the effects add.
    multiplied, added = (
        model.fit(X[past], own[past]).score(X[~past], own[~past]) for own in (y, y - 50)
    )
    assert multiplied > added + 0.1


def test_only_a_column_that_ticks_evenly_is_a_clock():
    rng = np.random.default_rng(0)
    working_hours = np.flatnonzero(np.arange(5000) % 24 < 9) / 24
    assert is_clock(Number(0), working_hours)
    assert not is_clock(Number(0), rng.random(5000))
    assert not is_clock(Number(0), rng.exponential(40, 5000).round())
