"""What is particular to the networks with one hidden layer."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine, make_classification, make_friedman1, make_moons
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from sktransfer import BiradialRBFClassifier, BiradialRBFRegressor
from sktransfer._models.rbf.families import KINDS
from sktransfer.datasets import make_hermite, make_sugeno
from sktransfer.transfer import available_transfers

PLAIN = {"n_networks": 1, "linear_term": False, "warp_inputs": False, "dropout": 0}


@pytest.mark.parametrize("transfer", available_transfers())
def test_every_transfer_learns_with_every_solver_and_takes_nan(transfer):
    X, y = make_moons(150, noise=0.1, random_state=0)
    X[::30, 0] = np.nan
    model = BiradialRBFRegressor(
        transfer, n_units=10, alpha=1e-3, random_state=0, **PLAIN
    )
    for solver, max_iter in {"adam": 150, "lbfgs": 60, "least_squares": 15}.items():
        model.set_params(solver=solver, max_iter=max_iter).fit(X, y)
        assert np.mean((model.predict(X) > 0.5) == y) > 0.93


def test_hard_steps_are_what_the_fitted_network_computes():
    X, y = load_wine(return_X_y=True)
    model = BiradialRBFClassifier("step", n_units=20, linear_term=False, random_state=0)
    assert set(np.unique(model.fit(X, y).unit_activations(X))) == {0, 1}
    assert model.score(X, y) > 0.95


def test_a_mixed_layer_shares_its_units():
    X, y = make_hermite(random_state=0)
    model = BiradialRBFRegressor(
        ("biradial", "step"), n_units=8, max_iter=20, random_state=0
    )
    activations = model.fit(X, y).unit_activations(X)
    assert np.isin(activations, (0, 1)).all(axis=0).tolist() == [False] * 4 + [True] * 4


def test_the_frozen_plain_network_is_linear_regression_on_its_units():
    X, y = make_hermite(noise=0.1, random_state=0)
    options = {"train_geometry": False, "alpha": 0, "random_state": 0, **PLAIN}
    model = BiradialRBFRegressor("gaussian", n_units=6, **options).fit(X, y)
    units = model.unit_activations(X)
    assert_allclose(
        model.predict(X), LinearRegression().fit(units, y).predict(units), atol=1e-4
    )
    assert_array_equal(clone(model).fit(X, -y).unit_activations(X), units)


def test_sugeno_beats_the_published_incnet():
    model = BiradialRBFRegressor("biradial", n_units=11, random_state=0).fit(
        *make_sugeno(random_state=0)
    )
    X, y = make_sugeno(125, low=1.5, high=5.5, random_state=1)
    assert model.solver_ == "least_squares"
    assert 100 * np.mean(abs(model.predict(X) / y - 1)) < 0.122


def test_noise_gets_a_stronger_penalty_and_modest_probabilities():
    X, y = make_friedman1(400, random_state=0)
    noise = np.random.default_rng(0).normal(size=400)
    model = BiradialRBFRegressor(random_state=0)
    assert model.fit(X, y + 8 * noise).alpha_ > 50 * model.fit(X, y).alpha_
    guesser = BiradialRBFClassifier(random_state=0).fit(X[:200], noise[:200] > 0)
    assert log_loss(noise[200:] > 0, guesser.predict_proba(X[200:])) < 0.75


def test_the_users_validation_rows_choose_the_penalty():
    X, y = make_friedman1(300, random_state=0)
    model = BiradialRBFRegressor("tanh", n_units=70, n_networks=1, random_state=0)
    weak = model.fit(X, y, X_val=X, y_val=y).alpha_
    assert model.fit(X, y, X_val=X, y_val=2 * y.mean() - y).alpha_ > 100 * weak
    with pytest.raises(ValueError, match="together"):
        model.fit(X, y, X_val=X)


def test_10_relevant_features_in_1000():
    X, y = make_classification(
        900, 1000, n_informative=10, n_clusters_per_class=1, class_sep=2, random_state=0
    )
    model = BiradialRBFClassifier(n_units=16, random_state=0).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.8


def test_each_loss_estimates_its_own_statistic():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (3000, 1))
    y = (1 + 3 * X[:, 0]) * rng.exponential(size=3000)
    for options, factor in [
        ({"loss": "squared_error"}, 1),
        ({"loss": "poisson"}, 1),
        ({"loss": "absolute_error"}, np.log(2)),
        ({"loss": "quantile", "quantile": 0.9}, np.log(10)),
    ]:
        model = BiradialRBFRegressor(
            n_units=4, solver="adam", random_state=0, **options
        )
        assert_allclose(model.fit(X, y).predict([[0.5]]), 2.5 * factor, rtol=0.12)


def test_several_outputs_keep_their_own_scales():
    X, y = make_hermite(random_state=0)
    Y = np.column_stack([y, 1e6 * X[:, 0]])
    assert BiradialRBFRegressor(random_state=0).fit(X, Y).score(X, Y) > 0.99


def test_a_warm_start_goes_on_from_the_fitted_network():
    X, y = make_friedman1(300, random_state=0)
    options = {"solver": "lbfgs", "alpha": 0.01, "max_iter": 10, "warm_start": True}
    model = BiradialRBFRegressor(n_units=8, random_state=0, **options)
    last = model.fit(X, y).loss_curve_[-1]
    assert model.fit(X, y).loss_curve_[0] < last
    with pytest.raises(ValueError, match="n_units cannot change"):
        model.set_params(n_units=9).fit(X, y)


def test_partial_fit_learns_a_stream_and_survives_pickling():
    X, y = make_moons(4000, noise=0.15, random_state=0)
    model = BiradialRBFClassifier(random_state=0).partial_fit(X[:400], y[:400], [0, 1])
    copy = pickle.loads(pickle.dumps(model))
    for rows in np.split(np.arange(400, 4000), 9):
        for learner in (model, copy):
            learner.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > 0.97
    assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="balanced"):
        model.set_params(class_weight="balanced").partial_fit(X, y)


def test_a_missing_cell_is_averaged_over_rather_than_filled():
    X = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    model = BiradialRBFRegressor("biradial", random_state=0)
    model.fit(X, X[:, 0] ** 2 + X[:, 1])
    # The mean of x^2 is 1/3, and the median row would give 0.
    assert model.predict([[np.nan, 0]]) == pytest.approx(1 / 3, abs=0.05)


def test_a_named_transfers_options_are_searchable():
    grid = {"transfer": ["multiquadric"], "transfer__exponent": [0.2, 0.8]}
    model = BiradialRBFRegressor(n_units=5, max_iter=5, alpha=0.1, random_state=0)
    search = GridSearchCV(model, grid, cv=2).fit(*make_hermite(random_state=0))
    assert len(set(search.cv_results_["mean_test_score"])) == 2


def test_least_squares_refuses_what_it_cannot_do():
    X, y = make_friedman1(3000, random_state=0)
    with pytest.raises(ValueError, match="Jacobian"):
        BiradialRBFRegressor(solver="least_squares", n_units=400, n_networks=1).fit(
            X, y
        )
    with pytest.raises(ValueError, match="squared_error"):
        BiradialRBFClassifier(solver="least_squares").fit(X, y > 14)


def test_the_model_says_what_auto_chose():
    X, y = make_friedman1(200, random_state=0)
    model = BiradialRBFRegressor(effort="quick", random_state=0)
    assert set(model.fit(X, y).transfer_) <= {kind.name for kind in KINDS}
    assert sum(model.transfer_.values()) == pytest.approx(1)
    assert model.recipe_["held-out rows"] == 200 * model.recipe_["folds"] / 5
    parts = [model.recipe_[name] for name in model.transfer_]
    assert sum(part["units"] for part in parts) == model.n_units_
    model.set_params(transfer="biradial", n_units=4, max_iter=2)
    assert (model.fit(X, y).transfer_, model.solver_) == (
        {"biradial": 1},
        "least_squares",
    )
    assert model.set_params(dropout=0.1).fit(X, y).solver_ == "adam"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dropout", {"dropout": 0.2, "solver": "lbfgs"}),
        ("quantile", {"quantile": 0.9}),
        ("power", {"power": 1.2, "loss": "poisson"}),
    ],
)
def test_an_argument_without_effect_is_named(name, options):
    model = BiradialRBFRegressor(n_units=2, max_iter=1, **options)
    with pytest.warns(UserWarning, match=f"{name} has no effect"):
        model.fit(*make_hermite(random_state=0))


def test_validation_rows_can_undo_a_warm_start():
    X, y = make_friedman1(400, random_state=0)
    model = BiradialRBFRegressor(effort="quick", warm_start=True, random_state=0)
    before = model.fit(X[:300], y[:300]).score(X[300:], y[300:])
    noise = np.random.default_rng(0).permutation(y[:300])
    model.fit(X[:300], noise, X_val=X[300:], y_val=y[300:])
    assert model.score(X[300:], y[300:]) == pytest.approx(before, abs=0.01)
    assert model.fit(X[:300], noise).score(X[300:], y[300:]) < before - 0.2


def test_the_normalized_gaussian_fits_an_even_function_as_a_sigmoid_does():
    X = np.random.default_rng(0).normal(size=(900, 2))
    y = np.square(X).sum(axis=1) > 1.4
    for name in ("logistic", "normalized_gaussian"):
        model = BiradialRBFClassifier(name, n_units=12, random_state=0)
        assert model.fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.93
