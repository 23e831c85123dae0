"""The TA-MLP's maths, and what it learns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1, make_moons
from sklearn.mixture import GaussianMixture

from sktransfer import TAMLPClassifier, TAMLPRegressor
from sktransfer._models.tamlp import inner, relevance, training
from sktransfer._models.tamlp.staged import hidden_targets
from sktransfer._training.losses import SquaredError
from sktransfer._training.objective import Data
from sktransfer.transfer import Conic, available_transfers
from sktransfer.transfer._program import Node, Program
from tests.estimators.quick import directional_check
from tests.steps import assert_same_steps


class Sine(Conic):
    def output(self, activations):
        return np.sin(activations), np.cos(activations)


@pytest.mark.parametrize(
    "transfer", [*available_transfers(TAMLPRegressor), Sine()], ids=str
)
@pytest.mark.parametrize("kind", ["unsupervised", None])
def test_the_gradient_through_two_layers(transfer, kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9, 3))
    model = TAMLPRegressor(
        transfer, n_units=(4, 3), relevance=kind, max_iter=1, random_state=0
    )
    network = model.fit(X, X[:, :2])._network
    assert network.layers.n_inner
    assert network.layers.n_input_inner
    exact, numeric = directional_check(network, X, rng, mask=rng.random((3, 9)))
    assert exact == pytest.approx(numeric, rel=1e-5)

    X[0, 0] = np.nan
    data = Data(X.astype("f"), rng.normal(size=(9, 2)), np.ones(9), SquaredError())
    assert_same_steps(network, data)


def test_a_subclass_keeps_its_own_output_function():
    X, y = make_friedman1(50, 5, random_state=0)
    model = TAMLPRegressor(Sine(), n_units=5, n_inner_units=0, max_iter=1).fit(X, y)
    outputs = model._network.layer_values(model._features(X), 0, "outputs")
    assert_allclose(outputs, np.sin(model.pre_activations(X)))


def test_an_inner_network_is_its_formula():
    rng = np.random.default_rng(0)
    params, (a, p) = rng.normal(size=(1, 4, 5)), rng.random((2, 1, 8))
    s, b, u, v = params[0, :, :, None]
    assert_allclose(
        inner.evaluate(params, a, p)[0][0], ((u + p * v) * np.tanh(s * a + b)).sum(0)
    )


def test_the_unsoftened_relevance_is_the_mixtures_posterior(monkeypatch):
    X, fitted = np.random.default_rng(0).normal(size=(500, 2)), []

    class Recorded(GaussianMixture):
        def fit(self, X):
            fitted.append(self)
            return super().fit(X)

    monkeypatch.setattr(relevance, "GaussianMixture", Recorded)
    monkeypatch.setattr(relevance, "_SOFTNESS", 1e9)
    params = relevance.fit_mixture(X, None, 3, np.random.default_rng(0))
    posteriors = relevance.posteriors(np.arange(15).reshape(3, 5), Node(2))
    assert_allclose(
        Program([posteriors], 15)(params, X)[0], fitted[0].predict_proba(X), atol=2e-3
    )


@pytest.mark.parametrize("method", ["pseudo_inverse", "backpropagation"])
def test_hidden_targets_are_the_least_change_that_removes_the_residual(method):
    rng = np.random.default_rng(0)
    A, residuals = rng.normal(size=(3, 2, 60)), rng.normal(size=(3, 2))
    expected = [np.linalg.lstsq(a, r)[0] for a, r in zip(A, residuals, strict=True)]
    assert_allclose(hidden_targets(A, residuals, method), expected, atol=3e-3)


@pytest.mark.parametrize("seed", range(3))
def test_one_unit_recovers_a_sine(seed):
    rng = np.random.default_rng(seed)
    X, w = rng.uniform(-1, 1, (1000, 3)), np.array([0.8, -0.5, 0.33])
    y = np.sin(3 * X @ w) + 0.05 * rng.normal(size=1000)
    model = TAMLPRegressor(n_units=1, random_state=seed).fit(X, y)
    learned = model.activation_functions(model.pre_activations(X)[:, 0])[:, 0]
    assert abs(np.corrcoef(learned, np.sin(3 * X @ w))[0, 1]) > 0.995


@pytest.mark.parametrize("kind", ["unsupervised", "supervised", None])
@pytest.mark.parametrize(
    "options",
    [
        {"training": "joint"},
        {"training": "staged"},
        {"training": "staged", "hidden_targets": "backpropagation", "n_units": (6, 5)},
    ],
    ids=["joint", "staged", "staged in two layers"],
)
def test_learned_activations_improve_on_the_outer_mlp(options, kind):
    X, y = make_friedman1(900, 5, noise=0.1, random_state=0)
    model = TAMLPRegressor(**{"n_units": 6, **options}, relevance=kind, random_state=0)
    model.fit(X[:600], y[:600], X_val=X[600:], y_val=y[600:])
    assert not model.fell_back_
    assert model.validation_loss_ < 0.95 * model.outer_validation_loss_
    error = np.mean((model.predict(X[600:]) - y[600:]) ** 2) / y[:600].var() / 2
    assert error == pytest.approx(model.validation_loss_, rel=1e-3)


def test_staged_training_learns_what_an_offset_leaves():
    X, y = make_friedman1(900, 5, noise=0.1, random_state=0)
    offset = np.random.default_rng(0).normal(0, 20, 900)
    model = TAMLPRegressor(n_units=6, training="staged", random_state=0)
    model.fit(X, y + offset, offset=offset)
    assert model.validation_loss_ < 0.95 * model.outer_validation_loss_


def test_it_is_never_worse_than_its_outer_mlp_on_the_validation_rows():
    X, y = make_friedman1(300, random_state=0)
    # Whatever is learned from the training rows is wrong on these.
    model = TAMLPRegressor(n_units=8, random_state=0).fit(
        X, y, X_val=X, y_val=2 * y.mean() - y
    )
    assert model.fell_back_
    assert model.validation_loss_ <= model.outer_validation_loss_


def test_relevance_is_a_posterior_that_varies_with_the_row():
    X, y = make_moons(600, noise=0.1, random_state=0)
    model = TAMLPClassifier(n_units=(6, 5), random_state=0).fit(X, y)
    shares = model.unit_relevance(X, layer=1)
    assert shares.shape == (600, 5)
    assert_allclose(shares.sum(axis=1), 1)
    assert shares.std(axis=0).max() > 0.1


def test_averaged_networks_read_as_one_wide_layer():
    X, y = make_friedman1(400, 5, random_state=0)
    model = TAMLPRegressor(n_units=5, n_networks=2, max_iter=5, random_state=0).fit(
        X, y
    )
    activations = model.pre_activations(X[:1])[0]
    shares = model.unit_relevance(X[:1])[0]
    assert model.layer_sizes_ == activations.shape == (10,)
    assert shares.sum() == pytest.approx(1)
    found = [
        model.activation_functions([a], relevance=share)[0, unit]
        for unit, (a, share) in enumerate(zip(activations, shares, strict=True))
    ]
    outputs = model._network.layer_values(model._features(X[:1]), 0, "outputs")
    assert_allclose(found, outputs[0])


def test_activations_on_the_inputs_find_thresholds(monkeypatch):
    X = np.random.default_rng(0).uniform(-1, 1, (1500, 8))
    y, errors = (X > 0.3).sum(axis=1), []
    for n_inner in (training._INPUT_INNER, 0):
        monkeypatch.setattr(training, "_INPUT_INNER", n_inner)
        model = TAMLPRegressor(n_units=5, random_state=0).fit(X[:1000], y[:1000])
        errors.append(1 - model.score(X[1000:], y[1000:]))
    assert errors[0] < 0.5 * errors[1]
