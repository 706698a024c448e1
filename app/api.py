"""ace's public Python API. The `ace` command is built on it.

    with open_ledger() as ledger:
        digest = import_observations(ledger, "observations.json")
        print(replay(ledger, digest).outcome.headline)

Every refusal is an `AceError`. Warnings go to the `ace` logger.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

from ace.app.compare.diff import Comparison, Survey, diff, diff_judges
from ace.app.compare.opinions import with_notes
from ace.app.evidence.archive import archive, restore
from ace.app.evidence.audit import Audit, audit_archives, audit_history, audit_ledger
from ace.app.evidence.forget import forget
from ace.app.evidence.verify import checkpoint, verify
from ace.app.files.keys import keygen, read_keys, read_signer
from ace.app.files.reader import read_json, read_value
from ace.app.files.scratch import scratch_folder
from ace.app.runs.bundles import judge_into
from ace.app.runs.record import bring_forward, check_name, record, record_file
from ace.app.runs.sources import locate, open_source, require_one_meaning, stored_of
from ace.app.tracks import registry
from ace.app.tracks.track import Adapter, Inputs
from ace.app.workers.executor import open_executor
from ace.ledger.engines import DEFAULT_PATH
from ace.ledger.keys import Keys, Signer, Verifier
from ace.ledger.ledger import Ledger
from ace.ledger.restoring import Restoration
from ace.ledger.verifying import Verification
from ace.replay.evaluator import Judged
from ace.schemas.canonical import Json
from ace.schemas.errors import AceError, Tampered
from ace.schemas.events import Event

__all__ = [
    "AceError",
    "Adapter",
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
    "record_adapter",
    "record_gate",
    "replay",
    "restore",
    "throwaway_ledger",
    "verify",
]

T = TypeVar("T")

_FILES = ("corpus", "lock", "manifest", "runs", "control")


def open_ledger(location: str | Path | None = None) -> Ledger:
    """A path or a database URL; by default `ACE_LEDGER`, or else `.ace/ledger.db`."""
    return Ledger(location or os.environ.get("ACE_LEDGER") or DEFAULT_PATH)


@contextmanager
def throwaway_ledger() -> Iterator[Ledger]:
    with scratch_folder() as folder, Ledger(folder / "ledger.db", throwaway=True) as ledger:
        yield ledger


def import_observations(
    ledger: Ledger,
    observations: str | Path | Json,
    *,
    corpus: str | Path | None = None,
    lock: str | Path | None = None,
    profile: str | Path | None = None,
    track: str | None = None,
    name: str | None = None,
) -> str:
    """Append observations as a run, unless it is there already. Returns its digest.

    They are a file's path, or the Python values that the file would hold.
    """
    check_name(name)
    inputs = Inputs(*(Path(path) if path else None for path in (corpus, lock, profile)))
    named = isinstance(observations, str | os.PathLike)
    file = read_json(observations) if named else read_value(observations, "the observations")
    digest = record_file(ledger, file, inputs, track)
    bring_forward(ledger, digest, name)
    return digest


def record_adapter(
    ledger: Ledger,
    track: str,
    command: Sequence[str] = (),
    *,
    env: Mapping[str, str] | None = None,
    timeout_ms: int | None = None,
    resume: str | None = None,
    name: str | None = None,
    **options: Any,
) -> str:
    """Take the program `command` through a track's cases. Returns the run's digest.

    With no command, the track's own reference is run. `options` are the track's, named as the
    command's are: `corpus`, `lock`, `profile`, `fault`.
    """
    check_name(name)
    adapter = Adapter([*map(str, command)], env or {}, timeout_ms, resume)
    with _called(registry.track(track).driver, f"a driver of {track}", adapter, **options) as run:
        digest = record(ledger, run, adapter)
    bring_forward(ledger, digest, name)
    return digest


def record_gate(
    ledger: Ledger, track: str, gate: str, *, jobs: int = 1, name: str | None = None, **options: Any
) -> str:
    """Run a gate, named as its verb is, such as `self-test`. Returns the digest of its run."""
    from ace.app.runs import gates

    check_name(name)
    faults = registry.track(track).faults.get(gate)
    with open_executor(jobs) as executor:
        planned = _called(faults, f"a gate {gate} of {track}", ledger, executor, **options)
        digest = gates.record_gate(ledger, executor, planned)
    ledger.bring_forward(digest, name)
    return digest


def _called(function: Callable[..., T] | str | None, what: str, *first: Any, **options: Any) -> T:
    if function is None:
        raise AceError(f"there is no such thing as {what}", "check the name")
    called: Callable[..., T] = resolve_name(function) if isinstance(function, str) else function
    for key, value in options.items():
        is_file = key in _FILES or (key == "profile" and os.path.isfile(value))  # noqa: PTH113
        options[key] = Path(value) if is_file and isinstance(value, str) else value
    return called(*first, **options)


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
    if (form := registry.track(walk.opened.track).observations) is None:
        problem = f"the {walk.opened.track} track has no file of observations"
        raise AceError(problem, "pass on its bundle (`ace replay RUN --out DIR`) or an archive")
    return form.write(walk.opened, run.items())
