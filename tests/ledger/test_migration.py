"""The ledger that ace 0.1.0 wrote, taken to today's schema in both databases."""

import shutil
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import insert

from ace.app import api
from ace.ledger.database import MIGRATIONS
from ace.ledger.engines import Sqlite, backend_for
from ace.ledger.tables import REVISIONS, blocks, reports
from support.databases import connected, edit_block, unguarded
from support.runs import add_run

FROZEN = Path(__file__).parents[1] / "frozen" / "format-1"

# Dies by SIGKILL just before ever later SQL statements, until the migration gets through.
DYING = """
import os, sys, alembic.command, sqlalchemy
from ace.app.api import open_ledger
for fatal in range(1, 999, 5):
    if os.fork() == 0:
        statements = iter(range(1, 9999))
        @sqlalchemy.event.listens_for(sqlalchemy.Engine, "before_cursor_execute")
        def die(*_):
            if next(statements) == fatal:
                os.kill(os.getpid(), 9)
        open_ledger(sys.argv[1]).database.migrate()
        os._exit(0)
    print(os.wait()[1], flush=True)
    if not sys.stdin.readline():
        break
"""


@pytest.fixture
def old(location, tmp_path):
    """In PostgreSQL, the first schema with the rows of the frozen SQLite file."""
    file = shutil.copy(FROZEN / "ledger.db", tmp_path / "ledger.db")
    if "://" not in location:
        return location
    engine = backend_for(location).engine()
    with engine.begin() as connection, closing(sqlite3.connect(file)) as frozen:
        config = Config(attributes={"connection": connection, "version_table": "alembic_version"})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, REVISIONS[0])
        frozen.row_factory = sqlite3.Row
        for table, order in ((blocks, "stream, seq"), (reports, "stream")):
            for row in frozen.execute(f"SELECT * FROM {table.name} ORDER BY {order}"):
                connection.execute(insert(table), dict(row))
    engine.dispose()
    return location


def rows(location):
    with connected(location) as sql:
        version = sql("SELECT version_num FROM alembic_version").scalar_one()
        return version, sql("SELECT stream, seq, data FROM blocks ORDER BY stream, seq").all()


def test_killed_at_any_point_it_is_the_old_ledger_and_at_last_gives_the_same_lines(old):
    before, kills = rows(old), 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-P", "-c", DYING, old], **pipes) as dying:
        while (status := dying.stdout.readline()) == "9\n" and rows(old) == before:
            kills += 1
            print(file=dying.stdin, flush=True)
    version, after = rows(old)
    assert (status in ("0\n", "9\n"), kills > 5, version) == (True, True, REVISIONS[-1])
    assert sum(len(row.data) for row in after) < 0.7 * sum(len(row.data) for row in before[1])
    with api.open_ledger(old) as ledger:
        for run in ledger.journal().runs.values():
            lines = (zlib.decompress(row.data) for row in before[1] if row.stream == run.stream)
            assert b"".join(block.data for block in ledger.stored(run).blocks()) == b"".join(lines)
        add_run(ledger)
        keys = api.read_keys(FROZEN / "signer.pub")
        assert api.verify(ledger, keys=keys, since=FROZEN / "checkpoint").problems == []
    with connected(old) as sql, pytest.raises(Exception, match="append-only"):
        sql("UPDATE blocks SET data = data")


def test_where_it_cannot_be_upgraded_it_is_read_as_it_is(old, monkeypatch):
    monkeypatch.setattr(Sqlite, "_writable", lambda _: False)
    monkeypatch.setattr(Sqlite, "upgrades_itself", lambda _: False)
    before = rows(old)
    with api.open_ledger(old) as ledger:
        audit = api.audit(ledger)
        assert {run.status for run in audit.runs} <= {"reproduced", "member"}
        assert api.replay(ledger, audit.runs[0].kept.record.digest).results
        with pytest.raises(api.AceError, match=r"read-only|ace migrate"):
            add_run(ledger)
    assert rows(old) == before


def test_tampering_is_not_mended_away(old):
    stream = next(row.stream for row in rows(old)[1] if row.seq == 1 and len(row.stream) == 64)
    with unguarded(old) as sql:
        edit_block(sql, stream, 1, lambda lines: [lines[0].replace(b"id", b"ie", 1), *lines[1:]])
    with api.open_ledger(old) as ledger:
        ledger.database.migrate()
        [problem] = api.verify(ledger).problems
    assert f"run {stream[:12]}, event 1:" in problem
