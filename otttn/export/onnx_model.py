"""An ONNX model in double precision. Every value is a table with a row for each point."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from otttn.export.steps import Step

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError as error:
    raise ImportError('Writing ONNX needs the package onnx, which the extra "otttn[onnx]" installs.') from error

_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_OPSET, _IR_VERSION = 13, 7


class _Writer:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[tuple[Any, ...], Any] = {}
        self._names = {steps[0]: "x"}
        for step in steps[1:]:
            self._names[step] = self._written(step)
        self.nodes[-1].output[0] = "y"

    def _constant(self, values: Any) -> str:
        array = np.asarray(values)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, f"c{len(self.constants)}")
        return self.constants[key].name

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name := f"v{len(self.nodes)}"], **attributes))
        return name

    def _name(self, operand: Step | float) -> str:
        # ONNX Runtime would fold a true scalar into a matrix product, in single precision.
        return self._names[operand] if isinstance(operand, Step) else self._constant([[float(operand)]])

    def _outer(self, a: str, b: str, width: int) -> str:
        column, row = (
            self._node("Unsqueeze", each, self._constant(np.array([axis], np.int64))) for each, axis in ((a, 2), (b, 1))
        )
        return self._node("Reshape", self._node("Mul", column, row), self._constant(np.array([-1, width], np.int64)))

    def _written(self, step: Step) -> str:
        if step.kind == "entry":
            place = self._constant(np.array(step.operands[1:], dtype=np.int64))
            return self._node("Gather", self._name(step.operands[0]), place, axis=1)
        names = list(map(self._name, step.operands))
        if step.kind == "if_less":
            return self._node("Where", self._node("Less", *names[:2]), *names[2:])
        if step.kind == "lookup":
            return self._node(
                "Gather", self._constant(step.tables[0]), self._node("Cast", *names, to=TensorProto.INT64)
            )
        if step.kind == "stack":
            return self._node("Concat", *names, axis=1)
        if step.kind == "outer":
            return self._outer(names[0], names[1], step.width)
        if step.kind == "contract":
            matrix, row = step.tables
            products = self._outer(names[0], names[1], len(matrix)) if len(names) > 1 else names[0]
            sums = self._node("MatMul", products, self._constant(matrix))
            return self._node("Add", sums, self._constant(row[None])) if row.any() else sums
        return self._node(_OPERATORS.get(step.kind, step.kind.title()), *names)


def onnx_model(
    steps: Sequence[Step],
    name: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    labels: Mapping[int, Mapping[str, float]],
) -> bytes:
    writer = _Writer(steps)
    x, y = (
        helper.make_tensor_value_info(port, TensorProto.DOUBLE, ["points", len(names)])
        for port, names in (("x", inputs), ("y", outputs))
    )
    graph = helper.make_graph(writer.nodes, name, [x], [y], list(writer.constants.values()))
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph, producer_name="otttn", ir_version=_IR_VERSION, opset_imports=opsets)
    facts = {"inputs": inputs, "outputs": outputs, "labels": {inputs[index]: own for index, own in labels.items()}}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    return model.SerializeToString()
