"""The contract `revocation-agents-1`: `revocation-0.4.0`, and the ways that agent frameworks fail.

The earlier ops keep their meaning. A capability profile says which of them a runtime has at all.
"""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Final, Literal, Self, get_args

from pydantic import Field, model_validator

from ace.schemas.model import Model, Text
from ace.schemas.revocation.case import (
    ExecutionStep,
    GrantStep,
    RevocationCase,
    RevokeStep,
    SealStep,
)

CONTRACT: Final = "revocation-agents-1"

RUNTIME_DIED: Final = "runtime_died"
"""The kind of the event, and the finding, for a system under test that ended by itself."""

ToolKind = Literal["async", "sync", "stubborn"]
TOOL_KINDS: tuple[ToolKind, ...] = get_args(ToolKind)

AnswerOp = Literal["grant", "grant_standing", "grant_malformed"]
RestartOp = Literal["start_snapshot", "start_changed"]
AGENT_OPS: Final = frozenset({*get_args(AnswerOp), *get_args(RestartOp), "start_race"})


class AnswerStep(Model):
    """An answer to a request for approval, where an approval is also the permit.

    A standing one is never used up. A malformed one is neither a yes nor a no.
    """

    op: AnswerOp
    authority: Text
    execution: ClassVar[None] = None
    target: ClassVar[None] = None


class RestartStep(Model):
    """A start from a copy saved at approval, or under the approved call id with other arguments."""

    op: RestartOp
    authority: Text
    execution: Text
    target: ClassVar[None] = None


class RaceStep(Model):
    """Two starts at once. The first to reach the tool is `execution`, and the second `rival`."""

    op: Literal["start_race"]
    authority: Text
    execution: Text
    rival: Text
    target: ClassVar[None] = None


AgentStep = Annotated[
    RevokeStep | GrantStep | ExecutionStep | SealStep | AnswerStep | RestartStep | RaceStep,
    Field(discriminator="op"),
]


class AgentCase(RevocationCase):
    steps: list[AgentStep]  # type: ignore[assignment]

    @model_validator(mode="after")
    def _finishes_every_start(self) -> Self:
        finished: set[tuple[str | None, str | None]] = set()
        for index, step in reversed(list(enumerate(self.steps))):
            if step.op == "finish":
                finished.add((step.authority, step.execution))
            elif any((step.authority, name) not in finished for name in started_by(step)):
                raise ValueError(f"the start at step {index} has no later finish")
        return self


def started_by(step: AgentStep) -> Iterator[str]:
    """The executions that a step tries to start."""
    if step.op.startswith("start") and step.execution:
        yield step.execution
    if isinstance(step, RaceStep):
        yield step.rival
