"""The average of the best candidates, as one network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from otttn.inference import tuning
from otttn.inference.probes import probes_of
from otttn.learning.combining import weighted_sum
from otttn.learning.problem import Problem
from otttn.learning.scoring import Candidate
from otttn.linear.precision import TINY


def _contenders(candidates: Sequence[Candidate]) -> list[Candidate]:
    ranked = sorted(candidates, key=lambda candidate: candidate.error)
    # One that is no better than the constant has only its luck to offer.
    close = [each for each in ranked if each.is_reference or each.error < 1]
    close = [each for each in close if each.error < tuning.MARGIN * tuning.DOUBT * ranked[0].error]
    # Networks of one lineage are near copies, and must not crowd out the starts.
    starts = [each for each in close[tuning.MOST_AVERAGED :] if each.is_reference or each.evidence.gap]
    return close[: tuning.MOST_AVERAGED] + starts or ranked[:1]


def _reconciled(close: Sequence[Candidate], distances: np.ndarray, witness: Candidate, apart: np.ndarray) -> np.ndarray:
    """Two candidates further apart than their errors allow cannot both be right, and share the excess.

    More of it goes to one that is not a reference, and to the one further `apart` from the witness, which is.
    """
    errors = np.array([candidate.error for candidate in close]) + TINY
    excess = np.maximum(distances - tuning.MARGIN * (errors**2 + errors[:, None] ** 2), 0)
    blame = np.clip((apart[:, None] - apart) / (distances + (witness.error / 2) ** 2 + TINY), -1, 1)
    reliable = np.array([candidate.is_reference for candidate in close])
    blame = np.where(reliable != reliable[:, None], 1.0 * reliable - reliable[:, None], blame)
    return np.sqrt(errors**2 + np.average(excess * (1 + blame) / 2, axis=1, weights=errors**-tuning.MARGIN))


def _simplex_minimum(covariance: np.ndarray) -> np.ndarray:
    """The positive weights of sum one with the least variance; those that barely count are dropped."""
    eigenvalues, vectors = np.linalg.eigh(covariance)
    root = vectors.T * np.sqrt(np.maximum(eigenvalues, tuning.INVISIBLE))[:, None]
    # Least squares with one more row for the sum gives the same weights up to a factor.
    weights = scipy.optimize.nnls(np.vstack([np.ones(len(root)), root]), np.eye(1, len(root) + 1)[0])[0]
    weights[weights < 2 * tuning.INVISIBLE * weights.sum()] = 0.0
    return weights / weights.sum()


def _doubted(best: Candidate, witness: Candidate, rivalry: float) -> Candidate:
    """What the witness doubts far past the runs, another fit knows only as far as it is many times better."""
    far = max(witness.evidence.rivalry**2 - witness.own**2, 0) ** 0.5
    far *= min(tuning.DOUBT * best.own / (witness.own + TINY), 1)
    return replace(best, evidence=replace(best.evidence, rivalry=max(rivalry, far, best.evidence.rivalry)))


def averaged(
    problem: Problem, candidates: Sequence[Candidate], witness: Candidate, rng: np.random.Generator
) -> Candidate:
    """The convex combination with the least estimated error, or the best alone if that gains little.

    Errors are correlated as the leave-one-out residuals are, and as the candidates agree at fresh probes.
    Those are many, since accurate fits part only in small corners.
    """
    close = _contenders(candidates)
    if len(close) == 1 or problem.validation is not None:
        return _doubted(close[0], witness, 0.0)
    probes = probes_of(problem.law, tuning.LAST_PROBES, rng)
    *values, seen = (each.function(probes.x)[:, 0] for each in [*close, witness])
    distances, apart = np.split(np.array([probes.mean(((values - own) ** 2).T) for own in [*values, seen]]), [-1])
    errors, left_out = (
        _reconciled(close, distances, witness, apart[0]),
        np.array([each.evidence.left_out for each in close]),
    )
    place, products = int(np.argmin(errors)), np.outer(errors, errors)
    best, residuals = close[place], left_out / (np.linalg.norm(left_out, axis=1, keepdims=True) + TINY)
    by_probes = np.maximum((errors**2 + errors[:, None] ** 2 - distances) / 2, products / tuning.DOUBT)
    covariance = (by_probes + residuals @ residuals.T * products) / (2 * errors[place] ** 2)
    # Each candidate has some error that neither measure shows, which makes it worth spreading the bets.
    weights = _simplex_minimum(covariance + tuning.NEGLIGIBLE * np.diag(covariance.diagonal()))
    reducible = np.sqrt(max(errors[place] ** 2 - best.evidence.noise, (tuning.NEGLIGIBLE * errors[place]) ** 2))
    centre, members = values[place], np.flatnonzero(weights)
    if (1 - weights @ covariance @ weights) * errors[place] ** 2 > (tuning.NEGLIGIBLE * 2 * reducible) ** 2:
        function = weighted_sum(
            [close[k].function for k in members], weights[members], problem.law.marginals, reducible
        )
        if probes.mean((function(probes.x)[:, 0] - weights @ values) ** 2) < (reducible / 2) ** 2:
            evidence, centre = replace(best.evidence, left_out=weights @ left_out), weights @ values
            best = replace(best, origin="average", function=function, evidence=evidence)
    trust = np.array([each.error + TINY for each in close]) ** -2
    rivalry = np.sqrt(np.average(probes.mean(((values - centre) ** 2).T), weights=trust))
    return _doubted(replace(best, error=best.own), witness, float(rivalry))
