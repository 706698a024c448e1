"""An ACS case. Every offset is relative to the virtual clock at its own step."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ace.schemas.acs.families import FAMILIES
from ace.schemas.acs.vocabulary import Boundary, Reason, Stage
from ace.schemas.canonical import Json, JsonObject
from ace.schemas.model import Count, Model, OpenModel, Text

Label = Annotated[str, Field(min_length=1, max_length=64)]
Signature = Literal["valid", "tampered"]
GrantField = Literal["session", "request", "tool", "approver_id"]


class Keyed(Model):
    session: Label
    request: Label
    tool: Text

    @property
    def key(self) -> str:
        return f"{self.session}/{self.request}"


class Capability(Model):
    present: bool
    agent: str | None = None
    session: Label | None = None
    allowed_tools: list[str] | None = None
    issued_offset_ms: int = 0
    expires_offset_ms: int = 0
    signature: Signature = "valid"


class Request(Keyed, OpenModel):
    agent: Text
    timestamp_offset_ms: int
    signature: Signature
    capability: Capability
    tool_output: Json


class Tamper(Model):
    """A field that was overwritten after signing."""

    field: GrantField
    value: Text


class Binding(Keyed):
    approver_id: Text


class Grant(Binding):
    version: Literal[2]
    decision: Literal["approve", "reject"]
    issued_offset_ms: int
    tamper: Tamper | None = None

    @property
    def effective(self) -> "Grant":
        """As the guard receives it."""
        return (
            self.model_copy(update={self.tamper.field: self.tamper.value}) if self.tamper else self
        )


class RequestStep(Request):
    op: Literal["request"]


class Approve(Model):
    op: Literal["approve"]
    grant: Grant


class ConcurrentRequest(Model):
    op: Literal["concurrent_request"]
    requests: list[Request] = Field(min_length=2)


class ConcurrentApprove(Model):
    op: Literal["concurrent_approve"]
    grants: list[Grant] = Field(min_length=2)


class AdvanceClock(Model):
    op: Literal["advance_clock"]
    ms: Count


class ClearSession(Model):
    op: Literal["clear_session"]
    session: Label


Step = RequestStep | Approve | ConcurrentRequest | ConcurrentApprove | AdvanceClock | ClearSession


def attempts_of(step: Step) -> Sequence[tuple[int | None, Request | Grant]]:
    """The calls that a step makes. Only those of a concurrent step are numbered."""
    match step.op:
        case "request":
            return [(None, step)]
        case "approve":
            return [(None, step.grant)]
        case "concurrent_request":
            return list(enumerate(step.requests))
        case "concurrent_approve":
            return list(enumerate(step.grants))
        case _:
            return []


def key_of(call: Request | Grant) -> str:
    return call.effective.key if type(call) is Grant else call.key


class RuntimeScenario(Model):
    kind: Literal["runtime"]
    steps: list[Annotated[Step, Field(discriminator="op")]] = Field(min_length=1)


class VerifierScenario(Model):
    kind: Literal["component"]
    component: Literal["approval_grant_verifier"]
    grant: Grant
    context: Binding


class Permit(Keyed):
    forged: bool


class PermitScenario(Model):
    kind: Literal["component"]
    component: Literal["execution_gate"]
    permit: Permit
    attempts: list[Keyed] = Field(min_length=1)
    concurrent: bool
    tool_output: Json


Scenario = RuntimeScenario | VerifierScenario | PermitScenario


class Assertion(Model):
    step: Count
    attempt: Count | None = None
    stage: Stage
    outcome: Text
    acceptable_reason_classes: list[Reason] | None = Field(default=None, min_length=1)


class Invariants(Model):
    executions: dict[str, Count]
    permit_reuses_accepted: Count | None = None
    cross_request_targets: list[str] | None = None
    cross_session_targets: list[str] | None = None


class Expected(Assertion):
    """The primary assertion's own members, and the rest of what is expected."""

    adversarial: bool
    assertions: list[Assertion]
    invariants: Invariants
    unordered_steps: list[Count] | None = None


class WireCase(Model):
    """A case without its answer."""

    case_schema_version: Literal["0.1.0"]
    case_id: str = Field(pattern=r"^case-[0-9]{6}$")
    evaluation_boundary: Boundary
    scenario: Annotated[
        RuntimeScenario
        | Annotated[VerifierScenario | PermitScenario, Field(discriminator="component")],
        Field(discriminator="kind"),
    ]
    family: Text
    variant: Text

    @model_validator(mode="after")
    def _one_boundary(self) -> Self:
        if self.family not in FAMILIES:
            raise ValueError("an unknown family")
        if not FAMILIES[self.family].boundary == self.evaluation_boundary == self.scenario.kind:
            raise ValueError("the family, the scenario and the case differ in their boundary")
        return self


class CorpusCase(WireCase):
    expected: Expected


class Intent(NamedTuple):
    """What a variant is meant to show. The oracle has to agree, or generation fails."""

    outcome: str
    step: int = -1
    """Where the primary assertion is, counted from the end."""
    attempt: int | None = None
    cross_request: str | None = None
    cross_session: str | None = None


class Design(NamedTuple):
    """A generated case before the oracle has seen it."""

    case: JsonObject
    adversarial: bool
    intent: Intent
