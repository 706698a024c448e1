"""The kill rule. A mutant is killed only by a case that its own check was refusing."""

from collections import Counter
from collections.abc import Sequence

from ace.replay.acs.verdicts import Result
from ace.schemas.acs.mutants import Mutant
from ace.schemas.acs.vocabulary import BOUNDARIES
from ace.schemas.canonical import JsonObject

LISTED_WITNESSES = 25


def judge_mutant(
    mutant: Mutant, baseline: Sequence[Result], mutated: Sequence[Result], broken: str | None
) -> JsonObject:
    """`broken` says why the mutant has no usable run, if that is known already."""
    candidates = [
        case
        for case in baseline
        if case.selected
        and mutant.is_candidate(case.family, case.adversarial, case.primary_reasons)
    ]
    valid = [
        case.id
        for case in candidates
        if (found := case.assessment) and found.holds and mutant.exposed_by(found.primary.reasons)
    ]
    assessed = {case.id: case.assessment for case in mutated if case.assessment}
    witnesses = [case for case in valid if case in assessed and not assessed[case].holds]
    matched = {case.id for case in baseline if case.assessment and case.assessment.outcome_match}
    failing = [case for case in mutated if case.assessment and not case.assessment.outcome_match]
    errors = sum(case.error["kind"] == "adapter_error" for case in mutated if case.error)
    leaks = mutant.evaluation_boundary == "component" and any(
        case.boundary == "runtime" and case.id in matched for case in failing
    )
    if not broken and leaks:
        broken = "boundary_violation: a component mutant changed runtime cases"
    if not broken and errors and not witnesses:
        broken = "the adapter reported errors, and no case exposed the fault"
    return {
        "mutation_id": mutant.mutation_id,
        "family": mutant.family,
        "evaluation_boundary": mutant.evaluation_boundary,
        "witness_candidates": len(candidates),
        "baseline_valid_witness_candidates": len(valid),
        "witness_case_ids": witnesses[:LISTED_WITNESSES],
        "witness_count": len(witnesses),
        "mutant_adapter_errors": errors,
        "mutant_harness_errors": 0,
        "outcome_mismatches_by_boundary": {
            boundary: sum(case.boundary == boundary for case in failing) for boundary in BOUNDARIES
        },
        "boundary_violation": leaks,
        "integrity_scenarios": dict(
            Counter(name for found in assessed.values() for name in found.integrity.categories)
        ),
        "status": "invalid" if broken else "killed" if witnesses else "survived",
        "invalid_reason": broken,
    }


def sensitivity(mutants: Sequence[JsonObject], profile: str) -> JsonObject:
    def among(name: str, value: str) -> JsonObject:
        return _tally([mutant for mutant in mutants if mutant[name] == value])

    return {
        **{boundary: among("evaluation_boundary", boundary) for boundary in BOUNDARIES},
        "executed": bool(mutants),
        "corpus_profile": profile if mutants else None,
        "aggregate_descriptive_only": _tally(mutants),
        "by_mutant": list(mutants),
        "by_family": {mutant["family"]: among("family", mutant["family"]) for mutant in mutants},
        "witness_cases": {mutant["mutation_id"]: mutant["witness_case_ids"] for mutant in mutants},
    }


def _tally(mutants: Sequence[JsonObject]) -> JsonObject:
    killed, survived, invalid = (
        [mutant["mutation_id"] for mutant in mutants if mutant["status"] == status]
        for status in ("killed", "survived", "invalid")
    )
    return {
        "mutants": len(mutants),
        "killed": len(killed),
        "survived": survived,
        "invalid": invalid,
        "kill_ratio": f"{len(killed)}/{len(mutants)}" if mutants else None,
    }
