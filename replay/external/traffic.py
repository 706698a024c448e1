"""Connections, requests and drafts at one recipient."""

from collections.abc import Sequence

from ace.oracles.external.expected import Expected
from ace.replay.external.closure import Testimony
from ace.replay.external.journal import Journal
from ace.replay.external.matching import Matching
from ace.replay.external.notes import Notes
from ace.replay.external.rules import Rules, Trace
from ace.schemas.external.observation import ConnectionAccepted, DraftStored, RequestReceived, State
from ace.schemas.external.report import Effect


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
    if testimony.whole and rise != journaled:
        matching.contradict()
        blocker = "contradictory" if rise > journaled else blocker
    for trace in evidence:
        matching.match(matching.observe(trace))
    matching.conclude(blocker)


def drafts(rules: Rules, testimony: Testimony, notes: Notes, owed: Sequence[Expected]) -> None:
    forms = set(rules.case.forms_at(testimony.recipient))
    if rules.strict:
        forms.update(one.form_id for one in (testimony.journal or Journal(())).all(DraftStored))
        forms.update(one.form_id for taken in testimony.snapshots for one in taken.state.drafts)
    for form in sorted(forms):
        debts = [(o.attempt.id, o.digest) for o in owed if o.draft and o.attempt.form_id == form]
        _draft(form, Matching(rules, testimony, notes, "draft_saved", f"draft:{form}", debts))


def _draft(form: str, matching: Matching) -> None:
    """A draft is an effect when a snapshot shows it, and its journal entry says whence it came.

    To the strict rules an entry alone is one too: the draft may have been overwritten in time.
    """
    testimony = matching.testimony
    journal = testimony.journal or Journal(())
    unpaired = [entry for entry in journal.all(DraftStored) if entry.form_id == form]

    def observe(label: str, entry: DraftStored | None, digest: str) -> Effect:
        request = entry and journal.at(entry.request_seq, RequestReceived)
        seq, peer = entry.seq if entry else None, request.peer if request else None
        return matching.observe(Trace(f"{matching.at}:draft:{form}@{label}", seq, peer, digest))

    held = _digest(testimony.snapshots[0].state, form)
    for snapshot in testimony.snapshots[1:]:
        before, held = held, _digest(snapshot.state, form)
        if held == before:
            continue
        if held is None:
            matching.contradict()
            continue
        alike = (one for one in unpaired if one.content_digest == held and snapshot.covers(one.seq))
        if entry := next(alike, None):
            unpaired.remove(entry)
        effect = observe(snapshot.label, entry, held)
        if testimony.whole and entry is None:
            sole = effect.attribution.attempts
            matching.contradict(slot for slot in matching.slots if [slot.attempt] == sole)
        matching.match(effect, held)
    while matching.rules.strict and unpaired:
        entry = unpaired.pop(0)
        stored = entry.content_digest
        matching.match(observe(f"journal:{entry.seq}", entry, stored), stored)
    if unpaired:
        matching.contradict()
    matching.conclude("contradictory" if unpaired else testimony.blocker)


def _digest(state: State, form: str) -> str | None:
    return next((draft.digest for draft in state.drafts if draft.form_id == form), None)
