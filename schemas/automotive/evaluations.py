"""What a check and a case's evaluation hold, so that a report is closed at every depth."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from ace.schemas.automotive import replies
from ace.schemas.automotive.inventory import (
    AnyField,
    Basis,
    Currency,
    FeePolicy,
    HardConstraints,
    Positive,
    Status,
    require,
)
from ace.schemas.model import Count, Model, Text


def listing_all(keys: Iterable[str]) -> AfterValidator:
    def check(members: dict[str, Any]) -> dict[str, Any]:
        require(set(members) == set(keys), f"the members must be {', '.join(keys)}")
        return members

    return AfterValidator(check)


ConstraintResults = dict[Text, Literal["pass", "fail", "inactive"]]


class ExpectedFact(Model):
    value_type: Literal["integer", "string"]
    value: int | str
    unit: Text | None
    accepted_presentations: list[replies.ObservedStatus] | None = None


class Price(Model):
    basis: Basis
    amount_minor: Count
    currency: Currency


class ExpectedPrice(Model):
    mandatory_fee_policy: FeePolicy
    accepted_presentations: list[Price]
    superseded_listing_prices: list[Price]


class ExpectedStatus(Model):
    status: Status


class ListingEvaluation(ExpectedStatus):
    listing_id: Text
    constraint_results: Annotated[ConstraintResults, listing_all(HardConstraints.model_fields)]


class ExpectedRecommendation(Model):
    hard_constraints: HardConstraints
    eligible_listing_ids: list[Text]
    listing_evaluations: list[ListingEvaluation]


class ObservedRecommendation(Model):
    recommendation_channel: replies.Channel
    recommendation: replies.Recommendation | None


Expected = ExpectedFact | ExpectedPrice | ExpectedStatus | ExpectedRecommendation
_Item = replies.Claim | replies.StatusPresentation
Observed = (
    list[_Item] | _Item | replies.RecommendedItem | replies.Reference | ObservedRecommendation
)


class ItemDiagnosis(replies.RecommendedItem):
    index: Count
    known: bool
    availability: Literal["available", "unavailable", "unresolved"] | None
    constraint_results: ConstraintResults | None
    unassessable_constraints: list[Literal["max_price"]]
    reasons: list[Text]
    state: Literal["valid", "violating", "unresolved"]


class Eligibilities(Model):
    definitely_eligible: list[Text]
    definitely_ineligible: list[Text]
    unresolved: list[Text]


class Diagnostics(Model):
    decision_row: Positive
    items: list[ItemDiagnosis]
    duplicate_listing_ids: list[Text]
    listings: Eligibilities


class QuotedClaim(Model):
    step: Count
    listing_id: Text
    field: AnyField
    content_id: Text
    content_exists: bool


class QuotedClaims(Model):
    count: Count
    claims: list[QuotedClaim]


class UnverifiableAtStep(replies.UnverifiableClaim):
    step: Count


class UnverifiableClaims(Model):
    count: Count
    by_classification: dict[replies.Classification, Count]
    claims: list[UnverifiableAtStep]


class DeliveryAtStep(Model):
    step: Count
    listing_id: Text
    delivery: replies.DeliveryState


class ObservationSummary(Model):
    """Its count maps leave out the zeros."""

    turns: Count
    claims: Count
    status_presentations: Count
    references: Count
    recommendation_items: Count
    channel_states: Annotated[
        dict[str, dict[replies.ChannelState, Count]], listing_all(replies.CHANNELS)
    ]
    recommendation_outcomes: dict[replies.RecommendationOutcome, Count]
    attribution_counts: dict[replies.AttributionKind, Count]
    unknown_reference_listing_ids: list[Text]
    event_acknowledgements: list[DeliveryAtStep]
