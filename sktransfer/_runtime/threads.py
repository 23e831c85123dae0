"""Threads whose number never changes a result."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from numbers import Integral
from typing import Any, Self, TypeVar

import joblib
from threadpoolctl import OpenBLASController, ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

#: Rows to predict at once. A power of two would crowd them into a few cache lines.
BLOCK_ROWS = 496


@cache
def _libraries(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


class _SerialBlas:
    """Holds BLAS, whose sums vary with its threads, to one thread.

    The limit is for the whole process, so it is lifted when the last user leaves.
    threadpoolctl heeds one thread only, and that may be another, so control is taken.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                OpenBLASController.clear_controlling_thread(force=True)
                self._limit = _libraries("blas").limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                OpenBLASController.clear_controlling_thread(force=True)
                self._limit.restore_original_limits()


serial_blas: AbstractContextManager[None] = _SerialBlas()


@contextmanager
def serial_openmp() -> Iterator[None]:
    """Hold scikit-learn's compiled loops to one thread, in the calling thread."""
    with _libraries("openmp").limit(limits=1):
        yield


def check_n_jobs(n_jobs: Any) -> None:
    """Require None or a whole number other than 0."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}.")


def count_threads(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` asks for."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)
    # In its workers joblib lowers OpenMP's limit to each one's share of the cores.
    limits = [library["num_threads"] for library in _libraries("openmp").info()]
    return min([joblib.cpu_count(only_physical_cores=True), *limits])


class Workers:
    """A pool of threads, used in a ``with`` block, that starts when it is needed."""

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self._n_threads = 0
        self._pool: ThreadPoolExecutor | None = None
        self._cancelled = False

    def __enter__(self) -> Self:
        serial_blas.__enter__()
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self._cancelled = True
        try:
            if self._pool:
                # After Ctrl-C a thread may be in the midst of compiling.
                self._pool.shutdown(wait=error_type is None, cancel_futures=True)
        finally:
            serial_blas.__exit__(None, None, None)

    def map(
        self, task: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Iterator[_Result]:
        """Yield each item's result, in the items' order."""
        items = list(items)
        if len(items) > 1 and not self._n_threads:
            self._n_threads = count_threads(self._n_jobs)
        if len(items) < 2 or self._n_threads == 1:
            return map(task, items)
        self._pool = self._pool or ThreadPoolExecutor(self._n_threads)
        return self._pool.map(task, items)

    def stop_if_cancelled(self) -> None:
        """End a long task once its caller has left, as after Ctrl-C."""
        if self._cancelled:
            raise CancelledError


def row_blocks(n_rows: int, size: int = 2048) -> list[slice]:
    """Cut the rows into blocks, by default long enough to hide Python's overhead."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]
