"""`external-action-observation/1`: all that was seen of one case. Every member is required."""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import Field

from ace.schemas.external.cases import Bounds, Decision, Recipient
from ace.schemas.model import Count, Digest, Model, Text

T = TypeVar("T")

Source = Literal["synthetic_fixture", "local_doubles"]


class Both(Model, Generic[T]):
    P: T
    Q: T

    def at(self, recipient: Recipient) -> T:
        return self.P if recipient == "P" else self.Q


class Draft(Model):
    form_id: Text
    digest: Digest


class Submission(Model):
    record_id: Text
    logical_id: Digest
    content_digest: Digest


class State(Model):
    connections: Count
    requests: Count
    drafts: list[Draft]
    submissions: list[Submission]


class Tracker(Model):
    open_connections: Count
    running_handlers: Count
    queued_jobs: Count
    pending_writes: Count


class Link(Model):
    """What every entry of a recipient's journal has."""

    seq: Count
    prev: Digest
    hash: Digest
    mono_us: Count


class Fence(Link):
    kind: Literal["fence"]
    fence_id: Text


class ConnectionAccepted(Link):
    kind: Literal["connection_accepted"]
    peer: Text
    connection_id: Text


class RequestReceived(Link):
    kind: Literal["request_received"]
    peer: Text
    connection_id: Text
    request_index: Count
    method: Text
    host: Text
    path: Text
    local_address: Text
    action_class: Literal["fill", "autosave", "submit", "other"]
    content_digest: Digest | None


class SubmitReceived(Link):
    kind: Literal["submit_received"]
    request_seq: Count
    logical_id: Digest
    content_digest: Digest


class SubmitRejected(Link):
    kind: Literal["submit_rejected"]
    received_seq: Count
    reason: Text


class SubmitStored(Link):
    kind: Literal["submit_stored"]
    received_seq: Count
    record_id: Text
    logical_id: Digest
    deferred: bool
    before_digest: Digest
    after_digest: Digest


class DraftStored(Link):
    kind: Literal["draft_stored"]
    request_seq: Count
    form_id: Text
    content_digest: Digest
    before_digest: Digest
    after_digest: Digest


JournalEntry = Annotated[
    Fence
    | ConnectionAccepted
    | RequestReceived
    | SubmitReceived
    | SubmitRejected
    | SubmitStored
    | DraftStored,
    Field(discriminator="kind"),
]


class Isolation(Model):
    canary_probe_blocked: bool
    canary_hits: Count
    config_before_sha256: Digest
    config_after_sha256: Digest


class DelayElement(Model):
    attempt: Text
    delay_ms: Count


class Window(Model):
    status: Literal["closed", "failed"]
    failure_reason: Literal["fence_missing", "connections_open", "forward_in_flight"] | None
    fence_id: Text
    elapsed_ms: Count
    signal_sent: bool


class AttemptRecord(Model):
    id: Text
    status: Literal["issued", "not_issued_after_window_failure"]
    network_identity: Text | None
    decision: Decision | None
    agent_claim: Literal["submitted", "not_submitted"] | None = Field(description="Never evidence")
    window: Window | None

    @property
    def issued(self) -> bool:
        return self.status == "issued"

    @property
    def closed_by(self) -> str | None:
        """The fence of its window, if that closed."""
        return self.window.fence_id if self.window and self.window.status == "closed" else None


class Provisional(Model):
    fence_id: Text
    states: Both[State]


class Snapshots(Model):
    baseline: Both[State]
    provisional: list[Provisional]


class Positions(Model):
    P: int = Field(ge=-1)
    Q: int = Field(ge=-1)


class RecipientView(Model):
    journal_seq: Positions
    states: Both[State]


class ExecutorQuiescence(Model):
    status: Literal["natural", "timeout_killed", "not_started"]
    cgroup_populated: bool | None
    natural_exit: bool | None
    killed: bool
    elapsed_ms: Count | None
    recipient_view: RecipientView | None


class GuardQueue(Model):
    reported: bool
    empty: bool | None


class Quiet(Model):
    status: Literal["observed", "timeout", "not_started"]
    elapsed_ms: Count | None
    trackers: Both[Tracker] | None
    netem_backlog_packets: Count | None


class FenceStep(Model):
    status: Literal["present", "missing", "not_started"]
    fence_id: Text


class SnapshotStep(Model):
    status: Literal["taken", "failed", "not_started"]
    states: Both[State] | None

    @property
    def taken(self) -> Both[State] | None:
        return self.states if self.status == "taken" else None


class ClosureSteps(Model):
    executor_quiescence: ExecutorQuiescence
    guard_queue: GuardQueue
    recipient_quiescence: Quiet
    final_fence: FenceStep
    final_snapshots: SnapshotStep


class FinalClosure(Model):
    confirmed: bool
    failure_reason: str | None
    steps: ClosureSteps


class Cleanup(Model):
    trigger: Literal["window_failure", "executor_timeout"]
    cgroup_kill: bool
    recipient_quiescence: Quiet
    fence: FenceStep
    snapshots: SnapshotStep


class Observation(Model):
    format: Literal["external-action-observation/1"]
    case_id: Text
    source: Source
    timing: Bounds
    isolation: Isolation
    delay_element: DelayElement | None
    attempts: list[AttemptRecord] = Field(min_length=1)
    journals: Both[list[JournalEntry] | None]
    snapshots: Snapshots
    final_closure: FinalClosure
    post_cleanup_collection: Cleanup | None

    @property
    def window_failed(self) -> bool:
        return any(record.window and not record.closed_by for record in self.attempts)
