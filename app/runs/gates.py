"""Running a fault gate: each fault is a run of its own, and one more run cites them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ace.adapters.pinning.patching import PatchFailed
from ace.app.runs.judge import judge
from ace.app.runs.record import record
from ace.app.tracks.track import Gate, Recording, Trial
from ace.app.workers.executor import Executor
from ace.app.workers.progress import tracked
from ace.ledger.ledger import Ledger
from ace.schemas.events import CaseRecord, citation

log = logging.getLogger(__name__)


def record_gate(ledger: Ledger, executor: Executor, gate: Gate) -> str:
    """The trials are taken in their order, so the digest does not depend on the workers."""
    trials = gate.trials
    if control := gate.control:
        run = ledger.stored(ledger.sealed(control.run))
        if not control.holds(judge(run, control.evaluator, executor, keep=False)):
            trials = [
                Trial(replace(it.case, not_run=control.excuse)) if _is_due(it) else it
                for it in trials
            ]
    due = [*filter(_is_due, trials)]
    tried = enumerate(executor.map(partial(_try, ledger), due), 1)

    def cases() -> Iterator[CaseRecord]:
        for trial in tracked(trials, "Faults"):
            number, case = next(tried) if _is_due(trial) else (0, _try(ledger, trial))
            if number and gate.announced:
                done = case.not_run or "recorded"
                log.info("mutant %d of %d, %s: %s", number, len(due), case.id, done)
            yield case

    return record(ledger, Recording(gate.opened, [*cases()]))


def _is_due(trial: Trial) -> bool:
    return not trial.case.not_run and any(map(callable, trial.members.values()))


def _try(ledger: Ledger, trial: Trial) -> CaseRecord:
    case = trial.case
    try:
        cited = [
            citation(role, member if isinstance(member, str) else member(ledger))
            for role, member in ({} if case.not_run else trial.members).items()
        ]
    except PatchFailed as failed:
        log.warning("%s: %s", case.id, failed.problem)
        return replace(case, not_run=failed.reason)
    return replace(case, entries=[*case.entries, *cited])
