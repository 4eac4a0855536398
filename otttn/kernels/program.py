"""Writing instructions for the interpreter in `machine.py`, and running them on points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numba import config

from otttn.kernels import machine
from otttn.kernels.compilation import frozen
from otttn.kernels.threads import in_parallel

# Multiply-adds that repay starting a thread, and that one call may take before Ctrl-C is looked at.
_WORK_PER_THREAD = 1e7
_WORK_PER_CALL = 2e9


class Rows(NamedTuple):
    """Consecutive rows of the workspace."""

    start: int
    size: int


ONES = Rows(0, 1)


@dataclass(frozen=True)
class Program:
    """A function from points to a few numbers each."""

    words: np.ndarray
    constants: np.ndarray
    rows: int
    results: np.ndarray
    offsets: np.ndarray
    work: int

    def once(self, points: np.ndarray) -> np.ndarray:
        """On this thread, for points that are already frozen."""
        out = np.empty((len(points), len(self.results)))
        machine.run_on_points(self.words, self.constants, self.rows, self.results, self.offsets, points, out)
        return out

    def __call__(self, points: np.ndarray) -> np.ndarray:
        points = frozen(points)
        work = self.work * len(points)
        if work < 2 * _WORK_PER_THREAD:
            return self.once(points)
        out = np.empty((len(points), len(self.results)))
        threads = min(config.NUMBA_NUM_THREADS, int(work / _WORK_PER_THREAD))
        chunk = math.ceil(len(points) / max(6 * threads, work / _WORK_PER_CALL))
        program = self.words, self.constants, self.rows, self.results, self.offsets
        parts = [slice(start, start + chunk) for start in range(0, len(points), chunk)]
        in_parallel(lambda part: machine.run_on_points(*program, points[part], out[part]), parts, threads)
        return out


class Assembler:
    """Collects instructions; each method returns the rows that will hold its result."""

    def __init__(self, columns: int = 0) -> None:
        self.rows = 1 + columns
        self.lines: list[tuple[int, ...]] = []
        self._constants: list[np.ndarray] = [np.empty(0)]
        self._stored = 0
        self._free: dict[int, list[Rows]] = {}

    @staticmethod
    def column(index: int) -> Rows:
        return Rows(1 + index, 1)

    def reserve(self, size: int) -> Rows:
        if self._free.get(size):
            return self._free[size].pop()
        self.rows += size
        return Rows(self.rows - size, size)

    def release(self, rows: Rows) -> None:
        """Let later results overwrite these rows, which keeps the workspace in the cache."""
        self._free.setdefault(rows.size, []).append(rows)

    def constant(self, values: np.ndarray | Sequence[float]) -> int:
        self._constants.append(np.ravel(values))
        self._stored += self._constants[-1].size
        return self._stored - self._constants[-1].size

    def _emit(self, operation: int, out: Rows, a: Rows, b: Rows = ONES, data: Sequence[int] = ()) -> Rows:
        self.lines.append((operation, *out, *a, *b, *data, *[0] * (4 - len(data))))
        return out

    def warp(self, argument: Rows, kind: int, shift: float, scale: float) -> Rows:
        return self._emit(machine.WARP, self.reserve(1), argument, data=(self.constant([shift, scale]), kind))

    def window(self, argument: Rows, low: float, high: float, height: float) -> Rows:
        return self._emit(machine.WINDOW, self.reserve(1), argument, data=(self.constant([low, high, height]),))

    def recurrence(self, out: Rows, argument: Rows, start: Rows, steps: np.ndarray) -> Rows:
        return self._emit(machine.RECURRENCE, out, argument, start, (self.constant(steps),))

    def series(self, argument: Rows, shift: float, scale: float, steps: np.ndarray, coefficients: np.ndarray) -> Rows:
        """For coefficients of one or two columns."""
        pairs = coefficients[:, [0, -1]]
        data = self.constant(np.concatenate([[shift, scale], pairs[0], np.hstack([steps, pairs[1:]]).ravel()]))
        return self._emit(machine.SERIES, self.reserve(coefficients.shape[1]), argument, data=(data, len(pairs)))

    def dot(self, a: Rows, b: Rows) -> Rows:
        return self._emit(machine.DOT, self.reserve(1), a, b)

    def kronecker(self, factors: Sequence[Rows]) -> Rows:
        if not factors:
            return ONES
        return reduce(lambda a, b: self._emit(machine.KRONECKER, self.reserve(a.size * b.size), a, b), factors)

    def contract(self, core: int, shape: Sequence[int], axis: int, incoming: Sequence[Rows]) -> Rows:
        """The message along `axis` of the core stored at `core`, from those along its other axes."""
        size, after = shape[axis], math.prod(shape[axis + 1 :])
        split = axis if 0 < axis < len(incoming) else len(incoming) - 1
        a, b = self.kronecker(incoming[:split]), self.kronecker(incoming[split:])
        if axis == len(incoming):
            steps = (b.size * size, size, 1)
        else:
            steps = (b.size if axis == 0 else b.size * size, 1, after)
        return self._emit(machine.CONTRACT, self.reserve(size), a, b, (core, *steps))

    def apply(self, core: np.ndarray, incoming: Sequence[Rows]) -> Rows:
        """The message along a core's last axis."""
        return self.contract(self.constant(core), core.shape, core.ndim - 1, incoming)

    def words(self) -> np.ndarray:
        return np.array(self.lines, dtype=np.int64)

    def finish(self, results: Sequence[Rows], offsets: np.ndarray | float = 0.0) -> Program:
        words = self.words()
        rows = np.concatenate([np.arange(start, start + size, dtype=np.int64) for start, size in results])
        work = int(
            np.sum(words[:, 2] * (words[:, 4] * words[:, 6] + 2) + 5 * words[:, 8] * (words[:, 0] == machine.SERIES))
        )
        return Program(
            words, frozen(np.concatenate(self._constants)), self.rows, rows, np.zeros(len(rows)) + offsets, work
        )
