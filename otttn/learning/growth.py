"""Guesses at what a fitted network still lacks, as sums of products that can be added to it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas

from otttn.learning.kernel import product_kernel
from otttn.learning.refinement import Fit
from otttn.linear.factorisations import cholesky, solve_factored, svd
from otttn.linear.products import row_kronecker
from otttn.network.canonical import Canonical
from otttn.network.gauge import input_spectra, orthogonalised, singular_gauge
from otttn.network.tensor import Tensor, fold

_LARGEST_FEATURE = 1e3
_SHORTLIST = 300
_MOST_SMOOTHED = 2000


def _kernel_factors(tensor: Tensor, level: float, breadth: float, rng: np.random.Generator) -> list[np.ndarray]:
    """Square roots of one kernel per input: its leading function, plus its others and low degrees at lesser weight."""
    spectra = input_spectra(tensor)
    importances = np.array([np.linalg.norm(factor[1:]) + 3 * level for factor in spectra])
    # How much the inputs' importance counts, and how much what is new, varies from one try to the next.
    importances, novelty = importances ** rng.uniform(0.1, 0.5), rng.uniform(0.3, 0.9)
    importances *= breadth * len(spectra) ** 0.25 / importances.sum()
    factors = []
    for factor, importance in zip(spectra, importances):
        values = np.linalg.norm(factor, axis=0) + 1e-100
        leading, others = factor[:, :1] / values[0], factor[:, 1:] / values[1:]
        others = others * (values[1:] / values[1:2].sum()) ** 0.35 if len(values) > 1 else others
        size = min(len(factor), 3 + int(np.flatnonzero(np.linalg.norm(factor, axis=1) > level).max(initial=0)))
        fresh = np.eye(len(factor), size) * novelty * 0.55 ** np.maximum(np.arange(size) - 1, 0)
        joined = np.hstack([leading, np.sqrt(importance) * others, np.sqrt(importance) * fresh])
        factors.append(joined / np.linalg.norm(joined))
    return factors


def smoothed_residual(fit: Fit, features: Sequence[np.ndarray], rng: np.random.Generator) -> Canonical:
    """A Gaussian process fitted to the residual beside the network's own tangent.

    The tangent is there so that the process need not explain what the cores can already follow.
    """
    tangent, count = fit.tangent(fit.data), min(fit.data.count, _MOST_SMOOTHED)
    norms = np.linalg.norm(tangent, axis=1) + 1e-100
    tangent, features = tangent[:, :count], [table[:count] for table in features]
    weak = norms < _LARGEST_FEATURE
    standard = fit.coefficients[fit.live] / np.sqrt(fit.variances)
    targets = fit.residuals[:count] / np.sqrt(fit.noise) + standard[weak] @ tangent[weak]
    covariance = blas.dsyrk(1.0, (tangent * np.minimum(1, _LARGEST_FEATURE / norms)[:, None]).T, lower=1)
    covariance[np.diag_indices(count)] += 0.3
    roots = fit.data.seed[:count, 0]

    def solved(matrix: np.ndarray) -> tuple[float, np.ndarray]:
        factor = cholesky(matrix)
        dual = solve_factored(factor, targets)
        return count / 2 * np.log(targets @ dual + 1e-300) + np.log(factor.diagonal()).sum(), dual

    options = []
    for breadth in (0.25, 1.0) if count <= 1000 else (0.5,):
        factors = _kernel_factors(fit.tensor, np.sqrt(fit.noise), breadth, rng)
        tables = [table @ factor for table, factor in zip(features, factors)]
        kernel = product_kernel(tables, tables) * np.outer(roots, roots)
        for amplitude in (3.0, 60.0, 1500.0) if count <= 1000 else (3.0, 200.0):
            cost, dual = solved(covariance + amplitude * kernel)
            weights = amplitude * dual * roots * np.sqrt(fit.noise)
            options.append((cost, Canonical(weights, [factor @ table.T for factor, table in zip(factors, tables)])))
    return min(options, key=lambda option: option[0])[1]


def _scored(fit: Fit, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each row of values at the runs would take off the residual if the cores followed, and at what amplitude."""
    moments, squares = trials @ fit.residuals, np.sum(trials**2, axis=1) + 1e-300
    explained = fit.ridge.prediction_variances(fit.tangent(fit.data) @ trials.T)
    amplitudes = moments / np.maximum(squares - explained, 0.02 * squares)
    return moments * amplitudes, amplitudes


def modulated_terms(fit: Fit, tensor: Tensor, features: Sequence[np.ndarray]) -> list[Tensor]:
    """The few best terms of the form: one singular term of the network, times a low degree of one input.

    They reveal inputs that act differently on different parts of the function, however weakly.
    """
    tensor, spectra = singular_gauge(orthogonalised(tensor))
    tree, network = tensor.tree, fit.data.linearisation(tensor)
    network.move_to(tensor.flat())
    names = [(tree.root, 0), *((node, k) for node in range(tree.root) for k in range(1, min(len(spectra[node]), 3)))]
    edges = [(tree.dimension + node, k) for node, k in names]
    terms = np.array([network.upward(edge)[:, k] * network.downward(edge)[:, k] for edge, k in edges])
    modes = [(index, k) for index, table in enumerate(features) for k in range(1, min(table.shape[1], 3))]
    if not modes:
        return []
    factors = np.array([features[index][:, k] for index, k in modes])
    moments, squares = (terms * fit.residuals) @ factors.T, terms**2 @ factors.T**2 + 1e-300
    rows, columns = np.unravel_index(np.argsort(-(moments**2 / squares), axis=None)[:_SHORTLIST], moments.shape)
    scores, amplitudes = _scored(fit, terms[rows] * factors[columns])
    chosen: dict[int, Tensor] = {}
    for place in np.argsort(-scores):
        (node, k), (index, degree) = names[rows[place]], modes[columns[place]]
        if len(chosen) == 3 or scores[place] < 0.4 * scores.max():
            break
        if index not in chosen:
            cores, table = list(tensor.cores), features[index]
            cores[node] = cores[node] * np.eye(cores[node].shape[-1])[k]
            low = min(table.shape[1], 8)
            times = np.linalg.lstsq(table[:, :low], table * table[:, [degree]], rcond=1e-6)[0]
            term = Tensor(tree, cores).map_inputs({index: np.pad(times, ((0, table.shape[1] - low), (0, 0)))})
            chosen[index] = term.scaled(amplitudes[place])
    return list(chosen.values())


def widening_terms(fit: Fit, tensor: Tensor) -> list[Tensor]:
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
                    spectra[edge - tree.dimension] if edge >= tree.dimension else 0.02 ** np.arange(message.shape[1])
                )
                message = message / (values + 1e-300) if edge == tree.dimension + node else message
                design = row_kronecker(design, message)
                prior = np.kron(prior, (values / (values[0] + 1e-300)) ** 0.12)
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
        moments = (sides[0][0] * sides[0][1]).T @ (sides[1][0] * sides[1][1] * fit.residuals[:, None])
        u, _, vt = svd(moments)
        vectors = [u[:, 0] * sides[0][1], vt[0] * sides[1][1]]
        options.append((ends, vectors, (sides[0][0] @ vectors[0]) * (sides[1][0] @ vectors[1])))
    if not options:
        return []
    gains, amplitudes = _scored(fit, np.array([values for _, _, values in options]))
    terms = []
    for place in np.argsort(-gains)[:4]:
        (ends, vectors, _), cores = options[place], list(tensor.cores)
        for (node, axis), vector in zip(ends, vectors):
            cores[node] = fold(vector[:, None], cores[node].shape, axis)
        upper = ends[1][0]
        if upper != tree.above[tree.dimension + ends[0][0]][0]:
            cores[-1] = np.ones((1, 1, 1))
        elif upper != tree.root:
            cores[upper] = cores[upper] / (spectra[upper] + 1e-300)
        if gains[place] >= 0.3 * gains.max():
            terms.append(Tensor(tree, cores).scaled(amplitudes[place]))
    return terms
