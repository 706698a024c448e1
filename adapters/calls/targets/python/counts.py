"""Counting one run's effects: while it is held, and in passing, so that an undone one shows."""

import numbers
import time
from contextlib import suppress
from typing import Any

from ace.adapters.calls.targets.python.application import Failed
from ace.adapters.calls.targets.python.calls import Calls
from ace.adapters.calls.targets.python.gate import POLL, Call
from ace.adapters.calls.targets.python.places import Stack
from ace.schemas.errors import AceError

LOOKING = 0.05
"""Effects are counted at every point until that has taken this long, and then by the clock."""
MOST_EFFECTS = 100_000


class Counts:
    def __init__(self, calls: Calls) -> None:
        self.app, self.gate, self.calls = calls.app, calls.gate, calls
        self.effects: list[float] = []
        """When each was first counted. The count never falls here."""
        self.causes: list[Stack] = []
        self._looks, self._looked = 0, 0.0
        self.start = self.last = self._read()[0]
        """As `effects` gave them."""
        calls.glance(lambda call: None)  # It shows which connections a count uses.

    def count(self) -> bool:
        """While the application is held. Returns whether it had to go on for that."""
        self.last, waited = self._read()
        self._note(self.last)
        return waited

    def of(self, earlier: object) -> int | None:
        """What an earlier instance counts now, if it still can."""
        call = self.calls.ask("effects", home="effects" in self.app.bound, of=earlier)
        call.instance = None
        return None if call.pending or call.error else _whole(call.value)

    def look(self) -> None:
        """At a visit. A slow count would distort the times of a control."""
        cost = self.app.seconds.get("effects", 0)
        self._looks += 1
        if self.gate.explains:
            self._glance(0)
        elif self.gate.stop or cost < POLL / 3:
            self._glance(0 if self._looks * max(cost, 2e-4) < LOOKING else max(POLL / 3, 2 * cost))

    def poll(self) -> None:
        if self.gate.explains:  # It could be under way at a visit, which would then not count.
            return
        self._glance(max(POLL, self.app.seconds.get("effects", 0)), at_visit=False)

    def _glance(self, pause: float, *, at_visit: bool = True) -> None:
        def counted(call: Call) -> None:
            if not call.error and (count := _whole(call.value)) is not None:
                self._note(count)

        if self.gate.holdable() and time.monotonic() >= self._looked + pause:
            self.calls.glance(counted, at_visit=at_visit)
            self._looked = time.monotonic()

    def _note(self, count: int) -> None:
        with self.gate.changed:
            more = min(count - self.start, MOST_EFFECTS) - len(self.effects)
            self.effects += [time.monotonic() - self.gate.began] * more
            self.causes += [self.gate.last_spots] * more

    def _read(self) -> tuple[int, bool]:
        app, free = self.app, self.gate.home_is_free
        bound = "effects" in app.bound
        call = None if bound and free() else self.calls.ask("effects", careful=bound)
        waited = bool(call and call.waited)
        if not call or (call.error and (bound or free())):
            call = self.calls.ask("effects", home=True)
            if not call.error:
                app.bound.add("effects")
        if call.pending:
            raise Failed("effects", "did not return")
        if call.error:
            raise app.raised("effects", call.error)
        if (count := _whole(call.value)) is None:
            plain = isinstance(call.value, int | float | None)
            what = repr(call.value) if plain else f"a {type(call.value).__name__}"
            problem = f"{app.name}: effects() returned {what}, which is not a whole number"
            raise AceError(problem, "return how many side effects have happened, such as len(rows)")
        return count, waited or call.waited


def _whole(count: Any) -> int | None:
    with suppress(TypeError, ValueError, OverflowError):
        number = isinstance(count, numbers.Number) and not isinstance(count, bool)
        if number and int(count) == count and abs(count) < 2**52:
            return int(count)
    return None
