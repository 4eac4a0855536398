"""One interpreter for every evaluation: a list of instructions run on a block of samples at a time.

A block's workspace is a stack of rows with one lane per sample, small enough to stay in the cache
from the basis recurrences to the root. Row 0 holds ones. `program.py` writes the instructions.
"""

import math

import numpy as np

from otttn.kernels.compilation import inlined, kernel
from otttn.kernels.elementary import at_least, logarithm, square_root, with_sign
from otttn.kernels.lanes import LANES, ROW, address_of, aligned, fill, load, load_strided, read, store

CONTRACT, RECURRENCE, WARP, WINDOW, KRONECKER, DOT, SERIES = range(7)
AFFINE, LOGARITHM, ARCSINH, SATURATION, COSINE, ROOT, CLIP = range(7)


@inlined
def _tile(width: int, out: int, a: int, a_size: int, b: int, b_size: int, core: int, steps: tuple) -> None:
    """Up to five rows of a contraction. The width is a constant, so the compiler drops the tests and the idle sums."""
    a_step, b_step, step = steps
    s0 = s1 = s2 = s3 = s4 = fill(0.0)
    for i in range(a_size):
        left, entry = load(a + i * ROW), core + i * a_step
        for j in range(b_size):
            product = left * load(b + j * ROW)
            s0 += product * read(entry)
            s1 += product * read(entry + min(1, width - 1) * step)
            s2 += product * read(entry + min(2, width - 1) * step)
            s3 += product * read(entry + min(3, width - 1) * step)
            s4 += product * read(entry + min(4, width - 1) * step)
            entry += b_step
    store(out, s0)
    if width > 1:
        store(out + ROW, s1)
    if width > 2:
        store(out + 2 * ROW, s2)
    if width > 3:
        store(out + 3 * ROW, s3)
    if width > 4:
        store(out + 4 * ROW, s4)


@inlined
def contract(out: int, size: int, a: int, a_size: int, b: int, b_size: int, core: int, steps: tuple) -> None:
    """out[k] = sum over i, j of core[i, j, k] a[i] b[j], in even tiles of as many k as the registers hold."""
    while size > 0:
        width = 5 if size > 8 else size if size < 6 else (size + 1) // 2
        if width == 1:
            _tile(1, out, a, a_size, b, b_size, core, steps)
        elif width == 2:
            _tile(2, out, a, a_size, b, b_size, core, steps)
        elif width == 3:
            _tile(3, out, a, a_size, b, b_size, core, steps)
        elif width == 4:
            _tile(4, out, a, a_size, b, b_size, core, steps)
        else:
            _tile(5, out, a, a_size, b, b_size, core, steps)
        out, size, core = out + width * ROW, size - width, core + width * steps[2]


@inlined
def _recurrence(out: int, size: int, argument: int, start: int, steps: int) -> None:
    t = load(argument)
    # Adding 0 t carries a NaN input through a basis that is only the constant.
    previous, current = fill(0.0), load(start) + t * 0.0
    store(out, current)
    for k in range(1, size):
        previous, current = current, (t * read(steps) + read(steps + 8)) * current - previous * read(steps + 16)
        store(out + k * ROW, current)
        steps += 24


@inlined
def _series(out: int, size: int, argument: int, terms: int, data: int) -> None:
    """One or two sums of a recurrence's functions, which then never leave the registers.

    After a shift, a scale and the constant's two coefficients, each step is followed by its own two.
    """
    t = (load(argument) - read(data)) * read(data + 8)
    previous, current = fill(0.0), t * 0.0 + 1.0
    s0, s1 = current * read(data + 16), current * read(data + 24)
    for step in range(data + 32, data + 40 * terms - 8, 40):
        previous, current = current, (t * read(step) + read(step + 8)) * current - previous * read(step + 16)
        s0 += current * read(step + 24)
        s1 += current * read(step + 32)
    store(out + (size - 1) * ROW, s1)
    store(out, s0)


@inlined
def _warp(out: int, argument: int, kind: int, parameters: int) -> None:
    u = (load(argument) - read(parameters)) * read(parameters + 8)
    if kind == CLIP:
        # Its two parameters are the bounds.
        u = at_least(at_least(load(argument), read(parameters)) * -1.0, -read(parameters + 8)) * -1.0
    elif kind == LOGARITHM:
        u = logarithm(at_least(u, 1.0))
    elif kind == ROOT:
        u = square_root(square_root(at_least(u, 0.0)))
    elif kind == SATURATION:
        u = u / square_root(u * u + 1.0)
    elif kind == ARCSINH:
        u = with_sign(logarithm(with_sign(u, fill(1.0)) + square_root(u * u + 1.0)), u)
    store(out, u)
    if kind == COSINE:
        for lane in range(out, out + ROW, 8):
            store(lane, math.cos(read(lane)))


@inlined
def _window(out: int, argument: int, parameters: int) -> None:
    low, high, height = read(parameters), read(parameters + 8), read(parameters + 16)
    for lane in range(0, ROW, 8):
        x = read(argument + lane)
        store(out + lane, height if (low <= x) & (x < high) else 0.0)


@inlined
def _execute(words: np.ndarray, first: int, stop: int, constants: int, workspace: int) -> None:
    for line in range(first, stop):
        operation, size, a_size, b_size = words[line, 0], words[line, 2], words[line, 4], words[line, 6]
        out = workspace + words[line, 1] * ROW
        a, b = workspace + words[line, 3] * ROW, workspace + words[line, 5] * ROW
        data = constants + 8 * words[line, 7]
        if operation == CONTRACT:
            contract(
                out, size, a, a_size, b, b_size, data, (8 * words[line, 8], 8 * words[line, 9], 8 * words[line, 10])
            )
        elif operation == RECURRENCE:
            _recurrence(out, size, a, b, data)
        elif operation == SERIES:
            _series(out, size, a, words[line, 8], data)
        elif operation == WARP:
            _warp(out, a, words[line, 8], data)
        elif operation == WINDOW:
            _window(out, a, data)
        elif operation == KRONECKER:
            for i in range(a_size):
                for j in range(b_size):
                    store(out + (i * b_size + j) * ROW, load(a + i * ROW) * load(b + j * ROW))
        else:
            sums = fill(0.0)
            for i in range(a_size):
                sums += load(a + i * ROW) * load(b + i * ROW)
            store(out, sums)


@kernel
def run_on_points(
    words: np.ndarray,
    constants: np.ndarray,
    rows: int,
    results: np.ndarray,
    offsets: np.ndarray,
    points: np.ndarray,
    out: np.ndarray,
) -> None:
    """Load each block of points into rows 1, 2, ..., run the instructions and copy out the rows in `results`."""
    memory = aligned(rows * LANES)
    workspace = address_of(memory)
    count, width = points.shape
    for row in range(width + 1):
        store(workspace + row * ROW, fill(1.0))
    for start in range(0, count, LANES):
        used = min(LANES, count - start)
        for column in range(width):
            source, target = address_of(points) + 8 * (start * width + column), workspace + (column + 1) * ROW
            if used == LANES:
                store(target, load_strided(source, 8 * width))
            else:
                for lane in range(used):
                    store(target + 8 * lane, read(source + 8 * lane * width))
        _execute(words, np.int64(0), len(words), address_of(constants), workspace)
        for column in range(len(results)):
            for lane in range(used):
                out[start + lane, column] = memory[results[column] * LANES + lane] + offsets[column]


@kernel
def run_on_blocks(words: np.ndarray, first: int, stop: int, constants: np.ndarray, blocks: np.ndarray) -> None:
    """Run some of the instructions in place on workspaces that are kept, one per block."""
    for block in range(len(blocks)):
        _execute(words, first, stop, address_of(constants), address_of(blocks) + block * blocks.strides[0])


@kernel
def triple_products(blocks: np.ndarray, rows: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """out[p] = scales[p] times the product of the three rows in rows[p], over all lanes of all blocks."""
    out = np.empty((len(rows), len(blocks) * LANES))
    for p in range(len(rows)):
        a, b, c = rows[p, 0] * ROW, rows[p, 1] * ROW, rows[p, 2] * ROW
        for block in range(len(blocks)):
            base = address_of(blocks) + block * blocks.strides[0]
            product = load(base + a) * load(base + b) * load(base + c) * scales[p]
            store(address_of(out) + p * out.strides[0] + block * ROW, product)
    return out


@kernel
def send(core: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The message out of a (len(a) len(b), rank) core, given its two incoming messages as blocks."""
    size = core.shape[1]
    out = aligned(len(a) * size * LANES).reshape(len(a), size, LANES)
    for block in range(len(a)):
        contract(
            address_of(out) + block * size * ROW,
            size,
            address_of(a) + block * a.strides[0],
            a.shape[1],
            address_of(b) + block * b.strides[0],
            b.shape[1],
            address_of(core),
            (8 * size * b.shape[1], 8 * size, 8),
        )
    return out
