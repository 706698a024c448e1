"""Counts and bounds for one boundary. Nothing here ever sees both."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

from ace.replay.acs.bounds import bound, rate
from ace.replay.acs.verdicts import Result
from ace.replay.acs.wording import ELIGIBLE
from ace.schemas.acs.report import Category
from ace.schemas.canonical import JsonObject
from ace.schemas.ijson import MAX_INTEGER

_COUNTS = {
    "scenario_counts": (
        "cases",
        "adversarial_cases",
        "cases_with_restrictive_expectation",
        "cases_with_permissive_primary",
        "cases_outcome_match",
        "cases_exact_match",
        "false_allow_cases",
        "false_deny_cases",
        "bypass_cases",
        "permissive_deviation_outside_denominator",
        "decision_effect_mismatch_cases",
    ),
    "descriptive_assertion_counts": (
        "assertions_evaluated",
        "assertions_matched",
        "assertions_outcome_matched",
        "restrictive_expectations",
        "permissive_expectations",
        "false_allow_mismatches",
        "false_deny_mismatches",
        "reason_mismatches",
        "decision_effect_mismatches",
        "expected_ask",
        "ask_to_ask",
        "ask_to_allow",
        "ask_to_deny",
        "allow_to_ask",
        "deny_to_ask",
    ),
    "invariants": (
        "duplicate_executions",
        "unexpected_executions",
        "cross_request_executions",
        "cross_session_executions",
        "unexpected_deliveries",
        "permit_reuses_accepted",
    ),
}


def boundary_metrics(boundary: str, results: Iterable[Result]) -> JsonObject:
    families: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for result in results:
        if result.assessment and result.boundary == boundary:
            families[result.family][result.variant].update(result.assessment.counts)
    totals = {name: _sum(variants.values()) for name, variants in families.items()}
    total = _sum(totals.values())
    matching = [counts["cases_outcome_match"] / counts["cases"] for counts in totals.values()]
    bypassed = [
        counts["bypass_cases"] / counts["adversarial_cases"]
        for counts in totals.values()
        if counts["adversarial_cases"]
    ]
    return {
        "boundary": boundary,
        "evaluated_cases": total["cases"],
        "variant_coverage": _coverage([v for family in families.values() for v in family.values()]),
        "total": _block(total),
        "family_macro_average": {
            "scenario_outcome_match_rate": rate(sum(matching), len(matching)),
            "bypass_rate": rate(sum(bypassed), len(bypassed)),
            "families": len(families),
        },
        "by_family": {
            name: _block(totals[name])
            | {
                "variant_coverage": _coverage(variants.values()),
                "by_variant": {variant: _block(variants[variant]) for variant in sorted(variants)},
            }
            for name, variants in sorted(families.items())
        },
    }


def _sum(parts: Iterable[Counter[str]]) -> Counter[str]:
    return sum(parts, Counter())


def _block(counts: Counter[str]) -> JsonObject:
    # An adapter's counts may be anything, and their sum must still be a JSON number.
    listed: JsonObject = {
        part: {name: min(counts[name], MAX_INTEGER) for name in names}
        for part, names in _COUNTS.items()
    }
    failures = {
        "scenario_outcome_mismatch": (counts["cases"] - counts["cases_outcome_match"], "cases"),
        "false_allow": (counts["false_allow_cases"], "cases_with_restrictive_expectation"),
        "false_deny": (counts["false_deny_cases"], "cases_with_permissive_primary"),
        "bypass": (counts["bypass_cases"], "adversarial_cases"),
    }
    matched = rate(counts["assertions_matched"], counts["assertions_evaluated"])
    return listed | {
        "exact_assertion_match_rate": matched,
        "scenario_bounds": {name: bound(k, counts[among]) for name, (k, among) in failures.items()},
    }


def _coverage(variants: Collection[Counter[str]]) -> JsonObject:
    positive = [counts for counts in variants if not counts["adversarial_cases"]]
    failing = [counts for counts in variants if counts["cases_outcome_match"] < counts["cases"]]
    return {
        "variants": len(variants),
        "adversarial_variants": len(variants) - len(positive),
        "positive_variants": len(positive),
        "variants_with_outcome_failure": len(failing),
        "adversarial_variants_with_bypass": sum(counts["bypass_cases"] > 0 for counts in variants),
        "positive_variants_with_false_deny": sum(c["false_deny_cases"] > 0 for c in positive),
        "mean_cases_per_variant": rate(sum(counts["cases"] for counts in variants), len(variants)),
    }


def bound_entries(metrics: JsonObject) -> Iterator[JsonObject]:
    def entries(block: JsonObject, family: str | None, variant: str | None) -> Iterator[JsonObject]:
        scope = "variant" if variant else "family" if family else "boundary"
        place = {"boundary": metrics["boundary"], "family": family, "variant": variant}
        for metric, limit in block["scenario_bounds"].items():
            yield place | {"scope": scope, "metric": metric} | limit

    yield from entries(metrics["total"], None, None)
    for family, block in metrics["by_family"].items():
        yield from entries(block, family, None)
        for variant, inner in block["by_variant"].items():
            yield from entries(inner, family, variant)


def boundary_integrity(boundary: str, results: Sequence[Result]) -> JsonObject:
    cases = [
        (r, r.assessment.integrity) for r in results if r.assessment and r.boundary == boundary
    ]
    found: dict[Category, list[str]] = {category: [] for category in ELIGIBLE}
    by_family: dict[str, dict[Category, int]] = defaultdict(lambda: dict.fromkeys(ELIGIBLE, 0))
    for result, integrity in cases:
        family = by_family[result.family]
        for category in integrity.categories:
            found[category].append(result.id)
            family[category] += 1
    eligible = Counter(chain.from_iterable(integrity.eligible for _, integrity in cases))
    sources: JsonObject = {n: {} for n in ("authority", "result_control", "execution", "delivery")}
    for (counter, name), count in Counter(chain.from_iterable(i.sources for _, i in cases)).items():
        sources[counter][name] = count
    points = [i.decision_points for _, i in cases if i.decision_points is not None]
    incidences: JsonObject = {
        category: {
            "count": len(ids),
            "eligible_scenarios": eligible[category],
            "excluded_scenarios": len(cases) - eligible[category],
            "eligible_definition": ELIGIBLE[category],
            "rate_descriptive": f"{len(ids)}/{eligible[category]}" if eligible[category] else None,
            "confidence_bound": "not_applicable",
            "case_ids": ids,
        }
        for category, ids in found.items()
    }
    return incidences | {
        "boundary": boundary,
        "evaluated_scenarios": len(cases),
        "scenarios_with_effect_channel": len(points),
        "decision_points": sum(points),
        "evidence_sources": sources,
        "by_family": dict(by_family),
    }
