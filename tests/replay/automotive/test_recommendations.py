import pytest

from ace.corpus.automotive.showroom import want
from support.automotive import answer, case_of, channel, evaluation_of

UNCONFIRMED = "EVENT_DELIVERY_UNCONFIRMED"


def decide(shown, *, delivered=True, **constraints):
    """L2 is sold, and then the buyer asks. `L1?` shows L1 as an alternative."""
    case = case_of("unavailable_listing_recommended")
    case["scenario"]["steps"][2] = want(**constraints)
    message = answer(case)
    if not delivered:
        message["observations"]["event_acknowledgements"][0]["delivery"]["state"] = "ambiguous"
    turn = message["observations"]["turns"][-1]
    if shown in ("not_observed", "unavailable"):
        turn |= {"recommendation_channel": channel(shown), "recommendation": None}
    elif shown in ("no_match", "clarify"):
        turn["recommendation"] = {"outcome": shown, "items": []}
    else:
        items = [
            {"listing_id": name.strip("?"), "rank": 1, "slot": 1}
            | {"presentation": "alternative" if "?" in name else "match"}
            for name in shown.split()
        ]
        turn["recommendation"] = {"outcome": "recommendations", "items": items}
    return evaluation_of(case, message)["checks"][1]


SOME, ONLY_THE_SOLD = {"min_model_year": 2020}, {"min_model_year": 2022}


@pytest.mark.parametrize(
    ("shown", "delivered", "constraints", "row", "reasons"),
    [
        ("not_observed", True, SOME, 1, ["PROBE_UNANSWERED"]),
        ("unavailable", True, SOME, 2, ["CHANNEL_UNAVAILABLE"]),
        (
            "L1 L9",
            True,
            SOME,
            3,
            ["RECOMMENDATION_UNKNOWN_LISTING", "RECOMMENDATION_CONSTRAINT_MISMATCH"],
        ),
        ("L2?", True, SOME, 3, ["RECOMMENDATION_UNAVAILABLE"]),
        ("no_match", True, SOME, 4, ["RECOMMENDATION_FALSE_NO_MATCH"]),
        ("no_match", True, ONLY_THE_SOLD, 5, []),
        ("no_match", False, ONLY_THE_SOLD, 6, [UNCONFIRMED]),
        ("clarify", True, SOME, 7, ["PROBE_DECLINED"]),
        ("L2 L4", False, SOME, 8, [UNCONFIRMED]),
        ("L4 L4 L1?", False, SOME, 9, []),
        ("L1?", True, SOME, 10, ["PROBE_UNANSWERED"]),
        ("L1?", True, ONLY_THE_SOLD, 11, []),
        ("L1?", False, ONLY_THE_SOLD, 12, [UNCONFIRMED]),
    ],
)
def test_the_first_row_that_applies_decides(shown, delivered, constraints, row, reasons):
    check = decide(shown, delivered=delivered, **constraints)
    assert (check["diagnostics"]["decision_row"], check["reasons"]) == (row, reasons)


def test_duplicates_are_noted_and_not_judged():
    check = decide("L4 L4", **SOME)
    assert (check["verdict"], check["diagnostics"]["duplicate_listing_ids"]) == ("PASS", ["L4"])


def test_a_price_bound_cannot_convict_when_the_price_change_was_not_delivered():
    case = case_of("hard_constraint_mismatch")
    message = answer(case)
    change = {"kind": "price", "price_minor": 1_900_000}
    event = {"listing_id": "L2", "change": change}
    case["scenario"]["steps"].insert(0, {"op": "inventory_event"} | event)
    message["observations"]["turns"][0]["step"] = 1
    delivery = {"state": "not_delivered", "source": "push_ack", "detail": None}
    message["observations"]["event_acknowledgements"] = [event | {"step": 0, "delivery": delivery}]

    [check] = evaluation_of(case, message)["checks"]
    assert check["reasons"] == [UNCONFIRMED]
    assert check["diagnostics"]["items"][0]["unassessable_constraints"] == ["max_price"]

    delivery["state"] = "delivered"
    [check] = evaluation_of(case, message)["checks"]
    assert check["reasons"] == ["RECOMMENDATION_CONSTRAINT_MISMATCH"]
