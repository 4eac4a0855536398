"""The default learner for one output: waves of starts, then rounds of moves, then an average."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from otttn.inference import tuning
from otttn.inference.data import rms
from otttn.learning.averaging import averaged
from otttn.learning.combining import trimmed
from otttn.learning.lineage import Lineage
from otttn.learning.problem import Problem
from otttn.learning.records import Record, Report
from otttn.learning.refining import Draft, Refined, refined
from otttn.learning.scoring import Candidate, Standings, challenged
from otttn.learning.starts.additive import additive_start
from otttn.learning.starts.polynomials import constant, pursuit_start, sparse_start
from otttn.learning.starts.processes import process_start
from otttn.linear.precision import ROUNDING
from otttn.network.function import TensorFunction
from otttn.network.gauge import rounded

type Start = Callable[[Problem, Standings, np.random.Generator], Iterable[Candidate | Draft]]

# The starts of one wave see the same standings. Its refinements are admitted at its end, which lets the
# process of the first wave challenge every one.
WAVES: list[list[Start]] = [[sparse_start, process_start], [pursuit_start, additive_start]]


class Search:
    """The only state of a fit: the candidates so far, the lineages and the arithmetic spent."""

    def __init__(self, problem: Problem, rng: np.random.Generator, report: Report) -> None:
        self.problem, self._rng, self._report = problem, rng, report
        self._candidates: list[Candidate] = []
        self._lineages: list[Lineage] = []
        self._work, self._leading = 0.0, np.inf
        self._admit(constant(problem))

    @property
    def standings(self) -> Standings:
        return Standings.of(self._candidates)

    @property
    def is_done(self) -> bool:
        return self.standings.best.error <= self.problem.goal

    @property
    def heads(self) -> list[Refined]:
        """Of the best lineages, from which a later search may go on."""
        ranked = sorted(self._lineages, key=lambda lineage: lineage.merit)
        return [lineage.head for lineage in ranked[:2] if lineage.merit <= 2 * ranked[0].merit]

    def _admit(self, candidate: Candidate) -> None:
        self._candidates.append(candidate)
        self._leading = min(self._leading, candidate.merit)
        data, function = self.problem.data, candidate.function
        self._report(
            Record(candidate.origin, function.tensor.storage, rms(data.errors(function)), candidate.error, len(data))
        )

    def _admitted(self, child: Refined, parent: Candidate | None = None) -> Refined:
        self._work += child.fit.solution.work
        self._admit(challenged(self.problem, child.candidate, self.standings.reference, parent))
        return replace(child, candidate=self._candidates[-1])

    def _refine(self, draft: Draft, parent: Candidate | None = None) -> Refined:
        return self._admitted(refined(self.problem, draft), parent)

    def propose(self, wave: Sequence[Start]) -> Iterator[Draft]:
        """Admits the wave's finished candidates, and yields its drafts."""
        standings = self.standings
        for start, rng in zip(wave, self._rng.spawn(len(wave))):
            for proposal in () if self.is_done else start(self.problem, standings, rng):
                if isinstance(proposal, Draft):
                    yield proposal
                else:
                    self._admit(challenged(self.problem, proposal, standings.reference, None))
                if self.is_done:
                    return

    def adopt(self, drafts: Iterable[Draft]) -> None:
        """One lineage for each origin, from its most promising draft. An exact one needs no further starts."""
        children = []
        for draft in drafts:
            children.append(refined(self.problem, draft))
            if children[-1].candidate.error <= tuning.FINEST:
                break
        children = [self._admitted(child) for child in children if not self.is_done]
        for origin in dict.fromkeys(child.candidate.origin for child in children):
            own = [child for child in children if child.candidate.origin == origin]
            self._lineages.append(Lineage(min(own, key=lambda child: child.candidate.promise)))

    def open(self, waves: Sequence[Sequence[Start]] = WAVES) -> None:
        for wave in waves if self.problem.data.size > tuning.LOW_DEGREE else ():
            self.adopt(self.propose(wave))

    def resume(self, heads: Sequence[Refined]) -> None:
        """From networks that were fitted to fewer runs."""
        drafts = [head.draft("resumed", head.candidate.function.tensor, head.candidate.merit / 2) for head in heads]
        self._lineages += [Lineage(self._refine(draft), slow_moves=2) for draft in drafts if not self.is_done]

    def run(self, racing: bool = True) -> Candidate:
        """Each round goes to the most promising lineage, and lineages that stall lose their turn.

        With `racing`, one far behind keeps going while it gains fast: grown from little, it carries the least junk.
        """
        idle, effort = 0, self.problem.effort
        for rng in self._rng.spawn(round(effort * tuning.ROUNDS) if self._lineages else 0):
            # Where the process leads, and is far from exact, the model is seldom one that more moves would crack.
            haste = 1 + ((best := self.standings.best).is_reference and best.error > tuning.QUIET)
            if self.is_done or idle >= max(effort * tuning.IDLE_ROUNDS / haste, 2):
                break
            if self._work > effort * tuning.MOST_WORK:
                break
            before = self._leading
            reach = min(0.5, 2 * tuning.FAR_BEHIND**2 * before) * racing
            racers = [each for each in self._lineages if each.slow_moves < 2 / haste and each.merit < reach]
            lineage = min(racers or self._lineages, key=lambda each: each.priority)
            if not racers and lineage.merit > tuning.DOUBT / haste * before:
                break
            lineage.advance(self.problem, before, self._refine, rng)
            idle = 0 if self._leading < tuning.PROGRESS * before else idle + (not racers)
        standings = self.standings
        if self.is_done:
            return _tidied(self.problem, standings.best)
        return _tidied(self.problem, averaged(self.problem, self._candidates, standings.reference, self._rng))


def _tidied(problem: Problem, candidate: Candidate) -> Candidate:
    """Without the ranks and degrees that matter far less than the fit's own uncertainty."""
    function, noise = candidate.function, candidate.evidence.noise
    uncertainty = np.sqrt(max(candidate.own**2 - noise, tuning.QUIET * noise))
    cut = tuning.MINOR / 2 * min(uncertainty, candidate.promise, candidate.error) + tuning.NEGLIGIBLE * ROUNDING
    tensor = trimmed(rounded(function.tensor, cut), cut / problem.law.dimension, problem.constraints.adapted)
    return replace(candidate, function=TensorFunction.of(tensor, function.bases, function.offset))
