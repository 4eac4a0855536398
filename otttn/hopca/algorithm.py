"""Higher-order PCA (Nouy, 2019): principal subspaces from the leaves up, each from a few slices of the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from otttn.bases.basis import Basis
from otttn.bases.families import default_basis
from otttn.bases.law import InputLaw
from otttn.hopca import projection
from otttn.hopca.projection import Projection, Table
from otttn.hopca.scheduling import Step, sliced, together
from otttn.linear.factorisations import svd
from otttn.linear.truncation import rank_above_noise, rank_within
from otttn.network.constraints import Constraints, check_core_size
from otttn.network.function import TensorFunction
from otttn.network.gauge import input_spectra
from otttn.network.pairing import paired_tree
from otttn.network.rearranging import with_lighter_tree
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

DEFAULT_TOLERANCE = 1e-3
_HIGHEST_DEGREE = 30
_HIGHEST_RANK = 40
_POOL = 2000
_LARGEST_SPACE = {"interpolation": 200_000, "least-squares": 1500}


@dataclass(frozen=True)
class HopcaOptions:
    """Without a sampling factor, columns are added one by one until the subspace predicts those left out."""

    sampling_factor: float | None = None
    projection: str = "interpolation"
    fewest_slices: int = 2


@dataclass(frozen=True, eq=False)
class _Node:
    core: np.ndarray
    table: Table


def _left_out_error(coefficients: np.ndarray, rank: int, outputs: int) -> float:
    """The RMS distance of each slice from the principal subspace of the others."""
    _, values, vt = svd(coefficients)
    reduced, squares = values[:, None] * vt, []
    for start in range(0, reduced.shape[1], outputs):
        own = slice(start, start + outputs)
        span = svd(np.delete(reduced, own, axis=1))[0][:, :rank]
        squares.append(np.sum((reduced[:, own] - span @ (span.T @ reduced[:, own])) ** 2))
    return float(np.sqrt(np.mean(squares)))


def _is_settled(coefficients: np.ndarray, rank: int, count: int, allowed: float) -> bool:
    """Few spare slices can fall in the subspace by luck, so the fewer there are, the closer they must lie."""
    spare = count - rank
    if spare < 1 or spare >= rank + 3:
        return spare >= 1
    return _left_out_error(coefficients, rank, coefficients.shape[1] // count) < allowed * min(0.3 * spare**2, 3)


class Hopca:
    """One pass of the algorithm. It may ask for a point more than once."""

    def __init__(
        self, law: InputLaw, constraints: Constraints, options: HopcaOptions, rng: np.random.Generator
    ) -> None:
        self._law, self._constraints, self._options, self._rng = law, constraints, options, rng
        self._interpolating = options.projection == "interpolation"
        self._scale: np.ndarray = np.empty(0)
        self._size, self._dropped = 1.0, 0.0
        self._pool = law.stratified(_POOL, rng)
        self._probed: dict[int, Basis] = {}
        self._fibres: dict[int, np.ndarray] = {}
        self.fitted_points: np.ndarray = np.empty((0, law.dimension))

    def steps(self) -> Step[TensorFunction]:
        inputs = range(self._law.dimension)
        if self._constraints.tree is not None and self._constraints.ranks is not None:
            # Cores that may be too large are refused before any run, so every series counts at its longest.
            self._ranks(self._constraints.tree, [self._longest(index) for index in inputs])
        bases = yield from together([self._basis(index) for index in inputs], self._asked)
        tables = [self._input_table(index, basis) for index, basis in enumerate(bases)]
        leaves: dict[int, _Node] = {}
        tree = self._constraints.fixed_tree
        if tree is None and len(bases) > 3:
            steps = [self._principal([tables[index]], None, bases[index]) for index in inputs]
            leaves = dict(enumerate((yield from together(steps, self._asked))))
            tree = yield from self._chosen_tree([leaf.core.shape[1] for leaf in leaves.values()])
        tree = tree or Tree.balanced(inputs)
        ranks = self._ranks(tree, bases)
        nodes = {node: leaves[tree.children[node][0]] for node in range(len(tree)) if leaves and tree.is_leaf(node)}
        while len(nodes) < len(tree):
            known = {**dict(enumerate(tables)), **{tree.dimension + node: done.table for node, done in nodes.items()}}
            ready = [n for n in range(len(tree)) if n not in nodes and all(e in known for e in tree.children[n])]
            steps = []
            for node in ready:
                children = [known[edge] for edge in tree.children[node]]
                basis = bases[tree.children[node][0]] if tree.is_leaf(node) else None
                last = node == tree.root
                steps.append(self._root(children, basis) if last else self._principal(children, ranks[node], basis))
            nodes.update(zip(ready, (yield from together(steps, self._asked))))
        tensor = Tensor(tree, [nodes[node].core for node in range(len(tree))])
        if self._constraints.adapt_tree and self._constraints.ranks is None:
            lighter = with_lighter_tree(tensor, 0.1 * self._share, self._rng)
            if lighter.storage < tensor.storage and max(lighter.ranks[:-1]) <= max(tensor.ranks[:-1]):
                tensor = lighter
        return replace(TensorFunction.of(tensor, bases), scale=self._scale)

    def own_errors(self, function: TensorFunction) -> np.ndarray:
        """For a pass with no run to spare: what its nodes dropped, and the last terms of the series that just end."""
        if function.encoding:
            ends = [group[-1] for group, digits in zip(function.groups, function.encoding.inputs) if digits]
        else:
            was_cut = 0 in self._probed and function.bases[0].size < self._probed[0].size
            ends = [] if was_cut or self._law.marginals[0].is_discrete else [0]
        spectra = input_spectra(function.tensor)
        squares = self._dropped + sum(np.sum(spectra[mode][1:][-1:] ** 2) for mode in ends)
        return np.full(function.tensor.outputs, np.sqrt(squares))

    def _ranks(self, tree: Tree, bases: Sequence[Basis]) -> Sequence[int | None]:
        if self._constraints.ranks is None:
            return [None] * len(tree)
        sizes = [basis.size for basis in bases]
        # Columns are drawn at random, so nothing above a node limits its rank as far as it can tell.
        ranks = tree.admissible(sizes, [*self._constraints.ranks, max(len(self._scale), 1)])
        for shape in tree.shapes(sizes, ranks):
            check_core_size(shape[:-1], _LARGEST_SPACE[self._options.projection])
        return ranks

    def _asked(self, points: np.ndarray) -> Step[np.ndarray]:
        """The outputs in units of their deviation, which the first batch tells well enough."""
        values = yield points
        if not self._scale.size:
            largest = np.abs(values).max(axis=0)
            largest[largest == 0] = 1.0
            deviation = np.std(values / largest, axis=0)
            self._scale = largest * np.where(deviation > 1e-15, deviation, 1.0)
            self._size = float(np.max(largest / self._scale))
        return values / self._scale

    @property
    def _share(self) -> float:
        """The error allowed to one truncation, of degrees or of ranks; squares add up over the tree."""
        tolerance = self._constraints.tolerance or DEFAULT_TOLERANCE
        # Least squares takes what the degrees leave out for noise, and so drops it a second time.
        parts = (3 if self._interpolating else 8) * self._law.dimension
        return max(tolerance / np.sqrt(parts), 2e-15 * self._size)

    def _columns(self, count: int, inputs: Sequence[int] = (), start: int = 0) -> np.ndarray:
        """Where to slice, for a node on these inputs that already has `start` slices."""
        return self._law.stratified(count, self._rng)

    def _longest(self, index: int) -> Basis:
        return self._constraints.bases[index] or default_basis(self._law.marginals[index], _HIGHEST_DEGREE)

    def _basis(self, index: int) -> Step[Basis]:
        """Raise the degree along two fibres, a nested point at a time, until two more terms change nothing."""
        basis, measure = self._longest(index), self._law.marginals[index]
        if index not in self._constraints.adapted:
            return basis
        self._probed[index] = basis
        table = projection.nested_points(projection.candidates(index, measure, basis)[0])
        self._fibres[index] = columns = self._columns(2 if self._law.dimension > 1 else 1)
        size, tails = min(3, basis.size), []
        while True:
            values = yield from sliced(table.inputs, table.points[:size], columns)
            coefficients = np.linalg.solve(table.values[:size, :size], values)
            terms = np.linalg.norm(coefficients, axis=1) / np.sqrt(len(columns))
            tails.append(np.linalg.norm(terms[-2:]))
            # Noise shows as small terms that have stopped falling.
            stalled = len(tails) > 5 and min(tails[-4:]) > 0.6 * min(tails[:-4]) and tails[-1] < 0.1
            if terms[-1] < self._share and (tails[-1] < self._share or terms[-2] < 30 * self._share):
                return self._cut(basis, terms, rank_within(terms, self._share))
            if stalled:
                return self._cut(basis, terms, max(2, rank_within(terms, 2.5 * float(max(tails[-4:])))))
            if size == basis.size:
                return basis
            size += 1

    def _cut(self, basis: Basis, terms: np.ndarray, size: int) -> Basis:
        self._dropped += np.sum(terms[size:] ** 2)
        return basis.truncated(size)

    def _input_table(self, index: int, basis: Basis) -> Table:
        if not self._interpolating:
            return Table((index,), self._pool[:, [index]], basis.values(self._pool[:, index]))
        measure = self._law.marginals[index]
        # A degree that was probed keeps the probe's points, so that those runs serve again.
        source = self._probed.get(index, basis)
        table = projection.nested_points(projection.candidates(index, measure, source)[0])
        return Table(table.inputs, table.points[: basis.size], table.values[: basis.size, : basis.size])

    def _projection(self, children: Sequence[Table], leaf_basis: Basis | None) -> Projection:
        check_core_size([child.values.shape[1] for child in children], _LARGEST_SPACE[self._options.projection])
        if self._interpolating:
            return projection.interpolation(children)
        if leaf_basis is not None:
            (index,) = children[0].inputs
            table, probabilities = projection.candidates(index, self._law.marginals[index], leaf_basis)
            return projection.least_squares(table, probabilities, self._rng)
        return projection.least_squares(projection.product_on_shared_points(children), np.ones(_POOL), self._rng)

    def _root(self, children: Sequence[Table], leaf_basis: Basis | None) -> Step[_Node]:
        chosen = self._projection(children, leaf_basis)
        self.fitted_points = chosen.points[:, np.argsort(chosen.inputs)]
        values = yield self.fitted_points
        return _Node(chosen.solve(values)[0].reshape(*(child.values.shape[1] for child in children), -1), children[0])

    def _principal(self, children: Sequence[Table], rank: int | None, leaf_basis: Basis | None) -> Step[_Node]:
        shape = [child.values.shape[1] for child in children]
        if math.prod(shape) == 1:
            span: np.ndarray = np.ones((1, 1))
        else:
            chosen = self._projection(children, leaf_basis)
            if rank is None:
                span = yield from self._span_to_precision(chosen, math.prod(shape))
            else:
                columns = self._columns(math.ceil(rank * (self._options.sampling_factor or 1)))
                values = yield from sliced(chosen.inputs, chosen.points, columns)
                span = svd(chosen.solve(values)[0])[0][:, :rank]
        if self._interpolating:
            return _Node(span.reshape(*shape, -1), self._node_table(children, span))
        return _Node(span.reshape(*shape, -1), projection.product_on_shared_points(children).combined(span))

    def _node_table(self, children: Sequence[Table], span: np.ndarray) -> Table:
        return projection.magic_subspace(children, span)

    def _span_to_precision(self, chosen: Projection, size: int) -> Step[np.ndarray]:
        most = min(size, self._constraints.maximum_rank or _HIGHEST_RANK)
        columns = self._fibres.get(chosen.inputs[0]) if len(chosen.inputs) == 1 else None
        columns = self._columns(self._options.fewest_slices, chosen.inputs) if columns is None else columns
        values: np.ndarray = np.empty((len(chosen.points), 0))
        count = 0
        while True:
            values = np.hstack([values, (yield from sliced(chosen.inputs, chosen.points, columns))])
            count += len(columns)
            coefficients, noise = chosen.solve(values)
            u, singular, _ = svd(coefficients / np.sqrt(count))
            noise *= np.sqrt(len(self._scale))
            allowed = max(self._share, noise)
            rank = min(rank_within(singular, self._share), rank_above_noise(singular, noise, coefficients.shape), most)
            if self._options.sampling_factor is not None:
                wanted = max(math.ceil(rank * self._options.sampling_factor), rank + 1)
            elif singular[0] == 0 and count < 8:
                wanted = count + 2  # slices of zeros tell nothing yet
            else:
                wanted = count + (rank < size and not _is_settled(coefficients, rank, count, allowed))
            if wanted <= count:
                self._dropped += np.sum(singular[rank:] ** 2) * count / max(count - rank, 1)
                return u[:, :rank]
            columns = self._columns(wanted - count, chosen.inputs, count)

    def _chosen_tree(self, leaf_ranks: Sequence[int]) -> Step[Tree]:
        """Pair the inputs from one run per pair, unless the ranks are so low that no tree can repay those runs."""
        dimension = len(leaf_ranks)
        pairs = list(combinations(range(dimension), 2))
        if len(pairs) > 2 * sum(rank**3 for rank in leaf_ranks) - 3 * dimension:
            return self._constraints.tree or Tree.linear(np.argsort(leaf_ranks, kind="stable").tolist())
        base, other = self._columns(2)
        moves = [(dimension, dimension), *((i, dimension) for i in range(dimension)), *pairs]
        points = np.array([np.where(np.isin(np.arange(dimension), move), other, base) for move in moves])
        values = yield from self._asked(points)
        table = np.zeros((dimension + 1, dimension + 1, values.shape[1]))
        rows, columns = np.array(moves).T
        table[rows, columns] = table[columns, rows] = values

        def slices(subset: tuple[int, ...]) -> np.ndarray:
            rest = [index for index in range(dimension + 1) if index not in subset]
            return table[np.ix_([*subset, dimension], rest)].reshape(len(subset) + 1, -1)

        return paired_tree(dimension, slices, self._share)
