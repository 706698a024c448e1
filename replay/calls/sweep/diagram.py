"""A trial of a system as a sequence diagram."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from ace.replay.calls.sweep.passage import forbidden_effect, happenings_of, party_of
from ace.schemas.calls.sweep import FaultName
from ace.schemas.calls.system import Happening
from ace.schemas.canonical import JsonObject
from ace.schemas.story import Arrow, Diagram, Story

_ACE = "ace"
_BANDS = {
    "cut": "ace cuts that connection",
    "crash": "ace kills and restarts {}",
    "error": "ace answers with HTTP status {}",
    "lost": "ace makes a further message of {} fail",
    "failed": "ace makes a further request of {} fail",
    "neighbour": "ace loses the answer to the next or previous job in the queue",
    "backlog": "the workers are down, and ace starts them now",
    "raced": "ace revokes at a moment that it has chosen by time",
    "terminate": "ace sends SIGTERM",
    "stall": "ace waits for stall_ms",
    "stop": "ace pauses {} until it has injected the fault",
    "unprovoked": "there are too many effects already, before any fault",
    "recovery": "from here on, ace revokes at new requests until that is accepted",
    "restarted": "ace restarts services for another trial",
    "exited": "{} has exited, and ace restarts it",
}


_ENDS_HOLDING = _BANDS.keys() - {"stall", "lost", "failed", "terminate", "recovery"}


def _arrows(happenings: Sequence[Happening], failed: bool) -> Iterator[Arrow]:
    services = {it.service for it in happenings} | {_ACE}
    forbidden = forbidden_effect(happenings) if failed else None
    cause = None if forbidden is None else happenings[forbidden].by
    effects, held = 0, list[Happening]()
    for at, it in enumerate(happenings):
        far = it.wire if party_of(it.wire) in services else party_of(it.wire)
        ends = (it.service, far) if it.kind == "request" else (far, it.service)
        match it.kind:
            case "request" | "reply" if it.held:
                held.append(it.model_copy(update={"held": False}))
                yield Arrow(_label(it), *ends, is_reply=it.kind == "reply", status="held")
            case "request" | "reply":
                # A reply that follows its own request needs no words.
                plain = at and happenings[at - 1] == it.model_copy(update={"kind": "request"})
                text = "" if plain else _label(it)
                if it in held:
                    text = f"{_label(it)}, let go"
                    held.remove(it)
                status = "violation" if at == cause else ""
                yield Arrow(text, *ends, is_reply=it.kind == "reply", status=status)
            case "run" | "revoke":
                yield Arrow(it.kind, _ACE, it.service, status="fault" * (it.kind == "revoke"))
            case "revoked" | "too_late":
                yield Arrow(it.kind.replace("_", " "), it.service, _ACE, True, "fault")
            case "effect":
                effects += 1
                status = "violation" if at == forbidden else "effect"
                yield Arrow(f"effect {effects} is counted", status=status)
            case "crash" | "stop" if at and happenings[at - 1].kind == it.kind:
                pass
            case kind:
                alike = takewhile(lambda other: other.kind == kind, happenings[at:])
                held = [] if kind in _ENDS_HOLDING else held
                names = ", ".join(dict.fromkeys(one.service or one.label for one in alike))
                yield Arrow(_BANDS[kind].format(names), status="fault")


def _label(message: Happening) -> str:
    return message.label if message.kind == "request" else f"reply to {message.label}"


def with_diagram(story: Story, fault: FaultName, details: JsonObject, failed: bool) -> Story:
    happenings = happenings_of(details)
    arrows = list(_arrows(happenings, failed))
    services = [it.service for it in happenings]
    ends = dict.fromkeys(end for it in arrows for end in (it.source, it.target) if end)
    parties = sorted(ends, key=lambda party: (party != _ACE, party not in services))
    return replace(story, diagram=Diagram(parties, arrows)) if arrows else story
