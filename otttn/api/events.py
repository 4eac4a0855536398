"""An OpenTURNS event taken apart: a simulator, the quantities to fit, and a tree of thresholds on those."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.running.introspection import as_function, evaluation_of, formulas_of
from otttn.api.running.simulator import Simulator
from otttn.design.events import Event, System, Threshold


@dataclass(frozen=True)
class _Output:
    """Of one stage of the simulator."""

    stage: int
    index: int


@dataclass(frozen=True)
class _Formula:
    text: str
    variables: tuple[str, ...]
    arguments: tuple[_Output | _Formula, ...]


_Quantity = _Output | _Formula
_NUMBER = r"\((-?[\d.]+(?:e[-+]?\d+)?)\)"


def threshold_of(operator: Any, value: float) -> Threshold:
    if not isinstance(operator, ot.ComparisonOperator | ot.ComparisonOperatorImplementation):
        raise TypeError(f"The operator must be one such as ot.Less(), not a {type(operator).__name__}.")
    if operator(0.0, 1.0) == operator(1.0, 0.0) or not np.isfinite(value):
        raise ValueError("The event must be that an output is less, or greater, than a finite threshold.")
    return Threshold(0, float(value), 1.0 if operator(0.0, 1.0) else -1.0, operator(0.0, 0.0))


def _extremum(text: str) -> tuple[str, list[str]] | None:
    """Which of min and max the whole formula is, and its arguments."""
    if not (match := re.fullmatch(r"\s*(min|max)\s*\((.*)\)\s*", text, re.DOTALL)):
        return None
    depths = np.cumsum([(letter in "([{") - (letter in ")]}") for letter in match[2]])
    commas = [place for place, letter in enumerate(match[2]) if letter == "," and depths[place] == 0]
    parts = [match[2][start + 1 : stop] for start, stop in zip([-1, *commas], [*commas, None])]
    return (match[1], parts) if depths.min() >= 0 else None


def _formula(text: str, variables: Sequence[str], arguments: Sequence[_Quantity]) -> _Quantity:
    """With only the arguments that it names."""
    words, given = set(re.findall(r"\w+", text)), dict(zip(variables, arguments))
    named = [variable for variable in variables if variable in words] or [variables[0]]
    return given.get(text.strip()) or _Formula(text.strip(), tuple(named), tuple(given[name] for name in named))


class _Walk:
    """It gathers the simulator's stages and the quantities as it meets them."""

    def __init__(self) -> None:
        self.simulator = Simulator()
        self.quantities: dict[_Quantity, str] = {}

    def _outputs(self, function: ot.Function, source: int | None = None) -> list[_Quantity]:
        """Formulas, sums and selections of a model's outputs cost nothing, and are no part of the simulator."""
        evaluation = evaluation_of(function)
        if isinstance(evaluation, ot.MarginalEvaluation):
            inner = self._outputs(as_function(evaluation.getEvaluation()), source)
            return [inner[index] for index in evaluation.getIndices()]
        if isinstance(evaluation, ot.AggregatedEvaluation | ot.LinearCombinationEvaluation):
            parts = [self._outputs(part, source) for part in evaluation.getFunctionsCollection()]
            if isinstance(evaluation, ot.AggregatedEvaluation):
                return [quantity for part in parts for quantity in part]
            names = [f"y{place}" for place in range(len(parts))]
            text = " + ".join(f"({weight!r}) * {name}" for weight, name in zip(evaluation.getCoefficients(), names))
            return [_formula(text, names, terms) for terms in zip(*parts)]
        if isinstance(evaluation, ot.ComposedEvaluation):
            left, right = as_function(evaluation.getLeftEvaluation()), as_function(evaluation.getRightEvaluation())
            formulas = formulas_of(left)
            if len(formulas) == left.getOutputDimension() and not any(":=" in text for text in formulas):
                inner = self._outputs(right, source)
                return [_formula(text, list(left.getInputDescription()), inner) for text in formulas]
            return self._outputs(left, self.simulator.stage(right, source))
        stage = self.simulator.stage(function, source)
        return [_Output(stage, index) for index in range(function.getOutputDimension())]

    def _compared(self, quantity: _Quantity, name: str, leaf: Threshold) -> Event:
        """A minimum or a maximum is a system, and OpenTURNS writes an interval as a minimum of distances to bounds."""
        if isinstance(quantity, _Output):
            name = self.simulator.stages[quantity.stage][1].getOutputDescription()[quantity.index]
        elif found := _extremum(quantity.text):
            parts = [self._term(_formula(text, quantity.variables, quantity.arguments), leaf) for text in found[1]]
            return System((found[0] == "min") == (leaf.sign > 0), tuple(parts))
        self.quantities.setdefault(quantity, name)
        return replace(leaf, output=list(self.quantities).index(quantity))

    def _term(self, quantity: _Quantity, leaf: Threshold) -> Event:
        """Both ends of an interval must be read from one fit, or the errors of two would change its width."""
        if isinstance(quantity, _Output):
            return self._compared(quantity, "", leaf)
        text, variable = quantity.text.replace(" ", ""), re.escape(quantity.variables[0])
        if match := re.fullmatch(f"{variable}-{_NUMBER}", text):
            return self._compared(quantity.arguments[0], "y0", replace(leaf, value=float(match[1]) + leaf.value))
        if match := re.fullmatch(f"{_NUMBER}-{variable}", text):
            leaf = replace(leaf, value=float(match[1]) - leaf.value, sign=-leaf.sign)
            return self._compared(quantity.arguments[0], "y0", leaf)
        return self._compared(quantity, quantity.text, leaf)

    def _within(self, function: ot.Function, domain: Any) -> Event:
        if isinstance(domain, ot.LevelSet):
            return self._under(
                ot.ComposedFunction(domain.getFunction(), function), domain.getOperator(), domain.getLevel()
            )
        if not isinstance(domain, ot.Interval):
            raise TypeError(
                "The domain of an event must be an ot.Interval or an ot.LevelSet. "
                "Combine events with ot.UnionEvent and ot.IntersectionEvent instead."
            )
        quantities, names = self._outputs(function), function.getOutputDescription()
        sides = [(domain.getLowerBound(), domain.getFiniteLowerBound(), -1.0)]
        sides += [(domain.getUpperBound(), domain.getFiniteUpperBound(), 1.0)]
        parts = [
            self._compared(quantity, name, Threshold(0, bound, sign, True))
            for bounds, are_finite, sign in sides
            for quantity, name, bound, is_finite in zip(quantities, names, bounds, are_finite)
            if is_finite and np.isfinite(bound)
        ]
        if not parts:
            raise ValueError("The interval of the event has no finite bound.")
        return System(False, tuple(parts))

    def _under(self, function: ot.Function, operator: Any, value: float) -> Event:
        leaf = threshold_of(operator, value)
        return self._compared(self._outputs(function)[0], function.getOutputDescription()[0], leaf)

    def event(self, event: Any) -> Event:
        inner = event.getImplementation() if isinstance(event, ot.RandomVector) else event
        if isinstance(inner, ot.UnionEvent | ot.IntersectionEvent):
            return System(isinstance(inner, ot.UnionEvent), tuple(map(self.event, inner.getEventCollection())))
        if isinstance(inner, ot.DomainEvent):
            return self._within(inner.getFunction(), inner.getDomain().getImplementation())
        return self._under(event.getFunction(), event.getOperator(), event.getThreshold())


@dataclass(frozen=True)
class Reading:
    """From the simulator's outputs to the quantities. Each is one of them, or a formula and its own reading."""

    parts: Sequence[int | tuple[ot.Function, Reading]]

    @staticmethod
    def of(quantities: Sequence[_Quantity], simulator: Simulator) -> Reading:
        return Reading(
            [
                simulator.columns(each.stage)[each.index]
                if isinstance(each, _Output)
                else (ot.SymbolicFunction(list(each.variables), [each.text]), Reading.of(each.arguments, simulator))
                for each in quantities
            ]
        )

    def __call__(self, y: np.ndarray) -> np.ndarray:
        return np.array([y[part] if isinstance(part, int) else _evaluated(part[0], part[1](y)) for part in self.parts])


def _evaluated(formula: ot.Function, arguments: np.ndarray) -> float:
    """NaN where the formula is undefined, which makes the run a failure."""
    try:
        return formula(arguments)[0] if np.isfinite(arguments).all() else np.nan
    except RuntimeError:
        return np.nan


@dataclass(frozen=True)
class EventParts:
    """`names` are those of the quantities, and `quantity` tells a journal what the event reads."""

    simulator: Simulator | None
    distribution: ot.Distribution
    event: Event
    read: Callable[[np.ndarray], np.ndarray] = np.asarray
    names: Sequence[str] | None = None
    quantity: list[str] | None = None


def parts_of(event: Any) -> EventParts:
    if not isinstance(event, ot.RandomVector | ot.RandomVectorImplementation) or not event.isEvent():
        raise TypeError(
            "The event must be an ot.ThresholdEvent or an ot.DomainEvent on a function of a random vector, "
            f"or a union or intersection of such events, not this {type(event).__name__}."
        )
    walk = _Walk()
    try:
        tree, distribution = walk.event(event), event.getAntecedent().getDistribution()
    except (AttributeError, RuntimeError) as error:
        raise TypeError(f"The event is not one on a function of ot.RandomVector(distribution): {error}") from error
    read = Reading.of(list(walk.quantities), walk.simulator)
    names = list(walk.quantities.values())
    quantity: list[str] | None = None
    if isinstance(tree, System):
        quantity = []
    elif read.parts != [0] or len(walk.simulator.output_names) > 1:
        quantity = [names[0], repr(next(iter(walk.quantities)))]
    return EventParts(walk.simulator, distribution, tree, read, names, quantity)
