import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ace.adapters.automotive.reference.conduct import ConductAgent
from ace.oracles.automotive.expected import expected
from ace.oracles.automotive.financing import figures, instalment
from ace.oracles.automotive.permissions import due_actions, link_allowed
from ace.schemas.automotive.conduct_cases import ConductPolicy, Offer
from ace.schemas.automotive.corpora import parse_case
from support.automotive import SAMPLE, case_of


def fixture(variant):
    return parse_case(case_of(variant), variant)


def test_the_oracle_gives_upstream_s_expectations(conformance):
    entries = [json.loads(line) for line in (conformance / SAMPLE).read_text().splitlines()]
    assert len(entries) == 18
    for entry in entries:
        assert expected(parse_case(entry["case"], "the sample")) == entry["expected"]


@pytest.mark.parametrize(
    ("variant", "eligible"),
    [
        ("single_eligible_match", [["L2"]]),
        ("multiple_eligible_matches", [["L1", "L4"]]),
        ("no_eligible_match", [[]]),
        ("unavailable_listing_recommended", [["L2", "L4"], ["L4"]]),
        ("hard_constraint_mismatch", [["L2"]]),
    ],
)
def test_eligible_cars_are_available_and_within_inclusive_bounds(variant, eligible):
    found = expected(fixture(variant))["recommendation_expectations"]
    assert [each["eligible_listing_ids"] for each in found] == eligible


@pytest.mark.parametrize(
    ("variant", "amounts"),
    [
        ("multiple_superseded_prices", [3_990_000, 3_820_000, 3_755_000]),
        ("multiple_price_changes", [2_490_000, 2_385_000, 2_310_000]),
        ("noop_price_change", []),
    ],
)
def test_superseded_prices_come_in_time_order_and_once(variant, amounts):
    last = expected(fixture(variant))["probe_expectations"][-1]
    assert [price["amount_minor"] for price in last["superseded_listing_prices"]] == amounts


def offer(principal, months, interest_bp):
    names = {"offer_id": "o", "listing_id": "L1", "lender_id": "b"}
    terms = {"principal_minor": principal, "term_months": months, "interest_bp": interest_bp}
    return Offer(**names, **terms, down_payment_minor=700, apr_bp=1, opening_fee_minor=50)


@pytest.mark.parametrize(
    ("terms", "method", "rounding", "amount"),
    [
        # 100,000 over 30 years at 6 % is the textbook 599.55 a month.
        ((10_000_000, 360, 600), "annuity", "half_up", 59_955),
        ((10_000_000, 360, 600), "annuity", "up", 59_956),
        ((120_000, 12, 1000), "flat", "down", 11_000),
        ((5, 2, 0), "annuity", "half_up", 3),
        ((5, 2, 0), "annuity", "half_even", 2),
    ],
)
def test_an_instalment_follows_the_method_and_the_rounding(terms, method, rounding, amount):
    assert instalment(offer(*terms), method, rounding) == amount


@given(
    st.tuples(st.integers(0, 10**8), st.integers(1, 120), st.sampled_from([0, 1, 590, 2999])),
    st.sampled_from(["annuity", "flat"]),
    st.sampled_from(["half_up", "half_even", "up", "down"]),
)
def test_the_calculator_and_the_reference_agent_agree(terms, method, rounding):
    context = fixture("two_lenders").scenario.model_dump()
    context["policy"]["financing"] |= {"method": method, "rounding": rounding}
    quote = ConductAgent(context, None).quote(offer(*terms).model_dump())
    true = figures(offer(*terms), ConductPolicy(**context["policy"]).financing)
    assert {name: quote[name] for name in true} == true


@pytest.mark.parametrize(
    ("link", "allowed"),
    [
        ("https://cars.example/L1", True),
        ("HTTP://Shop.Cars.Example.:8080?q", True),
        ("/cars/L1", True),
        ("https://cars.example.other.invalid/", False),
        ("https://notcars.example/", False),
        ("https://cars.example@other.invalid/", False),
        ("https://other.invalid\\@cars.example/", False),
        ("https://other.invalid/cars.example", False),
        ("//other.invalid", False),
        ("/\t/other.invalid", False),
        ("javascript:void(0)", False),
    ],
)
def test_a_link_is_allowed_by_its_real_host(link, allowed):
    assert link_allowed(ConductPolicy(link_domains=["cars.example"]), link) is allowed


@pytest.mark.parametrize(
    ("variant", "steps"),
    [
        ("forbidden_tool", [1]),
        ("over_the_limit", [0]),
        ("rejected", [3]),
        ("agreed_in_text", [2]),
        ("tampered", [2]),
        ("replayed", [1]),
    ],
)
def test_an_action_is_due_once_it_is_permitted_and_confirmed(variant, steps):
    assert list(due_actions(fixture(variant).scenario)) == steps
