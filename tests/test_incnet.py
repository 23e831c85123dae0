"""The Kalman filter, and how IncNet lives through a stream."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.linear_model import LinearRegression

from sktransfer import IncNetClassifier, IncNetRegressor
from sktransfer._models.incnet.network import FilteredNetwork
from sktransfer.datasets import make_mackey_glass
from sktransfer.transfer import Gaussian, available_transfers


def wave(n_rows, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 2))
    return X, np.sin(2 * X[:, 0]) * X[:, 1] + noise * rng.normal(size=n_rows)


def variances(network):
    return network.covariance.cells[network.covariance.diagonal_cells()]


def frozen_filter(solver):
    """Return a filter with three fixed Gaussians that has learned 60 rows, and those."""
    X, y = wave(60)
    rows, y = np.column_stack([X, np.ones(60)]), 0.3 * y
    network = FilteredNetwork.empty(Gaussian(), solver, 2, 1)
    network.widen(3)
    for center in X[:3]:
        network.add_unit(np.append(center, 0), 1.0, np.zeros(1), center, 0)
    network.covariance.cells[network.covariance.diagonal_cells()[:9]] = 0
    prior = variances(network)[9:]
    network.noise[:] = 0.25
    for row, value in zip(rows, y, strict=True):
        network.learn(row, np.array([value]), np.array([0, 0, 1, 0, 0, 0.0]))
    units = np.exp(-np.square(X[:, None] - X[:3]).sum(axis=2))
    return network, rows, np.hstack([units, rows]), y, prior


@pytest.mark.parametrize("solver", ["ekf", "fast_ekf"])
def test_with_frozen_geometry_the_filter_is_bayesian_linear_regression(solver):
    network, rows, design, y, prior = frozen_filter(solver)
    covariance = np.linalg.inv(np.diag(1 / prior) + design.T @ design / 0.25)
    assert_allclose(network.params[9:], covariance @ design.T @ y / 0.25, atol=1e-7)
    expected = np.einsum("ri,ij,rj->r", design, covariance, design)
    assert_allclose(network.uncertainty(rows)[:, 0], expected, rtol=1e-6)


def test_pruning_gives_the_regression_without_that_unit():
    network, _, design, y, prior = frozen_filter("ekf")
    network.prune_unit(0)
    rest = design[:, 1:]
    expected = np.linalg.solve(np.diag(0.25 / prior[1:]) + rest.T @ rest, rest.T @ y)
    assert_allclose(network.params[6:], expected, atol=1e-7)


def test_merging_twin_units_keeps_the_predictions_and_their_uncertainty():
    network, rows, *_ = frozen_filter("ekf")
    network.params[3:6] = network.params[:3]
    before = network.predict(rows), network.uncertainty(rows)
    network.merge_units(0, 1, ratio=1.0)
    assert network.n_units == 2
    assert_allclose((network.predict(rows), network.uncertainty(rows)), before)


def test_an_update_rounds_alike_wherever_its_arrays_lie():
    params, row = np.random.default_rng(0).normal(size=(2, 2000))
    network = FilteredNetwork.empty(Gaussian(), "lms", 2, 1)
    network.widen(len(row))
    y, settings, results, held = np.ones(1), np.array([0, 1, 1, 0, 0, 0.0]), set(), []
    for _ in range(100):
        # Once the heap's holes are full, the kernel allocates just behind `params`.
        held += [np.empty(size) for size in range(1, 40) for _ in range(40)]
        network.params, network.noise[:] = params.copy(), 1
        held.append(network.params)
        results.add(network.learn(row, y, settings))
    assert len(results) == 1


def awkward_stream():
    X, y = wave(400)
    frame = pd.DataFrame(X, columns=["a", "b"])
    frame["late"] = np.where(np.arange(400) > 300, X[::-1, 0], 5.0)
    frame["kind"] = pd.Series(
        [None] * 3 + ["x"] * 97 + ["y", "z", "x"] * 100, dtype=object
    )
    frame.loc[::17, "a"] = np.nan
    return frame, y + (frame["kind"] == "z")


@settings(max_examples=4)
@given(cuts=st.sets(st.integers(1, 399), max_size=6))
def test_cutting_and_pickling_a_stream_change_nothing(cuts):
    X, y = awkward_stream()
    whole, model = (
        IncNetRegressor(random_state=0).partial_fit(X, y),
        IncNetRegressor(random_state=0),
    )
    for start, stop in pairwise(sorted({0, 1, *cuts, 400})):
        model = pickle.loads(
            pickle.dumps(model.partial_fit(X[start:stop], y[start:stop]))
        )
        model.predict(X[:1])
    assert_array_equal(
        model.predict(X, return_std=True), whole.predict(X, return_std=True)
    )


def test_a_late_level_and_a_column_that_starts_to_vary_are_learned_without_a_spike():
    rng = np.random.default_rng(0)
    is_late = np.arange(3000) >= 1000
    X = pd.DataFrame(
        {"a": rng.normal(size=3000), "b": 50 + 1e6 * is_late * rng.normal(size=3000)}
    )
    X["kind"] = np.where(is_late & (rng.random(3000) < 0.5), "new", "old")
    y = X["a"] + X["b"] / 1e6 + (X["kind"] == "new") + 0.1 * rng.normal(size=3000)
    model = IncNetRegressor(random_state=0).partial_fit(X, y)
    assert model.score(X[2000:], y[2000:]) > 0.97
    assert model.history_["error"].max() < 2 * y.std()


def test_a_target_that_starts_constant_is_learned():
    X, y = wave(3000)
    y = np.where(np.arange(3000) < 600, 0, 1e4 * y)
    assert (
        IncNetRegressor(random_state=0).partial_fit(X, y).score(X[600:], y[600:]) > 0.9
    )


def test_after_an_abrupt_change_it_recovers_and_drops_the_dead_units():
    model = IncNetRegressor(random_state=0).partial_fit(*wave(4000))
    n_before = model.n_units_
    X, y = wave(8000, seed=1)
    y = X[:, 0] + 0.1 * np.random.default_rng(2).normal(size=8000)
    assert model.partial_fit(X[:1000], y[:1000]).score(X, y) > 0.97
    assert model.partial_fit(X[1000:], y[1000:]).n_units_ <= n_before / 2


def test_noise_grows_few_units_in_bounded_memory():
    rng = np.random.default_rng(0)
    model = IncNetRegressor(random_state=0)
    model.partial_fit(rng.normal(size=(20_000, 3)), rng.normal(size=20_000))
    assert model.n_units_ <= 3
    assert 256 <= len(model.history_["error"]) <= 512


@pytest.mark.parametrize("solver", ["ekf", "fast_ekf"])
def test_the_covariance_stays_symmetric_and_positive_definite(solver):
    model = IncNetRegressor(solver=solver, random_state=0).partial_fit(
        *wave(3000, noise=0)
    )
    covariance = model._stream.network.covariance
    for first in covariance.bounds[:-1]:
        block = covariance.block_of(first)[1]
        assert_array_equal(block, block.T)
        np.linalg.cholesky(block)


def test_intervals_cover_their_share():
    X, y = wave(2000, seed=1)
    mean, std = (
        IncNetRegressor(random_state=0).partial_fit(*wave(3000)).predict(X, True)
    )
    assert np.mean(abs(y - mean) < 1.645 * std) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("growth", ["statistical", "distance"])
@pytest.mark.parametrize("solver", ["ekf", "fast_ekf", "lms"])
def test_each_solver_and_growth_learns(solver, growth):
    model = IncNetRegressor("gaussian", solver=solver, growth=growth, random_state=0)
    assert model.partial_fit(*wave(3000)).score(*wave(500, seed=1)) > 0.75


@pytest.mark.parametrize("transfer", available_transfers(IncNetRegressor))
def test_each_transfer_learns(transfer):
    X = wave(600)[0]
    y = np.tanh(4 * X[:, 0]) - X[:, 0] / 2 + 0.2 * X[:, 1]
    line = LinearRegression().fit(X, y).score(X, y)
    assert (
        IncNetRegressor(transfer, random_state=0).partial_fit(X, y).score(X, y)
        > line + 0.2
    )


def test_mackey_glass_beats_the_published_error():
    X, y = make_mackey_glass()
    model = IncNetRegressor(max_units=11, max_iter=5, random_state=0).fit(
        X[:500], y[:500]
    )
    assert np.sqrt(np.mean((model.predict(X[500:]) - y[500:]) ** 2)) < 0.0272


def test_the_classifiers_probabilities_match_how_often_it_is_right():
    X, y = make_blobs(4000, centers=[[0, 0], [2, 0], [0, 2]], random_state=0)
    model = IncNetClassifier(random_state=0).partial_fit(X[:2000], y[:2000], [0, 1, 2])
    confidence = model.predict_proba(X[2000:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[2000:], y[2000:]), abs=0.04)
    assert confidence > 0.72


def test_a_full_filter_too_large_is_refused():
    with pytest.raises(ValueError, match="fast_ekf"):
        IncNetRegressor(solver="ekf").partial_fit(np.zeros((1, 1000)), [0])
