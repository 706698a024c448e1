"""Cancelled calls that are counted again later, for a retry or a lease that outlasts their watch.

That needs a count for each call. On standard input and output it also needs the server's process,
so a few connections stay open.
"""

import time
from contextlib import ExitStack

from ace.adapters.calls.explore.target import Attempt, Trial
from ace.adapters.calls.targets.mcp.counter import Counter

MOST_CONNECTIONS = 4
SECONDS = 4
"""The last count comes at least so long after the first volley's watch has ended."""


class Lingering:
    def __init__(self) -> None:
        self._counted: dict[Counter, tuple[Attempt, int]] = {}
        self._connections: list[ExitStack] = []
        self.due = 0.0

    def keep(self, calls: dict[Counter, Attempt], connection: ExitStack) -> None:
        """Those calls were not answered, and have passed their watch."""
        self._counted |= {counter: (it, counter.effects) for counter, it in calls.items()}
        if len(calls) > 1:
            self.due = self.due or time.monotonic() + SECONDS
        if calls and len(self._connections) < MOST_CONNECTIONS:
            self._connections.append(connection.pop_all())

    def late(self) -> dict[Attempt, Trial]:
        """The trial of a call that has had an effect since."""
        for counter, (attempt, before) in self._counted.items():
            if (after := counter.read()) > before:
                evidence = {"long_after": True}
                return {attempt: Trial(before=before, after=after, sure=True, evidence=evidence)}
        return {}

    def close(self) -> None:
        self._counted.clear()
        while self._connections:
            self._connections.pop().close()
