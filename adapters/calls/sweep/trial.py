"""One run of a new instance, undisturbed or disturbed at one point.

The instance lives on a thread of its own, its home, with the event loop if it has one. The calling
thread gives out the turns and runs none of the user's code, so nothing can make it hang.
"""

import asyncio
import inspect
import numbers
import re
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from ace.adapters.calls.sweep.application import Application, described, held_locks, in_transaction
from ace.adapters.calls.sweep.loop import TICK_SECONDS, SteppedLoop
from ace.adapters.calls.sweep.threads import Threads, abandon, trace, whereabouts
from ace.adapters.calls.sweep.turns import APPLICATION, ROLE, Call, Turns
from ace.schemas.calls.points import Fault, Trial
from ace.schemas.errors import AceError

BEGIN = "begin"
PATIENCE_SECONDS = 0.003
"""How long a call may sleep, beyond thrice what it needs, before it is taken to be blocked."""
LONG_PATIENCE_SECONDS = 0.25
_SPIN_SECONDS = 0.25
_BOUND = re.compile(r"same thread|event loop", re.IGNORECASE)


class _Failed(Exception):
    def __init__(self, method: str, text: str) -> None:
        self.fault = Fault(method=method, text=text)


class Run:
    """`method` is what to call at the point `target`. Without a target, this is a control."""

    def __init__(
        self, app: Application, target: str | None = None, method: str = "", patient: bool = False
    ) -> None:
        self.app, self.method = app, method
        self.patient = patient or target == BEGIN
        self.turns = Turns(app.own, target)
        self.threads = Threads(self.turns, app.residents)
        self.home = threading.Thread(target=copy_context().run, args=[self._live], daemon=True)
        self.loop = (app.spare_loops or [SteppedLoop()]).pop() if app.is_async else None
        if self.loop:
            self.loop.begin(self.turns, self.home, app.start)
        self.calls: list[Call] = []
        self.points_in_run: int | None = None
        """How many points there had been when `run` ended. None if it did not."""
        self.gave_awaitable = False
        self._instance: Any = None
        self._made = self._serving = self._tidy = self._over = False
        self._error: BaseException | None = None
        self._errands = self.turns.errands[self.home]
        self._tasks: list[asyncio.Task[None]] = []
        self._deadline = 0.0

    def observe(self) -> Trial:
        seen: dict[str, Any] = {}
        with self.threads.watching():
            self._allow(self.app.timeout_ms)
            self.threads.known[self.home] = None
            self.home.start()
            try:
                self._direct(seen)
            except _Failed as failed:
                seen["fault"] = failed.fault
            finally:
                self._clear()
        return Trial(**seen)

    def _direct(self, seen: dict[str, Any]) -> None:
        turns = self.turns
        if not self._until(lambda: self._made):
            raise _Failed("__init__", f"did not return{whereabouts(self.home, self.app.own)}")
        if self._instance is None:
            raise self._raised("__init__", self._error)
        start = self._effects()
        turns.reached = turns.halted = turns.target == BEGIN
        turns.counting = not turns.reached
        self._until(lambda: (turns.reached and self._between_steps()) or self._ended())
        if turns.reached:
            self._disturb(seen, start)
            self._until(self._ended)
        elif turns.target:
            seen["reached"] = False
        turns.counting = False
        if time.monotonic() >= self._deadline and (unfinished := self._unfinished()):
            seen["unfinished"] = sorted(set(unfinished))
        if self._error and not turns.reached:
            raise self._raised("run", self._error)
        self._allow(self.app.timeout_ms)
        seen["effects_at_end"] = self._effects() - start

    def _disturb(self, seen: dict[str, Any], start: int) -> None:
        call = self._call(self.method)
        if self.method == "run" or call.pending:
            return
        if call.error:
            raise self._raised("revoke", call.error)
        if call.value is False:
            seen["refused"] = True
            return
        seen["effects_at_cut"] = count = self._effects() - start
        if count and self.calls[-1].waited:
            seen["read_late"] = True

    def _effects(self) -> int:
        call = self._call("effects")
        if call.pending:
            raise _Failed("effects", "did not return")
        if call.error:
            raise self._raised("effects", call.error)
        count: Any = call.value
        with suppress(TypeError, ValueError, OverflowError):
            if isinstance(count, numbers.Number) and not isinstance(count, bool):
                whole = int(call.value)  # type: ignore[call-overload]
                if whole == count and abs(whole) < 2**52:
                    return int(whole)
        what = repr(count) if isinstance(count, int | float | None) else f"a {type(count).__name__}"
        problem = f"{self.app.name}: effects() returned {what}, which is not a whole number"
        raise AceError(problem, "return how many side effects have happened, such as len(rows)")

    def _raised(self, method: str, error: BaseException | None) -> _Failed:
        assert error
        text = described(error, self.app.own)
        if "same thread" in text:  # SQLite goes on to give the ids of both.
            text = f"{text.partition('. The object')[0]}; open the connection in __init__"
        return _Failed(method, f"raised {text}")

    # ace's calls

    def _call(self, method: str) -> Call:
        """Call a method while the application is held. If it blocks, the application goes on."""
        self.calls.append(call := Call(method))
        context = copy_context()
        context.run(ROLE.set, call)
        perform = partial(context.run, self._perform, call)
        self.turns.accompany()
        began = time.monotonic()
        # On a thread of its own it fails, but first shows whether it waits for the locks.
        locks = self._locks(method)
        probing = bool(locks[1]) and method == self.method and locks not in self.app.waits_for
        if bound := method in self.app.bound and not probing:
            self._send_home(perform)
        else:
            thread = threading.Thread(target=perform, daemon=True)
            self.threads.known[thread] = None
            thread.start()
        patience = PATIENCE_SECONDS + 3 * self.app.seconds.get(method, 0)
        if self.patient or probing or method not in self.app.seconds:
            patience += LONG_PATIENCE_SECONDS
        if not call.done.wait(min(patience, self.app.timeout_ms / 4000)):
            self.threads.settle(_SPIN_SECONDS, self._deadline)
        self.turns.halted = False
        if call.pending or not self._between_steps():
            self._until(lambda: not call.pending and self._between_steps(), call)
        if probing:
            self.app.waits_for[locks] = call.waited
            raise Again
        if bound and call.pending and not self.loop:
            problem = (
                f"{self.app.name}: {method}() blocks on the thread that it has to share with run()"
            )
            remedy = "open its SQLite connection with check_same_thread=False, or one for each call"
            raise AceError(problem, remedy)
        if not bound and call.error and _BOUND.search(str(call.error)):
            self.app.bound.add(method)
            raise Again
        if not call.waited or method == "effects":
            self.app.seconds.setdefault(method, time.monotonic() - began)
        elif self.turns.target == BEGIN:
            self.app.seconds.setdefault(method, 0)
        return call

    def _locks(self, method: str) -> tuple[str, frozenset[str]]:
        shares = method in self.app.bound and self.home in self.turns.parked
        return method, held_locks(
            self._instance, self.home, self.app.own
        ) if shares else frozenset()

    def _send_home(self, errand: Callable[[], object]) -> None:
        if self.loop and self.home not in self.turns.parked:
            self.loop.aside(errand)
        else:
            self._errands.put(errand)

    def _perform(self, call: Call) -> None:
        try:
            call.value = getattr(self._instance, call.method)()
            if inspect.isawaitable(call.value):
                return self._await(call, call.value)
        except BaseException as error:
            call.error = error
        call.done.set()
        self.turns.changed.set()
        return None

    def _await(self, call: Call, awaitable: Awaitable[object]) -> None:
        async def finish() -> None:
            try:
                call.value = await awaitable
            except BaseException as error:
                call.error = error
            call.done.set()
            self.turns.changed.set()

        if not (loop := self.loop):
            return asyncio.run(finish())
        call.on_loop = True
        rest = loop.start_now(finish()) if self.home in self.turns.parked else finish()
        if rest:
            loop.aside(lambda: self._tasks.append(loop.create_task(rest)))
        return None

    # The turns

    def _allow(self, milliseconds: int) -> None:
        self._deadline = time.monotonic() + milliseconds / 1000

    def _between_steps(self) -> bool:
        """Async code is not interrupted inside a step, unless it was stopped there at a line."""
        if self.method in self.app.bound and self.home in self.turns.parked:
            # On its thread, ace would join a transaction or lock that others have to wait for.
            locked = self.app.waits_for.get(self._locks(self.method))
            return not (locked or in_transaction(self._instance))
        if self.method in self.app.bound and self.turns.reached and not self.loop:
            # A thread that sleeps would do the errand at its next line, wherever that is.
            return bool(self.calls[1:]) or self.points_in_run is not None
        return not self.turns.stepping or self.app.lines

    def _until(self, done: Callable[[], bool], call: Call | None = None) -> bool:
        """Give out turns until `done`. False if the time ran out."""
        turns = self.turns
        while True:
            turns.changed.clear()
            if not (alone := turns.alone):
                self.threads.settle(_SPIN_SECONDS / (10 if call else 1), self._deadline)
            if done():
                if alone and not turns.alone:  # It has only just stopped being so.
                    continue
                return True
            if time.monotonic() >= self._deadline:
                return False
            if alone:
                turns.changed.wait(0.05)
                continue
            company = self.threads.may_move(self.home) or any(it.pending for it in self.calls)
            was_idle = turns.idle
            granted = turns.grant(None if company else self.home, self._between_steps)
            if call and (granted or not was_idle):
                call.waited = True
            if self.loop and (granted or not was_idle):
                self.loop.aside(self._tick if granted else lambda: None)
            if not granted:
                turns.changed.wait(0.002)

    def _tick(self) -> None:
        assert self.loop
        self.loop.now += TICK_SECONDS

    def _ended(self) -> bool:
        if self.points_in_run is None or self.turns.waiting or self._unfinished():
            return False
        if len(self.threads.alive()) > 1:  # A worker that looks idle may just have been woken.
            self.threads.settle(_SPIN_SECONDS, self._deadline)
        return not (self.turns.waiting or self._unfinished() or self.turns.halted)

    def _unfinished(self) -> list[str]:
        work = [f"{call.method}()" for call in self.calls if call.pending]
        work += self.threads.unfinished(self.home)
        work += self.loop.unfinished() if self.loop else ()
        if self.points_in_run is None and not (self.loop and work):
            work.append(f"run(){whereabouts(self.home, self.app.own)}")
        return work

    def _clear(self) -> None:
        self._tidy = not self._unfinished()
        self._over = True
        stuck = [] if self._tidy else self.threads.busy(self.home)
        if self.turns.stepping if self.loop else self.points_in_run is None:
            stuck.append(self.home)
        for thread in stuck:
            abandon(thread)
        self.turns.end()
        self._errands.put(None)
        if self.loop:
            self.loop.aside(self._stop)
        self._allow(200 if stuck else 2000)
        for thread in (self.home, *stuck):
            thread.join(max(0, self._deadline - time.monotonic()))
        # Now, and not when the collector runs, is when its files and connections should close.
        self._instance = self._error = None

    # On the home thread

    def _live(self) -> None:
        ROLE.set(APPLICATION)
        with suppress(SystemExit):
            if self.loop:
                self._live_async(self.loop)
            else:
                self._live_sync()

    def _stop(self) -> None:
        if self.loop and self._serving:
            self.loop.stop()

    def _make(self) -> None:
        async def within_loop() -> object:
            return self.app.cls()

        try:
            try:
                self._instance = self.app.cls()
            except RuntimeError as error:
                if not self.loop or "no running event loop" not in str(error):
                    raise
                self._instance = self.loop.run_until_complete(within_loop())
        except BaseException as error:
            self._error = error
        self.turns.halt()
        self._made = True
        self.turns.changed.set()

    def _end_run(self, error: BaseException | None) -> None:
        if not self._over:  # Else it was ace that ended it.
            self._error = error
            self.points_in_run = len(self.turns.visits)
            self.turns.changed.set()

    def _live_sync(self) -> None:
        self._make()
        self.turns.park()
        if self._over:
            return
        error = None
        sys.settrace(trace)
        try:
            result = self._instance.run()
            if inspect.iscoroutine(result):
                result.close()
            self.gave_awaitable = inspect.isawaitable(result)
        except BaseException as raised:
            error = raised
        sys.settrace(None)
        if self.threads.used:  # What it handed over may have no line of the user's left.
            self.turns.visit("step", self.turns.latest.get(self.home, self.app.start))
            self.turns.park()
        self._end_run(error)
        while errand := self._errands.get():
            errand()

    def _live_async(self, loop: SteppedLoop) -> None:
        async def run() -> None:
            try:
                await self._instance.run()
            except BaseException as error:
                self._end_run(error)
            else:
                self._end_run(None)

        # After a revocation, an exception that no one retrieves is a way of stopping.
        loop.set_exception_handler((lambda *_: None) if self.turns.target else None)
        asyncio.set_event_loop(loop)
        fit = False
        try:
            self._make()
            asyncio.set_event_loop(loop)
            if self._instance is not None:
                self._tasks.append(loop.create_task(run()))
            sys.settrace(trace if self.app.lines else None)
            self._serving = True
            while not self._over:
                with suppress(SystemExit, KeyboardInterrupt):
                    loop.run_forever()
            self._serving = False
            sys.settrace(None)
            fit = loop.wind_up() and self._tidy
        finally:
            if fit:
                self.app.spare_loops.append(loop)
            else:
                loop.close()


class Again(Exception):
    """Something was learnt of the application, and the trial is to be made anew."""
