"""`ace runs`: archives, filters, and one case through the runs."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from ace.app import api
from ace.app.pages import run as page
from ace.app.runs import history
from ace.app.runs.judge import judge, judge_case
from ace.app.runs.stories import tell
from ace.schemas.canonical import json_lines
from support.databases import edit_block, unguarded
from support.recordings import write_recording

CASE = "random-0-3"


@pytest.fixture
def filled(ace):
    """A sound build, a faulty one, and one that lacks the case. Gives the faulty one's result."""
    ace("replay", *write_recording(ace.cwd), "--name", "Build-1")
    faulty = write_recording(ace.cwd, fault="commit_bypass")
    result = ace("replay", *faulty, "--name", "build-2", "--json").json
    ace("replay", *write_recording(ace.cwd, seed=5), "--name", "nightly")
    return result


def names(result):
    return [name for run in result.json["runs"] for name in run["names"]]


def test_a_case_has_its_verdict_in_each_run_that_holds_it(ace, filled):
    case = next(it["id"] for it in filled["cases"] if it["verdict"] == "VIOLATION")
    ace("keygen", "--name", "team", "--out", "team")
    ace("archive", "Build-1", "build-2", "nightly", "--key", "team.key", "--out", "all.zip")
    for source in ([], ["all.zip", "--key", "team.pub"]):
        found = ace("runs", *source, "--case", case, "--json").json["runs"]
        verdicts = {run["names"][0]: run["verdict"] for run in found}
        assert verdicts == {"Build-1": "PASS", "build-2": "VIOLATION"}
    said = ace("runs", "--case", case)
    assert (said.code, said.out.splitlines()[-1]) == (0, "A violation in 1 of 2 runs.")
    assert ace("runs", "--case", f"{case}x").refused("none of the 3 runs", f"mean {case}?")
    assert len(ace("runs", "all.zip", "./all.zip", "--json").json["runs"]) == 3
    assert "no signature was checked" in ace("runs", "all.zip").err


def test_a_damaged_run_is_never_left_out_of_a_cases_history(ace, filled):
    with unguarded(ace.cwd / ".ace" / "ledger.db") as sql:
        edit_block(sql, filled["run"], 1, lambda lines: [it.replace(b"a", b"b") for it in lines])
    result = ace("runs", "--case", CASE, "--json")
    assert (result.code, [run["verdict"] for run in result.json["runs"]]) == (
        2,
        ["PASS", "UNKNOWN"],
    )


def test_filters(ace, filled, ledger):
    now = datetime.fromisoformat(ace("runs", "--json").json["runs"][0]["time"])
    day, everything = now.date(), ["Build-1", "build-2", "nightly"]
    for words, wanted in (
        (["--name", "BUILD"], everything[:2]),
        (["--name", "*-2"], ["build-2"]),
        (["--track", "Revocation"], everything),
        (["--track", "acs"], []),
        (["--since", day, "--until", f"{day + timedelta(1):%Y/%m/%d}"], everything),
        (["--until", day, "--name", "-1"], ["Build-1"]),
        (["--until", day - timedelta(1)], []),
        (["--until", f"{now:%Y-%m-%d %H:%M}", "--since", "2020.1.5", "--name", "-1"], ["Build-1"]),
        (["--since", (now + timedelta(hours=1)).isoformat()], []),
    ):
        assert names(ace("runs", *words, "--json")) == wanted, words
    east = datetime.now(UTC).astimezone(timezone(timedelta(hours=9))) - timedelta(hours=1)
    assert len(api.list_runs(ledger, since=east)) == 3
    assert ace("runs", "--since", "03/04/2026").refused("year first")
    assert ace("runs", "--since", day, "--until", day - timedelta(1)).refused("swap")
    assert ace("runs", "--track", "revocaton").refused("revocation")


def test_the_history_shows_in_which_releases_a_case_failed(ace):
    words = ["--name", "openai-agents@0.21", "--case", "rejected-after-standing-approval"]
    found = ace("runs", "--history", *words, "--json").json["runs"]
    assert [run["verdict"] for run in found] == ["VIOLATION", "PASS"]


@pytest.mark.parametrize("pin", ["openai-agents@0.21.0", "mcp@1.30.0"])
def test_a_case_judged_alone_is_told_as_in_the_whole_run(pin):
    archive = history.open_pin(pin)
    run = archive.kept(next(iter(archive.records))).stored
    whole = judge(run, keep=False)
    for case in whole.outcome.all_cases[::3]:
        alone = judge_case(run, None, case.id)
        assert len(alone.results) == 1
        assert tell(alone, case.id) == tell(whole, case.id)


def test_a_large_runs_page_draws_every_failure_but_not_every_pass(ace, filled, ledger, monkeypatch):
    drawn, draw = [], page.draw
    monkeypatch.setattr(page, "MOST_DRAWN_EVENTS", 50)
    monkeypatch.setattr(page, "draw", lambda run, case: drawn.append(case.id) or draw(run, case))
    judged = api.replay(ledger, "build-2")
    page.run_page(judged)
    failing = {case.id for case in judged.account.failing}
    assert failing < set(drawn) < {case.id for case in judged.outcome.cases}


def test_a_case_whose_report_would_be_huge_is_refused_at_once(ace):
    place = {"tenant": "t", "session": "s", "parent": None, "initial": "issued"}
    authorities = [place | {"id": f"a{number}"} for number in range(2000)]
    steps = [{"op": "revoke", "target": {"scope": "authority", "id": "a0"}}] * 2000
    case = {"id": "wide", "family": "f", "authorities": authorities}
    (ace.cwd / "wide.jsonl").write_bytes(json_lines([case | {"steps": [*steps, {"op": "seal"}]}]))
    result = ace("revocation", "run-adapter", "--reference-runtime", "--corpus", "wide.jsonl")
    assert result.refused("wide.jsonl, line 1", "250,000", "split it")
