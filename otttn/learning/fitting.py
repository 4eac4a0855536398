"""From raw runs to a function and its posterior, by the method asked for."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.calibration import expected_error, score_for, white_part
from otttn.inference.conditioning import posterior_of
from otttn.inference.continuation import limited
from otttn.inference.data import Data, rms
from otttn.inference.discord import check_sizes
from otttn.inference.ensemble import best_ensemble
from otttn.inference.evidence import Evidence
from otttn.inference.kinship import spaced
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Prepared, prepared
from otttn.inference.uneven_noise import is_worth_refitting, wanted_noises, with_noise
from otttn.learning.alternating.algorithm import LearningOptions, learn_by_sweeps
from otttn.learning.alternating.digits import learn_on_digits
from otttn.learning.alternating.sweeps import LARGEST_SOLVE
from otttn.learning.automatic import Learner
from otttn.learning.classifying import Classifying
from otttn.learning.guiding import guide_from
from otttn.learning.records import Outcome, Report
from otttn.linear.factorisations import one_blas_thread
from otttn.network.constraints import Constraints
from otttn.network.function import TensorFunction


def in_user_units(function: TensorFunction, runs: Prepared) -> TensorFunction:
    """An output that never varied is returned as exactly that constant."""
    varying = np.any(runs.data.y != 0, axis=0)
    function = replace(function, tensor=function.tensor.scaled(varying), offset=function.offset * varying)
    return function.rescaled(runs.units.offset, runs.units.scale)


def _error_of_constants(runs: Prepared) -> np.ndarray:
    """Beside outputs that vary, a constant is believed.

    Runs that all agree may only have missed where the model varies. That is likely if they are few,
    or if they give the zero of a model with a threshold.
    """
    is_doubted = len(runs.data) < tuning.FAR_BEHIND or not runs.units.offset.any()
    return np.full(len(runs.scatter), float(is_doubted and not runs.data.y.any()))


def _plain_evidence(outcome: Outcome, data: Data) -> list[Evidence]:
    """For scores that came with none: all that tells noise from error is how closely the runs were fitted."""
    residuals = (data.y - outcome.function(data.x)) * np.sqrt(data.weights)[:, None]
    chosen = outcome.function.tensor.non_zeros / len(outcome.errors)
    return [Evidence(own, np.zeros(1), error * rms(own), chosen) for error, own in zip(outcome.errors, residuals.T)]


def concluded(outcome: Outcome, runs: Prepared, law: InputLaw, rng: np.random.Generator, are_chosen: bool) -> Outcome:
    """In the user's units, with its posterior and the relative errors that this gives."""
    errors = outcome.errors
    if not outcome.measured:
        evidence = outcome.evidence or _plain_evidence(outcome, runs.data)
        misses = runs.data.rows(slice(tuning.MOST_REFINED_RUNS)).errors(outcome.function)
        # A fit may take noise for roughness, but its residuals still show it.
        evidence = [
            replace(own, noise=max(own.noise, white_part(rms(own.left_out), miss, own.gap)))
            for own, miss in zip(evidence, misses)
        ]
        errors = np.array([expected_error(*each, are_chosen) for each in zip(errors, evidence)])
    errors = np.where(np.any(runs.data.y != 0, axis=0), errors, _error_of_constants(runs) * (not outcome.measured))
    function = limited(in_user_units(outcome.function, runs), law, errors.max())
    gaps = np.array([own.gap for own in outcome.evidence] or [0.0])
    posterior = posterior_of(function, runs, law, errors, rng, outcome.measured, gaps=gaps, doubts=outcome.doubts)
    posterior = with_noise(posterior, runs, outcome.left_out_at(runs.unmerged.x), law, rng)
    left_out = outcome.left_out and replace(
        outcome.left_out, y=runs.units.offset + runs.units.scale * outcome.left_out.y
    )
    return replace(outcome, function=function, errors=posterior.errors, posterior=posterior, left_out=left_out)


def _check_slopes(data: Data, law: InputLaw, rng: np.random.Generator) -> None:
    """The default learner's process does so as it goes."""
    for output in spaced(data.y.shape[1], tuning.FEW):
        if (own := data.column(output)).slopes is not None and law.dimension <= tuning.MOST_PROCESS_INPUTS:
            first = own.shuffled(rng).first(2 * tuning.SMALL_MATRIX)
            best_ensemble(law.marginals, first, Data.at(first.x), tuning.MINOR, rng)


def learned(
    data: Data,
    law: InputLaw,
    constraints: Constraints,
    options: LearningOptions,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    def automatic(constraints: Constraints) -> Outcome:
        constraints = replace(constraints, tolerance=constraints.tolerance and score_for(constraints.tolerance))
        return Learner(law, constraints, rng, report).fit(data, options.validation)

    if any(constraints.digits):
        pilot = automatic if options.method == "automatic" else None
        return replace(learn_on_digits(data, law, constraints, options, rng, report, pilot), method=options.method)
    if options.method == "automatic":
        return automatic(constraints)
    _check_slopes(data, law, rng)
    return learn_by_sweeps(data, law, constraints, options, rng, report)


def _prepared(raw: Data, law: InputLaw) -> Prepared:
    runs = prepared(raw, law)
    if len(runs.data) < 2:
        raise ValueError(f"The sample has {len(runs.data)} distinct point, but at least 2 are needed.")
    return runs


def reweighted(
    runs: Prepared, law: InputLaw, learn: Callable[[Data], Outcome], rng: np.random.Generator, are_chosen: bool
) -> Outcome:
    """Again while the residuals ask for quite other weights, unless those only make the fit worse."""

    def weighted_for(noises: np.ndarray | float) -> tuple[Outcome, Posterior]:
        own = replace(runs, data=replace(runs.data, noises=noises))
        outcome = concluded(learn(own.data), own, law, rng, are_chosen)
        assert outcome.posterior
        return outcome, outcome.posterior

    outcome, posterior = weighted_for(used := runs.data.noises)
    for _ in range(tuning.TRIES - 1):
        if not is_worth_refitting(used, wanted := wanted_noises(posterior, runs, law)) or not np.ndim(wanted):
            break
        other, its_posterior = weighted_for(used := wanted)
        if np.any(tuning.PROGRESS * other.errors > outcome.errors):
            break
        outcome, posterior = other, its_posterior
    return outcome


def fit(
    raw: Data,
    law: InputLaw,
    constraints: Constraints,
    options: LearningOptions,
    rng: np.random.Generator,
    report: Report,
    cheaper: Sequence[Data] = (),
) -> Outcome:
    """All runs are in the user's units, and so is the function returned.

    Of the `cheaper` models' runs, the largest sample is fitted first, and each fit guides those after it.
    """
    constraints.check_sizes(raw.y.shape[1], LARGEST_SOLVE)
    runs, fits = _prepared(raw, law), list[tuple[Posterior, Prepared]]()
    check_sizes(runs.data)

    def guided(runs: Prepared, validation: Data | None, rng: np.random.Generator) -> Outcome:
        data = replace(runs.data, guides=[guide_from(*each, runs.data.x) for each in fits])
        own = replace(options, validation=validation and runs.units.reduced(validation))
        learn = partial(learned, law=law, constraints=constraints, options=own, rng=rng, report=report)
        return reweighted(replace(runs, data=data), law, learn, rng, are_chosen=False)

    with one_blas_thread():
        for each in [_prepared(each, law) for each in sorted(cheaper, key=len, reverse=True)]:
            # The fit to the fine runs alone must not depend on what was drawn here.
            posterior = guided(each, None, copy.deepcopy(rng)).posterior
            assert posterior
            fits.append((posterior, each))
        return guided(runs, options.validation, rng)


def fit_chances(
    raw: Data,
    law: InputLaw,
    constraints: Constraints,
    validation: Data | None,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    """For outputs that are 0 or 1."""
    runs, learner = _prepared(raw, law), Classifying(law, constraints, rng, report)
    learner.tops = 1 / runs.units.scale
    with one_blas_thread():
        outcome = learner.fit(runs.data, validation and runs.units.reduced(validation))
        outcome = concluded(outcome, runs, law, rng, are_chosen=False)
    assert outcome.posterior
    function = replace(outcome.function, is_probability=True)
    return replace(outcome, function=function, posterior=replace(outcome.posterior, mean=function))
