"""The default learner for one output: several starts, one refinement and one judge."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from otttn.bases import families
from otttn.bases.basis import Basis
from otttn.bases.coordinate import IDENTITY, Coordinate
from otttn.bases.law import InputLaw
from otttn.bases.measure import Measure
from otttn.hopca.algorithm import Hopca, HopcaOptions
from otttn.learning.candidates import Candidate, averaged, trimmed
from otttn.learning.growth import smoothed_residual
from otttn.learning.kernel import KernelFit, fit_kernel
from otttn.learning.observations import Observations, Runs
from otttn.learning.refinement import Fit, refined
from otttn.learning.ridges import fit_ridge
from otttn.learning.selection import Record, Report, rms
from otttn.learning.shapes import Menu, Shape, better_shapes
from otttn.learning.sparse import cross_validated_error, fit_sparse
from otttn.learning.sweeps import Sweeper
from otttn.network.algebra import added
from otttn.network.canonical import Canonical
from otttn.network.constraints import Constraints
from otttn.network.function import TensorFunction
from otttn.network.gauge import norm, rounded, truncated
from otttn.network.rearranging import with_lighter_tree
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree
import os
DEBUG = os.environ.get("DEBUG")
import time

_PROBES = 1500
_TUNING = 400
_ROUNDS = 30
_ENOUGH = 2e-10


@dataclass(eq=False)
class _Lineage:
    origin: str
    fit: Fit
    shapes: list[Shape]
    error: float
    echelon: bool
    stalls: int = 0
    moves: int = 0
    shaped_at: float = np.inf


class Search:
    def __init__(self, runs: Runs, law: InputLaw, constraints: Constraints, rng: np.random.Generator, report: Report) -> None:
        self.runs, self.law, self.constraints, self.rng, self.report = runs, law, constraints, rng, report
        self.y, self.roots = runs.y[:, 0], np.sqrt(runs.weights)
        degree = int(np.clip(len(runs) // 2, 1, 40 if law.dimension <= 3 else 24))
        self.menus = [Menu(measure, degree, imposed) for measure, imposed in zip(law.marginals, constraints.bases)]
        self.probes = Runs(law.draw(_PROBES), np.zeros((_PROBES, 1)), np.ones(_PROBES))
        self.spread = law.stratified(300, rng)
        self.candidates: list[Candidate] = []
        self.lineages: list[_Lineage] = []
        self.most = constraints.maximum_rank or 1000
        self.t0 = time.process_time()

    def shapes(self, coordinate: Callable[[Measure], Coordinate]) -> list[Shape]:
        return [Shape() if menu.imposed else Shape(coordinate(menu.measure)) for menu in self.menus]

    def bases(self, shapes: Sequence[Shape]) -> list[Basis]:
        return [menu.basis(shape) for menu, shape in zip(self.menus, shapes)]

    def tables(self, shapes: Sequence[Shape], x: np.ndarray, size: int | None = None) -> list[np.ndarray]:
        return [np.ascontiguousarray(basis.values(column)[:, :size]) for basis, column in zip(self.bases(shapes), x.T)]

    @property
    def best(self) -> Candidate:
        return min(self.candidates, key=lambda candidate: candidate.error)

    def estimate(self, left_out: np.ndarray, variances: np.ndarray, noise: float) -> float:
        return float(np.sqrt((np.mean(left_out**2) + noise + np.mean(variances)) / 2))

    def enter(self, origin: str, tensor: Tensor, shapes, intercept, left_out, variances, noise, factor=1.0, dof=0.) -> Candidate:
        error = self.estimate(left_out, variances, noise) * factor
        tensor = trimmed(tensor, 0.003 * error / len(self.runs) ** 0.5, [menu.imposed is not None for menu in self.menus])
        function = TensorFunction.of(tensor, self.bases(shapes), intercept)
        candidate = Candidate(origin, function, left_out, error, noise, rms(self.runs.errors(function)), (origin, rms(left_out), noise**.5, np.mean(variances)**.5, dof))
        self.candidates.append(candidate)
        self.report(Record(origin, tensor.storage, candidate.training_error, error, len(self.runs)))
        if DEBUG:
            print(f"{time.process_time()-self.t0:5.2f} {origin:22} true {TRUE(function):.1e} est {error:.1e} loo {rms(left_out):.1e} noise {noise**.5:.1e} var {np.mean(variances)**.5:.1e} dof {dof:.0f} S {tensor.storage} r {''.join(str(min(r,9)) for r in tensor.ranks[:30])} p {tensor.sizes[:12]}")
        return candidate

    def pruned(self, tensor: Tensor, cut: float, most: int = 1000) -> Tensor:
        return truncated(tensor, lambda _, values: int(np.clip(np.sum(values > cut), 1, min(most, self.most))))

    def affordable(self, tensor: Tensor, cut: float) -> Tensor:
        limit = min(max(1.5 * len(self.runs), 250) + 10 * self.law.dimension, 1500)
        while True:
            tensor = self.pruned(tensor, cut)
            inner = sum(core.size - core.shape[-1] ** 2 for n, core in enumerate(tensor.cores) if not tensor.tree.is_leaf(n))
            if inner <= limit or max(tensor.ranks) == 1:
                return tensor
            cut *= 1.5

    def lighter(self, tensor: Tensor, level: float) -> Tensor:
        if not self.constraints.adapt_tree:
            return tensor
        def width(values: np.ndarray) -> float:
            return 1 + float(np.sum(1 / (1 + (0.3 * level / (values[1:] + 1e-100)) ** 1.5)))
        return with_lighter_tree(tensor, 0.03 * level, self.rng, width, 600)

    def refine(self, origin: str, tensor: Tensor, shapes, intercept: float, noise: float, echelon: bool) -> _Lineage:
        data = Observations(self.runs, self.bases(shapes))
        fit = refined(data, tensor, intercept, noise, echelon)
        variances = fit.prediction_variances(Observations(self.probes, data.bases))
        tensor = self.pruned(fit.tensor, 0.1 * np.sqrt(fit.noise / len(self.runs)))
        factor = (1 - fit.freedom / (len(self.runs) + 1)) ** -0.3
        candidate = self.enter(origin + "/" + "se"[echelon], tensor, shapes, fit.intercept, fit.left_out, variances, fit.noise, factor, fit.freedom)
        return _Lineage(origin.split()[0], fit, list(shapes), candidate.error, echelon)

    def network(self, terms: Canonical, shapes, level: float, error: float, most: int, tree: Tree | None = None) -> Tensor:
        probes = self.tables(shapes, self.spread)
        tree = tree or self.constraints.fixed_tree or terms.tree(probes, level)
        return terms.tensor(tree, probes, error / np.sqrt(len(tree)), min(most, self.most))

    def kernel_start(self) -> None:
        mean = float(self.runs.mean(self.y))
        fits = []
        options = [self.shapes(families.bounded_coordinate), self.shapes(families.natural_coordinate)]
        for shapes in options[: 1 + (options[0] != options[1])]:
            fit = fit_kernel(self.tables(shapes, self.runs.x), self.y - mean, self.runs.weights, self.tables(shapes, self.probes.x), _TUNING, fits[0][1].parameters if fits else None)
            fits.append((self.estimate(fit.left_out * self.roots, fit.variances, fit.noise), fit, shapes))
        level, fit, shapes = min(fits, key=lambda each: each[0])
        tensor = self.network(fit.terms, shapes, 0.3 * level, 0.1 * level, 40)
        self.enter("kernel", tensor, shapes, mean, fit.left_out * self.roots, fit.variances, fit.noise)
        tensor = added(tensor, Tensor.constant(tensor.tree, tensor.sizes, np.array([mean])))
        tensor = self.affordable(self.lighter(self.affordable(tensor, 0.1 * level), level), 0.2 * level)
        self.lineages.append(self.refine("kernel", tensor, shapes, 0.0, level**2, False))

    def sparse_start(self) -> None:
        shapes = self.shapes(lambda measure: IDENTITY)
        features = self.tables(shapes, self.runs.x, 17)
        fit = fit_sparse(features, self.y, self.runs.weights, 150)
        count, level = len(fit.terms.weights), rms(fit.left_out)
        noise = level**2 * (1 - count / len(self.runs))
        variances = noise * fit.variances(self.tables(shapes, self.probes.x, 17))
        factor = 1.0
        if level > 1e-11:
            factor = max(cross_validated_error(features, self.y, self.runs.weights, 150) / level, np.exp(2 * count / len(self.runs)))
        tensor = self.network(fit.terms, shapes, 0.3 * level * factor + 1e-12, 0.03 * level * factor + 1e-14, 30)
        self.enter("sparse", tensor, shapes, 0.0, fit.left_out, variances, noise, factor, count)
        level *= factor**0.5
        if level < 10 * self.best.error:
            tensor = self.affordable(self.lighter(tensor, level + 1e-12), 0.1 * level + 1e-13)
            self.lineages.append(self.refine("sparse", tensor, shapes, 0.0, level**2, True))

    def product_start(self) -> None:
        shapes = self.shapes(families.physical_coordinate)
        bases = [basis.truncated(3) for basis in self.bases(shapes)]
        tree = self.best.function.tensor.tree
        data = Observations(self.runs, bases)
        tensor = Tensor.constant(tree, data.sizes, np.ones(1))
        if np.all(self.y > 0) or np.all(self.y < 0):
            logs = np.log(np.abs(self.y))
            tables = self.tables(shapes, self.runs.x, 3)
            design = np.hstack([table[:, 1:] for table in tables])
            design = design - design.mean(axis=0)
            slopes = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ (logs - logs.mean()))
            factors = []
            for table, part in zip(self.tables(shapes, self.spread, 5), np.split(slopes, np.cumsum([t.shape[1] - 1 for t in tables]))):
                factors.append(np.linalg.lstsq(table, np.exp(table[:, 1:3] @ part), rcond=None)[0])
            tensor = Tensor.rank_one(tree, factors, np.sign(self.y[:1]) * np.exp(logs.mean()))
            data = Observations(self.runs, [basis.truncated(5) for basis in self.bases(shapes)])
        else:
            tensor = Sweeper(data, "ridge").fit(tensor, 8)
        level = rms(data.residuals(tensor))
        self.lineages.append(self.refine("product", tensor, shapes, 0.0, min(level, 1.0) ** 2, False))

    def ridge_start(self) -> None:
        centre, scale = self.probes.x.mean(axis=0), self.probes.x.std(axis=0) + 1e-300
        z, probes = (self.runs.x - centre) / scale, (self.probes.x - centre) / scale
        best = self.best
        gradients = best.function.gradient(self.runs.x)[..., 0] * scale
        _, values, vt = np.linalg.svd(gradients, full_matrices=False)
        fits = []
        for count in range(1, min(3, self.law.dimension - 1) + 1):
            if count * self.law.dimension > 0.8 * len(z) or np.linalg.norm(values[count:]) > np.linalg.norm(values) * (0.02 + 4 * best.error):
                continue
            fit = fit_ridge(z, self.y, self.roots, vt[:count].T, probes, max(best.error, 0.01))
            fits.append((self.estimate(fit.left_out, fit.variances, fit.noise), fit))
            if DEBUG: print('   ridge', count, fits[-1][0], time.process_time()-self.t0)
        if not fits:
            return
        level, fit = min(fits, key=lambda each: each[0])
        if level > 1.2 * best.error:
            return
        shapes = self.shapes(lambda measure: IDENTITY if families.reach(measure, IDENTITY) < 3 else families.saturating(measure, IDENTITY, 6.0))
        tree = self.constraints.fixed_tree or Tree.linear(np.argsort(np.linalg.norm(fit.function.directions, axis=1)).tolist())
        constraints = Constraints(self.bases(shapes), 0.2 * level, tree, False, None, min(self.most, 30))
        function = Hopca(lambda x: fit.function((x - centre) / scale)[:, None], self.law, constraints, HopcaOptions(3.0), self.rng).run()
        gap = rms(function(self.probes.x)[:, 0] - fit.function(probes))
        self.enter("ridge", function.tensor.scaled(function.scale), shapes, 0.0, fit.left_out, fit.variances + 2 * gap**2, fit.noise)

    def reshaped(self, lineage: _Lineage) -> _Lineage | None:
        fit = lineage.fit
        lineage.shaped_at = lineage.error
        shapes = better_shapes(fit, self.menus, lineage.shapes)
        if shapes == lineage.shapes:
            return None
        x, maps = np.vstack([self.runs.x, self.spread[:30]]), {}
        for index, (old, new) in enumerate(zip(self.tables(lineage.shapes, x), self.tables(shapes, x))):
            if shapes[index] != lineage.shapes[index]:
                decay = 0.6 ** np.arange(new.shape[1])
                stacked = np.vstack([new * decay, np.sqrt(fit.noise) * np.eye(len(decay))])
                maps[index] = decay[:, None] * np.linalg.pinv(stacked)[:, : len(x)] @ old
        if DEBUG: print('   ', [(i, [w.kind for w in shapes[i].coordinate.warps], shapes[i].knots) for i in maps])
        tensor = self.pruned(fit.tensor.map_inputs(maps), 0.5 * np.sqrt(fit.noise / len(self.runs)))
        return self.refine(lineage.origin + " reshaped", tensor, shapes, fit.intercept, fit.noise, lineage.echelon)

    def grown(self, lineage: _Lineage) -> _Lineage:
        fit, shapes = lineage.fit, lineage.shapes
        level = np.sqrt(fit.noise)
        base = self.pruned(fit.tensor, 1.0 * level / len(self.runs) ** 0.5)
        features = self.tables(shapes, self.runs.x)
        terms, gain = smoothed_residual(fit, features, self.rng)
        correction = self.network(terms, shapes, level, 0.05 * level, 6, base.tree)
        size = norm(correction)
        correction = self.pruned(correction.scaled(max(1, level / (size + 1e-300))), 0.0, 6)
        size = max(size, level)
        tensor = self.lighter(self.pruned(added(base, correction), 0.03 * size), size)
        tensor = self.affordable(tensor, size * self.rng.choice([0.1, 0.2, 0.3]))
        echelon = lineage.echelon != (lineage.stalls % 2 == 1 or (lineage.moves == 1))
        return self.refine(f"{lineage.origin} grown {gain:.0f}", tensor, shapes, fit.intercept, max(fit.noise, lineage.error**2 / 2), echelon)

    def run(self) -> Candidate:
        mean, count = float(self.runs.mean(self.y)), len(self.runs)
        shapes = self.shapes(lambda measure: IDENTITY)
        tree = self.constraints.tree or Tree.balanced(range(self.law.dimension))
        residuals = (self.y - mean) * self.roots
        zero = Tensor.constant(tree, [basis.size for basis in self.bases(shapes)], np.zeros(1))
        noise = residuals @ residuals / (count - 1)
        self.enter("constant", zero, shapes, mean, residuals * count / (count - 1), np.array([noise / count]), noise)
        goal = max(_ENOUGH, self.constraints.tolerance or 0.0, 3 * self.runs.rounding)
        for start in (self.sparse_start, self.kernel_start, self.product_start, self.ridge_start):
            if self.best.error > goal:
                start()
        idle = 0
        for _ in range(_ROUNDS):
            before = self.best.error
            if before <= goal or idle >= 8:
                break
            place = min(range(len(self.lineages)), key=lambda k: self.lineages[k].error * 1.8 ** self.lineages[k].stalls * (0.25 if self.lineages[k].moves < 2 else 1))
            lineage = self.lineages[place]
            if lineage.error > 30 * before:
                break
            lineage.moves += 1
            child = self.reshaped(lineage) if lineage.error < 0.4 * lineage.shaped_at or (lineage.stalls == 1 and lineage.shaped_at != lineage.error) else None
            child = child or self.grown(lineage)
            lineage.stalls = 0 if child.error < 0.85 * lineage.error else lineage.stalls + 1
            if child.error < 1.03 * lineage.error:
                self.lineages[place] = replace(child, stalls=lineage.stalls, moves=lineage.moves, shaped_at=lineage.shaped_at)
            idle = 0 if self.best.error < 0.85 * before else idle + 1
        return averaged(self.candidates, self.law.marginals, self.probes.x, self.best.error > goal)
