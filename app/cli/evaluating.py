"""What every evaluating command shares: its options, and reporting by replay.

A command records a run and hands its digest to `Evaluation.conclude`, whose result it returns.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from ace.app import api, recording
from ace.app.baselines import against_baseline, load_outcome
from ace.app.bundles import check_target, judge_into
from ace.app.cli import options, outcome_output
from ace.app.cli.terminal import print_json
from ace.app.executor import Executor, open_executor
from ace.app.tracks import check_version
from ace.app.writing import write_file
from ace.ledger.ledger import Ledger
from ace.ledger.runs import StoredRun
from ace.replay.evaluator import Judged
from ace.replay.junit import junit
from ace.schemas.outcome import Outcome

Printer = Callable[[Judged[Any]], None]


@dataclass(frozen=True)
class Evaluation:
    ledger: Ledger
    executor: Executor
    out: Path | None
    as_json: bool
    junit: Path | None
    baseline: Outcome | None
    evaluator: str | None
    name: str | None
    throwaway: bool
    replacing: bool

    def with_out(self, default: Path) -> "Evaluation":
        """For a contract whose bundle has a default place."""
        check_target(self.out or default, replacing=self.replacing)
        return replace(self, out=self.out or default)

    def conclude(self, digest: str, printer: Printer | None = None) -> int:
        """Name the run that was just recorded, and report on it from the ledger."""
        recording.bring_forward(self.ledger, digest, self.name)
        return self.report(self.ledger.stored(self.ledger.journal().runs[digest]), printer)

    def report(self, run: StoredRun, printer: Printer | None = None) -> int:
        """Replay a run and write what was asked for. `printer` replaces the text for people."""
        judged = judge_into(self.out, run, self.evaluator, self.executor, replacing=self.replacing)
        outcome = judged.outcome
        diff, code = None, outcome.exit_code
        if self.junit:
            write_file(self.junit, [junit(outcome, judged.digest)])
        if self.baseline:
            diff, code = against_baseline(self.baseline, outcome)
        if self.as_json:
            print_json(outcome_output.as_json(judged, outcome, diff, code, self.out))
        elif printer:
            printer(judged)
            outcome_output.print_baseline(diff, code, stderr=True)
        else:
            source = self.out if self.throwaway else judged.digest[:12] if run.keep_report else None
            outcome_output.print_outcome(judged, outcome, diff, code, source)
        return code


def evaluating(*, replacing: bool = False) -> Callable[[Callable[..., int]], Callable[..., int]]:
    """Passes the command an `evaluation: Evaluation`.

    With `replacing`, `--out` may exist already, and the bundle's files replace those in it.
    """

    def decorate(function: Callable[..., int]) -> Callable[..., int]:
        @wraps(function)
        def prepared(
            *,
            out: Path | None,
            as_json: bool,
            junit: Path | None,
            baseline: str | None,
            evaluator: str | None,
            jobs: int,
            name: str | None,
            no_record: bool,
            scheduler: str | None = None,
            **others: Any,
        ) -> int:
            # All that can be refused is refused before anything is recorded.
            recording.check_name(name)
            if evaluator:
                check_version(evaluator)
            if out:
                check_target(out, replacing=replacing)
            with ExitStack() as stack:
                ledger = stack.enter_context(api.open_ledger(options.ledger_location()))
                known = load_outcome(ledger, baseline, evaluator) if baseline else None
                if no_record:
                    ledger = stack.enter_context(api.throwaway_ledger())
                executor = stack.enter_context(open_executor(jobs, scheduler))
                evaluation = Evaluation(
                    ledger,
                    executor,
                    out,
                    as_json,
                    junit,
                    known,
                    evaluator,
                    name,
                    no_record,
                    replacing,
                )
                return function(evaluation=evaluation, **others)

        return _OPTIONS(prepared)

    return decorate


_OPTIONS: Callable[[Callable[..., int]], Callable[..., int]] = options.stacked(
    click.option("--out", type=options.FILE, metavar="DIR", help="Write the evidence bundle here."),
    options.json_option,
    click.option("--junit", type=options.FILE, help="Write JUnit XML here."),
    click.option(
        "--baseline",
        metavar="SOURCE",
        help="Exit 0 unless something regressed against this report.json or run.",
    ),
    options.evaluator_option,
    options.jobs_option,
    click.option("--name", help="A name by which to find the run again."),
    click.option("--no-record", is_flag=True, help="Use a throwaway ledger."),
    options.ledger_option,
)
