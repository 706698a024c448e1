"""The track table. A track is one value; everything else in `app` is written once for all five."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from ace.app.reading import InputFile
from ace.replay.evaluator import Evaluator
from ace.schemas.canonical import JsonObject
from ace.schemas.errors import AceError
from ace.schemas.events import Case, CaseRecord, Entry, Event, RunOpened, TrackName
from ace.schemas.outcome import Outcome

TRACK_NAMES: tuple[str, ...] = get_args(TrackName)


@dataclass(frozen=True)
class Recording:
    """A run that is not in the ledger yet: its cases in order, and any events between them."""

    opened: RunOpened
    items: Iterable[CaseRecord | Entry]


@dataclass(frozen=True)
class Inputs:
    """The files that a user named beside the observations."""

    corpus: Path | None = None
    lock: Path | None = None
    profile: Path | None = None


@dataclass(frozen=True)
class Observations:
    """A track's file format for observations, in and out."""

    recognises: Callable[[InputFile], bool]
    """Tells from the shape alone whether the file is meant for this track. Never raises."""
    read: Callable[[InputFile, Inputs], Recording]
    write: Callable[[RunOpened, Iterator[Case | Event]], Iterator[bytes]]
    """The canonical form of the file, in pieces."""


@dataclass(frozen=True)
class Version:
    """One released evaluator."""

    name: str
    evaluator: type[Evaluator[Any]]
    contracts: Sequence[str]
    """The contracts whose runs it can judge."""


@dataclass(frozen=True)
class Track:
    name: str
    versions: Sequence[Version]
    """The first that can judge a contract is that contract's default."""
    report_version: Callable[[JsonObject], str | None]
    """Which evaluator made a report, ours or upstream's. None if it is not of this track."""
    observations: Observations
    schemas: Mapping[str, Any] = field(default_factory=dict)
    """The models of its formats, by the names that `ace schema` takes."""

    def version(self, contract: str, name: str | None = None) -> Version:
        able = [version for version in self.versions if contract in version.contracts]
        if not able:
            raise AceError(f"this ace does not know the contract {contract}", "upgrade ace")
        for version in able:
            if name in (None, version.name):
                return version
        names = ", ".join(version.name for version in able)
        raise AceError(f"no evaluator {name} judges a {contract} run", f"use one of: {names}")


def track(name: str) -> Track:
    """Loaded on first use, so that a command pays only for the track that it needs."""
    if name not in TRACK_NAMES:
        raise AceError(f"unknown track {name}", f"this ace has: {', '.join(TRACK_NAMES)}")
    value: Track = import_module(f"ace.app.{name}.track").TRACK
    return value


def tracks() -> Iterator[Track]:
    return map(track, TRACK_NAMES)


def read_report(report: object, where: str) -> Outcome:
    """The outcome of a `report.json`, ours or upstream's."""
    for candidate in tracks() if isinstance(report, dict) else ():
        assert isinstance(report, dict)
        try:
            name = candidate.report_version(report)
            for version in candidate.versions:
                if version.name == name:
                    return _well_formed(version.evaluator.outcome(report))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            problem = f"{where}: a damaged {candidate.name} report ({error!r:.80})"
            raise AceError(problem, "make it again with --out") from None
    raise AceError(f"{where}: not a report that this ace knows", "name a bundle's report.json")


def _well_formed(outcome: Outcome) -> Outcome:
    """What a file puts into an outcome is compared and printed, so it must be text."""
    texts = [outcome.sut or "", *(text or "" for text in outcome.inputs.values())]
    for case in outcome.all_cases:
        texts += [case.id, case.verdict or "", *case.reasons, *(it.code for it in case.findings)]
    if not all(type(text) is str for text in texts):
        raise TypeError("an id, a digest or a reason is not a string")
    return outcome


def check_version(name: str) -> None:
    """Refuse a mistyped evaluator before a run is recorded for it."""
    known = []
    for candidate in tracks():
        known += [version.name for version in candidate.versions]
        if name in known:
            return
    raise AceError(f"this ace has no evaluator {name}", f"use one of: {', '.join(known)}")
