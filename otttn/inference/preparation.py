"""From raw runs to those that a learner is given: in their own units, and without twins."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import ndtri

from otttn.bases.families import physical_coordinate, standardised
from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.linear.precision import EPSILON, FAINT, TINY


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
        slopes = None if data.slopes is None else data.slopes / self.scale
        return replace(data, y=(data.y - self.offset) / self.scale, rounding=rounding, slopes=slopes)


def is_flat(y: np.ndarray) -> np.ndarray:
    """Whether each output varies by no more than round-off."""
    return np.ptp(y / 2, axis=0) <= tuning.FAR_BEHIND * EPSILON * np.abs(y[0])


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
    """`scatter` is each output's variance among twins, which the merged runs no longer show but those `unmerged` do.

    `stated` is the mean variance of each output's noise, if the runs came with theirs.
    """

    data: Data
    units: Units
    scatter: np.ndarray
    unmerged: Data
    stated: np.ndarray | None


def relative(variances: np.ndarray) -> np.ndarray:
    """Over each output's mean. No run may count for so much more than the others that they say nothing."""
    return np.maximum((variances + TINY) / (variances.mean(axis=0) + TINY), tuning.QUIET)


def _with_steps(data: Data, law: InputLaw) -> Data:
    """A step is a deviation of the input, or of its logarithm. Between discrete levels no slope is wanted."""
    if data.slopes is None:
        return data
    scores = [standardised(measure, physical_coordinate(measure)) for measure in law.marginals]
    rates = np.column_stack([np.abs(own.jet(column)[1]) for own, column in zip(scores, data.x.T)])
    is_usable = (rates > 0) & [not measure.is_discrete for measure in law.marginals]
    slopes = np.where(is_usable[..., None], data.slopes, np.nan)
    return replace(data, slopes=slopes, steps=1 / np.where(is_usable, rates, 1)).rows(slice(None))


def _merged(data: Data, scores: np.ndarray, first: np.ndarray) -> tuple[Data, np.ndarray]:
    """Each run with the mean of its twins, and the variance about that."""
    # A difference that the distance between two twins can explain is no noise, and is not averaged.
    shifts, distances = data.y - data.y[first], np.linalg.norm(scores - scores[first], axis=1, keepdims=True)
    shifts *= np.abs(shifts) > distances * tuning.STEEPEST
    members = scipy.sparse.csr_array((data.weights, (first, np.arange(len(data)))), (len(data), len(data)))

    def averaged(table: np.ndarray) -> np.ndarray:
        flat = table.reshape(len(data), -1)
        with np.errstate(invalid="ignore"):
            return ((members @ np.nan_to_num(flat)) / (members @ ~np.isnan(flat)))[first].reshape(table.shape)

    means, slopes = averaged(shifts), None if data.slopes is None else averaged(data.slopes)
    weights, counts = members.sum(axis=1), np.bincount(first, minlength=len(data))
    noises = averaged(np.asarray(data.noises)) if np.ndim(data.noises) else data.noises
    merged = replace(data, y=data.y + means, weights=weights, counts=counts, noises=noises, slopes=slopes)
    return merged, data.mean((shifts - means) ** 2)


def prepared(raw: Data, law: InputLaw, units: Units | None = None) -> Prepared:
    """Twins become one run, since each would vouch for the other when it is left out.

    Any noises of the raw runs are variances in their own units, as (runs, outputs).
    """
    raw = raw.rows(np.flatnonzero(raw.weights > 0))
    raw = replace(raw, y=np.where(is_flat(raw.y), raw.y[0], raw.y))
    units = units or Units.of(raw.y, raw.weights)
    data, scores = _with_steps(units.reduced(raw), law), normal_scores(law, raw.x)
    stated, first = None, twins(scores)
    if np.ndim(raw.noises):
        variances = raw.noises / units.scale / units.scale
        data, stated = replace(data, noises=relative(variances)), variances.mean(axis=0)
    kept = np.unique(first)
    merged, scatter = _merged(data, scores, first) if len(kept) < len(data) else (data, np.zeros(data.y.shape[1]))
    return Prepared(merged.rows(kept), units, scatter, data, stated)
