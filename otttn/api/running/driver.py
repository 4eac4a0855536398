"""Feeding a study's points to workers until it ends, is stopped, or finds the model hopeless."""

import time
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
import openturns as ot

from otttn.api.arguments import as_sample
from otttn.api.running.execution import Answer, Block, ModelError, Workers, has_worked
from otttn.api.running.interruption import watching_interrupts
from otttn.api.running.introspection import python_objects
from otttn.api.running.simulator import Simulator
from otttn.design.failures import SUSPECT_STREAK, culprits, streak
from otttn.design.loop import Loop
from otttn.design.runs import CHOICE, TRIAL, Runs, keys_of, level_of


def failure_at(runs: Runs, key: bytes, names: Sequence[str]) -> str:
    run = runs.table[key]
    fault = f"raised {run.cause}" if run.cause else f"returned NaN or infinity, {np.array(run.y).tolist()},"
    fault = f"of fidelity {level_of(key)} " * bool(level_of(key)) + fault
    return f"{fault} at the point ({', '.join(f'{name} = {value!r}' for name, value in zip(names, run.x.tolist()))})"


def hopeless(runs: Runs, blamed: Sequence[bytes], names: Sequence[str]) -> ModelError:
    tried = any(runs.table[key].purpose == TRIAL for key in blamed)
    count = f"{len(blamed)} of {runs.settled} runs failed{', even where it should work' * tried}"
    error = ModelError(
        f"The model {failure_at(runs, blamed[0], names)}, and {count}. The other runs are kept. "
        "An algorithm that chooses its runs retries these at its next run(), unless setMaximumFailureRatio allows them."
    )
    error.point = ot.Point(runs.table[blamed[0]].x)
    return error


class Driver:
    """`on_change` is called whenever points are asked for or runs end."""

    def __init__(
        self, runs: Runs, workers: Workers, names: Sequence[str], outputs: int, on_change: Callable[[], None]
    ) -> None:
        self._runs, self._workers, self._names, self._outputs = runs, workers, names, outputs
        self._on_change = on_change
        self._errors: dict[bytes, Exception | None] = {}
        self._thinking: deque[float] = deque([0.0], maxlen=16)

    def _settle(self, block: Block, answer: Answer, is_interrupted: bool) -> None:
        """Ctrl-C also kills the programs that a model waits for, which is no failure of theirs."""
        values = np.full((1, self._outputs), np.nan) if answer.values is None else answer.values
        for key, y in zip(block.keys, values):
            if key in self._runs.pending and (has_worked(y) or not is_interrupted):
                self._runs.settle(key, y, answer.cause)
                self._errors |= {key: answer.error} if answer.error else {}
        self._on_change()

    def _tried(self, loop: Loop) -> bool:
        keys = loop.trial()
        self._workers.add(keys, self._runs.points(keys), first=True)
        self._workers.start(len(keys))
        return bool(keys)

    def _feed(self, loop: Loop) -> None:
        """After several failures in a row, or at an end on failures, the model must show that it still works."""
        workers, failures = self._workers, len(streak(self._runs)) * bool(loop.strategy.remaining)
        if failures >= SUSPECT_STREAK:
            is_on_trial = any(self._runs.table[key].purpose == TRIAL for key in workers.under_way)
            if is_on_trial or self._tried(loop):
                return
        if (count := workers.vacancies(max(self._thinking))) != 0:
            start = time.monotonic()
            if keys := loop.ask(count):
                self._thinking.append(time.monotonic() - start)
                workers.add(keys, self._runs.points(keys))
                self._on_change()
            elif failures > 1 and not workers.running:
                self._tried(loop)
                return
        workers.start()

    def run(self, loop: Loop | None, ratio: float, should_stop: Callable[[], bool]) -> bool:
        """Without a loop, only the points that were added to the workers. It tells whether it was stopped."""
        runs, workers, is_stopped = self._runs, self._workers, False
        blamed: list[bytes] = []
        with watching_interrupts() as is_interrupted:
            try:
                while True:
                    blamed = blamed or culprits(runs, ratio, workers.running)
                    is_stopped = is_stopped or should_stop()
                    if blamed or is_stopped or workers.lost:
                        workers.withdraw()
                    elif loop:
                        self._feed(loop)
                    else:
                        workers.start()
                    if not workers.running:
                        break
                    for block, answer in workers.finished():
                        self._settle(block, answer, is_interrupted())
                    if is_interrupted():
                        raise KeyboardInterrupt
            finally:
                workers.withdraw()
        if workers.lost:
            cause, count = workers.lost[0][1], sum(len(block.keys) for block, _ in workers.lost)
            raise ModelError(
                f"The executor lost {count} run{'s' * (count > 1)}: {cause!r}. The finished runs are kept. Run again, "
                "with a working executor, to make those of getPendingSample(). If one of them kills its worker, "
                "tell it as NaN."
            ) from cause
        if blamed:
            raise hopeless(runs, blamed, self._names) from self._errors.get(blamed[0])
        return is_stopped


def outputs_at(model: ot.Function, x: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """On a design that must be whole. Whatever ends it early holds the runs that worked."""
    runs, simulator = Runs(len(names)), Simulator.of(model)
    runs.ask(keys_of(runs.unknown(x)), CHOICE)
    workers = Workers(simulator, 1 if python_objects(model) and not simulator.takes_samples else None)
    workers.add(list(runs.pending), runs.points(runs.pending))
    try:
        Driver(runs, workers, names, model.getOutputDimension(), lambda: None).run(None, 0.5, lambda: False)
        if runs.failed:
            raise hopeless(runs, list(runs.failed), names)
    except BaseException as error:
        points, values = runs.sample()
        vars(error).update(inputSample=as_sample(points, names), outputSample=as_sample(values, simulator.output_names))
        raise
    return runs.sample(keys_of(x))[1]
