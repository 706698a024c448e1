"""A mutant gate's report, for people."""

from collections.abc import Sequence

from ace.replay import markdown
from ace.schemas.canonical import JsonObject
from ace.schemas.outcome import CaseOutcome, Finding, Outcome, Tally, exit_code
from ace.schemas.revocation.mutants import CONTROL

_EXITS = {
    0: "every mutant that was tried is detected as its manifest says, or stays masked.",
    1: "a planted fault went unseen, so a pass on these cases does not rule it out.",
    2: "a technical failure, or no mutant was detected; the gate vouches for nothing.",
}
_COUNTED = {
    "detected": "detected",
    "survived": "survived",
    "masked": "masked",
    "not_run": "not run",
    "technical_failure": "with a technical failure",
}
_LIMITATIONS = (
    "The faults are planted. They test the cases and the adapter, and say nothing against the SUT.",
    "A masked mutant, and one that was not run, is a gap in coverage and never a detection.",
)


def outcome_of(report: JsonObject) -> Outcome:
    counts, control, rows = report["counts"], report["control"], report["mutants"]
    broken = control["problems"] or counts["technical_failure"] or report["injections"]
    code = exit_code(
        violation=counts["survived"],
        invalid=broken or not (counts["survived"] or counts["detected"]),
        order="21",
    )
    tallies = [Tally(label, counts[fate], len(rows)) for fate, label in _COUNTED.items()]
    found = ", ".join(f"{tally.count} {tally.label}" for tally in tallies if tally.count)
    bound = {name.removesuffix("_sha256"): it for name, it in report["bound_to"].items() if it}
    return Outcome(
        track="revocation",
        evaluator=report["version"],
        exit_code=code,
        headline=f"Faults planted in {report['sut']}: {found}.",
        exit_meaning=_EXITS[code],
        cases=[
            CaseOutcome(
                CONTROL,
                "HARNESS_ERROR" if control["problems"] else "PASS",
                errors=control["problems"],
            ),
            *map(_case, rows),
        ],
        sut=report["sut"],
        tallies=tallies,
        not_assessed=[f"{row['id']}: {row['coverage_gap']}" for row in rows if row["coverage_gap"]],
        inputs=bound | {"manifest": report["manifest_sha256"], "judged by": report["judged_by"]},
        run_errors=[
            "injected: {fault} in {case_id} of {mutant}".format(**injection)
            for injection in report["injections"]
        ],
        extra={"counts": counts, "outcomes": {row["id"]: row["outcome"] for row in rows}},
    )


def _words(name: str) -> str:
    return name.replace("_", " ")


def _case(row: JsonObject) -> CaseOutcome:
    name = row["id"]
    match row["outcome"]:
        case "detected":
            return CaseOutcome(name, "PASS")
        case "survived":
            text = f"the case {row['witness']['case_id']} is just as in the control"
            return CaseOutcome(name, "VIOLATION", [Finding("mutant_survived", "", text)])
        case "masked":
            gap = f"masked: {row['reason']}"
            return CaseOutcome(name, "UNASSESSABLE", gaps=[gap], as_declared=True)
        case "not_run":
            return CaseOutcome(name, None, gaps=[f"not run: {row['reason']}"])
    return CaseOutcome(name, "HARNESS_ERROR", errors=row["problems"])


def mutant_table(report: JsonObject) -> tuple[Sequence[str], list[Sequence[str]]]:
    def seen(shown: JsonObject | None) -> str:
        if shown is None:
            return ""
        findings = [*shown["decision_findings"], *shown["effect_findings"]]
        return f"{' '.join(findings) or shown['verdict']}, exit {shown['exit']}"

    rows: list[Sequence[str]] = [
        (
            row["id"],
            _words(row["outcome"]),
            row["witness"]["case_id"] if row["witness"] else "",
            seen(row["observed"]),
            ", ".join(map(_words, row["evidence_parts"])),
        )
        for row in report["mutants"]
    ]
    return ("mutant", "outcome", "witness", "seen there", "evidence"), rows


def summary_of(report: JsonObject) -> str:
    defects = [(row["id"], row["defect"], row["target_file"] or "") for row in report["mutants"]]
    known = report["control"]["known_violations"]
    return markdown.summary(
        "Revocation: runtime mutants",
        outcome_of(report),
        _LIMITATIONS,
        markdown.section("Mutants", markdown.table(*mutant_table(report))),
        markdown.section("Defects", markdown.table(("Mutant", "Defect", "File"), defects)),
        markdown.section("Violations of the unpatched runtime", markdown.bullets(known)),
    )
