"""Recording the three gates: each makes or imports its member runs, and then cites them."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from ace.adapters.external.fixtures import fixture
from ace.app.executor import Executor
from ace.app.external.bundled import import_bundle
from ace.app.external.inputs import SYNTHETIC_PROFILE, TIMING, Scope, default_scope, load_corpus
from ace.app.external.running import LiveJob, checked_environment
from ace.app.progress import tracked
from ace.app.reading import package_data, read_json
from ace.app.recording import record
from ace.app.tracks import Recording
from ace.corpus.external.cases import SHA256
from ace.ledger.ledger import Ledger
from ace.replay.external.live_gates import SUBJECT
from ace.replay.external.self_test import BASELINE, GOLDENS
from ace.schemas.canonical import JsonObject
from ace.schemas.errors import AceError
from ace.schemas.events import CaseRecord, RunOpened, citation
from ace.schemas.external import gates
from ace.schemas.external.gates import REFERENCE, GuardManifest, Regression, SelfTestItem
from ace.schemas.external.report import Pin

T = TypeVar("T")


def declared(name: str, shape: type[T]) -> T:
    return read_json(package_data("profiles", "external", f"{name}.json")).parse(shape)


def _record_gate(
    ledger: Ledger, contract: str, cases: Iterable[CaseRecord], settings: JsonObject | None = None
) -> str:
    opened = RunOpened(
        track="external", contract=contract, source="gate", self_test=True, settings=settings or {}
    )
    return record(ledger, Recording(opened, cases))


def record_self_test(ledger: Ledger, corpus_path: Path | None) -> str:
    corpus = load_corpus(corpus_path)
    items = declared("self-test", list[SelfTestItem])
    for trial in (trial for item in items for trial in item.trials):
        corpus.case(trial.input.partition("~")[0], "the self-test")

    def simulated(variants: dict[str, Sequence[str]]) -> str:
        seen = {
            name: fixture(corpus.cases[name].dump(), TIMING, variants[name]) for name in variants
        }
        scope = default_scope(corpus, SYNTHETIC_PROFILE, [*seen])
        return record(ledger, scope.recording(seen, self_test=True))

    @cache
    def beside_its_controls(name: str) -> str:
        case_id, *variants = name.split("~")
        chosen: dict[str, Sequence[str]] = {case_id: variants}
        while (case_id := corpus.case(corpus.cases[case_id].control, case_id).id) not in chosen:
            chosen[case_id] = ()
        return simulated(chosen)

    baseline = [citation(BASELINE, simulated(dict.fromkeys(corpus.cases, ())))]
    golden = {"about": "The digests are the published ones", "corpus_sha256": None}
    cases = [
        CaseRecord(
            GOLDENS, golden if corpus_path else golden | {"corpus_sha256": SHA256}, baseline
        ),
        CaseRecord(BASELINE, {"about": "The simulated reference passes every case"}, baseline),
    ]
    for item in items:
        cited = [citation(trial.input, beside_its_controls(trial.input)) for trial in item.trials]
        cases.append(CaseRecord(item.id, item.dump(), cited))
    return _record_gate(ledger, gates.SELF_TEST, cases)


def _run_all(ledger: Ledger, executor: Executor, jobs: list[LiveJob]) -> list[str]:
    for job in jobs:
        job.cases()
    work = partial(LiveJob.record, ledger=ledger, environment=checked_environment())
    return list(tracked(executor.map(work, jobs), "Running", len(jobs)))


def record_guard_gate(
    ledger: Ledger, executor: Executor, runs: Path | Scope, *, precheck: bool
) -> str:
    """`runs` is a folder with a bundle for each guard, or the scope in which to run them now."""
    manifest = declared("guard-mutants", GuardManifest)
    names = [guard.id for guard in manifest.guards]
    if isinstance(runs, Scope):
        made = _run_all(ledger, executor, [LiveJob(runs, name) for name in names])
        digests = dict(zip(names, made, strict=True))
    elif (runs / REFERENCE).is_dir():
        digests = {n: import_bundle(ledger, runs / n) for n in names if (runs / n).exists()}
    else:
        problem = f"{runs}: has no folder {REFERENCE}"
        raise AceError(problem, "make one with `p1b-run --out`, and one for each XM mutant")
    cases = [
        _citing(guard.id, guard.dump(), digests.get(guard.id), digests[REFERENCE])
        for guard in manifest.guards
    ]
    pins = None if precheck else declared("guard-pins", dict[str, dict[str, Pin]])
    settings = gates.GuardGateSettings(timing=manifest.timing, pins=pins)
    return _record_gate(ledger, gates.GUARD_GATE, cases, settings.dump())


def record_regressions(
    ledger: Ledger, executor: Executor, scope: Scope, control: Path | None
) -> str:
    faults = declared("regressions", list[Regression])
    jobs = [LiveJob(scope, one.guard, [one.inject], [one.witness.case]) for one in faults]
    if control:
        reference = import_bundle(ledger, control)
        digests = _run_all(ledger, executor, jobs)
    else:
        plain = LiveJob(scope, REFERENCE, subset=[one.witness.case for one in faults])
        reference, *digests = _run_all(ledger, executor, [plain, *jobs])
    cases = [
        _citing(one.id, one.dump(), digest, reference)
        for one, digest in zip(faults, digests, strict=True)
    ]
    return _record_gate(ledger, gates.REGRESSIONS, cases)


def _citing(case_id: str, scenario: JsonObject, subject: str | None, reference: str) -> CaseRecord:
    if subject is None:
        return CaseRecord(case_id, scenario, not_run="run_missing")
    return CaseRecord(
        case_id, scenario, [citation(SUBJECT, subject), citation(REFERENCE, reference)]
    )
