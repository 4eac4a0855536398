"""The one loop of every active study: it hands out a strategy's points, and takes up its plan as runs come in."""

from itertools import groupby

import numpy as np

from otttn.design.failures import streak
from otttn.design.runs import CHOICE, PASS, TOLD, TRIAL, keys_of, level_of
from otttn.design.strategy import END, Plan, Strategy, TooFewRuns
from otttn.linear.factorisations import one_blas_thread

# A check, or the end of a plan, waits for its own points until this many times as many others have come in.
_PATIENCE = 3


class Loop:
    """It keeps nothing that the table of runs and the seed do not determine, so another process can carry on."""

    def __init__(self, strategy: Strategy) -> None:
        self.strategy = strategy
        self._plan: Plan[None] | None = strategy.plan()
        self._purpose = CHOICE
        self._keys: list[bytes] = []
        self._queue: list[bytes] = []
        self._settled: int | None = None

    def _reseed(self, use: int) -> None:
        """From the table alone, so that neither a restart nor an earlier question changes what comes next."""
        strategy = self.strategy
        entropy = [strategy.seed, len(strategy.runs), strategy.runs.settled, use]
        strategy.rng.bit_generator.state = np.random.default_rng(entropy).bit_generator.state

    def _is_answered(self) -> bool:
        """Whether the plan should go on. Only a pass waits for every one of its points."""
        runs, size = self.strategy.runs, len(self._keys)
        self._queue = self.strategy.affordable(self._queue)
        if not self._queue and not any(key in runs.pending for key in self._keys):
            return True
        grown = runs.settled - (self._settled or 0)
        if self._purpose == CHOICE:
            return grown >= (size if self._queue else size / 2)
        return self._purpose != PASS and grown >= _PATIENCE * size

    def _advance(self) -> None:
        runs = self.strategy.runs
        if self._plan is None and runs.settled != self._settled:
            self._plan = self.strategy.plan()
        while self._plan is not None and self._is_answered():
            self._reseed(0)
            self._settled = runs.settled
            try:
                batch = next(self._plan, None)
            except TooFewRuns:
                batch = None
            if batch is None:
                self._plan, self._purpose, self._keys, self._queue = None, CHOICE, [], []
            else:
                self._purpose, self._keys, self._queue = batch.purpose, batch.keys, batch.keys

    def _catch_up(self) -> None:
        """Take the steps of the earlier attempts again, for as long as they lead to the same points."""
        runs, past = self.strategy.runs, self.strategy.runs.emptied()
        self.strategy.runs = past
        try:
            for _, group in groupby(runs.table.items(), lambda item: item[1].batch):
                rows = dict(group)
                if next(iter(rows.values())).purpose not in (TOLD, TRIAL):
                    self._advance()
                    if self._queue and rows.keys().isdisjoint(self._queue):
                        break
                for key, run in rows.items():
                    past.put(key, run)
        finally:
            self.strategy.runs = runs

    def advance(self) -> None:
        with one_blas_thread():
            if self._settled is None:
                self._catch_up()
            self._advance()

    def ask(self, size: int | None = None, insists: bool = False) -> list[bytes]:
        """The keys of what the plan wants next, or else of `size` runs. After its end, only if one `insists`."""
        self.advance()
        strategy, runs = self.strategy, self.strategy.runs
        count, keys = min(len(self._queue) if size is None else size, strategy.remaining), self._queue[:size]
        runs.ask(keys, self._purpose)
        is_over = self._plan is None or self._purpose == END
        if len(keys) < count and self._purpose != PASS and (insists or not is_over):
            self._reseed(1)
            with one_blas_thread():
                more = strategy.affordable(strategy.wanted(count - len(keys)))
            runs.ask(more, CHOICE if is_over else self._purpose, joins_last=bool(keys))
            keys += more
        return keys

    @property
    def batch_size(self) -> int:
        return len(self._keys)

    def trial(self) -> list[bytes]:
        """One run where the model that failed last should work, if the budget and the law have one left."""
        strategy, level = self.strategy, level_of(streak(self.strategy.runs)[-1])
        self._reseed(2)
        with one_blas_thread():
            keys = strategy.affordable(keys_of(strategy.failures.safest(strategy.runs.of_level(0)), level))[:1]
        strategy.runs.ask(keys, TRIAL)
        return keys
