"""Inputs that take a few values: labels and their codes, and the values that such an input cannot take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.arguments import as_array, column_names, default_names
from otttn.api.laws.checks import nearest_atoms, slack
from otttn.api.laws.marginals import measure_of
from otttn.api.pictures.display import listed, shortened
from otttn.bases.measure import Measure

MOST_LABELS = 50
# For each input that has labels, the number that stands for each.
type Codes = Mapping[int, Mapping[str, float]]


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except TypeError, ValueError:
        return False
    return True


def cells_of(table: Any, what: str) -> np.ndarray:
    """The table as numbers, or as objects if it holds text."""
    try:
        return as_array(table, what)
    except TypeError:
        cells = np.array(table, dtype=object)
        if not any(isinstance(cell, str) for cell in cells.flat):
            raise
        return cells


def _labels(column: np.ndarray, kind: Any, name: str) -> list[str]:
    """In a pandas category's order, or else sorted. A few words among numbers are a fault, and no labels."""
    words = {cell for cell in column if isinstance(cell, str)}
    numbers = {str(cell) for cell in column if _is_number(cell) and cell == cell}
    if not words - numbers:
        return []
    if hasattr(kind, "categories"):
        return list(map(str, kind.categories))
    if len(numbers) >= len(words - numbers):
        row = next(row for row, cell in enumerate(column) if not _is_number(cell))
        raise TypeError(
            f"The input sample must be a table of real numbers or labels, but {name} holds {column[row]!r} among "
            f"numbers at row {row}. If they are all labels, make the column a pandas category."
        )
    if len(words) == len(column) > 2:
        raise TypeError(f"Every row of {name} holds another text, such as {column[0]!r}: those are no categories.")
    return sorted(words)


def codes_of(table: Any, distribution: ot.Distribution | None) -> Codes:
    """The labels of an input stand, in their order, for the values of its distribution; without one, for 0, 1, ..."""
    cells, codes = cells_of(table, "input sample"), dict[int, dict[str, float]]()
    if cells.dtype != object or cells.ndim not in (1, 2):
        return {}
    cells = cells.reshape(len(cells), -1)
    names, kinds = column_names(table) or default_names("X", cells.shape[1]), getattr(table, "dtypes", None)
    kinds = list(kinds) if hasattr(table, "columns") and kinds is not None else [kinds] * len(names)
    for index, (column, kind, name) in enumerate(zip(cells.T, kinds, names)):
        if len(labels := _labels(column, kind, name)) > MOST_LABELS:
            raise ValueError(f"{name} has {len(labels)} labels; the limit is {MOST_LABELS}.")
        values = np.arange(float(len(labels)))
        if labels and distribution is not None and index < distribution.getDimension():
            marginal = distribution.getMarginal(index)
            values = np.unique(marginal.getSupport()) if marginal.isDiscrete() else np.empty(0)
            if len(values) != len(labels):
                raise ValueError(
                    f"{name} has {len(labels)} labels, {listed(labels)}, so its distribution must be discrete with as "
                    "many values, in that order. A pandas category can set the order, and list labels never run."
                )
        codes |= {index: dict(zip(labels, values.tolist()))} if labels else {}
    return codes


def coded(cells: np.ndarray, codes: Codes, names: Sequence[str], what: str) -> np.ndarray:
    """With its code in place of each label. A code may stand for itself."""
    if cells.dtype != object:
        return cells
    cells = cells.copy()
    for index, own in codes.items():
        for row, cell in enumerate(cells[:, index]):
            if cell not in own if isinstance(cell, str) else not _is_number(cell):
                raise ValueError(
                    f"Row {row} of the {what} has {shortened(repr(cell))} for {names[index]}, whose labels are "
                    f"{listed(list(own))}."
                )
            cells[row, index] = own.get(cell, cell)
    return as_array(cells, what)


def finite_levels(distribution: ot.Distribution) -> dict[int, Measure]:
    """The laws of the inputs that take only so many values."""
    inputs = () if distribution.isContinuous() else range(distribution.getDimension())
    measures = {index: measure_of(own) for index in inputs if (own := distribution.getMarginal(index)).isDiscrete()}
    return {index: own for index, own in measures.items() if np.isfinite(own.upper - own.lower)}


def strays(measure: Measure, column: np.ndarray) -> np.ndarray:
    """The places of the values that are none of its levels, even after rounding."""
    nearest = nearest_atoms(measure, column)
    return np.flatnonzero(np.abs(column - nearest) > slack(measure, nearest))


def described_levels(measure: Measure, codes: Mapping[str, float]) -> str:
    labels = {code: label for label, code in codes.items()}
    return listed([labels.get(value, f"{value:.6g}") for value in measure.rule()[0].tolist()])
