"""A constrained model takes no step the wrong way, whatever the other columns hold."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as some
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier

import sktransfer as st

GRADES = pd.CategoricalDtype(["poor", "fair", "good", "best"], ordered=True)
SIGNS = {"income": -1, "debt": 1, "owner": -1, "since": 1, "grade": -1}
START = pd.Timestamp("2020-01-01")
# Each constrained column's values in order, from far below the training range to far above.
PATHS = {
    "income": np.r_[-1e300, -1e6, np.geomspace(0.01, 1e4, 60), 1e300],
    "debt": np.r_[-1e9, np.arange(-3, 40, 0.5), 1e9],
    "owner": [False, True],
    "since": START + pd.to_timedelta(np.arange(-300, 1300, 23.3), "D"),
    "grade": pd.Categorical(GRADES.categories, dtype=GRADES),
}


def loans(n_rows, seed, blank=0.1):
    """Return a table, and a target that goes against the signs in many places."""
    rng = np.random.default_rng(seed)
    days, grade = rng.integers(700, size=n_rows), rng.integers(4, size=n_rows)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(2, 1, n_rows),
            "debt": rng.integers(30, size=n_rows).astype(float),
            "owner": rng.random(n_rows) < 0.5,
            "since": START + pd.to_timedelta(days, "D"),
            "grade": pd.Categorical.from_codes(grade, dtype=GRADES),
            "town": [f"town {k}" for k in rng.integers(40, size=n_rows)],
        }
    )
    free = X["debt"] / 10 + rng.normal(size=n_rows)
    y = free * (np.sin(2 * np.log(X["income"])) + X["owner"] - (grade == 1))
    y += X["debt"] % 3 + X["debt"] / 5 + (days % 7 > 4) + np.sin(days / 60) + days / 300
    X["free"] = free
    for name in ("income", "grade", "town", "free"):
        X[name] = X[name].mask(rng.random(n_rows) < blank)
    return X, y.to_numpy()


def worst_step(model, X, sign=1):
    """Return the largest change in the output against a sign, from any of some rows."""
    output = model.decision_function if is_classifier(model) else model.predict
    worst = -np.inf
    for name, path in PATHS.items():
        rows = X.loc[X.index.repeat(len(path))].reset_index(drop=True)
        rows[name] = pd.concat([pd.Series(path)] * len(X), ignore_index=True)
        steps = np.diff(output(rows).reshape(len(X), len(path), -1), axis=1)
        worst = max(worst, (-SIGNS[name] * steps).max())
    return worst


def make(kind=st.BiradialRBFRegressor, **options):
    defaults = {"effort": "quick", "monotonic_cst": SIGNS, "random_state": 0}
    return kind(**defaults | options)


@pytest.fixture(scope="module")
def fitted():
    model = make(effort="normal").fit(*loans(1000, 0, blank=0))
    return pickle.loads(pickle.dumps(model))


@given(some.integers(0, 2**31), some.floats(allow_infinity=False))
def test_no_step_goes_the_wrong_way(fitted, seed, factor):
    X = loans(4, seed, blank=0.3)[0]
    assert worst_step(fitted, X.assign(free=X["free"].clip(-1, 1) * factor)) < 1e-10


def test_a_free_model_does_step_the_wrong_way():
    X, y = loans(600, 0)
    assert worst_step(make(monotonic_cst=None).fit(X, y), X[:20]) > 0.1


@pytest.mark.parametrize(
    "model",
    [
        make(st.BiradialRBFClassifier),
        make(loss="gamma"),
        make(loss="quantile", quantile=0.9, linear_term=False),
        make(warp_inputs=False, train_geometry=False, solver="adam"),
        make(transfer="logistic", n_units=3, solver="lbfgs", max_iter=10),
        make(transfer="tanh", n_units=2, solver="least_squares", max_iter=4),
        make(transfer=("step", "softsign"), n_units=6, solver="adam", max_iter=4),
    ],
    indirect=True,
)
def test_it_holds_with_every_solver_and_after_further_training(model):
    def batch(seed, sign):
        X, y = loans(500, seed)
        y = sign * (y - 5)
        return X, y > 0 if is_classifier(model) else np.exp(y / 4)

    probes = loans(20, 9, blank=0.3)[0]
    assert worst_step(model.fit(*batch(0, 1)), probes) < 1e-10
    model.set_params(warm_start=True).fit(*batch(1, -1))
    assert worst_step(model, probes) < 1e-10
    model.set_params(solver="auto").partial_fit(*batch(2, -1))
    assert worst_step(model, probes) < 1e-10


@pytest.mark.parametrize("transfer", ["auto", "arctan"])
def test_it_holds_in_a_stream_of_two_outputs(transfer):
    model = make(transfer=transfer)
    for seed in range(4):
        X, y = loans(400, seed)
        model.partial_fit(X, np.column_stack([y, -y]))
    assert worst_step(model, loans(20, 9)[0]) < 1e-10


def test_a_trend_past_the_range_keeps_its_sign():
    X = np.random.default_rng(0).uniform(0, 1, (800, 2))
    model = make(monotonic_cst=[1, 1]).fit(X, X[:, 0] - 0.2 * X[:, 1])
    found = model.predict([[0.5, 0.5], [1, 0.5], [2, 0.5], [0.5, 3]])
    assert found[2] - found[1] == pytest.approx(1, abs=0.2)
    assert found[3] >= found[0] - 1e-10


def test_a_true_constraint_costs_little_accuracy():
    def draw(seed):
        X = np.random.default_rng(seed).uniform(-2, 2, (2000, 3))
        rise = np.tanh(3 * X[:, 0]) * (1.5 + np.sin(2 * X[:, 2]))
        return X, rise - np.maximum(X[:, 1], 0) ** 2 + np.cos(2 * X[:, 2])

    model = make(effort="normal", monotonic_cst=[1, -1, 0]).fit(*draw(0))
    assert model.score(*draw(1)) > 0.99
    assert_array_equal(model.monotonic_cst_, [1, -1, 0])


@pytest.mark.parametrize(
    ("match", "options"),
    [
        ("cannot hold", {"transfer": "gaussian"}),
        ("cannot hold", {"transfer": "lorentzian"}),
        ("needs Adam", {"solver": "lbfgs"}),
        ("'town'", {"monotonic_cst": {"town": 1}}),
        ("'incme'", {"monotonic_cst": {"incme": 1}}),
        ("each of the 7", {"monotonic_cst": [1, 0]}),
        ("1, -1 or 0", {"monotonic_cst": {"debt": 2}}),
    ],
)
def test_what_cannot_be_held_is_refused(match, options):
    with pytest.raises(ValueError, match=match):
        make(**options).fit(*loans(200, 0))


def test_three_classes_and_a_later_change_are_refused(fitted):
    X, y = loans(200, 0)
    with pytest.raises(ValueError, match="two classes"):
        make(st.BiradialRBFClassifier).fit(X, np.digitize(y, [4, 6]))
    changed = pickle.loads(pickle.dumps(fitted)).set_params(monotonic_cst=None)
    with pytest.raises(ValueError, match="cannot change"):
        changed.partial_fit(X, y)
