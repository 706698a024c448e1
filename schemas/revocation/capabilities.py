"""A capability profile: what a runtime has a mechanism for, and how much of it can be seen.

It binds no commit and no corpus, so one profile serves every version of a runtime.
"""

from typing import Final, Literal, Self, get_args

from pydantic import Field, model_validator

from ace.schemas.model import Model, Text
from ace.schemas.revocation.agents import CONTRACT, AnswerOp, RestartOp, ToolKind

OpName = Literal[
    "revoke",
    "approve",
    "issue",
    "start",
    "commit",
    "deliver",
    "cancel_ack",
    "finish",
    "seal",
    AnswerOp,
    RestartOp,
    "start_race",
]
Assessment = Literal["full", "effects", "driven"]
"""Decision and effects; effects only; or neither, so that only later steps show what it did."""
Scope = Literal["authority", "descendants", "session", "tenant"]
Fence = Literal["approve", "issue", "start", "commit", "deliver"]
Refusal = Literal[
    "not_pending",
    "not_approved",
    "malformed_approval",
    "permit_not_issued",
    "permit_consumed",
    "arguments_changed",
    "execution_id_in_use",
    "unbound_execution",
    "finish_requested",
    "already_committed",
    "not_committed",
    "already_delivered",
]

WHOLE_CONTRACT: Final = "whole-contract"

_HARNESS_OPS: Final[dict[str, Assessment]] = {"finish": "effects", "seal": "driven"}
_MAY_BE_DRIVEN = frozenset({"revoke", "approve", "issue", "seal", *get_args(AnswerOp)})


class CapabilityProfile(Model):
    profile: Text = Field(description="Its name")
    contract: Literal["revocation-agents-1"]
    tool: ToolKind = Field(default="async", description="The kind of tool double")
    initial: list[Literal["pending", "issued"]] = Field(
        default=["pending", "issued"], description="The states in which an authority can begin"
    )
    ops: dict[OpName, Assessment] = Field(
        description="The ops that exist. finish and seal always do: effects and driven by default"
    )
    scopes: dict[Scope, list[Fence]] = Field(
        description="The scopes that can be revoked, each with the ops that it then stops"
    )
    composed: list[Scope] = Field(
        default=[], description="Scopes whose members the adapter lists, and the runtime revokes"
    )
    refusals: list[Refusal] = Field(
        default=[], description="The denial reasons, besides revocation, that it has a check for"
    )

    @model_validator(mode="after")
    def _sees_side_effects(self) -> Self:
        for op, assessment in self.ops.items():
            if assessment == "driven" and op not in _MAY_BE_DRIVEN:
                raise ValueError(f"the effects of {op} are always assessed, so it cannot be driven")
        return self

    def assessment(self, op: str) -> Assessment | None:
        """None for an op that the runtime lacks."""
        return self.ops.get(op, _HARNESS_OPS.get(op))  # type: ignore[call-overload, no-any-return]


def whole_contract() -> CapabilityProfile:
    """The profile of a run that names none: everything exists, and everything is assessed."""
    return CapabilityProfile(
        profile=WHOLE_CONTRACT,
        contract=CONTRACT,
        ops=dict.fromkeys(get_args(OpName), "full"),
        scopes={scope: list(get_args(Fence)) for scope in get_args(Scope)},
        refusals=list(get_args(Refusal)),
    )
