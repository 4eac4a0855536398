"""Normal equations of a core, without forming its design matrix.

The design is the row-wise Kronecker product of three messages, so its Gram matrix is symmetric in
each of the three index pairs on its own. Only the distinct entries are summed: an eighth of them.
"""

from __future__ import annotations

import numpy as np

from otttn.kernels.compilation import inlined, kernel
from otttn.kernels.lanes import (
    LANES,
    REGISTER,
    ROW,
    address_of,
    aligned,
    fill,
    fill_register,
    load,
    load_register,
    store,
    total,
)

_CHUNK = 256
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
def _add_tile(left: int, right: int, length: int, sums: np.ndarray, row: int, column: int) -> None:
    """sums[row + i, column + j] += <left[i], right[j]> for i < 4 and j < 2, held in registers."""
    s00 = s01 = s10 = s11 = s20 = s21 = s30 = s31 = fill_register(0.0)
    for at in range(0, length, 8 * REGISTER):
        r0, r1 = load_register(right + at), load_register(right + _STRIDE + at)
        l0, l1 = load_register(left + at), load_register(left + _STRIDE + at)
        l2, l3 = load_register(left + 2 * _STRIDE + at), load_register(left + 3 * _STRIDE + at)
        s00, s01, s10, s11 = s00 + l0 * r0, s01 + l0 * r1, s10 + l1 * r0, s11 + l1 * r1
        s20, s21, s30, s31 = s20 + l2 * r0, s21 + l2 * r1, s30 + l3 * r0, s31 + l3 * r1
    sums[row, column] += total(s00)
    sums[row, column + 1] += total(s01)
    sums[row + 1, column] += total(s10)
    sums[row + 1, column + 1] += total(s11)
    sums[row + 2, column] += total(s20)
    sums[row + 2, column + 1] += total(s21)
    sums[row + 3, column] += total(s30)
    sums[row + 3, column + 1] += total(s31)


@inlined
def _add_moments(a: np.ndarray, b: np.ndarray, c: np.ndarray, y: np.ndarray, first: int, stop: int, out: int) -> None:
    for i in range(a.shape[1]):
        for j in range(b.shape[1]):
            for k in range(c.shape[1]):
                sums = load(out)
                for block in range(first, stop):
                    sums += (
                        load(address_of(a) + block * a.strides[0] + i * ROW)
                        * load(address_of(b) + block * b.strides[0] + j * ROW)
                        * load(address_of(c) + block * c.strides[0] + k * ROW)
                        * load(address_of(y) + block * ROW)
                    )
                store(out, sums)
                out += ROW


@kernel
def normal_equations(a: np.ndarray, b: np.ndarray, c: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Z'Z and Z'y, where each sample's row of Z is kron(a, b, c); all four are blocks."""
    na, nb, nc = a.shape[1], b.shape[1], c.shape[1]
    pa, pb, pc, size = _pair(na, 0), _pair(nb, 0), _pair(nc, 0), na * nb * nc
    memory = aligned((pa + pb + pc + 5) * _STRIDE // 8 + size * LANES)
    a_pairs = address_of(memory)
    b_pairs, c_pairs = a_pairs + pa * _STRIDE, a_pairs + (pa + pb) * _STRIDE
    tile, moments = c_pairs + (pc + 1) * _STRIDE, c_pairs + (pc + 5) * _STRIDE
    for at in range(tile - _STRIDE, moments + size * ROW - ROW + 1, 64):
        store(at, fill(0.0))
    sums = np.zeros((pa * pb + 3, pc + 1))
    for first in range(0, len(a), _CHUNK // LANES):
        blocks = min(_CHUNK // LANES, len(a) - first)
        _pair_products(a, first, blocks, a_pairs)
        _pair_products(b, first, blocks, b_pairs)
        _pair_products(c, first, blocks, c_pairs)
        _add_moments(a, b, c, y, first, first + blocks, moments)
        for row in range(0, pa * pb, 4):
            for i in range(min(4, pa * pb - row)):
                left, right = a_pairs + (row + i) // pb * _STRIDE, b_pairs + (row + i) % pb * _STRIDE
                for at in range(0, blocks * ROW, ROW):
                    store(tile + i * _STRIDE + at, load(left + at) * load(right + at))
            for column in range(0, pc, 2):
                _add_tile(tile, c_pairs + column * _STRIDE, blocks * ROW, sums, row, column)
    gram, right_side = np.empty((size, size)), np.empty(size)
    for p in range(size):
        right_side[p] = total(load(moments + p * ROW))
        i, j, k = p // (nb * nc), p // nc % nb, p % nc
        for i2 in range(na):
            for j2 in range(nb):
                row, column = _pair(i, i2) * pb + _pair(j, j2), (i2 * nb + j2) * nc
                for k2 in range(nc):
                    gram[p, column + k2] = sums[row, _pair(k, k2)]
    memory[0] = 0.0  # Numba frees an array after its last use, and until here only its address was used
    return gram, right_side
