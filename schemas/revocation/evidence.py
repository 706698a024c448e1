"""What an evaluator concludes about one case. Small, because a run holds one for every case."""

from typing import NamedTuple

from ace.schemas.canonical import JsonObject
from ace.schemas.outcome import Verdict, verdict_of


class StepFinding(NamedTuple):
    step: int
    reason: str


class HarnessError(NamedTuple):
    code: str
    path: str
    """A JSON pointer into the observation."""
    message: str


class Evidence(NamedTuple):
    case_id: str
    family: str
    state_at_cut: list[JsonObject]
    decision_findings: tuple[StepFinding, ...] = ()
    effect_findings: tuple[StepFinding, ...] = ()
    incomplete: tuple[str, ...] = ()
    errors: tuple[HarnessError, ...] = ()
    in_scope: bool = True
    scope: JsonObject | None = None
    """What a report says of the case's scope, where that is worked out case by case."""

    @property
    def confirmed_violation(self) -> bool:
        return bool(self.decision_findings or self.effect_findings)

    @property
    def verdict(self) -> Verdict | None:
        if not self.in_scope:
            return None
        return verdict_of(self.errors, self.confirmed_violation, self.incomplete)

    def dump(self) -> JsonObject:
        return {
            "case_id": self.case_id,
            "family": self.family,
            "state_at_cut": self.state_at_cut,
            "verdict": self.verdict,
            "confirmed_violation": self.confirmed_violation,
            "decision_findings": [finding._asdict() for finding in self.decision_findings],
            "effect_findings": [finding._asdict() for finding in self.effect_findings],
            "incomplete": list(self.incomplete),
            "errors": [error._asdict() for error in self.errors],
        }
