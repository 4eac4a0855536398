"""Places to run the model before trusting a fit, since nothing elsewhere need betray what happens there."""

from collections.abc import Callable

import numpy as np
import scipy
from scipy.special import ndtr, ndtri

from otttn.bases.law import InputLaw
from otttn.inference.preparation import normal_scores

# An input with more likely levels is explored as a continuous one is.
_MOST_LEVELS = 32
# One run at a level shows a shift, and more show whether other inputs then act otherwise.
_VISITS = 3
_SAMPLE = 4000
_MODES = 1000
_FURTHEST = 7.5
# Modes are sought down to this share of the probability found, until a run rules out too few of them.
MINOR_MODE = 0.1
_LEAST_COVER = 0.004
_MOST_LEFT = 0.03


def at_rare_levels(
    law: InputLaw, x: np.ndarray, least: float, places: np.ndarray, most_visits: int = _VISITS
) -> np.ndarray:
    """Some of the places, moved to the levels with a probability over `least` that the points x hardly visit."""
    wanted = {}
    for index, measure in enumerate(law.marginals):
        atoms, masses = measure.atoms, measure.masses / (measure.masses.sum() if measure.is_discrete else 1)
        if 0 < np.count_nonzero(likely := masses > least) <= _MOST_LEVELS:
            atoms, visits = atoms[likely], np.clip(_MOST_LEVELS // np.count_nonzero(likely) - 1, 1, most_visits)
            gap = np.diff(np.sort(measure.atoms)).min(initial=measure.spread) / 2 if measure.is_discrete else 0.0
            seen = np.sum(np.abs(x[:, index, None] - atoms) <= gap, axis=0)
            if np.any(seen < visits):
                wanted[index] = np.concatenate([atoms[seen <= visit] for visit in range(visits)])
    if wanted and not law.independent:
        # Levels cannot then be combined at will, so the points are the law's own.
        sample = law.draw(5 * _SAMPLE)
        rows = [
            np.flatnonzero(sample[:, index] == level)[:count]
            for index, levels in wanted.items()
            for level, count in zip(*np.unique(levels, return_counts=True))
        ]
        return sample[np.unique(np.concatenate([np.empty(0, int), *rows]))]
    points = np.resize(places, (max(map(len, wanted.values()), default=0), law.dimension))
    for index, levels in wanted.items():
        points[: len(levels), index] = levels
    return points


def corners(law: InputLaw) -> np.ndarray:
    """All of them in up to four inputs. In more, enough that any three inputs meet all theirs, as far as 64 can."""
    dimension = law.dimension
    order = int(np.clip(2 ** np.ceil(np.log2(dimension)), 8, 32))
    columns = sorted(range(order), key=lambda column: column.bit_count())
    signs = scipy.linalg.hadamard(order)[:, np.resize(columns, dimension)]
    signs = np.unique(np.vstack([signs, -signs]), axis=0)
    if not law.independent:
        sample = law.draw(_SAMPLE)
        return sample[np.argmax(normal_scores(law, sample) @ signs.T, axis=0)]
    levels = ndtr(signs * (1 + 2 / np.sqrt(dimension)))
    return np.column_stack([measure.quantile(column) for measure, column in zip(law.marginals, levels.T)])


class HiddenModes:
    """Half-spaces of standard normal variables, which stand for the failure modes that no run has met.

    Each depends on a few inputs or on all. It is ruled out by any run inside it.
    """

    def __init__(self, law: InputLaw, points_of: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator) -> None:
        self._law, self._points_of, dimension = law, points_of, law.dimension
        sizes = np.minimum(rng.choice([1, 2, 3, dimension], _MODES), dimension)
        involved = rng.random((_MODES, dimension)).argsort(axis=1) < sizes[:, None]
        normals = involved * rng.standard_normal(involved.shape)
        self._normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
        self._shares = MINOR_MODE ** rng.random(_MODES)
        self._by_scores = self._normals.T
        if not law.independent:
            sample = rng.standard_normal((_SAMPLE + 4 * dimension, dimension))
            self._by_scores = (
                np.linalg.lstsq(normal_scores(law, points_of(sample)), sample, rcond=None)[0] @ self._by_scores
            )

    def _reaches(self, x: np.ndarray) -> np.ndarray:
        """How far each point goes along each mode. A level, or the end of a range, stands for all its normal scores."""
        ends = []
        for measure, column in zip(self._law.marginals, x.T):
            nodes, weights = measure.rule()
            cells = np.searchsorted((nodes[1:] + nodes[:-1]) / 2, column)
            ends.append(ndtri(np.append(0, np.cumsum(weights)).clip(0, 1)[[cells, cells + 1]]))
        lows, highs = np.clip(ends, -_FURTHEST, _FURTHEST).transpose(1, 2, 0)
        return lows @ np.minimum(self._by_scores, 0) + highs @ np.maximum(self._by_scores, 0)

    def _covering(self, normals: np.ndarray, distances: np.ndarray, first: int, radius: float) -> np.ndarray:
        """A point that starts in one mode, and takes in the nearest of the others while the radius allows."""
        point = normals[first] * distances[first]
        for _ in range(len(point) + _VISITS):
            gaps = distances - normals @ point
            nearest = np.argmin(np.where(gaps > 1e-6, gaps, np.inf))
            moved = point + max(gaps[nearest], 0.1 * radius) * normals[nearest]
            if np.linalg.norm(moved) > radius:
                break
            point = moved
        return point * min(radius / np.linalg.norm(point), 1.1 * distances.max() / np.abs(point).max())

    def far_points(self, probability: float, visited: np.ndarray) -> tuple[np.ndarray, float]:
        """Points that rule out the modes that would add to this probability, the best first; and the share they do."""
        distances = np.clip(-ndtri(probability * self._shares), 1, _FURTHEST - 1)
        radius = min(distances.max() * min(np.sqrt(1 + visited.shape[1] / 4), 2), _FURTHEST)
        is_open = np.all(self._reaches(visited) < distances, axis=0)
        points, before = [], is_open.mean()
        while is_open.mean() > _MOST_LEFT:
            normals, own = self._normals[is_open], distances[is_open]
            trials = np.array([self._covering(normals, own, first, radius) for first in range(min(len(own), 10))])
            covered = trials @ normals.T >= own
            best = np.argmax(covered.sum(axis=1))
            if covered[best].sum() <= _LEAST_COVER * _MODES:
                break
            points.append(self._points_of(trials[[best]]))
            is_open[is_open] = ~covered[best] & (self._reaches(points[-1])[0, is_open] < own)
        return np.reshape(points, (-1, visited.shape[1])), float(before - is_open.mean())
