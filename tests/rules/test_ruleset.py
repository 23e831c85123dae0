"""A rule set's figures, its text and its stored form."""

import json
import pickle
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import binomtest, ttest_1samp
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge

from sktransfer import (
    BiradialRBFClassifier,
    BiradialRBFRegressor,
    RuleClassifier,
    RuleRegressor,
)
from sktransfer.rules import Interval, Levels, RuleSet

from .sql_cases import CONDITIONS, handmade

NETWORK = BiradialRBFClassifier(effort="quick")
LEVELS = ["a", "O'Brien", "<b>"]
STORED = Path(__file__).parents[1] / "stored" / "1"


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
    model = RuleClassifier(NETWORK, max_conditions=3, random_state=0).fit(X, y)
    return model.rules_, X, y, model.estimator_.predict(X)


def test_the_printed_rules_say_what_a_missing_value_does():
    rules = handmade([(Interval("id", 60.0, missing=True), Levels("gene", ("AA",)))])
    assert str(rules[0]).startswith("if (id > 60 or missing) and gene = 'AA' then")
    X = pd.DataFrame({"id": [np.nan, 70, 50], "gene": ["AA", None, "AA"]})
    assert rules.apply(X).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    "change", [lambda r: r, lambda r: r.drop(0), lambda r: r[::-1], lambda r: r[:0]]
)
def test_support_precision_and_agreement_are_those_of_the_training_rows(fitted, change):
    rules, X, y, taught = fitted
    rules = change(rules)
    deciding = rules.apply(X)
    for k, rule in enumerate([*rules, rules.default]):
        own = y[deciding == k]
        assert rule.support == rule.rows == len(own)
        if not len(own):  # In reverse order, a rule may have lost all its rows.
            assert np.isnan(rule.precision)
            continue
        assert rule.lift == pytest.approx(
            np.mean(own == rule.label) / np.mean(y == rule.label)
        )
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
    *failures, last = (text := rules.explain(row)).splitlines()
    assert len(failures) == rules.apply(pd.DataFrame([row]))[0]
    assert " mid " in last
    for same in (pd.Series(row), pd.DataFrame([row]), [35, "<b>"]):
        assert rules.explain(same) == text
    text = handmade([(Interval("id", 60.0),)]).explain({"id": 35})
    assert text.startswith("Rule 0 needs id > 60, but id is 35.\nThe default decides")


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
    kinds = tuple({type(condition): condition for condition in CONDITIONS}.values())
    other = json.loads(handmade([kinds], "sum", "poisson").to_json())
    broken = map(json.dumps, [*damaged(document), *damaged(other)])
    for text in [
        "",
        "[]",
        "[" * 100_000,
        '{"format": "sktransfer.RuleSet", "format_version": 1}',
        *broken,
    ]:
        with pytest.raises(ValueError, match="rule set"):
            RuleSet.from_json(text)
    with pytest.raises(ValueError, match="Upgrade sktransfer"):
        RuleSet.from_json(json.dumps(document | {"format_version": 99}))


@pytest.fixture(scope="module")
def scorecard():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(10, size=(2000, 2)), columns=["late", "years"])
    chances = expit(2 * (X["late"] > 6) - 1.5 * (X["years"] > 3) - 1)
    y = np.where(rng.random(2000) < chances, "bad", "good")
    return (
        RuleClassifier(NETWORK, max_conditions=2, form="sum", random_state=0)
        .fit(X, y)
        .rules_,
        X,
        y,
    )


def test_a_scorecards_printed_points_add_up_to_the_log_odds_of_the_rarer_class(
    scorecard,
):
    rules, X, y = scorecard
    *lines, _, note = str(rules).splitlines()
    points = [float(line.split("  [")[0].split()[-1]) for line in lines]
    totals = rules.holds(X) @ points[:-1] + points[-1]
    assert "log odds of bad" in note
    assert_allclose(rules.predict_proba(X)[:, 0], expit(totals))
    assert_array_equal(rules.predict(X) == "bad", totals > 0)
    for rule, holds in zip(rules, rules.holds(X).T, strict=True):
        assert (rule.rows, rule.rate) == (
            holds.sum(),
            pytest.approx(np.mean(y[holds] == "bad")),
        )
    assert f"{expit(abs(totals[0])):.1%}" in rules.explain(X.iloc[0])
    with pytest.raises(ValueError, match="holds"):
        rules.apply(X)


@pytest.mark.parametrize("form", ["list", "sum"])
def test_a_regressor_without_a_rule_keeps_its_total(scorecard, form):
    X = scorecard[1]
    y = 30.0 * (X["late"] > 4) + 7 * (X["years"] > 2) - 100
    rules = (
        RuleRegressor(BiradialRBFRegressor(effort="quick"), form=form, random_state=0)
        .fit(X, y)
        .rules_
    )
    fewer = rules.drop(0)
    assert fewer.predict(X).mean() == pytest.approx(y.mean(), abs=0.05)
    assert fewer.to_frame()["rows"].iloc[-1] >= rules.default.rows
    assert rules.agreement > 0.95
    assert np.isnan(fewer.agreement)
    assert RuleSet.from_json(rules.to_json()) == rules
    assert "lift" not in str(rules)  # It means nothing for a negative target.
    with pytest.raises(ValueError, match="no probabilities"):
        rules.predict_proba(X)


def test_intervals_are_wilsons_and_students(scorecard):
    rules, X, y = scorecard
    for rule, holds in zip(rules, rules.holds(X).T, strict=True):
        test = binomtest(np.sum(y[holds] == "bad"), holds.sum())
        assert_allclose(rule.interval, test.proportion_ci(method="wilson"), rtol=1e-6)
        assert f"95% CI {rule.interval[0]:.1%} to" in str(rule)
    amounts = X.sum(axis=1) + np.random.default_rng(0).normal(size=len(X))
    rules = RuleRegressor(Ridge(), form="list", max_conditions=4).fit(X, amounts).rules_
    for k, rule in enumerate(rules):
        expected = ttest_1samp(amounts[rules.apply(X) == k], 0).confidence_interval()
        assert_allclose(rule.interval, expected)


def test_a_list_of_one_label_prints_its_risk_groups():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"septic": 1 * (rng.random(600) < 0.3)})
    y = np.where(rng.random(600) < 0.05 + 0.25 * X["septic"], "dies", "lives")
    rules = RuleClassifier(LogisticRegression(), random_state=0).fit(X, y).rules_
    risk = rules.predict_proba([[1]])[0, 0]
    assert str(rules[0]).startswith(f"if septic is yes then {risk:.1%} risk of dies")
    assert "agreement" not in str(rules)


@pytest.mark.parametrize("form", ["list", "sum"])
def test_stored_rules_hold_no_single_target_and_no_rare_level(form):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 6))).add_prefix("x")
    y = 1e4 + 900 * X.sum(axis=1) + 300 * rng.normal(size=500)
    X["town"] = [*rng.choice(["Ely", "Rye"], 497), "Hermitage", "Hermitage", "Lonely"]
    y[497:] += 2e4
    model = RuleRegressor(form=form, random_state=0).fit(X, y)
    numbers = []
    json.loads(model.rules_.to_json(), parse_float=lambda s: numbers.append(float(s)))
    assert abs(np.array(numbers)[:, None] - y.to_numpy()).min() > 1e-4
    assert min(tally.rows for tally in model.rules_._content.tallies) >= 3
    assert not re.search(b"Hermitage|Lonely", pickle.dumps(model))


def test_rules_of_format_1_print_their_weights_and_can_be_stored_again():
    old = json.loads((STORED / "rules.json").read_text())
    rules = RuleSet.from_json(json.dumps(old))
    assert str(rules[0]).startswith(
        "if (-1 < size <= 1 or missing) and (kind != 'a' or missing) then 0  [weight 69,"
    )
    assert (rules.agreement, rules[0].rows) == (1, None)
    # That release matched levels only as they were spelled.
    assert rules.predict([[0, "a"], [0, "A"]]).tolist() == [1, 0]
    assert RuleSet.from_json(rules.to_json()) == rules


def test_a_classifier_of_format_1_clones_and_tells_its_columns():
    model = pickle.loads((STORED / "RuleClassifier.pkl").read_bytes())
    assert clone(model).form == "list"
    assert model.column_kinds_["size"] == "number"
