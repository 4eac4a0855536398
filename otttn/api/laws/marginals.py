"""OpenTURNS distributions as the measures and samplers that the numerical layers use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import openturns as ot

from otttn.api.arguments import as_distribution, class_name
from otttn.bases.law import InputLaw
from otttn.bases.measure import Measure
from otttn.bases.quadrature import ContinuousLaw, discretise

MOST_LEVELS = 200_000
_LISTED_LEVELS = ("FiniteDiscreteDistribution", "Mixture")


@contextmanager
def own_random_stream(seed: int) -> Iterator[None]:
    """Draw from OpenTURNS without disturbing the user's stream, or being disturbed by a model that uses it."""
    state = ot.RandomGenerator.GetState()
    ot.RandomGenerator.SetSeed(seed)
    try:
        yield
    finally:
        ot.RandomGenerator.SetState(state)


def _on_arrays(method: Callable[[ot.Sample], ot.Sample]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: np.array(method(ot.Sample(np.array(x, dtype=float).reshape(-1, 1)))).ravel()


def _bounds(marginal: ot.Distribution) -> tuple[float, float]:
    """Some laws call a bound infinite although their density ends there, so the density has the last word."""
    interval = marginal.getRange()
    ends = np.array([interval.getLowerBound()[0], interval.getUpperBound()[0]])
    finite = np.array([interval.getFiniteLowerBound()[0], interval.getFiniteUpperBound()[0]], dtype=bool)
    if marginal.isContinuous() and not finite.all():
        step = 0.01 * (marginal.computeQuantile(0.75)[0] - marginal.computeQuantile(0.25)[0]) * np.array([-1, 1])
        density = _on_arrays(marginal.computePDF)
        finite |= (density(ends + step) == 0) & (density(ends - step) * step[1] > 1e-11)
    lower, upper = np.where(finite, ends, [-np.inf, np.inf])
    return float(lower), float(upper)


def cdf_of(marginal: ot.Distribution) -> Callable[[np.ndarray], np.ndarray]:
    return _on_arrays(marginal.computeCDF)


def _levels(marginal: ot.Distribution, lower: float, upper: float) -> np.ndarray:
    """OpenTURNS cuts an endless support where little probability is left, but high degrees live further out."""
    low, high = marginal.getRange().getLowerBound()[0], marginal.getRange().getUpperBound()[0]
    if class_name(marginal) not in _LISTED_LEVELS and high - low > MOST_LEVELS:
        low, high = marginal.computeQuantile(1e-14)[0], marginal.computeQuantile(1e-14, True)[0]
        if marginal.isIntegral() and high - low > MOST_LEVELS:
            raise ValueError(
                f"The discrete input {marginal.getDescription()[0]} has {high - low:.3g} likely levels; the limit is "
                f"{MOST_LEVELS:,}. Describe it by a continuous distribution."
            )
    if marginal.isIntegral() and (np.isinf(upper - lower) or upper - lower > MOST_LEVELS >= high - low):
        margin = min(6 * (high - low), MOST_LEVELS / 2)
        return np.arange(np.ceil(max(lower, low - margin)), np.floor(min(upper, high + margin)) + 1)
    return np.unique(marginal.getSupport())


def measure_of(marginal: ot.Distribution) -> Measure:
    if class_name(marginal) == "MixedHistogramFiniteDiscreteDistribution":
        marginal = ot.Distribution(marginal.getImplementation().asMixture())
    lower, upper = _bounds(marginal)
    if marginal.isDiscrete():
        atoms = _levels(marginal, lower, upper)
        masses = _on_arrays(marginal.computePDF)(atoms)
        return Measure.discrete(atoms[masses > 1e-200], masses[masses > 1e-200], lower, upper)
    if not marginal.isContinuous() and class_name(marginal) == "Mixture":
        mixture = marginal.getImplementation()
        return Measure.mixed(list(map(measure_of, mixture.getDistributionCollection())), mixture.getWeights())
    return discretise(
        ContinuousLaw(
            _on_arrays(marginal.computePDF),
            cdf_of(marginal),
            lambda levels: np.array(marginal.computeQuantile(ot.Point(levels))).ravel(),
            lower,
            upper,
            np.array(marginal.getSingularities()),
        )
    )


def is_independent(distribution: ot.Distribution) -> bool:
    return distribution.getDimension() == 1 or distribution.hasIndependentCopula()


def sampler_of(distribution: ot.Distribution, rng: np.random.Generator) -> Callable[[int], np.ndarray]:
    def draw(count: int) -> np.ndarray:
        with own_random_stream(int(rng.integers(2**31 - 1))):
            return np.array(distribution.getSample(count))

    return draw


def law_of(distribution: ot.Distribution, rng: np.random.Generator) -> InputLaw:
    marginals = [
        measure_of(as_distribution(distribution.getMarginal(index))) for index in range(distribution.getDimension())
    ]
    return InputLaw(marginals, sampler_of(distribution, rng), is_independent(distribution))
