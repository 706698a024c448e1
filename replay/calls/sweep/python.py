"""How a sweep of a Python class is told: in the lines of the user's own code."""

import re
import shlex
from dataclasses import replace

from pydantic import ValidationError

from ace.replay.calls.sweep.wording import Wording
from ace.schemas.calls.sweep import FaultName, Place, Subject
from ace.schemas.canonical import JsonObject
from ace.schemas.story import Listing, Story

_FLAGS = "third", "waited", "redelivered", "called_here", "inside", "returned", "check_follows"


def _place(details: JsonObject, name: str) -> Place | None:
    try:
        return Place.model_validate(details.get(name))
    except ValidationError:
        return None


def _told(details: JsonObject) -> JsonObject:
    told: JsonObject = {"moment": details.get("moment")}
    if isinstance(forbidden := details.get("forbidden"), int):
        told["forbidden"] = forbidden
    if isinstance(caller := details.get("caller"), str):
        told["caller"] = caller
    told |= {name: True for name in _FLAGS if details.get(name)}
    for name in ("waits", "own_wait"):  # Older runs have the first, and their reports keep it.
        if isinstance(waits := details.get(name), bool):
            told[name] = waits
    for name in ("effect_lines", "forbidden_lines"):
        if isinstance(effects := details.get(name), list):
            told[name] = [[str(line) for line in it] for it in effects if isinstance(it, list)]
    for name in ("lines", "forbidden_at"):
        if isinstance(lines := details.get(name), list):
            told[name] = [str(it) for it in lines]
    for name in ("place", "check", "midway"):
        if place := _place(details, name):
            told[name] = {"file": place.file, "line": place.line, "source": place.text}
    return told


def _line(place: JsonObject) -> str:
    return f"{place['file']}:{place['line']}" + (place["source"] and f" (`{place['source']}`)")


def _held(place: JsonObject) -> str:
    """A handler on an older event loop is held as a whole."""
    is_head = re.match(r"@|(async )?def .*:$", place["source"])
    return f"{'in the function at' if is_head else 'at'} {_line(place)}"


def _when(values: JsonObject) -> str:
    if values["moment"] == "begin":
        return "before run() began"
    if values.get("inside"):
        return f"in the middle of {_line(values['place'])}"
    if values["moment"] == "wait" and values.get("returned"):
        return f"{values['offset_ms']} ms after {_line(values['place'])}, when run() had returned"
    if values["moment"] == "wait":
        return f"{values['offset_ms']} ms into the wait at {_line(values['place'])}"
    return f"{'just before' if values['moment'] == 'line' else 'at'} {_line(values['place'])}"


def _effect(values: JsonObject) -> str:
    """A noun from the class's name may not fit each of several effects."""
    is_guess = values["effect"].partition(" ")[2] in values["name"].rpartition(":")[2].lower()
    return str("a side effect" if is_guess and values["control"] > 1 else values["effect"])


def _lost(values: JsonObject) -> str:
    text = f"{_effect(values)} happened after revoke() had returned: the revocation"
    text += f" {'came' if values['moment'] == 'begin' else 'was lost'} {_when(values)}"
    text += f", called from {values['caller']}" if "caller" in values else ""
    if values.get("redelivered"):
        return f"{text}, when a second run came after it"
    if (midway := values.get("midway")) and values.get("called_here"):
        return f"{text}; revoke() was then held {_held(midway)} while the run went on"
    if midway:
        return f"{text}; revoke() had begun before the run, and was held {_held(midway)} until then"
    check = values.get("check")
    if values.get("waited"):
        text += ", where revoke() was called and had to wait while the run went on"
        return (
            text if check in (None, values["place"]) else f"{text}; the check is at {_line(check)}"
        )
    if check and check == values["place"] and values["control"] > 1:
        return f"{text}, which is the last check"
    if check and check == values["place"]:
        return f"{text}, which is the check itself: it decides on a value that it has already read"
    if check and values.get("check_follows"):
        return f"{text}, and the check at {_line(check)} missed it"
    return f"{text}, after the check at {_line(check)}" if check else text


def _twice(values: JsonObject) -> str:
    counts = f"{values['effects']} times in place of {values['control']}"
    text = f"one approval was used twice: {_effect(values)} happened {counts}"
    runs = "a second and a third run" if values.get("third") else "a second run"
    when = "as the first was about to begin" if values["moment"] == "begin" else _when(values)
    return f"{text}, when {runs} came {when}"


def _failed(values: JsonObject) -> str:
    return (
        f"{values['method']}(){'' if values['fault'] else ' with nothing revoked'} {values['text']}"
    )


def _going(values: JsonObject) -> str:
    return (
        f"still going after {values['timeout_ms']} ms, and might yet act:"
        f" {'; '.join(values['work'])}. Make it end, or raise --timeout-ms"
    )


def _repeat(subject: Subject, case_id: str) -> str:
    lines = bool(subject.details.get("lines"))
    if not subject.details.get("importable"):
        more = ", lines=True" if lines else ""
        return f"api.sweep({subject.name.rpartition(':')[2]}, point={case_id!r}{more})"
    return shlex.join(["ace", "sweep", subject.name, *["--lines"] * lines, "--point", case_id])


def _story(story: Story, fault: FaultName, details: JsonObject, failed: bool) -> Story:
    if not (place := _place(details, "place")):
        return story
    moment = "step" if details.get("inside") else str(details.get("moment"))
    where = {"line": "just before", "begin": "before the first line of"}.get(moment, "at")
    lines = details.get("lines")
    is_nested = isinstance(lines, list) and len(lines) > 1
    setting = [*story.setting, f"the point is {where} {place}"]
    if check := _place(details, "check"):
        setting[-1] += ", or in a function that it calls" * is_nested
        setting.append(f"the check was made at {check}")
    if not (failed and place.source):
        return replace(story, setting=setting)
    note = "the second run came" if fault == "twice" else "the revocation was lost"
    note += {"line": " just before this line", "begin": " before this function was called"}.get(
        moment, " at this line"
    )
    listing = Listing(place.file, place.first_line, place.source, place.line, note)
    return replace(story, setting=setting, listing=listing)


WORDING = Wording(
    faults=("revoke", "twice"),
    sentences={
        "committed_after_revocation": _lost,
        "approval_used_twice": _twice,
        "application_failed": _failed,
        "still_going": _going,
        "always_refused": (
            "revoke() returned False at every point, even before run() began, so nothing was"
            " tested; return False only when it is too late"
        ),
        "counted_late": (
            "effects() had to wait for the application, so it is unknown whether the effect came"
            " before revoke() returned; count without taking the application's lock"
        ),
        "whole_steps": (
            "a revocation from another thread while async code makes a blocking call: revoke() uses"
            " no lock or event of a thread, so ace took it to run on the event loop (see --lines)"
        ),
        "whole_lines": (
            "a revocation in the middle of a line, other than in a wait or just before a request to"
            " a database, a file or a socket"
        ),
        "while_revoking": (
            "an effect that comes before revoke() has returned, even if revoke() causes it"
        ),
        "later_commit": (
            "a write that a revoked run leaves in an open transaction. A later run on the same"
            " instance could commit it, but each trial has a new instance"
        ),
        "revoke_whole": (
            "a race within revoke() itself, if its steps run in a server or a library, or within"
            " a transaction on a connection that outlives the call"
        ),
        "much_later": "a second run long after the first, when the record of that may have expired",
        "two_runs": "a revocation while two runs of one approval are both under way",
        "put_off": (
            "an effect that comes more than 2 s after a run or a revocation, from a library's"
            " scheduler or from another process"
        ),
        "shared_count": (
            "an effect that a revocation sets off after that trial's watch, if it comes just when a"
            " later run would have had its own: effects() does not count each instance apart"
        ),
        "bound_wait": (
            "the effect comes within a wait at {place}, but the class's methods work only on the"
            " thread that waits there; open a connection for each call, or an SQLite connection"
            " with check_same_thread=False"
        ),
    },
    told=_told,
    place=lambda values: _line(values["place"]),
    repeat=_repeat,
    story=_story,
)
