"""The application's threads and child processes: noticing them, and seeing whether they rest."""

import concurrent.futures
import concurrent.futures.thread
import ctypes
import os
import queue
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ace.adapters.calls.targets.python import tracing
from ace.adapters.calls.targets.python.gate import ROLE, Call, Gate, Work
from ace.adapters.calls.targets.python.places import OwnFiles, Spot, stack

_TASKS = Path("/proc/self/task")
KERNEL_TELLS = _TASKS.is_dir()
_STATUS = re.compile(rb"^(?:State|\w*voluntary_ctxt_switches):\s*(\w+)", re.MULTILINE)
_STILL = 0.005
"""Where the kernel does not tell, a thread that has not moved for this long is taken to wait."""
_SPIN = 0.05
"""Threads that use so much CPU time without coming to rest are not waited for."""
_OTHER_INTERPRETERS = getattr(concurrent.futures, "InterpreterPoolExecutor", ())
_POOL_WORKER = concurrent.futures.thread._worker.__code__


class Crew(threading.Thread):
    """A thread of ace's own. They are kept, since a library may open a connection for each."""

    _free: "queue.LifoQueue[Crew]" = queue.LifoQueue()

    @classmethod
    def do(cls, job: Callable[[], object]) -> "Crew":
        try:
            member = cls._free.get_nowait()
        except queue.Empty:
            member = cls(daemon=True)
            member.jobs = queue.SimpleQueue()
            member.start()
        member.jobs.put(job)
        return member

    @classmethod
    def everyone(cls) -> "list[Crew]":
        return [thread for thread in threading.enumerate() if isinstance(thread, cls)]

    jobs: "queue.SimpleQueue[Callable[[], object]]"

    def run(self) -> None:
        while True:
            self.jobs.get()()
            self._free.put(self)


os.register_at_fork(after_in_child=lambda: setattr(Crew, "_free", queue.LifoQueue()))


class _Birth(NamedTuple):
    role: Call
    name: str
    direct: bool


_born: WeakKeyDictionary[threading.Thread, _Birth] = WeakKeyDictionary()


class Threads:
    """Those of one run. Python has no hook for a thread's start or a pool's job, so both are
    wrapped while it lasts."""

    def __init__(self, gate: Gate, own: OwnFiles) -> None:
        self.gate, self.own = gate, own
        self.stepped = {gate.home}
        self._jobs: list[tuple[Future[Any], Call]] = []
        self._starting = threading.Lock()
        self._resting: set[threading.Thread] = set()
        self._asleep = {} if gate.stop else {it: _sleeping([it]) for it in self._others()}

    @contextmanager
    def watching(self) -> Iterator[None]:
        start, submit = threading.Thread.start, ThreadPoolExecutor.submit
        threading.Thread.start = lambda it: self._start(start, it)  # type: ignore[method-assign,assignment]
        ThreadPoolExecutor.submit = lambda pool, job, /, *args, **kwargs: self._submit(  # type: ignore[method-assign]
            submit, pool, job, args, kwargs
        )
        try:
            yield
        finally:
            threading.Thread.start, ThreadPoolExecutor.submit = start, submit  # type: ignore[method-assign]

    def _start(self, start: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
        if (role := ROLE.get()) is None or thread.ident or isinstance(thread, Crew):
            return start(thread)
        run, origin = thread.run, self.own.caller()
        pooled = sys._getframe(2).f_globals is vars(concurrent.futures.thread)

        def watched() -> None:
            try:
                if not pooled:
                    self._begin(role, origin)
                run()
            except Exception:
                if self.gate.reached is None:  # After a revocation it is a way of stopping.
                    raise
            finally:
                self.gate.notify()

        if not pooled:
            target = getattr(thread, "_target", None) or getattr(thread, "function", None) or run
            _born[thread] = _Birth(role, getattr(target, "__qualname__", "a thread"), bool(origin))
        self._add(thread, role)
        thread.run = watched  # type: ignore[method-assign]
        thread.daemon = True  # One that never ends must not keep the process alive.
        return start(thread)

    def _submit(
        self,
        submit: Callable[..., Future[Any]],
        pool: ThreadPoolExecutor,
        job: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Future[Any]:
        if (role := ROLE.get()) is None:
            return submit(pool, job, *args, **kwargs)
        origin = self.own.caller()

        def watched() -> Any:
            self._begin(role, origin)
            return job(*args, **kwargs)

        for worker in list(getattr(pool, "_threads", ())):
            self._add(worker, role)
        if isinstance(pool, _OTHER_INTERPRETERS):  # No closure can be sent to one.
            future = submit(pool, job, *args, **kwargs)
        else:
            future = submit(pool, watched)
        self._jobs.append((future, role))
        future.add_done_callback(lambda _: self.gate.notify())
        return future

    def _add(self, thread: threading.Thread, role: Call) -> None:
        self.stepped.add(thread)
        if role.pending:
            role.threads.append(thread)

    def _begin(self, role: Call, origin: Spot | None) -> None:
        """New work waits until the rest has come to rest, so that each run takes the same order."""
        ROLE.set(role)
        if not role.pending and role.gate is self.gate and role.method in ("run", "revoke"):
            self._resting.add(me := threading.current_thread())
            with self._starting:
                settle(lambda: self.stepped.union(Crew.everyone()) - self._resting)
                self._resting.discard(me)
            if origin:
                self.gate.visit("step", (origin,))
            self.gate.pause()
        tracing.follow()

    def rest(self) -> None:
        """Wait until the threads that the application has started sleep."""
        if len(self.stepped) > 1:
            self._resting.add(me := threading.current_thread())
            others = self.stepped - {self.gate.home}
            settle(lambda: others, lambda: not self._resting.isdisjoint(others))
            self._resting.discard(me)

    def _others(self) -> list[threading.Thread]:
        return [
            thread
            for thread in threading.enumerate()
            if thread is not self.gate.home and not isinstance(thread, Crew)
        ]

    def work(self) -> list[Work]:
        found = [
            Work("a job", "a job of a thread pool", role, True)
            for job, role in list(self._jobs)
            if not job.done()
        ]
        tops = sys._current_frames()
        for thread in self._others():
            frames = list(stack(tops.get(thread.ident or 0)))
            if not _waits_for_work(thread, frames):
                role, name, direct = _born.get(thread, (None, "", False))
                spots = self.own.among(frames)
                text = f"a thread, in {spots[0].function} at {spots[0]}" if spots else "a thread"
                found.append(Work(name, text, role, direct or bool(spots), thread))
        return found

    def woke_unstepped(self) -> bool:
        """Whether a thread has run that ace cannot follow to the end of its work."""
        return any(
            thread in _born if thread in self.stepped else _sleeping([thread]) != before
            for thread in self._others()
            for before in [self._asleep.get(thread, ()) if KERNEL_TELLS else ()]
        )

    def clear(self, left: Iterable[Work]) -> None:
        """End the user's threads that a run has left, so that they cannot act in a later one."""
        for work in left:
            if isinstance(work.actor, threading.Thread):
                getattr(work.actor, "cancel", int)()
                raise_in(work.actor, SystemExit)
        if not all(job.done() for job, _ in self._jobs):
            for thread in self.stepped - set(_born) - {self.gate.home}:
                top = sys._current_frames().get(thread.ident or 0)
                if top and top.f_code is not _POOL_WORKER:
                    raise_in(thread, SystemExit)
                    # Python would wait at exit for a pool's worker that is stuck in a lock.
                    getattr(concurrent.futures.thread, "_threads_queues", {}).pop(thread, None)


def _waits_for_work(thread: threading.Thread, frames: list[Any]) -> bool:
    """Whether it waits on a queue, as the worker of any pool does, or without a timeout."""
    codes = [frame.f_code for frame in frames[:2]]
    if codes[:1] == [threading.Condition.wait.__code__]:
        return codes[1:] == [queue.Queue.get.__code__] or frames[0].f_locals["timeout"] is None
    return codes[:1] == [_POOL_WORKER] or thread in tracing.taking


def raise_in(thread: threading.Thread, error: type[BaseException]) -> None:
    """At its next instruction."""
    ident = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(error))


def settle(
    threads: Callable[[], Iterable[threading.Thread]], more: Callable[[], bool] = bool
) -> None:
    """Wait until the threads sleep and nothing `more` is to come, or one of them must be spinning.

    The limit is CPU time, so a thread that a busy machine starves is not taken for blocked.
    """
    limit, end = time.process_time() - time.thread_time() + _SPIN, time.monotonic() + 2
    before, pause = None, 2e-5
    while time.monotonic() < end and time.process_time() - time.thread_time() < limit:
        now = None if more() else _sleeping([it for it in threads() if it.is_alive()])
        if now is not None and now == before:
            return
        if now is None or not KERNEL_TELLS:
            time.sleep(pause if KERNEL_TELLS else _STILL)
            pause = min(pause * 1.5, 0.002)
        before = now


def await_retry(threads: Iterable[threading.Thread], until: float) -> None:
    """Wait for each thread that sleeps for a set time to wake once. That is how SQLite waits for a
    lock, which may be free by now."""
    for thread in threads:
        wchan = _TASKS / f"{thread.native_id}/wchan"
        with suppress(OSError):
            asleep = "nanosleep" in wchan.read_text() and _sleeping([thread])
            while asleep and asleep == _sleeping([thread]) and time.monotonic() < until:
                time.sleep(0.001)


def _sleeping(threads: list[threading.Thread]) -> list[object] | None:
    """None if one is running. Else a value that changes whenever one of them has run."""
    if not KERNEL_TELLS:
        tops = [sys._current_frames().get(thread.ident or 0) for thread in threads]
        return [frame and (id(frame), frame.f_lasti) for frame in tops]
    seen: list[object] = []
    for thread in threads:
        try:
            with open(f"{_TASKS}/{thread.native_id}/status", "rb", buffering=0) as file:  # noqa: PTH123
                status = _STATUS.findall(file.read(8192))
        except OSError:  # It is starting or ending.
            return None
        if status[:1] != [b"S"]:
            return None
        seen.append(status)
    return seen
