"""A tensor and its bases, seen as a function of the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from otttn.bases.basis import Basis
from otttn.bases.coordinate import Coordinate
from otttn.bases.digits import Encoding
from otttn.kernels.program import ONES, Assembler, Program, Rows
from otttn.linear.factorisations import svd
from otttn.network.messages import emit_down, emit_up
from otttn.network.tensor import Tensor

_MANY_OUTPUTS = 8
_ENCODED_AT_ONCE = 30_000


@dataclass(frozen=True, eq=False)
class TensorFunction:
    """offset + scale * tensor(bases(x)). The scale keeps the cores near one whatever the outputs' units.

    With an `encoding`, the tensor and the bases are on its modes, and everything else is on the inputs.
    A probability is cut off at 0 and 1.
    """

    tensor: Tensor
    bases: Sequence[Basis]
    offset: np.ndarray
    scale: np.ndarray
    encoding: Encoding | None = None
    is_probability: bool = False

    @staticmethod
    def of(tensor: Tensor, bases: Sequence[Basis], offset: float | np.ndarray = 0.0) -> TensorFunction:
        """Takes as many functions of each basis as the tensor uses."""
        bases = [basis.truncated(size) for basis, size in zip(bases, tensor.sizes)]
        return TensorFunction(tensor, bases, np.zeros(tensor.outputs) + offset, np.ones(tensor.outputs))

    @cached_property
    def groups(self) -> list[range]:
        """Each input's modes."""
        return self.encoding.groups if self.encoding else [range(index, index + 1) for index in self.tensor.inputs]

    def rescaled(self, offset: np.ndarray, scale: np.ndarray) -> TensorFunction:
        return replace(self, offset=offset + scale * self.offset, scale=scale * self.scale)

    def marginal(self, outputs: Sequence[int]) -> TensorFunction:
        chosen = list(outputs)
        tensor = self.tensor.with_root(self.tensor.cores[-1][..., chosen])
        return replace(self, tensor=tensor, offset=self.offset[chosen], scale=self.scale[chosen])

    def narrowed(self) -> tuple[TensorFunction, np.ndarray]:
        """The few functions that span the outputs, and the matrix from them to the outputs before scale and offset."""
        tensor, mixing = self.tensor, np.eye(min(self.tensor.outputs, _MANY_OUTPUTS))
        if tensor.has_layer:
            tensor, mixing = tensor.below_layer, tensor.cores[-1]
        elif tensor.outputs > _MANY_OUTPUTS:
            root = tensor.cores[-1]
            u, values, vt = svd(np.ascontiguousarray(root.reshape(-1, tensor.outputs)))
            rank = max(1, int(np.count_nonzero(values > 1e-14 * values[0])))
            tensor = Tensor(tensor.tree, [*tensor.cores[:-1], u[:, :rank].reshape(*root.shape[:-1], rank)])
            mixing = values[:rank, None] * vt[:rank]
        return replace(self._uncut, tensor=tensor, offset=np.zeros(len(mixing)), scale=np.ones(len(mixing))), mixing

    @cached_property
    def _factored(self) -> tuple[TensorFunction, np.ndarray] | None:
        """With many outputs, only their span goes through the kernels."""
        if self.tensor.outputs <= _MANY_OUTPUTS:
            return None
        narrow, mixing = self.narrowed()
        return (narrow, np.ascontiguousarray(mixing * self.scale)) if 2 * len(mixing) <= self.tensor.outputs else None

    @cached_property
    def _uncut(self) -> TensorFunction:
        return replace(self, is_probability=False)

    def _is_uncut(self, points: np.ndarray) -> np.ndarray:
        return np.abs(self._uncut(points) - 0.5)[:, None] < 0.5

    def __call__(self, points: np.ndarray) -> np.ndarray:
        if self.is_probability:
            return self._uncut(points).clip(0, 1)
        if self._factored:
            values = self._factored[0](points) @ self._factored[1]
            values += self.offset
            return values
        if self.encoding:
            parts = np.array_split(points, 1 + len(points) * len(self.bases) // _ENCODED_AT_ONCE)
            return np.vstack([self._values(self.encoding.encode(part)) for part in parts])
        return self._values(points)

    def at(self, point: np.ndarray) -> list[float]:
        """The outputs at one point, given as a read-only (1, inputs) array, with the least overhead."""
        is_plain = not (self._factored or self.encoding or self.is_probability)
        return (self._values.once(point) if is_plain else self(point)).tolist()[0]

    def gradient(self, points: np.ndarray) -> np.ndarray:
        """(points, inputs, outputs)."""
        if self.is_probability:
            return self._uncut.gradient(points) * self._is_uncut(points)
        if self._factored:
            return self._factored[0].gradient(points) @ self._factored[1]
        if self.encoding:
            return self._gradient_on_digits(self.encoding, points)
        program, coordinates = self._gradient
        parts = program(points).reshape(len(points), len(coordinates), -1)
        for column, (index, coordinate) in enumerate(coordinates):
            if coordinate is not None:
                parts[:, column] *= coordinate.jet(points[:, index])[1][:, None]
            if self.bases[index].limits is not None:
                parts[:, column] *= np.reshape(self.bases[index].is_within_limits(points[:, index]), (-1, 1))
        if len(coordinates) == len(self.bases):
            return parts
        return np.add.reduceat(parts, np.searchsorted([index for index, _ in coordinates], self.tensor.inputs), axis=1)

    def hessian(self, point: np.ndarray) -> np.ndarray:
        """(inputs, inputs, outputs) at one point: row i is the gradient with input i's basis differentiated."""
        if self.is_probability:
            return self._uncut.hessian(point) * self._is_uncut(point[None])
        if self._factored:
            return self._factored[0].hessian(point) @ self._factored[1]
        if self.encoding:
            return self._hessian_on_digits(self.encoding, point)
        dimension, values, slopes = len(point), [], []
        for index, basis in enumerate(self.bases):
            x = point[index : index + 1]
            first, second = basis.derivatives(x)
            values.append(np.repeat(basis.values(x), dimension, axis=0))
            slopes.append(np.repeat(first, dimension, axis=0))
            values[-1][index], slopes[-1][index] = first, second
        rows = self._gradient_from_features(np.hstack(values + slopes)).reshape(dimension, dimension, -1)
        return (rows + rows.transpose(1, 0, 2)) / 2

    @cached_property
    def _on_modes(self) -> TensorFunction:
        return replace(self, offset=0 * self.offset, encoding=None)

    def _gradient_on_digits(self, encoding: Encoding, points: np.ndarray) -> np.ndarray:
        slopes = np.empty((len(points), len(encoding.inputs), self.tensor.outputs))
        if not all(encoding.inputs):
            slopes[:] = self._on_modes.gradient(encoding.encode(points))[:, [group[0] for group in self.groups]]
        for index, digits in enumerate(encoding.inputs):
            if digits:
                slopes[:, index] = digits.differences(
                    lambda x: self._on_modes(encoding.encode(x)), points, index, encoding.step
                )
        return slopes

    def _hessian_on_digits(self, encoding: Encoding, point: np.ndarray) -> np.ndarray:
        firsts = [group[0] for group in self.groups]
        rows = self._on_modes.hessian(encoding.encode(point[None])[0])[np.ix_(firsts, firsts)]
        for index, digits in enumerate(encoding.inputs):
            if digits:
                # Both differences need the wider step, or the inner one's noise is magnified by the outer.
                wide = replace(encoding, step=min(encoding.step**0.5, 0.05))
                (row,) = digits.differences(partial(self._gradient_on_digits, wide), point[None], index, wide.step)
                rows[index], rows[:, index] = row, row
        return rows

    @cached_property
    def on_pieces(self) -> Tensor:
        """The tensor with the scale and the bases' mixing folded into its cores."""
        # Products round differently on other memory layouts, and a reloaded function must give the same bits.
        mixings = {
            i: np.ascontiguousarray(basis.mixing) for i, basis in enumerate(self.bases) if basis.mixing is not None
        }
        return self.tensor.with_flat(self.tensor.flat()).map_inputs(mixings).scaled(self.scale)

    @cached_property
    def _values(self) -> Program:
        tensor, assembler = self.on_pieces, Assembler(len(self.bases))
        up: dict[int, Rows] = {}
        for node, edges in enumerate(tensor.tree.children):
            if tensor.tree.is_leaf(node):
                result = self.bases[edges[0]].emit_sums(assembler, assembler.column(edges[0]), tensor.cores[node])
                up[len(self.bases) + node] = result
                continue
            incoming = [
                self.bases[edge].emit_pieces(assembler, assembler.column(edge)) if edge in tensor.inputs else up[edge]
                for edge in edges
            ]
            up[len(self.bases) + node] = result = assembler.apply(tensor.cores[node], incoming)
            for rows in incoming:
                assembler.release(rows)
        return assembler.finish([result], self.offset)

    @cached_property
    def _gradient(self) -> tuple[Program, list[tuple[int, Coordinate | None]]]:
        """Derivatives in each piece's coordinate; those in affine coordinates are already scaled to the input."""
        assembler = Assembler(len(self.bases))
        inputs = [basis.emit_pieces(assembler, assembler.column(index)) for index, basis in enumerate(self.bases)]
        slopes, coordinates = [], []
        for index, basis in enumerate(self.bases):
            for piece, rows in zip(basis.pieces, basis.piece_rows()):
                affine = piece.coordinate.is_affine
                matrix = np.zeros((piece.size, inputs[index].size))
                matrix[:, rows] = piece.differentiation() * (piece.coordinate.jet(np.zeros(1))[1] if affine else 1.0)
                slopes.append((index, Rows(inputs[index].start + rows.start, piece.size), matrix))
                coordinates.append((index, None if affine else piece.coordinate))
        return _gradient_program(assembler, self.on_pieces, inputs, slopes), coordinates

    @cached_property
    def _gradient_from_features(self) -> Program:
        """Takes all bases' values, then all their derivatives, in place of a point."""
        sizes = self.tensor.sizes * 2
        rows = [Rows(1 + int(stop) - size, size) for size, stop in zip(sizes, np.cumsum(sizes))]
        slopes = [(index, part, np.eye(part.size)) for index, part in enumerate(rows[len(self.bases) :])]
        return _gradient_program(Assembler(sum(sizes)), self.tensor.scaled(self.scale), rows[: len(self.bases)], slopes)


def _gradient_program(
    assembler: Assembler, tensor: Tensor, inputs: Sequence[Rows], slopes: Sequence[tuple[int, Rows, np.ndarray]]
) -> Program:
    """Each of `slopes` is (input, rows, matrix), where rows @ matrix is a derivative of that input's features."""
    tree = tensor.tree
    up, places = emit_up(assembler, tensor, inputs)
    changes = []
    for index, rows, matrix in slopes:
        node, _ = tree.above[index]
        edge, matrix = (tree.dimension + node, matrix @ tensor.cores[node]) if tree.is_leaf(node) else (index, matrix)
        changes.append((edge, assembler.apply(matrix, [rows])))
    by_output = []
    for selector in np.eye(tensor.outputs):
        down = emit_down(assembler, tensor, up, places, assembler.apply(selector[None], [ONES]), to_inputs=True)
        by_output.append([assembler.dot(change, down[edge]) for edge, change in changes])
        for rows in down.values():
            assembler.release(rows)
    return assembler.finish([rows for by_slope in zip(*by_output) for rows in by_slope])
