"""Windows that are not parallel to the axes.

Here a window is a difference of sigmoids, L(u) = sigma(s(u + b)) - sigma(s(u - b)),
which is the biradial factor times 1 - e^(-2sb).
"""

from typing import Any

import numpy as np

from .._runtime.compile import inlined
from .._runtime.scalar import ONE, TINY, TWO, positive
from .._runtime.typing import Array
from ._activations import logistic, logistic_with_slope
from ._algebra import elementwise, fan_in, of_two
from ._biradial import (
    NEARLY_LOCAL,
    Biradial,
    edges,
    unpack_leaks,
    unpack_window,
    window,
    window_power,
)
from ._composed import Composed
from ._per_feature import per_feature
from ._program import Node
from ._starts import FAN_IN_SPREAD, Start, with_blocks

# The last feature has no next one, so its shear is a constant.
_LAST_SHEAR = (0.0,)


@inlined
def _unpack_difference(params: Array, unit: int, i: int) -> Any:
    unpacked = unpack_window(params, unit, i)
    _, half_width, slope, c = unpacked
    height = ONE - c
    # The log-derivative of the height, in log b and in log s alike.
    return unpacked, height, TWO * slope * half_width * c / max(height, TINY)


@inlined
def _difference(x: float, _: float, unpacked: Any) -> Any:
    shape, height, growth = unpacked
    value, (by_center, by_width, by_slope) = window(x, window_power(x, x, shape), shape)
    return height * value, (by_center, by_width + growth, by_slope + growth)


@inlined
def _unpack_with_coefficient(params: Array, unit: int, i: int) -> Any:
    return _unpack_difference(params, unit, i), params[unit, 3, i]


@inlined
def _sheared_difference(x: float, x_next: float, unpacked: Any) -> Any:
    shape, shear = unpacked
    value, partials = _difference(x + shear * x_next, x, shape)
    return value, (*partials, -partials[0] * x_next)


@inlined
def _weighted_difference(x: float, _: float, unpacked: Any) -> Any:
    shape, weight = unpacked
    value, (by_center, by_width, by_slope) = _difference(x, x, shape)
    term = weight * value
    return term, (term * by_center, term * by_width, term * by_slope, value)


@inlined
def _unpack_sheared_semi(params: Array, unit: int, i: int) -> Any:
    leaks = unpack_leaks(params, unit, i, 3)
    return unpack_window(params, unit, i), leaks, params[unit, 5, i]


@inlined
def _sheared_semi(x: float, x_next: float, unpacked: Any) -> Any:
    (center, half_width, slope, c), ((dip, d_dip), (leak, d_leak)), shear = unpacked
    offset = x + shear * x_next - center
    rise, fall, below, above = edges(offset, half_width, slope, slope)
    inside = rise * fall * (ONE - c)
    value = (ONE - dip) * inside + leak * above
    inverse = ONE / (value + TINY)
    up = slope * (ONE - dip) * rise * below * inverse
    down = slope * (ONE - dip - leak) * fall * above * inverse
    by_width = (up + down) * half_width
    by_shape = (down - up, by_width, by_width + (up - down) * offset)
    by_leaks = (-d_dip * inside * inverse, d_leak * above * inverse)
    return value, (*by_shape, *by_leaks, (up - down) * x_next)


_differences = per_feature(_unpack_difference, _difference, n_kinds=3, product=True)
_sheared_differences = per_feature(
    _unpack_with_coefficient, _sheared_difference, n_kinds=4, product=True
)
_weighted_differences = per_feature(
    _unpack_with_coefficient, _weighted_difference, n_kinds=4, product=False
)
_sheared_semis = per_feature(
    _unpack_sheared_semi, _sheared_semi, n_kinds=6, product=True
)


@elementwise
def _slab(a: float, log_half_width: float) -> Any:
    half_width = positive(log_half_width)
    rise, up = logistic_with_slope(a + half_width)
    fall, down = logistic_with_slope(a - half_width)
    return rise - fall, up - down, (up + down) * half_width


def _oblique_window(params: Array, x: Node) -> Node:
    """Return sigma(I + b) - sigma(I - b), for parameters [K, theta, log b]."""
    return _slab(fan_in(params[:, :-1], x), params=params[:, -1:])


@of_two
def _product(a: float, b: float) -> Any:
    return a * b, b, a


@of_two
def _add_weighted(a: float, b: float, weight: float, bias: float) -> Any:
    return a + weight * b + bias, ONE, weight, b, ONE


def _start_oblique(start: Start) -> Array:
    planes = start.hyperplanes()
    return np.column_stack([planes, np.full(len(planes), np.log(FAN_IN_SPREAD))])


class RotatedBiradial(Composed):
    """prod_i L_i(x_i - t_i + k_i x_(i+1)), with L(u) = sigma(s(u+b)) - sigma(s(u-b)).

    The paper's C_P. What it calls a rotation is a shear k of each feature along the
    next. A unit's 4N - 1 parameters are [t, log b, log s, k].
    """

    name, equation, local = "rotated_biradial", "38", True
    _per_feature, _per_unit = 4, -1

    def _start(self, start: Start) -> Array:
        shears = np.zeros_like(start.centers[:, 1:])
        return np.hstack([Biradial()._start(start), shears])

    def _activation(self, params: Array, x: Node) -> Node:
        return _sheared_differences(params, x, options=_LAST_SHEAR)


class RotatedSemiBiradial(Composed):
    """prod_i (p_i sigma(s_i (u_i + b_i)) + r_i sigma(s_i (u_i - b_i))).

    The paper's SC_P, with u_i = x_i - t_i + k_i x_(i+1). A unit's 6N - 1 parameters
    are [t, log b, log s, a, c, k], with p = N / (N + a^2) and r = c^2 / (1 + c^2) - p,
    which keep each factor in (0, 1). At a = c = 0 it is the rotated biradial function.
    """

    name, equation = "rotated_semi_biradial", "38"
    _cost = 1.2
    _per_feature, _per_unit = 6, -1

    def _start(self, start: Start) -> Array:
        rest = start.with_blocks(NEARLY_LOCAL, NEARLY_LOCAL, 0)
        return np.hstack([Biradial()._start(start), rest[:, start.n_features : -1]])

    def _activation(self, params: Array, x: Node) -> Node:
        return _sheared_semis(params, x, options=_LAST_SHEAR)


class ObliqueWindowProduct(Composed):
    """(sigma(I + h) - sigma(I - h)) prod_(i<N) L_i(x_i - t_i), with I = K.x + theta.

    A slab in any direction, times windows L(u) = sigma(s(u+b)) - sigma(s(u-b)) on all
    features but the last. A unit's 4N - 1 parameters are
    [t, log b, log s, K, theta, log h].
    """

    name, equation, local = "oblique_window_product", "41", True
    _per_feature, _per_unit = 4, -1

    def _start(self, start: Start) -> Array:
        windows = Biradial()._start(start)
        axes = np.delete(windows, np.arange(1, 4) * start.n_features - 1, axis=1)
        return np.hstack([axes, _start_oblique(start)])

    def _activation(self, params: Array, x: Node) -> Node:
        axes, slab = np.hsplit(params, [3 * (x.height - 1)])
        return _product(_differences(axes, x), _oblique_window(slab, x))


class ObliqueWindowSum(Composed):
    """sigma(sum_(i<N) W_i L_i(x_i - t_i) + W_N (sigma(I + h) - sigma(I - h)) + W_0).

    The windows of :class:`ObliqueWindowProduct`, added and thresholded. A unit's 5N
    parameters are [t, log b, log s, W_(i<N), K, theta, log h, W_N, W_0].
    """

    name, equation = "oblique_window_sum", "40"
    _per_feature = 5
    _function = logistic

    def _start(self, start: Start) -> Array:
        n_units, n_features = start.centers.shape
        weights = start.rng.uniform(1, 5, start.centers.shape) / np.sqrt(n_features)
        axes = with_blocks(start.centers[:, :-1], 0, np.log(2))
        oblique = _start_oblique(start)
        parts = axes, weights[:, :-1], oblique, weights[:, -1], np.zeros(n_units)
        params = np.column_stack(parts)
        activations = self._run(self._activation, params, start.X)[0]
        params[:, -1] = -np.quantile(activations, 0.7, axis=0)
        return params

    def _activation(self, params: Array, x: Node) -> Node:
        axes, slab, weights = np.hsplit(params, [4 * (x.height - 1), -2])
        windows = _weighted_differences(axes, x), _oblique_window(slab, x)
        return _add_weighted(*windows, params=weights)
