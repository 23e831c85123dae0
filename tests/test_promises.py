"""Threads, progress, failures and pickles, for every estimator."""

import io
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.callback import ProgressBar
from threadpoolctl import threadpool_info, threadpool_limits

from sktransfer._runtime.threads import count_threads

from .models import each, outputs, problem, stream_options


@each()
def test_one_seed_gives_one_model_whatever_the_threads(model):
    X, y = problem(model, 2500)
    results = []
    for count in (1, 3):
        options = {"n_jobs": count} if "n_jobs" in model.get_params() else {}
        with threadpool_limits(count):
            results.append(outputs(clone(model).set_params(**options).fit(X, y), X))
    assert_array_equal(*results)


@each()
def test_fits_in_several_threads_agree_and_leave_blas_as_it_was(model):
    X, y = problem(model)
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: outputs(clone(model).fit(X, y), X), range(2)))
    assert_array_equal(*results)
    assert [library["num_threads"] for library in threadpool_info()] == before


def test_joblibs_workers_share_the_cores():
    counts = Parallel(n_jobs=2)(delayed(count_threads)(None) for _ in range(2))
    assert max(counts) <= max(1, os.cpu_count() // 2)


@each()
def test_verbose_and_the_progress_bar_show_progress(model, capsys):
    model.set_params(verbose=1).set_callbacks(ProgressBar()).fit(*problem(model))
    printed = capsys.readouterr().out
    assert "training: step 1" in printed
    assert "100%" in printed


class Interrupter:
    def setup(self, estimator, context):
        pass

    def teardown(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        pass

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
