"""Running an asyncio event loop one callback at a time.

The loop may be the one in which a test is running, since its fixtures' connections work in no
other. asyncio has no public way to do that, so this module, and no other, uses a loop's private
members. The loop's clock runs only while the application waits, so neither a busy machine nor
ace's own pauses make a timeout expire, or change the order of two timers.
"""

import asyncio
import atexit
import heapq
import inspect
import selectors
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import Context
from functools import partial
from typing import Any

from ace.adapters.calls.targets.python.application import Application
from ace.adapters.calls.targets.python.gate import ROLE, Call, Gate, State, Work
from ace.adapters.calls.targets.python.places import ASYNCIO, Spot, Stack, awaiting
from ace.adapters.calls.targets.python.semaphores import contended

TICK = 5e-5
"""What one step takes on this clock, so that code which spins still sees time pass."""

Task = asyncio.Task[Any]
_spare = threading.local()


@contextmanager
def aside() -> Iterator[None]:
    """Step out of this thread's running loop and task, if it has any."""
    loop, hooks = asyncio._get_running_loop(), sys.get_asyncgen_hooks()
    task = loop and asyncio.current_task(loop)
    if loop and task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        sys.set_asyncgen_hooks(*hooks)
        if loop and task:
            asyncio._enter_task(loop, task)


def _loop_for(running: asyncio.AbstractEventLoop | None) -> asyncio.BaseEventLoop:
    """The caller's loop if it can be stepped. Otherwise one that this thread keeps for every sweep,
    since a module's pool of connections may be bound to it."""
    for loop in (running, current_loop(), getattr(_spare, "loop", None)):
        free = loop and not loop.is_closed() and (loop is running or not loop.is_running())
        if free and isinstance(loop, asyncio.SelectorEventLoop):
            return loop
    _spare.loop = loop = asyncio.SelectorEventLoop()
    atexit.register(loop.close)
    return loop


def current_loop() -> asyncio.AbstractEventLoop | None:
    """What `set_event_loop` last gave this thread. Asking asyncio would make one, or warn."""
    policy = getattr(asyncio.events, "_event_loop_policy", None)
    return getattr(getattr(policy, "_local", None), "_loop", None)


class _Input(partial[object]):
    """A result that a library hands in from another thread. The task that it wakes is the step."""


class Stepper:
    """The loop during one run."""

    def __init__(self, app: Application, gate: Gate, rest: Callable[[], object]) -> None:
        """`rest` waits for the application's threads, before the clock runs."""
        self.loop: Any = _loop_for(app.running_loop)
        self.gate, self.own, self.rest, self._caller = gate, app.own, rest, app.caller
        self.stepping = False
        self.now = time.monotonic()
        self.calls: set[Call] = set()
        """Those of ace that are running on the loop."""
        self._tasks: dict[Task, tuple[Call | None, bool]] = {}
        self._origins: dict[int, tuple[asyncio.Handle, Spot]] = {}
        self._standing: dict[Task, Stack] = {}
        """Where each task waits in the user's code. The one that moved last comes last."""
        self._handed_over = app.start
        self._batch = 0
        self._set_timer = False
        """This step has put off a function of the user's."""

    @contextmanager
    def lent(self, quiet: bool) -> Iterator[None]:
        loop = self.loop
        owner, owed, handler = loop._thread_id, len(loop._ready), loop.get_exception_handler()
        loop.time = lambda: self.now
        loop.call_soon = partial(self._noting, loop.call_soon)
        loop.call_at = partial(self._noting, loop.call_at)
        loop.call_soon_threadsafe = partial(self._handing_in, loop.call_soon_threadsafe)
        loop._thread_id = None
        # After a revocation, an exception that no one retrieves is a way of stopping.
        loop.set_exception_handler((lambda *_: None) if quiet else handler)
        asyncio.set_event_loop(loop)
        try:
            with contended(self.gate, self.own):
                yield
        finally:
            del loop.time, loop.call_soon, loop.call_at, loop.call_soon_threadsafe
            loop._thread_id = owner
            loop.set_exception_handler(handler)
            # The iteration in which ace was called has counted its callbacks, and will take them.
            for _ in range(owed - len(loop._ready) if owner else 0):
                loop.call_soon(int)

    @contextmanager
    def running(self) -> Iterator[None]:
        loop = self.loop
        with aside(), ExitStack() as stack:
            stack.callback(setattr, loop, "_thread_id", loop._thread_id)
            loop._thread_id = threading.get_ident()
            sys.set_asyncgen_hooks(loop._asyncgen_firstiter_hook, loop._asyncgen_finalizer_hook)
            asyncio._set_running_loop(loop)
            yield

    def _noting(self, schedule: Callable[..., asyncio.Handle], *args: Any, **options: Any) -> Any:
        handle = schedule(*args, **options)
        role = ROLE.get()
        if role and not role.pending and (origin := self.own.caller()):
            self._origins[id(handle)] = handle, origin
            self._set_timer |= isinstance(handle, asyncio.TimerHandle) and self._is_own(args[1])
            if role.gate is self.gate and role.method == "run":
                self._handed_over = origin
        return handle

    def _handing_in(self, schedule: Any, callback: Any, *args: Any, **options: Any) -> Any:
        role = ROLE.get()
        if self.own.caller() or (role and role.pending and not role.on_loop):
            return self._noting(schedule, callback, *args, **options)
        return schedule(_Input(callback), *args, **options)

    def start(self, work: Coroutine[Any, Any, None], context: Context) -> None:
        """On the home thread."""
        task = context.run(self.loop.create_task, work)
        self._tasks[task] = context.get(ROLE), True

    def wake(self) -> None:
        self.loop._write_to_self()

    def step(self) -> None:
        """Run the next callback, or wait for one. Each is followed by a visit."""
        gate, ready = self.gate, self.loop._ready
        if self._batch <= 0 or not ready:
            if not ready:
                self.rest()
                if gate.visits:
                    gate.visits[-1].idled = True
            self._poll(0 if ready or gate.errands or gate.state is State.HELD else 1, True)
            self._batch = len(ready)
        gate.pause()
        with gate.changed:
            if not ready or gate.counting or gate.state in (State.HELD, State.OVER):
                return
            handle, self.stepping, self._set_timer = ready.popleft(), True, False
        self._batch -= 1
        callback, role = handle._callback, handle._context.get(ROLE)
        free = handle.cancelled() or (role and (role.pending or role.method == "effects"))
        try:
            task = self._run(handle)
        finally:
            self.stepping = False
            self.now += TICK
        if gate.state is not State.GOING:
            gate.notify()
        if free or isinstance(callback, _Input):
            return
        spots = self.own.among(awaiting(task.get_coro())) if task else ()
        if role and role.gate is gate and role.method != "__init__":
            if task and spots[:1] != self._standing.get(task, ())[:1]:
                self._standing.pop(task, None)
            if task and spots:
                self._standing[task] = spots
            spots = next(reversed(self._standing.values()), (self._handed_over,))
            waits = self._set_timer or bool(task and not gate.stop and _waits_itself(task))
            gate.visit("step", spots, waits=waits)
        elif spots:
            gate.visit("step", spots, resident=task)

    def _run(self, handle: Any) -> Task | None:
        task = getattr(handle._callback, "__self__", None)
        noted = self._origins.pop(id(handle), None)
        if not isinstance(task, asyncio.Task):
            task = None
        elif task not in self._tasks:
            self._tasks[task] = handle._context.get(ROLE), bool(noted)
            task._log_destroy_pending = False  # type: ignore[attr-defined]
        if not handle.cancelled():
            with suppress(SystemExit):  # The task has it as its result.
                handle._run()
        return task

    def _poll(self, longest: float, clock_runs: bool) -> None:
        """Wait for input or a timer. Input is handled at once, as ace's calls may need it."""
        loop, timers = self.loop, self.loop._scheduled
        while timers and timers[0].cancelled():
            heapq.heappop(timers)._scheduled = False
            loop._timer_cancelled_count -= 1
        if timers and clock_runs:
            longest = min(longest, max(0, timers[0].when() - self.now))
        began = time.monotonic()
        events = loop._selector.select(longest)
        if clock_runs:
            self.now += min(longest, time.monotonic() - began) if events else longest
        for key, mask in events:
            for wanted, handle in zip((selectors.EVENT_READ, selectors.EVENT_WRITE), key.data):  # noqa: B905
                if mask & wanted and handle and not handle.cancelled():
                    handle._run()
        while timers and timers[0].when() <= self.now + 1e-9:
            (timer := heapq.heappop(timers))._scheduled = False
            loop._timer_cancelled_count -= timer.cancelled()
            loop._ready.append(timer)

    def has_calls(self) -> bool:
        return bool(self.calls)

    def pump(self, seconds: float) -> None:
        """Run only the callbacks of ace's calls, even from within a step of the application."""
        ready = self.loop._ready
        with self.running():
            if handle := next(filter(_is_free, list(ready)), None):
                del ready[next(index for index, it in enumerate(list(ready)) if it is handle)]
                self._run(handle)
            else:
                self._poll(min(seconds, 1), any(map(_is_free, self.loop._scheduled)))

    def give_way(self) -> None:
        self.pump(0)
        for _ in range(1000):  # A call may spin until the application has moved.
            if not any(map(_is_free, list(self.loop._ready))):
                return
            self.pump(0)

    def has_posted(self, call: Call) -> bool:
        return any(handle._context.get(ROLE) is call for handle in list(self.loop._ready))

    def work(self, seconds: float) -> list[Work]:
        """On the home thread. A library's timer that is not due within `seconds` has no role."""
        found = [Work("a step", "a callback", ROLE.get(), True)] if self.stepping else []
        for task in asyncio.all_tasks(self.loop) - {self._caller}:
            frames = list(awaiting(task.get_coro()))
            role, direct = self._tasks.get(task, (None, False))
            spots = self.own.among(frames)
            name = getattr(task.get_coro(), "__qualname__", "a coroutine")
            text = f"a task, in {spots[0].function} at {spots[0]}" if spots else f"the task {name}"
            if not frames or frames[0].f_code is not asyncio.Queue.get.__code__:
                found.append(Work(name, text, role, direct or bool(spots), task))
        for handle in (*self.loop._ready, *self.loop._scheduled):
            callback, role = handle._callback, handle._context.get(ROLE)
            timer = isinstance(handle, asyncio.TimerHandle) and handle._scheduled  # type: ignore[attr-defined]
            if handle.cancelled() or (timer and callback is _ENDS_SLEEP):
                continue
            name = getattr(callback, "__qualname__", type(callback).__name__)
            _, origin = self._origins.get(id(handle), (None, None))
            own = bool(origin) or any(map(self._is_own, (callback, *handle._args)))
            if timer and not own and handle.when() > self.now + seconds:
                role = None
            text = f"a callback, set at {origin}" if origin else f"the callback {name}"
            found.append(Work(name, text, role, own and bool(timer), handle))
        return found

    def _is_own(self, callback: object) -> bool:
        """A library may wrap the user's function, as Tornado's `call_later` does."""
        while isinstance(callback, partial):
            callback = callback.func
        code = getattr(callback, "__code__", None) if inspect.isroutine(callback) else None
        return bool(code and self.own[code.co_filename])

    def clear(self, left: list[Work]) -> None:
        """Cancel what a run has left of the user's work. A library's may serve later runs."""
        waiting = [it for it, (role, own) in self._tasks.items() if own and _of(role, self.gate)]
        ending = [work.actor for work in left] + waiting
        for actor in ending:
            if isinstance(actor, asyncio.Task | asyncio.Handle):
                actor.cancel()
        tasks, end = [it for it in ending if isinstance(it, asyncio.Task)], time.monotonic() + 0.2
        with self.running():
            while not all(task.done() for task in tasks) and time.monotonic() < end:
                self._poll(0 if self.loop._ready else 0.01, True)
                for _ in range(len(self.loop._ready)):
                    self._run(self.loop._ready.popleft())


_ENDS_SLEEP = asyncio.futures._set_result_unless_cancelled  # type: ignore[attr-defined]
"""Such a timer is no work of its own: the task that sleeps is."""


_JOINS = ("wait_for", "_wait", "_cancel_and_wait", "TaskGroup.")


def _waits_itself(task: Any) -> bool:
    """For a timer, for input or for a thread, and not just for other tasks."""
    future, frame = task._fut_waiter, next(awaiting(task.get_coro()), None)
    if not frame or isinstance(future, asyncio.Task) or hasattr(future, "_children"):
        return False
    callbacks = (it for it, _ in getattr(future, "_callbacks", None) or ())
    if any(getattr(it, "__qualname__", "").startswith("shield.") for it in callbacks):
        return False
    code = frame.f_code
    return not (code.co_filename.startswith(ASYNCIO) and code.co_qualname.startswith(_JOINS))


def _of(role: Call | None, gate: Gate) -> bool:
    return bool(role and role.gate is gate)


def _is_free(handle: Any) -> bool:
    role = handle._context.get(ROLE)
    awaited = role and role.pending and role.on_loop and not handle.cancelled()
    return bool(awaited) or isinstance(handle._callback, _Input)
