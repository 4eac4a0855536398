"""Priors whose centres and spreads are themselves unknown, as functions of independent standard normals."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy

from otttn.inference.powers import bent

type Parameters = dict[str, np.ndarray]


class Hierarchy:
    """A parameter is a centre, plus a normal of its own times a spread.

    Centres and log spreads are linear forms of the normals: arrays whose last axis holds the coefficients.
    """

    def __init__(self, most: int) -> None:
        self._most, self._bends = most + 1, [0.0]
        self._forms: list[list[scipy.sparse.csr_array]] = []
        self._places: dict[str, tuple[slice, tuple[int, ...]]] = {}

    @property
    def size(self) -> int:
        return len(self._bends) - 1

    def fixed(self, values: np.ndarray | float) -> np.ndarray:
        return np.multiply.outer(values, np.eye(1, self._most)[0])

    def normal(self, *shape: int, bend: float = 0.0) -> np.ndarray:
        first, count = len(self._bends), int(np.prod(shape))
        self._bends += [bend] * count
        return np.eye(count, self._most, first).reshape(*shape, self._most)

    def vanishing(self, *shape: int) -> np.ndarray:
        """With a long lower tail, for the logarithm of what may well be nothing."""
        return self.normal(*shape, bend=-0.5)

    def define(self, name: str, centre: np.ndarray | None = None, log_spread: np.ndarray | None = None) -> None:
        none = self.fixed(0.0)
        own = none if log_spread is None else self.normal(*log_spread.shape[:-1])
        forms = np.broadcast_arrays(*(none if each is None else each for each in (centre, log_spread, own)))
        first, shape = sum(each[0].shape[0] for each in self._forms), forms[0].shape[:-1]
        self._forms.append([scipy.sparse.csr_array(each.reshape(-1, self._most)) for each in forms])
        self._places[name] = slice(first, first + int(np.prod(shape))), shape

    @cached_property
    def _matrices(self) -> tuple[scipy.sparse.csr_array, scipy.sparse.csr_array, np.ndarray]:
        rows = scipy.sparse.vstack([form for kind in zip(*self._forms) for form in kind])
        forward = scipy.sparse.csr_array(rows)[:, : self.size + 1]
        return forward, forward.T.tocsr()[1:], np.array(self._bends[1:])

    def at(self, normals: np.ndarray) -> tuple[Parameters, Callable[[Parameters], np.ndarray]]:
        """The parameters, and the map from rows of slopes in them to columns of slopes in the normals."""
        forward, backward, bends = self._matrices
        values = np.append(1.0, bent(normals, bends))
        centres, logs, own = (forward @ values).reshape(len(self._forms[0]), -1)
        spreads = np.exp(logs)

        def pullback(slopes: Parameters) -> np.ndarray:
            flat = np.vstack([slopes[name].reshape(len(slopes[name]), -1).T for name in self._places])
            by_own = flat * spreads[:, None]
            return backward @ np.vstack([flat, by_own * own[:, None], by_own]) * (1 + bends * values[1:])[:, None]

        flat = centres + spreads * own
        return {name: flat[place].reshape(shape) for name, (place, shape) in self._places.items()}, pullback
