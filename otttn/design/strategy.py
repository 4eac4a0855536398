"""What every way of choosing runs has: the runs so far, a budget, and a knowledge of where the model fails."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from otttn.bases.law import InputLaw
from otttn.design.failures import Failures
from otttn.design.runs import CHOICE, Runs, keys_of
from otttn.inference.posterior import Posterior
from otttn.linear.designs import most_informative

_MOST_AWAITED = 400
# The purpose of a batch of runs under way, which the plan wants before it ends.
END = "end"


@dataclass(frozen=True, eq=False)
class Batch:
    keys: list[bytes]
    purpose: str


# Yields batches, and on going on finds in the table whatever has been run since: some of them, all, or others.
type Plan[Result] = Generator[Batch, None, Result]


class TooFewRuns(RuntimeError):
    """Nothing can be fitted yet."""


@dataclass(frozen=True, eq=False)
class Setting:
    """`rng` is also the stream of the law's draws."""

    runs: Runs
    law: InputLaw
    rng: np.random.Generator
    seed: int
    budget: int
    batch_size: int | None


class Strategy(ABC):
    """Its `law` gives little weight to where the model fails, so errors and choices are for where it works."""

    def __init__(self, setting: Setting) -> None:
        self.runs, self.rng, self.seed, self.budget = setting.runs, setting.rng, setting.seed, setting.budget
        self.batch_size = setting.batch_size
        self.failures = Failures(setting.law, setting.rng)
        self.law = replace(setting.law, relevance=self.failures.success)

    @property
    def remaining(self) -> int:
        """The runs of the cheapest model that the budget leaves."""
        return max(int((self.budget - self.runs.spent) / min(self.runs.costs)), 0)

    def affordable(self, keys: Sequence[bytes]) -> list[bytes]:
        """The first of those that are new, as far as the budget goes."""
        new = [key for key in dict.fromkeys(keys) if key not in self.runs.table]
        return self.runs.within(new, self.budget - self.runs.spent)

    @abstractmethod
    def plan(self) -> Plan[None]:
        """The whole study, until it has met its goal or spent its budget."""

    @abstractmethod
    def more(self, count: int) -> np.ndarray:
        """The best points beside the plan's, by the last fit."""

    def wanted(self, count: int) -> list[bytes]:
        return keys_of(self.more(count))

    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The runs to fit. What they show of failures is learned too."""
        if len(self.runs.values) < 2:
            raise TooFewRuns
        self.failures.learn(self.runs)
        return self.runs.sample()

    def _asked(self, keys: Sequence[bytes], purpose: str = CHOICE) -> Plan[bool]:
        """As many as the budget allows. It tells whether any was new."""
        if keys := self.affordable(keys):
            yield Batch(keys, purpose)
        return bool(keys)

    def _added(self, points: np.ndarray, purpose: str = CHOICE) -> Plan[bool]:
        return self._asked(keys_of(points), purpose)

    def _awaited(self, purpose: str = END) -> Plan[None]:
        """The runs under way: by default all of them, with no others started."""
        if self.runs.pending:
            yield Batch(list(self.runs.pending), purpose)

    def _informative(
        self, posterior: Posterior, pool: np.ndarray, weights: np.ndarray, count: int, awaited: np.ndarray
    ) -> np.ndarray:
        """The points of the pool that most lower its weighted variance, once those `awaited` have been run."""
        awaited = awaited[-_MOST_AWAITED:]
        points, weights = np.vstack([awaited, pool]), np.append(np.zeros(len(awaited)), weights)
        covariance, noise = posterior.covariances(points), float(posterior.noise.sum())
        return points[most_informative(covariance, noise, weights, count, len(awaited), self.failures.appeal(points))]
