"""A calculation at one point, as a list of a few kinds of step. It is all that a writer has to know."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Step:
    """A number, or if it has a `width` a vector, that comes of its `operands` and `tables`.

    | kind                 | value                                                                       |
    |----------------------|-----------------------------------------------------------------------------|
    | input                | the inputs, a vector                                                        |
    | + - * /              | of two numbers                                                              |
    | log sqrt sin floor   | of one number                                                               |
    | if_less              | of a, b, c, d: c if a < b, else d                                           |
    | entry                | of a vector and a fixed place                                               |
    | lookup               | the table's entry at a whole number                                         |
    | stack                | of numbers: their vector                                                    |
    | outer                | of two vectors: their products, with the second's place running fastest     |
    | contract             | of one or two vectors: their outer product times a matrix, plus a row       |
    """

    steps: list[Step] = field(repr=False)
    kind: str
    operands: tuple[Step | float, ...] = ()
    width: int = 0
    tables: tuple[np.ndarray, ...] = ()

    def __post_init__(self) -> None:
        self.steps.append(self)

    def then(self, kind: str, *others: Step | float, width: int = 0, tables: tuple[np.ndarray, ...] = ()) -> Step:
        return Step(self.steps, kind, (self, *others), width, tables)

    def __add__(self, other: Step | float) -> Step:
        return self.then("+", other)

    def __sub__(self, other: Step | float) -> Step:
        return self.then("-", other)

    def __mul__(self, other: Step | float) -> Step:
        return self.then("*", other)

    def __truediv__(self, other: Step | float) -> Step:
        return self.then("/", other)


def needed(steps: list[Step]) -> list[Step]:
    """Those that the last depends on."""
    wanted: set[Step | float] = {steps[-1]}
    for step in reversed(steps):
        wanted.update(step.operands if step in wanted else ())
    return [step for step in steps if step in wanted]
