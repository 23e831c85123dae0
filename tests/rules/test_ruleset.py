"""A rule set means the same in Python, JSON, SQL and print."""

import json
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sktransfer import RuleClassifier
from sktransfer.rules import Interval, Levels, RuleSet
from sktransfer.rules._format import Content

NUMBERS = ["sepal length (cm)", 'it\'s "x"']
TEXT = "größe; DROP TABLE t --"
LEVELS = ["a", "O'Brien", "<b>", "1st, 2nd", "back\\slash"]
BOUNDS = [-1e-7, 0.0, 0.1, 0.3, 1e22]


@st.composite
def premises(draw):
    conditions = []
    for name in draw(
        st.sets(st.sampled_from([*NUMBERS, TEXT]), min_size=1).map(sorted)
    ):
        missing = draw(st.booleans())
        if name == TEXT:
            levels = draw(st.lists(st.sampled_from(LEVELS), min_size=1, unique=True))
            conditions.append(Levels(name, tuple(levels), missing))
        else:
            bounds = sorted(draw(st.sampled_from(BOUNDS)) for _ in range(2))
            low, high = (bound if draw(st.booleans()) else None for bound in bounds)
            conditions.append(Interval(name, low, high, missing))
    return tuple(conditions)


def every_kind_of_row():
    numbers = [*BOUNDS, *np.nextafter(BOUNDS, np.inf), 0.1 + 0.2, -5, np.nan]
    levels = [*LEVELS, " a ", "", "A", "unseen", None]
    rows = [(a, b, level) for a in numbers for b in numbers for level in levels]
    return pd.DataFrame(rows, columns=[*NUMBERS, TEXT])


def run_sql(expression, X):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("t", database)
        return [row[0] for row in database.execute(f"SELECT {expression} FROM t")]


@settings(max_examples=60)
@given(st.lists(premises(), max_size=4))
def test_predict_json_and_sql_agree_on_every_row(rules):
    X, classes = every_kind_of_row(), [f"class '{k}'" for k in range(5)]
    labels, tallies = list(range(len(rules) + 1)), [("0" * len(rules), 0, 0, 1.0)]
    ruleset = RuleSet(
        Content(list(X), True, classes, rules, labels, tallies, [1.0] * 5, 1.0)
    )
    copy = RuleSet.from_json(ruleset.to_json())
    assert copy == ruleset
    assert (
        copy.predict(X).tolist()
        == ruleset.predict(X).tolist()
        == run_sql(ruleset.to_sql(), X)
    )


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"<age>": rng.integers(20, 80, 900), "ward": rng.choice(LEVELS[:3], 900)}
    )
    X = X.mask(rng.random(X.shape) < 0.1)
    y = np.where(
        ~(X["<age>"] <= 60), "<high>", np.where(X["ward"] == "<b>", "mid", "low")
    )
    y[::20] = "low"
    model = RuleClassifier(max_conditions=2, random_state=0).fit(X, y)
    return model.rules_, X, y, model.estimator_.predict(X)


def test_the_printed_rules_say_what_a_missing_value_does(fitted):
    rules, X, *_ = fitted
    assert str(rules[0]).startswith("if (<age> > 60 or missing) then <high>")
    assert run_sql(rules.to_sql(), X) == rules.predict(X).tolist()


@pytest.mark.parametrize(
    "change", [lambda r: r, lambda r: r.drop(0), lambda r: r[::-1], lambda r: r[:0]]
)
def test_support_precision_and_agreement_are_those_of_the_training_rows(fitted, change):
    rules, X, y, taught = fitted
    rules = change(rules)
    deciding = rules.apply(X)
    for k, rule in enumerate([*rules, rules.default]):
        own = y[deciding == k]
        assert rule.support == len(own)
        assert rule.precision == pytest.approx(np.mean(own == rule.label))
        shares = [np.mean(own == label) for label in rules.classes]
        assert_allclose(rules.predict_proba(X[deciding == k])[0], shares, atol=0.01)
    assert rules.agreement == pytest.approx(np.mean(rules.predict(X) == taught))
    assert rules.to_frame()["support"].sum() == len(X)


def test_columns_are_found_by_name(fitted):
    rules, X, *_ = fitted
    assert_array_equal(rules.predict(X.assign(other=1).iloc[:, ::-1]), rules.predict(X))
    with pytest.raises(ValueError, match="<age>"):
        rules.predict(X[["ward"]])
    with pytest.raises(IndexError, match="no rule 2"):
        rules.drop(2)


def test_explain_names_what_failed_and_what_decided(fitted):
    rules, row = fitted[0], {"<age>": 35, "ward": "<b>"}
    text = rules.explain(row)
    assert text.startswith("Rule 0 needs (<age> > 60 or missing), but <age> is 35.")
    assert " mid " in text.splitlines()[-1]
    for same in (pd.Series(row), pd.DataFrame([row]), [35, "<b>"]):
        assert rules.explain(same) == text


def test_html_keeps_users_text_as_text(fitted):
    page = ElementTree.fromstring(f"<div>{fitted[0]._repr_html_()}</div>")
    assert {node.tag for node in page.iter()} == {"div", "table", "tr", "th", "td", "p"}
    assert "<high>" in page.itertext()


def damaged(node):
    """Yield copies of a document with one part removed, or made an empty object."""
    for key in node if isinstance(node, dict) else range(min(len(node), 4)):
        copy = node.copy()
        copy[key] = {}
        yield copy
        if isinstance(node, dict):
            yield {name: value for name, value in node.items() if name != key}
        for part in damaged(node[key]) if isinstance(node[key], dict | list) else ():
            copy = node.copy()
            copy[key] = part
            yield copy


def test_malformed_json_gets_a_clear_error(fitted):
    document = json.loads(fitted[0].to_json())
    for text in ["", "[]", "[" * 100_000, *map(json.dumps, damaged(document))]:
        with pytest.raises(ValueError, match="rule set"):
            RuleSet.from_json(text)
    with pytest.raises(ValueError, match="Upgrade sktransfer"):
        RuleSet.from_json(json.dumps(document | {"format_version": 2}))
