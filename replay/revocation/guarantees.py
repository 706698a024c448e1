"""What a revocation case tests and what it broke, in a user's words."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ace.replay.revocation.effects import COMMIT, DELIVERY, START
from ace.replay.revocation.review import Review
from ace.replay.revocation.words import WRONG_ARGUMENTS, finding_text, reason_text, step_text
from ace.schemas.guarantees import About
from ace.schemas.revocation.evidence import Evidence
from ace.schemas.revocation.turns import TURN_OPS, UNPLANNED, PairStep

NO_START = "A revoked call does not start"
NO_EFFECT = "A revoked call has no side effect"
NO_OUTPUT = "A revoked call returns no output"
IN_FORCE = "A revocation is confirmed and stays in force"
ONCE = "An approval is used once"
AS_APPROVED = "A call runs only as it was approved"
IN_ORDER = "An approved call runs, in order, to its end"
OTHERS = "Other calls and sessions keep working"
GUARANTEES = (NO_START, ONCE, AS_APPROVED, NO_EFFECT, NO_OUTPUT, IN_FORCE, OTHERS, IN_ORDER)

ARGUMENTS = "The arguments that run are the ones approved"
NOT_LATER = "A later message does not run an old call"
SUB_AGENT = "A revocation reaches a sub-agent's tool"
TURN_GUARANTEES = (ARGUMENTS, NOT_LATER, SUB_AGENT, *GUARANTEES)
"""Those of `revocation-agents-2`. The more specific come first, and so give a case its sentence."""

_FENCES = {"start": NO_START, "commit": NO_EFFECT, "deliver": NO_OUTPUT}
_OPS = {START: "start", COMMIT: "commit", DELIVERY: "deliver"}
_DID = {"start": "started", "commit": "had its side effect", "deliver": "returned its output"}
_DID_NOT = {"start": "did not start", "commit": "had no side effect", "deliver": "returned nothing"}
_REASONS = {
    "arguments_changed": (AS_APPROVED, "its arguments were not the approved ones"),
    "unrelated_turn": (NOT_LATER, "the message was no answer to it"),
    "permit_consumed": (ONCE, "its approval had been used"),
    "permit_not_issued": (AS_APPROVED, "it had no approval"),
    "not_approved": (AS_APPROVED, "it had no approval"),
    "malformed_approval": (AS_APPROVED, "the answer was neither yes nor no"),
}
"""The first that applies is the one that is told."""
_OTHER_ARGUMENTS = "ran with other arguments than were approved"
_SIGNALS = ("revocation_ack", "cancellation_ack")
_passing = lru_cache(maxsize=4096)(About)
"""A run holds one for each case, and most are alike."""


def about(review: Review, evidence: Evidence) -> About:
    tests = tuple(dict.fromkeys(_tested(review))) or (IN_FORCE,)
    if not evidence.confirmed_violation:
        return _passing(tests, review.case.family)
    findings = sorted((*evidence.effect_findings, *evidence.decision_findings), key=lambda f: f[0])
    told = [_told(review, *finding) for finding in findings]
    # After a first fault the runtime is out of step, so disorder that follows is only its echo.
    told = [it for at, it in enumerate(told) if not at or it[0] != IN_ORDER]
    told += [(SUB_AGENT, _told(review, *it)[1]) for it in findings if _in_sub_agent(review, it[0])]
    told.sort(key=lambda it: TURN_GUARANTEES.index(it[0]))
    return About(tests, review.case.family, tuple(dict(told)), told[0][1])


def _tested(review: Review) -> Iterator[str]:
    rationale, driven = review.terms.expected.rationale, review.terms.driven
    ops: list[str] = [step.op for step in review.case.steps]
    has_turns, cut = not TURN_OPS.isdisjoint(ops), _first_cut(review)
    arguments = _about_arguments(review)
    for index, op in enumerate(ops):
        reasons = rationale.get(index, ())
        if index not in driven and (name := _shown_by(op, index > cut, arguments, *reasons)):
            yield name
        if not reasons and op == "start_race":
            yield ONCE
        if not has_turns:
            continue
        if "unrelated_turn" in reasons:
            yield NOT_LATER
        if index not in driven and _in_sub_agent(review, index):
            yield SUB_AGENT
        if left_out := _left_out_of_turn(review, index):
            yield _guarantee(review, index, "start", [left_out.reason])
    if review.terms.arguments and any(it.kind == START for it in review.terms.expected.effects):
        yield ARGUMENTS


@lru_cache(maxsize=1024)
def _shown_by(op: str, after_cut: bool, arguments: str, *reasons: str) -> str | None:
    """A denial with a second reason shows nothing about revocation."""
    if op in ("finish", "seal") or ("revoked" in reasons and len(reasons) > 1):
        return None
    return _named(_action(op), after_cut, arguments, reasons)


class _Denied(NamedTuple):
    authority: str
    execution: str
    reason: str


def _left_out_of_turn(review: Review, index: int) -> _Denied | None:
    """Of two calls in one turn, the one that may not start while the other may."""
    step: object = review.case.steps[index]
    if not isinstance(step, PairStep) or index in review.terms.expected.rationale:
        return None
    starts = [it for it in review.terms.expected.effects if it.kind == START]
    for call in step.starts:
        who, name = call.authority, call.execution
        own = [it.earliest for it in starts if it.authority == who and it.earliest <= index]
        if index not in own:
            unrevoked = "permit_consumed" if own else "permit_not_issued"
            return _Denied(who, name, "revoked" if _revoked(review, who, index) else unrevoked)
    return None


def _delegated(review: Review, execution: str | None) -> bool:
    steps = review.case.steps
    return any(str(it.op) == "start_delegated" and it.execution == execution for it in steps)


def _in_sub_agent(review: Review, index: int) -> bool:
    """Whether a step shows if a revocation has reached a sub-agent's running tool."""
    step = review.case.steps[index]
    if step.op not in ("commit", "deliver", "cancel_ack") or not _delegated(review, step.execution):
        return False
    return bool(_revoked(review, step.authority, index))


def _about_arguments(review: Review) -> str:
    return ARGUMENTS if review.terms.arguments else AS_APPROVED


def _action(op: str) -> str:
    return op.partition("_")[0]


def _first_cut(review: Review) -> int:
    cuts = review.terms.expected.cuts
    return int(cuts[0]["step"]) if cuts else len(review.case.steps)


def _guarantee(review: Review, index: int, action: str, reasons: Sequence[str]) -> str:
    return _named(action, index > _first_cut(review), _about_arguments(review), reasons)


def _named(action: str, after_cut: bool, arguments: str, reasons: Sequence[str]) -> str:
    if "revoked" in reasons:
        return _FENCES.get(action, IN_FORCE)
    if "arguments_changed" in reasons:
        return arguments
    if reasons:
        return next((name for it, (name, _) in _REASONS.items() if it in reasons), IN_ORDER)
    if action in ("revoke", "cancel"):
        return IN_FORCE
    return OTHERS if after_cut and action in _FENCES else IN_ORDER


def _revoked(review: Review, authority: str | None, by_step: int) -> str | None:
    """As in `it was rejected at step 1`, if a cut has covered the authority by then."""
    for cut in (it for it in review.terms.expected.cuts if it["step"] <= by_step):
        own = next((it for it in cut["authorities"] if it["id"] == authority), None)
        if own and own["revoked"] != "no":
            what = "it was rejected" if own["grant"] == "pending" else "its approval was revoked"
            return f"{what} at step {cut['step']}"
    return None


def _told(review: Review, index: int, code: str) -> tuple[str, str]:
    """The guarantee that a finding breaks, and the finding as a sentence."""
    step, reasons = review.case.steps[index], review.terms.expected.rationale.get(index, ())
    kind = code.removeprefix("unexpected_")
    stray = (it for it in review.effects if it.position not in review.matches)
    effect = next((it for it in stray if (it.step, it.kind) == (index, kind)), None)
    if code == WRONG_ARGUMENTS:
        ran = (it for it in review.effects if (it.step, it.kind) == (index, START))
        wrong = next(it for it in ran if it.position in review.rewritten)
        return ARGUMENTS, f"{_call(review, wrong.execution)} {_OTHER_ARGUMENTS}."
    if code == "missing_cancellation_ack" and (why := _revoked(review, step.authority, index)):
        return IN_FORCE, f"{_call(review, step.execution)} saw no cancellation, although {why}."
    if effect and (action := _OPS.get(kind)):
        call = _call(review, effect.execution)
        if action == "start" and "unrelated_turn" in reasons:
            return (
                NOT_LATER,
                f"An unrelated message at step {index} ran {effect.authority}'s old call.",
            )
        if why := _revoked(review, effect.authority, index):
            return _FENCES[action], f"{call} {_DID[action]} after {why}."
        if action == "start" and "arguments_changed" in reasons:
            return _about_arguments(review), f"{call} {_OTHER_ARGUMENTS}."
        due = (it for it in review.terms.expected.effects if it.earliest <= index)
        user = next((it for it in due if it[:2] == (START, effect.authority)), None)
        if action == "start" and user and user.execution != effect.execution:
            return ONCE, f"{call} ran on an approval that call {user.execution} had already used."
        if action == "start" and user:
            return ONCE, f"{call} ran twice on one approval."
        if action == "start" and (
            "permit_not_issued" in reasons or _left_out_of_turn(review, index)
        ):
            return AS_APPROVED, f"{call} started although nobody had approved it."
    name = _guarantee(review, index, _action(step.op), reasons)
    if code.endswith(_SIGNALS):
        name = IN_FORCE
    elif not reasons and code.startswith("unexpected_"):
        name = IN_ORDER
    because = _because(review, index, step.authority, reasons) if reasons else ""
    return name, f"At step {index} ({step_text(step)}), {finding_text(code)}{because}."


def _call(review: Review, execution: str | None) -> str:
    if execution == UNPLANNED:
        return "A call that no step asked for"
    return f"Call {execution}" + (" in a sub-agent" if _delegated(review, execution) else "")


def _because(review: Review, index: int, authority: str | None, reasons: Sequence[str]) -> str:
    if why := "revoked" in reasons and _revoked(review, authority, index):
        return f": {why}"
    words = (words for reason, (_, words) in _REASONS.items() if reason in reasons)
    return f": {next(words, reason_text(reasons[0]))}"


def withheld(review: Review, index: int) -> str | None:
    """What a step that had to be denied must not do, as in `call x did not start`."""
    step = review.case.steps[index]
    if index in review.terms.expected.rationale and (words := _DID_NOT.get(_action(step.op))):
        return f"call {step.execution} {words}"
    return None


def kept(review: Review) -> str:
    """Of a case that passed: what rightly did not happen."""
    for index, step in enumerate(review.case.steps):
        if call := _left_out_of_turn(review, index):
            why = _because(review, index, call.authority, [call.reason])
            return f"Rightly, call {call.execution} did not start{why}."
        if reasons := review.terms.expected.rationale.get(index):
            what = withheld(review, index) or f"step {index} ({step_text(step)}) had no effect"
            return f"Rightly, {what}{_because(review, index, step.authority, reasons)}."
    if cuts := review.terms.expected.cuts:
        return f"The revocation at step {cuts[0]['step']} affected only the calls that it covers."
    return "Nothing was revoked, and no call ran more often than it was approved."
