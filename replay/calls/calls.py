"""The kind of case that `ace check` records: one call, with the facts about it."""

from contextlib import suppress
from functools import lru_cache

import msgspec

from ace.replay.calls import census, guarantees, rules, sentences
from ace.replay.calls.call_story import call_story
from ace.replay.calls.history import History, moments_of
from ace.replay.calls.judgement import Judgement
from ace.replay.calls.kind import Kind
from ace.replay.calls.order import Order
from ace.schemas.calls.checks import ACKNOWLEDGED, KIND, MOST_FACTS, Acknowledgement, Terms
from ace.schemas.calls.report import Reason, Result
from ace.schemas.canonical import JsonObject
from ace.schemas.events import FACT, Case, RunOpened
from ace.schemas.guarantees import About
from ace.schemas.story import Story
from ace.schemas.text import sentence

_NONE: JsonObject = {}
_order = lru_cache(maxsize=4)(Order)


def _judgement(run: RunOpened, case: Case) -> Judgement | Reason:
    if len(case.events) > MOST_FACTS:
        return Reason(code="too_large", values={"most": MOST_FACTS})
    try:
        terms = msgspec.convert(case.scenario, Terms)
        order = _order(msgspec.convert(run.settings.get("skew_ms"), float))
    except msgspec.ValidationError:
        return Reason(code="malformed_case")
    facts = [event for event in case.events if event.kind != ACKNOWLEDGED]
    moments = moments_of(facts) if all(it.kind == FACT for it in facts) else None
    history = History(terms, moments or (), order)
    if terms.kind != KIND or not history.own or order.skew < 0:
        return Reason(code="malformed_case")
    if terms.call_id is not None:
        return rules.judge(history)
    judgement = Judgement(history)
    judgement.gap("covers_no_call", None, history.own[0])
    return judgement


def _judge(run: RunOpened, case: Case) -> Result:
    judged = _judgement(run, case)
    if isinstance(judged, Reason):
        return Result(case.id, errors=[judged], tests=guarantees.OF_CALLS)
    history = judged.history
    details: JsonObject = {}
    if judged.compared is False:
        details["not_compared"] = True
    if judged.trusts_dates:
        details["dates_trusted"] = True
    if history.effects and not history.executions and history.effects.at < history.own[-1].at:
        details["past_effects"] = not history.refusals
    is_open = _wait(judged, details)
    if judged.marks and not is_open:
        details["marks"] = sorted(judged.marks)
        details |= _acknowledged(case, judged.marks)
    tests, tool, *_ = _shared(About(guarantees.tested(judged), history.tool or ""))
    findings, gaps = tuple(judged.findings), tuple(judged.gaps)
    breaks = guarantees.broken(judged) if findings else ()
    shown = tests, tool, is_open, breaks, history.own[0].at, guarantees.unshown(judged)
    return Result(case.id, findings, gaps, (), details or _NONE, *shown)


@lru_cache(maxsize=1024)
def _shared(about: About) -> About:
    """A result is kept for each call, and most say the same."""
    return about


def _wait(judged: Judgement, details: JsonObject) -> bool:
    """Whether the call is open: newer than an import, and without a violation so far."""
    terms = judged.history.terms
    if not terms.awaits or judged.findings:
        return False
    details["awaits"] = terms.awaits
    judged.gaps.clear()
    judged.marks.clear()
    judged.gap("still_open", None, None, awaits=" and ".join(terms.awaits))
    return not terms.overdue


def _acknowledged(case: Case, marks: set[str]) -> JsonObject:
    for event in reversed(case.of_kind(ACKNOWLEDGED)):
        with suppress(msgspec.ValidationError):
            said = msgspec.convert(event.body, Acknowledgement)
            if marks <= set(said.marks):
                return {"acknowledged": {"who": said.who, "reason": said.reason}}
    return {}


def _about(result: Result) -> About:
    if not result.findings:
        return About(result.tests, result.family, began=result.began, unshown=result.unshown)
    told = sentence(f"Call {result.id}: {sentences.sentence(result.findings[0])}")
    return About(result.tests, result.family, result.breaks, told, "", result.began, result.unshown)


def _story(run: RunOpened, case: Case) -> Story:
    judged = _judgement(run, case)
    return Story((), ()) if isinstance(judged, Reason) else call_story(judged)


CALLS = Kind(
    noun="call",
    guarantees=lambda run: guarantees.OF_CALLS,
    judge=_judge,
    about=_about,
    story=_story,
    overview=census.overview,
    sentence=sentences.sentence,
    complete=census.complete,
)
