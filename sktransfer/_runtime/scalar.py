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
from numba.extending import intrinsic

from .compile import inlined
from .jit import FAST_MATH, compiles_as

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


@intrinsic
def _polynomial_exp2(_: Any, x: Any) -> tuple[Any, Callable[..., Any]]:
    # math.exp is a library call, which stops LLVM vectorising. With x = n + r,
    # 2^x = 2^n 2^r: a polynomial gives 2^r, and n is added to its exponent bits.
    mantissa, degree = (23, 4) if x == types.float32 else (52, 10)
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
        rounded = add(args[0], rounder)
        power = subtract(args[0], subtract(rounded, rounder))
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


@compiles_as(_exp2)
def _compiled_exp2(x):  # type: ignore[no-untyped-def]
    return lambda x: _polynomial_exp2(x)


def in_bits(x: float) -> float:
    """Return x / ln 2."""
    return x / math.log(2)


@compiles_as(in_bits)
def _compiled_in_bits(x):  # type: ignore[no-untyped-def]
    factor = np.array(1 / math.log(2), x.name)[()]
    return lambda x: x * factor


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


@intrinsic
def _series_log(_: Any, x: Any) -> tuple[Any, Callable[..., Any]]:
    # With x = 2^n m and m within a factor of sqrt(2) of 1, ln x = n ln 2 + 2 atanh(r)
    # for r = (m - 1) / (m + 1), whose series converges fast.
    mantissa, n_terms = (23, 4) if x == types.float32 else (52, 9)
    root_half = np.array(0.5**0.5, x.name).view(f"int{x.bitwidth}").item()

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        real, integer = args[0].type, ir.IntType(x.bitwidth)
        add = partial(builder.fadd, flags=("contract",))
        multiply = partial(builder.fmul, flags=("contract",))
        bits = builder.bitcast(args[0], integer)
        n = builder.ashr(builder.sub(bits, integer(root_half)), integer(mantissa))
        m = builder.bitcast(builder.sub(bits, builder.shl(n, integer(mantissa))), real)
        r = builder.fdiv(add(m, real(-1)), add(m, real(1)))
        square, series = multiply(r, r), real(0)
        for k in reversed(range(n_terms)):
            series = add(multiply(series, square), real(2 / (2 * k + 1)))
        whole = multiply(builder.sitofp(n, real), real(math.log(2)))
        return add(multiply(series, r), whole)

    return x(x), generate


@compiles_as(log)
def _compiled_log(x):  # type: ignore[no-untyped-def]
    return lambda x: _series_log(x)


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
        result, flags = args[0], FAST_MATH
        for k in range(len(totals)):
            term = builder.fmul(args[1], builder.extract_value(args[2], k), flags=flags)
            total = builder.fadd(builder.extract_value(result, k), term, flags=flags)
            result = builder.insert_value(result, total, k)
        return result

    return totals(totals, totals.dtype, totals), generate


@compiles_as(add_scaled)
def _compiled_add_scaled(totals, weight, terms):  # type: ignore[no-untyped-def]
    return lambda totals, weight, terms: _unrolled_add_scaled(totals, weight, terms)
