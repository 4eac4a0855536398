"""From raw runs to a function and its posterior, by the method asked for."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.calibration import expected_error, score_for
from otttn.inference.conditioning import posterior_of
from otttn.inference.continuation import limited
from otttn.inference.data import Data, rms
from otttn.inference.evidence import Evidence
from otttn.inference.preparation import Prepared, prepared
from otttn.learning.alternating.algorithm import LearningOptions, learn_by_sweeps
from otttn.learning.alternating.digits import learn_on_digits
from otttn.learning.alternating.sweeps import LARGEST_SOLVE
from otttn.learning.automatic import Learner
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
    residuals = (data.y - outcome.function(data.x)) * data.roots[:, None]
    chosen = outcome.function.tensor.non_zeros / len(outcome.errors)
    return [Evidence(own, np.zeros(1), error * rms(own), chosen) for error, own in zip(outcome.errors, residuals.T)]


def concluded(outcome: Outcome, runs: Prepared, law: InputLaw, rng: np.random.Generator, are_chosen: bool) -> Outcome:
    """In the user's units, with its posterior and the relative errors that this gives."""
    errors = outcome.errors
    if not outcome.measured:
        evidence = outcome.evidence or _plain_evidence(outcome, runs.data)
        errors = np.array([expected_error(*each, are_chosen) for each in zip(errors, evidence)])
    errors = np.where(np.any(runs.data.y != 0, axis=0), errors, _error_of_constants(runs) * (not outcome.measured))
    function = limited(in_user_units(outcome.function, runs), law, errors.max())
    posterior = posterior_of(function, runs, law, errors, rng, outcome.measured)
    return replace(outcome, function=function, errors=posterior.errors, posterior=posterior)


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
    return learn_by_sweeps(data, law, constraints, options, rng, report)


def fit(
    raw: Data,
    law: InputLaw,
    constraints: Constraints,
    options: LearningOptions,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    """Both `raw` and the validation runs are in the user's units, and so is the function returned."""
    constraints.check_sizes(raw.y.shape[1], LARGEST_SOLVE)
    runs = prepared(raw, law)
    if len(runs.data) < 2:
        raise ValueError(f"The sample has {len(runs.data)} distinct point, but at least 2 are needed.")
    options = replace(options, validation=options.validation and runs.units.reduced(options.validation))
    with one_blas_thread():
        return concluded(learned(runs.data, law, constraints, options, rng, report), runs, law, rng, are_chosen=False)
