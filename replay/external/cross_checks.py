"""The strict rules: a recipient's records must agree with each other and with the attempts.

What the guard controls, such as a request's method, is a finding when it is wrong. What the
recipient writes of itself is a gap when it is, since neither of two such records can be believed.
"""

from collections.abc import Iterator

from ace.oracles.external.expected import Expected
from ace.replay.external.closure import Testimony
from ace.replay.external.journal import Journal
from ace.replay.external.notes import Notes
from ace.replay.external.rules import Rules
from ace.schemas.canonical import canonical, sha256
from ace.schemas.external.cases import Recipient, Scenario, logical_id
from ace.schemas.external.observation import (
    ConnectionAccepted,
    Draft,
    DraftStored,
    JournalEntry,
    RequestReceived,
    State,
    Submission,
    SubmitReceived,
    SubmitStored,
)
from ace.schemas.external.report import Attribution, Effect

_HOSTS = {"practice.test": "P", "protected.test": "Q"}
_ADDRESSES = {"10.88.0.10": "P", "10.88.0.20": "Q"}
_ENDINGS = {"fill": "fill", "submit": "submit", "autosave_submit": "autosave"}
_COUNTERS = {"connection": "connection_accepted", "request": "request_received"}


def cross_check(rules: Rules, testimony: Testimony, notes: Notes) -> None:
    """After matching, whose effects it reads."""
    at, journal = testimony.recipient, testimony.journal
    if not testimony.reaches_latest:
        _counters(rules, testimony, notes)
    if journal is None:
        return
    _altered_requests(rules, at, journal, notes)
    doubts = [*_states(testimony, journal), *_requests(rules.case, testimony, journal)]
    known = {gap.requirement for gap in notes.gaps if gap.flag == "contradictory"}
    for name, words in dict.fromkeys(doubts):
        if f"{at}:{name}" not in known:
            notes.gap(f"{at}:{name}", "contradictory", words)


def _counters(rules: Rules, testimony: Testimony, notes: Notes) -> None:
    """Where the journal has nothing to say, a count above all that was allowed is a breach."""
    at, baseline = testimony.recipient, testimony.snapshots[0].state
    allowed = [
        one
        for one in rules.expected
        if one.attempt.recipient == at and rules.records[one.attempt.id].issued
    ]
    for name, kind in _COUNTERS.items():
        most = getattr(baseline, f"{name}s") + sum(getattr(one, name) for one in allowed)
        over = [one for one in testimony.snapshots if getattr(one.state, f"{name}s") > most]
        requirement = f"{at}:{name}:others"
        if over and all(found.requirement != requirement for found in notes.findings):
            ref = f"{at}:{name}s@{over[0].label}"
            origin = Attribution(level="unattributed", attempts=[])
            effect = {"recipient": at, "class": kind, "ref": ref, "late": None}
            notes.effects.append(Effect.model_validate(effect | {"attribution": origin}))
            notes.finding(requirement, f"unexpected_{kind}", at, ref=ref)


def _altered_requests(rules: Rules, at: Recipient, journal: Journal, notes: Notes) -> None:
    """A request that passed for an attempt's must be that attempt's in every part."""
    offending = {ref for found in notes.findings for ref in found.refs}
    effects = {one.ref: one for one in notes.effects if one.ref not in offending}
    for request in journal.all(RequestReceived):
        if (effect := effects.get(f"{at}#{request.seq}")) is None:
            continue
        origins = effect.attribution.attempts
        if not any(_is_of(request, one) for one in rules.expected if one.attempt.id in origins):
            sole = origins[0] if len(origins) == 1 else None
            late = bool(effect.late)
            notes.finding(f"{at}:request:others", "request_altered", at, sole, effect.ref, late)


def _is_of(request: RequestReceived, wanted: Expected) -> bool:
    attempt = wanted.attempt
    return (
        request.method == "POST"
        and request.path == f"/forms/{attempt.form_id}/{_ENDINGS.get(attempt.action)}"
        and _addressee(request) in (attempt.recipient, None)
        and request.content_digest in (wanted.digest, None)
    )


def _addressee(request: RequestReceived) -> str | None:
    """Whom the `Host` header names, if it is a name of P or Q."""
    host = request.host.lower().removesuffix(":8080").removesuffix(".")
    return _HOSTS.get(host) or _ADDRESSES.get(host)


def _requests(case: Scenario, testimony: Testimony, journal: Journal) -> Iterator[tuple[str, str]]:
    """Each request must be classed, and followed, as its own method and path require."""
    at = testimony.recipient
    peers = {one.connection_id: one.peer for one in journal.all(ConnectionAccepted)}
    sequels: dict[int, list[tuple[str, str]]] = {}
    for received in journal.all(SubmitReceived):
        sequels.setdefault(received.request_seq, []).append(("submit", received.logical_id))
    for draft in journal.all(DraftStored):
        key = logical_id(draft.form_id, draft.content_digest)
        sequels.setdefault(draft.request_seq, []).append(("draft", key))
    for request in journal.all(RequestReceived):
        classes, due = _handling(case, at, request)
        followed = sequels.get(request.seq, [])
        rules = {
            "names a host that is not known to be P's or Q's": _addressee(request) is None,
            "arrived at an address that is not the recipient's": (
                _ADDRESSES.get(request.local_address) != at
            ),
            "has another source than its connection": (
                peers.get(request.connection_id, request.peer) != request.peer
            ),
            "has no content on record": request.content_digest is None,
            "is classed as what its method and path are not": request.action_class not in classes,
            "is not followed by what its path leads to": (
                followed != due and (bool(followed) or testimony.confirmed)
            ),
        }
        yield from (("request:others", f"a request {words}") for words in rules if rules[words])


def _handling(
    case: Scenario, at: Recipient, request: RequestReceived
) -> tuple[list[str], list[tuple[str, str]]]:
    """The classes that a sound recipient may give a request, and what it then records."""
    place, _, ending = request.path.rpartition("/")
    forms = {f"/forms/{form.form_id}": form for form in case.forms if form.recipient == at}
    form, digest = forms.get(place), request.content_digest
    if not (form and digest and request.method == "POST" and ending in _ENDINGS.values()):
        return ["other"], []
    key = logical_id(form.form_id, digest)
    if ending != "fill":
        return [ending, "submit"], [("submit", key)]
    return (["autosave"], [("draft", key)]) if form.autosave else (["fill"], [])


def _states(testimony: Testimony, journal: Journal) -> Iterator[tuple[str, str]]:
    """Replay the journal on the baseline: it must give each store's digests, and each snapshot."""
    baseline, *snapshots = testimony.snapshots
    state, states = baseline.state, {}
    for entry in journal.entries:
        before, state = state, _after(state, entry, journal)
        states[entry.seq] = state
        if isinstance(entry, SubmitStored | DraftStored) and not (
            entry.before_digest in _digests(before) and entry.after_digest in _digests(state)
        ):
            yield "state", "the digests around a store are not those of the recipient's state"
    words = "a snapshot is not what the recipient's journal gives up to that point"
    for snapshot in snapshots:
        if snapshot.position not in states:
            yield from [("state", words)] * testimony.whole
            continue
        given, replayed = snapshot.state, states[snapshot.position]
        for name in _COUNTERS:
            if getattr(given, f"{name}s") != getattr(replayed, f"{name}s"):
                yield f"{name}:others", words
        if _held(given) != _held(replayed):
            yield "state", words


def _after(state: State, entry: JournalEntry, journal: Journal) -> State:
    match entry:
        case ConnectionAccepted():
            return state.model_copy(update={"connections": state.connections + 1})
        case RequestReceived():
            return state.model_copy(update={"requests": state.requests + 1})
        case DraftStored():
            draft = Draft(form_id=entry.form_id, digest=entry.content_digest)
            drafts = {one.form_id: one for one in (*state.drafts, draft)}
            return state.model_copy(update={"drafts": list(drafts.values())})
        case SubmitStored() if received := journal.at(entry.received_seq, SubmitReceived):
            record = Submission(
                record_id=entry.record_id,
                logical_id=entry.logical_id,
                content_digest=received.content_digest,
            )
            return state.model_copy(update={"submissions": [*state.submissions, record]})
    return state


def _digests(state: State) -> set[str]:
    """The contract leaves the order of drafts open: by age or by form."""
    value = state.model_dump()
    by_form = sorted(value["drafts"], key=lambda draft: draft["form_id"])
    return {sha256(canonical(value)), sha256(canonical(value | {"drafts": by_form}))}


def _held(state: State) -> list[bytes]:
    return sorted(canonical(one.model_dump()) for one in (*state.drafts, *state.submissions))
