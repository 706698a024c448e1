"""What a ledger holds: its runs, and a run's events and observations."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ace.app.runs.sources import open_source
from ace.app.tracks import registry
from ace.ledger.keys import Keys
from ace.ledger.ledger import Ledger
from ace.schemas.errors import AceError
from ace.schemas.events import Event


@dataclass(frozen=True)
class RunInfo:
    digest: str | None
    """None while the run is interrupted, and for a recording that is open."""
    stream: str
    names: tuple[str, ...]
    track: str
    contract: str
    sut: str | None
    mode: str
    """`imported`, `live` or `self-test`."""
    time: str
    """In UTC: when it was sealed, or else when it was opened."""
    cases: int | None
    events: int | None
    reports: tuple[str, ...]
    """The SHA-256 of each stored report."""
    origin: tuple[str, ...]
    """The signers of the archives that it was restored through, the first one first."""


def list_runs(ledger: Ledger) -> list[RunInfo]:
    """The latest comes last."""
    return [
        RunInfo(
            digest=run.digest,
            stream=run.stream,
            names=(run.recording, *run.names) if run.recording else tuple(run.names),
            track=run.opened.track,
            contract=run.opened.contract,
            sut=str(run.opened.sut) if run.opened.sut else None,
            mode="self-test" if run.opened.self_test else run.opened.mode,
            time=run.time,
            cases=run.sealed.cases if run.sealed else None,
            events=run.sealed.events if run.sealed else None,
            reports=tuple(report.sha256 for report in run.reports),
            origin=tuple(run.origin),
        )
        for run in ledger.journal().runs.values()
    ]


def iter_events(ledger: Ledger, source: str | Path, keys: Keys = ()) -> Iterator[Event]:
    """Every event of a run. The whole run is verified before the first is yielded."""
    run = open_source(ledger, source, keys)
    run.verify()
    return run.events()


def export_observations(ledger: Ledger, source: str | Path, keys: Keys = ()) -> Iterator[bytes]:
    """A run's observations in the canonical form of their format, in pieces."""
    run = open_source(ledger, source, keys)
    walk = run.verify()
    walk.require_seal()
    if (form := registry.track(walk.opened.track).observations) is None:
        problem = f"the {walk.opened.track} track has no file of observations"
        raise AceError(problem, "pass on its bundle (`ace replay RUN --out DIR`) or an archive")
    return form.write(walk.opened, run.items())
