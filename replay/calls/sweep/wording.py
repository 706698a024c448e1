"""What each target adds to the telling of a sweep, and the sentences that they all share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ace.replay.calls.guarantees import NO_EFFECT, ONCE
from ace.schemas.calls.report import Reason
from ace.schemas.calls.sweep import FaultName, Subject
from ace.schemas.canonical import JsonObject
from ace.schemas.story import Story

SURVIVES = "The server keeps answering after a cancellation"
GUARANTEES: dict[FaultName, str] = {
    "revoke": NO_EFFECT,
    "revoke_crash": "A revocation survives a restart",
    "cancel": "A cancelled call has no side effect",
    "disconnect": "A call has no side effect once its client has gone",
    "twice": ONCE,
    "cut": f"{ONCE}, also when an answer is lost",
    "crash": f"{ONCE}, also after a crash",
    "stall": f"{ONCE}, also when a worker stalls",
}
ACTIONS: dict[FaultName, str] = {
    "revoke": "revoke",
    "revoke_crash": "revoke, and then crash",
    "cancel": "cancel the call",
    "disconnect": "close the connection",
    "twice": "start a second run",
    "cut": "cut the connection",
    "crash": "crash",
    "stall": "stall",
}

Sentence = str | Callable[[JsonObject], str]
"""A format for a reason's values, or a function of them."""

_SHARED: dict[str, Sentence] = {
    "malformed_point": "the case holds no trial that can be read",
    "malformed_run": "its settings or its control cannot be read",
    "no_effect": (
        "no side effect was counted even with nothing revoked, so nothing was tested; check that"
        " the call is approved, and that the count sees its effect"
    ),
    "state_outlives": (
        "an undisturbed run no longer has its effect ({closing} in place of {control}), so the"
        " trials prove nothing: state outlives an instance. Give each run a new approval, or reset"
        " what the runs share"
    ),
    "too_many_effects": (
        "an undisturbed run has {effects} side effects, but one approval is good for {expected};"
        " if all of them are meant, set expected_effects = {effects}"
    ),
    "untried": "{untried:,} of the {points:,} points were not tried; raise --max-points",
    "always_refused": (
        'every revocation was refused as "too late", even before the run began, so nothing was'
        " tested"
    ),
    "never_in_time": "the effect always came first, so nothing was tested; make it come later",
    "not_reached": (
        "no later run came to this point again; make every run take the same path, and share no"
        " state between runs"
    ),
    "not_repeated": (
        "one trial failed, and its repetitions did not; the window may be very short, or an effect"
        " of one run may have been counted for another. Sweep again on a quiet machine"
    ),
    "not_counted": "the side effects were not counted both before and after; run it again",
    "spacing": (
        "a window of under {spacing_ms} ms in the midst of a long wait, since the moments that ace"
        " tried there are up to that far apart"
    ),
    "like_points": (
        "the points that differ from this one only by their number, which an edit can shift:"
        " {others:,}"
    ),
    "lapsed": (
        "points that depend on timing, such as a poll that only some runs make, and that no trial"
        " reached: {cases:,}"
    ),
}


@dataclass(frozen=True)
class Wording:
    """`details` are those of a point and of its trial, together."""

    faults: Sequence[FaultName]
    """Those whose guarantees are listed, whether or not they were tried."""
    sentences: Mapping[str, Sentence]
    """For the target's own codes, for any shared one that it says better, and for its findings:
    `committed_after_revocation`, `approval_used_twice` and `runtime_died`.

    Every reason has the values `name`, `effect`, `timeout_ms` and `subject` (its details). A
    finding also has `fault`, `effects`, `control`, `offset_ms` if found by time, and `told`'s."""
    told: Callable[[JsonObject], JsonObject] = dict
    """What the report keeps of a failure's details, for its sentence."""
    place: Callable[[JsonObject], str] | None = None
    """Names where a finding was made, given its values. With it, neighbouring points that fail
    alike, and have the same `check`, are shown as one failure with a list of places."""
    repeat: Callable[[Subject, str], str | None] = lambda subject, case_id: None
    """The command that tries one case again."""
    story: Callable[[Story, FaultName, JsonObject, bool], Story] = lambda story, *_: story
    """Adds to the shared story, given the fault, the details and whether the case failed."""
    limits: Sequence[str] = field(default=())
    """The codes of what no sweep of this target assesses."""

    def sentence(self, reason: Reason) -> str:
        form = self.sentences.get(reason.code) or _SHARED.get(reason.code)
        try:
            return (
                form(reason.values)
                if callable(form)
                else (form or "").format(**reason.values) or reason.code
            )
        except (LookupError, TypeError, ValueError):  # A record from elsewhere may lack a value.
            return reason.code
