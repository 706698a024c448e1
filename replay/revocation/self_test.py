"""The self-test: the reference runtime must pass, and each of its faults must be found.

The report is the reference runtime's own, with the gate's result under `self_test`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ace.replay import markdown
from ace.replay.evaluator import Evaluator, Files, Judged
from ace.replay.revocation import bundle
from ace.replay.revocation.witnesses import is_valid, witnessed
from ace.schemas.canonical import JsonObject, pretty
from ace.schemas.events import Case, Event
from ace.schemas.model import validated
from ace.schemas.outcome import CaseOutcome, Finding, Outcome, Tally, exit_code
from ace.schemas.revocation.evidence import Evidence
from ace.schemas.revocation.self_tests import FaultCase, Witness
from ace.schemas.story import Story

BASELINE = "reference"
ROLE = "runtime"

_NOTE = "The faults are planted in ace's own reference runtime. They test ace, and no other system."
_EXITS = {
    0: "ace accepts its reference runtime, and finds every fault planted in it.",
    2: "ace or this corpus cannot be relied on to find every fault.",
}
_SENSITIVITY = (
    "fault",
    "case_id",
    "claim",
    "decision_findings",
    "effect_findings",
    "valid",
    "killed",
    "also_satisfies",
)


@dataclass(frozen=True)
class Tested:
    name: str
    scenario: FaultCase
    run: str
    evidence: Sequence[Evidence]


class SelfTestEvaluator(Evaluator[Tested]):
    is_gate = True
    guarantees = ("A sound runtime passes, and every planted fault is caught",)

    def member(self, digest: str) -> Judged[Any]:
        return self.members(digest, self.run.settings["evaluator"])

    def judge(self, case: Case) -> Tested:
        member = self.member(case.citations[ROLE])
        scenario = validated(FaultCase, case.scenario, f"the self-test's case {case.id}")
        return Tested(case.id, scenario, member.digest, member.results)

    def report(self, results: Sequence[Tested], asides: Sequence[Event]) -> JsonObject:
        witnesses = {each.name: each.scenario.witness for each in results if each.scenario.witness}
        conforming = [
            {
                "runtime": each.name,
                "run": each.run,
                "failing": [case.case_id for case in each.evidence if case.verdict != "PASS"],
            }
            for each in results
            if each.name not in witnesses
        ]
        faults = [_fault(each, witnesses) for each in results if each.name in witnesses]
        accepted = not any(each["failing"] for each in conforming)
        gate = {
            "version": self.version,
            "baseline_passed": accepted,
            "gate_passed": accepted and all(fault["killed"] for fault in faults),
            "note": _NOTE,
            "conforming": conforming,
            "faults": faults,
        }
        return self._baseline(results).report | {"self_test": gate}

    def _baseline(self, results: Sequence[Tested]) -> Judged[Any]:
        return self.member(next(each.run for each in results if each.name == BASELINE))

    def story(self, case: Case) -> Story:
        """Of the witness; or of the first case that a conforming runtime fails, if there is one."""
        tested = self.judge(case)
        witness, member = tested.scenario.witness, self.member(tested.run)
        failing = next((each for each in tested.evidence if each.verdict != "PASS"), None)
        shown = witnessed(witness, tested.evidence) if witness else failing
        wanted = shown.case_id if shown else witness and witness.case_id
        setting = [f"{tested.scenario.claim}.", f"Its run is {tested.run[:12]}."]
        for each in member.cases():
            if each.id == wanted:
                told = member.evaluator.story(each)
                return replace(told, setting=[*setting, f"In the case {wanted}:", *told.setting])
        return Story(setting, [])

    @staticmethod
    def outcome(report: JsonObject) -> Outcome:
        gate, total = report["self_test"], report["counts"]["total"]
        killed = sum(fault["killed"] for fault in gate["faults"])
        code = exit_code(invalid=not gate["gate_passed"])
        return Outcome(
            track="revocation",
            evaluator=gate["version"],
            exit_code=code,
            headline=f"The reference runtime passes {report['counts']['PASS']} of {total} cases, "
            f"and {killed} of {len(gate['faults'])} planted faults are found.",
            exit_meaning=_EXITS[code],
            cases=[*map(_conforming_outcome, gate["conforming"]), *map(_outcome, gate["faults"])],
            tallies=[
                Tally("Cases that the reference runtime passes", report["counts"]["PASS"], total),
                Tally("Faults found", killed, len(gate["faults"])),
            ],
            not_assessed=[gate["note"]],
            inputs={"corpus": report["corpus_sha256"], "judged by": report["version"]},
        )

    @staticmethod
    def summary(report: JsonObject) -> str:
        return markdown.summary(
            "Revocation: self-test",
            SelfTestEvaluator.outcome(report),
            report["limitations"],
            markdown.section("Faults", markdown.table(*fault_table(report))),
        )

    def bundle(self, judged: Judged[Tested], files: Files) -> None:
        gate = judged.report["self_test"]
        for fault in gate["faults"]:
            self.member(fault["run"]).write_bundle(files.folder(f"faults/{fault['fault']}"))
        sensitivity = {name: gate[name] for name in ("baseline_passed", "gate_passed", "note")} | {
            "version": judged.report["version"],
            "faults": [{name: fault[name] for name in _SENSITIVITY} for fault in gate["faults"]],
        }
        files.append("sensitivity.json", pretty(sensitivity))
        bundle.write_evidence(self._baseline(judged.results), None, files)
        bundle.write_manifest(judged, files)


def _fault(tested: Tested, witnesses: dict[str, Witness]) -> JsonObject:
    witness, run = witnesses[tested.name], tested.evidence
    shown = witnessed(witness, run)

    def channel(member: str) -> str | list[JsonObject]:
        wanted = getattr(witness, member)
        if wanted == "clean":
            return "clean"
        if witness.case_id is None:
            return [finding._asdict() for finding in getattr(shown, member, ())]
        places = (finding.split("@") for finding in wanted)
        return [{"step": int(step), "reason": reason} for reason, step in places]

    return {
        "fault": tested.name,
        "run": tested.run,
        "claim": tested.scenario.claim,
        "case_id": shown.case_id if shown else witness.case_id,
        "decision_findings": channel("decision_findings"),
        "effect_findings": channel("effect_findings"),
        "valid": is_valid(run),
        "killed": is_valid(run) and shown is not None,
        "violation_cases": sum(case.verdict == "VIOLATION" for case in run),
        "also_satisfies": [
            name
            for name, other in witnesses.items()
            if name != tested.name and other.case_id and witnessed(other, run)
        ],
    }


def _conforming_outcome(runtime: JsonObject) -> CaseOutcome:
    findings = [
        Finding("conforming_runtime_rejected", case, "a conforming runtime does not pass")
        for case in runtime["failing"]
    ]
    return CaseOutcome(runtime["runtime"], "VIOLATION" if findings else "PASS", findings)


def _outcome(fault: JsonObject) -> CaseOutcome:
    if not fault["valid"]:
        error = f"invalid_run: its run {fault['run'][:12]} has errors, or lacks evidence"
        return CaseOutcome(fault["fault"], "HARNESS_ERROR", errors=[error])
    if fault["killed"]:
        return CaseOutcome(fault["fault"], "PASS")
    where = (
        f"the case {fault['case_id']} does not show it" if fault["case_id"] else "no case shows it"
    )
    return CaseOutcome(fault["fault"], "VIOLATION", [Finding("fault_survived", "", where)])


def fault_table(report: JsonObject) -> tuple[Sequence[str], list[Sequence[str]]]:
    def findings(fault: JsonObject) -> str:
        channels = (fault["decision_findings"], fault["effect_findings"])
        found = [each for channel in channels if channel != "clean" for each in channel]
        return " ".join("{reason}@{step}".format(**each) for each in found)

    rows: list[Sequence[str]] = [
        (
            fault["fault"],
            "found" if fault["killed"] else "MISSED",
            str(fault["violation_cases"]),
            fault["case_id"] or "",
            findings(fault),
        )
        for fault in report["self_test"]["faults"]
    ]
    return ("fault", "result", "cases", "witness", "findings"), rows
