"""The kernels with the JIT off, where Python checks every index, against themselves compiled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sktransfer as st
from sktransfer._runtime.compile import Kernel
from sktransfer.transfer import available_transfers, get_transfer
from tests.estimators.quick import outputs, problem


@pytest.fixture
def both_ways(monkeypatch):
    """Give a function that checks that a job has one result, compiled and not."""

    def check(job, tolerance):
        compiled = job()
        monkeypatch.setattr(Kernel, "__call__", lambda self, *args: self.loop(*args))
        with np.errstate(all="ignore"):
            assert_allclose(job(), compiled, rtol=tolerance, atol=tolerance)

    return check


@pytest.mark.parametrize("name", available_transfers())
def test_a_transfer(both_ways, name):
    transfer, rng = get_transfer(name), np.random.default_rng(0)
    X, weights = rng.normal(size=(2, 4, 3))
    params = transfer.initialize(X[:3].copy(), X, 0.3, rng)
    params += 0.3 * rng.normal(size=params.shape)
    X[0, 1] = np.nan

    def job():
        passes = [transfer.marginalize(params, X, np.tile([-1.0, 1.0], (3, 1)))]
        if hasattr(transfer, "log_density"):
            passes.append(transfer.log_density(params, X))
        return np.hstack(
            [np.r_[out.ravel(), vjp(weights).ravel()] for out, vjp in passes]
        )

    both_ways(job, 1e-5)  # NumPy keeps a Python float times a float32 in float32.


@pytest.mark.parametrize(
    "model",
    [
        st.BiradialRBFClassifier(n_units=96, alpha=1, max_iter=1, n_jobs=1),
        st.BiradialRBFRegressor(
            effort="quick", n_networks=4, alpha=1, max_iter=1, n_jobs=1
        ),
        st.BiradialRBFRegressor(
            n_units=2, alpha=1, max_iter=2, solver="adam", loss="poisson"
        ),
        st.BiradialRBFRegressor(
            n_units=2, alpha=1, max_iter=2, solver="adam", loss="absolute_error"
        ),
        st.IncNetRegressor(max_units=2, max_iter=6),
        st.IncNetRegressor(max_units=2, max_iter=6, solver="lms", growth="distance"),
        st.IncNetClassifier(max_units=2, max_iter=6, solver="fast_ekf"),
        st.TAMLPRegressor(n_units=5, n_inner_units=1, max_iter=1),
    ],
    indirect=True,
)
def test_a_small_fit(both_ways, model):
    X = problem(model, 9)[0]
    y, X[0, 1] = np.digitize(abs(X[:, 0]), [0.2, 0.8]), np.nan
    model.set_params(random_state=0)
    both_ways(lambda: outputs(model.fit(X, y), X), 0.02)
