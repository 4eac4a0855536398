"""Learning from a model, at points that the algorithm chooses."""

from __future__ import annotations

from dataclasses import replace

import openturns as ot

from otttn.api.algorithm import Algorithm
from otttn.api.arguments import as_choice, as_positive
from otttn.api.laws.checks import flat_outputs
from otttn.api.laws.marginals import law_of
from otttn.api.running.caller import MOST_CALLS, ModelCaller
from otttn.api.study import Study
from otttn.design.accuracy import ActiveLearner, default_budget
from otttn.design.campaign import Campaign
from otttn.design.digits import DigitLearner
from otttn.hopca.algorithm import DEFAULT_TOLERANCE, HopcaOptions
from otttn.learning.records import Record


class HOPCAAlgorithm(Algorithm, ModelCaller):
    """Learns a tree tensor network by running the model where it chooses.

    Give it a tolerance, a budget of runs, or both. No point is run twice, and calling ``run()``
    again, after a failure or with new settings, reuses the runs already made.

    Parameters
    ----------
    model : ot.Function
        The simulator.
    distribution : ot.Distribution
        The law of the inputs.
    """

    def __init__(self, model: ot.Function, distribution: ot.Distribution) -> None:
        ModelCaller.__init__(self, model, distribution)
        Algorithm.__init__(self, self._distribution.getDimension())
        self._options = HopcaOptions()
        self._refinement = True

    def setSamplingFactor(self, factor: float | None) -> None:
        """The number of slices per rank at each node. By default it is 1 with fixed ranks, and otherwise adapted."""
        if factor is not None and as_positive(factor, "sampling factor") < 1:
            raise ValueError(f"The sampling factor must be at least 1, not {factor}.")
        self._options = replace(self._options, sampling_factor=factor)

    def getSamplingFactor(self) -> float | None:
        return self._options.sampling_factor

    def setProjection(self, projection: str) -> None:
        """``"interpolation"``, or ``"least-squares"``, which takes more runs and copes with noise."""
        choices = ("interpolation", "least-squares")
        self._options = replace(self._options, projection=as_choice(projection, "projection", choices))

    def getProjection(self) -> str:
        return self._options.projection

    def setRefinement(self, refine: bool) -> None:
        """False gives one pass of the published algorithm, with no joint fit and no runs spent on the error."""
        self._refinement = bool(refine)

    def getRefinement(self) -> bool:
        return self._refinement

    def _most_runs(self) -> int:
        """Prescribed ranks bound the runs of a pass by themselves."""
        if self._budget is not None or self._ranks is not None:
            return self._budget or MOST_CALLS
        ambitious = self._tolerance is not None or self._is_tensorized() or not self._refinement
        return int(default_budget(self._dimension, ambitious) * (self._options.sampling_factor or 1))

    def run(self) -> None:
        with self._session(self._most_runs()) as (oracle, rng, bar):
            law = law_of(self._distribution, rng)
            constraints = self._constraints(law)
            constraints.check_sizes(len(self._output_names))

            def report(record: Record) -> None:
                bar.set_postfix_str(f"estimated error {record.error:.1e}")

            campaign = Campaign(
                oracle, law, constraints, "automatic" if self._is_searchable() else "alternating", rng, report
            )
            settings = campaign, self._options, self._budget is not None
            if any(constraints.digits):
                outcome = DigitLearner(*settings).run(self._refinement)
            else:
                outcome = ActiveLearner(*settings).run(self._refinement)
        x, y = oracle.runs(self._dimension)
        study = Study(
            outcome.function,
            outcome.errors,
            outcome.history,
            self._distribution,
            x,
            y,
            self._input_names,
            self._output_names,
            campaign.weights(x),
            self._settings(),
            outcome.method,
            given=outcome.posterior and outcome.posterior.with_errors(outcome.errors),
        )
        study = replace(study, warnings=flat_outputs(y, self._output_names))
        unset = self._budget is None and self._ranks is None
        self._finish(study, self._tolerance or (DEFAULT_TOLERANCE if unset else None))
