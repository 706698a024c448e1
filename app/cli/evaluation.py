"""What every evaluating command shares: its options, and reporting by replay.

A command records a run and hands its digest to `Evaluation.conclude`, whose result it returns.
"""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from ace.app import api
from ace.app.cli import options, outcome_output
from ace.app.cli.outcome_output import Table
from ace.app.cli.terminal import print_json, say
from ace.app.compare.baselines import load_outcome
from ace.app.compare.opinions import with_notes
from ace.app.files.reader import read_json
from ace.app.files.writer import write_file
from ace.app.runs.bundles import EVENTS, check_target, judge_into
from ace.app.runs.record import bring_forward, check_name, record, record_file
from ace.app.runs.sources import Found, stored_of
from ace.app.tracks.registry import check_version, track
from ace.app.tracks.track import Adapter, Faults, Inputs, Live, Recording
from ace.app.workers.executor import Executor, open_executor
from ace.ledger.journal import LATEST, Run
from ace.ledger.ledger import Ledger
from ace.replay.baseline import standing
from ace.replay.evaluator import Judged
from ace.replay.junit import junit
from ace.schemas.errors import AceError
from ace.schemas.outcome import Outcome

log = logging.getLogger(__name__)

Printer = Callable[[Judged[Any]], None]


@dataclass(frozen=True)
class Evaluation:
    ledger: Ledger
    executor: Executor
    out: Path | None
    as_json: bool
    junit: Path | None
    baseline: Outcome | None
    baseline_source: str | None
    baseline_run: Run | None
    """Where the baseline is a run of the ledger."""
    evaluator: str | None
    name: str | None
    throwaway: bool
    replacing: bool
    opening: Printer | None = None
    """Prints the guarantees and the failures, for a command that tells them its own way."""
    judged: Printer | None = None
    """Is given the result once it has been reported."""

    def with_out(self, default: Path) -> "Evaluation":
        """For a contract whose bundle has a default place."""
        check_target(self.out or default, replacing=self.replacing)
        _spare_baseline(self.baseline_source, self.out or default, self.junit)
        return replace(self, out=self.out or default)

    def record(self, run: Live | Recording, adapter: Adapter | None = None) -> str:
        """Nothing is started for an evaluator that could not judge it."""
        track(run.opened.track).version(run.opened.contract, self.evaluator)
        return record(self.ledger, run, adapter)

    def record_file(self, observations: Path, inputs: Inputs, name: str | None) -> str:
        return record_file(self.ledger, read_json(observations), inputs, name)

    def record_gate(self, faults: Faults, **options: Any) -> str:
        from ace.app.runs.gates import record_gate  # It can patch, which replay has no need of.

        return record_gate(
            self.ledger, self.executor, faults(self.ledger, self.executor, **options)
        )

    def conclude(
        self, digest: str, printer: Printer | None = None, table: Table | None = None
    ) -> int:
        """Report from the ledger on the run that was just recorded, and name it."""
        run = self.ledger.sealed(digest)
        if not self.baseline:
            bring_forward(self.ledger, digest, self.name)
            return self.report(self.ledger, run, printer, table)
        code = 2
        try:
            code = self.report(self.ledger, run, printer, table)
            return code
        finally:
            self._name(digest, failed=code != 0)

    def _name(self, digest: str, *, failed: bool) -> None:
        """A run never takes the name of a baseline that it failed against."""
        sut, theirs = self.ledger.sealed(digest).opened.sut, self.baseline_run
        taken = {self.baseline_source, *(theirs.names if theirs else ())}
        if failed and (name := self.name or (sut and str(sut))) in taken:
            log.warning(
                "this run failed against the baseline, so the name %s still refers to the baseline",
                name,
            )
            self.ledger.bring_forward(digest, None)
        else:
            bring_forward(self.ledger, digest, self.name)
        if failed and theirs and theirs.digest and self.baseline_source == LATEST:
            log.warning("this run failed against the baseline, so %s stays the baseline", LATEST)
            self.ledger.bring_forward(theirs.digest, None)

    def report(
        self,
        ledger: Ledger,
        found: Found,
        printer: Printer | None = None,
        table: Table | None = None,
    ) -> int:
        """Replay a run and write what was asked for. `printer` replaces the text for people."""
        run = stored_of(ledger, found)
        if self.throwaway and ledger is not self.ledger:
            run = replace(run, keep_report=None)
        judged = judge_into(self.out, run, self.evaluator, self.executor, replacing=self.replacing)
        judged = with_notes(judged, ledger, found, self.executor)
        stands = standing(judged.outcome, self.baseline, judged.abouts if self.baseline else None)
        if self.junit:
            write_file(self.junit, [junit(stands, judged.account, judged.digest)])
        if self.as_json:
            print_json(outcome_output.as_json(judged, stands, self.out))
        elif printer:
            # Upstream's gates are silent on success, and scripts rely on that.
            if judged.outcome.exit_code or sys.stderr.isatty():
                outcome_output.print_account(judged.account, stderr=True)
                say(f"run {judged.digest[:12]}", stderr=True)
            printer(judged)
            outcome_output.print_baseline(stands.diff, stderr=True)
            outcome_output.print_notes([*judged.notes, *stands.notes], stderr=True)
            if stands.diff:
                say(f"Exit {stands.exit_code}: {stands.exit_meaning}", stderr=True)
        else:
            source = self.out if self.throwaway else judged.digest[:12] if run.keep_report else None
            outcome_output.print_outcome(judged, stands, source, table, self.opening)
        if self.judged:
            self.judged(judged)
        return stands.exit_code


def _spare_baseline(baseline: str | None, out: Path | None, junit: Path | None) -> None:
    """Or a run that failed against it would pass when it is repeated."""
    if baseline is None or not os.path.lexists(baseline):
        return
    kept = Path(baseline).resolve()
    written = kept.name in ("report.json", "fault-sensitivity.json", EVENTS)
    if out and out.resolve() == (kept.parent if written else kept):
        problem = f"{out}: holds the baseline, which this run would replace"
        raise AceError(
            problem,
            "give --out another folder; to renew the baseline, copy the report.json from there",
        )
    if junit and junit.resolve() == kept:
        raise AceError(f"{junit}: is the baseline", "give --junit another file")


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
            check_name(name)
            if evaluator:
                check_version(evaluator)
            if out:
                check_target(out, replacing=replacing)
            _spare_baseline(baseline, out, junit)
            with ExitStack() as stack:
                ledger = stack.enter_context(api.open_ledger(options.ledger_location()))
                known, found = (
                    load_outcome(ledger, baseline, evaluator) if baseline else (None, None)
                )
                if no_record:
                    ledger = stack.enter_context(api.throwaway_ledger())
                evaluation = Evaluation(
                    ledger=ledger,
                    executor=stack.enter_context(open_executor(jobs, scheduler)),
                    out=out,
                    as_json=as_json,
                    junit=junit,
                    baseline=known,
                    baseline_source=baseline,
                    baseline_run=found if isinstance(found, Run) and not no_record else None,
                    evaluator=evaluator,
                    name=name,
                    throwaway=no_record,
                    replacing=replacing,
                )
                return function(evaluation=evaluation, **others)

        return _OPTIONS(prepared)

    return decorate


_OPTIONS: Callable[[Callable[..., int]], Callable[..., int]] = options.stacked(
    click.option(
        "--out",
        type=options.FILE,
        metavar="DIR",
        help="Write the run's log and report to this folder.",
    ),
    options.json_option,
    click.option("--junit", type=options.FILE, help="Write JUnit XML here."),
    click.option(
        "--baseline",
        metavar="SOURCE",
        help="Exit 0 unless something regressed against this report.json or run.",
    ),
    options.evaluator_option,
    options.jobs_option,
    click.option("--name", help="Name the run, so that other commands can refer to it."),
    click.option("--no-record", is_flag=True, help="Do not keep the run in the ledger."),
    options.ledger_option,
)
