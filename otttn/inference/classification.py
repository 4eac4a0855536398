"""The chance of a yes, from points that were answered yes or no: a Gaussian process under a probit link.

Its posterior is approximated by expectation propagation (Minka, 2001), which stays sharp where the
answers follow a clean boundary.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import log_ndtr, ndtr

from otttn.bases.families import physical_coordinate, standardised
from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.process import pooling_cost
from otttn.linear.factorisations import cholesky, invert_lower
from otttn.linear.precision import FAINT


class _Sites:
    """Each answer as a Gaussian factor, of a precision and a shift. They carry over from one prior to the next.

    `left_out` is the chance of a yes at each point, given the other answers.
    """

    def __init__(self, signs: np.ndarray) -> None:
        self._signs, self._precisions, self._shifts = signs, np.zeros(len(signs)), np.zeros(len(signs))

    def fitted(self, prior: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Minus the log evidence, the weights of the posterior mean, and the whitening of the posterior variance."""
        for _ in range(tuning.STEPS):
            precisions, shifts, roots = self._precisions, self._shifts, np.sqrt(self._precisions)
            factor = cholesky(np.eye(len(prior)) + roots[:, None] * prior * roots)
            whitening = invert_lower(factor) * roots
            explained = whitening @ prior
            dual = shifts - whitening.T @ (explained @ shifts)
            means, variances = prior @ dual, prior.diagonal() - np.sum(explained**2, axis=0)
            # What the other answers say at each point.
            spreads = variances / np.maximum(1 - precisions * variances, FAINT)
            centres = spreads * (means / variances - shifts)
            scores = self._signs * centres / np.sqrt(1 + spreads)
            hazards = np.exp(-(scores**2 + np.log(2 * np.pi)) / 2 - log_ndtr(scores))
            curvatures = hazards * (scores + hazards) / (1 + spreads)
            slopes, kept = self._signs * hazards / np.sqrt(1 + spreads), 1 - curvatures * spreads
            changes = curvatures / kept - precisions, (slopes + centres * curvatures) / kept - shifts
            if np.max(np.abs(changes[1] - changes[0] * means) * np.sqrt(variances)) < tuning.STALL:
                break
            self._precisions, self._shifts = precisions + changes[0] / 2, shifts + changes[1] / 2
        self.left_out = ndtr(self._signs * scores)
        squares = (precisions * centres**2 - 2 * centres * shifts - spreads * shifts**2) / (1 + precisions * spreads)
        cost = (
            np.log(factor.diagonal())
            - log_ndtr(scores)
            - (shifts * means + squares + np.log1p(precisions * spreads)) / 2
        )
        return float(cost.sum()), dual, whitening


@dataclass(frozen=True, eq=False)
class Classifier:
    """The last of the `parameters` is the log amplitude, and the others are the covariance's."""

    covariance: StationaryCovariance
    parameters: np.ndarray
    x: np.ndarray
    dual: np.ndarray
    whitening: np.ndarray

    def _prior(self, left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
        parts = self.covariance.cross(self.parameters[:-1], left, right)
        return [np.exp(self.parameters[-1]) * part + tuning.DOUBT for part in parts]

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        chances = []
        for part in np.array_split(points, 1 + len(points) // tuning.LARGEST_MATRIX):
            cross, prior = self._prior(self.x, part)
            chances.append(ndtr(self.dual @ cross / np.sqrt(1 + prior - np.sum((self.whitening @ cross) ** 2, axis=0))))
        return np.concatenate(chances)

    def draws(self, points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Of the chances, as (points, draws)."""
        cross = self._prior(self.x, points)[0]
        explained = self.whitening @ cross
        root = cholesky(self._prior(points, points)[0] - explained.T @ explained)
        return ndtr((self.dual @ cross)[:, None] + root @ rng.standard_normal((len(points), count)))


def _tuned(covariance: StationaryCovariance, x: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """A large amplitude makes the answers certain, and a small one leaves a coin that is the same everywhere."""
    features, sites = covariance.features(x), _Sites(np.where(answers, 1.0, -1.0))

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        (gram, pullback), amplitude = covariance.gram(parameters[:-1], features), np.exp(parameters[-1])
        cost, dual, whitening = sites.fitted(amplitude * gram + tuning.DOUBT)
        slope = amplitude / 2 * (whitening.T @ whitening - np.outer(dual, dual))
        by_amplitude = np.vdot(slope, gram)
        penalty, pull = pooling_cost(parameters, x.shape[1])
        return cost + penalty, np.append(pullback(slope), by_amplitude) + pull

    highest = tuning.LOG_RANGE[1]
    starts = [np.append(covariance.start, log_amplitude) for log_amplitude in (-highest, highest)]
    start, bounds = min(starts, key=lambda each: objective(each)[0]), [*covariance.bounds, (-highest, 2 * highest)]
    options = {"maxfun": tuning.STEPS, "ftol": tuning.STALL, "maxls": tuning.TRIES}
    return scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def fit_classifier(
    measures: Sequence[Measure], x: np.ndarray, answers: np.ndarray, rng: np.random.Generator
) -> tuple[Classifier, np.ndarray]:
    """With the chance of a yes at each point when it is left out.

    Of many points, it is tuned on a few hundred, and then given those that it is least sure of. They are picked
    without looking at their answers, which would bias it.
    """
    covariance = StationaryCovariance([standardised(each, physical_coordinate(each)) for each in measures])
    rows = rng.permutation(len(x))[: 2 * tuning.SMALL_MATRIX]
    parameters = _tuned(covariance, x[rows], answers[rows])

    def given(rows: np.ndarray) -> tuple[Classifier, np.ndarray]:
        sites = _Sites(np.where(answers[rows], 1.0, -1.0))
        prior = np.exp(parameters[-1]) * covariance.gram(parameters[:-1], covariance.features(x[rows]))[0]
        classifier = Classifier(covariance, parameters, x[rows], *sites.fitted(prior + tuning.DOUBT)[1:])
        chances = classifier.probabilities(x)
        chances[rows] = sites.left_out
        return classifier, chances

    classifier, chances = given(rows)
    if len(rows) == len(x):
        return classifier, chances
    doubts = chances * (1 - chances) + FAINT
    return given(np.argsort(rng.exponential(size=len(x)) / doubts)[: tuning.MOST_CONDITIONED_RUNS])
