"""A tensor being changed one core at a time, with the messages of a sample kept up to date."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import iadd

import numpy as np

from otttn.kernels.gram import normal_equations
from otttn.kernels.lanes import LANES, empty_blocks, from_blocks
from otttn.kernels.machine import send
from otttn.kernels.threads import in_parallel
from otttn.linear.factorisations import qr
from otttn.linear.products import row_kronecker
from otttn.network.gauge import orthogonalised
from otttn.network.tensor import Tensor, along, fold, unfold

# The fewest samples in a part of a sum. The parts do not depend on the threads, so neither does the rounding.
_PART, _MOST_PARTS = 12_800, 4


class Environment:
    """All cores but the centre are orthonormal towards it, and every edge holds its message towards it.

    The centre's design matrix, the row-wise Kronecker product of its messages, therefore has
    columns that are orthonormal under the inputs' law. `features` and `seed` are blocks.
    """

    def __init__(self, tensor: Tensor, features: Sequence[np.ndarray], seed: np.ndarray, count: int) -> None:
        self.tree, self.count = tensor.tree, count
        self.cores = list(orthogonalised(tensor).cores)
        self.centre = self.tree.root
        self._edges = [self.tree.edges(node) for node in range(len(self.tree))]
        self._ones = empty_blocks(len(seed), 1)
        self._ones[:] = 1.0
        self._messages = [*features, *[seed] * len(self.cores)]
        for node in range(self.tree.root):
            self._send(node, self.cores[node].ndim - 1, self.cores[node].reshape(-1, self.cores[node].shape[-1]))

    def tensor(self) -> Tensor:
        return Tensor(self.tree, list(self.cores))

    def tour(self) -> Iterator[int]:
        """Make each node the centre once, depth first from the root, and come back to the root."""
        dimension, path = self.tree.dimension, [enumerate(self.tree.children[self.centre])]
        yield self.centre
        while path:
            axis, edge = next(path[-1], (None, 0))
            if axis is None:
                path.pop()
                if path:
                    self._move(self.cores[self.centre].ndim - 1, *self.tree.above[dimension + self.centre])
            elif edge >= dimension:
                self._move(axis, edge - dimension, self.cores[edge - dimension].ndim - 1)
                yield self.centre
                path.append(enumerate(self.tree.children[self.centre]))

    def normal_equations(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b, c = self._grouped([self._messages[edge] for edge in self._edges[self.centre]], 3)
        if len(a) * LANES < 2 * _PART:
            return normal_equations(a, b, c, targets)
        size = max(_PART // LANES, -(-len(a) // _MOST_PARTS))
        parts = [slice(first, first + size) for first in range(0, len(a), size)]
        sums = in_parallel(lambda part: normal_equations(a[part], b[part], c[part], targets[part]), parts, len(parts))
        grams, sides = zip(*sums)
        return reduce(iadd, grams), reduce(iadd, sides)

    def messages(self) -> list[np.ndarray]:
        """Those into the centre, one per axis of its core, with one row per sample."""
        return [from_blocks(self._messages[edge], self.count) for edge in self._edges[self.centre]]

    def design(self) -> np.ndarray:
        return from_blocks(
            reduce(row_kronecker, [self._messages[edge] for edge in self._edges[self.centre]]), self.count
        )

    def values(self) -> np.ndarray:
        *others, last = [self._messages[edge] for edge in self._edges[self.centre]]
        core = np.array(self.cores[self.centre].reshape(-1, last.shape[1]), order="C")
        return np.einsum("brl,brl->bl", send(core, *self._grouped(others, 2)), last).ravel()[: self.count]

    def _grouped(self, messages: list[np.ndarray], count: int) -> list[np.ndarray]:
        """Exactly `count` messages with the same Kronecker product."""
        if len(messages) > count:
            spare = len(messages) - count + 1
            return [np.ascontiguousarray(reduce(row_kronecker, messages[:spare])), *messages[spare:]]
        return [self._ones] * (count - len(messages)) + messages

    def _send(self, node: int, axis: int, matrix: np.ndarray) -> None:
        edges, messages = self._edges[node], self._messages
        others = [messages[edge] for edge in edges]
        del others[axis]
        messages[edges[axis]] = send(matrix.copy(), *(others if len(others) == 2 else self._grouped(others, 2)))

    def _move(self, axis: int, neighbour: int, neighbour_axis: int) -> None:
        core = self.cores[self.centre]
        q, r = qr(unfold(core, axis))
        self.cores[self.centre] = fold(q, core.shape, axis)
        self.cores[neighbour] = along(r, self.cores[neighbour], neighbour_axis)
        self._send(self.centre, axis, q)
        self.centre = neighbour
