"""The shape of a network. Nothing here recurses, so depth is no limit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Tree:
    """Edges 0 to dimension - 1 lead to the inputs; edge dimension + k leads from node k to its parent.

    `children[k]` lists the edges below node k. Children come before their parent, so the root is last.
    """

    dimension: int
    children: tuple[tuple[int, ...], ...]

    @staticmethod
    def from_nested(nested: Any, leaf_cores: bool = True) -> Tree:
        """Each sequence is a node and each integer an input; `leaf_cores` gives every input a node of its own."""
        groups: list[list[int]] = []  # inputs as themselves, node k as ~k
        stack: list[tuple[Iterator[Any], list[int]]] = [(_members([nested] if _is_input(nested) else nested), [])]
        while stack:
            members, found = stack[-1]
            member: Any = next(members, stack)
            if member is stack:
                stack.pop()
                if not found:
                    raise ValueError("A node of the tree is empty.")
                if len(found) > 1 or found[0] >= 0:
                    groups.append(found)
                if stack:
                    stack[-1][1].append(~(len(groups) - 1))
            elif not _is_input(member):
                stack.append((_members(member), []))
            elif member < 0:
                raise ValueError(f"Inputs are numbered from 0, but the tree holds {member}.")
            elif leaf_cores:
                groups.append([int(member)])
                found.append(~(len(groups) - 1))
            else:
                found.append(int(member))
        inputs = sorted(edge for group in groups for edge in group if edge >= 0)
        for expected, actual in enumerate(inputs):
            if actual != expected:
                fault = f"input {actual} appears twice" if actual < expected else f"input {expected} is missing"
                raise ValueError(f"A tree must hold each input once, but {fault}.")
        return Tree(len(inputs), tuple(tuple(e if e >= 0 else len(inputs) + ~e for e in group) for group in groups))

    @staticmethod
    def balanced(order: Sequence[int]) -> Tree:
        level: list[Any] = list(order)
        while len(level) > 1:
            level = [level[i : i + 2] for i in range(0, len(level), 2)]
        return Tree.from_nested(level)

    @staticmethod
    def linear(order: Sequence[int], leaf_cores: bool = True) -> Tree:
        nested: Any = [order[0]]
        for index in order[1:]:
            nested = [nested, index]
        return Tree.from_nested(nested, leaf_cores)

    @staticmethod
    def random(dimension: int, rng: np.random.Generator) -> Tree:
        groups: list[Any] = list(range(dimension))
        while len(groups) > 1:
            groups.append([groups.pop(rng.integers(len(groups))) for _ in range(2)])
        return Tree.from_nested(groups)

    def __len__(self) -> int:
        return len(self.children)

    @property
    def root(self) -> int:
        return len(self.children) - 1

    @cached_property
    def above(self) -> dict[int, tuple[int, int]]:
        """For each edge but the root's: the node at its upper end, and its axis in that node's core."""
        return {edge: (node, axis) for node, edges in enumerate(self.children) for axis, edge in enumerate(edges)}

    @cached_property
    def subsets(self) -> tuple[tuple[int, ...], ...]:
        """The inputs below each edge, sorted."""
        subsets: list[tuple[int, ...]] = [(i,) for i in range(self.dimension)]
        for edges in self.children:
            subsets.append(tuple(sorted(i for edge in edges for i in subsets[edge])))
        return tuple(subsets)

    def edges(self, node: int) -> tuple[int, ...]:
        """One edge per axis of the node's core."""
        return (*self.children[node], self.dimension + node)

    @property
    def has_leaf_cores(self) -> bool:
        return sum(map(self.is_leaf, range(len(self)))) == self.dimension

    def written(self, names: Sequence[str]) -> str:
        """As nested brackets."""
        texts, is_plain = list(names), self.has_leaf_cores
        for node, edges in enumerate(self.children):
            inside = ", ".join(texts[edge] for edge in edges)
            texts.append(inside if self.is_leaf(node) and is_plain else f"({inside}{',' * (len(edges) == 1)})")
        return texts[-1]

    def is_leaf(self, node: int) -> bool:
        return len(self.children[node]) == 1 and self.children[node][0] < self.dimension

    def shapes(self, sizes: Sequence[int], ranks: Sequence[int]) -> list[tuple[int, ...]]:
        """The cores' shapes, given each input's basis size and each node's rank."""
        widths = [*sizes, *ranks]
        return [tuple(widths[edge] for edge in self.edges(node)) for node in range(len(self))]

    def admissible(self, sizes: Sequence[int], ranks: Sequence[int]) -> list[int]:
        """The ranks, each lowered to the product of the other sides of the cores it joins."""
        widths = [*sizes, *ranks]
        changed = True
        while changed:
            changed = False
            for node in [*range(len(self)), *reversed(range(len(self)))]:
                volume = 1
                for edge in self.edges(node):
                    volume *= int(widths[edge])
                for edge in self.edges(node):
                    if self.dimension <= edge < len(widths) - 1 and widths[edge] ** 2 > volume:
                        widths[edge], changed = volume // widths[edge], True
                        break
        return widths[self.dimension :]


def _is_input(member: Any) -> bool:
    return isinstance(member, Integral) and not isinstance(member, bool)


def _members(node: Any) -> Iterator[Any]:
    if isinstance(node, str) or not (hasattr(node, "__iter__") or hasattr(node, "__getitem__")):
        raise TypeError(f"A tree is made of nested sequences of integers, not of {node!r}.")
    return iter(node)
