"""Threads, progress, failures and pickles, for every estimator."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.callback import ProgressBar, ScoringMonitor
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_info, threadpool_limits

from sktransfer import BiradialRBFClassifier, BiradialRBFRegressor, TAMLPClassifier
from tests import callbacks
from tests.estimators.quick import bent_problem, each, outputs, problem, stream_options


@each()
def test_one_seed_gives_one_model_whatever_the_threads(model):
    X, y = problem(model, 2500)
    results = []
    for count in (1, 3):
        options = {"n_jobs": count} if "n_jobs" in model.get_params() else {}
        with threadpool_limits(count):
            results.append(outputs(clone(model).set_params(**options).fit(X, y), X))
    assert_array_equal(*results)


@pytest.mark.parametrize(
    "model",
    [
        BiradialRBFClassifier(max_iter=3),
        BiradialRBFRegressor("tanh", n_units=40, n_networks=2, dropout=0.3, max_iter=3),
        TAMLPClassifier(n_units=32, max_iter=3),
    ],
    indirect=True,
)
def test_dropout_too_is_the_same_on_any_threads_and_with_any_listener(model, capsys):
    X, y = bent_problem(model)
    one = outputs(model.set_params(n_jobs=1, random_state=0).fit(X, y), X)
    assert_array_equal(outputs(model.set_params(n_jobs=3, verbose=1).fit(X, y), X), one)
    if "dropout" in model.get_params():
        assert (outputs(model.set_params(dropout=0).fit(X, y), X) != one).any()


@each(lambda model: "max_iter" in model.get_params())
def test_a_monitor_gets_a_weighted_score_for_every_step(model):
    scoring = "accuracy" if is_classifier(model) else "r2"
    monitor, (X, y) = callbacks.monitor(scoring), problem(model)
    weights = np.arange(len(y)) % 3
    y[weights == 0] = 1 - y[weights == 0]
    model.set_params(max_iter=4).set_callbacks(monitor).fit(X, y, weights)
    rows = callbacks.logged(monitor)
    assert sum(row["task_name"] == "step" for row in rows) >= 4
    (last,) = [row[scoring] for row in rows if row["task_name"] == "fit"]
    assert last == pytest.approx(model.score(X, y, weights))
    assert last > 0.8


@pytest.mark.skipif(not callbacks.ROUTES_TO_CALLBACKS, reason="needs scikit-learn 1.10")
@each(lambda model: has_fit_parameter(model, "X_val"))
def test_a_monitor_scores_weighted_validation_rows_that_a_pipeline_routes(model):
    (X, y), (X_val, y_val) = problem(model), problem(model, seed=1)
    weights = np.arange(len(y)) % 3
    y_val[weights == 0] = 1 - y_val[weights == 0]
    scoring = "accuracy" if is_classifier(model) else "r2"
    with config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val=scoring)
        model.set_params(max_iter=2).set_callbacks(monitor)
        given = {"X_val": X_val, "y_val": y_val, "sample_weight_val": weights}
        make_pipeline(model).fit(X, y, sample_weight=1 + weights, **given)
    rows = callbacks.logged(monitor, "val")
    (last,) = [row[scoring] for row in rows if row["task_name"] == "fit"]
    assert last == pytest.approx(model.score(X_val, y_val, weights))


@each()
def test_a_failed_fit_tears_its_callbacks_down(model):
    callback = Interrupter()
    with pytest.raises(KeyboardInterrupt):
        model.set_callbacks(callback).fit(*problem(model))
    assert callback.open_fits == 0


@each()
def test_fits_in_several_threads_agree_and_leave_blas_as_it_was(model):
    X, y = problem(model)
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: outputs(clone(model).fit(X, y), X), range(2)))
    assert_array_equal(*results)
    assert [library["num_threads"] for library in threadpool_info()] == before


@each()
def test_verbose_and_the_progress_bar_show_progress(model, capsys):
    model.set_params(verbose=1).set_callbacks(ProgressBar()).fit(*problem(model))
    printed = capsys.readouterr().out
    assert "training: step 1" in printed
    assert "100%" in printed


class Interrupter(callbacks.Listener):
    def on_fit_task_end(self, estimator, context):
        raise KeyboardInterrupt


@each()
def test_an_interrupted_fit_leaves_the_earlier_model(model):
    X, y = problem(model)
    expected = outputs(model.fit(X, y), X)
    with pytest.raises(KeyboardInterrupt):
        model.set_callbacks(Interrupter()).fit(X[:, :2], y[::-1])
    assert_array_equal(outputs(model, X), expected)


@each()
def test_a_bad_value_of_any_parameter_is_named(model):
    for name in model.get_params(deep=False).keys() - {"verbose", "quantile"}:
        with pytest.raises(ValueError, match=name):
            clone(model).set_params(**{name: -1.5}).fit(*problem(model))


@each(lambda model: hasattr(model, "partial_fit"))
def test_a_refused_batch_leaves_the_model_as_it_was(model):
    X, y = problem(model)
    with pytest.raises(ValueError, match="samples"):
        model.partial_fit(X, y[:5], **stream_options(model))
    assert vars(model).keys() == model.get_params(deep=False).keys()
    before = pickle.dumps(model.partial_fit(X, y, **stream_options(model)))
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(np.vstack([X, [np.inf] * 3]), np.append(y, 0))
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X, np.append(y[1:], np.nan))
    assert pickle.dumps(model) == before


@each(lambda model: hasattr(model, "partial_fit"))
def test_fit_and_partial_fit_follow_each_other(model):
    X, y = problem(model)
    fresh = outputs(clone(model).fit(X, y), X)
    model.partial_fit(X[:50], y[:50], **stream_options(model))
    assert_array_equal(outputs(model.fit(X, y), X), fresh)
    assert model.partial_fit(X[y > 0][:9], y[y > 0][:9]).score(X, y) > 0.9


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.startswith("numpy") or (
            module in ("sktransfer", "sktransfer.transfer", "sktransfer.rules")
            and not name.startswith("_")
        )
        return super().find_class(module, name)


@each()
def test_a_pickle_holds_only_plain_data_and_public_classes(model):
    X, y = problem(model)
    copy = PublicOnly(io.BytesIO(pickle.dumps(model.fit(X, y)))).load()
    assert_array_equal(outputs(copy, X), outputs(model, X))
    with pytest.raises(ValueError, match="Upgrade sktransfer"):
        copy.__setstate__(model.__getstate__() | {"format_version": 99})


@each()
def test_importances_find_the_feature_that_matters(model):
    importances = model.fit(*problem(model)).feature_importances_
    assert importances[0] > 0.8
    assert importances.sum() == pytest.approx(1)
