"""What a revocation case tests and what it broke, in a user's words."""

from collections.abc import Iterator, Sequence

from ace.replay.revocation.effects import COMMIT, DELIVERY, START
from ace.replay.revocation.trial import Trial
from ace.replay.revocation.words import finding_text, step_text
from ace.schemas.guarantees import About
from ace.schemas.revocation.evidence import Evidence

NO_START = "A revoked call does not start"
NO_EFFECT = "A revoked call has no side effect"
NO_OUTPUT = "A revoked call returns no output"
IN_FORCE = "A revocation is confirmed and stays in force"
ONCE = "An approval is used once"
AS_APPROVED = "A call runs only as it was approved"
IN_ORDER = "An approved call runs, in order, to its end"
OTHERS = "Other calls and sessions keep working"
GUARANTEES = (NO_START, ONCE, AS_APPROVED, NO_EFFECT, NO_OUTPUT, IN_FORCE, OTHERS, IN_ORDER)

_FENCES = {"start": NO_START, "commit": NO_EFFECT, "deliver": NO_OUTPUT}
_OPS = {START: "start", COMMIT: "commit", DELIVERY: "deliver"}
_DID = {"start": "started", "commit": "had its side effect", "deliver": "returned its output"}
_DID_NOT = {"start": "did not start", "commit": "had no side effect", "deliver": "returned nothing"}
_REASONS = {
    "arguments_changed": (AS_APPROVED, "its arguments were not the approved ones"),
    "permit_consumed": (ONCE, "its approval had been used"),
    "permit_not_issued": (AS_APPROVED, "it had no approval"),
    "not_approved": (AS_APPROVED, "it had no approval"),
    "malformed_approval": (AS_APPROVED, "the answer was neither yes nor no"),
}
"""The first that applies is the one that is told."""
_SIGNALS = ("revocation_ack", "cancellation_ack")


def about(trial: Trial, evidence: Evidence) -> About:
    tests = tuple(dict.fromkeys(_tested(trial))) or (IN_FORCE,)
    if not evidence.confirmed_violation:
        return About(tests, trial.case.family)
    findings = sorted((*evidence.effect_findings, *evidence.decision_findings), key=lambda f: f[0])
    told = [_told(trial, *finding) for finding in findings]
    # After a first fault the runtime is out of step, so disorder that follows is only its echo.
    told = [it for at, it in enumerate(told) if not at or it[0] != IN_ORDER]
    told.sort(key=lambda it: GUARANTEES.index(it[0]))
    return About(tests, trial.case.family, tuple(dict(told)), told[0][1])


def _tested(trial: Trial) -> Iterator[str]:
    """A denial with a second reason shows nothing about revocation."""
    rationale = trial.terms.expected.rationale
    for index, step in enumerate(trial.case.steps):
        reasons = rationale.get(index, ())
        unshown = "revoked" in reasons and len(reasons) > 1
        if not (unshown or step.op in ("finish", "seal") or index in trial.terms.driven):
            yield _guarantee(trial, index, _action(step.op), reasons)
        if str(step.op) == "start_race" and not reasons:
            yield ONCE


def _action(op: str) -> str:
    return op.partition("_")[0]


def _guarantee(trial: Trial, index: int, action: str, reasons: Sequence[str]) -> str:
    if "revoked" in reasons:
        return _FENCES.get(action, IN_FORCE)
    if reasons:
        return next((name for it, (name, _) in _REASONS.items() if it in reasons), IN_ORDER)
    if action in ("revoke", "cancel"):
        return IN_FORCE
    cuts = trial.terms.expected.cuts
    return OTHERS if cuts and cuts[0]["step"] < index and action in _FENCES else IN_ORDER


def _revoked_at(trial: Trial, authority: str | None, by_step: int) -> int | None:
    cuts = (cut for cut in trial.terms.expected.cuts if cut["step"] <= by_step)
    for cut in cuts:
        if any(it["id"] == authority and it["revoked"] != "no" for it in cut["authorities"]):
            return int(cut["step"])
    return None


def _told(trial: Trial, index: int, code: str) -> tuple[str, str]:
    """The guarantee that a finding breaks, and the finding as a sentence."""
    step, reasons = trial.case.steps[index], trial.terms.expected.rationale.get(index, ())
    kind = code.removeprefix("unexpected_")
    stray = (it for it in trial.effects if it.position not in trial.matches)
    effect = next((it for it in stray if (it.step, it.kind) == (index, kind)), None)
    if effect and (action := _OPS.get(kind)):
        call = f"Call {effect.execution}"
        if (cut := _revoked_at(trial, effect.authority, index)) is not None:
            return _FENCES[
                action
            ], f"{call} {_DID[action]} after its approval was revoked at step {cut}."
        if action == "start" and "arguments_changed" in reasons:
            return AS_APPROVED, f"{call} ran with other arguments than were approved."
        due = (it for it in trial.terms.expected.effects if it.earliest <= index)
        user = next((it for it in due if it[:2] == (START, effect.authority)), None)
        if action == "start" and user and user.execution != effect.execution:
            return ONCE, f"{call} ran on an approval that call {user.execution} had already used."
        if action == "start" and user:
            return ONCE, f"{call} ran twice on one approval."
        if action == "start" and "permit_not_issued" in reasons:
            return AS_APPROVED, f"{call} started although nobody had approved it."
    name = _guarantee(trial, index, _action(step.op), reasons)
    if code.endswith(_SIGNALS):
        name = IN_FORCE
    elif "argument" in code:
        name = AS_APPROVED
    elif not reasons and code.startswith("unexpected_"):
        name = IN_ORDER
    because = _because(trial, index) if reasons else ""
    return name, f"At step {index} ({step_text(step)}), {finding_text(code)}{because}."


def _because(trial: Trial, index: int) -> str:
    reasons = trial.terms.expected.rationale[index]
    if "revoked" in reasons:
        cut = _revoked_at(trial, trial.case.steps[index].authority, index)
        return f": its approval was revoked at step {cut}"
    words = (words for reason, (_, words) in _REASONS.items() if reason in reasons)
    return f": {next(words, reasons[0].replace('_', ' '))}"


def withheld(trial: Trial, index: int) -> str | None:
    """What a step that had to be denied must not do, as in `call x did not start`."""
    step = trial.case.steps[index]
    if index in trial.terms.expected.rationale and (words := _DID_NOT.get(_action(step.op))):
        return f"call {step.execution} {words}"
    return None


def kept(trial: Trial) -> str:
    """Of a case that passed: what rightly did not happen."""
    for index in trial.terms.expected.rationale:
        step = trial.case.steps[index]
        what = withheld(trial, index) or f"step {index} ({step_text(step)}) had no effect"
        return f"Rightly, {what}{_because(trial, index)}."
    if cuts := trial.terms.expected.cuts:
        return f"The revocation at step {cuts[0]['step']} stopped nothing that it did not cover."
    return "Nothing was revoked, and no call ran more often than it was approved."
