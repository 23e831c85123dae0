"""Every estimator inside scikit-learn's meta-estimators and inspection tools."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import ProgressBar
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from tests.callbacks import ROUTES_TO_CALLBACKS
from tests.estimators.quick import each, frame_problem, outputs, problem


@each()
def test_behind_a_column_transformer_that_passes_text_through(model):
    X, y = frame_problem(model)
    columns = make_column_transformer(
        (StandardScaler(), ["size (cm)"]), remainder="passthrough"
    )
    assert make_pipeline(columns, model).fit(X, y).score(X, y) > 0.95


def is_default(model):
    """Keep the default networks, where a wrapper asks nothing new of the others."""
    return type(model).__name__.startswith("BiradialRBF")


@each(is_default)
def test_a_search_in_two_processes_finds_what_one_finds(model):
    X, y = frame_problem(model, 120)
    search = GridSearchCV(model, {"random_state": [0, 1]}, cv=2, error_score="raise")
    one, two = (clone(search).set_params(n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(*(s.cv_results_["mean_test_score"] for s in (one, two)))
    assert two.score(X, y) > 0.9


@each(is_classifier)
def test_calibrated_on_labels_of_text(model):
    X, y = frame_problem(model)
    y = np.array(["no", "yes"])[y]
    assert CalibratedClassifierCV(model, cv=2).fit(X, y).score(X, y) > 0.95


@each()
def test_in_bagging_which_makes_objects_of_a_frame_with_text(model):
    X, y = frame_problem(model)
    kind = BaggingClassifier if is_classifier(model) else BaggingRegressor
    assert kind(model, n_estimators=2, random_state=0).fit(X, y).score(X, y) > 0.9


@each(is_default)
def test_in_a_stack(model):
    X, y = frame_problem(model)
    kind = StackingClassifier if is_classifier(model) else StackingRegressor
    assert kind([("ours", model)], cv=2).fit(X, y).score(X, y) > 0.9


@each(is_regressor)
def test_with_a_transformed_target(model):
    X, y = problem(model)
    whole = TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
    assert_allclose(whole.fit(X, np.exp(y)).predict([[1, 0, 0]]), np.e, rtol=0.15)


@each()
def test_inspection_finds_the_column_and_the_level_that_matter(model):
    X, y = frame_problem(model)
    model.fit(X, y)
    found = permutation_importance(model, X, y, n_repeats=2, random_state=0)
    assert X.columns[found.importances_mean.argmax()] == "colour"
    found = partial_dependence(model, X, ["colour"], categorical_features=["colour"])
    assert found.grid_values[0][found.average.argmax()] == "green"


@each(lambda model: has_fit_parameter(model, "sample_weight"))
def test_routed_weights_reach_the_model(model):
    X, y = problem(model)
    weights, rows = (X[:, 1] > 0) * 1.0, np.arange(len(X))
    expected = outputs(clone(model).fit(X, y, sample_weight=weights), X)
    with config_context(enable_metadata_routing=True):
        if not ROUTES_TO_CALLBACKS:  # From 1.10 on they are requested by default.
            model.set_fit_request(sample_weight=True).set_score_request(
                sample_weight=True
            )
        found = cross_validate(
            make_pipeline(model),
            X,
            y,
            cv=[(rows, rows)],
            params={"sample_weight": weights},
            return_estimator=True,
        )
    assert_array_equal(outputs(found["estimator"][0], X), expected)


@each(lambda model: has_fit_parameter(model, "X_val"))
def test_a_pipeline_transforms_and_routes_validation_rows(model):
    (X, y), (X_val, y_val) = problem(model), problem(model, seed=1)
    scale = StandardScaler().fit(X).transform
    alone = clone(model).fit(scale(X), y, X_val=scale(X_val), y_val=y_val)
    with config_context(enable_metadata_routing=True):
        if not ROUTES_TO_CALLBACKS:
            model.set_fit_request(X_val=True, y_val=True)
        pipeline = make_pipeline(StandardScaler(), model, transform_input=["X_val"])
        pipeline.fit(X, y, X_val=X_val, y_val=y_val)
    assert_array_equal(outputs(pipeline, X), outputs(alone, scale(X)))


@each()
def test_a_pipelines_progress_bar_reaches_the_model(model, capsys):
    pipeline = make_pipeline(StandardScaler(), model)
    pipeline.set_callbacks(ProgressBar(max_propagation_depth=None)).fit(*problem(model))
    assert type(model).__name__ in capsys.readouterr().out
