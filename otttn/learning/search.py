"""The default learner for one output: several starts, one refinement and one judge."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from otttn.bases import families
from otttn.learning import starts
from otttn.learning.combining import averaged
from otttn.learning.growth import modulated_terms, smoothed_residual
from otttn.learning.judging import Candidate, Evidence
from otttn.learning.kernel import fit_kernel
from otttn.learning.selection import rms
from otttn.learning.shapes import Change, better_shapes
from otttn.learning.workbench import Refined, Workbench
from otttn.network.algebra import added
from otttn.network.gauge import norm

_ROUNDS = 50
_PATIENCE = 7
_WORK = 1e11


@dataclass(eq=False)
class _Lineage:
    head: Refined
    stalls: int = 0
    slow_moves: float = 0
    shaped_at: float = np.inf
    modulated: bool = False

    @property
    def merit(self) -> float:
        return _merit(self.head.candidate)

    @property
    def priority(self) -> float:
        return self.merit * 1.4**self.stalls


def _merit(candidate: Candidate) -> float:
    """A fit that is good but for a run or two in the tails is still worth improving."""
    return min(candidate.error, float(np.sqrt(candidate.error * 3 * candidate.promise)), 30 * candidate.promise)


def _reshaped(bench: Workbench, head: Refined, changes: dict[int, Change]) -> Refined:
    fit, shapes = (
        head.fit,
        [changes[index].shape if index in changes else shape for index, shape in enumerate(head.shapes)],
    )
    x, maps = bench.runs.x, {}
    for index, (old, new) in enumerate(zip(bench.tables(head.shapes, x), bench.tables(shapes, x))):
        if index in changes:
            decay = 0.6 ** np.arange(new.shape[1]) * (np.arange(new.shape[1]) < changes[index].size)
            stacked = np.vstack([new * decay, np.sqrt(fit.noise) * np.eye(len(decay))])
            maps[index] = decay[:, None] * np.linalg.pinv(stacked)[:, : len(x)] @ old
    tensor = bench.pruned(fit.tensor.map_inputs(maps), 0.5 * np.sqrt(fit.noise / len(bench.runs)))
    return bench.refine("reshaped", tensor, shapes, fit.intercept, fit.noise, head.echelon, head.candidate)


def _grown(bench: Workbench, head: Refined, echelon: bool, modulated: bool) -> Refined:
    fit, level = head.fit, np.sqrt(head.fit.noise)
    base = bench.pruned(fit.tensor, level / np.sqrt(len(bench.runs)))
    features = bench.tables(head.shapes, bench.runs.x)
    if modulated:
        tensor = bench.pruned(added(base, *modulated_terms(fit, base, features)), 0.05 * level)
        tensor = bench.affordable(bench.lighter(tensor, level), 0.1 * level)
    else:
        correction = bench.network(smoothed_residual(fit, features, bench.rng), head.shapes, 0.05 * level, 6, base.tree)
        size = norm(correction) + 1e-300
        correction, size = correction.scaled(max(1, level / size)), max(size, level)
        tensor = bench.lighter(bench.pruned(added(base, correction), 0.03 * size), size)
        tensor = bench.affordable(tensor, size * bench.rng.choice([0.1, 0.2, 0.3]))
    noise = max(fit.noise, _merit(head.candidate) ** 2 / 2)
    return bench.refine(
        "modulated" if modulated else "grown", tensor, head.shapes, fit.intercept, noise, echelon, head.candidate
    )


def _advance(bench: Workbench, lineage: _Lineage) -> None:
    child, merit = None, lineage.merit
    if merit < 0.4 * lineage.shaped_at or (lineage.stalls == 1 and lineage.shaped_at != merit):
        lineage.shaped_at = merit
        changes = better_shapes(lineage.head.fit, bench.menus, lineage.head.shapes)
        # One bad change can spoil the good ones, so the most promising get a second try alone.
        for count in dict.fromkeys([len(changes), (len(changes) + 2) // 3]):
            if count and (child is None or _merit(child.candidate) > merit):
                child = _reshaped(bench, lineage.head, dict(list(changes.items())[:count]))
    reshaped = child is not None
    if child is None:
        other_gauge = bench.rng.random() < (0.5 if lineage.stalls else 0.25)
        child = _grown(bench, lineage.head, lineage.head.echelon != other_gauge, lineage.modulated)
        # A kind of growth keeps its turn for as long as it pays well.
        lineage.modulated ^= _merit(child.candidate) > 0.7 * merit
    lineage.slow_moves = 0 if _merit(child.candidate) < 0.5 * merit else lineage.slow_moves + 1 - 0.5 * reshaped
    lineage.stalls = 0 if _merit(child.candidate) < 0.85 * merit else lineage.stalls + 1
    if _merit(child.candidate) < 1.05 * merit:
        lineage.head = child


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
    inner = Workbench(logs, bench.law, bench.menus, bench.constraints, judge, bench.rng, lambda record: None)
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
    starts.enter_distilled(bench, "logarithm", tensor, shapes, exact, evidence)
    yield bench.refine("logarithm", bench.compact(tensor, level, 0.2), shapes, 0.0, level**2, False)


def _openings(bench: Workbench, logarithms: bool) -> Iterator[Refined]:
    """The kernels come before any refinement, since the judge holds later candidates against them."""
    polynomial = starts.sparse_pilot(bench)
    steps = [
        starts.kernel_starts(bench),
        starts.sparse_start(bench, *polynomial),
        starts.product_starts(bench),
        starts.ridge_start(bench),
    ]
    for step in [*steps, _logarithmic_start(bench)] if logarithms else steps:
        if not bench.is_done:
            yield from step


def _resumed(bench: Workbench, head: Refined) -> Refined:
    fit = head.fit
    noise = max(fit.noise, _merit(head.candidate) ** 2 / 4)
    return bench.refine("resumed", head.candidate.function.tensor, head.shapes, fit.intercept, noise, head.echelon)


def search(
    bench: Workbench, effort: float, earlier: Sequence[Refined] = (), fresh: bool = True, logarithms: bool = True
) -> tuple[Candidate, list[Refined]]:
    """The best candidate or average, and the heads of the best lineages, from which a later search may go on.

    Each round goes to the most promising lineage, and lineages that stall lose their turn. The
    limit is on arithmetic rather than time, so that results do not depend on the machine.
    """
    starts.constant_start(bench)
    lineages = [_Lineage(_resumed(bench, head), slow_moves=2) for head in earlier if not bench.is_done]
    if (fresh or not earlier) and not bench.is_done and len(bench.runs) > 3:
        lineages += map(_Lineage, _openings(bench, logarithms))
    idle = 0
    for _ in range(round(effort * _ROUNDS)):
        before = min(map(_merit, bench.candidates))
        if bench.is_done or idle >= max(effort * _PATIENCE, 2) or not lineages or bench.work > effort * _WORK:
            break
        # A lineage far behind keeps going while it gains fast: grown from little, it carries the least junk.
        racing = [each for each in lineages if each.slow_moves < 2 and each.merit < 0.5 and fresh]
        lineage = min(racing or lineages, key=lambda each: each.priority)
        if not racing and lineage.merit > 30 * before:
            break
        _advance(bench, lineage)
        idle = 0 if min(map(_merit, bench.candidates)) < 0.85 * before else idle + (not racing)
    lineages.sort(key=lambda each: each.merit)
    heads = [lineage.head for lineage in lineages[:2] if lineage.merit <= 2 * lineages[0].merit]
    return bench.best if bench.is_done else averaged(bench.candidates, bench.law.marginals, bench.judge), heads
