"""When a planted fault counts as found."""

from collections.abc import Iterable, Sequence

from ace.schemas.revocation.evidence import Evidence
from ace.schemas.revocation.self_tests import Witness


def at_steps(findings: Iterable[tuple[int, str]]) -> list[str]:
    return [f"{reason}@{step}" for step, reason in findings]


def all_findings(evidence: Evidence) -> list[str]:
    return at_steps([*evidence.decision_findings, *evidence.effect_findings])


def is_valid(run: Sequence[Evidence]) -> bool:
    """An error or a gap anywhere means that the findings cannot be put down to the fault."""
    return bool(run) and not any(case.errors or case.incomplete for case in run)


def witnessed(witness: Witness, run: Sequence[Evidence]) -> Evidence | None:
    """The case that shows what the witness asks for."""

    def shows(wanted: Sequence[str], findings: Iterable[tuple[int, str]]) -> bool:
        found = at_steps(findings)
        if wanted == "clean":
            return not found
        if witness.case_id is None:
            # The first finding is the fault itself. The others depend on the schedule.
            return _reason(wanted[0]) in map(_reason, found)
        return set(wanted) <= set(found)

    fitting = (
        case
        for case in run
        if witness.case_id in (None, case.case_id)
        and case.verdict == "VIOLATION"
        and shows(witness.decision_findings, case.decision_findings)
        and shows(witness.effect_findings, case.effect_findings)
    )
    return next(fitting, None)


def is_killed(witness: Witness, run: Sequence[Evidence]) -> bool:
    return is_valid(run) and witnessed(witness, run) is not None


def _reason(finding: str) -> str:
    return finding.partition("@")[0]
