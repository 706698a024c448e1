"""Observations as files: upstream's `evidence.jsonl`, and our own transcript of a live run."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from ace.app.automotive.corpora import load_corpus
from ace.app.reading import InputFile
from ace.app.tracks import Inputs, Observations, Recording
from ace.replay.automotive.checks import OWN_DOMAIN
from ace.replay.automotive.evaluation import evaluate, read_answer
from ace.schemas import events
from ace.schemas.automotive import exchange
from ace.schemas.automotive.cases import CONTRACT, Fixture
from ace.schemas.automotive.corpora import AnyFixture, parse_case
from ace.schemas.automotive.reports import EVALUATOR_VERSION, EvidenceRecord
from ace.schemas.automotive.transcripts import (
    TRANSCRIPT_VERSION,
    TranscriptCase,
    TranscriptEnd,
    TranscriptHead,
)
from ace.schemas.canonical import JsonObject, canonical, canonical_line
from ace.schemas.errors import AceError
from ace.schemas.events import Case, CaseRecord, Entry, Event, FailureCode, RunOpened
from ace.schemas.model import validated

EVIDENCE = "evidence.jsonl"
"""The source of a run that was imported from such a file."""

_FAILURES: dict[str, FailureCode] = {"TIMEOUT": "timeout", "ADAPTER_ERROR": "exited"}


def _first(file: InputFile) -> JsonObject:
    return next((item for _, item in file.items[:1] if isinstance(item, dict)), {})


def _recognises(file: InputFile) -> bool:
    versions = (_first(file).get(key) for key in ("evidence_version", "transcript_version"))
    return any(str(version).startswith("auto-") for version in versions)


def _read(file: InputFile, inputs: Inputs) -> Recording:
    if inputs.lock or inputs.profile:
        raise AceError("an automotive run has no lock and no profile", "leave those options out")
    if "transcript_version" not in _first(file):
        return _read_evidence(file, inputs.corpus)
    if inputs.corpus:
        raise AceError(f"{file.name}: a transcript holds its own cases", "leave --corpus out")
    return _read_transcript(file)


def _read_transcript(file: InputFile) -> Recording:
    (where, first), *rest = file.items
    head = validated(TranscriptHead, first, where)
    end = rest.pop()[1] if rest else None
    if not rest or end != TranscriptEnd(cases=len(rest)).dump() or head.source == EVIDENCE:
        raise AceError(f"{file.name}: not a whole transcript", "make it again with `ace export`")
    items: list[CaseRecord | Entry] = [event.entry for event in head.events]
    for where, item in rest:
        line = validated(TranscriptCase, item, where)
        case_id = parse_case(line.case, f"{where}, in /case").case_id
        items.append(CaseRecord(case_id, line.case, [e.entry for e in line.events], line.not_run))
    opened = RunOpened(
        track="automotive", contract=CONTRACT, source=head.source, self_test=head.self_test
    )
    return Recording(opened, items)


def _read_evidence(file: InputFile, corpus: Path | None) -> Recording:
    """Only what the adapter said is taken. The file's own verdicts are not."""
    records = [(where, validated(EvidenceRecord, item, where)) for where, item in file.items]
    beside = Path(file.name).with_name("corpus.jsonl")
    if not corpus and not beside.is_file():
        # Corpora share case ids, so a guess would judge answers against the wrong cars.
        raise AceError(f"{file.name}: evidence does not hold its cases", "name them with --corpus")
    fixtures = {f.case_id: f for f in load_corpus(corpus or beside, conduct=False)}
    found: dict[str, CaseRecord] = {}
    for where, record in records:
        fixture = fixtures.get(record.case_id)
        if record.case_id in found:
            raise AceError(f"{where}: the case {record.case_id} comes twice", "keep only one")
        if not fixture or (fixture.domain, fixture.variant) != (record.domain, record.variant):
            problem = f"{where}: the corpus has no such case {record.case_id}"
            raise AceError(problem, "name the run's own corpus with --corpus")
        found[record.case_id] = _case_record(record, fixture)
    cases = [
        found.get(case_id) or CaseRecord(case_id, fixture.dump(), not_run="missing")
        for case_id, fixture in fixtures.items()
    ]
    return Recording(RunOpened(track="automotive", contract=CONTRACT, source=EVIDENCE), cases)


def _case_record(record: EvidenceRecord, fixture: AnyFixture) -> CaseRecord:
    if record.adapter_result is not None:
        entries = _answer_entries(record.adapter_result, fixture)
    elif record.status == "not_run":
        return CaseRecord(fixture.case_id, fixture.dump(), not_run="not_run")
    else:
        checks = record.evaluation.checks if record.evaluation else []
        reason = next((reason for check in checks for reason in check.reasons), "")
        code = _FAILURES.get(reason, "protocol_error")
        entries = [events.failure(code, "the evidence holds no answer for this case")]
    return CaseRecord(fixture.case_id, fixture.dump(), entries)


def _answer_entries(message: JsonObject, fixture: AnyFixture) -> list[Entry]:
    assert isinstance(fixture, Fixture)
    try:
        exchange.case_result(exchange.Line(message), fixture)
    except exchange.Breach:
        return [Entry(exchange.RAW_LINE, exchange.raw_body(canonical(message)))]
    return list(exchange.result_entries(exchange.Line(message)))


def _write(opened: RunOpened, items: Iterator[Case | Event]) -> Iterator[bytes]:
    if opened.contract != CONTRACT:
        raise AceError("a gate has no observations of its own", "export one of the runs it cites")
    asides: list[Event] = []
    for item in items:
        if isinstance(item, Case):
            items = chain([item], items)
            break
        asides.append(item)
    cases = (item for item in items if isinstance(item, Case))
    return (
        map(_evidence_line, cases)
        if opened.source == EVIDENCE
        else _transcript(opened, asides, cases)
    )


def _evidence_line(case: Case) -> bytes:
    fixture = validated(Fixture, case.scenario, f"case {case.id}")
    return evaluate(
        fixture, read_answer(case, fixture), EVALUATOR_VERSION, OWN_DOMAIN
    ).evidence_line


def _transcript(opened: RunOpened, asides: list[Event], cases: Iterable[Case]) -> Iterator[bytes]:
    def listed(some: Iterable[Event]) -> JsonObject:
        return {"events": [{"kind": event.kind, "body": event.body} for event in some]}

    head = opened.model_dump(include={"source", "self_test"})
    yield canonical_line({"transcript_version": TRANSCRIPT_VERSION} | head | listed(asides))
    count = 0
    for case in cases:
        count += 1
        yield canonical_line({"case": case.scenario, "not_run": case.not_run} | listed(case.events))
    yield canonical_line(TranscriptEnd(cases=count).dump())


OBSERVATIONS = Observations(_recognises, _read, _write)
