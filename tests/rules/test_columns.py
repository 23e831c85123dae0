"""Rules on dates, text, codes, ordered and many levels, and sparse matrices."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from sktransfer import BiradialRBFClassifier, RuleClassifier
from sktransfer.rules import extract_rules
from sktransfer.rules._thresholds import threshold_between

NETWORK = BiradialRBFClassifier(effort="quick", random_state=0)
MOMENTS = pd.Series(pd.date_range("2021-01-01", periods=1500, freq="13h"))


def one_rule(column, y):
    """Return the exact rule for a column, written so that it picks out the rows of `y`."""
    X = pd.DataFrame({"c": column})
    model = RuleClassifier(NETWORK, max_conditions=1, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    return model.rules_


@pytest.mark.parametrize(
    ("y", "text"),
    [
        (
            MOMENTS.between("2021-06-01", "2022-01-31 23:59"),
            "2021-06-01 <= c < 2022-02-01",
        ),
        (MOMENTS.dt.day_of_week.isin([1, 2, 3]), "weekday(c) is Tuesday to Thursday"),
        (MOMENTS.dt.hour.between(9, 16), "09:00 <= time(c) < 17:00"),
        (MOMENTS.dt.month == 7, "month(c) is July"),
    ],
)
def test_a_rule_on_a_date_reads_as_one(y, text):
    rules = one_rule(MOMENTS.dt.strftime("%d/%m/%Y %H:%M"), y)
    assert rules[0].premise == text
    assert json.loads(rules.to_json())["rules"][0]["conditions"][0]["start"] in text
    assert (rules.predict(MOMENTS.to_frame("c")) == y).all()


def test_free_text_is_tested_for_a_word():
    rng = np.random.default_rng(0)
    words = rng.choice(
        ["parcel", "came", "broken", "fine", "very", "late", "box"], (600, 3)
    )
    notes = [f"{' '.join(row)} {k}" for k, row in enumerate(words)]
    rules = one_rule(notes, (words == "broken").any(axis=1))
    assert rules[0].premise in ("c has the word 'broken'", "c lacks the word 'broken'")
    assert rules.predict([["BROKEN, again"], ["unbroken"]]).tolist() == [True, False]


def test_levels_past_the_hundredth_count():
    level = np.r_[np.arange(150).repeat(8), np.arange(100).repeat(8)]
    one_rule([f"s{k}" for k in level], (level >= 100) & (level % 2 == 0))


def test_an_ordered_category_is_cut_in_order():
    grades = ["poor", "fair", "unused", "good", "best", "unmatched"]
    codes = np.tile([0, 1, 3, 4, 5], 100)
    X = pd.DataFrame({"c": pd.Categorical.from_codes(codes, grades, ordered=True)})
    y = np.isin(codes, [1, 3, 5])
    for rule in RuleClassifier(NETWORK, random_state=0).fit(X, y).rules_:
        # A level that no row has is not kept.
        ranks = list(map([*grades[:2], *grades[3:]].index, rule.conditions[0].levels))
        assert ranks == list(range(ranks[0], ranks[-1] + 1))


def test_other_spellings_are_the_level_unless_training_kept_them_apart():
    levels = np.tile(["Yes", "AA", "Aa", "007", "no", "x", "z"], 30)
    rules = one_rule(levels, np.isin(levels, ["Yes", "AA", "007"]))
    found = rules.predict([[" yes"], ["AA"], ["Aa"], ["aa"], ["7"]])
    assert found.tolist() == [True, True, False, False, True]


@pytest.mark.parametrize("rare", [["a"], ["a", "b"], ["b", "d"]])
@pytest.mark.parametrize("label", [True, False])
def test_an_unseen_level_gets_the_commoner_label(rare, label):
    levels = np.tile(list("abcde"), 30)
    rules = one_rule(levels, np.isin(levels, rare) == label)
    assert rules.predict([["new"]]).tolist() == [not label]


def test_a_flag_reads_as_true_or_false_or_as_yes_or_no():
    flags = np.arange(100) % 3 == 0
    assert one_rule(flags, flags)[0].premise == "c = True"
    assert one_rule(1 * flags, flags)[0].premise == "c is yes"
    assert one_rule(1 - flags, flags)[0].premise == "c is no"


@pytest.mark.parametrize(
    "column",
    [
        np.arange(99.0),
        np.arange(99).astype(str),
        np.tile(list("abc"), 33),
        MOMENTS[:99],
    ],
)
def test_a_rule_may_test_only_whether_a_value_is_missing(column):
    y = np.random.default_rng(0).random(99) < 0.4
    one_rule(pd.Series(column).mask(y), y)


@pytest.mark.parametrize("steps", [[], [MaxAbsScaler()]])
def test_a_wide_sparse_matrix(steps):
    rng = np.random.default_rng(0)
    X = sparse.random_array((600, 400), density=0.05, rng=rng, format="csr")
    y = X[:, [321]].toarray()[:, 0] > 0
    rules = extract_rules(make_pipeline(*steps, NETWORK).fit(X, y), X, y, 2)
    assert rules[0].conditions[0].feature == "x321"
    assert (rules.predict(X) == y).all()


def test_an_unused_column_is_reported():
    X = pd.DataFrame({"id": [f"r{k}" for k in range(80)], "size": np.arange(80)})
    kinds = RuleClassifier(NETWORK).fit(X, X["size"] > 30).column_kinds_
    assert kinds["id"].startswith("ignored")
    assert kinds["size"] == "number"


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (1.9, 3.0, 2),
        (4.9, 5.0, 4.95),
        (0.1234, 0.1342, 0.13),
        (-0.2, 0.3, 0),
        (480, 620, 600),
    ],
)
def test_thresholds_are_short(low, high, expected):
    assert threshold_between(low, high) == expected


@given(
    st.integers(-9999, 9999), st.integers(0, 6), st.sampled_from([float, np.float32])
)
def test_a_threshold_parts_two_decimals_in_either_precision(whole, digits, stored):
    low, high = whole / 10**digits, (whole + 1) / 10**digits
    threshold = threshold_between(float(stored(low)), float(stored(high)))
    for kind in (float, np.float32):
        assert float(kind(low)) <= threshold < float(kind(high))


@given(
    st.lists(st.floats(-1e300, 1e300), min_size=2, max_size=2, unique=True).map(sorted)
)
def test_a_threshold_parts_any_two_values(bounds):
    assert bounds[0] <= threshold_between(*bounds) < bounds[1]
