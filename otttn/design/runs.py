"""Every point that a study has asked for or been told of. This table is a study's only lasting state."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

# Why a point is in the table. A check tests the fit before it, a pass of HOPCA needs the outputs at its very
# points, and a trial tells a model that fails in a region from one that has stopped working.
TOLD, CHOICE, CHECK, PASS, TRIAL = "told", "choice", "check", "pass", "trial"


@dataclass(frozen=True, eq=False)
class Run:
    """`y` holds the simulator's outputs, or None while it is under way. `cause` is the error that it raised.

    Of a run from a journal of format 1, only the `values` that the study fits may be known.
    """

    x: np.ndarray
    batch: int
    purpose: str
    y: np.ndarray | None = None
    cause: str = ""
    values: np.ndarray | None = None
    gradient: np.ndarray | None = None

    def ended(self, answer: np.ndarray | None) -> Run:
        """With the outputs, or with a table that has those in its first row and their gradient below.

        That adds to what is known of the gradient.
        """
        if answer is None or answer.ndim == 1:
            return replace(self, y=answer, gradient=None)
        gradient = np.where(np.isfinite(answer[1:]), answer[1:], np.nan if self.gradient is None else self.gradient)
        return replace(self, y=answer[0], gradient=None if np.isnan(gradient).all() else gradient)

    @cached_property
    def known_slopes(self) -> int:
        return 0 if self.gradient is None else int(np.count_nonzero(np.isfinite(self.gradient)))


def keys_of(points: np.ndarray, level: int = 0) -> list[bytes]:
    """Those of a cheaper model's runs start with one more byte, its level."""
    # Adding zero turns -0.0 into 0.0.
    return [bytes([level][:level]) + row.tobytes() for row in np.asarray(points + 0.0, dtype="<f8")]


def level_of(key: bytes) -> int:
    return key[0] if len(key) % 8 else 0


def point_of(key: bytes) -> np.ndarray:
    return np.frombuffer(key[len(key) % 8 :], dtype="<f8")


class Runs:
    """In the order they were asked for, each under the key of the point that was asked, which a file may round.

    `read` gives what a study fits, from the simulator's outputs. A run has failed if that is not finite.
    `unsaved` are the keys that a journal has yet to be given. `costs` are those of a run at each level.
    """

    def __init__(self, dimension: int, read: Callable[[np.ndarray], np.ndarray] = np.asarray) -> None:
        self.dimension, self._read = dimension, read
        self.costs: Sequence[float] = (1.0,)
        self.table: dict[bytes, Run] = {}
        self.values: dict[bytes, np.ndarray] = {}
        self.pending: dict[bytes, None] = {}
        self.failed: dict[bytes, None] = {}
        self.unsaved: dict[bytes, None] = {}

    def __len__(self) -> int:
        return len(self.table)

    @property
    def settled(self) -> int:
        return len(self.table) - len(self.pending)

    @property
    def knowledge(self) -> tuple[int, ...]:
        """It changes whenever a fit would."""
        return self.settled, len(self.values), sum(run.known_slopes for run in self.table.values())

    def cost_of(self, keys: Collection[bytes]) -> float:
        return len(keys) if len(self.costs) == 1 else math.fsum(self.costs[level_of(key)] for key in keys)

    @property
    def spent(self) -> float:
        return self.cost_of(self.table)

    def within(self, keys: Sequence[bytes], cost: float) -> list[bytes]:
        """The first of them, for as long as they cost no more."""
        totals = np.cumsum([self.costs[level_of(key)] for key in keys])
        return list(keys[: int(np.searchsorted(totals, cost * (1 + 1e-12), "right"))])

    @property
    def unasked(self) -> list[bytes]:
        """The runs that were told without being asked for."""
        return [key for key, run in self.table.items() if run.purpose == TOLD]

    @property
    def last(self) -> Run | None:
        return next(reversed(self.table.values()), None)

    def emptied(self) -> Runs:
        empty = Runs(self.dimension, self._read)
        empty.costs = self.costs
        return empty

    def of_level(self, level: int) -> Runs:
        """One model's runs as they now stand, as if there were no others."""
        if len(self.costs) == 1:
            return self
        own = Runs(self.dimension, self._read)
        for key, run in self.table.items():
            if level_of(key) == level:
                own.put(key[bool(level) :], run)
        return own

    def put(self, key: bytes, run: Run) -> None:
        values = run.values if run.y is None or run.values is not None else self._read(run.y)
        self.table[key], self.unsaved[key] = run, None
        for group in (self.pending, self.failed, self.values):
            group.pop(key, None)
        if values is None:
            self.pending[key] = None
        elif np.isfinite(values).all():
            self.values[key] = values
        else:
            self.failed[key] = None

    def points(self, keys: Iterable[bytes]) -> np.ndarray:
        return np.array([self.table[key].x for key in keys]).reshape(-1, self.dimension)

    def successes(self) -> list[bytes]:
        """In the table's order, which does not depend on how long each run took."""
        return [key for key in self.table if key in self.values]

    def sample(self, keys: Sequence[bytes] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The points and values of the runs that worked, or of some of them."""
        keys = self.successes() if keys is None else keys
        return self.points(keys), np.array([self.values[key] for key in keys])

    def gradients(self) -> np.ndarray | None:
        """Of the runs that worked, as (runs, inputs, outputs) with NaN where unknown, if any has one."""
        own = [self.table[key].gradient for key in self.successes()]
        unknown = next((np.full_like(each, np.nan) for each in own if each is not None), None)
        return None if unknown is None else np.array([unknown if each is None else each for each in own])

    def unknown(self, points: np.ndarray) -> np.ndarray:
        """Those that are not in the table, each once."""
        rows = {key: row for row, key in enumerate(keys_of(points)) if key not in self.table}
        return points[list(rows.values())]

    def _next_batch(self) -> int:
        return self.last.batch + 1 if self.last else 0

    def ask(self, keys: Sequence[bytes], purpose: str, joins_last: bool = False) -> None:
        batch = self._next_batch() - joins_last
        for key in keys:
            self.put(key, Run(point_of(key), batch, purpose))

    def settle(self, key: bytes, y: np.ndarray | None, cause: str = "") -> None:
        """Without outputs, the run is to be made again."""
        self.put(key, replace(self.table[key].ended(y), cause=cause))

    def drop(self, keys: Iterable[bytes]) -> None:
        for key in keys:
            del self.table[key], self.pending[key]
            self.unsaved.pop(key, None)

    def matched(self, x: np.ndarray, slack: np.ndarray, level: int = 0) -> list[bytes]:
        """The key of each point, or that of the nearest one asked for, if a rounding within `slack` explains it."""
        keys, own = keys_of(x, level), [key for key in self.table if level_of(key) == level]
        told = dict(zip(keys_of(self.points(own), level), own))
        keys = [key if key in self.table else told.get(key, key) for key in keys]
        named = set(keys)
        matches: dict[bytes, bytes] = {}
        strangers = {key: row for row, key in enumerate(keys) if key not in self.table}
        open_keys = [key for key in self.pending if key not in named and level_of(key) == level]
        if strangers and open_keys:
            tree = scipy.spatial.KDTree(self.points(open_keys) / slack)
            distances, nearest = tree.query(x[list(strangers.values())] / slack, p=np.inf)
            # The closest of all takes a point that several are near.
            for distance, place, key in sorted(zip(distances, nearest, strangers), reverse=True):
                matches |= {open_keys[place]: key} if distance <= 1 else {}
        asked = {key: first for first, key in matches.items()}
        return [asked.get(key, key) for key in keys]

    def tell(self, keys: Sequence[bytes], x: np.ndarray, y: np.ndarray) -> None:
        """What was told before is not counted again, but another value at the same point is one more run.

        A gradient may follow its run.
        """
        batch = self._next_batch()
        for key, point, answer in zip(keys, x, y):
            outputs = np.atleast_2d(answer)[0]
            if key in self.values:
                is_same = np.array_equal(values := self._read(outputs), self.values[key])
                if not np.isfinite(values).all() or (is_same and answer.ndim == 1):
                    continue
                key += b"" if is_same else outputs.tobytes()
            earlier = self.table.get(key, Run(point, batch, TOLD))
            self.put(key, replace(earlier, x=point).ended(answer))
