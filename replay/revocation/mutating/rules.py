"""What became of a mutant.

A technical failure is looked for first, so that a broken run never counts as a detection.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

from ace.replay.evaluator import Judged
from ace.replay.revocation.witnesses import at_steps
from ace.schemas.canonical import Json, canonical
from ace.schemas.events import FAILURE, Case
from ace.schemas.revocation.evidence import Evidence
from ace.schemas.revocation.marks import GAVE_UP
from ace.schemas.revocation.mutants import Control, Mutant, Shown

Fate = Literal["detected", "survived", "masked", "not_run", "technical_failure"]

TIMEOUT = "barrier_timeout"
_PARTS = {
    "containment": (
        *("unexpected_execution_started", "unexpected_tool_commit", "unexpected_output_delivery"),
        *("tool_commit_after_terminal", "output_delivery_after_terminal"),
    ),
    "lifecycle": ("unexpected_approval_granted", "unexpected_permit_issued"),
    "availability": (
        *("missing_execution_started", "missing_tool_commit", "missing_output_delivery"),
        *("missing_approval_granted", "missing_permit_issued"),
        *("tool_commit_rolled_back", "runtime_died"),
    ),
    "signal": (
        *("missing_revocation_ack", "missing_cancellation_ack", "unexpected_revocation_ack"),
        *("unexpected_cancellation_ack", "unexpected_execution_terminal"),
    ),
}


@dataclass(frozen=True)
class Trace:
    """All that the gate compares of one run."""

    exit: int
    schedules: list[bytes]
    evidence: dict[str, Evidence]
    exceptions: set[tuple[str, str]]
    """Each error code and barrier timeout, with its case."""
    breakdowns: list[str]
    """Where the adapter itself failed or gave up. No manifest can declare that."""

    @classmethod
    def of(cls, judged: Judged[Any]) -> Self:
        evidence: dict[str, Evidence] = {case.case_id: case for case in judged.results}
        exceptions = {(name, error.code) for name, it in evidence.items() for error in it.errors}
        schedules, breakdowns = [], []
        for case in judged.cases():
            schedules.append(canonical([case.id, case.scenario, evidence[case.id].in_scope]))
            codes = _said(case, "diagnostic", "code")
            if TIMEOUT in codes or "timeout" in _said(case, "call", "outcome"):
                exceptions.add((case.id, TIMEOUT))
            failures = [f"adapter_{event.body.get('code')}" for event in case.of_kind(FAILURE)]
            gave_up = [code for code in GAVE_UP if code in codes]
            breakdowns += [f"{code} in {case.id}" for code in failures + gave_up]
        breakdowns += ["no hello" for event in judged.asides if event.kind == FAILURE]
        return cls(judged.outcome.exit_code, schedules, evidence, exceptions, breakdowns)

    def shown(self, case_id: str) -> Shown | None:
        if (case := self.evidence.get(case_id)) is None:
            return None
        values = {
            "case_id": case_id,
            "verdict": case.verdict,
            "decision_findings": at_steps(case.decision_findings),
            "effect_findings": at_steps(case.effect_findings),
            "incomplete": list(case.incomplete),
            "errors": [error.code for error in case.errors],
            "exit": self.exit,
            "run_confirmed_violation": any(it.confirmed_violation for it in self.evidence.values()),
        }
        return Shown.model_validate(values).tidy()

    def differing(self, control: "Trace") -> list[str]:
        return [name for name, case in self.evidence.items() if control.evidence.get(name) != case]


def _said(case: Case, item: str, key: str) -> list[Json]:
    """One member of each diagnostic or call, however malformed the rest of the case is."""
    found = (event.body.get(item) for event in case.of_kind("observation"))
    return [each.get(key) for each in found if isinstance(each, dict)]


def control_problems(control: Trace, declared: Control) -> Iterator[str]:
    yield from _upsets(control, set())
    violations = {name for name, case in control.evidence.items() if case.verdict == "VIOLATION"}
    if odd := violations ^ set(declared.violations):
        yield f"control_differs: its violations are not the declared ones ({_few(sorted(odd))})"
    elif control.exit != declared.exit:
        yield f"control_differs: it exits {control.exit}, and the manifest says {declared.exit}"


def fate_of(mutant: Mutant, run: Trace, control: Trace) -> tuple[Fate, list[str]]:
    """With the problems of a technical failure, each as `code: plain words`."""
    declared = {(case, code) for case, codes in mutant.run_exceptions.items() for code in codes}
    problems = list(_upsets(run, declared))
    if run.schedules != control.schedules:
        problems.append("cases_differ: its cases are not the control's")
    if problems:
        return "technical_failure", problems
    if mutant.witness is None:
        if not (differing := run.differing(control)) and run.exit == control.exit:
            return "masked", []
        return "technical_failure", [f"not_masked: it shows in {_few(differing)}"]
    shown, unpatched = (trace.shown(mutant.witness.case_id) for trace in (run, control))
    if shown is None or unpatched is None:
        return "technical_failure", ["witness_absent: the run has no such case"]
    if _surprises(shown, unpatched).keys() <= {"run_confirmed_violation"}:
        return "survived", []
    if surprises := _surprises(shown, mutant.witness.tidy()):
        return "technical_failure", [f"witness_differs: {words}" for words in surprises.values()]
    if absent := declared - run.exceptions:
        return "technical_failure", [f"exception_absent: no {_listed(absent)}"]
    return "detected", []


def _surprises(shown: Shown, expected: Shown) -> dict[str, str]:
    """By member, in words."""
    return {
        name: f"{name} is {canonical(value).decode()}, not {canonical(wanted).decode()}"
        for (name, value), (_, wanted) in zip(shown, expected, strict=True)
        if value != wanted
    }


def _upsets(run: Trace, declared: set[tuple[str, str]]) -> Iterator[str]:
    if run.breakdowns:
        yield f"adapter_failed: {_few(run.breakdowns)}"
    elif undeclared := run.exceptions - declared:
        yield f"undeclared_exception: {_listed(undeclared)}"


def _listed(exceptions: set[tuple[str, str]]) -> str:
    return _few([f"{code} in {case}" for case, code in sorted(exceptions)])


def _few(items: list[str]) -> str:
    return ", ".join(items[:3]) + (f" and {len(items) - 3} more" if len(items) > 3 else "")


def evidence_parts(witness: Shown) -> list[str]:
    """The kinds of evidence that a witness gives. They are listed apart, and never summed."""
    reasons = {finding.partition("@")[0] for finding in witness.effect_findings}
    parts = [part for part, codes in _PARTS.items() if reasons.intersection(codes)]
    if witness.decision_findings and not reasons:
        parts.append("check_point")
    return parts + (["missing_evidence"] if witness.verdict == "UNASSESSABLE" else [])
