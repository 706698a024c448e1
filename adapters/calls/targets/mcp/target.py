"""Cancels calls to one tool, by time, and counts their side effects. It judges nothing.

ace cannot see into the server, so the whole call is one blind wait, the point `late`. The points
`early` and `midway` are two fixed moments within it, which show a plain failure at once.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import ceil

from ace.adapters.calls.explore.explorer import LONG_WATCH
from ace.adapters.calls.explore.target import Attempt, Control, Point, Trial
from ace.adapters.calls.targets.mcp.counter import CountFailed
from ace.adapters.calls.targets.mcp.lingering import Lingering
from ace.adapters.calls.targets.mcp.search import Search
from ace.adapters.calls.targets.mcp.session import LEGACY, MODERN, newest_revision
from ace.adapters.calls.targets.mcp.single import Single, failed
from ace.adapters.calls.targets.mcp.tool import ID, Tool
from ace.adapters.calls.targets.mcp.undisturbed import SHORTEST_WINDOW, undisturbed
from ace.adapters.calls.targets.mcp.volley import (
    MOST_SIZE,
    SOONEST,
    STALL_MS,
    Volleys,
)
from ace.schemas.calls.sweep import FAULTS, Subject, Unseen
from ace.schemas.canonical import JsonObject, canonical, sha256
from ace.schemas.errors import AceError

MOMENTS = {"early": 0.2, "midway": 0.5}
"""As parts of the time in which a cancellation and its grace period come before the effect."""


class ToolTarget:
    """Making one calls the tool once, which tells how it can be cancelled, and warms it up."""

    expected_effects = None
    width = 1

    def __init__(self, tool: Tool, revision: str | None = None) -> None:
        self._tool, self._grace = tool, tool.grace
        digest = sha256(canonical(tool.filled()[0]))
        self._revision = revision or newest_revision(tool.server, tool.timeout_ms / 1000)
        first = undisturbed(tool, self._revision, LONG_WATCH, (), LONG_WATCH)
        if first.failure and not first.effects and not revision and self._revision == MODERN:
            # A tool that sends requests of its own, such as an elicitation, needs an earlier one.
            self._revision = LEGACY
            with suppress(AceError):
                older = undisturbed(tool, self._revision, LONG_WATCH, (), LONG_WATCH)
                first = first if older.failure else older
        if first.failure:
            raise first.failure
        self._attempted, self._lingering = False, Lingering()
        may_overtake = tool.server.over_http and first.revision != MODERN
        self._single = Single(
            tool, self._revision, first, LONG_WATCH, self._lingering, may_overtake
        )
        self._search = Search(self._single, first)
        # A task is meant to outlive its connection. Over HTTP, a disconnection either is the
        # cancellation or must not be taken for one.
        over_http = tool.server.over_http
        names = ["cancel"] if first.as_task or over_http else ["cancel", "disconnect"]
        self.faults = [FAULTS[name] for name in names]
        details: JsonObject = {
            "transport": "http" if over_http else "stdio",
            "revision": first.revision,
            "task": first.as_task,
            "grace_ms": tool.grace_ms,
            "stall_ms": STALL_MS,
            "arguments_sha256": digest,
        }
        self.subject = Subject(
            name=f"the tool {tool.name}",
            effect="a side effect",
            timeout_ms=tool.timeout_ms,
            details=details,
        )

    def close(self) -> None:
        self._lingering.close()

    def control(self, watch: float) -> Control:
        control = self._control(watch)
        time.sleep(max(0, self._lingering.due - time.monotonic()))
        return replace(control, revised=list(self._lingering.late().items()))

    def _control(self, watch: float) -> Control:
        usual = self._single.usual
        if not usual.effects:
            return Control()
        try:
            seen = undisturbed(self._tool, self._revision, watch, usual.effects, LONG_WATCH)
        except CountFailed:
            raise
        except AceError as error:
            return Control(error=failed(error))
        refused = seen.failure and ID in self._tool.arguments
        if len(seen.effects) < len(usual.effects) and not refused:
            counts: JsonObject = {"control": len(usual.effects), "closing": len(seen.effects)}
            unseen = [Unseen(code="state_outlives", values=counts)]
            return Control(effects=(seen if self._attempted else usual).effects, unseen=unseen)
        if seen.failure:
            return Control(effects=seen.effects, error=failed(seen.failure))
        self._single.usual = seen
        # A first count that came late, on a busy machine, does not show that the tool is quick.
        prompt = seen.effects[-1] < self._grace + 2 * SHORTEST_WINDOW
        doubts = {
            "still_going": not seen.settled,
            "too_quick": seen.too_quick and (prompt or usual.too_quick),
            "answers_first": seen.answered < SHORTEST_WINDOW + SOONEST,
        }
        if unseen := [Unseen(code=code) for code, holds in doubts.items() if holds][:1]:
            return Control(effects=seen.effects, unseen=unseen)
        points = [Point(name, part * self._single.window) for name, part in MOMENTS.items()]
        if not self._single.volleys or len(self._single.volleys.effects) != len(seen.effects):
            self._single.volleys = Volleys(
                self._tool,
                self._revision,
                seen.effects,
                seen.answered,
                seen.trail,
                seen.as_task,
                LONG_WATCH,
                self._lingering,
            )
        lasts = min(seen.effects[-1], seen.answered)
        points.append(Point("late", 0, lasts, offsets=self._single.volleys.offsets(lasts)))
        # Rounded up, so that a sweep's digest can repeat.
        takes_ms = 100 * ceil(10 * min(seen.count_takes, usual.count_takes))
        slow = min(seen.count_takes, usual.count_takes) > 0.025
        limits = [Unseen(code="slow_count", values={"takes_ms": takes_ms})] if slow else []
        limits.append(Unseen(code="load", values={"calls": MOST_SIZE}))
        limits.append(Unseen(code="put_off" if self._tool.counts_apart else "one_watch"))
        limits += [Unseen(code="first_moments")] * self._single.may_overtake
        limits += [Unseen(code="warmed_up")] * self._tool.server.over_http
        # The first call was watched for long. One with more effects has to be as well.
        watched = len(seen.effects) == len(usual.effects)
        return Control(points, seen.effects, blind=True, limits=limits, watched=watched)

    def attempt(self, attempts: Sequence[Attempt]) -> Iterator[tuple[Attempt, Trial]]:
        self._attempted = True
        return self._search.attempt(attempts)
