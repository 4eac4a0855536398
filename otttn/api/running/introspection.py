"""What an OpenTURNS function is made of: other functions, formulas and Python code."""

from __future__ import annotations

import copy
import dis
import hashlib
import io
import pickle
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from unittest import mock

import openturns as ot

_GETTERS = ("getEvaluation", "getFunction", "getLeftEvaluation", "getRightEvaluation")


def as_function(part: Any) -> ot.Function:
    """From any of the forms in which OpenTURNS hands back a part of a function."""
    if isinstance(part, ot.Function):
        return part
    return ot.Function(
        ot.FunctionImplementation(part if isinstance(part, ot.Evaluation) else ot.Evaluation(part.get()))
    )


def evaluation_of(function: ot.Function) -> Any:
    """As its own class, such as ``ot.ComposedEvaluation``, where Python knows that class."""
    return function.getEvaluation().getImplementation()


def formulas_of(function: ot.Function) -> list[str]:
    evaluation = evaluation_of(function)
    return list(evaluation.getFormulas()) if isinstance(evaluation, ot.SymbolicEvaluation) else []


def python_objects(function: ot.Function) -> list[Any]:
    """OpenTURNS hides them, but hands each to `copy.deepcopy` when it copies the evaluation that holds it."""
    with mock.patch.object(copy, "deepcopy", wraps=copy.deepcopy) as spy:
        evaluation = evaluation_of(function)
    found = [call.args[0] for call in spy.call_args_list if isinstance(call.args[0], ot.OpenTURNSPythonFunction)]
    parts = [getattr(evaluation, getter)() for getter in _GETTERS if hasattr(evaluation, getter)]
    parts += evaluation.getFunctionsCollection() if hasattr(evaluation, "getFunctionsCollection") else []
    return [each for part in parts for each in python_objects(as_function(part))] or found[:1]


def takes_samples(function: ot.Function) -> bool:
    """Whether its Python code was written for many points at once."""
    pointwise = ot.OpenTURNSPythonFunction._exec_sample if hasattr(ot.OpenTURNSPythonFunction, "_exec_sample") else None
    objects = python_objects(function)
    samplers = [getattr(each, "_exec_sample", None) for each in objects]
    return bool(objects) and all(getattr(each, "__func__", each) not in (None, pointwise) for each in samplers)


class _Describer(pickle.Pickler):
    """What a deep copy shares stands for itself, and OpenTURNS' objects for their text."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, FunctionType | BuiltinFunctionType | ModuleType | type):
            return id(value)
        return repr(value) if isinstance(value, ot.Object) else None


def signature(function: ot.Function) -> tuple[str, bytes | object]:
    """The same for the copies that OpenTURNS makes of one function, and only for functions that do the same."""
    stream, text = io.BytesIO(), repr(function.getEvaluation())
    objects = python_objects(function)
    if text.count("class=PythonEvaluation") and not objects:
        return text, function.getImplementation().getId()
    try:
        _Describer(stream).dump(objects)
    except (TypeError, pickle.PicklingError):
        return text, function.getImplementation().getId()
    return text, stream.getvalue()


def _code_of(code: CodeType) -> Iterator[Any]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        yield from _code_of(constant) if isinstance(constant, CodeType) else [_stable(constant)]


def _stable(constant: Any) -> Any:
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _facts(value: Any, module: str | None, seen: set[int]) -> Iterator[Any]:
    """The code of a callable and of what it names in its own module, and the real numbers that these only read."""
    if isinstance(value, float):
        yield value
    elif id(value) in seen:
        return
    elif isinstance(value, MethodType):
        yield from _facts(value.__func__, module, seen)
    elif isinstance(value, FunctionType) and module in (None, value.__module__):
        seen.add(id(value))
        code, is_wrapper = value.__code__, value.__module__.startswith("openturns")
        named = {name: value.__globals__.get(name) for name in code.co_names}
        named |= {name: cell.cell_contents for name, cell in zip(code.co_freevars, value.__closure__ or ())}
        written = {each.argval for each in dis.get_instructions(code) if each.opname.startswith("STORE")}
        yield from () if is_wrapper else _code_of(code)
        for each in [*(named[name] for name in named if name not in written), *(value.__defaults__ or ())]:
            yield from _facts(each, None if is_wrapper else value.__module__, seen)
    elif callable(value) and module is None:
        seen.add(id(value))
        methods = [each for _, each in sorted(vars(type(value)).items()) if isinstance(each, FunctionType)]
        for each in [getattr(value, "func", None), *methods]:
            yield from _facts(each, None, seen)


def fingerprint(functions: list[ot.Function]) -> dict[str, str]:
    """Of their Python code, under the version of Python, since compiled code differs between versions."""
    objects = [each for function in functions for each in python_objects(function)]
    entries = [getattr(each, name, None) for each in objects for name in ("_exec", "_exec_sample")]
    facts = [fact for entry in entries for fact in _facts(entry, None, set())]
    return {str(sys.implementation.cache_tag): hashlib.sha256(repr(facts).encode()).hexdigest()} if facts else {}
