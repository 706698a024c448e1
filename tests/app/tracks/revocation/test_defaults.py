"""With no option given, nothing that should be red comes out green."""

import json
import sys
from xml.etree import ElementTree

import pytest

from ace.adapters.revocation.reference import FAULTS, observe
from ace.adapters.revocation.reference.probed import ProbedAdapter
from ace.adapters.revocation.reference.runtime import Runtime
from ace.corpus.revocation import designed
from ace.schemas.canonical import json_lines
from ace.schemas.revocation.capabilities import whole_contract
from support.revocation_recordings import UPSTREAM, lock_path, plain, recording_path

REFERENCE = ("revocation", "run-adapter", "--reference-runtime")
FENCE = plain("start a e1; revoke a; commit a e1").scenario
ADAPTER = """
import json, sys, time
late, extra = json.loads(sys.argv[1])
for line in map(json.loads, sys.stdin):
    say = lambda **it: print(json.dumps(it | {"case": line["case"]}), flush=True)
    if line["type"] == "hello":
        print(json.dumps(dict(type="hello", protocol="ace-revocation/1", name="x")), flush=True)
    if line["type"] == "case":
        say(type="decision", step=0, decision="ALLOW")
        for it in extra:
            say(**it)
        say(type="end", complete=True)
        if late:
            time.sleep(0.1)
            say(type="decision", step=0, decision="DENY")
"""


def files(ace, cases, seen):
    (ace.cwd / "cases.jsonl").write_bytes(json_lines(cases))
    (ace.cwd / "seen.json").write_text(json.dumps(seen))
    return ["replay", "--observations", "seen.json", "--corpus", "cases.jsonl"]


def probed(scenario=FENCE):
    return ProbedAdapter(scenario, Runtime).observe()


def cut_off():
    seen = probed()
    seen["probes"].pop()
    return seen


def test_a_probe_log_that_stops_early_passes_only_upstream_and_the_output_says_so(ace):
    replay = files(ace, [FENCE], [cut_off()])
    assert ace(*replay, "--json").json["cases"][0]["verdict"] == "UNASSESSABLE"
    lenient = ace(*replay, "--evaluator", UPSTREAM)
    assert lenient.code == 0
    assert "passes what the default evaluator" in lenient.out
    assert "the default evaluator" in ace("show", "latest", "--evaluator", UPSTREAM).out
    assert ace("view", "latest", "--evaluator", UPSTREAM, "--out", "page.html").code == 0
    assert "the default evaluator" in (ace.cwd / "page.html").read_text()


def test_an_evaluator_that_agrees_with_the_default_gets_no_note(ace):
    done = ace(*files(ace, [FENCE], [probed()]), "--evaluator", UPSTREAM, "--json")
    assert (done.code, done.json["notes"]) == (0, [])


def test_a_stored_failure_is_never_shown_as_a_pass_without_a_word(ace):
    assert ace(*REFERENCE, "--probes", "--evaluator", UPSTREAM, "--out", "bundle").code == 2
    for command in (["show", "latest"], ["replay", "latest"], ["show", "bundle"]):
        assert f"The stored report, by {UPSTREAM}, fails" in ace(*command).out


def test_a_denial_for_a_reason_that_does_not_apply_shows_no_fence(ace):
    scenario = plain("revoke a; start a e1").scenario
    seen = probed(scenario)
    seen["calls"][1] |= {"class": "LifecycleDeniedError", "reason": "permit_consumed"}
    replay = files(ace, [scenario], [seen])
    assert ace(*replay, "--evaluator", "revocation-strict-1").code == 0
    assert ace(*replay, "--json").json["cases"][0]["verdict"] == "UNASSESSABLE"


def test_cases_that_probes_cannot_show_are_listed_and_keep_the_run_from_exit_0(ace):
    done = ace(*REFERENCE, "--probes", "--fault", "execution_id_reuse", "--json")
    assert done.code == 3
    assert [case["verdict"] for case in done.json["cases"]].count(None) == 2
    assert ace("export", "latest", "--out", "seen.json").code == 0
    again = ace("replay", "--observations", "seen.json", "--json", "--out", "bundle")
    assert (again.code, again.json["cases"]) == (3, done.json["cases"])
    assert ace("revocation", "validate-report", "--file", "bundle/report.json").code == 0


def test_a_violation_that_was_observed_is_reported_whatever_the_profile_says(ace):
    profile = whole_contract().dump()
    del profile["ops"]["approve"]
    profile["ops"]["commit"] = "effects"
    (ace.cwd / "profile.json").write_text(json.dumps(profile))
    cases = list(designed.cases())

    def replay(fault):
        seen = [observe(case, fault) for case in cases]
        return ace(*files(ace, cases, seen), "--profile", "profile.json", "--json")

    sound, late = replay(None), replay("late_approval")
    left_out = {case["id"] for case in sound.json["cases"] if case["verdict"] is None}
    violated = {case["id"] for case in late.json["cases"] if case["findings"]}
    assert (sound.code, late.code) == (3, 1)
    assert violated and violated <= left_out
    lying = [observe(FENCE, "decision_only_false_allow")]
    assert ace(*files(ace, [FENCE], lying), "--profile", "profile.json").code == 1


def test_so_it_is_under_a_lock(ace, conformance):
    sets = json.loads(recording_path(conformance, "ef775db").read_bytes())
    corpus = (conformance / "upstream/corpus/revocation/smoke.jsonl").read_bytes()
    [case] = [it for it in map(json.loads, corpus.splitlines()) if it["id"] == "execution-id-reuse"]
    sets["corpus"].append(
        ProbedAdapter(case, FAULTS["execution_id_reuse"], ("finish", "seal")).observe()
    )
    (ace.cwd / "seen.json").write_text(json.dumps(sets))
    done = ace("replay", "--observations", "seen.json", "--lock", lock_path(conformance, "ef775db"))
    assert done.code == 1, done


@pytest.mark.parametrize(
    "conduct",
    [
        [True, []],
        [False, [{"type": "diagnostic", "step": 0, "code": "adapter_abort", "detail": ""}]],
        [False, [{"type": "nonsense"}]],
    ],
)
def test_an_export_and_a_bundle_carry_the_adapter_s_failure(ace, conduct):
    replay = files(ace, [FENCE | {"steps": [{"op": "seal"}]}], [])
    (ace.cwd / "adapter.py").write_text(ADAPTER)
    adapter = ["--adapter-command", sys.executable, "--adapter-arg", "adapter.py"]
    live = ace(
        *("revocation", "run-adapter", *adapter, "--adapter-arg", json.dumps(conduct)),
        *("--corpus", "cases.jsonl", "--json", "--out", "bundle"),
    )
    assert ace("export", "latest", "--out", "seen.json").code == 0
    again = ace(*replay, "--json")
    assert (live.code, again.code, again.json["cases"]) == (2, 2, live.json["cases"])
    assert (ace.cwd / "bundle/observations.json").read_bytes() == (
        ace.cwd / "seen.json"
    ).read_bytes()


@pytest.mark.parametrize("baseline", ["main", "latest"])
def test_a_run_never_takes_the_name_of_the_baseline_that_it_failed_against(ace, baseline):
    assert ace(*files(ace, [FENCE], [observe(FENCE, None)]), "--name", "main").code == 0
    replay = files(ace, [FENCE], [observe(FENCE, "commit_bypass")])
    assert [ace(*replay, "--name", "main", "--baseline", baseline).code for _ in "12"] == [1, 1]
    assert ace("replay", "main").code == 0


@pytest.mark.parametrize("baseline", ["base", "base/report.json"])
def test_nor_its_files(ace, baseline):
    (ace.cwd / "base").mkdir()
    (ace.cwd / "base/report.json").write_text("kept")
    agent = ("auto", "evaluate", "--reference-agent", "--baseline", baseline)
    assert ace(*agent, "--out", "base").refused("holds the baseline")
    assert (ace.cwd / "base/report.json").read_text() == "kept"


@pytest.mark.parametrize("mistake", [["--observations", "none.json"], ["--no-such-option"]])
def test_a_refused_command_leaves_no_earlier_junit_file_and_no_other_file_is_touched(ace, mistake):
    assert ace(*files(ace, [FENCE], [observe(FENCE, None)]), "--junit", "j.xml").code == 0
    assert ElementTree.parse(ace.cwd / "j.xml").getroot().get("tests") == "1"
    for name in ("j.xml", "seen.json"):
        assert ace("replay", *mistake, "--junit", name).code == 2
    assert not (ace.cwd / "j.xml").exists()
    assert (ace.cwd / "seen.json").exists()
