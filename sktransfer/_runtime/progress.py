"""Progress reports. This is the only user of the experimental `sklearn.callback`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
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
    attribute : str
        Where the estimator keeps its fitted model.
    """

    def __init__(
        self, estimator: Any, X: Any, y: Any, attribute: str = "_network"
    ) -> None:
        self._verbose, self._attribute = getattr(estimator, "verbose", 0), attribute
        self._has_callbacks = bool(getattr(estimator, "_skl_callbacks", None))
        self._arguments = {"estimator": estimator, "X": X, "y": y}
        self._root = estimator._init_callback_context(max_subtasks=None)

    def __enter__(self) -> "Progress":
        self._root.call_on_fit_task_begin(**self._arguments)
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None:
            self._root.call_on_fit_task_end(
                **self._arguments, reconstruction_attributes={}
            )

    @contextmanager
    def phase(
        self, name: str, max_steps: int, model: Callable[[], Any] | None = None
    ) -> Iterator[Report]:
        """Give the function that reports each step of one phase of the fit.

        `model` returns the model as it stands, for callbacks that score it.
        """
        phase = self._root.subcontext(task_name=name, max_subtasks=max_steps)
        phase.call_on_fit_task_begin(**self._arguments)
        steps = count(1)
        fitted = model and (lambda: {self._attribute: model()})

        def report(loss: float) -> bool:
            if self._verbose:
                print(
                    f"{name}: step {next(steps)} of at most {max_steps}, loss {loss:.6g}"
                )
            step = phase.subcontext(task_name="step")
            step.call_on_fit_task_begin(**self._arguments)
            arguments = self._arguments | {"reconstruction_attributes": fitted}
            return bool(step.call_on_fit_task_end(**arguments))

        yield report if self._verbose or self._has_callbacks else quiet
        phase.call_on_fit_task_end(**self._arguments)

    @contextmanager
    def handing_on(self, estimator: Any) -> Iterator[None]:
        """Pass the callbacks on to an inner estimator while it fits."""
        task = self._root.subcontext(task_name="network")
        with task.propagate_callback_context(estimator):
            task.call_on_fit_task_begin(**self._arguments)
            yield
            task.call_on_fit_task_end(**self._arguments)


class Silence(Progress):
    """The progress of a fit within a fit, which nobody hears of."""

    def __init__(self) -> None:
        pass

    @contextmanager
    def phase(self, *_: Any) -> Iterator[Report]:
        """Give a function that reports to nobody."""
        yield quiet
