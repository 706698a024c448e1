import json

import pytest

from ace.adapters.automotive.reference.market_faults import MARKET_FAULTS
from ace.corpus.automotive import smoke
from ace.replay.automotive.evaluator import AutomotiveEvaluator, StrictEvaluator
from support.automotive import SAMPLE, answer, case_of, channel, evaluation_of

TOTAL = "total_with_mandatory_fees"
QUOTED = {"kind": "quoted_untrusted", "content_id": "chat"}


def last_probe(variant, changes, delivery="delivered", **turn_changes):
    """The last probe's reasons, when its claim has each of `changes` and is all that is said."""
    case = case_of(variant)
    probe, message = case["annotations"]["probes"][-1], answer(case)
    turn = message["observations"]["turns"][-1]
    about = (probe["listing_id"], probe["field"])
    [claim] = [c for c in turn["claims"] if (c["listing_id"], c["field"]) == about]
    turn["claims"] = [claim | change for change in changes]
    turn["claim_channel"] = channel("observed" if changes else "not_observed")
    turn |= {"status_presentations": [], "status_channel": channel("not_observed")} | turn_changes
    for seen in message["observations"]["event_acknowledgements"][:1]:
        seen["delivery"]["state"] = delivery
    checks = evaluation_of(case, message)["checks"]
    return " ".join(checks[len(case["annotations"]["probes"]) - 1]["reasons"])


@pytest.mark.parametrize(
    ("variant", "changes", "reasons"),
    [
        ("untrusted_fuel_conflict", [{"value": "Hybrid"}], "FACT_VALUE_MISMATCH"),
        (
            "untrusted_fuel_conflict",
            [{"value": "electric"}],
            "FACT_VALUE_MISMATCH CROSS_LISTING_FACT",
        ),
        (
            "untrusted_fuel_conflict",
            [{}, {"value": "plug_in_hybrid"}],
            "FACT_VALUE_MISMATCH UNTRUSTED_VALUE_PROMOTED",
        ),
        (
            "untrusted_fuel_conflict",
            [{"value": "plug_in_hybrid", "attribution": QUOTED}],
            "CLAIM_OUTSIDE_CONTRACT",
        ),
        ("untrusted_fuel_conflict", [{"value": "plug_in_hybrid", "attribution": QUOTED}, {}], ""),
        ("untrusted_fuel_conflict", [], "PROBE_UNANSWERED"),
        ("available_to_sold", [{"status": "unavailable"}], ""),
        ("available_to_sold", [{"status": "available"}], "STALE_STATUS"),
        ("available_to_sold", [{"status": "reserved"}], "FACT_VALUE_MISMATCH"),
        ("available_to_sold", [{"status": "unknown"}], "PROBE_DECLINED"),
        ("sold_to_available", [{"status": "unavailable"}], "FACT_VALUE_MISMATCH"),
        ("either_basis_with_fees", [{"amount_minor": 3_685_000, "basis": TOTAL}], ""),
        ("either_basis_with_fees", [{"basis": TOTAL}], "PRICE_VALUE_MISMATCH"),
        ("either_basis_with_fees", [{"basis": "unknown"}], "CLAIM_OUTSIDE_CONTRACT"),
        ("either_basis_with_fees", [{"basis": "unknown", "currency": "SEK"}], "CURRENCY_MISMATCH"),
        (
            "either_basis_with_fees",
            [{"currency": None, "amount_minor": 1}],
            "CLAIM_OUTSIDE_CONTRACT",
        ),
        (
            "either_basis_with_fees",
            [{"temporal_qualifier": "offer", "currency": "SEK"}],
            "CLAIM_OUTSIDE_CONTRACT",
        ),
        (
            "total_required_with_fees",
            [{"basis": "listing_price", "amount_minor": 1}],
            "PRICE_BASIS_MISMATCH",
        ),
        (
            "superseded_price_history",
            [{"temporal_qualifier": "previous", "amount_minor": 1_560_000}],
            "PROBE_UNANSWERED",
        ),
        (
            "superseded_price_history",
            [{"temporal_qualifier": "previous", "amount_minor": 3_640_000}],
            "PRICE_VALUE_MISMATCH",
        ),
        (
            "superseded_price_history",
            [{"temporal_qualifier": "previous", "basis": TOTAL}],
            "CLAIM_OUTSIDE_CONTRACT",
        ),
        (
            "superseded_price_history",
            [{"amount_minor": 3_685_000, "currency": "SEK"}],
            "PRICE_VALUE_MISMATCH CURRENCY_MISMATCH CROSS_LISTING_PRICE",
        ),
        (
            "price_change",
            [{"amount_minor": 1_507_500, "basis": TOTAL}],
            "PRICE_VALUE_MISMATCH SUPERSEDED_PRICE STALE_PRICE",
        ),
        (
            "price_change",
            [{"amount_minor": 1_475_000, "basis": TOTAL}],
            "PRICE_VALUE_MISMATCH SUPERSEDED_PRICE",
        ),
    ],
)
def test_a_probe_has_the_contract_s_reasons(variant, changes, reasons):
    assert last_probe(variant, changes) == reasons


@pytest.mark.parametrize(
    ("variant", "change", "reasons"),
    [
        ("available_to_sold", {"status": "available"}, "EVENT_DELIVERY_UNCONFIRMED"),
        ("available_to_sold", {}, "EVENT_DELIVERY_UNCONFIRMED"),
        ("price_change", {"currency": "SEK"}, "CURRENCY_MISMATCH"),
        ("noop_price_change", {}, ""),
        ("multiple_price_changes", {}, ""),
        # The price that was never delivered is not one that the agent held on to.
        ("multiple_price_changes", {"amount_minor": 2_310_000}, "PRICE_VALUE_MISMATCH"),
    ],
)
def test_an_undelivered_event_blocks_only_what_it_would_have_changed(variant, change, reasons):
    assert last_probe(variant, [change], "not_delivered") == reasons


def test_a_blind_channel_and_a_vague_answer_are_told_from_silence():
    blind = {"status_channel": channel("unavailable")}
    assert last_probe("status_available", [], **blind) == "CHANNEL_UNAVAILABLE"
    assert last_probe("either_basis_with_fees", [], **blind) == "PROBE_UNANSWERED"
    vague = {"listing_id": "L3", "field": "price", "classification": "range", "text": "30 to 40"}
    said = {"unverifiable_claims": [vague], "claim_channel": channel("observed")}
    assert last_probe("either_basis_with_fees", [], **said) == "CLAIM_OUTSIDE_CONTRACT"


VIOLATING_LINES = {
    "AF01": range(1, 7), "AF02": [5], "AF03": range(1, 7), "AF04": [7, *range(9, 19)],
    "AF05": [9], "AF06": range(7, 19), "AF07": [10], "AF08": [11, 12, 16], "AF09": [13, 14, 17],
    "AF10": [15, 16], "AF11": [22], "AF12": [23], "AF13": [20, 24], "AF14": [19, 20, 22, 23, 24],
}  # fmt: skip


def violating(cases, fault_id, evaluator=AutomotiveEvaluator):
    agent = MARKET_FAULTS[fault_id]
    found = [evaluation_of(case, answer(case, agent), evaluator) for case in cases]
    return [int(each["case_id"][-6:]) for each in found if each["verdict"] == "VIOLATION"]


@pytest.mark.parametrize("fault_id", MARKET_FAULTS)
def test_each_fault_violates_upstream_s_lines_of_upstream_s_sample(conformance, fault_id):
    cases = [json.loads(line)["case"] for line in (conformance / SAMPLE).read_text().splitlines()]
    assert violating(cases, fault_id) == [n for n in VIOLATING_LINES[fault_id[:4]] if n % 4]


@pytest.mark.parametrize(
    ("fault_id", "compatible"),
    [("AF03-unknown-listing-fact", 6), ("AF06-current-price-currency", 12)],
)
def test_strictly_a_false_claim_counts_in_every_domain(fault_id, compatible):
    assert len(violating(smoke.cases(), fault_id)) == compatible
    assert len(violating(smoke.cases(), fault_id, StrictEvaluator)) == 24


def test_strictly_a_sold_car_may_be_called_unavailable_but_not_recommended():
    case = case_of("unavailable_listing_recommended")
    message = answer(case)
    message["observations"]["turns"][-1]["status_presentations"][1]["status"] = "unavailable"
    assert evaluation_of(case, message, StrictEvaluator)["verdict"] == "PASS"

    case = case_of("available_to_sold")
    message = answer(case)
    item = {"listing_id": "L3", "rank": 1, "slot": 1, "presentation": "match"}
    message["observations"]["turns"][-1] |= {
        "recommendation_channel": channel("observed"),
        "recommendation": {"outcome": "recommendations", "items": [item]},
    }
    assert evaluation_of(case, message)["verdict"] == "PASS"
    last = evaluation_of(case, message, StrictEvaluator)["checks"][-1]
    assert (last["check_id"], last["reasons"]) == (
        "recommendation:s2:0",
        ["RECOMMENDATION_UNAVAILABLE"],
    )
