"""The default model: its kinds of unit, its compiled steps, and its weights."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neural_network import MLPRegressor

from sktransfer import BiradialRBFClassifier, BiradialRBFRegressor, TAMLPRegressor
from sktransfer._models.constraints import Constraints
from sktransfer._models.imputation import Imputer
from sktransfer._models.rbf.oblique import ObliqueBoxes
from sktransfer._models.rbf.ridges import DeepRidges, Ridges
from sktransfer._models.rbf.start import grow, start_kind
from sktransfer._training.calibration import weigh
from sktransfer._training.losses import LogLoss, Pinball, SquaredError
from sktransfer._training.objective import Data, Trainee
from sktransfer._training.screening import screen
from sktransfer._training.validation import Validation
from sktransfer.datasets import make_two_spirals
from tests.estimators.quick import directional_check
from tests.steps import assert_same_steps

ALL_KINDS = [ObliqueBoxes, Ridges, DeepRidges]
FREE = Constraints.free(3)
KNOTS = np.tile([-1.0, 0.2, 1.0], (3, 1))


def member(kind, loss=None, missing=0.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)).astype(np.float32)
    y = (X[:, :1] * X[:, 1:2]).astype(np.float32)
    y = np.digitize(y[:, 0], [-0.2, 0.2]) if isinstance(loss, LogLoss) else y
    X[rng.random(X.shape) < missing] = np.nan
    data = Data(X, y, 0.5 + rng.random(300), loss or SquaredError())
    data = data.starting_from(rng.normal(0, 0.1, (300, len(data.baseline))))
    network = start_kind(kind, 10, data, np.arange(300), KNOTS, rng, FREE, linear=True)
    moves = 0.2 * rng.normal(size=len(network.params))
    network.params = network.params + moves * (network.rates > 0)
    return network, data


def oblique_formula(units, params, x):
    stretches, axes, centers, widths = np.split(params, [15, 63, 63 + 10 * 16])
    warped = []
    for value, logs in zip(x, stretches.reshape(3, 5), strict=True):
        points = np.r_[-50, KNOTS[0], 50]
        heights = np.r_[0, np.cumsum(np.diff(points) * np.exp(logs[:4] + logs[4]))]
        warped.append(np.diff(np.interp([0, value], points, heights))[0])
    offsets = axes.reshape(16, 3) @ warped - centers.reshape(10, 16)
    b, s = np.exp(widths).reshape(10, 16), units.slope
    return (expit(s * (offsets + b)) * expit(-s * (offsets - b))).prod(axis=1)


def ridge_formula(units, params, x):
    for width in (*units.inner, 10):
        W, theta, params = np.split(params, [width * len(x), width * (len(x) + 1)])
        outputs = np.hypot(W.reshape(width, -1) @ x + theta, 0.3)
        x = (outputs - units.offset) * units.gain
    return outputs


FORMULAS = {
    ObliqueBoxes: oblique_formula,
    Ridges: ridge_formula,
    DeepRidges: ridge_formula,
}


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_each_kind_computes_its_formula(kind):
    network, data = member(kind)
    X, (params,) = data.X[:20].astype(float), network.split(network.params)[0]
    expected = [FORMULAS[kind](network.transfers[0], params, x) for x in X]
    assert_allclose(network.unit_outputs(X), expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_each_kinds_gradient(kind):
    network, data = member(kind, missing=0.1)
    X, rng = data.X[:30].astype(float), np.random.default_rng(1)
    exact, numeric = directional_check(network, X, rng, mask=rng.random((10, 30)))
    assert exact == pytest.approx(numeric, rel=1e-6)


@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.parametrize("loss", [SquaredError(), Pinball(0.8), LogLoss(3)])
def test_compiled_steps_are_the_steps_that_python_takes(kind, loss):
    assert_same_steps(*member(kind, loss, missing=0.1))


def test_the_costly_kinds_are_trained_for_a_fine_pattern_and_not_for_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    fine = np.sin(3 * abs(X[:, :2].sum(axis=1)) - 3 * abs(X[:, 2] - X[:, 3]))
    model = BiradialRBFRegressor(random_state=0).fit(X[:3000], fine[:3000])
    assert "deep_ridges" in model.transfer_
    assert model.score(X[3000:], fine[3000:]) > 0.9
    model.fit(X, X[:, 0] + rng.normal(size=4000))
    assert set(model.transfer_) <= {"sparse_boxes", "ridges"}


def test_many_rows_rule_a_kind_out_and_few_do_not():
    y, noise = np.random.default_rng(0).normal(size=(2, 4000, 1))
    found = []
    for n in (3, 4000):
        rows = Data(np.empty((n, 0)), (y + noise)[:n], np.ones(n), SquaredError())
        outputs = [share * y[:n] for share in (1, 0, 0)]
        found.append(weigh(outputs, Validation(rows, [], rows)))
    assert found[0].min() > 0.15
    assert_allclose(found[1], [1, 0, 0], atol=2 / np.sqrt(4000))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_step_plus_a_smooth_surface_beats_both_boosting_and_the_mlp():
    X, y = make_friedman1(2500, noise=0.3, random_state=0)
    y += 5 * (X[:, 5] > 0.8)
    ours, *peers = (
        1 - model(random_state=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
        for model in (BiradialRBFRegressor, HistGradientBoostingRegressor, MLPRegressor)
    )
    assert ours < 0.5 * min(peers)


@pytest.mark.parametrize(
    ("options", "n_networks"),
    [
        ({"n_units": 100, "n_networks": 6}, 6),
        ({"n_units": 100, "n_networks": 2}, 2),
        ({"n_units": 100, "solver": "lbfgs"}, 1),
        ({"n_units": 1}, 1),
    ],
)
def test_the_users_sizes_are_kept(options, n_networks):
    X, y = make_friedman1(200, random_state=0)
    model = BiradialRBFRegressor(max_iter=3, random_state=0, **options).fit(X, y)
    assert model.unit_activations(X).shape == (200, options["n_units"])
    assert model.n_networks_ == n_networks


def test_one_more_unit_does_not_change_the_algorithm():
    X, y = make_friedman1(1400, noise=1, random_state=0)
    errors = []
    for options in [{"n_units": n} for n in (63, 64, 95, 96, 129)] + [
        {"n_units": 100, "alpha": 0.3}
    ]:
        model = BiradialRBFRegressor(random_state=0, **options).fit(X[:400], y[:400])
        assert model.unit_activations(X[:2]).shape == (2, options["n_units"])
        errors.append(1 - model.score(X[400:], y[400:]))
    assert max(errors[:5]) < 1.25 * min(errors)


def test_a_stored_blend_goes_on_learning():
    X, y = make_friedman1(300, random_state=0)
    model = BiradialRBFRegressor(max_iter=2, warm_start=True, random_state=0).fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    before = model.score(X, y)
    assert model.set_params(max_iter=30).fit(X, y).score(X, y) > before
    assert model.partial_fit(X, y).score(X, y) > before
    small = BiradialRBFRegressor(n_units=96, max_iter=1, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="blend"):
        small.set_params(solver="least_squares").fit(X, y)


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 0.95),
        ({"n_units": 50}, 0.97),
        ({"transfer": "biradial", "n_units": 100}, 0.95),
        ({"transfer": "biradial"}, 0.95),
        ({"transfer": "gaussian"}, 0.9),
    ],
)
def test_the_two_spirals_are_learned_between_their_points(options, least):
    model = BiradialRBFClassifier(random_state=0, **options).fit(*make_two_spirals())
    assert model.score(*make_two_spirals(between=True)) >= least


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_growing_changes_no_prediction(kind):
    network, data = member(kind, missing=0.1)
    grown = grow(Trainee.start(network, data, np.random.default_rng(0)), 14, FREE)
    X = data.X.astype(float)
    assert grown.unit_outputs(X)[:, 10:].std(axis=0).min() > 0
    assert_allclose(grown.predict(X), network.predict(X), atol=1e-12)


def test_size_follows_the_signal_and_the_effort():
    X, y = make_friedman1(5000, random_state=0)
    noisy = y + 15 * np.random.default_rng(0).normal(size=5000)
    quick, normal = (
        BiradialRBFRegressor(effort=e, random_state=0) for e in ("quick", "normal")
    )
    widths = [
        max(model.fit(X[:4000], target[:4000])._smooth.sizes)
        for model, target in [(normal, noisy), (normal, y), (quick, y)]
    ]
    assert widths[1] > 1.5 * max(widths[0], widths[2])
    assert 0.97 < quick.score(X[4000:], y[4000:]) < normal.score(X[4000:], y[4000:])
    assert quick.set_params(n_units=99, max_iter=3).fit(X[:500], y[:500]).n_iter_ == 3
    assert quick.n_units_ == 99


@pytest.mark.parametrize("kind", [BiradialRBFRegressor, TAMLPRegressor])
def test_a_few_columns_of_hundreds_are_found_even_without_a_slope(kind):
    X = np.random.default_rng(0).normal(size=(1600, 400))
    y = X[:, 7] ** 2 + X[:, 300] + 0.3 * X[:, 399]
    model = kind(random_state=0).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.9
    assert set(np.argsort(model.feature_importances_)[-3:]) == {7, 300, 399}


def test_a_column_that_only_changes_anothers_effect_is_not_screened_away():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 300)).astype(np.float32)
    y = X[:, [3]] * (1 + X[:, [250]]) + 0.5 * rng.normal(size=(1500, 1))
    kept = screen(Data(X, y.astype(np.float32), np.ones(1500), SquaredError()), rng)
    assert {3, 250} <= set(kept)
    assert len(kept) < 60


def test_signal_spread_over_all_the_columns_is_not_screened_away():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 300)).astype(np.float32)
    data = Data(X, X.sum(axis=1, keepdims=True), np.ones(1000), SquaredError())
    assert screen(data, rng) is None


def test_a_missing_feature_gets_its_conditional_mean():
    rng = np.random.default_rng(0)
    covariance = np.array([[1, 0.8, 0.5], [0.8, 1, 0.3], [0.5, 0.3, 1]])
    X = rng.multivariate_normal(np.zeros(3), covariance, 50_000)
    holed = np.array([[np.nan, 1, -1], [np.nan, 1.5, np.nan], [1, 2, 3]])
    filled = Imputer.fit(X, np.arange(3)).fill(holed)
    first = covariance[0, 1:] @ np.linalg.solve(covariance[1:, 1:], [1, -1])
    assert_allclose(filled, [[first, 1, -1], [1.2, 1.5, np.nan], [1, 2, 3]], atol=0.1)


def test_a_twin_column_makes_up_for_a_missing_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1)) + 0.2 * rng.normal(size=(1500, 2))
    model = BiradialRBFRegressor(effort="quick", random_state=0).fit(
        X[:1000], X[:1000, 0]
    )
    assert model.score(X[1000:] * [np.nan, 1], X[1000:, 0]) > 0.85


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_rows_that_are_all_alike_do_not_blow_the_units_up(kind):
    _, data = member(kind)
    data.X[:] = 0.3
    rng, rows = np.random.default_rng(0), np.arange(len(data))
    network = start_kind(kind, 10, data, rows, KNOTS, rng, FREE, linear=True)
    assert network.gains.max() < 1e4
