"""Real processes are killed, disks filled and servers crashed under the installed command.

Afterwards the ledger must verify, hold every case that it had shown, and give the undisturbed
digest when the command is repeated.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy.exc import DBAPIError

from ace.app import api
from ace.ledger.verifying import verify_ledger
from support.databases import connected
from support.postgres import PASSWORD
from support.recordings import write_recording

CASES = 400

# The command as it is, but for committing less at a time, so that a small import has many
# moments at which to be killed.
SMALL_COMMITS = (
    "import ace.ledger.appending as a; a.COMMIT_BYTES = 4000\n"
    "from ace.app.cli.main import main; main()"
)


@pytest.fixture(scope="module")
def undisturbed(module_ace):
    """The three commands that write runs, each with the digest that it gives when left alone."""
    files = write_recording(module_ace.cwd, CASES)
    live = ["revocation", "run-adapter", "--reference-runtime", *files[2:]]
    live_digest = module_ace(*live, "--json").json["run"]
    digest = module_ace("replay", *files, "--json").json["run"]
    module_ace("keygen", "--name", "team", "--out", "team")
    assert module_ace("archive", digest, "--key", "team.key", "--out", "run.zip").code == 0
    restore = ["restore", module_ace.cwd / "run.zip", "--key", module_ace.cwd / "team.pub"]
    return {
        "import": SimpleNamespace(args=["replay", *files], digest=digest),
        "live": SimpleNamespace(args=live, digest=live_digest),
        "restore": SimpleNamespace(args=restore, digest=digest),
    }


def start(location, args):
    argv = [sys.executable, "-P", "-c", SMALL_COMMITS, *map(str, args), "--ledger", location]
    return subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def stored_blocks(location):
    if "://" in location or Path(location).exists():
        with suppress(DBAPIError), connected(location) as sql:
            return sql("SELECT count(*) FROM blocks WHERE stream <> 'journal'").scalar()
    return 0


def wait_for(process, condition):
    while process.poll() is None and not condition():
        time.sleep(0.002)


def kill(process):
    process.kill()
    process.communicate()


def intact(location):
    with api.open_ledger(location) as ledger:
        found = verify_ledger(ledger)
    assert found.problems == []
    return found


def going_on(location, command):
    """The same command again. A live run is named, so that it is finished rather than redone."""
    interrupted = intact(location).interrupted
    resume = ["--resume", *interrupted] if interrupted and "run-adapter" in command.args else []
    return [*command.args, *resume]


def finish(location, command):
    process = start(location, going_on(location, command))
    assert (process.communicate()[1], process.returncode) == (b"", 0)
    found = intact(location)
    assert (found.runs, found.interrupted) == ([command.digest], [])


def test_eight_processes_create_and_fill_one_ledger_at_once(tmp_path, location):
    """Each piece of evidence is imported by two of them."""
    files = [write_recording(tmp_path, 40, seed=seed, name=f"r{seed}") for seed in range(4)]
    processes = [start(location, ["replay", *each]) for each in files * 2]
    assert [(p.communicate()[1], p.returncode) for p in processes] == [(b"", 0)] * 8
    found = intact(location)
    assert (len(found.runs), found.reports, found.interrupted) == (4, 4, [])
    assert stored_blocks(location) == 4 * (40 + 2)


@pytest.mark.parametrize("name", ["import", "live", "restore"])
def test_kill_at_random_moments(location, undisturbed, name):
    command, dice = undisturbed[name], random.Random(name)
    args, cut_short = command.args, 0
    for _ in range(2):
        goal = stored_blocks(location) + dice.randint(2, CASES // 8)
        process = start(location, args)
        while (acknowledged := stored_blocks(location)) < goal and process.poll() is None:
            time.sleep(0.002)
        time.sleep(dice.random() / 200)
        kill(process)
        assert stored_blocks(location) >= acknowledged
        cut_short += bool(intact(location).interrupted)
        args = going_on(location, command)
    assert cut_short, "no kill landed inside the run"
    finish(location, command)


# Dies by SIGKILL just before the given SQL statement of those that create a ledger.
DYING_MIGRATION = """
import os, sys, alembic.command, sqlalchemy
from ace.app.api import open_ledger
for fatal in range(1, 200, 4):
    if os.fork() == 0:
        statements = iter(range(1, 999))
        @sqlalchemy.event.listens_for(sqlalchemy.Engine, "before_cursor_execute")
        def die(*_):
            if next(statements) == fatal:
                os.kill(os.getpid(), 9)
        open_ledger(sys.argv[1]).database.migrate()
        os._exit(0)
    status = os.wait()[1]
    with open_ledger(sys.argv[1]) as ledger:
        print(status, ledger.database.exists(), flush=True)
    if status != 9:
        break
"""


def test_a_migration_killed_at_any_statement_leaves_all_or_nothing(location, undisturbed):
    said = subprocess.check_output([sys.executable, "-P", "-c", DYING_MIGRATION, location])
    *killed, last = said.decode().splitlines()
    assert len(killed) >= 4
    assert (set(killed), last) == ({"9 False"}, "0 True")
    finish(location, undisturbed["import"])


@pytest.fixture
def small_disk():
    if os.geteuid() != 0:
        pytest.skip("mounting a small disk needs root")
    folder = Path(tempfile.mkdtemp(prefix="ace-disk-"))

    def mount(options):
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "ace-test", folder], check=True)

    mount("size=64m")
    yield SimpleNamespace(folder=folder, remount=lambda options: mount(f"remount,{options}"))
    subprocess.run(["umount", "--lazy", folder], check=True)
    folder.rmdir()


@pytest.mark.parametrize("name", ["import", "live"])
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_full_disk(request, small_disk, undisturbed, database, name):
    location = str(small_disk.folder / "ledger.db")
    if database == "postgresql":
        server, space = request.getfixturevalue("postgres"), f"small_{name}"
        server.own(small_disk.folder)
        server.sql(f"CREATE TABLESPACE {space} LOCATION '{small_disk.folder}'")
        location = server.new_database(f"TABLESPACE {space}")
        request.addfinalizer(lambda: server.sql(f"DROP TABLESPACE {space}"))
        request.addfinalizer(lambda: server.sql(f"DROP DATABASE {location.split('/')[-1]} (FORCE)"))
    with api.open_ledger(location) as ledger:
        ledger.database.migrate()
    if database == "postgresql":
        server.sql("CHECKPOINT")
    disk = os.statvfs(small_disk.folder)
    room = 300_000 if name == "live" else 220_000
    small_disk.remount(f"size={(disk.f_blocks - disk.f_bfree) * disk.f_frsize + room}")
    process = start(location, undisturbed[name].args)
    [line] = process.communicate()[1].decode().splitlines()
    assert process.returncode == 2
    assert "space" in line, line
    small_disk.remount("size=64m")
    assert intact(location).interrupted
    finish(location, undisturbed[name])


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_read_only_ledger_is_read_and_refuses_new_runs(request, ace, database):
    if database == "sqlite":
        disk = request.getfixturevalue("small_disk")
        location = str(disk.folder / "ledger.db")
    else:
        location = request.getfixturevalue("postgres").new_database()
    env = {"ACE_LEDGER": location}
    digest = ace("replay", *write_recording(ace.cwd), "--json", env=env).json["run"]
    if database == "sqlite":
        disk.remount("ro")
    else:
        setting = f"{location.split('/')[-1]} SET default_transaction_read_only = on"
        request.getfixturevalue("postgres").sql(f"ALTER DATABASE {setting}")
    strict = ace("replay", digest, "--evaluator", "revocation-strict-1", env=env)
    assert (strict.code, "this report was not stored" in strict.err) == (0, True)
    other = write_recording(ace.cwd, seed=1)
    assert ace("replay", *other, env=env).refused("read-only", "--no-record")
    assert intact(location).runs == [digest]


@pytest.mark.parametrize("name", ["import", "live"])
def test_the_server_crashes_and_comes_back_in_mid_run(postgres, undisturbed, name):
    location = postgres.new_database()
    process = start(location, undisturbed[name].args)
    wait_for(process, lambda: stored_blocks(location) > 3)
    postgres.control("stop")
    was_running = process.poll() is None
    postgres.control("start")
    assert (process.communicate()[1], process.returncode, was_running) == (b"", 0, True)
    assert intact(location).runs == [undisturbed[name].digest]


def test_a_password_never_shows(ace, postgres):
    location = postgres.new_database()
    host = f"127.0.0.1:{postgres.port}"
    assert ace("replay", *write_recording(ace.cwd), "--ledger", location).code == 0
    with api.open_ledger(location) as ledger:
        assert PASSWORD.encode() not in b"".join(ledger.journal_lines())
    for url in (
        location,
        location.replace(PASSWORD, f"{PASSWORD}-wrong"),
        f"postgresql://ace@{host}/absent?password={PASSWORD}",
        f"postgresql://ace:x@{PASSWORD}@{host}/absent",
        f"postgresql://ace:{PASSWORD}@127.0.0.1:port/absent",
        f"host=127.0.0.1 port={postgres.port} password={PASSWORD}",
    ):
        result = ace("show", "no-such-run", "--ledger", url)
        assert result.refused()
        assert PASSWORD not in result.out + result.err
