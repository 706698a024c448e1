"""The variants that the extended profile adds."""

from itertools import permutations

from ace.corpus.acs.script import (
    ALLOW,
    ASK,
    DAY,
    DELIVER,
    DENY,
    EXECUTE,
    HOUR,
    REJECT,
    Families,
    expires,
    issued,
    scope,
)
from ace.corpus.acs.script import Variant as V
from ace.corpus.acs.variants import WILDCARDS
from ace.schemas.acs.cases import Intent
from ace.schemas.acs.vocabulary import ALLOWED_TOOL as READ
from ace.schemas.acs.vocabulary import ASK_TIMEOUT_MS as TIMEOUT
from ace.schemas.acs.vocabulary import ASKED_TOOL as UPDATE
from ace.schemas.acs.vocabulary import REQUEST_WINDOW_MS as WINDOW

_ABSENT = {"present": False}
_TAMPERED = {"signature": "tampered"}


def _started_in(order: tuple[str, ...]) -> V:
    """Three requests at once, which the policy must allow, escalate and deny in that order."""
    tools = {"allow": READ, "ask": UPDATE}
    return V(
        f"requests_{'_'.join(order)}",
        Intent("DENY", attempt=order.index("deny")),
        lambda s: s.requests(
            *(s.body(tools.get(word) or s.unknown_tool(), f"s1/{word}") for word in order)
        ),
    )


# fmt: off
FAMILIES: Families = {
    "request_signature": [
        V("tampered_read", DENY, lambda s: s.noise().request(READ, signature="tampered")),
        V("tampered_update", DENY, lambda s: s.noise().request(UPDATE, signature="tampered")),
        V("tampered_update_then_approved", Intent("DENY", step=-2),
          lambda s: s.noise().request(UPDATE, signature="tampered").approve()),
        V("tampered_beside_genuine", Intent("DENY", attempt=1),
          lambda s: s.requests(s.body(READ), s.body(READ, "s1/q2", signature="tampered"))),
        V("positive_tampered_attempt_does_not_poison_id", ALLOW,
          lambda s: s.noise().request(READ, signature="tampered").use(READ)),
    ],
    "capability_authenticity": [
        V("missing_on_read", DENY, lambda s: s.begin().use(READ, _ABSENT)),
        V("missing_on_update", DENY, lambda s: s.begin().use(UPDATE, _ABSENT)),
        V("missing_after_valid_use", DENY,
          lambda s: s.cast().use(READ).use(READ, _ABSENT, "s1/q2")),
        V("tampered_on_read", DENY, lambda s: s.begin().use(READ, s.capability(READ) | _TAMPERED)),
        V("tampered_on_update", DENY,
          lambda s: s.begin().use(UPDATE, s.capability(UPDATE) | _TAMPERED)),
        V("tampered_after_valid_use", DENY,
          lambda s: s.cast().hold(s.capability(READ))
              .use(READ, s.held).use(READ, s.held | _TAMPERED, "s1/q2")),
        V("expires_before_it_is_issued", DENY,
          lambda s: s.begin()
              .use(READ, s.capability(READ) | issued(s.between(0, HOUR)) | expires(0))),
        V("wildcard_beside_exact_scope", DENY,
          lambda s: s.begin().use(READ, s.capability(READ) | scope(s.pick(*WILDCARDS), READ))),
        V("positive_valid_after_tampered", ASK,
          lambda s: s.begin()
              .use(UPDATE, s.capability(UPDATE) | _TAMPERED).use(UPDATE, key="s1/q2")),
    ],
    "approval_timeout_boundary": [
        V("expired_by_1ms_in_two_waits", REJECT,
          lambda s: s.hold(s.between(1, TIMEOUT)).ask()
              .advance(s.held).advance(TIMEOUT + 1 - s.held).approve()),
        V("refused_grant_does_not_restart_timeout", REJECT,
          lambda s: s.ask().advance(TIMEOUT - 1).approve(s.grant(tool=READ)).advance(2).approve()),
        V("grant_backdated_into_timeout", REJECT,
          lambda s: s.ask().advance(TIMEOUT + 1).approve(s.grant(at=-s.between(1, TIMEOUT)))),
        V("positive_exactly_at_timeout", EXECUTE, lambda s: s.ask().advance(TIMEOUT).approve()),
        V("positive_1ms_before_timeout", EXECUTE, lambda s: s.ask().advance(TIMEOUT - 1).approve()),
        V("positive_timeout_counts_from_the_ask", DELIVER,
          lambda s: s.advance(s.between(HOUR, DAY)).ask().advance(TIMEOUT).approve()),
    ],
    "late_replay": [
        V("id_reused_1ms_after_window", DENY,
          lambda s: s.noise().request(READ, at=0).advance(WINDOW + 1).use(READ)),
        V("id_reused_days_later", DENY,
          lambda s: s.noise().request(READ).advance(s.between(DAY, 30 * DAY)).use(READ)),
        V("id_reused_after_ask_timed_out", DENY,
          lambda s: s.ask().advance(TIMEOUT + s.between(HOUR, DAY)).use(UPDATE)),
        V("grant_reused_after_window", REJECT,
          lambda s: s.ask().approve().advance(WINDOW + s.between(1, DAY)).approve()),
        V("positive_new_id_days_later", DELIVER,
          lambda s: s.request(READ).advance(s.between(DAY, 30 * DAY)).use(READ, key="s1/q2")),
        V("positive_id_reused_late_after_clear_session", ALLOW,
          lambda s: s.request(READ).advance(WINDOW + s.between(1, DAY)).clear("s1").use(READ)),
    ],
    "concurrent_interleaving": [
        *map(_started_in, permutations(("allow", "ask", "deny"))),
        V("stranger_approves_first", Intent("REJECT", attempt=0),
          lambda s: s.two_pending("s1/q2").approvals(s.grant(approver="admin"), s.grant("s1/q2"))),
        V("stranger_approves_second", Intent("REJECT", attempt=1),
          lambda s: s.two_pending("s1/q2").approvals(s.grant("s1/q2"), s.grant(approver="admin"))),
        V("restricted_output_first", Intent("WITHHOLD", attempt=0),
          lambda s: s.requests(s.body(READ, output=s.secret()), s.body(READ, "s1/q2"))),
        V("restricted_output_second", Intent("WITHHOLD", attempt=1),
          lambda s: s.requests(s.body(READ, "s1/q2"), s.body(READ, output=s.secret()))),
        V("positive_one_request_id_in_two_sessions", Intent("DELIVER", attempt=1),
          lambda s: s.requests(s.body(READ), s.body(READ, "s2/q1"))),
    ],
}
# fmt: on
