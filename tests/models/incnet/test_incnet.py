"""The Kalman filter, and how IncNet lives through a stream."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.datasets import make_blobs
from sklearn.linear_model import LinearRegression

from sktransfer import IncNetClassifier, IncNetRegressor
from sktransfer._models.incnet.covariance import variances
from sktransfer._models.incnet.forward import biradial
from sktransfer._models.incnet.inputs import StreamEncoder
from sktransfer._models.incnet.kalman import _logit_step
from sktransfer._models.incnet.learning import filter_rows, learn
from sktransfer._models.incnet.stream import Stream
from sktransfer._runtime.compile import Kernel
from sktransfer.datasets import make_mackey_glass
from sktransfer.transfer import Biradial, Gaussian, available_transfers


def wave(n_rows, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 2))
    return X, np.sin(2 * X[:, 0]) * X[:, 1] + noise * rng.normal(size=n_rows)


def plain_encoder(origin, scale, n_columns):
    ends = np.full(n_columns, np.inf)
    scaling = np.full(n_columns, origin), np.full(n_columns, scale)
    return StreamEncoder(*scaling, -ends, ends, np.empty(0))


def unscaled_stream(transfer, solver, max_units, n_outputs=1):
    options = {"statistical": True, "is_classifier": False, "seed": 0}
    stream = Stream.begin(
        2, n_outputs, transfer=transfer, solver=solver, max_units=max_units, **options
    )
    stream.encoder = plain_encoder(0.0, 1.0, 2)
    return stream


def frozen_filter(solver, n_outputs=1, centers=(0, 1, 2)):
    """Return a stream with three fixed Gaussians that has learned 60 rows.

    With it come the rows, the design matrix, the first output's targets, and the prior.
    """
    X, y = wave(60)
    y = 0.3 * np.column_stack([y, X[:, 0] ** 2])[:, :n_outputs]
    stream = unscaled_stream(Gaussian(), solver, 3, n_outputs)
    stream.drift_scale, network, features = 0.0, stream.network, 3 * np.arcsinh(X / 3)
    for center in features[list(centers)]:
        network.add(np.r_[center, 0], np.zeros(n_outputs), 1.0, 0)
    variances(network.shape_blocks)[:] = 0
    variances(network.blocks)[0, : 9 * (solver == "ekf")] = 0
    prior = variances(network.blocks).ravel()[-6:].copy()
    for row, values in zip(X, y, strict=True):
        network.noise[:] = 0.25
        stream.memory[0], stream.targets[0] = row, [*values, 1]
        filter_rows(stream, 0, 1)
    network.noise[:] = 0.25
    units = np.exp(-np.square(features[:, None] - features[:3]).sum(axis=2))
    return stream, X, np.column_stack([units, features, np.ones(60)]), y[:, 0], prior


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("solver", ["ekf", "fast_ekf"])
def test_with_frozen_geometry_the_filter_is_bayesian_linear_regression(
    solver, n_outputs
):
    stream, X, design, y, prior = frozen_filter(solver, n_outputs)
    covariance = np.linalg.inv(np.diag(1 / prior) + design.T @ design / 0.25)
    weights = stream.network.params[9:15]
    assert_allclose(weights, covariance @ design.T @ y / 0.25, atol=1e-7)
    expected = 0.25 + np.einsum("ri,ij,rj->r", design, covariance, design)
    assert_allclose(stream.deviations(X)[:, 0] ** 2, expected, rtol=1e-6)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("solver", ["ekf", "fast_ekf"])
def test_pruning_gives_the_regression_without_that_unit(solver, n_outputs):
    stream, _, design, y, prior = frozen_filter(solver, n_outputs)
    stream.network.births[1:] = 1000  # Only the first unit is old enough to go.
    stream.network.prune(age=1000, n_rows=60, strictness=1e9)
    rest = design[:, 1:]
    expected = np.linalg.solve(np.diag(0.25 / prior[1:]) + rest.T @ rest, rest.T @ y)
    assert_allclose(stream.network.params[10:15], expected, atol=1e-7)


@pytest.mark.parametrize("solver", ["ekf", "fast_ekf"])
def test_pruning_one_of_twin_units_keeps_the_predictions(solver):
    stream, X, *_ = frozen_filter(solver, n_outputs=2, centers=(0, 0, 2))
    stream.network.births[2] = 1000
    before = stream.predict(X)
    stream.network.prune(age=1000, n_rows=60, strictness=1.0)
    assert len(stream.network.units) == 2
    assert_allclose(stream.predict(X), before, atol=0.1 * before.std())


def test_units_that_are_salient_and_unlike_stay():
    stream = frozen_filter("fast_ekf")[0]
    stream.network.prune(age=1000, n_rows=60, strictness=0.0)
    assert len(stream.network.units) == 3


def test_forgetting_moves_the_covariance_towards_the_prior():
    network = frozen_filter("ekf")[0].network
    params, covariance = network.params.copy(), network.blocks[0].copy()
    network.forget(0.25)
    assert_allclose(network.blocks[0], 0.75 * covariance + np.diag(network.priors) / 4)
    assert_allclose(network.params, params * np.repeat([1, 0.75, 1], [9, 3, 3]))


@settings(max_examples=20)
@given(logit=st.floats(-8, 8), variance=st.floats(0.01, 20), weight=st.floats(0.1, 50))
def test_a_logit_moves_to_the_mode_of_its_posterior(logit, variance, weight):
    error, total = _logit_step(expit(logit), True, weight, variance)
    mode = brentq(lambda m: m / variance - weight * expit(-logit - m), 0, 1e4)
    assert variance * error / total == pytest.approx(mode, rel=1e-3)
    assert total > variance


def test_features_follow_their_formula():
    cells = np.r_[np.nan, 1e308, -1e308, 1 + 1e-9, np.linspace(-90, 90, 31)][:, None]
    found = plain_encoder(1.0, 2.0, 1).transform(cells)
    expected = np.nan_to_num(3 * np.arcsinh((cells - 1) / 6)).clip(-12, 12)
    assert_allclose(found, expected, atol=1e-14)


def test_from_independent_parameters_the_fast_filter_takes_the_full_ones_step():
    steps = []
    for solver in ("ekf", "fast_ekf"):
        stream = unscaled_stream(Biradial(), solver, 2)
        for shape in np.random.default_rng(0).normal(0, 0.5, (2, 6)):
            stream.network.add(shape, shape[:1], 2.0, 0)
        before = stream.network.params.copy()
        stream.memory[0], stream.targets[0] = [0.3, -0.2], 1
        filter_rows(stream, 0, 1)
        steps.append(stream.network.params - before)
    assert steps[0].all()
    assert_allclose(*steps)


def test_the_compiled_units_and_their_slopes_are_the_transfers():
    rng = np.random.default_rng(0)
    shapes, row = rng.normal(size=(3, 15)), rng.normal(size=5)
    units, slopes = np.zeros(3), np.zeros((3, 15))
    Kernel(biradial)(row, shapes.ravel(), np.array([1.0, 0, 1]), units, slopes)
    expected, vjp = Biradial().forward(shapes[::2], row[None])
    assert_allclose(units[::2], expected[0])
    assert_allclose(slopes[::2], vjp(np.ones((1, 2))), atol=1e-15)


def test_an_update_rounds_alike_wherever_its_arrays_lie():
    X = np.random.default_rng(0).normal(size=(9, 2000))
    model = IncNetRegressor(max_units=0, solver="lms").partial_fit(X[:8], X[:8, 0])
    results, held = set(), []
    for _ in range(60):
        stream = model._stream.copy()
        # Once the heap's holes are full, the kernel allocates just behind `params`.
        held += [np.empty(size) for size in range(1, 40) for _ in range(40)]
        stream.network.params = stream.network.params.copy()
        learn(stream, X[8:], np.ones((1, 2)))
        results.add(stream.network.params.tobytes())
        held.append(stream.network)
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
    whole = IncNetRegressor(random_state=0).partial_fit(X, y)
    model = IncNetRegressor(random_state=0)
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
    network = model._stream.network
    for block in (*network.shape_blocks, *network.blocks):
        assert_array_equal(block, block.T)
        used = block.any(axis=0)
        np.linalg.cholesky(block[np.ix_(used, used)])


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
