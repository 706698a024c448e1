"""What the verbs of the self-test, the self-check, the exploration and the mutants share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from ace.app.cli.evaluation import Evaluation
from ace.app.cli.outcome_output import print_outcome
from ace.app.cli.terminal import Cell, print_table, say
from ace.app.tracks.revocation.track import TRACK
from ace.replay.baseline import Standing
from ace.replay.evaluator import Judged
from ace.schemas.canonical import JsonObject

Table = Callable[[JsonObject], tuple[Sequence[str], Sequence[Sequence[Cell]]]]


def run_gate(evaluation: Evaluation, verb: str, gate: str, table: Table, **chosen: Any) -> int:
    """`--evaluator` names the one that judges the gate's member runs."""
    named = None if evaluation.evaluator == gate else evaluation.evaluator
    faults = resolve_name(str(TRACK.faults[verb]))
    digest = evaluation.record_gate(faults, evaluator=named, **chosen)

    def show(judged: Judged[Any]) -> None:
        header, rows = table(judged.report)
        if rows:
            print_table(header, rows)
            say("")
        source = evaluation.out if evaluation.throwaway else judged.digest[:12]
        print_outcome(replace(judged, notes=()), Standing(judged.outcome), source)

    # A baseline has a table of its own.
    evaluation = replace(evaluation, evaluator=None)
    if verb == "mutants":
        evaluation = named_apart(evaluation, digest, verb)
    return evaluation.conclude(digest, None if evaluation.baseline else show)


def named_apart(evaluation: Evaluation, digest: str, verb: str) -> Evaluation:
    """A gate must not take over the name of the pin's own run."""
    sut = evaluation.ledger.sealed(digest).opened.sut
    return replace(evaluation, name=evaluation.name or f"{sut}+{verb}")
