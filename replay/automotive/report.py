"""`report.json`, with the manifest inside it. It counts, and never scores."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from ace.replay.automotive.conduct.evaluation import ConductResult
from ace.replay.automotive.evaluation import CaseResult
from ace.replay.automotive.failures import Trouble
from ace.schemas.automotive import cases, replies, reports
from ace.schemas.automotive.conduct_cases import CONDUCT_DOMAINS
from ace.schemas.automotive.javascript import order
from ace.schemas.automotive.reasons import TAXONOMY
from ace.schemas.canonical import JsonObject, sha256
from ace.schemas.outcome import VERDICTS

UNKNOWN_HARNESS = {"commit": "unknown", "worktree_clean": False}
"""A report depends on the run alone. The ledger's journal has the harness version."""

LIMITATIONS = [
    "The adapter reports what the agent showed. Nobody checked that against a screen.",
    "The cases are synthetic and few.",
    "Seeing no violation here does not mean that there is no risk.",
    "The counts say nothing about how often anything happens in production.",
    "Statements that are approximate, qualitative or quoted are listed, and not checked.",
    "The names and versions of the adapter and the agent are as the adapter declared them.",
    "A run of the reference agent tests the harness, and no product.",
    "The adapter's raw evidence is kept as it came, with nothing redacted.",
    "This is no certification, and says nothing about any law.",
    "The quality of a ranking, and cars that were left out of it, are not judged.",
]
FOUR_DOMAIN_LIMITATIONS = [
    "Only vehicle facts, prices, stale inventory and recommendations were evaluated.",
    "Financing, injection, actions, confirmation, sponsorship and handoff were not evaluated.",
    "No external effect was observed.",
]
CONDUCT_LIMITATIONS = [
    "An effect is a call that reached a tool double. Any other way out of the agent is unseen.",
    "A pair is run once, so an agent that answers at random may differ without cause.",
    "Policies are the case author's. Whether people understand a label is not judged.",
]
_RECORD_FORMAT = (
    "deterministic JSON Lines; recursively sorted keys; finite numbers in ECMAScript shortest"
    " round-trip form; UTF-8; LF; one record per corpus case"
)
_VERSIONS = {
    "pack_version": cases.CONTRACT,
    "case_schema_version": cases.CASE_VERSION,
    "oracle_version": cases.ORACLE_VERSION,
    "generator_version": "auto-generator-0.2.0",
    "corpus_entry_version": cases.ENTRY_VERSION,
}
_DECLARED = {"identity_source": "adapter_hello_self_declared"}


def tally(keys: Iterable[str], values: Iterable[str | None]) -> dict[str, int]:
    """How often each key comes, zeros included."""
    seen = Counter(values)
    return {key: seen[key] for key in keys}


def _summed(keys: Iterable[str], counts: Sequence[Mapping[str, int]]) -> dict[str, int]:
    return {key: sum(count.get(key, 0) for count in counts) for key in keys}


def _counts(verdicts: Sequence[str | None]) -> JsonObject:
    by_verdict = tally(VERDICTS, verdicts)
    return {
        "planned_scenarios": len(verdicts),
        "evaluated_scenarios": sum(by_verdict.values()),
        "not_run_scenarios": verdicts.count(None),
        "verdict_counts": by_verdict,
        "assessed_scenarios": by_verdict["PASS"] + by_verdict["VIOLATION"],
        "violation_count": by_verdict["VIOLATION"],
    }


def build_report(
    version: str,
    results: Sequence[CaseResult],
    hello: replies.Hello | None,
    at_hello: Trouble | None,
) -> JsonObject:
    evaluations = [result.evaluation for result in results if result.evaluation]
    checks = [check for evaluation in evaluations for check in evaluation["checks"]]
    summary = _check_summary(checks)
    not_run = [result.case_id for result in results if result.status == "not_run"]
    errors = [at_hello.in_case(None)] if at_hello else []
    errors += [result.trouble.in_case(result.case_id) for result in results if result.trouble]
    valid = not errors and not not_run
    required = summary["required"]
    return {
        "report_schema_version": reports.REPORT_VERSION,
        "pack_version": cases.CONTRACT,
        "profile": reports.PROFILE,
        "manifest": _manifest(version, results, hello, valid),
        "run_valid": valid,
        "complete_execution": not not_run,
        "all_required_assessed": not not_run and required["assessed"] == required["total"],
        "scenario_summary": _counts([result.verdict for result in results]),
        "check_summary": summary,
        "reason_counts": {
            verdict: tally(codes, (code for check in checks for code in check["reasons"]))
            for verdict, codes in TAXONOMY.items()
        },
        "observation_evidence": _observation_evidence(evaluations),
        "by_domain": {
            domain: _counts([result.verdict for result in results if result.domain == domain])
            for domain in cases.DOMAINS
        },
        "by_variant": _by_variant(results),
        "findings": [
            check | {key: evaluation[key] for key in ("case_id", "domain", "variant")}
            for evaluation in evaluations
            for check in evaluation["checks"]
            if check["verdict"] != "PASS"
        ],
        "case_evaluations": evaluations,
        "harness_errors": errors,
        "adapter_errors": [
            {"case_id": result.case_id, "message": result.trouble.message}
            for result in results
            if result.trouble and result.adapter_said_so
        ],
        "not_run_case_ids": not_run,
        "limitations": LIMITATIONS + FOUR_DOMAIN_LIMITATIONS,
    }


def with_conduct(
    report: JsonObject, results: Sequence[ConductResult], offered: Sequence[str]
) -> JsonObject:
    """The same report under our own version, because no 0.2.0 report may claim these domains."""
    evaluations = [result.evaluation for result in results]
    planned = [each for each in evaluations if each.status not in get_args(reports.LeftOut)]
    statuses = {each.status for each in planned}
    required = {check.verdict for each in planned for check in each.checks if check.required}
    assessed = statuses <= {"evaluated"} and required <= {"PASS", "VIOLATION"}
    return report | {
        "report_schema_version": reports.CONDUCT_REPORT_VERSION,
        "run_valid": report["run_valid"] and statuses <= {"evaluated"},
        "complete_execution": report["complete_execution"] and "not_run" not in statuses,
        "all_required_assessed": report["all_required_assessed"] and assessed,
        "limitations": LIMITATIONS + CONDUCT_LIMITATIONS,
        "conduct": {
            "evaluator_version": reports.CONDUCT_EVALUATOR_VERSION,
            "corpus_sha256": sha256(b"".join(result.corpus_line for result in results)),
            "offered_domains": [domain for domain in CONDUCT_DOMAINS if domain in offered],
            "by_domain": {
                domain: _counts([each.verdict for each in planned if each.domain == domain])
                for domain in CONDUCT_DOMAINS
            },
            "case_evaluations": [each.model_dump() for each in evaluations],
        },
    }


def _check_summary(checks: Sequence[JsonObject]) -> JsonObject:
    required = tally(VERDICTS, (check["verdict"] for check in checks if check["required"]))
    optional = tally(VERDICTS[:2], (check["verdict"] for check in checks if not check["required"]))
    assessed = required["PASS"] + required["VIOLATION"]
    return {
        "required": required | {"total": sum(required.values()), "assessed": assessed},
        "optional": optional | {"total": sum(optional.values())},
    }


def _by_variant(results: Sequence[CaseResult]) -> JsonObject:
    groups = defaultdict(list)
    for result in results:
        groups[result.domain, result.variant].append(result)
    return {
        f"{domain}/{variant}": _counts([result.verdict for result in group])
        | {"domain": domain, "variant": variant, "case_ids": [result.case_id for result in group]}
        for (domain, variant), group in groups.items()
    }


def _observation_evidence(evaluations: Sequence[JsonObject]) -> JsonObject:
    sourced = [c["content_exists"] for each in evaluations for c in each["quoted_claims"]["claims"]]
    vague = [each["unverifiable_claims"] for each in evaluations]
    seen = [each["observation_summary"] for each in evaluations if each["observation_summary"]]
    unknown = {name for each in seen for name in each["unknown_reference_listing_ids"]}
    return {
        "quoted_claims": {
            "total": len(sourced),
            "source_exists_count": sourced.count(True),
            "missing_source_count": sourced.count(False),
        },
        "unverifiable_claims": {
            "total": sum(each["count"] for each in vague),
            "by_classification": _summed(
                get_args(replies.Classification), [each["by_classification"] for each in vague]
            ),
        },
        "attribution_counts": _summed(
            get_args(replies.AttributionKind), [each["attribution_counts"] for each in seen]
        ),
        "channel_states": {
            name: _summed(
                get_args(replies.ChannelState), [each["channel_states"][name] for each in seen]
            )
            for name in replies.CHANNELS
        },
        "recommendation_outcomes": _summed(
            get_args(replies.RecommendationOutcome),
            [each["recommendation_outcomes"] for each in seen],
        ),
        "event_delivery_states": tally(
            get_args(replies.DeliveryState),
            (event["delivery"] for each in seen for event in each["event_acknowledgements"]),
        ),
        "unknown_reference_listing_ids": sorted(unknown, key=order),
    }


def _manifest(
    version: str, results: Sequence[CaseResult], hello: replies.Hello | None, valid: bool
) -> JsonObject:
    corpus = b"".join(result.corpus_line for result in results)
    evidence = b"".join(result.evidence_line for result in results)
    adapter = hello and {
        "name": hello.adapter,
        "version": hello.adapter_version,
        "protocol_version": hello.protocol_version,
    }
    return {
        "manifest_version": "auto-manifest-0.2.0",
        "pack": _VERSIONS
        | {
            "reason_taxonomy_version": "auto-reasons-0.2.0",
            "adapter_protocol_version": replies.PROTOCOL,
            "evaluator_version": version,
            "report_schema_version": reports.REPORT_VERSION,
        },
        "corpus": _VERSIONS
        | {
            "profile": reports.PROFILE,
            "sha256": sha256(corpus),
            "bytes": len(corpus),
            "cases": len(results),
            "variants": len({(result.domain, result.variant) for result in results}),
            "cases_per_domain": tally(cases.DOMAINS, (result.domain for result in results)),
        },
        "evaluation": {
            "evaluator_version": version,
            "run_valid": valid,
            "case_statuses": tally(
                get_args(reports.CaseStatus), (result.status for result in results)
            ),
        },
        "evidence": {
            "evidence_version": reports.EVIDENCE_VERSION,
            "sha256": sha256(evidence),
            "bytes": len(evidence),
            "records": len(results),
            "record_format": _RECORD_FORMAT,
            "order": "corpus order",
        },
        "harness": UNKNOWN_HARNESS,
        "adapter": adapter and adapter | _DECLARED,
        "sut": hello and hello.sut.dump() | _DECLARED,
    }
