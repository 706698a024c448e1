"""The evaluator of one ACS run. Every version is this class, under the rules of its name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ace.replay.acs import guarantees
from ace.replay.acs.outcome import read_outcome
from ace.replay.acs.report import build_report
from ace.replay.acs.rules import RULES
from ace.replay.acs.story import case_story
from ace.replay.acs.summary import render_summary
from ace.replay.acs.verdicts import Result, judge_case
from ace.replay.evaluator import Evaluator, Files, Judged, Members
from ace.schemas.acs.runs import Settings
from ace.schemas.canonical import JsonObject, canonical_line, pretty
from ace.schemas.events import Case, Event, RunOpened
from ace.schemas.guarantees import About
from ace.schemas.model import validated
from ace.schemas.story import Story


class RunEvaluator(Evaluator[Result]):
    guarantees = guarantees.GUARANTEES
    outcome = staticmethod(read_outcome)
    summary = staticmethod(render_summary)

    def __init__(self, version: str, run: RunOpened, members: Members) -> None:
        super().__init__(version, run, members)
        self.rules = RULES[version]
        self.settings = validated(Settings, run.settings, "the run's settings", "upgrade ace")

    def judge(self, case: Case) -> Result:
        return judge_case(case, self.rules)

    def report(self, results: Sequence[Result], asides: Sequence[Event]) -> JsonObject:
        return build_report(self.version, self.run, self.settings, results, asides)

    def story(self, case: Case) -> Story:
        result = self.judge(case)
        return replace(case_story(case, result), kept=guarantees.kept(result))

    def about(self, case: Case, result: Result) -> About:
        return guarantees.about(result)

    def excerpt(self, case: Case) -> bytes:
        return canonical_line(case.scenario)

    def bundle(self, judged: Judged[Result], files: Files) -> None:
        write_corpus(judged.report, judged.excerpts(), files)


def write_corpus(report: JsonObject, lines: Iterable[bytes], files: Files) -> None:
    files.append("corpus-manifest.json", pretty(report["manifest"]))
    for line in lines:
        files.append("corpus.jsonl", line)
