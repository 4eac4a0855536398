"""What the default learner's starts and moves are given. None of them changes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otttn.bases.basis import Basis
from otttn.bases.coordinate import Coordinate
from otttn.bases.law import InputLaw
from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.inference.probes import remoteness
from otttn.learning.menus import Menu, Shape
from otttn.network.constraints import Constraints


@dataclass(frozen=True, eq=False)
class Problem:
    """The runs of one output, in random order. The search ends at a score of `goal`.

    Candidates are compared at the `probes`, or on the user's `validation` runs if there are any.
    `columns` are points of the product of the marginals, where networks are sliced. `effort` scales the search.
    """

    data: Data
    law: InputLaw
    menus: Sequence[Menu]
    constraints: Constraints
    goal: float
    probes: Data
    columns: np.ndarray
    validation: Data | None = None
    effort: float = 1.0

    @property
    def y(self) -> np.ndarray:
        return self.data.y[:, 0]

    @property
    def highest_rank(self) -> int:
        return self.constraints.maximum_rank or tuning.LARGEST_MATRIX

    @cached_property
    def remoteness(self) -> list[np.ndarray]:
        """Of the runs and of the probes, where a typical run has 1."""
        count, remote = len(self.data), remoteness(self.law, np.vstack([self.data.x, self.probes.x]))
        return np.split(np.maximum(remote / np.median(remote[:count]), 1), [count])

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """The mean square, under the law, between values at the probes."""
        return float(self.probes.mean((first - second) ** 2))

    def shapes(self, coordinate: Callable[[Measure], Coordinate]) -> list[Shape]:
        return [Shape() if menu.imposed else Shape(coordinate(menu.measure)) for menu in self.menus]

    def bases(self, shapes: Sequence[Shape]) -> list[Basis]:
        return [menu.basis(shape) for menu, shape in zip(self.menus, shapes)]

    def features(self, shapes: Sequence[Shape], size: int | None = None) -> list[np.ndarray]:
        """Each input's functions at the readings."""
        bases = [basis.truncated(size or basis.size) for basis in self.bases(shapes)]
        return [self.data.readings.table(index, basis) for index, basis in enumerate(bases)]

    def tables(self, shapes: Sequence[Shape], x: np.ndarray, size: int | None = None) -> list[np.ndarray]:
        return [basis.truncated(size or basis.size).values(column) for basis, column in zip(self.bases(shapes), x.T)]
