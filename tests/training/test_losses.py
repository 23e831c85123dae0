"""The losses of a mean e^raw are scikit-learn's deviances, and their totals balance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from numpy.testing import assert_allclose
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

import sktransfer as st
from sktransfer._training.losses import Tweedie

POWERS = some.sampled_from([1, 1.0001, 1.01, 1.3, 1.5, 1.99, 1.9999, 2])


@given(POWERS, some.floats(-6, 6), some.just(0) | some.floats(1e-3, 1e3))
def test_the_loss_is_half_the_deviance_and_has_its_slope(power, raw, y):
    y = y or float(power == 2)
    around = raw + np.array([[0], [1e-3], [-1e-3]])
    halves = [mean_tweedie_deviance([y], np.exp(v), power=power) / 2 for v in around]
    losses, slopes = Tweedie(power)(around, np.full(3, y))
    assert_allclose(losses, halves, rtol=1e-6, atol=1e-7)
    assert_allclose(slopes[0], (halves[1] - halves[2]) / 2e-3, rtol=1e-5, atol=1e-4)


def policies(loss, seed):
    """Return rows, a rate per unit of exposure, the exposure, and the true mean rate."""
    rng = np.random.default_rng(seed)
    X, exposure = rng.normal(size=(3000, 3)), rng.uniform(0.2, 1, 3000)
    mean = np.exp(0.5 * X[:, 0] + 0.8 * abs(X[:, 1]))
    counts = rng.poisson(0.5 * mean * exposure)
    totals = {
        "poisson": 2 * counts,
        "tweedie": rng.gamma(2 * counts, 1),
        "gamma": rng.gamma(3 * exposure, mean / 3),
    }
    return X, 1e4 * totals[loss] / exposure, exposure, 1e4 * mean


@pytest.mark.parametrize(
    ("model", "power"),
    [
        (st.BiradialRBFRegressor(effort="quick", loss="poisson"), 1),
        (st.BiradialRBFRegressor(effort="quick", loss="gamma"), 2),
        (st.BiradialRBFRegressor(effort="quick", loss="tweedie", power=1.2), 1.2),
        (st.TAMLPRegressor(n_units=6, max_iter=15, loss="tweedie"), 1.5),
    ],
    indirect=["model"],
)
def test_totals_balance_and_a_bend_is_learned(model, power):
    X, y, exposure, _ = policies(model.loss, 0)
    model.set_params(random_state=0).fit(X, y, exposure)
    assert np.dot(model.predict(X), exposure) == pytest.approx(y @ exposure, rel=1e-4)
    linear = TweedieRegressor(power=power, alpha=0).fit(X, y / 1e4, exposure)
    new, *_, truth = policies(model.loss, 1)
    ours, straight = (
        mean_tweedie_deviance(truth, predicted, power=power)
        for predicted in (model.predict(new), 1e4 * linear.predict(new))
    )
    assert ours < 0.2 * straight


@pytest.mark.parametrize(
    ("match", "options", "y"),
    [
        ("above 0", {"loss": "gamma"}, [0, 1]),
        ("above 0", {"loss": "tweedie", "power": 2}, [0, 1]),
        ("negative", {"loss": "tweedie"}, [-1, 1]),
        ("power", {"loss": "tweedie", "power": 3}, [1, 2]),
    ],
)
def test_a_target_or_a_power_out_of_range_is_refused(match, options, y):
    with pytest.raises(ValueError, match=match):
        st.BiradialRBFRegressor(**options).fit([[0], [1]], y)


def test_a_far_quantile_finds_where_the_noise_grows_among_many_columns():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(5000, 30))
    y = (0.3 + 2 * (X[:, 7] > 0)) * rng.normal(size=5000)
    model = st.BiradialRBFRegressor(loss="quantile", quantile=0.99, random_state=0)
    bounds = model.fit(X[:1500], y[:1500]).predict(X[1500:])
    is_noisy = X[1500:, 7] > 0
    assert bounds[is_noisy].mean() > 2.5 * bounds[~is_noisy].mean()
    assert 0.003 < np.mean(y[1500:] > bounds) < 0.025
