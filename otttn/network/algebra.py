"""Sums and inner products of tensors on the same tree."""

from collections.abc import Sequence

import numpy as np

from otttn.network.tensor import Tensor, along
from otttn.network.tree import Tree


def _same_tree(tensors: Sequence[Tensor]) -> None:
    if any(tensor.tree != tensors[0].tree for tensor in tensors):
        raise ValueError("The tensors must be on the same tree.")


def stacked(tensors: Sequence[Tensor]) -> Tensor:
    """One tensor with the outputs of all, in order; ranks add up."""
    _same_tree(tensors)
    tree, cores = tensors[0].tree, []
    for node in range(len(tree)):
        parts = [tensor.cores[node] for tensor in tensors]
        own = np.array(tree.edges(node)) >= tree.dimension
        shapes = np.array([part.shape for part in parts])
        starts = (np.cumsum(shapes, axis=0) - shapes) * own
        core = np.zeros((starts + shapes).max(axis=0))
        for part, start in zip(parts, starts):
            core[tuple(slice(first, first + size) for first, size in zip(start, part.shape))] = part
        cores.append(core)
    return Tensor(tree, cores)


def added(*tensors: Tensor) -> Tensor:
    return stacked(tensors).map_outputs(np.vstack([np.eye(tensors[0].outputs)] * len(tensors)))


def inner(left: Tensor, right: Tensor, weights: dict[int, np.ndarray] | None = None) -> np.ndarray:
    """The inner products of left's outputs (rows) with right's; `weights` scale some inputs' coefficients."""
    _same_tree([left, right])
    grams = {index: np.diag(weight) for index, weight in (weights or {}).items()}
    for node, edges in enumerate(left.tree.children):
        core = right.cores[node]
        for axis, edge in enumerate(edges):
            if edge in grams:
                core = along(grams.pop(edge), core, axis)
        gram = left.cores[node].reshape(-1, left.cores[node].shape[-1]).T @ core.reshape(-1, core.shape[-1])
        grams[left.tree.dimension + node] = gram
    return gram


def averaged_out(tensor: Tensor, kept: Sequence[int]) -> Tensor:
    """A tensor on the kept inputs, in the order given; each of the others is held to its first function."""
    tree = tensor.tree
    names = {index: position for position, index in enumerate(kept)}
    averages = {index: np.eye(1, size)[0] for index, size in enumerate(tensor.sizes) if index not in names}
    children: list[tuple[int, ...]] = []
    cores: list[np.ndarray] = []
    for node, (edges, core) in enumerate(zip(tree.children, tensor.cores)):
        for axis in reversed(range(len(edges))):
            if edges[axis] in averages:
                core = along(averages[edges[axis]][None], core, axis).squeeze(axis)
        remaining = tuple(names[edge] for edge in edges if edge in names)
        if not remaining:
            averages[tree.dimension + node] = core
        elif len(remaining) == 1 and remaining[0] >= len(kept):
            names[tree.dimension + node] = remaining[0]
            cores[remaining[0] - len(kept)] = cores[remaining[0] - len(kept)] @ core
        else:
            names[tree.dimension + node] = len(kept) + len(cores)
            children.append(remaining)
            cores.append(core)
    return Tensor(Tree(len(kept), tuple(children)), cores)
