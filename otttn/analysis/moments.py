"""Means, covariances and conditional expectations under independent inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from otttn.network.function import TensorFunction
from otttn.network.gauge import anchored
from otttn.network.tensor import Tensor, along
from otttn.network.tree import Tree


def split_mean(tensor: Tensor) -> tuple[np.ndarray, Tensor]:
    """The outputs' means, and the anchored tensor of what remains."""
    tensor = anchored(tensor)
    root = tensor.cores[-1].reshape(-1, tensor.outputs).copy()
    means = root[0].copy()
    root[0] = 0.0
    # What is left of a constant is rounding error, and must not pass for a variance.
    root[:, np.linalg.norm(root, axis=0) <= 1e-14 * np.abs(means)] = 0.0
    return means, Tensor(tensor.tree, [*tensor.cores[:-1], root.reshape(tensor.cores[-1].shape)])


def exact_moments(function: TensorFunction) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a factor F: the covariance is F'F in units of the function's scale, whose square may overflow."""
    means, centred = split_mean(function.tensor)
    root = centred.cores[-1].reshape(-1, function.tensor.outputs)
    return function.offset + function.scale * means, np.asarray(np.linalg.qr(root, mode="r"))


def standard_deviation(function: TensorFunction) -> np.ndarray:
    return np.linalg.norm(exact_moments(function)[1], axis=0) * function.scale


def conditional_expectation(function: TensorFunction, kept: Sequence[int]) -> TensorFunction:
    """A function of the kept inputs, in the order given: the others are averaged out."""
    tensor, tree = function.tensor, function.tensor.tree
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
    reduced = Tensor(Tree(len(kept), tuple(children)), cores)
    return replace(function, tensor=reduced, bases=[function.bases[index] for index in kept])
