"""The application's threads: noticing them, stopping them at lines, and seeing that they rest."""

import concurrent.futures.thread
import ctypes
import linecache
import queue
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any
from weakref import WeakSet

from ace.adapters.calls.sweep.places import OwnFiles, Spot, stack
from ace.adapters.calls.sweep.turns import APPLICATION, ROLE, Turns

_TASKS = Path("/proc/self/task")
_KERNEL_TELLS = _TASKS.is_dir()
_STATUS = re.compile(rb"^(?:State|\w*voluntary_ctxt_switches):\s*(\w+)", re.MULTILINE)
_STILL_SECONDS = 0.01
"""Where the kernel does not tell, a thread that has not moved for this long is taken to wait."""
_TAKES_WORK = re.compile(r"\bget\((block=)?(True)?\)|\biter\(\w+\.get,")

_one_at_a_time = threading.Lock()
_current: "Threads | None" = None
_of_one_instance: WeakSet[threading.Thread] = WeakSet()
"""Started at a point. A worker that instances share would have been started by the control."""


class Threads:
    """Those of one trial. `residents` are workers from before it, which it may wake."""

    def __init__(self, turns: Turns, residents: Iterable[threading.Thread]) -> None:
        self.turns = turns
        self.known = dict.fromkeys(residents)
        self.used = bool(self.known)
        self._asleep = {thread: _sleeping([thread]) for thread in self.known if _KERNEL_TELLS}
        self._pooled: set[threading.Thread] = set()
        self._jobs: list[Future[Any]] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Python has no hook for a thread's start or a pool's job, so both are wrapped for now."""
        global _current
        with _one_at_a_time:
            start, submit = threading.Thread.start, ThreadPoolExecutor.submit
            _current = self
            threading.Thread.start = lambda it: self._start(start, it)  # type: ignore[method-assign,assignment]
            ThreadPoolExecutor.submit = lambda pool, job, /, *args, **kwargs: self._submit(  # type: ignore[method-assign]
                submit, pool, lambda: job(*args, **kwargs)
            )
            try:
                yield
            finally:
                threading.Thread.start, ThreadPoolExecutor.submit = start, submit  # type: ignore[method-assign]
                _current = None

    def _start(self, start: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
        if (role := ROLE.get()) is None or thread.ident:
            return start(thread)
        run = thread.run

        def watched() -> None:
            ROLE.set(role)
            sys.settrace(trace)
            if not role.pending and thread not in self._pooled:
                self.turns.park()
            try:
                run()
            except Exception:
                if not self.turns.reached:  # After a revocation it is a way of stopping.
                    raise
            finally:
                self.turns.changed.set()

        if sys._getframe(2).f_globals is vars(concurrent.futures.thread):
            self._pooled.add(thread)
        elif self.turns.target:
            _of_one_instance.add(thread)
        thread.run = watched  # type: ignore[method-assign]
        thread.daemon = True  # One that never ends must not keep the process alive.
        self.known[thread] = None
        self.used |= role is APPLICATION
        self.turns.accompany()
        try:
            return start(thread)
        except RuntimeError:
            del self.known[thread]
            raise

    def _submit(
        self, submit: Callable[..., Future[Any]], pool: ThreadPoolExecutor, job: Callable[[], Any]
    ) -> Future[Any]:
        if (role := ROLE.get()) is None:
            return submit(pool, job)

        def watched() -> Any:
            ROLE.set(role)
            sys.settrace(trace)
            if not role.pending:
                self.turns.park()
            return job()

        self.turns.accompany()
        self.used |= role is APPLICATION
        workers = list(getattr(pool, "_threads", ()))
        self._pooled.update(workers)
        self.known.update(dict.fromkeys(workers))
        self._jobs.append(future := submit(pool, watched))
        return future

    def alive(self) -> list[threading.Thread]:
        return [thread for thread in list(self.known) if thread.is_alive() or not thread.ident]

    def involved(self) -> list[threading.Thread]:
        """Those that are alive, but for residents that this trial never woke."""
        return [it for it in self.alive() if self._asleep.get(it, ()) != (_sleeping([it]) or [])]

    def may_move(self, home: threading.Thread) -> bool:
        """Whether any other thread could, without the application's first asking a pool."""
        others = set(self.alive()) - self._pooled - {home}
        return bool(others) or not all(job.done() for job in list(self._jobs))

    def busy(self, home: threading.Thread) -> list[threading.Thread]:
        return [thread for thread in self.alive() if thread is not home and not is_idle(thread)]

    def unfinished(self, home: threading.Thread) -> list[str]:
        work = [f"a thread{whereabouts(thread, self.turns.own)}" for thread in self.busy(home)]
        return work or ["a job of a thread pool" for job in list(self._jobs) if not job.done()]

    def settle(self, cpu_seconds: float, deadline: float) -> None:
        """Wait until every thread sleeps, or they have worked for so long that one must spin.

        The limit is CPU time, so a thread that a busy machine starves is not taken for blocked.
        """
        limit = time.process_time() - time.thread_time() + cpu_seconds
        before, pause = None, 2e-5
        while time.monotonic() < deadline and time.process_time() - time.thread_time() < limit:
            now = _sleeping(self.alive())
            if now is not None and now == before:
                return
            if now is None or not _KERNEL_TELLS:
                time.sleep(pause if _KERNEL_TELLS else _STILL_SECONDS)
                pause = min(pause * 1.5, 0.002)
            before = now


def _sleeping(threads: list[threading.Thread]) -> list[object] | None:
    """None if one is running. Else a value that changes whenever one of them has run."""
    if not _KERNEL_TELLS:
        frames = sys._current_frames()
        tops = [frames.get(thread.ident or 0) for thread in threads]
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


def frames_of(thread: threading.Thread) -> Iterator[FrameType]:
    return stack(sys._current_frames().get(thread.ident or 0))


def whereabouts(thread: threading.Thread, own: OwnFiles) -> str:
    spot = own.innermost(frames_of(thread))
    return f", in {spot.function} at {spot}" if spot else ""


def is_idle(thread: threading.Thread) -> bool:
    """Whether it waits on a queue, with no timeout, as the worker of any pool does."""
    for depth, frame in enumerate(frames_of(thread)):
        code = frame.f_code
        if code is queue.Queue.get.__code__:
            return frame.f_locals.get("timeout") is None
        if code.co_name == "_wait_for_updates":  # The keeper of a multiprocessing pool.
            return True
        # A SimpleQueue is written in C, and has no frame.
        if not depth and _TAKES_WORK.search(
            linecache.getline(code.co_filename, frame.f_lineno or 0)
        ):
            return True
    return False


def waiting_workers(own: OwnFiles) -> list[threading.Thread]:
    """Threads of the user's that wait for work already, such as one that an import started."""
    others = (thread for thread in threading.enumerate() if thread not in _of_one_instance)
    return [thread for thread in others if is_idle(thread) and own.innermost(frames_of(thread))]


def abandon(thread: threading.Thread) -> None:
    """End a thread at its next instruction, so that it cannot act during a later trial."""
    ident = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(SystemExit))
    # Python would wait at exit for a pool's worker that is stuck in a lock.
    getattr(concurrent.futures.thread, "_threads_queues", {}).pop(thread, None)


def trace(frame: FrameType, event: str, _: object) -> Any:
    """For `sys.settrace`. A worker may outlive its trial, so this looks for the current one."""
    if not (threads := _current):
        return None if event == "call" else trace
    if event == "call":
        code = frame.f_code  # When a finaliser runs is up to the garbage collector.
        return trace if threads.turns.own[code.co_filename] and code.co_name != "__del__" else None
    if event == "line" and not (ROLE.get() or APPLICATION).pending:
        if (thread := threading.current_thread()) not in threads.known:
            threads.known[thread] = None
            threads.turns.accompany()
        threads.turns.visit("line", Spot.of(frame))
        threads.turns.park()
    return trace
