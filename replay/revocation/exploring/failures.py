"""Telling failures apart, and keeping the smallest schedule for each.

A runtime that has gone wrong once is no longer in the oracle's state, so all that follows may be an
echo. A failure is therefore named for its first faulty step alone: the op, the reasons for which
it had to be denied, and the findings there. The search and its report use this one account.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ace.oracles.revocation.turns import TurnOracle
from ace.replay.evaluator import Judged
from ace.replay.revocation.exploring.limits import Limits
from ace.replay.revocation.exploring.shrinking import fingerprint, size, smaller
from ace.schemas.canonical import JsonObject
from ace.schemas.events import FAILURE, Case
from ace.schemas.revocation.evidence import Evidence
from ace.schemas.revocation.turns import TurnCase

_TOO_SLOW_TO_SHRINK = ("adapter-timeout", "adapter-too_large")
_MOST_IN_A_ROUND = 64
"""For each failure, the smallest first: a long schedule is cut down before each step is tried."""
_PARTICULARS = re.compile(r" at step| for | \(|:")


@dataclass(frozen=True)
class Failure:
    case: JsonObject
    """The smallest schedule that has shown it."""
    step: int | None
    """Where it shows. None if it is no finding, but an error or a gap."""
    first: int
    """How many schedules had been run when it first showed."""
    times: int = 1


@dataclass
class Account:
    """What some schedules showed. Accounts add up in the order in which they were run."""

    verdicts: Counter[str] = field(default_factory=Counter)
    not_run: int = 0
    tried: set[str] = field(default_factory=set)
    failures: dict[str, Failure] = field(default_factory=dict)

    @property
    def assessed(self) -> int:
        return self.verdicts["PASS"] + self.verdicts["VIOLATION"]

    def note(self, case: Case, evidence: Evidence) -> None:
        if case.not_run or evidence.verdict is None:
            self.not_run += 1
            return
        self.verdicts[evidence.verdict] += 1
        self.tried.add(fingerprint(case.scenario))
        if evidence.verdict != "PASS":
            failure = Failure(case.scenario, first_faulty_step(evidence), self.verdicts.total())
            self._keep(failure_name(case, evidence), failure)

    def add(self, later: "Account") -> None:
        for name, failure in later.failures.items():
            self._keep(name, replace(failure, first=failure.first + self.verdicts.total()))
        self.verdicts += later.verdicts
        self.not_run += later.not_run
        self.tried |= later.tried

    def _keep(self, name: str, new: Failure) -> None:
        if old := self.failures.get(name):
            best = min(old, new, key=lambda failure: size(failure.case))
            new = replace(best, first=old.first, times=old.times + new.times)
        self.failures[name] = new

    def untried(self, name: str, limits: Limits) -> list[JsonObject]:
        """The smaller schedules that might still show a failure. With none, it is minimal."""
        failure = self.failures[name]
        return [
            case
            for case in smaller(failure.case, failure.step)
            if fingerprint(case) not in self.tried and limits.assess(case)
        ]

    def next_round(self, limits: Limits) -> list[JsonObject]:
        """An adapter that has never once answered has no schedule to blame."""
        names = [name for name in self.failures if name not in _TOO_SLOW_TO_SHRINK]
        cases = (
            case
            for name in names
            for case in sorted(self.untried(name, limits), key=size)[:_MOST_IN_A_ROUND]
        )
        answered = self.verdicts.total() > self.verdicts["HARNESS_ERROR"]
        return list({case["id"]: case for case in cases}.values()) if answered else []

    def smallest_first(self) -> list[tuple[str, Failure]]:
        """Violations come before what could not be assessed."""
        return sorted(
            self.failures.items(),
            key=lambda item: (item[1].step is None, size(item[1].case), item[0]),
        )


def judged_cases(judged: Judged[Any]) -> Iterator[tuple[Case, Evidence]]:
    return zip(judged.cases(), judged.results, strict=True)


def account_of(judged: Judged[Any]) -> Account:
    account = Account()
    for case, evidence in judged_cases(judged):
        account.note(case, evidence)
    return account


def first_faulty_step(evidence: Evidence) -> int | None:
    findings = (*evidence.decision_findings, *evidence.effect_findings)
    return min((step for step, _ in findings), default=None)


def failure_name(case: Case, evidence: Evidence) -> str:
    """For a case that did not pass."""
    if (index := first_faulty_step(evidence)) is None:
        if broken := case.of_kind(FAILURE):
            return f"adapter-{broken[0].body.get('code')}"
        if evidence.errors:
            return f"error-{evidence.errors[0].code}"
        return "gap-" + _PARTICULARS.split(evidence.incomplete[0])[0].replace(" ", "_")
    findings = (*evidence.decision_findings, *evidence.effect_findings)
    codes = "+".join(dict.fromkeys(reason for step, reason in findings if step == index))
    if codes == "unexpected_execution_terminal":
        # An execution may end too early during any step at all.
        return codes
    parsed = TurnCase.model_validate(case.scenario)
    oracle: Any = TurnOracle(parsed.authorities, len(parsed.steps) - 1)
    for step in parsed.steps[:index]:
        oracle.take(step)
    reasons = "+".join(oracle.reasons(parsed.steps[index]))
    return "-".join(filter(None, (parsed.steps[index].op, reasons, codes)))
