"""Holding a task of an event loop that an older thread runs, while that loop serves ace's call.

Otherwise a revocation through that loop would race with the task, and lose to a short window.
"""

import asyncio
from collections.abc import Callable
from contextvars import Context
from typing import Any, Protocol

from ace.adapters.calls.targets.python.gate import POLL


class Parker(Protocol):
    @property
    def parks(self) -> bool: ...


def park_current_task(gate: Parker) -> "asyncio.Task[object] | None":
    """It ends this step. Its next one waits for as long as the gate parks."""
    task = asyncio.current_task()
    if gate.parks and task and hasattr(loop := task.get_loop(), "__dict__"):
        parking = vars(loop).get("call_soon")
        if not isinstance(parking, _Parking):
            parking = vars(loop)["call_soon"] = _Parking(loop, parking)
        parking.gates[task] = gate
        return task
    return None


class _Parking:
    """Stands in for the loop's `call_soon`, through which each step of a task is scheduled."""

    def __init__(self, loop: asyncio.AbstractEventLoop, patch: object) -> None:
        self.gates: dict[object, Parker] = {}
        self._loop, self._call_soon, self._patch = loop, loop.call_soon, patch

    def __call__(
        self, step: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        self.gates = {task: gate for task, gate in self.gates.items() if gate.parks}
        task = getattr(step, "__self__", None)
        if any(it is task for it in self.gates):
            return self._loop.call_later(POLL, lambda: self(step, *args, context=context))
        if not self.gates and vars(self._loop).get("call_soon") is self:
            del vars(self._loop)["call_soon"]
            if self._patch:
                vars(self._loop)["call_soon"] = self._patch
        return self._call_soon(step, *args, context=context)
