"""What the algorithms that choose their runs share: ask and tell, and a `run` that drives those itself."""

import math
import os
import time
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.algorithm import input_names
from otttn.api.arguments import AccuracyWarning, as_distribution, as_integer, as_sample
from otttn.api.laws.marginals import law_of
from otttn.api.pictures.display import progress_bar
from otttn.api.running.driver import Driver, failure_at, hopeless
from otttn.api.running.execution import ModelError, Pool, Workers
from otttn.api.running.ledger import FIDELITY, Ledger
from otttn.api.running.limits import MOST_ASKED, StudyLimits
from otttn.api.running.simulator import Simulator
from otttn.api.supplements import naming_discords
from otttn.design.failures import culprits
from otttn.design.loop import Loop
from otttn.design.runs import CHOICE, TOLD, TRIAL, Runs, level_of
from otttn.design.strategy import Setting, Strategy, TooFewRuns
from otttn.linear.factorisations import one_blas_thread


class ModelCaller(StudyLimits):
    """No point is run twice, and calling ``run()`` again reuses the runs already made."""

    def __init__(
        self,
        simulator: Simulator | None,
        distribution: ot.Distribution,
        read: Callable[[np.ndarray], np.ndarray] = np.asarray,
        quantity: list[str] | None = None,
    ) -> None:
        self._distribution, self._simulator = as_distribution(distribution), simulator
        names = list(self._distribution.getDescription()), simulator.input_names if simulator else None
        self._input_names = input_names(self._distribution.getDimension(), *names)
        self._ledger = Ledger(simulator, self._distribution, self._input_names, read, quantity)
        self._block_size: int | None = None
        self._live: tuple[Any, Loop] | None = None
        self._concluded: tuple[Any, Any] | None = None
        self._pool: Pool | None = None
        self._bar: Any = None
        self._seconds = 0.0

    def __getstate__(self) -> dict[str, Any]:
        """A plan under way cannot be copied, and is found again from the runs."""
        return {**vars(self), "_live": None, "_pool": None}

    def getDistribution(self) -> ot.Distribution:
        return as_distribution(self._distribution)

    def setJournal(self, path: str | os.PathLike[str] | None) -> None:
        """Record each point asked for and each run in this file, and carry on from it if it exists."""
        self._ledger.attach(path)

    def getJournal(self) -> str | None:
        return self._ledger.journal.path if self._ledger.journal else None

    def setBlockSize(self, size: int | None) -> None:
        """The most points in one call of the model.

        By default it is 1, or a whole batch if the model has a ``func_sample`` and there is no journal or executor.
        """
        self._block_size = None if size is None else as_integer(size, "block size", 1)

    def getBlockSize(self) -> int | None:
        is_alone = self._ledger.journal is None and self._executor is None
        return self._block_size or (None if is_alone and self._simulator and self._simulator.takes_samples else 1)

    def _sample_of(self, keys: Collection[bytes]) -> ot.Sample:
        """With cheaper models, one more column tells which each point is for."""
        runs = self._ledger.runs
        if len(runs.costs) == 1:
            return as_sample(runs.points(keys), self._input_names)
        return as_sample(
            np.column_stack([runs.points(keys), list(map(level_of, keys))]), [*self._input_names, FIDELITY]
        )

    def _runs(self) -> Runs:
        self._ledger.refresh()
        return self._ledger.runs

    def getInputSample(self) -> ot.Sample:
        """Every run that has worked, even if ``run()`` then failed."""
        return as_sample(self._runs().of_level(0).sample()[0], self._input_names)

    def getOutputSample(self) -> ot.Sample:
        """The simulator's own outputs at those points."""
        runs = self._runs().of_level(0)
        return as_sample(np.array([runs.table[key].y for key in runs.successes()]), self._ledger.output_names or ["y0"])

    def getFailedSample(self) -> ot.Sample:
        """The points where the model raised, or gave NaN or infinity."""
        return self._sample_of(self._runs().failed)

    def getPendingSample(self) -> ot.Sample:
        """The points that were asked for and not yet told."""
        return self._sample_of(self._runs().pending)

    def _default_budget(self) -> int:
        raise NotImplementedError

    def _wishes(self) -> Any:
        """The settings that the choice of runs and the result depend on."""
        raise NotImplementedError

    def _strategy(self, setting: Setting) -> Any:
        raise NotImplementedError

    def _result_of(self, strategy: Any, reasons: Sequence[str]) -> Any:
        raise NotImplementedError

    def _show(self, text: str) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(text)

    @contextmanager
    def _loop(self) -> Iterator[Loop]:
        """The one under way, unless the settings have changed. An exception may have left it half-way."""
        runs, seed = self._ledger.runs, self._ledger.seed
        budget = self._budget or self._default_budget() + math.ceil(runs.cost_of(runs.unasked))
        mark = self._wishes(), budget, self._batch_size, seed
        if self._live is None or self._live[0] != mark:
            rng = np.random.default_rng(seed)
            setting = Setting(runs, law_of(self._distribution, rng), rng, seed, budget, self._batch_size)
            self._live = mark, Loop(self._strategy(setting))
        live, self._live = self._live, None
        with naming_discords(self._input_names):
            yield live[1]
        self._live = live

    def ask(self, size: int | None = None) -> ot.Sample:
        """The next points to run. Those asked for and not yet told count as under way.

        Without a size it is one batch, and empty once no more runs are wanted. With one, there are fewer
        points only if the budget or a pass of higher-order PCA allows no more.
        """
        size = None if size is None else as_integer(size, "number of points", 1, MOST_ASKED)
        with self._ledger.updating() as runs, self._loop() as loop:
            if blamed := culprits(runs, self._failure_ratio, len(runs.pending)):
                raise self._with_runs(hopeless(runs, blamed, self._input_names))
            keys = loop.ask(size or self._batch_size, insists=size is not None)
            keys = keys if keys or size else loop.ask(loop.batch_size)
        return self._sample_of(keys)

    def tell(self, inputSample: Any, outputSample: Any) -> None:
        """Runs made elsewhere: any points in any order, with NaN for a failure. Named columns are matched by name.

        A point that a file has rounded is taken for the one that was asked, and a run told twice counts once.
        """
        self._ledger.tell(inputSample, outputSample)

    def _with_runs(self, error: ModelError) -> ModelError:
        error.inputSample, error.outputSample = self.getInputSample(), self.getOutputSample()
        return error

    def _driver(self, simulator: Simulator, budget: int) -> Driver:
        """With the points that an earlier attempt left unfinished."""
        ledger, runs = self._ledger, self._ledger.runs
        workers = Workers(simulator, self.getBlockSize())
        if self._executor is not None:
            settings = simulator, self.getBlockSize(), self._executor, self._batch_size, ledger.arrived
            workers = self._pool = Pool(*settings, earlier=self._pool)
        under_way = set(workers.under_way)
        idle = [key for key in runs.pending if key not in under_way]
        keys = runs.within(idle, budget - runs.spent + runs.cost_of(idle))
        workers.add(keys, runs.points(keys))
        ledger.drop(idle[len(keys) :])

        def on_change() -> None:
            ledger.save_if_possible()
            done = runs.spent - runs.cost_of(runs.pending)
            self._bar.update(int(done) - self._bar.n)
            if self._progress_callback:
                self._progress_callback(min(100 * done / budget, 100.0))

        return Driver(runs, workers, self._input_names, len(simulator.output_names), on_change)

    def run(self) -> None:
        """Ask, run the model and tell, until the study ends. After Ctrl-C, ``getResult()`` fits the runs so far."""
        if self._simulator is None:
            raise RuntimeError("There is no model to run. Use ask() and tell(), and then getResult().")
        start, self._live, self._concluded = time.monotonic(), None, None

        try:
            with self._ledger.updating(must_save=False) as runs, self._loop() as loop:
                # To run again after giving up is to say that the model has been mended.
                self._ledger.reopen(culprits(runs, self._failure_ratio))
                with progress_bar("Running the model", " runs", self._verbose, self._budget) as self._bar:
                    driver = self._driver(self._simulator, loop.strategy.budget)
                    is_stopped = driver.run(
                        loop, self._failure_ratio, lambda: self._should_stop(time.monotonic() - start)
                    )
                is_stopped &= runs.spent - runs.cost_of(runs.pending) < loop.strategy.budget
            if runs.failed and len(runs.of_level(0).values) < 2 and not is_stopped:
                raise hopeless(runs, list(runs.failed), self._input_names)
        except ModelError as error:
            raise self._with_runs(error) from error.__cause__
        finally:
            self._bar, self._seconds = None, self._seconds + time.monotonic() - start
        if len(runs.of_level(0).values) > 1 or not is_stopped:
            self._conclude([f"The study was stopped after {runs.settled} runs."] * is_stopped + self._overspent())
        if self._progress_callback and not is_stopped:
            self._progress_callback(100.0)

    def _overspent(self) -> list[str]:
        told = self._ledger.runs.cost_of(self._ledger.runs.unasked)
        reason = f"No run was made: the budget of {self._budget} also counts the {told:.10g} runs that were told."
        return [reason] * (told > (self._budget or told))

    def _failure_reasons(self, strategy: Strategy, assumption: str) -> list[str]:
        runs = strategy.runs.of_level(0)
        if not runs.failed:
            return []
        strategy.failures.learn(runs)
        low, share, high = 100 * strategy.failures.shares(np.array([0.025, 0.5, 0.975]))
        return [
            f"The model failed in {len(runs.failed)} of {runs.settled} runs, and so fails on about {share:.2g}% of the "
            f"distribution ({low:.2g}% to {high:.2g}%). {assumption} It first "
            f"{failure_at(runs, next(iter(runs.failed)), self._input_names)}; getFailedSample() has all such points."
        ]

    def _conclude(self, reasons: Sequence[str] = ()) -> Any:
        """The result of the runs so far. It is kept before its warnings, to survive their being made errors."""
        self._ledger.refresh()
        runs = self._ledger.runs
        mark = runs.knowledge
        if self._concluded is None or self._concluded[0] != mark:
            if not runs.values:
                raise RuntimeError("There is no result yet: call run() or tell() first.")
            try:
                with self._loop() as loop, one_blas_thread():
                    # A pass or a check ends only when the plan sees its runs.
                    if runs.last and runs.last.purpose not in (TOLD, CHOICE, TRIAL) and not runs.pending:
                        loop.advance()
                    result = self._result_of(loop.strategy, [*self._ledger.reasons, *reasons])
            except TooFewRuns:
                raise RuntimeError("There is no result yet: it takes 2 runs that worked.") from None
            self._concluded = mark, result
            for reason in result.getWarnings():
                warnings.warn(reason, AccuracyWarning, stacklevel=3)
        return self._concluded[1]
