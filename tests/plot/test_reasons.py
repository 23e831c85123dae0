"""The plots of effects, reasons and intervals show the model's values, in raw units."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import sktransfer as st
from sktransfer import plot

# As maths these would fail to parse.
COST, WARD = r"cost $\nonsense$", r"$\oops$"


def labels(ax):
    """Return the labels at the left, from the top, once the figure has been drawn."""
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    order = np.argsort(-ax.get_yticks())
    return [ax.get_yticklabels()[k].get_text().replace(r"\$", "$") for k in order]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            COST: np.where(rng.random(1500) < 0.1, np.nan, rng.uniform(0, 1000, 1500)),
            "ward": rng.choice([WARD, "b", "c"], 1500, p=[0.5, 0.3, 0.2]),
            "day": pd.date_range("2021-01-01", periods=1500),
            "idle": 0,
        }
    )
    y = 0.1 * X[COST].fillna(0) + 30 * (X["ward"] == "c") + 10 * (X["ward"] == "b")
    y += X.index / 50 + 20 * (X["day"].dt.day_of_week == 6) + rng.normal(size=1500)
    return X, y, st.BiradialRBFRegressor(effort="quick", random_state=0).fit(X, y)


def test_a_numbers_effect_is_its_partial_dependence(table):
    X, _, model = table
    ax = plot.plot_effect(model, X[:150], COST)
    (x, y), missing = ax.lines[0].get_data(), ax.lines[1].get_ydata()[0]
    for value, drawn in [(x[0], y[0]), (x[30], y[30]), (np.nan, missing)]:
        assert_allclose(drawn, model.predict(X[:150].assign(**{COST: value})).mean())
    assert labels(ax)


def test_levels_are_sorted_by_effect_with_their_shares(table):
    X, _, model = table
    ax = plot.plot_effect(model, X, "ward")
    shares = X["ward"].value_counts(normalize=True)
    assert labels(ax) == [f"{k} ({shares[k]:.1%})" for k in ("c", "b", WARD)]
    assert_allclose(np.diff(np.sort(ax.lines[0].get_xdata())), [10, 20], atol=2)


def test_a_date_is_drawn_by_the_calendar_or_by_one_part(table):
    X, _, model = table
    x, y = plot.plot_effect(model, X, "day").lines[0].get_data()
    assert (dates.num2date(x[0]).year, dates.num2date(x[-1]).year) == (2021, 2025)
    assert np.polyfit(x, y, 1)[0] == pytest.approx(1 / 50, rel=0.1)
    ax = plot.plot_effect(model, X, "day", part="weekday")
    assert labels(ax)[-1].startswith("Sunday")
    assert np.diff(ax.lines[0].get_xdata())[-1] == pytest.approx(20, abs=3)


def test_a_rows_bars_lead_from_the_baseline_to_its_prediction(table):
    X, _, model = table
    row = X[COST].argmax()
    ax = plot.plot_contributions(model, X, row, max_columns=2)
    top, *_, bottom = ax.patches
    assert_allclose(top.get_x() + top.get_width(), model.predict(X)[row])
    assert_allclose(bottom.get_x(), model.predict(X).mean(), rtol=1e-4)
    assert labels(ax)[::2] == [f"{COST} = {X[COST].max():.4g}", "2 other columns"]


def test_a_class_can_be_chosen(table):
    X, y, _ = table
    model = st.BiradialRBFClassifier(effort="quick", random_state=0)
    model.fit(X, np.where(y > 80, "high", "low"))
    ax = plot.plot_contributions(model, X, output="high")
    assert_allclose(ax.lines[1].get_xdata(), -model.decision_function(X)[0])
    curve = plot.plot_effect(model, X, 0, output="high").lines[0].get_ydata()
    assert curve[0] < 0.1 < 0.9 < curve[-1] <= 1


def test_importances_and_the_search_are_drawn_as_fitted(table):
    model = table[2]
    ax = plot.plot_importances(model)
    assert labels(ax)[::3] == [COST, "idle"]
    assert_allclose(ax.patches[0].get_width(), 100 * model.feature_importances_[0])
    drawn = plot.plot_validation_curve(model).lines[1].get_ydata()
    assert_allclose(drawn, model.search_curve_["validation_loss"])


def test_calibration_is_the_share_inside_each_interval(table):
    X, y, model = table
    curve = plot.plot_interval_calibration(model, X, y, X.index % 2).lines[0]
    low, high = model.predict_interval(X, 0.5).T
    assert_allclose(
        curve.get_xydata()[9], [50, 100 * y.between(low, high)[1::2].mean()]
    )


def test_a_unit_is_labelled_with_its_sign_and_size():
    X = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    y = -40 * np.exp(-4 * np.square(X).sum(axis=1))
    model = st.BiradialRBFRegressor("gaussian", n_units=1, random_state=0).fit(X, y)
    assert float(plot.plot_units(model, X).texts[0].get_text()) == pytest.approx(
        -40, abs=1
    )


def test_units_take_the_colour_of_the_class_that_they_favour():
    y = np.arange(300) % 3
    X = 6 * y[:, None] + np.random.default_rng(0).normal(size=(300, 1))
    model = st.BiradialRBFClassifier(
        "gaussian", n_units=3, linear_term=False, random_state=0
    )
    curves = plot.plot_units(model.fit(X, y), X).lines
    peaks = {c.get_color(): c.get_xdata()[c.get_ydata().argmax()] for c in curves}
    assert_allclose([peaks[f"C{k}"] for k in range(3)], [0, 6, 12], atol=2)


def test_wrong_arguments_are_named(table):
    X, y, model = table
    stream = st.BiradialRBFRegressor(n_units=2).partial_fit(X, y)
    for match, call in [
        ("last step", lambda: plot.plot_effect(make_pipeline(model), X, 0)),
        ("no hour", lambda: plot.plot_effect(model, X, "day", part="hour")),
        ("no value", lambda: plot.plot_effect(model, X[X[COST].isna()], COST)),
        ("output", lambda: plot.plot_contributions(model, X, output=1)),
        ("held no rows", lambda: plot.plot_validation_curve(stream)),
    ]:
        with pytest.raises((TypeError, ValueError), match=match):
            call()
