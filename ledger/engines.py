"""What differs between SQLite and PostgreSQL: connecting, locking, and naming a failure."""

import os
import re
import sqlite3
from abc import ABC, abstractmethod
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import URL, Connection, Engine, create_engine, func, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.pool import QueuePool

from ace.schemas.errors import AceError, Tampered

DEFAULT_PATH = Path(".ace", "ledger.db")
LOCK_WAIT_SECONDS = 120


class ReadOnly(AceError):
    """The ledger can be read but not written."""


class Backend(ABC):
    name: str
    """For messages. Never holds a password."""
    location: str
    """Opens the same ledger again, from any working directory."""
    shared: bool
    """Others depend on its schema, so it is upgraded only on request."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def engine(self) -> Engine: ...

    @abstractmethod
    def prepare(self, connection: Connection) -> None:
        """Settings of a new ledger that cannot be made inside a transaction."""

    @abstractmethod
    def lock(self, connection: Connection, stream: str) -> None:
        """Wait until this transaction is the only writer of a stream, even of an empty one."""

    @abstractmethod
    def passing(self, error: DBAPIError) -> bool:
        """Whether trying again may help."""

    @abstractmethod
    def refusal(self, error: DBAPIError) -> AceError: ...


def backend_for(location: str | Path) -> Backend:
    text = str(location)
    remedy = "give a path, or postgresql://USER@HOST/DATABASE"
    if "://" not in text:
        # Taken for a file's name, a mistyped address would show its password in every message.
        if re.search(r"\bpassword=|^postgres(ql)?\b.*:.*@", text):
            raise AceError("the ledger is named by neither a path nor a URL", remedy)
        return Sqlite(Path(text))
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise AceError("the ledger's URL cannot be parsed", remedy) from None
    match url.get_backend_name():
        case "sqlite" if url.database and url.database != ":memory:":
            return Sqlite(Path(url.database))
        case "postgresql" | "postgres":
            return Postgresql(url)
    raise AceError(f"a ledger cannot be kept at a {url.drivername}:// URL like this one", remedy)


class Sqlite(Backend):
    shared = False

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.name = str(path)
        self.location = str(self.path)

    def exists(self) -> bool:
        return self.path.exists()

    def engine(self) -> Engine:
        folder = self.path.parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if folder.name == DEFAULT_PATH.parent.name and not self.exists():
                (folder / ".gitignore").write_text("*\n")
        except OSError as error:
            problem = f"{self.name}: cannot be created ({error.strerror})"
            raise AceError(problem, "name another place with --ledger") from None
        return create_engine("sqlite://", creator=self._connect, poolclass=QueuePool)

    def _connect(self) -> sqlite3.Connection:
        uri = self.path.as_uri()
        # A write-ahead log needs files beside the ledger. Where none can be made and none is
        # left over, nobody is writing, and the file can be read as it stands.
        if not os.access(self.path.parent, os.W_OK) and not Path(f"{self.path}-wal").exists():
            uri += "?immutable=1"
        connection = sqlite3.connect(
            uri, uri=True, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        # FULL syncs the log at every commit; on macOS only fullfsync reaches the disk.
        for setting in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {setting}")
        return connection

    def prepare(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def lock(self, connection: Connection, stream: str) -> None:
        # A transaction that reads first and writes later fails at once when another has written
        # in between, whatever the timeout. IMMEDIATE takes the write lock first, and waits.
        driver = connection.connection.driver_connection
        if driver is not None and not driver.in_transaction:
            connection.exec_driver_sql("BEGIN IMMEDIATE")

    def passing(self, error: DBAPIError) -> bool:
        return _sqlite_code(error) == sqlite3.SQLITE_BUSY

    def refusal(self, error: DBAPIError) -> AceError:
        problem = f"{self.name}: {error.orig}"
        match _sqlite_code(error):
            case sqlite3.SQLITE_READONLY:
                return ReadOnly(
                    f"{self.name}: is read-only", "make it writable, or use --no-record"
                )
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return AceError(problem, "check the disk's free space, then repeat the command")
            case sqlite3.SQLITE_CORRUPT:
                return Tampered(problem, "restore it from an archive or a backup")
            case sqlite3.SQLITE_BUSY:
                return AceError(problem, "end the program that holds it, then repeat the command")
        return AceError(problem, "check that --ledger names a ledger's file")


def _sqlite_code(error: DBAPIError) -> int:
    return int(getattr(error.orig, "sqlite_errorcode", 0)) & 0xFF


class Postgresql(Backend):
    shared = True

    def __init__(self, url: URL) -> None:
        if "@" in f"{url.host}{url.database}":
            # The rest of a password would be taken for the host, and shown.
            raise AceError("the ledger's URL has a second @", "write it as %40 in a password")
        self.url = url.set(drivername="postgresql+psycopg")
        self.location = url.render_as_string(hide_password=False)
        self.name = URL.create(
            "postgresql", url.username, None, url.host, url.port, url.database
        ).render_as_string()

    def exists(self) -> bool:
        return True

    def engine(self) -> Engine:
        waiting = {} if "connect_timeout" in self.url.query else {"connect_timeout": 15}
        try:
            # Each statement must see what was committed while it waited for a lock.
            return create_engine(self.url, isolation_level="READ COMMITTED", connect_args=waiting)
        except ImportError:
            problem = f"{self.name}: PostgreSQL support is not installed"
            raise AceError(problem, "install ace with its [postgresql] extra") from None

    def prepare(self, connection: Connection) -> None:
        pass

    def lock(self, connection: Connection, stream: str) -> None:
        key = func.hashtextextended(f"ace/{stream}", 0)
        durable = func.set_config("synchronous_commit", "on", True)
        connection.execute(select(func.pg_advisory_xact_lock(key), durable))

    def passing(self, error: DBAPIError) -> bool:
        state = getattr(error.orig, "sqlstate", None) or ""
        return error.connection_invalidated or state.startswith(("08", "40", "57P"))

    def refusal(self, error: DBAPIError) -> AceError:
        said = str(error.orig).strip().partition("\n")[0]
        for secret in (self.url.password, *self.url.normalized_query.get("password", ())):
            if secret:
                said = said.replace(secret, "***").replace(quote(secret, safe=""), "***")
        problem = f"{self.name}: {said}"
        match getattr(error.orig, "sqlstate", None):
            case "25006" | "42501":
                return ReadOnly(problem, "ask for the right to write, or use --no-record")
            case "53100":
                return AceError(problem, "free space on the server, then repeat the command")
        return AceError(problem, "check the server and the URL, then repeat the command")
