"""Loading a corpus: ours, upstream's or a dealer's. All of it is checked before anything runs."""

from collections.abc import Iterator, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path

from ace.app.files.corpus import Corpus
from ace.oracles.automotive.expected import corpus_entry, expected
from ace.schemas.automotive.cases import CorpusEntry, Fixture
from ace.schemas.automotive.corpora import INVALID, AnyFixture, parse_case
from ace.schemas.automotive.reports import NOT_SELECTED
from ace.schemas.canonical import Json, canonical, json_lines
from ace.schemas.errors import AceError
from ace.schemas.events import CaseRecord
from ace.schemas.model import validated


def load_corpus(path: Path | None, *, conduct: bool = True) -> list[AnyFixture]:
    """By default our own cases. Without `conduct`, only those of the four domains."""
    fixtures = CORPUS.load(path).by_id.values()
    chosen = [fixture for fixture in fixtures if conduct or isinstance(fixture, Fixture)]
    if not chosen:
        raise AceError(f"{path}: has no case to run", "check the file, and --profile")
    return chosen


def corpus_bytes(fixtures: Sequence[AnyFixture]) -> bytes:
    """As a corpus file: entries with the oracle's expectations, and conduct cases as they are."""
    return json_lines(corpus_entry(f) if isinstance(f, Fixture) else f.dump() for f in fixtures)


def case_records(fixtures: Sequence[AnyFixture], *, conduct: bool = True) -> list[CaseRecord]:
    """Without `conduct`, such cases are not run. They stay in the run, for its report to list."""
    return [
        CaseRecord(
            fixture.case_id,
            fixture.dump(),
            not_run=None if conduct or isinstance(fixture, Fixture) else NOT_SELECTED,
        )
        for fixture in fixtures
    ]


def _ours() -> Iterator[Json]:
    from ace.corpus.automotive import conduct, smoke

    return chain(smoke.cases(), conduct.cases())


def _fixture(item: Json, where: str) -> AnyFixture:
    """A whole entry, whose expectation must be the oracle's, or a bare case."""
    if not (isinstance(item, dict) and item.keys() & CorpusEntry.model_fields):
        return parse_case(item, where)
    entry = validated(CorpusEntry, item, where, INVALID)
    if canonical(entry.expected) != canonical(expected(entry.case)):
        problem = f"{where}, at /expected: not what the oracle derives (ORACLE_INTEGRITY_ERROR)"
        raise AceError(problem, "restore the entry, or give its `case` alone")
    return entry.case


CORPUS = Corpus(_fixture, _ours, attrgetter("case_id"))
