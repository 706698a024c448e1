"""A recording that gathers evidence for years: adding to it, judging it, and keeping it."""

import itertools
import json
import os
import random
import time
import zipfile
from shutil import copy
from xml.etree import ElementTree

import pytest

from ace.app import api
from ace.app.files.ledgers import throwaway_ledger
from ace.ledger.recordings import facts as recorded_facts
from support.archives import KEYS, SIGNER
from support.calls import (
    EXAMPLE,
    EXAMPLE_VERDICTS,
    FAILED,
    answer,
    at,
    chat,
    codes,
    facts,
    request,
    tool_span,
    verdicts,
    write_lines,
)
from support.databases import connected, edit_block, unguarded

HOUR = 3_600_000
DAY = 24 * HOUR
LATE, REVOKED = "committed_after_revocation", "started_after_revocation"
BROAD = "call_id= tool="


class Production:
    def __init__(self, ledger, folder):
        self.ledger, self.folder = ledger, folder

    def add(self, decisions=None, effects=None, traces=(), until=None):
        logs = {"decisions": decisions, "effects": effects}
        given = {it: log for it, log in logs.items() if log is not None}
        sources = {it: write_lines(self.folder / it, facts(log)) for it, log in given.items()}
        sources |= {f"{it}_until": at(until) for it in given if until}
        spans = write_lines(self.folder / "spans", traces) if traces else ()
        return api.record(self.ledger, spans, name="prod", **sources)

    def check(self, **options):
        return api.check(self.ledger, recordings="prod", **options)

    def found(self, **options):
        return codes(self.check(**options))

    def acknowledge(self, call):
        api.acknowledge(self.ledger, call, recording="prod", reason="it is known", who="reviewer-1")

    def holds(self, text):
        runs = api.list_runs(self.ledger)
        return any(text in repr(list(api.iter_events(self.ledger, it.stream))) for it in runs)


@pytest.fixture
def prod(ledger, tmp_path):
    return Production(ledger, tmp_path)


def test_the_command_adds_files_once_and_checks_them_as_it_would_directly(ace, ledger):
    sources = [EXAMPLE / "traces.jsonl", "--decisions", EXAMPLE / "approvals.csv"]
    sources += ["--effects", EXAMPLE / "payments.jsonl"]
    assert "left out 0 that it had" in ace("record", "--name", "prod", *sources).out
    size = len(list(recorded_facts(ledger, "prod")))
    assert ace("record", "--name", "prod", *sources).out.startswith("Added 0 facts")
    assert len(list(recorded_facts(ledger, "prod"))) == size
    assert verdicts(api.check(ledger, recordings="prod", skew_ms=5)) == EXAMPLE_VERDICTS
    assert ace("record", "--name", "prod", "--timezone", "UTC").code == 2
    (ace.cwd / "empty").touch()
    assert ace("record", "--name", "prod", "--decisions", "empty").refused("empty", "-until")


def test_a_call_is_judged_on_all_its_facts_whenever_they_came(prod):
    evening = f"approved 0; revoked {HOUR}; approved 0 call_id=c2; approved 0 call_id=c3"
    prod.add(evening, "committed 900 call_id=c3", until=2 * HOUR)
    assert set(prod.found(needs_approval="refund").values()) == {"PASS"}
    prod.add("", f"committed {12 * HOUR}; committed {12 * HOUR} call_id=c2", until=DAY)
    assert prod.found(needs_approval="refund") == {"c1": LATE, "c2": "PASS"}
    assert prod.found(needs_approval="refund", everything=True).keys() == {"c1", "c2", "c3"}


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [
        ("approved 0 session=s", f"revoked 500 {BROAD} session=s", LATE),
        ("approved 0 tenant=t", f"revoked 500 {BROAD} tenant=t", LATE),
        ("approved 0", "revoked 500 call_id=", LATE),
        ("approved 0 parent=p; approved 0 call_id=p parent=q", "revoked 500 call_id=q", LATE),
        (
            "approved 0 call_id=c0 scope=always session=s; requested 5 session=s",
            "revoked 500 call_id=c0",
            LATE,
        ),
        ("approved 0 call_id=c0 scope=always", "revoked 500 call_id=c0", LATE),
        (
            "approved 0 session=s; approved 0 call_id=c0 session=s tenant=t",
            f"revoked 500 {BROAD} tenant=t",
            LATE,
        ),
        ("approved 0 call_id=c0 tool=email", "approved 500 call_id=c2", "?no_decision"),
    ],
)
def test_a_late_decision_reaches_the_calls_that_it_covers(prod, earlier, later, expected):
    prod.add(
        f"{earlier}; approved 0 call_id=x tool=x",
        "committed 900; committed 9 call_id=x tool=x",
        until=HOUR,
    )
    assert prod.check().outcome.exit_code == 0
    prod.add(later, until=2 * HOUR)
    assert prod.found()["c1"] == expected


@pytest.mark.parametrize(
    ("earlier", "names", "expected"),
    [
        (f"revoked 0 {BROAD} session=s; approved 0 call_id=c0 session=s", "session=s", LATE),
        (
            f"revoked 0 {BROAD} tenant=t; approved 0 call_id=c0 session=s tenant=t",
            "session=s",
            LATE,
        ),
        ("approved 0 call_id=c0 scope=always session=s", "session=s", "PASS"),
        ("approved 0 call_id=c0 scope=always; revoked 9 call_id=c0", "", LATE),
        ("approved 0 call_id=c0 parent=p; revoked 9 call_id=p", "parent=c0", LATE),
        ("rejected 0 call_id=C_01", "", "?no_decision"),
    ],
)
def test_a_new_call_finds_the_old_decisions_that_cover_it(prod, earlier, names, expected):
    prod.add(f"{earlier}; approved 0 call_id=x", "committed 9 call_id=x", until=HOUR)
    assert prod.check().outcome.exit_code == 0
    prod.add("", f"committed {2 * HOUR} {names}", until=DAY)
    found = prod.found()
    assert found["c1"] == expected and "x" not in found


def test_a_span_that_names_no_call_finds_yesterdays(prod):
    prod.add("rejected 0; approved 0 call_id=x tool=x", "committed 9 call_id=x tool=x", until=HOUR)
    assert prod.check().outcome.exit_code == 0
    prod.add("", "", [request(tool_span(DAY, DAY + 9, None))], until=2 * DAY)
    assert prod.found() == {"c1": "started_after_rejection"}


def test_a_call_that_is_newer_than_the_last_import_is_open(prod, monkeypatch):
    def open_calls():
        result = prod.check(needs_approval="refund")
        return result.outcome.exit_code, result.report["details"]["open"], codes(result)

    prod.add(traces=[request(tool_span(HOUR, HOUR + 9))])
    assert open_calls() == (0, ["c1"], {})
    prod.add("approved 0; rejected 0 call_id=c2", "", until=2 * HOUR)
    prod.add(traces=[request(tool_span(3 * HOUR, 3 * HOUR + 9, "c3"))])
    assert open_calls() == (0, ["c3"], {"c1": "PASS", "c2": "PASS"})
    assert "Open: 1 call" in " ".join(prod.check(needs_approval="refund").outcome.basis)
    with monkeypatch.context() as patch:
        now = time.time_ns()
        patch.setattr(time, "time_ns", lambda: now + 3 * DAY * 10**6)
        assert open_calls() == (2, [], {"c3": "?still_open"})
    prod.add(traces=[request(tool_span(3 * DAY, 3 * DAY + 9, "c2"))])
    assert open_calls() == (1, [], {"c2": "started_after_rejection", "c3": "?still_open"})
    prod.add("", "", until=4 * DAY)
    assert open_calls()[2]["c3"] == "started_without_approval"


def test_a_violation_fails_until_it_is_acknowledged_and_a_new_finding_fails_again(ace, prod):
    log = "approved 0; revoked 500; approved 0 call_id=c2"
    prod.add(log, "committed 900; committed 900 call_id=c2; committed 900 call_id=c3", until=HOUR)
    assert [prod.check().outcome.exit_code for _ in range(2)] == [1, 1]
    prod.add("approved 9000 call_id=c4", "", until=2 * HOUR)
    assert prod.found() == {"c1": LATE, "c3": "?no_decision", "c4": "PASS"}
    said = ["--recording", "prod", "--reason", "it was <recalled>"]
    assert ace("acknowledge", "c2", *said).refused("c2 has no violation", "c1, c3")
    assert ace("acknowledge", "c1", *said, "--who", "reviewer-1").code == 0
    result = ace("check", "--recording", "prod")
    assert result.code == 2 and "c1: VIOLATION, acknowledged" in result.out
    prod.acknowledge("c3")
    assert ace("check", "--recording", "prod", "--all", "--junit", "junit.xml").code == 0
    suite = ElementTree.parse(ace.cwd / "junit.xml").find("testsuite").attrib
    assert (suite["failures"], suite["errors"], suite["skipped"]) == ("0", "0", "2")
    prod.add("", "", until=3 * HOUR)
    quiet = ace("check", "--recording", "prod")
    assert quiet.code == 0 and "no new call" in quiet.out
    for shown in (quiet.out, ace("audit").out):
        assert "c1 was acknowledged by reviewer-1: it was <recalled>" in shown
    prod.add("", f"committed {4 * HOUR}", until=DAY)
    assert (prod.check().outcome.exit_code, prod.found()) == (1, {"c1": f"{LATE} {LATE}"})


def test_a_check_that_is_not_recorded_leaves_no_bookmark(ace, prod):
    prod.add("approved 0", "committed 900", until=HOUR)
    for _ in range(2):
        assert len(ace("check", "--recording", "prod", "--no-record", "--json").json["cases"]) == 1
    assert prod.check().digest == prod.check().digest


def test_an_earlier_fact_that_was_changed_is_found_when_it_is_read_again(prod):
    prod.add("rejected 0; approved 0 call_id=x", "committed 9 call_id=x", until=HOUR)
    prod.check()
    with unguarded(prod.ledger.database.backend.location) as sql:
        [stream] = [it.stream for it in api.list_runs(prod.ledger) if len(it.stream) == 32]
        edit_block(
            sql, stream, 1, lambda lines: [it.replace(b"rejected", b"approved") for it in lines]
        )
    with pytest.raises(api.Tampered):
        prod.add("", f"committed {2 * HOUR}", until=DAY)
    with pytest.raises(api.Tampered):
        prod.check()


def month(seed):
    """Decisions, effects and spans, each with its time. A call's story may take days."""
    rng, rows = random.Random(seed), {"decisions": [], "effects": [], "traces": []}

    def log(kind, event, time, names):
        rows[kind].append((time, f"{event} {time} {names}"))

    for number in range(120):
        call, time = f"c{number}", rng.randrange(27 * DAY)
        session, tool = f"s{number // 6}", rng.choice(["refund", "refund", "email"])
        names = f"call_id={call} session={session} tenant=t{number // 30} tool={tool}"
        names += f" parent=c{number - 1}" * (number % 6 > 0 and rng.random() < 0.2)
        for step in rng.choice(STORIES).split():
            time += rng.choice([1000, HOUR, 14 * HOUR])
            if step in ("pays", "fails"):
                also, more = {"gen_ai.tool.name": tool}, FAILED if step == "fails" else {}
                span = tool_span(time, time + 600, call, session, also, **more)
                rows["traces"].append((time + 600, request(span)))
                if step == "pays":
                    log("effects", "committed", time + 300, f"call_id={call}")
            elif step == "answered":
                rows["traces"].append((time, chat(time, answer(call))))
            elif step in ("session", "tenant"):
                place = f"session={session}" if step == "session" else f"tenant=t{number // 30}"
                log("decisions", "revoked", time, f"{BROAD} {place}")
            else:
                event, _, scope = step.partition(":")
                log("decisions", event, time, f"{names} scope={scope}")
    return rows


STORIES = [
    *["requested approved pays answered"] * 12,
    *["rejected answered", "approved revoked", "approved fails pays", "approved pays revoked"] * 3,
    *["approved revoked pays", "rejected pays", "approved pays pays", "pays", "requested pays"],
    *["approved:always pays", "approved:always pays revoked", "approved pays session"],
    *["approved fails revoked", "rejected approved pays", "approved pays tenant"],
]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(it, marks=pytest.mark.long) for it in range(1, 9))]
)
def test_a_month_of_overlapping_nights_gives_the_verdicts_of_one_check(location, tmp_path, seed):
    rows, nightly = month(seed), {}

    def between(kind, start, end):
        return [row for time, row in rows[kind] if start <= time < end]

    with api.open_ledger(location) as ledger:
        prod = Production(ledger, tmp_path)
        for day in range(1, 32):
            start, end = (day - 1.5) * DAY, day * DAY
            logs = ("; ".join(between(kind, start, end)) for kind in ("decisions", "effects"))
            prod.add(*logs, until=end)
            if spans := between("traces", start, end + 6 * HOUR):
                prod.add(traces=spans)
            nightly |= prod.found()
        assert api.verify(ledger).intact
        whole = {
            kind: write_lines(tmp_path / kind, facts("; ".join(between(kind, 0, 40 * DAY))))
            for kind in ("decisions", "effects")
        }
        spans = write_lines(tmp_path / "spans", between("traces", 0, 40 * DAY))
        once = codes(api.check(ledger, spans, **whole, effects_until=at(31 * DAY)))
    assert nightly == once and len(set(once.values())) > 3


def test_a_check_reads_and_copies_only_what_is_new(prod):
    log = "; ".join(f"approved {it} call_id=c{it} session=s{it}" for it in range(2000))
    prod.add(log, "committed 900", until=HOUR)
    prod.check()
    prod.add("approved 9000 call_id=new session=new", "committed 9900 call_id=c1500", until=DAY)
    result = prod.check()
    assert codes(result) == {"c1500": "PASS", "new": "PASS"}
    assert result.report["details"]["read"] == {"decisions": 2, "effects": 1}


HISTORY = (
    "approved 0 call_id=old-done who=reviewer-9 session=d; "
    "approved 0 call_id=old-unused session=s9; "
    "rejected 0 call_id=old-no; approved 0 call_id=always scope=always session=a; "
    f"approved 0 call_id=old-gone session=r; revoked 500 {BROAD} session=r; "
    f"approved 0 call_id=across session=d; approved {2 * DAY} call_id=new"
)
PAID = (
    f"committed 900 call_id=old-done; committed {2 * DAY} call_id=across; "
    f"committed {2 * DAY + 900} call_id=new; committed 9 call_id=old-search tool=search"
)


def test_an_archive_of_a_period_holds_its_calls_whole_and_stands_alone(ace, prod):
    prod.add(HISTORY, f"{PAID}; committed {2 * DAY} call_id=late session=r", until=3 * DAY)
    prod.check(needs_approval="refund")
    prod.acknowledge("late")
    ace("keygen", "--name", "k", "--out", "k")
    period = ["--since", "2025-12-30", "--until", "2026-01-01", "--key", "k.key"]
    assert ace("archive", "prod", *period, "--out", "a.zip").code == 0
    with zipfile.ZipFile(ace.cwd / "a.zip") as archive:
        assert not any(b"old-" in archive.read(name) for name in archive.namelist())
    elsewhere = ["--key", "k.pub", "--ledger", "auditor.db"]
    assert ace("verify", "a.zip", *elsewhere).code == 0
    audit = ace("audit", "a.zip", *elsewhere)
    assert audit.code == 0 and "2 pass, 1 violation" in audit.out and "acknowledged" in audit.out
    for ledger in ("auditor.db", ".ace/ledger.db"):
        assert ace("restore", "a.zip", "--key", "k.pub", "--ledger", ledger).code == 0
        with api.open_ledger(ace.cwd / ledger) as opened:
            found = codes(api.check(opened, recordings="prod", needs_approval="refund"))
        assert [found[it] for it in ("across", "new", "late")] == ["PASS", "PASS", LATE]
    empty = ["--since", "2030-01-01", "--key", "k.key", "--out", "b.zip"]
    assert ace("archive", "prod", *empty).refused("no call in that period")


def test_forgetting_erases_old_calls_everywhere_and_spoils_no_later_verdict(location, tmp_path):
    with api.open_ledger(location) as ledger, api.recorder(location, name="prod") as recorder:
        prod = Production(ledger, tmp_path)
        prod.add(HISTORY, PAID, until=3 * DAY)
        prod.check()
        prod.add(f"approved {3 * DAY} call_id=recent", "", until=3 * DAY + 1)
        recent = prod.check().digest
        recorder.fact("approved", call_id="live", tool="refund", time=at(3 * DAY))
        api.archive(ledger, None, SIGNER, tmp_path / "before.zip")
        assert prod.holds("old-")
        assert api.forget_before(ledger, "prod", at(DAY), "one day is enough") == (5, 1)
        assert not prod.holds("old-") and not prod.holds("reviewer-9")
        assert recent in [run.digest for run in api.list_runs(ledger)]
        assert len(api.restore(ledger, tmp_path / "before.zip", KEYS).forgotten) == 2
        assert prod.add(HISTORY, PAID, until=3 * DAY).new == 0
        assert not prod.holds("old-") and api.audit(ledger).exit_code == 0
        assert api.forget_before(ledger, "prod", at(DAY), "one day is enough") == (0, 0)

        recorder.fact("committed", call_id="live", time=at(3 * DAY + 900))
        assert set(prod.found(needs_approval="refund").values()) == {"PASS"}
        names = ["old-unused session=s9", "old-no", "by-standing session=a", "in-revoked session=r"]
        prod.add("", "; ".join(f"committed {4 * DAY} call_id={it}" for it in names), until=5 * DAY)
        found = prod.found(needs_approval="refund")
        assert [found[it.split()[0]] for it in names] == [
            *("PASS", "committed_after_rejection", "PASS", LATE)
        ]


def test_forgetting_revives_no_used_approval_and_drops_no_parents_no(prod, caplog):
    log = "approved 0; revoked 0 call_id=p session=s; rejected 0 call_id=bad"
    log += f"; approved {2 * DAY} call_id=x"
    prod.add(log, "committed 900; committed 900 call_id=bad", until=3 * DAY)
    prod.check()
    api.forget_before(prod.ledger, "prod", at(DAY), "a test")
    assert "1 had a violation or a gap that nobody acknowledged" in caplog.text
    below = f"committed {4 * DAY} tool=wire parent=p call_id="
    prod.add(
        log, f"committed {4 * DAY}; {below}ours session=s; {below}theirs session=t", until=5 * DAY
    )
    assert prod.found() == {"c1": "approval_used_twice", "ours": LATE, "x": "PASS"}


def test_forgetting_says_what_no_check_has_seen(prod, caplog):
    prod.add(f"rejected 0; approved {2 * DAY} call_id=x", "committed 900", until=2 * DAY)
    api.forget_before(prod.ledger, "prod", at(DAY), "a test")
    assert "1 had a violation or a gap" in caplog.text
    prod.add(effects="committed 950", until=2 * DAY)
    assert "leaves out 1 fact from then" in caplog.text


@pytest.mark.parametrize(
    ("first", "link"),
    [
        ("started 0 call_id=p tool=x session=s", f"revoked 500 {BROAD} session=s"),
        ("revoked 500 call_id=top tool=x", "started 0 call_id=p tool=x parent=top"),
        (
            f"revoked 500 {BROAD} tenant=t; started 0 call_id=p tool=x session=s",
            "started 0 call_id=other tool=x session=s tenant=t",
        ),
    ],
)
def test_the_next_check_follows_a_link_that_arrives_late(prod, first, link):
    others = "approved 0 call_id=a tool=x session=z tenant=t; approved 0 call_id=b tool=x"
    prod.add(f"approved 0 parent=p; {others}; {first}", "committed 9000", until=HOUR)
    assert prod.found()["c1"] != LATE
    prod.add(link, until=HOUR)
    assert prod.found()["c1"] == LATE


def test_an_import_does_not_vouch_for_what_is_still_to_come(prod):
    now = (time.time_ns() - at(0)) / 10**6
    prod.add("approved 0", "committed 900", until=now + 12 * HOUR)
    prod.add(f"rejected {(time.time_ns() - at(0)) / 10**6 + 1} call_id=c2")
    assert prod.found().get("c2") != "PASS"


def test_forgetting_up_to_a_future_time_spares_what_comes_later(prod):
    prod.add("approved 0")
    api.forget_before(prod.ledger, "prod", "2100-01-01", "a test")
    now = (time.time_ns() - at(0)) / 10**6
    prod.add(f"rejected {now + 1} call_id=c2", f"committed {now + 900} call_id=c2")
    assert prod.found() == {"c2": "committed_after_rejection"}


def test_an_acknowledgement_does_not_cover_one_more_effect(prod):
    prod.add("approved 0", "committed 1000; committed 3000", until=HOUR)
    prod.acknowledge("c1")
    assert prod.check().outcome.exit_code == 0
    prod.add("", "committed 2000", until=2 * HOUR)
    assert prod.check().outcome.exit_code == 1


def test_a_revocation_that_covered_nothing_is_considered_again(prod):
    prod.add(f"approved 0 session=a; revoked 500 {BROAD} session=b", "committed 9", until=HOUR)
    assert prod.check().outcome.exit_code == 0
    prod.add("approved 9000 call_id=c2", "committed 9900 call_id=c2", until=2 * HOUR)
    assert prod.found()["c2"] == "?unplaced"


def test_forgetting_leaves_nothing_in_the_files_and_loses_nothing_that_came_meanwhile(ace, ledger):
    with ace.start("record", "--name", "prod", stdin=-1) as writer:

        def write(call, **more):
            for event in ("approved", "started", "committed"):
                writer.stdin.write(
                    json.dumps({"event": event, "call_id": call} | more).encode() + b"\n"
                )
                writer.stdin.flush()
                assert json.loads(writer.stdout.readline())["ok"]

        write("old-secret", time="2020-01-01T00:00:00.5Z")
        assert b"old-secret" in b"".join(it.read_bytes() for it in ace.cwd.glob(".ace/*"))
        forgetting = ace.start("forget", "prod", "--before", "2021-01-01", "--reason", "old")
        count = 0
        while forgetting.poll() is None or count < 2:
            write(f"new-{(count := count + 1)}")
        writer.stdin.close()
    assert forgetting.communicate()[0].startswith(b"Forgot 1 call of prod")
    assert b"old-secret" not in b"".join(it.read_bytes() for it in ace.cwd.glob(".ace/*"))
    found = codes(api.check(ledger, recordings="prod"))
    assert found == {f"new-{it + 1}": "PASS" for it in range(count)}


def test_forgetting_reaches_every_copy_and_a_plain_restore_brings_none_back(prod, tmp_path):
    for day in (1, 2, 3):
        prod.add(f"approved {day} call_id=secret-{day}")
        api.archive(prod.ledger, ["prod"], SIGNER, tmp_path / f"{day}.zip")
    with api.open_ledger(tmp_path / "auditor.db") as auditor:
        for day in (1, 2):
            api.restore(auditor, tmp_path / f"{day}.zip", KEYS)
        api.forget(auditor, "prod", "personal data")
        assert api.restore(auditor, tmp_path / "3.zip", KEYS).forgotten
        assert api.list_runs(auditor) == []
        assert api.restore(auditor, tmp_path / "3.zip", KEYS, include_forgotten=True).restored


def test_a_checkpoint_fixes_what_an_open_recording_held(location, tmp_path):
    with api.open_ledger(location) as ledger, api.recorder(location, name="prod") as recorder:
        for event in ("rejected", "started"):
            recorder.fact(event, call_id="c1")
        (note := tmp_path / "checkpoint").write_bytes(api.checkpoint(ledger, SIGNER))
        assert api.checkpoint(ledger, SIGNER) == note.read_bytes()
        recorder.fact("ended", call_id="c1")
        assert api.verify(ledger, keys=KEYS, since=note).intact
        with unguarded(location) as sql:
            sql("DELETE FROM blocks WHERE length(stream) = 32 AND seq >= 2")
        for _ in range(2):
            [problem] = api.verify(ledger, keys=KEYS, since=note).problems
            assert "event 2" in problem and "checkpoint" in problem
            recorder.fact("requested", call_id="c2")


TABLES = [
    "CREATE TABLE approvals (call_id text, status text, "
    "approved_at timestamptz, revoked_at timestamptz)",
    "CREATE TABLE payments (id integer, call_id text, created_at timestamptz)",
    "INSERT INTO approvals VALUES ('c1', 'revoked', '2026-12-29 10:00:00.5+00', "
    "'2026-12-29 10:00:05.5+00'), "
    "('c2', 'revoked', '2026-12-29 10:00:00.5+00', '2026-12-29 11:00:00.5+00')",
    "INSERT INTO payments VALUES (1, 'c1', '2026-12-29 10:00:09.5+00')",
]
QUERIES = ["--decisions-sql", "SELECT * FROM approvals WHERE call_id LIKE 'c%' AND ':x' <> '';"]
QUERIES += ["--effects-sql", "SELECT id, call_id, created_at AS time FROM payments"]


@pytest.fixture
def database(location):
    with connected(location) as sql:
        for statement in TABLES:
            sql(statement.replace(":0", r"\:0"))
    return location if "://" in location else f"sqlite:///{location}"


def test_queries_are_read_in_a_snapshot_that_vouches_for_the_effects(ace, database):
    url = database.replace("postgresql://", "postgresql+asyncpg://")
    assert ace("record", "--name", "prod", *QUERIES, env={"ACE_DATABASE_URL": url}).code == 0
    for sources in (["--recording", "prod"], ["--database", url, *QUERIES]):
        result = ace("check", *sources, "--json", "--out", f"out{len(sources)}")
        assert [case["verdict"] for case in result.json["cases"]] == ["VIOLATION", "PASS"]
    kept = [path.read_text() for path in ace.cwd.glob("out*/*")]
    assert kept and not any(database.rpartition("/")[2] in text for text in kept)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("DELETE FROM payments RETURNING call_id, created_at AS time", ["--effects-sql"]),
        ("COMMIT; DELETE FROM payments", ["--effects-sql"]),
        ("SELECT * FROM refunds", ["--effects-sql", "refunds"]),
        ("SELECT * FROM payments WHERE id = 0", ["no column is named time", "created_at"]),
        ("SELECT call_id, status AS time FROM approvals", ["row 1", "'revoked'"]),
    ],
)
def test_a_query_cannot_write_and_its_faults_are_named(ledger, location, database, query, words):
    with pytest.raises(api.AceError) as refusal:
        api.record(ledger, name="prod", database=database, effects_sql=query)
    assert all(word in str(refusal.value) for word in words)
    with connected(location) as sql:
        assert sql("SELECT count(*) FROM payments").scalar() == 1


def test_a_databases_url_is_never_printed(ace, postgres):
    missing = postgres.new_database().replace("@", ":marker-pass@") + "marker"
    for url in (missing, "mysql://a:marker@b/c", "marker", f"sqlite:///{ace.cwd}/marker.db"):
        result = ace("check", "--database", url, *QUERIES)
        assert result.refused("--database") and "marker" not in result.err
    assert not (ace.cwd / "marker.db").exists()
    assert ace("check", *QUERIES).refused("ACE_DATABASE_URL")


def test_a_recording_of_the_last_release_goes_on_and_is_forgotten_with_its_checks(tmp_path):
    released = EXAMPLE.parents[1] / "tests" / "frozen" / "0.2.0" / "ledger.db"
    with api.open_ledger(copy(released, tmp_path)) as ledger:
        assert api.check(ledger, recordings="violation").outcome.exit_code == 1
        assert api.forget_before(ledger, "violation", "2100-01-01", "a test")[1] >= 1
        assert api.audit(ledger).exit_code == 0


A, B = 'arguments={"a":1}', 'arguments={"a":2}'
ALWAYS = "approved 0 call_id=c0 session=s scope=always"
USED = "committed 9000 session=s"


@pytest.mark.parametrize(
    ("first", "second", "effect", "expected"),
    [
        ("approved 0 expires=50000", "approved 0 expires=5000", USED, "?edited_approval"),
        ("approved 0 expires=50000", "approved 0 expires=20000", USED, "PASS"),
        ("approved 0 expires=3000", "approved 0 expires=5000", USED, "approval_expired"),
        (f"approved 0 {A}", f"approved 0 {B}", f"{USED} {A}", "?edited_approval"),
        (f"approved 0 {A}", f"approved 0 {B}", f"{USED} {B}", "?edited_approval"),
        (f"approved 0 {A}", f"approved 500 {B}", f"{USED} {B}", "PASS"),
        (ALWAYS, f"{ALWAYS} expires=5000", USED, "?edited_approval"),
        (ALWAYS, f"{ALWAYS} scope=once", USED, "?cleared"),
    ],
)
def test_a_row_that_is_edited_between_two_exports_must_allow_the_call_in_both(
    prod, first, second, effect, expected
):
    prod.add(first, "", until=1000)
    prod.check()
    prod.add(second, effect, until=99000)
    assert prod.found()["c1"] == prod.found(everything=True)["c1"] == expected


@pytest.mark.parametrize("given", [ALWAYS, f"{ALWAYS} call_id="])
def test_an_edit_of_a_standing_approval_reaches_the_calls_that_had_passed(prod, given):
    prod.add(given, USED, until=10000)
    assert prod.found()["c1"] == "PASS"
    prod.add(f"{given} expires=5000", USED, until=99000)
    assert prod.found()["c1"] == "?edited_approval"


@pytest.mark.parametrize(
    ("paid_first", "second_until", "expected"),
    [(False, 99000, "?cleared"), (True, 99000, "PASS"), (False, 500, "PASS")],
    ids=["taken back", "cleared after use", "an older export"],
)
def test_an_approval_that_a_later_export_lacks_may_have_been_taken_back(
    prod, paid_first, second_until, expected
):
    for approved, until in ((at(1000), 10000), ("", second_until)):
        row = {"call_id": "c1", "requested_at": at(0), "approved_at": approved}
        table = write_lines(prod.folder / "table", [row])
        api.record(prod.ledger, name="prod", decisions=table, decisions_until=at(until))
        if paid_first:
            prod.add(effects="committed 9000")
    prod.add(effects="committed 9000", until=99000)
    assert prod.found() == {"c1": expected}


def test_decisions_that_were_exported_before_the_effects_leave_a_later_call_open(prod):
    decisions = write_lines(prod.folder / "d", facts("requested 0"))
    effects = write_lines(prod.folder / "e", facts("committed 180000"))
    os.utime(decisions, ns=(at(60000), at(60000)))
    api.record(prod.ledger, name="prod", decisions=decisions, effects=effects)
    assert prod.check().outcome.extra["open"] == ["c1"]
    prod.add("requested 0; approved 120000", "committed 180000")
    assert prod.found() == {"c1": "PASS"}


def test_a_quiet_night_after_every_call_was_forgotten_is_no_error(prod):
    prod.add("approved 0", "committed 500", until=1000)
    api.forget_before(prod.ledger, "prod", at(DAY), "archived")
    assert prod.check().outcome.exit_code == 0


def test_the_command_counts_the_rows_that_state_nothing(ace):
    rows = "call_id,status,approved_at\nc1,approved,2026-01-01T10:00Z\nc2,pending,\n"
    (ace.cwd / "table.csv").write_text(rows)
    said = ace("record", "--name", "prod", "--decisions", "table.csv").out
    assert "Left over: 1 row with no event, such as pending." in said


def test_spans_without_ids_and_decisions_without_tools_get_a_remedy_that_works(judged, found):
    spans = [request(tool_span(900, 950, call=None))]
    with pytest.raises(api.AceError, match="give the decisions a column `tool`"):
        judged("approved 0 tool=", spans)
    assert found("approved 0", spans) == {"c1": "PASS"}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("started 10; ended 20 outcome=no_effect", f"committed {2 * DAY}", "PASS"),
        ("started 10", f"committed {2 * DAY}", "PASS"),
        ("", f"committed 500; committed {2 * DAY}", "approval_used_twice"),
    ],
    ids=["a retry", "in flight", "paid on both sides"],
)
def test_an_approval_that_has_had_no_effect_outlives_a_forget(prod, before, after, expected):
    prod.add(f"approved 0; {before}", "", until=100)
    api.forget_before(prod.ledger, "prod", at(DAY), "archived")
    assert not prod.holds("'c1'")
    prod.add("", after, until=3 * DAY)
    assert prod.found(needs_approval="refund") == {"c1": expected}


ABOVE = "approved 0 call_id=top tool=x; approved 0 call_id=mid tool=x parent=top"


@pytest.mark.parametrize("forgets", [0, 1, 2])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("approved 0 session=s", f"revoked {30 * DAY} {BROAD} session=s", LATE),
        ("approved 0 tenant=t", f"revoked {30 * DAY} {BROAD} tenant=t", LATE),
        (f"approved 0 session=s; revoked 900 {BROAD} session=s", "", LATE),
        ("approved 0 session=s", f"revoked {30 * DAY} {BROAD} session=other", "PASS"),
        (f"{ABOVE}; approved 0 parent=mid", f"revoked {30 * DAY} call_id=top tool=x", LATE),
        (f"{ABOVE}; approved 0 parent=mid; revoked 900 call_id=top tool=x", "", LATE),
        (f"{ABOVE}; approved 0 parent=mid", f"{ABOVE}; approved 0 parent=mid", "PASS"),
        (f"approved 0 expires={DAY}", f"approved 0 expires={40 * DAY}", "?edited_approval"),
        (f"approved 0 expires={40 * DAY}", f"approved 0 expires={DAY}", "?edited_approval"),
    ],
)
def test_a_call_that_runs_after_it_was_forgotten_gets_the_same_verdict(
    prod, first, second, expected, forgets
):
    used = "committed 500 call_id=top tool=x; committed 500 call_id=mid tool=x" * (ABOVE in first)
    prod.add(first, used, until=HOUR)
    for day in range(20, 20 + forgets):
        prod.add(f"approved {day * DAY - HOUR} call_id=filler{day} tool=x session=other")
        api.forget_before(prod.ledger, "prod", at(day * DAY), "archived")
        assert not any(map(prod.holds, ("'c1'", "'mid'", "'top'")))
    prod.add(f"approved {29 * DAY} call_id=c2 session=other tenant=u", "", until=29 * DAY + 1)
    prod.check()
    prod.add(second, f"committed {31 * DAY}", until=32 * DAY)
    assert prod.found()["c1"] == prod.found(everything=True)["c1"] == expected


@pytest.mark.parametrize(
    ("log", "again", "expected"),
    [
        ("rejected 0; approved 500", "", {"c1": "approval_used_twice"}),
        ("approved 0; revoked 250; approved 500", "", {"c1": "approval_used_twice"}),
        (
            "approved 0 session=s scope=always expires=5000",
            "call_id=c2 session=s",
            {"c1": "PASS", "c2": "approval_expired"},
        ),
    ],
)
def test_a_forget_lets_no_later_effect_use_an_approval_that_is_over(prod, log, again, expected):
    prod.add(log, "committed 900", until=HOUR)
    api.forget_before(prod.ledger, "prod", at(DAY), "archived")
    prod.add(log, f"committed 900; committed {2 * DAY} {again}", until=3 * DAY)
    assert prod.found() == expected


@pytest.mark.parametrize("day", [2, 30])
@pytest.mark.parametrize(("effects", "expected"), [(1, "approval_used_twice"), (2, "PASS")])
def test_old_rows_come_back_for_a_call_that_acts_again(prod, day, effects, expected):
    prod.add(f"approved 0 {A}", f"committed 900 {A}", until=HOUR)
    api.forget_before(prod.ledger, "prod", at(day * DAY), "archived")
    prod.add(f"approved 0 {A}", f"committed 900 {A}; committed {31 * DAY} {A}", until=32 * DAY)
    found = prod.found(needs_approval="refund", expected_effects={"refund": effects})
    assert found == {"c1": expected}


def test_a_later_revocation_of_a_forgotten_session_is_no_riddle(prod):
    prod.add(f"approved 0 session=s; approved {2 * DAY} call_id=c2", "", until=3 * DAY)
    api.forget_before(prod.ledger, "prod", at(DAY), "archived")
    prod.add(f"revoked {4 * DAY} {BROAD} session=s", "", until=5 * DAY)
    assert prod.found() == {"c2": "PASS"}


UUID = "0190a0a0-0000-{}000-8000-00000000000{}"


@pytest.mark.parametrize("forgets", [False, True])
@pytest.mark.parametrize(
    ("logged", "accused"), [("s1", True), (UUID.format(4, 1), True), (UUID.format(7, 1), False)]
)
def test_a_session_that_a_framework_made_up_hides_no_forgotten_no(prod, logged, accused, forgets):
    prod.add(f"rejected 0 session={logged}", "", until=HOUR)
    if forgets:
        api.forget_before(prod.ledger, "prod", at(DAY), "archived")
    span = request(tool_span(2 * DAY, 2 * DAY + 100, session=UUID.format(7, 2)))
    other = request(tool_span(2 * DAY, 2 * DAY + 100, "c2"))
    prod.add(f"approved {DAY} call_id=c2", "", [span, other], until=3 * DAY)
    assert ("started_after_rejection" in prod.found().values()) == accused


def test_a_span_that_ends_after_a_forget_is_still_compared(prod):
    prod.add(f"approved 0 {A}", "committed 900", until=HOUR)
    api.forget_before(prod.ledger, "prod", at(DAY), "archived")
    span = tool_span(800, 2 * DAY, also={"gen_ai.tool.call.arguments": '{"a":2}'})
    prod.add("", "", [request(span)], until=3 * DAY)
    assert prod.found() == {"c1": "arguments_changed"}


def test_an_acknowledgement_outlives_a_forget_without_its_words(prod):
    prod.add("approved 0", "committed 1000; committed 3000", until=HOUR)
    prod.check()
    prod.acknowledge("c1")
    for day in (1, 2):
        prod.add(f"approved {day * DAY - HOUR} call_id=filler{day}")
        api.forget_before(prod.ledger, "prod", at(day * DAY), "archived")
    assert not any(map(prod.holds, ("'c1'", "reviewer-1", "it is known")))
    prod.add(f"revoked {3 * DAY}", "", until=4 * DAY)
    assert prod.check().outcome.exit_code == 0
    prod.add("", f"committed {5 * DAY}", until=6 * DAY)
    assert prod.check().outcome.exit_code == 1


def test_an_approval_that_is_cleared_after_a_forget_does_not_stand(prod):
    table = prod.folder / "table.csv"
    table.write_text(f"call_id,tool,approved_at\nc1,refund,{at(0)}\n")
    api.record(prod.ledger, name="prod", decisions=table)
    api.forget_before(prod.ledger, "prod", at(DAY), "archived")
    table.write_text("call_id,tool,approved_at\nc1,refund,\n")
    api.record(prod.ledger, name="prod", decisions=table, decisions_until=at(3 * DAY))
    assert not prod.holds("'c1'")
    prod.add(effects=f"committed {2 * DAY}", until=3 * DAY)
    assert prod.found() == {"c1": "?cleared"}


def test_a_revocation_whose_calls_were_forgotten_covers_no_other(prod):
    log = (
        f"approved 0 session=s; revoked {2 * DAY} session=s {BROAD}; approved {3 * DAY} call_id=c2"
    )
    prod.add(log, f"committed 500; committed {3 * DAY + 500} call_id=c2", until=4 * DAY)
    api.forget_before(prod.ledger, "prod", at(DAY), "archived")
    assert prod.found() == {"c2": "PASS"}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([{"time": "05.123456"}], [{"time": "05.123456", "id": 7}], "PASS"),
        ([{"time": "05.123", "id": 7}], [{"time": "05.123456", "id": 7}], "PASS"),
        ([{"time": "05", "tool": "refund"}], [{"time": "05.123456"}], "PASS"),
        ([{"time": "05"}, {"time": "05.5"}], [{"time": "05.5"}], "approval_used_twice"),
        ([{"time": "05.123"}], [{"time": "05.125456"}], "approval_used_twice"),
        ([{"time": "05"}], [{"time": "05.1234"}, {"time": "05.5678"}], "approval_used_twice"),
        ([{"time": "05.1", "id": 7}], [{"time": "05.1", "id": 8}], "approval_used_twice"),
    ],
)
def test_one_effect_in_two_kinds_of_export_is_one_effect(prod, first, second, expected):
    prod.add("approved 0", until=9 * DAY)
    for rows in (first, second):
        rows = [it | {"call_id": "c1", "time": f"2025-12-30T10:00:{it['time']}Z"} for it in rows]
        effects = write_lines(prod.folder / "rows", rows)
        api.record(prod.ledger, name="prod", effects=effects, effects_until=at(9 * DAY))
    assert prod.found() == {"c1": expected}


@pytest.mark.parametrize("late", ["revoked", "committed"])
def test_a_sub_agents_effect_counts_whichever_night_it_comes(prod, late):
    inner = tool_span(2000, 9000, "c2", also={"gen_ai.tool.name": "pay"}, parentSpanId="ab" * 8)
    no, effect = "revoked 3000", "committed 8000 call_id=c2 tool=pay"
    first = (f"approved 0; {no}", "") if late == "committed" else ("approved 0", effect)
    prod.add(*first, [request(tool_span(1000, 10000), inner)], until=DAY)
    assert prod.found() == {"c1": "PASS"}
    prod.add(no if late == "revoked" else "", effect if late == "committed" else "", until=2 * DAY)
    assert prod.found() == prod.found(everything=True) == {"c1": "?nested ?dated_outside"}


@pytest.mark.parametrize(
    ("again", "expected"),
    [
        (f"committed {3 * DAY}", "approval_used_twice"),
        (f"started {3 * DAY}; ended {3 * DAY + 9}", "PASS"),
    ],
    ids=["pays again", "is idempotent"],
)
def test_a_job_that_is_delivered_again_after_a_forget_still_has_its_approval(prod, again, expected):
    prod.add("approved 0", "committed 900", until=2 * DAY)
    api.forget_before(prod.ledger, "prod", at(DAY), "archived")
    assert prod.add("approved 0", "committed 900", until=2 * DAY).new == 0
    prod.add("", again, until=4 * DAY)
    assert prod.found(needs_approval="refund") == {"c1": expected}


@pytest.mark.parametrize(
    ("decisions", "expected"),
    [
        (f"approved {29 * DAY}", "PASS"),
        (f"approved {29 * DAY} call_id=c2", "?erased"),
        ("approved 0", "approval_used_twice"),
    ],
    ids=["approved again", "old approval not exported", "old approval exported"],
)
def test_an_old_effect_is_not_accused_for_an_approval_that_was_forgotten(prod, decisions, expected):
    prod.add("approved 0", "committed 900", until=20 * DAY)
    api.forget_before(prod.ledger, "prod", at(20 * DAY), "archived")
    prod.add(decisions, f"committed 900; committed {29 * DAY + 900}", until=30 * DAY)
    assert prod.found(needs_approval="refund")["c1"] == expected


OLD = [
    ("approved 0", "committed 5000"),
    ("approved 0; approved 9000", "committed 5000"),
    ("approved 0; approved 9000", "committed 5000; committed 15000"),
    ("approved 0; revoked 9000", "committed 5000"),
    ("requested 0; rejected 1000; approved 2000", "committed 5000"),
    ("approved 0", ""),
]
NEW = [
    (f"approved {29 * DAY}" * approved, "; ".join(f"committed {29 * DAY + it}" for it in effects))
    for approved in (0, 1)
    for effects in ([5000], [5000, 9000])
]


@pytest.mark.parametrize("old", OLD, ids=str)
def test_however_tables_are_exported_a_forget_turns_no_verdict_round(old, tmp_path):
    def verdict(new, whole, *, forgets):
        with throwaway_ledger() as ledger:
            prod = Production(ledger, tmp_path)
            prod.add(old[0], old[1], until=20 * DAY)
            if forgets:
                api.forget_before(ledger, "prod", at(20 * DAY), "archived")
            other = f"approved {28 * DAY} call_id=c2", f"committed {28 * DAY + 9} call_id=c2"
            for night, recent in ((30, new), (31, ("", new[1]))):
                rows = (
                    (it * all_of_it, *more)
                    for it, all_of_it, *more in zip(old, whole, recent, other, strict=True)
                )
                prod.add(*("; ".join(filter(None, it)) for it in rows), until=night * DAY)
            judged = prod.check(needs_approval="refund", everything=True)
            return verdicts(judged)["c1"].split()[0]

    unapproved = "started_without_approval"  # Where no export shows that the call is an old one.
    for new in NEW:
        truth = verdict(new, (True, True), forgets=False)
        for whole in itertools.product((False, True), repeat=2):
            allowed = (
                {truth} if truth == "PASS" or all(whole) else {truth, "UNASSESSABLE", unapproved}
            )
            assert verdict(new, whole, forgets=True) in allowed, (new, whole)


def test_an_approval_that_was_kept_and_then_used_does_not_stay_as_unused(prod):
    prod.add("approved 0", "", until=2 * DAY)
    api.forget_before(prod.ledger, "prod", at(DAY), "archived")
    prod.add("", f"committed {3 * DAY}", until=25 * DAY)
    api.forget_before(prod.ledger, "prod", at(24 * DAY), "archived")
    prod.add("", f"committed {26 * DAY}", until=27 * DAY)
    assert prod.found(needs_approval="refund") == {"c1": "started_without_approval"}


@pytest.mark.parametrize(
    ("decisions", "effects", "expected"),
    [
        ("approved 0; revoked 5000", "", LATE),
        ("approved 0", f"committed {DAY - 9000}", "approval_used_twice"),
        ("", "", "started_without_approval"),
    ],
)
def test_a_row_that_was_not_yet_committed_at_the_last_import_is_judged(
    prod, decisions, effects, expected
):
    decisions += "; approved 0 call_id=c2"
    effects += f"; committed {DAY - 2000} call_id=c2"
    prod.add(decisions, effects, until=DAY)
    api.forget_before(prod.ledger, "prod", at(DAY), "archived")
    prod.add(decisions, f"{effects}; committed {DAY - 1000}", until=2 * DAY)
    assert prod.found(needs_approval="refund") == {"c1": expected}
    assert not prod.holds("'c2'")


def test_nothing_is_left_of_a_used_approval_two_weeks_later(prod):
    prod.add(f"approved 0; approved {2 * DAY} call_id=c2", "committed 900", until=20 * DAY)
    for day, kept in ((1, 2), (15, 1)):
        api.forget_before(prod.ledger, "prod", at(day * DAY), "archived")
        left = [it for it in recorded_facts(prod.ledger, "prod") if "forgotten:" in repr(it)]
        assert len(left) == kept


def test_rows_that_no_import_had_reached_are_judged_after_a_forget(prod):
    prod.add("approved 0", "", until=HOUR)
    api.forget_before(prod.ledger, "prod", at(DAY), "archived")
    prod.add(f"approved 0; revoked {18 * HOUR}", f"committed {20 * HOUR}", until=DAY + HOUR)
    assert prod.found() == {"c1": LATE}


def test_two_live_spans_wait_for_the_effects_that_may_show_only_one(prod):
    prod.add("approved 0; approved 0 call_id=x", "committed 9 call_id=x", until=HOUR)
    prod.add(traces=[request(*(tool_span(it * HOUR, it * HOUR + 900) for it in (2, 3)))])
    assert prod.check().outcome.exit_code == 0
    prod.add("", f"committed {2 * HOUR + 500}; committed {3 * HOUR + 500}", until=DAY)
    assert prod.found() == {"c1": "approval_used_twice"}


def test_a_call_without_a_session_finds_the_revocation_that_came_meanwhile(prod):
    log = f"approved 0; approved 0 call_id=x session=s; revoked {DAY} {BROAD} session=s"
    prod.add(log, "committed 9 call_id=x", until=2 * DAY)
    assert prod.check().outcome.exit_code == 0
    prod.add("", f"committed {3 * DAY}", until=4 * DAY)
    assert prod.found() == {"c1": "?unplaced"}
