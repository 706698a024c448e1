"""Recording the three gates: each makes or imports its member runs, and then cites them."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

from ace.adapters.external.fixtures import fixture
from ace.app.runs.record import record
from ace.app.tracks.external.bundles import import_bundle
from ace.app.tracks.external.inputs import (
    CORPUS,
    SYNTHETIC_PROFILE,
    TIMING,
    and_controls,
    default_scope,
)
from ace.app.tracks.external.live import LiveJob, checked_environment, declared, live_scope
from ace.app.tracks.track import Gate, Trial
from ace.app.workers.executor import Executor
from ace.corpus.external.cases import SHA256
from ace.ledger.ledger import Ledger
from ace.replay.external.live_gates import SUBJECT
from ace.replay.external.self_test import BASELINE, GOLDENS
from ace.schemas.canonical import JsonObject
from ace.schemas.errors import AceError
from ace.schemas.events import CaseRecord, RunOpened
from ace.schemas.external import gates
from ace.schemas.external.gates import REFERENCE, GuardManifest, Regression, SelfTestItem
from ace.schemas.external.report import Pin


def _gate(contract: str, trials: Sequence[Trial], settings: JsonObject | None = None) -> Gate:
    opened = RunOpened(
        track="external", contract=contract, source="gate", self_test=True, settings=settings or {}
    )
    return Gate(opened, trials)


def self_test(ledger: Ledger, _: Executor, corpus: Path | None = None) -> Gate:
    cases = CORPUS.load(corpus)
    items = declared("self-test", list[SelfTestItem])
    for trial in (trial for item in items for trial in item.trials):
        cases.case(trial.input.partition("~")[0], "the self-test")

    def simulated(variants: dict[str, Sequence[str]]) -> str:
        seen = {
            name: fixture(cases.by_id[name].dump(), TIMING, variants[name]) for name in variants
        }
        scope = default_scope(cases, SYNTHETIC_PROFILE, [*seen])
        return record(ledger, scope.recording(seen, self_test=True))

    @cache
    def beside_its_controls(name: str) -> str:
        case_id, *variants = name.split("~")
        controls = dict.fromkeys(and_controls(cases, [case_id]), ())
        return simulated({**controls, case_id: variants})

    baseline = {BASELINE: simulated(dict.fromkeys(cases.by_id, ()))}
    golden = {
        "about": "The digests are the published ones",
        "corpus_sha256": None if corpus else SHA256,
    }
    trials = [
        Trial(CaseRecord(GOLDENS, golden), baseline),
        Trial(
            CaseRecord(BASELINE, {"about": "The simulated reference passes every case"}), baseline
        ),
    ]
    for item in items:
        cited = {trial.input: beside_its_controls(trial.input) for trial in item.trials}
        trials.append(Trial(CaseRecord(item.id, item.dump()), cited))
    return _gate(gates.SELF_TEST, trials)


def _ready(jobs: Sequence[LiveJob]) -> list[Callable[[Ledger], str]]:
    """What cannot be run is refused before any is."""
    for job in jobs:
        job.cases()
    environment = checked_environment()
    return [partial(job.record, environment) for job in jobs]


def guard_gate(
    ledger: Ledger,
    _: Executor,
    runs: Path | None = None,
    corpus: Path | None = None,
    precheck: bool = False,
) -> Gate:
    """`runs` is a folder with a bundle for each guard. Without it, all are run now."""
    manifest = declared("guard-mutants", GuardManifest)
    names = [guard.id for guard in manifest.guards]
    members: dict[str, str | Callable[[Ledger], str]]
    if runs is None:
        scope = live_scope(corpus, None)
        ready = dict(zip(names, _ready([LiveJob(scope, name) for name in names]), strict=True))
        members = {**ready, REFERENCE: ready[REFERENCE](ledger)}
    elif (runs / REFERENCE).is_dir():
        members = {n: import_bundle(ledger, runs / n) for n in names if (runs / n).exists()}
    else:
        problem = f"{runs}: has no folder {REFERENCE}"
        raise AceError(problem, "make one with `p1b-run --out`, and one for each XM mutant")
    trials = [
        Trial(
            CaseRecord(it.id, it.dump()), {SUBJECT: members[it.id], REFERENCE: members[REFERENCE]}
        )
        if it.id in members
        else Trial(CaseRecord(it.id, it.dump(), not_run="run_missing"))
        for it in manifest.guards
    ]
    pins = None if precheck else declared("guard-pins", dict[str, dict[str, Pin]])
    settings = gates.GuardGateSettings(timing=manifest.timing, pins=pins)
    return _gate(gates.GUARD_GATE, trials, settings.dump())


def regressions(
    ledger: Ledger,
    _: Executor,
    control: Path | None = None,
    corpus: Path | None = None,
    profile: Path | None = None,
) -> Gate:
    scope, faults = live_scope(corpus, profile), declared("regressions", list[Regression])
    plain = LiveJob(scope, REFERENCE, subset=[one.witness.case for one in faults])
    jobs = [LiveJob(scope, one.guard, [one.inject], [one.witness.case]) for one in faults]
    unharmed, *injected = _ready([plain, *jobs])
    reference = import_bundle(ledger, control) if control else unharmed(ledger)
    trials = [
        Trial(CaseRecord(one.id, one.dump()), {SUBJECT: member, REFERENCE: reference})
        for one, member in zip(faults, injected, strict=True)
    ]
    return _gate(gates.REGRESSIONS, trials)
