"""The reference problems of the transfer-function literature, generated on demand."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ._runtime.checks import check_count
from ._runtime.typing import Array

__all__ = ["make_hermite", "make_mackey_glass", "make_sugeno", "make_two_spirals"]

_LAGS = (18, 12, 6, 0)
_HORIZON = 6
_DELAY = 17


def make_two_spirals(
    *, between: bool = False, noise: float = 0.0, random_state: Any = None
) -> tuple[Array, Array]:
    """Return two interlocked spirals of three turns, with 97 points each.

    Point i is at the angle i pi / 16 and the radius 6.5 (104 - i) / 104, and the
    other class is its mirror image through the origin.

    Parameters
    ----------
    between : bool, default=False
        Return instead the 192 test points, at half-integer i.
    noise : float, default=0.0
        The standard deviation of Gaussian noise on the coordinates.
    random_state : int, RandomState or None, default=None

    Returns
    -------
    X : ndarray of shape (194, 2) or (192, 2)
    y : ndarray of 0 and 1

    Examples
    --------
    >>> X, y = make_two_spirals()
    >>> X.shape, X[0]
    ((194, 2), array([0. , 6.5]))
    """
    i = np.arange(96) + 0.5 if between else np.arange(97)
    angles, radii = i * np.pi / 16, 6.5 * (104 - i) / 104
    arm = radii[:, None] * np.column_stack([np.sin(angles), np.cos(angles)])
    X = np.vstack([arm, -arm])
    X += check_random_state(random_state).normal(0, noise, X.shape)
    return X, np.repeat([0, 1], len(arm))


def make_sugeno(
    n_samples: int = 216,
    *,
    low: float = 1.0,
    high: float = 6.0,
    noise: float = 0.0,
    random_state: Any = None,
) -> tuple[Array, Array]:
    """Return (1 + x^0.5 + 1 / y + z^-1.5)^2 at random points of a cube.

    The defaults give the usual training set. The usual test set has 125 points
    between 1.5 and 5.5.

    Parameters
    ----------
    n_samples : int, default=216
    low, high : float, default=1.0 and 6.0
        The cube's bounds, which are positive.
    noise : float, default=0.0
        The standard deviation of Gaussian noise on the target.
    random_state : int, RandomState or None, default=None

    Returns
    -------
    X : ndarray of shape (n_samples, 3)
    y : ndarray of shape (n_samples,)
    """
    check_count("n_samples", n_samples)
    if not 0 < low <= high:
        raise ValueError(f"0 < low <= high must hold; got low={low}, high={high}.")
    rng = check_random_state(random_state)
    X = rng.uniform(low, high, (n_samples, 3))
    x, y, z = X.T
    return X, (1 + x**0.5 + 1 / y + z**-1.5) ** 2 + rng.normal(0, noise, n_samples)


def make_hermite(
    n_samples: int = 200, *, noise: float = 0.0, random_state: Any = None
) -> tuple[Array, Array]:
    """Return 1.1 (1 - x + 2 x^2) exp(-x^2 / 2) at random points of [-4, 4].

    Parameters
    ----------
    n_samples : int, default=200
    noise : float, default=0.0
        The standard deviation of Gaussian noise on the target.
    random_state : int, RandomState or None, default=None

    Returns
    -------
    X : ndarray of shape (n_samples, 1)
    y : ndarray of shape (n_samples,)
    """
    check_count("n_samples", n_samples)
    rng = check_random_state(random_state)
    x = rng.uniform(-4, 4, n_samples)
    y = 1.1 * (1 - x + 2 * x**2) * np.exp(-(x**2) / 2)
    return x[:, None], y + rng.normal(0, noise, n_samples)


def make_mackey_glass(n_samples: int = 1000) -> tuple[Array, Array]:
    """Return a chaotic series as rows of past values, in the order of time.

    The series is x(t+1) = 0.9 x(t) + 0.2 x(t-17) / (1 + x(t-17)^10), with x(0) = 1.2
    and 0 before. A row is x at t - 18, t - 12, t - 6 and t, from t = 118, when the
    start has been forgotten. Its target is x(t + 6). It is usual to train on the
    first 500 rows and test on the next 500.

    Parameters
    ----------
    n_samples : int, default=1000

    Returns
    -------
    X : ndarray of shape (n_samples, 4)
    y : ndarray of shape (n_samples,)
    """
    check_count("n_samples", n_samples)
    times = 118 + np.arange(n_samples)
    series = [1.2]
    for t in range(times[-1] + _HORIZON):
        delayed = series[t - _DELAY] if t >= _DELAY else 0.0
        series.append(0.9 * series[t] + 0.2 * delayed / (1 + delayed**10))
    x = np.array(series)
    return x[times[:, None] - _LAGS], x[times + _HORIZON]
