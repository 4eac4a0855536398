"""The settings that bound and pace a study."""

from collections.abc import Callable
from concurrent.futures import Executor
from numbers import Real
from typing import Any

import numpy as np

from otttn.api.algorithm import Verbose
from otttn.api.arguments import as_integer

MOST_CALLS = 10_000_000
MOST_ASKED = 100_000


def _as_callback(callback: Any) -> Any:
    if callback is not None and not callable(callback):
        raise TypeError(f"The callback must be callable, not a {type(callback).__name__}.")
    return callback


class StudyLimits(Verbose):
    _budget: int | None = None
    _batch_size: int | None = None
    _executor: Executor | None = None
    _failure_ratio = 0.5
    _duration = -1.0
    _stop_callback: Callable[[], Any] | None = None
    _progress_callback: Callable[[float], Any] | None = None

    def setMaximumCallsNumber(self, calls: int | None) -> None:
        """A hard limit on all runs: those that were told, that fail and that check the error count too."""
        self._budget = None if calls is None else as_integer(calls, "maximum number of calls", 2, MOST_CALLS)

    def getMaximumCallsNumber(self) -> int | None:
        return self._budget

    def setBatchSize(self, size: int | None) -> None:
        """The runs between two fits, and the fewest that an executor is given at once. By default it grows."""
        self._batch_size = None if size is None else as_integer(size, "batch size", 1, MOST_ASKED)

    def getBatchSize(self) -> int | None:
        return self._batch_size

    def setMaximumFailureRatio(self, ratio: float) -> None:
        """Raise ``ModelError`` once clearly more than this share of the runs fail (0.5); with 0, at the first."""
        if isinstance(ratio, bool) or not isinstance(ratio, Real) or not 0 <= float(ratio) <= 1:
            raise ValueError(f"The maximum failure ratio must be a number from 0 to 1, not {ratio!r}.")
        self._failure_ratio = float(ratio)

    def getMaximumFailureRatio(self) -> float:
        return self._failure_ratio

    def setMaximumTimeDuration(self, seconds: float | None) -> None:
        """``run()`` starts no run after so many seconds, and fits those it has. None or a negative time is no limit."""
        if seconds is not None and (not isinstance(seconds, Real) or np.isnan(seconds)):
            raise ValueError(f"The maximum time duration must be a number of seconds, not {seconds!r}.")
        self._duration = -1.0 if seconds is None else float(seconds)

    def getMaximumTimeDuration(self) -> float:
        return self._duration

    def setStopCallback(self, callback: Callable[[], Any] | None) -> None:
        """It is called between runs. Once it returns True, ``run()`` starts no more, and fits those it has."""
        self._stop_callback = _as_callback(callback)

    def setProgressCallback(self, callback: Callable[[float], Any] | None) -> None:
        """It is given the percentage of the budget spent as runs end, and 100 at the end."""
        self._progress_callback = _as_callback(callback)

    def setExecutor(self, executor: Executor | None) -> None:
        """Submit the runs to a ``concurrent.futures.Executor``, and keep its workers busy."""
        if executor is not None and not isinstance(executor, Executor):
            raise TypeError(
                f"The executor must be a concurrent.futures.Executor, not a {type(executor).__name__}. "
                "With Dask, pass client.get_executor()."
            )
        self._executor = executor

    def getExecutor(self) -> Executor | None:
        return self._executor

    def _should_stop(self, seconds: float) -> bool:
        return 0 <= self._duration <= seconds or bool(self._stop_callback and self._stop_callback())
