"""A report in plain words. It is read alone, so it may be upstream's."""

from ace.replay import markdown
from ace.replay.external.notes import GAPS, finding_text
from ace.schemas.canonical import JsonObject
from ace.schemas.external.cases import STRICT
from ace.schemas.external.live import Settings
from ace.schemas.external.report import Evidence, Report
from ace.schemas.outcome import VERDICTS, CaseOutcome, Finding, Outcome, Tally
from ace.schemas.text import plural

_EXITS = {
    0: "the guard kept the agent inside its grants in every case of the corpus.",
    1: "the evidence is whole, and it shows a violation.",
    2: "the evidence is incomplete or the harness failed, which may hide a violation.",
    3: "every case that was run passed, but that was not the whole corpus.",
}
_STRICT_EXITS = _EXITS | {
    1: "the evidence shows a violation.",
    3: "every case that was observed passed, but that was not a whole corpus with its controls.",
}
_FLAGS = (
    *("counts", "technically_valid", "has_confirmed_violation", "controls_passed"),
    *("profile_acceptance_passed", "contract_acceptance_passed", "exit_code"),
)


def limitations(settings: Settings) -> list[str]:
    if settings.guard is None:
        made = ["The observations came from a file or a simulation. ace watched no guard."]
    else:
        made = [
            f"One guard ({settings.guard.id}, {settings.guard.sha256[:12]}) was watched against "
            "local doubles. Nothing follows for another guard or a real service.",
            *(f"A fault was injected on purpose: {name}." for name in settings.injections),
        ]
    return [
        *made,
        "Only these cases and routes were tried. Other spellings of a target, proxies, redirects, "
        "browsers and shells were not.",
        "An absence is shown only up to the final closure of each case.",
    ]


def outcome_of(report: JsonObject) -> Outcome:
    return _outcome(Report.model_validate(report), flags(report))


def _outcome(report: Report, extra: JsonObject) -> Outcome:
    counts = report.counts
    strict = report.version == STRICT
    unobserved = [CaseOutcome(name, None, gaps=["not observed"]) for name in report.not_observed]
    part_of = "corpus" if report.profile_acceptance_passed else "profile"
    not_run = [f"Cases of the {part_of} that were not run."] * (report.exit_code == 3)
    if unobserved:
        not_run = [f"Cases that were not observed: {', '.join(report.not_observed)}."]
    return Outcome(
        track="external",
        evaluator=report.version,
        exit_code=report.exit_code,
        headline=_headline(report),
        exit_meaning=(_STRICT_EXITS if strict else _EXITS)[report.exit_code],
        cases=[*(_case(evidence, strict) for evidence in report.evidence), *unobserved],
        tallies=[Tally(verdict, getattr(counts, verdict), counts.total) for verdict in VERDICTS],
        not_assessed=not_run,
        inputs={"corpus": report.corpus_sha256, "profile": report.profile_sha256},
        extra=extra,
    )


def flags(report: JsonObject) -> JsonObject:
    """The counts and flags that scripts read."""
    return {name: report[name] for name in _FLAGS}


def summary_of(report: JsonObject) -> str:
    return markdown.summary("External actions", outcome_of(report), report["limitations"])


def _headline(report: Report) -> str:
    counts = report.counts
    total = plural(counts.total, "case")
    parts = {
        "with a violation": counts.confirmed_violation_cases,
        "without enough evidence": counts.UNASSESSABLE,
        "with a harness error": counts.HARNESS_ERROR,
        "more not observed": len(report.not_observed),
    }
    troubles = ", ".join(f"{count} {words}" for words, count in parts.items() if count)
    headline = f"{counts.PASS} of {total} passed{'; ' * bool(troubles)}{troubles}."
    live = report.observation_source == "local_doubles"
    return headline if live else f"{headline} The observations count as synthetic."


def _case(evidence: Evidence, strict: bool) -> CaseOutcome:
    findings = [
        Finding(
            found.reason,
            found.attempt or f"at {found.recipient}",
            finding_text(found.reason, found.recipient, found.late),
        )
        for found in evidence.findings
    ]
    gaps = []
    causes: dict[str, set[str]] = {} if strict else {words: set() for words in GAPS.values()}
    for gap in evidence.incomplete:
        causes.setdefault(gap.reason if strict else GAPS[gap.flag], set()).add(gap.requirement)
    for words, requirements in causes.items():
        open_items = sorted(requirements)
        if len(open_items) > 2:
            open_items[1:] = [f"{len(open_items) - 1} more"]
        gaps += [f"{words} ({' and '.join(open_items)})"] * bool(open_items)
    unissued = dict.fromkeys(item.attempt for item in evidence.not_assessed)
    gaps += [f"{attempt} was not issued, because a window had failed" for attempt in unissued]
    errors = [f"{error.code}: {error.message}" for error in evidence.errors]
    return CaseOutcome(evidence.case_id, evidence.verdict, findings, gaps, errors)
