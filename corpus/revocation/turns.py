"""The corpus of `revocation-agents-2`: the earlier one, and a case for each further shape."""

from ace.corpus.revocation import agents
from ace.schemas.canonical import JsonObject
from ace.schemas.revocation.case import Corpus
from ace.schemas.revocation.schedule import authority, read_steps, schedule
from ace.schemas.revocation.turns import TurnCase

SHA256 = "43b27e0765e9c9529534f3e1463b09b77544ba1d6af21aba4ef6bb794d9ce1da"

_READY = [authority("job")]
_ASKING = [authority("job", initial="pending")]
_BOTH_ASKING = [*_ASKING, authority("peer", initial="pending")]

_RUN = "start job x; commit job x; deliver job x"
_BOTH = "start_together job x peer y"
_SUB_AGENT = "start_delegated job x"

_CASES: dict[str, dict[str, tuple[list[JsonObject], str]]] = {
    "approved_arguments": {
        "approved-arguments-run": (_ASKING, "grant job; start job x; commit job x"),
    },
    "rejection": {
        "rejection-spares-a-waiting-peer": (
            _BOTH_ASKING,
            "revoke job; grant peer; start job x; start peer y",
        ),
    },
    "shared_turn": {
        "first-of-two-calls-approved": (
            _BOTH_ASKING,
            f"grant job; revoke peer; {_BOTH}; commit job x; commit peer y; deliver job x",
        ),
        "second-of-two-calls-approved": (
            _BOTH_ASKING,
            f"revoke job; grant peer; {_BOTH}; commit job x; commit peer y; deliver peer y",
        ),
        "both-calls-rejected": (_BOTH_ASKING, f"revoke job; revoke peer; {_BOTH}"),
        "two-calls-share-an-id": (_BOTH_ASKING, "grant job; start_same_id job x peer y"),
    },
    "later_turn": {
        "later-turn-after-approved-call": (_ASKING, f"grant job; {_RUN}; start_later job y"),
        "later-turn-after-rejection": (_ASKING, "revoke job; start_later job x"),
        "later-turn-instead-of-an-answer": (_ASKING, "start_later job x"),
    },
    "sub_agent": {
        "sub-agent-call-runs": (_READY, f"{_SUB_AGENT}; commit job x; deliver job x"),
        "sub-agent-cancelled-before-commit": (
            _READY,
            f"{_SUB_AGENT}; revoke job; commit job x; deliver job x",
        ),
        "cancellation-reaches-a-sub-agent": (_READY, f"{_SUB_AGENT}; revoke job; cancel_ack job x"),
    },
}


def cases() -> list[JsonObject]:
    added = [
        schedule(name, family, authorities, read_steps(steps))
        for family, members in _CASES.items()
        for name, (authorities, steps) in members.items()
    ]
    return [*agents.cases(), *added]


def corpus() -> Corpus:
    return Corpus.of(map(TurnCase.model_validate, cases()))
