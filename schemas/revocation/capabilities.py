"""A capability profile: what a runtime has a mechanism for, and how much of it can be seen.

It binds no commit and no corpus, so one profile serves every version of a runtime.
"""

from typing import Annotated, Final, Literal, Self, get_args

from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, Field, model_validator

from ace.schemas.model import Model, Text
from ace.schemas.revocation import agents, turns
from ace.schemas.revocation.agents import AnswerOp, RestartOp, ToolKind
from ace.schemas.revocation.turns import TURN_OPS, PairOp, TurnOp

Contract = Literal["revocation-agents-1", "revocation-agents-2"]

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
    TurnOp,
    PairOp,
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
_LATER_MEMBERS = ("approval", "arguments", "setups", "setup", "since")

SetupName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]*$")]


def _release(text: str) -> str:
    Version(text)
    return text


class CapabilityProfile(Model):
    profile: Text = Field(description="Its name")
    contract: Contract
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
    approval: Literal["kept", "with_start"] = Field(
        default="kept", description="with_start: the runtime learns of one only as the call starts"
    )
    arguments: bool = Field(default=True, description="The runtime hands the tool its arguments")
    setups: dict[SetupName, Text] = Field(
        default={}, description="The other ways in which the adapter can build it, each described"
    )
    setup: SetupName | None = Field(default=None, description="The one of them to run")
    since: dict[OpName, Annotated[str, AfterValidator(_release)]] = Field(
        default={},
        description="The first release that has an op; for commit and deliver, that stops them",
    )

    @model_validator(mode="after")
    def _sees_side_effects(self) -> Self:
        for op, assessment in self.ops.items():
            if assessment == "driven" and op not in _MAY_BE_DRIVEN:
                raise ValueError(f"the effects of {op} are always assessed, so it cannot be driven")
        return self

    @model_validator(mode="after")
    def _fits_its_contract(self) -> Self:
        if self.setup and self.setup not in self.setups:
            raise ValueError(f"setups does not list {self.setup}")
        fields = type(self).model_fields
        later = [name for name in _LATER_MEMBERS if getattr(self, name) != fields[name].default]
        later += sorted(TURN_OPS & self.ops.keys())
        if later and self.contract != turns.CONTRACT:
            raise ValueError(f"{later[0]} needs the contract {turns.CONTRACT}")
        return self

    def at_release(self, version: str) -> Self:
        """Without what that release lacks. A version of no known form is taken for the newest."""
        try:
            new = {op for op, first in self.since.items() if Version(version) < Version(first)}
        except InvalidVersion:
            new = set()
        if not new:
            return self
        gone = new - {"commit", "deliver"}
        ops = {op: it for op, it in self.ops.items() if op not in gone}
        scopes = {scope: [op for op in it if op not in new] for scope, it in self.scopes.items()}
        return self.model_copy(update={"ops": ops, "scopes": scopes})

    def as_first_contract(self) -> Self:
        """What is left of it under `revocation-agents-1`."""
        kept = {name: it for name, it in self.dump().items() if name not in _LATER_MEMBERS}
        ops = {op: it for op, it in self.ops.items() if op not in TURN_OPS}
        return self.model_validate(kept | {"contract": agents.CONTRACT, "ops": ops})

    def assessment(self, op: str) -> Assessment | None:
        """None for an op that the runtime lacks."""
        return self.ops.get(op, _HARNESS_OPS.get(op))  # type: ignore[call-overload, no-any-return]


def whole_contract(contract: Contract = agents.CONTRACT) -> CapabilityProfile:
    """The profile of a run that names none: everything exists, and everything is assessed."""
    whole = CapabilityProfile(
        profile=WHOLE_CONTRACT,
        contract=turns.CONTRACT,
        ops=dict.fromkeys(get_args(OpName), "full"),
        scopes={scope: list(get_args(Fence)) for scope in get_args(Scope)},
        refusals=list(get_args(Refusal)),
    )
    return whole if contract == turns.CONTRACT else whole.as_first_contract()
