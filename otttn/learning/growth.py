"""Guesses at what a fitted network still lacks, as sums of products that can be added to it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas

from otttn.learning.kernel import product_kernel
from otttn.learning.refinement import Fit
from otttn.linear.factorisations import cholesky, solve_factored, svd
from otttn.network.canonical import Canonical
from otttn.network.gauge import orthogonalised, singular_gauge
from otttn.network.tensor import Tensor, unfold

_LARGEST_FEATURE = 1e3
_SHORTLIST = 300


def input_spectra(tensor: Tensor) -> list[np.ndarray]:
    """For each input, its singular functions as columns, each times its singular value."""
    tensor, spectra = singular_gauge(orthogonalised(tensor))
    factors = []
    for node, axis in map(tensor.tree.above.__getitem__, tensor.inputs):
        u, values, _ = svd(unfold(tensor.cores[node] * spectra[node], axis).T)
        factors.append(u * values)
    return factors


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
    tangent, count = fit.tangent(fit.data), fit.data.count
    norms = np.linalg.norm(tangent, axis=1) + 1e-100
    weak = norms < _LARGEST_FEATURE
    standard = fit.coefficients[fit.live] / np.sqrt(fit.variances)
    targets = fit.residuals / np.sqrt(fit.noise) + standard[weak] @ tangent[weak]
    covariance = blas.dsyrk(1.0, (tangent * np.minimum(1, _LARGEST_FEATURE / norms)[:, None]).T, lower=1)
    covariance[np.diag_indices(count)] += 0.3
    roots = fit.data.seed[:, 0]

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
    explained = fit.ridge.prediction_variances(fit.tangent(fit.data) @ (terms[rows] * factors[columns]).T)
    fresh = np.maximum(squares[rows, columns] - explained, 0.02 * squares[rows, columns])
    scores = moments[rows, columns] ** 2 / fresh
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
            chosen[index] = term.scaled(moments[rows[place], columns[place]] / fresh[place])
    return list(chosen.values())
