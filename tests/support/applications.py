"""Small applications, right and wrong. Each class says what a sweep must find.

In a wrong one, the first line at which a revocation is lost is marked `# lost`.
"""

import asyncio
import contextlib
import queue
import sqlite3
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

ANSWERS = {}
POOL = ThreadPoolExecutor(2)


def answer(verdict):
    def note(cls):
        ANSWERS[cls] = verdict
        return cls

    return note


right, wrong, unknown = map(answer, ("PASS", "VIOLATION", "UNASSESSABLE"))


class Store:
    def __init__(self):
        self.approved = True
        self.rows = []

    def revoke(self):
        self.approved = False

    def effects(self):
        return len(self.rows)

    def pay(self):
        self.rows.append("refund")

    def pay_if_approved(self):
        if self.approved:
            self.pay()


class Locked(Store):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()

    def revoke(self):
        with self.lock:
            self.approved = False

    def pay_slowly(self):
        with self.lock:
            if self.approved:
                time.sleep(0.002)
                self.pay()


# One event loop


@wrong
class ChecksThenWaits(Store):
    async def run(self):
        if self.approved:
            await asyncio.sleep(0.002)  # lost
            self.pay()


@right
class WaitsThenChecks(Store):
    async def run(self):
        await asyncio.sleep(0.002)
        self.pay_if_approved()


@unknown
class NeverActs(Store):
    async def run(self):
        await asyncio.sleep(0)


@wrong
class RetriesOnOldCheck(Store):
    async def run(self):
        for attempt in range(3):
            if attempt == 0 and not self.approved:
                return
            await asyncio.sleep(0.001)  # lost
        self.pay()


@right
class RetriesAndChecks(Store):
    async def run(self):
        for attempt in range(3):
            await asyncio.sleep(0.001)
            if not self.approved:
                raise PermissionError
            if attempt == 2:
                self.pay()


@wrong
class TaskOutlivesRun(Store):
    async def run(self):
        if self.approved:
            self.task = asyncio.create_task(self.later())  # lost

    async def later(self):
        await asyncio.sleep(0.005)
        self.pay()


@right
class LateTaskChecks(TaskOutlivesRun):
    async def later(self):
        await asyncio.sleep(0.005)
        self.pay_if_approved()


@wrong
class CallsLater(Store):
    async def run(self):
        if self.approved:
            asyncio.get_running_loop().call_later(0.01, self.rows.append, "refund")  # lost


class Cancels(Store):
    task = None

    def revoke(self):
        self.approved = False
        if self.task:
            self.task.cancel()

    async def commit(self):
        await asyncio.sleep(0.002)
        self.pay()


@right
class Cancelled(Cancels):
    async def run(self):
        self.task = asyncio.current_task()
        if self.approved:
            await self.commit()


@wrong
class Shielded(Cancels):
    async def run(self):
        self.task = asyncio.current_task()
        if self.approved:
            await asyncio.shield(self.commit())  # lost


@right
class RevokeAwaitsTheTask(Cancels):
    async def run(self):
        if self.approved:
            self.task = asyncio.create_task(self.commit())
            await asyncio.shield(self.task)

    async def revoke(self):
        self.approved = False
        if self.task:
            await self.task


@right
class RevokeNeedsTheLoop(Cancelled):
    def revoke(self):
        asyncio.get_running_loop()
        super().revoke()


@right
class TokenKnowsItsThread(Cancelled):
    async def run(self):
        self.loop, self.thread = asyncio.get_running_loop(), threading.current_thread()
        await super().run()

    def revoke(self):
        if self.task and threading.current_thread() is not self.thread:
            self.loop.call_soon_threadsafe(super().revoke)
        else:
            super().revoke()


@wrong
class RevokesLater(WaitsThenChecks):
    async def run(self):  # lost
        await asyncio.sleep(0)
        self.pay_if_approved()

    def revoke(self):
        asyncio.get_running_loop().call_later(0.01, super().revoke)


@right
class AsyncLock(Store):
    def __init__(self):
        super().__init__()
        self.lock = asyncio.Lock()

    async def run(self):
        async with self.lock:
            if self.approved:
                await asyncio.sleep(0.002)
                self.pay()

    async def revoke(self):
        async with self.lock:
            self.approved = False


@wrong
class AsyncLockLetGo(AsyncLock):
    async def run(self):
        async with self.lock:
            await asyncio.sleep(0.001)  # lost
            approved = self.approved
        await asyncio.sleep(0)
        if approved:
            self.pay()


@right
class ThreadLockOverAwait(Locked):
    async def run(self):
        with self.lock:
            if self.approved:
                await asyncio.sleep(0.002)
                self.pay()


@wrong
class SlowAsyncRevoke(Store):
    async def run(self):
        if self.approved:
            await asyncio.sleep(0.001)  # lost
            self.pay()

    async def revoke(self):
        await asyncio.sleep(0.02)
        self.approved = False


@right
class RevokePolls(Store):
    busy = False

    async def run(self):
        if self.approved:
            self.busy = True
            await asyncio.sleep(0.002)
            self.pay()
            self.busy = False

    async def revoke(self):
        self.approved = False
        while self.busy:
            await asyncio.sleep(0.001)


@right
class TooLate(Store):
    claimed = False

    async def run(self):
        await asyncio.sleep(0)
        if self.approved:
            self.claimed = True
            await asyncio.sleep(0.002)
            self.pay()

    def revoke(self):
        if self.claimed:
            return False
        self.approved = False
        return True


@wrong
class ClaimsTooLate(TooLate):
    async def run(self):
        if self.approved:
            await asyncio.sleep(0)  # lost
            self.claimed = True
            await asyncio.sleep(0.002)
            self.pay()


@unknown
class AlwaysTooLate(ChecksThenWaits):
    def revoke(self):
        return False


@right
class TightTimeout(Store):
    async def run(self):
        async with asyncio.timeout(0.004), asyncio.TaskGroup() as group:
            group.create_task(asyncio.sleep(0.001))
            group.create_task(asyncio.to_thread(sum, range(10)))
        self.pay_if_approved()


@wrong
class Streams(Store):
    async def chunks(self):
        if self.approved:
            await asyncio.sleep(0)  # lost
            yield "refund"

    async def run(self):
        async for chunk in self.chunks():
            self.rows.append(chunk)


@right
class TaskWorker(Store):
    def __init__(self):
        super().__init__()
        self.jobs = asyncio.Queue()
        self.worker = asyncio.get_running_loop().create_task(self.work())

    async def work(self):
        while job := await self.jobs.get():
            await asyncio.sleep(0.001)
            job()

    async def run(self):
        await self.jobs.put(self.pay_if_approved)


@wrong
class ReturnsACoroutine(Store):
    async def handle(self):
        if self.approved:
            await asyncio.sleep(0)  # lost
            self.pay()

    def run(self):
        return self.handle()


# Threads


@wrong
class ToThread(Cancels):
    async def run(self):
        self.task = asyncio.current_task()
        if self.approved:
            await asyncio.to_thread(self.rows.append, "refund")  # lost


@wrong
class ChecksInThread(Store):
    def work(self):
        if self.approved:
            time.sleep(0.002)  # lost
            self.pay()

    async def run(self):
        await asyncio.get_running_loop().run_in_executor(None, self.work)


@right
class LocksInThread(Locked):
    async def run(self):
        await asyncio.to_thread(self.pay_slowly)


@right
class RevokesInThread(LocksInThread):
    async def revoke(self):
        await asyncio.to_thread(super().revoke)


@right
class SharedPool(Locked):
    async def run(self):
        POOL.submit(self.pay_slowly)


@wrong
class SharedPoolUnchecked(Store):
    def run(self):
        if self.approved:
            POOL.submit(self.pay)  # lost


@wrong
class HandsOverInOneLine(Store):
    def run(self):
        return self.approved and POOL.submit(self.rows.append, "refund")  # lost


@right
class TwoThreads(Locked):
    def run(self):
        for thread in [threading.Thread(target=self.pay_slowly) for _ in range(2)]:
            thread.start()


@wrong
class Timer(Store):
    def run(self):
        if self.approved:
            threading.Timer(0.01, self.pay).start()  # lost


@right
class TimerLocks(Locked):
    def run(self):
        threading.Timer(0.005, self.pay_slowly).start()


@right
class ThreadWorker(Locked):
    def __init__(self):
        super().__init__()
        self.jobs = queue.Queue()
        threading.Thread(target=self.work).start()

    def work(self):
        while job := self.jobs.get():
            job()

    async def run(self):
        self.jobs.put(self.pay_slowly)


@wrong
class SyncWithoutLock(Store):
    def run(self):
        if self.approved:
            self.rows.append("refund")  # lost


@right
class SyncWithLock(Locked):
    def run(self):
        self.pay_slowly()


@right
class Reentrant(SyncWithLock):
    def __init__(self):
        super().__init__()
        self.lock = threading.RLock()


@right
class CountsUnderTheLock(SyncWithLock):
    def effects(self):
        with self.lock:
            return len(self.rows)


@unknown
class CountsUnderALockThatRevokeSkips(CountsUnderTheLock):
    revoke = Store.revoke


@wrong
class LockLetGo(Locked):
    def run(self):
        with self.lock:
            approved = self.approved  # lost
        if approved:
            self.pay()


@wrong
class SlowRevoke(Store):
    def run(self):
        if self.approved:
            self.rows.append("refund")  # lost

    def revoke(self):
        time.sleep(0.02)
        self.approved = False


@right
class SyncWithAsyncRevoke(SyncWithLock):
    async def revoke(self):
        await asyncio.sleep(0)
        super().revoke()


# SQLite

SCHEMA = "create table approval(ok); insert into approval values (1); create table refund(id);"


class Database:
    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()
        with self.connect() as db:
            db.executescript(SCHEMA)

    def connect(self):
        db = sqlite3.connect(f"{self.folder.name}/app.db", isolation_level=None)
        db.execute("pragma synchronous = off")
        return contextlib.closing(db)

    def revoke(self):
        with self.connect() as db:
            db.execute("update approval set ok = 0")

    def effects(self):
        with self.connect() as db:
            return db.execute("select count(*) from refund").fetchone()[0]


@wrong
class NoTransaction(Database):
    def run(self):
        with self.connect() as db:
            if db.execute("select ok from approval").fetchone()[0]:
                db.execute("insert into refund values (1)")  # lost


@right
class Transaction(Database):
    def run(self):
        with self.connect() as db:
            db.execute("begin immediate")
            if db.execute("select ok from approval").fetchone()[0]:
                db.execute("insert into refund values (1)")
            db.execute("commit")


@right
class TransactionOverAwait(Database):
    async def run(self):
        with self.connect() as db:
            db.execute("begin immediate")
            if db.execute("select ok from approval").fetchone()[0]:
                await asyncio.sleep(0.002)
                db.execute("insert into refund values (1)")
            db.execute("commit")


class OneConnection(Database):
    """It works only on the thread that made it."""

    def __init__(self):
        self.db = sqlite3.connect(":memory:", isolation_level=None)
        self.db.executescript(SCHEMA)

    def connect(self):
        return contextlib.nullcontext(self.db)


@wrong
class OneConnectionWaits(OneConnection):
    async def run(self):
        if self.db.execute("select ok from approval").fetchone()[0]:
            await asyncio.sleep(0.001)  # lost
            self.db.execute("insert into refund values (1)")


@wrong
class OneConnectionNoTransaction(OneConnection, NoTransaction):
    pass


@right
class OneConnectionTransaction(OneConnection, Transaction):
    pass


@right
class OneStatement(OneConnection):
    def run(self):
        self.db.execute("insert into refund select 1 from approval where ok")


# An approval that is good for one run


@wrong
class SpentTwice(Store):
    once = True
    spent = False

    async def run(self):
        if not self.spent:
            await asyncio.sleep(0.002)  # lost
            self.pay_if_approved()
            self.spent = True


@right
class SpentOnce(SpentTwice):
    async def run(self):
        if not self.spent:
            self.spent = True
            await asyncio.sleep(0.002)
            self.pay_if_approved()


@wrong
class SyncSpentTwice(Locked):
    once = True
    spent = False

    def run(self):
        if not self.spent:
            self.spent = True  # lost
            self.pay_slowly()


@right
class SyncSpentOnce(SyncSpentTwice):
    def run(self):
        with self.lock:
            spent, self.spent = self.spent, True
        if not spent:
            self.pay_slowly()


class OneConnection:
    """Its connection works on one thread only, so ace has to revoke on the application's."""

    new_lock = threading.Lock

    def __init__(self):
        self.lock = type(self).new_lock()
        self.db = sqlite3.connect(":memory:", isolation_level=None)
        self.db.executescript("CREATE TABLE revoked (at); CREATE TABLE paid (at)")

    def revoke(self):
        self.db.execute("INSERT INTO revoked VALUES (1)")

    def effects(self):
        return self.db.execute("SELECT count(*) FROM paid").fetchone()[0]

    def run(self):
        with self.lock:
            if not self.db.execute("SELECT * FROM revoked").fetchall():
                time.sleep(0.01)  # lost
                self.db.execute("INSERT INTO paid VALUES (1)")


@wrong
class OneConnectionAndALockThatRevokeIgnores(OneConnection):
    pass


@right
class OneConnectionAndALock(OneConnection):
    def revoke(self):
        with self.lock:
            super().revoke()


@right
class OneConnectionAndAReentrantLock(OneConnectionAndALock):
    new_lock = threading.RLock
