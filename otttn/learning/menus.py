"""The bases open to each input."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otttn.bases import families
from otttn.bases.basis import Basis, polynomials
from otttn.bases.coordinate import IDENTITY, Coordinate
from otttn.bases.law import InputLaw
from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.kernels.machine import ROOT
from otttn.network.constraints import Constraints


@dataclass(frozen=True)
class Shape:
    """A knot is a position and the lowest order of the break there: 0 for a jump, 1 for a kink, or a cusp."""

    coordinate: Coordinate = IDENTITY
    knots: tuple[tuple[float, int], ...] = ()
    is_long: bool = False

    @property
    def cusps(self) -> list[float]:
        """Where a slope may be infinite."""
        roots = [warp.shift for warp in self.coordinate.warps if warp.kind == ROOT]
        return roots + [place for place, order in self.knots if order == families.CUSP]


class Menu:
    """The bases open to one input."""

    def __init__(self, measure: Measure, degree: int, imposed: Basis | None) -> None:
        self.measure, self.degree, self.imposed = measure, degree, imposed
        self._bases: dict[Shape, Basis] = {}

    @cached_property
    def coordinates(self) -> list[Coordinate]:
        return families.coordinates(self.measure)

    @property
    def is_fixed(self) -> bool:
        return (
            self.imposed is not None
            or self.basis(Shape(families.natural_coordinate(self.measure))).size <= tuning.LOW_DEGREE
        )

    def basis(self, shape: Shape) -> Basis:
        if self.imposed is not None:
            return self.imposed
        if shape not in self._bases:
            if shape.knots:
                smooth = self.basis(Shape(shape.coordinate)).truncated(tuning.HIGHEST_DEGREE // 2 + 1).pieces[0]
                self._bases[shape] = families.kinked(self.measure, smooth, shape.coordinate, shape.knots)
            else:
                series = polynomials(self.measure, self.degree * (1 + shape.is_long), shape.coordinate)
                self._bases[shape] = families.observable(self.measure, series)
        return self._bases[shape]


def menus_for(count: int, law: InputLaw, constraints: Constraints) -> list[Menu]:
    menus, tree = [], constraints.fixed_tree
    for index, (measure, imposed) in enumerate(zip(law.marginals, constraints.bases)):
        # Few inputs can afford longer series. Without a leaf core, every degree costs a slice of an inner core.
        highest = tuning.HIGHEST_DEGREE * (tuning.MARGIN if law.dimension < tuning.FEW - 2 else 1)
        highest = tuning.HIGHEST_DEGREE / 2 if tree and not tree.is_leaf(tree.above[index][0]) else highest
        menus.append(Menu(measure, int(np.clip(count // 2, 1, highest)), imposed))
    return menus
