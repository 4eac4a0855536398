"""Explicit SIMD vectors for Numba, with one sample in each lane.

LLVM's own vectoriser does not keep a tile of sums in registers when ranks are known only at run
time. These few intrinsics do, and LLVM lowers them to whatever instructions the processor has.
Addresses are plain integers, in bytes; the caller keeps the arrays behind them alive.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from otttn.kernels.compilation import inlined, kernel

# The same source as the key of Numba's disk cache, so that cached code always matches these widths.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER, LANES = (8, 32) if "+avx512f" in _FEATURES else (4, 8)
ROW = 8 * LANES
# A long chain of dependent products keeps the processor busy only with this many side by side.
WIDE = 32


class _Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        self.llvm = ir.VectorType(ir.DoubleType(), width)
        super().__init__(name=f"otttn.float64x{width}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def filled(builder: Any, vector: _Vector, scalar: Any) -> Any:
    first = builder.insert_element(vector.llvm(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.width)(None))


def _constructors(vector: _Vector) -> tuple[Any, Any]:
    @intrinsic
    def load(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(builder.inttoptr(arguments[0], vector.llvm.as_pointer()), align=8)

        return vector(types.int64), generate

    @intrinsic
    def fill(_: Any, value: Any) -> Any:
        return vector(types.float64), lambda context, builder, _, arguments: filled(builder, vector, arguments[0])

    return load, fill


load, fill = _constructors(_Vector(LANES))
load_register, fill_register = _constructors(_Vector(REGISTER))
_load_wide, fill_wide = _constructors(_Vector(WIDE))


@intrinsic
def load_strided(_: Any, address: Any, step: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, place = signature.return_type.llvm(ir.Undefined), arguments[0]
        for lane in range(LANES):
            value = builder.load(builder.inttoptr(place, ir.DoubleType().as_pointer()))
            vector, place = (
                builder.insert_element(vector, value, ir.IntType(32)(lane)),
                builder.add(place, arguments[1]),
            )
        return vector

    return _Vector(LANES)(types.int64, types.int64), generate


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, arguments[0]).data, ir.IntType(64))

    return types.int64(array), generate


@intrinsic
def read(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], ir.DoubleType().as_pointer()))

    return types.float64(types.int64), generate


@intrinsic
def store(_: Any, address: Any, value: Any) -> Any:
    """Write a vector or a single number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[1], builder.inttoptr(arguments[0], arguments[1].type.as_pointer()), align=8)

    return types.void(types.int64, value), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), vector.llvm])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{vector.width}f64")
        return builder.call(reduce, [ir.DoubleType()(0.0), arguments[0]], fastmath=("reassoc",))

    return types.float64(vector), generate


def _define(symbol: Any, instruction: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            second = arguments[1] if right == left else filled(builder, left, arguments[1])
            return instruction(builder, arguments[0], second, flags=("contract",))

        return left(left, left if right == left else types.float64), generate

    @overload(symbol, strict=False)
    def implementation(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if isinstance(left, _Vector) else None


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.iadd, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(max, lambda builder, left, right, flags: builder.select(builder.fcmp_ordered(">", left, right), left, right))
_define(min, lambda builder, left, right, flags: builder.select(builder.fcmp_ordered("<", left, right), left, right))


@kernel
def aligned(size: int) -> np.ndarray:
    """Uninitialised numbers that start on a cache line, so that no vector straddles two."""
    memory = np.empty(size + 8)
    start = (-address_of(memory) % 64) // 8
    return memory[start : start + size]


@kernel
def wide_rows(rows: int, count: int) -> np.ndarray:
    """Zeros, with room for whole wide vectors. One more cache line keeps the rows from competing for cache sets."""
    length = count + -count % WIDE + 8
    table = aligned(rows * length)
    table[:] = 0.0
    return table.reshape(rows, length)


def widened(rows: np.ndarray) -> np.ndarray:
    table = wide_rows(*rows.shape)
    table[:, : rows.shape[1]] = rows
    return table


@inlined
def get(table: np.ndarray, row: int, start: int) -> Any:
    """The wide vector there, in a table from `wide_rows`."""
    return _load_wide(address_of(table) + row * table.strides[0] + 8 * start)


@inlined
def put(table: np.ndarray, row: int, start: int, vector: Any) -> None:
    store(address_of(table) + row * table.strides[0] + 8 * start, vector)


@inlined
def add(table: np.ndarray, row: int, start: int, vector: Any) -> None:
    put(table, row, start, get(table, row, start) + vector)


def empty_blocks(blocks: int, rows: int) -> np.ndarray:
    return aligned(blocks * rows * LANES).reshape(blocks, rows, LANES)


def to_blocks(table: np.ndarray) -> np.ndarray:
    """(samples, rows) as (blocks, rows, lanes), the layout of all messages; spare lanes hold zeros."""
    count, rows = table.shape
    padded = np.zeros((-(-count // LANES) * LANES, rows))
    padded[:count] = table
    blocks = empty_blocks(len(padded) // LANES, rows)
    blocks[:] = padded.reshape(-1, LANES, rows).transpose(0, 2, 1)
    return blocks


def from_blocks(blocks: np.ndarray, count: int) -> np.ndarray:
    return blocks.transpose(0, 2, 1).reshape(-1, blocks.shape[1])[:count]
