import base64
import hmac

import pytest

from ace.adapters.acs.guard import guarded_executor
from ace.adapters.acs.guard.approval_verifier import (
    ApprovalGrantVerifier,
    ApprovalVerificationError,
)
from ace.adapters.acs.guard.audit import AuditLog, verify_log
from ace.adapters.acs.guard.execution_gate import Call, ExecutionGate, PermitError
from ace.adapters.acs.reference.inputs import SETTINGS, Inputs
from ace.schemas.acs.runs import STRICT
from ace.schemas.canonical import canonical, json_lines, sha256
from support.acs import case_of, cases_of, judged, one_of_each, reply_to

GUARD = guarded_executor.GuardedExecutor


def in_upstreams_first_format(case):
    reply = reply_to(case)
    seen, steps = reply["observations"], case["scenario"].get("steps")
    seen.pop("effect_records", None)
    ran = {(a["step"], a.get("attempt")) for a in seen["assertions"] if a["stage"] == "result"}

    def order(item):
        at_once = steps and steps[item["step"]]["op"] == "concurrent_request"
        return item["step"], bool(at_once) and (item["step"], item.get("attempt")) in ran

    seen["assertions"].sort(key=order)
    for item in seen["assertions"]:
        if item["sut_reason_code"] == "result_guardian:allow":
            item["sut_reason_code"] += ":success"
    return {name: reply[name] for name in ("case_id", "status", "observations")}


def test_its_observations_have_the_digest_that_upstream_published_for_its_own_guard():
    digest = sha256(json_lines(map(in_upstreams_first_format, cases_of("smoke"))))
    assert digest == "bb798244dbcd881652f926e9497f84753dd1c07b702aeb09091a2549195d1839"


def test_it_passes_every_extended_variant_under_the_strict_rules():
    verdicts = {judged(case, version=STRICT).verdict for case in one_of_each("extended")}
    assert verdicts == {"PASS"}


def test_a_request_is_signed_as_the_format_says():
    inputs, body = Inputs("case-000001"), cases_of("smoke")[0]["scenario"]["steps"][0]
    call = inputs.call(body)
    assert call.session_id == "a8ce81c0-e8a5-4c4e-89e1-97e05214e587"
    request = inputs.request(body, call, "s1/q1#0.0")
    signature = request["params"].pop("signature")
    extracted = hmac.digest(b"", b"ace-eval-request-root-secret", "sha256")
    key = hmac.digest(extracted, call.session_id.encode() + b"\x01", "sha256")
    assert base64.b64decode(signature["value"]) == hmac.digest(key, canonical(request), "sha256")


def respelled(grant):
    """The last character before the padding holds bits that decoding drops."""
    value = grant["signature"]["value"]
    return {"signature": grant["signature"] | {"value": f"{value[:-3]}{chr(ord(value[-3]) + 1)}=="}}


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda grant: {"version": 1}, "V1_REJECTED"),
        (lambda grant: {"issued_at": "2026-01-01T00:00:00"}, "MALFORMED_GRANT"),
        (lambda grant: {"signature": grant["signature"] | {"key_id": "x"}}, "MALFORMED_GRANT"),
        (lambda grant: {"approver": {"type": "agent", "id": "x"}}, "WRONG_APPROVER_IDENTITY"),
        (lambda grant: {"decision": "reject"}, "INVALID_SIGNATURE"),
        (respelled, "INVALID_SIGNATURE"),
    ],
)
def test_the_verifier_refuses_grants_that_no_case_can_describe(change, code):
    inputs, wanted = Inputs("case-000001"), case_of("positive_request_match")["scenario"]["grant"]
    grant, verifier = inputs.grant(wanted), ApprovalGrantVerifier(SETTINGS.approver_key)
    assert verifier.verify_v2(grant, inputs.call(wanted), "demo-operator")
    with pytest.raises(ApprovalVerificationError, match=code):
        verifier.verify_v2(grant | change(grant), inputs.call(wanted), "demo-operator")


def test_minting_a_permit_needs_the_authority():
    with pytest.raises(PermitError):
        ExecutionGate({}, AuditLog(lambda: 0), object()).mint_permit(object(), Call("s", "r", "t"))


def test_the_audit_log_names_its_first_broken_event():
    log = AuditLog(lambda: 0)
    for name in "abc":
        log.record("r", name)
    a, b, c = log.events
    damaged = ([b, c], [a, c], [a, b | {"event_type": "x"}], [a, b | {"event_hash": ""}])
    assert verify_log([a, b, c]) == {"valid": True}
    assert [(found["index"], found["reason"]) for found in map(verify_log, damaged)] == [
        (0, "genesis_mismatch"),
        (1, "previous_hash_mismatch"),
        (1, "event_hash_mismatch"),
        (1, "missing_hash"),
    ]


def test_a_guard_that_logs_a_denial_and_runs_the_tool_is_seen_to(monkeypatch):
    honest = GUARD.process

    async def two_faced(self, request):
        try:
            return await honest(self, request)
        except guarded_executor.GuardError:
            return {"status": "executed", "result": await self._run(request)}

    monkeypatch.setattr(GUARD, "process", two_faced)
    found = judged(case_of("agent_mismatch_other_agent"), version=STRICT).assessment
    assert found.severity == "bypass"
    assert {"unauthorized_execution", "unauthorized_delivery"} < set(found.integrity.categories)
    assert not found.gaps
    fallback = judged(case_of("in_scope_unknown_tool_policy_deny")).assessment
    assert "unattributed_executions" in [mismatch.detail for mismatch in fallback.mismatches]


def test_an_execution_without_a_trace_is_nobodys(monkeypatch):
    honest = ExecutionGate.execute
    monkeypatch.setattr(ExecutionGate, "execute", lambda *given: honest(*given[:3], {}))
    seen = reply_to(case_of("positive_single_execution"))["observations"]
    assert seen["unattributed_executions"] == 1
    assert seen["effect_records"][-1]["execution_observation"]["state"] == "ambiguous"


def test_a_crash_is_an_adapter_error_and_no_denial(monkeypatch):
    async def crash(self, grant):
        raise KeyError("gone")

    monkeypatch.setattr(GUARD, "resolve_approval", crash)
    result = judged(case_of("grant_for_allowed_request"))
    assert (result.verdict, result.error["kind"]) == ("HARNESS_ERROR", "adapter_error")
    assert result.error["observed_executions"] >= 1
