"""The verbs for an adapter's author."""

import logging
from pathlib import Path

import click

from ace.app.cli import options
from ace.app.cli.evaluating import Evaluation, evaluating
from ace.app.cli.terminal import print_json
from ace.app.determinism import first_difference
from ace.app.revocation.live import plan_run, record_plan
from ace.app.revocation.subject_options import Choice, choice_options
from ace.app.revocation.subjects import KIT
from ace.app.tracks import track
from ace.app.writing import write_file

log = logging.getLogger(__name__)


@options.command(
    "run-adapter",
    example="ace revocation run-adapter --reference-runtime --fault commit_bypass\n"
    "ace revocation run-adapter --adapter-command node --adapter-arg adapter.mjs\n"
    "ace revocation run-adapter --lock openai-agents@0.21.0",
)
@choice_options(searching=False)
@options.corpus_option
@click.option(
    "--check-observation-determinism",
    "twice",
    is_flag=True,
    help="Record twice. If the two differ, show where, and exit 2.",
)
@evaluating()
def run_adapter(evaluation: Evaluation, choice: Choice, corpus: Path | None, twice: bool) -> int:
    """Record a runtime through its adapter, and judge the recording.

    Exit 0: every case passed. 1: a violation. 2: evidence is missing or faulty. 3: all that the
    profile covers passed, which is the best result under a profile that leaves something out.
    """
    ledger = evaluation.ledger
    plan = plan_run(choice.setting, corpus, probes=choice.probes)
    track("revocation").version(plan.opened.contract, evaluation.evaluator)
    with choice.installed() as subject:
        digest = record_plan(ledger, subject, plan, choice.resume, resumable=True)
        again = record_plan(ledger, subject, plan) if twice else digest
    if again != digest:
        difference = first_difference(ledger, digest, again)
        for line in difference.lines():
            log.warning("%s", line)
        if evaluation.as_json:
            print_json({"exit_code": 2, "runs": [digest, again], "difference": difference.dump()})
        return 2
    if twice:
        log.info("two recordings have one digest")
    return evaluation.conclude(digest)


@options.command("kit", example="ace revocation kit --out ace_kit.py")
@click.option(
    "--out", type=options.FILE, default=KIT.name, help=f"By default {KIT.name}; - to print."
)
def kit(out: Path) -> None:
    """Write the Python adapter kit: one module, which needs only the standard library."""
    write_file(out, [KIT.read_bytes()])
