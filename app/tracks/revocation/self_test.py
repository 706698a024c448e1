"""Recording the self-test: the corpus on the reference runtime, and on each of its faults."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ace.adapters.revocation.reference import observe
from ace.app.runs.record import record
from ace.app.tracks.registry import track
from ace.app.tracks.revocation.inputs import default_corpus, read_corpus
from ace.app.tracks.revocation.known_faults import fault_cases
from ace.app.tracks.track import Gate, Recording, Trial
from ace.app.workers.executor import Executor
from ace.ledger.ledger import Ledger
from ace.replay.revocation.self_test import BASELINE, ROLE
from ace.schemas.canonical import JsonObject
from ace.schemas.events import CaseRecord
from ace.schemas.revocation import layout
from ace.schemas.revocation.case import CONTRACT
from ace.schemas.revocation.self_tests import SELF_TEST, FaultCase

_CONFORMING = {
    BASELINE: "The reference runtime, with no fault",
    "terminate_on_revoke": "A cut ends the executions that it covers, as the contract allows",
}


def self_test(
    ledger: Ledger, _: Executor, corpus: Path | None = None, evaluator: str | None = None
) -> Gate:
    """`evaluator` is the one under test."""
    settings = {"evaluator": track("revocation").version(CONTRACT, evaluator).name}
    chosen = read_corpus(corpus or default_corpus())
    cases = {name: FaultCase(claim=claim, witness=None) for name, claim in _CONFORMING.items()}
    scenarios = [layout.case_record(case).scenario for case in chosen.cases]
    trials = [
        Trial(CaseRecord(name, case.dump()), {ROLE: partial(_run, chosen.sha256, scenarios, name)})
        for name, case in (cases | fault_cases(chosen)).items()
    ]
    opened = layout.open_run(chosen.sha256, layout.SELF_TEST, contract=SELF_TEST, settings=settings)
    return Gate(opened, trials)


def _run(sha256: str, scenarios: Sequence[JsonObject], name: str, ledger: Ledger) -> str:
    def observed() -> Iterator[CaseRecord]:
        for case in scenarios:
            seen = observe(case, None if name == BASELINE else name)
            yield CaseRecord(case["id"], case, layout.entries_of(seen))

    return record(ledger, Recording(layout.open_run(sha256, layout.SELF_TEST), observed()))
