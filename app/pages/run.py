"""The page of one run."""

from typing import Any

from ace.app.pages.render import CaseList, panel, status_of, timeline
from ace.app.workers.progress import tracked
from ace.replay.evaluator import Judged
from ace.schemas.canonical import JsonObject, sha256
from ace.schemas.outcome import CaseOutcome, Outcome


def run_page(judged: Judged[Any]) -> bytes:
    outcome = judged.outcome
    waiting = {case.id: case for case in outcome.all_cases}
    supplement = {case.id for case in outcome.supplement or ()}
    cases = CaseList()

    def add(case: CaseOutcome, drawn: JsonObject | None) -> None:
        label = f"{case.label} (supplement)" if case.id in supplement else case.label
        cases.add(case.id, status_of(case), label, case.reasons, [panel("", case, drawn)])

    for case in tracked(judged.cases(), "Drawing", len(waiting)):
        if case.id in waiting:
            add(waiting.pop(case.id), timeline(judged, case))
    for unrecorded in waiting.values():
        add(unrecorded, None)
    opened = judged.evaluator.run
    return cases.render(
        "run.html",
        outcome=outcome,
        notes=judged.notes,
        status=_status(outcome),
        sut=outcome.sut or (str(opened.sut) if opened.sut else None),
        opened=opened,
        digests={"run": judged.digest, "report": sha256(judged.report_bytes), **outcome.inputs},
    )


def _status(outcome: Outcome) -> str:
    """The worst thing in the run, which colours its headline."""
    verdicts = {case.verdict for case in outcome.all_cases if case.verdict and not case.accepted}
    if outcome.run_findings or any(c.findings and not c.accepted for c in outcome.all_cases):
        return "VIOLATION"
    if outcome.run_errors or "HARNESS_ERROR" in verdicts:
        return "HARNESS_ERROR"
    passed = not verdicts and any(case.assessed for case in outcome.all_cases)
    return "PASS" if passed else "UNASSESSABLE"
