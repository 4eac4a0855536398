"""Building the posterior of any fitted function, from its runs and what is known of its error at points like them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.between import Between
from otttn.inference.calibration import white_part
from otttn.inference.continuation import Continuation
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.data import Data
from otttn.inference.extrapolation import unseen_by
from otttn.inference.kinship import means_of, nearness
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Prepared, prepared
from otttn.inference.probes import probes_of
from otttn.inference.process import Process, fit_process
from otttn.inference.sources import Source
from otttn.linear.factorisations import one_blas_thread
from otttn.linear.precision import TINY
from otttn.network.function import TensorFunction


def _components(data: Data) -> tuple[np.ndarray, np.ndarray]:
    """Matrices to and from what gets sources of its own: each of a few outputs, or the means of clusters of many."""
    outputs = data.y.shape[1]
    if outputs <= tuning.MOST_SEPARATE_OUTPUTS:
        return np.eye(outputs), np.eye(outputs)
    inward = means_of(data.y, tuning.MOST_SEPARATE_OUTPUTS)
    return inward, nearness(data.y, data.y @ inward)


def _process(data: Data, law: InputLaw, error: float) -> Process:
    """It only gives the error its shape, so a part of the runs will do, and an exact fit needs no tuning."""
    covariance = StationaryCovariance.of(law.marginals)
    parameters = np.append(covariance.start, tuning.FIRST_LOG_NUGGET)
    if error > tuning.ENOUGH and np.ptp(data.y) > 0:
        parameters = fit_process(covariance, data.rows(slice(tuning.SMALL_MATRIX))).parameters
    return Process(covariance, parameters, data.rows(slice(tuning.MOST_CONDITIONED_RUNS)))


def _total_variances(function: TensorFunction, data: Data, probes: Data) -> np.ndarray:
    """Of the function under the law, without what lies so far from the runs' outputs that it is likely error."""
    low, high = data.y.min(axis=0), data.y.max(axis=0)
    reach = tuning.DOUBT * (high - low)
    parts = np.array_split(probes.x, 1 + len(probes) * len(low) // tuning.MOST_VALUES)
    values = np.vstack([np.clip(function(part), low - reach, high + reach) for part in parts])
    return probes.mean((values - probes.mean(values)) ** 2) * (high > low)


def _unseen_share(data: Data) -> float:
    """Cheaper runs have seen all of an output but this share of its deviation."""
    return min(2 * data.unguided_share, 1) if data.guides and len(data) > tuning.FEW else 1.0


def posterior_of(
    function: TensorFunction,
    runs: Prepared,
    law: InputLaw,
    errors: np.ndarray,
    rng: np.random.Generator,
    is_measured: bool = False,
    process: Process | None = None,
    gaps: np.ndarray | float = 0.0,
    doubts: Data | None = None,
) -> Posterior:
    """The function is in the user's units, and its `errors` in those of the runs.

    Unless they were measured on fresh points of the law, what the design cannot see is added to them.
    `process` is one already fitted to the runs of a single output. `gaps` are what copying lost, which is no noise.
    `doubts` are the fit's own variances at some probes.
    """
    data, probes = replace(runs.data, slopes=None).shuffled(rng), probes_of(law, tuning.LARGEST_MATRIX, rng)
    reduced = replace(
        function,
        offset=(function.offset - runs.units.offset) / runs.units.scale,
        scale=function.scale / runs.units.scale,
        is_probability=False,
    )
    misses = np.minimum(data.rows(slice(tuning.MOST_REFINED_RUNS)).errors(reduced), tuning.WHITEST * errors)
    white = np.maximum(white_part(errors, misses, gaps), misses**2)
    smooth, (inward, outward) = errors**2 - white, _components(data)
    is_separate = len(errors) <= tuning.MOST_SEPARATE_OUTPUTS
    portions = outward + TINY * np.eye(len(outward), 1) * ~outward.any(axis=0)
    portions *= np.sqrt(smooth) / np.linalg.norm(portions, axis=0)

    mixed = reduced.tensor.map_outputs(reduced.scale[:, None] * inward)
    parts = replace(reduced, tensor=mixed, offset=np.zeros(len(outward)), scale=np.ones(len(outward)))
    by_part = (np.abs(inward) / np.abs(inward).sum(axis=0)).T
    unseen = [None] * len(outward) if is_measured else unseen_by(data, law, parts, np.sqrt(by_part @ white), rng)

    def sources(k: int) -> Iterator[tuple[Source | None, np.ndarray]]:
        own, shares = data.column(k) if is_separate else data.combined(inward[:, [k]]), by_part[k]
        error = float(np.sqrt(errors**2 @ shares))
        given = process or _process(own, law, error)
        # Each run that the process is given stands for several, and is that much less noisy.
        noise_ratio = white @ shares * len(given.data) / len(data) / (smooth @ shares + TINY)
        between = Between.of(given, noise_ratio)
        if doubts and (doubts.y @ shares).any():
            between = between.following(doubts.combined(shares[:, None]))
        yield between, portions[k]
        yield unseen[k], outward[k] * _unseen_share(own)
        yield Continuation.of(parts.marginal([k]), law, data.x[: tuning.SMALL_MATRIX], error), outward[k]

    found = [(source, row) for k in range(len(outward)) for source, row in sources(k) if source]
    masses = np.array([probes.mean(source.variances(probes.x)) for source, _ in found])
    # A process gives only a shape, whose mass its loadings must not depend on.
    loadings = np.array(
        [row / (mass**0.5 if isinstance(own, Between) else 1) for (own, row), mass in zip(found, masses)]
    )
    noise = white + runs.scatter * (not is_measured)
    totals = _total_variances(reduced, data, probes) + masses @ loadings**2 + noise
    totals = np.where(totals > 0, totals, 1.0)
    return Posterior(function, runs.units.scale, [source for source, _ in found], loadings, masses, noise, totals)


def posterior_with(
    function: TensorFunction, raw: Data, law: InputLaw, errors: np.ndarray, rng: np.random.Generator
) -> Posterior:
    """For a function whose relative errors are already known."""
    kept = rng.permutation(np.flatnonzero(raw.weights > 0))[: tuning.MOST_REFINED_RUNS]
    with one_blas_thread():
        return posterior_of(function, prepared(raw.rows(kept), law), law, errors, rng, True).with_errors(errors)


def _integrals(posterior: Posterior, runs: Data, law: InputLaw) -> list[np.ndarray]:
    """The sources' masses, the means of the noise's shapes, and the variances of the mean."""
    probes, origin = probes_of(law, tuning.LARGEST_MATRIX, np.random.default_rng(0)), runs.y[0]
    reduced = replace(posterior.mean, is_probability=False).rescaled(-origin / posterior.scale, 1 / posterior.scale)
    variances = _total_variances(reduced, replace(runs, y=(runs.y - origin) / posterior.scale), probes)
    return [probes.mean(posterior.source_variances(probes.x)), probes.mean(posterior.noise_shapes(probes.x)), variances]


def under_other_law(posterior: Posterior, runs: Data, old: InputLaw, new: InputLaw) -> Posterior:
    """The same at every point, but integrated anew. The probes' luck is the same under both laws, and cancels."""
    known = posterior.masses, np.ones(1), posterior.totals - posterior.spreads - posterior.noise
    with one_blas_thread():
        masses, levels, variances = (
            after * np.clip((exact + TINY) / (before + TINY), 0.5, 2)
            for exact, before, after in zip(known, _integrals(posterior, runs, old), _integrals(posterior, runs, new))
        )
    shapes = {k: replace(shape, level=shape.level + np.log(levels[k])) for k, shape in posterior.shapes.items()}
    noise = posterior.noise * levels
    totals = variances + masses @ posterior.loadings**2 + noise
    return replace(posterior, masses=masses, noise=noise, totals=np.where(totals > 0, totals, 1.0), shapes=shapes)
