"""A corpus and thresholds, and the run that is opened for them. No message here holds a path."""

from dataclasses import dataclass
from pathlib import Path

from ace.app.files.reader import package_data, read_json
from ace.corpus.recognition.designed import built_in
from ace.schemas.events import CaseRecord, RunOpened
from ace.schemas.recognition.answers import CONTRACT, NO_SIGNALS, STRICT
from ace.schemas.recognition.corpus import CORPUS_BYTES, Corpus
from ace.schemas.recognition.thresholds import THRESHOLDS_BYTES, Thresholds

BUILT_IN_SOURCE = "built_in_recogniser"


def load_corpus(path: Path | str | None, *, extended: bool = False) -> Corpus:
    """With no path, a built-in one."""
    if not path:
        return built_in(extended=extended)
    return read_json(path, limit=CORPUS_BYTES, name="the corpus").parse(Corpus)


def load_thresholds(path: Path | str | None, *, extended: bool = False) -> Thresholds:
    """With no path, built-in ones."""
    name = f"{'extended' if extended else 'standard'}.thresholds.json"
    path = path or package_data("profiles", "recognition", name)
    return read_json(path, limit=THRESHOLDS_BYTES, name="the thresholds").parse(Thresholds)


@dataclass(frozen=True)
class Plan:
    corpus: Corpus
    thresholds: Thresholds

    @property
    def contract(self) -> str:
        return STRICT if self.corpus.extended or self.thresholds.extended else CONTRACT

    def opened(self, source: str) -> RunOpened:
        """It holds the files' values, not their bytes, so layout and order do not count."""
        settings = {
            "corpus": self.corpus.head.form(),
            "corpus_sha256": self.corpus.sha256,
            "thresholds": self.thresholds.dump(),
        }
        return RunOpened(
            track="recognition",
            contract=self.contract,
            source=source,
            self_test=source == BUILT_IN_SOURCE,
            settings=settings,
        )

    def cases(self) -> list[CaseRecord]:
        return [
            CaseRecord(
                sample.sample_id,
                sample.form(),
                not_run=NO_SIGNALS if sample.evaluation_set == "unavailable" else None,
            )
            for sample in self.corpus.samples
        ]
