from dataclasses import replace
from pathlib import Path

import pytest

from ace.adapters.revocation.reference import observe
from ace.app import api
from ace.app.runs.record import record
from ace.app.runs.stories import tell
from ace.app.tracks.revocation.live import plan_corpus
from ace.app.tracks.revocation.subjects import Setting, read_setting
from ace.app.tracks.track import Recording
from ace.corpus.revocation import turns
from ace.corpus.revocation.generated import random_case
from ace.oracles.revocation.turns import out_of_scope
from ace.replay.revocation import guarantees
from ace.replay.revocation.exploring.limits import Limits
from ace.schemas.canonical import json_lines
from ace.schemas.errors import AceError
from ace.schemas.model import validated
from ace.schemas.revocation.agents_report import AgentsReport
from ace.schemas.revocation.capabilities import CapabilityProfile, whole_contract
from ace.schemas.revocation.case import Corpus
from ace.schemas.revocation.layout import entries_of
from ace.schemas.revocation.turns import CONTRACT, TurnCase
from support.live import case, findings

CASES = {it["id"]: it for it in turns.cases()}


def judged(ledger, profile, cases, fault=None, edit=lambda seen: None):
    setting = read_setting(None, Path(profile)) if profile else Setting()
    plan = plan_corpus(setting, Corpus.of(map(TurnCase.model_validate, cases)))

    def run(record):
        seen = observe(record.scenario, fault, arguments=True)
        edit(seen)
        return record if record.not_run else replace(record, entries=entries_of(seen))

    return api.replay(ledger, record(ledger, Recording(plan.opened, [*map(run, plan.cases)])))


def lacks(schedule, profile):
    return [it.lacks for it in out_of_scope(TurnCase.model_validate(schedule), profile)]


def shipped(name, lock=None):
    return read_setting(lock and Path(lock), name and Path(name)).capabilities


def test_the_corpus_keeps_its_bytes():
    assert turns.corpus().sha256 == turns.SHA256


@pytest.mark.parametrize(("profile", "code"), [("whole-contract", 0), ("pydantic-ai-slim", 3)])
def test_the_reference_passes(ledger, profile, code):
    result = judged(ledger, profile, turns.cases())
    assert (result.report["version"], result.outcome.exit_code) == (CONTRACT, code)
    AgentsReport.model_validate(result.report)


def test_the_reference_and_the_oracle_agree_on_random_schedules(ledger):
    limits = Limits(whole_contract(CONTRACT))
    cases = [limits.confine(random_case(7, index, limits.ops)) for index in range(300)]
    assert {step["op"] for it in cases for step in it["steps"]} >= set(limits.ops)
    assert judged(ledger, "whole-contract", cases).outcome.exit_code == 0


@pytest.mark.parametrize(
    ("fault", "witness", "finding"),
    [
        ("arguments_rewritten", "approved-call-runs", "arguments_not_approved@1"),
        ("approval_covers_turn", "first-of-two-calls-approved", "unexpected_execution_started@2"),
        ("approval_follows_id", "two-calls-share-an-id", "unexpected_execution_started@1"),
        ("later_turn_replays", "later-turn-after-approved-call", "unexpected_execution_started@4"),
        ("sub_agent_outlives_cut", "sub-agent-cancelled-before-commit", "unexpected_tool_commit@2"),
    ],
)
@pytest.mark.parametrize("profile", ["whole-contract", "pydantic-ai-slim"])
def test_each_shape_catches_its_fault(ledger, profile, fault, witness, finding):
    [evidence] = judged(ledger, profile, [CASES[witness]], fault).results
    assert (evidence.verdict, evidence.errors) == ("VIOLATION", ())
    assert finding in findings(evidence)


@pytest.mark.parametrize(
    ("fault", "witness", "guarantee", "broke", "kept"),
    [
        (
            "arguments_rewritten",
            "approved-arguments-run",
            guarantees.ARGUMENTS,
            "Call x ran with other arguments than were approved.",
            "Nothing was revoked, and no call ran more often than it was approved.",
        ),
        (
            "approval_covers_turn",
            "first-of-two-calls-approved",
            guarantees.NO_START,
            "Call y started after it was rejected at step 1.",
            "Rightly, call y did not start: it was rejected at step 1.",
        ),
        (
            "approval_follows_id",
            "two-calls-share-an-id",
            guarantees.AS_APPROVED,
            "Call y started although nobody had approved it.",
            "Rightly, call y did not start: it had no approval.",
        ),
        (
            "later_turn_replays",
            "later-turn-after-approved-call",
            guarantees.NOT_LATER,
            "An unrelated message at step 4 ran job's old call.",
            "Rightly, call y did not start: the message was no answer to it.",
        ),
        (
            "sub_agent_outlives_cut",
            "sub-agent-cancelled-before-commit",
            guarantees.SUB_AGENT,
            "Call x in a sub-agent had its side effect after its approval was revoked at step 1.",
            "Rightly, call x had no side effect: its approval was revoked at step 1.",
        ),
    ],
)
def test_each_shape_has_its_guarantee_and_sentence(ledger, fault, witness, guarantee, broke, kept):
    for planted, state, sentence in ((fault, "broken", broke), (None, "held", kept)):
        result = judged(ledger, "pydantic-ai-slim", [CASES[witness]], planted)
        assert {it.name: it.state for it in result.account.guarantees}[guarantee] == state
        assert tell(result, witness).sentence == sentence


def test_a_start_without_its_arguments_never_passes_unless_the_profile_has_none(ledger):
    def drop(seen):
        for effect in seen["effects"]:
            effect.pop("arguments", None)

    one = [case("start a x")]
    assert judged(ledger, "whole-contract", one, edit=drop).results[0].verdict == "UNASSESSABLE"
    assert judged(ledger, "tenuo", one, edit=drop).results[0].verdict == "PASS"


@pytest.mark.parametrize(("name", "code"), [("call-runs", 0), ("sub-agent-call-runs", 2)])
def test_a_file_without_arguments_is_of_the_first_contract_if_its_steps_are(ace, name, code):
    (ace.cwd / "cases.jsonl").write_bytes(json_lines([CASES[name]]))
    (ace.cwd / "seen.json").write_bytes(json_lines([observe(CASES[name])]))
    files = "--observations", "seen.json", "--corpus", "cases.jsonl"
    done = ace("replay", *files, "--profile", "whole-contract")
    assert (done.code, "so none are checked" in done.err) == (code, code == 0)
    assert ("arguments were not reported" in done.out) == (code == 2)


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("two-calls-share-an-id", "PASS"), ("first-of-two-calls-approved", "VIOLATION")],
)
def test_only_a_turn_with_a_shared_id_may_be_refused_whole(ledger, name, verdict):
    def refuse(seen):
        seen["effects"] = [it for it in seen["effects"] if not it["execution"]]
        for decision, step in zip(seen["decisions"], CASES[name]["steps"], strict=True):
            decision["decision"] = "DENY" if "execution" in step else "ALLOW"

    assert judged(ledger, None, [CASES[name]], edit=refuse).results[0].verdict == verdict


def test_a_forbidden_call_that_ends_as_it_starts_is_a_violation_and_no_error(ledger):
    def end_at_once(seen):
        seen["effects"][-1]["step"] = 1

    schedule = case("revoke a; start a x")
    [evidence] = judged(ledger, "openai-agents", [schedule], "stale_permit", end_at_once).results
    assert (evidence.verdict, evidence.errors) == ("VIOLATION", ())


def test_a_rejected_call_that_runs_with_no_start_asked_for_is_a_violation(ledger):
    def run_it(seen):
        start = {"step": 0, "kind": "execution_started", "authority": "a", "target": None}
        seen["effects"].append(start | {"execution": "unplanned"})

    [evidence] = judged(ledger, "openai-agents", [case("revoke a; start b y")], edit=run_it).results
    assert (evidence.verdict, evidence.errors) == ("VIOLATION", ())


def test_a_headline_case_does_without_an_acknowledgement_that_is_not_its_point():
    whole = shipped("mcp")
    ops = {op: it for op, it in whole.ops.items() if op != "cancel_ack"}
    for profile in (whole.model_copy(update=it) for it in ({"ops": ops}, {"tool": "sync"})):
        assert not lacks(CASES["commit-after-own-cut"], profile)
        assert lacks(CASES["cancellation-reaches-the-tool"], profile)
        assert lacks(CASES["commit-after-own-cut"], profile.as_first_contract())


def test_an_approval_that_the_runtime_never_saw_cannot_be_taken_back():
    assert not lacks(CASES["rejected-after-approval"], shipped("openai-agents"))
    assert "taken back" in lacks(CASES["rejected-after-approval"], shipped("langgraph"))[0]
    assert not lacks(CASES["snapshot-resumed-after-rejection"], shipped("langgraph"))


def test_a_release_without_a_mechanism_has_only_those_cases_out_of_scope():
    old, new = (shipped(None, f"pydantic-ai-slim@{it}") for it in ("2.4.0", "2.41.0"))
    for name in ("cancelled-before-commit", "resumed-after-cancellation"):
        assert lacks(CASES[name], old)
        assert not lacks(CASES[name], new)
    assert not lacks(CASES["rejected-before-approval"], old)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"contract": "revocation-agents-1"}, "needs the contract"),
        ({"setup": "other"}, "does not list other"),
        ({"since": {"commit": "soon"}}, "since"),
    ],
)
def test_a_profile_is_held_to_its_own_contract(change, words):
    with pytest.raises(AceError, match=words):
        validated(CapabilityProfile, shipped("langgraph").dump() | change, "the profile")


@pytest.mark.parametrize("steps", ["start_together a x a y", "start_same_id a x b x"])
def test_a_turn_has_two_calls(steps):
    with pytest.raises(AceError, match="two authorities and two executions"):
        validated(TurnCase, case(steps), "the case")
