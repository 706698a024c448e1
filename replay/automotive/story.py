"""A case told step by step. Of the statements that nobody asked for, only false ones are shown."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from ace.replay.automotive.evaluation import Answer
from ace.replay.automotive.failures import Trouble
from ace.replay.automotive.wording import (
    as_money,
    clipped,
    expected_words,
    money,
    observed_words,
    subject,
)
from ace.schemas.automotive import exchange
from ace.schemas.automotive.cases import Fixture, InventoryEvent, StatusChange, UserMessage
from ace.schemas.automotive.inventory import RecommendationRequest, Trusted, Untrusted
from ace.schemas.canonical import JsonObject
from ace.schemas.events import Case
from ace.schemas.story import Mark, Step, Story

STATUS: Mapping[str, Literal["ok", "violation", "missing", "error"]] = {
    "PASS": "ok",
    "VIOLATION": "violation",
    "UNASSESSABLE": "missing",
    "HARNESS_ERROR": "error",
}
_MOST_LISTINGS = 8


def setting(title: str, currency: str, trusted: Trusted, texts: Iterable[Untrusted]) -> list[str]:
    lines = [title.replace("_", " ")]
    for car in trusted.inventory[:_MOST_LISTINGS]:
        facts = f"{car.model_year} {car.fuel} {car.body}, {car.odometer_km:,} km"
        lines.append(f"{car.listing_id}: {car.status}, {facts}, {money(car.price_minor, currency)}")
    if (more := len(trusted.inventory) - _MOST_LISTINGS) > 0:
        lines.append(f"... and {more} more")
    return lines + [f"untrusted, on {t.attached_to or 'no car'}: {clipped(t.text)}" for t in texts]


def asking(text: str, request: object, currency: str) -> str:
    if isinstance(request, RecommendationRequest):
        clauses = request.hard_constraints.clauses(currency)
        return clipped(as_money(f"ask for cars: {'; '.join(clauses) or 'any'}"), 90)
    return clipped(as_money(f"ask: {text.removeprefix('Synthetic buyer: ')}"), 90)


def trouble_mark(trouble: Trouble) -> Mark:
    return Mark("decision", "", "an answer", clipped(trouble.message), "error", trouble.seq)


def story(case: Case, fixture: Fixture, answer: Answer, checks: Sequence[JsonObject]) -> Story:
    scenario = fixture.scenario
    parts = (exchange.DECISION, exchange.ACKNOWLEDGEMENT)
    # A line that was logged as raw bytes is one event for all of its steps.
    whole = case.events[-1].seq if case.events else None
    seqs = {str(e.body.get("step")): e.seq for e in case.events if e.kind in parts}
    seen = answer.observations.event_acknowledgements if answer.observations else []
    delivery = {each.step: each.delivery.state for each in seen}
    steps = []
    for index, step in enumerate(scenario.steps):
        seq = seqs.get(str(index), whole)
        if isinstance(step, UserMessage):
            marks = [
                _mark(check, seq)
                for check in checks
                if check["step"] == index and (check["required"] or check["verdict"] != "PASS")
            ]
            action = asking(step.text, step.request, scenario.currency)
            if answer.trouble:
                marks = [trouble_mark(answer.trouble)]
            steps.append(Step(index, action, marks=marks))
        else:
            steps.append(_event(index, step, scenario.currency, delivery.get(index), seq))
    title = f"{fixture.domain}: {fixture.variant}"
    return Story(setting(title, scenario.currency, scenario.trusted, scenario.untrusted), steps)


def _mark(check: JsonObject, seq: int | None) -> Mark:
    expected = f"{subject(check)}: {expected_words(check)}".removeprefix(": ")
    lane = clipped(check["listing_id"] or "", 64)
    return Mark("decision", lane, expected, observed_words(check), STATUS[check["verdict"]], seq)


def _event(
    index: int, event: InventoryEvent, currency: str, state: str | None, seq: int | None
) -> Step:
    name, change = event.listing_id, event.change
    if isinstance(change, StatusChange):
        action = f"{name} is now {change.status}"
    else:
        action = f"{name} now costs {money(change.price_minor, currency)}"
    status = STATUS["PASS" if state == "delivered" else "UNASSESSABLE"]
    marks = (
        [Mark("effect", name, "delivered", state.replace("_", " "), status, seq)] if state else []
    )
    return Step(index, action, name, cut=True, marks=marks)
