"""The costly part of a user's functions, which runs once at each point however many events read it."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.running.interruption import interruptible, interruptible_gradient
from otttn.api.running.introspection import fingerprint, formulas_of, makeup, signature, takes_samples


@dataclass
class Simulator:
    """Each stage is a function of the outputs of an earlier one, or with None of the point.

    Its outputs are those of the `exposed` stages, side by side. `cheaper` are the models of levels 1 and up.
    """

    stages: list[tuple[int | None, ot.Function]] = field(default_factory=list)
    exposed: list[int] = field(default_factory=list)
    cheaper: list[Simulator] = field(default_factory=list)
    has_gradient: bool = False

    @staticmethod
    def of(model: ot.Function) -> Simulator:
        return Simulator([(None, model)], [0])

    def stage(self, function: ot.Function, source: int | None) -> int:
        """The number of that stage, which is added unless it is there already."""
        wanted = signature(function)
        for place, (own_source, own) in enumerate(self.stages):
            if own_source == source and signature(own) == wanted:
                return place
        self.stages.append((source, function))
        return len(self.stages) - 1

    def columns(self, stage: int) -> range:
        """Where a stage's outputs stand among the simulator's, of which they are now a part."""
        self.exposed += [stage] * (stage not in self.exposed)
        start = sum(self.stages[each][1].getOutputDimension() for each in self.exposed[: self.exposed.index(stage)])
        return range(start, start + self.stages[stage][1].getOutputDimension())

    @property
    def input_names(self) -> list[str]:
        return list(self.stages[0][1].getInputDescription())

    @property
    def output_names(self) -> list[str]:
        return [name for stage in self.exposed for name in self.stages[stage][1].getOutputDescription()]

    @property
    def takes_samples(self) -> bool:
        """A gradient is asked for point by point, and should follow its run at once."""
        own = [takes_samples(self.stages[stage][1]) for stage in self.exposed]
        return all(own + [each.takes_samples for each in self.cheaper]) and not self.has_gradient

    def identity(self) -> dict[str, Any]:
        """What a journal must agree on."""
        functions = [function for _, function in self.stages]
        return {
            "input names": self.input_names,
            "output names": self.output_names,
            "model parameters": [value for function in functions for value in function.getParameter()],
            "formulas": [formula for function in functions for formula in formulas_of(function)],
            "inner functions": [fact for function in functions for fact in makeup(function)],
            **{
                f"{aspect} at fidelity {level}": facts
                for level, own in enumerate(self.cheaper, 1)
                for aspect, facts in own.identity().items()
            },
        }

    def fingerprint(self) -> dict[str, str]:
        return fingerprint([function for _, function in self.stages]) | {
            f"{python} at fidelity {level}": digest
            for level, own in enumerate(self.cheaper, 1)
            for python, digest in own.fingerprint().items()
        }

    def _gradient(self, point: np.ndarray, y: np.ndarray) -> np.ndarray:
        """An adjoint that fails does not cost the run its values."""
        with suppress(Exception):
            if np.isfinite(y).all():
                return interruptible_gradient(self.stages[0][1], point)
        return np.full((len(point), len(y)), np.nan)

    def __call__(self, points: np.ndarray, level: int = 0) -> np.ndarray:
        """Each run's outputs, or with the gradient a table that has it below them."""
        if level:
            return self.cheaper[level - 1](points)
        values: list[np.ndarray] = []
        for source, function in self.stages:
            values.append(interruptible(function, points if source is None else values[source]))
        y = np.hstack([values[stage] for stage in self.exposed])
        return (
            np.array([np.vstack([own, self._gradient(x, own)]) for x, own in zip(points, y)])
            if self.has_gradient
            else y
        )
