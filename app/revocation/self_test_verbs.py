"""The verbs that test ace itself."""

from pathlib import Path

from ace.app.cli import options
from ace.app.cli.evaluating import Evaluation, evaluating
from ace.app.revocation.gate_output import member_evaluator, with_table
from ace.app.revocation.inputs import load_corpus
from ace.app.revocation.self_check import record_self_check, shipped_manifest
from ace.app.revocation.self_test import record_self_test
from ace.replay.revocation.self_check import mutant_table
from ace.replay.revocation.self_test import fault_table
from ace.schemas.revocation.case import CONTRACT
from ace.schemas.revocation.self_tests import SELF_CHECK, SELF_TEST


@options.command("self-test", example="ace revocation self-test --out self-test")
@options.corpus_option
@evaluating()
def self_test(evaluation: Evaluation, corpus: Path | None) -> int:
    """Check that ace accepts its reference runtime and finds 15 faults planted in it.

    With --corpus, it shows whether those cases are enough to find the faults. --evaluator names
    the evaluator under test. Exit 0: all are found. 2: anything else.
    """
    evaluation, judged_by = member_evaluator(evaluation, SELF_TEST, CONTRACT)
    digest = record_self_test(
        evaluation.ledger, load_corpus(corpus), judged_by, evaluation.executor
    )
    return evaluation.conclude(digest, with_table(evaluation, fault_table))


@options.command("self-check", example="ace revocation self-check")
@evaluating()
def self_check(evaluation: Evaluation) -> int:
    """Plant defects in a copy of the evaluator and in an adapter, and say what caught each.

    Exit 0: all are caught. 1: one survived. 2: a control failed, or a mutant could not be tried.
    """
    evaluation, judged_by = member_evaluator(evaluation, SELF_CHECK, CONTRACT)
    digest = record_self_check(evaluation.ledger, shipped_manifest(judged_by), evaluation.executor)
    return evaluation.conclude(digest, with_table(evaluation, mutant_table))
