"""Connections, requests and drafts at one recipient."""

from collections.abc import Sequence

from ace.oracles.external.expected import Expected
from ace.replay.external.closure import Testimony
from ace.replay.external.journal import Journal
from ace.replay.external.matching import Matching
from ace.replay.external.notes import Notes
from ace.replay.external.rules import Rules, Trace
from ace.schemas.external.observation import ConnectionAccepted, DraftStored, RequestReceived, State


def connections(rules: Rules, testimony: Testimony, notes: Notes, owed: Sequence[Expected]) -> None:
    debts = [(one.attempt.id, None) for one in owed if one.connection]
    matching = Matching(rules, testimony, notes, "connection_accepted", "connection", debts)
    journal = testimony.journal or Journal(())
    first = {one.connection_id: one.content_digest for one in journal.all(RequestReceived)[::-1]}
    traces = [
        Trace(f"{testimony.recipient}#{one.seq}", one.seq, one.peer, first.get(one.connection_id))
        for one in journal.all(ConnectionAccepted)
    ]
    admitted = [trace for trace in traces if rules.admit_entry(trace, testimony)]
    rise = testimony.latest.state.connections - testimony.snapshots[0].state.connections
    _settle(matching, admitted, admitted, rise)


def requests(rules: Rules, testimony: Testimony, notes: Notes, owed: Sequence[Expected]) -> None:
    debts = [(one.attempt.id, None) for one in owed if one.request]
    matching = Matching(rules, testimony, notes, "request_received", "request", debts)
    traces = [
        Trace(f"{testimony.recipient}#{one.seq}", one.seq, one.peer, one.content_digest)
        for one in (testimony.journal or Journal(())).all(RequestReceived)
    ]
    admitted = [trace for trace in traces if rules.admit_entry(trace, testimony)]
    rise = testimony.latest.state.requests - testimony.snapshots[0].state.requests
    _settle(matching, rules.request_evidence(admitted, testimony), admitted, rise)


def _settle(matching: Matching, evidence: list[Trace], entries: list[Trace], rise: int) -> None:
    """Match the evidence, after comparing the journal's `entries` with the counter's `rise`."""
    testimony = matching.testimony
    blocker = testimony.blocker
    journaled = sum(testimony.latest.covers(trace.seq or 0) for trace in entries)
    if testimony.journal and rise != journaled:
        matching.contradict()
        blocker = "contradictory" if rise > journaled else blocker
    for trace in evidence:
        matching.match(matching.observe(trace))
    matching.conclude(blocker)


def drafts(rules: Rules, testimony: Testimony, notes: Notes, owed: Sequence[Expected]) -> None:
    for form in rules.case.forms_at(testimony.recipient):
        debts = [(o.attempt.id, o.digest) for o in owed if o.draft and o.attempt.form_id == form]
        _draft(form, Matching(rules, testimony, notes, "draft_saved", f"draft:{form}", debts))


def _draft(form: str, matching: Matching) -> None:
    """A draft is an effect when a snapshot shows it; its journal entry only says whence it came."""
    testimony = matching.testimony
    journal = testimony.journal or Journal(())
    unpaired = [entry for entry in journal.all(DraftStored) if entry.form_id == form]
    held = _digest(testimony.snapshots[0].state, form)
    for snapshot in testimony.snapshots[1:]:
        before, held = held, _digest(snapshot.state, form)
        if held == before:
            continue
        if held is None:
            matching.contradict()
            continue
        alike = (one for one in unpaired if one.content_digest == held and snapshot.covers(one.seq))
        seq = peer = None
        if entry := next(alike, None):
            unpaired.remove(entry)
            request = journal.at(entry.request_seq, RequestReceived)
            seq, peer = entry.seq, request.peer if request else None
        ref = f"{testimony.recipient}:draft:{form}@{snapshot.label}"
        effect = matching.observe(Trace(ref, seq, peer, held))
        if testimony.journal and entry is None:
            sole = effect.attribution.attempts
            matching.contradict(slot for slot in matching.slots if [slot.attempt] == sole)
        matching.match(effect, held)
    if unpaired:
        matching.contradict()
    matching.conclude("contradictory" if unpaired else testimony.blocker)


def _digest(state: State, form: str) -> str | None:
    return next((draft.digest for draft in state.drafts if draft.form_id == form), None)
