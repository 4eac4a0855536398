"""A distribution as the image of normal variables, for sampling its tails and its conditional laws."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import openturns as ot
from scipy.linalg import solve_triangular
from scipy.special import ndtr, ndtri

from otttn.api.arguments import class_name
from otttn.api.laws.marginals import cdf_of, is_independent, measure_of, own_random_stream

_WIDEST = 7.5
_NODES = 1201
_GRID = np.linspace(-_WIDEST, _WIDEST, _NODES)
_ACCEPTED_MOVES = 8
_MOST_MOVES = 200


def _from_score(marginal: ot.Distribution) -> Callable[[np.ndarray], np.ndarray]:
    """The quantile at a normal score, from a table: OpenTURNS' own costs far more than a prediction."""
    if marginal.isDiscrete():
        atoms, masses = measure_of(marginal).rule()
        breaks = ndtri(np.minimum(np.cumsum(masses)[:-1], 1))
        return lambda scores: atoms[np.searchsorted(breaks, scores)]
    depths = ot.Point(ndtr(_GRID[: _NODES // 2 + 1]))
    lower, upper = (np.ravel(marginal.computeQuantile(depths, tail)) for tail in (False, True))
    table = np.maximum.accumulate(np.append(lower, upper[-2::-1]))
    rises = np.append(np.diff(table), 0.0)

    def quantile(scores: np.ndarray) -> np.ndarray:
        places = np.clip((scores + _WIDEST) * ((_NODES - 1) / (2 * _WIDEST)), 0, _NODES - 1)
        cells = places.astype(np.intp)
        return table[cells] + (places - cells) * rises[cells]

    return quantile


class NormalScores:
    """Each input is a rising function of its own standard normal score. The scores keep the inputs' dependence."""

    def __init__(self, distribution: ot.Distribution) -> None:
        self._distribution, self.dimension = distribution, distribution.getDimension()
        self._marginals = [distribution.getMarginal(index) for index in range(self.dimension)]
        self._quantiles = list(map(_from_score, self._marginals))
        self._independent = is_independent(distribution)
        self._copula = None
        if class_name(distribution) in ("JointDistribution", "Normal", "Student") and not self._independent:
            self._copula = distribution.getCopula()
        self.is_normal = self._independent or class_name(self._copula) == "NormalCopula"
        if self._copula is None and not (self._independent or distribution.isContinuous()):
            raise ValueError(
                f"Dependent discrete inputs must be given as marginals and a copula, not as a {distribution.getName()}."
            )

    def points(self, scores: np.ndarray) -> np.ndarray:
        return np.column_stack([quantile(column) for quantile, column in zip(self._quantiles, scores.T)])

    @cached_property
    def _correlation(self) -> np.ndarray:
        """Exact for a normal copula; for another, that of a sample."""
        if self._independent:
            return np.eye(self.dimension)
        if self._copula is not None and self.is_normal:
            return np.array(self._copula.getShapeMatrix())
        return np.corrcoef(self.draw(5000, np.random.default_rng(0)), rowvar=False) + 1e-9 * np.eye(self.dimension)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.is_normal:
            return rng.standard_normal((count, self.dimension)) @ self._root.T
        with own_random_stream(int(rng.integers(2**31 - 1))):
            sample = np.array((self._distribution if self._copula is None else self._copula).getSample(count))
        return self._scores_of(sample)

    def _scores_of(self, sample: np.ndarray) -> np.ndarray:
        """From points of the copula, or of the distribution if it has none of its own."""
        if self._copula is None:
            sample = np.column_stack([cdf_of(m)(column) for m, column in zip(self._marginals, sample.T)])
        return np.clip(ndtri(sample), -_WIDEST, _WIDEST)

    @cached_property
    def _root(self) -> np.ndarray:
        return np.linalg.cholesky(self._correlation)

    def from_independent(self, normals: np.ndarray) -> np.ndarray:
        """The points that independent standard normal variables stand for."""
        if self.is_normal:
            return self.points(normals if self._independent else normals @ self._root.T)
        law = self._distribution if self._copula is None else self._copula
        levels = ndtr(np.clip(normals, -_WIDEST, _WIDEST))
        sample = np.empty_like(levels)
        for index in range(self.dimension):
            known = ot.Sample(sample[:, :index].copy()) if index else ot.Sample(len(sample), 0)
            sample[:, index] = law.computeConditionalQuantile(ot.Point(levels[:, index].copy()), known)
        return sample if self._copula is None else self.points(self._scores_of(sample))

    def _log_density(self, scores: np.ndarray) -> np.ndarray:
        if self._copula is not None:
            levels = ot.Sample(ndtr(np.clip(scores, -_WIDEST, _WIDEST)))
            return np.ravel(self._copula.computeLogPDF(levels)) - np.sum(scores**2, axis=1) / 2
        stretches = self.points(scores + 1e-4) - self.points(scores - 1e-4)
        logs = np.ravel(self._distribution.computeLogPDF(ot.Sample(self.points(scores))))
        return logs + np.log(stretches + 1e-300).sum(axis=1)

    def redrawn(self, scores: np.ndarray, order: np.ndarray, rng: np.random.Generator, /) -> Iterator[np.ndarray]:
        root = np.linalg.cholesky(self._correlation[np.ix_(order, order)])
        loadings = root[np.argsort(order)]
        innovations = solve_triangular(root, scores[:, order].T, lower=True).T
        moved = scores
        for first in reversed(range(self.dimension)):
            if self.is_normal:
                change = rng.standard_normal(len(scores)) - innovations[:, first]
                moved = moved + np.outer(change, loadings[:, first])
            elif first:
                innovations = self._mixed(innovations, loadings, first, rng)
                moved = innovations @ loadings.T
            else:
                moved = self.draw(len(scores), rng)
            yield moved

    def _mixed(self, innovations: np.ndarray, loadings: np.ndarray, first: int, rng: np.random.Generator) -> np.ndarray:
        """Metropolis chains on the innovations from `first` on, with the normal copula's moves as proposals.

        They start in their stationary law, so they need only forget where.
        """

        def excess(innovations: np.ndarray) -> np.ndarray:
            # Proposals wider than the law keep chains from sticking in its tails.
            return self._log_density(innovations @ loadings.T) + np.sum(innovations[:, first:] ** 2, axis=1) / (2 * 1.3)

        logs, travelled = excess(innovations), np.zeros(len(innovations))
        for _ in range(_MOST_MOVES):
            steps = rng.choice([1.0, 1.0, 0.6, 0.25], len(innovations))[:, None]
            trial = innovations.copy()
            trial[:, first:] *= np.sqrt(1 - steps**2)
            trial[:, first:] += np.sqrt(1.3) * steps * rng.standard_normal(trial[:, first:].shape)
            trial_logs = excess(trial)
            accepted = trial_logs > logs - rng.exponential(size=len(logs))
            innovations, logs = np.where(accepted[:, None], trial, innovations), np.where(accepted, trial_logs, logs)
            travelled += accepted * steps[:, 0] ** 2
            if travelled.mean() > _ACCEPTED_MOVES:
                return innovations
        if travelled.mean() < 2:
            raise ValueError("The inputs depend on each other too tightly for their conditional laws to be sampled.")
        return innovations
