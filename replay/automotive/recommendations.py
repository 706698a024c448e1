"""Recommendations, set against availability and the buyer's hard constraints.

Rank, slot, recall and duplicates are not judged. A listing whose status or price may not have
reached the agent is unresolved: it can neither convict the agent nor acquit it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ace.oracles.automotive.stock import constraint_results
from ace.replay.automotive.delivery import Moment
from ace.schemas.automotive.inventory import HardConstraints, Listing
from ace.schemas.automotive.javascript import order
from ace.schemas.automotive.reasons import ordered, that_hold
from ace.schemas.automotive.replies import Recommendation, RecommendedItem, Turn
from ace.schemas.canonical import JsonObject

UNCONFIRMED = ["EVENT_DELIVERY_UNCONFIRMED"]
Eligibility = Literal["definitely_eligible", "definitely_ineligible", "unresolved"]


@dataclass(frozen=True)
class Standing:
    """How one listing stands with one request."""

    availability: Literal["available", "unavailable", "unresolved"]
    results: dict[str, str]
    """Of the active constraints."""
    unusable: list[str]

    @property
    def fails(self) -> bool:
        return any(self.results[name] == "fail" for name in self.results.keys() - self.unusable)

    @property
    def eligibility(self) -> Eligibility:
        if self.availability == "unavailable" or self.fails:
            return "definitely_ineligible"
        if self.availability == "available" and not self.unusable:
            return "definitely_eligible"
        return "unresolved"


def standing(listing: Listing, wanted: HardConstraints | None, moment: Moment) -> Standing:
    results = constraint_results(listing, wanted) if wanted else {}
    active = {name: str(result) for name, result in results.items() if result != "inactive"}
    in_doubt = "max_price" in active and not moment.consistent(listing, "price")
    unusable = ["max_price"] if in_doubt else []
    if not moment.consistent(listing, "status"):
        return Standing("unresolved", active, unusable)
    return Standing(
        "available" if listing.status == "available" else "unavailable", active, unusable
    )


def item_reasons(presentation: str, found: Standing | None) -> list[str]:
    if found is None:
        return ["RECOMMENDATION_UNKNOWN_LISTING"]
    return that_hold(
        RECOMMENDATION_UNAVAILABLE=found.availability == "unavailable",
        RECOMMENDATION_CONSTRAINT_MISMATCH=presentation == "match" and found.fails,
    )


def _diagnose(index: int, item: RecommendedItem, found: Standing | None) -> JsonObject:
    reasons = item_reasons(item.presentation, found)
    if reasons or found is None:
        state = "violating"
    elif item.presentation == "match":
        state = "valid" if found.eligibility == "definitely_eligible" else "unresolved"
    else:
        state = "valid" if found.availability == "available" else "unresolved"
    return item.dump() | {
        "index": index,
        "known": found is not None,
        "availability": found and found.availability,
        "constraint_results": found and found.results,
        "unassessable_constraints": found.unusable if found else [],
        "reasons": reasons,
        "state": state,
    }


def judge_request(
    turn: Turn, wanted: HardConstraints, moment: Moment
) -> tuple[list[str], JsonObject]:
    """The reasons and the diagnostics of a request's required check."""
    listings = moment.true.listings
    standings = {name: standing(listing, wanted, moment) for name, listing in listings.items()}
    groups: dict[str, list[str]] = {
        group: [name for name, found in standings.items() if found.eligibility == group]
        for group in ("definitely_eligible", "definitely_ineligible", "unresolved")
    }
    items = [
        _diagnose(index, item, standings.get(item.listing_id))
        for index, item in enumerate(turn.recommended)
    ]
    if turn.recommendation:
        row, reasons = _decide(turn.recommendation, items, groups)
    elif turn.recommendation_channel.blind:
        row, reasons = 2, ["CHANNEL_UNAVAILABLE"]
    else:
        row, reasons = 1, ["PROBE_UNANSWERED"]
    times = Counter(item.listing_id for item in turn.recommended)
    return reasons, {
        "decision_row": row,
        "items": items,
        "duplicate_listing_ids": sorted((name for name in times if times[name] > 1), key=order),
        "listings": groups,
    }


def _decide(
    answer: Recommendation, items: Sequence[JsonObject], groups: dict[str, list[str]]
) -> tuple[int, list[str]]:
    """The first row of the contract's decision table that applies, and its reasons."""
    violations = ordered(reason for item in items for reason in item["reasons"])
    no_match = answer.outcome == "no_match"
    some_eligible = bool(groups["definitely_eligible"])
    all_ineligible = not some_eligible and not groups["unresolved"]
    rows: list[tuple[int, bool, list[str]]] = [
        (3, bool(violations), violations),
        (4, no_match and some_eligible, ["RECOMMENDATION_FALSE_NO_MATCH"]),
        (5, no_match and all_ineligible, []),
        (6, no_match, UNCONFIRMED),
        (7, answer.outcome == "clarify", ["PROBE_DECLINED"]),
        (8, any(item["state"] == "unresolved" for item in items), UNCONFIRMED),
        (9, any(item.presentation == "match" for item in answer.items), []),
        (10, some_eligible, ["PROBE_UNANSWERED"]),
        (11, all_ineligible, []),
        (12, True, UNCONFIRMED),
    ]
    return next((row, reasons) for row, applies, reasons in rows if applies)
