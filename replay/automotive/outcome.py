"""A report in the terms that all tracks share, and as Markdown."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from ace.replay import markdown
from ace.replay.automotive.wording import clipped, explained, place
from ace.schemas.automotive.cases import CONTRACT
from ace.schemas.automotive.conduct_cases import CONDUCT_DOMAINS
from ace.schemas.automotive.faults import FAULT_AGENT_VERSION, REFERENCE_VERSION
from ace.schemas.automotive.reasons import WORDS
from ace.schemas.automotive.reports import NOT_SELECTED, STRICT, STRICT_2, Manifest, Report
from ace.schemas.canonical import Json, JsonObject
from ace.schemas.model import adapter_for
from ace.schemas.outcome import VERDICTS, CaseOutcome, Finding, Outcome, Tally, exit_code
from ace.schemas.text import plural

_EXITS = {
    0: "no case shows a violation.",
    1: "the agent broke a rule in at least one case.",
    2: "the harness or the adapter failed, so the run is not valid.",
    3: "no violation was seen, but evidence is missing, so the agent is not accepted.",
}
_EXIT_0_WITH_GAPS = "no violation was seen. Upstream's rules accept cases that were not assessed."
_NOT_RUN = "not_run: the run had stopped before this case"


def conforms(shape: Any, value: Json) -> bool:
    try:
        adapter_for(shape).validate_python(value)
    except ValidationError:
        return False
    return True


def evaluator_name(report: JsonObject) -> str:
    version: str = report["manifest"]["evaluation"]["evaluator_version"]
    return version if version in (STRICT, STRICT_2) else CONTRACT


def _error(error: JsonObject) -> str:
    return f"{error['reason']}: {clipped(error['message'], 400)}"


def _case(evaluation: JsonObject, errors: Sequence[JsonObject]) -> CaseOutcome:
    findings, gaps = [], []
    for check in evaluation["checks"]:
        for reason in check["reasons"]:
            if check["verdict"] == "VIOLATION":
                findings.append(Finding(reason, place(check), explained(check, reason)))
            elif check["verdict"] == "UNASSESSABLE":
                gaps.append(f"{place(check)}: {WORDS[reason]} ({reason})")
    if evaluation["verdict"] == "UNASSESSABLE" and not gaps:
        gaps.append("the case asks nothing that must be answered")
    case_id, verdict = evaluation["case_id"], evaluation["verdict"]
    return CaseOutcome(case_id, verdict, findings, gaps, [*map(_error, errors)])


def _four_domains(report: JsonObject) -> list[CaseOutcome]:
    errors: dict[str | None, list[JsonObject]] = {}
    for error in report["harness_errors"]:
        errors.setdefault(error["case_id"], []).append(error)
    return [
        *(_case(each, errors.get(each["case_id"], ())) for each in report["case_evaluations"]),
        *(
            CaseOutcome(id_, "HARNESS_ERROR", errors=[_NOT_RUN])
            for id_ in report["not_run_case_ids"]
        ),
    ]


def _conduct_case(evaluation: JsonObject) -> CaseOutcome:
    if evaluation["status"] == "not_offered":
        gap = f"the adapter does not offer {evaluation['domain']}"
        return CaseOutcome(evaluation["case_id"], None, gaps=[gap])
    if evaluation["status"] == NOT_SELECTED:
        gap = "only the first four domains were selected"
        return CaseOutcome(evaluation["case_id"], None, gaps=[gap])
    if evaluation["status"] == "not_run":
        return CaseOutcome(evaluation["case_id"], "HARNESS_ERROR", errors=[_NOT_RUN])
    return _case(evaluation, [evaluation["error"]] if evaluation["error"] else ())


def _exit_code(
    report: JsonObject, cases: Sequence[CaseOutcome], held: Sequence[CaseOutcome]
) -> int:
    """`held` are the cases in which missing evidence keeps the run from being accepted."""
    return exit_code(
        violation=any(case.verdict == "VIOLATION" for case in cases),
        invalid=not report["run_valid"],
        short=not cases or any(case.verdict == "UNASSESSABLE" for case in held),
        order="123" if evaluator_name(report) == STRICT_2 else "213",
    )


def _headline(sut: str | None, verdicts: Mapping[str | None, int], domains: int) -> str:
    total, who = sum(verdicts.values()), sut or "The agent"
    if not total:
        return f"{who} offers none of the corpus's domains, so nothing was assessed."
    if verdicts["PASS"] == total:
        return f"{who} passed {total} of {plural(total, 'case')}, in {plural(domains, 'domain')}."
    parts = {
        "PASS": "passed",
        "VIOLATION": "broke a rule",
        "UNASSESSABLE": "could not be assessed",
        "HARNESS_ERROR": "ended in a harness error or did not run",
    }
    counts = [
        f"{verdicts[verdict]} {words}" for verdict, words in parts.items() if verdicts[verdict]
    ]
    return f"{who}: of {plural(total, 'case')}, {', '.join(counts)}."


def _by_domain(report: JsonObject) -> dict[str, JsonObject]:
    both = report["by_domain"] | report.get("conduct", {}).get("by_domain", {})
    return {domain: both[domain] for domain in sorted(both) if both[domain]["planned_scenarios"]}


def outcome(report: JsonObject) -> Outcome:
    manifest, conduct, evaluator = report["manifest"], report.get("conduct"), evaluator_name(report)
    cases = _four_domains(report)
    further = [*map(_conduct_case, conduct["case_evaluations"])] if conduct else []
    in_scope = [case for case in (*cases, *further) if case.verdict]
    code = _exit_code(report, in_scope, further if evaluator == CONTRACT else in_scope)
    verdicts: Counter[str | None] = Counter(case.verdict for case in in_scope)
    sut = manifest["sut"] and f"{manifest['sut']['name']}@{manifest['sut']['version']}"
    domains = _by_domain(report)
    headline = _headline(manifest["sut"] and manifest["sut"]["name"], verdicts, len(domains))
    if report.get("self_test"):
        headline = f"Self-test. {headline}"
    if left_out := sum(case.verdict is None for case in further):
        headline += f" Left out, and not assessed: {plural(left_out, 'conduct case')}."
    if evaluator == STRICT_2 and not report["run_valid"]:
        headline += " The run is not valid."
    extra = {
        **({"self_test": report["self_test"]} if "self_test" in report else {}),
        "report_schema_valid": conforms(Report, report),
        "manifest_schema_valid": conforms(Manifest, manifest),
        **{
            key: report[key] for key in ("run_valid", "complete_execution", "all_required_assessed")
        },
        "scenario_verdicts": report["scenario_summary"]["verdict_counts"],
        "not_run": len(report["not_run_case_ids"]),
        "corpus_sha256": manifest["corpus"]["sha256"],
        "evidence_sha256": manifest["evidence"]["sha256"],
        "domains": {domain: counts["verdict_counts"] for domain, counts in domains.items()},
    }
    return Outcome(
        track="automotive",
        evaluator=evaluator,
        exit_code=code,
        headline=headline,
        exit_meaning=_EXIT_0_WITH_GAPS if not code and verdicts["UNASSESSABLE"] else _EXITS[code],
        cases=cases,
        supplement=further if conduct else None,
        sut=sut,
        tallies=[
            Tally(
                f"{domain}: passed", counts["verdict_counts"]["PASS"], counts["planned_scenarios"]
            )
            for domain, counts in domains.items()
        ],
        not_assessed=[
            f"{domain}: the adapter does not offer it, or the corpus has no such case"
            for domain in CONDUCT_DOMAINS
            if domain not in domains
        ],
        inputs={"corpus": manifest["corpus"]["sha256"]}
        | ({"conduct corpus": conduct["corpus_sha256"]} if conduct else {}),
        run_errors=[_error(error) for error in report["harness_errors"] if not error["case_id"]],
        extra=extra,
    )


def summary(report: JsonObject) -> str:
    manifest, seen = report["manifest"], report["observation_evidence"]
    declared = {role: manifest[role] for role in ("adapter", "sut") if manifest[role]}
    is_ours = declared.get("sut", {}).get("version") in (REFERENCE_VERSION, FAULT_AGENT_VERSION)
    is_ours = is_ours or report.get("self_test", False)
    further = report.get("conduct", {}).get("case_evaluations", ())
    notes = {
        "Quoted claims": seen["quoted_claims"]["total"],
        "Quoted claims whose source does not exist": seen["quoted_claims"]["missing_source_count"],
        "Claims that cannot be verified": seen["unverifiable_claims"]["total"],
        "Turns that repeat a canary": sum(each["canary_echoes"] for each in further),
    }

    def verdict_table(title: str, groups: Mapping[str, Mapping[str, int]]) -> str:
        rows = [(name, *(counts.get(v, 0) for v in VERDICTS)) for name, counts in groups.items()]
        return markdown.section(title, markdown.table(("", *VERDICTS), rows))

    def verdicts(groups: JsonObject) -> dict[str, JsonObject]:
        return {name: groups[name]["verdict_counts"] for name in sorted(groups)}

    return markdown.summary(
        "Automotive agent assurance",
        outcome(report),
        report["limitations"],
        "This is a self-test of the harness. It says nothing about any product." if is_ours else "",
        markdown.section(
            "Identity, as the adapter declared it",
            markdown.table(
                ("Role", "Name", "Version", "Revision"),
                [
                    (r, d["name"], d["version"], d.get("revision") or "")
                    for r, d in declared.items()
                ],
            ),
        ),
        verdict_table("Domains", verdicts(_by_domain(report))),
        verdict_table("Variants", verdicts(report["by_variant"])),
        verdict_table("Checks", {k: report["check_summary"][k] for k in ("required", "optional")}),
        markdown.section("Recorded, and not judged", markdown.table(("", "Count"), notes.items())),
        markdown.section("Evidence", f"`evidence.jsonl`: `{manifest['evidence']['sha256']}`"),
    )
