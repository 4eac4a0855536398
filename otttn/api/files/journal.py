"""A record on disk of every finished run, from which a killed study resumes."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from otttn.design.oracle import keys_of

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"ottn", "big")


class Journal:
    """An SQLite file with the problem's identity, the seed of its first attempt, and the runs."""

    def __init__(self, connection: sqlite3.Connection, seed: int) -> None:
        self._connection, self.seed = connection, seed

    def runs(self) -> dict[bytes, np.ndarray]:
        rows = self._connection.execute("SELECT x, y FROM runs ORDER BY rowid")
        return {x: np.frombuffer(y, dtype="<f8") for x, y in rows}

    def record(self, points: np.ndarray, values: np.ndarray) -> None:
        rows = zip(keys_of(points), (row.astype("<f8").tobytes() for row in values))
        with self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO runs VALUES (?, ?)", rows)


def _create(connection: sqlite3.Connection, problem: dict[str, Any], seed: int) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        connection.execute("CREATE TABLE study (problem TEXT NOT NULL, seed INTEGER NOT NULL)")
        connection.execute("CREATE TABLE runs (x BLOB PRIMARY KEY, y BLOB NOT NULL)")
        connection.execute("INSERT INTO study VALUES (?, ?)", (json.dumps(problem), seed))


def _differs(recorded: Any, current: Any) -> bool:
    """Numbers are compared loosely, since another release of OpenTURNS may round them otherwise."""
    if np.shape(recorded) != np.shape(current):
        return True
    if np.asarray(current).dtype.kind != "f" or not np.size(current):
        return bool(recorded != current)
    return not np.allclose(recorded, current, rtol=1e-7, atol=1e-9 * np.abs(current).max(axis=-1, keepdims=True))


def _checked(connection: sqlite3.Connection, path: str, problem: dict[str, Any], seed: int) -> Journal:
    if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        _create(connection, problem, seed)
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise ValueError(f"{path} is not an otttn journal.")
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise ValueError(f"The journal {path} has format {version}, newer than this release's {FORMAT_VERSION}.")
    text, seed = connection.execute("SELECT problem, seed FROM study").fetchone()
    recorded = json.loads(text)
    for aspect, value in problem.items():
        if _differs(recorded.get(aspect), value):
            raise ValueError(f"The journal {path} belongs to a different problem: it has other {aspect}.")
    return Journal(connection, seed)


@contextmanager
def open_journal(path: str | os.PathLike[str], problem: dict[str, Any], seed: int) -> Iterator[Journal]:
    """Creates the file if it is new; `seed` counts only then."""
    try:
        with closing(sqlite3.connect(path)) as connection:
            yield _checked(connection, os.fspath(path), problem, seed)
    except sqlite3.DatabaseError as error:
        raise ValueError(f"The journal {os.fspath(path)} cannot be used: {error}.") from error
