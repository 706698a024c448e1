"""Recording a guard: its baseline run and, where more runs are asked for, the gate over them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ace.adapters.acs.conversation import ProtocolV1
from ace.adapters.pinning.patching import PatchFailed
from ace.adapters.process import Command
from ace.app import recording
from ace.app.acs.corpora import Corpus
from ace.app.acs.mutants import MutationSet, Planted
from ace.app.acs.suts import Guard
from ace.app.executor import Executor
from ace.app.judging import judge
from ace.app.sources import find_run
from ace.app.tracks import Recording
from ace.ledger.ledger import Ledger
from ace.schemas.acs import runs
from ace.schemas.acs.runs import GateSettings, Settings
from ace.schemas.events import CaseRecord, Entry, citation

log = logging.getLogger(__name__)

LONG_RUN = 2000
"""Cases. A run of so many repays workers, and is announced for logs that show no progress bar."""


@dataclass(frozen=True)
class Recorder:
    """What all the runs of one evaluation share. It pickles, so workers can record mutants."""

    ledger: Ledger
    guard: Guard
    command: Command
    corpus: Corpus
    settings: Settings
    resume: str | None = None

    @cached_property
    def resumed(self) -> str | None:
        """Which run is to be resumed: the baseline's, or a mutant's."""
        if self.resume is None:
            return None
        opened = self.ledger.stored(find_run(self.ledger, self.resume)).opened()
        return str(opened.settings.get("mutant") or runs.BASELINE)

    def record(self, label: str, planted: Planted | None = None) -> str:
        settings = self.settings.model_copy(update={"mutant": label if planted else None})
        contract, cases = self.corpus.contract, self.corpus.records(settings.boundary)
        with self.guard.running(self.command, label, planted.patch if planted else None) as command:
            if len(cases) >= LONG_RUN and not planted:
                log.info("%s: running %s cases", label, f"{sum(not c.not_run for c in cases):,}")
            return recording.record_live(
                self.ledger,
                self.guard.opened(contract, settings),
                command,
                ProtocolV1(settings, blind=contract == runs.EXTENDED),
                cases,
                self.resume if label == self.resumed else None,
            )

    def record_mutant(self, planted: Planted) -> CaseRecord:
        name = planted.mutant.mutation_id
        try:
            return _mutant_case(planted, run=self.record(name, planted))
        except PatchFailed as failed:
            return _mutant_case(planted, not_run=failed.reason)


def _mutant_case(
    planted: Planted, run: str | None = None, not_run: str | None = None
) -> CaseRecord:
    name = planted.mutant.mutation_id
    entries = [Entry(runs.REACHABILITY, planted.reachability.dump())]
    entries += [citation(name, run)] if run else []
    return CaseRecord(name, planted.mutant.dump() | {"patch": planted.patch.text}, entries, not_run)


def record_evaluation(
    recorder: Recorder,
    executor: Executor,
    mutation_set: MutationSet | None,
    mutations: str,
    *,
    repeat: bool,
) -> str:
    """The digest of the run to report on. `mutations` is a boundary, `all` or `none`."""
    baseline = recorder.record(runs.BASELINE)
    if not (mutation_set or repeat):
        return baseline
    cases = [CaseRecord(runs.BASELINE, {}, [citation(runs.BASELINE, baseline)])]
    if repeat:
        again = recorder.record(runs.REPEAT)
        cases.append(CaseRecord(runs.REPEAT, {}, [citation(runs.REPEAT, again)]))
    if mutation_set:
        cases += _mutant_cases(recorder, executor, baseline, mutation_set, mutations)
    settings = GateSettings(
        baseline=baseline,
        mutation_set_version=mutation_set.version if mutation_set else None,
        manifest_sha256=mutation_set.sha256 if mutation_set else None,
    )
    opened = recorder.guard.opened(runs.GATES[recorder.corpus.contract], settings)
    return recording.record(recorder.ledger, Recording(opened, cases))


def _mutant_cases(
    recorder: Recorder, executor: Executor, baseline: str, mutation_set: MutationSet, mutations: str
) -> Iterator[CaseRecord]:
    stored = recorder.ledger.stored(recorder.ledger.journal().runs[baseline])
    valid = judge(stored, None, executor, keep=False).report["gates"]["harness_valid"]

    def excuse(planted: Planted) -> str | None:
        if mutations not in ("all", planted.mutant.evaluation_boundary):
            return runs.NOT_SELECTED
        if not valid:
            return runs.BASELINE_INVALID
        return None if planted.reachability.ok else runs.UNREACHABLE

    due = [planted for planted in mutation_set.mutants if not excuse(planted)]
    recorded = enumerate(executor.map(recorder.record_mutant, due), 1)
    for planted in mutation_set.mutants:
        if why := excuse(planted):
            yield _mutant_case(planted, not_run=why)
        else:
            number, case = next(recorded)
            log.info(
                "mutant %d of %d, %s: %s", number, len(due), case.id, case.not_run or "recorded"
            )
            yield case
    if due:
        log.info("judging the gate by replaying its runs")
