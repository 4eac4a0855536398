"""Turning what users pass into arrays and numbers, or into an error that names the cause."""

import ctypes
import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import openturns as ot

# OpenTURNS hands a distribution back as a plain one, whose methods are far slower than those of an
# estimated density. Its name survives, and leads back to the object behind it.
OWN_LAWS: WeakValueDictionary[str, Any] = WeakValueDictionary()
FIELD_MODELS = ot.PointToFieldFunction | ot.PointToFieldFunctionImplementation | ot.OpenTURNSPythonPointToFieldFunction


class AccuracyWarning(UserWarning):
    """The result should not be trusted as it stands."""


def column_names(table: Any) -> list[str] | None:
    """The names that a sample, frame or series carries, unless they are only placeholders."""
    if hasattr(table, "getDescription") and not isinstance(table, ot.Field):
        names = list(table.getDescription())
    else:
        names = list(getattr(table, "columns", [getattr(table, "name", None)]))
    if not all(isinstance(name, str) and name for name in names):
        return None
    return None if names == default_names("v", len(names)) else names


def class_name(interface: Any) -> str:
    """The name of the OpenTURNS class behind an object; empty where Python code stands behind it."""
    implementation = interface.getImplementation() if hasattr(interface, "getImplementation") else interface
    return implementation.getClassName() if hasattr(implementation, "getClassName") else ""


def default_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{index}" for index in range(count)]


def as_array(values: Any, what: str) -> np.ndarray:
    """A field is one row."""
    if isinstance(values, ot.ProcessSample):
        return np.array([np.ravel(values[row]) for row in range(len(values))])
    if isinstance(values, ot.Field):
        return np.ravel(values.getValues())
    try:
        array = np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else np.asarray(values)
        if np.iscomplexobj(array):
            raise TypeError("it holds complex numbers")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"The {what} must be a table of real numbers: {error}.") from error


def as_table(values: Any, what: str, names: Sequence[str] | None = None) -> np.ndarray:
    """A finite (rows, columns) copy; a flat sequence is one column."""
    table = np.array(as_array(values, what), order="C")
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or table.shape[1] == 0:
        raise ValueError(f"The {what} must have rows and columns, but its shape is {table.shape}.")
    faults = np.argwhere(~np.isfinite(table))
    if len(faults):
        row, column = faults[0]
        names = names or column_names(values)
        name = f" ({names[column]})" if names else ""
        value = "NaN" if np.isnan(table[row, column]) else table[row, column]
        more = f", and {len(faults) - 1} more values are not finite" if len(faults) > 1 else ""
        raise ValueError(f"The {what} holds {value} at row {row}, column {column}{name}{more}.")
    return table


def as_sample(table: np.ndarray, names: Sequence[str]) -> ot.Sample:
    """Copied as one block into the new sample's own memory: its constructor takes as long per row as a prediction."""
    sample = ot.Sample(len(table), len(names))
    if len(table):
        values = np.ascontiguousarray(table, dtype=float).reshape(len(table), len(names))
        ctypes.memmove(sample.__array_interface__["data"][0], values.ctypes.data, values.nbytes)
    sample.setDescription(names if isinstance(names, ot.Description) else list(names))
    return sample


def as_integer(value: Any, what: str, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not (
        isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    ):
        raise TypeError(f"The {what} must be an integer, not {value!r}.")
    if not least <= int(value) <= most:
        limits = f"at least {least}" if most == math.inf else f"between {least} and {most}"
        raise ValueError(f"The {what} must be {limits}, not {value}.")
    return int(value)


def as_positive(value: Any, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"The {what} must be a number, not {value!r}.")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"The {what} must be positive and finite, not {value}.")
    return float(value)


def as_level(value: Any) -> float:
    if as_positive(value, "confidence level") >= 1:
        raise ValueError(f"The confidence level must be under 1, not {value}.")
    return float(value)


def as_probability(value: Any) -> float:
    if not 1e-12 <= as_positive(value, "probability of a quantile") <= 1 - 1e-12:
        raise ValueError(f"The probability of a quantile must be between 1e-12 and 1 - 1e-12, not {value}.")
    return float(value)


def as_indices(values: Any, what: str, count: int) -> list[int]:
    """One index or several, distinct and below `count`."""
    indices = [as_integer(value, what, 0, count - 1) for value in ([values] if np.ndim(values) == 0 else values)]
    if not indices or len(set(indices)) < len(indices):
        raise ValueError(f"At least one {what} is needed, and none may be repeated, but {indices} was given.")
    return indices


def as_choice(value: Any, what: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"The {what} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def as_distribution(value: Any) -> ot.Distribution:
    if not isinstance(value, ot.Distribution | ot.DistributionImplementation | ot.PythonDistribution):
        raise TypeError(f"The distribution must be an OpenTURNS distribution, not a {type(value).__name__}.")
    distribution = ot.Distribution(value)
    own = getattr(value, "_callbacks", None) or OWN_LAWS.get(distribution.getName())
    return own.wrapped(distribution.getDescription()) if own else distribution


def draw_seed() -> int:
    """All randomness starts here, so that ot.RandomGenerator.SetSeed reproduces a run."""
    return int(ot.RandomGenerator.IntegerGenerate(2**31 - 1))
