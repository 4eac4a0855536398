"""More rank, along guesses at what a fitted network still lacks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
from scipy.linalg import blas

from otttn.inference import tuning
from otttn.inference.networks import NetworkFit
from otttn.inference.process import Conditioned
from otttn.learning.compressing import affordable, from_terms, lighter, pruned, resolved
from otttn.learning.problem import Problem
from otttn.learning.refining import Draft, Refined
from otttn.linear.factorisations import svd
from otttn.linear.precision import FAINT, TINY
from otttn.linear.products import row_kronecker
from otttn.network.algebra import added
from otttn.network.canonical import Canonical
from otttn.network.gauge import input_spectra, norm, orthogonalised, singular_gauge
from otttn.network.tensor import Tensor, fold


def _kernel_factors(tensor: Tensor, level: float, breadth: float, rng: np.random.Generator) -> list[np.ndarray]:
    """Square roots of one kernel per input: its leading function, plus its others and low degrees at lesser weight."""
    spectra = input_spectra(tensor)
    importances = np.array([np.linalg.norm(factor[1:]) + level / tuning.MINOR for factor in spectra])
    # How much the inputs' importance counts, and how much what is new, varies from one try to the next.
    importances, novelty = importances ** rng.uniform(tuning.NEGLIGIBLE, 0.5), rng.uniform(tuning.MINOR, 1)
    importances *= breadth * len(spectra) ** tuning.FLATTENING / importances.sum()
    factors = []
    for factor, importance in zip(spectra, importances):
        values = np.linalg.norm(factor, axis=0) + TINY
        leading, others = factor[:, :1] / values[0], factor[:, 1:] / values[1:]
        others = others * (values[1:] / values[1:2].sum()) ** tuning.FLATTENING if len(values) > 1 else others
        size = min(
            len(factor), tuning.LOW_DEGREE + int(np.flatnonzero(np.linalg.norm(factor, axis=1) > level).max(initial=0))
        )
        fresh = np.eye(len(factor), size) * novelty * tuning.DECAY ** np.maximum(np.arange(size) - 1, 0)
        joined = np.hstack([leading, np.sqrt(importance) * others, np.sqrt(importance) * fresh])
        factors.append(joined / np.linalg.norm(joined))
    return factors


def _smoothed_residual(fit: NetworkFit, features: Sequence[np.ndarray], rng: np.random.Generator) -> Canonical:
    """A Gaussian process fitted to the residual beside the network's own tangent.

    The tangent is there so that the process need not explain what the cores can already follow.
    """
    tangent, count, strongest = fit.tangent(), min(fit.data.count, tuning.LARGEST_MATRIX), FAINT**-0.5
    norms = np.linalg.norm(tangent, axis=1) + TINY
    tangent, features, weak = tangent[:, :count], [table[:count] for table in features], norms < strongest
    targets = fit.solution.residuals[:count] / fit.deviation + fit.solution.standard[weak] @ tangent[weak]
    covariance = blas.dsyrk(1.0, (tangent * np.minimum(1, strongest / norms)[:, None]).T, lower=1)
    covariance[np.diag_indices(count)] += tuning.MINOR
    roots, options, is_large = fit.data.seed[:count, 0], [], count > tuning.LARGEST_MATRIX / 2
    for breadth in (0.5,) if is_large else (tuning.MINOR, 1.0):
        factors = _kernel_factors(fit.tensor, fit.deviation, breadth, rng)
        tables = [table @ factor for table, factor in zip(features, factors)]
        kernel = reduce(np.multiply, (table @ table.T for table in tables), np.outer(roots, roots))
        for amplitude in 2 * tuning.FAR_BEHIND ** np.arange(tuning.TRIES - is_large):
            given = Conditioned(covariance + amplitude * kernel, targets)
            options.append((given.cost, amplitude * given.dual * roots * fit.deviation, factors, tables))
    _, weights, factors, tables = min(options, key=lambda option: option[0])
    return Canonical(weights, [factor @ table.T for factor, table in zip(factors, tables)])


def _scored(fit: NetworkFit, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each row of values at the runs would take off the residual if the cores followed, and at what amplitude."""
    moments, squares = trials @ fit.solution.residuals, np.sum(trials**2, axis=1) + TINY
    explained = fit.solution.ridge.prediction_variances(fit.tangent() @ trials.T)
    amplitudes = moments / np.maximum(squares - explained, tuning.INVISIBLE * squares)
    return moments * amplitudes, amplitudes


def _modulated_terms(fit: NetworkFit, tensor: Tensor, features: Sequence[np.ndarray]) -> list[Tensor]:
    """The few best terms of the form: one singular term of the network, times a low degree of one input.

    They reveal inputs that act differently on different parts of the function, however weakly.
    """
    tensor, spectra = singular_gauge(orthogonalised(tensor))
    tree, network = tensor.tree, fit.data.linearisation(tensor)
    network.move_to(tensor.flat())
    names = [
        (tree.root, 0),
        *((node, k) for node in range(tree.root) for k in range(1, min(len(spectra[node]), tuning.TRIES))),
    ]
    edges = [(tree.dimension + node, k) for node, k in names]
    terms = np.array([network.upward(edge)[:, k] * network.downward(edge)[:, k] for edge, k in edges])
    modes = [
        (index, k) for index, table in enumerate(features) for k in range(1, min(table.shape[1], tuning.LOW_DEGREE))
    ]
    if not modes:
        return []
    factors = np.array([features[index][:, k] for index, k in modes])
    moments, squares = (terms * fit.solution.residuals) @ factors.T, terms**2 @ factors.T**2 + TINY
    rows, columns = np.unravel_index(
        np.argsort(-(moments**2 / squares), axis=None)[: tuning.SMALL_MATRIX], moments.shape
    )
    scores, amplitudes = _scored(fit, terms[rows] * factors[columns])
    chosen: dict[int, Tensor] = {}
    for place in np.argsort(-scores):
        (node, k), (index, degree) = names[rows[place]], modes[columns[place]]
        if len(chosen) == tuning.TRIES or scores[place] < tuning.MINOR * scores.max():
            break
        if index not in chosen:
            cores, table = list(tensor.cores), features[index]
            cores[node] = cores[node] * np.eye(cores[node].shape[-1])[k]
            low = min(table.shape[1], tuning.FEW)
            times = np.linalg.lstsq(table[:, :low], table * table[:, [degree]], rcond=FAINT)[0]
            term = Tensor(tree, cores).map_inputs({index: np.pad(times, ((0, table.shape[1] - low), (0, 0)))})
            chosen[index] = term.scaled(amplitudes[place])
    return list(chosen.values())


def _widening_terms(fit: NetworkFit, tensor: Tensor, features: Sequence[np.ndarray]) -> list[Tensor]:
    """The few best terms that each raise the rank of one edge, from the residual seen by the two cores it joins.

    They reveal interactions between whole groups of inputs, which no few single inputs show.
    """
    tensor, spectra = singular_gauge(orthogonalised(tensor))
    tree, network = tensor.tree, fit.data.linearisation(tensor)
    network.move_to(tensor.flat())

    def side(node: int, without: int) -> tuple[np.ndarray, np.ndarray]:
        """A core's design without one of its edges, and how likely each of its columns is to matter."""
        design, prior = np.ones((fit.data.count, 1)), np.ones(1)
        for edge in tree.edges(node):
            if edge != without:
                message = network.downward(edge) if edge == tree.dimension + node else network.upward(edge)
                values = (
                    spectra[edge - tree.dimension]
                    if edge >= tree.dimension
                    else tuning.INVISIBLE ** np.arange(message.shape[1])
                )
                message = message / (values + TINY) if edge == tree.dimension + node else message
                design = row_kronecker(design, message)
                prior = np.kron(prior, (values / (values[0] + TINY)) ** (tuning.FLATTENING / 2))
        return design, prior

    options = []
    for child in range(tree.root):
        parent, axis = tree.above[tree.dimension + child]
        ends = [(child, tensor.cores[child].ndim - 1), (parent, axis)]
        if parent == tree.root and len(tree.children[parent]) == 2 and min(tree.children[parent]) >= tree.dimension:
            # The root is then only a matrix on one edge, between its two children.
            if axis == 1:
                continue
            other = tree.children[parent][1] - tree.dimension
            ends[1] = (other, tensor.cores[other].ndim - 1)
        sides = [side(node, tree.edges(node)[place]) for node, place in ends]
        moments = (sides[0][0] * sides[0][1]).T @ (sides[1][0] * sides[1][1] * fit.solution.residuals[:, None])
        u, _, vt = svd(moments)
        vectors = [u[:, 0] * sides[0][1], vt[0] * sides[1][1]]
        options.append((ends, vectors, (sides[0][0] @ vectors[0]) * (sides[1][0] @ vectors[1])))
    if not options:
        return []
    gains, amplitudes = _scored(fit, np.array([values for _, _, values in options]))
    terms = []
    for place in np.argsort(-gains)[: tuning.TRIES + 1]:
        (ends, vectors, _), cores = options[place], list(tensor.cores)
        for (node, axis), vector in zip(ends, vectors):
            cores[node] = fold(vector[:, None], cores[node].shape, axis)
        upper = ends[1][0]
        if upper != tree.above[tree.dimension + ends[0][0]][0]:
            cores[-1] = np.ones((1, 1, 1))
        elif upper != tree.root:
            cores[upper] = cores[upper] / (spectra[upper] + TINY)
        if gains[place] >= tuning.MINOR * gains.max():
            terms.append(Tensor(tree, cores).scaled(amplitudes[place]))
    return terms


def _base(problem: Problem, head: Refined, clean: bool) -> tuple[Tensor, float]:
    """The network to add to, and the size of the terms that the runs can resolve."""
    level = resolved(problem, head.fit.deviation, head.fit.solution.freedom)
    # Ranks that earlier growth left half used would otherwise draw the search for new ones.
    cut = tuning.MINOR * level if clean else head.fit.deviation / np.sqrt(len(problem.data))
    return pruned(problem, head.fit.tensor, cut), level


def _draft(head: Refined, origin: str, tensor: Tensor) -> Draft:
    return head.draft(origin, tensor, head.candidate.merit / np.sqrt(2))


def smoothed(problem: Problem, head: Refined, rng: np.random.Generator, clean: bool) -> Draft:
    base, level = _base(problem, head, clean)
    terms = _smoothed_residual(head.fit, problem.tables(head.shapes, problem.data.x), rng)
    correction = from_terms(problem, terms, head.shapes, tuning.NEGLIGIBLE / 2 * level, 2 * tuning.TRIES, base.tree)
    size = norm(correction) + TINY
    correction, size = correction.scaled(max(1, level / size)), max(size, level)
    tensor = lighter(problem, pruned(problem, added(base, correction), tuning.INVISIBLE * size), size, rng)
    return _draft(head, "smoothed", affordable(problem, tensor, size * rng.uniform(tuning.NEGLIGIBLE, tuning.MINOR)))


def _with_terms(
    origin: str,
    guess: Callable[[NetworkFit, Tensor, Sequence[np.ndarray]], list[Tensor]],
    problem: Problem,
    head: Refined,
    rng: np.random.Generator,
    clean: bool,
) -> Draft:
    base, level = _base(problem, head, clean)
    terms = guess(head.fit, base, problem.tables(head.shapes, problem.data.x))
    tensor = lighter(problem, pruned(problem, added(base, *terms), tuning.NEGLIGIBLE / 2 * level), level, rng)
    return _draft(head, origin, affordable(problem, tensor, tuning.NEGLIGIBLE * level))


GROWTHS: list[Callable[[Problem, Refined, np.random.Generator, bool], Draft]] = [
    smoothed,
    partial(_with_terms, "widened", _widening_terms),
    partial(_with_terms, "modulated", _modulated_terms),
]
