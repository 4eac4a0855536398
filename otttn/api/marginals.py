"""OpenTURNS distributions as the measures and samplers that the numerical layers use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import openturns as ot

from otttn.bases.law import InputLaw
from otttn.bases.measure import Measure
from otttn.bases.quadrature import ContinuousLaw, discretise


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
    interval = marginal.getRange()
    return (
        interval.getLowerBound()[0] if interval.getFiniteLowerBound()[0] else -np.inf,
        interval.getUpperBound()[0] if interval.getFiniteUpperBound()[0] else np.inf,
    )


def measure_of(marginal: ot.Distribution) -> Measure:
    lower, upper = _bounds(marginal)
    if marginal.isDiscrete():
        atoms = np.array(marginal.getSupport()).ravel()
        return Measure.discrete(atoms, _on_arrays(marginal.computePDF)(atoms), lower, upper)
    return discretise(
        ContinuousLaw(
            _on_arrays(marginal.computePDF),
            _on_arrays(marginal.computeCDF),
            lambda levels: np.array(marginal.computeQuantile(ot.Point(levels))).ravel(),
            lower,
            upper,
            np.array(marginal.getSingularities()),
        )
    )


def is_independent(distribution: ot.Distribution) -> bool:
    return distribution.getDimension() == 1 or distribution.hasIndependentCopula()


def law_of(distribution: ot.Distribution, rng: np.random.Generator) -> InputLaw:
    def draw(count: int) -> np.ndarray:
        with own_random_stream(int(rng.integers(2**31 - 1))):
            return np.array(distribution.getSample(count))

    marginals = [measure_of(distribution.getMarginal(index)) for index in range(distribution.getDimension())]
    return InputLaw(marginals, draw, is_independent(distribution))
