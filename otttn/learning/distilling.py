"""Starts from models that are not networks. Each is copied into one by HOPCA, if it promises enough."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from otttn.bases import families
from otttn.learning.judging import Evidence
from otttn.learning.kernel import fit_kernel, oblique_count
from otttn.learning.quotients import fit_quotient
from otttn.learning.ridges import fit_ridge
from otttn.learning.starts import distinct_shapes, stationary_kernel, wide_coordinate
from otttn.learning.workbench import Refined, Workbench
from otttn.network.tree import Tree

_FINEST_COPY = 2e-10


def _standardising(bench: Workbench) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each input's centre and scale, and the best candidate's gradients at the runs in those units."""
    centre, scale = bench.columns.mean(axis=0), bench.columns.std(axis=0)
    varying = scale > 1e-15 * np.abs(centre)
    gradients = bench.best.function.gradient(bench.runs.x)[..., 0] * scale * varying
    return centre, np.where(varying, scale, np.inf), gradients


def quotient_start(bench: Workbench) -> Iterator[Refined]:
    runs, best, (centre, scale, gradients) = bench.runs, bench.best, _standardising(bench)
    importances = np.sqrt(np.mean(np.minimum(gradients**2, 100), axis=0)) + 0.1 * best.error
    z, probes, mean = (runs.x - centre) / scale, (bench.judge.probes.x - centre) / scale, float(runs.mean(bench.y))
    fit = fit_quotient(z, bench.y - mean, np.sqrt(runs.weights), importances, np.clip(best.error, 1e-3, 0.3))
    evidence = Evidence(fit.left_out, fit.variances(probes), fit.noise, fit.freedom)
    level = bench.judge.own_error(evidence)
    if level > 0.9 * best.error:
        return
    copies = []
    for shapes in distinct_shapes(bench, wide_coordinate, families.physical_coordinate):
        error = max(0.2 * evidence.scale, _FINEST_COPY)
        tensor = bench.distilled(lambda x: mean + fit((x - centre) / scale), shapes, best.function.tensor.tree, error)
        copies.append((bench.enter_copy("quotient", tensor, shapes, 0.0, evidence, mean + fit(probes)), tensor, shapes))
        if copies[-1][0].own < 3 * level + 10 * _FINEST_COPY:
            break
    if 0.05 * best.error < level < 0.7 * best.error:
        _, tensor, shapes = min(copies, key=lambda copy: copy[0].error)
        yield bench.refine("quotient", bench.compact(tensor, level, 0.3), shapes, 0.0, level**2, False)


def ridge_start(bench: Workbench) -> Iterator[Refined]:
    """Tried where the best candidate's gradients nearly keep to a few directions."""
    runs, best, dimension = bench.runs, bench.best, bench.law.dimension
    centre, scale, gradients = _standardising(bench)
    z, probes = (runs.x - centre) / scale, (bench.judge.probes.x - centre) / scale
    _, values, vt = np.linalg.svd(gradients, full_matrices=False)
    evidence, function, level = None, None, 1.5 * best.error
    for count in range(1, min(2, dimension - 1) + 1):
        if count * dimension > 0.8 * len(z) or np.linalg.norm(values[count:]) >= np.linalg.norm(values) * 4 * level:
            continue
        fit = fit_ridge(z, bench.y, np.sqrt(runs.weights), vt[:count].T, probes, max(min(best.error, level), 0.003))
        option = Evidence(fit.left_out, fit.variances, fit.noise, chosen=1, tuned=2 * count * dimension)
        if bench.judge.own_error(option) < level:
            evidence, function, level = option, fit.function, bench.judge.own_error(option)
    if evidence is None or function is None:
        return
    shapes = bench.shapes(wide_coordinate)
    tree = Tree.linear(np.argsort(np.linalg.norm(function.directions, axis=1)).tolist())
    tensor = bench.distilled(lambda x: function((x - centre) / scale), shapes, tree, 0.1 * evidence.scale)
    bench.enter_copy("ridge", tensor, shapes, 0.0, evidence, function(probes))
    if level > 0.3 * best.error:
        yield bench.refine("ridge", bench.affordable(tensor, 0.1 * level), shapes, 0.0, level**2, False)


def oblique_start(bench: Workbench) -> Iterator[Refined]:
    """A kernel that also measures distance along a few learned directions, first those of the best gradients."""
    runs, best, dimension = bench.runs, bench.best, bench.law.dimension
    count = oblique_count(len(runs), dimension)
    if count < 1 or best.error < 0.1 * min(each.error for each in bench.candidates if each.is_reference):
        return
    kernel, shapes = stationary_kernel(bench)
    fit = fit_kernel(kernel.with_directions(best.function.gradient(runs.x)[..., 0], count), runs, bench.judge.probes.x)
    evidence = Evidence(fit.left_out, fit.variances, fit.noise, tuned=fit.tuned + 2 * count * dimension)
    level = bench.judge.own_error(evidence)
    if level < 1.2 * best.error:
        tensor = bench.distilled(fit, shapes, best.function.tensor.tree, 0.2 * evidence.scale)
        bench.enter_copy("oblique kernel", tensor, shapes, 0.0, evidence, fit(bench.judge.probes.x))
        if level < 0.7 * best.error:
            yield bench.refine("oblique kernel", bench.compact(tensor, level, 0.3), shapes, 0.0, level**2, False)
