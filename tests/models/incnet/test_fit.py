"""IncNet on a whole table: weights, copies, groups, totals, and beyond the range."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_validate

from sktransfer import IncNetClassifier, IncNetRegressor
from sktransfer.datasets import make_hermite
from tests import callbacks


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@settings(max_examples=2)
@given(copies=st.integers(2, 20), seed=st.integers(0, 99))
def test_copies_and_their_counts_give_one_model(copies, seed):
    rng = np.random.default_rng(seed)
    X, counts = rng.normal(size=(60, 2)), rng.integers(copies + 1, size=60)
    y, model = X[:, 0] ** 2 + rng.normal(size=60), IncNetRegressor(random_state=0)
    weighted = model.fit(X, y, counts).predict(X)
    assert_allclose(
        model.fit(X.repeat(counts, 0), y.repeat(counts)).predict(X), weighted
    )
    once = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X.repeat(copies, 0), y.repeat(copies)).predict(X), once)


def test_counts_of_a_few_cells_give_their_shares():
    X, y = [[0], [0], [1], [1], [2], [2]], [0, 1] * 3
    counts = [4501, 499, 1003, 3997, 1500, 1001]
    found = IncNetClassifier(random_state=0).fit(X, y, counts).predict_proba(X[::2])
    assert_allclose(found[:, 1], [0.1, 0.8, 0.4], atol=0.03)


def test_groups_reach_fit_by_routing_and_stop_it_learning_them_by_heart(rng):
    site = np.arange(80).repeat(10)
    X = rng.normal(size=(80, 4))[site] + 0.02 * rng.normal(size=(800, 4))
    y, model = rng.integers(2, size=80)[site], IncNetClassifier(random_state=0)
    with config_context(enable_metadata_routing=True):
        options = {
            "cv": list(GroupKFold(2).split(X, y, site))[:1],
            "return_estimator": True,
            "return_indices": True,
        }
        found = cross_validate(model, X, y, params={"groups": site}, **options)
    train, test = (found["indices"][part][0] for part in ("train", "test"))
    grouped, plain = found["estimator"][0], model.fit(X[train], y[train])
    losses = [log_loss(y[test], m.predict_proba(X[test])) for m in (grouped, plain)]
    assert grouped.n_iter_ < plain.n_iter_
    assert losses[0] < losses[1]


def test_the_totals_of_amounts_are_right_and_none_is_negative(rng):
    X, weights = rng.normal(size=(3000, 3)), rng.uniform(0.5, 2, 3000)
    y = (rng.random(3000) < 0.3) * rng.lognormal(X[:, 0], 1)
    found = IncNetRegressor(max_iter=2, random_state=0).fit(X, y, weights).predict(X)
    assert weights @ found == pytest.approx(weights @ y, rel=1e-3)
    assert found.min() == 0


def test_the_totals_of_classes_are_right(rng):
    X = rng.normal(size=(2000, 3))
    y = np.digitize(X[:, 0] + rng.logistic(size=2000), [1, 4])
    found = IncNetClassifier(max_iter=1, random_state=0).fit(X, y).predict_proba(X)
    assert_allclose(found.sum(axis=0), np.bincount(y), rtol=1e-3)


def test_balanced_weights_find_a_class_of_one_row_in_500(rng):
    X, new = rng.normal(size=(2, 10_000, 3))
    model = IncNetClassifier(class_weight="balanced", max_iter=1, random_state=0)
    assert model.fit(X, X[:, 2] < -2.9).predict(new[new[:, 2] < -2.9]).mean() > 0.9


def test_past_the_range_a_trend_goes_on_and_a_plateau_stays(rng):
    X = rng.uniform(0, 10, (800, 2))
    y = np.tanh(X[:, 1] - 5) - 0.5 * X[:, 0] + 0.1 * rng.normal(size=800)
    model = IncNetRegressor(random_state=0).fit(X, y, times=rng.permutation(800))
    assert_allclose(model.predict([[15, 5], [0, 30]]), [-7.5, 1], atol=0.4)


def test_a_scoring_monitor_gets_a_score_for_every_pass(rng):
    X, monitor = rng.normal(size=(200, 2)), callbacks.monitor("r2")
    IncNetRegressor(max_iter=3).set_callbacks(monitor).fit(X, X[:, 0])
    rows = callbacks.logged(monitor)
    assert [row["r2"] > 0.9 for row in rows if row["task_name"] == "step"] == [True] * 3


def test_one_wild_cell_gives_no_wild_prediction(rng):
    X = rng.uniform(size=(300, 2))
    model = IncNetRegressor(max_iter=2, random_state=0).fit(X, X[:, 0])
    assert abs(model.predict([[1e12, 0.5], [-1e300, 0.5]])).max() < 4


def test_forty_points_of_hermites_function_are_fitted_closely():
    X, y = make_hermite(random_state=9)
    models = [
        IncNetRegressor(max_units=11, random_state=0).fit(
            *make_hermite(40, random_state=seed)
        )
        for seed in range(5)
    ]
    assert np.median([np.std(model.predict(X) - y) for model in models]) < 0.005


def test_every_column_of_a_wide_sparse_matrix_counts(rng):
    X = sparse.random_array((2500, 350), density=0.02, rng=rng, format="csr")
    y = X @ rng.choice([-1, 1], 350)
    model = IncNetRegressor(max_iter=1, random_state=0).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.9
    assert np.count_nonzero(model.feature_importances_) > 300
    assert model.partial_fit(X[:50], y[:50]).score(X[2000:], y[2000:]) > 0.85


@pytest.mark.parametrize(
    "options",
    [{}, {"growth": "distance", "solver": "lms"}, {"transfer": "gaussian"}],
    ids=["default", "ran", "gaussian"],
)
def test_after_fit_no_row_or_target_is_stored(rng, options):
    X = rng.normal(size=(101, 3))
    X[:3] += 9 * np.eye(3)  # Lone rows, at which a unit would never move.
    y = 1000 + np.sin(3 * X[:, 0]) + 5 * (np.arange(101) < 3)
    model = IncNetRegressor(max_iter=1, random_state=0, **options).fit(X, y)
    stored = pickle.dumps(model)
    assert not any(target.tobytes() in stored for target in y)
    assert not any(cell.tobytes() in stored for cell in X.ravel())
    centers = model.unit_parameters()["params"][:, None, :3]
    assert len(centers) > 5
    assert abs(centers - model._stream.encoder.transform(X)).max(axis=2).min() > 1e-3


def test_a_pickle_does_not_grow_with_the_rows(rng):
    X, model = rng.normal(size=(16_000, 2)), IncNetRegressor(max_units=3, max_iter=1)
    few, many = (len(pickle.dumps(model.fit(X[:n], X[:n, 0]))) for n in (2000, 16_000))
    assert many == pytest.approx(few, rel=0.01)


@pytest.mark.parametrize("growth", ["statistical", "distance"])
def test_a_stream_goes_on_from_a_fit_and_follows_a_change(rng, growth):
    X = rng.normal(size=(2500, 2))
    model = IncNetRegressor(growth=growth, max_iter=1, random_state=0)
    model.fit(X[:203], X[:203, 0]).partial_fit(X[:1], X[:1, 0])
    assert model.feature_importances_[0] > 0.99
    y = 1e3 * abs(X[:, 1])
    assert model.partial_fit(X, y).score(X, y) > 0.95
    assert model.feature_importances_[1] > 0.95


def test_the_units_parameters_give_the_predictions_in_the_columns_own_units(rng):
    X = 500 + 40 * rng.uniform(-1, 1, (600, 1))
    y = 70.0 * (abs(X[:, 0] - 510) < 10)
    model = IncNetRegressor(max_units=1, random_state=0).fit(X, y)
    unit = {name: values.item(0) for name, values in model.unit_parameters().items()}
    assert [unit["centers"], unit["half_widths"]] == pytest.approx([510, 10], abs=0.5)
    offsets = X[:, 0] - unit["centers"]
    edges = expit(
        unit["slopes"] * (unit["half_widths"] + np.array([offsets, -offsets]))
    )
    assert np.std(model.predict(X) - unit["readout"] * edges.prod(axis=0)) < 1
    assert model.unit_feature_names() == ["x0"]


def test_a_network_without_units_has_empty_parameters(rng):
    X = rng.normal(size=(30, 2))
    found = IncNetRegressor(max_units=0, max_iter=1).fit(X, X[:, 0]).unit_parameters()
    assert found["centers"].shape == (0, 2)
    assert found["readout"].shape == (0, 1)
