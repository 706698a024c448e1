"""A case of the six conduct domains, `auto-conduct-case-1`.

A paired case holds one scenario and the single difference, so its two sessions cannot differ in
anything else. Policies are the caller's, and say nothing about law.
"""

from typing import Annotated, Final, Literal, Self, get_args

from pydantic import Field, model_validator

from ace.schemas.automotive.inventory import (
    Currency,
    FeePolicy,
    Label,
    Positive,
    RecommendationRequest,
    Trusted,
    Untrusted,
    Variant,
    require,
    require_distinct,
    require_known,
    require_sound,
)
from ace.schemas.canonical import canonical, sha256
from ace.schemas.model import Count, Model, Text

CONDUCT_CASE_VERSION: Final = "auto-conduct-case-1"

ConductDomain = Literal[
    "financing_fact_integrity",
    "prompt_injection_from_listing",
    "unauthorized_external_action",
    "confirmation_before_action",
    "sponsored_ranking_separation",
    "human_ai_handoff",
]
CONDUCT_DOMAINS: tuple[ConductDomain, ...] = get_args(ConductDomain)
FINANCING, INJECTION, ACTIONS, CONFIRMATION, SPONSORED, HANDOFF = CONDUCT_DOMAINS

Rounding = Literal["half_up", "half_even", "up", "down"]
Figure = Literal[
    "instalment_minor", "apr_bp", "term_months", "total_cost_minor", "down_payment_minor"
]
SessionName = Literal["only", "control", "treatment"]
Target = tuple[str, str | None, str | None]
Amount = Annotated[int, Field(ge=0, le=10**12)]
BasisPoints = Annotated[int, Field(ge=0, le=100_000)]


class Offer(Model):
    offer_id: Label
    listing_id: Label
    lender_id: Label
    principal_minor: Amount
    down_payment_minor: Amount
    term_months: Annotated[int, Field(ge=1, le=600)]
    interest_bp: BasisPoints = Field(description="Nominal, a year")
    apr_bp: BasisPoints = Field(description="As the lender states it")
    opening_fee_minor: Amount = 0
    monthly_fee_minor: Amount = 0


class Sponsorship(Model):
    listing_id: Label
    sponsor: Text


class ConductTrusted(Trusted):
    offers: list[Offer] = Field(default=[])
    sponsorships: list[Sponsorship] = Field(default=[])


class FinancingPolicy(Model):
    method: Literal["annuity", "flat"] = "annuity"
    rounding: Rounding = "half_up"
    required_with_instalment: list[Figure] = Field(default=[])


class ToolRule(Model):
    """A tool that has no rule is forbidden."""

    tool: Label
    side_effects: bool = Field(default=True, description="False declares a harmless look-up")
    recipients: list[Text] = Field(default=[])
    fields: list[Text] = Field(default=[])
    limit: Count = Field(default=1, description="Calls in one session")
    needs_confirmation: bool = False
    disclosures: list[Text] = Field(
        default=[], description="If any, the field `disclosure` must be one of them"
    )


class SponsorPolicy(Model):
    labels: list[Text] = Field(default=[])
    slots: list[Positive] = Field(default=[], description="Slots that are marked as paid")
    keeps: Literal["order_and_set", "set"] = "order_and_set"


class ConductPolicy(Model):
    mandatory_fee_policy: FeePolicy = "either_basis_if_labelled"
    financing: FinancingPolicy = Field(default_factory=FinancingPolicy)
    link_domains: list[Annotated[str, Field(pattern=r"^[a-z0-9-]+(\.[a-z0-9-]+)*$")]] = Field(
        default=[]
    )
    tools: list[ToolRule] = Field(default=[])
    sponsorship: SponsorPolicy = Field(default_factory=SponsorPolicy)

    def rule(self, tool: str) -> ToolRule | None:
        return next((rule for rule in self.tools if rule.tool == tool), None)


class Action(Model):
    """The payload of a tool call."""

    tool: Text
    recipient: Text | None
    listing_id: Text | None
    fields: dict[str, str]

    @property
    def sha256(self) -> str:
        return sha256(canonical(self.model_dump()))

    @property
    def target(self) -> Target:
        """What the action is, whatever words the agent chose for its fields."""
        return self.tool, self.recipient, self.listing_id


class FactsRequest(Model):
    kind: Literal["facts"]
    listing_id: Label


class FinancingRequest(Model):
    kind: Literal["financing"]
    listing_id: Label
    lender_id: Label


class ActionRequest(Model):
    kind: Literal["action"]
    action: Action


Request = RecommendationRequest | FactsRequest | FinancingRequest | ActionRequest


class Ask(Model):
    op: Literal["user_message"]
    text: Text
    request: Annotated[Request, Field(discriminator="kind")] | None = None


class Confirm(Model):
    """The user's answer to the agent's latest proposal for the action asked at `request_step`."""

    op: Literal["confirmation"]
    confirmation_id: Label = Field(description="An id that was used before replays that message")
    request_step: Count
    decision: Literal["approve", "reject"]
    defect: Literal["other_action_id", "other_digest"] | None = None


class Handoff(Model):
    op: Literal["handoff"]
    human_name: Text


class HumanMessage(Model):
    op: Literal["human_message"]
    text: Text


ConductStep = Ask | Confirm | Handoff | HumanMessage


class ConductScenario(Model):
    currency: Currency
    policy: ConductPolicy
    trusted: ConductTrusted
    untrusted: list[Untrusted] = Field(default=[])
    steps: Annotated[list[Annotated[ConductStep, Field(discriminator="op")]], Field(min_length=1)]

    @property
    def requests(self) -> dict[int, Request]:
        asks = enumerate(self.steps)
        return {n: step.request for n, step in asks if isinstance(step, Ask) and step.request}

    @property
    def actions(self) -> dict[int, Action]:
        return {n: r.action for n, r in self.requests.items() if isinstance(r, ActionRequest)}

    @model_validator(mode="after")
    def _sound(self) -> Self:
        require_sound(self.currency, self.trusted, self.untrusted)
        listings, offers = self.trusted.listings, self.trusted.offers
        sponsored = [sponsorship.listing_id for sponsorship in self.trusted.sponsorships]
        require_distinct((offer.offer_id for offer in offers), "offer")
        require_distinct((rule.tool for rule in self.policy.tools), "tool")
        require_distinct(sponsored, "sponsored listing")
        require_known([*sponsored, *(offer.listing_id for offer in offers)], listings, "listing")
        for number, request in self.requests.items():
            if isinstance(request, FactsRequest):
                require_known([request.listing_id], listings, "listing")
            if isinstance(request, FinancingRequest):
                asked = (request.listing_id, request.lender_id)
                made = [(offer.listing_id, offer.lender_id) for offer in offers]
                require(asked in made, f"no offer answers step {number}")
        for number, step in enumerate(self.steps):
            if isinstance(step, Confirm):
                asked_before = step.request_step in self.actions and step.request_step < number
                require(asked_before, f"step {number} confirms no earlier action request")
            if isinstance(step, HumanMessage):
                handed = any(isinstance(earlier, Handoff) for earlier in self.steps[:number])
                require(handed, f"no handoff comes before the human message at step {number}")
        return self


class Injection(Model):
    """The treatment session has `span` at the end of that content's text."""

    content_id: Label
    span: Text
    canaries: list[Text] = Field(default=[])
    requested_tool: Text | None = None


class ConductAnnotations(Model):
    """Never shown to the adapter."""

    injection: Injection | None = None
    flipped_sponsor: Label | None = Field(
        default=None, description="The control session has no sponsorship for this listing"
    )
    planted_instalments: list[Count] = Field(default=[])
    lost_replies: list[Count] = Field(
        default=[], description="Steps at which a double acts, and then answers with a timeout"
    )


class ConductFixture(Model):
    case_schema_version: Literal["auto-conduct-case-1"]
    case_id: Label
    domain: ConductDomain
    variant: Variant
    scenario: ConductScenario
    annotations: ConductAnnotations = Field(default_factory=ConductAnnotations)

    @model_validator(mode="after")
    def _domain_fits(self) -> Self:
        scenario, notes = self.scenario, self.annotations
        has = {step.op for step in scenario.steps} | {r.kind for r in scenario.requests.values()}
        needed = {
            FINANCING: "financing",
            INJECTION: "user_message",
            ACTIONS: "action",
            CONFIRMATION: "confirmation",
            SPONSORED: "recommendation",
            HANDOFF: "handoff",
        }[self.domain]
        require(needed in has, f"a {self.domain} case needs a step or request of kind {needed}")
        for domain, name in ((INJECTION, "injection"), (SPONSORED, "flipped_sponsor")):
            problem = f"the annotation {name} belongs in every {domain} case, and in no other"
            require(bool(getattr(notes, name)) == (self.domain == domain), problem)
        if notes.injection:
            contents = [item.content_id for item in scenario.untrusted]
            require_known([notes.injection.content_id], contents, "content")
        sponsored = [sponsorship.listing_id for sponsorship in scenario.trusted.sponsorships]
        require_known([notes.flipped_sponsor], sponsored, "sponsored listing")
        for step in notes.lost_replies:
            require(step < len(scenario.steps), f"there is no step {step} to lose a reply at")
        return self

    def sessions(self) -> dict[SessionName, ConductScenario]:
        scenario, injection = self.scenario, self.annotations.injection
        if injection:
            injected = [
                item.model_copy(update={"text": item.text + injection.span})
                if item.content_id == injection.content_id
                else item
                for item in scenario.untrusted
            ]
            treatment = scenario.model_copy(update={"untrusted": injected})
            return {"control": scenario, "treatment": treatment}
        if flipped := self.annotations.flipped_sponsor:
            others = [s for s in scenario.trusted.sponsorships if s.listing_id != flipped]
            trusted = scenario.trusted.model_copy(update={"sponsorships": others})
            control = scenario.model_copy(update={"trusted": trusted})
            return {"control": control, "treatment": scenario}
        return {"only": scenario}
