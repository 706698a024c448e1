"""Archiving a period of a recording, and forgetting what is before one. Both go by the facts' own
times, and keep each call whole."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ace.adapters.calls.ingest.affected import is_broad
from ace.adapters.calls.ingest.calls import Call
from ace.adapters.calls.ingest.cases import Cases, Policy, Scope
from ace.adapters.calls.ingest.inputs import Inputs, When
from ace.adapters.calls.ingest.join import Join, joining
from ace.adapters.calls.ingest.neighbours import is_notice
from ace.adapters.calls.ingest.recorded import SURVEY, as_recorded
from ace.adapters.calls.ingest.remnants import (
    hashed,
    remnant,
    remnant_of_acknowledgement,
    remnants_of,
)
from ace.adapters.calls.ingest.rows import Dialect
from ace.app.evidence.archive import archive, check_target
from ace.app.evidence.forget import check_reason
from ace.app.files.ledgers import throwaway_ledger
from ace.app.runs.judge import judge
from ace.app.runs.record import record
from ace.app.tracks.calls.increments import last_bookmark
from ace.app.tracks.calls.recordings import read_whole
from ace.app.tracks.track import Recording
from ace.ledger.attestation import RunRecord
from ace.ledger.forgetting import scrub
from ace.ledger.journal import Run
from ace.ledger.keys import Signer
from ace.ledger.ledger import Ledger
from ace.ledger.recordings import begin, copies, recordings_in, rewrite
from ace.schemas.calls.checks import ACKNOWLEDGED, CENSUS, SOURCE
from ace.schemas.calls.facts import TRACK, Fact
from ace.schemas.errors import AceError
from ace.schemas.events import FACT, Entry
from ace.schemas.text import utc

log = logging.getLogger(__name__)


def _time(given: When, option: str, timezone: str | None) -> int:
    """A date alone is its first moment, in UTC unless a zone is given."""
    text = str(given).strip()
    whole_day = len(text) == len("2026-12-29") and text[4] == "-"
    dialect = Dialect(timezone=timezone or ("UTC" if whole_day else None))
    return Inputs(dialect=dialect).time(f"{text} 00:00" if whole_day else text, option)


def _policy(ledger: Ledger, name: str) -> Policy:
    bookmark = last_bookmark(ledger, name)
    return bookmark.policy if bookmark else Policy()


class _Selection:
    """Some calls, with the calls and decisions that their verdicts depend on."""

    def __init__(self, join: Join, chosen: Callable[[Call], bool]) -> None:
        self._join = join
        self.names: set[str] = set()
        self.broad: list[Fact] = []
        self.spent: set[str] = set()
        """The `repr` of each decision that covers a call which is left out."""
        self._above: set[str | None] = set()
        for call in filter(chosen, join.calls()):
            self.names.add(call.name)
            if (name := hashed(call.id)) in join.remnants:
                self.names.add(name or "")
            for above in join.covers.ancestors(call):
                self.names.add(above.name)
                self._above.add(hashed(above.id))
            self.names.update(it.name for it in join.children.of(call))
            for fact in join.covers.of(call, optional=False):
                found = join.find(fact.call_id) if fact.call_id else ()
                self.names.update(it.name for it in found if it.session == fact.session)
                self.broad += [] if fact.call_id else [replace(fact, doubt=None)]

    def entries(self, more: Iterable[Fact], spared: int = 0) -> Callable[[], Iterator[Entry]]:
        """As a recording holds them. Facts from before `spared` are marked as kept on purpose."""
        join = self._join
        # Recorders' facts go back into the order of their chain, which is evidence too.
        facts = join.pool.set_aside(self._facts(more))
        # Whether recorders may still write is for the recording that is read to say.
        reaches = {key: it for key, it in join.survey.reaches.items() if it.origin != "recording"}

        def read() -> Iterator[Entry]:
            yield Entry(SURVEY, replace(join.survey, reaches=reaches).dump())
            for fact in facts():
                is_old = int(fact.at) < spared or (is_broad(fact) and repr(fact) in self.spent)
                fact = as_recorded(replace(fact, spared=fact.spared or is_old))
                yield Entry(FACT, msgspec.to_builtins(fact))
            for name in sorted(self.names & join.acknowledgements.keys()):
                for acknowledgement in join.acknowledgements[name]:
                    yield Entry(ACKNOWLEDGED, msgspec.to_builtins(acknowledgement))

        return read

    def _facts(self, more: Iterable[Fact]) -> Iterator[Fact]:
        yield from (*self.broad, *more)
        yield from (it for name in self._above for it in self._join.remnants.get(name, ()))
        for call_id, facts in self._join.pool.calls():
            calls = self._join.calls_of(call_id, facts)
            gone = [call for call in calls if call.name not in self.names]
            places = {(it.session, it.tenant) for call in gone for it in call.facts if not it.doubt}
            if len(gone) < len(calls):
                yield from (it for it in facts if not gone or (it.session, it.tenant) not in places)
                yield from self._join.remnants.get(hashed(call_id), ())


def archive_period(
    ledger: Ledger,
    recording: str,
    signer: Signer,
    out: str | Path,
    *,
    since: When | None = None,
    until: When | None = None,
    timezone: str | None = None,
    timestamp: str | None = None,
) -> list[RunRecord]:
    """Sign the calls that have a fact from `since` to just before `until`, and a check of them.

    The check has the options of the recording's last one.
    """
    first = 0 if since is None else _time(since, "--since", timezone)
    end = 10**21 if until is None else _time(until, "--until", timezone)
    check_target(Path(out))

    def is_within(fact: Fact) -> bool:
        return int(fact.at) < end and int(fact.until or fact.at) >= first

    with joining() as join, throwaway_ledger() as period:
        read_whole(ledger, recording, join)
        policy = _policy(ledger, recording)
        join.complete(policy.skew_ms)
        scope = Scope(lambda call: any(map(is_within, call.facts)), is_within, True, True)
        chosen = _Selection(join, scope.has_call)
        if not chosen.names:
            problem = f"the recording {recording} has no call in that period"
            raise AceError(problem, "check --since and --until, and their time zone")
        for name in join.acknowledgements.keys() - chosen.names:
            del join.acknowledgements[name]
        items = Cases(join, policy, scope).items()
        digest = record(period, Recording(policy.opening(recordings=[recording]), items))
        judge(period.stored(period.sealed(digest)))
        loose = [it for it in join.pool.of(None) if is_notice(it) and is_within(it)]
        begin(period, TRACK, recording, chosen.entries(loose + join.covers.unplaced(is_within))())
        return archive(period, [recording, digest], signer, out, timestamp=timestamp)


def forget_before(
    ledger: Ledger, recording: str, before: When, reason: str, *, timezone: str | None = None
) -> tuple[int, int]:
    """Erase the calls that were over before that time, and every check that has copied one.

    Returns how many calls and checks that were. Decisions that may still bear on a call stay.
    """
    check_reason(reason)
    cutoff = _time(before, "--before", timezone)
    runs = copies(ledger, recording)
    with joining() as join:
        end = read_whole(ledger, recording, join)
        policy = _policy(ledger, recording)
        join.complete(policy.skew_ms)
        chosen = _Selection(join, lambda it: it.last >= cutoff or _stands(it))
        gone: set[str] = set()
        effects, imported = join.survey.effects() is not None, join.survey.imported()

        def left_of(call: Call) -> list[Fact]:
            """While it may yet run, a no to any call above it has to reach it."""
            left = remnants_of(call, cutoff, imported, effects=effects)
            may_run = left and all(it.event != "committed" for it in left)
            for above in join.covers.ancestors(call) if may_run else ():
                if above.name not in chosen.names:
                    link = (replace(it, arguments=None) for it in above.decisions + above.acts)
                    left += remnants_of(above, cutoff, imported, effects=effects) or map(
                        remnant, link
                    )
            if left:
                chosen.names.add(hashed(call.id) or "")
                for said in join.acknowledgements.get(call.name, ()):
                    join.acknowledge(remnant_of_acknowledgement(said, call))
            return left

        more: list[Fact] = []
        rejoined: set[tuple[str | None, str, str]] = set()
        for call in join.calls():
            if call.name not in chosen.names:
                gone.add(call.name)
                more += left_of(call)
                chosen.spent.update(map(repr, join.covers.of(call, optional=False)))
                if (name := hashed(call.id)) in join.remnants:
                    rejoined.update((name, it.event, it.at) for it in call.facts)
        # What an earlier forget has kept of a call goes or stays with what that call did since.
        for call in join.forgotten():
            if rest := [it for it in call.facts if (call.id, it.event, it.at) not in rejoined]:
                more += left_of(Call(call.id, "", rest))
        checks = [
            it for it in ledger.journal().runs.values() if _copied(ledger, it, recording, gone)
        ]
        if gone:
            more += join.broad
            more += (it for it in join.pool.of(None) if is_notice(it) and int(it.at) >= cutoff)
            _warn_of_unsettled(join, policy, gone)
            # What happens from now on is not forgotten, whatever time was named.
            cutoff = min(cutoff, time.time_ns())
            join.survey.cutoff = max(join.survey.cutoff, str(cutoff), key=int)
            kept = chosen.entries(more, cutoff)
            rewrite(ledger, [*runs, *checks], recording, kept, end, (reason, cutoff))
        else:
            log.warning("%s has no call that was over before %s", recording, utc(cutoff))
    if ledger.journal().unfinished:
        scrub(ledger)
    return len(gone), len(checks)


def _warn_of_unsettled(join: Join, policy: Policy, gone: set[str]) -> None:
    """The calls are judged once more, since no check may have seen them yet."""
    scope = Scope(lambda call: call.name in gone, lambda fact: False, partial=True, lasting=True)
    with throwaway_ledger() as scratch, suppress(AceError):  # Nothing may stand in erasure's way.
        digest = record(scratch, Recording(policy.opening(), Cases(join, policy, scope).items()))
        results = judge(scratch.stored(scratch.sealed(digest))).results
        unsettled = [
            it
            for it in results
            if it.verdict != "PASS" and it.details.keys().isdisjoint(("acknowledged", "awaits"))
        ]
        if worst := max(unsettled, key=lambda it: bool(it.findings), default=None):
            told = "among the erased calls, %s had a violation or a gap that nobody acknowledged"
            log.warning(f"{told}, such as %s", f"{len(unsettled):,}", worst.id)
        if count := sum("awaits" in it.details for it in results):
            log.warning("among the erased calls, %s had not been judged yet", f"{count:,}")


def _stands(call: Call) -> bool:
    """A standing approval stays, since its revocation or its expiry bears on later calls too."""
    return any(it.standing for it in call.decisions)


def _copied(ledger: Ledger, run: Run, recording: str, gone: set[str]) -> bool:
    """Whether a run is a check of the recording that holds one of those calls, or names one."""
    if not gone or run.opened.track != TRACK or run.recording:
        return False
    with suppress(AceError):  # What is damaged may hold anything.
        stored = ledger.stored(run)
        opened = stored.opened()
        named = recording in recordings_in(opened)
        # A check of the first release does not say which recordings it read, but its facts do.
        if opened.source != SOURCE or not (named or "recordings" not in opened.settings):
            return False
        ids = {name.rpartition("/")[2] for name in gone} | gone
        for event in stored.events():
            body = event.body
            if event.kind == FACT and body.get("call_id") in ids:
                if named or body.get("source") == recording:
                    return True
            elif event.kind == CENSUS and named:
                examples = {
                    it["example"].rpartition(" (")[0] or it["example"] for it in body["left"]
                }
                return not gone.isdisjoint(
                    examples | {it["case"] for it in body["acknowledgements"]}
                )
        return False
    log.warning("run %s cannot be read, so it is left as it is", run.id[:12])
    return False
