"""Sending points to the user's model, here or through an executor, and keeping every run that finishes."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from queue import Empty, SimpleQueue

import numpy as np
import openturns as ot

from otttn.api.running.pickling import let_models_travel
from otttn.api.running.simulator import Simulator
from otttn.design.runs import level_of

# In seconds: how often a wait looks up, the runs that are not worth overlapping, and how long those are waited for.
_POLL = 0.1
_SHORT = 0.05
_PATIENCE = 2.0


class ModelError(RuntimeError, ValueError):
    """The model fails too often to go on, first at `point`; or its executor lost runs, and `point` is None.

    `inputSample` and `outputSample` hold the runs that worked.
    """

    point: ot.Point | None = None
    inputSample: ot.Sample
    outputSample: ot.Sample


@dataclass(frozen=True)
class Answer:
    """A block's outputs, or else the text of what the model raised, and in this process the exception itself."""

    values: np.ndarray | None
    seconds: float
    cause: str = ""
    error: Exception | None = None


def has_worked(answer: np.ndarray) -> bool:
    """Of one run. Its gradient has no say."""
    return bool(np.isfinite(np.atleast_2d(answer)[0]).all())


def _answer(simulator: Simulator, points: np.ndarray, level: int, caller: int) -> Answer:
    """The model's errors are returned, so that whatever a future raises is the executor's."""
    start = time.perf_counter()
    try:
        return Answer(simulator(points, level), time.perf_counter() - start)
    except Exception as error:
        return Answer(None, time.perf_counter() - start, repr(error), error if os.getpid() == caller else None)


@dataclass(eq=False)
class Block:
    """Points that go to the model in one call. The times are this process's."""

    keys: Sequence[bytes]
    points: np.ndarray
    ended: float = math.inf
    ahead: Sequence[Block] = field(default=(), repr=False)

    @property
    def level(self) -> int:
        return level_of(self.keys[0])


class Workers:
    """The model in this process, one block at a time. A `block_size` of None is a whole batch."""

    def __init__(self, simulator: Simulator, block_size: int | None) -> None:
        self._simulator, self._block_size = simulator, block_size
        self.waiting: deque[Block] = deque()
        self._started: list[Block] = []
        self.lost: list[tuple[Block, BaseException]] = []

    @property
    def running(self) -> int:
        return sum(len(block.keys) for block in self._started)

    @property
    def under_way(self) -> list[bytes]:
        return [key for block in self._started for key in block.keys]

    def add(self, keys: Sequence[bytes], points: np.ndarray, first: bool = False) -> None:
        size = self._block_size or max(len(keys), 1)
        changes = np.flatnonzero(np.diff([level_of(key) for key in keys])) + 1
        cuts = sorted({*range(0, len(keys), size), *changes.tolist(), len(keys)})
        blocks = [Block(keys[start:stop], points[start:stop]) for start, stop in pairwise(cuts)]
        if first:
            self.waiting.extendleft(blocks[::-1])
        else:
            self.waiting.extend(blocks)

    def vacancies(self, thinking: float) -> int | None:
        """How many more points to ask for, given the seconds that this may take. None is a whole batch."""
        return 0 if self.waiting or self._started else None

    def start(self, most: float = math.inf) -> None:
        self._started += [self.waiting.popleft()] if self.waiting and most else []

    def withdraw(self) -> None:
        """Start nothing more."""
        self.waiting.clear()

    def _answers(self) -> Iterator[tuple[Block, Answer]]:
        if self._started:
            block = self._started.pop()
            yield block, _answer(self._simulator, block.points, block.level, os.getpid())

    def finished(self) -> Iterator[tuple[Block, Answer]]:
        """Those that end within a moment. An answer without values is for a single point."""
        for block, answer in self._answers():
            if answer.values is None and len(block.keys) > 1:
                # OpenTURNS drops a whole block with its error, so from now on each run is a call of its own.
                blocks, self._block_size = [block, *self.waiting], 1
                self.waiting.clear()
                self.add([key for each in blocks for key in each.keys], np.vstack([each.points for each in blocks]))
            else:
                yield block, answer


class Pool(Workers):
    """An executor, whose queue is kept just long enough that no worker waits while points are chosen.

    `on_answer` is called as each block ends, in any thread. An executor does not tell how many workers
    it has, so that is learned, starting from the user's batch size, `width`.
    """

    def __init__(
        self,
        simulator: Simulator,
        block_size: int | None,
        executor: Executor,
        width: int | None,
        on_answer: Callable[[Block, Answer], None],
        earlier: Pool | None = None,
    ) -> None:
        super().__init__(simulator, block_size)
        let_models_travel()
        self._executor, self._width, self._on_answer = executor, width, on_answer
        self._futures: dict[Block, Future[Answer]] = {}
        self._ended: SimpleQueue[Block] = SimpleQueue()
        self._overlaps: deque[tuple[int, bool]] = deque(maxlen=16)
        self._seconds: deque[float] = deque(maxlen=16)
        self._last_news, self._is_uneven = time.monotonic(), False
        if earlier is not None:
            # Runs that Ctrl-C left under way are waited for, not made again.
            self._futures = {block: future for block, future in earlier._futures.items() if not future.done()}
            self._started, self._ended = list(self._futures), earlier._ended

    @property
    def _workers(self) -> int:
        return max((overlap for overlap, _ in self._overlaps), default=len(self._started))

    def vacancies(self, thinking: float) -> int | None:
        """Short runs go batch by batch, which gives the same result as without an executor, until one lags."""
        if self.waiting or (self._started and not self._seconds):
            return 0
        seconds = float(np.mean(self._seconds or [0.0]))
        self._is_uneven |= bool(self._started) and time.monotonic() > self._last_news + _PATIENCE
        if seconds < _SHORT and not (self._started and self._is_uneven):
            return super().vacancies(thinking)
        # While no block has had to wait, there may be many more workers.
        spare = 2 * thinking / seconds + 0.2 if any(queued for _, queued in self._overlaps) else 1.0
        busy = max(self._width or 0, self._workers * (self._block_size or 1))
        return max(busy + math.ceil(busy * min(spare, 1.0)) - self.running, 0)

    def start(self, most: float = math.inf) -> None:
        while self.waiting and most > 0:
            block, most = self.waiting.popleft(), most - 1
            try:
                future = self._executor.submit(_answer, self._simulator, block.points, block.level, os.getpid())
            except Exception as error:
                self.lost.append((block, error))
                return
            block.ahead, self._futures[block] = self._started[-1000:], future
            self._started.append(block)
            self._last_news = time.monotonic()
            future.add_done_callback(lambda future, block=block: self._end(block, future))  # type: ignore[misc]

    def _end(self, block: Block, future: Future[Answer]) -> None:
        block.ended = time.monotonic()
        try:
            if not future.cancelled() and future.exception() is None:
                self._on_answer(block, future.result())
        finally:
            self._ended.put(block)

    def withdraw(self) -> None:
        """Dask would cancel runs that are under way too, and does not tell which they are: the oldest."""
        super().withdraw()
        tells = any(future.running() for future in self._futures.values())
        for block in self._started[0 if tells else self._workers :][::-1]:
            if self._futures[block].cancel():
                self._started.remove(block)
                del self._futures[block]

    def _answers(self) -> Iterator[tuple[Block, Answer]]:
        with suppress(Empty):
            while self._started:
                block = self._ended.get(timeout=_POLL if self._ended.empty() else None)
                if (future := self._futures.pop(block, None)) is None:
                    continue
                self._started.remove(block)
                self._last_news = time.monotonic()
                error = CancelledError("its future was cancelled") if future.cancelled() else future.exception()
                if isinstance(error, KeyboardInterrupt | SystemExit):
                    raise error
                if error is None:
                    self._measure(block, future.result().seconds)
                    yield block, future.result()
                else:
                    self.lost.append((block, error))
                if self._ended.empty():
                    return

    def _measure(self, block: Block, seconds: float) -> None:
        """A block starts after those ahead of it, so all of them that ended later ran beside it."""
        start = block.ended - seconds
        overlap = 1 + sum(other.ended > start + 0.1 * seconds for other in block.ahead)
        self._overlaps.append((overlap, overlap <= len(block.ahead) - 1))
        self._seconds.append(seconds)
        block.ahead = ()
