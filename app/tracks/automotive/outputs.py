"""`--out` may hold an earlier bundle, none of which must pass for the result of this command."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ace.app.runs.bundles import EVENTS
from ace.app.tracks.automotive.corpora import corpus_bytes, load_corpus
from ace.schemas.automotive.cases import Fixture
from ace.schemas.errors import AceError

_CORPUS = "corpus.jsonl"
_REPORTS = ("report.json", "summary.md")
_RESULTS = ("evidence.jsonl", "manifest.json", *_REPORTS)
_LOGS = (EVENTS, f"runs/{'[0-9a-f]' * 64}/{EVENTS}")
_MEMBERS = ("baseline", "faults/[AC]F[0-9][0-9]-*")

OF_EVALUATE = (*_RESULTS, *_LOGS)
OF_FAULTS = (
    *("fault-set.json", "fault-sensitivity.json", "fault-summary.md", *_REPORTS, *_LOGS),
    *(f"{folder}/{name}" for folder in _MEMBERS for name in (_CORPUS, *_RESULTS)),
)


def delete_earlier(out: Path | None, patterns: Sequence[str], corpus: Path | None) -> None:
    """Only files of these names go, and the folders that this empties. The corpus stays."""
    if out is None:
        return
    for path in [path for pattern in patterns for path in out.glob(pattern)]:
        if not _same(path, corpus):
            path.unlink()
            if path.parent != out:
                with suppress(OSError):
                    path.parent.rmdir()


def spare_corpus(out: Path | None, corpus: Path | None) -> None:
    """A bundle's corpus has no conduct case, so it may not take the place of the user's own."""
    if out and corpus and _same(out / _CORPUS, corpus):
        bundled = corpus_bytes(
            [fixture for fixture in load_corpus(corpus) if isinstance(fixture, Fixture)]
        )
        if corpus.read_bytes() != bundled:
            raise AceError(f"{corpus}: the bundle would overwrite it", "give --out another folder")


def _same(path: Path, other: Path | None) -> bool:
    return other is not None and path.resolve() == other.resolve()
