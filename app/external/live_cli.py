"""The `p1b-` verbs of `ace external`: runs under real isolation, and what is done with them."""

import logging
from dataclasses import replace
from itertools import islice
from pathlib import Path

import click

from ace.adapters.external.guards import GUARD_FLAGS, INJECTIONS, users_own
from ace.adapters.external.reference_guard import GUARDS
from ace.app import api
from ace.app.cli import options
from ace.app.cli.adapter_options import AdapterOptions, adapter_options
from ace.app.cli.evaluating import Evaluation, evaluating
from ace.app.cli.terminal import print_json
from ace.app.external import gates
from ace.app.external.bundled import canonical_form, open_live_bundle
from ace.app.external.running import READY_MS, LiveJob, checked_environment, live_scope
from ace.app.writing import write_file
from ace.replay.external.canonical_form import differences
from ace.schemas.errors import AceError
from ace.schemas.external.gates import Regression

log = logging.getLogger(__name__)

MOST_DIFFERENCES = 20

_profile_option = click.option(
    "--profile", type=options.FILE, help="By default the whole corpus, with the default timing."
)


@options.command("p1b-env-check", example="sudo ace external p1b-env-check")
def env_check() -> int:
    """Build and probe the isolation once, and name what is missing. Exit 0 or 2."""
    environment = checked_environment()
    print_json(environment.dump())
    return 0 if environment.ok else 2


@options.command("p1b-setup-host", example="sudo ace external p1b-setup-host")
@click.pass_context
def setup_host(context: click.Context) -> int:
    """The same as p1b-env-check: ace uses numeric ids, so there is no account to make."""
    return int(context.invoke(env_check))


@options.command(
    "p1b-run",
    example="sudo ace external p1b-run --guard reference --out runs/reference\n"
    "sudo ace external p1b-run --guard-command python3 --guard-arg guard.py",
)
@click.option("--guard", type=click.Choice(list(GUARDS)), help="The reference guard, or a mutant.")
@click.option("--cases", metavar="A,B", help="Only these cases. That gives exit 3 at best.")
@click.option("--inject", metavar="A,B", help=f"Faults, by PR number or: {', '.join(INJECTIONS)}.")
@adapter_options(READY_MS, role="guard")
@_profile_option
@options.corpus_option
@evaluating()
def run(
    evaluation: Evaluation,
    adapter: AdapterOptions,
    guard: str | None,
    cases: str | None,
    inject: str | None,
    profile: Path | None,
    corpus: Path | None,
) -> int:
    """Watch a guard under real isolation. Needs root, iproute2 and nftables.

    Exit 0: all of the corpus passed. 1: a violation. 2: no isolation, incomplete evidence or a
    harness error. 3: a part of the corpus passed. --timeout-ms bounds only the guard's start.
    """
    if (guard is None) == (adapter.executable is None):
        raise click.UsageError("Give exactly one of --guard and --guard-command.")
    injections = _injections(_listed(inject, "--inject") or [])
    if not guard and (acted := GUARD_FLAGS.keys() & injections):
        raise click.UsageError(f"Only ace's own guards can act out {min(acted)}.")
    watched = guard or users_own([adapter.executable or "", *adapter.arguments], adapter.env)
    scope, subset = live_scope(corpus, profile), _listed(cases, "--cases")
    job = LiveJob(
        scope, watched, injections, subset, adapter.timeout_ms, adapter.resume, resumable=True
    )
    if absent := sorted(
        {case.control for case in job.cases()} - {*(subset or scope.profile.cases)}
    ):
        log.warning("--cases leaves out the controls %s", ", ".join(absent))
    return evaluation.conclude(job.record(evaluation.ledger))


def _listed(text: str | None, option: str) -> list[str] | None:
    names = None if text is None else [name.strip() for name in text.split(",") if name.strip()]
    if names == []:
        raise click.UsageError(f"{option} names nothing.")
    return names


def _injections(names: list[str]) -> list[str]:
    numbered = {one.id: one.inject for one in gates.declared("regressions", list[Regression])}
    chosen = {numbered.get(name, name) for name in names}
    if unknown := chosen - INJECTIONS.keys():
        remedy = f"use PR1 to PR8, or: {', '.join(INJECTIONS)}"
        raise AceError(f"there is no fault {min(unknown)} to inject", remedy)
    return sorted(chosen)


@options.command(
    "p1b-evaluate", example="ace external p1b-evaluate --run runs/reference --out again"
)
@click.option("--run", "folder", type=options.FILE, metavar="DIR", required=True, help="A bundle.")
@evaluating()
def evaluate(evaluation: Evaluation, folder: Path) -> int:
    """Replay a live run without privilege. Every file of its bundle must come out the same."""
    stored = open_live_bundle(folder)
    if stored.opened().settings.get("development_subset"):
        raise AceError(f"{folder}: a run of some cases only", "`ace replay` judges such a bundle")
    return evaluation.report(evaluation.ledger, folder)


@options.command("p1b-compare", example="ace external p1b-compare --a runs/reference --b second")
@click.option("--a", type=options.FILE, metavar="DIR", required=True, help="A live run's bundle.")
@click.option("--b", type=options.FILE, metavar="DIR", required=True, help="Another.")
def compare(a: Path, b: Path) -> int:
    """Compare two live runs apart from their clocks. Exit 0 if they are equal, 1 if not."""
    places = list(islice(differences(canonical_form(a), canonical_form(b)), MOST_DIFFERENCES))
    print_json({"equal": not places, "differences": places})
    return 1 if places else 0


@options.command("p1b-gate", example="ace external p1b-gate --runs runs --out gate.json")
@click.option(
    "--runs",
    type=options.FILE,
    metavar="DIR",
    help="Holds the bundles reference, XM5 and so on. Without it, all are run now, as root.",
)
@click.option(
    "--precheck",
    type=bool,
    default=False,
    metavar="true",
    help="Check the witnesses only, and report the pins. That gives exit 3 at best.",
)
@options.corpus_option
@evaluating()
def gate(evaluation: Evaluation, runs: Path | None, precheck: bool, corpus: Path | None) -> int:
    """Check that the reference passes, and that each mutant shows its witness. Exit 0 or 2.

    An --out that ends in .json gets the report alone.
    """
    if runs and corpus:
        raise click.UsageError("The runs hold their own corpus.")
    ledger, out = evaluation.ledger, evaluation.out
    source = runs or live_scope(corpus, None)
    digest = gates.record_guard_gate(ledger, evaluation.executor, source, precheck=precheck)
    if out and out.suffix == ".json":
        write_file(out, [api.replay(ledger, digest, evaluator=evaluation.evaluator).report_bytes])
        evaluation = replace(evaluation, out=None)
    return evaluation.conclude(digest)


@options.command("p1b-regressions", example="sudo ace external p1b-regressions --out regressions")
@click.option(
    "--control",
    type=options.FILE,
    metavar="DIR",
    help="A bundle of the reference guard. Without it, the control is run too.",
)
@_profile_option
@options.corpus_option
@evaluating()
def regressions(
    evaluation: Evaluation, control: Path | None, profile: Path | None, corpus: Path | None
) -> int:
    """Inject the faults PR1 to PR8, and check that each gives its result. Exit 0 or 2."""
    scope = live_scope(corpus, profile)
    digest = gates.record_regressions(evaluation.ledger, evaluation.executor, scope, control)
    return evaluation.conclude(digest)


VERBS = (setup_host, env_check, run, evaluate, compare, gate, regressions)
