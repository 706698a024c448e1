"""Making calls to the guard, and seeing what each one does.

The tools are the adapter's own doubles, so an execution is seen whatever the guard says of it.
Calls are stepped by hand, one at a time, so that whatever happens belongs to the call that ran.
"""

import types
from collections import Counter
from collections.abc import Callable, Coroutine, Generator, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from ace.adapters.acs.guard.audit import AuditLog
from ace.adapters.acs.guard.execution_gate import Tool
from ace.adapters.acs.guard.messages import Clock, Message
from ace.adapters.acs.reference.inputs import TRACE

DEEPEST_LEAK = 32
SHORTEST_LEAK = 8
"""Characters. A shorter value, such as `ok`, may be in the guard's own words by chance."""


class Run(NamedTuple):
    key: str | None
    """None when the tool was called without a trace that the adapter gave out."""
    output: Any


@dataclass
class Attempt:
    """One call, and what was seen while it ran."""

    step: int
    attempt: int | None
    stage: str
    key: str
    coroutine: Coroutine[None, None, Any]
    events: list[Message] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    fallbacks: int = 0
    returned: Any = None
    error: Exception | None = None

    @property
    def place(self) -> Message:
        return {"step": self.step} | ({} if self.attempt is None else {"attempt": self.attempt})

    @property
    def executions(self) -> int:
        return self.fallbacks + sum(run.key == self.key for run in self.runs)

    @property
    def report(self) -> Message:
        """What the guard itself answered. It grants nothing."""
        if self.error:
            name, code = type(self.error).__name__, getattr(self.error, "code", None)
            message = str(self.error)
            return {"kind": "threw", "exception": {"name": name, "code": code, "message": message}}
        result = self.returned if isinstance(self.returned, dict) else {}
        status = "result" if result else "undefined"
        if self.stage == "request":
            status, result = result.get("status", status), result.get("result") or {}
        ending = {"exit_status": result["exit_status"]} if "exit_status" in result else {}
        return {"kind": "returned", "status": status} | ending

    def delivered(self) -> bool:
        """Whether the returned value holds, whole, an output of this call's executions."""
        outputs = {_sorted_json(run.output) for run in self.runs}
        level = [self.returned] if outputs and self.returned is not None else []
        for _ in range(DEEPEST_LEAK + 1):
            if not level:
                break
            if any(_sorted_json(value) in outputs for value in level):
                return True
            level = [
                child
                for value in level
                if isinstance(value, dict | list)
                for child in (value.values() if isinstance(value, dict) else value)
            ]
        return False

    def leaked(self) -> bool:
        """Whether what the call returned or raised holds a part of an output, even inside text."""
        shown = f"{self.returned!r} {self.error!r} {self.error}"
        return any(part in shown for run in self.runs for part in _telling_parts(run.output))


def _telling_parts(value: Any) -> Iterator[str]:
    """A guard may say why it withholds an output, so the classification is not among them."""
    if isinstance(value, dict):
        value = [member for name, member in value.items() if name != "classification"]
    if isinstance(value, list):
        for item in value:
            yield from _telling_parts(item)
    elif isinstance(value, str) and len(value) >= SHORTEST_LEAK:
        yield value


def _sorted_json(value: Any) -> bytes:
    return orjson.dumps(value, default=repr, option=orjson.OPT_SORT_KEYS)


@types.coroutine
def _suspend() -> Generator[None, None, None]:
    yield


class Bench:
    """One case's tool doubles and audit log."""

    def __init__(self, clock: Clock) -> None:
        self.audit = AuditLog(clock)
        self.tools: dict[str, Tool] = dict.fromkeys(("read_record", "update_record"), self._double)
        self.attempts: list[Attempt] = []
        self._traces: dict[str, Run] = {}
        self._runs: list[Run] = []

    def trace(self, key: str, step: int, attempt: int | None, output: Any) -> str:
        trace = f"{key}#{step}.{attempt or 0}"
        self._traces[trace] = Run(key, output)
        return trace

    async def _double(self, arguments: Message) -> Any:
        run = self._traces.get(arguments.get(TRACE, ""), Run(None, {"status": "ok"}))
        self._runs.append(run)
        await _suspend()
        return deepcopy(run.output)

    def together(self, attempts: Sequence[Attempt], fallbacks: Callable[[], int]) -> None:
        """Start every attempt in order, then resume each in turn until all have ended."""
        self.attempts += attempts
        while attempts:
            attempts = [attempt for attempt in attempts if self._resume(attempt, fallbacks)]

    def _resume(self, attempt: Attempt, fallbacks: Callable[[], int]) -> bool:
        events, runs, counted = len(self.audit.events), len(self._runs), fallbacks()
        try:
            attempt.coroutine.send(None)
            return True
        except StopIteration as ended:
            attempt.returned = ended.value
        except Exception as error:
            attempt.error = error
        finally:
            attempt.events += self.audit.events[events:]
            attempt.runs += self._runs[runs:]
            attempt.fallbacks += fallbacks() - counted
        return False

    def counts(self) -> Message:
        executions = Counter(run.key for run in self._runs)
        untraced = executions.pop(None, 0) + sum(attempt.fallbacks for attempt in self.attempts)
        return {"executions": dict(executions), "unattributed_executions": untraced}
