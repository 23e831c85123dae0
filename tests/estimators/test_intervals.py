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


def plants(n_rows, seed):
    """Return output by plant and load. Every tenth plant is six times as noisy."""
    rng = np.random.default_rng(seed)
    plant, load = rng.integers(60, size=n_rows), rng.uniform(0, 10, n_rows)
    X = pd.DataFrame({"plant": [f"p{k}" for k in plant], "load": load})
    is_noisy = plant % 10 == 3
    noise = np.where(is_noisy, 1.8, 0.3) * rng.normal(size=n_rows)
    return X, 4 * np.sin(plant) + 6 * np.sqrt(load) + noise, is_noisy


@pytest.fixture(scope="module")
def of_plants():
    return quick().fit(*plants(5000, 0)[:2])


def test_each_level_has_its_own_noise(of_plants):
    X, y, is_noisy = plants(6000, 1)
    inside = covered(of_plants, X, y)
    assert inside[is_noisy].mean() > 0.8
    assert 0.85 < inside[~is_noisy].mean() < 0.95


@pytest.mark.parametrize(
    "change", [{"plant": "new"}, {"load": np.nan}, {"plant": None, "load": np.nan}]
)
def test_a_band_widens_by_what_a_row_does_not_tell(of_plants, change):
    X, y, _ = plants(2000, 1)
    assert covered(of_plants, X.assign(**change), y, 0.9).mean() > 0.84
    assert covered(of_plants, X.assign(**change), y, 0.5).mean() < 0.65


def test_a_cell_that_its_twin_can_fill_widens_a_band_little_unless_both_are_missing():
    rng = np.random.default_rng(0)
    size = rng.normal(size=4000)
    X = size[:, None] + 0.1 * rng.normal(size=(4000, 2))
    y = 5 * size + rng.normal(size=4000)
    model = quick().fit(X[:2000], y[:2000])
    one, both = X[2000:] * [1, np.nan], X[2000:] * np.nan
    assert 0.85 < covered(model, one, y[2000:]).mean() < 0.98
    assert 0.85 < covered(model, both, y[2000:]).mean() < 0.95


@pytest.mark.parametrize("sign", [1, -1])
def test_a_missing_cell_that_sets_the_noise_gets_the_band_of_all_its_values(sign):
    X, y = skewed(6000, 0)
    X[:, 1] *= sign
    model = quick().fit(X[:4000], y[:4000])
    assert covered(model, X[4000:] * [1, np.nan, 1], y[4000:]).mean() > 0.85


def test_cells_that_are_often_missing_are_not_counted_twice():
    def gappy(seed):
        X, y, _ = plants(4000, seed)
        return X.assign(load=X["load"].mask(X.index % 3 == 0)), y

    inside = covered(quick().fit(*gappy(0)), *gappy(1))
    assert 0.85 < inside[::3].mean() < 0.96


def test_a_band_widens_past_the_range(of_plants):
    rows = pd.DataFrame({"plant": "p0", "load": [10.0, 12, 20, 40]})
    low, high = of_plants.predict_interval(rows).T
    assert (np.diff(high - low) > 0).all()
    truth = 6 * np.sqrt(rows["load"])
    assert ((low < truth) & (truth < high)).all()


@pytest.mark.parametrize("with_times", [True, False])
def test_a_forecast_of_random_walks_widens_with_the_horizon(with_times):
    rng, weeks = np.random.default_rng(0), pd.date_range("2019", periods=250, freq="W")
    y = (rng.normal(size=(250, 30)).cumsum(axis=0) + rng.normal(size=(250, 30))).ravel()
    X = pd.DataFrame(
        {"week": weeks.repeat(30), "pond": [f"p{k}" for k in range(30)] * 250}
    )
    model = quick().fit(
        X[:6000], y[:6000], times=X["week"][:6000] if with_times else None
    )
    inside = covered(model, X[6000:], y[6000:])
    assert min(inside[:750].mean(), inside[750:].mean()) > 0.8
    widths = np.diff(model.predict_interval(X[6000:]))
    assert widths[-300:].mean() > 1.1 * widths[:300].mean()


def test_a_clean_trend_is_forecast_inside_a_narrow_band():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=660)})
    y = 500 - 0.4 * np.arange(660) + 5 * np.random.default_rng(0).normal(size=660)
    model = quick().fit(X[:600], y[:600], times=X["day"][:600])
    assert covered(model, X[600:], model.predict(X[600:]), 0.5).all()
    assert covered(model, X[600:], y[600:]).mean() > 0.8
    assert np.diff(model.predict_interval(X[600:])).mean() < 1.5 * 5 * 3.29


def test_a_band_widens_faster_past_the_horizon_that_was_tested():
    days = np.arange(1500)[:, None]
    y = 100 + np.random.default_rng(0).normal(size=1500).cumsum()
    model = quick().fit(days[:1000], y[:1000], times=days[:1000, 0])
    tested, far = np.diff(model.predict_interval([[1200], [1800]]))[:, 0]
    # At four times the horizon a random walk's band would be twice as wide.
    assert far > 3 * tested


def test_a_forecast_keeps_the_skew_of_its_errors():
    X, rng = draw(5000, 0)[0], np.random.default_rng(1)
    y = np.exp(X[:, 0]) * rng.exponential(size=5000)
    model = quick(loss="gamma").fit(X[:3000], y[:3000], times=np.arange(3000))
    below = y[3000:, None] < model.predict_quantiles(X[3000:], [0.05, 0.5, 0.95])
    assert_allclose(below.mean(axis=0), [0.05, 0.5, 0.95], atol=0.05)


def test_an_exposure_sets_the_band_of_a_count():
    def claims(seed):
        rng = np.random.default_rng(seed)
        X, years = rng.normal(size=(4000, 2)), np.geomspace(1, 1000, 4000)
        return X, rng.poisson(2 * years * np.exp(0.3 * X[:, 0])), np.log(years)

    X, y, offset = claims(0)
    model, (X, y, offset) = quick(loss="poisson").fit(X, y, offset=offset), claims(1)
    low, high = model.predict_interval(X, offset=offset).T
    inside = ((low <= y) & (y <= high)).reshape(4, -1).mean(axis=1)
    assert_allclose(inside, 0.9, atol=0.06)


def test_a_share_of_zeros_that_varies_gets_its_zeros_and_its_tail():
    def bills(seed):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(5000, 2))
        return X, (rng.random(5000) < X[:, 0] ** 3) * rng.lognormal(5, 0.3, 5000)

    model, (X, y) = quick().fit(*bills(0)), bills(1)
    medians = model.predict_quantiles(X, [0.5])[:, 0]
    assert_array_equal(medians[X[:, 0] < 0.65], 0)
    assert (medians[X[:, 0] > 0.92] > 100).mean() > 0.9
    assert covered(model, X, y)[X[:, 0] > 0.8].mean() > 0.85


def test_a_fit_that_holds_no_rows_out_has_the_band_of_its_linear_part():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(8000, 8))
    y = X.sum(axis=1) + rng.normal(size=8000)
    model = quick(alpha=1.0, max_iter=3).fit(X[:5000], y[:5000])
    assert 0.86 < covered(model, X[5000:], y[5000:]).mean() < 0.95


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
