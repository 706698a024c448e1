"""What the verbs of the self-test, the self-check and the exploration share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ace.app.cli.evaluating import Evaluation, Printer
from ace.app.cli.outcome_output import print_outcome
from ace.app.cli.terminal import Cell, print_table, say
from ace.app.tracks import track
from ace.replay.baseline import Standing
from ace.replay.evaluator import Judged
from ace.schemas.canonical import JsonObject

Table = Callable[[JsonObject], tuple[Sequence[str], Sequence[Sequence[Cell]]]]


def member_evaluator(evaluation: Evaluation, gate: str, contract: str) -> tuple[Evaluation, str]:
    """`--evaluator` names the one that judges the gate's member runs, which are of `contract`."""
    named = None if evaluation.evaluator == gate else evaluation.evaluator
    return replace(evaluation, evaluator=None), track("revocation").version(contract, named).name


def with_table(evaluation: Evaluation, table: Table) -> Printer | None:
    """The usual text, below a table made from the report. A baseline has a table of its own."""

    def show(judged: Judged[Any]) -> None:
        header, rows = table(judged.report)
        if rows:
            print_table(header, rows)
            say("")
        source = evaluation.out if evaluation.throwaway else judged.digest[:12]
        print_outcome(replace(judged, notes=()), Standing(judged.outcome), source)

    return None if evaluation.baseline else show
