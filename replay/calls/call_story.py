"""A checked call, told step by step."""

from collections.abc import Iterator
from typing import Literal

from ace.replay.calls.guarantees import unshown
from ace.replay.calls.judgement import Judgement, described
from ace.replay.calls.order import MS, Moment
from ace.replay.calls.sentences import decided
from ace.schemas.calls.facts import DECISIONS, REFUSALS
from ace.schemas.story import Mark, Step, Story
from ace.schemas.text import duration, utc

_SEEN = {
    "asked": "the model asks for it",
    "paused": "waits for approval",
    "interrupted": "pauses itself for approval",
    "answered": "the run goes on, and the model is answered",
    "ran": "runs",
    "started": "starts",
    "committed": "takes effect",
    "ended": "ends",
}
_ENDINGS = {
    "no_effect": ", with no effect",
    "unknown": ", but its work may go on",
    "launched": ", and goes on in the background",
}
_NO_EFFECT = "The call had no side effect. No trace was read that could show whether it started."
_WATCHED = {
    "effects": "Every side effect is known up to {until}",
    "recording": "A recorder writes down every execution of the tool",
    "traces": "{source} leaves a span for each tool that it runs",
}


def call_story(judgement: Judgement) -> Story:
    history = judgement.history
    setting = []
    if history.terms.call_id:
        setting += [f"Call {history.terms.call_id} of {history.tool or 'a tool that is not named'}"]
    for member, word in (("session", "Session"), ("tenant", "Tenant"), ("trace_id", "Trace")):
        values = dict.fromkeys(getattr(moment.fact, member) for moment in history.own)
        setting += [f"{word} {value}" for value in values if value]
    for watch in history.watches:
        if (told := _WATCHED.get(watch.fact.origin)) and watch.at:
            setting.append(told.format(until=utc(watch.at), source=watch.fact.source))
    return Story(setting, list(_steps(judgement)), _NO_EFFECT if unshown(judgement) else "")


def _steps(judgement: Judgement) -> Iterator[Step]:
    history = judgement.history
    zero = history.moments[0].at
    ends = {it.start.seq: it.end.at for it in history.executions if it.start and it.end}
    doubted = {it.first.seq for it in history.executions if it.doubt}
    for index, moment in enumerate(history.moments):
        fact = moment.fact
        until = int(fact.until) if fact.until else ends.get(moment.seq)
        role: Literal["decision", "effect"] = "decision" if fact.event in DECISIONS else "effect"
        if role == "decision":
            lane, seen = "decisions", decided(described(history, moment))
            seen = "any decision until now was forgotten" if fact.doubt == "erased" else seen
        else:
            doubt = moment.seq in doubted or (fact.doubt and moment.seq not in ends)
            lane, seen = history.tool or "the tool", _seen(moment, until, bool(doubt))
        yield Step(
            index,
            f"{utc(moment.at)}, from {fact.source or f'the {fact.origin}'}",
            lane,
            cut=fact.event in REFUSALS,
            marks=[Mark(role, lane, None, seen, judgement.flags.get(moment.seq, "ok"), moment.seq)],
            at_ms=(moment.at - zero) / MS,
            until_ms=None if until is None else (until - zero) / MS,
        )


def _seen(moment: Moment, until: int | None, doubted: bool) -> str:
    seen = f"perhaps {_SEEN[moment.event]}" if doubted else _SEEN[moment.event]
    seen += f" for {duration(until - moment.at)}" if until else ""
    ended = moment.event in ("ran", "ended") and not doubted
    return seen + (_ENDINGS.get(moment.fact.outcome or "unknown", "") if ended else "")
