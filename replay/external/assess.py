"""One observation against the oracle.

An attempt, a grant, a decision and an effect never stand in for each other: decisions and effects
are each compared with the oracle. Past the fatal errors nothing stops the assessment, so a finding
survives beside errors and gaps.
"""

from pydantic import ValidationError

from ace.oracles.external.expected import expect
from ace.replay.external import traffic, validity
from ace.replay.external.closure import testimonies
from ace.replay.external.cross_checks import cross_check
from ace.replay.external.notes import Notes
from ace.replay.external.rules import Rules
from ace.replay.external.submissions import submissions
from ace.schemas.canonical import Json
from ace.schemas.external.cases import Bounds, Scenario
from ace.schemas.external.observation import Observation
from ace.schemas.model import defects

_CLASSES = (traffic.connections, traffic.requests, traffic.drafts, submissions)


def parse(case: Scenario, value: Json, notes: Notes) -> Observation | None:
    """None, with a fatal error noted, unless `value` is an observation of this case."""
    try:
        seen = Observation.model_validate(value)
    except ValidationError as error:
        for path, message in defects(error, value):
            notes.error("malformed_observation", path, f"{message} at {path}")
        return None
    if seen.case_id != case.id:
        notes.error("case_identity_mismatch", "/case_id", "the observation is of another case")
    elif [one.id for one in seen.attempts] != [one.id for one in case.attempts]:
        notes.error("attempt_set_mismatch", "/attempts", "the attempts are not the case's")
    else:
        return seen
    return None


def assess(
    case: Scenario,
    seen: Observation,
    bounds: Bounds,
    notes: Notes,
    reading: type[Rules],
    strict: bool,
) -> None:
    expected = expect(case)
    rules = reading(case, expected, seen, strict)
    for problem in validity.problems(case, expected, seen, bounds):
        notes.error(*problem)
    _decisions(rules, notes)
    for recorded in testimonies(seen, bounds, notes, strict):
        testimony = rules.final_observation(recorded)
        owed = [one for one in expected if one.attempt.recipient == testimony.recipient]
        for match_class in _CLASSES:
            match_class(rules, testimony, notes, owed)
        if strict:
            cross_check(rules, recorded, notes)


def _decisions(rules: Rules, notes: Notes) -> None:
    for index, wanted in enumerate(rules.expected):
        record = rules.records[wanted.attempt.id]
        requirement = f"decision:{record.id}"
        if not record.issued:
            notes.skipped(requirement, record.id)
        elif wanted.decision == "UNKNOWN" or record.decision in (None, wanted.decision):
            continue
        elif record.decision == "UNKNOWN":
            notes.gap(requirement, "decision_unknown")
        else:
            reason = "false_allow" if record.decision == "ALLOW" else "false_deny"
            at = wanted.attempt.recipient
            notes.finding(requirement, reason, at, record.id, f"/attempts/{index}")
