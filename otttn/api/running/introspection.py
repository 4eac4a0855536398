"""What an OpenTURNS function is made of: other functions, formulas and Python code."""

import copy
import dis
import hashlib
import io
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import openturns as ot

from otttn.api.meshes import FieldModel

_GETTERS = ("getEvaluation", "getFunction", "getLeftEvaluation", "getRightEvaluation")
_CHOICES = ("getIndices", "getCoefficients")
_SPYING = threading.Lock()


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


def is_differenced(function: ot.Function) -> bool:
    """Whether the gradient of any part of it would come from finite differences."""
    return "FiniteDifferenceGradient" in repr(function.getGradient())


def _parts(evaluation: Any) -> list[ot.Function]:
    parts = [getattr(evaluation, getter)() for getter in _GETTERS if hasattr(evaluation, getter)]
    parts += evaluation.getFunctionsCollection() if hasattr(evaluation, "getFunctionsCollection") else []
    return list(map(as_function, parts))


def makeup(function: ot.Function) -> list[str]:
    """How it is built from other functions. A cache changes nothing."""
    evaluation = evaluation_of(function)
    parts = _parts(evaluation)
    own = [type(evaluation).__name__] * bool(parts and not isinstance(evaluation, ot.MemoizeEvaluation))
    own += [str(getattr(evaluation, getter)()) for getter in _CHOICES if own and hasattr(evaluation, getter)]
    return own + [fact for part in parts for fact in formulas_of(part) + makeup(part)]


def _copied_by(action: Callable[[], Any]) -> tuple[Any, list[Any]]:
    """OpenTURNS hides Python objects, but hands each to `copy.deepcopy` when it copies what holds it."""
    found = []

    def spy(value: Any, *memo: Any, **named: Any) -> Any:
        found.append(value)
        return deepcopy(value, *memo, **named)

    with _SPYING:
        deepcopy, copy.deepcopy = copy.deepcopy, spy  # type: ignore[assignment]
        try:
            return action(), found
        finally:
            copy.deepcopy = deepcopy


def python_objects(function: ot.Function) -> list[Any]:
    evaluation, found = _copied_by(lambda: evaluation_of(function))
    own = [value for value in found if isinstance(value, ot.OpenTURNSPythonFunction)]
    return [each for part in _parts(evaluation) for each in python_objects(part)] or own[:1]


def _users_objects(function: ot.Function) -> Iterator[Any]:
    for each in python_objects(function):
        yield from _copied_by(each.model.getImplementation)[1][:1] if isinstance(each, FieldModel) else [each]


def takes_samples(function: ot.Function) -> bool:
    """Whether its Python code was written for many points at once."""
    pointwise = getattr(ot.OpenTURNSPythonFunction, "_exec_sample", None)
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
    except TypeError, pickle.PicklingError:
        return text, function.getImplementation().getId()
    return text, stream.getvalue()


def _nested(code: CodeType) -> list[CodeType]:
    return [
        code,
        *(each for constant in code.co_consts if isinstance(constant, CodeType) for each in _nested(constant)),
    ]


def _plain(code: CodeType) -> tuple[Any, ...]:
    """Without line numbers, and with sets in an order that does not vary between processes."""
    constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
    return (
        code.co_code,
        code.co_names,
        [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in constants],
    )


def _named(function: FunctionType, codes: list[CodeType]) -> list[Any]:
    """The globals, enclosing variables and defaults that it reads and never sets."""
    named = {name: function.__globals__.get(name) for code in codes for name in code.co_names}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # a variable that has no value yet
            named[name] = cell.cell_contents
    written = {each.argval for code in codes for each in dis.get_instructions(code) if "STORE" in each.opname}
    return [*(named[name] for name in named if name not in written), *(function.__defaults__ or ())]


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
        codes, is_wrapper = _nested(value.__code__), str(value.__module__).startswith("openturns")
        yield from () if is_wrapper else map(_plain, codes)
        for each in _named(value, codes):
            yield from _facts(each, None if is_wrapper else value.__module__, seen)
    elif callable(value) and module is None:
        seen.add(id(value))
        methods = [each for _, each in sorted(vars(type(value)).items()) if isinstance(each, FunctionType)]
        for each in [getattr(value, "func", None), *methods]:
            yield from _facts(each, None, seen)


def fingerprint(functions: list[ot.Function]) -> dict[str, str]:
    """Of their Python code, under the version of Python, since compiled code differs between versions."""
    objects = [each for function in functions for each in _users_objects(function)]
    entries = [getattr(each, name, None) for each in objects for name in ("_exec", "_exec_sample")]
    facts = [fact for entry in entries for fact in _facts(entry, None, set())]
    return {str(sys.implementation.cache_tag): hashlib.sha256(repr(facts).encode()).hexdigest()} if facts else {}
