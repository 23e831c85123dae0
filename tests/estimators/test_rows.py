"""Weighted, repeated, grouped and ordered rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold

from sktransfer import (
    BiradialRBFClassifier,
    BiradialRBFRegressor,
    FSMClassifier,
    TAMLPClassifier,
)
from sktransfer._tables.folds import hold_out
from sktransfer._tables.sample import distinct_rows
from tests.estimators.quick import each, outputs, problem, target


def observe(X, y, weights=None, **structure):
    weights = np.ones(len(y)) if weights is None else weights
    return distinct_rows(X, y, weights, np.zeros(X.shape[1], bool), **structure)


def noisy_table(seed, n_values):
    rng = np.random.default_rng(seed)
    X = rng.integers(n_values, size=(80, 2)) if n_values else rng.normal(size=(80, 2))
    return X, rng.integers(2, size=80)


tables = st.builds(noisy_table, st.integers(0, 99), st.sampled_from([0, 3, 8]))


@given(tables, st.integers(1, 20))
def test_copies_of_every_row_add_no_observations(table, k):
    X, y = table
    once, copied = observe(X, y), observe(X.repeat(k, 0), y.repeat(k))
    assert_array_equal(X[once.rows], X[copied.rows // k])
    assert_allclose(once.weights, copied.weights)


@given(tables, st.lists(st.integers(0, 20), min_size=80, max_size=80).filter(any))
def test_rows_equal_their_counts(table, counts):
    X, y = table
    rows = np.random.default_rng(0).permutation(np.arange(80).repeat(counts))
    counted, listed = observe(X, y, np.array(counts, float)), observe(X[rows], y[rows])
    assert_array_equal(np.c_[X, y][counted.rows], np.c_[X, y][rows[listed.rows]])
    assert_allclose(counted.weights, listed.weights)


def test_uneven_copies_are_one_observation_and_chance_repeats_are_many():
    rng = np.random.default_rng(0)
    (X, y), copies = noisy_table(0, 0), rng.integers(1, 21, 80)
    assert len(observe(X.repeat(copies, 0), y.repeat(copies)).rows) == 80
    grid = rng.integers(4, size=(2000, 2))
    for y in (grid.sum(axis=1) % 2, rng.integers(2, size=2000)):
        assert len(observe(grid, y).rows) == 2000


@each()
def test_uneven_copies_of_noisy_rows_are_not_learned_by_heart(model):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 250, 4))
    y = target(model, X[:, 0] + 0.7 * rng.normal(size=250))
    copies = rng.integers(4, 12, 250)
    once, joined = (
        clone(model)
        .fit(X.repeat(k, 0), y.repeat(k))
        .score(new, target(model, new[:, 0]))
        for k in (1, copies)
    )
    assert joined > once - 0.1


@pytest.mark.parametrize(
    "kind", [BiradialRBFClassifier, TAMLPClassifier, FSMClassifier]
)
@pytest.mark.parametrize("scale", [1, 1 / 7919])
def test_a_table_of_counts_or_of_shares_gives_its_rates(kind, scale):
    rng = np.random.default_rng(1)
    cells = pd.DataFrame(
        [(p, r) for p in "abc" for r in "xyz"], columns=["plan", "region"]
    )
    counts = rng.integers(300, 3000, (2, 9))
    model = kind(effort="quick") if kind is BiradialRBFClassifier else kind()
    model.set_params(random_state=0)
    model.fit(pd.concat([cells, cells]), np.repeat([0, 1], 9), scale * counts.ravel())
    assert_allclose(
        model.predict_proba(cells)[:, 1], counts[1] / counts.sum(0), atol=0.05
    )


def test_a_streams_batches_count_by_their_weights():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    model = BiradialRBFRegressor(n_units=4, random_state=0)
    for _ in range(25):
        model.partial_fit(X, X[:, 0], sample_weight=np.full(1000, 9.0))
        model.partial_fit(X, X[:, 0] + 1)
    assert np.mean(model.predict(X) - X[:, 0]) == pytest.approx(0.1, abs=0.07)


def test_a_streams_batches_count_by_their_class_weights():
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = BiradialRBFClassifier(
        n_units=4, class_weight={0: 1, 1: 9, 2: 0}, random_state=0
    )
    for label in [1, 0, 2] * 60:
        model.partial_fit(X, np.full(500, label), classes=[0, 1, 2])
    assert model.predict_proba(X)[:, 1].mean() > 0.75


@given(st.integers(0, 99), st.integers(2, 40))
def test_no_split_parts_a_group_or_trains_on_the_future(seed, n_groups):
    rng, (X, y) = np.random.default_rng(seed), noisy_table(seed, 0)
    labels = np.arange(80) % n_groups
    for name in ("groups", "times"):
        sample = observe(X, y, **{name: labels})
        splits = hold_out(sample, y[sample.rows], 2, rng)
        assert len(splits) >= 2
        for split in splits:
            train, held_out = (labels[sample.rows[part]] for part in split)
            assert len(train) + len(held_out) == 80
            assert not set(train) & set(held_out)
            assert name == "groups" or train.max() < held_out.min()


def visits():
    """Return near-copies of 100 patients' rows, whose labels the features cannot tell."""
    rng, patient = np.random.default_rng(0), np.arange(100).repeat(12)
    X = rng.normal(size=(100, 6))[patient] + 0.03 * rng.normal(size=(1200, 6))
    return X, rng.integers(2, size=100)[patient], np.char.add("p", patient.astype(str))


@each(is_classifier)
def test_groups_keep_near_copies_from_being_trusted(model):
    X, y, patient = visits()
    if "max_iter" in model.get_params():
        model.set_params(max_iter="auto")
    model.fit(X[:840], y[:840], groups=patient[:840])
    assert log_loss(y[840:], model.predict_proba(X[840:])) < 0.85


def test_a_search_routes_groups_to_each_fold():
    X, y, patient = visits()
    model = BiradialRBFClassifier(random_state=0)
    search = GridSearchCV(
        model, {"effort": ["quick"]}, cv=GroupKFold(2), scoring="neg_log_loss"
    )
    with config_context(enable_metadata_routing=True):
        assert search.fit(X, y, groups=patient).best_score_ > -0.8


def test_times_validate_on_the_latest_rows_and_all_rows_are_trained_on():
    rng = np.random.default_rng(0)
    X, when = rng.normal(size=(1000, 2)), pd.date_range("2024", periods=1000, tz="UTC")
    X[:850, 1] = 0  # The second column begins to matter late.
    model = BiradialRBFRegressor(effort="quick", random_state=0)
    model.fit(X, X.sum(axis=1), times=when)
    assert min(model.search_curve_["validation_loss"]) > 0.1
    new = rng.normal(size=(300, 2))
    assert model.score(new, new.sum(axis=1)) > 0.9  # The first alone gives 0.5.


@each()
@pytest.mark.parametrize(
    "bad",
    [
        {"groups": [1, 2]},
        {"groups": [None] + ["a"] * 199},
        {"times": np.full(200, np.nan)},
        {"times": ["1/2/2020"] * 200},
    ],
)
def test_bad_groups_and_times_are_named(model, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        model.fit(*problem(model), **bad)


@each()
def test_predicted_totals_equal_observed_ones(model):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(600, 5)), rng.integers(1, 4, 600)
    y = rng.lognormal(1.2 * X[:, 0], 1) * (rng.random(600) < 0.4)
    y = np.digitize(y, [1, 6]) if is_classifier(model) else y
    found = outputs(model.fit(X, y, sample_weight=weights), X)
    observed = np.eye(3)[y] if is_classifier(model) else y
    assert_allclose(weights @ found, weights @ observed, rtol=0.01)
    assert outputs(model, 3 * rng.normal(size=(500, 5))).min() >= 0


@pytest.mark.parametrize("share", [0.05, 0.97])
def test_a_quantile_has_its_share_of_new_rows_below_it(share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 30))
    y = X[:, 0] + rng.standard_t(4, 6000)
    model = BiradialRBFRegressor(
        loss="quantile", quantile=share, effort="quick", random_state=0
    )
    below = np.mean(y[1500:] < model.fit(X[:1500], y[:1500]).predict(X[1500:]))
    assert below == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("n_columns", [4, 7])
@pytest.mark.parametrize("typical", [4, 700])
def test_survey_weights_are_not_counts(n_columns, typical):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(5000, n_columns))
    chances = 0.3 + 0.1 * X[:, 0]
    y = rng.random(5000) < chances
    weights = np.ceil(typical * rng.lognormal(0, 0.8, 900))
    model = BiradialRBFClassifier(effort="quick", random_state=0).fit(
        X[:900], y[:900], sample_weight=weights
    )
    assert (
        log_loss(y[900:], model.predict_proba(X[900:]))
        < log_loss(y[900:], chances[900:]) + 0.02
    )


def test_rates_with_exposures_are_one_observation_each():
    rng = np.random.default_rng(1)
    X, years = np.indices((5, 4, 3)).reshape(3, -1).T, rng.integers(1, 300, 60)
    rates = rng.poisson(0.2 * years) / years
    assert len(observe(X, rates, 1.0 * years).rows) == 60
    model = BiradialRBFRegressor(loss="poisson", random_state=0).fit(X, rates, years)
    assert model.predict(X).std() < 0.3 * rates.std()
