"""Moments of a metamodel whose inputs are dependent, where the cores alone no longer give them."""

import numpy as np
import openturns as ot
import scipy
from scipy.special import ndtr, ndtri, roots_hermitenorm

from otttn.analysis.derivatives import mean_square_slopes
from otttn.api.arguments import class_name
from otttn.api.laws.marginals import is_independent, measure_of, own_random_stream
from otttn.api.laws.scores import NormalScores
from otttn.network.function import TensorFunction

_SOBOL_POINTS = 2**17
_RANDOM_VALUES = 2**23
_GAUSS_SIZES = {2: 60, 3: 24, 4: 16}


def _sobol_scores(dimension: int) -> np.ndarray:
    return ndtri(scipy.stats.qmc.Sobol(dimension, seed=0).random(_SOBOL_POINTS) + 2.0**-31)


def _normal_rule(dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """A Gauss rule in few dimensions, and Sobol points in more."""
    if dimension not in _GAUSS_SIZES:
        return _sobol_scores(dimension), np.ones(_SOBOL_POINTS)
    scores, masses = roots_hermitenorm(_GAUSS_SIZES[dimension])
    scores, masses = scores[np.abs(scores) < 7], masses[np.abs(scores) < 7]
    grid = np.indices([len(scores)] * dimension).reshape(dimension, -1).T
    return scores[grid], masses[grid].prod(axis=1)


def _rule(distribution: ot.Distribution) -> tuple[np.ndarray, np.ndarray]:
    """A normal rule carried to the law where that is cheap, and otherwise a large random sample."""
    dimension = distribution.getDimension()
    if is_independent(distribution):
        return NormalScores(distribution).points(_sobol_scores(dimension)), np.ones(_SOBOL_POINTS)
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
    """As `exact_moments` gives them for independent inputs."""
    points, weights = _rule(distribution)
    narrow, mixing = function.narrowed()
    values = narrow(points)
    shifts = values - values[0]
    shift = np.average(shifts, axis=0, weights=weights)
    factor = np.linalg.qr((shifts - shift) * np.sqrt(weights / weights.sum())[:, None], mode="r")
    return function.offset + function.scale * ((values[0] + shift) @ mixing), factor @ mixing


def mean_square_gradient(function: TensorFunction, distribution: ot.Distribution) -> np.ndarray:
    """Of one output; exact if the inputs are independent and not tensorized."""
    if is_independent(distribution) and function.encoding is None:
        rules = [measure_of(distribution.getMarginal(i)).rule(basis.cuts) for i, basis in enumerate(function.bases)]
        return mean_square_slopes(function, rules)
    points, weights = _rule(distribution)
    return np.average(function.gradient(points)[..., 0] ** 2, axis=0, weights=weights)
