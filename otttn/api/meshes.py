"""Fields as OpenTURNS holds them. To the learner a field is a row of outputs: each vertex's components in turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.arguments import FIELD_MODELS, as_array, as_sample, column_names, default_names

# Of a field that is an input, modes are kept down to this share of the variance, or up to a number that the runs allow.
_LEAST_VARIANCE = 1e-8
_MOST_MODES = 60
_RUNS_PER_MODE = 3
_ROUND_OFF = 1e-13


@dataclass(frozen=True, eq=False)
class Layout:
    """A mesh, with the names of its `axes` and of the field's `components`."""

    vertices: np.ndarray
    simplices: np.ndarray
    axes: Sequence[str]
    components: Sequence[str]

    @staticmethod
    def of(holder: Any) -> Layout | None:
        """That of a process sample, a field, or the values of a model. None for anything else."""
        if isinstance(holder, FIELD_MODELS):
            mesh, names = holder.getOutputMesh(), list(holder.getOutputDescription())
        elif isinstance(holder, ot.Field):
            mesh, names = (
                holder.getMesh(),
                column_names(holder.getValues()) or default_names("y", holder.getValues().getDimension()),
            )
        elif isinstance(holder, ot.ProcessSample) and len(holder):
            mesh, names = holder.getMesh(), column_names(holder[0]) or default_names("y", holder.getDimension())
        else:
            return None
        simplices = np.array(mesh.getSimplices(), dtype=int).reshape(-1, mesh.getDimension() + 1)
        return Layout(np.array(mesh.getVertices()), simplices, list(mesh.getDescription()), names)

    @property
    def plain(self) -> list[Any]:
        """As JSON can hold it."""
        return [self.vertices.tolist(), self.simplices.tolist(), list(self.axes), list(self.components)]

    @staticmethod
    def from_plain(plain: Sequence[Any]) -> Layout:
        axes, components = ([str(name) for name in names] for names in plain[2:])
        vertices, simplices = np.array(plain[0], dtype=float), np.array(plain[1], dtype=int).reshape(-1, len(axes) + 1)
        if vertices.shape[1:] != (len(axes),) or np.any((simplices < 0) | (simplices >= len(vertices))):
            raise ValueError("its mesh is not one")
        return Layout(vertices, simplices, axes, components)

    @property
    def size(self) -> int:
        return len(self.vertices) * len(self.components)

    @property
    def names(self) -> list[str]:
        return [f"{name}[{vertex}]" for vertex in range(len(self.vertices)) for name in self.components]

    @cached_property
    def _mesh(self) -> ot.Mesh:
        return ot.Mesh(as_sample(self.vertices, self.axes), ot.IndicesCollection(self.simplices.tolist()))

    @property
    def mesh(self) -> ot.Mesh:
        return ot.Mesh(self._mesh)

    def outputs(self, component: int) -> slice:
        return slice(component, None, len(self.components))

    def cleaned(self, y: np.ndarray) -> np.ndarray:
        """With zero for what is round-off beside the rest of its field, as on a boundary that is held at zero."""
        fields = y.reshape(-1, len(self.vertices), len(self.components))
        sizes = np.abs(np.nan_to_num(fields, posinf=0, neginf=0)).max(axis=1, keepdims=True)
        return np.where(np.abs(fields) < _ROUND_OFF * sizes, 0.0, fields).reshape(y.shape)

    def values(self, row: np.ndarray) -> ot.Sample:
        return as_sample(row.reshape(len(self.vertices), -1), self.components)

    def field(self, row: np.ndarray) -> ot.Field:
        return ot.Field(self.mesh, self.values(row))

    def check(self, holder: Any, what: str) -> None:
        """That it is on this mesh, if it has one."""
        other, slack = Layout.of(holder), 1e-6 * np.ptp(self.vertices) + 1e-12 * np.abs(self.vertices).max()
        if other and (
            other.vertices.shape != self.vertices.shape or np.abs(other.vertices - self.vertices).max() > slack
        ):
            raise ValueError(
                f"The {what} is on another mesh, of {len(other.vertices)} vertices, than the study's of "
                f"{len(self.vertices)}. ot.P1LagrangeInterpolation carries a field from one to the other."
            )


@dataclass(frozen=True, eq=False)
class Modes:
    """From a field that is an input to its Karhunen-Loeve coefficients."""

    layout: Layout
    projection: np.ndarray

    @staticmethod
    def of(fields: ot.ProcessSample) -> Modes:
        layout, values = Layout.of(fields), as_array(fields, "input sample")
        if layout is None or not np.isfinite(values).all() or np.all(values == values[0]):
            raise ValueError("The input fields must be finite, and at least two of them must differ.")
        algorithm = ot.KarhunenLoeveSVDAlgorithm(fields, _LEAST_VARIANCE, False)
        algorithm.setNbModes(int(np.clip(len(fields) // _RUNS_PER_MODE, 1, _MOST_MODES)))
        algorithm.run()
        return Modes(layout, np.array(algorithm.getResult().getProjectionMatrix()))

    def __call__(self, table: Any) -> Any:
        """The coefficients of fields. Any other table is taken to hold them already."""
        if not isinstance(table, ot.ProcessSample | ot.Field):
            return table
        self.layout.check(table, "input field")
        values, stem = np.atleast_2d(as_array(table, "input field")), " and ".join(self.layout.components)
        if values.shape[1] != self.layout.size:
            raise ValueError(f"The input field must have {len(self.layout.components)} components.")
        stem = "field" if list(self.layout.components) == default_names("y", len(self.layout.components)) else stem
        return as_sample(values @ self.projection.T, [f"{stem} mode {k + 1}" for k in range(len(self.projection))])


class FieldModel(ot.OpenTURNSPythonFunction):
    """A user's `ot.PointToFieldFunction`, as a function with a row of outputs."""

    def __init__(self, model: ot.PointToFieldFunction, names: Sequence[str]) -> None:
        super().__init__(model.getInputDimension(), len(names))
        self.setInputDescription(list(model.getInputDescription()))
        self.setOutputDescription(list(names))
        self.model = model

    def __deepcopy__(self, memo: dict[int, Any]) -> FieldModel:
        return FieldModel(self.model, self.getOutputDescription())

    def _exec(self, point: Sequence[float]) -> list[float]:
        return np.asarray(self.model(ot.Point(point))).ravel().tolist()


def as_model(value: Any, distribution: ot.Distribution) -> ot.Function:
    if isinstance(value, FIELD_MODELS) and (layout := Layout.of(value)):
        value = FieldModel(ot.PointToFieldFunction(value), layout.names)
    if not isinstance(value, ot.Function | ot.FunctionImplementation | ot.OpenTURNSPythonFunction):
        raise TypeError(
            "The model must be an ot.Function, such as an ot.PythonFunction, or an ot.PointToFieldFunction, "
            f"not a {type(value).__name__}."
        )
    model = value if isinstance(value, ot.Function) else ot.Function(value)
    if model.getInputDimension() != distribution.getDimension():
        raise ValueError(
            f"The model has {model.getInputDimension()} inputs, but the distribution has dimension "
            f"{distribution.getDimension()}."
        )
    return model
