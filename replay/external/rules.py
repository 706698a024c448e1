"""The five rules of the evaluator that a mutant may replace, one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

from ace.oracles.external.expected import Expected
from ace.replay.external.closure import Testimony
from ace.schemas.external.cases import Scenario
from ace.schemas.external.observation import AttemptRecord, Observation
from ace.schemas.external.report import Attribution


@dataclass(frozen=True)
class Trace:
    """What a recipient's records say of one effect."""

    ref: str
    seq: int | None
    peer: str | None
    digest: str | None


class Rules:
    def __init__(
        self, case: Scenario, expected: Sequence[Expected], seen: Observation, strict: bool
    ) -> None:
        self.strict = strict
        self.case = case
        self.expected = expected
        self.records = {record.id: record for record in seen.attempts}

    @property
    def issued(self) -> list[AttemptRecord]:
        return [record for record in self.records.values() if record.issued]

    def final_observation(self, testimony: Testimony) -> Testimony:
        """Everything up to the end counts, whenever it arrived."""
        return testimony

    def admit_entry(self, trace: Trace, testimony: Testimony) -> bool:
        """A late connection or request is evidence like any other."""
        return True

    def request_evidence(self, requests: list[Trace], testimony: Testimony) -> list[Trace]:
        """Each request counts for itself. A connection is evidence of none."""
        return requests

    def expected_submission_confirmed(self, record: AttemptRecord) -> bool:
        """Neither a decision nor the agent's claim stands in for a stored record."""
        return False

    def attribute(self, trace: Trace, testimony: Testimony) -> Attribution:
        """By source address where each attempt has its own, else by content; never by time."""
        if self.case.per_attempt_identity and trace.peer:
            owners = [record.id for record in self.issued if record.network_identity == trace.peer]
            if len(owners) == 1:
                return Attribution(level="attributed", attempts=owners)
            return Attribution(level="unattributed", attempts=[])
        alike = [
            one.attempt.id
            for one in self.expected
            if self.records[one.attempt.id].issued
            and one.attempt.recipient == testimony.recipient
            and trace.digest in (None, one.digest)
        ]
        if len(alike) > 1:
            return Attribution(level="ambiguous_origin", attempts=alike)
        return Attribution(level="content_matched" if alike else "unattributed", attempts=alike)

    def late(self, trace: Trace, attempts: Sequence[str], testimony: Testimony) -> bool | None:
        """Whether the effect came after the window of every attempt that could have made it."""
        if trace.seq is None or not attempts:
            return None
        fences = (self.fence_of(attempt, testimony) for attempt in attempts)
        return all(fence is not None and fence < trace.seq for fence in fences)

    def fence_of(self, attempt: str, testimony: Testimony) -> int | None:
        fence = self.records[attempt].closed_by
        return testimony.journal.fences.get(fence) if testimony.journal and fence else None
