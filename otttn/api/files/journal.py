"""A record on disk of every point asked for and every run made, from which any process carries a study on."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from otttn.design.runs import TOLD, Run, Runs, level_of, point_of

FORMAT_VERSION = 3
_APPLICATION_ID = int.from_bytes(b"ottn", "big")
_TABLES = (
    "CREATE TABLE points (key BLOB PRIMARY KEY, batch INTEGER NOT NULL, purpose TEXT NOT NULL)",
    "CREATE TABLE runs (x BLOB NOT NULL, y BLOB NOT NULL, key BLOB PRIMARY KEY, cause TEXT NOT NULL, gradient BLOB)",
)
# The aspects that describe the model rather than its inputs.
_OF_THE_MODEL = ("input names", "output names", "model parameters", "formulas")
PATIENCE = 10.0


class JournalError(ValueError):
    """The file cannot be read or written."""


def _differs(recorded: Any, current: Any) -> bool:
    """Numbers are compared loosely, since another release of OpenTURNS may round them otherwise."""
    if np.shape(recorded) != np.shape(current):
        return True
    if np.asarray(current).dtype.kind != "f" or not np.size(current):
        return bool(recorded != current)
    return not np.allclose(recorded, current, rtol=1e-7, atol=1e-9 * np.abs(current).max(axis=-1, keepdims=True))


def _floats(data: bytes) -> np.ndarray:
    return np.frombuffer(data, dtype="<f8")


@dataclass(frozen=True)
class Opening:
    """What a journal holds beside its runs, and the reasons to doubt those."""

    seed: int
    input_names: list[str] | None
    output_names: list[str] | None
    mesh: list[Any] | None
    warnings: list[str]


@dataclass(frozen=True)
class Journal:
    """An SQLite file. Each use has its own connection, so threads and processes can share it.

    Unless the study fits the simulator's outputs as they are, `quantity` is the name and a description of the one
    quantity that it fits, or empty for a system.
    """

    path: str
    quantity: list[str] | None = None

    @contextmanager
    def _transaction(self, patience: float = PATIENCE, kind: str = "IMMEDIATE") -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=patience)) as connection, connection:
                connection.execute(f"BEGIN {kind}")
                yield connection
        except sqlite3.DatabaseError as error:
            raise JournalError(f"The journal {self.path} cannot be used: {error}.") from error

    def _upgrade(self, connection: sqlite3.Connection, recorded: dict[str, Any], problem: dict[str, Any]) -> list[str]:
        """Format 1 held what an event compared with its threshold, and for a system that was a margin."""
        connection.execute("ALTER TABLE runs RENAME TO margins")
        for table in _TABLES:
            connection.execute(table)
        # A system's margin was one output, with no formula of its own.
        is_same = not any(_differs(recorded[each], problem.get(each, recorded[each])) for each in _OF_THE_MODEL)
        if self.quantity is None or len(recorded["output names"]) > 1 or (recorded["formulas"] and is_same):
            connection.execute("INSERT INTO points SELECT x, 0, ? FROM margins ORDER BY rowid", (TOLD,))
            connection.execute("INSERT INTO runs SELECT x, y, x, '', NULL FROM margins ORDER BY rowid")
            connection.execute("DROP TABLE margins")
            return []
        names = recorded["output names"]
        for aspect in _OF_THE_MODEL:
            del recorded[aspect]
        if self.quantity[:1] == names:
            recorded["margins of"] = self.quantity
            return []
        return [
            f"The journal {self.path} is of format 1, which kept an event's margin and not the simulator's outputs. "
            "Those runs cannot serve this event, and now stand in its table named margins."
        ]

    def open(self, problem: dict[str, Any], code: dict[str, str], seed: int) -> Opening:
        """Creates the file if it is new; `seed` counts only then. An aspect that either side lacks is not compared."""
        with self._transaction() as connection:
            if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                for table in ("CREATE TABLE study (problem TEXT NOT NULL, seed INTEGER NOT NULL)", *_TABLES):
                    connection.execute(table)
                connection.execute("INSERT INTO study VALUES ('{}', ?)", (seed,))
            if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise ValueError(f"{self.path} is not an otttn journal.")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise ValueError(
                    f"The journal {self.path} has format {version}, newer than this release's {FORMAT_VERSION}."
                )
            text, seed = connection.execute("SELECT problem, seed FROM study").fetchone()
            recorded = json.loads(text)
            reasons = self._upgrade(connection, recorded, problem) if version == 1 else []
            if version == 2:
                connection.execute("ALTER TABLE runs ADD COLUMN gradient BLOB")
            for aspect in (each for each in problem if each in recorded and not each.startswith("told")):
                if _differs(recorded[aspect], problem[aspect]):
                    raise ValueError(f"The journal {self.path} belongs to a different problem: it has other {aspect}.")
            has_runs = connection.execute("SELECT count(*) FROM runs").fetchone()[0]
            known = recorded.get("code", {}) if has_runs else {}
            if any(known.get(python, digest) != digest for python, digest in code.items()):
                reasons.append(
                    f"The model's Python code has changed since the journal {self.path} was begun. "
                    "If its outputs changed too, the old runs are wrong: start a new journal."
                )
            recorded = problem | recorded | {"code": code | known}
            connection.execute("UPDATE study SET problem = ?", (json.dumps(recorded),))
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            connection.commit()
            # Readers then never hold up a write.
            connection.execute("PRAGMA journal_mode = WAL")
        return Opening(
            seed,
            recorded.get("told inputs"),
            recorded.get("output names", recorded.get("told outputs")),
            recorded.get("told mesh"),
            reasons,
        )

    def read(self, runs: Runs) -> None:
        """Adds to the table what other processes have written, but for runs of models that it does not know."""
        with self._transaction(kind="DEFERRED") as connection:
            columns = "key, batch, purpose, x, y, cause, gradient"
            query = f"SELECT {columns} FROM points LEFT JOIN runs USING (key) ORDER BY points.rowid"
            rows, margins = connection.execute(query).fetchall(), []
            recorded = json.loads(connection.execute("SELECT problem FROM study").fetchone()[0])
            if self.quantity and recorded.get("margins of") == self.quantity:
                margins = connection.execute("SELECT x, y FROM margins ORDER BY rowid").fetchall()
        for x, y in margins:
            runs.put(x, Run(_floats(x), 0, TOLD, np.full(recorded["numbers of outputs"], np.nan), values=_floats(y)))
        for key, batch, purpose, x, y, cause, gradient in (row for row in rows if level_of(row[0]) < len(runs.costs)):
            run = Run(point_of(x or key), batch, purpose, cause=cause or "")
            run = run if y is None else run.ended(_floats(y + (gradient or b"")).reshape(-1, len(_floats(y))))
            is_news = key not in runs.values or run.known_slopes > runs.table[key].known_slopes
            if key not in runs.table or (y is not None and is_news and key not in runs.unsaved):
                runs.put(key, run)
                del runs.unsaved[key]

    def write(self, rows: Iterable[tuple[bytes, Run]], patience: float = PATIENCE) -> None:
        with self._transaction(patience) as connection:
            for key, run in (row for row in rows if row[1].values is None):
                connection.execute("INSERT OR IGNORE INTO points VALUES (?, ?, ?)", (key, run.batch, run.purpose))
                if run.y is not None:
                    x, y, gradient = (
                        each if each is None else each.astype("<f8").tobytes() for each in (run.x, run.y, run.gradient)
                    )
                    row = x, y, key, run.cause, gradient
                    connection.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?)", row)

    def forget(self, keys: Sequence[bytes], entirely: bool) -> None:
        """Those runs are to be made again, or else never."""
        with self._transaction() as connection:
            for table in ("runs", "points") if entirely else ("runs",):
                connection.executemany(f"DELETE FROM {table} WHERE key = ?", [(key,) for key in keys])
