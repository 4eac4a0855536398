"""A network as an `ot.Function`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.storage import packed, unpacked
from otttn.network.function import TensorFunction


class _Evaluator(ot.OpenTURNSPythonFunction):
    """What OpenTURNS calls back. It is copied and pickled freely, so it holds the network and nothing else."""

    def __init__(self, function: TensorFunction, input_names: Sequence[str], output_names: Sequence[str]) -> None:
        super().__init__(len(input_names), len(output_names))
        self.setInputDescription(list(input_names))
        self.setOutputDescription(list(output_names))
        self._function = function

    def __deepcopy__(self, memo: dict[int, Any]) -> _Evaluator:
        return _Evaluator(self._function, self.getInputDescription(), self.getOutputDescription())

    def __reduce__(self) -> tuple[Any, ...]:
        names = {"inputs": self.getInputDescription(), "outputs": self.getOutputDescription()}
        return restore_evaluator, (packed(self._function, names, {}),)

    def _exec(self, point: Sequence[float]) -> list[float]:
        return self._function(np.array(point, ndmin=2))[0].tolist()

    def _exec_sample(self, points: Sequence[Sequence[float]]) -> np.ndarray:
        return self._function(np.asarray(points).reshape(-1, self.getInputDimension()))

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


def as_function(function: TensorFunction, input_names: Sequence[str], output_names: Sequence[str]) -> ot.Function:
    return ot.Function(_Evaluator(function, input_names, output_names))
