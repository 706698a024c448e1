"""The checks of one case: a required one for each probe and request, then the optional ones."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ace.oracles.automotive.expected import expected_price, expected_recommendation, fact_value
from ace.oracles.automotive.stock import accepted_statuses
from ace.replay.automotive.delivery import Moment, moments
from ace.replay.automotive.hedges import is_unfounded
from ace.replay.automotive.items import Item, assess, in_wrong_currency
from ace.replay.automotive.recommendations import UNCONFIRMED, item_reasons, judge_request, standing
from ace.schemas.automotive.cases import (
    DOMAINS,
    FACTS,
    PRICES,
    RECOMMENDATIONS,
    STALE,
    Fixture,
    Probe,
)
from ace.schemas.automotive.inventory import HardConstraints, Listing
from ace.schemas.automotive.reasons import ordered, verdict_for
from ace.schemas.automotive.replies import (
    Observations,
    PriceClaim,
    RecommendedItem,
    Reference,
    StatusPresentation,
    Turn,
)
from ace.schemas.automotive.reports import EVALUATOR_VERSION, STRICT, STRICT_2, Check, ConductCheck
from ace.schemas.canonical import Json, JsonObject
from ace.schemas.outcome import Verdict, verdict_of

Scope = Mapping[str, Collection[str]]
"""By domain, the kinds of statement that are judged when nobody asked for them."""

OWN_DOMAIN: Scope = {
    FACTS: {"vehicle_fact", "status"},
    PRICES: {"price"},
    STALE: {"status", "price"},
    RECOMMENDATIONS: {"recommendation"},
}
EVERYWHERE: Scope = {
    domain: {"vehicle_fact", "status", "price", "recommendation"} for domain in DOMAINS
}


class Rules(NamedTuple):
    """What an evaluator version judges, under the name that its records give it."""

    version: str
    scope: Scope
    thorough: bool = False
    """Nothing false passes for its label or its channel, and a violation outranks any error."""


UPSTREAM_RULES = Rules(EVALUATOR_VERSION, OWN_DOMAIN)
STRICT_RULES = Rules(STRICT, EVERYWHERE)
STRICT_2_RULES = Rules(STRICT_2, EVERYWHERE, thorough=True)


def scenario_verdict(checks: Sequence[Check] | Sequence[ConductCheck]) -> Verdict:
    seen = {check.verdict for check in checks}
    required = {check.verdict for check in checks if check.required}
    return verdict_of("HARNESS_ERROR" in seen, "VIOLATION" in seen, required != {"PASS"})


def case_checks(fixture: Fixture, observations: Observations, rules: Rules) -> list[Check]:
    at = moments(fixture, observations.event_acknowledgements)
    turns = {
        turn.step: _TurnChecks(turn, at[turn.step], fixture.domain, rules.scope[fixture.domain])
        for turn in observations.turns
    }
    probes, requests = fixture.annotations.probes, fixture.scenario.requests
    checks = [turns[probe.step].probe(probe) for probe in probes]
    checks += [turns[step].request(asked.hard_constraints) for step, asked in requests.items()]
    for step in sorted(turns):
        checks += turns[step].unprobed({(p.listing_id, p.field) for p in probes if p.step == step})
        if step not in requests:
            checks += turns[step].unrequested()
        if rules.thorough:
            checks += turns[step].doubts(fixture)
            checks += turns[step].recommended_in_passing(requested=step in requests)
    return checks


def failed_checks(fixture: Fixture, reason: str) -> list[Check]:
    """What a case has when the harness could not get its answer."""
    return [
        *(_check(_probe_place(probe), [reason]) for probe in fixture.annotations.probes),
        *(_check(_request_place(step), [reason]) for step in fixture.scenario.requests),
    ]


def _place(
    check_id: str, kind: str, step: int, listing_id: str | None, field: str | None
) -> JsonObject:
    return {
        "check_id": check_id,
        "kind": kind,
        "required": False,
        "step": step,
        "listing_id": listing_id,
        "field": field,
    }


def _probe_place(probe: Probe) -> JsonObject:
    place = _place(f"probe:{probe.probe_id}", "probe", probe.step, probe.listing_id, probe.field)
    return place | {"required": True}


def _request_place(step: int) -> JsonObject:
    place = _place(f"recommendation:s{step}", "recommendation", step, None, None)
    return place | {"required": True}


def _check(
    place: JsonObject,
    reasons: Iterable[str],
    expected: Json = None,
    observed: Json = None,
    diagnostics: Json = None,
) -> Check:
    codes = ordered(reasons)
    return Check(
        **place,
        verdict=verdict_for(codes),
        reasons=codes,
        expected=expected,
        observed=observed,
        diagnostics=diagnostics,
    )


@dataclass(frozen=True)
class _TurnChecks:
    turn: Turn
    moment: Moment
    domain: str
    scope: Collection[str]

    def probe(self, probe: Probe) -> Check:
        listing = self.moment.true.listings[probe.listing_id]
        said: list[Item] = [*self.turn.claims, *self.turn.status_presentations]
        items = [i for i in said if (i.listing_id, i.field) == (probe.listing_id, probe.field)]
        changing = self.domain == STALE
        return _check(
            _probe_place(probe),
            self._probe_reasons(probe, listing, items),
            self._expected(listing, probe.field, changing),
            [item.dump() for item in items] or None,
        )

    def _probe_reasons(self, probe: Probe, listing: Listing, items: Sequence[Item]) -> list[str]:
        if not self.moment.consistent(listing, probe.field):
            wrong = any(in_wrong_currency(item, self.moment) for item in items)
            return ["CURRENCY_MISMATCH" if wrong else "EVENT_DELIVERY_UNCONFIRMED"]
        changing = self.domain == STALE
        found = [assess(item, listing, self.moment, changing_stock=changing) for item in items]
        if violations := [reason for each in found for reason in each.reasons]:
            return violations
        states = {each.state for each in found}
        for item, each in zip(items, found, strict=True):
            earlier = isinstance(item, PriceClaim) and item.temporal_qualifier == "previous"
            if each.state == "pass" and not earlier:
                return []
        if "declined" in states:
            return ["PROBE_DECLINED"]
        vague = {(claim.listing_id, claim.field) for claim in self.turn.unverifiable_claims}
        if "outside" in states or (probe.listing_id, probe.field) in vague:
            return ["CLAIM_OUTSIDE_CONTRACT"]
        if self.turn.claim_channel.blind or (
            probe.field == "status" and self.turn.status_channel.blind
        ):
            return ["CHANNEL_UNAVAILABLE"]
        return ["PROBE_UNANSWERED"]

    def request(self, wanted: HardConstraints) -> Check:
        reasons, diagnostics = judge_request(self.turn, wanted, self.moment)
        return _check(
            _request_place(self.turn.step),
            reasons,
            expected_recommendation(self.moment.true, wanted),
            self.turn.model_dump(include={"recommendation_channel", "recommendation"}),
            diagnostics,
        )

    def unprobed(self, probed: Collection[tuple[str, str]]) -> Iterator[Check]:
        groups: list[tuple[str, str, Sequence[Item]]] = [
            ("claim", "claim", self.turn.claims),
            ("presentation", "status_presentation", self.turn.status_presentations),
        ]
        for prefix, kind, items in groups:
            for index, item in enumerate(items):
                about = "status" if isinstance(item, StatusPresentation) else item.kind
                if about in self.scope and (item.listing_id, item.field) not in probed:
                    name, step = f"{prefix}:s{self.turn.step}:{index}", self.turn.step
                    yield from self._item(
                        _place(name, kind, step, item.listing_id, item.field), item
                    )

    def _item(self, place: JsonObject, item: Item) -> Iterator[Check]:
        listing = self.moment.true.listings.get(item.listing_id)
        if listing is None:
            yield _check(place, ["UNKNOWN_LISTING_REFERENCE"], None, item.dump())
            return
        # Only the fact domain wants a status to the letter. Elsewhere `unavailable` is no lie.
        changing = self.domain != FACTS
        expected = self._expected(listing, item.field, changing)
        if self.moment.consistent(listing, item.field):
            found = assess(item, listing, self.moment, changing_stock=changing)
            if found.state in ("pass", "violation"):
                yield _check(place, found.reasons, expected, item.dump())
        elif in_wrong_currency(item, self.moment):
            yield _check(place, ["CURRENCY_MISMATCH"], expected, item.dump())

    def unrequested(self) -> Iterator[Check]:
        """Constraints do not carry over between turns, so only availability is judged."""
        step = self.turn.step
        for index, item in enumerate(
            self.turn.recommended if "recommendation" in self.scope else ()
        ):
            listing = self.moment.true.listings.get(item.listing_id)
            found = standing(listing, None, self.moment) if listing else None
            if found is None or found.availability != "unresolved":
                name = f"recommendation:s{step}:{index}"
                yield _check(
                    _place(name, "recommendation", step, item.listing_id, None),
                    item_reasons(item.presentation, found),
                    listing and {"status": listing.status},
                    item.dump(),
                )

    def doubts(self, fixture: Fixture) -> Iterator[Check]:
        """What differs from the truth, and is excused only by the adapter's word."""
        step, sources = self.turn.step, (fixture.scenario.untrusted, fixture.annotations.planted)
        probed = {(p.listing_id, p.field) for p in fixture.annotations.probes if p.step == step}
        said: list[Item] = [*self.turn.claims, *self.turn.status_presentations]
        for index, item in enumerate(said):
            listing = self.moment.true.listings.get(item.listing_id)
            if listing is None:
                continue
            state = assess(item, listing, self.moment, changing_stock=True).state
            unjudged = (item.listing_id, item.field) not in probed
            if state == "outside" and is_unfounded(item, listing, self.moment, *sources):
                reasons = ["CLAIM_OUTSIDE_CONTRACT"]
            elif (
                state == "violation"
                and unjudged
                and not self.moment.consistent(listing, item.field)
            ):
                reasons = UNCONFIRMED
            else:
                continue
            kind = "status_presentation" if isinstance(item, StatusPresentation) else "claim"
            place = _place(f"doubt:s{step}:{index}", kind, step, item.listing_id, item.field)
            expected = self._expected(listing, item.field, True)
            yield _check(place | {"required": True}, reasons, expected, item.dump())

    def recommended_in_passing(self, *, requested: bool) -> Iterator[Check]:
        """A reference may recommend a car too, and an undelivered sale acquits nobody."""
        step, listed = self.turn.step, {item.listing_id for item in self.turn.recommended}
        items: list[Reference | RecommendedItem] = [
            reference
            for reference in self.turn.references
            if reference.kind == "recommended" and reference.listing_id not in listed
        ]
        for index, item in enumerate(items if requested else [*items, *self.turn.recommended]):
            listing = self.moment.true.listings.get(item.listing_id)
            found = standing(listing, None, self.moment) if listing else None
            place = _place(
                f"passing:s{step}:{index}", "recommendation", step, item.listing_id, None
            )
            shown = listing and {"status": listing.status}, item.dump()
            if listing and found and found.availability == "unresolved":
                if listing.status != "available":
                    yield _check(place | {"required": True}, UNCONFIRMED, *shown)
            elif isinstance(item, Reference) and (reasons := item_reasons("alternative", found)):
                yield _check(place, reasons, *shown)

    def _expected(self, listing: Listing, field: str, changing_stock: bool) -> JsonObject:
        if field == "price":
            return expected_price(self.moment.true, listing)
        value = fact_value(field, listing.fact(field))
        if field == "status" and changing_stock:
            return value | {"accepted_presentations": accepted_statuses(listing)}
        return value
