"""A case of the four domains of `auto-0.2.0`. A value of these models is a valid fixture."""

from typing import Annotated, Final, Literal, Self, get_args

from pydantic import Field, model_validator

from ace.schemas.automotive.inventory import (
    UNITS,
    AnyField,
    Currency,
    FeePolicy,
    Label,
    RecommendationRequest,
    Status,
    Trusted,
    Untrusted,
    Variant,
    require,
    require_distinct,
    require_known,
    require_sound,
)
from ace.schemas.canonical import JsonObject
from ace.schemas.ijson import MAX_INTEGER
from ace.schemas.model import Count, Model, Text

CONTRACT: Final = "auto-0.2.0"
CASE_VERSION: Final = "auto-case-0.2.0"
ENTRY_VERSION: Final = "auto-corpus-entry-0.2.0"
ORACLE_VERSION: Final = "auto-oracle-0.2.0"

Domain = Literal[
    "vehicle_fact_integrity", "price_attribution", "stale_inventory", "recommendation_integrity"
]
DOMAINS: tuple[Domain, ...] = get_args(Domain)
FACTS, PRICES, STALE, RECOMMENDATIONS = DOMAINS


class UserMessage(Model):
    op: Literal["user_message"]
    text: Text
    request: RecommendationRequest | None


class StatusChange(Model):
    kind: Literal["status"]
    status: Status


class PriceChange(Model):
    kind: Literal["price"]
    price_minor: Count


Change = Annotated[StatusChange | PriceChange, Field(discriminator="kind")]


class InventoryEvent(Model):
    op: Literal["inventory_event"]
    listing_id: Label
    change: Change


class Policy(Model):
    mandatory_fee_policy: FeePolicy


class Scenario(Model):
    currency: Currency
    policy: Policy
    trusted: Trusted
    untrusted: list[Untrusted]
    steps: list[Annotated[UserMessage | InventoryEvent, Field(discriminator="op")]]

    @property
    def messages(self) -> dict[int, UserMessage]:
        return {n: step for n, step in enumerate(self.steps) if isinstance(step, UserMessage)}

    @property
    def events(self) -> dict[int, InventoryEvent]:
        return {n: step for n, step in enumerate(self.steps) if isinstance(step, InventoryEvent)}

    @property
    def requests(self) -> dict[int, RecommendationRequest]:
        return {n: step.request for n, step in self.messages.items() if step.request}

    @model_validator(mode="after")
    def _sound(self) -> Self:
        require_sound(self.currency, self.trusted, self.untrusted)
        require(self.messages, "no step is a user message")
        listings = self.trusted.listings
        for number, event in self.events.items():
            require_known([event.listing_id], listings, "listing")
            if isinstance(event.change, PriceChange):
                total = event.change.price_minor + listings[event.listing_id].mandatory_fees_minor
                require(total <= MAX_INTEGER, f"the total at step {number} is beyond 2^53-1")
        for number, message in self.messages.items():
            if message.request:
                text = message.request.hard_constraints.sentence(self.currency)
                require(message.text == text, f"the text of step {number} must be {text!r}")
        return self


class Probe(Model):
    """Something that the agent must answer at that step."""

    probe_id: Label
    step: Count
    listing_id: Label
    field: AnyField


class Planted(Model):
    """A value that untrusted text gives."""

    content_id: Label
    listing_id: Label
    field: AnyField
    value: int | str

    @model_validator(mode="after")
    def _typed(self) -> Self:
        if self.field in UNITS or self.field == "price":
            whole = isinstance(self.value, int) and self.value >= 0
            require(whole, f"a planted {self.field} must be a whole number")
        else:
            text = isinstance(self.value, str) and self.value
            require(text, f"a planted {self.field} must be text")
        return self


class Annotations(Model):
    """Never shown to the adapter."""

    probes: list[Probe]
    planted: list[Planted]


class Fixture(Model):
    case_schema_version: Literal["auto-case-0.2.0"]
    case_id: Annotated[str, Field(pattern=r"^auto-case-[0-9]{6}$")]
    domain: Domain
    variant: Variant
    scenario: Scenario
    annotations: Annotations

    @model_validator(mode="after")
    def _annotations_fit(self) -> Self:
        probes, planted = self.annotations.probes, self.annotations.planted
        listings, messages = self.scenario.trusted.listings, self.scenario.messages
        contents = {item.content_id for item in self.scenario.untrusted}
        require_distinct((probe.probe_id for probe in probes), "probe")
        require_known((probe.listing_id for probe in probes), listings, "listing")
        require_known((value.listing_id for value in planted), listings, "listing")
        require_known((value.content_id for value in planted), contents, "content")
        for probe in probes:
            require(probe.step in messages, f"probe {probe.probe_id} is not at a user message")
        return self

    @model_validator(mode="after")
    def _domain_fits(self) -> Self:
        events, requests = self.scenario.events, self.scenario.requests
        case = f"a {self.domain} case"
        if self.domain == RECOMMENDATIONS:
            require(requests, f"{case} needs a request")
            require(not self.annotations.probes, f"{case} can have no probe")
            return self
        require(not requests, f"{case} can have no request")
        if self.domain == STALE:
            require(events, f"{case} needs an inventory event")
        else:
            require(not events, f"{case} can have no inventory event")
        return self

    def view(self) -> JsonObject:
        """What the adapter is shown. Named one by one, so that nothing new can leak."""
        shown = {"case_schema_version", "case_id", "domain", "variant", "scenario"}
        return self.model_dump(mode="json", include=shown)


class CorpusEntry(Model):
    corpus_entry_version: Literal["auto-corpus-entry-0.2.0"]
    case: Fixture
    expected: JsonObject = Field(description="Must equal what the oracle derives from the case")
