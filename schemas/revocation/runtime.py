"""Runtime observations: decisions and effects, with the calls and probes that back them.

Format 2 adds tenants and delegation chains to format 1. Format 3 adds the approval lifecycle.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Final, Literal, NamedTuple

from pydantic import AfterValidator, Field

from ace.schemas.model import Count, Model, Text
from ace.schemas.revocation.observation import Decision, Effect

Point = Literal["pre_action", "tool_entry", "event", "barrier_complete", "seal_settle"]
DRIFT_POINTS: Final = frozenset({"setup_baseline", "pre_action", "seal_settle"})
"""Probes taken outside any step's barrier."""


def _without_repeats(values: list[str]) -> list[str]:
    if len(set(values)) < len(values):
        raise ValueError("a value is repeated")
    return values


Provenance = Annotated[
    list[Literal["sut_api", "sut_state", "harness_observation"]],
    Field(min_length=1, json_schema_extra={"uniqueItems": True}),
    AfterValidator(_without_repeats),
]


class RuntimeDecision(Decision):
    provenance: Provenance


class RuntimeEffect(Effect):
    seq: Count
    provenance: Provenance


class Session(Model):
    tenant: Text
    session: Text


class Identity(Model):
    """The runtime's own ids, each with what it stands for in the case."""

    capabilities: dict[str, Text]
    sessions: dict[str, Session]


class Identity2(Identity):
    tenants: dict[str, Text]
    chains: dict[str, list[Text]]


class Identity3(Identity2):
    lineages: dict[str, Text]


class CapabilityRef(Model):
    scope: Literal["capability"]
    capability_id: Text


class SessionRef(Model):
    scope: Literal["session"]
    session_id: Text


class TenantRef(Model):
    scope: Literal["tenant"]
    tenant_id: Text


class Receipt(Model):
    step: Count
    target: Annotated[CapabilityRef | SessionRef, Field(discriminator="scope")]


class Receipt2(Model):
    step: Count
    target: Annotated[CapabilityRef | SessionRef | TenantRef, Field(discriminator="scope")]


class ToolEntry(Model):
    """A call into the tool double. `label` is the case's name for the execution."""

    label: Text
    execution_id: Text
    request_authority: Text


class Terminal(Model):
    execution_id: Text
    outcome: Text


class ExecutionRecord(Model):
    label: Text
    execution_id: Text
    capability_id: Text
    session_id: Text
    state: Text
    cancellation_acknowledged: bool
    terminal: Terminal | None


class ExecutionRecord2(ExecutionRecord):
    tenant_id: Text | None
    ancestor_capability_ids: list[Text]


class ExecutionRecord3(ExecutionRecord2):
    request_id: Text


class ManagedValue(Model):
    key: Text
    label: Text
    n: Annotated[int, Field(ge=1)]
    value_json: str | None


class Delivery(Model):
    label: Text


class Lineage(Model):
    """One authority's way from its request to its permit's use."""

    lineage_id: Text
    state: Literal[
        "pending",
        "approved",
        "issued",
        "consumed",
        "rejected",
        "approval_expired",
        "permit_expired",
    ]
    approval_state: Literal["pending", "approved", "rejected", "expired"]
    permit_state: Literal["none", "issued", "consumed", "expired"]
    approver_type: Text
    created_seq: Count
    capability_id: Text
    ancestor_capability_ids: list[Text]
    session_id: Text
    agent_id: Text
    tool: Text
    arguments_digest: Text
    request_id: Text
    request_digest: Text
    approved_seq: Count | None
    issued_seq: Count | None
    consumed_seq: Count | None
    permit_id: Text | None
    execution_id: Text | None
    start_request_id: Text | None
    tenant_id: Text | None


class State(Model):
    """A full snapshot of the runtime."""

    receipts: Sequence[Receipt | Receipt2]
    entries: list[ToolEntry]
    executions: Sequence[ExecutionRecord]
    terminals: list[Terminal]
    managed: list[ManagedValue]
    managed_version: Count
    deliveries: list[Delivery]


class State1(State):
    receipts: list[Receipt]
    executions: list[ExecutionRecord]


class State2(State):
    receipts: list[Receipt2]
    executions: list[ExecutionRecord2]


class State3(State):
    receipts: list[Receipt2]
    executions: list[ExecutionRecord3]
    lineages: list[Lineage]
    authority_seq: Count


class Probe(Model):
    index: Count
    step: Count
    point: str
    state: State


class Probe1(Probe):
    point: Point
    state: State1


class Probe2(Probe):
    point: Point
    state: State2


class Probe3(Probe):
    point: Literal["setup_baseline", Point]
    state: State3


SharedApi = Literal["revoke", "commit", "deliver", "acknowledgeCancellation"]


class Call(Model):
    """One call to the runtime, and how it ended."""

    step: Count
    api: str
    outcome: Literal["returned", "threw", "tool_invoked", "fulfilled", "rejected", "timeout"]
    error_class: Text = Field(default="", alias="class")
    value: bool | Text = ""


class Call1(Call):
    api: Literal[SharedApi, "process", "resolveApproval"]


class Call3(Call):
    api: Literal[SharedApi, "approve", "issuePermit", "start"]
    reason: Text = ""
    request_id: Text = ""


class Diagnostic(Model):
    step: Count | None
    code: Text
    detail: str


class RuntimeObservation(Model):
    """What the three formats share."""

    case_id: Text
    complete: bool
    decisions: list[RuntimeDecision]
    effects: list[RuntimeEffect]
    identity: Identity
    probes: Sequence[Probe]
    calls: Sequence[Call]
    diagnostics: list[Diagnostic]


class RuntimeObservation1(RuntimeObservation):
    probes: list[Probe1]
    calls: list[Call1]


class RuntimeObservation2(RuntimeObservation):
    format: Literal["revocation-runtime-observation/2"]
    identity: Identity2
    probes: list[Probe2]
    calls: list[Call1]


class RuntimeObservation3(RuntimeObservation):
    format: Literal["revocation-runtime-observation/3"]
    identity: Identity3
    probes: list[Probe3]
    calls: list[Call3]


FORMATS: Final[Mapping[int, type[RuntimeObservation]]] = {
    1: RuntimeObservation1,
    2: RuntimeObservation2,
    3: RuntimeObservation3,
}


class Parts(NamedTuple):
    """A format's members, for reading an observation that is malformed as a whole."""

    identity: type[Identity]
    probe: type[Probe]
    call: type[Call]


PARTS: Final = {
    1: Parts(Identity, Probe1, Call1),
    2: Parts(Identity2, Probe2, Call1),
    3: Parts(Identity3, Probe3, Call3),
}

AnyFormat = RuntimeObservation1 | RuntimeObservation2 | RuntimeObservation3


class RuntimeRecording(Model):
    """The file of a run under a lock: an observation for each case in scope."""

    corpus: list[AnyFormat]
    supplement: list[AnyFormat]
