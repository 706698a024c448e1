"""A gate file as pytest tests: one for each case, and one for the run as a whole.

A gate file names an evaluating command and, if there is one, its baseline. The command runs once,
at collection, because only its run can say which cases there are.
"""

import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from pydantic import Field

from ace.app import api
from ace.app.compare.baselines import load_outcome
from ace.app.files.reader import read_text
from ace.app.files.scratch import scratch_folder
from ace.app.runs.stories import stories
from ace.replay.baseline import WHOLE_RUN, Standing, standing
from ace.replay.change import CaseChange
from ace.replay.evaluator import Judged
from ace.replay.story_text import story_text
from ace.schemas import ijson
from ace.schemas.errors import AceError
from ace.schemas.model import Model, Text, validated
from ace.schemas.outcome import CaseOutcome, Outcome
from ace.schemas.text import printable


class Gate(Model):
    """A `*.ace.toml` file. Its paths are relative to its own folder."""

    command: list[str] = Field(min_length=1, description="What follows `ace`")
    baseline: Text | None = Field(default=None, description="A report.json, a bundle or an archive")


class News(UserWarning):
    """A case does better than its baseline, or another evaluator would say something else."""


class CaseTest(pytest.Item):
    """`problem` fails it, `excuse` marks a failure that the baseline knows, `skip` skips it."""

    def __init__(
        self, *, problem: str = "", excuse: str = "", skip: str = "", news: str = "", **node: Any
    ) -> None:
        super().__init__(**node)
        self.problem, self.excuse, self.news = problem, excuse, news
        if skip:
            self.add_marker(pytest.mark.skip(reason=skip))

    def runtest(self) -> None:
        if self.news:
            self.warn(News(self.news))
        if self.problem:
            pytest.fail(self.problem, pytrace=False)
        if self.excuse:
            pytest.xfail(self.excuse)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _labelled(change: CaseChange) -> str:
    return f"{change.badge}: {change.transition}"


def _news(change: CaseChange) -> str:
    return printable(f"{change.id} ({_labelled(change)})")


class GateFile(pytest.File):
    def collect(self) -> Iterator[CaseTest]:
        try:
            gate = self._read()
            with scratch_folder() as folder, api.open_ledger() as ledger:
                known = gate.baseline and str(self.path.parent / gate.baseline)
                baseline = load_outcome(ledger, known)[0] if known else None
                bundle = Path(folder, "bundle")
                evaluator = self._run(gate, bundle)
                judged = api.replay(ledger, bundle, evaluator=evaluator)
                yield from self._tests(judged, baseline)
        except AceError as error:
            raise self.CollectError(printable(str(error))) from None

    def _read(self) -> Gate:
        try:
            return validated(Gate, tomllib.loads(read_text(self.path)), str(self.path))
        except tomllib.TOMLDecodeError as error:
            raise AceError(f"{self.path}: not TOML ({error})", "correct it there") from None

    def _run(self, gate: Gate, bundle: Path) -> str:
        """Returns the evaluator that the command used."""
        added = ["--json", "--no-record", "--out", str(bundle)]
        words = list(gate.command)
        end = words.index("--") if "--" in words else len(words)  # The rest is another program's.
        done = subprocess.run(
            [sys.executable, "-P", "-m", "ace.app.cli", *words[:end], *added, *words[end:]],
            cwd=self.path.parent,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        self.messages = done.stderr.decode(errors="replace").strip()
        if not bundle.exists():
            raise self.CollectError(f"{self.path}: its command made no run\n{self.messages}")
        return str(ijson.parse(done.stdout, "ace's output")["evaluator"])

    def _tests(self, judged: Judged[Any], baseline: Outcome | None) -> Iterator[CaseTest]:
        outcome = judged.outcome
        stands = standing(outcome, baseline, judged.abouts)
        diff = stands.diff
        changes = diff.cases if diff else []
        # The id of a point that is gone may have passed to another point of the sweep.
        present = {change.id: change for change in changes if change.after}
        told = stories(judged, {case.id for case in outcome.all_cases if not case.accepted})

        def result(case: CaseOutcome) -> dict[str, str]:
            change = present.get(case.id)
            said = judged.account.sentence(case) if case.id in told else ""
            story = said and story_text(case, told[case.id], said)
            why = printable("; ".join([case.label, *case.reasons]))
            news = ""
            if change and change.direction == "regression":
                return {"problem": f"{_labelled(change)}\n\n{story}".strip()}
            if change and change.direction == "improvement":
                news = _news(change)
            if case.verdict is None or (case.accepted and not case.assessed):
                return {"skip": why}
            if case.accepted:
                return {"news": news}
            return (
                {"excuse": f"also in the baseline: {why}", "news": news}
                if diff
                else {"problem": story}
            )

        results = {case.id: result(case) for case in outcome.all_cases}
        absent = [change for change in changes if change.after is None]
        for change in (it for it in absent if it.direction == "regression"):
            results[change.id] = {"problem": f"{_labelled(change)}\n\n{change.absence}"}
        explained = any("problem" in found for found in results.values())
        fixed = (_news(it) for it in absent if it.direction == "improvement")
        notes = [*fixed, *judged.notes, *stands.notes]
        results[WHOLE_RUN] = self._whole(stands, explained) | {"news": "\n".join(notes)}
        for name, found in results.items():
            yield CaseTest.from_parent(self, name=printable(name), **found)

    def _whole(self, stands: Standing, explained: bool) -> dict[str, str]:
        whole = stands.whole_run(explained=explained)
        problems = whole.reasons if whole else []
        if whole and whole.verdict is None:
            return {"skip": printable(problems[0])}
        if stands.diff:
            problems = stands.diff.run_regressions
        if not stands.assessed:
            problems.append("no case was assessed")
        text = "\n".join([*map(printable, problems), self.messages]).strip()
        return {"problem": text if problems else ""}
