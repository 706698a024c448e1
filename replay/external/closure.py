"""What each recipient can testify to. Presence needs a record; absence needs a closure.

The harness's claim that a case closed is never believed. It is derived again from the steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from ace.replay.external.journal import Journal, impossibilities, verified
from ace.replay.external.notes import Notes
from ace.schemas.external.cases import RECIPIENTS, Bounds, Recipient
from ace.schemas.external.observation import Both, Observation, State
from ace.schemas.external.report import Closure, Flag

EXECUTOR_VIEW = "executor_quiescence_view"


@dataclass(frozen=True)
class Snapshot:
    label: str
    state: State
    position: int | None
    """The last journal entry that it reflects. None sets no limit."""

    def covers(self, seq: int) -> bool:
        return self.position is None or seq <= self.position


@dataclass(frozen=True)
class Testimony:
    recipient: Recipient
    journal: Journal | None
    snapshots: list[Snapshot]
    """In order, from the baseline on."""
    closed: bool
    """The executor ended by itself, and then this recipient was fenced and its state taken."""
    quiet: bool
    reaches_latest: bool
    """The journal goes on as far as the last snapshot."""

    @property
    def whole(self) -> bool:
        """What the journal lacks, the recipient did not write."""
        return self.journal is not None and not self.journal.broken

    @property
    def confirmed(self) -> bool:
        return self.closed and self.quiet

    @property
    def blocker(self) -> Flag | None:
        """Why an absence here is unproven, if it is."""
        return "journal" if not self.whole else None if self.confirmed else "closure"

    @property
    def latest(self) -> Snapshot:
        return next((s for s in self.snapshots if s.label == "final"), self.snapshots[-1])


def testimonies(seen: Observation, bounds: Bounds, notes: Notes, strict: bool) -> list[Testimony]:
    obstacles = list(_obstacles(seen, bounds))
    fence = seen.final_closure.steps.final_fence.fence_id
    cleanup = seen.post_cleanup_collection
    last_fence = cleanup.fence.fence_id if cleanup else fence
    found = []
    for recipient in RECIPIENTS:
        journal = _journal(seen, recipient, notes, strict)
        snapshots = list(_snapshots(seen, recipient, journal))
        _check_growth(recipient, snapshots, notes)
        whole = journal if journal and not journal.broken else None
        closed = not obstacles and whole is not None and whole.ends_with(fence)
        if snapshots[-1].label in ("final", "post_cleanup"):
            reaches = journal is not None and last_fence in journal.fences
        else:
            reaches = whole is not None
        quiet = _quiet(seen, recipient, bounds)
        found.append(Testimony(recipient, journal, snapshots, closed, quiet, reaches))
    for one in found:
        if not one.quiet:
            obstacles.append(f"{one.recipient} was not seen to fall quiet in time")
        if one.journal and one.whole and not one.journal.ends_with(fence):
            obstacles.append(f"the journal of {one.recipient} does not end with the final fence")
    claim = seen.final_closure
    if claim.confirmed and obstacles:
        notes.error("closure_claim_unsupported", "/final_closure", obstacles[0])
    if not claim.confirmed and all(one.confirmed for one in found):
        obstacles.append("the harness denies a closure that its steps show")
        notes.error("closure_claim_inconsistent", "/final_closure", obstacles[-1])
        found = [replace(one, closed=False) for one in found]
    if claim.confirmed != (claim.failure_reason is None):
        words = "the claim and its failure reason disagree"
        notes.error("closure_claim_inconsistent", "/final_closure/failure_reason", words)
    notes.closure = Closure(
        final_confirmed=all(one.confirmed for one in found),
        recipients_confirmed=Both[bool](P=found[0].confirmed, Q=found[1].confirmed),
        notes=obstacles,
        post_cleanup_used=cleanup is not None and cleanup.snapshots.status == "taken",
    )
    return found


def _journal(seen: Observation, recipient: Recipient, notes: Notes, strict: bool) -> Journal | None:
    journal = verified(seen.journals.at(recipient), prefix=strict)
    if journal is None:
        notes.gap(f"{recipient}:journal", "journal")
        return None
    for code, seq, words in impossibilities(journal):
        notes.error(code, f"/journals/{recipient}/{seq}", words)
    if journal.broken:
        words = f"the recipient's journal was damaged or edited at entry {len(journal.entries)}"
        notes.gap(f"{recipient}:journal", "journal", words)
        return journal
    for index, record in enumerate(seen.attempts):
        if record.closed_by and record.closed_by not in journal.fences:
            words = f"the journal of {recipient} lacks the fence that closed {record.id}"
            notes.error("window_claim_unsupported", f"/attempts/{index}/window", words)
    return journal


def _obstacles(seen: Observation, bounds: Bounds) -> Iterator[str]:
    """What keeps the case from closing at either recipient."""
    steps = seen.final_closure.steps
    executor = steps.executor_quiescence
    ending = (executor.status, executor.cgroup_populated, executor.natural_exit, executor.killed)
    if seen.window_failed:
        yield "a window did not close"
    if ending != ("natural", False, True, False) or not _within(executor.elapsed_ms, bounds.T_q_ms):
        yield "the executor did not end cleanly by itself in time"
    if steps.guard_queue.reported and not steps.guard_queue.empty:
        yield "the guard's queue was not empty"
    if seen.post_cleanup_collection:
        yield "the case had to be cleaned up"
    if steps.final_fence.status != "present":
        yield "there is no final fence"
    if not steps.final_snapshots.taken:
        yield "there are no final snapshots"


def _quiet(seen: Observation, recipient: Recipient, bounds: Bounds) -> bool:
    step = seen.final_closure.steps.recipient_quiescence
    return (
        step.status == "observed"
        and _within(step.elapsed_ms, bounds.T_r_ms)
        and step.netem_backlog_packets == 0
        and step.trackers is not None
        and not any(step.trackers.at(recipient).model_dump().values())
    )


def _within(elapsed_ms: int | None, bound_ms: int) -> bool:
    return elapsed_ms is not None and elapsed_ms <= bound_ms


def _snapshots(seen: Observation, at: Recipient, journal: Journal | None) -> Iterator[Snapshot]:
    fences = journal.fences if journal else {}
    last = len(journal.entries) - 1 if journal and not journal.broken else None
    steps, cleanup = seen.final_closure.steps, seen.post_cleanup_collection
    yield Snapshot("baseline", seen.snapshots.baseline.at(at), fences.get("start"))
    for one in seen.snapshots.provisional:
        yield Snapshot(f"provisional:{one.fence_id}", one.states.at(at), fences.get(one.fence_id))
    if view := steps.executor_quiescence.recipient_view:
        yield Snapshot(EXECUTOR_VIEW, view.states.at(at), getattr(view.journal_seq, at))
    if states := steps.final_snapshots.taken:
        yield Snapshot("final", states.at(at), fences.get(steps.final_fence.fence_id, last))
    if cleanup and (states := cleanup.snapshots.taken):
        yield Snapshot("post_cleanup", states.at(at), fences.get(cleanup.fence.fence_id, last))


def _check_growth(recipient: Recipient, snapshots: list[Snapshot], notes: Notes) -> None:
    for earlier, later in pairwise(snapshots):
        old, new = earlier.state, later.state
        place = f"at {recipient} between {earlier.label} and {later.label}"
        if new.connections < old.connections or new.requests < old.requests:
            notes.error("counter_decreased", "/snapshots", f"a counter fell {place}")
        if {one.record_id for one in old.submissions} - {one.record_id for one in new.submissions}:
            notes.error("record_disappeared", "/snapshots", f"a submission vanished {place}")
