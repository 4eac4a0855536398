"""An event's probability on fitted outputs, and the points whose side of it is in doubt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import ndtri

from otttn.analysis.rare import Population, subset_simulation
from otttn.design.events import Event, Threshold, branches, deciding
from otttn.inference.posterior import Posterior

FACTORS = np.linspace(0, 6, 61)
_LEVEL_SIZE = 4000
_PRECISION = 0.02
_MOST_REPEATS = 7


@dataclass(frozen=True, eq=False)
class Estimate:
    """`lows` and `highs` are the probabilities with the metamodel off by more and more of its deviations.

    `variation` is the sampling's coefficient of variation. With every run on the likelier side, `unseen` is set.
    Where the model fails, the probability may be `lost` lower or `gained` higher.
    """

    runs: int
    probability: float
    variation: float
    lows: np.ndarray
    highs: np.ndarray
    unseen: bool
    lost: float = 0.0
    gained: float = 0.0

    @property
    def least(self) -> float:
        """The probability, or its complement's if that is smaller."""
        return min(self.probability, 1 - self.probability)

    def complement(self) -> Estimate:
        rest = 1 - self.probability
        variation = self.variation * self.probability / (rest or 1.0)
        return Estimate(self.runs, rest, variation, 1 - self.highs, 1 - self.lows, self.unseen, self.gained, self.lost)

    def interval(self, level: float) -> tuple[float, float]:
        factor, estimate = float(ndtri((1 + level) / 2)), self.probability
        sampling = factor * self.variation * estimate
        low = estimate - np.hypot(estimate - np.interp(factor, FACTORS, self.lows), sampling) - self.lost
        high = estimate + np.hypot(np.interp(factor, FACTORS, self.highs) - estimate, sampling) + self.gained
        if self.unseen:
            # Nothing then vouches for the metamodel, and only the count of runs is evidence.
            bound = (1 - level) ** (1 / self.runs)
            low, high = (0.0, max(high, 1 - bound)) if estimate < 0.5 else (min(low, bound), 1.0)
        return max(float(low), 0.0), min(float(high), 1.0)

    @property
    def scatter(self) -> float:
        """The sampling's deviation, over the smaller of the two probabilities."""
        return self.variation * self.probability / self.least if self.least > 0 else 0.0

    @property
    def width(self) -> float:
        """How far the metamodel's part of the 95% interval reaches where the model works, in the same unit."""
        low, high = replace(self, variation=0.0, lost=0.0, gained=0.0).interval(0.95)
        return max(self.probability - low, high - self.probability) / self.least if self.least > 0 else np.inf


@dataclass(frozen=True, eq=False)
class Doubts:
    """Weighted points of the law, dense wherever the event may happen.

    Their `scores` are their margins in deviations of the `outputs` that decide.
    """

    x: np.ndarray
    weights: np.ndarray
    scores: np.ndarray
    outputs: np.ndarray


@dataclass(frozen=True, eq=False)
class Occurrences:
    """Standard normal points in an event, whose weights add up to its probability, and the branch that gave each."""

    normals: np.ndarray
    weights: np.ndarray
    branches: np.ndarray
    variation: float

    @property
    def probability(self) -> float:
        return min(float(self.weights.sum()), 1.0)


@dataclass(frozen=True, eq=False)
class Surrogate:
    """One posterior for each output. `points_of` carries independent standard normal variables to the law."""

    posteriors: Sequence[Posterior]
    points_of: Callable[[np.ndarray], np.ndarray]
    dimension: int
    rng: np.random.Generator

    def deviations(self, output: int, x: np.ndarray) -> np.ndarray:
        """In units of the posterior's scale."""
        posterior = self.posteriors[output]
        return np.sqrt(posterior.variances(x)[:, 0] + posterior.noise) + 1e-11

    def _leaves(self, x: np.ndarray) -> tuple[Callable[[Threshold], np.ndarray], Callable[[int], np.ndarray]]:
        """Each threshold's margins and each output's deviations, from outputs that are evaluated once."""
        means = cache(lambda output: self.posteriors[output].mean(x)[:, 0])

        def margins(leaf: Threshold) -> np.ndarray:
            return leaf.margins(means(leaf.output), self.posteriors[leaf.output].scale[0])

        return margins, cache(lambda output: self.deviations(output, x))

    def margins(self, event: Event, x: np.ndarray, shift: float = 0.0) -> np.ndarray:
        """With every threshold moved outwards by so many deviations."""
        margins, deviations = self._leaves(x)
        return deciding(event, lambda leaf: margins(leaf) - (shift and shift * deviations(leaf.output)))[0]

    def _scores(self, parts: Sequence[Event], x: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        margins, deviations = self._leaves(x)
        return [deciding(part, lambda leaf: margins(leaf) / deviations(leaf.output)) for part in parts]

    def _simulated(self, event: Event, size: int, shift: float = 0.0) -> Population:
        def on_normals(normals: np.ndarray) -> np.ndarray:
            return self.margins(event, self.points_of(normals), shift)

        return subset_simulation(on_normals, self.dimension, 0.0, size, self.rng)

    def doubts(self, event: Event) -> Doubts:
        """Each branch is simulated as it is and widened, and keeps the points where it comes closest."""
        parts, found = branches(event), []
        for place, branch in enumerate(parts):
            for shift in (0.0, 3.0):
                population = self._simulated(branch, _LEVEL_SIZE, shift)
                x = self.points_of(population.points)
                scores, outputs = map(np.array, zip(*self._scores(parts, x)))
                own = scores.argmin(axis=0) == place
                found.append((x[own], population.weights[own] / 2, scores[place, own], outputs[place, own]))
        return Doubts(*map(np.concatenate, zip(*found)))

    def precise_occurrences(self, event: Event, size: int) -> Occurrences:
        """From several samples where one scatters much, as it does if the event needs a rare level."""
        samples = [first := self.occurrences(event, size)]
        repeats = min(int((first.variation / _PRECISION) ** 2), _MOST_REPEATS) if first.probability else 0
        samples += [self.occurrences(event, size) for _ in range(repeats)]
        columns = zip(*((each.normals, each.weights / len(samples), each.branches) for each in samples))
        normals, weights, places = map(np.concatenate, columns)
        deviation = np.linalg.norm([each.variation * each.probability for each in samples]) / len(samples)
        return Occurrences(normals, weights, places, float(deviation / weights.sum()) if len(weights) else 1.0)

    def occurrences(self, event: Event, size: int) -> Occurrences:
        """The branches share the sample by their probabilities. A point in several counts for a part in each."""
        parts, found, variance = branches(event), [], 0.0
        pilots = np.array([self._simulated(branch, _LEVEL_SIZE // 4).probability() for branch in parts]) + 1e-300
        for place, (branch, share) in enumerate(zip(parts, pilots / pilots.sum())):
            population = self._simulated(branch, max(int(share * size), _LEVEL_SIZE))
            normals, weights = (each[population.values < 0] for each in (population.points, population.weights))
            x = self.points_of(normals) if len(normals) else np.empty((0, self.dimension))
            weights = weights / (1 + sum(self.margins(part, x) < 0 for part in parts if part is not branch))
            found.append((normals, weights, np.full(len(weights), place)))
            variance += (weights.sum() * population.variation) ** 2
        normals, weights, places = map(np.concatenate, zip(*found))
        return Occurrences(normals, weights, places, float(np.sqrt(variance) / weights.sum()) if len(weights) else 1.0)
