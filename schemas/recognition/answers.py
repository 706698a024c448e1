"""What a recogniser is asked and what it answers, and the run that holds the answers."""

from typing import Annotated, Final, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ace.schemas.canonical import JsonObject
from ace.schemas.events import Failure
from ace.schemas.model import Count, Digest, Model, OpenModel, Text
from ace.schemas.recognition.corpus import Corpus, CorpusHead
from ace.schemas.recognition.fixtures import Kind
from ace.schemas.recognition.forms import Identifier, IdentifierOrEmpty
from ace.schemas.recognition.registries import FingerprintRegistry
from ace.schemas.recognition.thresholds import Thresholds

CONTRACT: Final = "recognition-0.2"
STRICT: Final = "recognition-strict-1"
"""An evaluator of any run, and the contract of runs whose files are in an extended format."""
DEFAULT: Final = "recognition-strict-2"
PROTOCOL: Final = "ace-recognition-1"
ANSWERS_SCHEMA: Final = "ace.recognition_answers.1"

CLASSIFICATION: Final = "classification"
FINGERPRINT: Final = "fingerprint"
ANSWER_KINDS = (CLASSIFICATION, FINGERPRINT)
NO_SIGNALS: Final = "no_signals"
"""The `not_run` of a sample that has no name to classify."""

Confidence = Literal["none", "low", "medium", "high"]
WorkerOutcome = Literal[
    "success",
    "digest_mismatch",
    "queue_saturated",
    "resolution_denied",
    "process_exited",
    "unsupported",
    "unsupported_kernel",
    "unsupported_filesystem",
    "missing_kernel_object_identity",
    "missing_locator",
    "locator_mismatch",
    "interpreter_not_allowed",
    "argument_limit_exceeded",
    "size_exceeded",
    "deadline_exceeded",
    "worker_unavailable",
]


class Settings(Model):
    """In the run's first event."""

    corpus: CorpusHead
    corpus_sha256: Digest
    thresholds: Thresholds


class Greeting(Model):
    type: Literal["hello"]
    protocol: Literal["ace-recognition-1"]
    fingerprint_registry: FingerprintRegistry


def _no_matrix_label(name: str) -> str:
    if name in ("none", "ambiguous"):
        raise ValueError("none and ambiguous are not names for a class")
    return name


class Hello(OpenModel):
    """The recogniser's answer to the greeting."""

    registry_version: Identifier
    registry_sha256: Digest = Field(description="Any digest that changes when its rules do")
    agent_types: list[Annotated[Identifier, AfterValidator(_no_matrix_label)]] = Field(
        min_length=1, max_length=1024, description="Its active classes"
    )


class ProcessContent(Model):
    kind: Kind
    text: str
    sha256: Digest
    interpreter: str


class Question(Model):
    """One process, with nothing of its sample's name or labels. A missing signal is empty."""

    type: Literal["process"]
    id: Count
    comm: str
    executable_basename: str
    content: ProcessContent | None


class Classification(OpenModel):
    status: Literal["recognized", "unknown", "ambiguous"]
    agent_type: IdentifierOrEmpty | None = None
    confidence: Confidence

    @model_validator(mode="after")
    def _names_a_class(self) -> Self:
        if bool(self.agent_type) != (self.status == "recognized"):
            raise ValueError("agent_type must be given exactly when the status is recognized")
        return self


class Fingerprint(OpenModel):
    outcome: WorkerOutcome | Literal["not_attempted"]
    confidence: Confidence


class Reply(OpenModel):
    id: Count
    classification: Classification
    fingerprint: Fingerprint | None = Field(
        default=None, description="Needed if there was content and the name was recognized"
    )


class RecordedAnswer(Model):
    """What was said is kept as it came: replay finds out whether it is well formed."""

    sample_id: Text
    classification: JsonObject | None = None
    fingerprint: JsonObject | None = None
    failure: Failure | None = None
    not_run: Text | None = None


class Answers(Model):
    """The file of `ace export` and `ace replay --observations`."""

    schema_version: Literal["ace.recognition_answers.1"]
    source: Text = "adapter"
    labelled_corpus: Corpus | None = None
    thresholds: Thresholds | None = None
    hello: JsonObject | None = None
    failure: Failure | None = Field(default=None, description="Why there is no hello")
    answers: list[RecordedAnswer]
