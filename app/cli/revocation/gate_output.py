"""What the verbs of the self-test, the self-check, the exploration and the mutants share."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from ace.app.cli.evaluation import Evaluation
from ace.app.cli.outcome_output import Table
from ace.app.tracks.revocation.track import TRACK


def run_gate(evaluation: Evaluation, verb: str, gate: str, table: Table, **chosen: Any) -> int:
    """`--evaluator` names the one that judges the gate's member runs."""
    named = None if evaluation.evaluator == gate else evaluation.evaluator
    faults = resolve_name(str(TRACK.faults[verb]))
    digest = evaluation.record_gate(faults, evaluator=named, **chosen)
    evaluation = replace(evaluation, evaluator=None)
    if verb == "mutants":
        evaluation = named_apart(evaluation, digest, verb)
    return evaluation.conclude(digest, table=table)


def named_apart(evaluation: Evaluation, digest: str, verb: str) -> Evaluation:
    """A gate must not take over the name of the pin's own run."""
    sut = evaluation.ledger.sealed(digest).opened.sut
    return replace(evaluation, name=evaluation.name or f"{sut}+{verb}")
