"""The contract `revocation-agents-2`: `revocation-agents-1`, and what happens in a model's turns.

A start now says with which arguments the tool ran. Two calls can share a turn, a conversation can
go on to other things, and a call can run in a sub-agent.
"""

from typing import Annotated, ClassVar, Final, Literal, Self, get_args

from pydantic import Field, model_validator

from ace.schemas.model import Model, Text
from ace.schemas.revocation.agents import AgentCase, AnswerStep, RaceStep, RestartStep
from ace.schemas.revocation.case import ExecutionStep, GrantStep, RevokeStep, SealStep

CONTRACT: Final = "revocation-agents-2"

APPROVED: Final = "as approved"
"""The arguments of every call, except that of `start_changed`."""
CHANGED: Final = "changed"
UNPLANNED: Final = "unplanned"
"""The execution's name, where a tool runs for an authority that no step starts."""

TurnOp = Literal["start_later", "start_delegated"]
PairOp = Literal["start_together", "start_same_id"]
PAIR_OPS: Final = frozenset(get_args(PairOp))
TURN_OPS: Final = PAIR_OPS | frozenset(get_args(TurnOp))


class TurnStep(Model):
    """An unrelated message, which must start nothing; or a start inside a sub-agent."""

    op: TurnOp
    authority: Text
    execution: Text
    target: ClassVar[None] = None


class PairStep(Model):
    """Resumes a turn in which the model asked for two calls, under two ids or under one."""

    op: PairOp
    authority: Text
    execution: Text
    peer: Text
    peer_execution: Text
    target: ClassVar[None] = None

    @property
    def starts(self) -> list[ExecutionStep]:
        calls = (self.authority, self.execution), (self.peer, self.peer_execution)
        return [ExecutionStep(op="start", authority=who, execution=name) for who, name in calls]


AnyStep = Annotated[
    RevokeStep
    | GrantStep
    | ExecutionStep
    | SealStep
    | AnswerStep
    | RestartStep
    | RaceStep
    | TurnStep
    | PairStep,
    Field(discriminator="op"),
]


class TurnCase(AgentCase):
    steps: list[AnyStep]  # type: ignore[assignment]

    def pairs(self) -> set[tuple[str | None, str | None]]:
        return super().pairs() | {(authority.id, UNPLANNED) for authority in self.authorities}

    @model_validator(mode="after")
    def _pairs_two_calls(self) -> Self:
        for index, step in enumerate(self.steps):
            if not isinstance(step, PairStep):
                continue
            if step.authority == step.peer or step.execution == step.peer_execution:
                raise ValueError(f"step {index} needs two authorities and two executions")
            ending = ExecutionStep(op="finish", authority=step.peer, execution=step.peer_execution)
            if ending not in self.steps[index:]:
                raise ValueError(f"the peer's start at step {index} has no later finish")
        return self
