"""What the algorithms that run the model share: the budget, the executor, the journal and the runs so far."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.algorithm import Verbose, input_names
from otttn.api.arguments import as_distribution, as_integer, as_model, as_sample, class_name, draw_seed
from otttn.api.files.journal import open_journal
from otttn.api.laws.marginals import is_independent
from otttn.api.pictures.display import progress_bar
from otttn.api.running.execution import ModelError, ModelRunner
from otttn.design.oracle import Oracle, points_of

MOST_CALLS = 10_000_000


class ModelCaller(Verbose):
    """No point is run twice, and calling ``run()`` again reuses the runs already made."""

    def __init__(self, model: ot.Function, distribution: ot.Distribution) -> None:
        self._distribution = as_distribution(distribution)
        self._model = as_model(model, self._distribution)
        names = list(self._distribution.getDescription()), list(self._model.getInputDescription())
        self._input_names = input_names(self._distribution.getDimension(), *names)
        self._output_names = list(self._model.getOutputDescription())
        self._budget: int | None = None
        self._executor: Executor | None = None
        self._block_size: int | None = None
        self._journal: str | os.PathLike[str] | None = None
        self._seed: int | None = None
        self._finished: dict[bytes, np.ndarray] = {}

    def getDistribution(self) -> ot.Distribution:
        return as_distribution(self._distribution)

    def setMaximumCallsNumber(self, calls: int | None) -> None:
        """A hard limit on the runs, those that check the error included."""
        self._budget = None if calls is None else as_integer(calls, "maximum number of calls", 2, MOST_CALLS)

    def getMaximumCallsNumber(self) -> int | None:
        return self._budget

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
        return as_sample(points_of(list(self._finished), len(self._input_names)), self._input_names)

    def getOutputSample(self) -> ot.Sample:
        return as_sample(np.array(list(self._finished.values())), self._output_names)

    def _identity(self) -> dict[str, Any]:
        """What a journal must agree on. A Python model's code cannot be seen from here, but a formula can."""
        marginals = [self._distribution.getMarginal(index) for index in range(len(self._input_names))]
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

    @contextmanager
    def _session(self, budget: int) -> Iterator[tuple[Oracle, np.random.Generator, Any]]:
        """The model behind its cache, the study's random stream and a progress bar."""
        self._seed = draw_seed() if self._seed is None else self._seed
        with ExitStack() as stack:
            journal = None
            if self._journal is not None:
                journal = stack.enter_context(open_journal(self._journal, self._identity(), self._seed))
                journal.record(np.array(self.getInputSample()), np.array(self.getOutputSample()))
                self._seed, self._finished = journal.seed, journal.runs()
            bar = stack.enter_context(progress_bar("Running the model", " runs", self._verbose, self._budget))

            def on_finished(points: np.ndarray, values: np.ndarray) -> None:
                if journal is not None:
                    journal.record(points, values)
                bar.update(len(points))

            runner = ModelRunner(self._model, self._executor, self.getBlockSize(), on_finished)
            oracle = Oracle(runner, len(self._output_names), budget, self._finished)
            try:
                yield oracle, np.random.default_rng(self._seed), bar
            except ModelError as error:
                error.inputSample, error.outputSample = self.getInputSample(), self.getOutputSample()
                raise
