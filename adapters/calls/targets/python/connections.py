"""The SQLite connections that a thread uses, and whether they are inside a transaction."""

import sqlite3
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any


def connection_of(owner: object) -> sqlite3.Connection | None:
    owner = owner.connection if issubclass(type(owner), sqlite3.Cursor) else owner  # type: ignore[attr-defined]
    return owner if issubclass(type(owner), sqlite3.Connection) else None  # type: ignore[return-value]


def has_file(connection: sqlite3.Connection) -> bool:
    with suppress(sqlite3.Error):
        cursor = sqlite3.Cursor(connection)
        cursor.row_factory = None
        return any(file for _, _, file in cursor.execute("PRAGMA database_list").fetchall())
    return True


def at_open_transaction(
    then: Callable[[sqlite3.Connection], object], seen: set[sqlite3.Connection]
) -> None:
    """Call `then` before this thread first uses an SQLite connection that is inside a transaction.

    It is the application's, which ace's call would otherwise join, and see what is not committed.
    Each connection that the thread uses is added to `seen`.
    """

    def hook(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and (connection := connection_of(function.__self__)):
            if connection not in seen and in_transaction(connection):
                then(connection)
            seen.add(connection)

    sys.setprofile(hook)


def is_open(connection: sqlite3.Connection) -> bool:
    with suppress(sqlite3.ProgrammingError):
        return connection.in_transaction in (True, False)
    return False


def in_transaction(connection: sqlite3.Connection) -> bool:
    with suppress(sqlite3.ProgrammingError):  # It is closed.
        return connection.in_transaction
    return False
