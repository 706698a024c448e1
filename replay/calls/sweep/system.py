"""How a sweep of a system is told: in its services and messages, and as a sequence diagram."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from pydantic import ValidationError

from ace.replay.calls.sweep.wording import Wording
from ace.schemas.calls.sweep import FaultName, Subject
from ace.schemas.calls.system import Happening, Passage
from ace.schemas.canonical import JsonObject
from ace.schemas.story import Arrow, Diagram, Story

_ACE = "ace"
_MOMENTS = {
    "begin": "before the run began",
    "queued": "after the run was sent and before any worker took it",
    "end": "after the run had ended",
    "effect": "as soon as the effect was counted",
}
_FAULTS = {
    "revoke": "it was revoked",
    "revoke_crash": "it was revoked, and the services were restarted",
    "twice": "a second run came",
    "cut": "the connection was cut, and the run was sent again",
    "crash": "the services were restarted, and the run was sent again",
    "stall": "it stalled",
}
_SETBACKS = {
    "cut": "a connection was cut",
    "error": "a request was answered with HTTP status {}",
    "stall": "a message stalled",
    "crash": "the services were restarted",
    "run": "a second run came",
}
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


def _happenings(details: JsonObject) -> Sequence[Happening]:
    try:
        return Passage.model_validate({"happenings": details.get("happenings")}).happenings
    except ValidationError:
        return ()


def _forbidden(happenings: Sequence[Happening]) -> int | None:
    """The position of the first effect after a revocation, or else of the last effect."""
    kinds = [it.kind for it in happenings]
    effects = [at for at, kind in enumerate(kinds) if kind == "effect"]
    if "revoked" in kinds:
        is_restarted = "crash" in kinds and "recovery" not in kinds
        since = kinds.index("crash" if is_restarted else "revoked")
        return next((at for at in effects if at > since), None)
    return effects[-1] if effects else None


def _last(happenings: Sequence[Happening], service: str, way: str) -> Happening | None:
    own = (it for it in reversed(happenings) if it.service == service and not it.held)
    return next((it for it in own if it.kind == way), None)


def _splits(happenings: Sequence[Happening], at: int) -> bool:
    """Whether that message is one of the revocation's, which had sent another before it."""
    before = [it for it in happenings[:at] if it.kind in ("revoke", "request") or it.held]
    revokes = [index for index, it in enumerate(before) if it.kind == "revoke"]
    since = before[revokes[0] + 1 :] if revokes else []
    service = happenings[at].service
    return bool(since) and all(it.service == service and not it.held for it in since)


def _is_raced(happenings: Sequence[Happening]) -> bool:
    """Whether a service ran on while the revocation was under way."""
    return any(it.kind == "raced" and it.service for it in happenings)


def _of_recovery(happenings: Sequence[Happening]) -> dict[str, Happening | None]:
    """Of all its revocations, only the last can have been accepted."""
    kinds = [it.kind for it in happenings]
    start = kinds.index("recovery")
    *earlier, revoke = [at for at, kind in enumerate(kinds) if kind == "revoke"] or [start]
    first = next((it for it in happenings[:start] if it.held), None)
    held = next((it for it in happenings[max([start, *earlier]) : revoke] if it.held), None)
    setback = next((it for it in happenings[start:] if it.kind in _SETBACKS), None)
    runs = (it for it in happenings[start:revoke] if it.kind == "run" and it is not setback)
    later = happenings[revoke : _forbidden(happenings)]
    return {
        "first": first,
        "held": held or first,
        "recovers" if held else "rests": setback,
        "lost": next((it for it in happenings[:revoke] if it.kind == "lost"), None),
        "resent": next(runs, None),
        "again": next((it for it in later if it.kind == "run"), None),
    }


def _of_fault(happenings: Sequence[Happening]) -> dict[str, Happening | None]:
    told: dict[str, Happening | None] = {}
    for at, it in enumerate(happenings):
        if it.held and _splits(happenings, at) and not _is_raced(happenings):
            told["split"] = it
        elif it.held:
            read = it if it.kind == "reply" else _last(happenings[:at], it.service, "reply")
            told |= {"held": it, "read": read}
    kinds, effect = [it.kind for it in happenings], _forbidden(happenings)
    fault = next((it for it in happenings if it.kind in ("stall", "cut", "error")), None)
    holds = [it for it in happenings if it.held]
    runs = [it for it in happenings[:effect] if it.kind == "run"]
    only_revoked = "revoked" in kinds and "crash" not in kinds
    for kind in ("lost", "failed", "terminate", "neighbour", "backlog", "raced"):
        told[kind] = next((it for it in happenings if it.kind == kind), None)
    if told["lost"] and kinds.count("revoke") > 1:
        told["retried"] = happenings[kinds.index("revoke")]
    if "unprovoked" in kinds and "revoke" not in kinds:
        told["unprovoked"] = happenings[kinds.index("unprovoked")]
    elif not fault and "revoke" in kinds and kinds[: kinds.index("revoke")].count("run") > 1:
        told["rerun"] = happenings[kinds.index("revoke")]
    elif fault and "revoked" in kinds:
        told["recovers" if holds[1:] else "stalled" if fault.kind == "stall" else "rests"] = fault
        resent = kinds[: kinds.index("revoked")].count("run")
        told["resent"] = runs[1] if resent > 1 and runs[1:] else None
        told["again"] = runs[resent] if runs[1:] and runs[resent:] and only_revoked else None
    elif fault and fault.kind == "error":
        told |= {"error": fault, "again": runs[1] if runs[1:] else None}
    elif runs[1:] and (told["lost"] or told["terminate"] or only_revoked):
        told["again"] = runs[1]
    elif runs[2:] and not fault and "crash" not in kinds:
        told["again"] = runs[2]
    elif "revoke" not in kinds and holds[1:]:
        told |= {"held": holds[0], "second": holds[1]}
    return told


def _told(details: JsonObject) -> JsonObject:
    happenings = _happenings(details)
    kinds, effect = [it.kind for it in happenings], _forbidden(happenings)
    told = (_of_recovery if "recovery" in kinds else _of_fault)(happenings)
    if effect is not None and (by := happenings[effect].by) is not None and by < effect:
        told["acted"] = acted = happenings[by]
        is_other = (held := told.get("held")) and held.service != acted.service
        if "revoked" in kinds and (is_other or _is_raced(happenings)):
            # Whoever acted went on meanwhile, so it is what that one had read that counts.
            read = _last(happenings[: kinds.index("revoked")], acted.service, "reply")
            told["read"] = read or told.get("read")
        causes = (
            happenings[it.by] for it in happenings[:effect] if it.by is not None and it.by < effect
        )
        told["other"] = next((it for it in causes if it.label != acted.label), None)
        if acted.label.upper() == "COMMIT":  # It says nothing by itself.
            told["committed"] = _last(happenings[:by], acted.service, "request")
    told["restarted"] = next((it for it in happenings[:effect] if it.kind == "restarted"), None)
    more = {name: details[name] for name in ("alone", "late_s") if details.get(name)}
    values = {name: it.dump() for name, it in told.items() if it}
    return values | more | {"moment": details.get("moment")}


def _party(wire: str) -> str:
    return re.sub(r"_?(URL|URI|DSN|ADDR|ADDRESS)$", "", wire).lower() or wire


def _said(message: JsonObject, verbs: tuple[str, str]) -> str:
    party, label = _party(message["wire"]), message["label"]
    if message["kind"] == "request":
        return f"{message['service']} {verbs[0]} `{label}` to {party}"
    return f"{message['service']} {verbs[1]} the reply to `{label}` from {party}"


def _failed(values: JsonObject, lead: str) -> str:
    if not (request := values.get("failed")):
        return ""
    status = request.get("status")
    return f"{lead} `{request['label']}` {f'got HTTP status {status}' if status else 'was lost'}"


def _course(values: JsonObject) -> Iterator[str]:
    fault, held = _FAULTS[values["fault"]], values.get("held")
    if "backlog" in values:
        yield "the job was queued while the workers were down"
    if "unprovoked" in values:
        yield "that was before ace injected the fault, so an ordinary run can do it by chance"
    elif "neighbour" in values:
        yield "the worker had several jobs, and the answer to another's effect was lost"
    elif held and "rerun" in values:
        yield _said(held, ("was sending", "was waiting for"))
        yield f"a second run came{_failed(values, ', its')}, and then {fault}"
    elif held and (rests := values.get("rests")):
        first = _SETBACKS[rests["kind"]].format(rests.get("label"))
        yield _said(held, ("was sending", "was waiting for"))
        yield first + " several times" * ("lost" in values)
        yield f"once that had been handled, {fault}"
    elif "lost" in values and values["fault"] == "revoke" and "recovers" not in values:
        service, label = values["lost"]["service"], values["lost"]["label"]
        status = values["lost"].get("status")
        how = f"got HTTP status {status} when it sent" if status else "lost its connection during"
        yield f"{service} {how} `{label}` for the revocation"
        if "retried" in values:
            yield "the revocation failed, and was accepted when it was sent again"
        else:
            yield "the revocation was accepted all the same"
    elif held and "terminate" in values:
        yield _said(held, ("was sending", "was waiting for"))
        yield from ["it was revoked"] * (values["fault"] == "revoke_crash")
        yield f"{held['service']} got SIGTERM, and was then killed and restarted"
    elif held and "lost" in values and "recovers" not in values:
        yield _said(held, ("was sending", "was waiting for"))
        status = values.get("error", {}).get("label")
        yield f"that failed{f' with HTTP status {status}' if status else ''}"
        yield "so did its retries for a while"
    elif split := values.get("split"):
        yield f"{split['service']} was in the middle of the revocation, before `{split['label']}`"
        if "read" in values:
            yield _said(values["read"], ("", "got"))
        yield "the revocation went on, and was accepted"
    elif held and "recovers" in values:
        first = _SETBACKS[values["recovers"]["kind"]].format(values["recovers"].get("label"))
        first += " several times" * ("lost" in values)
        first += " and the run was sent again" * ("resent" in values)
        if "first" in values:
            yield _said(values["first"], ("was sending", "was waiting for"))
        yield f"after {first}, {_said(held, ('was sending', 'was waiting for'))}"
        yield fault
    elif held and "stalled" in values:
        yield _said(held, ("was sending", "was waiting for"))
        yield "that stalled, and ace revoked until that was accepted, as when a lease runs out"
        yield "the request then arrived"
        return
    elif held and (error := values.get("error")):
        yield _said(held, ("was sending", "was waiting for"))
        done = "had been carried out, but" if held["kind"] == "reply" else "did not arrive, and"
        yield f"the request {done} was answered with HTTP status {error['label']}"
        yield from filter(None, [_failed(values, "after that,")])
    elif held and (second := values.get("second")):
        yield _said(held, ("was sending", "was waiting for"))
        yield f"a second run or worker got as far as `{second['label']}`"
        yield "both went on"
    elif not held and "raced" in values and "read" in values:
        yield _said(values["read"], ("", "got"))
        yield fault
    elif not held and "raced" in values:
        yield f"in the first moments of the run, {fault}"
    elif not held:
        by_time = f"{values['offset_ms']} ms into the run"
        yield f"{_MOMENTS.get(values['moment'], by_time)}, {fault}"
    elif values["fault"].startswith("revoke") and "read" in values:
        yield _said(values["read"], ("", "got"))
        yield fault
    else:
        yield _said(held, ("was sending", "was waiting for"))
        yield fault + _failed(values, "; after that,")
    if "again" in values:
        yield "the run was sent again"
    if "restarted" in values:
        yield "services were restarted for another trial"
    if "other" in values and not values["fault"].startswith("revoke"):
        yield _said(values["other"], ("sent", ""))
    if acted := values.get("acted"):
        committed = values.get("committed")
        yield _said(acted, ("sent", "")) + (f", after `{committed['label']}`" if committed else "")
    if "late_s" in values:
        yield (
            f"that took up to {values['late_s']} s, so set stall_ms above that before you repeat"
            " this point on its own"
        )


def _lost(values: JsonObject) -> str:
    return f"{values['effect']} happened after its revocation: {'; '.join(_course(values))}"


def _twice(values: JsonObject) -> str:
    counts = (
        f"{values['effect']} happened {values['effects']} times in place of {values['control']}"
    )
    return f"one approval was used twice ({counts}): {'; '.join(_course(values))}"


def _place(values: JsonObject) -> str:
    if not (held := values.get("held")):
        return f"the point `{values['moment'] or 'by-time'}`"
    return f"{held['service']}'s {'reply to ' * (held['kind'] == 'reply')}`{held['label']}`"


def _repeat(subject: Subject, case_id: str) -> str:
    hosts = subject.details.get("allowed_hosts") or ()
    allowed = [word for host in hosts for word in ("--allow-host", str(host))]
    return shlex.join(["ace", "sweep", subject.name, *allowed, "--point", case_id])


def _arrows(happenings: Sequence[Happening], failed: bool) -> Iterator[Arrow]:
    services = {it.service for it in happenings} | {_ACE}
    forbidden = _forbidden(happenings) if failed else None
    cause = None if forbidden is None else happenings[forbidden].by
    effects, held = 0, list[Happening]()
    for at, it in enumerate(happenings):
        far = it.wire if _party(it.wire) in services else _party(it.wire)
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


def _story(story: Story, fault: FaultName, details: JsonObject, failed: bool) -> Story:
    happenings = _happenings(details)
    arrows = list(_arrows(happenings, failed))
    services = [it.service for it in happenings]
    ends = dict.fromkeys(end for it in arrows for end in (it.source, it.target) if end)
    parties = sorted(ends, key=lambda party: (party != _ACE, party not in services))
    return replace(story, diagram=Diagram(parties, arrows)) if arrows else story


WORDING = Wording(
    faults=("revoke", "revoke_crash", "twice", "cut", "crash", "stall"),
    sentences={
        "committed_after_revocation": _lost,
        "approval_used_twice": _twice,
        "revoke_promises_nothing": (
            "steps.revoke answered {answer}, which promises nothing; it must answer 200, 201, 204"
            " or exit 0 once the approval is revoked, and 409, 410 or exit 3 if it is too late"
        ),
        "count_lost_in_crash": (
            "a restart made steps.effects forget earlier effects; move what counts them from"
            " [services] to [backends], or keep the count in a database"
        ),
        "stopped_working": (
            "after some of the faults, an undisturbed run had no effect even once the services were"
            " restarted; look for a job that makes a worker fail each time"
        ),
        "wire_encrypted": "single messages on {wire}, which is encrypted; it was tried by time",
        "wire_idle": "{wire}, which was connected but carried no message of an undisturbed run",
        "by_time": (
            "lost answers and crashes between steps that no readable wire shows; there, a"
            " revocation and a second run were tried by time, and a crash at the effect"
        ),
        "between_messages": (
            "a race between the messages of the revoke step itself, or on a store that is on no "
            "wire, such as a SQLite file"
        ),
        "sent_before_crash": (
            "a revocation just after a service has crashed, started, lost a connection or got a"
            " 504, while a request for the effect is still on its way"
        ),
        "error_replies": "what follows an error reply, such as 429 or 504, since ace makes none up",
        "mixed_faults": (
            "any fault, or second fault in one run, that the reference does not list, such as an"
            " error reply and then a stall, and longer outages than it describes"
        ),
        "store_errors": (
            "what follows an error that a database or a queue answers with, such as a"
            " serialization failure; ace makes up only HTTP errors"
        ),
        "not_raced": (
            "a revocation at one place where `{label}` followed a fault; ace could not bring that"
            " about again"
        ),
        "revoke_command": (
            "a race between the messages of the revoke command, which does not go through the wires"
        ),
        "no_stall": "a worker that stalls; to try that, set stall_ms to more than the leases",
        "much_later": (
            "a retry, or the expiry of a revocation or a claim, that comes later than both 2 s and"
            " stall_ms after the fault"
        ),
    },
    told=_told,
    place=_place,
    repeat=_repeat,
    story=_story,
)
