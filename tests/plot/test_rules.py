"""The plots of rules show the user's names and units, and keep their text apart."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sktransfer as st
from sktransfer import plot
from sktransfer.rules import Levels, extract_rules, trace_windows
from tests.rules.sql_cases import handmade

# As maths these would fail to parse.
COST, LABEL = r"cost $\nonsense$", r"_$\oops$"


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "unused": rng.random(400),
            COST: rng.uniform(0, 1000, 400),
            "age": rng.uniform(20, 80, 400),
            "ward": rng.choice(["a", "b"], 400),
        }
    )
    inside = X[COST].between(300, 600) & (X["age"] > 40) & (X["ward"] == "a")
    y = np.where(inside, LABEL, "rest")
    return (
        X,
        y,
        st.RuleClassifier(max_conditions=3, form="sum", random_state=0).fit(X, y),
    )


def test_a_rules_box_is_where_the_class_is(table):
    X, y, model = table
    ax = plot.plot_rule_boxes(model, X, y)
    corners = ax.patches[0].get_xy()
    assert ax.get_ylabel() == "age"
    assert_allclose(corners.min(axis=0), [300, 40], rtol=0.08)
    assert corners[:, 0].max() == pytest.approx(600, rel=0.05)
    assert ax.patches[0].get_linestyle() == "--"  # It tests the ward too.
    assert len(ax.get_legend().get_texts()) == 2
    render(ax)


def test_boxes_get_no_axis_that_no_rule_uses(table):
    X = table[0]
    rules = (
        st.RuleRegressor(form="list", random_state=0)
        .fit(X, 5.0 * (X["age"] > 50))
        .rules_
    )
    ax = plot.plot_rule_boxes(rules, X)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "")
    render(ax)
    assert_allclose(
        sorted(bar.get_width() for bar in plot.plot_rules(rules).patches), [0, 5]
    )


def test_a_bar_is_a_rules_points_or_its_rate(table):
    X, y, model = table
    ax = plot.plot_rules(model, X)
    assert [bar.get_width() for bar in ax.patches] == [
        rule.value for rule in model.rules_
    ]
    assert "and ward = 'a'" in ax.get_yticklabels()[0].get_text()
    render(ax)
    rules = extract_rules(model.estimator_, X, y, 3)
    rates = [np.mean(y[rules.apply(X) == k] == LABEL) for k in range(len(rules) + 1)]
    ax = plot.plot_rules(rules, X)
    assert_allclose([bar.get_width() for bar in ax.patches], rates)
    render(ax)


@pytest.mark.parametrize("form", ["list", "sum"])
def test_long_names_and_many_levels_stay_apart_and_on_the_page(form):
    test = Levels("a long name " * 9, tuple(f"level number {k}" for k in range(300)))
    ax = plot.plot_rules(
        handmade([(test,) * (1 + k % 3) for k in range(9)], form, n_values=3)
    )
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert all(ax.figure.bbox.contains(*box.min) for box in boxes)
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


def test_the_curve_falls_until_the_rule_is_whole(table):
    ax = plot.plot_rule_sizes(table[2])
    held_out = ax.lines[1].get_ydata()
    assert (len(held_out), held_out[0]) == (4, 1)
    assert held_out[3] < 0.5 * held_out[1]
    assert ax.lines[2].get_xdata()[0] == 3


def test_windows_grow_steeper_round_by_round(table):
    X, _, model = table
    values, windows = trace_windows(model, X, "age")
    assert (values[0], values[-1]) == (X["age"].min(), X["age"].max())
    steepest = abs(np.diff(windows[:, :5])).max(axis=(1, 2))
    assert steepest[-1] > 1.5 * steepest[0]


def test_wrong_arguments_are_named(table):
    X, _, model = table
    for error, match, call in [
        (TypeError, "RuleSet", lambda: plot.plot_rules(model.estimator_, X)),
        (
            ValueError,
            "features",
            lambda: plot.plot_rule_boxes(model, X, features=["agee", 0]),
        ),
        (ValueError, "numeric", lambda: plot.plot_rule_boxes(model.rules_[:0], X)),
        (ValueError, "size_curve", lambda: plot.plot_rule_sizes(handmade([]))),
        (ValueError, "numeric", lambda: trace_windows(model, X, "ward")),
    ]:
        with pytest.raises(error, match=match):
            call()
