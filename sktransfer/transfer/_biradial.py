"""Products of one soft window per feature."""

import math
from typing import Any

import numpy as np
from scipy.special import expit

from .._runtime.checks import check_flag
from .._runtime.compile import inlined
from .._runtime.scalar import (
    MAX_EXPONENT,
    ONE,
    TWO,
    ZERO,
    exp,
    exp2,
    in_bits,
    log,
    positive,
)
from .._runtime.typing import Array
from ._algebra import from_log
from ._base import Rows, per_feature_graph
from ._composed import Normalizable, Separable
from ._per_feature import per_feature
from ._program import Node
from ._starts import Start

# A window starts with s b this far above ln 2N, which puts the unit's peak near 0.8.
_SHARPNESS = 1.5
# A semi-local unit starts this far from the local one, where its gradient is 0.
NEARLY_LOCAL = 0.1
_SMALL: Any = np.float32(1e-4)


def log_sharpness(n_features: int) -> float:
    """Return the log(s b) that a window starts with."""
    return math.log(_SHARPNESS + math.log(2 * n_features))


@inlined
def unpack_window(params: Array, unit: int, i: int) -> Any:
    """Return t, b, s and e^(-2sb) from parameters [t, log b, log s]."""
    half_width, slope = positive(params[unit, 1, i]), positive(params[unit, 2, i])
    root = exp(-slope * half_width)  # Saturates where the windows' exponential does.
    return params[unit, 0, i], half_width, slope, root * root


@inlined
def window_power(x: float, _: float, unpacked: Any) -> float:
    """Return p = e^(s(|x - t| - b))."""
    center, half_width, slope, _ = unpacked
    return exp2(in_bits(slope) * (abs(x - center) - half_width))


@inlined
def window(x: float, p: float, unpacked: Any) -> Any:
    """Return the factor of eq. 35, and its log-derivatives in t, log b and log s."""
    # With p = e^(s(|x - t| - b)) and c = e^(-2sb) the two sigmoids' product is
    # p / ((1 + p)(p + c)): one exponential and one division serve both edges.
    center, half_width, slope, c = unpacked
    offset = x - center
    inverse = ONE / ((ONE + p) * (p + c))
    value = p * inverse
    by_center = math.copysign((p * p - c) * inverse * slope, offset)
    by_width = slope * half_width - slope * half_width * (ONE - c) * value
    return value, (by_center, by_width, by_width - by_center * offset)


@inlined
def edges(offset: float, half_width: float, left: float, right: float) -> Any:
    """Return each edge's sigmoid, which is near 1 inside, and then 1 minus each."""
    p, q = exp(-left * (offset + half_width)), exp(right * (offset - half_width))
    inverse = ONE / ((ONE + p) * (ONE + q))
    rise, fall = (ONE + q) * inverse, (ONE + p) * inverse
    return rise, fall, p * rise, q * fall


@inlined
def _unpack_two_slopes(params: Array, unit: int, i: int) -> Any:
    center, half_width, left, _ = unpack_window(params, unit, i)
    return center, half_width, left, positive(params[unit, 3, i])


@inlined
def _two_slope_window(x: float, _: float, unpacked: Any) -> Any:
    center, half_width, left, right = unpacked
    offset = x - center
    rise, fall, below, above = edges(offset, half_width, left, right)
    up, down = left * below, right * above
    by_slopes = (up * (half_width + offset), down * (half_width - offset))
    return rise * fall, (down - up, (up + down) * half_width, *by_slopes)


@inlined
def saturating(root: float, half: float) -> Any:
    """Return r^2 / (half + r^2), which stays in [0, 1), and its derivative in r."""
    inverse = ONE / (half + root * root)
    return root * root * inverse, TWO * root * inverse * half * inverse


@inlined
def unpack_leaks(params: Array, unit: int, i: int, first: int) -> Any:
    """Return two shares in [0, 1) and their derivatives, from two kinds of root.

    The first share scales the peak, so it moves the less, the more features there are.
    """
    n_features: Any = np.float32(params.shape[2])
    scaled = saturating(params[unit, first, i], n_features)
    return scaled, saturating(params[unit, first + 1, i], ONE)


@inlined
def _unpack_semi_window(params: Array, unit: int, i: int) -> Any:
    return unpack_window(params, unit, i), unpack_leaks(params, unit, i, 3)


@inlined
def _semi_window(x: float, _: float, unpacked: Any) -> Any:
    (center, half_width, slope, _), ((alpha, d_alpha), (leak, d_leak)) = unpacked
    offset = x - center
    rise, fall, below, above = edges(offset, half_width, slope, slope)
    left, right = alpha + rise, fall + leak * above
    value = left * right
    inverse = ONE / value
    over_left, over_right = right * inverse, left * inverse
    up = slope * rise * below * over_left
    down = slope * (ONE - leak) * fall * above * over_right
    by_width = (up + down) * half_width
    by_leaks = (d_alpha * over_left, d_leak * above * over_right)
    return value, (down - up, by_width, by_width + (up - down) * offset, *by_leaks)


@inlined
def _unpack_density(params: Array, unit: int, i: int) -> Any:
    shape = _, half_width, slope, c = unpack_window(params, unit, i)
    # The window's integral is 2b / (1 - e^(-2sb)). For small sb, use its series.
    z = TWO * slope * half_width
    height = ONE - c if z > _SMALL else z * (ONE - z / TWO)
    return shape, log(height / (TWO * half_width)), z * c / height


@inlined
def _log_window_power(x: float, x_next: float, unpacked: Any) -> float:
    return window_power(x, x_next, unpacked[0])


@inlined
def _log_window(x: float, p: float, unpacked: Any) -> Any:
    shape, log_scale, growth = unpacked
    center, half_width, slope, _ = shape
    value, (by_center, by_width, by_slope) = window(x, p, shape)
    # Where the exponential saturates, the logarithm goes on as a straight line.
    beyond = max(slope * (abs(x - center) - half_width) - MAX_EXPONENT, ZERO)
    partials = (by_center, by_width + growth - ONE, by_slope + growth)
    return log(value) - beyond + log_scale, partials


_log_windows = per_feature(
    _unpack_density,
    _log_window,
    n_kinds=3,
    product=False,
    takes_nan=True,
    prepare=_log_window_power,
)
_windows = per_feature(
    unpack_window, window, n_kinds=3, product=True, takes_nan=True, prepare=window_power
)
_two_slope_windows = per_feature(
    _unpack_two_slopes, _two_slope_window, n_kinds=4, product=True, takes_nan=True
)
_semi_windows = per_feature(
    _unpack_semi_window,
    _semi_window,
    n_kinds=5,
    product=True,
    takes_nan=True,
    can_grow=True,
)


class Biradial(Normalizable):
    """prod_i sigma(s_i (x_i - t_i + b_i)) (1 - sigma(s_i (x_i - t_i - b_i))).

    A soft box with a centre t, a half-width b and a slope s in each feature. A unit's
    3N parameters are [t, log b, log s].

    Examples
    --------
    >>> import numpy as np
    >>> box = np.array([[0.0, np.log(1.0), np.log(20.0)]])
    >>> outputs, _ = Biradial().forward(box, np.array([[0.0], [1.0], [2.0]]))
    >>> outputs.round(3).ravel()
    array([1. , 0.5, 0. ])
    """

    name, equation, local = "biradial", "35", True
    _log_factors = _log_windows
    _per_feature = 3
    _operation = _windows

    def _start(self, start: Start) -> Array:
        log_product = log_sharpness(start.n_features)

        def build(log_width: float) -> Array:
            return start.with_blocks(log_width, log_product - log_width)

        return start.covering(self, build)

    def _graph(self, params: Array, rows: Rows) -> Array:
        t, log_b, log_s = np.split(params.T[:, :, None], 3)
        b, s = from_log(log_b), from_log(log_s)
        return per_feature_graph(
            lambda x: expit(s * (x - (t - b))) * expit(s * ((t + b) - x)), rows
        ).prod(axis=0)

    def with_moments(self, centers: Array, spreads: Array) -> Array:
        # The variance is b^2 / 3 + pi^2 / (3 s^2).
        return np.r_[centers, np.log(1.2 * spreads), np.log(2.5 / spreads)]

    def limits(self, floors: Array) -> tuple[Array, Array]:
        free = np.full(len(floors), np.inf)
        lows = np.r_[-free, np.log(floors / 4), np.full(len(floors), -5)]
        return lows, np.r_[free, free, np.log(2.5 / floors)]

    def draw(self, params: Array, rng: np.random.Generator) -> Array:
        # The window is a uniform density, blurred by a logistic one.
        centers, log_widths, log_slopes = np.hsplit(params, 3)
        inside = rng.uniform(-1, 1, centers.shape) * np.exp(log_widths)
        return rng.logistic(centers + inside, np.exp(-log_slopes))


class TwoSlopeBiradial(Separable):
    """prod_i sigma(s_i (x_i - t_i + b_i)) (1 - sigma(r_i (x_i - t_i - b_i))).

    The biradial function with a slope for each edge. A unit's 4N parameters are
    [t, log b, log s, log r].
    """

    name, equation, local = "two_slope_biradial", "35", True
    _cost = 1.1
    _per_feature = 4
    _operation = _two_slope_windows

    def _start(self, start: Start) -> Array:
        params = Biradial()._start(start)
        return np.hstack([params, params[:, -start.n_features :]])


class SemiBiradial(Separable):
    """prod_i (alpha + sigma(s_i (x_i-t_i+b_i))) (1 - beta sigma(s_i (x_i-t_i-b_i))).

    A window that can leak on either side. A unit's parameters are
    [t, log b, log s, a, c], with alpha = a^2 / (N + a^2) and beta = 1 / (1 + c^2),
    which keep each factor positive. At a = c = 0 it is the biradial function.

    Parameters
    ----------
    per_feature : bool, default=True
        Whether each feature has its own alpha and beta (5N parameters), or a unit
        has one of each (3N + 2).
    """

    name, equation = "semi_biradial", "36"
    _cost = 1.3

    def __init__(self, per_feature: bool = True) -> None:
        self.per_feature = per_feature

    def check_options(self) -> None:
        check_flag("per_feature", self.per_feature)

    def n_params(self, n_features: int) -> int:
        return 3 * n_features + 2 * (n_features if self.per_feature else 1)

    def _start(self, start: Start) -> Array:
        params = Biradial()._start(start)
        extra = self.n_params(start.n_features) - params.shape[1]
        return np.pad(params, [(0, 0), (0, extra)], constant_values=NEARLY_LOCAL)

    def _activation(self, params: Array, x: Node) -> Node:
        if not self.per_feature:
            params = params.repeat([1] * 3 * x.height + [x.height] * 2, axis=1)
        return _semi_windows(params, x)
