"""Recording a guard: its baseline run and, where more runs are asked for, the gate over them."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ace.adapters.acs.conversation import TIMEOUT_MS, ProtocolV1
from ace.adapters.pinning.installing import Place
from ace.app.runs.boundary import check_boundary
from ace.app.runs.record import record
from ace.app.runs.sources import find_run
from ace.app.tracks.acs import corpora
from ace.app.tracks.acs.guard import REFERENCE_ADAPTER, Guard, read_lock
from ace.app.tracks.acs.mutants import Planted, load_mutants
from ace.app.tracks.track import Adapter, Control, Gate, Live, Trial
from ace.app.workers.executor import Executor
from ace.corpus.acs.generator import PROFILES
from ace.ledger.ledger import Ledger
from ace.schemas.acs import runs
from ace.schemas.acs.runs import GateSettings, Selection, Settings
from ace.schemas.acs.vocabulary import BOUNDARIES
from ace.schemas.errors import AceError
from ace.schemas.events import CaseRecord, Entry

log = logging.getLogger(__name__)

LONG_RUN = 2000
"""Cases. A run of so many repays workers, and is announced for logs that show no progress bar."""


@dataclass(frozen=True)
class Bench:
    """What all the runs of one evaluation share. It pickles, so workers can record mutants."""

    adapter: Adapter
    guard: Guard
    corpus: corpora.Corpus
    settings: Settings

    @contextmanager
    def run(self, label: str = runs.BASELINE, planted: Planted | None = None) -> Iterator[Live]:
        settings = self.settings.model_copy(update={"mutant": label if planted else None})
        contract, cases = self.corpus.contract, self.corpus.records(settings.boundary)
        command = self.adapter.command(REFERENCE_ADAPTER, TIMEOUT_MS)
        with self.guard.running(command, label, planted.patch if planted else None) as command:
            if len(cases) >= LONG_RUN:
                log.info("%s: running %s cases", label, f"{sum(not c.not_run for c in cases):,}")
            conversation = ProtocolV1(settings, blind=contract == runs.EXTENDED)
            yield Live(self.guard.opened(contract, settings), cases, command, conversation)

    def record(self, label: str, planted: Planted | None, resumed: str | None, to: Ledger) -> str:
        adapter = self.adapter if label == resumed else replace(self.adapter, resume=None)
        with self.run(label, planted) as run:
            return record(to, run, adapter)

    def gate(self, ledger: Ledger, mutations: str, manifest: Path | None, repeat: bool) -> Gate:
        """`mutations` is a boundary, `all` or `none`."""
        mutated = manifest or mutations != "none"
        chosen = load_mutants(self.guard, manifest, self.corpus.families) if mutated else None
        if chosen and mutations in BOUNDARIES:
            chosen.require(mutations)
        resumed = None
        if self.adapter.resume:
            opened = ledger.stored(find_run(ledger, self.adapter.resume)).opened()
            resumed = str(opened.settings.get("mutant") or runs.BASELINE)
        labels = [runs.BASELINE, *[runs.REPEAT] * repeat]
        plain = {label: self.record(label, None, resumed, ledger) for label in labels}
        trials = [Trial(CaseRecord(label, {}), {label: run}) for label, run in plain.items()]
        for planted in chosen.mutants if chosen else ():
            name, why = planted.mutant.mutation_id, None
            if mutations not in ("all", planted.mutant.evaluation_boundary):
                why = runs.NOT_SELECTED
            elif not planted.reachability.ok:
                why = runs.UNREACHABLE
            scenario = planted.mutant.dump() | {"patch": planted.patch.text}
            found = [Entry(runs.REACHABILITY, planted.reachability.dump())]
            member = partial(self.record, name, planted, resumed)
            trials.append(Trial(CaseRecord(name, scenario, found, why), {name: member}))
        settings = GateSettings(
            baseline=plain[runs.BASELINE],
            mutation_set_version=chosen.version if chosen else None,
            manifest_sha256=chosen.sha256 if chosen else None,
        )
        control = Control(
            settings.baseline, lambda it: it.report["gates"]["harness_valid"], runs.BASELINE_INVALID
        )
        opened = self.guard.opened(runs.GATES[self.corpus.contract], settings)
        return Gate(opened, trials, control if chosen else None, announced=True)


def prepare(
    adapter: Adapter,
    corpus: Path | None = None,
    profile: str | None = None,
    boundary: Selection = "all",
    lock: Path | None = None,
    place: Place | None = None,
    run_sut_tests: bool = False,
    evaluator: str | None = None,
) -> Bench:
    """By default the extended corpus, or for upstream's evaluator upstream's smoke corpus."""
    if profile not in (None, *PROFILES):
        raise AceError(f"there is no profile {profile}", f"use one of: {', '.join(PROFILES)}")
    if lock and not adapter.argv:
        raise AceError("the reference guard is not the one that a lock pins", "name your adapter")
    guard = Guard(not adapter.argv, read_lock(lock) if lock else None, place or Place())
    name = profile or ("smoke" if evaluator == runs.COMPATIBLE else "extended")
    cases = corpora.read_corpus(corpus) if corpus else corpora.generate(name, twice=True)
    # A file that is one of upstream's corpora runs as that profile does.
    if profile or cases.facts.profile not in PROFILES:
        cases = replace(cases, extended=name == "extended")
    independence = check_boundary(corpora.ORACLE_ROOTS, corpora.OBSERVATION_MODULES)
    settings = Settings(
        corpus=cases.facts,
        boundary=boundary,
        oracle_violations=list(independence.violations),
        pinned_commit=guard.commit,
        sut_tests=guard.run_own_tests() if run_sut_tests else None,
    )
    return Bench(adapter, guard, cases, settings)


def driver(adapter: Adapter, **options: Any) -> AbstractContextManager[Live]:
    return prepare(adapter, **options).run()


def mutations(
    ledger: Ledger,
    _: Executor,
    adapter: Adapter | None = None,
    mutations: str = "all",
    manifest: Path | None = None,
    repeat: bool = False,
    **options: Any,
) -> Gate:
    return prepare(adapter or Adapter(), **options).gate(ledger, mutations, manifest, repeat)
