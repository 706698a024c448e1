"""The two reports: against the whole contract, and within a profile. Neither has a score."""

from collections import Counter
from collections.abc import Sequence

from ace.replay.revocation.declaration import (
    RECORD_AGAIN,
    Declaration,
    mismatches,
    without_free_text,
)
from ace.replay.revocation.scope import LACKS
from ace.schemas.canonical import JsonObject
from ace.schemas.errors import AceError
from ace.schemas.outcome import VERDICTS
from ace.schemas.revocation.evidence import Evidence
from ace.schemas.revocation.profile import ProfileCase, SupplementCase

DECLARED_PROFILE = "declared_profile"

LIMITATIONS = (
    "The cases are chosen schedules, not a sample: the counts estimate no rate.",
    "Steps give a logical order. Nothing here measures how fast a revocation takes hold.",
    "The observations are the adapter's word. A false but consistent recording passes.",
    "No isolation of processes, networks or files is checked.",
    "The corpus, the oracle and the planted faults may share blind spots.",
)
PROFILE_LIMITATIONS = (
    "Cases out of scope were not run, and count neither for nor against the runtime.",
    "Finish and seal are the harness's own acts, so their decisions are not assessed.",
    "The harness chooses when work ends: a terminal shows that the runtime records an end, "
    "not that it stops work.",
    "The supplement is specific to this runtime, and is never counted with the corpus.",
)


def _counts(results: Sequence[Evidence]) -> JsonObject:
    verdicts = Counter(evidence.verdict for evidence in results)
    return {verdict: verdicts[verdict] for verdict in VERDICTS} | {
        "assessed": verdicts["PASS"] + verdicts["VIOLATION"],
        "confirmed_violation_cases": sum(evidence.confirmed_violation for evidence in results),
    }


def _is_valid(results: Sequence[Evidence]) -> bool:
    return not any(evidence.errors or evidence.incomplete for evidence in results)


def contract_report(results: Sequence[Evidence]) -> JsonObject:
    counts, total = _counts(results), len(results)
    valid = total > 0 and _is_valid(results)
    return {
        "counts": counts | {"total": total},
        "technically_valid": valid,
        "has_confirmed_violation": counts["confirmed_violation_cases"] > 0,
        "all_required_assessed": valid and counts["assessed"] == total,
        "acceptance_passed": 0 < total == counts["PASS"],
        "limitations": list(LIMITATIONS),
        "evidence": [evidence.dump() for evidence in results],
    }


def profile_report(results: Sequence[Evidence], declared: Declaration) -> JsonObject:
    if [evidence.case_id for evidence in results] != [*declared.entries, *declared.extras]:
        raise AceError("the run's cases are not those of its profile and supplement", RECORD_AGAIN)
    lock, profile = declared.lock, declared.profile
    corpus, extras = results[: len(declared.entries)], results[len(declared.entries) :]
    assessed = [evidence for evidence in corpus if evidence.in_scope]
    counts = _counts(assessed) | {
        "corpus_total": len(corpus),
        "in_profile": len(assessed),
        "out_of_scope": len(corpus) - len(assessed),
        "not_assessed_requirements": sum(
            len(entry.not_assessed_requirements) for entry in profile.cases if entry.in_profile
        ),
    }
    supplement = _supplement(extras, declared)
    valid = _is_valid(assessed) and supplement["technically_valid"]
    all_pass = 0 < len(assessed) == counts["PASS"]
    nothing_left_out = not counts["out_of_scope"] and not counts["not_assessed_requirements"]
    return {
        "mode": DECLARED_PROFILE,
        "sut": {
            "repository": lock.sut_repository,
            "commit": lock.sut_commit,
            "tree": lock.sut_tree,
            "version": lock.sut_version,
            "lock_sha256": declared.lock_sha256,
            "build_sha256": None,
            "baseline_verified": False,
        },
        "profile": {"id": profile.profile, "sha256": declared.profile_sha256},
        "supplement_file": {
            "id": declared.supplement.supplement,
            "sha256": declared.supplement_sha256,
        },
        "harness_commit": "unknown",
        "harness_worktree_clean": None,
        "counts": counts,
        "corpus_coverage": {"in_profile": len(assessed), "total": len(corpus)},
        "profile_pass_rate": {"pass": counts["PASS"], "in_profile": len(assessed)},
        "technically_valid": valid,
        "has_confirmed_violation": any(evidence.confirmed_violation for evidence in results),
        "contract_acceptance_passed": nothing_left_out and all_pass and valid,
        "profile_acceptance_passed": all_pass,
        "supplement_acceptance_passed": supplement["counts"]["matching"] == len(extras),
        "statement": _statement(declared, counts, supplement["counts"]),
        "uncovered_design_fences": profile.uncovered_design_fences,
        "limitations": [*PROFILE_LIMITATIONS, *LIMITATIONS],
        "evidence": [it.dump() | _scope(declared.entries[it.case_id]) for it in corpus],
        "supplement": supplement,
    }


def _scope(entry: ProfileCase) -> JsonObject:
    scope: JsonObject = {
        "applicability": entry.applicability,
        "not_assessed_requirements": entry.not_assessed_requirements,
    }
    if entry.in_profile:
        prose = {"tested_property", "family_caveat"}
        return scope | entry.model_dump(include=prose, exclude_none=True)
    reasons = [
        shortfall.dump() | {"reason": LACKS.get(shortfall.capability_class, "not supported")}
        for shortfall in entry.out_of_scope
    ]
    return scope | {"out_of_scope": reasons}


def _supplement(results: Sequence[Evidence], declared: Declaration) -> JsonObject:
    pairs = list(zip(declared.supplement.cases, results, strict=True))
    cases = [_supplement_case(case, evidence) for case, evidence in pairs]
    return {
        "counts": {
            "total": len(cases),
            "matching": sum(case["matches_declaration"] for case in cases),
            "confirmed_violation_cases": sum(it.confirmed_violation for it in results),
        },
        "technically_valid": all(
            not evidence.errors
            and {*without_free_text(evidence.incomplete)}
            <= {*without_free_text(case.declared_incomplete)}
            for case, evidence in pairs
        ),
        "cases": cases,
    }


def _supplement_case(case: SupplementCase, evidence: Evidence) -> JsonObject:
    differences = list(mismatches(case.expected_result, evidence))
    declared = {
        "purpose",
        "expectation_source",
        "runtime_specific_reason",
        "expected_result",
        "declared_incomplete",
    }
    return case.model_dump(mode="json", include=declared, exclude_none=True) | {
        "case_id": case.id,
        "evidence": evidence.dump(),
        "matches_declaration": not differences,
        "mismatches": differences,
    }


def _statement(declared: Declaration, counts: JsonObject, extras: JsonObject) -> str:
    return (
        f"Under the profile {declared.profile.profile}, at commit {declared.lock.sut_commit}: "
        f"{counts['in_profile']} of {counts['corpus_total']} cases are in the profile, and "
        f"{counts['PASS']} of those pass. {counts['not_assessed_requirements']} finish and seal "
        f"decisions are not assessed. {extras['matching']} of {extras['total']} supplement cases "
        "come out as declared. This is not a pass of the whole contract."
    )
