"""A chain of refined networks, each a reshaped or grown version of the best before it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from otttn.inference import tuning
from otttn.learning.moves.growth import grown
from otttn.learning.moves.reshaping import reshaped
from otttn.learning.problem import Problem
from otttn.learning.refining import Draft, Refined
from otttn.learning.scoring import Candidate

# Refines a draft, and scores it against its parent.
type Refine = Callable[[Draft, Candidate], Refined]


@dataclass(eq=False)
class Lineage:
    """`stalls` counts the moves since the last gain, and `slow_moves` those since the error last halved."""

    head: Refined
    stalls: int = 0
    slow_moves: float = 0
    _shaped_at: float = np.inf

    @property
    def merit(self) -> float:
        return self.head.candidate.merit

    @property
    def priority(self) -> float:
        return self.merit * tuning.MARGIN**self.stalls

    def advance(self, problem: Problem, leading: float, refine: Refine, rng: np.random.Generator) -> None:
        """One move: other bases if the error has fallen enough to tell them apart, and otherwise more rank."""
        merit, other = self.merit, self._reshaped(problem, refine) if self._is_due(leading) else None
        child = other or self._grown(problem, refine, rng)
        gain = child.candidate.merit / merit
        self.slow_moves = 0 if gain < 0.5 else self.slow_moves + (0.5 if other else 1)
        self.stalls = 0 if gain < tuning.PROGRESS else self.stalls + 1
        if gain < tuning.TIE:
            self.head = child

    def _is_due(self, leading: float) -> bool:
        # Far behind the leading merit, it is rank that is missing.
        if self.merit > tuning.FAR_BEHIND * leading and not self.stalls:
            return False
        return self.merit < self._shaped_at / 2 or (self.stalls == 1 and self._shaped_at != self.merit)

    def _reshaped(self, problem: Problem, refine: Refine) -> Refined | None:
        # While the error falls fast, no kink is holding it up.
        with_knots = self.stalls > 0 or self._shaped_at == np.inf
        self._shaped_at, child = self.merit, None
        for draft in reshaped(problem, self.head, with_knots):
            child = refine(draft, self.head.candidate)
            if child.candidate.merit <= self.merit:
                break
        return child

    def _grown(self, problem: Problem, refine: Refine, rng: np.random.Generator) -> Refined:
        draft = grown(problem, self.head, rng, self.stalls > 1)
        other_gauge = rng.random() < (0.5 if self.stalls else tuning.MINOR)
        return refine(replace(draft, echelon=draft.echelon != other_gauge), self.head.candidate)
