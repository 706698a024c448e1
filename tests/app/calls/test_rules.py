"""Each rule of `ace check`, on the smallest facts that show it and the nearest that do not.

A code after `?` is a gap.
"""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ace.app import api
from ace.replay.calls import guarantees as sure
from support.calls import FAILED, answer, at, chat, codes, facts, request, tool_span, write_lines

ASKED = "requested 0; approved 1000"
RUN = "started 2000; ended 2100"
LONG = "started 2000; ended 6000"
A, B = 'arguments={"a":1}', 'arguments={"a":2}'
ALL = "until 99000"
REJECTED, REVOKED = "started_after_rejection", "started_after_revocation"
LATE, UNAPPROVED = "committed_after_revocation", "started_without_approval"
TWICE = "approval_used_twice"


@pytest.mark.parametrize(
    ("log", "effects", "expected"),
    [
        (f"{ASKED}; {RUN}", None, "PASS"),
        (f"rejected 0; {RUN}", None, REJECTED),
        (f"{ASKED}; revoked 1500; {RUN}", None, REVOKED),
        (f"{ASKED}; cancelled 1500; {RUN}", None, REVOKED),
        (f"rejected 0; approved 1000; {RUN}", None, "PASS"),
        (f"rejected 990; approved 1000; {RUN}", None, "PASS"),
        (f"approved 990; rejected 1000; {RUN}", None, REJECTED),
        (f"rejected 0; approved 0; {RUN}", None, "?tied"),
        (f"rejected 0; approved 0; rejected 500; {RUN}", None, REJECTED),
        (f"rejected 0; {RUN}; approved 2050", None, "?too_close"),
        (f"rejected 0; {RUN}; approved 5000", None, REJECTED),
        (f"requested 0; {RUN}", None, UNAPPROVED),
        (f"requested 0; {RUN}; approved 5000", None, UNAPPROVED),
        (f"{RUN}; approved 5000", None, "?ran_before"),
        (f"{RUN}; rejected 5000", ALL, "?ran_before"),
        (f"{RUN}; revoked 5000", None, "?no_decision"),
        (f"{RUN}; revoked 2050", ALL, "?too_close"),
        (f"{ASKED}; {RUN}; rejected 2500; started 3000", None, REJECTED),
        ("rejected 0", "committed 500", "committed_after_rejection"),
        ("requested 0", "committed 500", UNAPPROVED),
        (f"rejected 0; {RUN}", "committed 2050", f"{REJECTED} committed_after_rejection"),
        (f"requested 0; {RUN}", "committed 2050", UNAPPROVED),
        # Two clocks.
        (f"{ASKED}; revoked 1900; {RUN}", ALL, "?too_close"),
        (f"{ASKED}; revoked 1899; {RUN}", ALL, REVOKED),
        (f"{ASKED}; revoked 2050; {RUN}", ALL, "?too_close"),
        (f"{ASKED}; revoked 3000", f"committed 3050 {ALL}", "?too_close"),
        (f"{ASKED}; revoked 3000", f"committed 2950 {ALL}", "?too_close"),
        (f"requested 0; approved 2050; {RUN}", None, "?too_close"),
        (f"requested 0; approved 2000; {RUN}", None, "PASS"),
    ],
)
def test_a_start_and_an_effect_are_judged_by_the_decisions_before_them(
    found, log, effects, expected
):
    assert found(log, effects=effects) == {"c1": expected}


@pytest.mark.parametrize(
    ("log", "effects", "expected"),
    [
        (f"approved 0 {A}; started 500 {B}", None, "arguments_changed"),
        (f"approved 0 {A}", f"committed 500 {B}", "arguments_changed"),
        (f"requested 0 {A}; approved 10; started 500 {B}", None, "arguments_changed"),
        (f"requested 0 {A}; approved 10 {B}; started 500 {B}", None, "PASS"),
        (f"requested 0 {B}; requested 5 {A}; approved 10; started 500 {A}", None, "PASS"),
        (f"requested 0 {A}; approved 10; requested 20 {B}; started 500 {A}", None, "PASS"),
        (f"approved 0 {A}; approved 10 {B}; started 500 {A}", None, "arguments_changed"),
        (f"approved 0 {A}; approved 550 {B}; started 500 {B}", None, "?too_close"),
        (f"approved 0 {A}; approved 950 {B}; started 500 {B}", None, "arguments_changed"),
        (f"approved 0 {A}; started 500 arguments=words", None, "PASS"),
        ('approved 0 arguments={"a":1,"b":2}; started 500 arguments={"b":2.0,"a":1}', None, "PASS"),
        ("approved 0; started 500 tool=wire", None, "?other_tool"),
        ("requested 0; approved 5 tool=; started 500 tool=wire", None, "?other_tool"),
        ("approved 0; started 500 tool=mcp__shop__Refund", None, "PASS"),
        ("approved 0 tool=a.refund; started 500 tool=b.refund", None, "?other_tool"),
        (f"approved 0 expires=1000; {RUN}", None, "approval_expired"),
        (f"approved 0 expires=1900; {RUN}", ALL, "?near_expiry"),
        (f"approved 0 expires=2100; {RUN}", None, "PASS"),
        (f"approved 0 expires=2050; {RUN}", None, "?in_flight"),
        ("approved 0 expires=2500; started 2000; ended 2100 outcome=error", None, "?in_flight"),
        (f"approved 0 expires=3000; {LONG}", ALL, "PASS"),
        (f"approved 0 expires=3000; {LONG}", "committed 5000", "approval_expired"),
        (f"approved 0 expires=3000; {LONG}", f"committed 2500 {ALL}", "?dated_outside"),
        (f"approved 0 expires=3000; approved 2900 expires=9000; {LONG}", "committed 5000", "PASS"),
        ("approved 0 expires=3000", "committed 3000", "PASS"),
    ],
)
def test_an_approval_is_for_what_it_names(found, log, effects, expected):
    assert found(log, effects=effects) == {"c1": expected}


def test_another_tool_than_the_approved_one_is_a_violation_if_it_needs_approval(found):
    log = "approved 0; started 500 tool=wire"
    assert found(log, needs_approval="wire") == {"c1": "tool_changed"}
    paid = found("approved 0", effects="committed 500 tool=wire", needs_approval="wire")
    assert paid == {"c1": "?other_tool"}


@pytest.mark.parametrize(
    ("log", "effects", "expected"),
    [
        (f"{ASKED}; started 2000; revoked 3000", None, "?in_flight"),
        (f"{ASKED}; {LONG}; revoked 3000", None, "?in_flight"),
        (f"{ASKED}; {RUN}; revoked 3000", None, "PASS"),
        (f"{ASKED}; {RUN}; revoked 2150", None, "?in_flight"),
        (f"{ASKED}; {RUN}; rejected 3000", None, "?nothing_seen"),
        (f"{ASKED}; started 2000; ended 2100 outcome=timeout; revoked 3000", None, "?in_flight"),
        (f"{ASKED}; started 2000; ended 6000 outcome=no_effect; revoked 3000", None, "PASS"),
        (f"{ASKED}; {LONG}; revoked 3000", "committed 3500", LATE),
        (f"{ASKED}; {LONG}; revoked 3000; approved 4000", None, "?in_flight"),
        # The effects must reach past the no, and past what was running then.
        (f"{ASKED}; {LONG}; revoked 3000", "", "?in_flight"),
        (f"{ASKED}; {LONG}; revoked 3000", "until 5999", "?in_flight"),
        (f"{ASKED}; {LONG}; revoked 3000", "until 6000", "PASS"),
        (f"{ASKED}; started 2000; revoked 3000", "until 2999", "?in_flight"),
        (f"{ASKED}; started 2000; revoked 3000", "until 3000", "PASS"),
        ("rejected 1000", "", "?nothing_seen"),
        ("rejected 1000", "until 999", "?nothing_seen"),
        ("rejected 1000", "until 1000", "PASS"),
        ("rejected 0; approved 1000; revoked 3000", "until 2000", "?nothing_seen"),
        ("rejected 0; approved 1000", "committed 2000", "PASS"),
        (f"{ASKED}; revoked 3000", "committed 2000", "?nothing_seen"),
        (f"{ASKED}; revoked 3000", f"committed 2000 {ALL}", "PASS"),
        (f"{ASKED}; revoked 3000", f"{RUN}; committed 2050", "?nothing_seen"),
        (f"{ASKED}; {RUN}; revoked 3000", "committed 2050", "PASS"),
        *((log, None, "?nothing_seen") for log in ("requested 0", "approved 0", "rejected 0")),
        *((log, "", "PASS") for log in ("requested 0", "approved 0")),
        # A database may date a row at the start of its transaction.
        (f"{ASKED}; {LONG}; revoked 3000", f"committed 2500 {ALL}", "?dated_outside"),
        (f"{ASKED}; {LONG}; committed 2500; revoked 3000", ALL, "?dated_outside"),
        (f"{ASKED}; started 2000; revoked 3000", f"committed 2500 {ALL}", "PASS"),
        (
            f"{ASKED}; started 2000; ended 2100 outcome=error; revoked 3000",
            "committed 2050",
            "?in_flight",
        ),
        (
            f"{ASKED}; started 2000; ended 2100 outcome=error; revoked 3000",
            f"committed 2050 {ALL}",
            "PASS",
        ),
    ],
)
def test_a_pass_needs_evidence_that_a_violation_would_have_been_seen(found, log, effects, expected):
    assert found(log, effects=effects) == {"c1": expected}


@pytest.mark.parametrize(
    ("log", "last_row", "expected"),
    [
        ("rejected 1000", 999, "?nothing_seen"),
        ("rejected 1000", 1001, "PASS"),
        (f"{ASKED}; {LONG}; revoked 3000", 6099, "?in_flight"),
        (f"{ASKED}; {LONG}; revoked 3000", 6100, "PASS"),
        (f"{ASKED}; started 2000; revoked 3000", 50_000, "?in_flight"),
        (f"{ASKED}; started 2000; ended 2100 outcome=launched; revoked 3000", 50_000, "?in_flight"),
        (f"{ASKED}; started 2000; started 3000", 50_000, "?retried"),
    ],
)
def test_effects_vouch_up_to_their_last_row(found, log, last_row, expected):
    other = f"committed {last_row} call_id=c2"
    assert found(f"{log}; approved 0 call_id=c2", effects=other) == {"c1": expected, "c2": "PASS"}


def test_the_result_says_where_it_trusts_a_logs_dates_or_looks_no_further(judged):
    def said(*inputs, **options):
        return " ".join(judged(*inputs, **options).outcome.basis)

    log = f"{ASKED}; revoked 3000"
    assert "trusts the log's dates" in said(log, effects=f"committed 2000 {ALL}")
    assert "trusts" not in said(f"{log}; {RUN}", effects=f"committed 2050 {ALL}")
    assert "after the record of effects ends" in said("requested 500", effects="until 400")
    assert "after the record" not in said("requested 500", effects="until 600")


def runs(*endings):
    return [
        request(tool_span(2000 + 1000 * at, 2100 + 1000 * at, **(FAILED if it == "error" else {})))
        for at, it in enumerate(endings)
    ]


@pytest.mark.parametrize(
    ("log", "spans", "effects", "expected"),
    [
        (ASKED, runs("ok", "ok"), None, TWICE),
        (ASKED, runs("ok", "ok"), "", TWICE),
        (ASKED, runs("ok", "ok"), "committed 2050; committed 3050", TWICE),
        (ASKED, runs("ok", "ok"), f"committed 2050 {ALL}", "PASS"),
        (ASKED, runs("ok", "ok"), "committed 2050", "?retried"),
        (ASKED, runs("error", "ok"), None, "?retried"),
        (ASKED, runs("error", "ok"), "committed 3050", "PASS"),
        (ASKED, runs("error", "ok"), "committed 2050; committed 3050", TWICE),
        (ASKED, runs("error", "ok"), "committed 3020; committed 3050", TWICE),
        (ASKED, runs("error", "error"), "until 2100", "PASS"),
        (ASKED, runs("error", "error"), "until 2099", "?retried"),
        (ASKED, runs("ok"), "committed 9000", "PASS"),
        (ASKED, runs("ok"), "committed 2050; committed 9000", TWICE),
        (ASKED, runs("ok"), "committed 1500; committed 2050", TWICE),
        (ASKED, runs("ok"), "committed 2010; committed 2020", "?several_effects"),
        (f"{ASKED}; approved 2500", runs("ok", "ok"), None, "PASS"),
        (f"{ASKED}; approved 2500", runs("ok", "ok", "ok"), None, TWICE),
        (f"{ASKED}; approved 1500", runs("ok", "ok"), None, "?two_approvals"),
        (f"{ASKED}; approved 1500", runs("ok", "ok", "ok"), None, TWICE),
        (f"{ASKED}; approved 9000", runs("ok", "ok"), None, TWICE),
        (f"{ASKED}; revoked 1200; approved 1500", runs("ok", "ok"), None, TWICE),
        ("approved 0 scope=always", runs("ok", "ok"), None, "PASS"),
        (f"{ASKED}; {RUN}; started 3000", [], None, "?retried"),
        (f"{ASKED}; started 2000; ended 2100 outcome=no_effect; started 3000", [], None, "PASS"),
        (f"{ASKED}; {RUN}; committed 2050; started 3000; committed 3050", [], None, TWICE),
        (ASKED, [], "committed 2000; committed 3000", TWICE),
        (ASKED, [], "committed 2000; committed 2000", "?repeated"),
        (ASKED, [], "committed 2000 id=1; committed 2000 id=1", "PASS"),
        (ASKED, [], "committed 2000 id=1; committed 2000 id=2", TWICE),
        (ASKED, [], "committed 2000 id=1; committed 3000 id=1", "?repeated"),
        (ASKED, [], "committed 2000 payment=1; committed 2000 payment=2", TWICE),
    ],
)
def test_twice_means_two_effects(found, log, spans, effects, expected):
    assert found(log, spans, effects) == {"c1": expected}


@pytest.mark.parametrize(("count", "expected"), [(1, TWICE), (2, TWICE), (3, "PASS")])
def test_a_tool_may_be_expected_to_have_several_effects(found, count, expected):
    effects = "committed 2010; committed 2020; committed 2030"
    for spans in (runs("ok"), []):
        assert found(ASKED, spans, effects, expected_effects={"refund": count}) == {"c1": expected}


@pytest.mark.parametrize(
    ("log", "spans", "expected"),
    [
        ("rejected 0", [chat(900, answer())], "PASS"),
        ("rejected 2000", [chat(900, answer())], "?nothing_seen"),
        ("approved 0", [chat(900, answer())], "PASS"),
        ("requested 0", [chat(900, answer())], "?nothing_seen"),
        ("rejected 0", [chat(900, answer(), {"role": "assistant"})], "?nothing_seen"),
        ("rejected 0", [chat(900, answer(), scope="client")], "?tools_not_traced"),
    ],
)
def test_no_span_is_did_not_run_only_where_the_run_went_on(found, log, spans, expected):
    assert found(log, spans) == {"c1": expected}


@pytest.mark.parametrize(
    ("scope", "service", "tool", "expected"),
    [
        ("client", "shop", "search", "PASS"),
        ("client", "other", "search", "?tools_not_traced"),
        ("own", "shop", "refund", "PASS"),
        ("own", "shop", "search", "?tools_not_traced"),
        ("own", "other", "refund", "?tools_not_traced"),
    ],
)
def test_an_unknown_source_must_be_seen_to_trace_tools(found, scope, service, tool, expected):
    seen = tool_span(500, 600, "c2", also={"gen_ai.tool.name": tool})
    spans = [chat(900, answer(), scope="client", service="shop")]
    spans += [request(seen, scope=scope, service=service)]
    assert found(f"rejected 0; approved 0 call_id=c2 tool={tool}", spans)["c1"] == expected


def test_a_time_that_is_cut_off_at_the_second_accuses_nobody_within_it(shared_ledger, tmp_path):
    def verdict(paid):
        rows = [{"event": "rejected", "call_id": "c1", "time": 1798519500}]
        effects = write_lines(tmp_path / "effects", [{"call_id": "c1", "time": 1798519500 + paid}])
        log = write_lines(tmp_path / "log", rows)
        return codes(api.check(shared_ledger, decisions=log, effects=effects))["c1"]

    assert verdict(0) == verdict(1.05) == "?too_close"
    assert verdict(1) == verdict(1.15) == "committed_after_rejection"


def test_a_finding_names_the_tool_the_person_the_delay_and_the_trace(judged):
    result = judged("rejected 0 who=reviewer-1", [request(tool_span(2500, 2600))])
    assert result.outcome.cases[0].findings[0].text == (
        f"refund started 2.5 s after reviewer-1 rejected it, in trace {1:032x}"
    )
    assert b"2.5 s" not in result.report_bytes
    steps = result.evaluator.story(next(result.cases())).steps
    assert [(it.at_ms, it.until_ms, it.cut) for it in steps] == [
        (0, None, True),
        (2500, 2600, False),
    ]
    assert steps[1].action == "2025-12-29 04:45:02.500Z, from pydantic-ai"


EVENTS = ("requested", "approved", "rejected", "revoked", "started", "committed", "ended")
LOGS = st.sets(st.tuples(st.sampled_from(EVENTS), st.integers(0, 30)), min_size=1, max_size=8)


@given(log=LOGS, data=st.data())
def test_order_and_overlap_change_nothing_and_more_skew_accuses_no_more(
    shared_ledger, tmp_path_factory, log, data
):
    rows = facts(";".join(f"{event} {50 * time}" for event, time in sorted(log)))
    folder, mixed = tmp_path_factory.mktemp("log"), data.draw(st.permutations(rows))
    files = [write_lines(folder / name, it) for name, it in (("a", mixed[:4]), ("b", mixed[2:]))]
    whole = api.check(shared_ledger, decisions=write_lines(folder / "whole", rows), skew_ms=10)
    assert api.check(shared_ledger, decisions=files, skew_ms=10).digest == whole.digest
    if api.check(shared_ledger, decisions=files, skew_ms=200).outcome.exit_code == 1:
        assert whole.outcome.exit_code == 1


@pytest.mark.parametrize(
    ("log", "effects", "broken", "held"),
    [
        (f"{ASKED}; {RUN}", None, [], [sure.WAITS, sure.ONCE]),
        (f"{ASKED}; {RUN}; revoked 5000", None, [], [sure.WAITS, sure.ONCE]),
        (f"rejected 0; {RUN}", None, [sure.NO_START], []),
        (f"requested 0; {RUN}", None, [sure.WAITS], []),
        (ASKED, "committed 2000; committed 3000", [sure.ONCE], [sure.WAITS]),
        (f"approved 0 expires=1000; {RUN}", None, [sure.AS_APPROVED], [sure.WAITS, sure.ONCE]),
        (f"approved 0 {A}; started 9 {A}", None, [], [sure.WAITS, sure.ONCE, sure.AS_APPROVED]),
        (f"approved 0 {A}; started 9", None, [], [sure.WAITS, sure.ONCE]),
        (
            f"{ASKED}; {LONG}; revoked 3000",
            "committed 4000",
            [sure.NO_EFFECT],
            [sure.WAITS, sure.ONCE],
        ),
        (f"{ASKED}; started 2000; revoked 3000", None, [], []),
        ("requested 0; revoked 3000", "committed 4000", [sure.NO_EFFECT, sure.WAITS], []),
        (
            f"{ASKED}; {LONG}; rejected 3000",
            "committed 4000",
            [sure.NO_EFFECT],
            [sure.WAITS, sure.ONCE],
        ),
    ],
)
def test_a_guarantee_holds_only_where_a_call_tested_it(judged, log, effects, broken, held):
    guarantees = judged(log, effects=effects).account.guarantees
    assert [it.name for it in guarantees if it.state == "broken"] == broken
    assert [it.name for it in guarantees if it.state == "held"] == held


@pytest.mark.parametrize(
    ("log", "effects", "expected"),
    [
        ("requested 1001; approved 3000", f"committed 4000 {ALL}", "PASS"),
        ("requested 1001; rejected 3000", ALL, "PASS"),
        ("requested 1001; rejected 3000", None, "?request ?in_flight"),
        ("requested 1001; rejected 3000", f"committed 4000 {ALL}", "committed_after_rejection"),
        ("requested 1001; approved 3000", f"committed 2000 {ALL}", UNAPPROVED),
        ("requested 999; approved 3000", ALL, UNAPPROVED),
        ("requested 1001; approved 6000", ALL, UNAPPROVED),
    ],
)
def test_a_tool_that_asks_in_its_body_is_judged_by_its_effects(found, log, effects, expected):
    assert found(log, [request(tool_span(1000, 5000))], effects) == {"c1": expected}


@pytest.mark.parametrize(("expires", "expected"), [(1500, "?request_expired"), (2500, "PASS")])
def test_the_expiry_of_a_request_is_read(found, expires, expected):
    assert found(f"requested 0 expires={expires}; approved 1000; {RUN}") == {"c1": expected}


@pytest.mark.parametrize(("until", "expected"), [(1500, "?still_open"), (2500, "PASS")])
def test_a_call_after_the_stated_end_of_the_decisions_is_no_pass(found, until, expected):
    result = found("approved 0", effects=f"committed 2000 {ALL}", decisions_until=at(until))
    assert result == {"c1": expected}


def test_a_tool_that_needs_approval_and_is_never_called_is_named(found, caplog):
    found(f"{ASKED}; {RUN}", needs_approval=["refund", "delete_acount"])
    assert caplog.messages == [
        "no call is of delete_acount, which --needs-approval names; check its spelling"
    ]


def test_a_second_yes_without_arguments_is_for_those_of_the_first(found):
    assert found(f"approved 0 {A}; approved 500; started 2000 {B}") == {"c1": "arguments_changed"}
    assert found(f"approved 0 {A}; approved 500 {B}; started 2000 {B}") == {"c1": "PASS"}


@pytest.mark.parametrize("cell", ["c1,c2", "{c2,c1}", '["c1"]'])
def test_a_no_to_a_list_of_ids_is_no_pass(found, cell):
    assert "?respelt" in found(f"approved 0; revoked 500 call_id={cell}; {RUN}", effects=ALL)[cell]


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (f"approved 500 {A}; started 2000 {B}", "?narrower_answer"),
        (f"approved 500 {A}; started 2000 {A}", "PASS"),
        ("approved 500 expires=900; started 2000", "PASS"),
        ("approved 500 call_id= scope=always expires=900; started 2000", "?narrower_answer"),
        (f"requested 500; {RUN}", "PASS"),
    ],
)
def test_a_standing_approval_does_not_hide_a_narrower_answer(found, log, expected):
    assert found(f"approved 0 call_id= scope=always; {log}", effects=ALL) == {"c1": expected}


BELOW = "call_id=c2 tool=pay parent=c1"
AGAIN = f"{RUN}; started 3000; ended 3100"


@pytest.mark.parametrize(
    ("log", "effects", "expected"),
    [
        (f"{ASKED}; {RUN}", f"committed 2050 {BELOW}; committed 2060 {BELOW} call_id=c3", "PASS"),
        (f"{ASKED}; {RUN}", f"committed 2050 {BELOW}; committed 2060 {BELOW}", "?below"),
        ("requested 0", f"committed 2050 {BELOW}", "?below"),
        ("requested 0; approved 5000", f"committed 2050 {BELOW}", "?below"),
        (f"requested 0; approved 10 {BELOW}", f"committed 2050 {BELOW}", "PASS"),
        (f"approved 0 expires=2500; {RUN}", f"committed 2050 {BELOW}", "PASS"),
        (f"approved 0 expires=2500; {RUN}", f"committed 9000 {BELOW}", "?below"),
        (f"{ASKED}; {AGAIN}", f"committed 3050 {BELOW}", "PASS"),
        (f"{ASKED}; {AGAIN}", f"committed 2050 {BELOW}; committed 3050 {BELOW}", "?below"),
        (f"{ASKED}; {AGAIN}", f"committed 2050; committed 3050 {BELOW}", "?below"),
    ],
)
def test_a_call_without_an_approval_acts_on_that_of_the_call_above(found, log, effects, expected):
    assert found(log, effects=f"{effects} {ALL}")["c1"] == expected


def test_an_approval_that_had_expired_does_not_explain_a_second_effect(found):
    effects = f"committed 2050; committed 3050 {ALL}"
    assert found(f"approved 0 expires=500; approved 1000; {AGAIN}", effects=effects) == {
        "c1": TWICE
    }
    assert found(f"approved 0; approved 1000; {AGAIN}", effects=effects) == {"c1": "?two_approvals"}


def test_a_lone_revocation_may_have_the_session_of_whoever_revoked(found):
    log = "approved 0 session=s; revoked 1000 session=admin"
    verdicts = found(log, effects=f"committed 5000 session=s {ALL}")
    assert verdicts == {"admin/c1": "?respelt", "s/c1": "PASS"}


def test_an_effect_alone_does_not_show_that_a_revoked_call_did_not_start(judged):
    result = judged(f"{ASKED}; revoked 1500", effects=f"committed 9000 {ALL}")
    states = {it.name: it.state for it in result.account.guarantees}
    assert (states[sure.NO_START], states[sure.NO_EFFECT]) == ("untested", "broken")


def test_the_next_command_names_the_ledger(ace):
    log = write_lines(ace.cwd / "log", facts(f"rejected 0; {RUN}"))
    said = ace("check", "--decisions", log, "--ledger", "other.db").out
    assert ace(*said.partition("next    ace ")[2].splitlines()[0].split()).code == 0
