"""Building a tree from the leaves up, by joining the groups of inputs that have a low rank together."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from otttn.network.tree import Tree


def paired_tree(dimension: int, slices: Callable[[tuple[int, ...]], np.ndarray], level: float) -> Tree:
    """`slices(subset)` tabulates the function, with the subset varying down the rows and the rest along the columns.

    Singular values count towards a rank by how far they stand above `level`, the error that matters.
    """

    def soft_rank(subset: tuple[int, ...]) -> float:
        table = slices(subset)
        values = np.linalg.svd(table, compute_uv=False)[1:] / np.sqrt(table.size)
        return float(np.log1p((values / level) ** 2).sum())

    groups: dict[tuple[int, ...], Any] = {(i,): i for i in range(dimension)}
    if dimension < 3:
        return Tree.from_nested(list(groups.values()))
    ranks = {subset: soft_rank(subset) for subset in groups}
    while len(groups) > 2:
        pairs = list(combinations(groups, 2))
        ranks.update({a + b: soft_rank(a + b) for a, b in pairs if a + b not in ranks})
        a, b = min(pairs, key=lambda pair: ranks[pair[0] + pair[1]] - (ranks[pair[0]] + ranks[pair[1]]) / 2)
        groups[a + b] = [groups.pop(a), groups.pop(b)]
    return Tree.from_nested(list(groups.values()))
