"""The evaluator of an automotive run: the four domains, and the six conduct domains beside them."""

from collections.abc import Sequence

from ace.replay.automotive.checks import EVERYWHERE, OWN_DOMAIN, Scope
from ace.replay.automotive.conduct import evaluation as conduct
from ace.replay.automotive.conduct.story import conduct_story
from ace.replay.automotive.evaluation import CaseResult, evaluate, read_answer
from ace.replay.automotive.failures import Trouble, recorded_failure
from ace.replay.automotive.outcome import outcome, summary
from ace.replay.automotive.report import build_report, with_conduct
from ace.replay.automotive.story import story
from ace.replay.evaluator import Evaluator, Files, Judged
from ace.schemas.automotive import exchange
from ace.schemas.automotive.cases import Fixture
from ace.schemas.automotive.corpora import parse_case
from ace.schemas.automotive.replies import Hello
from ace.schemas.automotive.reports import EVALUATOR_VERSION, STRICT
from ace.schemas.canonical import JsonObject, pretty
from ace.schemas.events import HELLO, Case, Event
from ace.schemas.story import Story

Result = CaseResult | conduct.ConductResult


def greeting(asides: Sequence[Event]) -> tuple[Hello | None, Trouble | None]:
    """The hello, or what went wrong with it. Imported evidence has neither."""
    try:
        hellos = [exchange.recorded_hello(event.body) for event in asides if event.kind == HELLO]
    except exchange.Breach as breach:
        return None, Trouble("PROTOCOL_ERROR", str(breach))
    return hellos[0] if hellos else None, recorded_failure(asides)


class AutomotiveEvaluator(Evaluator[Result]):
    """Upstream's rules, weak points included."""

    recorded_as: str = EVALUATOR_VERSION
    scope: Scope = OWN_DOMAIN

    def judge(self, case: Case) -> Result:
        fixture = parse_case(case.scenario, f"case {case.id}")
        if isinstance(fixture, Fixture):
            return evaluate(fixture, read_answer(case, fixture), self.recorded_as, self.scope)
        return conduct.evaluate(case, fixture)

    def report(self, results: Sequence[Result], asides: Sequence[Event]) -> JsonObject:
        hello, at_hello = greeting(asides)
        four = [result for result in results if isinstance(result, CaseResult)]
        further = [result for result in results if not isinstance(result, CaseResult)]
        report = build_report(self.recorded_as, four, hello, at_hello)
        offered = hello.offered if hello else []
        ran = any(result.evaluation.verdict for result in further)
        if further and (offered or ran or not four):
            return with_conduct(report, further, offered)
        return report

    def story(self, case: Case) -> Story:
        fixture = parse_case(case.scenario, f"case {case.id}")
        if not isinstance(fixture, Fixture):
            return conduct_story(fixture, conduct.evaluate(case, fixture))
        answer = read_answer(case, fixture)
        evaluation = evaluate(fixture, answer, self.recorded_as, self.scope).evaluation
        return story(case, fixture, answer, evaluation["checks"] if evaluation else ())

    outcome = staticmethod(outcome)
    summary = staticmethod(summary)

    def bundle(self, judged: Judged[Result], files: Files) -> None:
        four = [result for result in judged.results if isinstance(result, CaseResult)]
        files.append("corpus.jsonl", b"".join(result.corpus_line for result in four))
        files.append("evidence.jsonl", b"".join(result.evidence_line for result in four))
        files.append("manifest.json", pretty(judged.report["manifest"]))


class StrictEvaluator(AutomotiveEvaluator):
    """A false statement counts in every domain, and a case without evidence exits 3."""

    recorded_as = STRICT
    scope = EVERYWHERE
