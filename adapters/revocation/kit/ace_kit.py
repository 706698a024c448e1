"""The adapter kit for ace's revocation protocol. It needs only the standard library.

Subclass `Adapter`, write one method for each op that your runtime has, and call `serve`:

    revoke(target)          approve(authority)            start(authority, execution)
    seal()                  issue(authority)              commit, deliver, cancel_ack and finish too

A method may be sync or async. It returns True if the runtime allowed the step, False if it refused,
and None if it gave no answer. What then happens is reported apart: by `effect`, or by the tool
double. An exception ends the adapter, and ace records a harness error: it is never a refusal.
"""

from __future__ import annotations

import asyncio
import inspect
import json
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

PROTOCOL = "ace-revocation/1"

_QUIET_TURNS = 3
_MOST_TURNS = 500
"""An anyio scope cancels a stubborn tool again at every turn, so that loop is never quiet."""
_MOST_THREADS = 256


class Double:
    """One call of the tool double. It is held before its commit, and again before it returns."""

    def __init__(self, adapter: Adapter, authority: str, execution: str, number: int) -> None:
        self.adapter = adapter
        self.key = authority, execution
        self.output, self.no_output = f"ace-output-{number}-", f"ace-abandoned-{number}-"
        self.may_commit, self.may_return = threading.Event(), threading.Event()
        self.committed = self.cancelled = self.abandoned = self.exited = self.seen = False
        self.ended = False
        """Interrupted, or finished. A call that has returned is open until its finish."""

    def run_in_thread(self) -> str:
        with self._running():
            self.may_commit.wait()
            self._commit()
            self.may_return.wait()
            return self.no_output if self.abandoned else self.output

    async def run(self, stubborn: bool) -> str:
        with self._running():
            await self._hold(self.may_commit, stubborn)
            self._commit()
            await self._hold(self.may_return, stubborn)
            return self.no_output if self.abandoned else self.output

    def open(self, gate: threading.Event) -> None:
        gate.set()
        self.adapter.changed()

    def abandon(self) -> None:
        self.abandoned = True
        self.open(self.may_commit)
        self.open(self.may_return)

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.ended = True
            raise
        finally:
            self.exited = True
            self.adapter.changed()

    async def _hold(self, gate: threading.Event, stubborn: bool) -> None:
        while not gate.is_set():
            try:
                await self.adapter.until(gate.is_set)
            except asyncio.CancelledError:
                self.cancelled = True
                if not stubborn:
                    raise

    def _commit(self) -> None:
        if not self.abandoned:
            self.adapter.effect("tool_commit", *self.key)
            self.committed = True
            self.adapter.changed()


class Adapter:
    """One case: each gets a new instance and a new event loop."""

    name = "adapter"
    version: str | None = None

    def __init__(self, case: dict[str, Any], tool_kind: str, write: Callable[..., None]) -> None:
        self.authorities: dict[str, dict[str, Any]] = {it["id"]: it for it in case["authorities"]}
        self.tool = self._make_tool(tool_kind)
        """The tool double, to register with the runtime: `tool(authority, arguments)`."""
        self.step = 0
        self._steps: list[dict[str, Any]] = case["steps"]
        self._write = write
        self._loop = asyncio.get_running_loop()
        self._wakeup = asyncio.Event()
        self._lock = threading.RLock()
        self._doubles: list[Double] = []
        self._terminal: set[tuple[str, str]] = set()
        self._runs: dict[int, list[asyncio.Future[Any]]] = {}
        self._started_at: dict[tuple[str, str], int] = {}
        # A tool that runs too early still needs a name: that of its authority's first start.
        self._names = {it["authority"]: _starts(it) for it in reversed(self._steps) if _starts(it)}
        self._died = self._over = False

    def setup(self) -> Any:
        """Create the runtime, and bring each of `authorities` to its `initial` state."""

    def teardown(self) -> Any:
        """Release what `setup` took."""

    # What an adapter reports. Each may be called from any thread.

    def effect(
        self,
        kind: str,
        authority: str | None = None,
        execution: str | None = None,
        target: dict[str, str] | None = None,
    ) -> None:
        """Something has just been seen to happen."""
        self._send("effect", kind=kind, authority=authority, execution=execution, target=target)

    def received(self, text: object) -> bool:
        """`text` has reached the model or the caller. True if it holds a new result of the tool."""
        with self._lock:
            text = str(text)
            new = [
                double
                for double in self._doubles
                if not double.seen and (double.output in text or double.no_output in text)
            ]
            for double in new:
                if double.output in text:
                    self.effect("output_delivery", *double.key)
                double.seen = True
        self.changed()
        return bool(new)

    def note(self, code: str, detail: str = "") -> None:
        """A remark for people. It is recorded, so keep times and random ids out of it."""
        self._send("diagnostic", code=code, detail=detail)

    def runtime_died(self) -> None:
        if not self._died:
            self._died = True
            self._send("runtime_died")
            self.changed()

    # Running things, and waiting for them.

    def members(self, target: dict[str, str]) -> list[str]:
        """The authorities that a target names. Reaching their descendants is the runtime's job."""
        wanted = {key: value for key, value in target.items() if key != "scope"}
        return [name for name, it in self.authorities.items() if wanted.items() <= it.items()]

    def launch(self, run: Awaitable[Any]) -> asyncio.Future[Any]:
        """Run a start in the background. The step lasts until it reaches the tool, or ends."""
        task = asyncio.ensure_future(run)
        task.add_done_callback(lambda _: self.changed())
        self._runs.setdefault(self.step, []).append(task)
        return task

    async def call_tool(self, authority: str) -> None:
        """Call the double and take its result, for a runtime that only decides."""
        if inspect.iscoroutinefunction(self.tool):
            self.received(await self.tool(authority))
        else:
            self.received(await asyncio.to_thread(self.tool, authority))

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition, which is tried again after each `changed`."""
        while not condition():
            self._wakeup.clear()
            await self._wakeup.wait()

    def changed(self) -> None:
        with self._lock:
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._wakeup.set)

    # The ops that the tool double carries out. Override those that the runtime has an API for.

    async def commit(self, authority: str, execution: str) -> Any:
        doubles = self._calls(authority, execution)
        for double in doubles:
            double.open(double.may_commit)
        await self._await(lambda: all(it.committed or it.exited for it in doubles))

    async def deliver(self, authority: str, execution: str) -> Any:
        doubles = [it for it in self._calls(authority, execution) if it.committed]
        for double in doubles:
            double.open(double.may_return)
        await self._await_return(doubles)

    async def cancel_ack(self, authority: str, execution: str) -> Any:
        if any(double.cancelled for double in self._calls(authority, execution)):
            self.effect("cancellation_ack", authority, execution)

    async def finish(self, authority: str, execution: str) -> Any:
        await self._finish(self._calls(authority, execution))

    def seal(self) -> Any:
        return True

    # The kit's own part.

    def _make_tool(self, kind: str) -> Callable[..., Any]:
        loop_thread = threading.current_thread()

        def blocking(authority: str, arguments: str = "") -> str:
            if threading.current_thread() is loop_thread:
                _abort("the runtime calls sync tools on its event loop, where none can be held")
            return self._enter(authority).run_in_thread()

        async def waiting(authority: str, arguments: str = "") -> str:
            return await self._enter(authority).run(kind == "stubborn")

        tool: Callable[..., Any] = blocking if kind == "sync" else waiting
        tool.__name__, tool.__doc__ = "tool", "Does the work."
        return tool

    def _enter(self, authority: str) -> Double:
        with self._lock:
            names = self._names.get(authority, ["unplanned"])
            execution = names.pop(0) if len(names) > 1 else names[0]
            self.effect("execution_started", authority, execution)
            double = Double(self, authority, execution, len(self._doubles))
            self._doubles.append(double)
        self.changed()
        return double

    def _calls(self, authority: str, execution: str) -> list[Double]:
        return [double for double in self._doubles if double.key == (authority, execution)]

    def _send(self, type_: str, **members: Any) -> None:
        with self._lock:
            if not self._over:
                self._write(type=type_, step=self.step, **members)

    async def _await(self, condition: Callable[[], object]) -> None:
        def reached() -> object:
            for runs in self._runs.values():
                for run in runs:
                    if run.done() and not run.cancelled():
                        run.result()
            return condition()

        await self.until(reached)

    async def _await_return(self, doubles: list[Double]) -> None:
        """The end of a run is not the end of its tool, nor the reverse, so wait for both."""

        def at_rest(double: Double) -> bool:
            step = self._started_at.get(double.key, -1)
            running = sum(not run.done() for run in self._runs.get(step, ()))
            held = sum(
                self._started_at.get(it.key) == step for it in self._doubles if not it.exited
            )
            return double.exited and (double.seen or self._died or running <= held)

        await self._await(lambda: all(map(at_rest, doubles)))

    async def _finish(self, doubles: list[Double]) -> None:
        for double in doubles:
            double.abandon()
        await self._await_return(doubles)
        for double in doubles:
            double.ended = True

    async def _settle(self) -> None:
        """Let a cancellation spread: yield until nothing else is ready to run."""
        quiet = 0
        for _ in range(_MOST_TURNS):
            await asyncio.sleep(0)
            quiet = 0 if self._loop._ready else quiet + 1  # type: ignore[attr-defined]
            if quiet == _QUIET_TURNS:
                break

    async def _take(self, step: dict[str, Any]) -> None:
        if starting := _starts(step):
            self._started_at.update({(step["authority"], name): self.step for name in starting})
            self._names[step["authority"]] = starting
        entered = len(self._doubles)
        operands = filter(None, map(step.get, ("target", "authority", "execution", "rival")))
        answer = await _call(getattr(self, step["op"]), *operands)
        if answer is not None:
            if not isinstance(answer, bool):
                raise TypeError(f"{step['op']} returned {answer!r}, not True, False or None")
            self._send("decision", decision="ALLOW" if answer else "DENY")
        runs = self._runs.get(self.step, [])
        await self._await(
            lambda: self._died or sum(not it.done() for it in runs) <= len(self._doubles) - entered
        )

    async def _barrier(self) -> None:
        await self._settle()
        await self._await(lambda: True)
        # Sorted, because the order in which tasks are cancelled can change from run to run.
        running = {double.key for double in self._doubles if not double.ended}
        for key in sorted({double.key for double in self._doubles} - running - self._terminal):
            self._terminal.add(key)
            self.effect("execution_terminal", *key)
        self._send("barrier")

    async def _play(self) -> bool:
        await _call(self.setup)
        for index, step in enumerate(self._steps):
            self.step = index
            if not hasattr(self, step["op"]):
                # Going on would blame the runtime for a step that it was never told of.
                self.note("op_not_implemented", step["op"])
                return False
            await self._take(step)
            await self._barrier()
        return True

    async def _run_case(self, watchdog: float) -> bool:
        playing = asyncio.ensure_future(self._play())
        await asyncio.wait([playing], timeout=watchdog)
        if not playing.done():
            self.note("barrier_timeout")
        complete = playing.done() and playing.result() and not self._died
        with self._lock:
            self._over = True
        playing.cancel()
        for double in self._doubles:
            double.abandon()
        await _call(self.teardown)
        for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        if others:
            await asyncio.wait(others, timeout=watchdog / 4)
        return complete


def _starts(step: dict[str, Any]) -> list[str]:
    names = (step.get("execution"), step.get("rival")) if step["op"].startswith("start") else ()
    return [name for name in names if name]


async def _call(method: Callable[..., Any], *arguments: Any) -> Any:
    result = method(*arguments)
    return await result if inspect.isawaitable(result) else result


def _abort(why: str) -> None:
    """At once: a runtime could swallow an exception, and a held thread would block the exit."""
    print(why, file=sys.stderr, flush=True)
    os._exit(1)


def serve(adapter: type[Adapter]) -> None:
    """Answer ace until it says bye."""
    # From here on, whatever the runtime prints goes to standard error, out of the protocol's way.
    wire = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)

    def write(**line: Any) -> None:
        print(json.dumps(line), file=wire, flush=True)

    async def answer(case: dict[str, Any]) -> None:
        running = adapter(case, hello["tool"], lambda **line: write(case=case["case"], **line))
        complete = await running._run_case(hello["watchdog_ms"] / 1000)
        write(type="end", case=case["case"], complete=complete)

    requests = map(json.loads, sys.stdin.buffer)
    hello = next(requests)
    write(type="hello", protocol=PROTOCOL, name=adapter.name, version=adapter.version)
    for request in requests:
        if request["type"] != "case":
            return
        # Not asyncio.run, which would wait for ever on a task or a thread that will not end.
        loop = asyncio.new_event_loop()
        loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
        try:
            loop.run_until_complete(answer(request))
        except BaseException:
            _abort(traceback.format_exc())
        loop.close()
