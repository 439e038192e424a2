"""Opening the database, bringing it up to date, and writing to it in whole steps."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from kbf.errors import InputError

_BUSY_SECONDS = 30


def open_database(path: Path) -> sqlite3.Connection:
    if not path.exists():
        # It will hold the secrets of series that are still running.
        path.touch(0o600)
    database = sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    database.row_factory = sqlite3.Row
    database.execute("PRAGMA foreign_keys = ON")
    migrations = sorted(files("node.store").joinpath("migrations").iterdir(), key=lambda f: f.name)
    if _version(database) > len(migrations):
        raise InputError(f"a later release of kbf-node wrote {path}; upgrade to open it")
    if _version(database) < len(migrations):
        from filelock import FileLock

        with FileLock(path.with_suffix(".lock")):
            database.execute("PRAGMA journal_mode = WAL")
            for version in range(_version(database), len(migrations)):
                script = migrations[version].read_text(encoding="utf-8")
                database.executescript(
                    f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {version + 1}; COMMIT"
                )
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    """All or nothing. Tasks share one connection, so nothing may be awaited inside."""
    if database.in_transaction:
        yield
        return
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])
