"""Threads whose number never changes a result."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from numbers import Integral
from queue import SimpleQueue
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


def _result(reply: SimpleQueue[Any]) -> Any:
    result, error = reply.get()
    if error is not None:
        raise error
    return result


class Workers:
    """A pool of threads, used in a ``with`` block, that starts when it is needed.

    It is built on `SimpleQueue`, whose methods are atomic. Ctrl-C can strike inside the
    locking of a `ThreadPoolExecutor`, and leave a lock held or release it twice.
    """

    def __init__(self, n_jobs: int | None) -> None:
        # Counted now, since holding BLAS to one thread may lower OpenMP's limit too.
        self._n_threads = count_threads(n_jobs)
        self._threads: list[threading.Thread] = []
        self._jobs: SimpleQueue[Any] = SimpleQueue()
        self._owner: int | None = None
        self._cancelled = False

    def __enter__(self) -> Self:
        serial_blas.__enter__()
        self._owner = threading.get_ident()
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self._owner, self._cancelled = None, True
        self._jobs.put(None)
        try:
            if error_type is None:  # After Ctrl-C a thread may be busy compiling.
                for thread in self._threads:
                    thread.join()
        finally:
            serial_blas.__exit__(None, None, None)

    def _serve(self) -> None:
        _blas(per_thread=True).limit(limits=1)
        for task, item, reply in iter(self._jobs.get, None):
            try:
                self.stop_if_cancelled()
                reply.put((task(item), None))
            except BaseException as error:
                reply.put((None, error))
            del task, item, reply  # An idle thread should not keep their arrays alive.
        self._jobs.put(None)  # This stops the next thread.

    def map(
        self, task: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Iterator[_Result]:
        """Yield each item's result in the items' order. A nested call runs serially."""
        items = list(items)
        n_threads = min(len(items), self._n_threads)
        if n_threads < 2 or threading.get_ident() != self._owner:
            return map(task, items)
        while len(self._threads) < n_threads:
            self._threads.append(threading.Thread(target=self._serve))
            self._threads[-1].start()
        replies: list[SimpleQueue[Any]] = [SimpleQueue() for _ in items]
        for item, reply in zip(items, replies, strict=True):
            self._jobs.put((task, item, reply))
        return map(_result, replies)

    def stop_if_cancelled(self) -> None:
        """End a long task once its caller has left, as after Ctrl-C."""
        if self._cancelled:
            raise CancelledError


def row_blocks(n_rows: int, size: int = 2048) -> list[slice]:
    """Cut the rows into blocks, by default long enough to hide Python's overhead."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]
