"""A network as an `ot.Function`, or as an `ot.PointToFieldFunction`."""

import html
import struct
from collections.abc import Sequence
from itertools import starmap
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.arguments import as_sample
from otttn.api.files.storage import packed, unpacked
from otttn.api.meshes import Layout
from otttn.api.pictures.display import listed
from otttn.network.function import TensorFunction

_call = ot.Function.__call__


def _described(function: TensorFunction, inputs: Sequence[str], outputs: Sequence[str]) -> str:
    ends = f"from {listed(list(inputs))} to {listed(list(outputs))}"
    return f"Tree tensor network metamodel {ends}, with {function.tensor.storage} coefficients"


class _Evaluator(ot.OpenTURNSPythonFunction):
    """What OpenTURNS calls back. It is copied and pickled freely, so it holds the network and nothing else."""

    def __init__(self, function: TensorFunction, input_names: Sequence[str], output_names: Sequence[str]) -> None:
        super().__init__(len(input_names), len(output_names))
        self.setInputDescription(list(input_names))
        self.setOutputDescription(list(output_names))
        self._function, self._packing = function, struct.Struct(f"{len(input_names)}d").pack

    def __deepcopy__(self, memo: dict[int, Any]) -> _Evaluator:
        return _Evaluator(self._function, self.getInputDescription(), self.getOutputDescription())

    def __reduce__(self) -> tuple[Any, ...]:
        names = {"inputs": self.getInputDescription(), "outputs": self.getOutputDescription()}
        return restore_evaluator, (packed(self._function, names, {}),)

    def _exec(self, point: Sequence[float]) -> list[float]:
        return self._function.at(np.frombuffer(self._packing(*point))[None])

    def _exec_sample(self, points: Sequence[Sequence[float]]) -> np.ndarray:
        # Packing the tuples is three times as fast as NumPy's own conversion.
        return self._function(
            np.frombuffer(b"".join(starmap(self._packing, points))).reshape(-1, self.getInputDimension())
        )

    def _gradient(self, point: Sequence[float]) -> list[list[float]]:
        return self._function.gradient(np.array(point, ndmin=2))[0].tolist()

    def _hessian(self, point: Sequence[float]) -> list[list[list[float]]]:
        return self._function.hessian(np.array(point)).tolist()


def restore_evaluator(data: bytes) -> _Evaluator:
    """Pickles and studies on users' disks call this by name, so it can never be moved or renamed."""
    return unpacked(
        data,
        "The saved metamodel",
        lambda function, header, _: _Evaluator(function, header["inputs"], header["outputs"]),
    )


class Metamodel(ot.Function):
    """Called on a table from Python, it spares OpenTURNS turning every row into a tuple."""

    def __init__(self, function: TensorFunction, input_names: Sequence[str], output_names: Sequence[str]) -> None:
        super().__init__(_Evaluator(function, input_names, output_names))
        self._function: TensorFunction | None = function
        self._direct_calls = 0

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) != 1 or not isinstance(table := arguments[0], (ot.Sample, np.ndarray)) or not self._function:
            return _call(self, *arguments)
        x = np.asarray(table)
        if x.dtype != float or x.shape[1:] != (len(self._function.groups),):
            return _call(self, table)
        self._direct_calls += len(x)
        return as_sample(self._function(x), self.getOutputDescription())

    def __reduce__(self) -> tuple[Any, ...]:
        return ot.Function, (), ot.Function(self).__getstate__()

    def __str__(self, *arguments: Any) -> str:
        if not self._function:
            return super().__str__(*arguments)
        return _described(self._function, self.getInputDescription(), self.getOutputDescription())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(str(self))}</p>'

    def setEvaluation(self, evaluation: ot.Evaluation) -> None:
        super().setEvaluation(evaluation)
        self._function = None

    def getCallsNumber(self) -> int:
        return super().getCallsNumber() + self._direct_calls

    def getEvaluationCallsNumber(self) -> int:
        return super().getEvaluationCallsNumber() + self._direct_calls


class FieldEvaluator(ot.OpenTURNSPythonPointToFieldFunction):
    """What OpenTURNS calls back for a field."""

    def __init__(self, function: TensorFunction, input_names: Sequence[str], layout: Layout) -> None:
        super().__init__(len(input_names), layout.mesh, len(layout.components))
        self.setInputDescription(list(input_names))
        self.setOutputDescription(list(layout.components))
        self._function, self._layout = function, layout

    def __deepcopy__(self, memo: dict[int, Any]) -> FieldEvaluator:
        return FieldEvaluator(self._function, self.getInputDescription(), self._layout)

    def __reduce__(self) -> tuple[Any, ...]:
        header = {"inputs": self.getInputDescription(), "mesh": self._layout.plain}
        return restore_field_evaluator, (packed(self._function, header, {}),)

    def _exec(self, point: Sequence[float]) -> ot.Sample:
        return self._layout.values(self._function(np.array(point, ndmin=2))[0])


def field_metamodel(function: TensorFunction, input_names: Sequence[str], layout: Layout) -> ot.PointToFieldFunction:
    metamodel = ot.PointToFieldFunction(FieldEvaluator(function, input_names, layout))
    outputs = [f"{name} at {len(layout.vertices)} vertices" for name in layout.components]
    metamodel.setName(_described(function, input_names, outputs))
    return metamodel


def restore_field_evaluator(data: bytes) -> FieldEvaluator:
    """Pickles and studies on users' disks call this by name, so it can never be moved or renamed."""
    return unpacked(
        data,
        "The saved metamodel",
        lambda function, header, _: FieldEvaluator(function, header["inputs"], Layout.from_plain(header["mesh"])),
    )
