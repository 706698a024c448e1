"""The verbs that test ace itself."""

from pathlib import Path

from ace.app.cli import options
from ace.app.cli.evaluation import Evaluation, evaluating
from ace.app.cli.revocation.gate_output import run_gate
from ace.replay.revocation.self_check import mutant_table
from ace.replay.revocation.self_test import fault_table
from ace.schemas.revocation.self_tests import SELF_CHECK, SELF_TEST


@options.command("self-test", example="ace revocation self-test --out self-test")
@options.corpus_option
@evaluating()
def self_test(evaluation: Evaluation, corpus: Path | None) -> int:
    """Check that ace accepts its reference runtime and finds 15 faults planted in it.

    With --corpus, it shows whether those cases are enough to find the faults. --evaluator names
    the evaluator under test. Exit 0: all are found. 2: anything else.
    """
    return run_gate(evaluation, "self-test", SELF_TEST, fault_table, corpus=corpus)


@options.command("self-check", example="ace revocation self-check")
@evaluating()
def self_check(evaluation: Evaluation) -> int:
    """Plant defects in a copy of the evaluator and in an adapter, and say what caught each.

    Exit 0: all are caught. 1: one survived. 2: a control failed, or a mutant could not be tried.
    """
    return run_gate(evaluation, "self-check", SELF_CHECK, mutant_table)
