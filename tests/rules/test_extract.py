"""Extraction: known answers, noise, weights, losses, pipelines and constraints."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from sktransfer import (
    BiradialRBFClassifier,
    BiradialRBFRegressor,
    RuleClassifier,
    RuleRegressor,
)
from sktransfer.rules import Interval, Levels, extract_rules
from tests.callbacks import Listener

NETWORK = BiradialRBFClassifier(effort="quick", random_state=0)
REGRESSOR = BiradialRBFRegressor(effort="quick", random_state=0)
both_forms = pytest.mark.parametrize("form", ["list", "sum"])


def test_iris_takes_three_conditions():
    X, y = load_iris(return_X_y=True)
    models = (RuleClassifier(max_conditions=3, random_state=seed) for seed in range(2))
    scores = [model.fit(X, y).score(X, y) for model in models]
    assert min(scores) >= 0.98


@pytest.mark.parametrize("seed", range(3))
def test_monk_1_is_found_exactly_from_a_part_of_its_rows(seed):
    grid = itertools.product("abc", "abc", "ab", "abc", "abcd", "ab")
    X = pd.DataFrame(grid, columns=[f"a{k}" for k in range(1, 7)])
    y = (X.a1 == X.a2) | (X.a5 == "a")
    rows = np.random.default_rng(seed).permutation(432)[:200]
    model = RuleClassifier(random_state=seed).fit(X.iloc[rows], y[rows])
    assert model.score(X, y) == 1
    assert model.rules_.n_conditions == 7


def test_a_rare_exception_is_found():
    X = np.random.default_rng(0).integers(10, size=(4000, 4))
    y = (X[:, 0] > 4) | ((X[:, 1] == 3) & (X[:, 2] == 9))
    model = RuleClassifier(NETWORK, max_conditions=6, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert model.rules_.n_conditions == 3


def test_auto_keeps_few_conditions_on_noisy_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    y = (X[:, 2] > 0) ^ (rng.random(600) < 0.2)
    assert RuleClassifier(NETWORK, random_state=0).fit(X, y).rules_.n_conditions == 1


def patients(seed, effect):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(240, 4))).add_prefix("lab")
    X["diabetic"] = 1 * (rng.random(240) < 0.4)
    return X, rng.random(240) < 0.12 + effect * X["diabetic"]


def test_among_few_patients_a_risk_factor_is_found_and_noise_seldom_is():
    model = RuleClassifier(random_state=0)
    for seed in range(3):
        assert "diabetic" in str(model.fit(*patients(seed, 0.25)).rules_)
    texts = [str(model.fit(*patients(seed, 0)).rules_) for seed in range(5)]
    assert sum("No rule was found" in t and "agreement" not in t for t in texts) >= 4


def test_a_sum_states_a_large_effect_once_and_a_curve_as_bands():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"icu": rng.random(900) < 0.2, "age": rng.uniform(20, 90, 900)})
    y = 5e4 * X["icu"] + (X["age"] - 50) ** 2 + 20 * rng.normal(size=900)
    rules = RuleRegressor(REGRESSOR, max_conditions=8, random_state=0).fit(X, y).rules_
    first, *bands = (condition for rule in rules for condition in rule.conditions)
    assert first.feature == "icu"
    assert [band.feature for band in bands] == ["age"] * 7
    assert all(a.high <= b.low for a, b in itertools.pairwise(bands))


def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "opened": pd.date_range("2020-01-01", periods=600),
            "income": 1000.0 * rng.integers(10, 90, 600),
            "grade": rng.choice([1, 2, 3, 4], 600),
        }
    )
    y = np.where((X["income"] > 40_000) & X["grade"].isin([1, 3]), "approve", "refer")
    return X.assign(outcome=y), y


def test_rules_see_through_a_search_and_a_pipeline_to_the_raw_columns():
    X, y = loans()
    numbers = make_pipeline(
        SimpleImputer(), FunctionTransformer(np.log), StandardScaler()
    )
    columns = make_column_transformer(
        (numbers, ["income"]), (OneHotEncoder(), ["grade"])
    )
    grid = {"biradialrbfclassifier__transfer": ["logistic"]}
    search = GridSearchCV(make_pipeline(columns, NETWORK), grid, cv=2).fit(X, y)
    before = pickle.dumps(search.best_estimator_[-1])
    rules = extract_rules(search, X, y, max_conditions=2)
    assert pickle.dumps(search.best_estimator_[-1]) == before
    assert_array_equal(rules.predict(X), y)
    # Not the column that gives the answer away, which the pipeline drops.
    conditions = {c.feature: c for rule in rules for c in rule.conditions}
    assert conditions.keys() == {"income", "grade"}
    assert isinstance(conditions["grade"], Levels)
    assert conditions["income"] in (
        Interval("income", 40_000),
        Interval("income", None, 40_000),
    )


def test_after_a_step_that_mixes_columns_rules_still_read_the_raw_table():
    X, y = load_iris(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(StandardScaler(), PCA(2), clone(NETWORK)).fit(X, y)
    rules = extract_rules(pipeline, X, y, max_conditions=2)
    assert rules.feature_names == list(X)
    assert np.mean(rules.predict(X) == y) > 0.93


def test_an_unfitted_model_and_one_without_probabilities_are_refused():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="predict_proba"):
        extract_rules(make_pipeline(SVC()).fit(X, y), X, y)
    with pytest.raises(NotFittedError):
        extract_rules(BiradialRBFClassifier(), X, y)


@both_forms
def test_rules_rank_a_risk_that_never_changes_the_label(form):
    rng = np.random.default_rng(1)
    X = rng.random((8000, 3))
    risk = 0.01 + 0.2 * (X[:, 1] > 0.8)
    y = np.where(rng.random(8000) < risk, "bad", "good")
    model = LogisticRegression().fit(X[:4000], y[:4000])
    rules = extract_rules(model, X[:4000], y[:4000], form=form)
    assert set(rules.predict(X)) == {"good"}
    found = rules.predict_proba(X)[:, 0]
    is_bad = y[4000:] == "bad"
    best = roc_auc_score(is_bad, risk[4000:])
    assert roc_auc_score(is_bad, found[4000:]) > best - 0.02
    assert found[:4000].sum() == pytest.approx(np.sum(y[:4000] == "bad"), rel=0.002)
    assert rules[0].rated == "bad"


@both_forms
@pytest.mark.parametrize("max_conditions", ["auto", 10])
def test_a_category_of_noise_gets_no_rule(form, max_conditions):
    rng = np.random.default_rng(2)
    X = pd.DataFrame(
        {"debt": rng.normal(size=1500), "state": rng.integers(50, size=1500)}
    ).astype({"state": "category"})
    y = rng.random(1500) < expit(X["debt"] - 1)
    model = RuleClassifier(
        NETWORK, max_conditions=max_conditions, form=form, random_state=0
    )
    assert model.fit(X, y).feature_importances_.tolist() == [1, 0]


def test_a_sum_recovers_the_points_of_a_scorecard():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(10, size=(3000, 4)), columns=list("abcd"))
    y = 5 + 3 * (X.a > 6) - 2 * (X.b <= 2) + 4 * ((X.c > 4) & (X.d > 4))
    noisy = y + rng.normal(size=3000)
    rules = RuleRegressor(REGRESSOR, random_state=0).fit(X, noisy).rules_
    assert rules.n_conditions == 4
    assert_allclose(sorted(abs(rule.value) for rule in rules), [2, 3, 4], atol=0.15)
    assert_allclose(rules.predict(X), y, atol=0.2)


def test_the_networks_boxes_give_rules_that_no_single_cut_leads_to():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 8))
    y = (X[:, 2] > 0) ^ (X[:, 5] > 0)
    model = RuleClassifier(NETWORK, max_conditions=4, random_state=0).fit(
        X[:2000], y[:2000]
    )
    assert model.score(X[2000:], y[2000:]) > 0.98


@both_forms
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "tweedie", "gamma"])
def test_totals_are_right_and_amounts_are_not_negative(form, loss):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(800, 3)), rng.uniform(0.2, 2, 800)
    y = rng.exponential(1000, 800) * np.exp(X[:, 0])
    y *= 1 if loss == "gamma" else (X[:, 1] > 0) & (X[:, 2] > -0.5)
    model = RuleRegressor(
        REGRESSOR, max_conditions=8, form=form, loss=loss, random_state=0
    )
    found = model.fit(X, y, sample_weight=weights).predict(X)
    assert np.dot(found, weights) == pytest.approx(np.dot(y, weights), rel=0.002)
    assert model.predict(3 * X).min() >= 0
    assert np.corrcoef(found, y)[0, 1] > 0.4


@both_forms
def test_a_quantile_has_its_share_of_new_rows_below_it(form):
    rng = np.random.default_rng(0)
    X = rng.random((6000, 2))
    is_wide = X[:, 0] > 0.5
    y = rng.normal(size=6000) * (1 + 4 * is_wide)
    model = HistGradientBoostingRegressor(
        loss="quantile", quantile=0.9, max_iter=30, max_depth=2
    )
    rules = extract_rules(model.fit(X[:2000], y[:2000]), X[:2000], y[:2000], form=form)
    below = (y < rules.predict(X))[2000:]
    assert_allclose(
        [below[is_wide[2000:]].mean(), below[~is_wide[2000:]].mean()], 0.9, atol=0.035
    )


@both_forms
def test_several_outputs_share_the_rules(form):
    X = np.random.default_rng(0).integers(6, size=(400, 3))
    y = np.column_stack([1e6 * (X[:, 0] > 2), -1.0 * (X[:, 1] > 3)])
    model = RuleRegressor(KNeighborsRegressor(), form=form, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.98


@both_forms
def test_a_weight_is_so_many_copies_and_rows_are_counted_as_rows(form):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(200, 3)), rng.integers(4, size=200)
    y = X[:, 0] + rng.normal(size=200) > 0
    model = RuleClassifier(NETWORK, form=form, random_state=0)
    weighted = clone(model).fit(X, y, sample_weight=counts)
    model.fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict_proba(X), model.predict_proba(X), atol=1e-9)
    rule, holds = weighted.rules_[0], weighted.rules_.holds(X)[:, 0]
    assert (rule.rows, rule.support) == (
        np.count_nonzero(counts[holds]),
        counts[holds].sum(),
    )
    assert f"{rule.rows} rows of weight {counts[holds].sum()}" in str(rule)
    assert "weight" not in str(model.rules_)


@pytest.mark.parametrize("name", ["groups", "times"])
def test_the_size_is_validated_on_new_groups_or_later_rows(name):
    rng = np.random.default_rng(0)
    visit = np.arange(1200) // 30
    # Each patient has a mark and a level of their own, and the two are unrelated.
    X = np.column_stack([rng.random(40)[visit], rng.normal(size=1200)])
    y = 2 * rng.normal(size=40)[visit] + 2 * (X[:, 1] > 0) + rng.normal(size=1200)
    model = HistGradientBoostingRegressor(max_iter=30).fit(X, y)
    assert extract_rules(model, X, y).n_conditions > 8
    assert extract_rules(model, X, y, **{name: visit}).n_conditions < 5


def test_effects_are_shrunk_to_what_new_groups_show():
    rng = np.random.default_rng(0)
    patient = np.arange(60).repeat(15)
    X = rng.normal(size=(60, 4))[patient] + 0.03 * rng.normal(size=(900, 4))
    y = rng.normal(size=60)[patient] + 0.1 * rng.normal(size=900)
    model = KNeighborsRegressor().fit(X, y)
    plain, grouped = (
        extract_rules(model, X, y, 6, groups=groups).predict(X).std()
        for groups in (None, patient)
    )
    assert grouped < plain / 2


def test_auto_cuts_a_smooth_law_into_many_bands():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3400, 2))
    truth = 10 * X.sum(axis=1)
    y = truth[:400] + rng.normal(size=400)
    rules = extract_rules(LinearRegression().fit(X[:400], y), X[:400], y)
    # Two columns of five equal bands would leave 1/25 of the variance.
    assert np.var(rules.predict(X) - truth) < np.var(truth) / 30


class GroupedGuess(GaussianNB):
    def fit(self, X, y, groups=None):
        self.groups_ = groups
        return super().fit(X, y)


def test_groups_are_routed_to_the_network_in_a_search():
    X, y = load_iris(return_X_y=True)
    groups = np.arange(150) % 10
    with config_context(enable_metadata_routing=True):
        model = RuleClassifier(GroupedGuess())
        search = GridSearchCV(model, {"max_conditions": [2]}, cv=GroupKFold(2))
        search.fit(X, y, groups=groups)
    assert_array_equal(search.best_estimator_.estimator_.groups_, groups)


@pytest.mark.parametrize("is_routed", [False, True])
def test_groups_reach_a_searchs_splitter_and_the_end_of_its_pipeline(is_routed):
    X, y = load_iris(return_X_y=True)
    groups = np.arange(150) % 10
    with config_context(enable_metadata_routing=is_routed):
        final = (
            GroupedGuess().set_fit_request(groups=True) if is_routed else GroupedGuess()
        )
        search = GridSearchCV(
            make_pipeline(StandardScaler(), final), {}, cv=GroupKFold(2)
        )
        model = RuleClassifier(search, max_conditions=2).fit(X, y, groups=groups)
    assert_array_equal(model.estimator_.best_estimator_[-1].groups_, groups)


def test_callbacks_hear_of_the_networks_steps():
    listener = Listener()
    RuleClassifier(NETWORK).set_callbacks(listener).fit(*load_iris(return_X_y=True))
    assert ("BiradialRBFClassifier", "step") in listener.heard
    assert listener.heard[-1][0] == "RuleClassifier"


@pytest.mark.parametrize(("has_classes", "is_piped"), [(True, False), (False, True)])
@settings(max_examples=2)
@given(seed=st.integers(0, 999))
def test_rules_keep_a_monotonic_constraint(seed, has_classes, is_piped):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 3))
    # The truth breaks both constraints in places.
    y = (
        X[:, 0]
        + 2 * np.sin(3 * X[:, 0])
        - X[:, 1] * (1 + 2 * X[:, 2])
        + rng.normal(size=500)
    )
    y, X[:40, 2] = y > 0 if has_classes else y, np.nan
    model = clone(NETWORK if has_classes else REGRESSOR)
    model.set_params(monotonic_cst=[-1, 1, 0] if is_piped else [1, -1, 0])
    model = (
        make_pipeline(FunctionTransformer(np.negative), model) if is_piped else model
    )
    model.fit(X, y)
    for form in ("list", "sum"):
        rules = extract_rules(model, X, y, 12, form=form)
        assert rules.n_conditions > 1
        for column, sign in ((0, 1), (1, -1)):
            lines = X[:150].repeat(60, axis=0)
            lines[:, column] = np.tile(np.linspace(-4, 4, 60), 150)
            found = (
                rules.predict_proba(lines)[:, 1]
                if has_classes
                else rules.predict(lines)
            )
            assert (sign * np.diff(found.reshape(150, 60))).min() >= -1e-12
