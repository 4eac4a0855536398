"""Quantiles and probabilities of the model's outputs, with what the metamodel and the sampling leave unknown."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from otttn.analysis.rare import Population, subset_simulation
from otttn.api.laws.scores import NormalScores
from otttn.api.study import Study
from otttn.inference import tuning
from otttn.inference.kinship import spaced
from otttn.linear.factorisations import one_blas_thread
from otttn.linear.precision import TINY

# Points on each level of the simulation, unless its values, its arithmetic or a costly copula would exceed these.
_SIZES = (10_000, 300_000)
_MOST_VALUES = 6_000_000
_MOST_WORK = 2e10
_LEADING_OUTPUTS = 32
_DRAWS = 200
_DRAWN_POINTS = 3000


@dataclass(frozen=True, eq=False)
class _Curve:
    """Weighted values in rising order."""

    order: np.ndarray
    values: np.ndarray
    levels: np.ndarray

    @staticmethod
    def of(values: np.ndarray, weights: np.ndarray) -> _Curve:
        order = np.argsort(values)
        return _Curve(order, values[order], np.cumsum(weights[order]))

    def quantile(self, level: float) -> float:
        return float(self.values[min(int(np.searchsorted(self.levels, level)), len(self.values) - 1)])

    def level(self, value: float, is_strict: bool) -> float:
        place = np.searchsorted(self.values, value, "left" if is_strict else "right")
        return float(min(self.levels[place - 1], 1)) if place else 0.0


class Tails:
    """Each output is in the posterior's units, and turned by its sign so that the tail of interest is the lower.

    The tails are those of probability `mass`, or else past the `thresholds`. One population serves all outputs.
    """

    def __init__(
        self, study: Study, mass: float = 0.0, sign: float = 1.0, thresholds: np.ndarray | None = None
    ) -> None:
        self._study, self._posterior, self._mass = study, study.posterior.widened(), mass
        self._scores, self._rng = NormalScores(study.distribution), np.random.default_rng(0)
        count, pilot = len(study.errors), self._scores.points(self._scores.draw(tuning.SMALL_MATRIX, self._rng))
        values = study.function(pilot)
        self._centres = np.median(values, axis=0)
        self._signs = np.full(count, sign) if thresholds is None else np.where(thresholds >= self._centres, -1.0, 1.0)
        self._bounds = None if thresholds is None else self._turned(thresholds, slice(None))
        self._spreads = np.sqrt(np.mean(self._turned(values, slice(None)) ** 2, axis=0) + self._posterior.noise)
        varying = np.flatnonzero(self._spreads)
        self._leading = varying[spaced(len(varying), _LEADING_OUTPUTS)] if len(varying) else np.zeros(1, dtype=int)

    def _turned(self, values: np.ndarray, outputs: slice | np.ndarray) -> np.ndarray:
        return (values - self._centres[outputs]) / self._posterior.scale[outputs] * self._signs[outputs]

    @cached_property
    def _population(self) -> tuple[Population, np.ndarray]:
        """With its points. The last of its normal variables is the noise's."""
        leading, scores = self._leading, self._scores
        posterior, spreads = self._posterior.marginal(leading.tolist()), self._spreads[leading] + TINY
        size = min(_MOST_VALUES / max(scores.dimension, len(leading)), _MOST_WORK / posterior.mean.tensor.storage)
        size = int(np.clip(size * scores.is_normal / max(len(self._centres) / tuning.SMALL_MATRIX, 1), *_SIZES))

        def lowest(normals: np.ndarray) -> np.ndarray:
            runs = self._turned(posterior.mean(scores.from_independent(normals[:, :-1])), leading)
            return np.min((runs + np.sqrt(posterior.noise) * normals[:, -1:]) / spreads, axis=1)

        bound = -np.inf if self._bounds is None else float(np.min(self._bounds[leading] / spreads))
        population = subset_simulation(lowest, scores.dimension + 1, bound, size, self._rng, self._mass)
        return population, scores.from_independent(population.points[:, :-1])

    @cached_property
    def _narrow(self) -> tuple[np.ndarray, np.ndarray]:
        narrow, mixing = self._study.function.narrowed()
        return narrow(self._population[1]), mixing * self._study.function.scale

    def _runs(self, output: int) -> tuple[np.ndarray, _Curve, float]:
        """What the metamodel and the noise give at the population's points, their curve, and the mass of its tail."""
        (population, x), (narrow, mixing), function = self._population, self._narrow, self._study.function
        values, noise = narrow @ mixing[:, output] + function.offset[output], self._posterior.noise[output]
        if function.is_probability:
            values, noise = values.clip(0, 1), 0.0
        elif shape := self._posterior.shapes.get(output):
            noise = noise * shape(x, values)
        values = self._turned(values, np.array(output)) + np.sqrt(noise) * population.points[:, -1]
        curve = _Curve.of(values, population.weights)
        if self._bounds is None:
            return values, curve, self._mass
        return values, curve, curve.level(self._bounds[output], self._signs[output] < 0)

    @cached_property
    def _drawn(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some of the points, most of them near the tails' edges; their weights; and the sources' draws there."""
        population, x = self._population
        chances = np.zeros(len(x))
        for output in self._leading:
            _, curve, mass = self._runs(output)
            mass = max(mass, curve.levels[tuning.SMALL_MATRIX])
            own = population.weights[curve.order] / (np.abs(curve.levels - mass) + mass / tuning.DOUBT)
            chances[curve.order] += own / own.sum()
        # Evenly along an output's ranking, so that the points chosen have nearly the population's curve.
        places = (np.arange(_DRAWN_POINTS) + 0.5) / _DRAWN_POINTS * chances.sum()
        rows, repeats = np.unique(
            curve.order[np.searchsorted(np.cumsum(chances[curve.order]), places)], return_counts=True
        )
        weights = repeats * population.weights[rows] / chances[rows]
        return rows, weights / weights.sum(), self._posterior.source_draws(_DRAWS, self._rng)(x[rows])

    def _shift(self, output: int, values: np.ndarray, value: float, level: float) -> float:
        """How far the posterior's draws move the quantile that is at this value, either way."""
        rows, weights, draws = self._drawn
        own = _Curve.of(values[rows], weights)
        mass = max(own.level(value, False), own.levels[tuning.FEW]) * (1 - tuning.FINEST)
        moved = values[rows] + (draws @ self._posterior.loadings[:, output]).T
        order = np.argsort(moved, axis=1)
        places = np.minimum(np.sum(np.cumsum(weights[order], axis=1) < mass, axis=1), len(rows) - 1)
        draw = np.arange(len(moved))
        return float(np.quantile(np.abs(moved[draw, order[draw, places]] - own.quantile(mass)), level))

    def _estimates(self, level: float | None) -> Iterator[list[float]]:
        """Of each output's quantile, or of its tail's mass: the estimate, then with a level its two bounds."""
        population = self._population[0]
        for output in range(len(self._centres)):
            values, curve, mass = self._runs(output)
            value = curve.quantile(mass) if self._bounds is None else self._bounds[output]
            if level is None:
                yield [value if self._bounds is None else mass]
                continue
            shift, score = tuning.INTERVAL_WIDTH * self._shift(output, values, value, level), ndtri((1 + level) / 2)
            is_inside = np.zeros(len(values), dtype=bool)
            is_inside[curve.order[: np.searchsorted(curve.levels, mass, "right")]] = True
            factor = np.exp(score * population.variation_of(is_inside))
            if self._bounds is None:
                low, high = (curve.quantile(mass * each) - value for each in (1 / factor, factor))
                yield [value, value - np.hypot(low, shift), value + np.hypot(high, shift)]
                continue
            low, high = (curve.level(value + each, self._signs[output] < 0) for each in (-shift, shift))
            # Where no point is in the tail, a few more might have been.
            missed = -np.log(1 - level) * population.weights[curve.order[0]] * bool(self._spreads[output])
            low, high = np.hypot(mass - low, mass - mass / factor), np.hypot(high - mass, mass * factor - mass)
            yield [mass, max(mass - low, 0), min(mass + max(high, missed), 1)]

    def table(self, level: float | None) -> np.ndarray:
        """A row of quantiles or of chances to exceed the thresholds; with a level, a lower and an upper row instead."""
        with one_blas_thread():
            rows = np.array(list(self._estimates(level))).T[bool(level) :]
        if self._bounds is None:
            return np.sort(self._centres + self._signs * self._posterior.scale * rows, axis=0)
        return np.sort(np.where(self._signs < 0, rows, 1 - rows), axis=0)
