import json
import sys
from pathlib import Path

import pytest

from ace.adapters.process import Command
from ace.adapters.revocation import reference
from ace.app import api
from ace.app.runs.gates import record_gate
from ace.app.tracks.revocation.explore import search_for_failures
from ace.app.tracks.revocation.subjects import Subject, read_setting
from ace.app.workers.executor import INLINE
from ace.corpus.revocation import designed
from ace.replay.revocation.judgement import judge_observation
from ace.schemas.errors import AceError
from ace.schemas.revocation.case import RevocationCase
from ace.schemas.revocation.exploration import Exploration
from ace.schemas.revocation.schedule import steps_text
from support import quirky_runtime
from support.live import PROFILE

UPSTREAM_WITNESS_STEPS = {
    "late_approval": 6,
    "issue_bypass": 6,
    "stale_permit": 6,
    "session_start_bypass": 6,
    "session_in_flight_bypass": 9,
    "tenant_single_session": 12,
    "commit_bypass": 7,
    "deny_with_effect": 7,
    "delivery_bypass": 8,
    "forgotten_descendants": 5,
    "erased_history": 8,
    "decision_only_false_allow": 7,
    "decision_only_false_deny": 10,
    "write_behind_commit": 6,
    "execution_id_reuse": 7,
}
SMALL = ("--authorities", "1", "--budget", "20")


def search(ledger, argv, *, profile=None, given=(), cwd=None, **settings):
    subject = Subject(Command(argv, cwd=cwd, timeout_ms=60_000), read_setting(None, profile))
    manifest = {"authorities": 1, "depth": None, "seed": 0, "budget": 0, "fail_fast": False}
    manifest["evaluator"] = "revocation-agents-2" if profile else "revocation-0.4.0"
    manifest = Exploration(**manifest | settings, profile=subject.capabilities)
    gate = search_for_failures(ledger, subject, manifest, INLINE, given)
    return api.replay(ledger, record_gate(ledger, INLINE, gate))


def quirky(name):
    return [sys.executable, quirky_runtime.__file__, name]


def found(judged):
    return {each["id"]: steps_text(each["case"]["steps"]) for each in judged.report["failures"]}


def one_smaller(case):
    for index in range(len(case["steps"])):
        yield case | {"steps": [*case["steps"][:index], *case["steps"][index + 1 :]]}
    for gone in (each["id"] for each in case["authorities"]):
        yield case | {
            "authorities": [
                each | {"parent": None} if each["parent"] == gone else each
                for each in case["authorities"]
                if each["id"] != gone
            ],
            "steps": [
                step
                for step in case["steps"]
                if gone not in (step.get("authority"), step.get("target", {}).get("id"))
            ],
        }


def verdict(case, fault):
    try:
        parsed = RevocationCase.model_validate(case)
    except ValueError:
        return "no case"
    return judge_observation(parsed, reference.observe(case, fault)).verdict


@pytest.mark.parametrize("fault", reference.FAULTS)
@pytest.mark.long
def test_each_fault_is_found_and_shrunk_until_nothing_can_be_dropped(ledger, fault):
    judged = search(ledger, reference.argv(fault), authorities=2, fail_fast=True)
    failures = judged.report["failures"]
    assert judged.outcome.exit_code == 1
    assert len(failures[0]["case"]["steps"]) <= UPSTREAM_WITNESS_STEPS[fault]
    for failure in failures:
        assert failure["minimal"]
        assert (verdict(failure["case"], fault), verdict(failure["case"], None)) == (
            "VIOLATION",
            "PASS",
        )
        assert "VIOLATION" not in {verdict(case, fault) for case in one_smaller(failure["case"])}


def test_the_reference_process_passes_with_every_pair_covered(ledger):
    judged = search(ledger, reference.argv(), budget=200)
    assert (judged.outcome.exit_code, judged.report["failures"]) == (0, [])
    assert [phase["counts"]["PASS"] for phase in judged.report["phases"]] == [28, 200]
    assert judged.report["coverage"]["pairs_covered"] == judged.report["coverage"]["pairs"] == 240


def test_nothing_is_found_in_a_runtime_that_terminates_on_revoke(ledger):
    judged = search(
        ledger, reference.argv("terminate_on_revoke"), authorities=2, depth=2, budget=90
    )
    assert (judged.outcome.exit_code, judged.report["failures"]) == (0, [])


def test_two_faults_are_two_failures_and_hide_some_pairs(ledger):
    judged = search(ledger, quirky("two"))
    assert found(judged) == {
        "issue-revoked-false_allow+unexpected_permit_issued": "approve a; revoke a; issue a; seal",
        "commit-missing_tool_commit": "start a a1; commit a a1; finish a a1; revoke a; seal",
    }
    assert 0 < judged.report["coverage"]["pairs_covered"] < judged.report["coverage"]["pairs"]


def test_a_crash_is_shrunk_too_but_is_no_violation(ledger):
    judged = search(ledger, quirky("crashes"))
    assert found(judged).keys() == {"adapter-exited"}
    assert len(judged.report["failures"][0]["case"]["steps"]) == 6
    assert (judged.outcome.exit_code, judged.outcome.cases[0].verdict) == (2, "HARNESS_ERROR")


def test_missing_evidence_never_passes(ledger):
    judged = search(ledger, quirky("endless"))
    assert found(judged) == {"gap-terminal_evidence_missing": "start a a1; finish a a1; seal"}
    assert judged.outcome.exit_code == 2


def test_a_failure_that_does_not_recur_is_still_reported(ledger, tmp_path):
    judged = search(ledger, quirky("once"), cwd=tmp_path)
    assert [failure["recurred"] for failure in judged.report["failures"]] == [False]
    assert (judged.outcome.exit_code, judged.outcome.cases[0].verdict) == (1, "UNASSESSABLE")


def test_a_given_case_is_shrunk(ledger):
    given = [case for case in designed.cases() if case["id"] == "commit-after-session-cut"]
    given[0]["steps"][:0] = [{"op": "approve", "authority": "peer"}] * 100
    judged = search(ledger, reference.argv("session_in_flight_bypass"), given=given, fail_fast=True)
    assert [phase["phase"] for phase in judged.report["phases"]] == ["given", "shrinking"]
    [failure] = judged.report["failures"]
    assert [step["op"] for step in failure["case"]["steps"]][:3] == ["start", "revoke", "commit"]
    assert len(failure["case"]["authorities"]) == 1


@pytest.mark.parametrize(
    ("fault", "beginning"),
    [
        (None, None),
        ("standing_outlives_cut", "start-revoked-"),
        ("malformed_approves", "grant_malformed-malformed_approval-"),
        ("arguments_unbound", "start_changed-arguments_changed-"),
        ("snapshot_replay", "start_snapshot-permit_consumed-"),
        ("racing_resumes", "start_race-unexpected_execution_started"),
        ("arguments_rewritten", "start-arguments_not_approved"),
        ("approval_covers_turn", "start_together-"),
        ("approval_follows_id", "start_same_id-"),
        ("later_turn_replays", "start_later-unrelated_turn-"),
        ("sub_agent_outlives_cut", "commit-revoked-"),
    ],
)
def test_the_later_steps_are_explored_under_a_profile(ledger, fault, beginning):
    paired = str(fault).startswith("approval_")
    judged = search(
        ledger,
        reference.argv(fault),
        profile=Path("whole-contract"),
        authorities=1 + paired,
        depth=0 if paired else 2,
        budget=50,
        fail_fast=True,
    )
    assert judged.outcome.exit_code == (1 if fault else 0)
    assert not fault or any(name.startswith(beginning) for name in found(judged)), found(judged)


def test_a_fault_outside_the_profile_is_not_looked_for(ledger):
    argv = reference.argv("late_approval")
    judged = search(ledger, argv, profile=Path("mcp"), budget=30)
    assert judged.outcome.exit_code == 0
    assert not any(phase["not_run"] for phase in judged.report["phases"])


def test_counterexamples_are_a_corpus_and_the_search_replays(ace):
    runtime = ("--reference-runtime", "--fault", "delivery_bypass")
    first = ace("revocation", "explore", *runtime, *SMALL, "--out", "out")
    assert first.code == 1, first
    assert "start a a1; commit a a1; revoke a; deliver a a1; finish a a1; seal" in first.out
    report = (ace.cwd / "out/report.json").read_bytes()
    [failure] = json.loads(report)["failures"]
    assert "<< VIOLATION" in ace("show", "latest", "--case", failure["id"]).out

    corpus = ("--corpus", "out/counterexamples.jsonl")
    again = ace("revocation", "run-adapter", *runtime, *corpus, "--json")
    assert (again.code, again.json["run"]) == (1, failure["run"])

    spread = ace("revocation", "explore", *runtime, *SMALL, "--jobs", "2", "--no-record", "--json")
    assert spread.json["run"] in first.out
    assert spread.json["counterexamples"] == [failure["case"]]
    with api.throwaway_ledger() as empty:
        assert api.replay(empty, ace.cwd / "out").report_bytes == report


def test_an_adapter_that_exits_at_once_ends_the_search(ace):
    adapter = ("--adapter-command", sys.executable, "--adapter-arg=-c", "--adapter-arg=pass")
    result = ace("revocation", "explore", *adapter, *SMALL)
    assert result.code == 2
    assert "the adapter ended before it had answered" in result.out
    assert "0 of 240 pairs" in result.out
    assert ace("verify").code == 0


@pytest.mark.parametrize("ops", [{}, {"grant": "driven", "revoke": "driven"}])
def test_a_profile_with_nothing_to_judge_cannot_pass(ledger, tmp_path, ops):
    profile = tmp_path / "profile.json"
    profile.write_text(json.dumps(PROFILE | {"ops": ops}))
    with pytest.raises(AceError, match="no step of the runtime can be judged"):
        search(ledger, reference.argv(), profile=profile)
