"""Biradial units on learned axes, which all the units share.

    w_i = sum_k e^(c_ik) (clip(x_i, q_ik, q_i,k+1) - clip(0, q_ik, q_i,k+1))
    z = M w
    h = prod_j sigma(s (z_j - t_j + b_j)) sigma(-s (z_j - t_j - b_j))

Each feature is stretched by its own factor between each two knots q, which are its
stand-ins and the two infinities. Since the slope s is one constant, a window is
1 / ((1 + l e^(-sz)) (1 + r e^(sz))), with l = e^(s(t - b)) and r = e^(-s(t + b)). The
exponentials are then per row or per unit, never per both, which makes a window about
five times as cheap as one with a slope of its own.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit

from ..._runtime.compile import inlined
from ..._runtime.products import dot_rows
from ..._runtime.scalar import ONE, ZERO, clip, exp, positive
from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ...transfer._algebra import from_log
from ...transfer._base import Prior, Rows
from ...transfer._biradial import log_sharpness
from ...transfer._starts import covering_width, with_blocks
from .kinds import Block, Kind, Seed, UnitKernel

_N_AXES = 16
# A unit's mean output at the start, as a share of its peak.
_COVERAGE = 0.08
# That is measured on this many rows.
_PROBE_ROWS = 64
# An added unit starts narrower than the trained ones, by this much in log b.
_NARROWING = 0.2
# This keeps a factor finite in float32. Their product may overflow, and then gives 0.
_MAX_EXPONENT: Any = np.float32(20)
# Smaller outputs become 0, or their gradients would be denormal numbers, which are slow.
_MAX_PRODUCT: Any = np.float32(1e10)
_FAR: Any = np.float32(1e30)
# The rate and the stiffness of the logarithms c, of a feature's common factor, of M,
# and of the windows.
_RATES, _STIFFNESSES = (1.0, 1.0, 0.3, 1.0), (7.5, 2.5, 1.25, 1.0)


@inlined
def _segment(knots: Array, stretches: Array, i: int, k: int) -> Any:
    """Return a segment's ends, its point nearest to 0, and its stretch."""
    low = knots[i, k - 1] if k else -_FAR
    high = knots[i, k] if k < knots.shape[1] else _FAR
    stretch = positive(stretches[i, k] + stretches[i, -1])
    return low, high, _between(ZERO, low, high), stretch


@inlined
def _between(x: float, low: float, high: float) -> float:
    x = x if x > low else low
    return x if x < high else high


@inlined
def _split(params: Array, knots: Array, n_axes: int) -> tuple[Array, Array, Array]:
    """Return c with each feature's common term last, M, and [t, log b]."""
    first = len(knots) * (knots.shape[1] + 2)
    second = first + len(knots) * n_axes
    return (
        params[:first].reshape(len(knots), -1),
        params[first:second].reshape(n_axes, -1),
        params[second:].reshape(2, -1),
    )


@inlined
def _unpack(block: Block) -> Any:
    """Return the slope, and the parts of the memo: e^(-sz), e^(sz) and w."""
    n_axes, memo = block.layout[0, 0], block.memo
    return (
        block.constants[0],
        memo[:n_axes],
        memo[n_axes : 2 * n_axes],
        memo[2 * n_axes :],
    )


@inlined
def _edges(windows: Array, slope: float) -> Array:
    """Return l and r of each window."""
    edges = np.empty(windows.shape, windows.dtype)
    for k in range(windows.shape[1]):
        center, half_width = windows[0, k], positive(windows[1, k])
        edges[0, k] = exp(clip(slope * (center - half_width), _MAX_EXPONENT))
        edges[1, k] = exp(clip(-slope * (center + half_width), _MAX_EXPONENT))
    return edges


@inlined
def _warp(stretches: Array, knots: Array, X: Array, warped: Array) -> None:
    n_rows = X.shape[1]
    for i in range(len(X)):
        for row in range(n_rows):
            warped[i, row] = ZERO
        for k in range(knots.shape[1] + 1):
            low, high, origin, stretch = _segment(knots, stretches, i, k)
            for row in range(n_rows if low < high else 0):
                warped[i, row] += stretch * (_between(X[i, row], low, high) - origin)


def _warp_graph(stretches: Array, stand_ins: Array, X: Array) -> Array:
    knots, far = stand_ins.T[..., None], np.full((1, len(stretches), 1), _FAR)
    lows, highs = np.vstack([-far, knots]), np.vstack([knots, far])
    factors = from_log(stretches[:, :-1] + stretches[:, -1:]).T[..., None]
    origins = (factors * np.clip(0, lows, highs)).sum(axis=0)
    return (factors * np.clip(X, lows, highs)).sum(axis=0) - origins


@UnitKernel
def _forward(params: Array, block: Block) -> None:
    X, knots, out, n_axes = block.filled, block.stand_ins, block.out, block.layout[0, 0]
    (stretches, axes, windows), n_rows = _split(params, knots, n_axes), X.shape[1]
    slope, falls, rises, warped = _unpack(block)
    _warp(stretches, knots, X, warped)
    np.dot(axes, warped, rises)
    for j in range(n_axes):
        for row in range(n_rows):
            rises[j, row] = exp(clip(slope * rises[j, row], _MAX_EXPONENT))
            falls[j, row] = ONE / rises[j, row]
    edges = _edges(windows, slope)
    for unit in range(len(out)):
        for row in range(n_rows):
            out[unit, row] = ONE
        for j in range(0, n_axes, 2):  # Two at a time halves the traffic to `out`.
            k = unit * n_axes + j
            l0, r0, l1, r1 = edges[0, k], edges[1, k], edges[0, k + 1], edges[1, k + 1]
            for row in range(n_rows):
                first = ONE + l0 * r0 + l0 * falls[j, row] + r0 * rises[j, row]
                second = ONE + l1 * r1 + l1 * falls[j + 1, row] + r1 * rises[j + 1, row]
                out[unit, row] *= first * second
        for row in range(n_rows):
            product = out[unit, row]
            out[unit, row] = ONE / product if product < _MAX_PRODUCT else ZERO


@UnitKernel
def _backward(params: Array, block: Block, weights: Array, gradient: Array) -> None:
    X, knots, out, n_axes = block.filled, block.stand_ins, block.out, block.layout[0, 0]
    (stretches, axes, windows), n_rows = _split(params, knots, n_axes), X.shape[1]
    slope, falls, rises, warped = _unpack(block)
    by_stretches, by_axes, by_windows = _split(gradient, knots, n_axes)
    by_z, pulls = np.zeros((n_axes, n_rows), X.dtype), np.empty(n_rows, X.dtype)
    edges = _edges(windows, slope)
    for unit in range(len(out)):
        for row in range(n_rows):
            pulls[row] = slope * weights[unit, row] * out[unit, row]
        total = ZERO
        for row in range(n_rows):
            total += pulls[row]
        for j in range(0, n_axes, 2):  # Two at a time share a division.
            k = unit * n_axes + j
            l0, r0, l1, r1 = edges[0, k], edges[1, k], edges[0, k + 1], edges[1, k + 1]
            shares0 = shares1 = moves0 = moves1 = ZERO
            for row in range(n_rows):
                p0, q0 = l0 * falls[j, row], r0 * rises[j, row]
                p1, q1 = l1 * falls[j + 1, row], r1 * rises[j + 1, row]
                first, second = p0 + q0 + (ONE + l0 * r0), p1 + q1 + (ONE + l1 * r1)
                both = pulls[row] / (first * second)
                move0, move1 = (p0 - q0) * (both * second), (p1 - q1) * (both * first)
                shares0, shares1 = shares0 + both * second, shares1 + both * first
                moves0, moves1 = moves0 + move0, moves1 + move1
                by_z[j, row] += move0
                by_z[j + 1, row] += move1
            by_windows[0, k], by_windows[0, k + 1] = -moves0, -moves1
            by_windows[1, k] = total + (l0 * r0 - ONE) * shares0
            by_windows[1, k + 1] = total + (l1 * r1 - ONE) * shares1
    for k in range(windows.shape[1]):
        by_windows[1, k] *= positive(windows[1, k])
    dot_rows(by_z, warped, by_axes)
    by_warped = warped  # That is not needed again.
    np.dot(axes.T, by_z, by_warped)
    for i in range(len(X)):
        by_stretches[i, -1] = ZERO
        for k in range(knots.shape[1] + 1):
            low, high, origin, stretch = _segment(knots, stretches, i, k)
            total = ZERO
            for row in range(n_rows if low < high else 0):
                total += by_warped[i, row] * (_between(X[i, row], low, high) - origin)
            by_stretches[i, k] = stretch * total
            by_stretches[i, -1] += stretch * total


@dataclass
class ObliqueBoxes(Record, Kind, tag="oblique_boxes"):
    """The parameters are flat: c and each feature's common term, M, t and log b.

    Attributes
    ----------
    n_shared : int
        The number of parameters before t.
    slope : float
    n_axes : int
        It is even.
    """

    n_shared: int
    slope: float
    n_axes: int
    name: ClassVar[str] = "oblique_boxes"
    forward, backward = _forward, _backward

    @classmethod
    def start(
        cls, n_units: int, seed: Seed, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        n_features, n_knots = seed.stand_ins.shape
        size = max(n_features, _N_AXES)
        axes = np.linalg.qr(rng.normal(size=(size, min(n_features, _N_AXES))))[0]
        axes = (axes.T if size > _N_AXES else axes) * np.sqrt(size / n_features)
        shared = np.r_[np.zeros(n_features * (n_knots + 2)), axes.ravel()]
        centers = np.resize(seed.data.X[:n_units], (n_units, n_features))
        positions, sharpness = np.dot(centers, axes.T).ravel(), log_sharpness(_N_AXES)
        rows = Rows.of(seed.data.X[:_PROBE_ROWS], seed.stand_ins)
        peak = expit(np.exp(sharpness)) ** (2 * _N_AXES)

        def build(log_width: float) -> tuple[Self, Array]:
            units = cls(len(shared), float(np.exp(sharpness - log_width)), _N_AXES)
            return units, np.r_[shared, with_blocks(positions, log_width)]

        def covers(log_width: float) -> bool:
            built: Any = build(log_width)
            outputs = built[0]._evaluate(built[1].astype(np.float32), rows)[0]
            return bool(outputs.mean() > _COVERAGE * peak)

        return build(covering_width(covers))

    def grown(
        self, params: Array, count: int, seed: Seed, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        stretches, axes, windows = _split(params, seed.stand_ins, self.n_axes)
        warped = _warp_graph(stretches, seed.stand_ins, seed.worst_rows(count, rng).T)
        positions = np.dot(axes, warped).T.ravel()
        widths = np.median(windows[1].reshape(-1, self.n_axes), axis=0) - _NARROWING
        added = np.hstack([windows, [positions, np.tile(widths, count)]])
        return self, np.r_[params[: self.n_shared], added.ravel()]

    def _graph(self, params: Array, rows: Rows) -> Array:
        stretches, axes, windows = _split(params, rows.stand_ins, self.n_axes)
        warped = _warp_graph(stretches, rows.stand_ins, rows.filled)
        sz = np.clip(self.slope * axes @ warped, -_MAX_EXPONENT, _MAX_EXPONENT)

        t, log_b = windows.reshape(2, -1, self.n_axes)
        exponents = self.slope * (np.array([t, -t]) - from_log(log_b))
        left, right = np.exp(np.clip(exponents, -_MAX_EXPONENT, _MAX_EXPONENT))
        # A window's inverse is a weighted sum of e^(-sz), 1 and e^(sz). That of two windows
        # has nine terms, and is one product of matrices for all the units and rows.
        weights, n_pairs = np.array([left, 1 + left * right, right]), self.n_axes // 2
        paired = np.einsum("aup,bup->puab", weights[..., ::2], weights[..., 1::2])
        signs = np.array([(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1)])
        terms = np.exp(np.kron(np.eye(n_pairs), signs) @ sz)
        inverses = paired.reshape(n_pairs, -1, 9) @ terms.reshape(n_pairs, 9, -1)
        return 1 / inverses.prod(axis=0)

    def sizes(self, n_params: int, n_features: int) -> tuple[int, int]:
        n_units = (n_params - self.n_shared) // (2 * self.n_axes)
        return n_units, 2 * self.n_axes + n_features

    def arguments(self) -> tuple[Any, Any]:
        return [[self.n_axes]], [self.slope]

    def _layer_shape(self, n_units: int, n_features: int) -> tuple[int, ...]:
        return (self.n_shared + 2 * n_units * self.n_axes,)

    def _prior(self, shape: tuple[int, ...], stand_ins: Array) -> Prior:
        rates, stiffnesses = np.empty(shape), np.empty(shape)
        for array, values in ((rates, _RATES), (stiffnesses, _STIFFNESSES)):
            stretches, axes, windows = _split(array, stand_ins, self.n_axes)
            stretches[:, :-1], stretches[:, -1], axes[:], windows[:] = values
        return Prior(rates, stiffnesses)
