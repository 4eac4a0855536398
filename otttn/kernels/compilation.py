"""How every kernel is compiled and handed its arrays."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, event
from numba.extending import get_cython_function_address

# "contract" only fuses multiply-adds, so NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}
_DISK_FAULTS = (OSError, EOFError, pickle.UnpicklingError)
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()


class _Cache(caching.FunctionCache):
    """Numba's own watches only the file that defines a kernel, and raises on a full disk or a file cut short."""

    def _index_key(self, *arguments: Any) -> Any:
        return (*super()._index_key(*arguments), _SOURCES)

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except _DISK_FAULTS:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(*_DISK_FAULTS):
            super().save_overload(*arguments)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk wherever a folder can be written."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


class _Announcer(event.Listener):
    """Says once why the first call is slow. Nothing fires when the machine code comes from the disk."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("otttn."):
            self.said = True
            print("otttn: compiling its kernels, which takes a few seconds the first time.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def inlined(function: Callable[..., Any]) -> Any:
    """A part of a kernel, never called from Python."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def exported_address(module: str, name: str) -> int:
    """Of a C function that a Cython module exports."""
    return get_cython_function_address(module, name)


def frozen(values: Any) -> np.ndarray:
    """A read-only, C-ordered float64 view: one array type, so each kernel compiles once."""
    view = np.asarray(values, dtype=np.float64, order="C").view()
    view.setflags(write=False)
    return view
