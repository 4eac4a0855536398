"""Dimension trees."""

from typing import Any

import numpy as np

from otttn.api.arguments import as_integer, draw_seed
from otttn.network.tree import Tree


def _inputs(dimension: int) -> range:
    return range(as_integer(dimension, "dimension", 1))


class DimensionTree:
    """How a network groups the inputs.

    Parameters
    ----------
    nested : nested sequences of int
        Each sequence is a node and each integer an input, as in ``((0, 1), (2, 3))``.
    leafCores : bool
        Whether every input gets a core of its own. If not, only those written as ``(i,)`` do.
    """

    def __init__(self, nested: Any, leafCores: bool = True) -> None:
        self._tree = nested if isinstance(nested, Tree) else Tree.from_nested(nested, leafCores)

    @staticmethod
    def Balanced(dimension: int) -> DimensionTree:
        """Neighbours joined two by two, level after level."""
        return DimensionTree(Tree.balanced(_inputs(dimension)))

    @staticmethod
    def Linear(dimension: int) -> DimensionTree:
        """A train with leaf cores."""
        return DimensionTree(Tree.linear(_inputs(dimension)))

    @staticmethod
    def TensorTrain(dimension: int) -> DimensionTree:
        """A train without leaf cores."""
        return DimensionTree(Tree.linear(_inputs(dimension), leaf_cores=False))

    @staticmethod
    def Tucker(dimension: int) -> DimensionTree:
        """Every leaf straight under the root."""
        return DimensionTree(_inputs(dimension))

    @staticmethod
    def Random(dimension: int) -> DimensionTree:
        """A binary tree drawn with ``ot.RandomGenerator``."""
        return DimensionTree(Tree.random(len(_inputs(dimension)), np.random.default_rng(draw_seed())))

    def getDimension(self) -> int:
        return self._tree.dimension

    def getSubsets(self) -> list[tuple[int, ...]]:
        """The inputs under each node, children before parents and the root last. Ranks follow this order."""
        return list(self._tree.subsets[self._tree.dimension :])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DimensionTree) and set(self.getSubsets()) == set(other.getSubsets())

    def __hash__(self) -> int:
        return hash(frozenset(self.getSubsets()))

    def __str__(self) -> str:
        return self._tree.written([str(index) for index in range(self._tree.dimension)])

    def __repr__(self) -> str:
        return f"DimensionTree({self}{'' if self._tree.has_leaf_cores else ', leafCores=False'})"
