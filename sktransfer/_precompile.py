"""Filling the cache of kernels, by using the estimators as a program would."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

import sktransfer

# A small table and a large one start different kinds of unit.
_SIZES = (150, 3000)


def _table(n_rows: int) -> tuple[Any, Any]:
    """Return numbers, one of them often missing, and a positive target that is no line."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    y = np.exp(np.sin(2 * X[:, 0]) + (X[:, 1] > X[:, 2]) + rng.normal(0, 0.3, n_rows))
    X[::7, 3] = np.nan
    return X, y


def _use(model: Any, X: Any, y: Any) -> None:
    model.fit(X, y)
    for method in ("predict", "predict_interval", "predict_contributions"):
        if hasattr(model, method):
            getattr(model, method)(X[:1])
    model.predict(X)
    if hasattr(model, "partial_fit"):
        model.partial_fit(X[:50], y[:50])


def precompile(*estimators: Any) -> None:
    """Compile and cache the loops that estimators run, so that a later process need not.

    Call it while building an image. It fits each estimator on a few made-up tables.

    Parameters
    ----------
    *estimators : estimator
        By default, each of this package's with its default parameters, and a network of
        ``transfer="biradial"``. Pass your own if they name another transfer function.
        Their parameters must not refer to columns.

    Examples
    --------
    >>> from sktransfer import FSMClassifier, precompile
    >>> precompile(FSMClassifier(max_units=4))
    """
    defaults = [
        getattr(sktransfer, name)(random_state=0) for name in sktransfer.__all__
    ]
    defaults.append(sktransfer.BiradialRBFRegressor("biradial", random_state=0))
    for estimator in estimators or defaults:
        for n_classes, n_rows in zip((3, 2), _SIZES, strict=True):
            X, y = _table(n_rows)
            if is_classifier(estimator):
                y = y.argsort().argsort() * n_classes // n_rows
            _use(clone(estimator), X, y)
            if n_rows == max(_SIZES):
                levels = np.char.add(
                    "level ", (X[:, :2] * [1, 20]).astype(int).astype(str)
                )
                _use(clone(estimator), np.hstack([X, levels], dtype=object), y)
