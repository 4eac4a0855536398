"""A posterior's white noise, where it was stated or is found to vary."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.noise_shapes import NoiseShape, learned_shape, shape_covariance, stated_shape, with_misfit
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Prepared, normal_scores, relative
from otttn.inference.probes import probes_of
from otttn.inference.process import Process


def _residuals(posterior: Posterior, runs: Prepared) -> np.ndarray:
    return runs.unmerged.y - (posterior.mean(runs.unmerged.x) - runs.units.offset) / runs.units.scale


def _stated_with_misfit(posterior: Posterior, runs: Prepared, noises: np.ndarray | float) -> np.ndarray:
    """As variances, for some runs with these relative noises."""
    assert runs.stated is not None
    stated, squares = runs.stated * runs.unmerged.noises, _residuals(posterior, runs) ** 2
    return noises * runs.stated + np.array([with_misfit(*pair) for pair in zip(stated.T, squares.T)])


def _squares(
    posterior: Posterior, runs: Prepared, left_out: np.ndarray | None, rows: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Squared residuals, and the variance in them that is no noise.

    A fit follows a part of the noise, most of all where runs weigh much. So they are those left out, where known.
    """
    residuals = _residuals(posterior, runs)[rows]
    misses = np.nan * residuals if left_out is None else (runs.unmerged.y - left_out)[rows]
    is_known = ~np.isnan(misses)
    return np.where(is_known, misses, residuals) ** 2, posterior.variances(runs.unmerged.x[rows]) * is_known


def with_noise(
    posterior: Posterior, runs: Prepared, left_out: np.ndarray | None, law: InputLaw, rng: np.random.Generator
) -> Posterior:
    """Residuals are searched for a shape only where they are mostly noise. `left_out` predicts the unmerged runs."""
    data, noise, shapes = runs.unmerged, posterior.noise, dict[int, NoiseShape]()
    outputs = np.flatnonzero((noise > posterior.spreads) | (runs.stated is not None))
    if runs.stated is not None:
        noise = np.where(noise < 2 * runs.stated, runs.stated, noise)
    if 0 < len(outputs) <= tuning.MOST_SEPARATE_OUTPUTS:
        rows = rng.permutation(len(data))[: tuning.MOST_CONDITIONED_RUNS]
        probes = probes_of(law, tuning.LARGEST_MATRIX, rng)
        shape_of: Callable[..., Process | None]
        if runs.stated is None:
            shape_of, tables = learned_shape, _squares(posterior, runs, left_out, rows)
        else:
            shape_of, tables = stated_shape, (_stated_with_misfit(posterior, runs, data.noises)[rows],)
        for output in outputs.tolist():
            at_runs, at_probes = (posterior.mean.marginal([output])(x)[:, 0] for x in (data.x[rows], probes.x))
            covariance, x = shape_covariance(law, at_runs), np.column_stack([data.x[rows], at_runs])
            process = shape_of(covariance, x, *(table[:, output] for table in tables))
            if process:
                level = probes.mean(NoiseShape(process, 0.0)(probes.x, at_probes))
                shapes[output] = NoiseShape(process, float(np.log(level)))
    return replace(posterior, noise=noise, shapes=shapes, totals=posterior.totals + noise - posterior.noise)


def _are_white(posterior: Posterior, runs: Prepared, law: InputLaw) -> np.ndarray:
    """Residuals that share their sign with their neighbours' are what the fit misses, and deserve their weight."""
    rows = slice(tuning.MOST_REFINED_RUNS // tuning.FEW)
    scores, signs = normal_scores(law, runs.unmerged.x[rows]), np.sign(_residuals(posterior, runs)[rows])
    pairs = scipy.spatial.KDTree(scores).query(scores, 2)[1]
    return np.sum(signs[pairs[:, 0]] * signs[pairs[:, 1]], axis=0) < 2 * np.sqrt(len(signs))


def wanted_noises(posterior: Posterior, runs: Prepared, law: InputLaw) -> np.ndarray | float:
    """For the next fit to these runs, which are as they were prepared."""
    if runs.stated is not None:
        return relative(_stated_with_misfit(posterior, runs, runs.data.noises))
    if not posterior.shapes:
        return 1.0
    # What an accurate fit to many runs leaves looks like noise, but is in degrees too high for neighbours to share.
    is_noise = _are_white(posterior, runs, law) & (posterior.errors > tuning.QUIET)
    return relative(np.where(is_noise, posterior.noise_shapes(runs.data.x), 1.0))


def is_worth_refitting(used: np.ndarray | float, wanted: np.ndarray | float) -> bool:
    """Whether least squares loses much by weighting for one noise under the other, in a fair share of outputs."""
    ratios = np.atleast_2d(wanted / used)
    return bool(np.mean(ratios.mean(axis=0) * np.mean(1 / ratios, axis=0) > tuning.MARGIN) >= 1 / tuning.FEW)
