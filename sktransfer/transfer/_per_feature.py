"""The operation behind distances and windows: a sum or a product over the features."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime.compile import inlined
from .._runtime.scalar import ONE, TINY, ZERO, add_scaled
from .._runtime.typing import Array
from ._program import Arrays, Operation, OperationKernel

# Keeps a product of factors above 1 finite in float32.
_MAX_PRODUCT: Any = np.float32(1e12)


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


def per_feature(
    unpack: Callable[..., Any],
    formula: Callable[..., Any],
    *,
    n_kinds: int,
    product: bool,
    takes_nan: bool = False,
    can_grow: bool = False,
    prepare: Callable[..., Any] = _x_next,
    stackable: bool = False,
) -> Operation:
    """Return a product of one factor, or a sum of one term, per feature.

    A unit's parameters are `n_kinds` blocks, which cover the first features or all. The
    compiler drops the code of the options that are off.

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
    product : bool
        Whether the values are multiplied or added.
    takes_nan : bool, default=False
        Whether x can be NaN. In place of its factor or term goes the mean over that
        feature's stand-ins. Without stand-ins it is left out.
    can_grow : bool, default=False
        Whether a factor can be above 1.
    prepare : inlined function, optional
        Takes the arguments of `formula`, which then gets its result as `x_next`. It
        runs as a loop of its own: a processor overlaps two short loops' rows better.
    stackable : bool, default=False
        Whether to give the gradient in x. The first kind must then be a centre.
    """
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

    def forward(node: Arrays) -> None:
        X, stand_ins, out = node.first, node.stand_ins, node.out
        params = node.params.reshape(len(out), n_kinds, node.params.shape[1] // n_kinds)
        n_rows, n_stand_ins = X.shape[1], stand_ins.shape[1]
        early = np.empty(n_rows, X.dtype)
        if takes_nan:
            has_missing = _has_missing(X)
        for unit in range(len(out)):
            for row in range(n_rows):
                out[unit, row] = neutral
            for i in range(params.shape[2]):
                unpacked, j = unpack(params, unit, i), min(i + 1, len(X) - 1)
                if in_two_steps:
                    for row in range(n_rows):
                        early[row] = prepare(X[i, row], X[j, row], unpacked)
                if takes_nan and has_missing[i]:
                    absent = ZERO if n_stand_ins else neutral
                    for k in range(n_stand_ins):
                        x = stand_ins[i, k]
                        value = formula(x, prepare(x, ZERO, unpacked), unpacked)[0]
                        absent += value / np.float32(n_stand_ins)
                    for row in range(n_rows):
                        x, second = X[i, row], early[row] if in_two_steps else X[j, row]
                        value = formula(x, second, unpacked)[0]
                        value = value if x == x else absent
                        out[unit, row] = combine(out[unit, row], value)
                    continue
                for row in range(n_rows):
                    second = early[row] if in_two_steps else X[j, row]
                    value = formula(X[i, row], second, unpacked)[0]
                    out[unit, row] = combine(out[unit, row], value)
            if product:
                for row in range(n_rows):
                    out[unit, row] = out[unit, row] if out[unit, row] > TINY else ZERO

    def backward(node: Arrays, by: Arrays) -> None:
        X, stand_ins, out = node.first, node.stand_ins, node.out
        params = node.params.reshape(len(out), n_kinds, node.params.shape[1] // n_kinds)
        weights, by_X, gradient, zero = by.out, by.first, by.params, X.dtype.type(0)
        n_rows, zeros = X.shape[1], (zero, zero, zero, zero, zero, zero)[:n_kinds]
        early, pulls = np.empty(n_rows, X.dtype), np.empty(n_rows, X.dtype)
        if takes_nan:
            has_missing = _has_missing(X)
        for unit in range(len(out)):
            for row in range(n_rows):
                pulls[row] = weights[unit, row] * (out[unit, row] if product else ONE)
            for i in range(params.shape[2]):
                unpacked, j = unpack(params, unit, i), min(i + 1, len(X) - 1)
                if in_two_steps:
                    for row in range(n_rows):
                        early[row] = prepare(X[i, row], X[j, row], unpacked)
                totals, absent_weight = zeros, ZERO
                if takes_nan and has_missing[i]:
                    for row in range(n_rows):
                        x, weight = X[i, row], pulls[row]
                        absent_weight += ZERO if x == x else weight
                        weight = weight if x == x else ZERO
                        second = early[row] if in_two_steps else X[j, row]
                        partials = formula(x if x == x else ZERO, second, unpacked)[1]
                        totals = add_scaled(totals, weight, partials)
                    mass, mean = ZERO, zeros
                    for k in range(stand_ins.shape[1]):
                        x = stand_ins[i, k]
                        prepared = prepare(x, ZERO, unpacked)
                        value, partials = formula(x, prepared, unpacked)
                        share = value + TINY * TINY if product else ONE
                        mass += share
                        mean = add_scaled(mean, share, partials)
                    if mass:
                        totals = add_scaled(totals, absent_weight / mass, mean)
                else:
                    for row in range(n_rows):
                        second = early[row] if in_two_steps else X[j, row]
                        partials = formula(X[i, row], second, unpacked)[1]
                        totals = add_scaled(totals, pulls[row], partials)
                for kind in range(n_kinds):
                    gradient[unit, kind * params.shape[2] + i] = totals[kind]
                if stackable and len(by_X):
                    for row in range(n_rows):
                        by_center = formula(X[i, row], X[j, row], unpacked)[1][0]
                        by_X[i, row] -= pulls[row] * by_center

    name = formula.__name__
    return Operation(OperationKernel(forward, name), OperationKernel(backward, name))
