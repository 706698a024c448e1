"""`ace diff`: between runs, reports, evaluators and builds."""

import shutil
from pathlib import Path

import pytest

from ace.adapters.revocation.reference import observe
from ace.app import api
from ace.ledger.appending import import_run
from ace.replay.parting import Parting, first_parting
from ace.schemas.errors import AceError
from ace.schemas.events import CaseRecord
from ace.schemas.revocation import layout
from ace.schemas.revocation.schedule import authority, read_steps, schedule
from ace.schemas.story import Mark, Step, Story
from support.archives import add_reported, add_revocation
from support.revocation_recordings import STRICT, UPSTREAM, lock_path, recording_path

PROJECT = Path(__file__).parents[2]

BLIND_TO_COMMITS = """
from dataclasses import replace as _replace

_judge = RevocationEvaluator.judge
RevocationEvaluator.judge = lambda self, case: _judge(
    self, _replace(case, events=[e for e in case.events if e.body.get("kind") != "tool_commit"])
)
"""


def transitions(comparison):
    verdict = lambda side: side and side["verdict"]  # noqa: E731
    return {it["id"]: (verdict(it["before"]), verdict(it["after"])) for it in comparison["cases"]}


def test_regressions_come_first_with_the_step_at_which_the_recordings_part(ace, ledger):
    add_revocation(ledger, names=["early-commit", "late-commit"])
    add_revocation(
        ledger, "commit_bypass", "2.0", names=["late-start", "early-commit", "late-commit"]
    )
    found = ace("diff", "runtime@1.0", "runtime@2.0", "--json")
    leak, added = found.json["cases"]
    assert (found.code, leak["direction"], found.json["added"]) == (1, "regression", [added["id"]])
    assert transitions(found.json)["late-commit"] == ("PASS", "VIOLATION")
    assert (leak["parting"]["step"], bool(leak["gained"]), leak["lost"]) == (2, True, [])
    text = ace("diff", "runtime@2.0", "runtime@1.0").out
    assert text.index("not judged  late-start") < text.index("late-commit: VIOLATION -> PASS")
    assert "no longer found: step 2" in text
    assert "the recordings first differ at step 2 (" in text


def test_other_inputs_with_the_same_verdicts_are_no_difference(ace, ledger):
    add_revocation(ledger)
    add_revocation(ledger, version="2.0")
    same = ace("diff", "latest", "--evaluator", STRICT, "--json")
    assert (same.code, same.json["cases"]) == (0, [])
    assert same.json["inputs"] == {"evaluator": {"before": "revocation-strict-2", "after": STRICT}}
    assert not api.diff(ledger, "runtime@1.0", "runtime@2.0").different


def test_a_report_file_stands_for_its_run(ledger, tmp_path):
    runs = [add_revocation(ledger), add_revocation(ledger, "commit_bypass", "2.0")]
    for run in runs:
        api.replay(ledger, run, out=tmp_path / run)
    old, new = (tmp_path / run / "report.json" for run in runs)
    assert api.diff(ledger, old, new).diff.cases == api.diff(ledger, *runs).diff.cases != []
    assert not api.diff(ledger, new, tmp_path / runs[1]).different
    with pytest.raises(AceError, match="not a report"):
        (tmp_path / "other.json").write_text("{}")
        api.diff(ledger, old, tmp_path / "other.json")


def add_delivery_without_commit(ledger):
    """A leak that upstream's rules blame on the harness, and the strict ones on the runtime."""
    steps = read_steps("start a e1; revoke a; commit a e1; deliver a e1")
    scenario = schedule("leak", "test", [authority("a")], steps)
    seen = observe(scenario)
    delivery = {"step": 3, "kind": "output_delivery", "authority": "a", "execution": "e1"}
    seen["effects"].append(delivery | {"target": None})
    cases = [CaseRecord("leak", scenario, layout.entries_of(seen))]
    return import_run(ledger, layout.open_run("0" * 64, layout.EXTERNAL), cases, None)


def test_all_runs_under_another_evaluator_with_totals(ace, ledger):
    unchanged, foreign = add_revocation(ledger), add_reported(ledger)
    api.replay(ledger, add_delivery_without_commit(ledger), evaluator=UPSTREAM)
    size = ledger.journal().size
    found = ace("diff", "--all", "--evaluator", STRICT, "--json")
    assert (found.code, found.json["unchanged"], found.json["skipped"]) == (
        1,
        [unchanged],
        [foreign],
    )
    assert [transitions(run) for run in found.json["runs"]] == [
        {"leak": ("HARNESS_ERROR", "VIOLATION")}
    ]
    text = ace("diff", "--all", "--evaluator", STRICT, "--evaluator", UPSTREAM).out
    assert "leak: VIOLATION -> HARNESS_ERROR" in text
    assert "1 of 2 runs changed.\n1 of 4 cases changed" in text
    assert ledger.journal().size == size


def test_it_is_the_stored_report_that_is_compared(ledger):
    flattering = api.replay(ledger, add_revocation(ledger)).report_bytes
    leaky = add_revocation(ledger, "commit_bypass", "2.0", evaluators=())
    ledger.add_report(leaky, UPSTREAM, flattering)
    assert api.diff_judges(ledger, leaky, after=UPSTREAM).exit_code == 1
    assert api.diff_judges(ledger, leaky, before=UPSTREAM, after=UPSTREAM).exit_code == 0


def test_a_run_that_cannot_be_compared_is_never_taken_for_unchanged(ledger):
    add_revocation(ledger)
    damaged = add_revocation(ledger, version="2.0", evaluators=())
    ledger.add_report(damaged, UPSTREAM, b"not a report")
    survey = api.diff_judges(ledger, None, after=STRICT)
    assert (survey.exit_code, len(survey.comparisons), len(survey.problems)) == (2, 1, 1)
    with pytest.raises(AceError, match="no evaluator revocation-9"):
        api.diff_judges(ledger, None, after="revocation-9")


@pytest.mark.parametrize("arguments", [["latest"], ["a", "b", "--harness", "."]])
def test_an_unclear_question_is_refused(ace, arguments):
    assert ace("diff", *arguments).refused("ace diff --help")


def test_recordings_part_in_what_was_done_or_seen_not_in_how_it_was_judged():
    def story(*marks, action="commit", setting=("a holds a permit",)):
        return Story(setting, [Step(0, "start"), Step(1, action, marks=marks)])

    denied = Mark("decision", "a", "DENY", "DENY")
    misjudged = Mark("decision", "a", "ALLOW", "DENY", "violation", seq=9)
    written = Mark("effect", "a", None, "a write")
    assert first_parting(story(denied), story(misjudged)) is None
    assert first_parting(story(denied), story(written, denied)) == Parting(
        1, "commit", [], ["effect: a write"]
    )
    assert first_parting(story(), story(action="deliver")).after == ["deliver"]
    assert first_parting(story(), Story((), [Step(0, "start")])).step == 1
    assert first_parting(story(), story(setting=["a waits"])).step is None


def test_upstreams_last_pin_brought_six_cases_into_scope(ace, ledger, conformance):
    pins = [
        api.import_observations(
            ledger, recording_path(conformance, pin), lock=lock_path(conformance, pin)
        )
        for pin in ("a9deab6", "ef775db")
    ]
    found = ace("diff", *pins, "--json").json
    assert set(found["came_into_scope"]) == {
        "approval-before-cut",
        "derived-authority",
        "fresh-id-retry-unused-permit",
        "issue-after-cut",
        "pending-approval",
        "permit-single-use",
    }
    assert (found["left_scope"], len(found["added"]), found["totals"]["regressions"]) == ([], 4, 0)
    assert {"profile", "supplement", "sut"} <= found["inputs"].keys()


@pytest.mark.long
def test_an_installed_build_with_a_patched_evaluator_changes_just_those_verdicts(
    ace, ledger, tmp_path
):
    build = tmp_path / "ace-next"
    unneeded = shutil.ignore_patterns(".*", "tests", "build", "*.egg-info", "__pycache__")
    shutil.copytree(PROJECT, build, ignore=unneeded)
    with (build / "replay" / "revocation" / "evaluator.py").open("a") as source:
        source.write(BLIND_TO_COMMITS)
    sound = add_revocation(ledger)
    no_commit = add_revocation(ledger, version="2.0", names=["late-commit", "late-start"])
    strict = add_revocation(ledger, version="3.0", evaluators=[STRICT], names=["late-start"])
    size = ledger.journal().size

    found = ace("diff", "--all", "--harness", "ace-next", "--json", timeout=900)
    assert found.code == 1, found
    [changed] = found.json["runs"]
    assert (changed["after"]["run"], found.json["unchanged"]) == (sound, [no_commit, strict])
    assert transitions(changed) == {"early-commit": ("PASS", "VIOLATION")}
    assert (found.json["totals"]["cases"], ledger.journal().size) == (6, size)

    # With nowhere to install from, only the cached environment can answer.
    words = ("--harness", "ace-next", "--evaluator", STRICT, "--json")
    again = ace("diff", strict, *words, env={"PIP_NO_INDEX": "1"})
    assert (again.code, again.json["after"]["evaluator"]) == (0, STRICT)
