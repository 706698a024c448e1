"""An event loop whose every callback is a step that can be held back. It overrides public methods.

Its clock runs only while the application waits. So neither a busy machine nor ace's own pauses
make a timeout expire, or change the order of two timers.
"""

import asyncio
import selectors
import threading
import time
import types
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any

from ace.adapters.calls.sweep.places import Spot, awaiting
from ace.adapters.calls.sweep.turns import APPLICATION, ROLE, Turn, Turns

TICK_SECONDS = 5e-5
"""What one step takes on this clock, so that code which spins still sees time pass."""


@dataclass(eq=False)
class _Step:
    callback: Callable[..., object]
    args: tuple[Any, ...]
    context: Context
    origin: Spot | None
    """The user's line that scheduled it."""
    timer: bool = False
    handle: asyncio.Handle | None = None

    @property
    def live(self) -> bool:
        return not (self.handle and self.handle.cancelled())

    @property
    def free(self) -> bool:
        call = self.context.get(ROLE)
        return bool(call and call.on_loop and call.pending)


class _Selector(selectors.DefaultSelector):
    loop: "SteppedLoop"

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is not None and timeout <= 0:
            return super().select(timeout)
        self.loop.turns.changed.set()
        if timeout is None or not self.loop.clock_runs():
            return super().select(None)
        start = time.monotonic()
        events = super().select(timeout)
        self.loop.now += min(timeout, time.monotonic() - start) if events else timeout
        return events


class SteppedLoop(asyncio.SelectorEventLoop):
    """It serves one trial after another, since a module's lock or client may be bound to it."""

    def __init__(self) -> None:
        selector = _Selector()
        selector.loop = self
        super().__init__(selector)

    def begin(self, turns: Turns, home: threading.Thread, start: Spot) -> None:
        self.turns = turns
        self.now = time.monotonic()
        self._home = home
        self._steps: dict[_Step, None] = {}
        self._standing: dict[asyncio.Task[Any], Spot] = {}
        """Where each task waits in the user's code. The one that moved last comes last."""
        self._handed_over = start

    def wind_up(self) -> bool:
        """End what a trial has left. Returns whether the loop is fit for another."""

        async def finish() -> None:
            if left := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in left:
                    task.cancel()
                await asyncio.wait(left, timeout=0.2)
            await self.shutdown_asyncgens()

        self.set_exception_handler(lambda *_: None)
        self.run_until_complete(finish())
        self._asyncgens_shutdown_called = False  # Or asyncio would warn of each later one.
        for step in list(self._steps):
            if step.handle:
                step.handle.cancel()
        return not asyncio.all_tasks(self)

    def time(self) -> float:
        return self.now

    def clock_runs(self) -> bool:
        if self.turns.alone or self.turns.idle:
            return True
        return any(step.timer and step.live and step.free for step in list(self._steps))

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        # A `def revoke` may cancel a task: it does not know that it has a thread of its own.
        here = threading.current_thread() is self._home
        schedule = super().call_soon if here else super().call_soon_threadsafe
        return self._schedule(schedule, self._step(callback, args, context))

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        step = self._step(callback, args, context)
        step.timer = True
        handle = self._schedule(partial(super().call_at, when), step)
        if threading.current_thread() is not self._home:
            self.wake()
        return handle

    def call_soon_threadsafe(self, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        step = self._step(callback, args, context)
        if (call := ROLE.get()) and call.pending:
            call.posted |= not call.on_loop
        elif not step.origin:  # A library hands over a result. The task that it wakes is the step.
            return super().call_soon_threadsafe(callback, *args, context=context)
        return self._schedule(super().call_soon_threadsafe, step)

    def aside(self, callback: Callable[[], object]) -> None:
        """Run ace's own code on the loop's thread, between two steps."""
        with suppress(RuntimeError):  # The loop is closed.
            super().call_soon_threadsafe(callback)

    def wake(self) -> None:
        self.aside(lambda: None)

    def start_now(self, coroutine: Coroutine[Any, Any, None]) -> Coroutine[Any, Any, None] | None:
        """Run a coroutine up to its first wait while the loop stands still. Returns the rest."""
        running = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        try:
            awaited = coroutine.send(None)
        except StopIteration:
            return None
        finally:
            asyncio._set_running_loop(running)

        @types.coroutine
        def resume() -> Generator[Any, None, None]:
            with suppress(BaseException):  # The coroutine meets it again, in its future.
                yield awaited
            yield from coroutine

        async def rest() -> None:
            await resume()

        return rest()

    def unfinished(self) -> list[str]:
        """Its work that has not ended. A timer that only a library knows of is none."""
        steps = [step for step in list(self._steps) if step.live]
        work = []
        for task in asyncio.all_tasks(self):
            frames = list(awaiting(task.get_coro()))
            spot = self.turns.own.innermost(iter(frames))
            if steps or not frames or frames[0].f_code is not asyncio.Queue.get.__code__:
                name = getattr(task.get_coro(), "__qualname__", "a coroutine")
                work.append(f"a task, in {spot.function} at {spot}" if spot else f"the task {name}")
        return work or [
            f"a callback, set at {step.origin}" if step.origin else "a callback"
            for step in steps
            if step.origin or not step.timer
        ]

    def _step(self, callback: Any, args: tuple[Any, ...], context: Context | None) -> _Step:
        origin = self.turns.own.caller()
        if origin and ROLE.get() is APPLICATION:
            self._handed_over = origin
        return _Step(callback, args, copy_context() if context is None else context, origin)

    def _schedule(self, schedule: Callable[..., asyncio.Handle], step: _Step) -> asyncio.Handle:
        self._steps[step] = None
        step.handle = schedule(self._arrive, step, context=step.context)
        return step.handle

    def _arrive(self, step: _Step) -> None:
        if step.free:
            self._steps.pop(step, None)
            step.callback(*step.args)
        elif not self.turns.must_wait(Turn(None, partial(self._release, step))):
            self._take(step)

    def _release(self, step: _Step) -> None:
        with suppress(RuntimeError):  # The loop is closed.
            super().call_soon_threadsafe(self._take, step, context=step.context)

    def _take(self, step: _Step) -> None:
        self.turns.stepping = True
        try:
            if step.live:
                step.callback(*step.args)
        finally:
            self.now += TICK_SECONDS
            if self.turns.counting and step.live:
                self.turns.visit("step", self._place(getattr(step.callback, "__self__", None)))
            self._steps.pop(step, None)
            self.turns.stepping = False

    def _place(self, task: object) -> Spot:
        """Where the application stands, now that `task` has taken a step."""
        if isinstance(task, asyncio.Task):
            spot = self.turns.own.innermost(awaiting(task.get_coro()))
            if spot != self._standing.get(task):
                self._standing.pop(task, None)
                if spot:
                    self._standing[task] = spot
        return next(reversed(self._standing.values()), self._handed_over)
