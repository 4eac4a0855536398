"""Priors whose centres and spreads are themselves unknown, as functions of independent standard normals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from otttn.kernels.hierarchy import by_normals, parameters_at


@dataclass(frozen=True, eq=False)
class Parameters:
    """One vector, and the places in it of each named array."""

    flat: np.ndarray
    at: Any

    def __getitem__(self, name: str) -> np.ndarray:
        return self.flat[getattr(self.at, name)]


class Hierarchy:
    """A parameter is a centre, plus a normal of its own times a spread.

    Centres and log spreads are linear forms of the normals: arrays whose last axis holds the coefficients.
    `layout` takes the places of the named parameters, and keeps them as attributes.
    """

    def __init__(self, most: int, layout: Callable[..., Any]) -> None:
        self._most, self._layout, self._bends, self._count = most + 1, layout, np.zeros(1), 0
        self._forms, self._coefficients = np.argwhere(np.zeros((0, 0, 0))), np.zeros(0)
        self._places: dict[str, np.ndarray] = {}

    @property
    def size(self) -> int:
        return len(self._bends) - 1

    def fixed(self, values: np.ndarray | float) -> np.ndarray:
        return np.multiply.outer(values, np.eye(1, self._most)[0])

    def normal(self, *shape: int, bend: float = 0.0) -> np.ndarray:
        first, count = len(self._bends), int(np.prod(shape))
        self._bends = np.append(self._bends, [bend] * count)
        return np.eye(count, self._most, first).reshape(*shape, self._most)

    def vanishing(self, *shape: int) -> np.ndarray:
        """With a long lower tail, for the logarithm of what may well be nothing."""
        return self.normal(*shape, bend=-0.5)

    def define(self, name: str, centre: np.ndarray | None = None, log_spread: np.ndarray | None = None) -> None:
        none = self.fixed(0.0)
        own = none if log_spread is None else self.normal(*log_spread.shape[:-1])
        forms = np.array(np.broadcast_arrays(*(none if each is None else each for each in (centre, log_spread, own))))
        shape, forms = forms.shape[1:-1], forms.reshape(len(forms), -1, self._most)
        self._places[name] = self._count + np.arange(forms.shape[1]).reshape(shape)
        self._forms = np.vstack([self._forms, np.argwhere(forms) + np.array([0, self._count, 0])]).copy()
        self._coefficients, self._count = np.append(self._coefficients, forms[forms != 0]), self._count + forms.shape[1]

    @cached_property
    def _at(self) -> Any:
        return self._layout(**self._places)

    def at(self, normals: np.ndarray) -> tuple[Parameters, Callable[[np.ndarray], np.ndarray]]:
        """The parameters, and the map from columns of slopes in them to columns of slopes in the normals."""
        flat, slopes = parameters_at(normals, self._bends, self._forms, self._coefficients, self._count)
        pullback = partial(by_normals, self._forms, slopes, self.size)
        return Parameters(flat, self._at), lambda columns: pullback(np.ascontiguousarray(columns))
