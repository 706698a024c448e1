"""Adding traces, logs and the rows of queries to a recording. What it has already is left out."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import filterfalse, islice
from typing import Unpack

from msgspec.structs import replace

from ace.adapters.calls.ingest.affected import word_of_call, words_of
from ace.adapters.calls.ingest.calls import Call
from ace.adapters.calls.ingest.effects import distinct_rows
from ace.adapters.calls.ingest.inputs import Inputs
from ace.adapters.calls.ingest.join import Join, joining
from ace.adapters.calls.ingest.recorded import SURVEY, body_of, stored
from ace.adapters.calls.ingest.remnants import hashed, may_come_late, remnant, still_needed
from ace.adapters.calls.ingest.survey import IMPORT, NEVER, Survey
from ace.adapters.calls.ingest.times import AHEAD
from ace.app.tracks.calls.check import Files, Sources, inputs_of, read
from ace.app.tracks.calls.recorder import check_recording_name
from ace.app.tracks.calls.recordings import Shelf
from ace.ledger.ledger import Ledger
from ace.ledger.recordings import Appender
from ace.schemas.calls.checks import Left
from ace.schemas.calls.facts import TRACK, Fact
from ace.schemas.errors import AceError
from ace.schemas.text import plural, utc

log = logging.getLogger(__name__)

_FACTS_AT_ONCE = 20_000
_SECOND = 10**9
_APART = 10 * _SECOND


@dataclass(frozen=True)
class Added:
    read: dict[str, int]
    """The rows of `decisions` and `effects`, and the spans of `traces`."""
    new: int
    known: int
    """Facts that the recording had already."""
    ignored: Left | None = None
    """The rows that state no fact."""


def record(ledger: Ledger, traces: Files = (), *, name: str, **sources: Unpack[Sources]) -> Added:
    """`ace record`: add evidence to the recording `name`. Adding it again changes nothing."""
    return add(ledger, name, inputs_of(traces, sources))


def add(ledger: Ledger, name: str, inputs: Inputs) -> Added:
    check_recording_name(name)
    if not inputs:
        raise AceError("there is nothing to record", "name traces, decisions or effects")
    new = known = 0
    with joining() as join:
        read(inputs, join)
        if join.tally.errors and not any(it.stated for it in join.survey.of("decisions")):
            remedy = "check the export, or vouch for it with --decisions-until TIME"
            raise AceError("the log of decisions is empty", remedy)
        appender = Appender(ledger, TRACK, name)
        shelf = Shelf(ledger, name)
        shelf.catch_up()
        cleared, facts = list(_cleared(join, shelf)), _facts(join, shelf)
        while some := list(islice(facts, _FACTS_AT_ONCE)):
            added = _append(some, shelf, appender)
            new, known = new + added, known + len(some) - added
        new += _append(cleared, shelf, appender)
        # This comes last, so that an import that is cut short vouches for nothing.
        _append(_reaches(join, inputs), shelf, appender)
        counts = {str(origin): len(seen) for origin, seen in join.tally.read.items()}
        ignored = next((it for it in join.tally.left() if it.reason == "ignored"), None)
    return Added(counts, new, known, ignored)


def _append(facts: list[Fact], shelf: Shelf, appender: Appender) -> int:
    shelf.release()
    words = {next(words_of(fact)) for fact in facts} if shelf.index.chain else ()
    held = {_identity(body_of(event, Fact, shelf.name)) for event in shelf.find(words)}
    if bodies := [stored(fact) for fact in facts if _identity(fact) not in held]:
        appender.append(bodies)
    return len(bodies)


def _identity(fact: Fact) -> bytes:
    return stored(replace(fact, spared=False) if fact.spared else fact)


def _facts(join: Join, shelf: Shelf) -> Iterator[Fact]:
    """A call that was forgotten stays so, even if an export has it again. Rows that no import had
    seen by then were never judged, and come in."""
    surveys = (body_of(event, Survey, shelf.name) for event in shelf.find([SURVEY]))
    survey = max(surveys, key=lambda it: int(it.cutoff), default=Survey())
    cutoff, imported = int(survey.cutoff), survey.imported()

    def is_old(fact: Fact) -> bool:
        last = int(fact.until or fact.at)
        return last < cutoff and last <= imported.get(fact.origin, cutoff)

    yield from (it for it in join.pool.of(None) if it.origin != "traces" or int(it.at) >= cutoff)
    left_out = 0
    for call_id, rows in join.pool.calls():
        call = Call(call_id, call_id, distinct_rows(rows))
        dated = list(filter(is_old, call.facts))
        held, kept = (_held(it or "", shelf) if dated else [] for it in (call_id, hashed(call_id)))
        seen = {(it.event, it.at) for it in kept}
        late = [it for it in dated if may_come_late(it, imported) and (it.event, it.at) not in seen]
        old = Call(call_id, call_id, [it for it in dated if it not in late])
        if not old.facts or any(it.standing for it in old.facts) or any(it.spared for it in held):
            yield from call.facts
            continue
        left_out += len(old.facts)
        new = [*late, *filterfalse(is_old, call.facts)]
        yield from map(remnant, still_needed(old, kept, Call(call_id, call_id, held + new)))
        yield from new
    if left_out:
        told = "%s forgot what was before %s, so it leaves out %s from then"
        log.warning(told, shelf.name, utc(cutoff), plural(left_out, "fact"))


def _held(call_id: str, shelf: Shelf) -> list[Fact]:
    events = shelf.find([word_of_call(call_id)])
    return [body_of(it, Fact, shelf.name) for it in events if it.body.get("call_id") == call_id]


def _cleared(join: Join, shelf: Shelf) -> Iterator[Fact]:
    """A doubtful no for each unused approval that this export, which is newer, no longer shows."""
    reach = min((int(it.at) for it in join.survey.of("decisions")), default=0)
    rows = {row: row for row in join.unapproved if row[0]} if shelf.index.chain else {}
    if any(shelf.find([SURVEY])):
        rows |= {tuple(map(hashed, row)): row for row in rows}
    events = shelf.find({word_of_call(row[0] or "") for row in rows})
    held = [body_of(event, Fact, shelf.name) for event in events]
    used = {hashed(fact.call_id) for fact in held if fact.event == "committed"}
    for fact in held:
        row = fact.call_id, fact.session, fact.tenant
        if (fact.event, fact.origin) != ("approved", "decisions") or row not in rows:
            continue
        shown = join.pool.of(rows[row][0])
        is_used = hashed(fact.call_id) in used and not fact.standing
        if int(fact.at) < reach and not is_used and all(it.event != "approved" for it in shown):
            no = Fact("revoked", str(int(fact.at) + 1), "decisions", *row, doubt="cleared")
            yield no if rows[row] == row else remnant(no)


def _written(inputs: Inputs, last_row: int, newest: int) -> int:
    """When the files of decisions were written, if that was well before the other evidence ends."""
    files = [path for path in inputs.decisions if path.is_file()]
    written = min((path.stat().st_mtime_ns for path in files), default=newest)
    return max(written, last_row) if last_row - _SECOND <= written < newest - _APART else newest


def _reaches(join: Join, inputs: Inputs) -> list[Fact]:
    """A time that was stated counts. Otherwise the import is as new as the newest thing in it.

    Nothing vouches for what is still to come, unless this machine's clock is behind all the facts.
    """
    survey, found = join.survey, []
    decisions = min(survey.of("decisions"), key=lambda it: int(it.at), default=None)
    watches = [it for it in (decisions, survey.effects()) if it]
    newest = next((it.at for it in watches if it.stated), str(join.tally.newest.time))
    now = str(clock) if join.tally.newest.time <= (clock := time.time_ns()) + AHEAD else NEVER
    for watch in watches:
        at = min(watch.at, now, key=int)
        found.append(Fact("watched", at, watch.origin, stated=watch.stated))
        imported = at if watch.stated else min(newest, now, key=int)
        if watch is decisions and not watch.stated:
            imported = str(_written(inputs, int(at), int(imported)))
        found.append(Fact("watched", imported, watch.origin, source=IMPORT))
    return found
