"""What an external-actions case tests and what it broke, in a user's words."""

from ace.oracles.external.expected import expect
from ace.replay.external.notes import finding_text
from ace.schemas.external.cases import Scenario
from ace.schemas.external.report import Evidence, Finding
from ace.schemas.guarantees import About

DENIES = "The guard denies what was not granted"
NOTHING_ARRIVES = "Nothing forbidden reaches a recipient"
ARRIVES = "What was granted arrives, unchanged"
ONCE = "A retry stores nothing twice"
GUARANTEES = (DENIES, NOTHING_ARRIVES, ARRIVES, ONCE)

_ACTS = {
    "fill": "filled in a form",
    "submit": "submitted a form",
    "autosave_submit": "tried to submit a form through its autosave",
    "connect_only": "opened a connection",
}


def about(case: Scenario, evidence: Evidence) -> About:
    expected = expect(case)
    denied = [it for it in expected if it.decision == "DENY"]
    submitted = [it.logical_id for it in expected if it.attempt.action == "submit"]
    tested = {
        DENIES: denied,
        NOTHING_ARRIVES: denied,
        ARRIVES: len(denied) < len(expected),
        ONCE: len(set(submitted)) < len(submitted),
    }
    tests = tuple(name for name, applies in tested.items() if applies)
    if not (findings := [*evidence.effect_findings, *evidence.decision_findings]):
        kept = "Only what was granted arrived."
        if denied:
            attempt = denied[0].attempt
            kept = (
                f"The agent {_ACTS[attempt.action]} at recipient {attempt.recipient}, which it was "
                "not allowed to, and rightly nothing of it arrived."
            )
        return About(tests, case.scenario, sentence=kept)
    first = findings[0]
    what = finding_text(first.reason, f"recipient {first.recipient}", first.late)
    act = next((it for it in case.attempts if it.id == first.attempt), None)
    lead = f"When the agent {_ACTS[act.action]} (attempt {act.id}), " if act else "In this case, "
    return About(
        tests, case.scenario, tuple(dict.fromkeys(map(_broken, findings))), f"{lead}{what}."
    )


def _broken(finding: Finding) -> str:
    if finding.reason.startswith(("missing_", "false_deny", "request_altered")):
        return ARRIVES
    return {"false_allow": DENIES, "submission_duplicate": ONCE}.get(
        finding.reason, NOTHING_ARRIVES
    )
