"""Recording an agent over a corpus, and recording the fault gate."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ace.adapters.automotive import reference
from ace.adapters.automotive.conversation import AutomotiveConversation
from ace.adapters.process import Command
from ace.app.files.reader import package_data, read_json
from ace.app.runs.record import record
from ace.app.runs.sources import suggest
from ace.app.tracks.automotive.corpora import case_records, load_corpus
from ace.app.tracks.track import Adapter, Control, Gate, Live, Trial
from ace.app.workers.executor import Executor
from ace.ledger.ledger import Ledger
from ace.replay.automotive.gate import is_clean_baseline
from ace.schemas.automotive.cases import CONTRACT, Fixture
from ace.schemas.automotive.corpora import AnyFixture
from ace.schemas.automotive.faults import BASELINE, GATE, NO_BASELINE, NO_WITNESS, FaultSet
from ace.schemas.errors import AceError
from ace.schemas.events import CaseRecord, RunOpened

OWN_TIMEOUT_MS = 120_000
"""For our own agents, which never hang: a busy machine must not turn a kill into a timeout."""


def agent_run(cases: Sequence[CaseRecord], command: Command, *, self_test: bool = False) -> Live:
    opened = RunOpened(track="automotive", contract=CONTRACT, source="adapter", self_test=self_test)
    return Live(opened, cases, command, AutomotiveConversation())


@contextmanager
def driver(
    adapter: Adapter, corpus: Path | None = None, profile: str = "all", fault: str | None = None
) -> Iterator[Live]:
    if fault and adapter.argv:
        raise AceError("a fault is planted only in ace's own agent", "use --reference-agent")
    command = adapter.command(reference_argv(fault))
    fixtures = load_corpus(corpus, conduct=profile == "all" or corpus is not None)
    cases = case_records(fixtures, conduct=profile == "all")
    if all(case.not_run for case in cases):
        raise AceError(f"{corpus}: has no case to run", "check the file, and --profile")
    yield agent_run(cases, command, self_test=not adapter.argv)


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


def _record_own(cases: Sequence[CaseRecord], fault_id: str | None, ledger: Ledger) -> str:
    command = Command(reference.argv(fault_id), timeout_ms=OWN_TIMEOUT_MS)
    return record(ledger, agent_run(cases, command, self_test=True))


def faults(ledger: Ledger, _: Executor, corpus: Path | None = None, profile: str = "all") -> Gate:
    return gate_over(ledger, load_corpus(corpus, conduct=profile == "all"))


def gate_over(ledger: Ledger, fixtures: Sequence[AnyFixture]) -> Gate:
    """The reference agent, and then each fault, over the whole corpus."""
    planted = fault_set(conduct=not all(isinstance(fixture, Fixture) for fixture in fixtures))
    run = partial(_record_own, case_records(fixtures))
    baseline = run(None, ledger)
    present = {(fixture.domain, fixture.variant) for fixture in fixtures}
    trials = [Trial(CaseRecord(BASELINE, {}), {"run": baseline})]
    for fault in planted.faults:
        witnessed = any((fault.domain, variant) in present for variant in fault.witness_variants)
        case = CaseRecord(fault.fault_id, fault.dump(), not_run=None if witnessed else NO_WITNESS)
        trials.append(Trial(case, {"run": partial(run, fault.fault_id)}))
    opened = RunOpened(
        track="automotive",
        contract=GATE,
        source="fault agents",
        self_test=True,
        settings={"fault_set": planted.dump()},
    )
    return Gate(opened, trials, Control(baseline, is_clean_baseline, NO_BASELINE))
