"""The scalar functions, the losses and the network, against independent references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn import metrics

from sktransfer._models.rbf.network import average
from sktransfer._models.rbf.plain import start_network
from sktransfer._runtime import scalar as _scalar
from sktransfer._runtime.threads import Workers
from sktransfer._training.losses import LogLoss, Pinball, SquaredError, Tweedie
from sktransfer._training.objective import Data, Trainee
from sktransfer.transfer import get_transfer
from sktransfer.transfer._algebra import elementwise
from tests.estimators.quick import directional_check


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_exp_and_log_agree_with_numpy(dtype, error):
    exp, log = _scalar.exp, _scalar.log

    @elementwise
    def exp_and_log(a):
        return exp(a), log(abs(a))

    x = np.r_[np.linspace(-34.9, 34.9, 1000), np.logspace(-30, 1, 100)].astype(dtype)
    powers, logs = exp_and_log.evaluate(x[:, None])
    assert_allclose(powers[:, 0], np.exp(x.astype(float)), rtol=error)
    assert_allclose(logs[:, 0], np.log(abs(x.astype(float))), rtol=error, atol=error)


RNG = np.random.default_rng(0)
COUNTS, LABELS = RNG.poisson(2, (12, 1)).astype(float), np.arange(12)


@pytest.mark.parametrize(
    ("loss", "y", "n_outputs", "reference"),
    [
        (SquaredError(), COUNTS, 1, lambda y, p: metrics.mean_squared_error(y, p) / 2),
        (
            Pinball(0.8),
            COUNTS,
            1,
            lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.8),
        ),
        (Tweedie(), COUNTS, 1, lambda y, p: metrics.mean_poisson_deviance(y, p) / 2),
        (LogLoss(2), LABELS % 2, 1, metrics.log_loss),
        (LogLoss(3), LABELS % 3, 3, metrics.log_loss),
    ],
)
def test_losses_agree_with_scikit_learn_and_finite_differences(
    loss, y, n_outputs, reference
):
    raw = np.random.default_rng(1).normal(size=(12, n_outputs))
    values, gradient = loss(raw, y)
    assert values.mean() == pytest.approx(reference(y, loss.predict(raw)))
    slopes = approx_fprime(
        raw.ravel(), lambda r: loss(r.reshape(raw.shape), y)[0].sum()
    )
    assert_allclose(gradient.ravel(), slopes, atol=1e-5)


def make_network(rng, n_units=7):
    X = rng.normal(size=(30, 3))
    X[rng.random(X.shape) < 0.1] = np.nan
    data = Data(X, rng.normal(size=(30, 2)), rng.random(30), SquaredError())
    transfers = [get_transfer(name) for name in ("biradial", "gaussian", "logistic")]
    stand_ins = np.tile([-1.0, 0.2, 1.0], (3, 1))
    network = start_network(
        transfers, n_units, data, stand_ins, rng, linear=True, frozen=False
    )
    network.params = network.params + 0.2 * rng.normal(size=len(network.params))
    return network, data


def test_the_networks_gradient_with_dropout_and_missing_cells():
    rng = np.random.default_rng(0)
    network, data = make_network(rng)
    exact, numeric = directional_check(network, data.X, rng, mask=rng.random((7, 30)))
    assert exact == pytest.approx(numeric, rel=1e-6)


def test_the_objectives_gradient():
    rng = np.random.default_rng(0)
    network, data = make_network(rng)
    trainee, params = Trainee.start(network, data, rng, 0.7), 1.1 * network.params
    with Workers(1) as workers:
        slopes = approx_fprime(params, lambda p: trainee.objective(p, workers)[0])
        assert_allclose(trainee.objective(params, workers)[1], slopes, atol=1e-4)


def test_the_jacobian():
    network, data = make_network(np.random.default_rng(0))
    slopes = approx_fprime(
        network.params, lambda p: network.forward(p, data.X)[0].ravel()
    )
    assert_allclose(
        network.jacobian(network.params, data.X).reshape(60, -1), slopes, atol=1e-5
    )


def test_the_averaged_network_gives_the_mean_of_its_parts():
    rng = np.random.default_rng(0)
    (first, data), (second, _) = make_network(rng, 7), make_network(rng, 5)
    mean = (first.predict(data.X) + second.predict(data.X)) / 2
    assert_allclose(average([first, second]).predict(data.X), mean)
