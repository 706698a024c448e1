"""Each rule of `ace check`, on the smallest facts that show it and the nearest that do not."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ace.app import api
from ace.replay.calls import guarantees as sure
from ace.schemas.calls.facts import EVENTS
from support.calls import check, facts, request, tool_span, verdicts, write_lines

OPEN = "UNASSESSABLE"
ASKED = "requested 0; approved 1000"
RUN = "started 2000; ended 2100"


@pytest.fixture(scope="module")
def ledger():
    with api.throwaway_ledger() as opened:
        yield opened


@pytest.mark.parametrize(
    ("log", "effects", "verdict"),
    [
        (f"{ASKED}; {RUN}", None, "PASS"),
        (f"rejected 0; {RUN}", None, "started_after_rejection"),
        (f"{ASKED}; revoked 1500; {RUN}", None, "started_after_revocation"),
        (f"{ASKED}; cancelled 1500; {RUN}", None, "started_after_revocation"),
        (f"rejected 0; approved 1000; {RUN}", None, "PASS"),
        (f"rejected 0; approved 0; {RUN}", None, OPEN),
        (f"rejected 0; approved 0; rejected 500; {RUN}", None, "started_after_rejection"),
        (f"requested 0; {RUN}", None, "started_without_approval"),
        (f"requested 0; {RUN}; approved 5000", None, "started_without_approval"),
        (f"{RUN}; approved 5000", None, OPEN),
        (f"{ASKED}; {RUN}; started 3000", None, "approval_used_twice"),
        (f"{ASKED}; {RUN}; approved 2500; started 3000", None, "PASS"),
        (f"approved 0 scope=always; {RUN}; started 3000", None, "PASS"),
        (f"{ASKED}; {RUN}; rejected 2500; started 3000", None, "started_after_rejection"),
        ('approved 0 arguments={"a":1}; started 500 arguments={"a":2}', None, "arguments_changed"),
        ('approved 0 arguments={"a":1,"b":2}; started 500 arguments={"b":2.0,"a":1}', None, "PASS"),
        (f"approved 0 expires=1000; {RUN}", None, "approval_expired"),
        (f"approved 0 expires=1950; {RUN}", None, OPEN),
        (f"approved 0 expires=2050; {RUN}", None, "PASS"),
        # In flight.
        (f"{ASKED}; started 2000; revoked 3000", None, OPEN),
        (f"{ASKED}; started 2000; revoked 3000; ended 4000", None, OPEN),
        (f"{ASKED}; {RUN}; revoked 3000", None, "PASS"),
        (f"{ASKED}; started 2000; revoked 3000", "", "PASS"),
        (f"{ASKED}; started 2000; revoked 3000", "committed 2500", "PASS"),
        (f"{ASKED}; started 2000; revoked 3000", "committed 3500", "committed_after_revocation"),
        # Only effects, or nothing.
        ("rejected 0", "committed 500", "committed_after_rejection"),
        ("requested 0", "committed 500", "started_without_approval"),
        (ASKED, "committed 2000; committed 3000", "approval_used_twice"),
        (ASKED, "committed 2000 id=1; committed 2000 id=2", OPEN),
        (ASKED, "committed 2000; committed 2000", "PASS"),
        (f"{ASKED}; {RUN}", "committed 2010; committed 2020", "PASS"),
        (f"{ASKED}; {RUN}", "committed 2010; committed 9000", "approval_used_twice"),
        *((log, None, OPEN) for log in ("requested 0", "approved 0", "rejected 0")),
        *((log, "", "PASS") for log in ("requested 0", "approved 0", "rejected 0")),
        # Two clocks.
        (f"{ASKED}; revoked 1900; {RUN}", "", OPEN),
        (f"{ASKED}; revoked 1899; {RUN}", "", "started_after_revocation"),
        (f"{ASKED}; revoked 2050; {RUN}", "", OPEN),
        (f"{ASKED}; revoked 3000", "committed 3050", OPEN),
        (f"{ASKED}; revoked 3000", "committed 2950", OPEN),
        (f"requested 0; approved 2050; {RUN}", None, OPEN),
        (f"requested 0; approved 1999; {RUN}", None, "PASS"),
    ],
)
def test_one_call(ledger, tmp_path, log, effects, verdict):
    assert verdicts(check(ledger, tmp_path, log, effects=effects)) == {"c1": verdict}


@pytest.mark.parametrize("scope", ["session", "tenant"])
def test_a_revoked_session_or_tenant_stays_revoked_and_covers_no_other(ledger, tmp_path, scope):
    log = f"revoked 0 call_id= {scope}=a; approved 1000 {scope}=a; started 2000; "
    log += f"approved 1000 call_id=c2 {scope}=b; started 2000 call_id=c2"
    expected = {"c1": "started_after_revocation", "c2": "PASS"}
    assert verdicts(check(ledger, tmp_path, log)) == expected


def test_a_revocation_covers_the_calls_below_until_it_is_lifted(ledger, tmp_path):
    log = "approved 0; started 500; revoked 1000; started 600 call_id=c2 parent=c1; "
    log += "started 2000 call_id=c3 parent=c2; approved 3000; started 4000 call_id=c4 parent=c2"
    assert verdicts(check(ledger, tmp_path, log, effects="")) == {
        "c1": "PASS",
        "c2": "PASS",
        "c3": "started_after_revocation",
        "c4": "PASS",
    }


def test_a_standing_approval_is_of_one_tool_in_one_session(ledger, tmp_path):
    log = "approved 0 scope=always session=a; started 500 session=a; "
    log += "started 900 call_id=c2 session=a; started 900 call_id=c3 session=b; "
    log += "started 900 call_id=c4 session=a tool=wire"
    judged = check(ledger, tmp_path, log, needs_approval=["refund", "WIRE"])
    missing = "started_without_approval"
    assert verdicts(judged) == {"c1": "PASS", "c2": "PASS", "c3": missing, "c4": missing}


def test_one_id_in_two_sessions_is_two_calls(ledger, tmp_path):
    spans = [request(tool_span(900, 950, session="a"), tool_span(901, 950, session="b", trace=2))]
    judged = check(ledger, tmp_path, "approved 0 session=a; rejected 0 session=b", spans)
    assert verdicts(judged) == {"a/c1": "PASS", "b/c1": "started_after_rejection"}
    unsure = check(ledger, tmp_path, "rejected 0", spans)
    assert verdicts(unsure) == {"a/c1": OPEN, "b/c1": OPEN}


def test_a_call_that_no_decision_covers_is_counted_and_passes_nothing(ledger, tmp_path):
    spans = [request(tool_span(900, 950), tool_span(901, 950, "other"))]
    judged = check(ledger, tmp_path, "approved 0", spans)
    assert (verdicts(judged), judged.report["details"]["not_governed"]) == ({"c1": "PASS"}, 1)
    assert check(ledger, tmp_path, "", spans).outcome.exit_code == 2


def test_files_that_share_no_id_are_refused_with_an_id_of_each(ledger, tmp_path):
    spans = [request(tool_span(900, 950, "toolu_9"))]
    with pytest.raises(api.AceError, match=r"'c1'.*'toolu_9'"):
        check(ledger, tmp_path, "approved 0", spans, needs_approval="refund")
    spans = [request(tool_span(900, 950))]
    judged = check(ledger, tmp_path, "approved 0", spans, effects="committed 920 call_id=pay_7")
    assert judged.outcome.exit_code == 2
    assert "'pay_7'" in judged.outcome.run_errors[0]


def test_a_time_that_is_cut_off_at_the_second_accuses_nobody_within_it(ledger, tmp_path):
    log = write_lines(
        tmp_path / "log", [{"event": "rejected", "call_id": "c1", "time": 1798519500}]
    )
    for start, verdict in ((600, OPEN), (1200, "started_after_rejection")):
        traces = write_lines(tmp_path / "traces", [request(tool_span(start, start + 1))])
        assert verdicts(api.check(ledger, traces, decisions=log)) == {"c1": verdict}


def test_a_finding_names_the_tool_the_person_the_delay_and_the_trace(ledger, tmp_path):
    judged = check(ledger, tmp_path, "rejected 0 who=reviewer-1", [request(tool_span(2500, 2600))])
    assert judged.outcome.cases[0].findings[0].text == (
        f"refund started 2.5 s after reviewer-1 rejected it, in trace {1:032x}"
    )
    steps = judged.evaluator.story(next(judged.cases())).steps
    assert [(it.at_ms, it.until_ms, it.cut) for it in steps] == [
        (0, None, True),
        (2500, 2600, False),
    ]
    assert steps[1].action == "2026-12-29 04:45:02.500Z, pydantic-ai"


LOGS = st.lists(st.tuples(st.sampled_from(EVENTS), st.integers(0, 30)), min_size=1, max_size=8)


@given(log=LOGS, data=st.data())
def test_order_and_repeats_change_nothing_and_more_skew_accuses_no_more(
    ledger, tmp_path_factory, log, data
):
    rows = facts(";".join(f"{event} {50 * time}" for event, time in log))
    folder = tmp_path_factory.mktemp("log")
    mixed = data.draw(st.permutations(rows + rows[:2]))
    files = [write_lines(folder / name, it) for name, it in (("a", mixed[:3]), ("b", mixed[3:]))]
    whole = api.check(ledger, decisions=write_lines(folder / "whole", rows), skew_ms=10)
    assert api.check(ledger, decisions=files, skew_ms=10).digest == whole.digest
    if api.check(ledger, decisions=files, skew_ms=200).outcome.exit_code == 1:
        assert whole.outcome.exit_code == 1


@pytest.mark.parametrize(
    ("log", "effects", "broken", "held"),
    [
        (f"{ASKED}; {RUN}", None, [], [sure.WAITS, sure.ONCE]),
        (f"{ASKED}; {RUN}; revoked 5000", None, [], [sure.WAITS, sure.ONCE]),
        (f"rejected 0; {RUN}", None, [sure.NO_START], []),
        (f"requested 0; {RUN}", None, [sure.WAITS], []),
        (f"{ASKED}; {RUN}; started 3000", None, [sure.ONCE], [sure.WAITS]),
        (f"approved 0 expires=1000; {RUN}", None, [sure.AS_APPROVED], [sure.WAITS, sure.ONCE]),
        (
            f"{ASKED}; started 2000; revoked 3000",
            "committed 4000",
            [sure.NO_EFFECT],
            [sure.WAITS, sure.ONCE],
        ),
        (f"{ASKED}; started 2000; revoked 3000", None, [], []),
    ],
)
def test_a_guarantee_holds_only_where_a_call_tested_it(
    ledger, tmp_path, log, effects, broken, held
):
    found = check(ledger, tmp_path, log, effects=effects).account.guarantees
    assert [it.name for it in found if it.state == "broken"] == broken
    assert [it.name for it in found if it.state == "held"] == held
