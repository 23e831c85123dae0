"""Scalar maths that LLVM can vectorise, in the precision of its argument.

A Python literal would promote float32 to float64, so kernels use the constants here.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from ._compile import OPTIONS, inlined

ZERO: Any = np.float32(0)
HALF: Any = np.float32(0.5)
ONE: Any = np.float32(1)
TWO: Any = np.float32(2)

# Exponentials saturate here, so that a product of two is a normal float32.
MAX_EXPONENT: Any = np.float32(40)
# Smaller outputs become 0, because arithmetic on denormal numbers is slow.
TINY: Any = np.float32(1e-17)
# Widths and slopes stay within e^-15 and e^15 of a standardised feature's scale.
MAX_LOG_SCALE: Any = np.float32(15)


@inlined
def clip(x: float, bound: float) -> float:
    """Limit x to [-bound, bound]."""
    x = x if x < bound else bound
    return x if x > -bound else -bound


def _exp(x: float) -> float:
    return math.exp(x)


@intrinsic
def _polynomial_exp(_: Any, x: Any) -> tuple[Any, Callable[..., Any]]:
    # math.exp is a library call, which stops LLVM vectorising. With x / ln 2 = n + r,
    # e^x = 2^n 2^r: a polynomial gives 2^r, and n is added to its exponent bits.
    mantissa, degree = (23, 5) if x == types.float32 else (52, 10)
    fit = np.polynomial.Chebyshev.interpolate(np.exp2, degree, domain=[-0.5, 0.5])
    coefficients = fit.convert(kind=np.polynomial.Polynomial).coef

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        real, integer = args[0].type, ir.IntType(x.bitwidth)
        # Reassociation would undo the rounding below, so only fusing is allowed.
        add = partial(builder.fadd, flags=("contract",))
        multiply = partial(builder.fmul, flags=("contract",))
        subtract = partial(builder.fsub, flags=("contract",))

        # Adding this much rounds to an integer, and leaves it in the lowest bits.
        rounder = real(1.5 * 2**mantissa)
        scaled = multiply(args[0], real(1 / math.log(2)))
        rounded = add(scaled, rounder)
        power = subtract(scaled, subtract(rounded, rounder))
        # Estrin's scheme: the kernels wait on latency, and it is shorter than Horner's.
        terms = [real(float(coefficient)) for coefficient in coefficients]
        while len(terms) > 1:
            terms = [
                low if high is None else add(low, multiply(high, power))
                for low, high in zip_longest(terms[::2], terms[1::2])
            ]
            power = multiply(power, power)
        exponent = builder.shl(builder.bitcast(rounded, integer), integer(mantissa))
        bits = builder.add(builder.bitcast(terms[0], integer), exponent)
        return builder.bitcast(bits, real)

    return x(x), generate


@overload(_exp, jit_options={**OPTIONS, "forceinline": True})
def _compiled_exp(x):  # type: ignore[no-untyped-def]  # Numba compares signatures.
    return lambda x: _polynomial_exp(x)


@inlined
def exp(x: float) -> float:
    """Return e^x, saturating at e^-40 and e^40."""
    return _exp(clip(x, MAX_EXPONENT))


@inlined
def positive(log_value: float) -> float:
    """Return a width or slope from the logarithm that is trained."""
    return _exp(clip(log_value, MAX_LOG_SCALE))


@inlined
def sigmoid(x: float) -> float:
    """Return 1 / (1 + e^-x)."""
    return ONE / (ONE + exp(-x))


def add_scaled(
    totals: tuple[float, ...], weight: float, terms: tuple[float, ...]
) -> tuple[float, ...]:
    """Return totals + weight * terms. Tuples, unlike arrays, stay in registers."""
    return tuple(
        total + weight * term for total, term in zip(totals, terms, strict=True)
    )


@intrinsic
def _unrolled_add_scaled(
    _: Any, totals: Any, weight: Any, terms: Any
) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result, flags = args[0], tuple(OPTIONS["fastmath"])
        for k in range(len(totals)):
            term = builder.fmul(args[1], builder.extract_value(args[2], k), flags=flags)
            total = builder.fadd(builder.extract_value(result, k), term, flags=flags)
            result = builder.insert_value(result, total, k)
        return result

    return totals(totals, totals.dtype, totals), generate


@overload(add_scaled, jit_options={**OPTIONS, "forceinline": True})
def _compiled_add_scaled(totals, weight, terms):  # type: ignore[no-untyped-def]
    return lambda totals, weight, terms: _unrolled_add_scaled(totals, weight, terms)
