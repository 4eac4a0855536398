"""Cheap first models. None wins everywhere, so each enters as a candidate and, refined, starts a lineage."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from otttn.bases import families
from otttn.bases.coordinate import IDENTITY, Coordinate
from otttn.bases.measure import Measure
from otttn.inference.data import Observations
from otttn.learning.alternating.sweeps import Sweeper
from otttn.learning.judging import Evidence
from otttn.learning.kernel import KernelFit, SpectralKernel, StationaryKernel, fit_kernel
from otttn.learning.screening import fit_screened
from otttn.learning.selection import rms
from otttn.learning.shapes import Shape
from otttn.learning.sparse import cross_validated_error, fit_sparse
from otttn.learning.workbench import Refined, Workbench
from otttn.linear.least_squares import solve_ridge
from otttn.network.algebra import added
from otttn.network.canonical import Canonical
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

_SPARSE_SIZE = 17
_FEWEST_SCREENED = 700
_MOST_STEPWISE = 1500
_COUPLINGS = np.outer([-1, 1], 2.0 ** np.arange(-5, 1, 0.5)).ravel()
_HIGHEST_KERNEL_RANK = 40


def _plain(measure: Measure) -> Coordinate:
    return IDENTITY


def wide_coordinate(measure: Measure) -> Coordinate:
    """Bounded, but nearly linear wherever runs are likely."""
    natural = families.natural_coordinate(measure)
    return families.saturating(measure, natural, 6.0) if families.reach(measure, natural) > 3 else natural


def distinct_shapes(bench: Workbench, *coordinates: Callable[[Measure], Coordinate]) -> list[list[Shape]]:
    return list(map(list, dict.fromkeys(tuple(bench.shapes(coordinate)) for coordinate in coordinates)))


def constant_start(bench: Workbench) -> None:
    shapes, count, mean = bench.shapes(_plain), len(bench.runs), float(bench.runs.mean(bench.y))
    tree = bench.constraints.tree or Tree.balanced(range(bench.law.dimension))
    residuals = (bench.y - mean) * np.sqrt(bench.runs.weights)
    noise = residuals @ residuals / (count - 1)
    evidence = Evidence(residuals * count / (count - 1), np.full(len(bench.judge.probes), noise / count), noise)
    zero = Tensor.constant(tree, [basis.size for basis in bench.bases(shapes)], np.zeros(1))
    bench.enter("constant", zero, shapes, mean, evidence)


def sparse_pilot(bench: Workbench) -> tuple[Tensor, float]:
    """Enters the sparse polynomial; returns a start for refinement made of it, and its residual's size."""
    shapes, runs = bench.shapes(_plain), bench.runs
    features = bench.tables(shapes, runs.x, _SPARSE_SIZE)
    most = int(np.clip(len(runs) // 3, 150, 400))
    screened = len(runs) >= _FEWEST_SCREENED
    fit = fit_screened(features, bench.y, runs.weights) if screened else None
    if fit is None or (len(runs) <= _MOST_STEPWISE and rms(fit.left_out) > 1e-11):
        stepwise = fit_sparse(features, bench.y, runs.weights, most)
        screened = fit is not None and rms(fit.left_out) < rms(stepwise.left_out)
        fit = fit if fit and screened else stepwise
    count, level = len(fit.terms.weights), rms(fit.left_out)
    noise = level**2 * (1 - count / len(runs))
    exact = level < 1e-11 + 3 * runs.floor
    if exact or screened:
        # Each term was the best of hundreds, which costs as much as fitting several.
        checked = level * (1 + 6 * count / len(runs))
    else:
        checked = cross_validated_error(features, bench.y, runs.weights, most)
    probes = bench.tables(shapes, bench.judge.probes.x, _SPARSE_SIZE)
    evidence = Evidence(fit.left_out, noise * fit.variances(probes), noise, count, checked=checked)
    level = np.sqrt(level * max(level, checked)) + 1e-13
    tensor = bench.network(fit.terms, shapes, 0.1 * level, 30)
    if exact:
        tensor = bench.lighter(tensor, level)
    bench.enter_copy("sparse", tensor, shapes, 0.0, evidence, fit.terms.values(probes))
    return tensor if bench.is_done else bench.compact(tensor, bench.resolved(level, count), 0.2), level


def sparse_start(bench: Workbench, tensor: Tensor, level: float) -> Iterator[Refined]:
    yield bench.refine("sparse", tensor, bench.shapes(_plain), 0.0, level**2, True)


def _kernel_evidence(fit: KernelFit) -> Evidence:
    return Evidence(fit.left_out, fit.variances, fit.noise, tuned=fit.tuned)


def _entered_kernel(bench: Workbench, origin: str, fit: KernelFit, shapes: Sequence[Shape]) -> Tensor:
    evidence = _kernel_evidence(fit)
    error = np.sqrt(max(bench.judge.own_error(evidence) ** 2 - fit.noise, 0.02 * fit.noise))
    tensor = bench.network(fit.terms(), shapes, 0.1 * min(error, rms(fit.left_out)), _HIGHEST_KERNEL_RANK)
    candidate = bench.enter_copy(origin, tensor, shapes, fit.mean, evidence, fit(bench.judge.probes.x))
    return added(
        candidate.function.tensor, Tensor.constant(tensor.tree, candidate.function.tensor.sizes, np.array([fit.mean]))
    )


def stationary_kernel(bench: Workbench) -> tuple[StationaryKernel, list[Shape]]:
    shapes = bench.shapes(wide_coordinate)
    return StationaryKernel(bench.law.marginals, bench.bases(shapes)), shapes


def kernel_starts(bench: Workbench) -> Iterator[Refined]:
    fits = []
    kernel, shapes = stationary_kernel(bench)
    fits.append(("stationary kernel", fit_kernel(kernel, bench.runs, bench.judge.probes.x), shapes))
    start = None
    for option in distinct_shapes(bench, families.bounded_coordinate, families.natural_coordinate):
        fit = fit_kernel(SpectralKernel(bench.bases(option)), bench.runs, bench.judge.probes.x, start)
        fits.append(("spectral kernel", fit, option))
        start = fit.parameters
    fits.sort(key=lambda each: bench.judge.own_error(_kernel_evidence(each[1])))
    errors = [bench.judge.own_error(_kernel_evidence(fit)) for _, fit, _ in fits]
    tensors = [_entered_kernel(bench, *each) for each, error in zip(fits, errors) if error <= 2 * errors[0]]
    if tensors:
        level = min(errors[0], 2 * rms(fits[0][1].left_out))
        uncertainty = np.sqrt(bench.judge.mean(fits[0][1].variances))
        tensor = bench.compact(tensors[0], min(level, 2 * uncertainty + 0.1 * level), 0.5)
        yield bench.refine("kernel", tensor, fits[0][2], 0.0, level**2, False)


def _rank_one(bench: Workbench, shapes: Sequence[Shape]) -> tuple[Tensor, float]:
    """From a regression of the logarithm if the output keeps its sign, since sweeps can stall on strong products."""
    data = Observations(bench.runs, [basis.truncated(3) for basis in bench.bases(shapes)])
    tensor = Tensor.constant(bench.best.function.tensor.tree, data.sizes, np.ones(1))
    if np.all(bench.y * bench.y[0] > 0):
        logs, physical = np.log(np.abs(bench.y)), bench.shapes(families.physical_coordinate)
        design = np.hstack([table[:, 1:] for table in bench.tables(physical, bench.runs.x, 3)])
        centred = design - design.mean(axis=0)
        slopes = np.linalg.solve(centred.T @ centred + np.eye(design.shape[1]), centred.T @ logs)
        factors, first = [], 0
        for own, table in zip(bench.tables(physical, bench.columns, 3), bench.tables(shapes, bench.columns, 3)):
            factor = np.exp(np.clip(own[:, 1:] @ slopes[first : first + own.shape[1] - 1], -30, 30))
            factors.append(np.linalg.lstsq(table, factor, rcond=None)[0])
            first += own.shape[1] - 1
        tensor = Tensor.rank_one(tensor.tree, factors, np.sign(bench.y[:1]) * np.exp(np.mean(logs - design @ slopes)))
        if sum(data.sizes) > len(bench.runs):
            return tensor, rms(data.residuals(tensor))
    tensor = Sweeper(data, "ridge").fit(tensor, 8)
    return tensor, rms(data.residuals(tensor))


def product_starts(bench: Workbench) -> Iterator[Refined]:
    fits = []
    for shapes in distinct_shapes(bench, families.physical_coordinate, families.untransformed_coordinate):
        tensor, level = _rank_one(bench, shapes)
        fits.append(bench.refine("product", tensor, shapes, 0.0, min(2 * level, 1.0) ** 2, False))
    yield min(fits, key=lambda each: each.candidate.promise)


def additive_start(bench: Workbench) -> Iterator[Refined]:
    """A sum of one function per input: every interaction that its lineage holds will have had to earn its place."""
    shapes, roots = bench.shapes(wide_coordinate), np.sqrt(bench.runs.weights)
    tables = bench.tables(shapes, bench.runs.x, 6)
    terms = [(0, 0), *((index, k) for index, table in enumerate(tables) for k in range(1, table.shape[1]))]
    prior = np.array([0.5**k for _, k in terms])
    design = np.column_stack([tables[index][:, k] for index, k in terms]) * prior * roots[:, None]
    mean = float(bench.runs.mean(bench.y))
    weights = solve_ridge(design, (bench.y - mean) * roots)
    level = rms((bench.y - mean) * roots - design @ weights) + 0.01
    factors = [np.eye(table.shape[1])[:, [k * (i == index) for i, k in terms]] for index, table in enumerate(tables)]
    polynomial = Canonical(weights * prior + mean * np.eye(1, len(terms))[0], factors)
    tensor = bench.network(polynomial, shapes, 1e-8, 2, bench.best.function.tensor.tree)
    yield bench.refine("additive", tensor, shapes, 0.0, level**2, True)
    # If the effects g multiply, the function is a constant plus the product of the 1 + k g, for some k.
    effects = [
        factor @ (weights * prior * [i == index and k > 0 for i, k in terms]) for index, factor in enumerate(factors)
    ]
    values = np.array([table @ effect for table, effect in zip(tables, effects)])
    centre = polynomial.weights[0]
    misfits = {k: rms((bench.y - centre - (np.prod(1 + k * values, axis=0) - 1) / k) * roots) for k in _COUPLINGS}
    coupling = min(misfits, key=misfits.__getitem__)
    if misfits[coupling] < level - 0.01 and not bench.is_done:
        product = [np.eye(1, len(effect))[0] + coupling * effect for effect in effects]
        tensor = Tensor.rank_one(tensor.tree, product, np.array([1 / coupling]))
        yield bench.refine("shifted product", tensor, shapes, centre - 1 / coupling, level**2, False)
