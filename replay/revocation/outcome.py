"""Reading a report, ours or upstream's: its exit code, its outcome in plain words, its summary."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ace.replay import markdown
from ace.replay.revocation.reports import DECLARED_PROFILE
from ace.replay.revocation.words import finding_text, gap_text
from ace.schemas.canonical import JsonObject
from ace.schemas.outcome import VERDICTS, CaseOutcome, Finding, Outcome, Tally, exit_code
from ace.schemas.pins import GitPin
from ace.schemas.text import markdown as escaped
from ace.schemas.text import plural

MOST_SUMMARY_ROWS = 500

_PLAIN = re.compile(r"[\w @:/=,.\[\]-]*", re.ASCII)
"""Text that is safe inside backticks as it is."""
_EXITS = {
    0: "every case passed, with every decision and effect assessed.",
    1: "the runtime departs from the contract in at least one case.",
    2: "the evidence is incomplete or faulty, so the run is not accepted.",
    3: "the runtime passed all that its profile covers. That is the best result under a profile, "
    "and not a pass of the whole contract.",
}
_HIDDEN_VIOLATION = (
    "some evidence is incomplete or faulty, which outranks a violation here. The findings stand."
)
_UNDECLARED = "a supplement case did not come out as declared, or no case is in the profile."


def _is_declared(report: JsonObject) -> bool:
    return report.get("mode") == DECLARED_PROFILE


def _exit(report: JsonObject, findings_first: bool) -> int:
    violation, declared = report["has_confirmed_violation"], _is_declared(report)
    parts = ("profile_acceptance", "supplement_acceptance") if declared else ("acceptance",)
    accepted = all(report[f"{part}_passed"] for part in parts)
    return exit_code(
        violation=violation,
        invalid=not (report["technically_valid"] and (accepted or violation)),
        short=declared and not report["contract_acceptance_passed"],
        order="123" if findings_first else "213",
    )


def case_outcome(evidence: JsonObject) -> CaseOutcome:
    if evidence["verdict"] == "PASS":
        return CaseOutcome(evidence["case_id"], "PASS")
    findings = [*evidence["decision_findings"], *evidence["effect_findings"]]
    lacking = [f"step {it['step']}: {it['reason']}" for it in evidence.get("out_of_scope", ())]
    return CaseOutcome(
        evidence["case_id"],
        evidence["verdict"],
        [
            Finding(it["reason"], f"step {it['step']}", finding_text(it["reason"]))
            for it in sorted(findings, key=lambda it: it["step"])
        ],
        [*map(gap_text, evidence["incomplete"]), *lacking],
        [_error_text(error) for error in evidence["errors"]],
    )


def _error_text(error: JsonObject) -> str:
    place = "" if error["path"] == "/" else f" (at {error['path']})"
    return f"{error['code']}: {error['message']}{place}"


def outcome_of(report: JsonObject, *, findings_first: bool = False) -> Outcome:
    code, counts = _exit(report, findings_first), report["counts"]
    total = counts["in_profile" if _is_declared(report) else "total"]
    meaning = _EXITS[code]
    if code == 2 and report["has_confirmed_violation"]:
        meaning = _HIDDEN_VIOLATION
    elif code == 2 and report["technically_valid"]:
        meaning = _UNDECLARED
    outcome = Outcome(
        track="revocation",
        evaluator=report["version"],
        exit_code=code,
        headline=_tally_sentence(counts, total, "") + ".",
        exit_meaning=meaning,
        cases=[case_outcome(evidence) for evidence in report["evidence"]],
        tallies=[Tally(verdict, counts[verdict], total) for verdict in VERDICTS],
        inputs={"corpus": report["corpus_sha256"]},
        run_errors=[_error_text(error) for error in report.get("run_errors", ())],
    )
    outcome = _under_profile(outcome, report) if _is_declared(report) else outcome
    if outcome.run_errors and counts["PASS"] == total:
        return replace(outcome, headline="Not accepted: the adapter failed outside any case.")
    return outcome


def _tally_sentence(counts: JsonObject, total: int, which: str) -> str:
    cases = plural(total, "case") + which
    if counts["PASS"] == total:
        return f"All {cases} pass" if total > 1 else f"{total} of {cases} passed"
    violated = counts["confirmed_violation_cases"]
    parts = [
        f"{count:,} {words}"
        for count, words in (
            (violated, "with a violation"),
            (counts["UNASSESSABLE"], "with too little evidence"),
            (counts["HARNESS_ERROR"], "with a harness error"),
        )
        if count
    ]
    lead = "The runtime departs from the contract" if violated else "Not accepted"
    both = violated - counts["VIOLATION"]
    overlap = f" ({both:,} with both a violation and an error)" if both else ""
    return f"{lead}: {counts['PASS']:,} of {cases} passed, {', '.join(parts)}{overlap}"


def _under_profile(outcome: Outcome, report: JsonObject) -> Outcome:
    counts, sut, extras = report["counts"], report["sut"], report["supplement"]["counts"]
    unassessed = counts["not_assessed_requirements"]
    pin = GitPin(
        sut_repository=sut["repository"], sut_commit=sut["commit"], sut_version=sut["version"]
    )
    violated = extras["confirmed_violation_cases"]
    return replace(
        outcome,
        headline=f"{_tally_sentence(counts, counts['in_profile'], ' in the profile')}; "
        f"{counts['out_of_scope']} of {counts['corpus_total']} are out of scope. "
        f"{extras['matching']} of {plural(extras['total'], 'supplement case')} came out as declared"
        + (f", {violated} with a violation." if violated else "."),
        supplement=[
            replace(case_outcome(case["evidence"]), as_declared=case["matches_declaration"])
            for case in report["supplement"]["cases"]
        ],
        sut=str(pin.identity),
        tallies=[
            Tally("In the profile", counts["in_profile"], counts["corpus_total"]),
            *outcome.tallies,
            Tally("Supplement as declared", extras["matching"], extras["total"]),
        ],
        not_assessed=[
            f"{plural(counts['out_of_scope'], 'case')} that the profile leaves out",
            f"{plural(unassessed, 'decision')} at finish and seal, the harness's own acts",
            *(f"the fence of {fence}" for fence in report["uncovered_design_fences"]),
        ],
        inputs={
            **outcome.inputs,
            "commit": sut["commit"],
            "lock": sut["lock_sha256"],
            "profile": report["profile"]["sha256"],
            "supplement": report["supplement_file"]["sha256"],
        },
    )


def summary_of(report: JsonObject, outcome: Outcome) -> str:
    """Under a profile, it opens with the statement that this is no pass of the contract."""
    evidence = report["evidence"]
    rows = [_case_line(it) for it in evidence[:MOST_SUMMARY_ROWS]]
    more = len(evidence) - len(rows)
    cuts = markdown.section(
        "State at each cut",
        "\n".join(rows),
        f"{plural(more, 'more case')} can be found in evidence.jsonl." if more else "",
    )
    title = f"Revocation, judged by {report['version']}"
    body = markdown.summary(title, outcome, report["limitations"], cuts)
    return f"{escaped(report['statement'])}\n\n{body}" if _is_declared(report) else body


def _case_line(evidence: JsonObject) -> str:
    verdict = evidence["verdict"] or "out of scope"
    cuts = [
        f"`{text}`" if _PLAIN.fullmatch(text) else escaped(text)
        for text in map(cut_text, evidence["state_at_cut"])
    ]
    label = escaped(f"{verdict}, {evidence['case_id']} ({evidence['family']})")
    return f"- {label}: {'; '.join(cuts) or 'no cut'}"


def cut_text(cut: JsonObject) -> str:
    """As `@1 authority:a: a=consumed revoked [e1:running]`."""
    target = cut["target"]
    names = "/".join(target[member] for member in ("id", "tenant", "session") if member in target)
    states = ", ".join(" ".join(_standing(authority)) for authority in cut["authorities"])
    return f"@{cut['step']} {target['scope']}:{names}: {states}"


def _standing(authority: JsonObject) -> Iterator[str]:
    yield f"{authority['id']}={authority['grant']}"
    if authority["revoked"] != "no":
        yield "revoked" if authority["revoked"] == "by_cut" else "already revoked"
    if executions := authority["executions"]:
        yield "[" + " ".join(f"{it['id']}:{it['phase']}" for it in executions) + "]"
