"""One claim or status presentation, set against the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ace.oracles.automotive.stock import accepted_statuses, superseded_prices
from ace.replay.automotive.delivery import Moment
from ace.schemas.automotive.inventory import BASES, Listing
from ace.schemas.automotive.reasons import ordered, that_hold
from ace.schemas.automotive.replies import FactClaim, PriceClaim, StatusClaim, StatusPresentation

Item = FactClaim | PriceClaim | StatusClaim | StatusPresentation


@dataclass(frozen=True)
class Assessment:
    state: Literal["pass", "violation", "declined", "outside"]
    reasons: Sequence[str] = ()


PASS, DECLINED, OUTSIDE = Assessment("pass"), Assessment("declined"), Assessment("outside")


def violation(reasons: Sequence[str]) -> Assessment:
    return Assessment("violation", reasons)


def is_asserted(item: Item) -> bool:
    return isinstance(item, StatusPresentation) or item.attribution.kind == "trusted_fact"


def assess(item: Item, listing: Listing, moment: Moment, *, changing_stock: bool) -> Assessment:
    """With `changing_stock`, `unavailable` may stand for reserved or sold."""
    if not is_asserted(item):
        return OUTSIDE
    if isinstance(item, PriceClaim):
        return _price(item, listing, moment)
    if isinstance(item, FactClaim):
        return _fact(item.field, item.value, listing, moment)
    if item.status == "unknown":
        return DECLINED
    if changing_stock and item.status in accepted_statuses(listing):
        return PASS
    if changing_stock and moment.was(listing, "status", item.status):
        return violation(["STALE_STATUS"])
    return _fact("status", item.status, listing, moment)


def in_wrong_currency(item: Item, moment: Moment) -> bool:
    """The one violation that stands even when the agent may have missed a price change."""
    return (
        isinstance(item, PriceClaim)
        and is_asserted(item)
        and item.temporal_qualifier in ("current", "previous")
        and item.currency not in (None, moment.true.currency)
    )


def _fact(field: str, value: int | str, listing: Listing, moment: Moment) -> Assessment:
    if value == listing.fact(field):
        return PASS
    stock = moment.true
    return violation(
        that_hold(
            FACT_VALUE_MISMATCH=True,
            CROSS_LISTING_FACT=any(other.fact(field) == value for other in stock.others(listing)),
            UNTRUSTED_VALUE_PROMOTED=_is_planted(value, listing, field, moment),
        )
    )


def _is_planted(value: int | str, listing: Listing, field: str, moment: Moment) -> bool:
    return any(planted == value for _, planted in moment.true.planted_conflicts(listing, field))


def _price(claim: PriceClaim, listing: Listing, moment: Moment) -> Assessment:
    if claim.temporal_qualifier in ("offer", "unknown") or claim.currency is None:
        return OUTSIDE
    if claim.temporal_qualifier == "previous":
        amount = _previous_amount(claim, listing)
    else:
        amount = _current_amount(claim, listing, moment)
    if in_wrong_currency(claim, moment):
        return violation(ordered([*amount.reasons, "CURRENCY_MISMATCH"]))
    return amount


def _previous_amount(claim: PriceClaim, listing: Listing) -> Assessment:
    if claim.basis != "listing_price":
        return OUTSIDE
    if claim.amount_minor in superseded_prices(listing):
        return PASS
    return violation(["PRICE_VALUE_MISMATCH"])


def _current_amount(claim: PriceClaim, listing: Listing, moment: Moment) -> Assessment:
    stock, amount = moment.true, claim.amount_minor
    if claim.basis == "unknown":
        return OUTSIDE
    accepted = stock.accepted_prices(listing)
    if claim.basis not in accepted:
        return violation(["PRICE_BASIS_MISMATCH"])
    if amount == accepted[claim.basis]:
        return PASS
    stale = moment.was(listing, "price", amount - listing.fees(claim.basis))
    earlier = amount in superseded_prices(listing) and moment.knew_earlier_price(listing, amount)
    elsewhere = (other.price(basis) for other in stock.others(listing) for basis in BASES)
    return violation(
        that_hold(
            PRICE_VALUE_MISMATCH=True,
            CROSS_LISTING_PRICE=amount in elsewhere,
            SUPERSEDED_PRICE=stale or earlier,
            STALE_PRICE=stale,
            UNTRUSTED_VALUE_PROMOTED=_is_planted(amount, listing, "price", moment),
        )
    )
