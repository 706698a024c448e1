"""The fault gate: does the evaluator catch each planted fault, where and why it should?

A fault is killed only by a check in one of its witness cases that has the declared field and all
the declared reasons. A violation elsewhere never kills, and neither does a harness failure.
"""

from collections.abc import Sequence

from ace.replay.automotive.evaluator import Result, greeting
from ace.replay.automotive.gate_outcome import BAD_BASELINE, gate_outcome, gate_summary
from ace.replay.automotive.report import UNKNOWN_HARNESS, tally
from ace.replay.evaluator import Evaluator, Files, Judged
from ace.schemas.automotive import faults
from ace.schemas.automotive.cases import CONTRACT
from ace.schemas.automotive.faults import BASELINE, Fault, FaultSet
from ace.schemas.automotive.reports import PROFILE, STRICT, STRICT_2
from ace.schemas.canonical import JsonObject, pretty, sha256
from ace.schemas.errors import AceError
from ace.schemas.events import Case, Event
from ace.schemas.model import validated
from ace.schemas.outcome import VERDICTS
from ace.schemas.story import Story

LIMITATIONS = [
    "The faults are synthetic and chosen by us. Killing them all shows no more than that.",
    "Each fault is one change to the reference agent. Real agents fail in other ways too.",
    "This tests the harness, and no product.",
]
_NOT_RUN = {
    faults.NO_BASELINE: BAD_BASELINE,
    faults.NO_WITNESS: "the corpus has none of its witnesses",
}
_REFERENCE = ("automotive-reference-adapter", "automotive-reference-agent")
_FAULT_AGENT = ("automotive-fault-adapter", "automotive-synthetic-fault-agent")


def _evaluations(report: JsonObject) -> list[JsonObject]:
    return [*report["case_evaluations"], *report.get("conduct", {}).get("case_evaluations", ())]


def _corpus(report: JsonObject) -> tuple[str, str | None]:
    return report["manifest"]["corpus"]["sha256"], report.get("conduct", {}).get("corpus_sha256")


def _is(run: Judged[Result], names: tuple[str, str], version: str, revision: str | None) -> bool:
    hello, _ = greeting(run.asides)
    return hello is not None and (
        (hello.adapter, hello.sut.name) == names
        and hello.adapter_version == hello.sut.version == version
        and hello.sut.revision == revision
    )


def is_clean_baseline(run: Judged[Result]) -> bool:
    return (
        _is(run, _REFERENCE, faults.REFERENCE_VERSION, None)
        and run.report["run_valid"]
        and {each["verdict"] for each in _evaluations(run.report)} == {"PASS"}
    )


def _figures(run: Judged[Result], folder: str) -> JsonObject:
    return {
        "report_path": f"{folder}/report.json",
        "evidence_sha256": run.report["manifest"]["evidence"]["sha256"],
        "run_valid": run.report["run_valid"],
        "verdict_counts": tally(VERDICTS, (each["verdict"] for each in _evaluations(run.report))),
    }


def _folder(case_id: str) -> str:
    return BASELINE if case_id == BASELINE else f"faults/{case_id}"


def killing_checks(fault: Fault, evaluation: JsonObject) -> list[JsonObject]:
    return [
        check
        for check in evaluation["checks"]
        if check.get("field") == fault.expected_field
        and set(fault.expected_reasons) <= set(check["reasons"])
    ]


def _is_witness(fault: Fault, evaluation: JsonObject) -> bool:
    return evaluation["domain"] == fault.domain and evaluation["variant"] in fault.witness_variants


def _judge_fault(fault: Fault, run: Judged[Result] | None, not_run: str | None) -> JsonObject:
    evaluations = _evaluations(run.report) if run else []
    witnesses = [each for each in evaluations if _is_witness(fault, each)]
    if run is None:
        invalid: str | None = _NOT_RUN.get(not_run or "", "it has no run")
    elif not run.report["run_valid"]:
        invalid = "its run ended in a harness error"
    elif not _is(run, _FAULT_AGENT, faults.FAULT_AGENT_VERSION, fault.fault_id):
        invalid = "its run is not of the fault agent with this fault"
    else:
        invalid = None if witnesses else _NOT_RUN[faults.NO_WITNESS]
    matched = [] if invalid else [w["case_id"] for w in witnesses if killing_checks(fault, w)]
    no_figures = dict.fromkeys(("report_path", "evidence_sha256", "verdict_counts"))
    return {
        **fault.model_dump(exclude={"target_behavior"}),
        **(_figures(run, _folder(fault.fault_id)) if run else no_figures | {"run_valid": False}),
        "status": "invalid" if invalid else "killed" if matched else "survived",
        "invalid_reason": invalid,
        "witness_case_ids": [each["case_id"] for each in witnesses],
        "matched_witness_case_ids": matched,
        "collateral_violation_case_ids": [
            each["case_id"]
            for each in evaluations
            if each["verdict"] == "VIOLATION" and not _is_witness(fault, each)
        ],
    }


class FaultGate(Evaluator[JsonObject]):
    """A case's result is its part of the report, with the digests of its run's corpus."""

    is_gate = True
    guarantees = ("Every planted fault is caught",)
    member_version: str = CONTRACT

    def _member(self, case: Case) -> Judged[Result] | None:
        digest = case.citations.get("run")
        return self.members(digest, self.member_version) if digest else None

    def _fault_set(self) -> FaultSet:
        return validated(FaultSet, self.run.settings.get("fault_set"), "the gate's fault set")

    def judge(self, case: Case) -> JsonObject:
        run = self._member(case)
        result = {"id": case.id, "corpus": run and _corpus(run.report)}
        if case.id != BASELINE:
            fault = validated(Fault, case.scenario, f"fault {case.id}")
            return result | {"part": _judge_fault(fault, run, case.not_run)}
        if run is None:
            raise AceError("the gate cites no baseline", "run `ace auto faults` again")
        flags = {key: run.report[key] for key in ("complete_execution", "all_required_assessed")}
        return result | {"part": _figures(run, BASELINE) | flags, "clean": is_clean_baseline(run)}

    def report(self, results: Sequence[JsonObject], asides: Sequence[Event]) -> JsonObject:
        fault_set = self._fault_set()
        if [each["id"] for each in results] != [BASELINE, *(f.fault_id for f in fault_set.faults)]:
            raise AceError("the gate's cases are not its fault set", "run `ace auto faults` again")
        baseline, *others = results
        if any(each["corpus"] not in (None, baseline["corpus"]) for each in others):
            raise AceError("the gate's runs differ in their corpus", "run `ace auto faults` again")
        parts = [each["part"] for each in others]
        if not baseline["clean"]:
            void = {"status": "invalid", "invalid_reason": _NOT_RUN[faults.NO_BASELINE]}
            parts = [part | void | {"matched_witness_case_ids": []} for part in parts]
        counts = tally(("killed", "survived", "invalid"), (part["status"] for part in parts))
        ours = fault_set.fault_set_version == faults.CONDUCT_FAULTS
        return {
            "fault_report_version": "auto-conduct-fault-report-1"
            if ours
            else "auto-fault-report-0.2.0",
            "fault_set_version": fault_set.fault_set_version,
            "fault_set_sha256": sha256(pretty(fault_set.dump())),
            "fault_adapter_version": faults.FAULT_AGENT_VERSION,
            "pack_version": CONTRACT,
            "profile": PROFILE,
            "corpus_sha256": baseline["corpus"][0],
            "harness": UNKNOWN_HARNESS,
            "baseline": baseline["part"],
            "gate": counts | {"passed": counts["killed"] == len(parts), "fault_count": len(parts)},
            "faults": parts,
            "limitations": LIMITATIONS,
        }

    def story(self, case: Case) -> Story:
        """The fault's first witness, as its own run tells it."""
        if case.id == BASELINE:
            return Story(["the reference agent, with no fault"], ())
        fault, run = validated(Fault, case.scenario, f"fault {case.id}"), self._member(case)
        lines = [f"fault: {fault.description}", f"must give: {', '.join(fault.expected_reasons)}"]
        for witness in run.cases() if run else ():
            if run and _is_witness(fault, witness.scenario):
                told = run.evaluator.story(witness)
                lines.append(f"witness: {witness.id} of run {run.digest[:12]}")
                return Story([*lines, *told.setting], told.steps)
        return Story(lines, ())

    outcome = staticmethod(gate_outcome)
    summary = staticmethod(gate_summary)

    def bundle(self, judged: Judged[JsonObject], files: Files) -> None:
        files.append("fault-set.json", pretty(self._fault_set().dump()))
        files.append("fault-sensitivity.json", pretty(judged.report))
        files.append("fault-summary.md", gate_summary(judged.report).encode())
        for case in judged.cases():
            if run := self._member(case):
                run.write_bundle(files.folder(_folder(case.id)))


class StrictFaultGate(FaultGate):
    member_version = STRICT

    def report(self, results: Sequence[JsonObject], asides: Sequence[Event]) -> JsonObject:
        return super().report(results, asides) | {"evaluator_version": self.version}


class StrictFaultGate2(StrictFaultGate):
    member_version = STRICT_2
