"""IncNet on streams as they really come: skewed, spoilt, re-zeroed, weighted, interrupted."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from scipy.signal import lfilter
from scipy.special import expit

from sktransfer import IncNetClassifier, IncNetRegressor
from sktransfer._runtime.compile import Kernel


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def learned(X, y, **options):
    return IncNetRegressor(random_state=0).partial_fit(X, y, **options)


def bowl(X):
    return np.cos(2 * X[:, 0]) - X[:, 1]


def shops(rng, n_rows, n_shops):
    """Return a frame of a category and a number, and each row's level."""
    shop = rng.integers(n_shops, size=n_rows)
    X = pd.DataFrame({"shop": [f"s{k}" for k in shop], "x": rng.normal(size=n_rows)})
    return X, shop


@pytest.mark.parametrize("first", [0, 1000])
def test_a_target_of_mostly_zeros_is_predicted_at_its_mean(rng, first):
    X = rng.uniform(size=(8000, 2))
    y = (rng.random(8000) < 0.12 * X[:, 0]) * rng.uniform(100, 300, 8000)
    y[:first] = 0
    low, high = learned(X, y).predict([[0.1, 0.5], [0.7, 0.5]])
    assert 0 <= low < 8
    assert high == pytest.approx(0.12 * 0.7 * 200, rel=0.4)


def test_the_long_tail_of_an_amount_counts(rng):
    X = rng.normal(size=(8000, 2))
    y = rng.lognormal(0.5 * X[:, 0], 1)
    model, total = learned(X[:2000], y[:2000]), 0
    for rows in np.arange(2000, 8000).reshape(-1, 500):
        total += model.predict(X[rows]).sum()
        model.partial_fit(X[rows], y[rows])
    assert total == pytest.approx(y[2000:].sum(), rel=0.1)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("offset", "glitch"), [(0, -8), (50, 9999), (0, 1e250)])
def test_outliers_do_no_harm(rng, method, offset, glitch):
    X, new = rng.normal(size=(2, 2500, 2))
    y = (
        offset
        + bowl(X)
        + 0.1 * rng.normal(size=2500)
        + glitch * (rng.random(2500) < 0.02)
    )
    model = getattr(IncNetRegressor(max_iter=2, random_state=0), method)(X, y)
    assert model.score(new, offset + bowl(new)) > 0.98


@pytest.mark.parametrize("is_slow", [False, True])
@pytest.mark.parametrize(("unit", "zero"), [(1, -273), (1000, 0), (1e-3, 0), (1.8, 32)])
def test_it_recovers_when_an_input_changes_its_zero_or_its_unit(
    rng, unit, zero, is_slow
):
    X = rng.normal(size=(6000, 2))
    if is_slow:
        X[:, 0] = lfilter([0.3], [1, -0.95], X[:, 0])
    y = bowl(X) + 0.1 * rng.normal(size=6000)
    X[1500:, 0] = unit * X[1500:, 0] + zero
    assert learned(X[:5000], y[:5000]).score(X[5000:], y[5000:]) > 0.95


def test_a_weighted_rare_class_is_found_in_a_stream(rng):
    X, new = rng.normal(size=(2, 6000, 3))
    model = IncNetClassifier(class_weight={0: 1, 1: 300}, random_state=0)
    found = model.partial_fit(X, 1 * (X[:, 1] > 2.75), classes=[0, 1]).predict(new)
    assert found[new[:, 1] > 2.75].mean() > 0.9
    assert found.mean() < 0.03


def test_a_class_of_one_row_in_1000_is_predicted_at_its_rate(rng):
    X = rng.normal(size=(20_000, 2))
    rates = expit(X[:, 0] - 7.4)
    y, found = 1 * (rng.random(20_000) < rates), []
    model = IncNetClassifier(max_units=3, random_state=0)
    for rows in np.arange(20_000).reshape(20, -1):
        model.partial_fit(X[rows], y[rows], [0, 1])
        found.append(model.predict_proba(X)[:, 1])
    assert np.mean(found[10:]) == pytest.approx(y.mean(), rel=0.3)
    assert np.corrcoef(np.log(found[-1]), X[:, 0])[0, 1] > 0.8


def test_the_band_widens_far_from_the_data_and_the_prediction_levels_off(rng):
    X = rng.uniform(size=(1500, 2))
    model = learned(X, 5 * X[:, 1] + 0.1 * rng.normal(size=1500))
    mean, std = model.predict([[0.5, 0.5], [0.5, -3], [0.5, -40]], return_std=True)
    assert_allclose(mean, [2.5, 0, 0], atol=0.15)
    assert std[0] < 0.15
    assert (abs(mean - [2.5, -15, -200]) < 3 * std).all()


def test_weights_keep_their_size_between_batches(rng):
    X, model = rng.normal(size=(500, 2)), IncNetRegressor(random_state=0)
    for _ in range(4):
        model.partial_fit(X, X[:, 0], sample_weight=np.full(500, 1e6))
        model.partial_fit(X, X[:, 0] - 3, sample_weight=np.full(500, 1e3))
    assert abs(np.mean(model.predict(X) - X[:, 0])) < 0.1


def test_a_weight_pulls_the_mean_as_copies_would(rng):
    y = rng.random(4000) < 0.5
    model = learned(
        np.zeros((4000, 1)), y + rng.normal(size=4000), sample_weight=1 + 2 * y
    )
    assert model.predict([[0]]) == pytest.approx(0.75, abs=0.1)


def test_rows_without_weight_change_nothing(rng):
    X, y = rng.normal(size=(300, 2)), np.arange(300) % 3
    model = IncNetClassifier(class_weight={0: 1, 1: 1, 2: 0}, random_state=0)
    before = model.partial_fit(X, y, classes=[0, 1, 2]).predict_proba(X)
    model.partial_fit(X[:4], [2] * 4).partial_fit(X, y, sample_weight=np.zeros(300))
    assert_array_equal(model.predict_proba(X), before)


def test_an_interrupted_batch_leaves_the_model_as_it_was(rng, monkeypatch):
    X, shop = shops(rng, 600, 6)
    model = learned(X[shop < 3], shop[shop < 3])
    before = pickle.dumps(model)

    def interrupt(stream, number):
        raise KeyboardInterrupt

    monkeypatch.setattr("sktransfer._models.incnet.learning._review", interrupt)
    for rows in (shop >= 3, shop < 3):
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X[rows], shop[rows])
        assert pickle.dumps(model) == before


def test_a_frame_row_by_row_is_learned_as_in_one_batch(rng):
    X, shop = shops(rng, 70, 9)
    X["late"] = pd.Categorical([None] * 20 + [1, 2] * 25)
    model = IncNetRegressor(random_state=0)
    for row in range(70):
        model.partial_fit(X[row : row + 1], shop[row : row + 1])
    assert_array_equal(model.predict(X), learned(X, shop).predict(X))


def test_levels_past_the_memory_limit_are_refused(rng, monkeypatch):
    X, shop = shops(rng, 3000, 1000)
    model = IncNetRegressor(solver="lms").partial_fit(X[:50], shop[:50])
    monkeypatch.setattr("sktransfer._estimators.online._MAX_CELLS", 10_000)
    with pytest.raises(ValueError, match="many levels"):
        model.partial_fit(X, shop)


def test_a_noise_free_output_does_not_stop_the_others_from_following_drift(rng):
    X = rng.normal(size=(6000, 2))
    drifting = X[:, 0] * np.linspace(0, 2, 6000) + 0.3 * rng.normal(size=6000)
    y = np.column_stack([X[:, 1], drifting])
    for order in (1, -1):
        found = learned(X, y[:, ::order]).predict([[1, 1]])[0, ::order]
        assert_allclose(found, [1, 2], atol=0.2)


def test_units_see_how_categories_interact(rng):
    X, shop = shops(rng, 4000, 7)
    day = rng.integers(5, size=4000)
    X["day"] = pd.Categorical(day)
    y = rng.normal(size=(7, 5))[shop, day] + rng.normal(size=7)[shop] * X["x"]
    assert learned(X[:3500], y[:3500]).score(X[3500:], y[3500:]) > 0.95


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_every_one_of_500_levels_is_learned(rng, method):
    X, shop = shops(rng, 7000, 500)
    y = rng.normal(size=500)[shop] + 0.2 * rng.normal(size=7000)
    model = getattr(IncNetRegressor(max_iter=1, random_state=0), method)
    assert model(X[:6000], y[:6000]).score(X[6000:], y[6000:]) > 0.9


def test_a_sparse_stream_is_learned_as_the_dense_one(rng):
    X = np.where(rng.random((700, 4)) < 0.4, rng.normal(size=(700, 4)), 0)
    found = learned(sparse.csr_array(X), bowl(X)).predict(X)
    assert_array_equal(found, learned(X, bowl(X)).predict(X))


@pytest.mark.parametrize("model", [IncNetRegressor, IncNetClassifier])
def test_with_categories_the_kernels_agree_with_their_python(rng, monkeypatch, model):
    X, shop = shops(rng, 12, 3)
    X.loc[5, "x"] = np.nan
    options = {"classes": [0, 1, 2]} if model is IncNetClassifier else {}

    def outputs():
        fitted = model(max_units=2, solver="fast_ekf", random_state=0)
        stream = fitted.partial_fit(X, shop, **options)._stream
        return stream.predict(stream.memory[:12]), stream.deviations(stream.memory[:12])

    compiled = outputs()
    monkeypatch.setattr(Kernel, "__call__", lambda self, *args: self.loop(*args))
    assert_allclose(outputs(), compiled, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_row_by_row_it_learns_and_predicts_as_in_one_batch(rng, n_classes):
    X = rng.normal(size=(400, 3))
    y, classes = np.digitize(bowl(X), [0, 1][: n_classes - 1]), range(n_classes)
    whole = IncNetClassifier(random_state=0).partial_fit(X, y, list(classes))
    model = IncNetClassifier(random_state=0).partial_fit(X[:1], y[:1], list(classes))
    for row, label in zip(X[1:, None], y[1:, None], strict=True):
        model.partial_fit(row, label)
    assert_equal(model.history_, whole.history_)
    assert_array_equal(model.predict_proba(X), whole.predict_proba(X))
    assert_array_equal([model.predict(row)[0] for row in X[:, None]], whole.predict(X))
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(np.array([[0, np.inf, 0]]), y[:1])


def test_row_by_row_several_outputs_are_learned_as_in_one_batch(rng):
    X = rng.normal(size=(70, 3))
    y, model = np.column_stack([bowl(X), X[:, 2]]), IncNetRegressor(random_state=0)
    X[:30, 2] = np.nan
    for row, values in zip(X[:, None], y[:, None], strict=True):
        model.partial_fit(row, values)
    assert_array_equal(model.predict(X), learned(X, y).predict(X))
    with pytest.raises(ValueError, match="solver cannot change"):
        model.set_params(solver="lms").partial_fit(X[:1], y[:1])


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.int32,
        np.float32,
        lambda X: pd.DataFrame(X, columns=["a", "b"]),
    ],
    ids=["lists", "integers", "singles", "frames"],
)
def test_rows_of_any_type_are_learned_as_in_one_batch(rng, convert):
    X, model = rng.integers(9, size=(50, 2)), IncNetRegressor(random_state=0)
    rows = [convert(row) for row in X[:, None]]
    for row, target in zip(rows, bowl(X), strict=True):
        model.partial_fit(row, [target])
    expected = learned(X, bowl(X)).predict(X)
    assert_allclose([model.predict(row)[0] for row in rows], expected)
    with pytest.raises(ValueError, match="feature"):
        model.predict(
            pd.DataFrame({"c": [1], "d": [1], "e": [1]})
            if hasattr(model, "feature_names_in_")
            else [[1, 2, 3]]
        )
