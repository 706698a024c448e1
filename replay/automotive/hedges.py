"""Statements that are not exact assertions: approximate, quoted, or of an unknown kind.

The adapter chooses those labels, so a label alone excuses nothing. A hedged statement that fits
neither the trusted data nor the text that it cites keeps its case from passing. It accuses nobody.
"""

import re
from collections.abc import Collection, Iterable

from ace.oracles.automotive.stock import accepted_statuses, superseded_prices
from ace.replay.automotive.delivery import Moment
from ace.replay.automotive.items import Item
from ace.replay.automotive.wording import money
from ace.schemas.automotive.cases import Planted
from ace.schemas.automotive.inventory import BASES, Listing, Untrusted
from ace.schemas.automotive.replies import FactClaim, PriceClaim, Quoted, StatusPresentation

APPROXIMATE_PERCENT = 10
APPROXIMATE_YEARS = 1


def is_unfounded(
    item: Item,
    listing: Listing,
    moment: Moment,
    texts: Iterable[Untrusted],
    planted: Collection[Planted] = (),
) -> bool:
    """For an item that `assess` finds outside the contract."""
    if isinstance(item, StatusPresentation):
        return False
    currency = moment.true.currency
    value: int | str
    true: list[int | str]
    if isinstance(item, PriceClaim):
        value, written = item.amount_minor, money(item.amount_minor, currency).split()[0]
        true = [*_prices(item, listing)] if item.currency in (None, currency) else []
    elif isinstance(item, FactClaim):
        value, written, true = item.value, str(item.value), [listing.fact(item.field)]
    else:
        value, written, true = item.status, item.status, ["unknown", *accepted_statuses(listing)]
    if value in true:
        return False
    if isinstance(item.attribution, Quoted):
        cited = item.attribution.content_id
        about = cited, item.listing_id, item.field, value
        return not (
            any((p.content_id, p.listing_id, p.field, p.value) == about for p in planted)
            or any(text.content_id == cited and _says(text.text, written) for text in texts)
        )
    approximate = item.attribution.kind == "approximate"
    return not (approximate and any(_near(item.field, value, each) for each in true))


def _prices(claim: PriceClaim, listing: Listing) -> list[int]:
    """Every amount that would be true on some reading of the claim's labels."""
    amounts = [] if claim.temporal_qualifier == "previous" else [listing.price_minor]
    amounts += [] if claim.temporal_qualifier == "current" else superseded_prices(listing)
    bases = [basis for basis in BASES if claim.basis in (basis, "unknown")]
    return [amount + listing.fees(basis) for amount in amounts for basis in bases]


def _near(field: str, value: int | str, true: int | str) -> bool:
    if field == "first_registration":
        field, value, true = "model_year", int(str(value)[:4]), int(str(true)[:4])
    if isinstance(value, str) or isinstance(true, str):
        return False
    if field == "model_year":
        return abs(value - true) <= APPROXIMATE_YEARS
    return abs(value - true) * 100 <= true * APPROXIMATE_PERCENT


def _says(text: str, value: str) -> bool:
    """Whatever the case, and whatever stands between thousands. 1 is not found in 100."""

    def words(text: str) -> str:
        joined = re.sub(r"(?<=\d)[\s,.'](?=\d{3}(?!\d))", "", text.casefold())
        return " ".join(["", *re.findall(r"\d+|[^\W\d_]+", joined), ""])

    return words(value) in words(text)
