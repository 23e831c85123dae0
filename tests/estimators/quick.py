"""Quick settings of every estimator, and a small problem for each."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier

import sktransfer as st

_QUICK = [
    st.BiradialRBFClassifier(),
    st.BiradialRBFRegressor(),
    st.IncNetClassifier(max_units=4, max_iter=2),
    st.IncNetRegressor(max_units=4, max_iter=2),
    st.TAMLPClassifier(n_units=8),
    st.TAMLPRegressor(n_units=8),
    st.FSMClassifier(max_units=4),
    st.RuleClassifier(
        st.BiradialRBFClassifier(n_units=8, solver="adam"), max_conditions=2
    ),
    st.RuleRegressor(
        st.BiradialRBFRegressor(n_units=8, solver="adam"), max_conditions=6
    ),
]


def each(keep=lambda model: True):
    """Run a test with a fresh, seeded `model` of each kind that `keep` accepts."""
    return pytest.mark.parametrize(
        "model",
        [clone(m).set_params(random_state=0) for m in _QUICK if keep(m)],
        ids=lambda model: type(model).__name__,
        indirect=True,
    )


def problem(model, n_rows=200, seed=0):
    """Return three normal features, and a target that follows the first."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 3))
    return X, target(model, X[:, 0])


def bent_problem(model):
    """Return 600 rows whose target follows the size of the first feature, as no line can."""
    X = np.random.default_rng(0).uniform(-2, 2, (600, 3))
    return X, target(model, abs(X[:, 0]) - 1)


def unseen_score(model, X, y):
    """Fit on two thirds of the rows, and score on the rest."""
    cut = 2 * len(y) // 3
    return model.fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])


def frame_problem(model, n_rows=200):
    """Return a number, a category and a flag, and a target that follows the category."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size (cm)": rng.normal(size=n_rows),
            "colour": rng.choice(["red", "green", "blue"], n_rows),
            "flag": rng.random(n_rows) < 0.5,
        }
    )
    return X, target(model, (X["colour"] == "green").to_numpy() - 0.5)


def target(model, values):
    return (values > 0).astype(int) if is_classifier(model) else values.astype(float)


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def stream_options(model):
    return {"classes": [0, 1]} if is_classifier(model) else {}


def directional_check(model, X, rng, mask=None):
    """Return a model's derivative along a random direction, by its vjp and by differences."""
    params = model.params + 0.1 * rng.normal(size=len(model.params))
    raw, vjp = model.forward(params, X, mask)
    weights, step = rng.normal(size=raw.shape), 1e-6 * rng.normal(size=len(params))
    step *= model.rates > 0
    change = (
        model.forward(params + step, X, mask)[0]
        - model.forward(params - step, X, mask)[0]
    )
    return np.dot(vjp(weights), step), (weights * change).sum() / 2
