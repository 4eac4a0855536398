"""A network on digits, as one on the user's inputs with the same shares of variance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from otttn.analysis.moments import split_mean
from otttn.network.algebra import inner
from otttn.network.gauge import anchored, norm
from otttn.network.rearranging import binarised, on_tree
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

_MOST_ENUMERATED = 8


def _collapsed(tensor: Tensor, groups: Sequence[range]) -> Tensor:
    """Each group is a branch, whose functions serve as that input's basis once the constant is the first."""
    tensor, tree = anchored(tensor), tensor.tree
    edge_of = {subset: edge for edge, subset in enumerate(tree.subsets)}
    names = {edge_of[tuple(group)]: index for index, group in enumerate(groups)}
    children: list[tuple[int, ...]] = []
    cores: list[np.ndarray] = []
    for node, edges in enumerate(tree.children):
        if edges[0] in names:
            names[tree.dimension + node] = len(groups) + len(cores)
            children.append(tuple(names[edge] for edge in edges))
            cores.append(tensor.cores[node])
    return Tensor(Tree(len(groups), tuple(children)), cores)


def _enumerated(tensor: Tensor, groups: Sequence[range]) -> Tensor:
    """Two functions per input, constant or not, with the root of each set's variance as its coefficient."""
    centred, sizes = split_mean(tensor)[1], tensor.sizes
    variances = np.zeros((2,) * len(groups))
    for varying in np.ndindex(variances.shape):
        held = {mode: np.eye(1, sizes[mode])[0] for free, group in zip(varying, groups) if not free for mode in group}
        variances[varying] = inner(centred, centred, held)[0, 0]
    for axis in range(len(groups)):
        variances = np.diff(variances, axis=axis, prepend=0.0)
    tree = Tree.from_nested(range(len(groups)), leaf_cores=False)
    return binarised(Tensor(tree, [np.sqrt(np.maximum(variances, 0))[..., None]]))


def by_input(tensor: Tensor, groups: Sequence[range]) -> Tensor:
    """For one output. Interleaved digits of a few inputs can have huge ranks once grouped, so they are not moved."""
    tree = tensor.tree
    if len(groups) == tree.dimension:
        return tensor
    if len(groups) > 1 and set(map(tuple, groups)) <= set(tree.subsets):
        return _collapsed(tensor, groups)
    if len(groups) <= _MOST_ENUMERATED:
        return _enumerated(tensor, groups)
    # The inputs keep the order that the tree gives their first modes, and so most of their low ranks.
    places = {mode: place for place, edges in enumerate(tree.children) for mode in edges}
    nested: Any = []
    for group in sorted(groups, key=lambda group: places[group[0]]):
        train: Any = group[-1]
        for mode in group[-2::-1]:
            train = [train, mode]
        nested = [nested, train] if nested != [] else train
    centred = split_mean(tensor)[1]
    return _collapsed(on_tree(binarised(centred), Tree.from_nested(nested), 1e-10 * norm(centred)), groups)
