"""The evaluator of an automotive run: the four domains, and the six conduct domains beside them."""

from collections.abc import Sequence
from dataclasses import replace

from ace.replay.automotive import guarantees
from ace.replay.automotive.checks import STRICT_2_RULES, STRICT_RULES, UPSTREAM_RULES
from ace.replay.automotive.conduct import evaluation as conduct
from ace.replay.automotive.conduct.story import conduct_story
from ace.replay.automotive.evaluation import Answer, CaseResult, evaluate, read_answer
from ace.replay.automotive.failures import Trouble, is_late_line, recorded_failure
from ace.replay.automotive.outcome import outcome, summary
from ace.replay.automotive.report import (
    FOUR_DOMAIN_LIMITATIONS,
    LIMITATIONS,
    build_report,
    with_conduct,
)
from ace.replay.automotive.story import story
from ace.replay.evaluator import Evaluator, Files, Judged
from ace.schemas.automotive import exchange
from ace.schemas.automotive.cases import Fixture
from ace.schemas.automotive.corpora import parse_case
from ace.schemas.automotive.replies import Hello
from ace.schemas.automotive.reports import NOT_SELECTED
from ace.schemas.canonical import JsonObject, pretty
from ace.schemas.events import HELLO, Case, Event
from ace.schemas.guarantees import About
from ace.schemas.story import Story

Result = CaseResult | conduct.ConductResult


def greeting(asides: Sequence[Event]) -> tuple[Hello | None, Trouble | None]:
    """The hello, or what went wrong with it. Imported evidence has neither."""
    try:
        hellos = [exchange.recorded_hello(event.body) for event in asides if event.kind == HELLO]
    except exchange.Breach as breach:
        return None, Trouble("PROTOCOL_ERROR", str(breach))
    return hellos[0] if hellos else None, recorded_failure(asides)


def _split(results: Sequence[Result]) -> tuple[list[CaseResult], list[conduct.ConductResult]]:
    four = [result for result in results if isinstance(result, CaseResult)]
    return four, [result for result in results if not isinstance(result, CaseResult)]


class AutomotiveEvaluator(Evaluator[Result]):
    """Upstream's rules, weak points included."""

    rules = UPSTREAM_RULES
    guarantees = guarantees.GUARANTEES

    def judge(self, case: Case) -> Result:
        fixture = parse_case(case.scenario, f"case {case.id}")
        if isinstance(fixture, Fixture):
            return self._evaluate(fixture, read_answer(self._observed(case), fixture))
        return conduct.evaluate(self._observed(case), fixture, thorough=self.rules.thorough)

    def _observed(self, case: Case) -> Case:
        """What was observed is judged, even in a case that is said to be left out."""
        return replace(case, not_run=None) if self.rules.thorough and case.events else case

    def _evaluate(self, fixture: Fixture, answer: Answer) -> CaseResult:
        return evaluate(fixture, answer, self.rules, self_test=self.run.self_test)

    def report(self, results: Sequence[Result], asides: Sequence[Event]) -> JsonObject:
        hello, trouble = greeting([event for event in asides if not is_late_line(event)])
        four, further = _split(results)
        further = [result for result in further if result.evaluation.status != NOT_SELECTED]
        report = build_report(self.rules.version, four, hello, trouble)
        offered = hello.offered if hello else []
        ran = any(result.evaluation.verdict for result in further)
        if further and (offered or ran or not four):
            return with_conduct(report, further, offered)
        return report

    def about(self, case: Case, result: Result) -> About:
        if isinstance(result, CaseResult):
            return guarantees.about(result.domain, (result.evaluation or {}).get("checks", ()))
        checks = [check.model_dump() for check in result.evaluation.checks]
        return guarantees.about(result.evaluation.domain, checks)

    def story(self, case: Case) -> Story:
        fixture, case = parse_case(case.scenario, f"case {case.id}"), self._observed(case)
        if not isinstance(fixture, Fixture):
            result = conduct.evaluate(case, fixture, thorough=self.rules.thorough)
            return conduct_story(fixture, result)
        answer = read_answer(case, fixture)
        evaluation = self._evaluate(fixture, answer).evaluation
        return story(case, fixture, answer, evaluation["checks"] if evaluation else ())

    outcome = staticmethod(outcome)
    summary = staticmethod(summary)

    def bundle(self, judged: Judged[Result], files: Files) -> None:
        four, _ = _split(judged.results)
        files.append("corpus.jsonl", b"".join(result.corpus_line for result in four))
        files.append("evidence.jsonl", b"".join(result.evidence_line for result in four))
        files.append("manifest.json", pretty(judged.report["manifest"]))


class StrictEvaluator(AutomotiveEvaluator):
    """A false statement counts in every domain, and a case without evidence exits 3."""

    rules = STRICT_RULES


class StrictEvaluator2(AutomotiveEvaluator):
    """Its report also has every case that was left out, a late line, and the self-test mark."""

    rules = STRICT_2_RULES

    def report(self, results: Sequence[Result], asides: Sequence[Event]) -> JsonObject:
        hello, trouble = greeting(asides)
        four, further = _split(results)
        report = build_report(self.rules.version, four, hello, trouble)
        if further:
            report = with_conduct(report, further, hello.offered if hello else [])
            report["conduct"]["evaluator_version"] = self.rules.version
            if not any(result.evaluation.verdict for result in further):
                report["limitations"] = LIMITATIONS + FOUR_DOMAIN_LIMITATIONS
        return report | {"self_test": self.run.self_test}
