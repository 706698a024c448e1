"""An exploration, judged from the runs that it cites.

Nothing that the search believed is taken on trust. Coverage is counted from the schedules in the
log, and a counterexample is minimal only if the log holds every smaller one, without the failure.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ace.replay.evaluator import Evaluator, Files, Judged
from ace.replay.revocation.exploring import telling
from ace.replay.revocation.exploring.failures import (
    Account,
    failure_name,
    first_faulty_step,
    judged_cases,
)
from ace.replay.revocation.exploring.limits import Limits
from ace.replay.revocation.exploring.space import Space, space_of
from ace.schemas.canonical import JsonObject, json_lines
from ace.schemas.events import Case, Event
from ace.schemas.model import validated
from ace.schemas.outcome import VERDICTS
from ace.schemas.revocation.exploration import COUNTEREXAMPLES, Exploration, PhaseCase
from ace.schemas.story import Mark, Step, Story


@dataclass
class Searched:
    """One phase."""

    scenario: PhaseCase
    runs: list[str]
    account: Account = field(default_factory=Account)
    covered: set[int] = field(default_factory=set)
    errors: list[str] = field(default_factory=list)
    """Outside any schedule, such as a failed hello."""


@dataclass(frozen=True)
class Repeated:
    """One failure's smallest schedule, run once more."""

    case: JsonObject
    run: str
    recurred: bool
    result: JsonObject


class ExplorationEvaluator(Evaluator[Searched | Repeated]):
    is_gate = True
    guarantees = ("No schedule that was tried breaks the runtime",)
    outcome = staticmethod(telling.outcome)
    summary = staticmethod(telling.summary)

    @cached_property
    def manifest(self) -> Exploration:
        return validated(Exploration, self.run.settings, "the exploration's settings")

    @property
    def space(self) -> Space:
        return space_of(self.manifest)

    def member(self, digest: str) -> Judged[Any]:
        return self.members(digest, self.manifest.evaluator)

    def judge(self, case: Case) -> Searched | Repeated:
        if COUNTEREXAMPLES in case.citations:
            return self._repeated(case)
        scenario = validated(PhaseCase, case.scenario, f"the exploration's case {case.id}")
        phase = Searched(scenario, list(case.citations.values()))
        for digest in phase.runs:
            member = self.member(digest)
            phase.errors += member.outcome.run_errors
            for tried, evidence in judged_cases(member):
                phase.account.note(tried, evidence)
                if scenario.phase == "covering" and evidence.verdict in ("PASS", "VIOLATION"):
                    faulty = first_faulty_step(evidence)
                    sound = len(tried.scenario["steps"]) if faulty is None else faulty + 1
                    phase.covered.update(self.space.pairs_along(tried.scenario, sound))
        return phase

    def _repeated(self, case: Case) -> Repeated:
        member = self.member(case.citations[COUNTEREXAMPLES])
        [(again, evidence)] = [pair for pair in judged_cases(member) if pair[0].id == case.id]
        [seen] = [each for each in member.outcome.cases if each.id == case.id]
        recurred = evidence.verdict != "PASS" and failure_name(again, evidence) == case.id
        result = {
            "verdict": evidence.verdict,
            "findings": [
                {"code": each.code, "where": each.where, "text": each.text}
                for each in seen.findings
            ],
            "errors": list(seen.errors),
            "gaps": list(seen.gaps),
        }
        return Repeated(again.scenario, member.digest, recurred, result)

    def report(self, results: Sequence[Searched | Repeated], asides: Sequence[Event]) -> JsonObject:
        phases = [result for result in results if isinstance(result, Searched)]
        named = {each.case["id"]: each for each in results if isinstance(each, Repeated)}
        whole = Account()
        for phase in phases:
            whole.add(phase.account)
        limits = Limits(self.manifest.profile)
        failures = []
        for name, failure in whole.smallest_first():
            again = named[name]
            failures.append(
                again.result
                | {
                    "id": name,
                    "case": again.case,
                    "run": again.run,
                    "is_violation": failure.step is not None,
                    "recurred": again.recurred,
                    "minimal": not whole.untried(name, limits),
                    "first_seen_in_schedule": failure.first,
                    "times_seen": failure.times,
                }
            )
        return {
            "version": self.version,
            "observation_source": self.run.source,
            "sut": self.run.sut and str(self.run.sut),
            "settings": self.run.settings,
            "coverage": {
                "layouts": sum(map(bool, self.space.graphs.values())),
                "states": self.space.states,
                "pairs": self.space.pairs,
                "pairs_covered": len(set[int]().union(*(phase.covered for phase in phases))),
            },
            "phases": [_phase_report(phase) for phase in phases],
            "failures": failures,
            "limitations": telling.LIMITATIONS,
        }

    def story(self, case: Case) -> Story:
        if digest := case.citations.get(COUNTEREXAMPLES):
            member = self.member(digest)
            return next(
                member.evaluator.story(each) for each in member.cases() if each.id == case.id
            )
        steps = []
        for index, digest in enumerate(case.citations.values()):
            results = self.member(digest).results
            passed = sum(evidence.verdict == "PASS" for evidence in results)
            violated = any(evidence.confirmed_violation for evidence in results)
            seen = f"{passed} of {len(results)} pass"
            mark = Mark("effect", "", None, seen, "violation" if violated else "ok")
            steps.append(Step(index, f"run {digest[:12]}", marks=[mark]))
        return Story([telling.PHASES.get(case.id, ""), "Each batch is a run of its own."], steps)

    def bundle(self, judged: Judged[Searched | Repeated], files: Files) -> None:
        files.append("counterexamples.jsonl", counterexamples(judged.report))


def counterexamples(report: JsonObject) -> bytes:
    """As a corpus."""
    return json_lines(failure["case"] for failure in report["failures"])


def _phase_report(phase: Searched) -> JsonObject:
    account = phase.account
    return {
        "phase": phase.scenario.phase,
        "stopped": phase.scenario.stopped,
        "runs": phase.runs,
        "schedules": account.verdicts.total(),
        "not_run": account.not_run,
        "errors": phase.errors,
        "counts": {verdict: account.verdicts[verdict] for verdict in VERDICTS},
    }
