"""Moments of a metamodel whose inputs are dependent, where the cores alone no longer give them."""

from __future__ import annotations

import numpy as np
import openturns as ot
from scipy.special import ndtr, ndtri, roots_hermitenorm
from scipy.stats import qmc

from otttn.api.arguments import class_name
from otttn.api.marginals import own_random_stream
from otttn.network.function import TensorFunction

_SOBOL_POINTS = 2**17
_RANDOM_VALUES = 2**23
_GAUSS_SIZES = {2: 60, 3: 24, 4: 16}


def _normal_rule(dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """A Gauss rule in few dimensions, and Sobol points in more."""
    if dimension not in _GAUSS_SIZES:
        levels = qmc.Sobol(dimension, seed=0).random(_SOBOL_POINTS)
        return ndtri(levels + 2.0**-31), np.ones(_SOBOL_POINTS)
    scores, masses = roots_hermitenorm(_GAUSS_SIZES[dimension])
    scores, masses = scores[np.abs(scores) < 7], masses[np.abs(scores) < 7]
    grid = np.indices([len(scores)] * dimension).reshape(dimension, -1).T
    return scores[grid], masses[grid].prod(axis=1)


def _rule(distribution: ot.Distribution) -> tuple[np.ndarray, np.ndarray]:
    """A normal rule carried to the law where that is cheap, and otherwise a large random sample."""
    dimension = distribution.getDimension()
    if distribution.isContinuous():
        if class_name(distribution.getCopula()) == "NormalCopula":
            scores, weights = _normal_rule(dimension)
            return np.array(distribution.getInverseIsoProbabilisticTransformation()(ot.Sample(scores))), weights
        if dimension == 2:
            scores, weights = _normal_rule(dimension)
            return np.array([distribution.computeSequentialConditionalQuantile(row) for row in ndtr(scores)]), weights
    count = max(_RANDOM_VALUES // max(dimension, 8), _SOBOL_POINTS)
    with own_random_stream(0):
        return np.array(distribution.getSample(count)), np.ones(count)


def integrated_moments(function: TensorFunction, distribution: ot.Distribution) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the covariance in units of the function's scale."""
    points, weights = _rule(distribution)
    values = TensorFunction.of(function.tensor, function.bases)(points)
    mean = np.average(values, axis=0, weights=weights)
    covariance = np.cov(values - values[0], rowvar=False, aweights=weights, bias=True)
    return function.offset + function.scale * mean, np.atleast_2d(covariance)
