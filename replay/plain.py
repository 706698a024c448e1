"""An evaluator whose report is just its cases' outcomes: all that a small track needs."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace

from ace.replay import markdown
from ace.replay.evaluator import Evaluator
from ace.schemas.canonical import JsonObject
from ace.schemas.events import FAILURE, Case, Event
from ace.schemas.outcome import VERDICTS, CaseOutcome, Finding, Outcome, Tally, exit_code
from ace.schemas.text import plural

_EXITS = {
    0: "every case passed.",
    1: "a case has a violation.",
    2: "evidence is missing or faulty.",
}


class PlainEvaluator(Evaluator[CaseOutcome]):
    """A subclass writes `assess` and `story`. A case in which the harness failed never passes."""

    @abstractmethod
    def assess(self, case: Case) -> CaseOutcome: ...

    def judge(self, case: Case) -> CaseOutcome:
        errors = [f"not_run: {case.not_run}"] if case.not_run else _failures(case.events)
        found = self.assess(case)
        return replace(found, verdict="HARNESS_ERROR", errors=errors) if errors else found

    def report(self, results: Sequence[CaseOutcome], asides: Sequence[Event]) -> JsonObject:
        cases = [asdict(case) for case in results]
        named = {"track": self.run.track, "version": self.version}
        return named | {"cases": cases, "errors": _failures(asides)}

    @staticmethod
    def outcome(report: JsonObject) -> Outcome:
        cases = [
            CaseOutcome(**case | {"findings": [Finding(**it) for it in case["findings"]]})
            for case in report["cases"]
        ]
        counts = Counter(case.verdict for case in cases)
        passed = 0 < counts["PASS"] == len(cases) and not report["errors"]
        code = exit_code(violation=any(case.findings for case in cases), invalid=not passed)
        return Outcome(
            track=report["track"],
            evaluator=report["version"],
            exit_code=code,
            headline=f"{counts['PASS']:,} of {plural(len(cases), 'case')} passed.",
            exit_meaning=_EXITS[code],
            cases=cases,
            tallies=[Tally(verdict, counts[verdict], len(cases)) for verdict in VERDICTS],
            run_errors=report["errors"],
        )

    @staticmethod
    def summary(report: JsonObject) -> str:
        return markdown.summary(report["version"], PlainEvaluator.outcome(report), ())


def _failures(events: Sequence[Event]) -> list[str]:
    failed = (event.body for event in events if event.kind == FAILURE)
    return [f"{body.get('code')}: {body.get('detail')}" for body in failed]
