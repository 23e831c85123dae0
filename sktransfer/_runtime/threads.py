"""Threads whose number never changes a result."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from numbers import Integral
from typing import Self, TypeVar

import joblib
from threadpoolctl import OpenBLASController, ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

#: Rows to predict at once. A power of two would crowd them into a few cache lines.
BLOCK_ROWS = 496


@cache
def _libraries(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


@cache
def _blas(*, per_thread: bool) -> ThreadpoolController:
    """Return the BLAS libraries whose limit is each thread's own, or else the process's."""
    paths = [
        library["filepath"]
        for library in _libraries("blas").info()
        if per_thread
        == (
            library["internal_api"] == "mkl"
            or (library["internal_api"], library.get("threading_layer"))
            == ("openblas", "openmp")
        )
    ]
    return _libraries("blas").select(filepath=paths)


@contextmanager
def _openblas_control() -> Iterator[None]:
    """Let this thread set OpenBLAS's limit, and then any other.

    threadpoolctl ignores every thread but the one that set a limit first.
    """
    OpenBLASController.clear_controlling_thread(force=True)
    yield
    OpenBLASController.clear_controlling_thread(force=True)


class _SerialBlas:
    """Holds BLAS, whose sums vary with its threads, to one thread.

    A limit for the whole process is lifted when the last thread that needs it leaves.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._own_limits = threading.local()

    def __enter__(self) -> None:
        limit = _blas(per_thread=True).limit(limits=1)
        vars(self._own_limits).setdefault("stack", []).append(limit)
        with self._lock, _openblas_control():
            if not self._users:
                self._limit = _blas(per_thread=False).limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        self._own_limits.stack.pop().restore_original_limits()
        with self._lock, _openblas_control():
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


serial_blas: AbstractContextManager[None] = _SerialBlas()


@contextmanager
def serial_openmp() -> Iterator[None]:
    """Hold scikit-learn's compiled loops to one thread, in the calling thread."""
    with _libraries("openmp").limit(limits=1):
        yield


def count_threads(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` asks for."""
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}.")
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)
    # In its workers joblib lowers OpenMP's limit to each one's share of the cores.
    limits = [library["num_threads"] for library in _libraries("openmp").info()]
    return min([joblib.cpu_count(only_physical_cores=True), *limits])


class Workers:
    """A pool of threads, used in a ``with`` block, that starts when it is needed."""

    def __init__(self, n_jobs: int | None) -> None:
        # Counted now, since holding BLAS to one thread may lower OpenMP's limit too.
        self._n_threads = count_threads(n_jobs)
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
        if len(items) < 2 or self._n_threads == 1:
            return map(task, items)
        self._pool = self._pool or ThreadPoolExecutor(
            self._n_threads, initializer=lambda: _blas(per_thread=True).limit(limits=1)
        )
        return self._pool.map(task, items)

    def stop_if_cancelled(self) -> None:
        """End a long task once its caller has left, as after Ctrl-C."""
        if self._cancelled:
            raise CancelledError


def row_blocks(n_rows: int, size: int = 2048) -> list[slice]:
    """Cut the rows into blocks, by default long enough to hide Python's overhead."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]
