"""ace's own calls of the class's methods, while the application is held or goes on.

A call gets a thread of its own, so that it waits for the application's locks as anyone else would.
A method that fails there is called on the application's thread.
"""

import asyncio
import inspect
import sqlite3
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import cache, partial

from ace.adapters.calls.targets.python import connections, tracing
from ace.adapters.calls.targets.python.application import Application
from ace.adapters.calls.targets.python.gate import PATIENCE, POLL, ROLE, Call, State
from ace.adapters.calls.targets.python.home import Home
from ace.adapters.calls.targets.python.midway import Midway
from ace.adapters.calls.targets.python.threads import Crew, await_retry, settle

RETRIES_SECONDS = 0.5
"""For so long the application takes no step before a blocked call that polls has tried again."""

Guard = Callable[[sqlite3.Connection], object]


class Uncommitted(Exception):
    """A count would have seen into a transaction of the application's. SQLAlchemy would close its
    connection for anything but an ordinary exception."""


def _give_up(call: Call, _: sqlite3.Connection) -> None:
    call.error = Uncommitted()  # It stands even if the method catches it.
    raise call.error


@cache
def _side_loop() -> asyncio.AbstractEventLoop:
    """For the async methods of an application that is not async itself."""
    loop = asyncio.new_event_loop()
    Crew.do(loop.run_forever)
    return loop


class Calls:
    def __init__(self, app: Application, home: Home, *, patient: bool) -> None:
        assert home.context is not None
        self.app, self.home, self.gate, self.loop = app, home, home.gate, home.loop
        self.patience = app.patience + (5 * PATIENCE if patient else 0)
        self._context = home.context
        self._glance: Call | None = None
        self._midway: tuple[Call, Midway] | None = None
        self._glancing = threading.Lock()
        self._retries_until, self._moves = 0.0, 0
        self._counted_on: set[sqlite3.Connection] = set()
        """The connections that `effects` used before the run. To give up a count on one of them
        could roll back the application's transaction, so none is begun."""
        self.gate.give_way = self._give_way

    def ask(
        self, method: str, *, home: bool = False, careful: bool = False, of: object = None
    ) -> Call:
        """Call a method while the application is held. If that blocks, the application goes on
        until it has returned. A `careful` call waits for the application's transaction to end."""
        call = self._next(method, of)
        self._start(call, home, self._await_commit if careful else None)
        return self._await(call)

    def begin_revoke(self, midway: Midway) -> Call:
        """Call it as far as the place at which it is to be held."""
        call, midway.notify = self._next("revoke"), self.gate.notify
        self._midway, call.tracer = (call, midway), midway.trace
        self._start(call, False, None)
        self.gate.wait(lambda: midway.held or not call.pending, self.app.timeout_ms / 4000)
        self.gate.awaited = None
        return call

    def end_revoke(self, call: Call, midway: Midway) -> Call:
        self.gate.awaited = call
        midway.resumed.set_result(None)
        return self._await(call)

    def _next(self, method: str, instance: object = None) -> Call:
        if glance := self._glance:
            self.gate.wait(lambda: not glance.pending, self._patience("effects"))
        call = self.gate.awaited = Call(self.gate, method, pending=True, instance=instance)
        return call

    def _await(self, call: Call) -> Call:
        gate, method, seconds = self.gate, call.method, self.app.timeout_ms / 1000
        moves, blocked = gate.moves, False
        if not gate.wait(lambda: not call.pending, self._patience(method)):
            settle(lambda: call.threads)
            with gate.changed:
                if blocked := call.pending:
                    gate.parks_until = time.monotonic() + PATIENCE + 2 * self._patience(method)
                    self._retries_until = time.monotonic() + RETRIES_SECONDS
                    gate.enter(State.YIELDING)
            gate.wait(lambda: not call.pending, seconds)
            gate.wait(gate.holdable, seconds)
        call.blocked, call.waited = blocked, blocked and gate.moves != moves
        return call

    def glance(self, counted: Callable[[Call], None], *, at_visit: bool = True) -> None:
        """Count in passing, unless that has to wait or would see what is not committed."""
        gate, bound = self.gate, "effects" in self.app.bound
        home_is_free = gate.home_is_free()
        if self._glance and self._glance.pending:
            return
        if not gate.peeks and any(map(connections.in_transaction, self._counted_on.copy())):
            return
        if bound and not home_is_free and threading.current_thread() is not gate.home:
            return
        if not self._glancing.acquire(blocking=False):
            return
        try:
            if not self._has_connection_alone(at_visit):
                return
            # On a thread of its own a bound call fails, but first shows whether it would wait.
            for home in (False, True) if bound and not home_is_free else (bound,):
                call = self._glance = Call(gate, "effects", pending=True)
                guard = None if gate.peeks else partial(_give_up, call)
                self._start(call, home, guard, counted if home == bound else None)
                seconds = POLL + 3 * self.app.seconds.get("effects", 0)
                if not gate.wait(lambda: not call.pending, seconds):  # noqa: B023
                    settle(lambda: set(call.threads) - {threading.current_thread()})  # noqa: B023
                if call.pending or isinstance(call.error, Uncommitted):
                    return
        finally:
            if gate.counting:
                gate.counting = False
                gate.notify()
            self._glancing.release()

    def _has_connection_alone(self, at_visit: bool) -> bool:
        """A pool rolls a connection back when a count returns it, with whatever the application
        has written meanwhile. So that one waits, and is not disturbed while it is on the move."""
        gate = self.gate
        if not any(map(connections.is_open, self._counted_on.copy())):
            return True
        with gate.changed:
            moves, self._moves = self._moves, gate.moves
            gate.counting = gate.holdable() and (at_visit or moves == gate.moves)
            return gate.counting

    def _patience(self, method: str) -> float:
        longest = self.app.timeout_ms / 4000
        known = None if self.home.watch.listens else self.app.seconds.get(method)
        return longest if known is None else min(longest, self.patience + 4 * known)

    def _await_commit(self, connection: sqlite3.Connection) -> None:
        self.gate.wait(lambda: not connections.in_transaction(connection))

    def _give_way(self) -> None:
        call, me = self.gate.awaited, threading.current_thread()
        if call and call.on_loop and self.loop and me is self.gate.home:
            self.loop.give_way()
        if call and call.pending:
            settle(lambda: set(call.threads) - {me})
            await_retry(set(call.threads) - {me, self.gate.home}, self._retries_until)
            settle(lambda: set(call.threads) - {me} if call.pending else ())

    def _start(
        self,
        call: Call,
        home: bool,
        guard: Guard | None,
        then: Callable[[Call], None] | None = None,
    ) -> None:
        gate, context, began = self.gate, self._context.copy(), time.monotonic()
        context.run(ROLE.set, call)

        def finish() -> None:
            took, seconds = time.monotonic() - began, self.app.seconds
            if call.method == "effects" and not call.error:
                seconds["effects"] = min(took, seconds.get("effects", took))
            elif call.method == "revoke" and self.home.watch.listens:  # Nothing is in its way.
                seconds["revoke"] = max(took, seconds.get("revoke", took))
            if then:
                then(call)
            with gate.changed:
                call.pending = False
                if self.loop:
                    self.loop.calls.discard(call)
                if gate.awaited is call:
                    gate.enter(State.HELD)
            gate.notify()

        job = partial(context.run, self._perform, call, guard, finish)
        if home:
            call.threads.append(gate.home)
            gate.send(job)
        else:
            call.threads.append(Crew.do(job))

    def _perform(self, call: Call, guard: Guard | None, finish: Callable[[], None]) -> None:
        profile = sys.getprofile()
        midway = self._midway[1] if self._midway and self._midway[0] is call else None
        if midway:
            sys.settrace(tracing.trace)
        elif guard:
            connections.at_open_transaction(guard, set() if self.gate.opened else self._counted_on)
        elif tracing.current and tracing.current.listens:
            sys.setprofile(tracing.listen)
        try:
            instance = self.home.instance if call.instance is None else call.instance
            call.value = getattr(instance, call.method)()
        except BaseException as error:
            call.error = call.error or error
        sys.setprofile(profile)
        if not inspect.isawaitable(call.value):
            return finish()
        rest = _finishing(call, midway.stepped(call.value) if midway else call.value, finish)
        if loop := self.loop:
            call.on_loop = True
            call.threads.append(self.gate.home)
            loop.calls.add(call)
            return self.gate.send(partial(loop.start, rest, copy_context()))
        listens = tracing.current and tracing.current.listens
        _side_loop().call_soon_threadsafe(sys.setprofile, tracing.listen if listens else None)
        asyncio.run_coroutine_threadsafe(rest, _side_loop())
        return None


async def _finishing(call: Call, awaitable: Awaitable[object], finish: Callable[[], None]) -> None:
    try:
        call.value = await awaitable
    except BaseException as error:
        call.error = error
    finish()
