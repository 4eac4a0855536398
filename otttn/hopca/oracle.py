"""The model behind a cache and a budget: no point is run twice, and no finished run is lost."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

# Yields (row numbers, outputs) as blocks of the points finish, and raises ModelError after the last if one failed.
Runner = Callable[[np.ndarray], Iterator[tuple[np.ndarray, np.ndarray]]]


class BudgetError(Exception):
    """A batch needs more runs than are left; none of it was run."""


class Oracle:
    """`known` holds runs from earlier attempts. They cost budget when asked for, but no new call of the model.

    A resumed study therefore takes exactly the steps of an uninterrupted one.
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
        return self.budget - self.count

    def is_new(self, points: np.ndarray) -> np.ndarray:
        return np.array([key not in self._used for key in keys_of(points)], dtype=bool)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        keys = keys_of(points)
        new = [key for key in dict.fromkeys(keys) if key not in self._used]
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
