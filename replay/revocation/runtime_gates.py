"""A runtime's own checks, held against its lock.

They are the runtime's word about itself, so they are reported alone, never as evidence on a case.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from ace.replay import markdown
from ace.replay.evaluator import Evaluator, Files, Judged
from ace.schemas.canonical import Json, JsonObject, canonical, pretty
from ace.schemas.events import Case, Event
from ace.schemas.model import validated
from ace.schemas.outcome import CaseOutcome, Finding, Outcome, Tally, exit_code, verdict_of
from ace.schemas.revocation.runtime_gates import (
    DETAILS,
    FINISHED,
    KINDS,
    LIFECYCLE_KINDS,
    NOT_SELECTED,
    Check,
    Finished,
    Gate,
    MutationCheck,
    RegressionSet,
)
from ace.schemas.story import Mark, Step, Story
from ace.schemas.text import plural

UNDETECTED_EXIT = 1
"""How a mutation check says that a mutant survived. A crash may say the same, but has no report."""

_SCOPE = "These are the runtime's own tests. They are no evidence on any case of the contract."
_EXITS = {
    0: "the runtime's own checks give what its lock says.",
    1: "one of its own mutants went undetected, or a regression case ended otherwise.",
    2: "a check crashed, ran out of time, or differs from the lock in another way.",
}


class RuntimeGates(Evaluator[JsonObject]):
    guarantees = ("The runtime's own checks come out as its lock says",)

    def judge(self, case: Case) -> JsonObject:
        gate, finished = _read(case)
        found = list(_differences(gate, finished)) if finished else ["not_run: it has no result"]
        findings = [each for each in found if isinstance(each, Finding)]
        errors = [each for each in found if isinstance(each, str)]
        skipped = case.not_run == NOT_SELECTED
        return {
            "gate": case.id,
            "pinned": gate.dump(),
            "observed": finished and finished.dump(),
            "verdict": None if skipped else verdict_of(errors, findings, ()),
            "findings": [asdict(finding) for finding in findings],
            "errors": [] if skipped else errors,
        }

    def report(self, results: Sequence[JsonObject], asides: Sequence[Event]) -> JsonObject:
        return {
            "version": self.version,
            "evidence_scope": "runtime_own_tests",
            "sut": str(self.run.sut),
            "lock_sha256": self.run.lock and self.run.lock.sha256,
            "baseline": self.run.settings.get("baseline"),
            "gates": list(results),
        }

    def story(self, case: Case) -> Story:
        gate, finished = _read(case)
        if finished is None:
            return Story([_SCOPE], [])
        pairs: list[tuple[str, Json, Json]] = [("exit", gate.expected_exit, finished.exit)]
        if isinstance(gate, RegressionSet):
            pairs += [(name, code, finished.cases.get(name)) for name, code in gate.cases.items()]
        if isinstance(gate, MutationCheck):
            kinds = _kinds(finished.summary or {})
            for kind, names in gate.evidence.items():
                pairs += [(name, kind, kinds.get(name)) for name in names]
        marks = [_mark(*pair, case.of_kind(FINISHED)[0].seq) for pair in pairs]
        return Story([_SCOPE], [Step(0, " ".join(gate.argv), marks=marks)])

    @staticmethod
    def outcome(report: JsonObject) -> Outcome:
        cases = [
            CaseOutcome(
                gate["gate"],
                gate["verdict"],
                [Finding(**finding) for finding in gate["findings"]],
                [] if gate["verdict"] else ["it was not selected"],
                gate["errors"],
            )
            for gate in report["gates"]
        ]
        verdicts = [case.verdict for case in cases if case.verdict]
        code = exit_code(
            violation="VIOLATION" in verdicts,
            invalid="HARNESS_ERROR" in verdicts or not verdicts,
            order="21",
        )
        passed, checks = verdicts.count("PASS"), plural(len(verdicts), "own check")
        baseline = f" Baseline: {report['baseline']}." if report["baseline"] else ""
        gaps = (gap for gate in report["gates"] for gap in gate["pinned"].get("recorded_gaps", ()))
        return Outcome(
            track="revocation",
            evaluator=report["version"],
            exit_code=code,
            headline=f"{report['sut']}: {passed} of its {checks} matched the lock.{baseline}",
            exit_meaning=_EXITS[code],
            cases=cases,
            sut=report["sut"],
            tallies=[Tally("Checks that match the lock", passed, len(verdicts))],
            not_assessed=[_SCOPE, *gaps],
            inputs={"lock": report["lock_sha256"]},
            extra={"evidence_scope": report["evidence_scope"]},
        )

    @staticmethod
    def summary(report: JsonObject) -> str:
        title = "Revocation: the runtime's own checks"
        return markdown.summary(title, RuntimeGates.outcome(report), ())

    def bundle(self, judged: Judged[JsonObject], files: Files) -> None:
        files.append("runtime-gates.json", pretty(judged.report))


def _read(case: Case) -> tuple[Check, Finished | None]:
    where, remedy = f"the check {case.id}", "record the run again"
    gate: Check = validated(Gate, case.scenario, where, remedy)  # type: ignore[arg-type]
    ends = [validated(Finished, event.body, where, remedy) for event in case.of_kind(FINISHED)]
    return gate, ends[0] if ends else None


def _mark(name: str, pinned: Json, seen: Json, seq: int) -> Mark:
    if seen is None:
        return Mark("effect", "", f"{name}: {pinned}", None, "missing", seq)
    same = pinned == seen
    return Mark("effect", "", f"{name}: {pinned}", str(seen), "ok" if same else "violation", seq)


def _differences(gate: Check, finished: Finished) -> Iterator[Finding | str]:
    """Findings, and harness errors as `code: plain words`."""
    if finished.exit is None:
        yield "timeout: the command did not end in time"
        return
    if not finished.tree_unchanged:
        yield "tree_changed: the command changed a tracked file"
    found: list[Finding | str] = []
    if isinstance(gate, MutationCheck):
        found += _mutation_differences(gate, finished)
    elif isinstance(gate, RegressionSet):
        found += _regression_differences(gate, finished)
    yield from found
    explained = finished.exit >= 0 and any(isinstance(each, Finding) for each in found)
    if finished.exit != gate.expected_exit and not explained:
        yield f"exit_differs: it exited {finished.exit}, and the lock says {gate.expected_exit}"


def _regression_differences(gate: RegressionSet, finished: Finished) -> Iterator[Finding | str]:
    for name, pinned in sorted(gate.cases.items()):
        if name not in finished.cases:
            yield f"case_missing: the output gives no exit status for {name}"
        elif (seen := finished.cases[name]) != pinned:
            yield Finding("regression_exit_differs", name, f"it exited {seen}, not {pinned}")


def _mutation_differences(gate: MutationCheck, finished: Finished) -> Iterator[Finding | str]:
    if finished.manifest_sha256 != [gate.manifest_sha256] * 2:
        yield "manifest_differs: the manifest did not keep the digest that the lock says"
    summary = finished.summary
    if summary is None:
        yield "report_missing: it wrote no report with a summary"
        return
    excused: list[str] = []
    if finished.exit == UNDETECTED_EXIT != gate.expected_exit:
        excused = sorted(set(gate.mutants) - _kinds(summary).keys())
        for name in excused or [""]:
            yield Finding("mutant_undetected", name, "the runtime's own tests missed a mutant")
    for kind in (*KINDS, *LIFECYCLE_KINDS):
        pinned = [name for name in gate.evidence.get(kind, ()) if name not in excused]
        if _unordered(summary.get(kind, [])) != _unordered(pinned):
            yield f"summary_differs: its mutants of the kind {kind} are not the lock's"
    for member in () if excused else DETAILS:
        value = getattr(gate, member)
        if value is not None and _unordered(summary.get(member, [])) != _unordered(value):
            yield f"summary_differs: its {member} are not the lock's"


def _kinds(summary: JsonObject) -> dict[str, str]:
    """Each mutant's kind of evidence."""
    lists = {kind: summary.get(kind) for kind in (*KINDS, *LIFECYCLE_KINDS)}
    return {str(name): kind for kind, it in lists.items() if isinstance(it, list) for name in it}


def _unordered(value: Json) -> object:
    return sorted(map(canonical, value)) if isinstance(value, list) else canonical(value)
