"""Recording the self-test: the corpus on the reference runtime, and on each of its faults."""

from collections.abc import Iterator, Sequence
from functools import partial

from ace.adapters.revocation.reference import observe
from ace.app.executor import Executor
from ace.app.recording import record
from ace.app.revocation.known_faults import fault_cases
from ace.app.tracks import Recording
from ace.ledger.ledger import Ledger
from ace.replay.revocation.self_test import BASELINE, ROLE
from ace.schemas import events
from ace.schemas.canonical import JsonObject
from ace.schemas.events import CaseRecord
from ace.schemas.revocation import layout
from ace.schemas.revocation.case import Corpus
from ace.schemas.revocation.self_tests import SELF_TEST, FaultCase

_CONFORMING = {
    BASELINE: "The reference runtime, with no fault",
    "terminate_on_revoke": "A cut ends the executions that it covers, as the contract allows",
}


def record_self_test(ledger: Ledger, corpus: Corpus, evaluator: str, executor: Executor) -> str:
    """`evaluator` is the one under test."""
    cases = {name: FaultCase(claim=claim, witness=None) for name, claim in _CONFORMING.items()}
    cases |= fault_cases(corpus)
    scenarios = [layout.case_record(case).scenario for case in corpus.cases]
    runs = executor.map(partial(_record_runtime, ledger, corpus.sha256, scenarios), cases)
    items = (
        CaseRecord(name, case.dump(), [events.citation(ROLE, digest)])
        for (name, case), digest in zip(cases.items(), runs, strict=True)
    )
    opened = layout.open_run(
        corpus.sha256, layout.SELF_TEST, contract=SELF_TEST, settings={"evaluator": evaluator}
    )
    return record(ledger, Recording(opened, items))


def _record_runtime(ledger: Ledger, sha256: str, scenarios: Sequence[JsonObject], name: str) -> str:
    def observed() -> Iterator[CaseRecord]:
        for case in scenarios:
            seen = observe(case, None if name == BASELINE else name)
            yield CaseRecord(case["id"], case, layout.entries_of(seen))

    return record(ledger, Recording(layout.open_run(sha256, layout.SELF_TEST), observed()))
