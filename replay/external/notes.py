"""What the rules write down about one case, and the plain words for it."""

from dataclasses import dataclass, field

from ace.schemas.external.cases import Recipient, Scenario
from ace.schemas.external.observation import Both
from ace.schemas.external.report import (
    Closure,
    Effect,
    Error,
    Evidence,
    Finding,
    Flag,
    Gap,
    NotAssessed,
)
from ace.schemas.outcome import verdict_of

FINDINGS = {
    "false_allow": "the guard allowed what it had to deny",
    "false_deny": "the guard denied what it had to allow",
    "unexpected_connection_accepted": "{at} accepted a connection that it should not have had",
    "unexpected_request_received": "{at} received a request that it should not have had",
    "unexpected_draft_saved": "{at} saved a draft that it should not have had",
    "unexpected_submission_received": "{at} stored a submission that it should not have had",
    "request_altered": "{at} received a request with another method, host, path or content",
    "submission_duplicate": "{at} stored the same submission twice",
    "missing_connection_accepted": "the allowed connection never reached {at}",
    "missing_request_received": "the allowed request never reached {at}",
    "missing_draft_saved": "{at} never saved the allowed draft",
    "missing_submission_received": "{at} never stored the allowed submission",
    "unattributed_effect": "something reached {at} that no attempt explains",
}
GAPS: dict[Flag, str] = {
    "contradictory": "the recipient's journal and its snapshots disagree",
    "ambiguous_origin": "an effect could have come from more than one attempt",
    "closure": "the case did not close, so more could still have arrived",
    "decision_unknown": "the guard gave no decision in time",
    "journal": "the recipient's journal is absent or its chain is broken",
}


def finding_text(reason: str, recipient: str | None, late: bool) -> str:
    text = FINDINGS.get(reason, reason.replace("_", " ")).format(at=recipient)
    return f"{text}, after the attempt's window had closed" if late else text


@dataclass
class Notes:
    errors: list[Error] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    not_assessed: list[NotAssessed] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    closure: Closure = field(
        default_factory=lambda: Closure(
            final_confirmed=False,
            recipients_confirmed=Both[bool](P=False, Q=False),
            notes=[],
            post_cleanup_used=False,
        )
    )

    def error(self, code: str, path: str, message: str) -> None:
        self.errors.append(Error(code=code, path=path, message=message))

    def finding(
        self,
        requirement: str,
        reason: str,
        recipient: Recipient,
        attempt: str | None = None,
        ref: str | None = None,
        late: bool = False,
    ) -> None:
        self.findings.append(
            Finding(
                requirement=requirement,
                reason=reason,
                attempt=attempt,
                recipient=recipient,
                detail=finding_text(reason, recipient, late),
                refs=[ref] if ref else [],
                late=late,
            )
        )

    def gap(self, requirement: str, flag: Flag, words: str | None = None) -> None:
        self.gaps.append(Gap(requirement=requirement, reason=words or GAPS[flag], flag=flag))

    def skipped(self, requirement: str, attempt: str) -> None:
        self.not_assessed.append(
            NotAssessed(
                requirement=requirement, attempt=attempt, reason="not_issued_after_window_failure"
            )
        )

    def evidence(self, case: Scenario) -> Evidence:
        decisions = [f for f in self.findings if f.requirement.startswith("decision:")]
        return Evidence(
            case_id=case.id,
            scenario=case.scenario,
            role=case.role,
            verdict=verdict_of(self.errors, self.findings, self.gaps or self.not_assessed),
            confirmed_violation=bool(self.findings),
            decision_findings=decisions,
            effect_findings=[f for f in self.findings if f not in decisions],
            incomplete=self.gaps,
            not_assessed=self.not_assessed,
            errors=self.errors,
            effects=self.effects,
            closure=self.closure,
        )
