"""How far the model's shares of variance can be from the metamodel's, from draws of the metamodel's error.

With the model as f + e, a share of the variance is (|Pf|^2 + 2 <Pf, e> + |Pe|^2) / |f + e|^2. Pf is exact, and
the rest is averaged over points of the law. Each output is a sum of a few functions, and its error a sum of a few
independent sources, so only the products of those are tabulated.
"""

from collections.abc import Callable, Sequence

import numpy as np

from otttn.analysis.moments import conditional_expectation
from otttn.network.function import TensorFunction

_SLICED_POINTS = 12_000
_FEWEST_SLICES = 64

# From points to a column for each draw.
type Error = Callable[[np.ndarray], np.ndarray]


def _own_parts(error: Error, a: np.ndarray, b: np.ndarray, known: np.ndarray, group: Sequence[int]) -> np.ndarray:
    """Each draw's variance from a group alone, and from it in all, by pick and freeze. It is `known` at a, then b."""
    swapped_a, swapped_b = a.copy(), b.copy()
    swapped_a[:, group], swapped_b[:, group] = b[:, group], a[:, group]
    here, there = np.split(known - error(np.vstack([swapped_a, swapped_b])), 2)
    return np.array([np.maximum(-np.mean(here * there, axis=0) / 2, 0), np.mean(here**2 + there**2, axis=0) / 4])


class ShareDraws:
    """For the outputs of `function` and `groups` of its inputs. One not `resolved` may hold all of the error."""

    def __init__(
        self,
        function: TensorFunction,
        source: Callable[[int], Error],
        groups: Sequence[Sequence[int]],
        resolved: Sequence[int],
        points: np.ndarray,
    ) -> None:
        self._source, self._groups, self._resolved, self._points = source, groups, resolved, points
        self._tables: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        values = function(points)
        mean = values.mean(axis=0)

        def given(inputs: Sequence[int]) -> np.ndarray:
            return conditional_expectation(function, inputs)(points[:, inputs]) if inputs else mean

        parts = [values - mean]
        for group in (groups[each] for each in resolved):
            parts += [given(group) - mean, values - given(sorted(set(range(points.shape[1])) - set(group)))]
        self._parts = np.array(parts).swapaxes(1, 2)
        self._covariance = self._parts[0] @ self._parts[0].T / len(points)

    def _table(self, source: int) -> tuple[np.ndarray, np.ndarray]:
        """2 <Pf, e> and |Pe|^2: for the whole, and then for each resolved group alone and in all."""
        if source not in self._tables:
            error, points = self._source(source), self._points
            errors = error(points)
            count = 2 * np.clip(_SLICED_POINTS // (4 * len(self._resolved)), _FEWEST_SLICES, len(points) // 2)
            a, b = np.split(points[:count], 2)
            own = [_own_parts(error, a, b, errors[:count], self._groups[each]) for each in self._resolved]
            errors -= errors.mean(axis=0)
            self._tables[source] = 2 * self._parts @ errors / len(points), np.vstack([errors.var(axis=0), *own])
        return self._tables[source]

    def variances(self, mixing: np.ndarray, loadings: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In each draw: what is added to each group's variance, beyond its `known` share, and the whole variance.

        The outputs are the function's times `mixing`, and their errors the sources times `loadings`. `known` and the
        first table start with the axes (first order or total, groups, outputs); the tables end with the draws.
        """
        used = np.flatnonzero(loadings.any(axis=1)).tolist() or [0]
        products, squares = (np.stack(each, axis=1) for each in zip(*map(self._table, used)))
        factors = (loadings[used, None] * mixing).reshape(-1, mixing.shape[1]).T
        along, own = factors @ products.reshape(len(products), -1, products.shape[-1]), loadings[used].T ** 2 @ squares
        signal, spread, rng = (
            np.sum(mixing * (self._covariance @ mixing), axis=0)[:, None],
            own[0],
            np.random.default_rng(0),
        )
        # Where an error lies was judged from the fit, which is worth the less, the larger that error is.
        is_astray = rng.random(spread.shape[1]) < spread / (signal + spread + 1e-300)
        own = np.where(is_astray, rng.random((len(own), 1, spread.shape[1])) * spread, own)
        gains = known[..., None] * along[0] + spread
        gains[:, self._resolved] = (along + own)[1:].reshape(len(self._resolved), 2, *spread.shape).swapaxes(0, 1)
        gains -= known[..., None] * (along[0] + spread)
        return gains * (len(self._groups) > 1), signal + along[0] + spread + 1e-300
