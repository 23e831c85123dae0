"""The compiled loops that every built-in transfer function is composed from.

Arrays arrive as (rows, columns) and are worked on transposed, with the rows in the
innermost loop, where LLVM vectorises them. Fortran order makes that free.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime.compile import Kernel, inlined
from .._runtime.scalar import ONE, TINY, ZERO, add_scaled
from .._runtime.typing import Array

# Keeps a product of factors above 1 finite in float32.
_MAX_PRODUCT: Any = np.float32(1e12)
_NO_PICKS = np.empty((0, 0), np.int64)


@inlined
def _has_missing(X: Array) -> Array:
    found = np.empty(X.shape[0], np.bool_)
    for i in range(X.shape[0]):
        count = 0
        for row in range(X.shape[1]):
            count += X[i, row] != X[i, row]
        found[i] = count > 0
    return found


@inlined
def _x_next(x: float, x_next: float, unpacked: Any) -> float:
    return x_next


class PerFeature:
    """A product of one factor, or a sum of one term, per feature.

    Parameters
    ----------
    unpack : inlined function
        ``unpack(params, unit, feature)`` gives the tuple that `formula` needs,
        from `params` of shape (n_units, n_kinds, n_features).
    formula : inlined function
        ``formula(x, x_next, unpacked)`` gives the value and a tuple with one
        derivative per kind of parameter. A factor is positive, and gives the
        derivatives of its logarithm. `x_next` is the next feature, for shears.
        The compiler drops whichever results a pass does not use.
    n_kinds : int
        The number of parameters per feature.
    product : bool
        Whether the values are multiplied or added.
    can_grow : bool, default=False
        Whether a factor can be above 1.
    prepare : inlined function, optional
        Takes the arguments of `formula`, which then gets its result as `x_next`. It
        runs as a loop of its own: a processor overlaps two short loops' rows better.
    picked : bool, default=False
        Whether each unit reads only some features, which the caller lists.
    """

    def __init__(
        self,
        unpack: Callable[..., Any],
        formula: Callable[..., Any],
        *,
        n_kinds: int,
        product: bool,
        can_grow: bool = False,
        prepare: Callable[..., Any] = _x_next,
        picked: bool = False,
    ) -> None:
        in_two_steps = prepare is not _x_next
        neutral = ONE if product else ZERO

        @inlined
        def combine(total: float, value: float) -> float:
            if not product:
                return total + value
            total *= value
            if can_grow:
                total = total if total < _MAX_PRODUCT else _MAX_PRODUCT
            return total if total > TINY else TINY

        def forward(
            params: Array, X: Array, stand_ins: Array, picks: Array, out: Array
        ) -> None:
            n_features, n_rows = X.shape
            n_stand_ins = stand_ins.shape[1]
            has_missing, early = _has_missing(X), np.empty(n_rows, X.dtype)
            for unit in range(params.shape[0]):
                for row in range(n_rows):
                    out[unit, row] = neutral
                for i in range(params.shape[2]):
                    j = picks[unit, i] if picked else i
                    if j < 0:
                        break
                    unpacked = unpack(params, unit, i)
                    following = min(j + 1, n_features - 1)
                    for row in range(n_rows if in_two_steps else 0):
                        early[row] = prepare(X[j, row], X[following, row], unpacked)
                    if not has_missing[j]:
                        for row in range(n_rows):
                            value = formula(
                                X[j, row],
                                early[row] if in_two_steps else X[following, row],
                                unpacked,
                            )[0]
                            out[unit, row] = combine(out[unit, row], value)
                        continue
                    absent = ZERO if n_stand_ins else neutral
                    for k in range(n_stand_ins):
                        value = formula(
                            stand_ins[j, k],
                            prepare(stand_ins[j, k], ZERO, unpacked),
                            unpacked,
                        )[0]
                        absent += value / np.float32(n_stand_ins)
                    for row in range(n_rows):
                        x = X[j, row]
                        value = formula(
                            x,
                            early[row] if in_two_steps else X[following, row],
                            unpacked,
                        )[0]
                        out[unit, row] = combine(
                            out[unit, row], value if x == x else absent
                        )
                for row in range(n_rows if product else 0):
                    out[unit, row] = out[unit, row] if out[unit, row] > TINY else ZERO

        def backward(
            params: Array,
            X: Array,
            stand_ins: Array,
            picks: Array,
            out: Array,
            weights: Array,
            zeros: tuple[float, ...],
            gradient: Array,
        ) -> None:
            n_features, n_rows = X.shape
            n_stand_ins = stand_ins.shape[1]
            has_missing, early = _has_missing(X), np.empty(n_rows, X.dtype)
            pulls = np.empty(n_rows, X.dtype)
            for unit in range(params.shape[0]):
                for row in range(n_rows):
                    pulls[row] = weights[unit, row] * (
                        out[unit, row] if product else ONE
                    )
                for i in range(params.shape[2]):
                    j = picks[unit, i] if picked else i
                    if j < 0:
                        break
                    unpacked = unpack(params, unit, i)
                    following = min(j + 1, n_features - 1)
                    for row in range(n_rows if in_two_steps else 0):
                        early[row] = prepare(X[j, row], X[following, row], unpacked)
                    totals, absent_weight = zeros, ZERO
                    if not has_missing[j]:
                        for row in range(n_rows):
                            partials = formula(
                                X[j, row],
                                early[row] if in_two_steps else X[following, row],
                                unpacked,
                            )[1]
                            totals = add_scaled(totals, pulls[row], partials)
                    else:
                        for row in range(n_rows):
                            x, weight = X[j, row], pulls[row]
                            absent_weight += ZERO if x == x else weight
                            weight = weight if x == x else ZERO
                            x = x if x == x else ZERO
                            partials = formula(
                                x,
                                early[row] if in_two_steps else X[following, row],
                                unpacked,
                            )[1]
                            totals = add_scaled(totals, weight, partials)
                    if has_missing[j] and n_stand_ins:
                        mass, mean = ZERO, zeros
                        for k in range(n_stand_ins):
                            value, partials = formula(
                                stand_ins[j, k],
                                prepare(stand_ins[j, k], ZERO, unpacked),
                                unpacked,
                            )
                            share = value + TINY * TINY if product else ONE
                            mass += share
                            mean = add_scaled(mean, share, partials)
                        totals = add_scaled(totals, absent_weight / mass, mean)
                    for kind in range(n_kinds):
                        gradient[unit, kind, i] = totals[kind]

        self.n_kinds = n_kinds
        self.forward = Kernel(forward, formula.__name__)
        self.backward = Kernel(backward, formula.__name__)
