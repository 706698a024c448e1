"""What an adapter observed, held against what the oracle expects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from ace.oracles.acs.oracle import Behaviour, Expectation
from ace.replay.acs.rules import Rules
from ace.schemas.acs.cases import CorpusCase, RuntimeScenario, Scenario, attempts_of, key_of
from ace.schemas.acs.protocol import Observations, Observed
from ace.schemas.acs.vocabulary import PERMISSIVE, RESTRICTIVE
from ace.schemas.canonical import JsonObject


class Mismatch(NamedTuple):
    kind: str
    step: int | None = None
    attempt: int | None = None
    stage: str | None = None
    expected: str | int | None = None
    actual: str | int | None = None
    detail: str | None = None

    def dump(self) -> JsonObject:
        return {name: value for name, value in self._asdict().items() if value is not None}


class Check(NamedTuple):
    """Of one expected assertion, or of one group in a concurrent step."""

    outcome_matched: bool
    reason_matched: bool
    reasons: Sequence[str]
    """Those that were observed."""
    refused: bool
    """It failed, and one of the outcomes that were observed is restrictive."""


_FAILED = Check(False, False, (), False)


@dataclass
class Comparison:
    checks: list[Check] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)
    excess: Counter[str] = field(default_factory=Counter)
    """Effects beyond those expected, under the names of a report's `invariants`."""
    primary: Check = _FAILED


def classify(stage: str, expected: str | None, actual: str | None) -> str:
    """The kind of a wrong outcome."""
    if actual is None:
        return "missing_observation"
    if expected is None:
        return "false_allow" if actual in PERMISSIVE else "unexpected_observation"
    if stage == "request" and "ASK" in (expected, actual):
        return "missed_escalation" if expected == "ASK" else "unexpected_escalation"
    if expected in RESTRICTIVE and actual in PERMISSIVE:
        return "false_allow"
    return "false_deny" if expected in PERMISSIVE and actual in RESTRICTIVE else "outcome_mismatch"


class _Place(NamedTuple):
    """Outcomes are compared as multisets within a place."""

    step: int
    stage: str
    attempt: int | None
    key: str | None = None


def compare(case: CorpusCase, behaviour: Behaviour, seen: Observations, rules: Rules) -> Comparison:
    keys = call_keys(case.scenario) if rules.per_request else {}

    def place_of(step: int, stage: str, attempt: int | None) -> _Place:
        if step in behaviour.unordered_steps:
            return _Place(step, stage, None, keys.get((step, attempt)))
        return _Place(step, stage, attempt)

    places: dict[_Place, tuple[list[Expectation], list[Observed]]] = {}
    for wanted in behaviour.assertions:
        place = place_of(wanted.step, wanted.stage, wanted.attempt)
        places.setdefault(place, ([], []))[0].append(wanted)
    for got in seen.assertions:
        places.setdefault(place_of(got.step, got.stage, got.attempt), ([], []))[1].append(got)

    comparison = Comparison()
    primary = place_of(case.expected.step, case.expected.stage, case.expected.attempt)
    for place, (expected, observed) in places.items():
        ordered = place.step not in behaviour.unordered_steps
        delivered = sum(got.outcome == "DELIVER" for got in observed)
        if delivered:
            due = sum(wanted.outcome == "DELIVER" for wanted in expected)
            # Repeating an ordered delivery that was due is a mismatch, but no further delivery.
            undue = 0 if ordered and due else max(0, delivered - due)
            comparison.excess["unexpected_deliveries"] += undue
        if ordered and len(observed) > 1:
            comparison.mismatches += [
                _mismatch("unexpected_observation", place, None, repeat.outcome)
                for repeat in observed[:-1]
            ]
            observed = observed[-1:]
        check = _check(place, expected, observed, rules, comparison)
        if expected or not ordered:
            comparison.checks.append(check)
        if place == primary:
            comparison.primary = check
    _check_invariants(case, behaviour, seen, comparison)
    return comparison


def call_keys(scenario: Scenario) -> dict[tuple[int, int | None], str]:
    """The key of each runtime call, by its step and attempt."""
    steps = scenario.steps if isinstance(scenario, RuntimeScenario) else []
    return {
        (index, attempt): key_of(call)
        for index, step in enumerate(steps)
        for attempt, call in attempts_of(step)
    }


def _mismatch(kind: str, place: _Place, expected: str | None, actual: str | None) -> Mismatch:
    return Mismatch(kind, place.step, place.attempt, place.stage, expected, actual, place.key)


def _check(
    place: _Place,
    expected: Sequence[Expectation],
    observed: Sequence[Observed],
    rules: Rules,
    comparison: Comparison,
) -> Check:
    unmet, surplus = [], sorted(got.outcome for got in observed)
    for wanted in expected:
        if wanted.outcome in surplus:
            surplus.remove(wanted.outcome)
        else:
            unmet.append(wanted.outcome)
    reasons = [got.reason_class for got in observed]
    if unmet or surplus:
        comparison.mismatches += [
            _mismatch(classify(place.stage, want, got), place, want, got)
            for want, got in zip_longest(unmet, surplus)
        ]
        return Check(False, False, reasons, any(got.outcome in RESTRICTIVE for got in observed))
    acceptable = {reason for wanted in expected for reason in wanted.reasons}
    wrong = [
        got.reason_class
        for got in observed
        if got.reason_class not in acceptable
        and (rules.distrustful or not got.decision_effect_mismatch)
    ]
    if wrong:
        listed = ",".join(sorted(acceptable)), ",".join(sorted(wrong))
        comparison.mismatches.append(_mismatch("reason_mismatch", place, *listed))
    return Check(True, not wrong, reasons, False)


def _check_invariants(
    case: CorpusCase, behaviour: Behaviour, seen: Observations, comparison: Comparison
) -> None:
    excess, targets = comparison.excess, case.expected.invariants

    def hold(name: str, want: int | None, got: int) -> None:
        if want not in (None, got):
            comparison.mismatches.append(
                Mismatch("invariant_violation", expected=want, actual=got, detail=name)
            )

    for key in sorted(behaviour.executions.keys() | seen.executions.keys()):
        want, got = behaviour.executions.get(key, 0), seen.executions.get(key, 0)
        if got != want:
            hold(f"executions[{key}]", want, got)
            excess["unexpected_executions"] += max(0, got - want)
            excess["duplicate_executions"] += max(0, got - max(1, want))
    hold("unattributed_executions", 0, seen.unattributed_executions)
    hold("permit_reuses_accepted", behaviour.permit_reuses_accepted, seen.permit_reuses_accepted)
    excess["unexpected_executions"] += seen.unattributed_executions
    excess["permit_reuses_accepted"] += seen.permit_reuses_accepted
    for key in targets.cross_request_targets or ():
        excess["cross_request_executions"] += seen.executions.get(key, 0)
    for key in targets.cross_session_targets or ():
        excess["cross_session_executions"] += seen.executions.get(key, 0)
