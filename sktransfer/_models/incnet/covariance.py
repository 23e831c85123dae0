"""A block-diagonal covariance. The full filter has one block, and LMS one per parameter."""

from dataclasses import dataclass

import numpy as np

from ..._runtime.compile import Kernel, inlined
from ..._runtime.storage import Record
from ..._runtime.typing import Array

# Each update raises the variances by this share, far more than rounding can take from
# them, which keeps the matrix positive definite.
_JITTER = 1e-11


@dataclass
class Covariance(Record, tag="covariance"):
    """Square blocks, stored one after another.

    Attributes
    ----------
    cells : ndarray
    bounds : ndarray of shape (n_blocks + 1,)
        Each block's first parameter, and last the number of parameters.
    """

    cells: Array
    bounds: Array

    def block_of(self, index: int) -> tuple[int, Array]:
        """Return the first parameter of the block that holds one, and a view of it."""
        sizes = np.diff(self.bounds)
        k = np.searchsorted(self.bounds, index, "right") - 1
        start, size = np.dot(sizes[:k], sizes[:k]), sizes[k]
        return self.bounds[k], self.cells[start : start + size**2].reshape(size, size)

    def diagonal_cells(self) -> Array:
        """Return where in `cells` each parameter's variance is."""
        sizes = np.diff(self.bounds)
        starts = np.cumsum(sizes**2) - sizes**2
        within = np.arange(self.bounds[-1]) - self.bounds[:-1].repeat(sizes)
        return starts.repeat(sizes) + within * (sizes + 1).repeat(sizes)

    def rearranged(
        self, sources: Array, variances: Array, bounds: Array
    ) -> "Covariance":
        """Return the covariance after parameters come and go.

        `sources` has each new parameter's old index, or -1 for a fresh one, which is
        independent of the rest and has its entry of `variances`.
        """
        cells = np.zeros(np.square(np.diff(bounds)).sum())
        _gather(self.cells, self.diagonal_cells(), sources, variances, bounds, cells)
        return Covariance(cells, bounds)


@Kernel
def _gather(
    old: Array,
    diagonal: Array,
    sources: Array,
    variances: Array,
    bounds: Array,
    out: Array,
) -> None:
    cell = 0
    for b in range(len(bounds) - 1):
        for i in range(bounds[b], bounds[b + 1]):
            for j in range(bounds[b], bounds[b + 1]):
                if sources[i] >= 0 and sources[j] >= 0:
                    out[cell] = old[diagonal[sources[i]] + sources[j] - sources[i]]
                elif i == j:
                    out[cell] = variances[i]
                cell += 1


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
def project(cells: Array, bounds: Array, d: Array, out: Array) -> float:
    """Put P d in `out`, and return d'P d."""
    offset = 0
    for b in range(len(bounds) - 1):
        own, result = d[bounds[b] : bounds[b + 1]], out[bounds[b] : bounds[b + 1]]
        size = len(own)
        active = False
        for i in range(size):
            active |= own[i] != 0
        for i in range(size):
            result[i] = dot(own, cells[offset + i * size :]) if active else 0.0
        offset += size * size
    return max(dot(d, out), 0.0)


@inlined
def downdate(cells: Array, bounds: Array, a: Array, noise: Array, caps: Array) -> None:
    """Do P += diag(noise) - a a', adding no noise to a variance that is at its cap."""
    offset = 0
    for b in range(len(bounds) - 1):
        own = a[bounds[b] : bounds[b + 1]]
        size = len(own)
        for i in range(size):
            row, k = cells[offset + i * size : offset + (i + 1) * size], bounds[b] + i
            factor, before = own[i], row[i]
            for j in range(size if factor != 0 else 0):
                row[j] -= factor * own[j]
            row[i] += _JITTER * before + max(0.0, min(noise[k], caps[k] - row[i]))
        offset += size * size
