"""Sums of one term per feature. A layer of them is an additive model."""

from typing import Any

import numpy as np

from .._runtime.compile import inlined
from .._runtime.scalar import ONE, exp, sigmoid
from .._runtime.typing import Array
from ._activations import scaled_squared_offset, unpack_center_and_width
from ._composed import Composed
from ._per_feature import per_feature
from ._starts import Start


@inlined
def _unpack_bump(params: Array, unit: int, i: int) -> Any:
    return unpack_center_and_width(params, unit, i), params[unit, 2, i]


@inlined
def _bump(x: float, x_next: float, unpacked: Any) -> Any:
    shape, height = unpacked
    square, (by_center, by_width) = scaled_squared_offset(x, x_next, shape)
    bump = exp(-square)
    term = height * bump
    return term, (-term * by_center, -term * by_width, bump)


@inlined
def _unpack_rise(params: Array, unit: int, i: int) -> Any:
    return params[unit, 0, i], params[unit, 1, i], params[unit, 2, i]


@inlined
def _rise(x: float, _: float, unpacked: Any) -> Any:
    center, slope, height = unpacked
    rise = sigmoid(slope * (x - center))
    steepness = height * rise * (ONE - rise)
    return height * rise, (-steepness * slope, steepness * (x - center), rise)


_bumps = per_feature(_unpack_bump, _bump, n_kinds=3, product=False)
_rises = per_feature(_unpack_rise, _rise, n_kinds=3, product=False)


class GaussianBar(Composed):
    """sum_i v_i exp(-((x_i - t_i) / b_i)^2). A unit's 3N parameters: [t, log b, v]."""

    name, equation = "gaussian_bar", "20"
    _per_feature = 3
    _operation = _bumps

    def _start(self, start: Start) -> Array:
        heights = start.rng.normal(size=start.centers.shape)
        return np.hstack([start.with_blocks(0), heights])


class SigmoidalBar(Composed):
    """sum_i v_i sigma(W_i (x_i - t_i)). A unit's 3N parameters are [t, W, v].

    The paper prints a square inside the sigmoid, with which it would not be one.
    """

    name, equation = "sigmoidal_bar", "21"
    _per_feature = 3
    _operation = _rises

    def _start(self, start: Start) -> Array:
        heights = start.rng.normal(size=start.centers.shape)
        return np.hstack([start.with_blocks(4), heights])
