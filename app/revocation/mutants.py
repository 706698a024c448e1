"""Recording a mutant gate: the control, then each patch in a fresh copy, each a run of its own."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ace.adapters.pinning.installing import Place
from ace.adapters.pinning.patching import PatchFailed
from ace.adapters.process import Command
from ace.app.baseline_check import verify_baseline
from ace.app.executor import Executor
from ace.app.judging import judge
from ace.app.progress import tracked
from ace.app.recording import record
from ace.app.revocation.inputs import Plan
from ace.app.revocation.live import record_plan
from ace.app.revocation.mutant_manifests import Suite
from ace.app.revocation.subjects import Setting, pinned_subject
from ace.app.tracks import Recording
from ace.ledger.ledger import Ledger
from ace.ledger.runs import StoredRun
from ace.replay.revocation.mutating.rules import TIMEOUT, Trace, control_problems
from ace.schemas import events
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

log = logging.getLogger(__name__)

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

    ledger: Ledger
    setting: Setting
    plan: Plan
    command: Command
    place: Place
    injections: Sequence[Injection] = ()

    def run(self, name: str, patch: Patch | None, verify: bool = False) -> tuple[str, str | None]:
        """The run's digest, and what was verified of the baseline."""
        pin, lock, opened = self.setting.pin, self.setting.lock_path, self.plan.opened
        assert pin and lock
        if patch:
            # A patched runtime must never be taken for the pin itself.
            sut = Sut(name=pin.identity.name, version=f"{pin.sut_version}+{name}")
            settings = opened.settings | {"patch_sha256": sha256(patch.text.encode())}
            opened = opened.model_copy(update={"sut": sut, "settings": settings})
        with self.place.installed(pin, lock, label=name, patch=patch) as installed:
            baseline = verify_baseline(pin, installed) if verify else None
            subject = pinned_subject(self.setting, installed, self.command)
            digest = record_plan(self.ledger, subject, replace(self.plan, opened=opened))
        if injections := [one for one in self.injections if one.mutant == name]:
            digest = record(self.ledger, _damaged(self.stored(digest), injections))
        return digest, baseline

    def stored(self, digest: str) -> StoredRun:
        return self.ledger.stored(self.ledger.journal().runs[digest])


def record_mutants(
    bench: Bench,
    suite: Suite,
    evaluator: str,
    executor: Executor,
    only: Collection[str] = (),
    verify: bool = False,
) -> str:
    """`evaluator` judges the member runs. With `only`, the other mutants are listed as not run."""
    chosen = _chosen(bench, suite, only)
    control, baseline = bench.run(CONTROL, None, verify)
    trace = Trace.of(judge(bench.stored(control), evaluator))
    failed = any(control_problems(trace, suite.manifest.control))
    tried = executor.map(partial(_try, bench), [] if failed else list(chosen.items()))
    done = {case.id: case for case in tracked(tried, "Mutants", len(chosen))}
    cases = [CaseRecord(CONTROL, {}, [events.citation(ROLE, control)])]
    for mutant in suite.manifest.mutants:
        why = mutant.not_run or ("the control failed" if mutant.id in chosen else NOT_SELECTED)
        cases.append(done.get(mutant.id) or CaseRecord(mutant.id, {}, not_run=why))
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
    return record(bench.ledger, Recording(opened, cases))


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


def _try(bench: Bench, mutant: tuple[str, Patch]) -> CaseRecord:
    name, patch = mutant
    try:
        digest, _ = bench.run(name, patch)
    except PatchFailed as failed:
        log.warning("%s: %s", name, failed.problem)
        return CaseRecord(name, {"patch": patch.text}, not_run=failed.reason)
    return CaseRecord(name, {"patch": patch.text}, [events.citation(ROLE, digest)])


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
