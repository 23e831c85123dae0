"""A block-diagonal covariance P, as an array of shape (n_blocks, size, size)."""

import numpy as np

from ..._runtime.compile import inlined
from ..._runtime.typing import Array

# Each update raises the variances by this share, far more than rounding can take from
# them, which keeps the matrix positive definite.
_JITTER = 1e-11


def variances(blocks: Array) -> Array:
    """Return a view of the diagonals, with a row for each block."""
    return np.einsum("bii->bi", blocks)


@inlined
def dot(a: Array, b: Array) -> float:
    """Return a'b, rounded alike wherever in memory the arrays lie.

    A sum kept in an array's cell is vectorised only if that cell is far from its terms.
    """
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inlined
def project(blocks: Array, d: Array, out: Array) -> None:
    """Put P d in `out`."""
    size, cells = blocks.shape[1], blocks.ravel()
    if size == 1:  # One long loop is vectorised, and many of length 1 are not.
        for i in range(len(cells)):
            out[i] = cells[i] * d[i]
        return
    for i in range(len(blocks) * size):
        out[i] = 0.0
    for b in range(len(blocks)):
        result = out[b * size :]
        for i in range(size):  # P is symmetric, so its rows serve as its columns.
            factor = d[b * size + i]
            for j in range(size if factor != 0 else 0):
                result[j] += factor * blocks[b, i, j]


@inlined
def _with_noise(before: float, after: float, noise: float, cap: float) -> float:
    return after + _JITTER * before + max(0.0, min(noise, cap - after))


@inlined
def downdate(blocks: Array, a: Array, noise: Array, caps: Array) -> None:
    """Do P += diag(noise) - a a', adding no noise to a variance that is at its cap."""
    size, cells = blocks.shape[1], blocks.ravel()
    if size == 1:
        for i in range(len(cells)):
            cells[i] = _with_noise(cells[i], cells[i] - a[i] * a[i], noise[i], caps[i])
        return
    for b in range(len(blocks)):
        own = a[b * size :]
        for i in range(size):
            factor, before, k = own[i], blocks[b, i, i], b * size + i
            if factor != 0:
                for j in range(size):
                    blocks[b, i, j] -= factor * own[j]
                after = before - factor * factor
                blocks[b, i, i] = _with_noise(before, after, noise[k], caps[k])
