"""The verbs that gate a pinned runtime: faults planted in it, and its own checks."""

from dataclasses import replace
from pathlib import Path

import click

from ace.adapters.pinning.installing import Place
from ace.app.cli import options
from ace.app.cli.adapter_options import AdapterOptions, adapter_options
from ace.app.cli.evaluating import Evaluation, evaluating
from ace.app.cli.pin_options import pin_options
from ace.app.cli.terminal import say
from ace.app.reading import read_json
from ace.app.revocation.gate_output import member_evaluator, with_table
from ace.app.revocation.live import plan_run
from ace.app.revocation.mutant_manifests import read_suite, seal, shipped_manifest
from ace.app.revocation.mutants import Bench, record_mutants
from ace.app.revocation.runtime_gates import record_runtime_gates
from ace.app.revocation.subject_options import pinned_command
from ace.app.revocation.subjects import SHIPPED_TIMEOUT_MS, read_setting
from ace.app.tracks import track
from ace.replay.revocation.mutating.outcome import mutant_table
from ace.schemas.revocation.mutants import MUTANTS, Injection
from ace.schemas.revocation.runtime_gates import RUNTIME_GATES

GATE_TIMEOUT_MS = 3_600_000

_setting_options = options.stacked(
    click.option(
        "--lock",
        type=options.FILE,
        required=True,
        help="A lock, or a shipped one such as openai-agents@0.28.0.",
    ),
    click.option("--profile", type=options.FILE, help="The profile, where the lock names none."),
    options.corpus_option,
)
_baseline_option = click.option(
    "--verify-baseline", "verify", is_flag=True, help="First run the pinned commit's own tests."
)


def _names(_: click.Context, __: click.Parameter, value: str | None) -> list[str]:
    return [] if value is None else [name.strip() for name in value.split(",")]


def _named_apart(evaluation: Evaluation, digest: str, verb: str) -> Evaluation:
    """A gate must not take over the name of the pin's own run."""
    sut = evaluation.ledger.journal().runs[digest].opened.sut
    return replace(evaluation, name=evaluation.name or f"{sut}+{verb}")


@options.command(
    "mutants",
    example="ace revocation mutants --lock openai-agents@0.28.0 --jobs 2\n"
    "ace revocation mutants --lock sut.lock.json --manifest mutants/manifest.json \\\n"
    "    --adapter-command python --adapter-arg adapter.py",
)
@_setting_options
@click.option("--manifest", type=options.FILE, help="By default the one shipped for that pin.")
@click.option("--only", metavar="IDS", callback=_names, help="Try only these, with commas between.")
@click.option("--inject", type=options.FILE, help="Damage recorded cases, to see the gate fail.")
@adapter_options(SHIPPED_TIMEOUT_MS, resumable=False)
@pin_options
@_baseline_option
@evaluating()
def mutants(
    evaluation: Evaluation,
    lock: Path,
    profile: Path | None,
    corpus: Path | None,
    manifest: Path | None,
    only: list[str],
    inject: Path | None,
    adapter: AdapterOptions,
    place: Place,
    verify: bool,
) -> int:
    """Plant faults in a pinned runtime, each in a fresh copy, and check that the cases see them.

    Exit 0: all are detected, and every masking holds. 1: one survived. 2: a technical failure.
    """
    setting = read_setting(lock, profile)
    assert setting.pin
    plan = plan_run(setting, corpus)
    suite = read_suite(manifest or shipped_manifest(plan), plan)
    command = pinned_command(setting.pin, adapter)
    injections = read_json(inject).parse_items(Injection) if inject else []
    evaluation, judged_by = member_evaluator(evaluation, MUTANTS, plan.opened.contract)
    bench = Bench(evaluation.ledger, setting, plan, command, place, injections)
    digest = record_mutants(bench, suite, judged_by, evaluation.executor, only, verify)
    evaluation = _named_apart(evaluation, digest, "mutants")
    return evaluation.conclude(digest, with_table(evaluation, mutant_table))


@options.command(
    "seal-mutants",
    example="ace revocation seal-mutants --lock sut.lock.json --manifest mutants/manifest.json",
)
@_setting_options
@click.option("--manifest", type=options.FILE, required=True, help="It is rewritten in place.")
def seal_mutants(lock: Path, profile: Path | None, corpus: Path | None, manifest: Path) -> None:
    """Bind a mutant manifest to its lock, profile, corpus and patches. Nothing is run."""
    digest = seal(manifest, plan_run(read_setting(lock, profile), corpus))
    say(f"Sealed {manifest}: {digest}")


@options.command(
    "runtime-gates", example="ace revocation runtime-gates --lock sut.lock.json --out gates"
)
@click.option("--lock", type=options.FILE, required=True, help="A git lock with such gates.")
@click.option("--gates", metavar="NAMES", callback=_names, help="Only these, with commas between.")
@click.option(
    "--timeout-ms",
    type=click.IntRange(1, 10**9),
    default=GATE_TIMEOUT_MS,
    metavar="N",
    help="The time allowed for each. By default an hour.",
)
@pin_options
@_baseline_option
@evaluating()
def runtime_gates(
    evaluation: Evaluation,
    lock: Path,
    gates: list[str],
    timeout_ms: int,
    place: Place,
    verify: bool,
) -> int:
    """Run a git-pinned runtime's own checks, and compare their results with its lock.

    They are reported alone, never as evidence on a case. Exit 0: all match. 1: an undetected
    mutant, or a regression case with another exit. 2: a crash, a timeout or any other difference.
    """
    track("revocation").version(RUNTIME_GATES, evaluation.evaluator)
    digest = record_runtime_gates(evaluation.ledger, lock, place, timeout_ms / 1000, gates, verify)
    return _named_apart(evaluation, digest, "runtime-gates").conclude(digest)
