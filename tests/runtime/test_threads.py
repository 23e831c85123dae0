"""The pool of threads, and the limits on other libraries' threads."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from joblib import Parallel, delayed
from threadpoolctl import threadpool_info, threadpool_limits

from sktransfer import BiradialRBFRegressor
from sktransfer._runtime import threads
from sktransfer._runtime.threads import Workers, count_threads
from tests.estimators.quick import problem


def test_results_come_in_order_though_tasks_end_out_of_order():
    second_ended = threading.Event()

    def task(item):
        assert item or second_ended.wait(60)
        second_ended.set()
        return item

    with Workers(2) as workers:
        assert list(workers.map(task, range(5))) == list(range(5))


def test_a_task_may_map_too_and_then_stays_in_its_thread():
    def task(_):
        inner = workers.map(lambda _: threading.get_ident(), range(3))
        return set(inner) == {threading.get_ident()}

    with Workers(2) as workers:
        assert all(workers.map(task, range(4)))


def test_a_tasks_error_reaches_the_caller_and_the_waiting_tasks_are_dropped():
    started, left = [], threading.Event()

    def task(item):
        started.append(item)
        return left.wait(60) if item else 1 / item

    with pytest.raises(ZeroDivisionError), Workers(2) as workers:
        list(workers.map(task, range(9)))
    left.set()
    for thread in workers._threads:
        thread.join()
    assert len(started) <= 3


def blas_threads():
    return [i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"]


def test_limits_on_blas_still_work_after_a_fit_in_a_thread_that_lives_on():
    model = BiradialRBFRegressor(n_units=2, max_iter=1)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(model.fit, *problem(model)).result()
        for limit in (1, 2):
            with threadpool_limits(limit):
                assert set(blas_threads()) == {limit}


def test_a_blas_with_a_limit_per_thread_is_held_in_every_thread(monkeypatch):
    class PerThreadBlas(threading.local):
        n_threads = 8

        def limit(self, limits):
            self.n_threads = limits
            return self

        def restore_original_limits(self):
            self.n_threads = 8

    library, real = PerThreadBlas(), threads._blas
    monkeypatch.setattr(
        threads,
        "_blas",
        lambda per_thread: library if per_thread else real(per_thread=False),
    )
    with threads.Workers(2) as workers:
        assert library.n_threads == 1
        assert set(workers.map(lambda _: library.n_threads, range(9))) == {1}
    assert library.n_threads == 8


def test_joblibs_workers_share_the_cores():
    counts = Parallel(n_jobs=2)(delayed(count_threads)(None) for _ in range(2))
    assert max(counts) <= max(1, os.cpu_count() // 2)
