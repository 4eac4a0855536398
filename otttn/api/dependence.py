"""Moments of a metamodel whose inputs are dependent, where the cores alone no longer give them."""

from __future__ import annotations

import numpy as np
import openturns as ot
from scipy.special import ndtr, roots_hermitenorm
from scipy.stats import qmc

from otttn.api.marginals import own_random_stream
from otttn.network.function import TensorFunction

_POINTS = 2**16
_GAUSS_SIZES = {2: 40, 3: 24, 4: 14}


def _rule(distribution: ot.Distribution) -> tuple[np.ndarray, np.ndarray]:
    """A Gauss rule in few dimensions and Sobol points in more, carried to the law by its conditional quantiles."""
    dimension = distribution.getDimension()
    if not distribution.isContinuous():
        with own_random_stream(0):
            return np.array(distribution.getSample(16 * _POINTS)), np.ones(16 * _POINTS)
    if dimension in _GAUSS_SIZES:
        scores, masses = roots_hermitenorm(_GAUSS_SIZES[dimension])
        scores, masses = scores[np.abs(scores) < 7.5], masses[np.abs(scores) < 7.5]
        grid = np.indices([len(scores)] * dimension).reshape(dimension, -1).T
        levels, weights = ndtr(scores[grid]), masses[grid].prod(axis=1)
    else:
        levels, weights = qmc.Sobol(dimension, seed=0).random(_POINTS), np.ones(_POINTS)
    return np.array([distribution.computeSequentialConditionalQuantile(level) for level in levels]), weights


def integrated_moments(function: TensorFunction, distribution: ot.Distribution) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the covariance in units of the function's scale."""
    points, weights = _rule(distribution)
    values = TensorFunction.of(function.tensor, function.bases)(points)
    mean = np.average(values, axis=0, weights=weights)
    covariance = np.cov(values - values[0], rowvar=False, aweights=weights, bias=True)
    return function.offset + function.scale * mean, np.atleast_2d(covariance)
