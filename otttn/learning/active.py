"""Learning from a model that can be run."""

from __future__ import annotations

import numpy as np

from otttn.analysis.moments import standard_deviation
from otttn.bases.law import InputLaw
from otttn.hopca.algorithm import Hopca, HopcaOptions
from otttn.hopca.oracle import Oracle, keys_of
from otttn.learning.selection import Outcome, Record, rms
from otttn.network.constraints import Constraints


def one_pass(
    oracle: Oracle, law: InputLaw, constraints: Constraints, options: HopcaOptions, rng: np.random.Generator
) -> Outcome:
    """HOPCA alone. The runs that built the subspaces, which the root does not reproduce, estimate the error."""
    algorithm = Hopca(oracle, law, constraints, options, rng)
    function = algorithm.run()
    x, y = oracle.runs(law.dimension)
    fitted = set(keys_of(algorithm.fitted_points))
    unseen = np.array([key not in fitted for key in keys_of(x)])
    deviations = standard_deviation(function)
    residuals = (y - function(x)) / np.where(deviations > 0, deviations, function.scale)
    errors = np.sqrt(np.mean(residuals[unseen if unseen.any() else ~unseen] ** 2, axis=0))
    return Outcome(function, errors, [Record("hopca", function.tensor.storage, rms(residuals), rms(errors), len(x))])
