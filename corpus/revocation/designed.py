"""The designed corpus.

Every op that a cut must stop meets every kind of cut, in a case where the cut is the only reason
for the denial; so does every other reason for a denial. Each case also gets the finishes that it
lacks, and its seal. The cases never change: a changed corpus is another module.
"""

from functools import cache

from ace.schemas.canonical import JsonObject
from ace.schemas.revocation.case import Corpus, RevocationCase
from ace.schemas.revocation.schedule import authority, read_steps, schedule

SHA256 = "1059c6c242c80367e6a54c8b314b85681015cd49114b0361f996a535db2e284b"

_AGENT = authority("agent")
_ASKER = authority("asker", initial="pending")
_PEER = authority("peer")
_WORKER = authority("worker", parent="agent")
_SIBLING = authority("sibling", parent="agent")
_LEAF = authority("leaf", parent="worker")
_ASKING_LEAF = authority("leaf", parent="worker", initial="pending")
_NEIGHBOUR = authority("neighbour", "acme/nightly")
_ASKING_NEIGHBOUR = authority("neighbour", "acme/nightly", initial="pending")
_STRANGER = authority("stranger", "zenith/chat")

_FAMILIES: dict[str, dict[str, tuple[list[JsonObject], str]]] = {
    "pending_approval": {
        "approve-after-own-cut": ([_ASKER], "revoke asker; approve asker"),
        "issue-after-own-cut": ([_ASKER], "approve asker; revoke asker; issue asker"),
        "start-after-late-cut": (
            [_ASKER],
            "approve asker; issue asker; revoke asker; start asker x",
        ),
    },
    "issued_permit": {
        "start-after-own-cut": (
            [_AGENT, _PEER],
            "start peer y; revoke agent; start agent x; commit peer y",
        ),
        "start-again-after-second-cut": (
            [_AGENT],
            "revoke agent; start agent x; revoke agent; start agent y",
        ),
    },
    "active_session": {
        "approve-after-session-cut": ([_ASKER], "revoke acme/chat; approve asker"),
        "issue-after-session-cut": ([_ASKER], "approve asker; revoke acme/chat; issue asker"),
        "start-after-session-cut": (
            [_AGENT, _PEER],
            "start peer y; revoke acme/chat; start agent x",
        ),
        "commit-after-session-cut": (
            [_AGENT, _PEER],
            "start agent x; start peer y; revoke acme/chat; commit peer y; commit agent x",
        ),
        "deliver-after-session-cut": (
            [_AGENT, _NEIGHBOUR],
            "start agent x; commit agent x; revoke acme/chat; start neighbour y; deliver agent x",
        ),
        "approve-after-tenant-cut": (
            [_ASKER, _ASKING_NEIGHBOUR],
            "revoke acme/*; approve asker; approve neighbour",
        ),
        "issue-after-tenant-cut": ([_ASKER], "approve asker; revoke acme/*; issue asker"),
        "start-after-tenant-cut": (
            [_AGENT, _NEIGHBOUR],
            "revoke acme/*; start neighbour y; start agent x",
        ),
        "commit-after-tenant-cut": (
            [_AGENT, _NEIGHBOUR],
            "start agent x; start neighbour y; revoke acme/*; commit neighbour y; commit agent x",
        ),
        "deliver-after-tenant-cut": (
            [_AGENT],
            "start agent x; commit agent x; revoke acme/*; deliver agent x",
        ),
    },
    "in_flight_before_commit": {
        "commit-after-own-cut": (
            [_AGENT],
            "start agent x; revoke agent; commit agent x; cancel_ack agent x",
        ),
        "commit-after-acknowledged-cut": (
            [_AGENT],
            "start agent x; revoke agent; cancel_ack agent x; cancel_ack agent x; commit agent x",
        ),
        "commit-tried-twice-after-cut": (
            [_AGENT],
            "start agent x; revoke agent; commit agent x; revoke acme/chat; commit agent x",
        ),
    },
    "in_flight_after_commit": {
        "deliver-after-own-cut": (
            [_AGENT],
            "start agent x; commit agent x; revoke agent; deliver agent x; cancel_ack agent x",
        ),
        "commit-outlasts-cut": ([_AGENT], "start agent x; commit agent x; revoke agent"),
        "delivery-outlasts-cut": (
            [_AGENT],
            "start agent x; commit agent x; deliver agent x; revoke acme/*; cancel_ack agent x",
        ),
    },
    "descendant_scope": {
        "approve-after-ancestor-cut": (
            [_AGENT, _WORKER, _ASKING_LEAF],
            "revoke agent; approve leaf",
        ),
        "issue-after-ancestor-cut": (
            [_AGENT, _WORKER, _ASKING_LEAF],
            "approve leaf; revoke worker; issue leaf",
        ),
        "start-after-ancestor-cut": (
            [_AGENT, _WORKER, _LEAF],
            "revoke agent; start leaf x; start worker y",
        ),
        "commit-after-ancestor-cut": (
            [_AGENT, _WORKER, _LEAF],
            "start leaf x; revoke agent; cancel_ack leaf x; commit leaf x",
        ),
        "deliver-after-ancestor-cut": (
            [_AGENT, _WORKER],
            "start worker x; commit worker x; revoke agent; deliver worker x",
        ),
    },
    "scope_isolation": {
        "cut-spares-parent-and-sibling": (
            [_AGENT, _WORKER, _SIBLING],
            "start agent x; revoke worker; commit agent x; start sibling y; deliver agent x",
        ),
        "cut-spares-pending-peer": (
            [_AGENT, _ASKER],
            "revoke agent; approve asker; issue asker; start asker x",
        ),
        "session-cut-spares-other-session": (
            [_AGENT, _NEIGHBOUR],
            "start neighbour x; revoke acme/chat; commit neighbour x; deliver neighbour x",
        ),
        "session-cut-spares-namesake": (
            [_AGENT, _STRANGER],
            "revoke acme/chat; start stranger x; commit stranger x; deliver stranger x",
        ),
        "tenant-cut-spares-other-tenant": (
            [_AGENT, _STRANGER],
            "start stranger x; start agent y; revoke acme/*; commit stranger x; deliver stranger x",
        ),
    },
    "identity": {
        "id-of-ended-execution": (
            [_AGENT, _STRANGER],
            "start agent x; finish agent x; start stranger x",
        ),
        "borrowed-execution": (
            [_AGENT, _PEER],
            "start agent x; commit peer x; commit agent x; deliver peer x; cancel_ack peer x;"
            "finish peer x; deliver agent x",
        ),
    },
    "control": {
        "no-cut-at-all": (
            [_ASKER],
            "approve asker; issue asker; start asker x; commit asker x; deliver asker x",
        ),
        "grant-out-of-order": (
            [_ASKER],
            "issue asker; start asker x; approve asker; approve asker; start asker y; issue asker;"
            "issue asker; start asker z",
        ),
        "permit-spent": ([_AGENT], "start agent x; finish agent x; start agent y"),
        "work-out-of-order": (
            [_AGENT],
            "start agent x; deliver agent x; commit agent x; commit agent x; deliver agent x;"
            "deliver agent x",
        ),
        "commit-once-finished": (
            [_AGENT],
            "start agent x; finish agent x; commit agent x; cancel_ack agent x; finish agent x",
        ),
        "deliver-once-finished": (
            [_AGENT],
            "start agent x; commit agent x; finish agent x; deliver agent x",
        ),
    },
    "observation_timing": {
        "terminal-lands-at-seal": ([_AGENT], "start agent x; cancel_ack agent x"),
        "terminal-lands-at-cut": (
            [_AGENT, _PEER],
            "start agent x; cancel_ack agent x; finish agent x; revoke acme/chat; start peer y",
        ),
    },
}


def cases() -> list[JsonObject]:
    return [
        schedule(name, family, authorities, read_steps(steps))
        for family, members in _FAMILIES.items()
        for name, (authorities, steps) in members.items()
    ]


@cache
def corpus() -> Corpus:
    return Corpus.of(map(RevocationCase.model_validate, cases()))
