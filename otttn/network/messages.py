"""Instructions that pass messages up and down a tree, and a workspace that keeps them for a sample."""

from collections.abc import Sequence

import numpy as np

from otttn.kernels import machine
from otttn.kernels.compilation import frozen
from otttn.kernels.lanes import empty_blocks, from_blocks
from otttn.kernels.program import Assembler, Rows
from otttn.network.tensor import Tensor


def emit_up(assembler: Assembler, tensor: Tensor, inputs: Sequence[Rows]) -> tuple[list[Rows], list[int]]:
    """The upward message on every edge, and where each core is stored."""
    up, places = list(inputs), []
    for core, edges in zip(tensor.cores, tensor.tree.children):
        places.append(assembler.constant(core))
        up.append(assembler.contract(places[-1], core.shape, core.ndim - 1, [up[edge] for edge in edges]))
    return up, places


def emit_down(
    assembler: Assembler, tensor: Tensor, up: Sequence[Rows], places: Sequence[int], seed: Rows, to_inputs: bool
) -> dict[int, Rows]:
    """The derivative of <seed, outputs> with respect to the upward message of every edge."""
    tree = tensor.tree
    down = {tree.dimension + tree.root: seed}
    for node in reversed(range(len(tree))):
        incoming = [*(up[edge] for edge in tree.children[node]), down[tree.dimension + node]]
        for axis, edge in enumerate(tree.children[node]):
            if edge >= tree.dimension or (to_inputs and not tree.is_leaf(node)):
                others = incoming[:axis] + incoming[axis + 1 :]
                down[edge] = assembler.contract(places[node], tensor.cores[node].shape, axis, others)
    return down


class Linearisation:
    """Values and Jacobian of <seed, outputs> on fixed features, as the coefficients of one structure vary.

    `features` and `seed` are blocks of `count` samples.
    """

    def __init__(self, tensor: Tensor, features: Sequence[np.ndarray], seed: np.ndarray, count: int) -> None:
        assembler, tree = Assembler(), tensor.tree
        inputs = [assembler.reserve(size) for size in tensor.sizes]
        seed_rows = assembler.reserve(tensor.outputs)
        self._up, places = emit_up(assembler, tensor, inputs)
        self._value = assembler.dot(self._up[-1], seed_rows)
        self._upward_lines = len(assembler.lines)
        self._down = emit_down(assembler, tensor, self._up, places, seed_rows, to_inputs=False)
        factors = []
        for node, edges in enumerate(tree.children):
            leading = assembler.kronecker([self._up[edge] for edge in edges[:-1]])
            three = (leading, self._up[edges[-1]], self._down[tree.dimension + node])
            factors.append(np.indices([rows.size for rows in three]).reshape(3, -1).T + [rows.start for rows in three])
        self._factors = np.ascontiguousarray(np.vstack(factors), dtype=np.int64)
        self._words, self._count = assembler.words(), count
        self._blocks = empty_blocks(len(seed), assembler.rows)
        self._blocks[:, 0] = 1.0
        for (start, size), blocks in zip([*inputs, seed_rows], [*features, seed]):
            self._blocks[:, start : start + size] = blocks[:, :size]

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        machine.run_on_blocks(self._words, 0, self._upward_lines, frozen(coefficients), self._blocks)
        return self._blocks[:, self._value.start].flatten()[: self._count]

    def move_to(self, coefficients: np.ndarray) -> None:
        """Compute all messages, which the methods below then read."""
        machine.run_on_blocks(self._words, 0, len(self._words), frozen(coefficients), self._blocks)

    def jacobian(self, chosen: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """One row per chosen coefficient, times its scale; one column per sample, then zeros in the spare lanes."""
        return machine.triple_products(self._blocks, self._factors[chosen], frozen(scales))

    def downward(self, edge: int) -> np.ndarray:
        start, size = self._down[edge]
        return from_blocks(self._blocks[:, start : start + size], self._count).copy()
