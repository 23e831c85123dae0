"""Finding transfer functions by name."""

import difflib
import sys
from typing import Any

from sklearn.base import clone

from ._base import Transfer, Units


def _built_ins() -> dict[str, type[Transfer]]:
    members = vars(sys.modules[__package__]).values()
    classes = [m for m in members if isinstance(m, type) and issubclass(m, Transfer)]
    return dict(sorted((cls.name, cls) for cls in classes if cls.name))


def available_transfers(
    estimator: Any = None, *, local: bool | None = None, separable: bool | None = None
) -> list[str]:
    """List the names of the built-in transfer functions.

    Parameters
    ----------
    estimator : estimator or its class, optional
        Keep the functions that this estimator takes.
    local : bool, optional
        Keep those that do, or do not, vanish far from their centre.
    separable : bool, optional
        Keep those that are, or are not, a product of one factor per feature.

    Examples
    --------
    >>> len(available_transfers())
    36
    >>> available_transfers(local=False, separable=True)
    ['semi_biradial']
    """
    if estimator is not None and not hasattr(estimator, "_takes_transfer"):
        raise TypeError(f"{estimator!r} is not an estimator with a transfer function.")
    return [
        name
        for name, cls in _built_ins().items()
        if local in (None, cls.local)
        and separable in (None, cls.separable)
        and (estimator is None or estimator._takes_transfer(cls()))
    ]


def _has_graph(cls: type[Units]) -> bool:
    # A user's subclass may compute something else than the graph that it inherits.
    return cls._graph is not Units._graph and cls.__module__.startswith("sktransfer.")


def check_has_graph(units: Units) -> None:
    """Refuse units that cannot be exported."""
    if not _has_graph(type(units)):
        names = [name for name, cls in _built_ins().items() if _has_graph(cls)]
        raise ValueError(
            f"The transfer {units!r} has no ONNX graph. Serve "
            f"the model from a pickle, or fit with the default or with {', '.join(names)}."
        )


def get_transfer(transfer: str | Transfer) -> Transfer:
    """Return a new, checked object for a transfer function or its name.

    Examples
    --------
    >>> get_transfer("multiquadric").exponent
    0.5
    """
    if isinstance(transfer, Transfer):
        copy: Transfer = clone(transfer)
        copy.check_options()
        return copy
    catalogue = _built_ins()
    if isinstance(transfer, str) and transfer in catalogue:
        return catalogue[transfer]()
    close = difflib.get_close_matches(str(transfer).lower(), catalogue, n=1)
    raise ValueError(
        "transfer must be a Transfer object or a name from available_transfers(); "
        f"got {transfer!r}." + (f" Did you mean {close[0]!r}?" if close else "")
    )
