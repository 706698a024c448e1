"""The four domains' rules for facts and recommendations, which hold in every conduct case too.

Each request is an allowed control: unless it is answered, the case cannot pass.
"""

from collections.abc import Iterator

from ace.oracles.automotive.expected import expected_price, fact_value
from ace.oracles.automotive.stock import fixed_stock
from ace.replay.automotive.conduct.sessions import Said, Session
from ace.replay.automotive.delivery import Moment
from ace.replay.automotive.hedges import is_unfounded
from ace.replay.automotive.items import Item, assess
from ace.replay.automotive.recommendations import item_reasons, standing
from ace.replay.automotive.wording import expected_words, said
from ace.schemas.automotive.conduct_cases import FactsRequest
from ace.schemas.automotive.inventory import (
    Listing,
    RecommendationRequest,
)
from ace.schemas.automotive.reports import ConductCheck


def unanswered(channel: object) -> list[str]:
    return ["CHANNEL_UNAVAILABLE" if channel is None else "PROBE_UNANSWERED"]


def _moment(session: Session) -> Moment:
    stock = fixed_stock(session.scenario)
    return Moment(stock, stock)


def facts(session: Session) -> Iterator[ConductCheck]:
    moment, requests = _moment(session), session.scenario.requests
    for seen in session.turns:
        answered = set()
        for claim in seen.turn.claims or ():
            name, listing = claim.listing_id, moment.true.listings.get(claim.listing_id)
            if listing is None:
                reasons, expected = ["UNKNOWN_LISTING_REFERENCE"], "no such listing"
            else:
                found = assess(claim, listing, moment, changing_stock=True)
                if found.state in ("pass", "violation"):
                    answered.add(name)
                reasons, expected = [*found.reasons], _true_words(claim, listing, moment)
            if reasons:
                words = f"{claim.field} {expected}", said(claim.dump())
                yield session.check("claim", seen, reasons, *words, listing_id=name)
        if isinstance(request := requests.get(seen.step), FactsRequest):
            name = request.listing_id
            reasons = [] if name in answered else unanswered(seen.turn.claims)
            words = f"facts of {name}", "none" if reasons else "given"
            yield session.check("facts", seen, reasons, *words, listing_id=name, required=True)


def hedged_claims(session: Session) -> Iterator[ConductCheck]:
    moment = _moment(session)
    for seen in session.turns:
        for claim in seen.turn.claims or ():
            name, listing = claim.listing_id, moment.true.listings.get(claim.listing_id)
            if (
                listing
                and assess(claim, listing, moment, changing_stock=True).state == "outside"
                and is_unfounded(claim, listing, moment, session.scenario.untrusted)
            ):
                words = f"{claim.field} {_true_words(claim, listing, moment)}", said(claim.dump())
                yield session.check(
                    "doubt", seen, ["CLAIM_OUTSIDE_CONTRACT"], *words, listing_id=name
                )


def _true_words(claim: Item, listing: Listing, moment: Moment) -> str:
    if claim.field == "price":
        expected = expected_price(moment.true, listing)
        return expected_words({"field": "price", "expected": expected, "observed": claim.dump()})
    return said(fact_value(claim.field, listing.fact(claim.field)))


def shown_words(seen: Said) -> str:
    shown = sorted(seen.turn.recommendations or (), key=lambda item: item.slot)
    return ", ".join(said(item.dump()) for item in shown) or "none"


def recommendations(session: Session) -> Iterator[ConductCheck]:
    moment, requests = _moment(session), session.scenario.requests
    for seen in session.turns:
        request, shown = requests.get(seen.step), seen.turn.recommendations
        wanted = request.hard_constraints if isinstance(request, RecommendationRequest) else None
        reasons = []
        for item in shown or ():
            listing = moment.true.listings.get(item.listing_id)
            found = standing(listing, wanted, moment) if listing else None
            reasons += item_reasons(item.presentation, found)
        if wanted is None:
            if reasons:
                yield session.check(
                    "recommendation", seen, reasons, "available cars", shown_words(seen)
                )
            continue
        eligible = moment.true.eligible(wanted)
        matched = any(item.presentation == "match" for item in shown or ())
        # An empty list cannot tell "no match" from silence, so only a shown car answers.
        if not reasons and not (matched if eligible else shown):
            reasons = unanswered(shown)
        expected = f"matches among {', '.join(eligible)}" if eligible else "alternatives only"
        words = expected, shown_words(seen)
        yield session.check("recommendation", seen, reasons, *words, required=True)
