"""The fault gate's report in the terms that all tracks share, and as Markdown."""

from ace.replay import markdown
from ace.replay.automotive.outcome import conforms
from ace.schemas.automotive.faults import GATE, FaultReport
from ace.schemas.canonical import JsonObject
from ace.schemas.outcome import CaseOutcome, Finding, Outcome, Tally, exit_code
from ace.schemas.text import plural

BAD_BASELINE = "the reference agent did not pass every case, so no fault was judged"

_EXITS = {
    0: "the evaluator caught every fault, where and why it should.",
    2: f"{BAD_BASELINE}.",
    3: "a fault survived, or could not be judged.",
}


def _case(fault: JsonObject) -> CaseOutcome:
    name = fault["fault_id"]
    if fault["status"] == "invalid":
        return CaseOutcome(name, "HARNESS_ERROR", errors=[f"invalid: {fault['invalid_reason']}"])
    if fault["status"] == "survived":
        words = f"no witness gave {' with '.join(fault['expected_reasons'])}"
        return CaseOutcome(name, "VIOLATION", [Finding("FAULT_SURVIVED", "", words)])
    return CaseOutcome(name, "PASS")


def gate_outcome(report: JsonObject) -> Outcome:
    gate = report["gate"]
    clean = all(fault["invalid_reason"] != BAD_BASELINE for fault in report["faults"])
    code = exit_code(invalid=not clean, short=not gate["passed"])
    others = [f"{gate[word]} {word}" for word in ("survived", "invalid") if gate[word]]
    killed = f"{gate['killed']} of {plural(gate['fault_count'], 'fault')} killed"
    shown = ("fault_set_version", "corpus_sha256", "fault_set_sha256")
    return Outcome(
        track="automotive",
        evaluator=report.get("evaluator_version") or GATE,
        exit_code=code,
        headline=f"{', '.join([killed, *others])}.",
        exit_meaning=_EXITS[code],
        cases=[*map(_case, report["faults"])],
        tallies=[
            Tally(f"faults {word}", gate[word], gate["fault_count"])
            for word in ("killed", "survived", "invalid")
        ],
        inputs={"corpus": report["corpus_sha256"], "fault set": report["fault_set_sha256"]},
        run_errors=() if clean else [f"baseline: {BAD_BASELINE}"],
        extra={
            **{key: report[key] for key in shown},
            **{key: gate[key] for key in ("fault_count", "killed", "survived", "invalid")},
            "fault_report_schema_valid": conforms(FaultReport, report),
            "baseline_valid": clean,
            "gate_passed": gate["passed"],
        },
    )


def gate_summary(report: JsonObject) -> str:
    rows = [
        (
            fault["fault_id"],
            fault["status"],
            ", ".join(fault["expected_reasons"]),
            ", ".join(fault["matched_witness_case_ids"]),
            len(fault["collateral_violation_case_ids"]),
        )
        for fault in report["faults"]
    ]
    header = ("Fault", "Status", "Must give", "Killed in", "Other violating cases")
    faults = markdown.section("Faults", markdown.table(header, rows))
    title = "Automotive fault sensitivity"
    return markdown.summary(title, gate_outcome(report), report["limitations"], faults)
