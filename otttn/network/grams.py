"""Sums of a tensor's square against one matrix per input, for a batch of such matrices at once."""

from collections.abc import Sequence

import numpy as np

from otttn.network.tensor import Tensor, unfold


def _weighted(cores: np.ndarray, grams: np.ndarray, axis: int) -> np.ndarray:
    """One axis of a batch of cores, times each one's Gram matrix."""
    moved = np.moveaxis(cores, axis + 1, -1)
    product = moved.reshape(len(moved), -1, moved.shape[-1]) @ grams
    return np.moveaxis(product.reshape(len(product), *moved.shape[1:]), -1, axis + 1)


def _sent(core: np.ndarray, axis: int, incoming: Sequence[np.ndarray]) -> np.ndarray:
    batch = core[None]
    for other, grams in enumerate(incoming):
        batch = batch if other == axis else _weighted(batch, grams, other)
    matrix = unfold(core, axis)
    return matrix.T @ np.moveaxis(batch, axis + 1, -1).reshape(len(batch), *matrix.shape)


def grams_up(tensor: Tensor, matrices: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each edge's Gram matrices; the last edge's are the sums. A batch of one serves for the whole batch."""
    up = list(matrices)
    for core, edges in zip(tensor.cores, tensor.tree.children):
        up.append(_sent(core, len(edges), [up[edge] for edge in edges]))
    return up


def grams_down(tensor: Tensor, up: Sequence[np.ndarray], inputs: Sequence[int]) -> list[np.ndarray]:
    """For one output: the derivative of the sums in the matrix of each of these inputs."""
    tree, wanted = tensor.tree, set(inputs)
    down = {len(up) - 1: np.ones((1, 1, 1))}
    for node in reversed(range(len(tree))):
        if tree.dimension + node in down:
            incoming = [*(up[edge] for edge in tree.children[node]), down.pop(tree.dimension + node)]
            for axis, edge in enumerate(tree.children[node]):
                if not wanted.isdisjoint(tree.subsets[edge]):
                    down[edge] = _sent(tensor.cores[node], axis, incoming)
    return [down[index] for index in inputs]


def batch_size(tensor: Tensor) -> int:
    """How many matrices per input can be taken at once in a few tens of megabytes."""
    largest = max(max(core.size for core in tensor.cores), sum(size**2 for size in tensor.sizes + tensor.ranks))
    return max(2_000_000 // largest, 1)
