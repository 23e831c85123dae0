"""That FSM is a density, and what follows from it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.integrate import cumulative_trapezoid, trapezoid
from scipy.special import softmax
from scipy.stats import kstest
from sklearn.datasets import load_iris, make_blobs

from sktransfer import FSMClassifier, RuleClassifier
from sktransfer.datasets import make_two_spirals
from sktransfer.rules import extract_rules
from sktransfer.transfer import available_transfers
from tests.estimators.quick import directional_check

DENSITIES = pytest.mark.parametrize("transfer", available_transfers(FSMClassifier))
# Fine near 0, and far enough out for Cauchy tails.
GRID = np.sinh(np.linspace(-12, 12, 801))


def skewed(n_rows=300):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows)
    return np.column_stack([rng.lognormal(y, 0.8), rng.normal(5 * y, 3)]), y


def joint_density(model, X):
    """Return p(x, c), before the classes' probabilities are calibrated."""
    return np.exp(model.score_samples(X)) * softmax(model._joint_logs(X), axis=1).T


def customers(n_rows=400):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows)
    return pd.DataFrame(
        {
            "income": rng.normal(1000 + 500 * y, 50),
            "region": np.where(y, "north", "south"),
            "children": rng.integers(2, size=n_rows) + 2 * y,
            "constant": 7.5,
        }
    ), y


@DENSITIES
def test_the_density_integrates_to_1_and_marginalises_exactly(transfer):
    model = FSMClassifier(transfer, random_state=0).fit(*skewed(80))
    some = GRID[::10]
    points = np.stack(np.meshgrid(some, GRID, indexing="ij"), axis=-1).reshape(-1, 2)
    integrated = trapezoid(joint_density(model, points).reshape(2, len(some), -1), GRID)
    marginal = joint_density(model, np.column_stack([GRID, np.nan * GRID]))
    assert_allclose(marginal[:, ::10], integrated, atol=1e-3)
    assert trapezoid(marginal.sum(axis=0), GRID) == pytest.approx(1, abs=2e-3)


@DENSITIES
def test_in_one_dimension_it_integrates_to_1_and_samples_follow_it(transfer):
    X, y = skewed()
    model = FSMClassifier(transfer, random_state=0).fit(X[:, :1], y)
    shares = cumulative_trapezoid(
        np.exp(model.score_samples(GRID[:, None])), GRID, initial=0
    )
    assert shares[-1] == pytest.approx(1, abs=2e-3)
    drawn = model.sample(5000)[0][:, 0]
    assert kstest(drawn, lambda x: np.interp(x, GRID, shares)).pvalue > 0.01


@DENSITIES
def test_the_gradient_with_categories_and_missing_cells(transfer):
    X, y = customers(60)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    model = FSMClassifier(transfer, max_iter=1, random_state=0).fit(X, y)
    features = model._encoder.transform(model._read(X))
    exact, numeric = directional_check(
        model._network, features, np.random.default_rng(0)
    )
    assert exact == pytest.approx(numeric, rel=1e-5)


def test_the_levels_masses_sum_to_1_with_a_little_for_an_unseen_one():
    X, y = customers()
    model = FSMClassifier(random_state=0).fit(X[["region"]], y)
    rows = pd.DataFrame({"region": ["north", "south", "west", None]})
    masses = np.exp(model.score_samples(rows))
    assert masses[:3].sum() == pytest.approx(1) == masses[3]
    assert 0 < masses[2] < 0.02


@DENSITIES
def test_discrete_and_repeated_columns_make_no_spike(transfer):
    X, y = customers()
    X = X[["children"]].assign(again=X["children"], constant=1)
    model = FSMClassifier(transfer, random_state=0).fit(X, y)
    assert np.exp(model.score_samples(X)).max() < 4


def test_the_log_density_keeps_falling_far_from_the_data():
    model = FSMClassifier(random_state=0).fit(*skewed())
    assert (np.diff(model.score_samples([[1, 10.0**k] for k in range(1, 9)])) < 0).all()


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        pd.DataFrame.convert_dtypes,
        pl.from_pandas,
        pd.DataFrame.to_numpy,
        lambda X: X.astype({"region": "category"}),
    ],
    ids=["pandas", "nullable", "polars", "array", "category"],
)
def test_impute_fills_cells_from_the_others_and_keeps_the_rest(convert):
    X, y = customers()
    X.index = X.index[::-1]
    blank = np.arange(400)[:, None] % 5 == np.arange(4)
    holed = convert(X.mask(blank))
    filled = FSMClassifier(random_state=0).fit(holed, y).impute(holed)
    assert type(filled) is type(holed)
    assert pd.isna(np.asarray(holed)).sum() == blank.sum()
    found, truth = np.asarray(filled, object), X.to_numpy()
    assert_array_equal(found[~blank], truth[~blank])
    assert_array_equal(found[:, [1, 3]], truth[:, [1, 3]])
    assert (abs(found[:, [0, 2]] - truth[:, [0, 2]]) <= [200, 1]).all()


def test_samples_have_the_tables_columns_and_follow_their_class():
    X, y = FSMClassifier(random_state=0).fit(*customers()).sample(1000)
    assert np.mean((X[:, 1] == "north") == y) > 0.97
    assert np.median(X[y == 1, 0]) == pytest.approx(1500, abs=25)
    assert set(X[:, 3]) == {7.5}


def test_units_are_added_where_the_classes_need_them():
    easy = make_blobs(600, centers=[[0, 0], [9, 9]], random_state=0)
    X = np.random.default_rng(0).uniform(0, 4, (3000, 2))
    y = X.astype(int).sum(axis=1) % 2  # A chessboard of 16 squares.
    model = FSMClassifier(random_state=0)
    assert model.fit(*easy).n_units_ <= 8
    assert model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.9
    assert model.n_units_ >= 16


def test_a_gap_inside_one_class_is_unfamiliar_and_so_is_a_stray_training_row():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 900)
    rings = np.column_stack([np.cos(angles), np.sin(angles)])
    X, y = rings + 4 * (np.arange(900) % 2)[:, None], np.arange(900) % 2
    X[0] = -3, 6
    model = FSMClassifier(random_state=0).fit(X[:800], y[:800])
    usual = np.quantile(model.score_samples(X[800:]), 0.05)
    assert model.score_samples([[0.4, 0.4], [0, 0], X[0]]).max() < usual - 1


def test_sampled_classes_have_their_weighted_shares():
    X, y = skewed()
    X[::3, 0] = np.nan
    weights = 1 + 3 * y
    labels = FSMClassifier(random_state=0).fit(X, y, weights).sample(4000)[1]
    assert labels.mean() == pytest.approx(np.average(y, weights=weights), abs=0.03)


def test_rules_can_be_drawn_from_it():
    X, y = load_iris(return_X_y=True)
    rules = extract_rules(FSMClassifier(random_state=0).fit(X, y), X, y, 3)
    assert np.mean(rules.predict(X) == y) > 0.95
    model = RuleClassifier(FSMClassifier(), max_conditions=3, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.95


def test_noise_in_a_plane_is_not_learned_by_heart():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 2)), rng.integers(2, size=200)
    assert FSMClassifier(random_state=0).fit(X, y).score(X, y) < 0.7


@pytest.mark.parametrize("n_values", [2, 3, 9])
def test_a_discrete_column_has_only_its_own_values(n_values):
    rng = np.random.default_rng(0)
    values = 2.5 * np.arange(n_values)
    X = np.column_stack([rng.choice(values, 400), rng.normal(size=400)])
    model = FSMClassifier(max_units=2, random_state=0).fit(X, X[:, 1] > 0)
    on, off = (model.score_samples(np.c_[v, np.nan * v]) for v in (values, values + 1))
    assert off.max() < on.min() - 3
    assert set(model.sample(500)[0][:, 0]) == set(values)
    assert model.impute([[np.nan, 1.0]])[0, 0] in values


def test_a_change_in_a_constant_column_is_the_most_novel():
    X, y = customers()
    model = FSMClassifier(max_units=2, random_state=0).fit(X, y)
    changed = X.assign(constant=7.6)
    assert model.score_samples(changed).max() < model.score_samples(X).min()
    assert_array_equal(model.predict_proba(changed), model.predict_proba(X))


def test_every_one_of_many_levels_counts_and_their_masses_sum_to_1():
    rng = np.random.default_rng(0)
    town, names = rng.integers(400, size=4000), np.array([f"t{k}" for k in range(401)])
    X, y = pd.DataFrame({"town": names[town], "x": rng.normal(size=4000)}), town % 3
    model = FSMClassifier(max_units=3, random_state=0).fit(X[:3500], y[:3500])
    assert model.score(X[3500:], y[3500:]) > 0.95
    rows = pd.DataFrame({"town": [*model._schema.levels[0], "new"], "x": np.nan})
    assert np.exp(model.score_samples(rows)).sum() == pytest.approx(1)
    drawn, labels = model.sample(2000)
    assert len(set(drawn[:, 0])) > 350
    assert np.mean([int(name[1:]) % 3 for name in drawn[:, 0]] == labels) > 0.9
    assert model.impute(X[:1].assign(town=None))["town"][0] in names


def test_it_follows_the_two_spirals_between_their_points():
    models = [FSMClassifier(random_state=s).fit(*make_two_spirals()) for s in range(3)]
    scores = [model.score(*make_two_spirals(between=True)) for model in models]
    assert scores[0] > 0.9
    assert np.median(scores) > 0.9


def test_every_column_of_a_wide_sparse_matrix_counts():
    rng = np.random.default_rng(4)
    X = sparse.random_array((2500, 350), density=0.02, rng=rng, format="csr")
    y = X @ rng.choice([-1, 1], 350) > 0
    model = FSMClassifier(max_units=2, random_state=0).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.82


def test_no_unit_and_no_stored_value_is_one_rows():
    rng = np.random.default_rng(5)
    X, y = rng.normal(size=(300, 3)), rng.integers(2, size=300)
    X[:, 2] = rng.integers(5, size=300)
    X[0, 2], X[1:4, :2], y[1] = 2.71828, [[9, 9], [-9, 9], [9, -9]], 2
    model = FSMClassifier(max_iter=1, random_state=0).fit(X, y)
    assert X[0, 2].tobytes() not in pickle.dumps(model)
    centers = model._density.shapes(model._density.params)[:, None, :2]
    offsets = abs(centers - model._encoder.transform(X)[:, :2]).max(axis=2)
    assert offsets.min() > 1e-3
    assert offsets[:, 1:4].min() > 0.2


def test_rare_large_values_beside_two_common_ones_still_tell_the_class():
    X = np.r_[np.arange(600) % 2, 20 + np.arange(8)][:, None]
    model = FSMClassifier(max_units=2, random_state=0).fit(X, X[:, 0] > 1)
    assert_array_equal(model.predict([[0], [1], [23]]), [False, False, True])
