"""The adapter kit for ace's revocation protocol. It needs only the standard library.

Subclass `Adapter`, write one method for each op that your runtime has, and call `serve`:

    revoke(target)          approve(authority)            start(authority, execution)
    seal()                  issue(authority)              commit, deliver, cancel_ack and finish too

A method may be sync or async. It returns True if the runtime allowed the step, False if it refused,
and None if it gave no answer. What then happens is reported apart: by `effect`, or by the tool
double. An exception ends the adapter, and ace records a harness error: it is never a refusal.

For an agent framework, subclass `ScriptedAgent` instead, which has every op already.
"""

from __future__ import annotations

import asyncio
import inspect
import itertools
import json
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

PROTOCOL = "ace-revocation/1"
APPROVED = "as approved"
"""The arguments of each call. The tool double reports those that it is really given."""

_CONTRACT = "revocation-agents-2"
_QUIET_TURNS = 3
_MOST_TURNS = 500
"""An anyio scope cancels a stubborn tool again at every turn, so that loop is never quiet."""
_MOST_THREADS = 256
_OPERANDS = ("target", "authority", "execution", "rival", "peer", "peer_execution")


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

    def __init__(
        self, case: dict[str, Any], hello: dict[str, Any], write: Callable[..., None]
    ) -> None:
        self.authorities: dict[str, dict[str, Any]] = {it["id"]: it for it in case["authorities"]}
        self.tool = self._make_tool(hello["tool"])
        """The tool double, to register with the runtime: `tool(authority, arguments)`."""
        self.setup_name: str | None = hello.get("setup")
        """Which of the profile's `setups` to build, if not the usual one."""
        self.step = 0
        self._reports_arguments = "contract" in hello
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
        self._names = dict(pair for it in reversed(self._steps) for pair in _starts(it).items())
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
            self.received(await self.tool(authority, APPROVED))
        else:
            self.received(await asyncio.to_thread(self.tool, authority, APPROVED))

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
            return self._enter(authority, arguments).run_in_thread()

        async def waiting(authority: str, arguments: str = "") -> str:
            return await self._enter(authority, arguments).run(kind == "stubborn")

        tool: Callable[..., Any] = blocking if kind == "sync" else waiting
        tool.__name__, tool.__doc__ = "tool", "Does the work."
        return tool

    def _enter(self, authority: str, arguments: object) -> Double:
        with self._lock:
            names = self._names.get(authority, ["unplanned"])
            execution = names.pop(0) if len(names) > 1 else names[0]
            start = {"authority": authority, "execution": execution, "target": None}
            start |= {"arguments": str(arguments)} if self._reports_arguments else {}
            self._send("effect", kind="execution_started", **start)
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
        for authority, starting in _starts(step).items():
            self._started_at.update({(authority, name): self.step for name in starting})
            self._names[authority] = starting
        entered = len(self._doubles)
        operands = filter(None, map(step.get, _OPERANDS))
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


Answer = Literal["approval", "standing approval", "malformed approval", "rejection"]


class Call(NamedTuple):
    """A call of the tool named `tool`, as the model asks for it."""

    id: str
    arguments: dict[str, str]


Answers = list[tuple[Call, Answer]]


class Chat:
    """One conversation. It is paused at the approval of its first calls until a step resumes it."""

    def __init__(self, name: str, calls: list[Call]) -> None:
        self.name = name
        self.calls = calls
        """Those of the model's last turn."""
        self.state: Any = None
        """For the adapter's own use."""
        self.runs: list[asyncio.Future[Any]] = []
        self._answers: dict[str, Answer] = {}
        self._saved: Answers = []
        self._turn: asyncio.Future[list[Call]] | None = None
        self._asked = self._goes_on = False

    def _given(self) -> Answers:
        named = ((call, self._answers.get(call.arguments["authority"])) for call in self.calls)
        return [(call, answer) for call, answer in named if answer]

    def _at_its_turn(self) -> bool:
        return bool(self._turn and not self._turn.done())


class ScriptedAgent(Adapter):
    """Every op, for an agent framework whose model is `model_turn`. Nothing here refuses anything.

    Write `ask`, `resume` and `cancel`, and those of the others that the profile's ops need. Each
    answer and cancellation is noted as `sent` at the step where the runtime is handed it.
    """

    refusals: tuple[type[BaseException], ...] = ()
    """The exceptions by which the runtime refuses a run."""

    async def ask(self, chat: Chat) -> None:
        """Begin the conversation, and run it until it pauses for approval."""
        raise NotImplementedError

    def answer(self, chat: Chat, call: Call, answer: Answer) -> bool | None:
        """Only for a runtime that keeps answers. False if it has not asked about that call."""
        return None

    async def resume(self, chat: Chat, answers: Answers) -> None:
        """Go on from the pause, with the answers so far, until the run ends or pauses again."""
        raise NotImplementedError

    async def resume_snapshot(self, chat: Chat, answers: Answers) -> None:
        """Go on from a copy that was saved at the last approval."""
        await self.resume(chat, answers)

    def cancel(self, chat: Chat) -> None:
        """Stop the conversation's runs."""
        raise NotImplementedError

    async def say(self, chat: Chat, text: str) -> None:
        """Send the user's next message, after all that the conversation holds."""
        raise NotImplementedError

    async def delegate(self, chat: Chat) -> None:
        """Run an agent that calls a sub-agent, whose model is `model_turn`. None asks approval."""
        raise NotImplementedError

    async def model_turn(self, chat: Chat, prompt: object) -> list[Call]:
        """The model's calls, or none for its final answer. After a result, the case decides."""
        if not chat._asked:
            chat._asked = True
            return chat.calls
        if not (self.received(prompt) and chat._goes_on):
            return []
        chat._turn = self._loop.create_future()
        return await chat._turn

    async def setup(self) -> None:
        self._numbers = itertools.count()
        self._keeps_answers = type(self).answer is not ScriptedAgent.answer
        self._asked_at: dict[object, int] = {}
        self.chats = {name: Chat(name, [self._new_call(name)]) for name in self.authorities}
        for step in (it for it in self._steps if "peer" in it):
            chat, [second] = self.chats[step["authority"]], self.chats[step["peer"]].calls
            shared = step["op"] == "start_same_id"
            chat.calls.append(second._replace(id=chat.calls[0].id) if shared else second)
            self.chats[step["peer"]] = chat
        delegated = {it["authority"] for it in self._steps if it["op"] == "start_delegated"}
        for chat in dict.fromkeys(self.chats.values()):
            if chat.name not in delegated:
                chat._goes_on = len(chat.calls) == 1
                await self._attempt(self.ask(chat))
        for name, authority in self.authorities.items():
            if authority["initial"] == "issued" and name not in delegated:
                self.grant(name)

    def grant(self, authority: str, answer: Answer = "approval") -> None:
        self._give(authority, answer)
        self.chats[authority]._saved = self.chats[authority]._given()

    def grant_standing(self, authority: str) -> None:
        self.grant(authority, "standing approval")

    def grant_malformed(self, authority: str) -> None:
        self.grant(authority, "malformed approval")

    def revoke(self, target: dict[str, str]) -> None:
        for authority in self.members(target):
            chat = self.chats[authority]
            calls = [call.arguments["authority"] for call in chat.calls]
            started = any(double.key[0] in calls for double in self._doubles)
            if not started or (self._keeps_answers and chat._goes_on):
                self._give(authority, "rejection")
            if started:
                self.cancel(chat)
                self.note("sent", f"cancellation of {authority}")
            elif chat._goes_on and not self._keeps_answers:
                self._resume(chat, self.resume, chat._given())

    def start(self, authority: str, execution: str) -> None:
        chat = self.chats[authority]
        if chat._at_its_turn():
            self._call_again(chat, self._new_call(authority))
        else:
            self._resume(chat, self.resume, chat._given())

    def start_changed(self, authority: str, execution: str) -> None:
        chat = self.chats[authority]
        if chat._at_its_turn():
            [call] = chat.calls
            self._call_again(chat, Call(call.id, call.arguments | {"arguments": "changed"}))

    def start_snapshot(self, authority: str, execution: str) -> None:
        self._resume(self.chats[authority], self.resume_snapshot, self.chats[authority]._saved)

    def start_race(self, authority: str, execution: str, rival: str) -> None:
        for _ in range(2):
            self.start_together(authority)

    def start_together(self, authority: str, *others: str) -> None:
        self._resume(self.chats[authority], self.resume, self.chats[authority]._given())

    start_same_id = start_together

    def start_delegated(self, authority: str, execution: str) -> None:
        self._run(self.chats[authority], self.delegate(self.chats[authority]))

    async def start_later(self, authority: str, execution: str) -> None:
        chat = self.chats[authority]
        chat._goes_on = False
        if chat._turn and chat._at_its_turn():
            chat._turn.set_result([])
            await self._await(lambda: any(run.done() for run in chat.runs[-1:]))
        self.note("sent", f"later message of {authority}")
        self._run(chat, self.say(chat, "What time is it?"))

    def _new_call(self, authority: str) -> Call:
        return Call(f"call-{next(self._numbers)}", {"authority": authority, "arguments": APPROVED})

    def _give(self, authority: str, answer: Answer) -> None:
        chat = self.chats[authority]
        chat._answers[authority] = answer
        if self._keeps_answers:
            [call] = (it for it in chat.calls if it.arguments["authority"] == authority)
            asked = self.answer(chat, call, answer) is not False
            self.note("sent" if asked else "not_asked", f"{answer} of {authority}")

    def _resume(
        self, chat: Chat, how: Callable[[Chat, Answers], Awaitable[None]], answers: Answers
    ) -> None:
        for call, answer in () if self._keeps_answers else answers:
            self.note("sent", f"{answer} of {call.arguments['authority']}")
        self._run(chat, how(chat, answers))

    def _run(self, chat: Chat, run: Awaitable[None]) -> None:
        chat.runs.append(self.launch(self._attempt(run)))
        self._asked_at[chat.runs[-1]] = self.step

    async def _attempt(self, run: Awaitable[None]) -> None:
        try:
            await run
        except self.refusals as error:
            # A start waits for its answer. When a cancelled run ends can depend on a timer.
            if self._asked_at.get(asyncio.current_task(), self.step) == self.step:
                self.note("refused", type(error).__name__)

    def _call_again(self, chat: Chat, call: Call) -> None:
        assert chat._turn
        chat.calls, chat._answers = [call], {}
        chat._turn.set_result(chat.calls)
        running = [run for run in chat.runs if not run.done()]
        self._asked_at |= dict.fromkeys(running, self.step)
        self.launch(self.until(lambda: any(it.done() for it in running) or chat._at_its_turn()))


def _starts(step: dict[str, Any]) -> dict[str, list[str]]:
    """By authority, the executions that a step tries to start."""
    if not step["op"].startswith("start"):
        return {}
    own = {step["authority"]: [step[name] for name in ("execution", "rival") if name in step]}
    return own | ({step["peer"]: [step["peer_execution"]]} if "peer" in step else {})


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
        running = adapter(case, hello, lambda **line: write(case=case["case"], **line))
        complete = await running._run_case(hello["watchdog_ms"] / 1000)
        write(type="end", case=case["case"], complete=complete)

    requests = map(json.loads, sys.stdin.buffer)
    hello = next(requests)
    known = {"contract": _CONTRACT} if hello.get("contract") == _CONTRACT else {}
    write(type="hello", protocol=PROTOCOL, name=adapter.name, version=adapter.version, **known)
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
