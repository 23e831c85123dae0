"""Exported estimators predict what the estimators do."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import sktransfer as st
from sktransfer.export import to_onnx
from sktransfer.transfer import Logistic

from ..estimators.test_extrapolation import growing_stores
from .exported import assert_same, run, start

QUICK = {"effort": "quick", "random_state": 0}
SMALL = {"n_units": 6, "solver": "adam", "max_iter": 5, "alpha": 0.1, "random_state": 0}
STORED = Path(__file__).parents[1] / "stored" / "1"


def shop(n_rows, seed=0, days=(0, 800)):
    """Return a table with a column of each kind, and a target that uses most of them."""
    rng = np.random.default_rng(seed)
    size, store = rng.normal(size=n_rows), rng.integers(60, size=n_rows)
    elapsed = pd.to_timedelta(rng.uniform(*days, n_rows), "D").round("s")
    X = pd.DataFrame(
        {
            "größe (cm)": size,
            "_0": np.exp(2 * size + rng.normal(size=n_rows) / 4),
            "store": [f"s{k}" for k in store],
            "colour": rng.choice(["red", "green", "blue"], n_rows),
            "zone": pd.Categorical(rng.integers(4, size=n_rows)),
            "grade": pd.Categorical(rng.choice(list("abc"), n_rows), list("cab"), True),
            "account": pd.Categorical(2**60 + rng.integers(3, size=n_rows)),
            "code": [f"{k:03}" if k else "none" for k in rng.integers(50, size=n_rows)],
            "sold": (pd.Timestamp("2020-01-01", tz="UTC") + elapsed).tz_convert(
                "Asia/Tokyo"
            ),
            "wait": pd.to_timedelta(rng.integers(9000, size=n_rows), "s"),
            "flag": pd.array(rng.random(n_rows) < 0.5),
            "often missing": np.where(
                rng.random(n_rows) < 0.3, np.nan, rng.random(n_rows)
            ),
            "id": [f"{seed}x{k:x}" for k in range(n_rows)],
            "empty": np.nan,
        }
    )
    y = (
        2 * size
        + np.sin(store)
        + (X["colour"] == "red")
        + elapsed.days.to_numpy() / 200
    )
    return X, y.to_numpy() + rng.normal(size=n_rows) / 4


def new_rows():
    """Return rows with missing cells, unseen levels, and values beyond training's."""
    X = shop(400, 1, days=(-100, 1000))[0]
    X.loc[::7, ["store", "colour"]] = "unseen"
    X.loc[::9, "colour"] = " Red"
    X.loc[::11, "größe (cm)"] *= 30
    X.loc[:3, "_0"] = [1e300, -1e300, 0, 1e-320]
    return X.mask(np.random.default_rng(2).random(X.shape) < 0.05)


X, Y = shop(700)
NEW = new_rows()
PLAIN = X[["größe (cm)", "_0", "often missing"]].to_numpy()


@pytest.fixture(scope="module")
def regressor():
    return st.BiradialRBFRegressor(n_networks=2, **QUICK).fit(X, np.maximum(Y, 0))


def test_a_blend_with_every_part(regressor):
    model = regressor._model
    assert model.linear.ramps.above.any()
    assert len(model.linear.terms)
    assert model.network.boxes.n_units
    assert regressor._encoder.lookups
    assert_same(regressor, NEW)


def test_the_inputs_are_the_columns(regressor):
    inputs = start(to_onnx(regressor)).get_inputs()
    assert [given.name for given in inputs] == list(X)
    assert all(given.shape == ["rows", 1] for given in inputs)
    texts = [given.name for given in inputs if given.type == "tensor(string)"]
    assert texts == ["store", "colour", "grade", "account", "code", "id"]


def test_one_row_and_no_row(regressor):
    exported = to_onnx(regressor)
    whole = run(exported, NEW)["prediction"]
    assert_allclose(run(exported, NEW[5:6])["prediction"], whole[5:6], atol=1e-5)
    assert run(exported, NEW[:0])["prediction"].shape == (0, 1)


def test_one_row_of_a_frame_is_predicted_as_in_a_batch(regressor):
    numbers = X[["account", "_0"]]  # A row of these alone would be floats.
    other = st.BiradialRBFRegressor(**SMALL).fit(numbers, Y)
    for model, rows in ((regressor, NEW[:100]), (other, numbers[:100])):
        alone = [model.predict(rows[k : k + 1])[0] for k in range(40)]
        assert_allclose(alone, model.predict(rows)[:40], 1e-9, 1e-9)


@pytest.mark.parametrize("n_rows", [5, 7, 67])
def test_equal_rows_get_equal_predictions(regressor, n_rows):
    for k in range(10):
        assert np.ptp(regressor.predict(X.iloc[[k] * n_rows])) == 0


def test_the_bounds_are_the_intervals(regressor):
    several = st.TAMLPRegressor(n_units=4, random_state=0).fit(X, np.c_[Y, 1e9 - Y])
    for model in (regressor, several):
        found = run(to_onnx(model, coverage=0.8), NEW)
        bounds = model.predict_interval(NEW, 0.8).reshape(len(NEW), 2, -1)
        assert_allclose(np.stack([found["lower"], found["upper"]], 1), bounds, 0, 1e-4)
        assert_allclose(found["prediction"].squeeze(), model.predict(NEW), 0, 1e-4)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_an_offset_is_an_input_and_moves_the_bounds(loss):
    offset = np.random.default_rng(0).uniform(0, 2, len(X))
    model = st.BiradialRBFRegressor(loss=loss, **QUICK)
    model.fit(X, abs(Y) * np.exp(offset), offset=offset, times=X["sold"])
    exported, offset = to_onnx(model, coverage=0.9), offset[: len(NEW)]
    found = run(exported, NEW, offset=offset)
    expected = (
        model.predict(NEW, offset=offset),
        model.predict_interval(NEW, offset=offset),
    )
    assert_allclose(
        np.hstack(list(found.values())), np.column_stack(expected), 1e-4, 1e-3
    )
    offset[0] = np.inf
    assert np.isnan(run(exported, NEW, offset=offset)["prediction"][0])


@pytest.mark.parametrize(
    ("y", "width"), [(Y > 2, 1), (np.digitize(Y, [1, 3]), 3), (np.c_[Y > 1, Y > 3], 2)]
)
def test_classes_and_labels_take_an_offset_beside_a_column_of_that_name(y, width):
    named = pd.DataFrame(PLAIN, columns=["a", "offset", "b"])
    offset = np.random.default_rng(0).normal(size=(len(y), width))
    model = st.BiradialRBFClassifier(**SMALL).fit(named, y, offset=offset)
    found = run(to_onnx(model), named, offset_=offset)
    assert_array_equal(found["label"], model.predict(named, offset=offset))
    expected = model.predict_proba(named, offset=offset)
    assert_allclose(found["probabilities"], expected, atol=2e-5)


def test_the_bounds_of_a_model_stored_by_format_2():
    folder = STORED.parent / "2" / "defaults"
    model = pickle.loads((folder / "counts.pkl").read_bytes())
    rows = pd.read_csv(folder / "rows.csv", parse_dates=["day"])[
        model.feature_names_in_
    ]
    found = run(to_onnx(model, coverage=0.9), rows)
    assert_allclose(
        np.c_[found["lower"], found["upper"]], model.predict_interval(rows), 1e-4
    )


@pytest.mark.parametrize(
    "model",
    [
        st.BiradialRBFRegressor(loss="huber", **QUICK),
        st.BiradialRBFRegressor(loss="tweedie", **QUICK),
        st.BiradialRBFRegressor(
            monotonic_cst={"_0": 1, "grade": -1, "sold": 1}, **QUICK
        ),
        st.BiradialRBFRegressor(
            ("biradial", "logistic"), loss="quantile", quantile=0.2, **SMALL
        ),
        st.BiradialRBFRegressor(
            "gaussian", linear_term=False, warp_inputs=False, **SMALL
        ),
        st.TAMLPRegressor(n_units=(5, 4), training="staged", random_state=0),
    ],
    ids=["huber", "tweedie", "monotone", "mixed", "unwarped", "staged"],
)
def test_a_regressors_options(model):
    assert_same(model.fit(X[:300], np.maximum(Y[:300], 0)), NEW[4:])


@pytest.mark.parametrize(
    "labels", [["no", "sí"], [False, True], [7, -2, 30], [1.0, 2.0]]
)
def test_a_classifiers_labels_keep_their_type(labels):
    y = np.array(labels)[pd.qcut(Y, len(labels), labels=False)]
    assert_same(st.BiradialRBFClassifier(**SMALL).fit(X, y), NEW)


def test_a_model_of_an_array_has_one_input():
    coded = np.c_[X["zone"].to_numpy(float), PLAIN]
    texts = np.c_[PLAIN.astype(object), X["colour"]]
    for table, listed in ((PLAIN, None), (coded, [0]), (texts, None)):
        model = st.BiradialRBFRegressor(categorical_features=listed, **SMALL).fit(
            table, Y
        )
        assert [given.name for given in to_onnx(model).graph.input] == ["X"]
        assert_same(model, table)


def test_a_model_of_a_sparse_matrix_takes_it_dense():
    matrix = sparse.random_array((1500, 110), density=0.1, rng=0).tocsr()
    model = st.BiradialRBFRegressor(**SMALL).fit(matrix, matrix.sum(axis=1))
    assert any("sum" in kind for kind in model.column_kinds_.values())
    assert_same(model, 9 * matrix.toarray())


@pytest.mark.parametrize(
    "name", ["blend", "many_levels", "BiradialRBFClassifier", "TAMLPRegressor"]
)
def test_a_model_stored_by_format_1(name):
    rows = pd.DataFrame(
        {"size": [-1.0, 0.5, np.nan, 9], "kind": ["a", None, "new", "b"]}
    )
    assert_same(pickle.loads((STORED / f"{name}.pkl").read_bytes()), rows)


def test_an_output_gives_way_to_a_column_of_its_name():
    named = pd.DataFrame(PLAIN, columns=["label", "label_", "X"])
    model = st.BiradialRBFClassifier(**SMALL).fit(named, Y > 2)
    assert_array_equal(run(to_onnx(model), named)["label__"], model.predict(named))


class Doubled(Logistic):
    def output(self, activations):
        return tuple(2 * part for part in super().output(activations))


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (st.BiradialRBFClassifier(Doubled(), **SMALL), ValueError, "Doubled.*gaussian"),
        (st.TAMLPClassifier(transfer=Doubled(), n_units=2), ValueError, "Doubled"),
        (st.BiradialRBFClassifier("mahalanobis", **SMALL), ValueError, "Mahalanobis"),
        (st.FSMClassifier(max_units=2), TypeError, "FSMClassifier.*pickle"),
    ],
)
def test_what_has_no_graph_is_named(model, error, message):
    model.fit(PLAIN[:60, :2], Y[:60] > 2)
    with pytest.raises(error, match=message):
        to_onnx(model)


def test_bad_requests_are_refused(regressor):
    with pytest.raises(NotFittedError):
        to_onnx(st.TAMLPClassifier())
    with pytest.raises(ValueError, match="coverage"):
        to_onnx(regressor, coverage=90)
    model = st.BiradialRBFClassifier(**SMALL).fit(pd.DataFrame({"": Y}), Y > 2)
    with pytest.raises(ValueError, match="intervals"):
        to_onnx(model, coverage=0.9)
    with pytest.raises(ValueError, match="name"):
        to_onnx(model)


def test_a_search_is_exported_as_its_best_estimator():
    model = st.BiradialRBFClassifier(**SMALL)
    assert_same(GridSearchCV(model, {"alpha": [1.0]}, cv=2).fit(PLAIN, Y > 2), PLAIN)


def test_a_panel_whose_effects_multiply_is_exported():
    X, y, _, past = growing_stores(np.random.default_rng(0))
    model = st.BiradialRBFRegressor(**QUICK).fit(X[past], y[past])
    assert model.recipe_["linear"]["effects"] == "multiply"
    assert_same(pickle.loads(pickle.dumps(model)), X)
