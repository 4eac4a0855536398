"""The model behind a cache and a budget: no point is run twice, and no finished run is lost."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

# Yields (row numbers, outputs) as blocks of the points finish, and raises ModelError after the last if one failed.
Runner = Callable[[np.ndarray], Iterator[tuple[np.ndarray, np.ndarray]]]


class BudgetError(Exception):
    """A batch needs more runs than are left; none of it was run."""


class Oracle:
    """`known` holds the runs of earlier attempts, in the order they finished, and receives the new ones.

    They are handed out only as they are asked for again, so a resumed study takes exactly the steps
    of an uninterrupted one. Those that a study passes over, because its settings changed, join it then.
    """

    def __init__(self, runner: Runner, outputs: int, budget: int, known: dict[bytes, np.ndarray]) -> None:
        self._runner, self._known = runner, known
        self._used: dict[bytes, None] = {}
        self.outputs, self.budget = outputs, budget

    @property
    def count(self) -> int:
        return len(self._used)

    @property
    def remaining(self) -> int:
        return max(self.budget - self.count, 0)

    def _unused(self, keys: list[bytes]) -> list[bytes]:
        new = dict.fromkeys(key for key in keys if key not in self._used)
        awaited = set(new)
        if len(self._known) > len(self._used):
            for key in self._known:
                if not awaited:
                    break
                awaited.discard(key)
                if key not in new:
                    self._used.setdefault(key)
        return list(new)

    def affordable(self, points: np.ndarray) -> np.ndarray:
        """As many of the leading points as the budget allows."""
        keys = keys_of(points)
        # Dropping a point can let an earlier attempt's run of it join the study, which leaves less room again.
        while (excess := len(self._unused(keys)) - self.remaining) > 0:
            keys = keys[:-excess]
        return points[: len(keys)]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        keys = keys_of(points)
        new = self._unused(keys)
        if len(new) > self.remaining:
            raise BudgetError
        missing = [key for key in new if key not in self._known]
        if missing:
            for rows, values in self._runner(points_of(missing, points.shape[1])):
                self._known.update(zip((missing[row] for row in rows), values))
        self._used.update(dict.fromkeys(new))
        return np.array([self._known[key] for key in keys]).reshape(len(keys), self.outputs)

    def runs(self, dimension: int) -> tuple[np.ndarray, np.ndarray]:
        values = np.array([self._known[key] for key in self._used]).reshape(self.count, self.outputs)
        return points_of(list(self._used), dimension), values


def keys_of(points: np.ndarray) -> list[bytes]:
    # Adding zero turns -0.0 into 0.0.
    return [row.tobytes() for row in np.asarray(points + 0.0, dtype="<f8")]


def points_of(keys: list[bytes], dimension: int) -> np.ndarray:
    return np.frombuffer(b"".join(keys), dtype="<f8").reshape(len(keys), dimension).copy()
