"""Changing a tensor's tree without changing the tensor, by sliding one branch along the others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from otttn.linear.factorisations import qr, svd
from otttn.linear.truncation import rank_within
from otttn.network.gauge import orthogonalised, singular_gauge
from otttn.network.tensor import Tensor, along, fold, unfold
from otttn.network.tree import Tree

type Width = Callable[[np.ndarray], float]
_OUTPUT = -1
_RADIUS = 7


class _Joint(NamedTuple):
    core: np.ndarray
    edges: tuple[int, ...]

    def turned(self, first: int, second: int, third: int) -> np.ndarray:
        place = self.edges.index
        return self.core.transpose(place(first), place(second), place(third))

    def without(self, *edges: int) -> list[int]:
        return [edge for edge in self.edges if edge not in edges]


@dataclass
class _Graph:
    """A binary network without a root: three-way joints, all orthonormal towards the centre.

    Edges 0 to d - 1 end in the leaf cores and edge -1 in the output. `widths` holds what each
    edge counts for in the storage.
    """

    joints: list[_Joint]
    widths: dict[int, float]
    centre: int

    def across(self, joint: int, edge: int) -> int | None:
        for other, (_, edges) in enumerate(self.joints):
            if edge in edges and other != joint:
                return other
        return None

    def path(self, joint: int, end: int) -> list[int]:
        """The edges from one joint to another."""
        ends: dict[int, list[int]] = {}
        for index, (_, edges) in enumerate(self.joints):
            for edge in edges:
                ends.setdefault(edge, []).append(index)
        queue: list[tuple[int, list[int]]] = [(joint, [])]
        for at, edges_so_far in queue:
            if at == end:
                return edges_so_far
            for edge in self.joints[at].without(*edges_so_far[-1:]):
                queue += [(other, [*edges_so_far, edge]) for other in ends[edge] if other != at]
        raise AssertionError("The graph is connected.")

    def centre_on(self, joint: int) -> None:
        for edge in self.path(self.centre, joint):
            other = self.across(self.centre, edge)
            assert other is not None
            (core, edges), (next_core, next_edges) = self.joints[self.centre], self.joints[other]
            q, r = qr(unfold(core, edges.index(edge)))
            self.joints[self.centre] = _Joint(fold(q, core.shape, edges.index(edge)), edges)
            self.joints[other] = _Joint(along(r, next_core, next_edges.index(edge)), next_edges)
            self.centre = other

    def storage(self, *joints: int) -> float:
        """Of those joints, or of all."""
        widths, total = self.widths, 0.0
        for joint in joints or range(len(self.joints)):
            a, b, c = self.joints[joint].edges
            total += widths[a] * widths[b] * widths[c]
        return total

    def slid(self, branch: int, edge: int, other: int, towards: int, error: float, width: Width) -> _Graph:
        """The graph once the centre's `branch` has crossed `edge` and joined the `other` joint's edge `towards`."""
        here, there = self.joints[self.centre], self.joints[other]
        behind, beside = sum(here.edges) - branch - edge, sum(there.edges) - edge - towards
        left, right = here.turned(behind, branch, edge), there.turned(edge, beside, towards)
        merged = left.reshape(-1, len(right)) @ right.reshape(len(right), -1)
        merged = merged.reshape(*left.shape[:2], *right.shape[1:]).transpose(0, 2, 1, 3)
        u, values, vt = svd(merged.reshape(len(left) * right.shape[1], -1))
        rank = rank_within(values, error)
        joints = list(self.joints)
        joints[other] = _Joint(u[:, :rank].reshape(*merged.shape[:2], rank), (behind, beside, edge))
        moved = (values[:rank, None] * vt[:rank]).reshape(rank, *merged.shape[2:])
        joints[self.centre] = _Joint(moved, (edge, branch, towards))
        return _Graph(joints, {**self.widths, edge: width(values[:rank])}, self.centre)

    def placements(self, branch: int, error: float, width: Width) -> Iterator[tuple[float, _Graph]]:
        """The centre's branch moved to each edge nearby, short of where the storage has grown too far."""
        start = self.storage()
        stack = [(self, start, edge, 0) for edge in self.joints[self.centre].without(branch)]
        while stack:
            graph, before, edge, distance = stack.pop()
            if (other := graph.across(graph.centre, edge)) is None:
                continue
            rest = before - graph.storage(graph.centre, other)
            for towards in graph.joints[other].without(edge):
                moved = graph.slid(branch, edge, other, towards, error, width)
                storage = rest + moved.storage(graph.centre, other)
                yield storage, moved
                if distance < _RADIUS and storage < start * (1 + 6 / len(self.joints)):
                    stack.append((moved, storage, towards, distance + 1))


def binarised(tensor: Tensor) -> Tensor:
    """The same tensor with a leaf core on every input and two children on every other node."""
    dimension = tensor.tree.dimension
    children: list[tuple[int, ...]] = []
    cores: list[np.ndarray] = []
    renamed: dict[int, int] = {}

    def add(core: np.ndarray, *edges: int) -> int:
        children.append(edges)
        cores.append(core)
        return dimension + len(cores) - 1

    for node, core in enumerate(tensor.cores):
        edges = [renamed.get(edge, edge) for edge in tensor.tree.children[node]]
        if not tensor.tree.is_leaf(node):
            edges = [add(np.eye(size), edge) if edge < dimension else edge for edge, size in zip(edges, core.shape)]
        while len(edges) > 2:
            q, r = qr(core.reshape(core.shape[0] * core.shape[1], -1))
            edges[:2] = [add(q.reshape(*core.shape[:2], -1), *edges[:2])]
            core = r.reshape(-1, *core.shape[2:])
        renamed[dimension + node] = add(core, *edges)
    return Tensor(Tree(dimension, tuple(children)), cores)


def _opened(tensor: Tensor, error: float, width: Width) -> tuple[_Graph, dict[int, np.ndarray]]:
    """The graph of joints, and the leaf cores, which no move changes."""
    tensor, spectra = singular_gauge(orthogonalised(binarised(tensor)), lambda _, values: rank_within(values, error))
    tensor, tree = orthogonalised(tensor), tensor.tree
    names = [tree.children[node][0] if tree.is_leaf(node) else tree.dimension + node for node in range(tree.root)]
    names.append(_OUTPUT)
    leaves = {names[node]: core for node, core in enumerate(tensor.cores) if tree.is_leaf(node)}
    joints = [
        _Joint(core, tuple(names[edge - tree.dimension] for edge in tree.edges(node)))
        for node, core in enumerate(tensor.cores)
        if not tree.is_leaf(node)
    ]
    widths = {**dict(zip(names, map(width, spectra))), _OUTPUT: float(tensor.outputs)}
    return _Graph(joints, widths, len(joints) - 1), leaves


def _closed(graph: _Graph, leaves: dict[int, np.ndarray], like: Tree | None = None) -> Tensor:
    """The rooted tensor, with its nodes and axes in the order of `like` if that is given."""
    below: dict[int, tuple[np.ndarray, list[int]]] = {}
    queue = [(graph.across(-1, _OUTPUT), _OUTPUT)]
    for joint, edge in queue:
        if joint is not None:
            edges = graph.joints[joint].without(edge)
            below[edge] = graph.joints[joint].turned(edges[0], edges[1], edge), edges
            queue += [(graph.across(joint, child), child) for child in edges]
    first = {index: index for index in leaves}
    nested: dict[int, object] = dict(first)
    cores = {(index, 1): core for index, core in leaves.items()}
    counts = dict.fromkeys(leaves, 1)
    for edge, (core, (a, b)) in reversed(below.items()):
        if first[a] > first[b]:
            a, b, core = b, a, core.transpose(1, 0, 2)
        first[edge], counts[edge], nested[edge] = first[a], counts[a] + counts[b], [nested[a], nested[b]]
        cores[first[edge], counts[edge]] = core
    tree = like or Tree.from_nested(nested[_OUTPUT])
    ordered = []
    for subset, edges_below in zip(tree.subsets[tree.dimension :], tree.children):
        core = cores[subset[0], len(subset)]
        ordered.append(core if tree.subsets[edges_below[0]][0] == subset[0] else core.transpose(1, 0, 2))
    return Tensor(tree, ordered)


def with_lighter_tree(
    tensor: Tensor, error: float, rng: np.random.Generator, width: Width = len, moves: int = 3000
) -> Tensor:
    """A stochastic search for the tree that stores the tensor in the fewest coefficients.

    Branches are taken in random order, and each goes to the best place nearby, until none moves.
    Every step may drop `error`. `width` turns an edge's singular values into the rank it is charged.
    """
    if tensor.tree.dimension < 3:
        return tensor
    graph, leaves = _opened(tensor, error, width)
    improved = True
    while improved and moves > 0:
        improved = False
        for joint in rng.permutation(len(graph.joints)).tolist():
            graph.centre_on(joint)
            options = [each for edge in graph.joints[joint].edges for each in graph.placements(edge, error, width)]
            storage, best = min(options, key=lambda option: option[0])
            if storage < graph.storage() * (1 - 1e-3):
                graph, improved = best, True
            moves -= len(options)
            if moves <= 0:
                break
    return _closed(graph, leaves)


def on_tree(tensor: Tensor, tree: Tree, error: float) -> Tensor:
    """The tensor on another binary tree with leaf cores; every step may drop `error`."""
    if tensor.tree == tree:
        return tensor
    graph, leaves = _opened(tensor, error, len)
    names: dict[int, int] = {}
    unplaced = set(range(len(graph.joints)))
    for node, edges in enumerate(tree.children):
        if tree.is_leaf(node):
            names[tree.dimension + node] = edges[0]
            continue
        branch, goal = names[edges[0]], names[edges[1]]
        start, end = (next(j for j in unplaced if edge in graph.joints[j].edges) for edge in (branch, goal))
        graph.centre_on(start)
        for edge, towards in pairwise([*graph.path(start, end), goal]):
            other = graph.across(graph.centre, edge)
            assert other is not None
            graph = graph.slid(branch, edge, other, towards, error, len)
        names[tree.dimension + node] = graph.joints[start].without(branch, goal)[0]
        unplaced.remove(start)
    return _closed(graph, leaves, tree)
