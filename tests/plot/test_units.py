"""The plots draw the fitted model, in the user's names and units."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

import sktransfer as st
from sktransfer import plot
from tests.estimators.quick import each, problem, target

# As maths these would fail to parse.
COST, LABEL = r"cost $\nonsense$", r"_$\oops$"


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            COST: rng.uniform(0, 1000, 400),
            "age": rng.uniform(20, 80, 400),
            "ward": rng.choice(["a", "b"], 400),
        }
    )
    inside = X[COST].between(300, 600) & (X["age"] > 40) & (X["ward"] == "a")
    y = np.where(inside, LABEL, "rest")
    return X, y, st.RuleClassifier(max_conditions=3, random_state=0).fit(X, y)


def test_a_transfers_curve_is_its_formula():
    ax = plt.subplots()[1]
    assert plot.plot_transfer("tanh", 1, params=[2, 1], ax=ax) is ax
    x, y = ax.lines[0].get_data()
    assert_allclose(y, np.tanh(2 * x + 1), atol=1e-9)


def test_a_units_contour_is_at_its_half_height_in_raw_units():
    X = pd.DataFrame(
        np.random.default_rng(0).uniform(0, 100, (600, 2)), columns=[COST, "b"]
    )
    y = np.exp(-((X[COST] - 30) ** 2 + (X["b"] - 60) ** 2) / 15**2)
    model = st.BiradialRBFRegressor(
        "gaussian", n_units=1, warp_inputs=False, random_state=0
    )
    ax = plot.plot_units(model.fit(X, y), X, y)
    ring = ax.collections[0].get_paths()[0].vertices
    assert_allclose(np.hypot(*(ring - [30, 60]).T), 15 * np.log(2) ** 0.5, rtol=0.05)
    assert ax.get_ylabel() == "b"
    render(ax)


@each(lambda model: "Rule" not in type(model).__name__)
def test_every_network_shows_its_units_and_its_loss(model):
    X = problem(model, 400)[0]
    y = target(model, np.exp(-(X[:, 0] ** 2) - X[:, 2] ** 2) - 0.4)
    model.fit(X, y)
    ax = plot.plot_units(model, X, y)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x0", "x2")
    assert len(plot.plot_units(model, X, y, features=[2], max_units=1).lines) == 1
    ax = plot.plot_loss_curve(model, label=COST)
    assert_allclose(ax.lines[0].get_ydata(), model.loss_curve_)
    render(ax)


def test_of_a_large_networks_many_alike_units_one_is_drawn():
    X = np.random.default_rng(0).uniform(-3, 3, (400, 1))
    model = st.BiradialRBFRegressor("gaussian", random_state=0)
    curves = plot.plot_units(model.fit(X, np.sin(2 * X[:, 0])), X).lines
    correlations = np.corrcoef([curve.get_ydata() for curve in curves])
    assert len(curves) >= 3
    assert np.triu(correlations, 1).max() < 0.8


def test_history_shows_the_error_and_the_size():
    model = st.IncNetRegressor(random_state=0)
    X = problem(model)[0]
    left, right = plot.plot_history(model.partial_fit(X, X[:, 0] ** 2)).figure.axes
    assert_allclose(left.lines[0].get_ydata(), model.history_["error"])
    assert right.lines[0].get_ydata()[-1] == model.n_units_
    with pytest.raises(ValueError, match="plot_history"):
        plot.plot_loss_curve(model)


def test_a_learned_sine_is_drawn_as_a_wave_beside_the_tanh():
    X = np.linspace(-6, 6, 300)[:, None]
    model = st.TAMLPRegressor(n_units=1, random_state=0).fit(X, np.sin(X[:, 0]))
    before, after = plot.plot_activations(model, X).lines[:2]
    assert_allclose(before.get_ydata(), np.tanh(before.get_xdata()), atol=1e-9)
    assert np.count_nonzero(np.diff(np.sign(np.diff(after.get_ydata())))) >= 3


def test_wrong_arguments_are_named(table):
    X, _, model = table
    for error, match, call in [
        (TypeError, "plot_rule_boxes", lambda: plot.plot_units(model, X)),
        (TypeError, "IncNet", lambda: plot.plot_history(model)),
        (NotFittedError, "fit", lambda: plot.plot_units(st.FSMClassifier(), X)),
        (
            ValueError,
            "'ward'",
            lambda: plot.plot_units(model.estimator_, X, features=["ward", 0]),
        ),
        (ValueError, "n_features", lambda: plot.plot_transfer("tanh", 3)),
        (ValueError, "params", lambda: plot.plot_transfer("tanh", params=[1])),
    ]:
        with pytest.raises(error, match=match):
            call()


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        with pytest.raises(ImportError, match=r"\[plot\]"):
            plot.plot_transfer("biradial")
