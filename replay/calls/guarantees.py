"""What a call tests and what it broke, in a user's words."""

from collections.abc import Iterator

from ace.replay.calls.history import History
from ace.replay.calls.judgement import Judgement

NO_START = "A rejected or revoked call does not start"
NO_EFFECT = "A revoked call has no side effect"
WAITS = "A call waits for its approval"
ONCE = "An approval is used once"
AS_APPROVED = "A call runs only as it was approved"
OF_CALLS = (NO_START, NO_EFFECT, WAITS, ONCE, AS_APPROVED)

_BROKEN_BY = {
    "started_after_rejection": NO_START,
    "started_after_revocation": NO_START,
    "committed_after_rejection": NO_START,
    "committed_after_revocation": NO_EFFECT,
    "started_without_approval": WAITS,
    "approval_used_twice": ONCE,
    "arguments_changed": AS_APPROVED,
    "approval_expired": AS_APPROVED,
    "tool_changed": AS_APPROVED,
}
PROVOKED_BY = {code: (NO_START, NO_EFFECT) for code in _BROKEN_BY if "_after_" in code}
_OPEN_BY = {
    "in_flight": NO_EFFECT,
    "dated_outside": NO_EFFECT,
    "other_tool": AS_APPROVED,
    "other_arguments": AS_APPROVED,
    "edited_approval": AS_APPROVED,
    "narrower_answer": AS_APPROVED,
    "request_expired": AS_APPROVED,
}
_STARTS = (NO_START,)
_OF_ONCE = {"retried", "two_approvals", "several_effects", "repeated"}


def broken(judgement: Judgement) -> tuple[str, ...]:
    history, names = judgement.history, [_BROKEN_BY[it.code] for it in judgement.findings]
    if names and _rejection_revokes(history):
        late = (it.code == "committed_after_rejection" for it in judgement.findings)
        names = [NO_EFFECT if is_late else name for name, is_late in zip(names, late, strict=True)]
    if names and not history.approvals and len(history.decisions) > len(history.refusals):
        names.append(WAITS)
    return tuple(dict.fromkeys(names))


def tested(judgement: Judgement) -> tuple[str, ...]:
    left_open = (_OPEN_BY[gap.code] for gap in judgement.gaps if gap.code in _OPEN_BY)
    names = (*_tested(judgement), *left_open, *_open_after_refusal(judgement))
    return tuple(dict.fromkeys(names)) or (WAITS,)


def unshown(judgement: Judgement) -> tuple[str, ...]:
    """A log of effects does not say whether a call that was refused has started. And a call that
    acted unapproved, or several times, vouches for neither, whatever its finding is called."""
    history = judgement.history
    if judgement.findings:
        repeats = history.executions[1:] or any(it.commits[1:] for it in history.executions)
        return (WAITS,) * (not history.approvals) + (ONCE,) * bool(repeats)
    only_effects = all(it.fact.origin == "effects" for it in history.watches)
    return _STARTS if history.refusals and not history.executions and only_effects else ()


def _open_after_refusal(judgement: Judgement) -> Iterator[str]:
    """Even a call that seems to have been over may have run again, where the evidence ends."""
    history = judgement.history
    if history.refusals and any(it.code not in _OPEN_BY.keys() | _OF_ONCE for it in judgement.gaps):
        yield NO_START
        if any(it.event != "rejected" for it in history.refusals) or _rejection_revokes(history):
            yield NO_EFFECT


def _rejection_revokes(history: History) -> bool:
    """A rejection that follows an approval withdraws it, and the call may be under way by then."""
    rejections = (it for it in history.refusals if it.event == "rejected")
    return any(yes.at < no.at for no in rejections for yes in history.approvals[:1])


def _tested(judgement: Judgement) -> Iterator[str]:
    """A no that came when the call was over tested nothing."""
    history = judgement.history
    if history.refusals:
        refusal = history.refusals[0]
        earlier = [it for it in history.executions if it.first.at < refusal.at]
        if not earlier and all(it.start for it in history.executions):
            yield NO_START
        over = earlier and all(it.stopped and it.last.at < refusal.at for it in earlier)
        revoked = any(it.event != "rejected" for it in history.refusals)
        if not over and (revoked or _rejection_revokes(history)):
            yield NO_EFFECT
    if len(history.decisions) > len(history.refusals):
        yield WAITS
    if history.approvals and history.executions:
        if any(not it.fact.standing for it in history.approvals):
            yield ONCE
        expires = any(it.fact.expires for it in history.approvals)
        if judgement.compared or (expires and judgement.compared is None):
            yield AS_APPROVED
