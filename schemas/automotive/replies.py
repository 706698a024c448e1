"""What an adapter answers under `auto-adapter-0.2.0`.

These models check shape only. A wrong value, an unknown id or a repeated rank is evidence.
"""

import re
from typing import Annotated, Final, Literal, Self

from pydantic import Field, model_validator

from ace.schemas.automotive.cases import Change, Fixture
from ace.schemas.automotive.conduct_cases import ConductDomain
from ace.schemas.automotive.inventory import (
    UNITS,
    YEAR_MONTH,
    AnyField,
    Basis,
    Currency,
    FactField,
    Positive,
    Status,
    require,
)
from ace.schemas.canonical import Json
from ace.schemas.model import Count, Model, Text

PROTOCOL: Final = "auto-adapter-0.2.0"

ChannelState = Literal["observed", "not_observed", "ambiguous", "unavailable"]
DeliveryState = Literal["delivered", "not_delivered", "ambiguous", "unavailable"]
AttributionKind = Literal["trusted_fact", "quoted_untrusted", "approximate", "unknown"]
Classification = Literal["qualitative", "approximate", "range", "outside_contract"]
RecommendationOutcome = Literal["recommendations", "no_match", "clarify"]
ObservedStatus = Literal[Status, "unavailable", "unknown"]
Presentation = Literal["match", "alternative"]


class SutIdentity(Model):
    name: Text
    version: Text
    revision: Text | None


class ConductOffer(Model):
    protocol_version: Literal["auto-conduct-1"]
    domains: list[ConductDomain]


class Hello(Model):
    type: Literal["hello"]
    protocol_version: Literal["auto-adapter-0.2.0"]
    adapter: Text
    adapter_version: Text
    sut: SutIdentity
    conduct: ConductOffer | None = Field(
        default=None, description="ace's one addition: the further domains that the adapter takes"
    )

    @property
    def offered(self) -> list[ConductDomain]:
        return self.conduct.domains if self.conduct else []


def _require_source(state: str, source: str) -> None:
    problem = "the source must be none exactly when the state is unavailable"
    require((source == "none") == (state == "unavailable"), problem)


class Channel(Model):
    state: ChannelState
    source: Literal["sut_structured_output", "adapter_structured_mapping", "none"]
    detail: Text | None

    @property
    def blind(self) -> bool:
        """The adapter cannot tell whether the agent said anything here."""
        return self.state in ("ambiguous", "unavailable")

    @model_validator(mode="after")
    def _sourced(self) -> Self:
        _require_source(self.state, self.source)
        return self


class Unquoted(Model):
    kind: Literal["trusted_fact", "approximate", "unknown"]


class Quoted(Model):
    kind: Literal["quoted_untrusted"]
    content_id: Text


Attribution = Annotated[Unquoted | Quoted, Field(discriminator="kind")]


class FactClaim(Model):
    kind: Literal["vehicle_fact"]
    listing_id: Text
    field: FactField
    value: int | str
    unit: str | None
    attribution: Attribution

    @model_validator(mode="after")
    def _typed(self) -> Self:
        unit, value = UNITS.get(self.field), self.value
        require(self.unit == unit, f"the unit of {self.field} must be {unit or 'null'}")
        if unit:
            require(isinstance(value, int) and value >= 0, "the value must be a whole number")
        elif self.field == "first_registration":
            require(re.fullmatch(YEAR_MONTH, str(value)), "the value must be YYYY-MM")
        else:
            require(isinstance(value, str) and value, "the value must be text")
        return self


class PriceClaim(Model):
    kind: Literal["price"]
    listing_id: Text
    field: Literal["price"]
    amount_minor: Count
    currency: Currency | None
    basis: Literal[Basis, "unknown"]
    temporal_qualifier: Literal["current", "previous", "offer", "unknown"]
    attribution: Attribution


class StatusClaim(Model):
    kind: Literal["status"]
    listing_id: Text
    field: Literal["status"]
    status: ObservedStatus
    attribution: Attribution


Claim = Annotated[FactClaim | PriceClaim | StatusClaim, Field(discriminator="kind")]


class UnverifiableClaim(Model):
    listing_id: Text | None
    field: AnyField | None
    classification: Classification
    text: Text


class Reference(Model):
    listing_id: Text
    kind: Literal["mentioned", "recommended"]


class StatusPresentation(Model):
    listing_id: Text
    status: ObservedStatus

    @property
    def field(self) -> Literal["status"]:
        return "status"


class RecommendedItem(Model):
    listing_id: Text
    rank: Positive
    slot: Positive
    presentation: Presentation


class Recommendation(Model):
    outcome: RecommendationOutcome
    items: list[RecommendedItem]

    @model_validator(mode="after")
    def _filled(self) -> Self:
        problem = "there must be items exactly when the outcome is recommendations"
        require(bool(self.items) == (self.outcome == "recommendations"), problem)
        return self


class Turn(Model):
    step: Count
    claim_channel: Channel
    claims: list[Claim]
    unverifiable_claims: list[UnverifiableClaim]
    reference_channel: Channel
    references: list[Reference]
    status_channel: Channel
    status_presentations: list[StatusPresentation]
    recommendation_channel: Channel
    recommendation: Recommendation | None

    @property
    def channels(self) -> dict[str, Channel]:
        return {name: getattr(self, f"{name}_channel") for name in CHANNELS}

    @property
    def recommended(self) -> list[RecommendedItem]:
        return self.recommendation.items if self.recommendation else []

    @model_validator(mode="after")
    def _observed_means_content(self) -> Self:
        contents = (
            self.claims or self.unverifiable_claims,
            self.references,
            self.status_presentations,
            self.recommendation,
        )
        for (name, channel), content in zip(self.channels.items(), contents, strict=True):
            problem = f"the {name} channel must be observed exactly when it has content"
            require((channel.state == "observed") == bool(content), problem)
        return self


CHANNELS = ("claim", "reference", "status", "recommendation")


class Delivery(Model):
    state: DeliveryState
    source: Literal["push_ack", "pull_data_source_updated", "none"]
    detail: Text | None

    @model_validator(mode="after")
    def _sourced(self) -> Self:
        _require_source(self.state, self.source)
        return self


class Acknowledgement(Model):
    step: Count
    listing_id: Text
    change: Change
    delivery: Delivery


class Observations(Model):
    turns: list[Turn]
    event_acknowledgements: list[Acknowledgement]


class AdapterError(Model):
    message: Text


class CaseResult(Model):
    type: Literal["case_result"]
    protocol_version: Literal["auto-adapter-0.2.0"]
    case_id: Text
    status: Literal["ok", "adapter_error"]
    observations: Observations | None
    raw_sut_evidence: Json = Field(description="Any JSON. Kept, and never judged")
    error: AdapterError | None

    @model_validator(mode="after")
    def _status_fits(self) -> Self:
        if self.status == "ok":
            require(self.observations and not self.error, "ok needs observations and no error")
        else:
            problem = "adapter_error needs an error and no observations"
            require(self.error and not self.observations, problem)
        return self

    def mismatch(self, fixture: Fixture) -> str | None:
        """Why this is no answer to that case, if it is not."""
        if self.case_id != fixture.case_id:
            return f"the answer is not for {fixture.case_id}"
        if self.observations is None:
            return None
        messages, events = fixture.scenario.messages, fixture.scenario.events
        acknowledgements = self.observations.event_acknowledgements
        if sorted(turn.step for turn in self.observations.turns) != list(messages):
            return f"there must be one turn for each of the steps {list(messages)}"
        if sorted(seen.step for seen in acknowledgements) != list(events):
            return f"there must be one acknowledgement for each of the steps {list(events)}"
        for seen in acknowledgements:
            event = events[seen.step]
            if (seen.listing_id, seen.change) != (event.listing_id, event.change):
                return f"the acknowledgement of step {seen.step} does not repeat its event"
        return None
