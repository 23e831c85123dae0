"""Scalar maths that LLVM can vectorise, in the precision of its argument.

A Python literal would promote float32 to float64, so kernels use the constants here.
"""

import math
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
from llvmlite import ir

from .compile import inlined
from .jit import FAST_MATH, in_llvm

_FUSE = {"flags": ("contract",)}

ZERO: Any = np.float32(0)
HALF: Any = np.float32(0.5)
ONE: Any = np.float32(1)
TWO: Any = np.float32(2)

# Exponentials saturate here, so that a product of two and a slope fits a float32.
MAX_EXPONENT: Any = np.float32(35)
# Smaller outputs become 0, because arithmetic on denormal numbers is slow.
TINY: Any = np.float32(1e-15)
# Widths and slopes stay within e^-15 and e^15 of a standardised feature's scale.
MAX_LOG_SCALE: Any = np.float32(15)


@inlined
def clip(x: float, bound: float) -> float:
    """Limit x to [-bound, bound]."""
    x = x if x < bound else bound
    return x if x > -bound else -bound


def _exp2(x: float) -> float:
    return math.exp2(x)


def _bit_layout(real: Any) -> tuple[Any, int]:
    """Return LLVM's integer type as wide as a floating type, and the mantissa's bits."""
    return (ir.IntType(32), 23) if real == ir.FloatType() else (ir.IntType(64), 52)


@in_llvm(_exp2)
def _polynomial_exp2(builder: Any, x: Any) -> Any:
    # math.exp is a library call, which stops LLVM vectorising. With x = n + r,
    # 2^x = 2^n 2^r: a polynomial gives 2^r, and n is added to its exponent bits.
    real, (integer, mantissa) = x.type, _bit_layout(x.type)
    degree = 4 if integer.width == 32 else 10
    fit = np.polynomial.Chebyshev.interpolate(np.exp2, degree, domain=[-0.5, 0.5])
    terms = [real(float(c)) for c in fit.convert(kind=np.polynomial.Polynomial).coef]
    # Reassociation would undo the rounding below, so only fusing is allowed.
    add, multiply = partial(builder.fadd, **_FUSE), partial(builder.fmul, **_FUSE)
    # Adding this much rounds to an integer, and leaves it in the lowest bits.
    rounder = real(1.5 * 2**mantissa)
    rounded = add(x, rounder)
    power = builder.fsub(x, builder.fsub(rounded, rounder, **_FUSE), **_FUSE)
    # Estrin's scheme: the kernels wait on latency, and it is shorter than Horner's.
    while len(terms) > 1:
        terms = [
            low if high is None else add(low, multiply(high, power))
            for low, high in zip_longest(terms[::2], terms[1::2])
        ]
        power = multiply(power, power)
    exponent = builder.shl(builder.bitcast(rounded, integer), integer(mantissa))
    bits = builder.add(builder.bitcast(terms[0], integer), exponent)
    return builder.bitcast(bits, real)


def in_bits(x: float) -> float:
    """Return x / ln 2."""
    return x / math.log(2)


@in_llvm(in_bits)
def _scale_to_bits(builder: Any, x: Any) -> Any:
    return builder.fmul(x, x.type(1 / math.log(2)), flags=FAST_MATH)


@inlined
def exp2(x: float) -> float:
    """Return 2^x, saturating as `exp` does."""
    return _exp2(clip(x, in_bits(MAX_EXPONENT)))


@inlined
def exp(x: float) -> float:
    """Return e^x, saturating at e^-35 and e^35."""
    return exp2(in_bits(x))


@inlined
def positive(log_value: float) -> float:
    """Return a width or slope from the logarithm that is trained."""
    return _exp2(in_bits(clip(log_value, MAX_LOG_SCALE)))


@inlined
def sigmoid(x: float) -> float:
    """Return 1 / (1 + e^-x)."""
    return ONE / (ONE + exp(-x))


@inlined
def tanh(x: float) -> float:
    """Return the hyperbolic tangent."""
    return TWO * sigmoid(x + x) - ONE


def log(x: float) -> float:
    """Return the natural logarithm of a positive, normal number."""
    return math.log(x)


@in_llvm(log)
def _series_log(builder: Any, x: Any) -> Any:
    # With x = 2^n m and m within a factor of sqrt(2) of 1, ln x = n ln 2 + 2 atanh(r)
    # for r = (m - 1) / (m + 1), whose series converges fast.
    real, (integer, mantissa) = x.type, _bit_layout(x.type)
    add, multiply = partial(builder.fadd, **_FUSE), partial(builder.fmul, **_FUSE)
    bits, root_half = (builder.bitcast(v, integer) for v in (x, real(0.5**0.5)))
    n = builder.ashr(builder.sub(bits, root_half), integer(mantissa))
    m = builder.bitcast(builder.sub(bits, builder.shl(n, integer(mantissa))), real)
    r = builder.fdiv(add(m, real(-1)), add(m, real(1)))
    square, series = multiply(r, r), real(0)
    for k in reversed(range(4 if integer.width == 32 else 9)):
        series = add(multiply(series, square), real(2 / (2 * k + 1)))
    whole = multiply(builder.sitofp(n, real), real(math.log(2)))
    return add(multiply(series, r), whole)


def add_scaled(
    totals: tuple[float, ...], weight: float, terms: tuple[float, ...]
) -> tuple[float, ...]:
    """Return totals + weight * terms. Tuples, unlike arrays, stay in registers."""
    return tuple(
        total + weight * term for total, term in zip(totals, terms, strict=True)
    )


@in_llvm(add_scaled, lambda totals, *_: totals(totals, totals.dtype, totals))
def _unrolled_add_scaled(builder: Any, totals: Any, weight: Any, terms: Any) -> Any:
    for k in range(len(totals.type)):
        term = builder.fmul(weight, builder.extract_value(terms, k), flags=FAST_MATH)
        total = builder.fadd(builder.extract_value(totals, k), term, flags=FAST_MATH)
        totals = builder.insert_value(totals, total, k)
    return totals
