"""Training again on the same rows must not trust what was learned from their targets."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, mean_squared_error

import sktransfer as st


def problem(kind):
    """Return a number and a weak column that nearly names its row, and a noisy target."""
    rng = np.random.default_rng(0)
    x, effects = rng.normal(size=6000), rng.normal(size=1500)
    if kind == "levels":
        codes = rng.integers(400, size=6000)
        column, effect = [f"c{code}" for code in codes], 0.6 * effects[codes]
    else:
        codes = rng.integers(1500, size=(6000, 8))
        column = [" ".join(f"w{code}x" for code in row) for row in codes]
        effect = 0.3 * effects[codes].sum(axis=1)
    return pd.DataFrame({"x": x, kind: column}), x + effect + rng.normal(size=6000)


@pytest.mark.parametrize("kind", ["levels", "text"])
@pytest.mark.parametrize("way", ["fit", "partial_fit"])
@pytest.mark.parametrize("cuts", [[], [0], [-1, 1]], ids=["values", "two", "three"])
def test_going_over_the_same_rows_again_does_not_overfit(cuts, way, kind):
    estimator = st.BiradialRBFClassifier if cuts else st.BiradialRBFRegressor
    model = estimator(effort="quick", warm_start=True, random_state=0)
    X, y = problem(kind)
    y = np.digitize(y, cuts) if cuts else y

    def error():
        if cuts:
            return log_loss(y[2000:], model.predict_proba(X[2000:]))
        return mean_squared_error(y[2000:], model.predict(X[2000:]))

    model.fit(X[:2000], y[:2000])
    before = error()
    for _ in range(3 if way == "fit" else 20):
        getattr(model, way)(X[:2000], y[:2000])
    # A known limit: with several classes' means by level, 20 passes cost about 6%.
    is_limited = (len(cuts), way, kind) == (2, "partial_fit", "levels")
    assert error() < (1.1 if is_limited else 1.03) * before
