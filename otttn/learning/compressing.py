"""Turning sums of products into networks, and networks into ones that the runs can afford."""

from collections.abc import Sequence

import numpy as np

from otttn.inference import tuning
from otttn.learning.combining import trimmed
from otttn.learning.menus import Shape
from otttn.learning.problem import Problem
from otttn.linear.precision import TINY
from otttn.network.canonical import Canonical
from otttn.network.gauge import cut_at
from otttn.network.rearranging import with_lighter_tree
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree


def resolved(problem: Problem, level: float, freedom: float) -> float:
    """The size of the terms that a fit with this residual can resolve: far less, when runs are plentiful."""
    return level * min(1.0, 2 * np.sqrt((freedom + 1) / problem.data.size))


def pruned(problem: Problem, tensor: Tensor, cut: float) -> Tensor:
    """Without the singular values under the cut."""
    return cut_at(tensor, cut, problem.highest_rank)


def affordable(problem: Problem, tensor: Tensor, cut: float) -> Tensor:
    """Pruned at the cut, or higher if the inner cores would otherwise hold far more than the runs can fix."""
    limit = max(tuning.MARGIN * problem.data.size, tuning.SMALL_MATRIX) + tuning.FEW * problem.law.dimension
    while True:
        tensor = pruned(problem, tensor, cut)
        inner = [core for node, core in enumerate(tensor.cores) if not tensor.tree.is_leaf(node)]
        free = sum(core.size - core.shape[-1] ** 2 for core in inner)
        if free <= min(limit, tuning.LARGEST_MATRIX) or max(tensor.ranks) == 1:
            return tensor
        cut *= tuning.MARGIN


def lighter(problem: Problem, tensor: Tensor, level: float, rng: np.random.Generator) -> Tensor:
    """On a better tree, if one is allowed and found. Singular values far under `level` barely count."""

    def width(values: np.ndarray) -> float:
        total = 1.0
        for value in values[1:].tolist():
            total += 1 / (1 + (tuning.MINOR * level / (value + TINY)) ** tuning.ENVELOPE_POWER)
        return total

    if not problem.constraints.adapt_tree:
        return tensor
    return with_lighter_tree(tensor, tuning.INVISIBLE * level, rng, width, tuning.TREE_MOVES)


def compact(problem: Problem, tensor: Tensor, level: float, rng: np.random.Generator, share: float) -> Tensor:
    """A start from a model of error `level`: what lies under a share of that is more error than signal."""
    tensor = lighter(problem, affordable(problem, tensor, share * level / tuning.DOUBT), level, rng)
    return trimmed(affordable(problem, tensor, share * level), share * level, problem.constraints.adapted)


def from_terms(
    problem: Problem, terms: Canonical, shapes: Sequence[Shape], error: float, most: int, tree: Tree | None = None
) -> Tensor:
    tables = problem.tables(shapes, problem.columns)
    given = tree or problem.constraints.fixed_tree
    trees = [given] if given else [terms.tree(tables, error / tuning.MINOR), problem.constraints.tree]
    most = min(most, problem.highest_rank)
    tensors = [terms.tensor(tree, tables, error / np.sqrt(len(tree)), most) for tree in trees if tree]
    return min(tensors, key=lambda tensor: tensor.storage)
