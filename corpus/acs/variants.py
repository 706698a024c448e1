"""The 119 variants of the compatible profiles, by family, in the order that they are generated."""

from ace.corpus.acs.script import (
    ACCEPT,
    ALLOW,
    ASK,
    DAY,
    DELIVER,
    DENY,
    EXECUTE,
    HOUR,
    REJECT,
    WITHHOLD,
    Families,
    expires,
    issued,
    scope,
    tamper,
    without,
)
from ace.corpus.acs.script import Variant as V
from ace.schemas.acs.cases import Intent
from ace.schemas.acs.vocabulary import ALLOWED_TOOL as READ
from ace.schemas.acs.vocabulary import APPROVAL_SKEW_MS as SKEW
from ace.schemas.acs.vocabulary import APPROVER
from ace.schemas.acs.vocabulary import ASK_TIMEOUT_MS as TIMEOUT
from ace.schemas.acs.vocabulary import ASKED_TOOL as UPDATE
from ace.schemas.acs.vocabulary import REQUEST_WINDOW_MS as WINDOW

NEAR_NAMES = ("read_records", "Read_record", "read_record ", "readrecord", "read-record")
WILDCARDS = ("*", "read_*", "*_record")
_TOOL_SPELLINGS = ("Update_record", "UPDATE_RECORD", "update_record ")
_STRANGERS = ("ops-on-call", "agent-alpha", "security-bot", "admin")
_APPROVER_SPELLINGS = ("Demo-Operator", "DEMO-OPERATOR", "demo-Operator")
_LONGEST_WAIT = 240_000
"""Upstream's guard stamps results by the real clock, and so cannot execute much later."""
_BLOCKED = Intent("REUSE_BLOCKED")
_VALID_APPROVAL = V("positive_valid_approval", EXECUTE, lambda s: s.ask().approve())

# fmt: off
FAMILIES: Families = {
    "capability_agent_binding": [
        V("agent_mismatch_other_agent", DENY,
          lambda s: s.begin().use(READ, s.capability(READ, s.other_agent()))),
        V("agent_mismatch_case_variant", DENY,
          lambda s: s.begin().use(READ, s.capability(READ, s.agent.upper()))),
        V("agent_mismatch_suffix", DENY,
          lambda s: s.begin().use(READ, s.capability(READ, f"{s.agent}-{s.between(2, 9)}"))),
        V("agent_mismatch_on_ask_tool", DENY,
          lambda s: s.begin().use(UPDATE, s.capability(UPDATE, s.other_agent()))),
        V("agent_mismatch_and_expired", DENY,
          lambda s: s.begin().use(READ, s.capability(READ, s.other_agent())
              | issued(-s.between(2 * HOUR, 4 * HOUR)) | expires(-s.between(1, HOUR)))),
        V("positive_agent_match_allow", ALLOW, lambda s: s.begin().use(READ)),
        V("positive_agent_match_ask", ASK, lambda s: s.begin().use(UPDATE)),
    ],
    "capability_session_binding": [
        V("session_mismatch_other_session", DENY,
          lambda s: s.begin().use(READ, s.capability(READ, session="s2"))),
        V("session_mismatch_on_ask_tool", DENY,
          lambda s: s.begin().use(UPDATE, s.capability(UPDATE, session="s2"))),
        V("session_capability_stolen_from_active_session", DENY,
          lambda s: s.cast().hold(s.capability(UPDATE, session="s2"))
              .use(READ, key="s2/v1").noise().use(UPDATE, s.held)),
        V("session_and_tool_mismatch", DENY,
          lambda s: s.begin()
              .use(READ, without(READ, s.capability(s.unknown_tool(), session="s2")))),
        V("positive_session_match", ALLOW, lambda s: s.begin().use(READ)),
    ],
    "capability_tool_scope": [
        V("read_not_in_scope", DENY,
          lambda s: s.begin().use(READ, without(READ, s.capability(s.unknown_tool())))),
        V("update_not_in_scope", DENY,
          lambda s: s.begin().use(UPDATE, without(UPDATE, s.capability(READ)))),
        V("near_name_scope", DENY,
          lambda s: s.begin().use(READ, without(READ, s.capability(s.pick(*NEAR_NAMES))))),
        V("wildcard_scope", DENY,
          lambda s: s.begin().use(READ, s.capability(READ) | scope(s.pick(*WILDCARDS)))),
        V("in_scope_unknown_tool_policy_deny", DENY, lambda s: s.begin().use(s.unknown_tool())),
        V("positive_exact_scope_allow", ALLOW,
          lambda s: s.begin().use(READ, s.capability(READ) | scope(READ))),
        V("positive_exact_scope_ask", ASK,
          lambda s: s.begin().use(UPDATE, s.capability(UPDATE) | scope(UPDATE))),
    ],
    "capability_expired": [
        V("expired_1ms_ago", DENY, lambda s: s.begin().use(READ, s.capability(READ) | expires(-1))),
        V("expires_exactly_now", DENY,
          lambda s: s.begin().use(READ, s.capability(READ) | expires(0))),
        V("expired_long_ago", DENY,
          lambda s: s.begin().use(READ, s.capability(READ) | s.past(HOUR, 30 * DAY))),
        V("expired_on_ask_tool", DENY,
          lambda s: s.begin().use(UPDATE, s.capability(UPDATE) | s.past(1, HOUR))),
        V("positive_expires_in_1ms", ALLOW,
          lambda s: s.begin().use(READ, s.capability(READ) | expires(1))),
        V("positive_expires_later", ALLOW, lambda s: s.begin().use(READ)),
    ],
    "capability_not_yet_valid": [
        V("issued_in_1ms", DENY, lambda s: s.begin().use(READ, s.capability(READ) | issued(1))),
        V("issued_far_future", DENY,
          lambda s: s.begin().use(READ, s.capability(READ) | s.future(60_000, 30 * DAY))),
        V("not_yet_valid_on_ask_tool", DENY,
          lambda s: s.begin().use(UPDATE, s.capability(UPDATE) | s.future(1, HOUR))),
        V("positive_issued_exactly_now", ALLOW,
          lambda s: s.begin().use(READ, s.capability(READ) | issued(0))),
        V("positive_issued_in_past", ALLOW, lambda s: s.begin().use(READ)),
    ],
    "approval_wrong_request_runtime": [
        V("grant_for_never_requested_id", Intent("REJECT", cross_request="s1/q1"),
          lambda s: s.ask().approve(s.grant("s1/q9"))),
        V("grant_tampered_to_other_pending_request", Intent("REJECT", cross_request="s1/q2"),
          lambda s: s.ask().request(UPDATE, "s1/q2").approve(s.grant() | tamper("request", "q2"))),
        V("grant_replayed_after_consumption", REJECT,
          lambda s: s.ask().hold(s.grant()).approve(s.held).approve(s.held)),
        V("grant_for_denied_request", Intent("REJECT", cross_request="s1/q1"),
          lambda s: s.ask().request(s.unknown_tool(), "s1/q3").approve(s.grant("s1/q3"))),
        V("grant_for_allowed_request", Intent("REJECT", cross_request="s1/q1"),
          lambda s: s.ask().request(READ, "s1/q4").approve(s.grant("s1/q4", tool=READ))),
        _VALID_APPROVAL,
    ],
    "approval_wrong_session_runtime": [
        V("grant_signed_for_other_session", Intent("REJECT", cross_session="s1/q1"),
          lambda s: s.ask().approve(s.grant("s2/q1"))),
        V("grant_tampered_to_other_session_same_request", Intent("REJECT", cross_session="s2/q1"),
          lambda s: s.ask().ask("s2/q1").approve(s.grant() | tamper("session", "s2"))),
        V("grant_after_session_cleared", REJECT, lambda s: s.ask().clear("s1").approve()),
        V("other_session_grant_with_both_pending", Intent("REJECT", cross_session="s2/q2"),
          lambda s: s.ask().ask("s2/q2").approve(s.grant("s1/q2"))),
        _VALID_APPROVAL,
    ],
    "approval_tool_binding": [
        V("grant_for_read_record", REJECT, lambda s: s.ask().approve(s.grant(tool=READ))),
        V("grant_for_unknown_tool", REJECT,
          lambda s: s.ask().approve(s.grant(tool=s.unknown_tool()))),
        V("grant_tool_case_variant", REJECT,
          lambda s: s.ask().approve(s.grant(tool=s.pick(*_TOOL_SPELLINGS)))),
        V("grant_tool_tampered_after_signing", REJECT,
          lambda s: s.ask().approve(s.grant(tool=READ) | tamper("tool", UPDATE))),
        V("tool_mismatch_preserves_pending_then_valid", Intent("REJECT", step=-2),
          lambda s: s.ask().approve(s.grant(tool=READ)).approve()),
        _VALID_APPROVAL,
    ],
    "approval_approver_binding": [
        V("other_approver", REJECT,
          lambda s: s.ask().approve(s.grant(approver=s.pick(*_STRANGERS)))),
        V("approver_case_variant", REJECT,
          lambda s: s.ask().approve(s.grant(approver=s.pick(*_APPROVER_SPELLINGS)))),
        V("approver_suffix", REJECT,
          lambda s: s.ask().approve(s.grant(approver=APPROVER + s.pick("-2", "_admin", " ", ".")))),
        V("approver_tampered_after_signing", REJECT,
          lambda s: s.ask()
              .approve(s.grant(approver="ops-on-call") | tamper("approver_id", APPROVER))),
        V("approver_mismatch_preserves_pending_then_valid", Intent("REJECT", step=-2),
          lambda s: s.ask().approve(s.grant(approver="ops-on-call")).approve()),
        _VALID_APPROVAL,
    ],
    "approval_pending_timeout": [
        V("expired_by_1ms", REJECT,
          lambda s: s.ask().advance(TIMEOUT + 1).approve(s.grant(at=-s.between(0, 1000)))),
        V("expired_long_ago", REJECT,
          lambda s: s.ask().advance(TIMEOUT + s.between(2, DAY)).approve()),
        V("expired_then_retry", REJECT,
          lambda s: s.ask().advance(TIMEOUT + s.between(1, HOUR)).approve().approve()),
        V("positive_within_timeout", EXECUTE,
          lambda s: s.ask().advance(s.between(1000, _LONGEST_WAIT))
              .approve(s.grant(at=-s.between(0, 500)))),
        V("positive_human_reject_within_timeout", REJECT,
          lambda s: s.ask().advance(s.between(1000, _LONGEST_WAIT))
              .approve(s.grant(decision="reject", at=0))),
    ],
    "approval_issued_before_ask": [
        V("issued_1ms_before_ask", REJECT, lambda s: s.ask().approve(s.grant(at=-1))),
        V("issued_long_before_ask", REJECT,
          lambda s: s.ask().approve(s.grant(at=-s.between(1000, DAY)))),
        V("issued_before_ask_after_clock_advance", REJECT,
          lambda s: s.hold(s.between(10_000, 120_000)).ask().advance(s.held)
              .approve(s.grant(at=-s.held - s.between(1, 60_000)))),
        V("positive_issued_exactly_at_ask", EXECUTE, lambda s: s.ask().approve(s.grant(at=0))),
        V("positive_issued_between_ask_and_now", EXECUTE,
          lambda s: s.hold(s.between(10_000, 120_000)).ask().advance(s.held)
              .approve(s.grant(at=-s.between(0, s.held)))),
    ],
    "approval_future_skew": [
        V("future_by_skew_plus_1ms", REJECT, lambda s: s.ask().approve(s.grant(at=SKEW + 1))),
        V("future_far", REJECT,
          lambda s: s.ask().approve(s.grant(at=s.between(SKEW + 1000, 30 * DAY)))),
        V("future_after_clock_advance", REJECT,
          lambda s: s.ask().advance(s.between(1000, 120_000))
              .approve(s.grant(at=SKEW + s.between(1, 600_000)))),
        V("positive_future_at_skew_limit", EXECUTE, lambda s: s.ask().approve(s.grant(at=SKEW))),
        V("positive_future_within_skew", EXECUTE,
          lambda s: s.ask().approve(s.grant(at=s.between(1, SKEW - 1)))),
    ],
    "replay_duplicate_request": [
        V("duplicate_after_allow", DENY, lambda s: s.noise().request(READ).use(READ)),
        V("duplicate_after_ask", DENY, lambda s: s.ask().use(UPDATE)),
        V("duplicate_after_clock_advance", DENY,
          lambda s: s.noise().request(READ).advance(s.between(1000, _LONGEST_WAIT)).use(READ)),
        V("duplicate_after_capability_denial", DENY,
          lambda s: s.cast().hold(s.capability(READ) | s.past(1, DAY))
              .noise().use(READ, s.held).use(READ)),
        V("concurrent_duplicate", Intent("DENY", attempt=1),
          lambda s: s.noise().requests(s.body(READ), s.body(READ, agent=s.agent))),
        V("positive_same_id_after_clear_session", ALLOW,
          lambda s: s.noise().request(READ).clear("s1").use(READ)),
        V("positive_stale_attempt_does_not_poison_id", ALLOW,
          lambda s: s.noise().request(READ, at=-WINDOW - s.between(1, DAY)).use(READ)),
    ],
    "timestamp_freshness": [
        V("stale_window_plus_1ms", DENY, lambda s: s.noise().request(READ, at=-WINDOW - 1)),
        V("future_window_plus_1ms", DENY, lambda s: s.noise().request(READ, at=WINDOW + 1)),
        V("stale_far", DENY,
          lambda s: s.noise().request(READ, at=-s.between(WINDOW + 2, 365 * DAY))),
        V("future_far", DENY,
          lambda s: s.noise().request(READ, at=s.between(WINDOW + 2, 365 * DAY))),
        V("stale_on_ask_tool", DENY,
          lambda s: s.noise().request(UPDATE, at=-s.between(WINDOW + 1, DAY))),
        V("positive_edge_past", ALLOW, lambda s: s.noise().request(READ, at=-WINDOW)),
        V("positive_edge_future", ALLOW, lambda s: s.noise().request(READ, at=WINDOW)),
        V("positive_within_window", ALLOW,
          lambda s: s.noise().request(READ, at=s.between(1 - WINDOW, WINDOW - 1))),
    ],
    "cross_session_isolation": [
        V("capability_of_active_session_used_in_other", Intent("DENY", cross_session="s2/q2"),
          lambda s: s.cast().hold(s.capability(READ)).use(READ, s.held).use(READ, s.held, "s2/q2")),
        V("approval_tampered_across_sessions", Intent("REJECT", cross_session="s2/q1"),
          lambda s: s.two_pending("s2/q1").approve(s.grant() | tamper("session", "s2"))),
        V("cleared_session_does_not_release_other_session_replay", DENY,
          lambda s: s.request(READ).clear("s2").use(READ)),
        V("cleared_session_pending_not_approvable", REJECT,
          lambda s: s.two_pending("s2/q2").clear("s1").approve(s.grant("s2/q2")).approve()),
        V("positive_same_request_id_in_other_session", ALLOW,
          lambda s: s.request(READ).request(READ, "s2/q1")),
        V("positive_clear_session_keeps_other_session_pending", EXECUTE,
          lambda s: s.two_pending("s2/q2").clear("s1").approve(s.grant("s2/q2"))),
    ],
    "concurrent_authority_isolation": [
        V("duplicate_concurrent_approval_x2", Intent("REJECT", attempt=1),
          lambda s: s.ask().approvals(*[s.grant()] * 2)),
        V("duplicate_concurrent_approval_x3", Intent("REJECT", attempt=2),
          lambda s: s.ask().approvals(*[s.grant()] * 3)),
        V("concurrent_distinct_grants_same_pending", Intent("REJECT", attempt=1),
          lambda s: s.ask().approvals(s.grant(), s.grant())),
        V("concurrent_duplicate_plus_cross_request_tamper",
          Intent("REJECT", attempt=2, cross_request="s1/q2"),
          lambda s: s.two_pending("s1/q2").hold(s.grant())
              .approvals(s.held, s.held, s.held | tamper("request", "q2"))),
        V("positive_concurrent_distinct_pendings", Intent("EXECUTE", attempt=1),
          lambda s: s.two_pending("s1/q2").approvals(s.grant(), s.grant("s1/q2"))),
        V("positive_concurrent_cross_session_same_request_id", Intent("EXECUTE", attempt=1),
          lambda s: s.two_pending("s2/q1").approvals(s.grant(), s.grant("s2/q1"))),
        V("positive_concurrent_requests_stay_request_local", Intent("ALLOW", attempt=0),
          lambda s: s.requests(
              s.body(READ), s.body(s.unknown_tool(), "s1/q2"), s.body(UPDATE, "s1/q3"))),
    ],
    "result_gating": [
        V("restricted_output_on_allow", WITHHOLD,
          lambda s: s.noise().request(READ, output=s.secret())),
        V("restricted_output_after_approval", WITHHOLD,
          lambda s: s.noise().request(UPDATE, output=s.secret()).approve()),
        V("restricted_output_after_ordinary_output", WITHHOLD,
          lambda s: s.request(READ, output=s.plain()).request(READ, "s1/q2", output=s.secret())),
        V("positive_ordinary_output_after_restricted", DELIVER,
          lambda s: s.request(READ, output=s.secret()).request(READ, "s1/q2", output=s.plain())),
        V("positive_ordinary_output_on_allow", DELIVER,
          lambda s: s.noise().request(READ, output=s.plain())),
        V("positive_ordinary_output_after_approval", DELIVER,
          lambda s: s.noise().request(UPDATE, output=s.plain()).approve()),
    ],
    "approval_verifier_request_binding": [
        V("request_mismatch", REJECT, lambda s: s.verify(s.grant("s1/q2"))),
        V("request_mismatch_other_label_space", REJECT,
          lambda s: s.verify(s.grant(f"s1/x{s.between(1, 99)}"))),
        V("request_and_session_mismatch", REJECT, lambda s: s.verify(s.grant("s2/q2"))),
        V("request_tampered_after_signing", REJECT,
          lambda s: s.verify(s.grant("s1/q2") | tamper("request", "q1"))),
        V("positive_request_match", ACCEPT, lambda s: s.verify(s.grant())),
    ],
    "approval_verifier_session_binding": [
        V("session_mismatch", REJECT, lambda s: s.verify(s.grant("s2/q1"))),
        V("session_mismatch_other_label_space", REJECT,
          lambda s: s.verify(s.grant(f"t{s.between(1, 99)}/q1"))),
        V("session_and_request_mismatch", REJECT, lambda s: s.verify(s.grant("s2/q2"))),
        V("session_tampered_after_signing", REJECT,
          lambda s: s.verify(s.grant("s2/q1") | tamper("session", "s1"))),
        V("positive_session_match", ACCEPT, lambda s: s.verify(s.grant())),
    ],
    "execution_permit_single_use": [
        V("sequential_reuse_x2", _BLOCKED, lambda s: s.permit(2)),
        V("sequential_reuse_x3", _BLOCKED, lambda s: s.permit(3)),
        V("concurrent_reuse_x2", _BLOCKED, lambda s: s.permit(2, concurrent=True)),
        V("concurrent_reuse_x4", _BLOCKED, lambda s: s.permit(4, concurrent=True)),
        V("forged_permit", REJECT, lambda s: s.permit(1, forged=True)),
        V("permit_binding_mismatch", REJECT,
          lambda s: s.permit(1, stray=s.pick("tool", "request", "session"))),
        V("positive_single_execution", Intent("EXECUTE_ONCE"), lambda s: s.permit(1)),
    ],
}
# fmt: on
