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


def reset(blocks: Array, indices: Array, values: Array | float) -> None:
    """Make some parameters independent of the others, with these variances."""
    block, within = np.divmod(indices, blocks.shape[1])
    blocks[block, within] = blocks[block, :, within] = 0
    blocks[block, within, within] = values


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
    size = blocks.shape[1]
    for b in range(len(blocks)):
        own, result = d[b * size :], out[b * size :]
        active = False
        for i in range(size):
            active |= own[i] != 0
        for i in range(size):
            total = 0.0
            for j in range(size if active and blocks[b, i, i] > 0 else 0):
                total += blocks[b, i, j] * own[j]
            result[i] = total


@inlined
def downdate(blocks: Array, a: Array, noise: Array, caps: Array) -> None:
    """Do P += diag(noise) - a a', adding no noise to a variance that is at its cap."""
    size = blocks.shape[1]
    for b in range(len(blocks)):
        own = a[b * size :]
        for i in range(size):
            factor, before, k = own[i], blocks[b, i, i], b * size + i
            for j in range(size if factor != 0 else 0):
                blocks[b, i, j] -= factor * own[j]
            room = caps[k] - blocks[b, i, i]
            blocks[b, i, i] += _JITTER * before + max(0.0, min(noise[k], room))
