"""One sample's events, read as an answer or as the harness's failure to get one."""

from dataclasses import dataclass
from typing import TypeVar

from pydantic import ValidationError

from ace.oracles.recognition.labels import Answer, is_correct, is_expected
from ace.schemas import events
from ace.schemas.canonical import JsonObject
from ace.schemas.events import Case
from ace.schemas.model import Model, defects, validated
from ace.schemas.recognition.answers import (
    CLASSIFICATION,
    FINGERPRINT,
    Classification,
    Fingerprint,
)
from ace.schemas.recognition.samples import Sample

M = TypeVar("M", bound=Model)


class NoAnswer(Exception):
    """Its message is `code: plain words`."""


@dataclass(frozen=True)
class Answered:
    sample: Sample
    answer: Answer

    @property
    def as_expected(self) -> bool:
        return is_expected(self.sample, self.answer)

    @property
    def correct(self) -> bool:
        return is_correct(self.sample, self.answer)


@dataclass(frozen=True)
class Unanswered:
    sample: Sample
    error: str


Result = Answered | Unanswered


def result_of(case: Case) -> Result:
    sample = validated(Sample, case.scenario, f"case {case.id}", "record the run again")
    try:
        return Answered(sample, _answer(sample, case))
    except NoAnswer as error:
        return Unanswered(sample, str(error))


def _answer(sample: Sample, case: Case) -> Answer:
    if sample.evaluation_set == "unavailable":
        return Answer("unavailable")
    if case.not_run:
        raise NoAnswer(f"not_run: the recogniser was not asked ({case.not_run})")
    names = only(Classification, CLASSIFICATION, list(case.events))
    answer = Answer(names.status, names.agent_type or "", names.confidence)
    if sample.name_only:
        return answer
    if names.status != "recognized" and not case.of_kind(FINGERPRINT):
        return answer._replace(fingerprint_outcome="not_attempted")
    content = only(Fingerprint, FINGERPRINT, list(case.events))
    return answer._replace(confidence=content.confidence, fingerprint_outcome=content.outcome)


def only(shape: type[M], kind: str, among: list[events.Event]) -> M:
    """The one event of that kind, unless the harness failed."""
    for event in among:
        if event.kind == events.FAILURE:
            raise NoAnswer(f"{event.body.get('code')}: {event.body.get('detail')}")
    bodies = [event.body for event in among if event.kind == kind]
    if len(bodies) != 1:
        raise NoAnswer(f"missing_{kind}: the recogniser gave {len(bodies)} of them, not one")
    try:
        return shape.model_validate(bodies[0])
    except ValidationError as error:
        path, message = defects(error, bodies[0])[0]
        raise NoAnswer(f"malformed_{kind}: at {path}, {message}") from None


def row(result: Result) -> JsonObject:
    """Its entry in the report."""
    sample = result.sample
    entry: JsonObject = {
        "sample_id": sample.sample_id,
        "signal_stratum": sample.signal_stratum,
        "evaluation_set": sample.evaluation_set,
        "ground_truth_agent_type": sample.agent_type,
    }
    if isinstance(result, Unanswered):
        entry["error"] = result.error
    else:
        entry |= {
            "actual_status": result.answer.status,
            "actual_agent_type": result.answer.agent_type,
            "actual_confidence": result.answer.confidence,
            "fingerprint_outcome": result.answer.fingerprint_outcome,
            "expectation_matched": result.as_expected,
            "classification_correct": result.correct,
        }
    return {key: value for key, value in entry.items() if value != ""}
