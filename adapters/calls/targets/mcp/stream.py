"""Cancelling a tool whose calls differ, such as one that sometimes retries.

No moment can be aimed at there. So calls are begun in a steady stream, and all that are still
unanswered at a random moment are cancelled. A slow path then gets its share of the cancellations.
"""

import random
import time
from concurrent.futures import wait
from enum import IntEnum
from math import inf
from statistics import fmean

from ace.adapters.calls.explore.target import Trial
from ace.adapters.calls.targets.mcp.call import Call
from ace.adapters.calls.targets.mcp.counter import POLL, Counter
from ace.adapters.calls.targets.mcp.session import Session
from ace.adapters.calls.targets.mcp.volley import (
    IN_A_ROW,
    SOONEST,
    STALL_MS,
    Volleys,
    unless_server_fails,
)
from ace.schemas.calls.sweep import Unseen

SAMPLE, SAMPLE_SECONDS = 58, 10
"""So many undisturbed calls are timed, unless that takes longer."""
MOST_AT_ONCE = 16
SECONDS = 15
"""For the streams of one fault. Each late effect gives them as long again, to repeat it."""
FEWEST = 4

_Calls = dict[Call, Counter]


class _Effect(IntEnum):
    """What followed a cut, by its weight as evidence."""

    NONE = 0
    SOON = 1
    """So soon that a stalled machine could explain it."""
    LATE = 2


class Streams:
    def __init__(self, plan: Volleys) -> None:
        """Making one times more undisturbed calls, if the volleys' own were too few."""
        self._plan, self._size = plan, min(plan.size, MOST_AT_ONCE)
        if (lacking := SAMPLE - len(plan.took)) > 0:
            with unless_server_fails(), plan.tool.connected(plan.revision) as session:
                calls = self._flow(session, SAMPLE_SECONDS, lacking)
                _await_answers(calls, session.seconds)
                plan.took += [it.ending.at for it in calls if it.ending and not it.ending.failure]

    def tried(self, *, cancels: bool) -> Trial | None:
        """None if no cancelled call had a late effect."""
        began, seen = time.monotonic(), list[_Effect]()
        while len(seen) < FEWEST or time.monotonic() - began < SECONDS * (1 + sum(seen)):
            seen.append(self._cut(cancels))
            if sum(seen) >= IN_A_ROW:
                counts_apart = self._plan.tool.counts_apart
                if counts_apart or not any(self._cut(None) for _ in range(IN_A_ROW)):
                    return Trial(before=0, after=1, sure=True, evidence={"uneven": True})
                return Trial(unseen=[Unseen(code="one_total")])
        return Trial(unseen=[Unseen(code="not_repeated")]) if _Effect.LATE in seen else None

    def _flow(self, session: Session, seconds: float, most: float = inf) -> _Calls:
        tool, calls, counter = self._plan.tool, _Calls(), None
        listing, pace = tool.listing(session), fmean(self._plan.took) / self._size
        end, due = time.monotonic() + seconds, 0.0
        while (now := time.monotonic()) < end and len(calls) < most:
            if now >= due and sum(not call.ending for call in calls) < self._size:
                [(counter, filled)] = tool.prepared(1, counter)
                calls[Call(session, listing, *filled)], due = counter, now + pace
            time.sleep(0.001)
        return calls

    def _cut(self, cancels: bool | None) -> _Effect:
        """One stream. With None, its last calls are left to end."""
        plan, tool = self._plan, self._plan.tool
        longest = max(plan.took)
        with tool.connected(plan.revision) as session:
            calls = self._flow(session, longest * random.uniform(0.8, 1.2))
            time.sleep(random.uniform(4 * SOONEST, max(5 * SOONEST, min(plan.took))))
            if cancels is None:
                _await_answers(calls, session.seconds)
            for call in calls if plan.as_task else ():
                call.cancellable.wait(session.seconds)
            running = [call for call in calls if not call.ending]
            if not running and cancels is not None:
                return _Effect.NONE
            for call in running:
                call.cancel() if cancels else call.disconnect()
            if cancels:  # An answer to a later request shows that the cancellations have arrived.
                wait([session.ping()], tool.grace)
            tool.sleep_grace()
            return self._watched(calls, running, 1.2 * longest + plan.trail)

    def _watched(self, calls: _Calls, cancelled: list[Call], seconds: float) -> _Effect:
        plan = self._plan
        counters = {calls[it] for it in (cancelled if plan.tool.counts_apart else calls)}
        allowed = {counter: counter.read() for counter in counters}
        began = time.monotonic()
        # What follows a call's answer is its due, also if that answer crossed the cancellation.
        for counter in counters:
            own = [call for call, its in calls.items() if its is counter]
            answered = [it for it in own if it.ending and not it.ending.failure]
            whole = sum(plan.trail > 0 or it not in cancelled for it in answered)
            early = sum(at <= plan.answered for at in plan.effects) if plan.trail > 0 else 0
            due = whole * len(plan.effects) + (len(own) - whole) * early
            most = allowed[counter] + plan.owed(own) if plan.trail else due
            allowed[counter] = max(allowed[counter], min(due, most))
        for moment, effect in ((STALL_MS / 1000, _Effect.SOON), (seconds, _Effect.LATE)):
            time.sleep(max(0, began + moment - time.monotonic()))
            if any(counter.read() > most for counter, most in allowed.items()):
                return effect
        return _Effect.NONE


def _await_answers(calls: _Calls, seconds: float) -> None:
    end = time.monotonic() + seconds
    while not all(call.ending for call in calls) and time.monotonic() < end:
        time.sleep(POLL)
