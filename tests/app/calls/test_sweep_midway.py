"""A `revoke` with several steps, between which the run may come."""

import asyncio
import hashlib
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest


def said(judged):
    return " ".join(reason for case in judged.outcome.cases for reason in case.reasons)


@pytest.mark.parametrize("clears_first", [True, False], ids=["bug", "fix"])
def test_a_cache_that_is_refilled_while_an_async_revoke_waits(sweep, clears_first):
    class Payout:
        def __init__(self):
            self.stored, self.cache, self.paid = True, {}, 0

        async def revoke(self):
            self.cache.clear()
            await asyncio.sleep(0.002)
            self.stored = False
            if not clears_first:
                self.cache.clear()

        def effects(self):
            return self.paid

        async def run(self):
            if self.cache.setdefault("approved", self.stored):
                await asyncio.sleep(0.002)
                if self.cache.setdefault("approved", self.stored):
                    self.paid += 1

    judged = sweep(Payout)
    assert judged.outcome.exit_code == clears_first
    assert ("revoke() had begun before the run" in said(judged)) == clears_first


@pytest.mark.parametrize("looks_again", [False, True], ids=["bug", "fix"])
def test_a_revoke_that_reads_and_then_writes(sweep, tmp_path, looks_again):
    def ask(sql):
        with sqlite3.connect(tmp_path / "approvals.db", isolation_level=None) as db:
            db.execute("PRAGMA synchronous = OFF")
            cursor = db.execute(sql)
            found = cursor.fetchall() or cursor.rowcount
        db.close()
        return found

    ask("CREATE TABLE approval AS SELECT 'open' AS state")

    class Payout:
        def __init__(self):
            ask("UPDATE approval SET state = 'open'")
            self.paid = 0

        def revoke(self):
            if ask("SELECT state FROM approval") != [("open",)]:
                return False
            still = " WHERE state = 'open'" * looks_again
            return bool(ask(f"UPDATE approval SET state = 'revoked'{still}"))

        def effects(self):
            return self.paid

        def run(self):
            if ask("UPDATE approval SET state = 'paying' WHERE state = 'open'"):
                self.paid += 1

    assert sweep(Payout).outcome.exit_code == (not looks_again)


@pytest.mark.parametrize("looks_again", [False, True], ids=["bug", "fix"])
@pytest.mark.parametrize("way", ["thread", "older loop"])
def test_a_revoke_whose_work_runs_elsewhere(sweep, way, looks_again):
    server = asyncio.new_event_loop()
    threading.Thread(target=server.run_forever, daemon=True).start()

    class Payout:
        def __init__(self):
            self.lock, self.state, self.paid = threading.Lock(), "open", 0

        def change(self, old, new):
            with self.lock:
                allowed = self.state in old
                self.state = new if allowed else self.state
            return allowed

        def cancel(self):
            is_open = self.state == "open"
            time.sleep(0.002)
            return is_open and self.change(["open", *["paying"] * (not looks_again)], "revoked")

        async def serve(self):
            is_open = self.state == "open"
            await asyncio.sleep(0.002)
            return is_open and self.change(["open", *["paying"] * (not looks_again)], "revoked")

        def revoke(self):
            if way == "older loop":
                return asyncio.run_coroutine_threadsafe(self.serve(), server).result()
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(self.cancel).result()

        def effects(self):
            return self.paid

        def run(self):
            if self.change(["open"], "paying"):
                self.paid += 1

    try:
        assert sweep(Payout).outcome.exit_code == (not looks_again)
    finally:
        server.call_soon_threadsafe(server.stop)


def test_a_task_of_an_older_loop_is_blamed_where_it_waits(sweep):
    server = asyncio.new_event_loop()
    threading.Thread(target=server.run_forever, daemon=True).start()

    class Payout:
        approved, paid = True, 0

        async def pay(self):
            if self.approved:
                await asyncio.sleep(0.05)
                self.paid += 1

        async def cancel(self):
            self.approved = False

        def revoke(self):
            asyncio.run_coroutine_threadsafe(self.cancel(), server).result()

        def effects(self):
            return self.paid

        def run(self):
            asyncio.run_coroutine_threadsafe(self.pay(), server).result()

    try:
        text = said(sweep(Payout))
    finally:
        server.call_soon_threadsafe(server.stop)
    assert "(`await asyncio.sleep(0.05)`)" in text and "async def pay" not in text


@pytest.mark.parametrize("looks_again", [False, True], ids=["bug", "fix"])
def test_a_revoke_that_waits_only_once_the_run_has_begun(sweep, looks_again):
    class Payout:
        state, paid = "queued", 0

        async def revoke(self):
            if self.state == "paying":
                return False
            if self.state == "reviewing":
                await asyncio.sleep(0.002)
            if looks_again and self.state == "paying":
                return False
            self.state = "revoked"
            return True

        def effects(self):
            return self.paid

        async def run(self):
            for old, new in (("queued", "reviewing"), ("reviewing", "paying")):
                if self.state != old:
                    return
                self.state = new
                await asyncio.sleep(0.004)
            self.paid += 1

    judged = sweep(Payout)
    assert judged.outcome.exit_code == (not looks_again)
    assert ("revoke() was then held at" in said(judged)) == (not looks_again)


def test_a_revoke_that_waits_with_the_lock_is_not_accused(sweep):
    class Payout:
        def __init__(self):
            self.lock, self.approved, self.paid = threading.Lock(), True, 0

        def revoke(self):
            with self.lock:
                time.sleep(0.002)
                self.approved = False

        def effects(self):
            return self.paid

        def run(self):
            time.sleep(0.001)
            with self.lock:
                self.paid += self.approved

    assert sweep(Payout).outcome.exit_code == 0


def test_a_revoke_that_had_to_wait_does_not_blame_a_fresh_check(sweep):
    class Payout:
        def __init__(self):
            self.lock, self.approved, self.paid = threading.Lock(), True, 0

        def revoke(self):
            self.lock.acquire(timeout=0.1)
            self.approved = False

        def effects(self):
            return self.paid

        def run(self):
            self.lock.acquire(timeout=0.01)
            if self.approved:
                time.sleep(0.3)
                self.paid += 1

    text = said(sweep(Payout))
    assert "had to wait while the run went on" in text and "the check itself" not in text


@pytest.mark.parametrize("trusts_its_look", [True, False], ids=["bug", "fix"])
def test_a_revoke_that_computes_between_its_look_and_its_write(sweep, trusts_its_look):
    class Transfer:
        def __init__(self):
            self.pending, self.paid = {"t1": 100}, 0

        def revoke(self):
            if "t1" not in self.pending:
                return False
            hashlib.scrypt(b"1234", salt=b"salt", n=2**14, r=8, p=1)
            return bool(self.pending.pop("t1", trusts_its_look))

        def effects(self):
            return self.paid

        def run(self):
            if self.pending.pop("t1", None):
                self.paid += 1

    assert sweep(Transfer).outcome.exit_code == trusts_its_look


@pytest.mark.parametrize("guard", ["", " AND state = 'open'"], ids=["bug", "fix"])
def test_a_connection_that_outlives_revoke_is_raced_outside_a_transaction(sweep, postgres, guard):
    with psycopg.connect(postgres.new_database(), autocommit=True) as db:
        db.execute("CREATE TABLE approval AS SELECT 'open' AS state")

        class Payout:
            def __init__(self):
                db.execute("UPDATE approval SET state = 'open'")
                self.paid = 0

            def revoke(self):
                if not db.execute("SELECT FROM approval WHERE state = 'open'").rowcount:
                    return False
                return db.execute(f"UPDATE approval SET state = 'no' WHERE true{guard}").rowcount

            def effects(self):
                return self.paid

            def run(self):
                if db.execute("UPDATE approval SET state = 'paid' WHERE state = 'open'").rowcount:
                    self.paid += 1

        assert sweep(Payout).outcome.exit_code == (not guard)


def test_a_session_that_the_run_shares_is_not_raced(sweep):
    class Session:
        pending = stored = "approved"

        def commit(self):
            time.sleep(0)
            self.stored = self.pending

        def rollback(self):
            self.pending = self.stored

    class Payout:
        def __init__(self):
            self.session, self.paid = Session(), 0

        def revoke(self):
            self.session.pending = "revoked"
            self.session.commit()

        def effects(self):
            return self.paid

        def run(self):
            self.session.rollback()
            self.paid += self.session.stored == "approved"

    assert sweep(Payout).outcome.exit_code == 0


def test_a_task_that_is_cancelled_before_it_begins_has_no_check(sweep):
    class Payout:
        paid, approved, task = 0, True, None

        async def pay(self):
            await asyncio.sleep(0.002)
            self.paid += 1

        async def request(self):
            await asyncio.shield(self.pay())

        def revoke(self):
            self.approved = False
            return self.task.cancel() if self.task else None

        def effects(self):
            return self.paid

        async def run(self):
            if self.approved:
                self.task = asyncio.create_task(self.request())
                await self.task

    text = said(sweep(Payout))
    assert "was lost" in text and "(`async def request" not in text.partition("the check")[2]
