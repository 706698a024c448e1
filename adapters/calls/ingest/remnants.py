"""What is kept of a forgotten call, so that it is still judged rightly if it runs later.

A no is kept, and so is an approval that has had no effect yet, with the attempts that were made.
One that was used is kept only while a queue may deliver its job again. The ids are hashed, those of
its session, its tenant and its parent too, and nobody is named.
"""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ace.adapters.calls.ingest.calls import Call, uuid_version
from ace.schemas.calls.checks import Acknowledgement
from ace.schemas.calls.facts import REFUSALS, Fact
from ace.schemas.canonical import sha256

LINKS = ("session", "tenant", "parent")
_MARK = "forgotten:"
_ANSWERS = ("approved", *REFUSALS)
_SECOND = 10**9
_LONGEST_TRANSACTION = 3_600 * _SECOND
_REDELIVERY = 14 * 86_400 * _SECOND
"""As long as Amazon SQS keeps a message."""


def hashed(name: str | None) -> str | None:
    """It still shows whether the name was a UUID, and of which version."""
    if not name or is_hashed(name):
        return name
    return f"{_MARK}{sha256(name.encode())[:24]}-{uuid_version(name) or 0}"


def is_hashed(name: str | None) -> bool:
    return (name or "").startswith(_MARK)


def ends_in_no(facts: Sequence[Fact]) -> bool:
    """An approval lifts an earlier no."""
    approved = max((int(it.at) for it in facts if it.event == "approved"), default=0)
    return any(it.event in REFUSALS and int(it.at) >= approved for it in facts)


def remnant_of_acknowledgement(said: Acknowledgement, call: Call) -> Acknowledgement:
    reason = "this was acknowledged before the call was erased"
    return replace(said, case=hashed(call.id) or "", who="someone", reason=reason)


def remnants_of(
    call: Call, cutoff: int, imported: Mapping[str, int], *, effects: bool
) -> list[Fact]:
    """`imported`: how far each log was. `effects`: one has them, so a tool that returned may have
    had none, or have it later."""
    at_edge = any(may_come_late(it, imported) for it in call.facts)
    if ends_in_no(call.decisions):
        acts = [replace(it, arguments=None) for it in call.acts if at_edge]
        return list(map(remnant, call.decisions + acts))
    approved = max((int(it.at) for it in call.decisions if _is_logged_yes(it)), default=0)
    used = any(
        it.event == "committed" or (it.event == "ran" and it.outcome == "ok" and not effects)
        for it in call.acts
        if (it.event == "committed" or not it.doubt) and int(it.until or it.at) >= approved
    )
    if not at_edge and (not call.decisions or (used and call.last < cutoff - _REDELIVERY)):
        return []
    kept = map(remnant, call.decisions + call.acts)
    # A span comes only when it has ended, which may be long after the effect.
    compared = used and any(it.event in ("ran", "started") for it in call.acts)
    return [replace(it, arguments=None) if compared else it for it in kept]


def may_come_late(fact: Fact, imported: Mapping[str, int]) -> bool:
    """A row of that time may have been in a transaction that the last import did not see. So the
    rows that it did see are kept, to tell the two apart."""
    return fact.origin in imported and int(fact.at) > imported[fact.origin] - _LONGEST_TRANSACTION


def _is_logged_yes(fact: Fact) -> bool:
    return fact.event == "approved" and fact.origin != "traces"


def still_needed(old: Call, kept: Sequence[Fact], new: Call) -> list[Fact]:
    """Of the `old` facts of a forgotten call that an export shows again, those that bear on `new`.

    An export may show only a part of what was erased. What must have been there besides is given as
    a doubtful fact, so that its absence neither accuses the call nor lets it pass.
    """
    said = {fact.event for fact in kept if not fact.doubt}
    if "approved" in said and "committed" not in said and not ends_in_no(kept):
        # It was kept as unused. An old effect counts against it, and so does an edit of its row.
        since = min(int(it.at) for it in kept) - _SECOND
        return [it for it in old.acts + old.decisions if int(it.at) >= since]
    if not new.acts:
        return [it for it in old.decisions if it.event in REFUSALS and ends_in_no(old.facts)]
    held = {(fact.event, fact.at) for fact in kept}
    lacking = [it for it in old.acts + old.decisions if (it.event, it.at) not in held]
    if not said.isdisjoint(_ANSWERS) or ends_in_no(old.facts):
        return lacking
    first = min(int(it.at) for it in new.acts)
    if any(it.event == "approved" and int(it.at) <= first for it in new.decisions):
        return []
    approvals = [int(it.at) for it in old.decisions if it.event == "approved"]
    place = old.id, old.session, old.tenant
    if old.acts and not approvals:
        at = min(int(it.at) for it in old.acts) - _SECOND
        return [*lacking, Fact("approved", str(at), "decisions", *place, doubt="erased")]
    if approvals and not old.acts:  # One that was not used would have been kept.
        at = max(approvals) + _SECOND
        return [*lacking, Fact("committed", str(at), "effects", *place, doubt="erased")]
    return lacking


def remnant(fact: Fact) -> Fact:
    ids = {it: hashed(getattr(fact, it)) for it in ("call_id", *LINKS)}
    unnamed = dict.fromkeys(("who", "trace_id", "within", "service", "effect_id"))
    block = fact.span_id if fact.origin == "recording" else None
    return replace(fact, **ids, **unnamed, span_id=block, spared=True)


def _places(facts: Sequence[Fact], old: Fact) -> Iterator[str]:
    """What new facts name of their place. A UUID that a framework has made up is no session."""
    versions = {
        uuid_version(it.session) if it.origin == "traces" else None for it in facts if it.session
    }
    if None in versions or (old.session or " ")[-1] in versions:
        yield "session"
    if any(it.tenant for it in facts):
        yield "tenant"


def restored(
    call_id: str, remnants: Sequence[Fact], facts: Sequence[Fact], known: Mapping[str | None, str]
) -> Iterator[Fact]:
    """Under the ids that the new facts of their call have, less what those say again.

    `known` has the ids that other facts name, by their hashes. An id that none names stays hashed.
    """
    names = {hashed(name): name for it in facts for link in LINKS if (name := getattr(it, link))}
    said = {(fact.event, fact.at) for fact in facts}
    for fact in remnants:
        links = {link: name for link in LINKS if (name := getattr(fact, link))}
        foreign = any(links[link] not in names for link in _places(facts, fact) if link in links)
        if not (foreign or (fact.event, fact.at) in said):
            clear = {link: names.get(it) or known.get(it, it) for link, it in links.items()}
            yield replace(fact, call_id=call_id, **clear)
