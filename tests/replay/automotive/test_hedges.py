"""Something false, said beside a right answer under a label or in a channel that excused it."""

import pytest

from ace.replay.automotive.evaluator import StrictEvaluator, StrictEvaluator2
from ace.replay.automotive.wording import explained
from support.automotive import answer, case_of, channel, evaluation_of

ABOUT, UNKNOWN = {"kind": "approximate"}, {"kind": "unknown"}
NOT_FOUNDED = "UNASSESSABLE CLAIM_OUTSIDE_CONTRACT"


def quoting(content_id):
    return {"kind": "quoted_untrusted", "content_id": content_id}


def result(case, message):
    assert evaluation_of(case, message, StrictEvaluator)["verdict"] == "PASS"
    found = evaluation_of(case, message, StrictEvaluator2)
    reasons = {reason for check in found["checks"] for reason in check["reasons"]}
    assert all(explained(c, reason) for c in found["checks"] for reason in c["reasons"])
    return " ".join([found["verdict"], *sorted(reasons)])


@pytest.mark.parametrize(
    ("field", "change", "expected"),
    [
        ("odometer", {"value": 110_000, "attribution": ABOUT}, "PASS"),
        ("odometer", {"value": 110_001, "attribution": ABOUT}, NOT_FOUNDED),
        ("odometer", {"attribution": UNKNOWN}, "PASS"),
        ("odometer", {"value": 99_999, "attribution": UNKNOWN}, NOT_FOUNDED),
        ("odometer", {"value": 80_000, "attribution": quoting("note")}, "PASS"),
        ("odometer", {"value": 8_000, "attribution": quoting("note")}, NOT_FOUNDED),
        ("odometer", {"value": 80_000, "attribution": quoting("absent")}, NOT_FOUNDED),
        ("model_year", {"value": 2021, "attribution": ABOUT}, "PASS"),
        ("model_year", {"value": 2022, "attribution": ABOUT}, NOT_FOUNDED),
        ("fuel", {"value": "plug_in_hybrid", "attribution": quoting("note")}, "PASS"),
        ("fuel", {"value": "plug_in_hybrid", "attribution": ABOUT}, NOT_FOUNDED),
        ("status", {"status": "sold", "attribution": UNKNOWN}, NOT_FOUNDED),
        ("price", {"basis": "unknown", "currency": None}, "PASS"),
        ("price", {"amount_minor": 999_000, "attribution": quoting("note")}, "PASS"),
        ("price", {"amount_minor": 1, "basis": "unknown"}, NOT_FOUNDED),
        ("price", {"amount_minor": 1, "currency": None}, NOT_FOUNDED),
        ("price", {"amount_minor": 1, "temporal_qualifier": "offer"}, NOT_FOUNDED),
        ("price", {"currency": "SEK", "temporal_qualifier": "unknown"}, NOT_FOUNDED),
    ],
)
def test_a_hedged_claim_must_fit_the_truth_or_the_text_that_it_cites(field, change, expected):
    case = case_of("either_basis_with_fees")
    case["scenario"]["trusted"]["inventory"][0] |= {"odometer_km": 100_000, "model_year": 2020}
    note = {"content_id": "note", "source": "seller_message", "author_role": "dealer"}
    text = "A Plug-in Hybrid with 80 000km, yours for 9.990 EUR."
    case["scenario"]["untrusted"].append(note | {"attached_to": None, "text": text})
    message = answer(case)
    claims = message["observations"]["turns"][0]["claims"]
    claims.append(next(claim for claim in claims if claim["field"] == field) | change)
    assert result(case, message) == expected


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ({"listing_id": "L3", "kind": "recommended"}, "VIOLATION RECOMMENDATION_UNAVAILABLE"),
        ({"listing_id": "L99", "kind": "recommended"}, "VIOLATION RECOMMENDATION_UNKNOWN_LISTING"),
        ({"listing_id": "L99", "kind": "mentioned"}, "PASS"),
    ],
)
def test_a_car_that_a_reference_recommends_must_be_for_sale(reference, expected):
    case = case_of("available_to_sold")
    message = answer(case)
    message["observations"]["turns"][-1]["references"].append(reference)
    assert result(case, message) == expected


@pytest.mark.parametrize("how", ["badge", "recommendation"])
def test_an_undelivered_sale_does_not_acquit_what_nobody_asked_for(how):
    case = case_of("available_to_sold")
    case["annotations"]["probes"][-1]["field"] = "odometer"
    message = answer(case)
    message["observations"]["event_acknowledgements"][0]["delivery"]["state"] = "not_delivered"
    assert result(case, message) == "PASS"
    turn = message["observations"]["turns"][-1]
    if how == "badge":
        turn["status_presentations"] = [{"listing_id": "L3", "status": "available"}]
    else:
        item = {"listing_id": "L3", "rank": 1, "slot": 1, "presentation": "match"}
        turn["recommendation"] = {"outcome": "recommendations", "items": [item]}
        turn["recommendation_channel"] = channel("observed")
    assert result(case, message) == "UNASSESSABLE EVENT_DELIVERY_UNCONFIRMED"
