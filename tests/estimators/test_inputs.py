"""Tables as users have them, against every estimator."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import has_fit_parameter

from tests.estimators.quick import (
    bent_problem,
    each,
    frame_problem,
    outputs,
    problem,
    target,
    unseen_score,
)


@each(is_classifier)
@pytest.mark.parametrize("labels", [[0, 2], ["no", "yes"], [False, True]])
def test_predictions_are_the_users_labels(model, labels):
    X, y = problem(model)
    y = np.array(labels)[y]
    predicted = model.fit(X, y).predict(X)
    assert predicted.dtype == y.dtype
    assert np.mean(predicted == y) > 0.9


@each(is_classifier)
def test_300_classes_some_with_one_row(model):
    X = problem(model, 400)[0]
    if "max_units" in model.get_params():
        model.set_params(
            max_units=300 if type(model).__name__ == "FSMClassifier" else 1
        )
    probabilities = model.fit(X, np.arange(400) % 300).predict_proba(X)
    assert probabilities.shape == (400, 300)
    assert_allclose(probabilities.sum(axis=1), 1)


@each(is_classifier)
def test_balanced_weights_find_the_rare_class(model):
    X, y = problem(model, 1000)[0], np.arange(1000) < 10
    X[y, 0] = np.linspace(1.5, 2.2, 10)
    assert (
        model.set_params(class_weight="balanced").fit(X, y).predict(X[y]).mean() >= 0.8
    )


@each()
def test_two_rows_are_told_apart(model):
    found = outputs(model.fit([[0.0], [1.0]], [0, 1]), [[0.0], [1.0]])
    first, second = found[:, 1] if is_classifier(model) else found
    assert first < second


@each()
def test_alike_rows_with_conflicting_targets_give_the_mean(model):
    X, y = np.ones((60, 2)), (np.arange(60) % 4 == 0).astype(int)
    assert outputs(model.fit(X, y), X).ravel()[-1] == pytest.approx(0.25, abs=0.1)


@each(is_regressor)
def test_a_constant_target_is_predicted(model):
    X = problem(model)[0]
    assert_allclose(model.fit(X, np.full(len(X), 7.5)).predict(X), 7.5)


@each()
@pytest.mark.parametrize(("unit", "offset"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_units_and_offsets_do_not_matter(model, unit, offset):
    X, y = bent_problem(model)
    score = unseen_score(clone(model), X, y)
    X, y = X * unit + offset, y if is_classifier(model) else y * unit + offset
    assert score > 0.85
    assert unseen_score(model, X, y) == pytest.approx(score, abs=0.06)


@each()
def test_a_wild_cell_a_constant_an_empty_column_and_row_ids_do_no_harm(model):
    X, y = bent_problem(model)
    X = pd.DataFrame(X).assign(
        constant=3, empty=np.nan, id=[f"r{k}" for k in range(600)]
    )
    X.columns = X.columns.astype(str)
    X.iloc[7, 0] = 1e12 * np.sign(X.iloc[7, 0])
    assert unseen_score(model, X, y) > 0.85


@each()
def test_every_frame_and_dtype_gives_the_same_model(model):
    X, y = frame_problem(model)
    X = X.astype({"flag": float}).mask(np.random.default_rng(1).random(X.shape) < 0.1)
    expected = outputs(clone(model).fit(X, y), X)
    nullable = X.convert_dtypes().astype({"flag": "boolean"})
    for same in [
        nullable,
        nullable.convert_dtypes(dtype_backend="pyarrow"),
        X.astype({"colour": pd.CategoricalDtype(["red", "unused", "blue", "green"])}),
        X.astype(object).where(X.notna(), None),
        X.assign(colour=" " + X["colour"].fillna("")),
        X.assign(**{"size (cm)": X["size (cm)"].map(repr)}),
        X.to_numpy(),
        pl.from_pandas(nullable),
        pl.from_pandas(X).cast({"colour": pl.Categorical}),
    ]:
        assert_array_equal(outputs(clone(model).fit(same, y), same), expected)


@each()
def test_categories_are_learned_and_strange_rows_get_finite_predictions(model):
    X, y = frame_problem(model)
    before = X.copy()
    assert model.fit(X, y).score(X, y) > 0.95
    strange = pd.DataFrame(
        {
            "size (cm)": [np.nan, 1e300, -1e30],
            "colour": ["pink", None, "red"],
            "flag": None,
        }
    )
    found = outputs(model, strange)
    assert np.isfinite(found).all()
    if is_classifier(model):
        assert_allclose(found.sum(axis=1), 1)
    pd.testing.assert_frame_equal(X, before)


@each(lambda model: type(model).__name__ != "FSMClassifier")
def test_an_unseen_level_counts_as_missing(model):
    X, y = frame_problem(model)
    model.fit(X, y)
    unseen, missing = (
        outputs(model, X.assign(colour=level)) for level in ("pink", None)
    )
    assert_array_equal(unseen, missing)


@each(lambda model: type(model).__name__ != "FSMClassifier")
def test_that_a_value_is_missing_is_learned(model):
    X, y = problem(model)
    y = target(model, np.sign(X[:, 0]))
    X = X[:, 1:].copy()
    X[y > 0, 0] = np.nan
    assert unseen_score(model, X, y) > 0.95


@each()
@pytest.mark.parametrize(
    "values",
    [
        ["01/02/2020", "03/02/2020"] * 100,
        [np.inf] + [1.0] * 199,
        ["?"] + [f"{k}.5" for k in range(199)],
        [f"{k},5" for k in range(200)],
        ["n/a", *range(199)],
    ],
    ids=["ambiguous dates", "infinity", "a stray mark", "commas", "mixed"],
)
def test_an_unusable_column_is_named(model, values):
    X, y = frame_problem(model)
    with pytest.raises(ValueError, match="'culprit'"):
        model.fit(X.assign(culprit=values), y)


@each()
def test_a_column_that_changes_type_is_named(model):
    X, y = frame_problem(model)
    model.fit(X, y)
    with pytest.raises(ValueError, match="'flag' was numeric"):
        model.predict(X.assign(flag="yes"))
    with pytest.raises(ValueError, match="'colour' had levels"):
        model.predict(X.assign(colour=1))


@each()
def test_a_narrow_sparse_matrix_gives_the_dense_model(model):
    X, y = problem(model)
    X[X < 0] = 0
    expected = outputs(clone(model).fit(X, y), X)
    assert_allclose(
        outputs(model.fit(sparse.csc_matrix(X), y), sparse.coo_array(X)), expected
    )


@each(lambda model: has_fit_parameter(model, "sample_weight"))
@pytest.mark.parametrize("weight", [-1, np.nan])
def test_bad_weights_are_refused(model, weight):
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(*problem(model), sample_weight=[weight] + [1] * 199)


@each()
def test_listed_numbers_are_categories(model):
    X, y = frame_problem(model)
    expected = outputs(clone(model).fit(X, y), X)
    X["colour"] = X["colour"].map({"blue": 1, "green": 5, "red": 70})
    for listed in (["colour"], [1], [False, True, False]):
        model.set_params(categorical_features=listed)
        assert_array_equal(outputs(model.fit(X, y), X), expected)
    with pytest.raises(ValueError, match="categorical_features"):
        model.set_params(categorical_features=["color"]).fit(X, y)


@each()
def test_global_settings_give_the_same_model(model):
    X, y = problem(model)
    pipeline = make_pipeline(SimpleImputer(), model)
    expected = outputs(clone(pipeline).fit(X, y), X)
    with config_context(transform_output="pandas", enable_metadata_routing=True):
        assert_allclose(outputs(pipeline.fit(X, y), X), expected)


@each()
def test_a_table_of_few_rows_many_times_repeated_is_learned(model):
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (100, 1))
    y = target(model, X.min(axis=1) - 0.5)
    assert model.fit(X, y).score(X, y) > 0.95


@each(is_classifier)
def test_a_class_without_weight_is_not_predicted(model):
    X, y = problem(model)
    assert model.set_params(class_weight={0: 0, 1: 1}).fit(X, y).predict(X).mean() > 0.9


@each(is_regressor)
def test_a_target_whose_square_overflows(model):
    X, y = problem(model)
    assert_allclose(model.fit(X, 1e200 * y).predict([[1, 0, 0]]), 1e200, rtol=0.2)


@each()
def test_10000_levels_cost_little_and_the_other_columns_still_count(model):
    X, y = problem(model, 1200 if "IncNet" in type(model).__name__ else 12_000)
    codes = np.random.default_rng(0).zipf(1.1, len(X)) % 10_000
    X = pd.DataFrame({"size": X[:, 0], "code": [f"c{code}" for code in codes]})
    if "max_iter" in model.get_params():
        model.set_params(max_iter=2)
    assert unseen_score(model, X, y) > 0.9
    assert len(pickle.dumps(model)) < 1_000_000


@each()
def test_a_few_relevant_features_in_1000(model):
    X = np.random.default_rng(0).normal(size=(300, 1000))
    signal = np.resize([-1.0, 1.0], 300)
    X[:, :10] += 2 * signal[:, None]
    y = target(model, signal)
    assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) > (
        0.85 if is_classifier(model) else 0.4
    )


@each()
def test_predicting_holds_only_a_block_of_activations(model):
    model.fit(*problem(model)).predict([[0, 0, 0]])
    X = problem(model, 200_000)[0]
    tracemalloc.start()
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


@each()
def test_every_layout_and_type_of_number_gives_the_same_model(model):
    X = np.random.default_rng(0).integers(100, size=(100, 3))
    y = target(model, X[:, 0] - 50)
    expected = outputs(clone(model).fit(X.astype(float), y), X)
    locked = np.asfortranarray(X, np.float32)
    locked.flags.writeable = False
    frame = pd.DataFrame(X, index=np.arange(100)[::-1] // 2)
    for same, labels in [
        (locked, y),
        (X.astype(np.uint8), y.tolist()),
        (pl.DataFrame(X).cast({"column_0": pl.UInt64}), pl.Series(y)),
        (X.astype(">f2").repeat(2, axis=1)[:, ::2], y),
        (frame.astype({0: "Int64", 1: np.float32}), pd.Series(y, frame.index)),
    ]:
        assert_allclose(
            outputs(clone(model).fit(same, labels), same), expected, atol=1e-9
        )


@each()
def test_two_columns_of_one_name_are_refused(model):
    X, y = problem(model)
    with pytest.raises(ValueError, match="'twin'"):
        model.fit(pd.DataFrame(X, columns=["twin", "twin", "other"]), y)


@each(is_classifier)
def test_a_quantity_given_as_classes_is_refused(model):
    with pytest.raises(ValueError, match="use a regressor"):
        model.fit(problem(model, 2500)[0], np.arange(2500))


@each(lambda model: "IncNet" not in type(model).__name__)
def test_too_many_encoded_cells_are_refused(model, monkeypatch):
    monkeypatch.setattr("sktransfer._tables.encoder._MAX_CELLS", 199)
    with pytest.raises(ValueError, match="Drop some columns"):
        model.fit(*frame_problem(model))
