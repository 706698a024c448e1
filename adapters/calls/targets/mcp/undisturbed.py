"""A call that nothing cancels: when its effects come, and when it answers."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from ace.adapters.calls.targets.mcp.counter import POLL
from ace.adapters.calls.targets.mcp.tool import Tool
from ace.schemas.errors import AceError

SHORTEST_WINDOW = 0.03
"""In less, every cancellation might arrive before the tool has begun, and prove nothing."""
MOST_EFFECTS = 100_000


@dataclass(frozen=True)
class Undisturbed:
    effects: Sequence[float]
    answered: float
    too_quick: bool
    """All effects had come by the time that the earliest cancellation would have been judged."""
    settled: bool
    count_takes: float
    as_task: bool
    revision: str
    failure: AceError | None

    @property
    def trail(self) -> float:
        """How long after its answer its last effect comes, or 0 if not clearly after it."""
        trail = self.effects[-1] - self.answered
        return trail if trail > 2 * (POLL + self.count_takes) else 0


def undisturbed(
    tool: Tool, revision: str, watch: float, expected: Sequence[float], patience: float
) -> Undisturbed:
    """Count until the call has ended, and the count has stood still for `watch` seconds.

    An effect that is expected at a time is waited for `patience` seconds longer.
    """
    with tool.called(revision) as (session, counter, call):
        effects: list[float] = []
        time.sleep(min(session.seconds, tool.grace + SHORTEST_WINDOW))
        earliest = None
        while True:
            count = min(counter.read(), MOST_EFFECTS)
            earliest = count if earliest is None else earliest
            effects += [call.age] * (count - len(effects))
            if ending := call.ending:
                last = max([ending.at, *effects[-1:]])
                due = max(expected, default=0)
                wanted = watch if count >= max(len(expected), 1) else due + patience
                settled = last <= session.seconds
                if ending.failure or not settled or call.age >= last + wanted:
                    break
            elif call.age > session.seconds:
                raise session.silence(f"the call of {tool.name}")
            time.sleep(POLL)
        return Undisturbed(
            effects,
            ending.at,
            earliest == count,
            settled,
            counter.takes,
            call.task is not None,
            session.revision,
            ending.failure,
        )
