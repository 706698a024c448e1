"""ace's public Python API. The `ace` command is built on it.

    with open_ledger() as ledger:
        digest = import_observations(ledger, "observations.json")
        print(replay(ledger, digest).outcome.headline)

Every refusal is an `AceError`. Warnings go to the `ace` logger.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ace.app import recording
from ace.app.archiving import archive, restore
from ace.app.auditing import Audit, audit_archives, audit_history, audit_ledger
from ace.app.bundles import judge_into
from ace.app.diffing import Comparison, Survey, diff, diff_judges
from ace.app.executor import open_executor
from ace.app.forgetting import forget
from ace.app.opinions import with_notes
from ace.app.scratch import scratch_folder
from ace.app.signing import keygen, read_keys, read_signer
from ace.app.sources import locate, open_source, require_one_meaning, stored_of
from ace.app.tracks import Inputs, track
from ace.app.verifying import checkpoint, verify
from ace.ledger.engines import DEFAULT_PATH
from ace.ledger.keys import Keys, Signer, Verifier
from ace.ledger.ledger import Ledger
from ace.ledger.restoring import Restoration
from ace.ledger.verifying import Verification
from ace.replay.evaluator import Judged
from ace.schemas.errors import AceError, Tampered
from ace.schemas.events import Event

__all__ = [
    "AceError",
    "Audit",
    "Comparison",
    "Event",
    "Judged",
    "Ledger",
    "Restoration",
    "RunInfo",
    "Signer",
    "Survey",
    "Tampered",
    "Verification",
    "Verifier",
    "archive",
    "audit",
    "checkpoint",
    "diff",
    "diff_judges",
    "export_observations",
    "forget",
    "import_observations",
    "iter_events",
    "keygen",
    "list_runs",
    "open_ledger",
    "read_keys",
    "read_signer",
    "replay",
    "restore",
    "throwaway_ledger",
    "verify",
]


def open_ledger(location: str | Path | None = None) -> Ledger:
    """A path or a database URL; by default `ACE_LEDGER`, or else `.ace/ledger.db`."""
    return Ledger(location or os.environ.get("ACE_LEDGER") or DEFAULT_PATH)


@contextmanager
def throwaway_ledger() -> Iterator[Ledger]:
    with scratch_folder() as folder, Ledger(folder / "ledger.db", throwaway=True) as ledger:
        yield ledger


def import_observations(
    ledger: Ledger,
    observations: str | Path,
    *,
    corpus: str | Path | None = None,
    lock: str | Path | None = None,
    profile: str | Path | None = None,
    track: str | None = None,
    name: str | None = None,
) -> str:
    """Append a file of observations as a run, unless it is there already. Returns its digest."""
    recording.check_name(name)
    inputs = Inputs(*(Path(path) if path else None for path in (corpus, lock, profile)))
    digest = recording.record_file(ledger, Path(observations), inputs, track)
    recording.bring_forward(ledger, digest, name)
    return digest


def replay(
    ledger: Ledger,
    source: str | Path,
    *,
    evaluator: str | None = None,
    out: str | Path | None = None,
    keys: Keys = (),
    jobs: int = 1,
    scheduler: str | None = None,
) -> Judged[Any]:
    """Verify and evaluate a run, store the report, and write the bundle to `out` if given."""
    found = locate(ledger, source, keys)
    with open_executor(jobs, scheduler) as executor:
        folder = None if out is None else Path(out)
        judged = judge_into(folder, stored_of(ledger, found), evaluator, executor)
        return with_notes(judged, ledger, found, executor)


def audit(
    ledger: Ledger,
    archives: Sequence[str | Path] = (),
    keys: Keys = (),
    *,
    history: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Audit:
    """Verify, replay and compare with the stored reports.

    It audits the archives that are named, or the shipped `history`, or else the ledger.
    """
    if archives and history:
        raise AceError("archives and the history are audited apart", "give one or the other")
    if keys and not (archives or history):
        raise AceError("a ledger has no signature to check", "name an archive, or leave out --key")
    for source in archives:
        require_one_meaning(ledger, source)
    with open_executor(jobs, scheduler) as executor:
        if history:
            return audit_history(keys, executor)
        if archives:
            return audit_archives(archives, keys, executor)
        return audit_ledger(ledger, executor)


@dataclass(frozen=True)
class RunInfo:
    digest: str | None
    """None while the run is interrupted."""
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
            names=tuple(run.names),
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
    return track(walk.opened.track).observations.write(walk.opened, run.items())
