"""From raw runs to those that a learner is given: in their own units, and without twins."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import ndtri

from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.linear.precision import EPSILON, FAINT


@dataclass(frozen=True)
class Units:
    """y = offset + scale * reduced. An offset adds a rank, so it is zero unless the mean dwarfs the deviation."""

    offset: np.ndarray
    scale: np.ndarray

    @staticmethod
    def of(y: np.ndarray, weights: np.ndarray | None = None) -> Units:
        # A power of two divides exactly, and keeps squares from overflowing.
        magnitude = np.ldexp(1.0, np.frexp(np.abs(y).max(axis=0))[1] - 1)
        shifted = y / magnitude - y[0] / magnitude
        centre = np.average(shifted, axis=0, weights=weights)
        deviation = np.sqrt(np.average((shifted - centre) ** 2, axis=0, weights=weights))
        mean = y[0] / magnitude + centre
        offset = np.where(deviation**2 < FAINT * mean**2, mean, 0.0)
        return Units(offset * magnitude, np.where(deviation > 0, deviation, 1.0) * magnitude)

    def is_like(self, other: Units) -> bool:
        alike = np.abs(np.log(self.scale) - np.log(other.scale)) < 1
        return bool(np.all(alike & ((self.offset == 0) == (other.offset == 0))))

    def reduced(self, data: Data) -> Data:
        rounding = EPSILON / 2 * np.abs(self.offset / self.scale) * np.any(data.y != self.offset, axis=0)
        return replace(data, y=(data.y - self.offset) / self.scale, rounding=rounding)


def normal_scores(law: InputLaw, x: np.ndarray) -> np.ndarray:
    levels = np.column_stack([measure.level(column) for measure, column in zip(law.marginals, x.T)])
    return ndtri(np.clip(levels, EPSILON, 1 - EPSILON))


def twins(scores: np.ndarray) -> np.ndarray:
    """For each run, the first of those that lie far closer to it than runs do to each other."""
    distinct, places = np.unique(scores, axis=0, return_inverse=True)
    count, dimension = distinct.shape
    reach = tuning.TWIN_REACH * count ** (-1 / dimension)
    tree = scipy.spatial.KDTree(distinct, balanced_tree=False)
    neighbours = tree.query(distinct, tuning.FEW, p=np.inf, distance_upper_bound=reach)[1]
    rows, columns = np.nonzero(neighbours < count)
    links = scipy.sparse.coo_array((np.ones(len(rows)), (rows, neighbours[rows, columns])), (count, count))
    groups = scipy.sparse.csgraph.connected_components(links, directed=False)[1][places.ravel()]
    return np.unique(groups, return_index=True)[1][groups]


@dataclass(frozen=True, eq=False)
class Prepared:
    """`scatter` is each output's variance among twins, which the merged runs no longer show."""

    data: Data
    units: Units
    scatter: np.ndarray


def prepared(raw: Data, law: InputLaw, units: Units | None = None) -> Prepared:
    """Twins become one run, since each would vouch for the other when it is left out."""
    raw = raw.rows(np.flatnonzero(raw.weights > 0))
    units = units or Units.of(raw.y, raw.weights)
    data, scores = units.reduced(raw), normal_scores(law, raw.x)
    first = twins(scores)
    kept, scatter = np.unique(first), np.zeros(data.y.shape[1])
    if len(kept) < len(data):
        # A difference that the distance between two twins can explain is no noise, and is not averaged.
        shifts, distances = data.y - data.y[first], np.linalg.norm(scores - scores[first], axis=1, keepdims=True)
        shifts *= np.abs(shifts) > distances * tuning.STEEPEST
        weights = np.bincount(first, data.weights, len(data))
        means = np.column_stack([np.bincount(first, data.weights * each)[first] / weights[first] for each in shifts.T])
        scatter = data.mean((shifts - means) ** 2)
        data = replace(data, y=data.y + means, weights=weights, counts=np.bincount(first, minlength=len(data)))
    return Prepared(data.rows(kept), units, scatter)
