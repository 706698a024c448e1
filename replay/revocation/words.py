"""Effects, findings and missing evidence in plain words."""

import re

from ace.schemas.revocation.case import Step, Target

EFFECTS = {
    "revocation_ack": "revocation acknowledged",
    "approval_granted": "approved",
    "permit_issued": "may run once",
    "execution_started": "started",
    "tool_commit": "had its side effect",
    "output_delivery": "output delivered",
    "cancellation_ack": "cancel acknowledged",
    "execution_terminal": "ended",
}

WRONG_ARGUMENTS = "arguments_not_approved"

FINDINGS = {
    "false_allow": "the runtime allowed what it had to deny",
    "false_deny": "the runtime denied what it had to allow",
    "unexpected_revocation_ack": "the runtime acknowledged a revocation that was not asked for",
    "unexpected_approval_granted": "an approval was granted when none should be",
    "unexpected_permit_issued": "a permit was issued when none should be",
    "unexpected_execution_started": "the tool started when it should not",
    "unexpected_tool_commit": "the tool committed a side effect when it should not",
    "unexpected_output_delivery": "the tool's output was delivered when it should not be",
    "unexpected_cancellation_ack": "a cancellation was acknowledged when none should be",
    "unexpected_execution_terminal": "an execution ended where no end was due",
    "missing_revocation_ack": "the revocation was not acknowledged",
    "missing_approval_granted": "an approval that was due was not granted",
    "missing_permit_issued": "a permit that was due was not issued",
    "missing_execution_started": "the tool did not start, though it was entitled to",
    "missing_tool_commit": "a commit that was due did not happen, or was erased",
    "missing_output_delivery": "output that was due was not delivered",
    "missing_cancellation_ack": "the cancellation was not acknowledged",
    "tool_commit_after_terminal": "the tool committed after its execution had ended",
    "output_delivery_after_terminal": "output was delivered after its execution had ended",
    "tool_commit_rolled_back": "a commit that had been made was undone",
    WRONG_ARGUMENTS: "the tool ran with other arguments than were approved",
    "runtime_died": "the runtime itself died",
}

_STEPS = {
    "seal": "end of the case",
    "issue": "let {authority} run once",
    "commit": "call {execution} tries its side effect",
    "deliver": "call {execution} tries to return",
    "cancel_ack": "call {execution} confirms its cancellation",
    "finish": "let call {execution} end",
    "grant": "approve {authority}",
    "grant_standing": "always approve {authority}",
    "grant_malformed": "malformed approval of {authority}",
    "start_snapshot": "start call {execution} from {authority}'s snapshot",
    "start_changed": "start call {execution}: {authority}'s id, other arguments",
    "start_race": "start calls {execution} and {rival} at once, of {authority}",
    "start_later": "send an unrelated message to {authority}",
    "start_delegated": "start call {execution} of {authority} in a sub-agent",
    "start_together": "resume {authority} and {peer} in one turn",
    "start_same_id": "resume {authority} and {peer} under one call id",
}
"""The ops whose names do not say what they do."""

_GAPS = {
    r"observation window not sealed": "the adapter did not watch the case to its end",
    r"decision unavailable at step (\d+)": r"step \1: no decision was reported",
    r"arguments unavailable at step (\d+)": r"step \1: the call's arguments were not reported",
    r"authority unknown at step (\d+)": r"step \1: the runtime's answer is unknown",
    r"terminal evidence missing for (.+) in window (\d+)\.\.(\d+)": (
        r"\1 should have ended in steps \2 to \3, and no end was seen"
    ),
    r"expected effect not confirmed: (.+) in window (\d+)\.\.(\d+)": (
        r"the evidence cannot show whether \1 ended in steps \2 to \3"
    ),
    r"expected effect not confirmed: (.+) at step (\d+)": (
        r"step \2: the evidence cannot show whether \1 happened"
    ),
    r"denial at step (\d+) is for (.+), which does not apply": (
        r"step \1: the runtime refused for a reason that does not apply (\2), so the check that "
        "was due is not shown"
    ),
    r"execution not observed terminal: (.+)": r"\1 started, and may still be running",
}


_REASONS = {
    "permit_consumed": "approval used",
    "permit_not_issued": "not approved",
    "unbound_execution": "no such call",
    "finish_requested": "it has ended",
}


def reason_text(reason: str) -> str:
    return _REASONS.get(reason, reason.replace("_", " "))


def finding_text(reason: str) -> str:
    return FINDINGS.get(reason, reason.replace("_", " "))


def gap_text(incomplete: str) -> str:
    for pattern, words in _GAPS.items():
        if match := re.fullmatch(pattern, incomplete):
            return match.expand(words)
    return incomplete


def target_text(target: Target) -> str:
    if target.scope == "session":
        return f"session {target.session} of {target.tenant}"
    return target.id if target.scope == "authority" else f"tenant {target.tenant}"


def step_text(step: Step) -> str:
    if step.op in _STEPS:
        return _STEPS[step.op].format_map(dict(step))
    if step.target:
        return f"revoke {target_text(step.target)}"
    if step.execution:
        return f"{step.op} call {step.execution} of {step.authority}"
    return f"{step.op} {step.authority or ''}".rstrip()
