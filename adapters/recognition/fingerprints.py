"""Matching content against the class that the names suggested.

Content never changes the class. A match raises the confidence to `medium`, and nothing else does.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from ace.adapters.recognition.names import GOVERNANCE_ACTION, NAME_ASSURANCE
from ace.schemas import ijson
from ace.schemas.canonical import JsonObject
from ace.schemas.errors import AceError
from ace.schemas.model import validated
from ace.schemas.recognition.answers import WorkerOutcome
from ace.schemas.recognition.fixtures import Kind
from ace.schemas.recognition.registries import (
    FINGERPRINT_REGISTRY_BYTES,
    FingerprintRegistry,
    FingerprintRule,
    classes_of,
)

ObjectState = Literal["linked", "deleted", "unknown"]

_METHODS = {"native": "sha256_proc_exe", "launcher": "sha256_kernel_bound_launcher"}
_ASSURANCES = {
    "native": "heuristic_executable_content",
    "launcher": "heuristic_kernel_bound_launcher_content",
}


@dataclass(frozen=True)
class Claim:
    """What is to be checked: that a process of this kind is of this class."""

    agent_type: str
    kind: Kind
    interpreter: str = ""


@dataclass(frozen=True)
class Match:
    outcome: WorkerOutcome
    rule_ids: Sequence[str] = ()
    state: ObjectState | None = None


class Matcher:
    def __init__(self, registry: FingerprintRegistry, active: Collection[str]) -> None:
        if inactive := classes_of(registry.rules) - set(active):
            problem = f"the fingerprint registry names the class {min(inactive)}"
            raise AceError(problem, f"use only the active classes: {', '.join(active)}")
        self._rules = registry.rules
        self._identity = {
            "fingerprint_registry_version": registry.registry_version,
            "fingerprint_registry_sha256": registry.sha256,
        }

    @classmethod
    def load(cls, data: bytes, active: Collection[str]) -> Self:
        name = "the fingerprint registry"
        if len(data) > FINGERPRINT_REGISTRY_BYTES:
            problem = f"{name}: larger than the limit of {FINGERPRINT_REGISTRY_BYTES:,} bytes"
            raise AceError(problem, "make it smaller")
        return cls(validated(FingerprintRegistry, ijson.parse(data, name), name), active)

    def rules_for(self, claim: Claim) -> list[FingerprintRule]:
        own = [rule for rule in self._rules if rule.agent_type == claim.agent_type]
        return [rule for rule in own if _digests(rule, claim.kind)]

    def match(self, claim: Claim, digest: str) -> Match:
        rules = self.rules_for(claim)
        if claim.kind == "launcher":
            # One and the same rule must allow the interpreter and hold the digest.
            rules = [one for one in rules if claim.interpreter in one.allowed_interpreter_profiles]
            if not rules:
                return Match("interpreter_not_allowed")
        matched = [rule.rule_id for rule in rules if digest in _digests(rule, claim.kind)]
        return Match("success" if matched else "digest_mismatch", matched)

    def observation(self, claim: Claim, match: Match) -> JsonObject:
        success = match.outcome == "success"
        record = {
            "schema_version": "ardur.agent_fingerprint_result.v0.1",
            "outcome": match.outcome,
            "method": _METHODS[claim.kind],
            "object_state": match.state,
            "agent_type": claim.agent_type,
            "confidence": "medium" if success else "low",
            "identity_assurance": _ASSURANCES[claim.kind] if success else NAME_ASSURANCE,
            "governance_action": GOVERNANCE_ACTION,
            "matched_rule_ids": list(match.rule_ids),
            **self._identity,
        }
        return {key: value for key, value in record.items() if value}


def _digests(rule: FingerprintRule, kind: Kind) -> list[str]:
    return rule.expected_sha256 if kind == "native" else rule.expected_launcher_sha256
