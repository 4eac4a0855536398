"""Normal equations of a core, without forming its design matrix.

The design is the row-wise Kronecker product of three messages, so its Gram matrix is symmetric in
each of the three index pairs on its own. Only the distinct entries are summed: an eighth of them.
"""

from typing import Any

import numpy as np

from otttn.kernels.compilation import inlined, kernel
from otttn.kernels.lanes import (
    LANES,
    REGISTER,
    ROW,
    address_of,
    aligned,
    fill_register,
    load,
    load_register,
    store,
    total,
)

_CHUNK = 256
_TILE = 5 if REGISTER == 8 else 2  # as many rows of sums as the registers hold
_STRIDE = 8 * (_CHUNK + 8)  # not a power of two, or all rows would compete for the same cache sets


@inlined
def _pair(i: int, j: int) -> int:
    return i * (i + 1) // 2 + j if i >= j else j * (j + 1) // 2 + i


@inlined
def _pair_products(message: np.ndarray, first: int, blocks: int, out: int) -> None:
    for block in range(blocks):
        base, target = address_of(message) + (first + block) * message.strides[0], out + block * ROW
        for i in range(message.shape[1]):
            for j in range(i + 1):
                store(target, load(base + i * ROW) * load(base + j * ROW))
                target += _STRIDE


@inlined
def _five(at: int, step: int) -> tuple:
    return (
        load_register(at),
        load_register(at + step),
        load_register(at + 2 * step),
        load_register(at + 3 * step),
        load_register(at + 4 * step),
    )


@inlined
def _plus(sums: tuple, factor: Any, five: tuple) -> tuple:
    a, b, c, d, e = five
    return sums[0] + factor * a, sums[1] + factor * b, sums[2] + factor * c, sums[3] + factor * d, sums[4] + factor * e


@inlined
def _keep(sums: tuple, out: np.ndarray, row: int, column: int) -> None:
    for k in range(5):
        out[row, column + k] += total(sums[k])


@inlined
def _add_tile(a: int, b: int, c: int, length: int, sums: np.ndarray, row: int, column: int) -> None:
    """sums[row + i, column + j] += <a b[i], c[j]> for i < _TILE and j < 5, held in registers."""
    zero = fill_register(0.0)
    s0 = s1 = s2 = s3 = s4 = (zero, zero, zero, zero, zero)
    for at in range(0, length, 8 * REGISTER):
        left, (c0, c1, c2, c3, c4) = load_register(a + at), _five(c + at, _STRIDE)
        five = left * c0, left * c1, left * c2, left * c3, left * c4
        s0, s1 = _plus(s0, load_register(b + at), five), _plus(s1, load_register(b + _STRIDE + at), five)
        if _TILE == 5:
            s2 = _plus(s2, load_register(b + 2 * _STRIDE + at), five)
            s3 = _plus(s3, load_register(b + 3 * _STRIDE + at), five)
            s4 = _plus(s4, load_register(b + 4 * _STRIDE + at), five)
    _keep(s0, sums, row, column)
    _keep(s1, sums, row + 1, column)
    if _TILE == 5:
        _keep(s4, sums, row + 4, column)
        _keep(s2, sums, row + 2, column)
        _keep(s3, sums, row + 3, column)


@inlined
def _add_moments(a: np.ndarray, b: np.ndarray, c: np.ndarray, y: np.ndarray, first: int, stop: int, out: int) -> None:
    for i in range(a.shape[1]):
        for j in range(b.shape[1]):
            for block in range(first, stop):
                weight = load(address_of(a) + block * a.strides[0] + i * ROW) * load(address_of(y) + block * ROW)
                weight = weight * load(address_of(b) + block * b.strides[0] + j * ROW)
                for k in range(c.shape[1]):
                    store(
                        out + k * ROW,
                        load(out + k * ROW) + weight * load(address_of(c) + block * c.strides[0] + k * ROW),
                    )
            out += c.shape[1] * ROW


@kernel
def normal_equations(a: np.ndarray, b: np.ndarray, c: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Z'Z and Z'y, where each sample's row of Z is kron(a, b, c); all four are blocks."""
    na, nb, nc = a.shape[1], b.shape[1], c.shape[1]
    pa, pb, pc, size = _pair(na, 0), _pair(nb, 0), _pair(nc, 0), na * nb * nc
    # Tiles may run past the end of a message's pairs, into rows of zeros.
    rows, columns = pb + -pb % _TILE, pc + -pc % 5
    memory = aligned((pa + rows + columns) * _STRIDE // 8 + size * LANES)
    a_pairs = address_of(memory)
    b_pairs, c_pairs = a_pairs + pa * _STRIDE, a_pairs + (pa + rows) * _STRIDE
    moments = c_pairs + columns * _STRIDE
    memory[(pa + pb) * _STRIDE // 8 : (pa + rows) * _STRIDE // 8] = 0.0
    memory[(pa + rows + pc) * _STRIDE // 8 :] = 0.0
    sums = np.zeros((pa * rows, columns))
    for first in range(0, len(a), _CHUNK // LANES):
        blocks = min(_CHUNK // LANES, len(a) - first)
        _pair_products(a, first, blocks, a_pairs)
        _pair_products(b, first, blocks, b_pairs)
        _pair_products(c, first, blocks, c_pairs)
        _add_moments(a, b, c, y, first, first + blocks, moments)
        for i in range(pa):
            for j in range(0, rows, _TILE):
                for k in range(0, columns, 5):
                    starts = a_pairs + i * _STRIDE, b_pairs + j * _STRIDE, c_pairs + k * _STRIDE
                    _add_tile(starts[0], starts[1], starts[2], blocks * ROW, sums, i * rows + j, k)
    gram, right_side = np.empty((size, size)), np.empty(size)
    for p in range(size):
        right_side[p] = total(load(moments + p * ROW))
        i, j, k = p // (nb * nc), p // nc % nb, p % nc
        for i2 in range(na):
            for j2 in range(nb):
                row, column = _pair(i, i2) * rows + _pair(j, j2), (i2 * nb + j2) * nc
                for k2 in range(nc):
                    gram[p, column + k2] = sums[row, _pair(k, k2)]
    memory[0] = 0.0  # Numba frees an array after its last use, and until here only its address was used
    return gram, right_side


@kernel
def clear_lower(matrix: np.ndarray) -> None:
    """Zeros under the diagonal, in place: `np.triu` would build a mask and a copy."""
    for row in range(len(matrix)):
        matrix[row, :row] = 0.0
