"""A posterior's white noise, where it was stated or is found to vary."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.noise import NoiseShape, noise_shape, with_misfit
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Prepared, relative
from otttn.inference.probes import probes_of


def _misfits(posterior: Posterior, runs: Prepared) -> tuple[np.ndarray, np.ndarray]:
    """The squared residuals of the unmerged runs, and for each output what they hold beyond any stated noise."""
    data = runs.unmerged
    squares = (data.y - (posterior.mean(data.x) - runs.units.offset) / runs.units.scale) ** 2
    pairs = () if runs.stated is None else zip((data.noises * runs.stated).T, squares.T)
    return squares, np.array([with_misfit(*pair) for pair in pairs])


def with_noise(posterior: Posterior, runs: Prepared, law: InputLaw, rng: np.random.Generator) -> Posterior:
    """Residuals are searched for a shape only where they are mostly noise."""
    data, noise, shapes = runs.unmerged, posterior.noise, dict[int, NoiseShape]()
    outputs = np.flatnonzero((noise > posterior.spreads) | (runs.stated is not None))
    if not len(outputs):
        return posterior
    (variances, misfits), rows = _misfits(posterior, runs), rng.permutation(len(data))[: tuning.MOST_CONDITIONED_RUNS]
    if runs.stated is not None:
        variances, noise = data.noises * runs.stated + misfits, np.where(noise < 2 * runs.stated, runs.stated, noise)
    probes = probes_of(law, tuning.LARGEST_MATRIX, rng)
    for output in outputs.tolist() if len(noise) <= tuning.MOST_SEPARATE_OUTPUTS else ():
        at_runs, at_probes = (posterior.mean(x)[:, output] for x in (data.x[rows], probes.x))
        if process := noise_shape(data.x[rows], at_runs, variances[rows, output], runs.stated is not None, law):
            shapes[output] = NoiseShape(process, np.log(probes.mean(NoiseShape(process, 0.0)(probes.x, at_probes))))
    return replace(posterior, noise=noise, shapes=shapes, totals=posterior.totals + noise - posterior.noise)


def wanted_noises(posterior: Posterior, runs: Prepared, stated: np.ndarray | float) -> np.ndarray | float:
    """For the next fit to these runs. `stated` are their noises as they were prepared."""
    if runs.stated is not None:
        return relative(stated * runs.stated + _misfits(posterior, runs)[1])
    return relative(posterior.noise_shapes(runs.data.x)) if posterior.shapes else 1.0


def is_worth_refitting(used: np.ndarray | float, wanted: np.ndarray | float) -> bool:
    """Whether least squares loses much by weighting for one noise under the other."""
    ratios = np.atleast_2d(wanted / used)
    return bool(np.max(ratios.mean(axis=0) * np.mean(1 / ratios, axis=0)) > tuning.MARGIN)
