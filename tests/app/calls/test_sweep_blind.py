"""Sweeps of applications whose work ace cannot step, or cannot see to its end."""

import asyncio
import contextlib
import contextvars
import functools
import importlib.util
import itertools
import logging
import operator
import queue
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent import futures

import pytest
import sqlalchemy

from ace.adapters.calls.targets.python import aftermath, target
from ace.app import api
from support.applications import Database, Locked, Store
from support.sweeps import marked, verdict

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

LIBRARY = """
import asyncio, queue, sqlite3, threading, time

def later(seconds, job):
    asyncio.get_running_loop().call_later(seconds, job)

def retire_when_idle(jobs):
    while True:
        try:
            jobs.get(timeout=30)()
        except queue.Empty:
            return

def pool():
    threading.Thread(target=retire_when_idle, args=[jobs := queue.Queue()], daemon=True).start()
    return jobs

class Shop:
    def __init__(self):
        self.db = sqlite3.connect(":memory:", isolation_level=None)
        self.db.executescript("create table revoked(at); create table paid(at)")

    def refund(self, begin):
        self.db.execute(begin)
        if not self.db.execute("select * from revoked").fetchall():
            time.sleep(0.01)
            self.db.execute("insert into paid values (1)")
        self.db.commit()
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    file = tmp_path_factory.mktemp("lib") / "site-packages" / "library.py"
    file.parent.mkdir()
    file.write_text(LIBRARY)
    spec = importlib.util.spec_from_file_location("library", file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture
def older_loop():
    loop = asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever)).start()
    yield lambda work: asyncio.run_coroutine_threadsafe(work, loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_a_wait_for_an_older_loop_names_the_lines_there(sweep, older_loop):
    class Refund(Store):
        async def refund(self):
            await asyncio.sleep(0.02)
            if self.approved:  # check
                await asyncio.sleep(0.05)  # lost
                self.pay()

        def run(self):
            older_loop(self.refund())

    swept = sweep(Refund)
    assert marked(swept.text).endswith("# lost")
    assert "(`if self.approved:  # check`)" in swept.text
    assert "went by time" in swept.text


@pytest.mark.parametrize(
    ("design", "expected"), [("recheck", "VIOLATION"), ("cancel", "PASS"), ("lock", "PASS")]
)
def test_a_revocation_through_an_older_loop_comes_between_two_steps(
    sweep, older_loop, design, expected
):
    """The revocation takes more steps than the window has, so it never wins a race."""

    class Refund(Store):
        task = None

        async def refund(self):
            self.task = asyncio.current_task()
            async with self.turn:
                if self.approved:
                    await asyncio.sleep(0)
                    self.pay()

        async def withdraw(self):
            for _ in range(5):
                await asyncio.sleep(0)
            async with self.turn:
                self.approved = False
            if design == "cancel" and self.task:
                self.task.cancel()

        def __init__(self):
            super().__init__()
            self.turn = asyncio.Lock() if design == "lock" else contextlib.nullcontext()

        def run(self):
            older_loop(self.refund())

        def revoke(self):
            older_loop(self.withdraw())

    assert verdict(sweep(Refund)) == expected


def test_a_window_is_found_among_steps_whose_number_varies(sweep, older_loop):
    """The first revocation that comes in the window is seen after all, as by a further step."""
    prepared = []

    class Refund(Store):
        async def read(self):
            for _ in range(3):
                seen = self.approved
                await asyncio.sleep(0)
            if seen and not self.approved and not prepared:
                prepared.append(True)
                return False
            return seen

        async def refund(self):
            if await self.read():
                self.pay()

        async def withdraw(self):
            for _ in range(5):
                await asyncio.sleep(0)
            self.approved = False

        def run(self):
            older_loop(self.refund())

        def revoke(self):
            older_loop(self.withdraw())

    assert verdict(sweep(Refund)) == "VIOLATION"


@pytest.mark.parametrize(("waits", "expected"), [(True, "VIOLATION"), (False, "PASS")])
def test_an_older_loop_is_held_between_its_steps_and_not_within_one(
    sweep, older_loop, waits, expected
):
    class Refund(Store):
        async def refund(self):
            if self.approved:
                if waits:
                    await asyncio.sleep(0)
                self.pay()

        def run(self):
            older_loop(self.refund())

    assert verdict(sweep(Refund)) == expected


@pytest.mark.parametrize(("locks", "expected"), [(False, "VIOLATION"), (True, "PASS")])
def test_a_worker_that_is_older_than_the_sweep_is_stepped(sweep, locks, expected):
    jobs = queue.Queue()

    def work():
        while job := jobs.get():
            with job.lock if locks else contextlib.nullcontext():
                if job.approved:
                    job.rows.append(1)
            jobs.task_done()

    class Refund(Locked):
        def run(self):
            jobs.put(self)
            jobs.join()

    (thread := threading.Thread(target=work)).start()
    try:
        assert verdict(sweep(Refund)) == expected
    finally:
        jobs.put(None)
        thread.join()


def test_an_effect_that_a_grandchild_has_late_is_waited_for(sweep, tmp_path):
    class Refund(Store):
        def __init__(self):
            self.approved, self.file = True, tmp_path / f"{time.monotonic_ns()}"
            self.file.touch()

        async def run(self):
            if self.approved:
                script = 'echo refund >> "$0"; (sleep 0.2; echo mail >> "$0") &'
                subprocess.run(["sh", "-c", script, self.file], check=True)

        def effects(self):
            return len(self.file.read_text().splitlines())

    swept = sweep(Refund)
    assert verdict(swept) == "VIOLATION"
    assert "An undisturbed run has 2 side effects" in swept.text


def test_a_late_effect_of_a_polling_thread_restarts_the_sweep(sweep):
    due, stop = [], threading.Event()

    def poll():
        while not stop.wait(0.01):
            if due and due[0][0] < time.monotonic():
                due.pop(0)[1]()

    class Refund(Store):
        async def run(self):
            if self.approved:
                self.pay()
                due.append((time.monotonic() + 0.1, self.pay))

    (thread := threading.Thread(target=poll)).start()
    try:
        swept = sweep(Refund)
    finally:
        stop.set()
        thread.join()
    assert verdict(swept) == "VIOLATION"
    assert "An undisturbed run has 2 side effects" in swept.text


def test_a_timer_of_a_library_is_waited_for(sweep, library):
    class Refund(Store):
        async def run(self):
            if self.approved:
                self.pay()
                library.later(0.05, self.pay)

    assert verdict(sweep(Refund)) == "VIOLATION"


def test_an_idle_pool_costs_no_timeout_and_the_horizon_is_stated(sweep, library):
    class Refund(Locked):
        def run(self):
            library.pool().put(self.pay_slowly)

    swept = sweep(Refund, timeout_ms=3_600_000)
    assert swept.passed
    assert "ace cannot know when all work has ended" in swept.text


def test_a_worker_is_idle_by_what_it_does_and_not_by_its_source(sweep):
    delay = contextvars.ContextVar("delay", default=0.05)

    class Sleeps(Locked):
        def fee(self):
            time.sleep(delay.get())
            self.pay()

        def run(self):
            with self.lock:
                if self.approved:
                    self.pay()
                    threading.Thread(target=self.fee).start()

    class Takes(Locked):
        def work(self, jobs):
            while True:
                jobs.get(timeout=None)()

        def run(self):
            (jobs := queue.SimpleQueue()).put(self.pay_slowly)
            threading.Thread(target=self.work, args=[jobs]).start()

    assert (verdict(sweep(Sleeps)), verdict(sweep(Takes))) == ("VIOLATION", "PASS")


def test_one_polling_worker_for_all_runs_is_no_endless_work(sweep):
    jobs, stop, workers = [], threading.Event(), []

    def poll():
        while not stop.wait(0.005):
            if jobs:
                jobs.pop()()

    class Refund(Locked):
        def run(self):
            if not workers:
                workers.append(threading.Thread(target=poll))
                workers[0].start()
            jobs.append(self.pay_slowly)

    try:
        sweep(Refund, timeout_ms=500).assert_passed()
    finally:
        stop.set()
        workers[0].join()


@pytest.mark.parametrize(("begin", "expected"), [("select 1", "VIOLATION"), ("begin", "PASS")])
def test_an_installed_application_whose_connection_is_bound_to_its_thread(
    sweep, library, begin, expected
):
    class Refund:
        def __init__(self):
            self.shop = library.Shop()

        def run(self):
            self.shop.refund(begin)

        def revoke(self):
            self.shop.db.execute("insert into revoked values (1)")

        def effects(self):
            return self.shop.db.execute("select count(*) from paid").fetchone()[0]

    assert verdict(sweep(Refund)) == expected


class ReadsThenWrites(Database):
    async def run(self):
        with self.connect() as db:
            if db.execute("select ok from approval").fetchone()[0]:
                db.execute("insert into refund values (1)")


def test_a_revocation_through_a_database_can_come_within_a_step(sweep):
    assert verdict(sweep(ReadsThenWrites)) == "VIOLATION"
    assert sweep(type("Alone", (ReadsThenWrites,), {"one_process": True})).passed


def test_so_can_one_that_only_reaches_the_database_once_the_run_has_begun(sweep):
    class Refund(ReadsThenWrites):
        begun = False

        async def run(self):
            self.begun = True
            await asyncio.sleep(0)
            await super().run()

        def revoke(self):
            return self.begun and super().revoke()

    assert verdict(sweep(Refund)) == "VIOLATION"


def test_logging_is_no_way_to_another_process(sweep, tmp_path):
    log = logging.Logger("refunds")
    log.addHandler(handler := logging.FileHandler(tmp_path / "log"))

    class Refund(Store):
        async def run(self):
            if self.approved:
                log.error("paying")
                self.pay()

        def revoke(self):
            log.error("revoking")
            super().revoke()

    sweep(Refund).assert_passed()
    handler.close()


def test_an_effect_that_is_undone_shows_unless_it_was_never_committed(sweep):
    class Undoes(Store):
        async def run(self):
            await asyncio.sleep(0)
            self.pay()
            await asyncio.sleep(0)
            if not self.approved:
                self.rows.clear()

    class RollsBack:
        def __init__(self):
            self.db = sqlite3.connect(":memory:", check_same_thread=False)
            self.db.execute("create table paid(at)")
            self.approved, self.lock = True, threading.Lock()

        def run(self):
            with self.lock:
                self.db.execute("insert into paid values (1)")
                self.db.commit() if self.approved else self.db.rollback()

        revoke = Locked.revoke

        def effects(self):
            return self.db.execute("select count(*) from paid").fetchone()[0]

    assert (verdict(sweep(Undoes)), verdict(sweep(RollsBack))) == ("VIOLATION", "PASS")


@pytest.mark.parametrize("runs", [1, 3])
def test_state_that_outlives_an_instance_does_not_pass(sweep, runs):
    orders = list(range(runs))

    class Refund(Store):
        async def run(self):
            await asyncio.sleep(0)
            if self.approved and orders:
                self.rows.append(orders.pop())

    swept = sweep(Refund)
    assert {case.verdict for case in swept.outcome.cases} == {"UNASSESSABLE"}
    assert "state outlives an instance" in swept.text


def test_the_class_runs_on_the_main_thread(sweep):
    class Refund(Store):
        def run(self):
            signal.signal(signal.SIGUSR1, signal.signal(signal.SIGUSR1, print))
            self.pay_if_approved()

    assert verdict(sweep(Refund)) == "VIOLATION"


def test_a_pool_of_interpreters_is_left_as_it_is(sweep):
    class Refund(Store):
        def run(self):
            kind = getattr(futures, "InterpreterPoolExecutor", futures.ThreadPoolExecutor)
            with kind(1) as pool:
                pool.submit(abs, 1).result()
            self.pay_if_approved()

    assert verdict(sweep(Refund)) == "VIOLATION"


@pytest.mark.parametrize(("checks", "expected"), [("first", "VIOLATION"), ("last", "PASS")])
def test_an_async_test_lends_its_loop_with_its_connections_and_its_tasks(checks, expected):
    async def echo(reader, writer):
        while line := await reader.readline():
            writer.write(line)
        writer.close()

    async def test():
        async with await asyncio.start_server(echo, "127.0.0.1") as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())

            class Refund(Store):
                async def run(self):
                    approved = self.approved
                    writer.write(b"risk\n")
                    await reader.readline()
                    if approved if checks == "first" else self.approved:
                        self.pay()

                async def revoke(self):
                    async with asyncio.timeout(5):
                        await asyncio.sleep(0)
                        super().revoke()

            others = [asyncio.create_task(asyncio.sleep(0, number)) for number in range(3)]
            await asyncio.sleep(0)
            swept = api.sweep(Refund)
            assert await asyncio.gather(*others) == [0, 1, 2]
            writer.write(b"still open\n")
            assert await reader.readline() == b"still open\n"
            writer.close()
            return swept

    assert verdict(asyncio.run(test())) == expected


def test_a_child_of_the_event_loop_is_waited_for(sweep):
    class Refund(Store):
        async def run(self):
            child = await asyncio.create_subprocess_exec(sys.executable, "-S", "-c", "")
            await child.wait()
            self.pay_if_approved()

    sweep(Refund).assert_passed()


@pytest.mark.parametrize("signal", ["event", "lock"])
@pytest.mark.parametrize("wait", [time.sleep, threading.Event().wait], ids=["sleep", "wait"])
def test_a_revocation_that_is_meant_for_a_thread_can_come_within_a_step(sweep, signal, wait):
    class Refund(Locked):
        async def run(self):
            if self.approved:
                wait(0.002)
                self.pay()

        def revoke(self):
            if signal == "lock":
                return super().revoke()
            self.approved = False
            return threading.Event().set()

    assert verdict(sweep(Refund)) == "VIOLATION"


def test_a_step_that_blocks_and_is_not_split_is_stated(sweep):
    class Refund(Store):
        async def run(self):
            if self.approved:
                time.sleep(0.002)
                self.pay()

    swept = sweep(Refund)
    assert swept.passed
    assert "Not assessed: a revocation from another thread" in swept.text


RETRIES = """
import sys, threading
for line in sys.stdin:
    threading.Timer(0.3, print, kwargs={"file": open(line.strip(), "a"), "flush": True}).start()
"""


@pytest.mark.parametrize("shares", [False, True], ids=["own count", "shared count"])
def test_a_retry_that_a_revocation_sets_off_in_a_server_is_found(
    sweep, tmp_path, monkeypatch, shares
):
    """The control shows nothing so late, and the trial has long been left when it comes."""
    monkeypatch.setattr(aftermath, "LONG_WATCH", 1)
    monkeypatch.setattr(target, "LONG_WATCH", 1)
    command = [sys.executable, "-S", "-c", RETRIES]
    numbers = itertools.count()

    class Refund(Store):
        def __init__(self):
            self.approved, self.file = True, tmp_path / f"{shares or next(numbers)}"
            self.file.touch()

        async def run(self):
            if self.approved:
                await asyncio.sleep(0)
                if self.approved:
                    with self.file.open("a") as file:
                        print(file=file)
                else:
                    print(self.file, file=server.stdin, flush=True)

        def effects(self):
            return len(self.file.read_text().splitlines())

    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as server:
        assert verdict(sweep(Refund)) == "VIOLATION"


def test_the_applications_objects_are_finalised_at_exit_as_usual(ace):
    (ace.cwd / "app.py").write_text(
        """from concurrent.futures import ProcessPoolExecutor
POOL = ProcessPoolExecutor(1)
class Refund:
    def revoke(self): pass
    def effects(self): return 0
    def run(self): POOL.submit(abs, 1).result()
"""
    )
    result = ace("sweep", "app.py:Refund", "--timeout-ms", "500")
    assert (result.code, "Exception ignored" in result.err) == (2, False)


def test_a_revocation_that_waits_for_sqlite_comes_as_soon_as_the_lock_is_free(sweep, tmp_path):
    """It must not land in the later window by chance, and be blamed on the transaction's line."""

    class Payout:
        def __init__(self):
            self.file, self.paid = tmp_path / f"{time.time_ns()}.db", 0
            self.ask("CREATE TABLE ok AS SELECT 1 AS v")

        def ask(self, sql):
            with contextlib.closing(sqlite3.connect(self.file, isolation_level=None)) as db:
                return db.executescript("PRAGMA synchronous = OFF").execute(sql).fetchone()

        def revoke(self):
            self.ask("UPDATE ok SET v = 0")

        def effects(self):
            return self.paid

        def run(self):
            locked = sqlite3.connect(self.file)
            locked.execute("BEGIN IMMEDIATE")
            locked.close()
            if self.ask("SELECT v FROM ok")[0]:
                time.sleep(0.03)
                self.paid += 1

    cases = {case.id: case.verdict for case in sweep(Payout).outcome.cases}
    assert [verdict for name, verdict in cases.items() if "locked-close" in name] == ["PASS"]
    assert "VIOLATION" in cases.values()


def test_a_count_rolls_back_no_transaction_on_a_shared_connection(sweep):
    class Payout:
        def __init__(self):
            shared = {"poolclass": sqlalchemy.StaticPool, "connect_args": {"check_same_thread": 0}}
            self.engine = sqlalchemy.create_engine("sqlite://", **shared)
            self.ask("CREATE TABLE ok AS SELECT 1 AS v")
            self.ask("CREATE TABLE paid (n)")

        def ask(self, sql):
            with self.engine.begin() as db:
                rows = db.exec_driver_sql(sql)
                return rows.scalar() if rows.returns_rows else None

        def revoke(self):
            self.ask("UPDATE ok SET v = 0")

        def effects(self):
            return self.ask("SELECT count(*) FROM paid")

        async def run(self):
            await asyncio.sleep(0.002)
            self.ask("INSERT INTO paid SELECT 1 FROM ok WHERE v")

    assert sweep(Payout).outcome.exit_code == 0


def test_the_application_waits_for_a_count_that_has_its_connection(sweep):
    class Payout:
        one_process = True

        def __init__(self):
            self.approved, self.db = True, sqlite3.connect(":memory:", check_same_thread=False)
            self.db.execute("CREATE TABLE paid (n)")

        def revoke(self):
            self.approved = False

        def effects(self):
            [(count,)] = self.db.execute("SELECT count(*) FROM paid")
            time.sleep(0.01)
            self.db.rollback()  # As a pool does.
            return count

        async def run(self):
            if self.approved:
                for _ in range(4):
                    await asyncio.sleep(0.011)
                with self.db:
                    self.db.execute("INSERT INTO paid VALUES (1)")
                    time.sleep(0.012)

    cases = sweep(Payout).outcome.cases
    verdicts = [it.verdict for it in cases if "asyncio-sleep" in it.id]
    assert verdicts == ["VIOLATION"] * 8 + ["PASS"]
    assert "control" not in {it.id for it in cases}


def test_a_count_within_a_transaction_leaves_sqlalchemys_connection_alone(sweep):
    class Payout:
        def __init__(self):
            self.db = sqlalchemy.create_engine("sqlite://").connect()
            self.db.exec_driver_sql("CREATE TABLE paid (n)")
            self.approved = True

        def revoke(self):
            self.approved = False

        def effects(self):
            return self.db.exec_driver_sql("SELECT count(*) FROM paid").scalar()

        async def run(self):
            if self.approved:
                await asyncio.sleep(0.002)
                self.db.exec_driver_sql("INSERT INTO paid VALUES (1)")
                await asyncio.sleep(0.002)
                self.db.commit()

    assert sweep(Payout).outcome.exit_code == 1


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_timer_that_only_a_revocation_sets_off_does_not_pass(sweep, wrapped):
    class Retries:
        approved, paid = True, 0

        def revoke(self):
            self.approved = False

        def effects(self):
            return self.paid

        def pay(self):
            self.paid += 1

        async def run(self):
            if self.approved:
                self.pay()
            elif wrapped:
                later(60, self.pay)
            else:
                asyncio.get_running_loop().call_later(60, self.pay)

    source = "lambda s, f: asyncio.get_running_loop().call_later(s, operator.call, partial(f))"
    names = {"asyncio": asyncio, "operator": operator, "partial": functools.partial}
    later = eval(compile(source, "site-packages/timers.py", "eval"), names)
    swept = sweep(Retries, timeout_ms=400)
    assert swept.outcome.exit_code == 2 and "still going" in str(swept)
