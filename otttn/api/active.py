"""Learning from a model, at points that the algorithm chooses."""

from __future__ import annotations

import os
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.algorithm import Algorithm, input_names
from otttn.api.arguments import (
    as_choice,
    as_distribution,
    as_integer,
    as_model,
    as_positive,
    as_sample,
    class_name,
    draw_seed,
)
from otttn.api.display import progress_bar
from otttn.api.execution import ModelError, ModelRunner
from otttn.api.journal import open_journal
from otttn.api.marginals import is_independent, law_of
from otttn.api.result import Study
from otttn.hopca.algorithm import DEFAULT_TOLERANCE, HopcaOptions
from otttn.hopca.oracle import Oracle, points_of
from otttn.learning.active import ActiveLearner, default_budget
from otttn.learning.campaign import Campaign
from otttn.learning.selection import Record

MOST_CALLS = 10_000_000


class HOPCAAlgorithm(Algorithm):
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
        self._distribution = as_distribution(distribution)
        super().__init__(self._distribution.getDimension())
        self._model = as_model(model, self._distribution)
        names = list(self._distribution.getDescription()), list(self._model.getInputDescription())
        self._input_names = input_names(self._dimension, *names)
        self._output_names = list(self._model.getOutputDescription())
        self._options = HopcaOptions()
        self._budget: int | None = None
        self._refinement = True
        self._executor: Executor | None = None
        self._block_size: int | None = None
        self._journal: str | os.PathLike[str] | None = None
        self._seed: int | None = None
        self._finished: dict[bytes, np.ndarray] = {}

    def getDistribution(self) -> ot.Distribution:
        return ot.Distribution(self._distribution)

    def setMaximumCallsNumber(self, calls: int | None) -> None:
        """A hard limit on the runs, those that check the error included."""
        self._budget = None if calls is None else as_integer(calls, "maximum number of calls", 2, MOST_CALLS)

    def getMaximumCallsNumber(self) -> int | None:
        return self._budget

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

    def setExecutor(self, executor: Executor | None) -> None:
        """Submit the runs of each batch to a ``concurrent.futures.Executor``."""
        if executor is not None and not isinstance(executor, Executor):
            raise TypeError(
                f"The executor must be a concurrent.futures.Executor, not a {type(executor).__name__}. "
                "With Dask, pass client.get_executor()."
            )
        self._executor = executor

    def getExecutor(self) -> Executor | None:
        return self._executor

    def setJournal(self, path: str | os.PathLike[str] | None) -> None:
        """Record each finished run in this file, and resume from it if it exists."""
        self._journal = None if path is None else os.fspath(path)

    def getJournal(self) -> str | os.PathLike[str] | None:
        return self._journal

    def setBlockSize(self, size: int | None) -> None:
        """The most points in one call of the model: by default a whole batch, but 1 with a journal or an executor."""
        self._block_size = None if size is None else as_integer(size, "block size", 1)

    def getBlockSize(self) -> int | None:
        return self._block_size or (1 if self._journal is not None or self._executor is not None else None)

    def getInputSample(self) -> ot.Sample:
        """Every run that has finished, even if ``run()`` then failed."""
        return as_sample(points_of(list(self._finished), self._dimension), self._input_names)

    def getOutputSample(self) -> ot.Sample:
        return as_sample(np.array(list(self._finished.values())), self._output_names)

    def _identity(self) -> dict[str, Any]:
        """What a journal must agree on. A Python model's code cannot be seen from here, but a formula can."""
        marginals = [self._distribution.getMarginal(index) for index in range(self._dimension)]
        evaluation = self._model.getEvaluation()
        symbolic = class_name(evaluation) == "SymbolicEvaluation"
        copula = None if is_independent(self._distribution) else self._distribution.getCopula()
        return {
            "input names": list(self._model.getInputDescription()),
            "output names": self._output_names,
            "model parameters": list(self._model.getParameter()),
            "formulas": list(evaluation.getImplementation().getFormulas()) if symbolic else [],
            "marginals": [[m.computeQuantile(level)[0] for level in (0.01, 0.2, 0.45, 0.7, 0.99)] for m in marginals],
            "copula parameters": None if copula is None else list(copula.getParameter()),
        }

    def _most_runs(self) -> int:
        """Prescribed ranks bound the runs of a pass by themselves."""
        if self._budget is not None or self._ranks is not None:
            return self._budget or MOST_CALLS
        ambitious = self._tolerance is not None or not self._refinement
        return int(default_budget(self._dimension, ambitious) * (self._options.sampling_factor or 1))

    def run(self) -> None:
        self._seed = draw_seed() if self._seed is None else self._seed
        with ExitStack() as stack:
            journal = None
            if self._journal is not None:
                journal = stack.enter_context(open_journal(self._journal, self._identity(), self._seed))
                journal.record(np.array(self.getInputSample()), np.array(self.getOutputSample()))
                self._seed, self._finished = journal.seed, journal.runs()
            rng = np.random.default_rng(self._seed)
            law = law_of(self._distribution, rng)
            constraints = self._constraints(law)
            constraints.check_sizes(len(self._output_names))
            bar = stack.enter_context(progress_bar("Running the model", " runs", self._verbose, self._budget))

            def report(record: Record) -> None:
                bar.set_postfix_str(f"estimated error {record.error:.1e}")

            def on_finished(points: np.ndarray, values: np.ndarray) -> None:
                if journal is not None:
                    journal.record(points, values)
                bar.update(len(points))

            runner = ModelRunner(self._model, self._executor, self.getBlockSize(), on_finished)
            oracle = Oracle(runner, len(self._output_names), self._most_runs(), self._finished)
            campaign = Campaign(oracle, law, constraints, rng, report)
            learner = ActiveLearner(campaign, self._options, limited=self._budget is not None)
            try:
                outcome = learner.run(self._refinement)
            except ModelError as error:
                error.inputSample, error.outputSample = self.getInputSample(), self.getOutputSample()
                raise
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
        )
        flat = [name for name, column in zip(self._output_names, y.T) if np.all(column == column[0])]
        if flat:
            reason = (
                f"All {len(y)} runs gave the same value of {', '.join(flat)}; it may still vary where none was made."
            )
            study = replace(study, warnings=[reason])
        unset = self._budget is None and self._ranks is None
        self._finish(study, self._tolerance or (DEFAULT_TOLERANCE if unset else None))
