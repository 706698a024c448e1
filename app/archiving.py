"""Ledger to archive, archive to archive, and archive to ledger."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from ace.app import sources
from ace.app.progress import tracked
from ace.app.writing import staged
from ace.ledger.archive_files import is_archive
from ace.ledger.archives import Archive
from ace.ledger.archiving import write_archive
from ace.ledger.attestation import RunRecord
from ace.ledger.journal import Run
from ace.ledger.kept import Kept, KeptJournal, whole_ledger
from ace.ledger.keys import Keys, Signer
from ace.ledger.ledger import Ledger
from ace.ledger.restoring import Restoration, restore_archive
from ace.ledger.verifying import require_intact
from ace.schemas.errors import AceError

log = logging.getLogger(__name__)


def archive(
    ledger: Ledger,
    runs: Sequence[str | Path] | None,
    signer: Signer,
    out: str | Path,
    *,
    keys: Keys = (),
) -> list[RunRecord]:
    """Sign some runs, or with None the whole ledger. A path that ends in `.zip` is a zip.

    An archive among `runs` stands for all that it holds, and is verified against `keys` first.
    """
    target = Path(out)
    _check_target(target)
    kept, journal = whole_ledger(ledger) if runs is None else _gather(ledger, runs, keys)
    with staged(target) as stage:
        return write_archive(
            stage,
            kept,
            journal,
            signer,
            zipped=target.suffix.lower() == ".zip",
            progress=lambda spans: tracked(spans, "Archiving"),
        )


def _check_target(target: Path) -> None:
    if str(target) == "-":
        raise AceError("an archive cannot go to standard output", "give --out a path")
    empty_folder = os.path.isdir(target) and not any(target.iterdir())  # noqa: PTH112
    if os.path.lexists(target) and not (empty_folder and target.suffix.lower() != ".zip"):
        raise AceError(f"{target}: already exists", "give --out a new path, or remove that one")


def _gather(
    ledger: Ledger, runs: Sequence[str | Path], keys: Keys
) -> tuple[list[Kept], KeptJournal | None]:
    kept: list[Kept] = []
    journal = None
    for source in runs:
        if is_archive(Path(source)):
            old = Archive(Path(source), keys)
            if not keys:
                require_intact(old)
            sources.vouch_for(old)
            kept += map(old.kept, old.records)
            journal = old.journal if len(runs) == 1 else None
        elif isinstance(found := sources.locate(ledger, source, keys), Run) and not found.sealed:
            log.warning("run %s is interrupted, and is left out", found.id[:12])
        else:
            kept.append(sources.kept_of(ledger, found))
    if not (kept or journal):
        raise AceError("there is no sealed run to archive", "`ace runs` lists the ledger's")
    return kept, journal


def restore(
    ledger: Ledger, source: str | Path, keys: Keys = (), *, include_forgotten: bool = False
) -> Restoration:
    """Verify all of an archive, and only then merge its runs into the ledger."""
    trusted = sources.trusted_archive(source, keys)
    return restore_archive(ledger, trusted, include_forgotten=include_forgotten)
