"""The linear part against ridge regression, a GLM and the evidence written plainly."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from sktransfer import BiradialRBFClassifier, BiradialRBFRegressor
from sktransfer._models.linear.evidence import best_penalty
from sktransfer._models.linear.fitting import fit_linear
from sktransfer._models.linear.roles import Roles


def fitted(model, X, y):
    """Return the linear part alone, and its raw outputs for the rows."""
    data = model._prepare(X, y, None, reset=True).data
    part = fit_linear(
        data, Roles.of(model._schema, model._encoder.columns, model._constraints())
    )
    return part, part.predict(np.asarray(model._read(X), float))


@given(st.integers(0, 99))
def test_the_evidence_is_a_gaussian_likelihood_ratio(seed):
    rng = np.random.default_rng(seed)
    level = np.arange(40) % 6
    design, y = np.eye(6)[level], 2 * rng.normal(size=6)[level] + rng.normal(size=40)

    def log_ratio(penalty):
        covariance = 1.5 * (np.eye(40) + design @ design.T / penalty)
        return multivariate_normal(cov=covariance).logpdf(y) - multivariate_normal(
            cov=1.5 * np.eye(40)
        ).logpdf(y)

    penalty, evidence = best_penalty(design.T @ y, design.sum(axis=0), 1.5)
    assert evidence == pytest.approx(log_ratio(penalty))
    assert evidence >= max(log_ratio(penalty * 10**0.5), log_ratio(penalty / 10**0.5))


def test_with_many_rows_it_is_the_glm():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3)) * [1, 50, 0.01]
    raw = X @ [0.8, -0.01, 40] - 0.5
    labels, counts = raw > rng.logistic(size=5000), rng.poisson(np.exp(raw))
    Z = X / X.std(axis=0)
    expected = LogisticRegression().fit(Z, labels).decision_function(Z)
    assert_allclose(
        fitted(BiradialRBFClassifier(), X, labels)[1][:, 0], expected, atol=0.1
    )
    expected = PoissonRegressor(alpha=0).fit(Z, counts).predict(Z) / counts.mean()
    found = fitted(BiradialRBFRegressor(loss="poisson"), X, counts)[1][:, 0]
    assert_allclose(found, np.log(expected), atol=0.05)


def test_a_levels_effect_is_its_mean_shrunk_by_the_variances():
    rng = np.random.default_rng(0)
    level = np.arange(1200) % 300
    y = rng.normal(size=300)[level] + 2 * rng.normal(size=1200)
    X = pd.DataFrame({"level": pd.Categorical(level)})
    found = fitted(BiradialRBFRegressor(), X, y)[1][:300, 0] * y.std()
    slope = np.polyfit(np.bincount(level, y) / 4, found, 1)[0]
    assert slope == pytest.approx(1 / (1 + 2**2 / 4), abs=0.15)


def test_noise_gets_no_term_and_a_level_of_two_rows_no_effect():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {name: pd.Categorical(rng.integers(20, size=600)) for name in "ab"}
    )
    X["x"], noise = rng.normal(size=600), rng.normal(size=600)
    assert fitted(BiradialRBFRegressor(), X, noise)[1].std() < 0.1
    X.loc[:1, "a"] = np.nan
    part, _ = fitted(
        BiradialRBFRegressor(), X, X.a.cat.codes + 50.0 * X.a.isna() + noise
    )
    assert part.effects[:20].all()
    assert not part.effects[20].any()


def test_an_exact_law_in_skewed_collinear_columns_stays_exact():
    shares = np.random.default_rng(0).dirichlet([20, 0.3, 0.3, 0.2], 600)
    X, y = shares[:, :3], shares[:, 3]
    model = BiradialRBFRegressor(random_state=0).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.999
