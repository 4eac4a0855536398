"""Projections on a node's space of functions, from values at a few well-chosen points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import ndtr

from otttn.bases.basis import Basis
from otttn.bases.measure import Measure
from otttn.linear.designs import least_squares_points, magic_points
from otttn.linear.products import row_kronecker
from otttn.network.tensor import along

_SCORES = np.linspace(-5.2, 5.2, 1040)


@dataclass(frozen=True, eq=False)
class Table:
    """Orthonormal functions of some inputs, at some points: one row per point in both arrays."""

    inputs: tuple[int, ...]
    points: np.ndarray
    values: np.ndarray

    def rows(self, chosen: np.ndarray | slice) -> Table:
        return Table(self.inputs, self.points[chosen], self.values[chosen])

    def combined(self, coefficients: np.ndarray) -> Table:
        return Table(self.inputs, self.points, self.values @ coefficients)


@dataclass(frozen=True, eq=False)
class Projection:
    """`solve` turns values at the points, one column per function, into coefficients and a noise level.

    The noise level is the RMS size of what the values' scatter adds to one column's coefficients.
    """

    inputs: tuple[int, ...]
    points: np.ndarray
    solve: Callable[[np.ndarray], tuple[np.ndarray, float]]


def candidates(index: int, measure: Measure, basis: Basis) -> tuple[Table, np.ndarray]:
    """Points of one input from far in one tail to far in the other, and the probability each stands for."""
    if measure.is_discrete:
        x, probabilities = measure.rule(basis.cuts)
    elif not basis.is_graded:
        # Only a rule that is cut where the basis is has points in each of its cells.
        x, probabilities = measure.rule(basis.cuts)
        likely = np.abs(measure.level(x) - 0.5) < ndtr(_SCORES[-1]) - 0.5
        x, probabilities = x[likely], probabilities[likely]
    else:
        levels = ndtr(_SCORES)
        x, first = np.unique(measure.quantile(levels), return_inverse=True)
        probabilities = np.bincount(first, np.gradient(levels))
    return Table((index,), x[:, None], basis.values(x)), probabilities


def nested_points(table: Table) -> Table:
    """Magic points under the Christoffel weight, which keeps interpolation stable in the mean square."""
    return table.rows(magic_points(table.values / np.linalg.norm(table.values, axis=1, keepdims=True)))


def grid_points(tables: Sequence[Table]) -> np.ndarray:
    indices = np.indices([len(table.points) for table in tables]).reshape(len(tables), -1)
    return np.hstack([table.points[rows] for table, rows in zip(tables, indices)])


def joined_inputs(tables: Sequence[Table]) -> tuple[int, ...]:
    return tuple(index for table in tables for index in table.inputs)


def along_each(matrices: Sequence[np.ndarray], columns: np.ndarray) -> np.ndarray:
    array = columns.reshape(*(matrix.shape[1] for matrix in matrices), -1)
    for axis, matrix in enumerate(matrices):
        array = along(matrix, array, axis)
    return array.reshape(-1, columns.shape[1])


def interpolation(children: Sequence[Table]) -> Projection:
    """On the product of the children's spaces, at the product of their magic points."""
    inverses = [np.linalg.inv(child.values) for child in children]
    return Projection(joined_inputs(children), grid_points(children), lambda y: (along_each(inverses, y), 0.0))


def magic_subspace(children: Sequence[Table], coefficients: np.ndarray, favour: np.ndarray | float = 1.0) -> Table:
    """A subspace of the children's product, at magic points chosen from their grid; some may be favoured."""
    values = along_each([child.values for child in children], coefficients)
    # Points deep in a tail have huge values but little probability; the Christoffel weight evens that out.
    christoffel = reduce(np.multiply.outer, [np.linalg.norm(child.values, axis=1) for child in children]).ravel()
    chosen = magic_points(values * (favour / christoffel)[:, None])
    return Table(joined_inputs(children), grid_points(children)[chosen], values[chosen])


def product_on_shared_points(children: Sequence[Table]) -> Table:
    values = reduce(row_kronecker, [child.values for child in children])
    return Table(joined_inputs(children), np.hstack([child.points for child in children]), values)


def least_squares(table: Table, probabilities: np.ndarray, rng: np.random.Generator) -> Projection:
    """Optimally weighted, on half as many points again as there are functions."""
    size = table.values.shape[1]
    chosen, weights = least_squares_points(table.values, probabilities, size + size // 2 + 2, rng)
    roots = np.sqrt(weights)[:, None]
    design = table.values[chosen] * roots
    inverse = np.linalg.pinv(design, rcond=1e-10)

    def solve(values: np.ndarray) -> tuple[np.ndarray, float]:
        coefficients = inverse @ (values * roots)
        residuals = values * roots - design @ coefficients
        variance = np.mean(residuals**2) * len(design) / max(len(design) - size, 1) / np.mean(weights)
        return coefficients, float(np.sqrt(variance) * np.linalg.norm(inverse * roots.T))

    return Projection(table.inputs, table.points[chosen], solve)
