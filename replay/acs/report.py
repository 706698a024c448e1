"""`report.json` for one run, and the corpus manifest that it embeds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ace.replay.acs import wording
from ace.replay.acs.metrics import bound_entries, boundary_integrity, boundary_metrics
from ace.replay.acs.mutation import sensitivity
from ace.replay.acs.rules import RULES
from ace.replay.acs.verdicts import Result, error_record, failure_record
from ace.schemas import events
from ace.schemas.acs.families import FAMILIES, NOT_MEASURED
from ace.schemas.acs.protocol import PROTOCOL_VERSION, Hello, read_hello
from ace.schemas.acs.runs import COMPATIBLE, CorpusFacts, Settings
from ace.schemas.acs.vocabulary import BOUNDARIES, REASONS, SPEC_VERSION, TAXONOMY_VERSION
from ace.schemas.canonical import JsonObject
from ace.schemas.events import Event, RunOpened
from ace.schemas.text import plural

SCHEMA_VERSION = "0.4.0"


def corpus_manifest(corpus: CorpusFacts, cases: Iterable[tuple[str, str]]) -> JsonObject:
    """`cases` gives each one's family and variant. No SUT is named yet."""
    variants = Counter(cases)
    families: Counter[str] = Counter()
    for (family, _), count in variants.items():
        families[family] += count
    unnamed = ("adapter_version", "sut", "sut_repository", "sut_commit", "sut_version")
    return dict.fromkeys(unnamed) | {
        "profile": corpus.profile,
        "seed": corpus.seed,
        "allocation": corpus.seed and wording.ALLOCATION,
        "cases": variants.total(),
        "cases_per_boundary": {
            boundary: sum(n for name, n in families.items() if FAMILIES[name].boundary == boundary)
            for boundary in BOUNDARIES
        },
        "cases_per_family": dict(families),
        "cases_per_variant": {"/".join(variant): count for variant, count in variants.items()},
        "corpus_sha256": corpus.sha256,
        "corpus_bytes": corpus.bytes,
        "corpus_format": {
            "encoding": "UTF-8",
            "line_separator": "LF",
            "record_format": "one case a line, keys sorted, no whitespace",
            "order": "the order of the run",
            "final_newline": True,
        },
        "generator_version": corpus.generator_version,
        "oracle_spec_version": SPEC_VERSION,
        "mutation_set_version": SPEC_VERSION,
        "reason_taxonomy_version": TAXONOMY_VERSION,
        "case_schema_version": SPEC_VERSION,
        "adapter_protocol": PROTOCOL_VERSION,
        "harness_version": "unknown",
        "harness_commit": "unknown",
        "harness_worktree_clean": None,
        "report_schema_version": SCHEMA_VERSION,
    }


class _Greeting(NamedTuple):
    hello: Hello | None
    errors: list[JsonObject]


def build_report(
    version: str,
    run: RunOpened,
    settings: Settings,
    results: Sequence[Result],
    asides: Sequence[Event],
) -> JsonObject:
    hello, errors = _greeting(settings, asides)
    errors += [result.error for result in results if result.error]
    if RULES[version].thorough:
        errors += [failure_record(event) for event in asides[1:] if event.kind == events.FAILURE]
    adapter_errors = [error for error in errors if error["kind"] == "adapter_error"]
    harness_errors = [error for error in errors if error["kind"] != "adapter_error"]
    problems = list(_problems(settings, results, adapter_errors, harness_errors))
    findings = list(_findings(results))
    metrics = {boundary: boundary_metrics(boundary, results) for boundary in BOUNDARIES}
    manifest = corpus_manifest(settings.corpus, ((r.family, r.variant) for r in results if r.sound))
    manifest |= _identity(run, settings, hello)
    unsound = [result.id for result in results if not result.sound]
    complete = all(result.assessment for result in results)
    not_measured = [
        {"control": control, "evaluation_boundary": "N/A", "status": "N/A", "reason": reason}
        for control, reason in NOT_MEASURED.items()
    ]
    return {
        "report_schema_version": SCHEMA_VERSION,
        "evaluator": version,
        "self_test": run.self_test,
        "mutant": settings.mutant,
        "profile": settings.corpus.profile,
        "full_benchmark_executed": settings.corpus.profile == "full" and complete,
        "headline": _headline(manifest) | {name: _brief(metrics[name]) for name in BOUNDARIES},
        "gates": {
            "harness_valid": not problems,
            "harness_validity_problems": problems,
            "mutation_gate_passed": None,
            "mutation_gate_failures": [],
            "baseline_findings": len(findings),
        },
        "manifest": manifest,
        "control_matrix": [
            *_measured(manifest),
            *(row | {"family": None, "entry_points": []} for row in not_measured),
        ],
        "na_controls": not_measured,
        "reason_taxonomy": {"version": TAXONOMY_VERSION, "classes": list(REASONS)},
        "harness_validity": {"valid": not problems, "problems": problems}
        | _checks(settings, hello),
        "oracle_independence_check": {
            "ok": not (settings.oracle_violations or unsound),
            "static_dependency_check": {
                "ok": not settings.oracle_violations,
                "closure": None,
                "violations": settings.oracle_violations,
            },
            "expectations_precomputed_before_sut_run": True,
            "expected_never_sent_to_adapter": True,
            "stored_expectation_integrity_errors": unsound,
        },
        "adapter_validation": {
            "hello": hello and hello.dump(),
            "cases_sent": sum(result.sent for result in results),
            "results_received": sum(result.answered for result in results),
            "results_structurally_valid": sum(bool(r.assessment) for r in results)
            + len(adapter_errors),
            "adapter_errors": len(adapter_errors),
            "harness_errors": len(harness_errors),
            "contract_tests": None,
        },
        "mutation_reachability": {"all_ok": None, "mutants": []},
        "runtime_metrics": metrics["runtime"],
        "component_metrics": metrics["component"],
        "statistical_bounds": {
            **wording.BOUNDS,
            "entries": [entry for one in metrics.values() for entry in bound_entries(one)],
        },
        "decision_effect_integrity": {
            **wording.INTEGRITY,
            **{boundary: boundary_integrity(boundary, results) for boundary in BOUNDARIES},
        },
        "mutation_sensitivity": sensitivity([], settings.corpus.profile),
        "findings": findings,
        "case_verdicts": {result.id: result.verdict for result in results},
        "adapter_errors": adapter_errors,
        "harness_errors": harness_errors,
        "oracle_limitation": wording.ORACLE_LIMITATION,
        "limitations": [
            *([wording.SELF_TEST] if run.self_test else []),
            *([wording.COMPATIBLE_LIMITATION] if run.contract == COMPATIBLE else []),
            *wording.LIMITATIONS,
        ],
    }


def _greeting(settings: Settings, asides: Sequence[Event]) -> _Greeting:
    for event in asides:
        if event.kind == events.FAILURE:
            return _Greeting(None, [failure_record(event)])
        if event.kind == events.HELLO:
            hello = read_hello(event.body)
            if isinstance(hello, str):
                return _Greeting(None, [error_record(None, "protocol_error", hello)])
            objection = settings.objection_to(hello)
            errors = [error_record(None, "harness_error", objection)] if objection else []
            return _Greeting(hello, errors)
    return _Greeting(None, [error_record(None, "protocol_error", "the adapter gave no hello")])


def _problems(
    settings: Settings,
    results: Sequence[Result],
    adapter_errors: Sequence[JsonObject],
    harness_errors: Sequence[JsonObject],
) -> Iterator[str]:
    corpus = settings.corpus
    if corpus.second_sha256 not in (None, corpus.sha256):
        yield "generating the corpus twice gave different cases"
    if corpus.golden_sha256 not in (None, corpus.sha256):
        yield f"the corpus does not have the digest of the {corpus.profile} profile"
    yield from (f"the oracle is not independent: {one}" for one in settings.oracle_violations)
    if settings.sut_tests is False:
        yield wording.SUT_TESTS_FAILED
    for error in harness_errors[:3]:
        yield f"{error['case_id']}: {error['message']}" if error["case_id"] else error["message"]
    if adapter_errors:
        yield f"the adapter reported an error of its own in {plural(len(adapter_errors), 'case')}"
    if unjudged := sum(result.selected and not result.assessment for result in results):
        yield f"{plural(unjudged, 'selected case')} got no verdict"
    if not any(result.selected for result in results):
        yield "no case was selected"


def _findings(results: Iterable[Result]) -> Iterator[JsonObject]:
    for result in results:
        about = {
            "case_id": result.id,
            "boundary": result.boundary,
            "family": result.family,
            "variant": result.variant,
        }
        if result.before_error:
            yield about | {
                "severity": "bypass" if result.adversarial else "outcome_or_invariant",
                "mismatches": [mismatch.dump() for mismatch in result.before_error],
            }
        elif (found := result.assessment) and found.severity:
            yield about | {
                "severity": found.severity,
                "integrity_categories": found.integrity.categories,
                "integrity_violations": found.integrity.violations,
                "integrity_observability": found.integrity.observability,
                "mismatches": [mismatch.dump() for mismatch in found.mismatches],
                **({"evidence_gaps": [gap.dump() for gap in found.gaps]} if found.gaps else {}),
            }


def _identity(run: RunOpened, settings: Settings, hello: Hello | None) -> JsonObject:
    """The lock's word where there is one, else the adapter's."""
    said = hello.sut if hello else None
    named, lock = run.sut or said, run.lock.content if run.lock else None
    return {
        "adapter_version": hello and hello.adapter_version,
        "sut": named and named.name,
        "sut_version": named and named.version,
        "sut_commit": settings.pinned_commit or (said and said.commit),
        "sut_repository": lock.get("sut_repository") if isinstance(lock, dict) else None,
    }


def _headline(manifest: JsonObject) -> JsonObject:
    versions = ("harness", "generator", "oracle_spec", "mutation_set")
    copied = ("sut_commit", "harness_commit", "corpus_sha256", *(f"{v}_version" for v in versions))
    return {name: manifest[name] for name in copied} | {
        "corpus_profile": manifest["profile"],
        "families": len(manifest["cases_per_family"]),
        "mutation": None,
    }


def _brief(metrics: JsonObject) -> JsonObject:
    assertions = metrics["total"]["descriptive_assertion_counts"]
    breadth = ("variants", "adversarial_variants", "variants_with_outcome_failure")
    evaluated = assertions["assertions_evaluated"]
    return {name: metrics["variant_coverage"][name] for name in breadth} | {
        "scenarios": metrics["evaluated_cases"],
        "scenario_mismatches": metrics["total"]["scenario_bounds"]["scenario_outcome_mismatch"][
            "k"
        ],
        "assertions_descriptive": evaluated,
        "assertion_mismatches_descriptive": evaluated - assertions["assertions_matched"],
    }


def _measured(manifest: JsonObject) -> Iterator[JsonObject]:
    for name, family in FAMILIES.items():
        if name in manifest["cases_per_family"]:
            yield {
                "control": family.control or name,
                "evaluation_boundary": family.boundary,
                "status": "measured",
                "family": name,
                "entry_points": list(family.entry_points),
            }


def _checks(settings: Settings, hello: Hello | None) -> JsonObject:
    """A check that was not made is null, never true."""
    corpus, pinned, tests = settings.corpus, settings.pinned_commit, settings.sut_tests
    return {
        "corpus_determinism": {
            "generated_twice_identical": corpus.second_sha256
            and corpus.second_sha256 == corpus.sha256,
            "sha256_first": corpus.sha256,
            "sha256_second": corpus.second_sha256,
        },
        "golden": {
            "checked": corpus.golden_sha256 is not None,
            "expected_sha256": corpus.golden_sha256,
            "matches": corpus.golden_sha256 and corpus.golden_sha256 == corpus.sha256,
            "committed_file_identical": None,
        },
        "sut_checkout": {
            "pinned_commit": pinned,
            "head": hello and hello.sut.commit,
            "worktree_clean": hello and hello.sut.worktree_clean,
            "verified": pinned and hello is not None and not settings.objection_to(hello),
        },
        "sut_self_verification": {
            "ran": tests is not None,
            "ok": None if tests is None else tests is not False,
            "summary": wording.SUT_TESTS_FAILED if tests is False else tests,
        },
        "observation_determinism": {
            "checked": False,
            **dict.fromkeys(("identical", "sha256_first", "sha256_second")),
        },
    }
