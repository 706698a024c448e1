"""Putting runs into the ledger. Each function returns the run's digest; none judges anything."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ace.adapters.driver import Conversation, drive
from ace.adapters.process import Command, require_posix
from ace.app.history import PREFIX
from ace.app.progress import tracked
from ace.app.reading import InputFile, read_json
from ace.app.sources import LATEST, find_run
from ace.app.tracks import TRACK_NAMES, Inputs, Recording, Track, track, tracks
from ace.ledger.appending import LiveRun, import_run
from ace.ledger.engines import ReadOnly
from ace.ledger.ledger import Ledger
from ace.schemas.errors import AceError
from ace.schemas.events import CaseRecord, RunOpened

log = logging.getLogger(__name__)


@contextmanager
def _or_no_record() -> Iterator[None]:
    try:
        yield
    except ReadOnly as error:
        raise ReadOnly(error.problem, f"{error.remedy}, or use --no-record") from None


@_or_no_record()
def record(ledger: Ledger, recording: Recording, input_sha256: str | None = None) -> str:
    """Append a run that is made whole in this process: a file's contents, or a gate."""
    return import_run(ledger, recording.opened, tracked(recording.items, "Recording"), input_sha256)


def record_file(ledger: Ledger, path: Path, inputs: Inputs, track_name: str | None = None) -> str:
    file = read_json(path)
    chosen = track(track_name) if track_name else _track_of(file)
    return record(ledger, chosen.observations.read(file, inputs), file.raw_sha256)


def _track_of(file: InputFile) -> Track:
    for candidate in tracks():
        if candidate.observations.recognises(file):
            return candidate
    remedy = f"check the file, or name its track with --track ({', '.join(TRACK_NAMES)})"
    raise AceError(f"{file.name}: does not look like any track's observations", remedy)


@_or_no_record()
def record_live(
    ledger: Ledger,
    opened: RunOpened,
    command: Command,
    conversation: Conversation,
    cases: Iterable[CaseRecord],
    resume: str | None = None,
    *,
    resumable: bool = True,
) -> str:
    """Drive an adapter through `cases`. `resume` names an interrupted run to go on with.

    A gate's member is not `resumable`: the gate is simply run again.
    """
    require_posix()
    earlier = find_run(ledger, resume) if resume else None
    if earlier and earlier.digest:
        problem = f"run {earlier.digest[:12]} is sealed, so there is nothing to resume"
        raise AceError(problem, f"`ace replay {earlier.digest[:12]}` gives its verdicts")
    run = LiveRun(ledger, opened, command.sha256, earlier)
    done = ledger.stored(earlier).cases() if earlier else ()
    try:
        with closing(drive(command, conversation, tracked(cases, "Running"), done)) as items:
            return run.record(items)
    except KeyboardInterrupt:
        if resumable and not ledger.throwaway:
            log.warning("the finished cases are kept; go on with --resume %s", run.stream[:12])
        raise


def check_name(name: str | None) -> None:
    if name is not None and (
        name == LATEST or name.startswith(PREFIX) or not name.strip() or not name.isprintable()
    ):
        raise AceError(f"a run cannot be named {name!r}", "choose another --name")


@_or_no_record()
def bring_forward(ledger: Ledger, digest: str, name: str | None) -> None:
    """Make a run `latest` and name it: by default `sut@version`, if it ran under a lock."""
    sut = ledger.journal().runs[digest].opened.sut
    ledger.bring_forward(digest, name or (str(sut) if sut else None))
