"""What a trial of a system recorded: which effect was forbidden, and which messages led to it."""

import re
from collections.abc import Sequence

from pydantic import ValidationError

from ace.schemas.calls.system import Happening, Passage
from ace.schemas.canonical import JsonObject

SETBACKS = {
    "cut": "a connection was cut",
    "error": "a request was answered with HTTP status {}",
    "stall": "a message stalled",
    "crash": "the services were restarted",
    "run": "a second run came",
}


def party_of(wire: str) -> str:
    return re.sub(r"_?(URL|URI|DSN|ADDR|ADDRESS)$", "", wire).lower() or wire


def happenings_of(details: JsonObject) -> Sequence[Happening]:
    try:
        return Passage.model_validate({"happenings": details.get("happenings")}).happenings
    except ValidationError:
        return ()


def forbidden_effect(happenings: Sequence[Happening]) -> int | None:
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
    setback = next((it for it in happenings[start:] if it.kind in SETBACKS), None)
    runs = (it for it in happenings[start:revoke] if it.kind == "run" and it is not setback)
    later = happenings[revoke : forbidden_effect(happenings)]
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
    kinds, effect = [it.kind for it in happenings], forbidden_effect(happenings)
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


def facts_of(details: JsonObject) -> JsonObject:
    happenings = happenings_of(details)
    kinds, effect = [it.kind for it in happenings], forbidden_effect(happenings)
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
