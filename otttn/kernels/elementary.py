"""Elementary functions of whole vectors. The C library's take one lane at a time, and would outweigh the cores."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from otttn.kernels.compilation import inlined, kernel
from otttn.kernels.lanes import filled

_ROOT_OF_HALF_BITS = 0x3FE6A09E667F3BCD
# A smaller bend would lose its own slope to rounding.
_LEAST_BEND = 1e-6


def _native(builder: Any, name: str, arguments: Any) -> Any:
    kind = arguments[0].type
    signature = ir.FunctionType(kind, [kind] * len(arguments))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f64"), arguments
    )


@intrinsic
def square_root(_: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, _, arguments: _native(builder, "sqrt", arguments)


@intrinsic
def with_sign(_: Any, vector: Any, signs: Any) -> Any:
    return vector(vector, signs), lambda context, builder, _, arguments: _native(builder, "copysign", arguments)


@intrinsic
def at_least(_: Any, vector: Any, bound: Any) -> Any:
    """NaN stays NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bounds = filled(builder, vector, arguments[1])
        return builder.select(builder.fcmp_ordered("<", arguments[0], bounds), bounds, arguments[0])

    return vector(vector, types.float64), generate


@intrinsic
def _split(_: Any, vector: Any) -> Any:
    """Positive numbers as exponents of two, and factors between the roots of a half and of two."""
    pair = types.UniTuple(vector, 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), vector.width)
        bits, shift = builder.bitcast(arguments[0], integers), integers([52] * vector.width)
        exponents = builder.ashr(builder.sub(bits, integers([_ROOT_OF_HALF_BITS] * vector.width)), shift)
        factors = builder.bitcast(builder.sub(bits, builder.shl(exponents, shift)), vector.llvm)
        return context.make_tuple(builder, pair, [builder.sitofp(exponents, vector.llvm), factors])

    return pair(vector), generate


@inlined
def logarithm(vector: Any) -> Any:
    """Of numbers from one up, by the series of 2 atanh((m - 1) / (m + 1)). NaN and infinity give NaN."""
    exponents, factors = _split(vector)
    ratio = (factors - 1.0) / (factors + 1.0)
    square, series = ratio * ratio, ratio * 0.0
    for power in range(19, 0, -2):
        series = series * square + 2.0 / power
    return series * ratio + exponents * math.log(2.0) + vector * 0.0


@inlined
def _quadrupled(excess: Any) -> Any:
    """From exp(x) - 1 to exp(4 x) - 1. In that form no digit is lost, and no slow subnormal number arises."""
    excess = excess * (excess + 2.0)
    return excess * (excess + 2.0)


@inlined
def excess_of(exponent: Any) -> Any:
    """exp(x) - 1, of a number or of a vector of them, by sums and products alone."""
    x = max(exponent, -40.0) * (1 / 64)
    series = x * (x * (x * (1 / 40320) + 1 / 5040) + 1 / 720) + 1 / 120
    return _quadrupled(_quadrupled(_quadrupled(x + x * x * (x * (x * (x * series + 1 / 24) + 1 / 6) + 1 / 2))))


@inlined
def _safe_bend(bend: float) -> float:
    return _LEAST_BEND if abs(bend) < _LEAST_BEND else bend


@inlined
def bent_by(score: Any, bend: float) -> Any:
    """(exp(bend score) - 1) / bend, which stops rising where a one would be lost beside it."""
    return excess_of(min(score * _safe_bend(bend), 30.0)) * (1 / _safe_bend(bend))


@inlined
def by_bend(score: Any, value: Any, bend: float) -> Any:
    """The slope of that value in its bend."""
    return score * value + (score - value) * (1 / _safe_bend(bend))


@kernel
def bent(scores: np.ndarray, bends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column by its own bend, and the slopes in those."""
    values, slopes = np.empty(scores.shape), np.empty(scores.shape)
    for row in range(len(scores)):
        for column in range(len(bends)):
            score = scores[row, column]
            values[row, column] = value = bent_by(score, bends[column])
            slopes[row, column] = by_bend(score, value, bends[column])
    return values, slopes


@kernel
def unbent(values: np.ndarray, bends: np.ndarray, least: float) -> np.ndarray:
    """The inverse of `bent`. Past its pole, the exponential is taken to be `least`."""
    scores = np.empty(values.shape)
    for row in range(len(values)):
        for column in range(len(bends)):
            bend = _safe_bend(bends[column])
            scores[row, column] = math.log1p(np.maximum(bend * values[row, column], least - 1)) / bend
    return scores


@kernel
def cosines(angles: np.ndarray) -> np.ndarray:
    """From the sine of half the angle, by its series: without AVX-512, NumPy's take one number at a time."""
    values = np.empty(len(angles))
    for place in range(len(values)):
        half, series = (angles[place] - 2 * np.pi * np.rint(angles[place] * (0.5 / np.pi))) / 2, 1.0
        for power in range(20, 0, -2):
            series = 1.0 - series * (half * half * (1 / (power * (power + 1))))
        values[place] = 1.0 - 2.0 * (half * series) ** 2
    return values
