"""Recording a mutant gate: the control, then each patch in a fresh copy, each a run of its own."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ace.adapters.pinning.installing import Place
from ace.adapters.process import Command
from ace.app.files.reader import read_json
from ace.app.runs import own_tests
from ace.app.runs.record import record
from ace.app.tracks.registry import track
from ace.app.tracks.revocation.choice import pinned_command
from ace.app.tracks.revocation.inputs import Plan
from ace.app.tracks.revocation.live import live_run, plan_run
from ace.app.tracks.revocation.mutant_manifests import Suite, read_suite, shipped_manifest
from ace.app.tracks.revocation.subjects import Setting, pinned_subject, read_setting
from ace.app.tracks.track import Adapter, Control, Gate, Recording, Trial
from ace.app.workers.executor import Executor
from ace.ledger.ledger import Ledger
from ace.ledger.runs import StoredRun
from ace.replay.evaluator import Judged
from ace.replay.revocation.mutating.rules import TIMEOUT, Trace, control_problems
from ace.schemas.canonical import sha256
from ace.schemas.errors import AceError
from ace.schemas.events import Case, CaseRecord, Entry, RunOpened, Sut
from ace.schemas.pins import Patch
from ace.schemas.revocation import layout
from ace.schemas.revocation.mutants import (
    CONTROL,
    MUTANTS,
    NOT_SELECTED,
    ROLE,
    GateSettings,
    Injection,
)

_INJECTED = {
    "malformed_observation": layout.item_entry("effects", {"injected": True}),
    "timeout": layout.item_entry("diagnostics", {"code": TIMEOUT, "detail": "injected"}),
    "setup_failure": layout.item_entry(
        "diagnostics", {"code": "setup_failed", "detail": "injected"}
    ),
}


@dataclass(frozen=True)
class Bench:
    """What is the same for the control and for every mutant."""

    setting: Setting
    plan: Plan
    command: Command
    place: Place
    injections: Sequence[Injection] = ()

    def run(
        self, name: str, patch: Patch | None, ledger: Ledger, verify: bool = False
    ) -> tuple[str, str | None]:
        """The run's digest, and what was verified of the baseline."""
        pin, lock, opened = self.setting.pin, self.setting.lock_path, self.plan.opened
        assert pin and lock
        if patch:
            # A patched runtime must never be taken for the pin itself.
            sut = Sut(name=pin.identity.name, version=f"{pin.sut_version}+{name}")
            settings = opened.settings | {"patch_sha256": sha256(patch.text.encode())}
            opened = opened.model_copy(update={"sut": sut, "settings": settings})
        with self.place.installed(pin, lock, label=name, patch=patch) as installed:
            baseline = own_tests.verify_baseline(pin, installed) if verify else None
            subject = pinned_subject(self.setting, installed, self.command)
            digest = record(ledger, live_run(subject, replace(self.plan, opened=opened)))
        if injections := [one for one in self.injections if one.mutant == name]:
            digest = record(ledger, _damaged(ledger.stored(ledger.sealed(digest)), injections))
        return digest, baseline

    def patched(self, name: str, patch: Patch, ledger: Ledger) -> str:
        return self.run(name, patch, ledger)[0]


def mutants(
    ledger: Ledger,
    _: Executor,
    lock: Path,
    adapter: Adapter | None = None,
    profile: Path | None = None,
    corpus: Path | None = None,
    manifest: Path | None = None,
    only: Collection[str] = (),
    inject: Path | None = None,
    place: Place | None = None,
    verify_baseline: bool = False,
    evaluator: str | None = None,
) -> Gate:
    """`evaluator` judges the member runs. With `only`, the other mutants are listed as not run."""
    setting = read_setting(lock, profile)
    assert setting.pin
    plan = plan_run(setting, corpus)
    suite = read_suite(manifest or shipped_manifest(plan), plan)
    command = pinned_command(setting.pin, adapter or Adapter())
    injections = read_json(inject).parse_items(Injection) if inject else []
    evaluator = track("revocation").version(plan.opened.contract, evaluator).name
    bench = Bench(setting, plan, command, place or Place(), injections)
    chosen = _chosen(bench, suite, only)
    control, baseline = bench.run(CONTROL, None, ledger, verify_baseline)
    trials = [Trial(CaseRecord(CONTROL, {}), {ROLE: control})]
    for mutant in suite.manifest.mutants:
        if patch := chosen.get(mutant.id):
            case = CaseRecord(mutant.id, {"patch": patch.text})
            trials.append(Trial(case, {ROLE: partial(bench.patched, mutant.id, patch)}))
        else:
            trials.append(Trial(CaseRecord(mutant.id, {}, not_run=mutant.not_run or NOT_SELECTED)))
    settings = GateSettings(
        manifest=suite.document,
        evaluator=evaluator,
        injections=list(bench.injections),
        baseline=baseline,
    )
    opened = RunOpened(
        track="revocation",
        contract=MUTANTS,
        source="planted_faults",
        self_test=bool(bench.injections),
        sut=bench.plan.opened.sut,
        lock=bench.plan.opened.lock,
        settings=settings.dump(),
    )

    def holds(judged: Judged[Any]) -> bool:
        return not any(control_problems(Trace.of(judged), suite.manifest.control))

    return Gate(opened, trials, Control(control, holds, "the control failed", evaluator))


def _chosen(bench: Bench, suite: Suite, only: Collection[str]) -> dict[str, Patch]:
    if unknown := set(only) - suite.patches.keys():
        problem = f"the manifest has no mutant {min(unknown)!r} to run"
        raise AceError(problem, f"use some of: {', '.join(suite.patches)}")
    chosen = {name: patch for name, patch in suite.patches.items() if not only or name in only}
    in_scope = {case.id for case in bench.plan.cases if not case.not_run}
    for injection in bench.injections:
        if injection.mutant not in (CONTROL, *chosen) or injection.case_id not in in_scope:
            problem = f"{injection.mutant} runs no case {injection.case_id} to inject a fault into"
            raise AceError(problem, "correct the file of --inject")
    return chosen


def _damaged(run: StoredRun, injections: Sequence[Injection]) -> Recording:
    """A copy of a run, marked as a self-test, with the faults added to it."""

    def items() -> Iterator[CaseRecord | Entry]:
        for item in run.items():
            if not isinstance(item, Case):
                yield Entry(item.kind, item.body)
                continue
            faults = [_INJECTED[one.fault] for one in injections if one.case_id == item.id]
            entries = [Entry(event.kind, event.body) for event in item.events]
            yield CaseRecord(item.id, item.scenario, faults + entries, item.not_run)

    opened = run.opened().model_copy(update={"source": layout.SELF_TEST, "self_test": True})
    return Recording(opened, items())
