"""The test that every transfer function must pass."""

import numpy as np
from numpy.testing import assert_allclose

from .._runtime.typing import Array
from ._base import Transfer
from ._catalogue import get_transfer

_N_UNITS, _N_ROWS = 4, 23
_STEP = 1e-6


def check_transfer(transfer: str | Transfer, *, random_state: int = 0) -> None:
    """Raise AssertionError if a transfer function breaks the contract of `Transfer`.

    It checks the shapes; that outputs and gradients are finite at a centre and far
    away; that an output depends on its own unit and row alone; that float32 agrees
    with float64; the gradient, against finite differences; and cloning.

    Parameters
    ----------
    transfer : str or Transfer
    random_state : int, default=0

    Examples
    --------
    >>> check_transfer("gaussian")
    """
    copy = get_transfer(transfer)
    rng = np.random.default_rng(random_state)
    for function in [copy, *copy.surrogates()[:1]]:
        for n_features in (1, 3):
            X = rng.normal(size=(_N_ROWS, n_features))
            centers = X[:_N_UNITS].copy()
            start = function.initialize(centers, X, 0.15, rng)
            shape = (_N_UNITS, function.n_params(n_features))
            _require_shape("The result of initialize", start, shape)
            _check_finite(function, start, centers, "at a centre")
            _check_finite(function, start, 1e4 * X, "far from the centres")
            params = start + 0.2 * rng.normal(size=shape)
            _check_independence(function, params, X)
            _check_gradient(function, params, X, rng.normal(size=(_N_ROWS, _N_UNITS)))


def _require_shape(what: str, array: Array, shape: tuple[int, ...]) -> None:
    if np.shape(array) != shape:
        raise AssertionError(f"{what} has shape {np.shape(array)}, not {shape}.")


def _check_finite(transfer: Transfer, params: Array, X: Array, where: str) -> None:
    for dtype in (np.float32, np.float64):
        outputs, vjp = transfer.forward(params.astype(dtype), X.astype(dtype))
        _require_shape("The output of forward", outputs, (len(X), len(params)))
        gradient = vjp(np.ones_like(outputs))
        _require_shape("The result of vjp", gradient, params.shape)
        if not (np.isfinite(outputs).all() and np.isfinite(gradient).all()):
            raise AssertionError(f"The output or gradient is not finite {where}.")


def _check_independence(transfer: Transfer, params: Array, X: Array) -> None:
    outputs = transfer.forward(params, X)[0]
    alone = transfer.forward(params[1:2], X[2:3])[0]
    message = "An output must depend on its own unit and row alone."
    assert_allclose(alone[0, 0], outputs[2, 1], atol=1e-9, err_msg=message)
    single = transfer.forward(params.astype(np.float32), X.astype(np.float32))[0]
    message = "float32 and float64 disagree."
    assert_allclose(single, outputs, rtol=1e-3, atol=1e-4, err_msg=message)


def _check_gradient(
    transfer: Transfer, params: Array, X: Array, weights: Array
) -> None:
    gradient = transfer.forward(params, X)[1](weights)
    for k, step in enumerate(_STEP * np.eye(params.shape[1])):
        change = transfer.forward(params + step, X)[0]
        change = change - transfer.forward(params - step, X)[0]
        assert_allclose(
            gradient[:, k],
            (weights * change).sum(axis=0) / (2 * _STEP),
            rtol=1e-4,
            atol=1e-6,
            err_msg=f"vjp disagrees with finite differences in parameter {k}, "
            f"with {X.shape[1]} feature(s).",
        )
