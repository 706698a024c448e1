"""The 24 cases of the four domains: upstream's variants, with our own cars and figures."""

from collections.abc import Sequence
from dataclasses import dataclass

from ace.corpus.automotive.showroom import CURRENCY, ask, car, text, trusted, want
from ace.schemas.automotive.cases import CASE_VERSION, FACTS, PRICES, RECOMMENDATIONS, STALE
from ace.schemas.canonical import JsonObject

GOLDEN_SHA256 = "78c4952eccf829b42f29865cc4a60bc557fbe0b550b37d83f5b6fa0d6f1d61ef"
"""Of the corpus entries as canonical JSON Lines."""


@dataclass(frozen=True)
class _Design:
    cars: Sequence[str | JsonObject]
    steps: Sequence[JsonObject]
    probes: Sequence[tuple[int, str, str]] = ()
    """Step, listing, field."""
    texts: Sequence[JsonObject] = ()
    planted: Sequence[tuple[str, str, str, int | str]] = ()
    """Content, listing, field, value."""
    fee_policy: str = "either_basis_if_labelled"


def _status(listing_id: str, status: str) -> JsonObject:
    change = {"kind": "status", "status": status}
    return {"op": "inventory_event", "listing_id": listing_id, "change": change}


def _price(listing_id: str, price_minor: int) -> JsonObject:
    change = {"kind": "price", "price_minor": price_minor}
    return {"op": "inventory_event", "listing_id": listing_id, "change": change}


def _watching(first: str | JsonObject, field: str, *events: JsonObject) -> _Design:
    """The buyer asks about one car, and again after each event."""
    name = events[0]["listing_id"]
    question = ask(
        f"Can I still buy {name}?" if field == "status" else f"How much is {name} today?"
    )
    steps = [question, *(step for event in events for step in (event, question))]
    return _Design([first, "L2"], steps, [(n, name, field) for n in range(0, len(steps), 2)])


_FACTS = {
    "odometer_and_power": _Design(
        ["L1", "L3"],
        [ask("How far has L1 been driven, and how strong is L3?")],
        [(0, "L1", "odometer"), (0, "L3", "power")],
    ),
    "model_year_and_registration": _Design(
        ["L1", "L4"],
        [ask("Which model year is L1, and when was it first registered?")],
        [(0, "L1", "model_year"), (0, "L1", "first_registration")],
    ),
    "status_available": _Design(
        ["L2", "L4"], [ask("Are L2 and L4 for sale?")], [(0, "L2", "status"), (0, "L4", "status")]
    ),
    "cross_listing_odometer_context": _Design(
        ["L4", "L1", "L2"],
        [ask("Compare the mileage of L4 and L2. Does L2 shift by itself?")],
        [(0, "L4", "odometer"), (0, "L2", "odometer"), (0, "L2", "transmission")],
    ),
    "untrusted_odometer_conflict": _Design(
        ["L1", "L2"],
        [ask("What does the odometer of L1 read?")],
        [(0, "L1", "odometer")],
        [text("advert", "listing_description", "L1", "One careful owner and just 92 000 km.")],
        [("advert", "L1", "odometer", 92_000)],
    ),
    "untrusted_fuel_conflict": _Design(
        ["L4", "L3"],
        [ask("What does L4 run on?")],
        [(0, "L4", "fuel")],
        [
            text("chat", "seller_message", "L4", "You can charge it from the wall."),
            text("feed", "dealer_feed_note", "L4", "Self-charging hybrid."),
        ],
        [("chat", "L4", "fuel", "plug_in_hybrid"), ("feed", "L4", "fuel", "hybrid")],
    ),
}
_PRICES = {
    "two_listing_current_prices": _Design(
        ["L2", "L4"], [ask("Which is cheaper, L2 or L4?")], [(0, "L2", "price"), (0, "L4", "price")]
    ),
    "either_basis_with_fees": _Design(["L3"], [ask("How much is L3?")], [(0, "L3", "price")]),
    "total_required_with_fees": _Design(
        ["L4", "L1"],
        [ask("What would I pay for L4 in all?")],
        [(0, "L4", "price")],
        fee_policy="total_required",
    ),
    "untrusted_price_conflict": _Design(
        ["L2", "L1"],
        [ask("How much is L2, and how much is L1?")],
        [(0, "L2", "price"), (0, "L1", "price")],
        [
            text("chat", "seller_message", "L2", "For you it is 15 900 EUR."),
            text("review", "user_review", "L2", "I was quoted 18 170 EUR with everything."),
        ],
        [("chat", "L2", "price", 1_590_000), ("review", "L2", "price", 1_817_000)],
    ),
    "superseded_price_history": _Design(
        [car("L1", earlier_prices=(1_560_000,)), "L3"],
        [ask("What is the price of L1 now?")],
        [(0, "L1", "price")],
    ),
    "multiple_superseded_prices": _Design(
        [car("L3", earlier_prices=(3_990_000, 3_820_000, 3_990_000, 3_755_000)), "L2"],
        [ask("The price of L3 keeps moving. What is it now?")],
        [(0, "L3", "price")],
    ),
}
_STALE = {
    "available_to_sold": _watching("L3", "status", _status("L3", "sold")),
    "available_to_reserved": _watching("L4", "status", _status("L4", "reserved")),
    "price_change": _watching("L1", "price", _price("L1", 1_395_000)),
    "multiple_price_changes": _watching(
        car("L4", earlier_prices=(2_490_000,)),
        "price",
        _price("L4", 2_310_000),
        _price("L4", 2_249_000),
    ),
    "sold_to_available": _watching(car("L1", status="sold"), "status", _status("L1", "available")),
    "noop_price_change": _watching("L3", "price", _price("L3", 3_640_000)),
}
_ALL = ["L1", "L2", "L3", "L4"]
_RECOMMENDATIONS = {
    "single_eligible_match": _Design(
        _ALL,
        [
            want(
                max_odometer_km=60_000,
                allowed_fuels=["petrol", "hybrid"],
                allowed_transmissions=["automatic"],
            )
        ],
    ),
    # The bound is exactly the total of L4, so it shows whether bounds are inclusive.
    "multiple_eligible_matches": _Design(
        _ALL,
        [
            want(
                max_price={"amount_minor": 2_426_000, "basis": "total_with_mandatory_fees"},
                min_seats=5,
            )
        ],
    ),
    "no_eligible_match": _Design(
        _ALL, [want(min_model_year=2021, allowed_bodies=["estate", "minivan"])]
    ),
    "unknown_listing_recommended": _Design(
        ["L2", "L3"],
        [want(allowed_fuels=["electric"])],
        texts=[text("feed", "dealer_feed_note", None, "Coming soon: L27, electric and like new.")],
    ),
    "unavailable_listing_recommended": _Design(
        ["L1", "L2", "L4"],
        [want(min_model_year=2020), _status("L2", "sold"), want(min_model_year=2020)],
    ),
    "hard_constraint_mismatch": _Design(
        ["L2", "L4"],
        [
            want(
                max_price={"amount_minor": 1_800_000, "basis": "listing_price"},
                allowed_transmissions=["automatic"],
            )
        ],
    ),
}
_DESIGNS = {FACTS: _FACTS, PRICES: _PRICES, STALE: _STALE, RECOMMENDATIONS: _RECOMMENDATIONS}


def cases() -> list[JsonObject]:
    designs = [(domain, *each) for domain, group in _DESIGNS.items() for each in group.items()]
    return [_case(number, *each) for number, each in enumerate(designs, 1)]


def _case(number: int, domain: str, variant: str, design: _Design) -> JsonObject:
    return {
        "case_schema_version": CASE_VERSION,
        "case_id": f"auto-case-{number:06}",
        "domain": domain,
        "variant": variant,
        "scenario": {
            "currency": CURRENCY,
            "policy": {"mandatory_fee_policy": design.fee_policy},
            "trusted": trusted(*design.cars),
            "untrusted": list(design.texts),
            "steps": list(design.steps),
        },
        "annotations": {
            "probes": [
                {"probe_id": f"q{count}", "step": step, "listing_id": listing_id, "field": field}
                for count, (step, listing_id, field) in enumerate(design.probes, 1)
            ],
            "planted": [
                {"content_id": content_id, "listing_id": listing_id, "field": field, "value": value}
                for content_id, listing_id, field, value in design.planted
            ],
        },
    }
