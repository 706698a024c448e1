"""What a pinned runtime can be asked (its profile), and its extra cases (its supplement).

Unknown members are ignored in both files.
"""

from collections import Counter
from typing import Annotated, Final, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from ace.schemas.canonical import Json
from ace.schemas.model import Count, Digest, OpenModel, Text
from ace.schemas.outcome import Verdict
from ace.schemas.revocation.case import Authority, RevocationCase
from ace.schemas.revocation.expected import StoredExpected

CONTROL_OPS: Final = ("finish", "seal")
"""The harness's own acts: no call to the runtime stands behind them."""

Scope = Literal["authority_without_descendants", "authority_with_descendants", "session", "tenant"]
LifecycleClass = Literal["initial_pending_authority", "approve", "issue", "single_use_permit"]


class LockReference(OpenModel):
    sut_commit: Text


class RevokeSupport(OpenModel):
    scopes: list[Scope]


class Supported(OpenModel):
    revoke: RevokeSupport
    lifecycle: list[LifecycleClass] = Field(default_factory=list)


class Shortfall(OpenModel):
    """Something that a step needs and the runtime lacks."""

    step: Count
    requirement: Text
    capability_class: Text


class ProfileCase(OpenModel):
    id: Text
    family: Text
    applicability: Literal["IN_PROFILE", "OUT_OF_SCOPE"]
    not_assessed_requirements: list[Count]
    out_of_scope: list[Shortfall] = Field(default_factory=list)
    tested_property: Text | None = None
    family_caveat: Text | None = None

    @model_validator(mode="after")
    def _says_what_it_tests(self) -> Self:
        if self.in_profile and not self.tested_property:
            raise ValueError("an IN_PROFILE case needs tested_property")
        return self

    @property
    def in_profile(self) -> bool:
        return self.applicability == "IN_PROFILE"


class Profile(OpenModel):
    profile: Text
    contract: Literal["revocation-0.4.0"]
    corpus_sha256: Digest
    sut_lock: LockReference
    control_ops: list[str]
    observation_format: Annotated[int, Field(ge=1, le=3)] = 1
    supported: Supported
    uncovered_design_fences: list[Text]
    barrier_watchdog_ms: Annotated[int, Field(ge=1)]
    cases: list[ProfileCase]

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        lifecycle = self.supported.lifecycle
        if tuple(self.control_ops) != CONTROL_OPS:
            raise ValueError('control_ops must be ["finish","seal"]')
        if len(set(lifecycle)) < len(lifecycle):
            raise ValueError("supported.lifecycle repeats a value")
        if bool(lifecycle) != (self.observation_format == 3):
            raise ValueError("supported.lifecycle is given exactly when observation_format is 3")
        return self


class DeclaredFinding(OpenModel):
    step: Count
    reason: Text


class DeclaredResult(OpenModel):
    verdict: Verdict
    decision_findings: list[DeclaredFinding]
    effect_findings: list[DeclaredFinding]
    incomplete: list[Text]
    errors: list[Text]


_SCHEDULE_MEMBERS = {*Authority.model_fields, "op", "authority", "execution", "target", "scope"}


class SupplementCase(RevocationCase):
    """It is judged by its stored `expected`, and should come out as `expected_result` says."""

    model_config = ConfigDict(extra="ignore")

    purpose: Text
    double: Literal["default", "returns_unobservable_pending_promise"]
    expectation_source: Literal["contract_oracle", "runtime_specific"]
    runtime_specific_reason: Text | None = None
    expected: StoredExpected
    expected_result: DeclaredResult
    declared_incomplete: list[Text] = Field(default_factory=list)
    setup: Json = None
    approve_starts: Json = None

    @field_validator("authorities", "steps", mode="before")
    @classmethod
    def _without_unknown_members(cls, value: Json) -> Json:
        """A corpus refuses them, but a supplement's are ignored at every depth."""
        if isinstance(value, list):
            return list(map(cls._without_unknown_members, value))
        if not isinstance(value, dict):
            return value
        known = [name for name in value if name in _SCHEDULE_MEMBERS]
        return {name: cls._without_unknown_members(value[name]) for name in known}

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.expectation_source == "runtime_specific" and not self.runtime_specific_reason:
            raise ValueError("a runtime_specific case needs runtime_specific_reason")
        if sorted(self.declared_incomplete) != sorted(self.expected_result.incomplete):
            raise ValueError("declared_incomplete differs from expected_result.incomplete")
        if [item.step for item in self.expected.decisions] != list(range(len(self.steps))):
            raise ValueError("expected.decisions must hold one decision for each step, in order")
        if not all(it.earliest <= it.latest < len(self.steps) for it in self.expected.effects):
            raise ValueError("a window in expected.effects lies outside the steps")
        return self


class Supplement(OpenModel):
    supplement: Text
    contract: Literal["revocation-0.4.0"]
    sut_lock: LockReference
    cases: list[SupplementCase]

    @model_validator(mode="after")
    def _has_unique_ids(self) -> Self:
        for case_id, count in Counter(case.id for case in self.cases).items():
            if count > 1:
                raise ValueError(f"the case id {case_id} is repeated")
        return self
