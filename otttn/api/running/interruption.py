"""Ctrl-C while a model runs.

For the length of each call, OpenTURNS puts in a signal handler of its own. That handler crashes a model that
sleeps or waits, and can stay behind when threads share a model. So Python's is put back from inside the call.
"""

import ctypes
import re
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np
import openturns as ot

_get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))
_own_handler = _get_handler(signal.SIGINT)


def _restored(points: Any = ()) -> np.ndarray:
    wanted = signal.getsignal(signal.SIGINT)
    _set_handler(signal.SIGINT, wanted if isinstance(wanted, signal.Handlers) else _own_handler)
    return np.zeros((len(points), 1))


def _reraise_if_stopped(error: RuntimeError) -> None:
    """OpenTURNS' own handler leaves the signal blocked, and what it wraps keeps only a model's traceback."""
    if re.search(r"Interruption(Exception| in)|^KeyboardInterrupt\b", str(error), re.MULTILINE):
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        raise KeyboardInterrupt from error
    if re.search(r"^SystemExit\b", str(error), re.MULTILINE):
        raise SystemExit from error


@contextmanager
def _stoppable() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        _reraise_if_stopped(error)
        raise
    finally:
        _restored()


def interruptible(function: ot.Function, points: np.ndarray) -> np.ndarray:
    """The function's values, from a call that Ctrl-C can end."""
    guard = ot.PythonFunction(function.getInputDimension(), 1, func_sample=_restored)
    with _stoppable():
        return np.array(ot.AggregatedFunction([guard, function])(ot.Sample(np.array(points, order="C"))))[:, 1:]


def interruptible_gradient(function: ot.Function, point: np.ndarray) -> np.ndarray:
    """By its gradient object. Asked through the function, OpenTURNS would answer an error with finite differences."""

    def unchanged(x: Any) -> Any:
        _restored()
        return x

    guard, identity = ot.PythonFunction(len(point), len(point), unchanged), ot.IdentityFunction(len(point))
    gradient = ot.ComposedGradient(function.getGradient(), guard.getEvaluation(), identity.getGradient())
    with _stoppable():
        return np.array(gradient.gradient(point.tolist()))


@contextmanager
def watching_interrupts() -> Iterator[Callable[[], bool]]:
    """Gives a function that tells whether Ctrl-C was pressed, even if the model swallowed the exception."""
    global _own_handler
    earlier, pressed = signal.getsignal(signal.SIGINT), threading.Event()
    if not callable(earlier) or threading.current_thread() is not threading.main_thread():
        yield pressed.is_set
        return

    def handler(number: int, frame: FrameType | None) -> None:
        pressed.set()
        earlier(number, frame)
        # The user's own handler chose to go on.
        pressed.clear()

    signal.signal(signal.SIGINT, handler)
    _own_handler = _get_handler(signal.SIGINT)
    try:
        yield pressed.is_set
    except RuntimeError as error:
        _reraise_if_stopped(error)
        raise
    finally:
        signal.signal(signal.SIGINT, earlier)
