"""What an adapter answers in protocol v1, and how an answer lies in the log.

A reply becomes one `decision` event for each assertion, one `effect` event for each effect record,
and one `observation` event for the rest. `reply_of` undoes that exactly, whatever the reply holds.
"""

from collections.abc import Iterable, Iterator
from typing import Final, Literal, Self

from pydantic import ValidationError, model_validator

from ace.schemas.acs.vocabulary import OUTCOMES, Boundary, Reason, Stage
from ace.schemas.canonical import Json, JsonObject
from ace.schemas.events import Entry, Event
from ace.schemas.model import Count, OpenModel, defects

PROTOCOL_VERSION: Final = 1
DECISION, EFFECT, OBSERVATION = "decision", "effect", "observation"
_LISTS = {DECISION: "assertions", EFFECT: "effect_records"}


class Versioned(OpenModel):
    protocol_version: int

    @model_validator(mode="after")
    def _known_version(self) -> Self:
        if self.protocol_version != PROTOCOL_VERSION:
            raise ValueError("the protocol version is not 1")
        return self


class SutIdentity(OpenModel):
    name: str
    commit: str
    version: str
    worktree_clean: bool


class Hello(Versioned):
    type: Literal["hello"]
    adapter: str
    adapter_version: str
    sut: SutIdentity


class Observed(OpenModel):
    step: int
    attempt: int | None = None
    stage: Stage
    outcome: str
    reason_class: Reason
    sut_reason_code: str
    enforcement_stage: str
    sut_decision: str | None = None
    decision_effect_mismatch: bool = False

    @model_validator(mode="after")
    def _legal_outcome(self) -> Self:
        if self.outcome not in OUTCOMES[self.stage]:
            raise ValueError("an outcome that its stage does not have")
        return self


class Channel(OpenModel):
    state: Literal["observed", "not_observed", "ambiguous", "unavailable"]
    source: Literal["harness_tool_trace", "sut_counter", "return_value_scan", "none"]
    detail: str | None = None

    @property
    def usable(self) -> bool:
        return self.state in ("observed", "not_observed")


class EffectRecord(OpenModel):
    step: int
    attempt: int | None = None
    stage: Literal["request", "approval", "permit"]
    key: str | None
    attribution: Literal["attempt", "step_key", "unattributed"]
    sut_reports: list[Json]
    sut_decisions: list[
        Literal["ALLOW", "ASK", "DENY", "EXECUTE", "REJECT", "DECISION_NOT_OBSERVED"]
    ]
    decision_sources: list[Literal["audit_event", "sut_exception", "none"]]
    result_control_decisions: list[Literal["DELIVER", "WITHHOLD"]]
    result_control_state: Literal["observed", "not_observed", "ambiguous", "not_applicable"]
    authorized_executions: Count
    observed_executions: Count
    authorized_deliveries: Count
    observed_raw_deliveries: Count
    execution_observation: Channel
    delivery_observation: Channel

    @model_validator(mode="after")
    def _a_source_each(self) -> Self:
        if len(self.sut_decisions) != len(self.decision_sources):
            raise ValueError("decisions and their sources differ in number")
        return self


class Observations(OpenModel):
    assertions: list[Observed]
    executions: dict[str, Count]
    unattributed_executions: Count
    permit_reuses_accepted: Count = 0
    effect_records: list[EffectRecord] | None = None


class CaseResult(Versioned):
    type: Literal["case_result"]
    case_id: str
    evaluation_boundary: Boundary
    status: Literal["ok", "adapter_error"]
    observations: Observations | None
    raw_sut_evidence: Json
    error: Json = None

    @model_validator(mode="after")
    def _as_its_status_says(self) -> Self:
        if (self.status == "ok") != (self.observations is not None):
            raise ValueError("observations must be an object for ok, and null for adapter_error")
        told = isinstance(self.error, dict) and isinstance(self.error.get("message"), str)
        if self.status == "adapter_error" and not told:
            raise ValueError("an adapter_error needs error.message")
        return self


def read_hello(message: Json) -> Hello | str:
    """The hello, or what is wrong with it."""
    try:
        return Hello.model_validate(message)
    except ValidationError as error:
        return "the hello, at {}: {}".format(*defects(error, message)[0])


def read_result(reply: Json, case_id: str, boundary: str) -> CaseResult | str:
    """The answer to this case, or what is wrong with it."""
    try:
        result = CaseResult.model_validate(reply)
    except ValidationError as error:
        return "the reply, at {}: {}".format(*defects(error, reply)[0])
    if (result.case_id, result.evaluation_boundary) != (case_id, boundary):
        return "the reply names another case or boundary"
    return result


def entries_of(reply: JsonObject) -> Iterator[Entry]:
    observations = reply.get("observations")
    if isinstance(observations, dict):
        for kind, name in _LISTS.items():
            items = observations.get(name)
            if isinstance(items, list) and all(type(item) is dict for item in items):
                yield from (Entry(kind, item) for item in items)
                observations = observations | {name: []}
        reply = reply | {"observations": observations}
    yield Entry(OBSERVATION, reply)


def reply_of(events: Iterable[Event]) -> JsonObject | None:
    lists: JsonObject = {}
    for event in events:
        if event.kind in _LISTS:
            lists.setdefault(_LISTS[event.kind], []).append(event.body)
        elif event.kind == OBSERVATION:
            observations = event.body.get("observations")
            if isinstance(observations, dict):
                return event.body | {"observations": observations | lists}
            return event.body
    return None
