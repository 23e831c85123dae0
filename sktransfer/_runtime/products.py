"""The one product of matrices that a loop computes faster than BLAS does."""

from .compile import inlined
from .scalar import ZERO
from .typing import Array


@inlined
def dot_rows(a: Array, b: Array, out: Array) -> None:
    """Fill in ``out = a @ b.T``, for a batch's rows along the last axis of both.

    OpenBLAS spends most of this product on rearranging its operands. Here eight sums
    stay in registers, and at the edges the last row of `a` or `b` is simply repeated.
    """
    height, width = out.shape
    for i in range(0, height, 4):
        i1 = min(i + 1, height - 1)
        i2 = min(i + 2, height - 1)
        i3 = min(i + 3, height - 1)
        for j in range(0, width, 2):
            j1 = min(j + 1, width - 1)
            s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = ZERO
            for row in range(a.shape[1]):
                x, y = b[j, row], b[j1, row]
                s0, t0 = s0 + a[i, row] * x, t0 + a[i, row] * y
                s1, t1 = s1 + a[i1, row] * x, t1 + a[i1, row] * y
                s2, t2 = s2 + a[i2, row] * x, t2 + a[i2, row] * y
                s3, t3 = s3 + a[i3, row] * x, t3 + a[i3, row] * y
            out[i, j], out[i1, j], out[i2, j], out[i3, j] = s0, s1, s2, s3
            out[i, j1], out[i1, j1], out[i2, j1], out[i3, j1] = t0, t1, t2, t3
