"""The one kind of basis: linear combinations of polynomial pieces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from otttn.bases.coordinate import IDENTITY, Coordinate
from otttn.bases.measure import Measure
from otttn.bases.piece import Piece, orthonormal_piece
from otttn.kernels.machine import AFFINE, CLIP, COSINE
from otttn.kernels.program import Assembler, Program, Rows


@dataclass(frozen=True, eq=False)
class Basis:
    """Orthonormal functions of one input, the constant first: the pieces' values times `mixing`.

    Plain polynomials are a single piece and need no mixing. Past its `limits`, which lie outside the
    support, every function keeps the value that it has there.
    """

    pieces: tuple[Piece, ...]
    mixing: np.ndarray | None = None
    limits: tuple[float, float] | None = None

    @property
    def size(self) -> int:
        return self.pieces[0].size if self.mixing is None else self.mixing.shape[1]

    @property
    def is_graded(self) -> bool:
        """Whether it starts from polynomials on the whole range, so that smooth functions have falling coefficients."""
        first = self.pieces[0]
        return (
            np.isinf(first.low) and np.isinf(first.high) and all(warp.kind != COSINE for warp in first.coordinate.warps)
        )

    @property
    def cuts(self) -> list[float]:
        """Where the functions are not smooth."""
        return sorted({cut for piece in self.pieces for cut in piece.cuts})

    @property
    def matrix(self) -> np.ndarray:
        return np.eye(self.size) if self.mixing is None else self.mixing

    def truncated(self, size: int) -> Basis:
        """The first `size` functions."""
        if size >= self.size:
            return self
        if self.mixing is None:
            return replace(self, pieces=(self.pieces[0].truncated(size),))
        return replace(self, mixing=self.mixing[:, :size])

    def is_within_limits(self, x: np.ndarray) -> np.ndarray | bool:
        return self.limits is None or ~((x < self.limits[0]) | (x > self.limits[1]))

    def _emit_limited(self, assembler: Assembler, x: Rows) -> Rows:
        return x if self.limits is None else assembler.warp(x, CLIP, *self.limits)

    def piece_rows(self) -> list[slice]:
        """Each piece's rows in the mixing matrix."""
        stops = np.cumsum([piece.size for piece in self.pieces])
        return [slice(int(stop) - piece.size, int(stop)) for piece, stop in zip(self.pieces, stops)]

    def emit_pieces(self, assembler: Assembler, x: Rows) -> Rows:
        x, out = self._emit_limited(assembler, x), assembler.reserve(sum(piece.size for piece in self.pieces))
        for piece, rows in zip(self.pieces, self.piece_rows()):
            piece.emit(assembler, x, Rows(out.start + rows.start, piece.size))
        return out

    def emit_sums(self, assembler: Assembler, x: Rows, coefficients: np.ndarray) -> Rows:
        """The pieces' values times a matrix."""
        piece, warps = self.pieces[0], self.pieces[0].coordinate.warps
        if (
            len(self.pieces) == 1
            and coefficients.shape[1] <= 2
            and piece.is_plain
            and warps
            and warps[-1].kind == AFFINE
        ):
            argument = Coordinate(warps[:-1]).emit(assembler, self._emit_limited(assembler, x))
            return assembler.series(argument, warps[-1].shift, warps[-1].scale, piece.steps, coefficients)
        values = self.emit_pieces(assembler, x)
        sums = assembler.apply(coefficients, [values])
        assembler.release(values)
        return sums

    @cached_property
    def _program(self) -> Program:
        assembler = Assembler(1)
        raw = self.emit_pieces(assembler, assembler.column(0))
        return assembler.finish([raw if self.mixing is None else assembler.apply(self.mixing, [raw])])

    def values(self, x: np.ndarray) -> np.ndarray:
        return self._program(x[:, None])

    def derivatives(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """First and second derivatives in the input."""
        first, second, within = [], [], np.reshape(self.is_within_limits(x), (-1, 1))
        x = x if self.limits is None else x.clip(*self.limits)
        for piece in self.pieces:
            _, slope, bend = (term[:, None] for term in piece.coordinate.jet(x))
            differentiation = piece.differentiation()
            once = piece.values(x) @ differentiation
            first.append(once * slope)
            second.append(once @ differentiation * slope**2 + once * bend)
        return np.hstack(first) @ self.matrix * within, np.hstack(second) @ self.matrix * within


def polynomials(measure: Measure, degree: int, coordinate: Coordinate = IDENTITY) -> Basis:
    return Basis((orthonormal_piece(measure, coordinate, degree),))


def weighted_values(measure: Measure, bases: Sequence[Basis]) -> list[np.ndarray]:
    """Each basis on one rule that suits them all, scaled so that dot products are integrals."""
    x, weights = measure.rule(sorted({cut for basis in bases for cut in basis.cuts}))
    return [basis.values(x) * np.sqrt(weights)[:, None] for basis in bases]


def orthonormalised(measure: Measure, functions: Basis, cut: float = 1e-6) -> Basis:
    """Gram-Schmidt on any functions that start with the constant, in order; those nearly spanned are dropped."""
    (table,) = weighted_values(measure, [functions])
    kept: list[int] = []
    columns, span = np.ascontiguousarray(table.T), np.empty(table.shape[::-1])
    for index, column in enumerate(columns):
        done = span[: len(kept)]
        rest = column - (done @ column) @ done
        rest -= (done @ rest) @ done
        if rest @ rest > cut**2 * (column @ column):
            span[len(kept)] = rest / np.sqrt(rest @ rest)
            kept.append(index)
    triangle = np.triu(span[: len(kept)] @ table[:, kept])
    return Basis(functions.pieces, scipy.linalg.solve_triangular(triangle, functions.matrix[:, kept].T, trans="T").T)
