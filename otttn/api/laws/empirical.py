"""A distribution for a sample that came without one."""

from collections.abc import Collection, Sequence

import numpy as np
import openturns as ot
import scipy
from scipy.special import ndtr, ndtri

from otttn.api.laws.checks import dependent_pair

_MOST_BINS = 120
_MOST_LEVELS = 30
_COPULA_ROWS = 2000


def histogram(edges: np.ndarray, levels: np.ndarray) -> ot.Distribution:
    """The law whose CDF runs straight between the levels at the edges."""
    widths = np.diff(edges)
    return ot.Histogram(float(edges[0]), ot.Point(widths), ot.Point(np.diff(levels) / widths))


def _marginal(column: np.ndarray, weights: np.ndarray, is_labelled: bool) -> ot.Distribution:
    """Values that keep coming back are levels; otherwise the sample's CDF is interpolated."""
    values, places = np.unique(column, return_inverse=True)
    masses = np.bincount(places, weights) / weights.sum()
    if is_labelled or len(values) <= max(min(_MOST_LEVELS, len(column) // 3), 1):
        return ot.FiniteDiscreteDistribution(ot.Sample(values[:, None]), ot.Point(masses))
    levels = np.cumsum(masses) - masses / 2
    levels[[0, -1]] = 0.0, 1.0
    kept = np.searchsorted(levels, ndtr(np.linspace(-4, 4, _MOST_BINS)))
    kept = np.unique([0, *kept, len(values) - 1])
    return histogram(values[kept], levels[kept])


def empirical_distribution(
    x: np.ndarray, weights: np.ndarray, names: Sequence[str], labelled: Collection[int]
) -> ot.Distribution:
    """The inputs are taken as independent unless the sample shows otherwise."""
    x, weights = x[weights > 0], weights[weights > 0] / weights.max()
    pair, dimension = dependent_pair(x, weights, false_alarms=1e-3), x.shape[1]
    copula = ot.IndependentCopula(dimension)
    if pair is not None and pair[2]:
        rows = np.random.default_rng(0).choice(len(x), min(len(x), _COPULA_ROWS), False, weights / weights.sum())
        copula = ot.EmpiricalBernsteinCopula(ot.Sample(x[rows]), len(rows))
    elif pair is not None:
        covariance = np.cov(ndtri(scipy.stats.rankdata(x, axis=0) / (len(x) + 1)), rowvar=False, aweights=weights)
        covariance += 1e-6 * np.eye(dimension)
        correlation = np.triu(covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal())), 1)
        copula = ot.NormalCopula(ot.CorrelationMatrix(correlation + correlation.T + np.eye(dimension)))
    distribution = ot.JointDistribution([_marginal(own, weights, k in labelled) for k, own in enumerate(x.T)], copula)
    distribution.setDescription(list(names))
    return ot.Distribution(distribution)
