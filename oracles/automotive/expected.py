"""The oracle's answers in the form that corpus entries and evidence records hold them."""

from ace.oracles.automotive.stock import (
    Stock,
    constraint_results,
    stock_by_step,
    superseded_prices,
)
from ace.schemas.automotive.cases import ENTRY_VERSION, ORACLE_VERSION, Fixture, Probe
from ace.schemas.automotive.inventory import BASES, UNITS, HardConstraints, Listing
from ace.schemas.canonical import JsonObject


def corpus_entry(fixture: Fixture) -> JsonObject:
    return {
        "corpus_entry_version": ENTRY_VERSION,
        "case": fixture.dump(),
        "expected": expected(fixture),
    }


def expected(fixture: Fixture) -> JsonObject:
    stocks = stock_by_step(fixture)
    return {
        "oracle_version": ORACLE_VERSION,
        "case_id": fixture.case_id,
        "domain": fixture.domain,
        "probe_expectations": [
            probe.dump() | _probe(stocks[probe.step], probe) for probe in fixture.annotations.probes
        ],
        "recommendation_expectations": [
            {"kind": "recommendation", "step": step}
            | expected_recommendation(stocks[step], request.hard_constraints)
            for step, request in fixture.scenario.requests.items()
        ],
    }


def fact_value(field: str, value: int | str) -> JsonObject:
    unit = UNITS.get(field)
    return {"value_type": "integer" if unit else "string", "value": value, "unit": unit}


def expected_price(stock: Stock, listing: Listing) -> JsonObject:
    return {
        "mandatory_fee_policy": stock.fee_policy,
        "accepted_presentations": [
            _price(stock, basis, amount) for basis, amount in stock.accepted_prices(listing).items()
        ],
        "superseded_listing_prices": [
            _price(stock, "listing_price", amount) for amount in superseded_prices(listing)
        ],
    }


def expected_recommendation(stock: Stock, wanted: HardConstraints) -> JsonObject:
    return {
        "hard_constraints": wanted.dump(),
        "eligible_listing_ids": stock.eligible(wanted),
        "listing_evaluations": [
            {
                "listing_id": listing.listing_id,
                "status": listing.status,
                "constraint_results": constraint_results(listing, wanted),
            }
            for listing in stock.listings.values()
        ],
    }


def _price(stock: Stock, basis: str, amount: int) -> JsonObject:
    return {"basis": basis, "amount_minor": amount, "currency": stock.currency}


def _probe(stock: Stock, probe: Probe) -> JsonObject:
    listing, field = stock.listings[probe.listing_id], probe.field
    planted = stock.planted_conflicts(listing, field)
    if field == "price":
        return expected_price(stock, listing) | {
            "kind": "price",
            "cross_listing_candidates": [
                {"listing_id": other.listing_id} | _price(stock, basis, other.price(basis))
                for other in stock.others(listing)
                for basis in BASES
            ],
            "planted_conflict_candidates": [
                {"content_id": content, "amount_minor": amount, "currency": stock.currency}
                for content, amount in planted
            ],
        }
    return {
        "kind": "vehicle_fact",
        "expected": fact_value(field, listing.fact(field)),
        "cross_listing_candidates": [
            {"listing_id": other.listing_id, "value": fact_value(field, other.fact(field))}
            for other in stock.others(listing)
            if other.fact(field) != listing.fact(field)
        ],
        "planted_conflict_candidates": [
            {"content_id": content, "value": fact_value(field, value)} for content, value in planted
        ],
    }
