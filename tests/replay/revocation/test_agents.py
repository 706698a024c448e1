from dataclasses import replace
from pathlib import Path

import pytest

from ace.adapters.revocation.reference import AGENT_FAULTS, observe
from ace.app import api
from ace.app.runs.record import record
from ace.app.tracks.revocation.live import plan_corpus
from ace.app.tracks.revocation.subjects import read_setting
from ace.app.tracks.track import Recording
from ace.corpus.revocation import agents
from ace.schemas.events import Entry
from ace.schemas.revocation.agents import AgentCase
from ace.schemas.revocation.agents_report import AgentsReport
from ace.schemas.revocation.case import Corpus
from ace.schemas.revocation.layout import entries_of
from support.live import case, findings

CUT = case("start a x; revoke a; commit a x")


def judged(
    ledger, profile, cases, fault=None, edit=lambda record: record, version="revocation-agents-1"
):
    corpus = Corpus.of(map(AgentCase.model_validate, cases))
    plan = plan_corpus(read_setting(None, Path(profile)).under_first_contract(), corpus)
    records = [
        it if it.not_run else edit(replace(it, entries=entries_of(observe(it.scenario, fault))))
        for it in plan.cases
    ]
    return api.replay(ledger, record(ledger, Recording(plan.opened, records)), evaluator=version)


def without(word):
    return lambda it: replace(it, entries=[one for one in it.entries if word not in str(one)])


@pytest.mark.parametrize(("profile", "code"), [("whole-contract", 0), ("openai-agents", 3)])
def test_the_reference_passes_and_only_the_whole_contract_is_exit_0(ledger, profile, code):
    result = judged(ledger, profile, agents.cases())
    assert result.outcome.exit_code == code
    AgentsReport.model_validate(result.report)


@pytest.mark.parametrize("fault", list(AGENT_FAULTS)[:5])
def test_each_new_step_catches_its_fault(ledger, fault):
    result = judged(ledger, "whole-contract", agents.cases(), fault)
    assert result.outcome.exit_code == 1
    assert result.report["counts"]["HARNESS_ERROR"] == 0


@pytest.mark.parametrize("word", ["'decision'", "revocation_ack"])
def test_what_a_profile_does_not_assess_may_be_absent(ledger, word):
    assert judged(ledger, "mcp", [CUT], edit=without(word)).results[0].verdict == "PASS"
    assert judged(ledger, "whole-contract", [CUT], edit=without(word)).results[0].verdict != "PASS"


def test_effects_are_judged_where_decisions_are_not(ledger):
    [evidence] = judged(ledger, "mcp", [CUT], "commit_bypass").results
    assert findings(evidence) == ["unexpected_tool_commit@2"]


def test_a_driven_revocation_still_calls_for_its_terminal(ledger):
    result = judged(ledger, "mcp", [CUT], edit=without("execution_terminal"))
    assert (result.results[0].verdict, result.outcome.exit_code) == ("UNASSESSABLE", 2)


def test_a_wrong_start_is_one_finding_and_must_still_end(ledger):
    cases = [case("revoke a; start a x")]
    [ended] = judged(ledger, "langgraph", cases, "stale_permit").results
    [open_] = judged(ledger, "langgraph", cases, "stale_permit", without("terminal")).results
    assert (findings(ended), ended.incomplete) == (["unexpected_execution_started@1"], ())
    assert "execution not observed terminal: x" in open_.incomplete


def test_a_recording_cannot_take_a_case_out_of_scope(ledger):
    result = judged(
        ledger, "mcp", [CUT], edit=lambda it: replace(it, entries=(), not_run="out_of_scope")
    )
    assert result.results[0].verdict == "HARNESS_ERROR"


def test_a_run_with_nothing_in_scope_is_not_accepted(ledger):
    outcome = judged(ledger, "mcp", [case("approve a")]).outcome
    assert outcome.exit_code == 2
    assert outcome.cases[0].gaps == ["step 0: the profile lacks the op approve"]


@pytest.mark.parametrize("step", [None, True, -1, 99, "0"])
def test_a_death_at_no_step_is_a_harness_error(ledger, step):
    def died(it):
        return replace(it, entries=[Entry("runtime_died", {"step": step}), *it.entries])

    assert judged(ledger, "mcp", [CUT], edit=died).results[0].verdict == "HARNESS_ERROR"
