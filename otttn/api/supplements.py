"""What users know beside the runs' values: gradients, noise variances and runs of cheaper models."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from otttn.api.arguments import as_array, column_names
from otttn.api.files.storage import Arrays
from otttn.api.labels import in_row_order
from otttn.api.pictures.display import listed
from otttn.inference.data import Data
from otttn.inference.discord import Discord


@dataclass(frozen=True, eq=False)
class Supplements:
    """`gradients` are (runs, inputs, outputs), `variances` (runs, outputs), and `cheaper` pairs of x and y."""

    gradients: np.ndarray | None = None
    variances: np.ndarray | None = None
    cheaper: Sequence[tuple[np.ndarray, np.ndarray]] = ()

    def rows(self, part: Any) -> Supplements:
        gradients, variances = (None if each is None else each[part] for each in (self.gradients, self.variances))
        return replace(self, gradients=gradients, variances=variances)

    def outputs(self, chosen: Sequence[int]) -> Supplements:
        return replace(self.rows(np.s_[..., chosen]), cheaper=[(x, y[:, chosen]) for x, y in self.cheaper])

    def beside(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Data:
        return Data(x, y, weights, noises=1.0 if self.variances is None else self.variances, slopes=self.gradients)

    @property
    def arrays(self) -> Arrays:
        own = {"gradients": self.gradients, "variances": self.variances}
        own |= {f"cheaper{k}": np.hstack(pair) for k, pair in enumerate(self.cheaper)}
        return {name: each for name, each in own.items() if each is not None}

    @staticmethod
    def from_arrays(arrays: Arrays) -> Supplements:
        dimension, count = arrays["x"].shape[1], sum(name.startswith("cheaper") for name in arrays)
        tables = [arrays[f"cheaper{k}"] for k in range(count)]
        cheaper = [(table[:, :dimension], table[:, dimension:]) for table in tables]
        return Supplements(arrays.get("gradients"), arrays.get("variances"), cheaper)


def as_gradients(
    table: Any, runs: int, names: Sequence[str], outputs: int, labels: Any, order: np.ndarray | None = None
) -> np.ndarray:
    """Columns that bear the inputs' names are matched by those, and may then be only some. Others go in `order`."""
    values, given, dimension = np.array(as_array(table, "gradients")), column_names(table), len(names)
    if given and values.ndim < 3 and set(given) <= set(names) and len(set(given)) == len(given):
        order = None
        named = dict(zip(given, values.reshape(len(values), -1).T))
        values = np.column_stack([named.get(name, np.full(len(values), np.nan)) for name in names])
    shape = (runs, dimension, outputs)
    if values.shape != shape[: values.ndim] or values.size != runs * dimension * outputs:
        hint = " They seem to be transposed." * (sorted(values.shape) == sorted(shape[: values.ndim]))
        raise ValueError(
            f"The gradients have shape {values.shape}, but {shape[: 2 + (outputs > 1)]} is needed: a row for each run "
            f"and a column for each of {listed(list(names))}, with NaN where unknown.{hint}"
        )
    values = values.reshape(shape)[:, slice(None) if order is None else order]
    for row, index, _ in np.argwhere(np.isinf(values)):
        raise ValueError(f"The gradient in {names[index]} is infinite at row {row}. Give NaN where it is unknown.")
    return in_row_order(values, table, labels, "gradients")


def as_variances(table: Any, runs: int, outputs: int, labels: Any) -> np.ndarray:
    values = as_array(table, "noise variances")
    if values.shape not in [(), (runs,), (runs, 1), (runs, outputs)]:
        raise ValueError(
            f"The noise variances have shape {values.shape}. Give one number, one for each of the {runs} runs, or a "
            f"table of shape {(runs, outputs)}."
        )
    values = np.broadcast_to(values.reshape(-1, 1) if values.ndim < 2 else values, (runs, outputs)).copy()
    for row, column in np.argwhere(~(np.isfinite(values) & (values >= 0))):
        raise ValueError(f"Noise variances must be finite and not negative, but row {row} has {values[row, column]}.")
    return in_row_order(values, table, labels, "noise variances")


@contextmanager
def naming_discords(names: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except Discord as discord:
        factor = discord.factor
        fault = (
            "are far too large for the outputs' range"
            if np.isinf(factor)
            else "seem to have the wrong sign"
            if -2 < factor < -0.5
            else f"are about {factor:.2g} times what the runs show"
        )
        raise ValueError(
            f"The gradients in {listed([names[index] for index in discord.inputs])} are at odds with the output "
            f"values: they {fault}. Check their sign, their units, and that their rows and columns are in the order "
            "of the input sample's. Where the model jumps along an input, give NaN, which is not used."
        ) from None
