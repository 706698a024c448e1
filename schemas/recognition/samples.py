"""A labelled sample, and the rules that keep its labels from contradicting each other.

Members are declared in the order that the corpus digest needs.
"""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ace.schemas.recognition.forms import GoModel, Identifier, IdentifierOrEmpty, trim

EvaluationSet = Literal[
    "supported_positive",
    "known_unsupported_positive",
    "hard_negative",
    "conflict",
    "unavailable",
    "impostor",
]
POSITIVE_SETS = ("supported_positive", "known_unsupported_positive")
REFERENCE_BYTES = 512

_STATUS_OF_SET = {
    "supported_positive": "recognized",
    "hard_negative": "unknown",
    "conflict": "ambiguous",
    "unavailable": "unavailable",
}
_CONTENT_ANSWERS = {
    "supported_positive": [("medium", "success")],
    "hard_negative": [("low", "digest_mismatch"), ("low", "interpreter_not_allowed")],
}


def _reference(text: str) -> str:
    trimmed = trim(text)
    if not 1 <= len(trimmed.encode()) <= REFERENCE_BYTES:
        raise ValueError(f"a reference must have 1 to {REFERENCE_BYTES} bytes")
    if trimmed.startswith("/") or "\\" in trimmed or "../" in trimmed:
        raise ValueError("a reference may not be an absolute or a climbing path")
    return text


def _date(text: str) -> str:
    if found := re.fullmatch("([0-9]{4})-(0[1-9]|1[0-2])-([0-9]{2})", text):
        year, month, day = map(int, found.groups())
        leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
        if 1 <= day <= (31, 28 + leap, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)[month - 1]:
            return text
    raise ValueError("not a calendar date written YYYY-MM-DD")


def _sorted_distinct(classes: list[str]) -> list[str]:
    if len(set(classes)) < len(classes):
        raise ValueError("a class is listed twice")
    return sorted(classes)


class Signals(GoModel):
    comm_available: bool = False
    executable_basename_available: bool = False
    content_fingerprint_available: bool = False


class Names(GoModel):
    comm: str = ""
    executable_basename: str = ""


class Content(GoModel):
    fixture_id: str = ""
    observed_interpreter: str = ""


class Expected(GoModel):
    status: Literal["recognized", "unknown", "ambiguous", "unavailable"]
    agent_type: IdentifierOrEmpty = ""
    confidence: str = ""
    fingerprint_outcome: str = ""


class Provenance(GoModel):
    source_kind: Literal["project_fixture", "public_install_shape", "adversarial_synthetic"]
    reference: Annotated[str, AfterValidator(_reference)]
    reviewed_at: Annotated[str, AfterValidator(_date)]
    sanitized: bool

    @property
    def is_local(self) -> bool:
        """A path out of the project that upstream's check lets through. A run would keep it."""
        return bool(re.search(r"^(~|[a-z]:/|file:)|(^|/)\.\.$", trim(self.reference), re.I))


class Sample(GoModel):
    sample_id: Identifier
    evaluation_set: EvaluationSet
    agent_type: IdentifierOrEmpty = Field(default="", description="The ground truth")
    installation_shape: Identifier
    platform: Literal["linux"]
    signal_stratum: Literal["name_only", "content_fingerprint"]
    signals: Signals = Field(default_factory=Signals)
    input: Names = Field(default_factory=Names)
    content_fingerprint: Content | None = None
    expected: Expected
    near_miss_for: Annotated[list[Identifier], AfterValidator(_sorted_distinct)] = Field(
        default_factory=list
    )
    provenance: Provenance

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        stratum = self._name_rules() if self.name_only else self._content_rules()
        for holds, rule in (*self._rules(), *stratum):
            if not holds:
                raise ValueError(f"in sample {self.sample_id}, {rule}")
        return self

    @property
    def name_only(self) -> bool:
        return self.signal_stratum == "name_only"

    @property
    def classes(self) -> set[str]:
        """Every class that its labels name."""
        return {self.agent_type, self.expected.agent_type, *self.near_miss_for} - {""}

    def _rules(self) -> Iterator[tuple[bool, str]]:
        signals, expected, group = self.signals, self.expected, self.evaluation_set
        values = {
            "comm": self.input.comm,
            "executable_basename": self.input.executable_basename,
            "content_fingerprint": self.content_fingerprint and self.content_fingerprint.fixture_id,
        }
        for signal, value in values.items():
            available = getattr(signals, f"{signal}_available")
            yield available == bool(value), f"{signal}_available must say whether there is a value"
        yield (
            (signals.comm_available or signals.executable_basename_available)
            == (group != "unavailable"),
            "the set must be unavailable exactly when no name signal is available",
        )
        yield (
            bool(self.agent_type) == (group in POSITIVE_SETS),
            "agent_type must be given exactly in the two positive sets",
        )
        yield (
            bool(expected.agent_type) == (expected.status == "recognized"),
            "expected.agent_type must be given exactly when the status is recognized",
        )
        yield (
            not (self.agent_type and expected.agent_type) or self.agent_type == expected.agent_type,
            "expected.agent_type must be the same as agent_type",
        )
        yield (
            not self.near_miss_for or group == "hard_negative",
            "only a hard_negative may have near_miss_for",
        )
        yield self.provenance.sanitized, "provenance.sanitized must be true"

    def _name_rules(self) -> Iterator[tuple[bool, str]]:
        expected = self.expected
        yield (
            not (self.content_fingerprint or expected.confidence or expected.fingerprint_outcome),
            "name_only allows no content_fingerprint, confidence or fingerprint_outcome",
        )
        status = _STATUS_OF_SET.get(self.evaluation_set, expected.status)
        yield expected.status == status, f"a {self.evaluation_set} must expect {status}"

    def _content_rules(self) -> Iterator[tuple[bool, str]]:
        expected = self.expected
        yield self.signals.content_fingerprint_available, "a content sample needs a fixture_id"
        yield expected.status == "recognized", "a content sample must expect recognized"
        yield (
            (expected.confidence, expected.fingerprint_outcome)
            in _CONTENT_ANSWERS.get(self.evaluation_set, ()),
            "a content sample must be a supported_positive that expects medium and success, "
            "or a hard_negative that expects low and digest_mismatch",
        )
