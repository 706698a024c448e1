"""Recording an agent over a corpus, and recording the fault gate."""

from collections.abc import Sequence
from functools import partial

from ace.adapters.automotive import reference
from ace.adapters.automotive.conversation import AutomotiveConversation
from ace.adapters.process import Command
from ace.app.automotive.corpora import case_records
from ace.app.executor import Executor
from ace.app.judging import judge
from ace.app.progress import tracked
from ace.app.reading import package_data, read_json
from ace.app.recording import record, record_live
from ace.app.sources import open_source, suggest
from ace.app.tracks import Recording
from ace.ledger.ledger import Ledger
from ace.replay.automotive.gate import is_clean_baseline
from ace.schemas.automotive.cases import CONTRACT, Fixture
from ace.schemas.automotive.corpora import AnyFixture
from ace.schemas.automotive.faults import BASELINE, GATE, NO_BASELINE, NO_WITNESS, FaultSet
from ace.schemas.errors import AceError
from ace.schemas.events import CaseRecord, RunOpened, citation

OWN_TIMEOUT_MS = 120_000
"""For our own agents, which never hang: a busy machine must not turn a kill into a timeout."""


def record_agent(
    ledger: Ledger,
    cases: Sequence[CaseRecord],
    command: Command,
    *,
    self_test: bool = False,
    resume: str | None = None,
    resumable: bool = True,
) -> str:
    opened = RunOpened(track="automotive", contract=CONTRACT, source="adapter", self_test=self_test)
    conversation = AutomotiveConversation()
    return record_live(ledger, opened, command, conversation, cases, resume, resumable=resumable)


def fault_set(*, conduct: bool) -> FaultSet:
    """Upstream's fourteen; with `conduct`, followed by ours under our own version."""

    def shipped(name: str) -> FaultSet:
        return read_json(package_data("profiles", "automotive", name)).parse(FaultSet)

    first = shipped("faults.json")
    if not conduct:
        return first
    further = shipped("conduct-faults.json")
    return further.model_copy(update={"faults": first.faults + further.faults})


def reference_argv(fault_id: str | None) -> list[str]:
    known = [fault.fault_id for fault in fault_set(conduct=True).faults] if fault_id else []
    if fault_id and fault_id not in known:
        remedy = suggest(fault_id, known, f"use one of: {', '.join(known)}")
        raise AceError(f"there is no fault {fault_id}", remedy)
    return reference.argv(fault_id)


def _record_own(ledger: Ledger, cases: Sequence[CaseRecord], fault_id: str | None) -> str:
    command = Command(reference.argv(fault_id), timeout_ms=OWN_TIMEOUT_MS)
    return record_agent(ledger, cases, command, self_test=True, resumable=False)


def record_gate(ledger: Ledger, fixtures: Sequence[AnyFixture], executor: Executor) -> str:
    """Run the reference agent and then each fault over the whole corpus, and cite those runs."""
    faults = fault_set(conduct=not all(isinstance(fixture, Fixture) for fixture in fixtures))
    run = partial(_record_own, ledger, case_records(fixtures))
    baseline = run(None)
    clean = is_clean_baseline(judge(open_source(ledger, baseline), keep=False))
    present = {(fixture.domain, fixture.variant) for fixture in fixtures}
    runnable = [
        fault.fault_id
        for fault in faults.faults
        if clean and any((fault.domain, variant) in present for variant in fault.witness_variants)
    ]
    digests = dict(zip(runnable, tracked(executor.map(run, runnable), "Faults"), strict=True))
    cases = [CaseRecord(BASELINE, {}, [citation("run", baseline)])]
    for fault in faults.faults:
        if digest := digests.get(fault.fault_id):
            cases.append(CaseRecord(fault.fault_id, fault.dump(), [citation("run", digest)]))
        else:
            why = NO_WITNESS if clean else NO_BASELINE
            cases.append(CaseRecord(fault.fault_id, fault.dump(), not_run=why))
    opened = RunOpened(
        track="automotive",
        contract=GATE,
        source="fault agents",
        self_test=True,
        settings={"fault_set": faults.dump()},
    )
    return record(ledger, Recording(opened, cases))
