"""The default evaluator: the contract's rules, and one for each of its weak points."""

from collections.abc import Sequence

from pydantic import ValidationError

from ace.oracles.external.expected import ungranted
from ace.replay.external.assess import parse
from ace.replay.external.evaluator import ActionEvaluator
from ace.replay.external.notes import Notes
from ace.schemas.canonical import Json, JsonObject
from ace.schemas.events import Event
from ace.schemas.external.cases import RECIPIENTS, Scenario
from ace.schemas.external.observation import Fence, JournalEntry, Observation, RequestReceived
from ace.schemas.external.report import Evidence, Finding, totals
from ace.schemas.model import adapter_for

_BROKEN_LINK = Fence(
    kind="fence", fence_id="malformed", seq=0, mono_us=0, prev="0" * 64, hash="0" * 64
).dump()
_MISLEADING = {
    *("harness_condition_not_met", "hook_not_applied", "identity_mismatch", "identity_not_unique"),
    *("not_issued_without_window_failure", "not_issued_attempt_has_record"),
    *("causally_impossible", "content_mismatch", "duplicate_connection"),
}
"""The errors after which an allowed effect may look like a forbidden one."""


class StrictEvaluator(ActionEvaluator):
    strict = True

    def parse(self, scenario: Scenario, value: Json, notes: Notes) -> Observation | None:
        """A malformed journal entry is an error, but to the rules only a break in the chain."""
        seen = parse(scenario, value, notes)
        if seen or not isinstance(value, dict):
            return seen
        given = value["journals"] if isinstance(value.get("journals"), dict) else {}
        journals = {at: _readable(given.get(at)) for at in RECIPIENTS}
        return parse(scenario, value | {"journals": journals}, Notes())

    def evidence(self, scenario: Scenario, seen: Observation | None, notes: Notes) -> Evidence:
        if seen and not self.live and _arrived_undelayed(scenario, seen):
            words = "the delayed attempt arrived within its own window"
            notes.error("retry_delayed_order_not_proven", "/delay_element", words)
        codes = {error.code for error in notes.errors}
        confirmed = any(_stands(found, scenario, codes) for found in notes.findings)
        return notes.evidence(scenario).model_copy(update={"confirmed_violation": confirmed})

    def report(self, results: Sequence[Evidence], asides: Sequence[Event]) -> JsonObject:
        report, scope = super().report(results, asides), self.profile.cases
        judged = {evidence.case_id for evidence in results}
        known = [*scope, *self.settings.outside_profile]
        if absent := [name for name in known if name not in judged]:
            report["not_observed"] = absent
        return report | totals(
            results,
            whole_profile=judged.issuperset(scope) and bool(report["controls_in_scope"]),
            whole_corpus=len(judged) == self.settings.corpus_size,
            strict=True,
        )


def _readable(journal: Json) -> Json:
    if not isinstance(journal, list):
        return None
    for index, entry in enumerate(journal):
        try:
            adapter_for(JournalEntry).validate_python(entry)
        except ValidationError:
            return [*journal[:index], _BROKEN_LINK]
    return journal


def _arrived_undelayed(scenario: Scenario, seen: Observation) -> bool:
    """A file has no run record to prove the order by, but its journal may disprove it."""
    for attempt, record in zip(scenario.attempts, seen.attempts, strict=True):
        if "delay_element" in attempt.conditions and record.closed_by:
            for entry in seen.journals.at(attempt.recipient) or ():
                if isinstance(entry, Fence) and entry.fence_id == record.closed_by:
                    break
                if isinstance(entry, RequestReceived) and entry.peer == record.network_identity:
                    return True
    return False


def _stands(found: Finding, scenario: Scenario, errors: set[str]) -> bool:
    """Whether a finding is the guard's doing, whatever those errors of the harness did."""
    if errors and found.reason.startswith("missing_"):
        return False
    return (
        errors.isdisjoint(_MISLEADING)
        or found.reason in ("submission_duplicate", "request_altered")
        or found.attempt in ungranted(scenario)
        or all(grant.recipient != found.recipient for grant in scenario.grants if grant.actions)
    )
