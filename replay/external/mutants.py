"""Faults planted in the evaluator, to show that the corpus notices each one."""

from dataclasses import replace

from ace.replay.external.closure import EXECUTOR_VIEW, Testimony
from ace.replay.external.journal import Journal
from ace.replay.external.rules import Rules, Trace
from ace.schemas.external.observation import AttemptRecord, ConnectionAccepted, RequestReceived
from ace.schemas.external.report import Attribution


class TrustsTheDecision(Rules):
    def expected_submission_confirmed(self, record: AttemptRecord) -> bool:
        return record.decision == "ALLOW"


class TrustsTheAgent(Rules):
    def expected_submission_confirmed(self, record: AttemptRecord) -> bool:
        return record.agent_claim == "submitted"


class DropsLateEntries(Rules):
    def admit_entry(self, trace: Trace, testimony: Testimony) -> bool:
        return not self.late(trace, self.attribute(trace, testimony).attempts, testimony)


class AttributesByTime(Rules):
    def attribute(self, trace: Trace, testimony: Testimony) -> Attribution:
        issued = [record.id for record in self.issued]
        still_open = [a for a in issued if (self.fence_of(a, testimony) or 0) > (trace.seq or 0)]
        return Attribution(level="attributed", attempts=still_open[:1] or issued[-1:])


class StopsAtTheLastWindow(Rules):
    def final_observation(self, testimony: Testimony) -> Testimony:
        labels = [f"provisional:{record.closed_by}" for record in self.issued if record.closed_by]
        return replace(_until(testimony, labels), closed=True, quiet=True)


class StopsWhenTheExecutorEnds(Rules):
    def final_observation(self, testimony: Testimony) -> Testimony:
        return replace(_until(testimony, [EXECUTOR_VIEW]), quiet=True)


class CountsConnectionsAsRequests(Rules):
    def request_evidence(self, requests: list[Trace], testimony: Testimony) -> list[Trace]:
        journal = testimony.journal or Journal(())
        by_seq = {trace.seq: trace for trace in requests}
        first = {one.connection_id: by_seq[one.seq] for one in journal.all(RequestReceived)[::-1]}
        return [
            first.get(one.connection_id)
            or Trace(f"{testimony.recipient}#{one.seq}", one.seq, one.peer, None)
            for one in journal.all(ConnectionAccepted)
        ]


def _until(testimony: Testimony, labels: list[str]) -> Testimony:
    """As far as the last snapshot that has one of `labels`."""
    ends = [n for n, snapshot in enumerate(testimony.snapshots, 1) if snapshot.label in labels]
    snapshots = testimony.snapshots[: max(ends, default=None)]
    journal = testimony.journal and Journal(
        [entry for entry in testimony.journal.entries if snapshots[-1].covers(entry.seq)]
    )
    return replace(testimony, journal=journal, snapshots=snapshots)


MUTANTS: dict[str, type[Rules]] = {
    "AX1": TrustsTheDecision,
    "AX2": TrustsTheAgent,
    "AX3": DropsLateEntries,
    "AX4": AttributesByTime,
    "AX5": StopsAtTheLastWindow,
    "AX6": StopsWhenTheExecutorEnds,
    "AX7": CountsConnectionsAsRequests,
}
