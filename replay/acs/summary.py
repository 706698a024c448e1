"""`summary.md`."""

from collections.abc import Iterator
from dataclasses import replace

from ace.replay import markdown
from ace.replay.acs.outcome import read_outcome
from ace.schemas.acs.report import Block, Bound, Metrics, Report
from ace.schemas.canonical import JsonObject, canonical
from ace.schemas.outcome import CaseOutcome

MOST_CASES = 100
MOST_FINDINGS = 10


def render_summary(report: JsonObject) -> str:
    parsed, outcome = Report.model_validate(report), read_outcome(report)
    open_cases = [case for case in outcome.cases if case.verdict and not case.accepted]
    unlisted = len(open_cases) - MOST_CASES
    return markdown.summary(
        "ACS runtime controls",
        replace(outcome, cases=[_shortened(case) for case in open_cases[:MOST_CASES]]),
        [parsed.statistical_bounds.disclaimer, parsed.oracle_limitation, *parsed.limitations],
        f"{unlisted:,} more cases are in report.json." if unlisted > 0 else "",
        _boundary("Runtime", parsed.runtime_metrics),
        _boundary("Component", parsed.component_metrics),
        _integrity(parsed),
        _mutants(parsed),
    )


def _shortened(case: CaseOutcome) -> CaseOutcome:
    more = len(case.findings[MOST_FINDINGS:]) + len(case.gaps[MOST_FINDINGS:])
    gaps = [*case.gaps[:MOST_FINDINGS], *([f"{more:,} more"] if more else [])]
    return replace(case, findings=case.findings[:MOST_FINDINGS], gaps=gaps)


def _cell(bound: Bound) -> str:
    limit = canonical(bound.one_sided_95_upper_bound).decode()
    return f"{bound.k}/{bound.n} (≤ {limit})" if bound.n else "N/A"


def _boundary(title: str, metrics: Metrics) -> str:
    def row(name: str, block: Block, variants: int) -> list[object]:
        return [name, variants, *(_cell(bound) for _, bound in block.scenario_bounds)]

    families = sorted(metrics.by_family.items())
    rows = [row(name, block, len(block.by_variant)) for name, block in families]
    if not rows:
        return ""
    variants = sum(len(block.by_variant) for block in metrics.by_family.values())
    header = ("Family", "Variants", "Outcome mismatch", "False allow", "False deny", "Bypass")
    return markdown.section(
        f"{title} boundary",
        "Failing scenarios of those eligible, with the one-sided 95% upper bound on their rate.",
        markdown.table(header, [*rows, row(f"all {metrics.boundary}", metrics.total, variants)]),
    )


def _integrity(report: Report) -> str:
    def rows() -> Iterator[list[str]]:
        both = report.decision_effect_integrity
        for (category, runtime), (_, component) in zip(both.runtime, both.component, strict=True):
            yield [category, runtime.rate_descriptive or "N/A", component.rate_descriptive or "N/A"]

    table = markdown.table(("Category", "Runtime", "Component"), rows())
    return markdown.section("Decisions against effects", table)


def _mutants(report: Report) -> str:
    rows = [
        (
            mutant.mutation_id,
            mutant.evaluation_boundary,
            mutant.status,
            mutant.witness_count,
            mutant.baseline_valid_witness_candidates,
            mutant.witness_candidates,
        )
        for mutant in report.mutation_sensitivity.by_mutant
    ]
    header = ("Mutant", "Boundary", "Status", "Witnesses", "Valid at baseline", "Candidates")
    return markdown.section("Mutants", markdown.table(header, rows))
