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


def test_an_additive_models_terms_are_drawn_exactly(table):
    X, y = table[0][[COST, "ward"]], table[1] > 80
    model = st.BiradialRBFClassifier(
        effort="quick", interaction_cst="no_interactions", random_state=0
    ).fit(X, y)
    ax = plot.plot_effect(model, X, COST)
    costs, terms = ax.lines[0].get_data()
    assert len(costs) > 800
    assert not ax.collections
    levels = plot.plot_effect(model, X, "ward")
    wards = [label.rsplit(" ", 1)[0] for label in labels(levels)]
    for ward, term in zip(
        wards, np.sort(levels.lines[0].get_xdata())[::-1], strict=True
    ):
        expected = model.decision_function(pd.DataFrame({COST: costs, "ward": ward}))
        assert_allclose(
            model.decision_function(X).mean() + terms + term, expected, atol=1e-6
        )
    assert model.strongest_pairs(X)[0][2] < 1e-6


def test_the_strongest_pair_is_found_and_drawn():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (2000, 3)), columns=["a", "b", COST])
    X["ward"] = rng.choice([WARD, "b"], 2000)
    joint = 30 * X[COST] * np.where(X["ward"] == "b", 1, -1)
    model = st.BiradialRBFRegressor(effort="quick", random_state=0)
    model.fit(X, 90 * X["a"] + 9 * X["a"] * X["b"] + joint + rng.normal(size=2000))
    first, second, third = model.strongest_pairs(X, 3)
    assert [set(first[:2]), set(second[:2])] == [{COST, "ward"}, {"a", "b"}]
    assert_allclose([first[2], second[2], third[2]], [joint.std(), 3, 0], atol=1.3)
    assert labels(plot.plot_pair(model, X))
    ax = plot.plot_pair(model, X[:100], [COST, "ward"])
    assert labels(ax) == ["b", WARD]
    corner = X[:100].assign(**{COST: X[COST][:100].min(), "ward": "b"})
    assert_allclose(ax.collections[0].get_array()[1, 0], model.predict(corner).mean())


def test_a_label_among_several_and_an_offset_are_drawn(table):
    X, y, _ = table
    model = st.BiradialRBFClassifier(effort="quick", random_state=0)
    model.fit(X, np.c_[y > 50, y > 90], offset=(offset := np.linspace(0, 1, len(X))))
    ax = plot.plot_contributions(model, X, 700, offset=offset, output=0)
    expected = model.decision_function(X, offset=offset)[700, 0]
    assert_allclose(ax.lines[1].get_xdata(), expected)
    x, curve = plot.plot_effect(model, X[:99], COST, output=0).lines[0].get_data()
    expected = model.predict_proba(X[:99].assign(**{COST: x[-1]}))[:, 0].mean()
    assert_allclose(curve[-1], expected)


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
        ("two columns", lambda: plot.plot_pair(model, X, "ward")),
        ("output", lambda: plot.plot_contributions(model, X, output=1)),
        ("held no rows", lambda: plot.plot_validation_curve(stream)),
    ]:
        with pytest.raises((TypeError, ValueError), match=match):
            call()
