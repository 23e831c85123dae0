"""The compiled steps on named transfer functions, against the loop in Python."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1

from sktransfer import BiradialRBFRegressor
from sktransfer._models.constraints import Constraints
from sktransfer._models.rbf.hidden import hidden_layer
from sktransfer._models.rbf.monotone import constrain
from sktransfer._models.rbf.plain import start_network
from sktransfer._models.rbf.start import grow
from sktransfer._training.losses import SquaredError
from sktransfer._training.objective import Data, Trainee
from sktransfer.transfer import (
    Gaussian,
    Multiquadric,
    Multistep,
    SemiBiradial,
    Tanh,
    available_transfers,
    get_transfer,
)
from tests.steps import assert_same_steps

LAYERS = {name: [get_transfer(name)] for name in available_transfers()} | {
    "shared leaks": [SemiBiradial(per_feature=False)],
    "surrogate": Multistep().surrogates()[:1],
    "mixed": [Gaussian(), get_transfer("normalized_gaussian"), Multiquadric(0.3)],
}


def started(transfers):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 3)).astype(np.float32)
    y = X[:, :1] * X[:, 1:2]
    X[rng.random(X.shape) < 0.1] = np.nan
    data = Data(X, y, 0.5 + rng.random(70), SquaredError())
    layer = [transfer._in_network() for transfer in transfers]
    stand_ins = np.tile([-1, 0.2, 1], (3, 1))
    network = start_network(layer, 7, data, stand_ins, rng, linear=True, frozen=False)
    network.params += 0.2 * rng.normal(size=len(network.params))
    assert hidden_layer(network)
    return network, data


@pytest.mark.parametrize("name", LAYERS)
def test_compiled_steps_are_the_steps_that_python_takes(name):
    assert_same_steps(*started(LAYERS[name]))


def test_they_are_with_frozen_units_and_with_signs_too():
    network, data = started([Tanh()])
    assert_same_steps(replace(network, frozen=True), data)
    assert_same_steps(constrain(network, np.array([1, -1, 0])), data)


@pytest.mark.parametrize("size", [8, 15])
def test_adding_units_changes_no_prediction(size):
    network, data = started(LAYERS["mixed"])
    trainee = Trainee.start(network, data, np.random.default_rng(0))
    grown = grow(trainee, size, Constraints.free(3))
    X = data.X.astype(float)
    assert (grown.unit_outputs(X).std(axis=0) > 0).sum() == size
    assert_allclose(grown.predict(X), network.predict(X), atol=1e-12)


def test_on_many_rows_the_size_follows_the_signal():
    X, y = make_friedman1(6000, 40, random_state=0)
    noise = np.random.default_rng(0).normal(size=6000)
    model = BiradialRBFRegressor("biradial", effort="quick", random_state=0)
    assert model.fit(X, y).n_units_ > 1.3 * model.fit(X, y + 15 * noise).n_units_


def test_a_pattern_too_fine_for_gentle_sigmoids_is_learned_by_steep_ones():
    X = np.random.default_rng(0).uniform(-1, 1, (700, 1))
    y, model = np.sin(60 * X[:, 0]), BiradialRBFRegressor("logistic", random_state=0)
    assert model.fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.5


class Sine(Tanh):
    def output(self, activations):
        return np.sin(activations), np.cos(activations)


class Narrowed(Gaussian):
    def marginalize(self, params, X, stand_ins):
        outputs, vjp = super().marginalize(params, X, stand_ins)
        return outputs**4, lambda weights: vjp(4 * outputs**3 * weights)


@pytest.mark.parametrize("transfer", [Sine(), Narrowed(), ("tanh", Narrowed())])
def test_a_subclass_is_trained_by_its_own_maths(transfer):
    X = np.linspace(-2, 2, 200)[:, None]
    options = {"solver": "adam", "alpha": 1e-3, "max_iter": 60, "random_state": 0}
    model = BiradialRBFRegressor(transfer, n_units=8, linear_term=False, **options)
    assert model.fit(X, np.cos(3 * X[:, 0])).score(X, np.cos(3 * X[:, 0])) > 0.98


def test_an_option_that_is_set_after_a_call_takes_effect():
    transfer, params, X = Multiquadric(), np.zeros((1, 2)), np.array([[3.0]])
    assert_allclose(transfer.forward(params, X)[0], 10**0.5)
    assert_allclose(transfer.set_params(exponent=0.2).forward(params, X)[0], 10**0.2)
