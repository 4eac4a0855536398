"""Elementary functions of whole vectors. The C library's take one lane at a time, and would outweigh the cores."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from otttn.kernels.compilation import inlined
from otttn.kernels.lanes import fill, filled

_ROOT_OF_HALF_BITS = 0x3FE6A09E667F3BCD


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
    square, series = ratio * ratio, fill(0.0)
    for power in range(19, 0, -2):
        series = series * square + 2.0 / power
    return series * ratio + exponents * math.log(2.0) + vector * 0.0
