"""Points that stand for the law, where functions are compared without running the model."""

import numpy as np
from scipy.special import ndtr, ndtri

from otttn.bases.families import natural_coordinate, standardised
from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.linear.precision import EPSILON


def probes_of(law: InputLaw, count: int, rng: np.random.Generator) -> Data:
    """With importance weights, so that they can often visit the tails and corners, where errors hide."""
    points, weights = _reaching(law, count, rng) if law.independent else (law.draw(count), np.ones(count))
    if law.relevance:
        weights = weights * (law.relevance(points) + EPSILON)
    return Data.at(points, weights / weights.mean())


def _reaching(law: InputLaw, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    deepest, widening = tuning.DEEPEST_LEVEL, tuning.WIDENING
    share, span = min(0.5, 1 / law.dimension), np.log(0.5 / deepest)
    depths = rng.uniform(deepest, 0.5, (count, law.dimension))
    pushed = rng.random(depths.shape) < share
    depths[pushed] = 0.5 * np.exp(-span * rng.random(np.count_nonzero(pushed)))
    # The rest are spread in all inputs at once, which reaches the far ends of oblique directions.
    wide, least = rng.random(count) < tuning.WIDE_SHARE, ndtr(ndtri(deepest) / widening)
    depths[wide] = ndtr(widening * ndtri(rng.uniform(least, 0.5, depths[wide].shape)))
    by_tails = np.sum(np.log(1 - share + share * 0.5 / (span * depths)), axis=1)
    by_width = np.sum(ndtri(depths) ** 2 * (1 - widening**-2) / 2 - np.log(widening * (1 - 2 * least)), axis=1)
    weights = np.exp(-np.logaddexp(by_tails + np.log1p(-tuning.WIDE_SHARE), by_width + np.log(tuning.WIDE_SHARE)))
    levels = np.where(rng.random(depths.shape) < 0.5, depths, 1 - depths)
    points = np.column_stack([marginal.quantile(column) for marginal, column in zip(law.marginals, levels.T)])
    return points, weights


def remoteness(law: InputLaw, x: np.ndarray) -> np.ndarray:
    """1 in the bulk of the law, and 7 for a point three deviations out on one input."""
    total = np.ones(len(x))
    for measure, column in zip(law.marginals, x.T):
        if not measure.is_discrete:
            scores = standardised(measure, natural_coordinate(measure))(column)
            total += np.clip(scores**2 - tuning.BULK, 0, tuning.FAR_BEHIND)
    return total
