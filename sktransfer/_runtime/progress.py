"""Progress reports. This is the only user of the experimental `sklearn.callback`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, TypeAlias

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import metadata_routing
from sklearn.utils.metadata_routing import process_routing

__all__ = ["Progress", "Report", "ReportingEstimator", "quiet", "with_callbacks"]

# scikit-learn 1.10 routes metadata to callbacks, and requests some of it by default.
_HAS_AUTO_REQUESTS = hasattr(metadata_routing, "AutoRequestMixin")
_AutoRequestMixin: Any = getattr(metadata_routing, "AutoRequestMixin", object)

#: Takes the loss after a step, and returns whether to stop.
Report: TypeAlias = Callable[[float], bool]


def quiet(loss: float) -> bool:
    """Report to nobody."""
    return False


class ReportingEstimator(CallbackSupportMixin, BaseEstimator, _AutoRequestMixin):
    """An estimator that takes callbacks, and asks for metadata as scikit-learn's own do."""

    def get_metadata_routing(self) -> Any:
        """Return which metadata this estimator and its callbacks ask for.

        Returns
        -------
        MetadataRouter or MetadataRequest
        """
        routing = super().get_metadata_routing()
        if _HAS_AUTO_REQUESTS:
            own = BaseEstimator.get_metadata_routing(self)
            own.fit.add_auto_request(
                *(n for n in own.fit.requests if n.endswith("_val"))
            )
            routing.add_self_request(own)
        return routing


class Progress:
    """Tells an estimator's callbacks, and its `verbose` user, how a fit is going.

    Use it in a ``with`` block, inside a method that has `with_callbacks`.

    Parameters
    ----------
    estimator : estimator
    X, y : what `fit` was given
    attribute : str
        Where the estimator keeps its fitted model.
    **metadata
        Those of `sample_weight`, `X_val`, `y_val` and `sample_weight_val` that `fit`
        takes. Callbacks get the last three only by metadata routing.
    """

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        attribute: str = "_network",
        **metadata: Any,
    ) -> None:
        self._verbose, self._attribute = getattr(estimator, "verbose", 0), attribute
        self._has_callbacks = bool(getattr(estimator, "_skl_callbacks", None))
        self._root = estimator._init_callback_context(max_subtasks=None)
        given = {
            n: v for n, v in metadata.items() if v is not None and self._has_callbacks
        }
        at_begin = at_end = {n: v for n, v in given.items() if n == "sample_weight"}
        if given and _HAS_AUTO_REQUESTS and get_config()["enable_metadata_routing"]:
            routed = process_routing(estimator, "fit", **given)["callback"]
            at_begin, at_end = routed["on_fit_task_begin"], routed["on_fit_task_end"]
        shared = {"estimator": estimator, "X": X, "y": y}
        self._begin = shared | {"metadata": at_begin or None}
        self._end = shared | {"metadata": at_end or None}

    def __enter__(self) -> "Progress":
        self._root.call_on_fit_task_begin(**self._begin)
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None:
            self._root.call_on_fit_task_end(**self._end, reconstruction_attributes={})

    @contextmanager
    def phase(
        self, name: str, max_steps: int, model: Callable[[], Any] | None = None
    ) -> Iterator[Report]:
        """Give the function that reports each step of one phase of the fit.

        `model` returns the model as it stands, for callbacks that score it.
        """
        phase = self._root.subcontext(task_name=name, max_subtasks=max_steps)
        phase.call_on_fit_task_begin(**self._begin)
        steps = count(1)
        fitted = model and (lambda: {self._attribute: model()})

        def report(loss: float) -> bool:
            if self._verbose:
                print(
                    f"{name}: step {next(steps)} of at most {max_steps}, loss {loss:.6g}"
                )
            step = phase.subcontext(task_name="step")
            step.call_on_fit_task_begin(**self._begin)
            arguments = self._end | {"reconstruction_attributes": fitted}
            return bool(step.call_on_fit_task_end(**arguments))

        yield report if self._verbose or self._has_callbacks else quiet
        phase.call_on_fit_task_end(**self._end)

    @contextmanager
    def handing_on(self, estimator: Any) -> Iterator[None]:
        """Pass the callbacks on to an inner estimator while it fits."""
        task = self._root.subcontext(task_name="network")
        with task.propagate_callback_context(estimator):
            task.call_on_fit_task_begin(**self._begin)
            yield
            task.call_on_fit_task_end(**self._end)


class Silence(Progress):
    """The progress of an inner fit, which is not reported."""

    def __init__(self) -> None:
        pass

    @contextmanager
    def phase(self, *_: Any) -> Iterator[Report]:
        """Give a function that reports to nobody."""
        yield quiet
