"""Progress reports. This is the only user of the experimental `sklearn.callback`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from sklearn.callback import CallbackSupportMixin, with_callbacks

__all__ = ["CallbackSupportMixin", "Progress", "Report", "quiet", "with_callbacks"]

#: Takes the loss after a step, and returns whether to stop.
Report: TypeAlias = Callable[[float], bool]


def quiet(loss: float) -> bool:
    """Report to nobody."""
    return False


class Progress:
    """Tells an estimator's callbacks, and its `verbose` user, how a fit is going.

    Use it in a ``with`` block, inside a method that has `with_callbacks`.

    Parameters
    ----------
    estimator : estimator
    X, y : what `fit` was given
    n_phases : int, optional
    """

    def __init__(
        self, estimator: Any, X: Any, y: Any, n_phases: int | None = None
    ) -> None:
        self._verbose = getattr(estimator, "verbose", 0)
        self._arguments = {"estimator": estimator, "X": X, "y": y}
        self._root = estimator._init_callback_context(max_subtasks=n_phases)

    def __enter__(self) -> "Progress":
        self._root.call_on_fit_task_begin(**self._arguments)
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None:
            self._root.call_on_fit_task_end(
                **self._arguments, reconstruction_attributes={}
            )

    @contextmanager
    def phase(self, name: str, max_steps: int) -> Iterator[Report]:
        """Give the function that reports each step of one phase of the fit."""
        phase = self._root.subcontext(task_name=name, max_subtasks=max_steps)
        phase.call_on_fit_task_begin(**self._arguments)
        n_steps = 0

        def report(loss: float) -> bool:
            nonlocal n_steps
            n_steps += 1
            if self._verbose:
                print(f"{name}: step {n_steps} of at most {max_steps}, loss {loss:.6g}")
            step = phase.subcontext(task_name="step")
            step.call_on_fit_task_begin(**self._arguments)
            return bool(step.call_on_fit_task_end(**self._arguments))

        yield report
        phase.call_on_fit_task_end(**self._arguments)
