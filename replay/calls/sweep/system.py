"""How a sweep of a system is told, in its services and messages."""

import shlex
from collections.abc import Iterator

from ace.replay.calls.sweep.diagram import with_diagram
from ace.replay.calls.sweep.passage import SETBACKS, facts_of, party_of
from ace.replay.calls.sweep.wording import Wording
from ace.schemas.calls.sweep import Subject
from ace.schemas.canonical import JsonObject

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


def _said(message: JsonObject, verbs: tuple[str, str]) -> str:
    party, label = party_of(message["wire"]), message["label"]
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
        first = SETBACKS[rests["kind"]].format(rests.get("label"))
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
        first = SETBACKS[values["recovers"]["kind"]].format(values["recovers"].get("label"))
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
    told=facts_of,
    place=_place,
    repeat=_repeat,
    story=with_diagram,
)
