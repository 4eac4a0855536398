"""OpenTURNS pickles a Python model with dill, which cannot write compiled code on Python 3.15."""

import marshal
from types import CodeType
from typing import Any

import dill


def _save_code(pickler: Any, code: CodeType) -> None:
    pickler.save_reduce(marshal.loads, (marshal.dumps(code),), obj=code)


def let_models_travel() -> None:
    """Only where dill's own writer fails, on an attribute that is gone."""
    if not hasattr(CodeType, "co_lnotab"):
        dill.register(CodeType)(_save_code)
