"""Damaged, linked and read-only SQLite files, and PostgreSQL as teams really run it."""

import os
import random
import shutil
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from ace.app import api
from ace.ledger import store
from ace.ledger.ledger import Ledger
from ace.schemas.errors import AceError
from support.archives import add_reported
from support.databases import connected
from support.postgres import PASSWORD
from support.recordings import write_recording


def sqlite_accepts(path):
    with suppress(sqlite3.Error, UnicodeDecodeError), closing(sqlite3.connect(path)) as plain:
        return plain.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return False


def test_no_file_that_sqlite_rejects_is_intact(tmp_path):
    with Ledger(tmp_path / "ledger.db") as ledger:
        for salt in "ab":
            add_reported(ledger, salt)
    data, dice, rejected = (tmp_path / "ledger.db").read_bytes(), random.Random(0), 0
    flips = [
        (at, dice.randrange(8))
        for at in dice.sample([*filter(data.__getitem__, range(len(data)))], 200)
    ]
    for number, (at, bit) in enumerate([*flips, (data.index(b"CREATE TABLE blocks") + 8, 7)]):
        path = tmp_path / f"{number}.db"
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :])
        if not sqlite_accepts(path):
            rejected += 1
            with suppress(AceError), Ledger(path) as flipped:
                assert not api.verify(flipped).intact, at
        else:
            with suppress(AceError), Ledger(path) as flipped:
                api.verify(flipped)
    with Ledger(path) as flipped:
        assert (rejected > 40, "is damaged" in api.verify(flipped).problems[0]) == (True, True)


@pytest.fixture
def reader():
    """The installed command, as someone whom file modes bind. Root gives up that right."""
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner"]

    def run(ace, *args):
        argv = [*(drop if os.geteuid() == 0 else []), ace.executable, *map(str, args)]
        done = subprocess.run(argv, cwd=ace.cwd, capture_output=True, text=True)
        return done.stdout + done.stderr

    return run


def test_a_link_in_a_read_only_folder_shows_the_whole_live_ledger(ace, reader, tmp_path):
    with Ledger(tmp_path / "live.db") as live:
        add_reported(live, "in the file")
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "l.db").symlink_to(tmp_path / "live.db")
    (tmp_path / "links").chmod(0o555)
    with Ledger(tmp_path / "live.db") as live:
        add_reported(live, "in the log")
        assert "Intact: links/l.db holds 2 runs" in reader(ace, "verify", "--ledger", "links/l.db")


@pytest.mark.parametrize("ends", [["", "-wal"], ["", "-wal", "-shm"]])
def test_a_read_only_copy_is_read_with_its_log(ace, reader, ledger, tmp_path, ends):
    for salt in "ab":
        add_reported(ledger, salt)
    (copy := tmp_path / "copy").mkdir()
    for end in ends:
        # Closing a file in this process would drop the locks that SQLite holds on it.
        subprocess.run(["install", "-m444", f"{ledger.name}{end}", copy], check=True)
    copy.chmod(0o555)
    assert "holds 2 runs" in reader(ace, "verify", "--ledger", "copy/ledger.db")


def test_reading_a_read_only_ledger_leaves_nothing_behind(ace, reader, tmp_path):
    with Ledger(path := tmp_path / "own" / "ledger.db") as ledger:
        add_reported(ledger)
    path.chmod(0o444)
    assert "Intact" in reader(ace, "verify", "--ledger", path)
    said = reader(ace, "forget", "latest", "--reason", "why", "--ledger", path)
    assert said.endswith(f"is read-only; make {path} writable\n")
    assert list(path.parent.iterdir()) == [path]


def test_a_reader_without_locks_reads_again_when_a_writer_came_by(tmp_path, monkeypatch):
    with Ledger(path := tmp_path / "ledger.db") as ledger:
        add_reported(ledger)
    with Ledger(path) as unlocked:
        with monkeypatch.context() as patch:
            patch.setattr(os, "access", lambda *_: False)
            unlocked.journal()
        salts = ["more" * 5000]

        def overtaken(connection):
            before = store.streams(connection)
            if salts:
                with Ledger(path) as writer:
                    add_reported(writer, salts.pop(), count=200)
            return before, store.streams(connection)

        before, after = unlocked.database.read(overtaken)
        assert (before, len(after)) == (after, 3)
        assert len(api.verify(unlocked).runs) == 2


def works(location):
    with Ledger(location) as ledger:
        runs = [add_reported(ledger, f"é{number}") for number in range(8)]
        api.forget(ledger, runs.pop(), "é")
    with Ledger(location) as ledger:
        found = api.verify(ledger)
    return (found.problems, found.runs) == ([], runs)


def test_a_database_in_sql_ascii(postgres):
    assert works(postgres.new_database("ENCODING SQL_ASCII TEMPLATE template0"))


@pytest.mark.parametrize("theirs", ["0001", "8f3a"])
def test_a_database_with_another_applications_alembic_table(postgres, theirs):
    with connected(location := postgres.new_database()) as sql:
        sql(
            "CREATE TABLE alembic_version AS SELECT CAST(:theirs AS text) version_num",
            theirs=theirs,
        )
        assert works(location)
        assert sql("SELECT * FROM alembic_version").all() == [(theirs,)]


def test_another_applications_reports_table_is_called_that(postgres):
    with connected(location := postgres.new_database()) as sql:
        sql("CREATE TABLE reports (title text)")
    with pytest.raises(AceError, match="another application has a table named reports"):
        works(location)


@contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_what_libpq_defines_is_understood(postgres):
    with closed_port() as dead:
        assert works(postgres.new_database().replace("@", f"@127.0.0.1:{dead},"))
    assert works(psycopg.conninfo.make_conninfo(postgres.new_database(), sslmode="disable"))


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://HOST/db?user=ci@corp&password=Zq9",
        "postgresql://HOST?user=ci@corp&password=Zq9",
        "postgresql://ci:Zq9@Zq9@HOST/db",
        "postgresql://ci:Zq9?Zq9@HOST/db",
        "postgresql://ci:Zq9/Zq9@HOST/db",
        "postgresql://ci:Zq9%Zq9@HOST/db",
        "postgresql://ci@HOST/db&password=Zq9",
        "postgresql://ci@HOST/db?password=Zq9&Zq9",
        "postgresql://ci@HOST/db?password=Zq9&port=abc",
        "postgresql:/ci:Zq9@HOST/db",
        "jdbc:postgresql://HOST/db?password=Zq9",
        "ci:Zq9@HOST/db",
    ],
)
def test_no_part_of_a_password_shows(postgres, location):
    with (
        pytest.raises(AceError) as refusal,
        Ledger(location.replace("HOST", f"127.0.0.1:{postgres.port}")) as ledger,
    ):
        ledger.existing_journal()
    assert "Zq9" not in str(refusal.value)


def test_a_url_in_the_place_of_a_source_is_not_repeated(ledger):
    for command in (api.verify, api.replay):
        with pytest.raises(AceError, match="--ledger") as refusal:
            command(ledger, "postgresql://ci:Zq9@db.example/ledger")
        assert "Zq9" not in str(refusal.value)


def test_behind_pgbouncer_in_transaction_mode(ace, postgres):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed")
    with closed_port() as port:
        settings = Path(postgres.folder, "pgbouncer.ini")
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=ace password={PASSWORD}\n"
        f"[pgbouncer]\nlisten_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\n"
        "auth_type=any\npool_mode=transaction\n"
    )
    location = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
    with subprocess.Popen([program, "-q", settings], user=postgres.user) as pooler:
        try:
            while pooler.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            assert works(location)
            assert ace("replay", *write_recording(ace.cwd), "--ledger", location).code == 0
        finally:
            pooler.terminate()
