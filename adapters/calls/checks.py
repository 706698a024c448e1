"""The run that `ace check` records, from its files and recordings."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from ace.adapters.calls.cases import Join
from ace.adapters.calls.logs import read_log
from ace.adapters.calls.rows import Dialect
from ace.adapters.calls.traces import read_traces
from ace.schemas.calls.facts import CONTRACT, SOURCE, TRACK, Fact, Origin, Settings
from ace.schemas.errors import AceError
from ace.schemas.events import CaseRecord, Entry, Event, RunOpened

DEFAULT_SKEW_MS = 100.0


@dataclass(frozen=True)
class Check:
    traces: Sequence[Path] = ()
    decisions: Sequence[Path] = ()
    effects: Sequence[Path] = ()
    recordings: Sequence[tuple[str, Iterable[Event]]] = ()
    """Each name, with its verified facts."""
    needs_approval: Sequence[str] = ()
    skew_ms: float = DEFAULT_SKEW_MS
    dialect: Dialect = field(default_factory=Dialect)


@contextmanager
def run_of(
    check: Check, progress: Callable[[Iterable[Any]], Iterable[Any]] = iter
) -> Iterator[tuple[RunOpened, Iterator[CaseRecord | Entry]]]:
    if not 0 <= check.skew_ms <= 1e12:
        raise AceError(f"the skew cannot be {check.skew_ms} ms", "give --skew-ms 0 or more")
    join = Join(check.needs_approval, check.skew_ms)
    try:
        with closing(join.pool):
            _read_logs(check, join)
            for name, events in check.recordings:
                for event in events:
                    join.add(_recorded(name, event))
            for facts in progress(read_traces(check.traces)):
                for fact in facts:
                    join.add(fact)
            yield _opening(check, join), join.items()
    except sqlite3.OperationalError as error:
        problem = f"the facts cannot be sorted in a temporary file ({error})"
        raise AceError(problem, "free some space, or set TMPDIR to another folder") from None


def _read_logs(check: Check, join: Join) -> None:
    dialect = check.dialect
    logs: dict[Origin, Sequence[Path]] = {"decisions": check.decisions, "effects": check.effects}
    for origin, paths in logs.items():
        for path in paths:
            for fact, mark in read_log(path, origin, dialect):
                join.add(fact, mark)
    if check.decisions and "decisions" not in dialect.tick_ms:
        # What a failed export leaves must not pass for a day without refusals.
        join.logs_approvals = True
        remedy = "check the export, or leave out --decisions"
        join.errors.append(f"no_decisions: the log of decisions is empty; {remedy}")
    if dialect.unused and dialect.tick_ms:
        member = min(dialect.unused)
        problem = f"--field {member}={dialect.column(member)}: no file has such a column"
        raise AceError(problem, "check its spelling")


def _recorded(name: str, event: Event) -> Fact:
    try:
        fact = msgspec.convert(event.body, Fact)
    except msgspec.ValidationError:
        problem = f"the recording {name}, event {event.seq}: this ace cannot read the fact"
        raise AceError(problem, "upgrade ace") from None
    fact.origin, fact.source, fact.seq = "recording", name, event.seq
    return fact


def _opening(check: Check, join: Join) -> RunOpened:
    settings = Settings(
        skew_ms=float(check.skew_ms),
        needs_approval=sorted(set(check.needs_approval)),
        effects=bool(check.effects),
        recorded_tools=sorted(join.recorded_tools),
        logs_approvals=join.logs_approvals,
        tick_ms={origin: tick for origin, tick in check.dialect.tick_ms.items() if tick},
        fields=check.dialect.fields,
        values=check.dialect.values,
        timezone=check.dialect.timezone,
    )
    return RunOpened(track=TRACK, contract=CONTRACT, source=SOURCE, settings=settings.dump())
