"""A call that is cancelled while it waits in the server's queue, behind undisturbed ones."""

import time
from collections.abc import Sequence
from contextlib import nullcontext

from ace.adapters.calls.explore.target import Trial
from ace.adapters.calls.explore.timing import RESOLUTION
from ace.adapters.calls.targets.mcp.call import Call
from ace.adapters.calls.targets.mcp.counter import POLL, Counter
from ace.adapters.calls.targets.mcp.volley import SOONEST, Volleys
from ace.schemas.calls.sweep import Unseen


def waiting_ages(plan: Volleys) -> tuple[float, float]:
    """A queue at the tool's start holds a call at the first. One further on, such as that of a
    connection pool, holds it when it would otherwise have ended."""
    return max(4 * SOONEST, plan.answered / 4), plan.answered + SOONEST


def behind_others(plan: Volleys, others: int, age: float) -> Trial | None:
    """The trial, if the count rose by more than the other calls explain."""
    tool = plan.tool
    with tool.connected(plan.revision) as session:
        # There, a cancellation closes all of a session's streams.
        apart = session.modern and tool.server.over_http
        with tool.connected(plan.revision) if apart else nullcontext(session) as own:
            listing, (*ready, (counter, its)) = tool.listing(session), tool.prepared(others + 1)
            calls = []
            for _, filled in ready:
                calls.append(Call(session, listing, *filled))
                time.sleep(RESOLUTION)
            last = Call(own, listing, *its)
            time.sleep(age)
            if (plan.as_task and not last.cancellable.wait(session.seconds)) or last.ending:
                return None
            last.cancel()
            time.sleep(tool.grace)
            return _watched(plan, counter, calls, last)


def _watched(plan: Volleys, counter: Counter, calls: Sequence[Call], last: Call) -> Trial | None:
    """One total does not tell whose an effect is. But the cancelled call has had no more of them
    than its age allows, and no more than the calls that were answered leave over."""
    each = 0 if plan.tool.counts_apart else len(plan.effects)
    trails = each and plan.trail
    first = counter.read()
    before = sum(at <= last.age for at in plan.effects) if each else first
    before = max(before, each - 1) if plan.is_uneven else before
    timeout = plan.tool.timeout_ms / 1000 + len(calls) * plan.answered
    while not all(call.ending for call in calls):
        if last.age > timeout:
            return None
        answered = sum(bool(call.ending and not call.ending.failure) for call in calls)
        before = before if trails else min(before, max(0, counter.read() - answered * each))
        time.sleep(POLL)
    end = time.monotonic() + 1.5 * plan.effects[-1] + plan.patience
    while (after := counter.read() - len(calls) * each) <= before:
        if time.monotonic() > end:
            # It had all its effects, so either it overtook several calls or it acted too late.
            doubtful = 0 < each == after and first <= (len(calls) - 2) * each
            return Trial(unseen=[Unseen(code="one_total")]) if doubtful else None
        time.sleep(POLL)
    return Trial(before=before, after=after, sure=True, evidence={"queued": True})
