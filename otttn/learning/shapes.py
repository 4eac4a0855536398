"""The choice of each input's coordinate and knots, by the evidence of the linearised network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from otttn.bases import families
from otttn.bases.basis import Basis, polynomials
from otttn.bases.coordinate import IDENTITY, Coordinate
from otttn.bases.measure import Measure
from otttn.kernels.machine import ROOT
from otttn.learning.refinement import Fit, Model
from otttn.linear.products import row_kronecker

_MOST_KNOTS = 4
_LONG_SERIES = 22
_DECIDING_FUNCTIONS = 3
_KNOT_COST = 7.0
_CHANGE_COST = 1.5


@dataclass(frozen=True)
class Shape:
    """A knot is a position and the lowest order of the break there: 0 for a jump, 1 for a kink, or a cusp."""

    coordinate: Coordinate = IDENTITY
    knots: tuple[tuple[float, int], ...] = ()

    @property
    def cusps(self) -> list[float]:
        """Where a slope may be infinite."""
        roots = [warp.shift for warp in self.coordinate.warps if warp.kind == ROOT]
        return roots + [place for place, order in self.knots if order == families.CUSP]


class Menu:
    """The bases open to one input."""

    def __init__(self, measure: Measure, degree: int, imposed: Basis | None) -> None:
        self.measure, self.degree, self.imposed = measure, degree, imposed
        self._bases: dict[Shape, Basis] = {}

    @cached_property
    def coordinates(self) -> list[Coordinate]:
        return families.coordinates(self.measure)

    @property
    def is_fixed(self) -> bool:
        return self.imposed is not None or self.basis(Shape(families.natural_coordinate(self.measure))).size < 4

    def basis(self, shape: Shape) -> Basis:
        if self.imposed is not None:
            return self.imposed
        if shape not in self._bases:
            if shape.knots:
                degree = min(self.basis(Shape(shape.coordinate)).size - 1, 14)
                self._bases[shape] = families.kinked(self.measure, degree, shape.coordinate, shape.knots)
            else:
                self._bases[shape] = families.observable(
                    self.measure, polynomials(self.measure, self.degree, shape.coordinate)
                )
        return self._bases[shape]


class _Complement:
    """What is left of vectors once some standardised features have explained them as well as their prior allows."""

    def __init__(self, features: np.ndarray) -> None:
        features = features if len(features) else np.zeros((1, features.shape[1]))
        self._count = len(features)
        _, *self._reflectors, _ = lapack.dtpqrt(0, min(self._count, 32), np.eye(self._count, order="F"), features.T)

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        prior_side = np.zeros((self._count, columns.shape[1]), order="F")
        return lapack.dtpmqrt(0, *self._reflectors, prior_side, columns, trans="T")[1]


class _LeafProblem:
    """One leaf as a linear model, with every other coefficient integrated out."""

    def __init__(self, fit: Fit, index: int, tangent: np.ndarray, model: Model) -> None:
        tensor, tree = fit.tensor, fit.tensor.tree
        node = tree.above[index][0]
        down = model.network.downward(tree.dimension + node) / np.sqrt(fit.noise)
        # The leaf's few strongest functions decide; its others stay as they are, like the rest of the network.
        columns = np.argsort(-np.linalg.norm(down, axis=0))[:_DECIDING_FUNCTIONS]
        core, self.down = tensor.cores[node][:, columns], down[:, columns]
        own = tensor.with_flat(np.arange(len(fit.live))).cores[node][:, columns]
        others = ~np.isin(np.flatnonzero(fit.live), own) & (np.einsum("ij,ij->i", tangent, tangent) > 0.3)
        standard = fit.coefficients[fit.live] / np.sqrt(fit.variances)
        self.x = fit.data.runs.x[:, index]
        self.leaf = fit.data.bases[index].values(self.x) @ core
        targets = fit.residuals / np.sqrt(fit.noise) + standard[others] @ tangent[others]
        self._complement = _Complement(tangent[others])
        # The parent could absorb the leaf's present functions whole, so the new ones are tied to them on average.
        self._ties = np.linalg.qr(self.leaf)[0].T
        self._strengths = np.diag(np.sqrt(np.mean(self.down**2, axis=0)))
        explained = self._complement((targets + np.sum(self.leaf * self.down, axis=1))[:, None])
        self._targets = np.vstack([explained, (self._ties @ self.leaf @ self._strengths).reshape(-1, 1)])
        visible = np.abs(core) * np.linalg.norm(self.down, axis=0) > 1
        self.used = int(np.flatnonzero(visible.any(axis=1)).max(initial=0)) + 1
        self._scales = np.linalg.norm(core[1:], axis=0) + 1e-30

    def _design(self, values: np.ndarray) -> np.ndarray:
        rows = self._complement(row_kronecker(values, self.down))
        return np.vstack(
            [rows, ((self._ties @ values)[:, None, :, None] * self._strengths[:, None]).reshape(-1, rows.shape[1])]
        )

    def cost(self, basis: Basis) -> tuple[float, int]:
        """Minus the log evidence, under the best geometric prior and highest degree; and the functions used."""
        values = basis.values(self.x)[:, : self.used + 4]
        reduced = np.triu(lapack.dgeqrf(np.hstack([self._design(values), self._targets]))[0])
        size, rank = values.shape[1], self.down.shape[1]
        reduced = reduced[: size * rank + 1]
        best, width = (np.inf, 1), size * rank + 1
        unit = np.diag(np.arange(width) < width - 1).astype(float)
        for decay in (0.75, 0.4, 0.15, 0.04):
            prior = np.vstack([np.ones(rank), np.outer(decay ** np.arange(size - 1), self._scales)])
            triangle = lapack.dtpqrt(len(reduced), min(width, 8), unit, reduced * np.append(prior, 1.0))[0]
            squares = np.cumsum(triangle[::-1, -1] ** 2)[::-1][rank::rank]
            volumes = np.cumsum(np.log(np.abs(triangle.diagonal()[:-1])))[rank - 1 :: rank]
            costs = len(values) / 2 * np.log(squares) + volumes
            best = min(best, (float(costs.min()), int(costs.argmin()) + 1))
        return best

    def best_knot(self, basis: Basis, size: int, order: int) -> float | None:
        """The place where one more kink or jump, added to the first functions of a basis, explains the most."""
        span = np.linalg.qr(self._design(basis.values(self.x)[:, :size]))[0]
        rest = self._targets[:, 0] - span @ (self._targets[:, 0] @ span)
        points = np.unique(self.x)
        if len(points) < 12 or span.shape[1] > 0.8 * len(span):
            return None

        def gains(knots: np.ndarray) -> np.ndarray:
            shifts = self.x[:, None] - knots
            powers = (0.25, 0.5, 0.75) if order == families.CUSP else (1,)
            terms = np.abs(shifts)[..., None] ** powers if order else np.sign(shifts)
            design = self._design(terms.reshape(len(shifts), -1))
            design = (design - span @ (span.T @ design)).T.reshape(len(knots), -1, len(rest))
            design /= np.linalg.norm(design, axis=2, keepdims=True) + 1e-100
            grams, moments = design @ design.transpose(0, 2, 1) + 1e-9 * np.eye(design.shape[1]), design @ rest
            return np.sum(moments * np.linalg.solve(grams, moments[..., None])[..., 0], axis=1)

        margin = max(3, len(points) // 25)
        middles = ((points[1:] + points[:-1]) / 2)[margin:-margin]
        stride = -(-len(middles) // 24)
        best = int(np.argmax(gains(middles[::stride]))) * stride
        while stride > 1:
            near, stride = stride, -(-stride // 5)
            places = np.unique(np.clip(best + np.arange(-near, near + 1, stride), 0, len(middles) - 1))
            best = int(places[np.argmax(gains(middles[places]))])
        knot, width = float(middles[best]), float(np.ptp(points[best + margin - 2 : best + margin + 4])) / 3
        # A cusp's fit has a spike at every run, so a grid must first find the right gap between two.
        for _ in range(3 if order == families.CUSP else 0):
            grid = knot + width * np.linspace(-1.5, 1.5, 13)
            knot, width = float(grid[np.argmax(gains(grid))]), width / 4
        for _ in range(7 if order else 0):
            left, middle, right = gains(knot + width * np.array([-1.0, 0.0, 1.0]))
            bend = 2 * middle - left - right
            move = float(np.clip((right - left) / (2 * bend), -1, 1)) if bend > 0 else float(np.sign(right - left))
            knot, width = knot + move * width, width * max(0.6 * abs(move), 0.1)
        return float(np.clip(knot, points[margin], points[-margin]))


class Change(NamedTuple):
    """A leaf to be fitted afresh on the first `size` functions of a shape, and the log evidence that this gains."""

    shape: Shape
    size: int
    gain: float


def _best_change(problem: _LeafProblem, menu: Menu, shape: Shape, with_knots: bool) -> Change:
    sizes: dict[Shape, int] = {}

    def cost(option: Shape) -> float:
        value, sizes[option] = problem.cost(menu.basis(option))
        return value + _KNOT_COST * len(option.knots)

    costs = {shape: cost(shape) - _CHANGE_COST}
    plain = [Shape(coordinate) for coordinate in menu.coordinates]
    costs.update({option: cost(option) for option in plain if option != shape})
    smooth = min(costs, key=costs.__getitem__) if not shape.knots else shape

    def add_a_knot(kept: tuple[tuple[float, int], ...], orders: Sequence[int]) -> None:
        basis = menu.basis(replace(smooth, knots=kept))
        for order in orders:
            knot = problem.best_knot(basis, min(problem.used, 4 + 3 * len(kept)), order)
            # Two knots with no runs between them fit the runs exactly, wherever the true one lies.
            if knot is not None and all(np.sum((problem.x > knot) != (problem.x > own)) > 2 for own, _ in kept):
                for coordinate in dict.fromkeys([smooth.coordinate, IDENTITY]):
                    option = Shape(coordinate, tuple(sorted([*kept, (knot, order)])))
                    costs.setdefault(option, cost(option))

    wanted = with_knots or shape.knots or problem.used > 9
    if wanted and not menu.measure.is_discrete and max(sizes[shape], problem.used - 2) > 3:
        # Each knot may move, given the others, and one more may be added.
        subsets = [shape.knots[:k] + shape.knots[k + 1 :] for k in range(len(shape.knots) + 1)]
        for kept in subsets[: _MOST_KNOTS if len(shape.knots) == _MOST_KNOTS else None]:
            add_a_knot(kept, (1, 0))
            if min(costs, key=costs.__getitem__).knots:
                add_a_knot(kept, (families.CUSP,))
        best, knotted = min(costs, key=costs.__getitem__), [option for option in costs if option.knots]
        if knotted and not best.knots and sizes[best] > _LONG_SERIES:
            # A long series can beat one knot and still lose to two.
            add_a_knot(min(knotted, key=costs.__getitem__).knots, (1, 0, families.CUSP))
    best = min(costs, key=costs.__getitem__)
    # Degrees that only serve one another, to bend towards a few outlying runs, fall together or not at all.
    return Change(best, sizes[best], costs[shape] - costs[best] + max(problem.used - sizes[best] - 2, 0))


def better_shapes(fit: Fit, menus: Sequence[Menu], shapes: Sequence[Shape], with_knots: bool) -> dict[int, Change]:
    """The inputs that would gain from another shape, the most promising first.

    Without `with_knots`, new knots are sought only where the series is long.
    """
    tree, tangent = fit.tensor.tree, fit.tangent(fit.data)
    model = Model(fit.data, fit.tensor)
    model.network.move_to(fit.coefficients)
    chosen = {}
    for index, menu in enumerate(menus):
        node = tree.above[index][0]
        if menu.is_fixed or not tree.is_leaf(node):
            continue
        strength = np.linalg.norm(model.network.downward(tree.dimension + node), axis=0) / np.sqrt(fit.noise)
        if np.any(np.abs(fit.tensor.cores[node][2:]) * strength > 2):
            chosen[index] = _best_change(_LeafProblem(fit, index, tangent, model), menu, shapes[index], with_knots)
    return {
        index: change for index, change in sorted(chosen.items(), key=lambda item: -item[1].gain) if change.gain > 0
    }
