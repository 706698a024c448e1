"""Holding `revoke` itself in mid-course, so that the run can come between two of its steps.

It is held only around a wait: at an `await`, or next to a line that blocks, leaves the process or
computes for long. A first call finds those places, which are numbered in the order of the call.
"""

import asyncio
import sys
import threading
import time
import types
from collections.abc import Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future
from typing import Any

from ace.adapters.calls.explore.timing import RESOLUTION
from ace.adapters.calls.targets.python import connections, tracing
from ace.adapters.calls.targets.python.gate import Stop
from ace.adapters.calls.targets.python.parking import park_current_task
from ace.adapters.calls.targets.python.places import OwnFiles, Spot, awaiting, stack


class Midway:
    def __init__(self, own: OwnFiles, start: Stop, at: int | None = None) -> None:
        self.start = start
        """Where the run is when `revoke` is called."""
        self.at, self.resumed = at, Future[None]()
        self.held: Spot | None = None
        self.notify: Callable[[], object] = int
        self._own, self._steps = own, 0
        self._waits, self._unsafe = set[int](), set[int]()
        self._sessions: dict[int, object] = {}
        self._is_stepped = False
        self._computed = threading.local()

    @property
    def places(self) -> list[int]:
        """A transaction that the run may share could lose the revocation's write, which two
        requests with their own connections would not."""
        return [it for it in sorted(self._waits - self._unsafe) if it <= self._steps]

    @property
    def parks(self) -> bool:
        return not self.resumed.done()

    @types.coroutine
    def stepped(self, awaitable: Awaitable[object]) -> Generator[Any, None, object]:
        steps, error, self._is_stepped = awaitable.__await__(), None, True
        while True:
            try:
                awaited = steps.throw(error) if error else steps.send(None)
            except StopIteration as stop:
                return stop.value
            frames = [it for it in awaiting(awaitable) if self._own[it.f_code.co_filename]]
            error = None
            try:
                yield awaited
                if frames:
                    self._note_sessions(frames)
                    self._waits.add(self._steps + 1)
                    if self._is_held(frames[0]):
                        yield from asyncio.wrap_future(self.resumed)
            except BaseException as thrown:
                error = thrown

    def _is_held(self, frame: types.FrameType) -> bool:
        self._steps += 1
        if self.at is None and any(map(_may_be_in_transaction, self._sessions.values())):
            self._unsafe.add(self._steps)
        if self._steps == self.at:
            self.held = Spot.of(frame)
            self.notify()
        return self._steps == self.at

    def trace(self, frame: types.FrameType, event: str, _: object) -> Any:
        """At the start of each of the user's functions that runs for it, on whichever thread."""
        surveys, is_outermost = self.at is None, len(self._own.among(stack(frame))) == 1
        self._note_sessions([frame])
        if asyncio._get_running_loop():  # A server's, whose other tasks must go on.
            if is_outermost and not self._is_stepped:
                self._waits.add(self._steps + 1)
                if self._is_held(frame):
                    park_current_task(self)
            return None
        profile = sys.getprofile()
        if surveys and is_outermost:
            sys.setprofile(self._listen)

        def within(frame: types.FrameType, event: str, _: object) -> Any:
            if event == "return" and surveys and is_outermost:
                sys.setprofile(profile)
            elif event == "line":
                now = time.thread_time()
                if now - getattr(self._computed, "seconds", now) > RESOLUTION:
                    self._waits.add(self._steps + 1)
                self._computed.seconds = now
                if self._is_held(frame):
                    self.resumed.result()
                if self._steps == 1:
                    self._unsafe.add(self._steps)
            return within

        return within

    def _listen(self, frame: types.FrameType, event: str, function: Any) -> None:
        if tracing.is_wait(frame, event, function):
            self._waits |= {self._steps, self._steps + 1}
        if event == "c_call" and (connection := connections.connection_of(function.__self__)):
            self._sessions[id(connection)] = connection

    def _note_sessions(self, frames: list[types.FrameType]) -> None:
        for frame in frames if self.at is None else ():
            self._sessions |= {id(it): it for it in _sessions_of(frame)}


def _may_be_in_transaction(session: Any) -> bool:
    """SQLite, SQLAlchemy and psycopg tell, each in its own way."""
    if connection := connections.connection_of(session):
        return connections.in_transaction(connection)
    if callable(getattr(type(session), "in_transaction", None)):
        return bool(session.in_transaction())
    if type(session).__module__.startswith("psycopg") and hasattr(type(session), "info"):
        return bool(not session.closed and session.info.transaction_status)
    return True


def _sessions_of(frame: types.FrameType) -> Iterator[object]:
    """Those that the function can reach and that outlive the call, such as `self.store.session`."""
    code = frame.f_code
    values = [frame.f_globals.get(name) for name in code.co_names]
    values += [frame.f_locals.get(name) for name in ("self", *code.co_freevars)]
    for _ in range(3):
        yield from filter(_is_session, values)
        owners = (it for it in values if not isinstance(it, type | types.ModuleType))
        values = [value for it in owners if not _is_session(it) for value in _attributes(it)][:1000]


def _is_session(value: object) -> bool:
    return hasattr(type(value), "commit") and hasattr(type(value), "rollback")


def _attributes(owner: object) -> list[object]:
    """Without running any code of a proxy."""
    try:
        return list(object.__getattribute__(owner, "__dict__").values())
    except AttributeError:
        return []
