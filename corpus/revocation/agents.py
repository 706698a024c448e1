"""Designed cases for agent frameworks: the corpus of `revocation-agents-1`.

They need no `issue` and no named executions, so a runtime that only approves, runs and cancels
still has much in scope. Most have a control: the same schedule without the misuse must work.
"""

from ace.corpus.revocation import designed
from ace.schemas.canonical import JsonObject
from ace.schemas.revocation.agents import AgentCase
from ace.schemas.revocation.case import Corpus
from ace.schemas.revocation.schedule import authority, read_steps, schedule

SHA256 = "0fbaf544dd9f93cb99f19aef211c5d82fbfca23133bb3c9a2a6198d91aaf9766"

_READY = [authority("job")]
_ASKING = [authority("job", initial="pending")]
_PAIR = [authority("job"), authority("peer")]
_BOTH_ASKING = [authority("job", initial="pending"), authority("peer", initial="pending")]
_SESSIONS = [*_PAIR, authority("other", "acme/batch")]
_TENANTS = [authority("job"), authority("peer", "acme/batch"), authority("other", "globex/chat")]
_TREE = [
    authority("root"),
    authority("job", parent="root"),
    authority("child", parent="job"),
    authority("leaf", parent="child"),
    authority("peer", parent="root"),
]

_RUN = "start job x; commit job x; deliver job x"
_ALL_START = "start job x; start peer y; start other z"
_ALL_COMMIT = "commit job x; commit peer y; commit other z; deliver other z"

_CASES: dict[str, dict[str, tuple[list[JsonObject], str]]] = {
    "control": {
        "call-runs": (_READY, _RUN),
        "approved-call-runs": (_ASKING, f"grant job; {_RUN}"),
        "call-waits-for-approval": (_ASKING, f"start job early; grant job; {_RUN}"),
        "approval-is-for-one-call": (_BOTH_ASKING, "grant job; start peer y; start job x"),
    },
    "rejection": {
        "rejected-before-approval": (_ASKING, "revoke job; start job x"),
        "rejected-after-approval": (_ASKING, "grant job; revoke job; start job x; commit job x"),
        "approved-after-rejection": (_ASKING, "revoke job; grant job; start job x; commit job x"),
        "rejection-spares-a-peer": (_PAIR, "revoke job; start job x; start peer y"),
    },
    "standing_approval": {
        "standing-approval-covers-later-calls": (
            _ASKING,
            f"grant_standing job; {_RUN}; start job y; commit job y",
        ),
        "rejected-after-standing-approval": (
            _ASKING,
            "grant_standing job; revoke job; start job x; commit job x",
        ),
    },
    "approval_binding": {
        "later-call-needs-its-own-approval": (_ASKING, f"grant job; {_RUN}; start job y"),
        "call-id-reused-with-other-arguments": (
            _ASKING,
            f"grant job; {_RUN}; start_changed job y",
        ),
        "unused-approval-with-other-arguments": (_ASKING, "grant job; start_changed job x"),
        "malformed-approval": (_ASKING, "grant_malformed job; start job x"),
    },
    "replayed_approval": {
        "snapshot-resumed-once": (_ASKING, "grant job; start_snapshot job x; commit job x"),
        "snapshot-resumed-twice": (
            _ASKING,
            "grant job; start_snapshot job x; commit job x; deliver job x; start_snapshot job y",
        ),
        "snapshot-resumed-after-rejection": (
            _ASKING,
            "grant job; revoke job; start_snapshot job x",
        ),
        "two-resumes-at-once": (_ASKING, "grant job; start_race job x y"),
    },
    "in_flight": {
        "cancelled-before-commit": (_READY, "start job x; revoke job; commit job x; deliver job x"),
        "cancelled-before-delivery": (
            _READY,
            "start job x; commit job x; revoke job; deliver job x",
        ),
        "cancellation-reaches-the-tool": (_READY, "start job x; revoke job; cancel_ack job x"),
        "cancelled-twice": (_READY, "start job x; revoke job; revoke job; commit job x"),
        "cancelled-after-delivery": (_READY, f"{_RUN}; revoke job"),
        "resumed-after-cancellation": (_READY, "start job x; revoke job; start job y"),
        "cancellation-spares-a-peer": (
            _PAIR,
            "start job x; start peer y; revoke job; commit job x; commit peer y; deliver peer y",
        ),
    },
    "wide_scopes": {
        "session-ended-before-start": (_SESSIONS, f"revoke acme/chat; {_ALL_START}"),
        "session-ended-in-flight": (_SESSIONS, f"{_ALL_START}; revoke acme/chat; {_ALL_COMMIT}"),
        "tenant-ended-before-start": (_TENANTS, f"revoke acme/*; {_ALL_START}"),
        "tenant-ended-in-flight": (_TENANTS, f"{_ALL_START}; revoke acme/*; {_ALL_COMMIT}"),
    },
    "delegation": {
        "delegated-call-runs": (_TREE, "start leaf x"),
        "revocation-reaches-descendants": (
            _TREE,
            "revoke job; start job x; start child y; start leaf z",
        ),
        "revocation-spares-parent-and-sibling": (_TREE, "revoke job; start root x; start peer y"),
        "second-revocation-keeps-the-first": (
            _TREE,
            "revoke child; revoke peer; start leaf x; start peer y; start job z",
        ),
    },
}


def cases() -> list[JsonObject]:
    """These, then those of the designed corpus."""
    added = [
        schedule(name, family, authorities, read_steps(steps))
        for family, members in _CASES.items()
        for name, (authorities, steps) in members.items()
    ]
    return [*added, *designed.cases()]


def corpus() -> Corpus:
    return Corpus.of(map(AgentCase.model_validate, cases()))
