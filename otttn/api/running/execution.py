"""Sending points to the user's model, here or through an executor, and keeping every run that finishes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass
from functools import partial

import numpy as np
import openturns as ot


class ModelError(RuntimeError, ValueError):
    """The model raised, or returned NaN or infinity, at `point`.

    `inputSample` and `outputSample` hold the runs that finished.
    """

    point: ot.Point
    inputSample: ot.Sample
    outputSample: ot.Sample


def _run_block(model: ot.Function, points: np.ndarray) -> np.ndarray:
    return np.array(model(ot.Sample(np.array(points, order="C"))))


@dataclass(frozen=True)
class ModelRunner:
    """Runs batches in blocks of `block_size` points, or whole; `on_finished` sees each block as it ends."""

    model: ot.Function
    executor: Executor | None = None
    block_size: int | None = None
    on_finished: Callable[[np.ndarray, np.ndarray], None] | None = None

    def __call__(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rows = np.arange(len(points))
        size = self.block_size or len(points)
        failures: list[tuple[int, Exception | np.ndarray]] = []
        for block, values in self._outcomes(points, np.split(rows, rows[size::size]), failures):
            finite = np.isfinite(values).all(axis=1)
            failures += zip(block[~finite], values[~finite])
            if self.on_finished is not None:
                self.on_finished(points[block[finite]], values[finite])
            yield block[finite], values[finite]
        if failures:
            row, cause = failures[0]
            names = self.model.getInputDescription()
            place = ", ".join(f"{name} = {value!r}" for name, value in zip(names, points[row].tolist()))
            raised = isinstance(cause, Exception)
            fault = f"raised {cause!r}" if raised else f"returned NaN or infinity, {np.array(cause).tolist()},"
            error = ModelError(f"The model {fault} at the point ({place}). The runs that finished are kept.")
            error.point = ot.Point(points[row])
            raise error from cause if isinstance(cause, Exception) else None

    def _outcomes(
        self, points: np.ndarray, blocks: list[np.ndarray], failures: list[tuple[int, Exception | np.ndarray]]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """After a failure nothing new is started here, but the runs handed to an executor are waited for."""
        for block, outcome in self._started(points, blocks, failures):
            try:
                values = outcome()
            except Exception as error:
                if len(block) == 1:
                    failures.append((block[0], error))
                else:
                    # OpenTURNS drops a whole block with its error, so only single runs can name the point.
                    yield from self._outcomes(points, list(block[:, None]), failures)
            else:
                yield block, values

    def _started(
        self, points: np.ndarray, blocks: list[np.ndarray], failures: list[tuple[int, Exception | np.ndarray]]
    ) -> Iterator[tuple[np.ndarray, Callable[[], np.ndarray]]]:
        if self.executor is None:
            for block in blocks:
                if not failures:
                    yield block, partial(_run_block, self.model, points[block])
            return
        futures = {self.executor.submit(_run_block, self.model, points[block]): block for block in blocks}
        try:
            for future in as_completed(futures):
                if not future.cancelled():
                    yield futures[future], future.result
        finally:
            for future in futures:
                future.cancel()
