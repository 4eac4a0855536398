"""The default learner for one output: several starts, one refinement and one judge."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from otttn.bases import families
from otttn.learning import distilling, starts
from otttn.learning.combining import averaged, trimmed
from otttn.learning.judging import Candidate, Evidence
from otttn.learning.kernel import fit_kernel
from otttn.learning.lineage import Lineage
from otttn.learning.selection import ignore, rms
from otttn.learning.workbench import Refined, Workbench
from otttn.network.function import TensorFunction
from otttn.network.gauge import rounded

# The kernel starts are cubic in the runs.
MOST_OPENED = 3000
_ROUNDS = 50
_PATIENCE = 8
_WORK = 1e11


def _logarithmic_start(bench: Workbench) -> Iterator[Refined]:
    """Where a kernel predicts the output better through its logarithm, learn that and take the exponential."""
    sign, size = np.sign(bench.y[0]), np.abs(bench.y)
    references = [candidate for candidate in bench.candidates if candidate.is_reference]
    if np.any(sign * bench.y <= 0) or size.max() < 2 * size.min():
        return
    spread, roots = np.log(size).std(), np.sqrt(bench.runs.weights)
    logs = bench.runs.with_outputs(np.log(size) / spread)

    def residuals(left_out: np.ndarray) -> np.ndarray:
        return -bench.y * np.expm1(np.clip(-spread * left_out / roots, -30, 3)) * roots

    trial = fit_kernel(starts.stationary_kernel(bench)[0], logs, bench.judge.probes.x[:1])
    if rms(residuals(trial.left_out)) > 0.9 * min(rms(candidate.left_out) for candidate in references):
        return
    judge = bench.judge.with_validation(None)
    inner = Workbench(logs, bench.law, bench.menus, bench.constraints, judge, bench.rng, ignore)
    best, _ = search(inner, 0.3, logarithms=False)
    bench.work += inner.work
    highest = np.log(size.max()) + 4

    def function(x: np.ndarray) -> np.ndarray:
        return sign * np.exp(np.minimum(spread * best.function(x)[:, 0], highest))

    exact, left_out = function(bench.judge.probes.x), residuals(best.left_out)
    shapes = bench.shapes(families.physical_coordinate)
    inflation = best.error / rms(best.left_out)
    evidence = Evidence(left_out * inflation, (exact * spread * best.error) ** 2, 0.0, chosen=1)
    level = rms(left_out)
    tensor = bench.distilled(function, shapes, best.function.tensor.tree, 0.1 * evidence.scale)
    bench.enter_copy("logarithm", tensor, shapes, 0.0, evidence, exact)
    yield bench.refine("logarithm", bench.compact(tensor, level, 0.2), shapes, 0.0, level**2, False)


def _openings(bench: Workbench, logarithms: bool) -> Iterator[Refined]:
    """The kernels come before any refinement, since the judge holds later candidates against them."""
    polynomial = starts.sparse_pilot(bench)
    steps = [
        starts.kernel_starts(bench),
        starts.sparse_start(bench, *polynomial),
        starts.product_starts(bench),
        starts.additive_start(bench),
        distilling.quotient_start(bench),
        distilling.ridge_start(bench),
        distilling.oblique_start(bench),
    ]
    for step in [*steps, _logarithmic_start(bench)] if logarithms else steps:
        if not bench.is_done:
            yield from step


def _resumed(bench: Workbench, head: Refined) -> Refined:
    fit = head.fit
    noise = max(fit.noise, head.candidate.merit**2 / 4)
    return bench.refine("resumed", head.candidate.function.tensor, head.shapes, fit.intercept, noise, head.echelon)


def _tidied(bench: Workbench, candidate: Candidate) -> Candidate:
    """Without the ranks and degrees that matter far less than the fit's own uncertainty."""
    uncertainty = np.sqrt(max(candidate.own**2 - candidate.noise, 0.002 * candidate.noise))
    negligible = 0.15 * min(uncertainty, candidate.promise, candidate.error) + 1e-14
    tensor = trimmed(
        rounded(candidate.function.tensor, negligible), negligible / bench.law.dimension, bench.constraints.adapted
    )
    return replace(candidate, function=TensorFunction.of(tensor, candidate.function.bases, candidate.function.offset))


def search(
    bench: Workbench, effort: float, earlier: Sequence[Refined] = (), fresh: bool = True, logarithms: bool = True
) -> tuple[Candidate, list[Refined]]:
    """The best candidate or average, and the heads of the best lineages, from which a later search may go on.

    Each round goes to the most promising lineage, and lineages that stall lose their turn. The
    limit is on arithmetic rather than time, so that results do not depend on the machine.
    """
    if not bench.candidates:
        starts.constant_start(bench)
    lineages = [Lineage(_resumed(bench, head), slow_moves=2) for head in earlier if not bench.is_done]
    if (fresh or not earlier) and not bench.is_done and 3 < len(bench.runs) <= MOST_OPENED:
        lineages += map(Lineage, _openings(bench, logarithms))
    idle = 0
    for _ in range(round(effort * _ROUNDS)):
        before = bench.merit
        if bench.is_done or idle >= max(effort * _PATIENCE, 2) or not lineages or bench.work > effort * _WORK:
            break
        # A lineage far behind keeps going while it gains fast: grown from little, it carries the least junk.
        racing = [each for each in lineages if each.slow_moves < 2 and each.merit < min(0.5, 2000 * before) and fresh]
        lineage = min(racing or lineages, key=lambda each: each.priority)
        if not racing and lineage.merit > 30 * before:
            break
        lineage.advance(bench)
        idle = 0 if bench.merit < 0.85 * before else idle + (not racing)
    lineages.sort(key=lambda each: each.merit)
    heads = [lineage.head for lineage in lineages[:2] if lineage.merit <= 2 * lineages[0].merit]
    best = bench.best if bench.is_done else averaged(bench.candidates, bench.law.marginals, bench.judge)
    return _tidied(bench, best), heads
