"""Huber's loss and that of several labels, against SciPy's formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import huber, log_expit
from sklearn.base import clone

import sktransfer as st
from sktransfer._training.losses import Huber, LabelsLoss

THRESHOLDS = np.array([0.3, 2.0])
QUICK = st.BiradialRBFRegressor(loss="huber", effort="quick", random_state=0)
FORMULAS = [
    (Huber(THRESHOLDS), lambda raw, y: huber(THRESHOLDS, raw - y)),
    (LabelsLoss(2), lambda raw, y: -log_expit((2 * y - 1) * raw)),
]


@pytest.mark.parametrize(("loss", "formula"), FORMULAS)
@given(seed=some.integers(0, 999), scale=some.sampled_from([0.1, 3, 200]))
def test_values_and_slopes(loss, formula, seed, scale):
    rng = np.random.default_rng(seed)
    raw, y = scale * rng.normal(size=(9, 2)), rng.integers(2, size=(9, 2))
    losses, slopes = loss(raw, y)
    assert_allclose(losses, formula(raw, y).sum(axis=1), atol=1e-7)
    differences = formula(raw + 1e-6, y) - formula(raw - 1e-6, y)
    assert_allclose(slopes, differences / 2e-6, atol=1e-5)


@pytest.mark.parametrize(("loss", "formula"), FORMULAS)
def test_the_best_shift_minimises_the_weighted_loss(loss, formula):
    rng = np.random.default_rng(0)
    raw, weights = rng.normal(size=(200, 2)), rng.random(200)
    y = 1.0 * (rng.random((200, 2)) < [0.2, 0.6])
    expected = [
        minimize_scalar(lambda s, k=k: weights @ formula(raw + s, y)[:, k]).x
        for k in range(2)
    ]
    assert_allclose(loss.best_shift(raw, y, weights), expected, atol=5e-3)


def spoilt(noise):
    """Return a bend with small noise, a tenth of it far too high, and the bend itself."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (1000, 2))
    y = abs(X[:, 0]) + noise * rng.normal(size=1000)
    return X, y + 1000 * (rng.random(1000) < 0.1), abs(X[:, 0])


@pytest.mark.parametrize("way", ["fit", "X_val", "partial_fit", "TA-MLP"])
def test_outliers_pull_only_as_far_as_the_noise_is_wide(way):
    X, y, truth = spoilt(0.03)
    model = clone(QUICK)
    if way == "partial_fit":
        for _ in range(60):
            model.partial_fit(X, y)
    elif way == "X_val":
        model.fit(X[:800], y[:800], X_val=X[800:], y_val=y[800:])
    elif way == "TA-MLP":
        model = st.TAMLPRegressor(loss="huber", n_units=6, random_state=0).fit(X, y)
    else:
        model.fit(X, y)
    assert np.median(abs(model.predict(X) - truth)) < 0.03


def test_a_new_fit_forgets_the_last_threshold():
    X, y, _ = spoilt(0.5)
    held = {"X_val": X[200:400], "y_val": y[200:400]}
    fresh, used = clone(QUICK), clone(QUICK).fit(X[:200], X[:200, 0])
    assert_array_equal(
        *(model.fit(X[:200], y[:200], **held).predict(X) for model in (fresh, used))
    )


@pytest.mark.parametrize("model", [QUICK, st.TAMLPClassifier()], indirect=True)
def test_a_survival_target_is_refused_with_the_way_round(model):
    y = np.zeros(9, [("event", bool), ("time", float)])
    with pytest.raises(ValueError, match=r'survival.*loss="poisson"'):
        model.fit(np.eye(9), y)
