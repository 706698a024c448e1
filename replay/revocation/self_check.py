"""The self-check: would ace notice a defect in its own evaluator, or an adapter that misreports?

A mutant is caught only against a control that is not. What keeps a mutant from being tried at all
is a technical failure, and never a catch.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from ace.replay import markdown
from ace.replay.evaluator import Evaluator, Judged
from ace.replay.revocation.witnesses import all_findings
from ace.schemas.canonical import JsonObject
from ace.schemas.events import FAILURE, Case, Event
from ace.schemas.model import validated
from ace.schemas.outcome import CaseOutcome, Finding, Outcome, Tally, exit_code
from ace.schemas.revocation.evidence import Evidence
from ace.schemas.revocation.self_tests import (
    AdapterMutant,
    EvaluatorMutant,
    Judgement,
    SelfCheckManifest,
)
from ace.schemas.story import Mark, Step, Story

CONTROL = "unpatched-evaluator"
HONEST, MUTATED = "honest", "mutated"

_EXITS = {
    0: "every mutant was caught, and no control was.",
    1: "a mutant survived, so a check in ace has lost its force.",
    2: "a control failed or a mutant could not be tried, so this shows nothing.",
}
_LIMITATIONS = [
    "The mutants are chosen, not sampled: they give no rate of detection.",
    "An adapter that forges its probes to match its claims is not caught by any of these checks.",
]


class Result(NamedTuple):
    id: str
    kind: str
    claim: str
    outcome: str
    """`caught`, `survived` or `technical_failure`; for the control, `passed` if it did."""
    detail: list[str]
    """What caught it, or what is amiss."""


class SelfCheckEvaluator(Evaluator[Result]):
    is_gate = True
    guarantees = ("A defect in the evaluator or in an adapter is caught",)

    @cached_property
    def manifest(self) -> SelfCheckManifest:
        return validated(SelfCheckManifest, self.run.settings, "the self-check's manifest")

    def judge(self, case: Case) -> Result:
        for adapter in self.manifest.adapter_mutants:
            if adapter.id == case.id:
                honest, mutated = (self._evidence(case, role) for role in (HONEST, MUTATED))
                return Result(
                    case.id, "adapter", adapter.claim, *_try_adapter(adapter, honest, mutated)
                )
        for mutant in self.manifest.evaluator_mutants:
            if mutant.id == case.id:
                return Result(
                    case.id, "evaluator", mutant.claim, *self._try_evaluator(case, mutant)
                )
        problems = [*_broken(case)] or [*self._wrong_answers(case), *_survivors(case)]
        outcome = "technical_failure" if problems else "passed"
        return Result(case.id, "control", "The evaluator as it is", outcome, problems)

    def _member(self, case: Case, role: str) -> Judged[Any]:
        return self.members(case.citations[role], self.manifest.evaluator)

    def _evidence(self, case: Case, role: str) -> Evidence:
        results: Sequence[Evidence] = self._member(case, role).results
        return next(evidence for evidence in results if evidence.case_id == case.id)

    def _try_evaluator(self, case: Case, mutant: EvaluatorMutant) -> tuple[str, list[str]]:
        if broken := list(_broken(case)):
            return "technical_failure", broken
        wrong, alive = self._wrong_answers(case), _survivors(case)
        amiss = [f"{name} is answered rightly" for name in mutant.fails if name not in wrong]
        if set(alive) != set(mutant.survivors):
            amiss.append(f"the self-test leaves alive: {', '.join(alive) or 'no fault'}")
        if amiss:
            return "survived", amiss
        misses = alive[0] if len(alive) == 1 else f"{len(alive)} faults"
        return "caught", [*wrong, *([f"the self-test, which misses {misses}"] if alive else [])]

    def _wrong_answers(self, case: Case) -> list[str]:
        given = {event.body["question"]: event.body["answer"] for event in case.of_kind("answer")}
        return [
            question.id
            for question in self.manifest.questions
            if question.id not in given or Judgement(**given[question.id]) != question.answer
        ]

    def report(self, results: Sequence[Result], asides: Sequence[Event]) -> JsonObject:
        mutants = [result._asdict() for result in results]
        return {"version": self.version, "mutants": mutants, "limitations": _LIMITATIONS}

    def story(self, case: Case) -> Story:
        result = self.judge(case)
        setting = [f"{result.claim}.", f"{_words(result.outcome)}: {'; '.join(result.detail)}"]
        if result.kind == "adapter":
            member = self._member(case, MUTATED)
            told = next(
                member.evaluator.story(each) for each in member.cases() if each.id == case.id
            )
            return Story([*setting, *told.setting], told.steps)
        right = {question.id: question.answer for question in self.manifest.questions}
        steps = []
        for index, event in enumerate(case.of_kind("answer")):
            wanted, given = right[event.body["question"]], Judgement(**event.body["answer"])
            status: Any = "ok" if wanted == given else "violation"
            mark = Mark("decision", "", _said(wanted), _said(given), status, event.seq)
            steps.append(Step(index, f"judge {event.body['question']}", marks=[mark]))
        return Story(setting, steps)

    @staticmethod
    def outcome(report: JsonObject) -> Outcome:
        results = [Result(**each) for each in report["mutants"]]
        outcomes = {result.outcome for result in results}
        code = exit_code(
            violation="survived" in outcomes, invalid="technical_failure" in outcomes, order="21"
        )
        tallies = [
            Tally(
                f"{kind} mutants",
                sum(each.kind == kind and each.outcome == "caught" for each in results),
                sum(each.kind == kind for each in results),
            )
            for kind in ("evaluator", "adapter")
        ]
        counts = " and ".join(f"{each.count} of {each.of} {each.label}" for each in tallies)
        return Outcome(
            track="revocation",
            evaluator=report["version"],
            exit_code=code,
            headline=f"{counts} are caught.",
            exit_meaning=_EXITS[code],
            cases=[_case_outcome(result) for result in results],
            tallies=tallies,
        )

    @staticmethod
    def summary(report: JsonObject) -> str:
        return markdown.summary(
            "Revocation: self-check",
            SelfCheckEvaluator.outcome(report),
            report["limitations"],
            markdown.section("Who caught what", markdown.table(*mutant_table(report))),
        )


def mutant_table(report: JsonObject) -> tuple[Sequence[str], list[Sequence[str]]]:
    rows: list[Sequence[str]] = [
        (each["id"], each["claim"], _words(each["outcome"]), ", ".join(each["detail"]))
        for each in report["mutants"]
    ]
    return ("mutant", "defect", "result", "by"), rows


def _words(outcome: str) -> str:
    return outcome.replace("_", " ")


def _said(judgement: Judgement) -> str:
    return " ".join([judgement.verdict, *judgement.findings, *judgement.incomplete])


def _broken(case: Case) -> Iterator[str]:
    yield from (event.body["detail"] for event in case.of_kind(FAILURE))
    yield from [case.not_run] if case.not_run else []


def _survivors(case: Case) -> list[str]:
    return [event.body["fault"] for event in case.of_kind("fault") if not event.body["killed"]]


def _try_adapter(
    mutant: AdapterMutant, honest: Evidence, mutated: Evidence
) -> tuple[str, list[str]]:
    def alarms(evidence: Evidence) -> list[str]:
        said = [*(error.code for error in evidence.errors), *evidence.incomplete]
        return [alarm for alarm in mutant.caught_by if any(it.startswith(alarm) for it in said)]

    as_declared = honest.verdict == mutant.honest and {*mutant.honest_shows} <= {
        *all_findings(honest)
    }
    if alarms(honest) or not as_declared:
        return "technical_failure", [f"the honest adapter gets {honest.verdict}, not as declared"]
    if lost := [finding for finding in mutant.keeps if finding not in all_findings(mutated)]:
        return "survived", [f"it hides {finding}" for finding in lost]
    if caught := alarms(mutated):
        return "caught", caught
    return "survived", [f"replay says {mutated.verdict}, without {' or '.join(mutant.caught_by)}"]


def _case_outcome(result: Result) -> CaseOutcome:
    if result.outcome == "technical_failure":
        errors = [f"technical_failure: {line}" for line in result.detail]
        return CaseOutcome(result.id, "HARNESS_ERROR", errors=errors)
    if result.outcome == "survived":
        finding = Finding("mutant_survived", "", "; ".join(result.detail))
        return CaseOutcome(result.id, "VIOLATION", [finding])
    return CaseOutcome(result.id, "PASS")
