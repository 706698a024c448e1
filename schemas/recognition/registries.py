"""The two registries: which names, and which content digests, stand for which class of agent.

Parsing normalises, sorts and de-duplicates, so that equal registries have equal digests.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Final, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ace.schemas.canonical import Json
from ace.schemas.model import Digest
from ace.schemas.recognition.forms import (
    BASENAME_BYTES,
    COMM_BYTES,
    GoModel,
    Identifier,
    compact_digest,
    normalised,
    trim,
)

MOST_RULES = 64
MOST_IN_A_RULE = 16
MOST_NAMES = 64
FINGERPRINT_REGISTRY_BYTES = 65_536
FINGERPRINT_REGISTRY_SCHEMA: Final = "ardur.agent_fingerprint_registry.v0.2"


def _trimmed(value: Json) -> Json:
    return trim(value) if isinstance(value, str) else value


def _lowered(value: Json) -> Json:
    return trim(value).lower() if isinstance(value, str) else value


def _name_of(most_bytes: int) -> AfterValidator:
    def check(name: str) -> str:
        if (normal := normalised(name, most_bytes)) is None:
            raise ValueError(f"not a name of 1 to {most_bytes} printable bytes without a slash")
        return normal

    return AfterValidator(check)


def _sorted_set(items: list[str]) -> list[str]:
    return sorted(set(items))


T = TypeVar("T")
Label = Annotated[Identifier, BeforeValidator(_trimmed)]
Comm = Annotated[str, _name_of(COMM_BYTES)]
Basename = Annotated[str, _name_of(BASENAME_BYTES)]
ContentDigest = Annotated[Digest, BeforeValidator(_lowered)]
Few = Annotated[list[T], Field(max_length=MOST_IN_A_RULE), AfterValidator(_sorted_set)]


class _Rule(GoModel):
    rule_id: Label
    agent_type: Label


def _by_id(rules: Sequence[_Rule]) -> list[_Rule]:
    if len({rule.rule_id for rule in rules}) < len(rules):
        raise ValueError("two rules have one id")
    return sorted(rules, key=lambda rule: rule.rule_id)


Rules = Annotated[list[T], Field(min_length=1, max_length=MOST_RULES), AfterValidator(_by_id)]


class NameRule(_Rule):
    exact_comms: Few[Comm] = Field(default_factory=list)
    exact_executable_basenames: Few[Basename] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_a_name(self) -> Self:
        if not (self.exact_comms or self.exact_executable_basenames):
            raise ValueError("a rule with no name")
        return self


class NameRegistry(GoModel):
    version: Label
    rules: Rules[NameRule]

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        for signal in ("exact_comms", "exact_executable_basenames"):
            names = [name for rule in self.rules for name in getattr(rule, signal)]
            if len(set(names)) < len(names):
                raise ValueError(f"two rules share a name in {signal}")
            if len(names) > MOST_NAMES:
                raise ValueError(f"more than {MOST_NAMES} names in {signal}")
        return self

    @property
    def sha256(self) -> str:
        return compact_digest(self.form())


class FingerprintRule(_Rule):
    expected_sha256: Few[ContentDigest] = Field(default_factory=list)
    expected_launcher_sha256: Few[ContentDigest] = Field(default_factory=list)
    allowed_interpreter_profiles: Few[Basename] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.digests:
            raise ValueError("a rule with no digest")
        if bool(self.expected_launcher_sha256) != bool(self.allowed_interpreter_profiles):
            raise ValueError("launcher digests and interpreters need each other")
        return self

    @property
    def digests(self) -> list[str]:
        return self.expected_sha256 + self.expected_launcher_sha256


class FingerprintRegistry(GoModel):
    schema_version: Literal[
        "ardur.agent_fingerprint_registry.v0.1", "ardur.agent_fingerprint_registry.v0.2"
    ]
    registry_version: Label
    rules: Rules[FingerprintRule]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        launchers = any(rule.expected_launcher_sha256 for rule in self.rules)
        if launchers and self.schema_version != FINGERPRINT_REGISTRY_SCHEMA:
            raise ValueError("launcher digests need schema v0.2")
        owned = {(digest, rule.agent_type) for rule in self.rules for digest in rule.digests}
        if len(dict(owned)) < len(owned):
            raise ValueError("a digest belongs to two classes")
        return self

    @property
    def sha256(self) -> str:
        return compact_digest(self.form())


def classes_of(rules: Iterable[_Rule]) -> set[str]:
    return {rule.agent_type for rule in rules}
