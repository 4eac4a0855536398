"""Density estimation with a squared network, on normal scores.

Each core's step minimises the L2 contrast, linearised, with the current estimate as the reference
measure. Its Gram matrix is then the identity, every coefficient has the same known noise, and the
fixed point is a maximum of the likelihood.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from otttn.bases.normalising import Normaliser
from otttn.bases.of_scores import ScoreBasis
from otttn.kernels.lanes import to_blocks
from otttn.learning.combining import trimmed
from otttn.learning.density.interactions import TESTED, Interaction, first_tree, missing_interactions
from otttn.learning.density.mixture import normal_mixture, sparse_precision
from otttn.learning.density.normal import HIGHEST_DEGREE, mixture_root, normal_tree
from otttn.linear.factorisations import svd
from otttn.linear.products import row_kronecker
from otttn.network.algebra import added
from otttn.network.density import Density
from otttn.network.environment import Environment
from otttn.network.gauge import cut_at, norm, orthogonalised
from otttn.network.rearranging import with_lighter_tree
from otttn.network.squared import SquaredNetwork
from otttn.network.tensor import Tensor, along, unfold
from otttn.network.tree import Tree

# Of degrees and ranks whose coefficients are fitted one by one.
_HIGHEST_FREE = 16
_MOST_COEFFICIENTS = 200_000
_ROUNDS = 14
_DRAWS = 20_000
# In variances of a coefficient's noise: under this, its square is taken for noise.
_THRESHOLD = 3.0


class _Fitter:
    def __init__(
        self, scores: np.ndarray, in_levels: Sequence[bool], size: int, rank: int, rng: np.random.Generator
    ) -> None:
        self.squeezes = np.where(in_levels, 1.0, _squeezes(scores, size))
        self.bases = [ScoreBasis(kind, size) for kind in in_levels]
        self._scores, self._rank, self._rng, self._count = scores / self.squeezes, rank, rng, len(scores)
        self._seed = to_blocks(np.ones((len(scores), 1)))
        self.noise = 0.5 / np.sqrt(len(scores))
        self.freedom = 0.0
        # A point where the estimate nearly vanishes must not get an unbounded say.
        self._floor = 1.0 / len(scores)

    @cached_property
    def _features(self) -> list[np.ndarray]:
        return [to_blocks(basis.values(column)) for basis, column in zip(self.bases, self._scores.T)]

    @cached_property
    def _seen(self) -> np.ndarray:
        return np.array([TESTED.values(column) for column in (self._scores * self.squeezes).T])

    def law(self, tensor: Tensor) -> SquaredNetwork:
        tensor = orthogonalised(tensor)
        return SquaredNetwork(tensor.scaled(1 / norm(tensor)), [basis.in_levels for basis in self.bases])

    def likelihood(self, tensor: Tensor) -> float:
        """Over that of independence, which does not depend on the squeezes."""
        logs = np.sum(self._scores**2 * (self.squeezes**2 - 1) / 2 - np.log(self.squeezes), axis=1)
        law = self.law(tensor)
        return float(np.sum(np.log(law.in_batches(law.amplitudes, self._scores) ** 2 + self._floor) + logs))

    def missing(self, tensor: Tensor | None) -> list[Interaction]:
        """What the estimate lacks; without one, what independence does."""
        if len(self.bases) < 2 or self.bases[0].size < 2:
            return []
        count = int(np.clip(3 * self._count, _DRAWS // 4, 2 * _DRAWS))
        if tensor is None:
            draws = self._rng.standard_normal((count, len(self.bases)))
        else:
            draws = self.law(tensor).sample(count, self._rng) * self.squeezes
        return missing_interactions(self._seen, np.array([TESTED.values(column) for column in draws.T]))

    def pruned(self, tensor: Tensor, cut: float) -> Tensor:
        return cut_at(tensor.scaled(1 / norm(tensor)), cut * self.noise, self._rank)

    def _step(self, environment: Environment) -> np.ndarray:
        """In the core's own singular bases, where few coefficients matter and the others can be set to zero."""
        core, messages = environment.cores[environment.centre], environment.messages()
        turns = [
            np.eye(size) if axis == 0 and core.ndim == 2 else svd(unfold(core, axis).T @ unfold(core, axis))[0]
            for axis, size in enumerate(core.shape)
        ]
        for axis, turn in enumerate(turns):
            core, messages[axis] = along(turn.T, core, axis), messages[axis] @ turn
        left, right = reduce(row_kronecker, messages[:-1]), messages[-1]
        here = core.reshape(left.shape[1], -1)

        def values(coefficients: np.ndarray) -> np.ndarray:
            return np.einsum("nk,nk->n", left @ coefficients, right)

        current = values(here)
        weights = current / (current**2 + self._floor)
        curvatures = np.maximum(1 + (left * left).T @ (right * weights[:, None]) ** 2 / self._count, 1.6)
        step = (left.T @ (right * weights[:, None]) / self._count - here) / curvatures
        change, lengths = values(step), 0.6 ** np.arange(7)
        norms = np.array([np.sum((here + length * step) ** 2) for length in lengths])
        gains = np.log((current + lengths[:, None] * change) ** 2 / norms[:, None] + self._floor).mean(axis=1)
        length = lengths[np.argmax(gains)]
        # The whole step tells what the sample says of a coefficient, even if only part of it is safe to take.
        ratios = _THRESHOLD * self.noise**2 / np.maximum((here + step) ** 2, 1e-300)
        kept = np.maximum(1 - np.minimum(ratios, 1) ** 1.5, 0)
        kept.flat[np.argmax(np.abs(here))] = 1.0
        self.freedom += np.count_nonzero(kept) - min(right.shape[1], np.count_nonzero(kept.any(axis=0)))
        core = (here + length * (kept * (here + step) - here)).reshape(core.shape)
        for axis, turn in enumerate(turns):
            core = along(turn, core, axis)
        return core / np.linalg.norm(core)

    def swept(self, tensor: Tensor, sweeps: int) -> Tensor:
        environment = Environment(tensor.scaled(1 / norm(tensor)), self._features, self._seed, self._count)
        for _ in range(sweeps):
            self.freedom = 0.0
            for node in environment.tour():
                environment.cores[node] = self._step(environment)
        return environment.tensor()

    def modulated(self, tensor: Tensor, interaction: Interaction) -> Tensor:
        """Times the root of the factor, as a few products of one function per input."""
        bases = [self.bases[index] for index in interaction.inputs]
        rules = [basis.rule(3 * basis.size) for basis in bases]
        table = interaction.coefficients
        for axis, (index, (scores, _)) in enumerate(zip(interaction.inputs, rules)):
            table = along(TESTED.values(scores * self.squeezes[index])[:, : table.shape[axis]], table, axis)
        roots = [np.sqrt(weights) for _, weights in rules]
        table = np.exp(table / 2) * reduce(np.multiply.outer, roots)
        # Successive singular value decompositions give the terms, of which the largest are kept.
        terms: list[tuple[float, list[np.ndarray]]] = [(1.0, [table / np.linalg.norm(table)])]
        for _ in bases[1:]:
            split = [(size, done, *svd(rest.reshape(len(rest), -1)), rest.shape[1:]) for size, (*done, rest) in terms]
            terms = [
                (size * values[k], [*done, u[:, k], vt[k].reshape(shape)])
                for size, done, u, values, vt, shape in split
                for k in range(min(4, len(values)))
            ]
        tables = [basis.values(scores) for basis, (scores, _) in zip(bases, rules)]
        parts = []
        for size, factors in sorted(terms, key=lambda term: -term[0])[: 2 + len(bases)]:
            maps = [(values.T * (factor * root)) @ values for values, factor, root in zip(tables, factors, roots)]
            parts.append(tensor.map_inputs(dict(zip(interaction.inputs, maps))).scaled(size))
        return self.pruned(added(*parts), 0.2)

    def lighter(self, tensor: Tensor) -> Tensor:
        def width(values: np.ndarray) -> float:
            return 1 + float(np.sum(1 / (1 + (3 * self.noise / (values[1:] + 1e-100)) ** 2)))

        return self.pruned(with_lighter_tree(tensor, 0.5 * self.noise, self._rng, width, 800), 0.5)


def _apart(found: Sequence[Interaction]) -> list[Interaction]:
    """The strong ones that share no input with a stronger one."""
    chosen: list[Interaction] = []
    for each in found:
        if all(set(each.inputs).isdisjoint(other.inputs) for other in chosen) and each.gain > 0.15 * found[0].gain:
            chosen.append(each)
    return chosen


def _squeezes(scores: np.ndarray, size: int) -> np.ndarray:
    """A normal law's root is sparsest in Hermite functions as wide as the root of its conditional deviation.

    Those resolve a tight dependence, and waste no mass far outside the sample. They must still reach its ends.
    """
    correlation = np.atleast_2d(np.corrcoef(scores.T)) + 1e-9 * np.eye(scores.shape[1])
    return np.clip(np.linalg.inv(correlation).diagonal() ** -0.25, min(2 / np.sqrt(size - 0.5), 1), 1)


def _independent(basis: ScoreBasis, squeeze: float) -> np.ndarray:
    """The root of the density of a squeezed score, in the basis."""
    scores, weights = basis.rule(60)
    return (weights * np.exp(scores**2 * (1 - squeeze**2) / 4)) @ basis.values(scores)


def _independent_start(fitter: _Fitter, tree: Tree | None, found: Sequence[Interaction]) -> Tensor:
    dimension = len(fitter.bases)
    tree = tree or (first_tree(dimension, found) if dimension > 1 else Tree.balanced([0]))
    return Tensor.rank_one(tree, list(map(_independent, fitter.bases, fitter.squeezes)), np.ones(1))


def _by_sweeps(fitter: _Fitter, tree: Tree | None, report: Callable[[], object]) -> tuple[Tensor, float]:
    """From independence, with every coefficient free and kept only if the sample shows it. With its merit."""
    found = fitter.missing(None)
    best = tensor = fitter.swept(_independent_start(fitter, tree, found), 3)
    merit, stalls = fitter.likelihood(best) - fitter.freedom, 0
    for _ in range(_ROUNDS):
        if not found or stalls == 2:
            break
        tensor = fitter.swept(reduce(fitter.modulated, _apart(found), tensor), 3)
        tensor = fitter.pruned(fitter.swept(tensor if tree else fitter.lighter(tensor), 3), 1.5)
        score = fitter.likelihood(tensor) - fitter.freedom
        best, merit, stalls = (tensor, score, 0) if score > merit else (best, merit, stalls + 1)
        found = fitter.missing(tensor)
        report()
    best = fitter.pruned(fitter.swept(best, 4), 2.5)
    best = trimmed(best if tree else fitter.lighter(best), 0.3 * fitter.noise, best.inputs)
    return best, fitter.likelihood(best) - fitter.freedom


def fit_density(
    x: np.ndarray,
    normalisers: Sequence[Normaliser],
    tree: Tree | None,
    degree: int | None,
    rng: np.random.Generator,
    report: Callable[[], object],
) -> Density:
    """The better of two estimates, by likelihood less freedom. A given tree is kept.

    Tight dependence takes many coefficients that are each too small to show. A mixture of normal laws fixes
    them all with a few numbers.
    """
    # Hermite functions would pile their tails up at the edges of a box.
    in_levels = [own.is_box_like for own in normalisers]
    count, dimension = x.shape
    scores = np.column_stack([own(column)[0] for own, column in zip(normalisers, x.T)]).clip(-7, 7)
    size = 1 + (int(np.clip(1.2 * count**0.3, 3, _HIGHEST_FREE)) if degree is None else degree)
    fitter = _Fitter(scores, in_levels, size, _HIGHEST_FREE, rng)
    tensor, merit = _by_sweeps(fitter, tree, report)
    if dimension > 1 and np.triu(precision := sparse_precision(scores), 1).any():
        rank = int(np.clip(np.cbrt(_MOST_COEFFICIENTS / dimension), _HIGHEST_FREE, HIGHEST_DEGREE + 1))
        fine = _Fitter(scores, in_levels, 1 + (HIGHEST_DEGREE if degree is None else degree), rank, rng)
        components, freedom = normal_mixture(scores, precision, rng)
        other = mixture_root(components, tree or normal_tree(precision), fine.bases, fine.squeezes, rank)
        if fine.likelihood(other) - freedom > merit:
            fitter, tensor = fine, other
    squeezed = [replace(own, squeeze=float(squeeze)) for own, squeeze in zip(normalisers, fitter.squeezes)]
    # Products round differently on other memory layouts, and a reloaded density must give the same bits.
    law = fitter.law(tensor)
    law = replace(law, tensor=law.tensor.with_flat(law.tensor.flat()))
    return Density(law, squeezed, range(dimension))
