import json
import re
import shlex
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from ace.adapters.pinning.installing import Installed
from ace.adapters.process import Command
from ace.adapters.revocation import reference
from ace.app import api
from ace.app.runs.record import record
from ace.app.tracks.revocation.live import live_run, plan_run
from ace.app.tracks.revocation.subjects import Setting, Subject, pinned_subject, read_setting
from ace.corpus.revocation.generated import random_case
from ace.schemas.pins import GitPin
from support.live import EXAMPLES, PROFILE, as_options, bare, case, corpus_file, judged
from support.pins import git_repository, make_wheel, only_wheels_in

RUN = ("revocation", "run-adapter")
GUIDE = (EXAMPLES.parents[1] / "docs/reference" / "adapters.md").read_text()
REFERENCE = Command(reference.argv(), timeout_ms=60_000)
SEALS = [case("", f"case-{number}") for number in range(4)]
ANSWER = 'allow_all(); say("end", complete=True)'


def test_the_guide_works_as_written(ace):
    shutil.copytree(EXAMPLES, ace.cwd, dirs_exist_ok=True)
    [python] = re.findall(r"```python\n(.*?)```", GUIDE, re.S)
    assert python.partition("\n")[2] in (EXAMPLES / "adapter.py").read_text()
    codes = []
    for command, shown in re.findall(r"^\$ ace (.*)\n([^$`]*)", GUIDE, re.M):
        result = ace(*(sys.executable if it == "python" else it for it in shlex.split(command)))
        assert shown in result.out, result
        codes.append(result.code)
    assert codes == [0, 3]


def test_the_node_example_can_fail(ledger, tmp_path):
    source = (EXAMPLES / "adapter.mjs").read_text()
    (tmp_path / "leaky.mjs").write_text(source.replace("this.isRevoked(step.authority) || ", ""))
    command = Command(["node", str(tmp_path / "leaky.mjs")], timeout_ms=60_000)
    assert judged(ledger, command, [case("start a x; revoke a; commit a x")]).outcome.exit_code == 1


def test_two_recordings_have_one_digest_and_replay_to_the_live_report(ace):
    live = ace(*RUN, "--reference-runtime", "--check-observation-determinism", "--out", "live")
    assert (live.code, live.err) == (0, "ace: two recordings have one digest\n")
    assert ace("replay", "latest", "--out", "again").code == 0
    reports = [(ace.cwd / it / "report.json").read_bytes() for it in ("live", "again")]
    assert reports[0] == reports[1]
    assert json.loads(reports[0])["observation_source"] == "synthetic_harness_trace"


def test_the_reference_passes_upstreams_corpus(ledger, conformance):
    plan = plan_run(
        read_setting(None, None), conformance / "upstream/corpus/revocation/smoke.jsonl"
    )
    report = api.replay(ledger, record(ledger, live_run(Subject(REFERENCE), plan))).report
    assert (report["counts"]["PASS"], report["acceptance_passed"]) == (27, True)


def test_the_reference_passes_thousands_of_random_schedules(ledger):
    result = judged(ledger, REFERENCE, [random_case(5, index) for index in range(2000)])
    assert result.report["counts"]["PASS"] == 2000


@pytest.mark.parametrize("fault", ["commit_bypass", "snapshot_replay"])
def test_a_planted_fault_is_exit_1(ace, fault):
    assert ace(*RUN, "--reference-runtime", "--fault", fault, "--no-record").code == 1


def test_probes_sent_live_are_cross_checked(ledger, tmp_path):
    cases = [case("start a x; commit a x; revoke a; deliver a x")]
    argv = reference.argv(probes=True)
    (tmp_path / "hide.py").write_text(
        "import subprocess, sys\n"
        "for line in subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True).stdout:\n"
        "    print('' if 'tool_commit' in line else line, end='', flush=True)\n"
    )
    honest, hiding = (
        judged(ledger, Command([*before, *argv], timeout_ms=60_000), cases).results[0]
        for before in ([], [sys.executable, str(tmp_path / "hide.py")])
    )
    assert honest.verdict == "PASS"
    assert [error.code for error in hiding.errors] == ["effect_not_reported"]


def test_the_reference_with_probes_passes_the_cases_that_they_can_show(ace):
    result = ace(*RUN, "--reference-runtime", "--probes", "--no-record", "--json")
    left_out = [case["id"] for case in result.json["cases"] if case["verdict"] != "PASS"]
    assert result.code == 3
    assert sorted(left_out) == ["commit-after-acknowledged-cut", "id-of-ended-execution"]


def test_a_shipped_lock_is_found_as_ace_pin_spells_it():
    assert read_setting(Path("mcp==2.0.0"), None) == read_setting(Path("mcp@2.0.0"), None)


def test_a_varying_adapter_is_shown_its_first_difference(ace):
    adapter = bare(
        ace.cwd, f"say('diagnostic', step=0, code='now', detail=str(time.time())); {ANSWER}"
    )
    options = "--corpus", corpus_file(ace.cwd, SEALS), "--check-observation-determinism", "--json"
    result = ace(*RUN, *as_options(adapter), *options)
    assert (result.code, result.json["difference"]["case"]) == (2, "case-0")
    assert "first differ at event 3, in the case case-0" in result.err


def test_an_interrupted_run_resumes_to_the_undisturbed_digest(ace, ledger):
    waits = """
    seen = globals().get("seen", 0) + 1
    if seen == 3 and os.path.exists("hold"):
        os.rename("hold", "held")
        time.sleep(600)
    """
    adapter = as_options(bare(ace.cwd, waits + ANSWER))
    command = (
        *RUN,
        *adapter,
        "--corpus",
        corpus_file(ace.cwd, SEALS),
        "--json",
        "--timeout-ms=99000",
    )
    (ace.cwd / "hold").touch()
    process = ace.start(*command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while not (ace.cwd / "held").exists() and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    stream = re.search(r"--resume (\w+)", process.communicate()[1].decode())[1]
    resumed = ace(*command, "--resume", stream)
    assert (resumed.code, resumed.json["run"]) == (0, ace(*command, "--no-record").json["run"])


def test_ones_own_adapter_runs_in_the_pinned_checkout(ace, ledger):
    script = Path(bare(ace.cwd, ANSWER)[-1]).read_text()
    lock = git_repository(ace.cwd / "mine", {"inside.py": script})
    corpus = corpus_file(ace.cwd, SEALS)
    command = *RUN, "--lock", "lock.json", *as_options([sys.executable, "inside.py"])
    (ace.cwd / "lock.json").write_text(json.dumps(lock | {"sut_tree": "0" * 40}))
    assert ace(*command, "--corpus", corpus).refused("tree")
    (ace.cwd / "lock.json").write_text(json.dumps(lock))
    assert ace(*command, "--corpus", corpus).code == 0
    assert [run.names for run in api.list_runs(ledger)] == [("mine@1.0.0",)]


def test_an_adapter_outside_the_checkout_imports_the_pinned_code(ace):
    lock = git_repository(ace.cwd / "mine", {"src/mine.py": ""})
    (ace.cwd / "lock.json").write_text(json.dumps(lock))
    script = Path(bare(ace.cwd, f"import mine, beside; {ANSWER}")[-1]).relative_to(ace.cwd)
    (ace.cwd / script).with_name("mine.py").write_text("raise SystemExit('the working copy')")
    (ace.cwd / script).with_name("beside.py").touch()
    options = "--lock", "lock.json", "--corpus", corpus_file(ace.cwd, SEALS), "--timeout-ms=60000"
    assert ace(*RUN, *as_options([sys.executable, str(script)]), *options).code == 0


def test_a_run_can_be_resumed_in_another_checkout(tmp_path):
    pin = GitPin(sut_repository="mine", sut_commit="0" * 40, sut_version="1")
    checkouts = [Installed(tmp_path / name, Path(sys.executable)) for name in ("one", "two")]
    first, second = (pinned_subject(Setting(pin=pin), it, REFERENCE) for it in checkouts)
    assert first.command.sha256 == second.command.sha256


def test_a_pinned_checkouts_python_code_can_be_imported(ace):
    package = make_wheel(ace.cwd / "wheels", "needed", "1.0", {"needed.py": ""})
    lock = git_repository(ace.cwd / "mine", {"src/mine.py": "import needed"})
    (ace.cwd / "lock.json").write_text(json.dumps(lock | {"packages": [package]}))
    adapter = as_options(["python", bare(ace.cwd, f"import mine; {ANSWER}")[-1]])
    options = "--lock", "lock.json", "--corpus", corpus_file(ace.cwd, SEALS), "--timeout-ms=60000"
    assert ace(*RUN, *adapter, *options, env=only_wheels_in(ace.cwd / "wheels")).code == 0


@pytest.mark.parametrize("defect", [{"sha256": ["0" * 64]}, {"version": "2.0"}])
def test_a_wrong_hash_or_a_failed_install_gives_no_verdict(ace, ledger, defect):
    package = make_wheel(ace.cwd / "wheels", "mcp", "1.0", {"mcp.py": ""}) | defect
    lock = {"sut": "mcp", "sut_version": package["version"], "packages": [package]}
    (ace.cwd / "lock.json").write_text(json.dumps(lock))
    result = ace(*RUN, "--lock", "lock.json", env=only_wheels_in(ace.cwd / "wheels"))
    assert (result.code, result.out, api.list_runs(ledger)) == (2, "", [])


_RETELL = """
import json, sys
recording = json.load(open(sys.argv[1]))
observations = iter(recording["corpus"] + recording["supplement"])
def say(type, members):
    print(json.dumps({"type": type} | members), flush=True)
input()
probed = {"format": recording["corpus"][0]["format"]}
say("hello", {"protocol": "ace-revocation/1", "name": "retold"} | probed)
for request, seen in zip(map(json.loads, sys.stdin), observations):
    token = {"case": request["case"]}
    assert ("double" in request) == (seen in recording["supplement"])
    say("identity", seen["identity"] | token)
    for kind in ("probe", "call", "decision", "effect", "diagnostic"):
        for item in seen[kind + "s"]:
            say(kind, item | token)
    say("end", {"complete": seen["complete"]} | token)
"""


def test_upstreams_recording_told_over_the_protocol_has_upstreams_result(ledger, conformance):
    upstream = conformance / "upstream"
    [recording] = upstream.glob("test/fixtures/revocation-runtime/ef775db*.json")
    plan = plan_run(read_setting(upstream / "sut.revocation.lock.json", None))
    command = Command([sys.executable, "-Sc", _RETELL, str(recording)], timeout_ms=60_000)
    digest = record(ledger, live_run(Subject(command), plan))
    assert api.replay(ledger, digest).outcome.exit_code == 3
    assert b"".join(api.export_observations(ledger, digest)) == recording.read_bytes()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "exactly one"),
        ("--adapter-command x --fault stale_permit", "--fault needs --reference-runtime"),
        ("--reference-runtime --lock mcp@2.0.0", "not the one"),
        ("--reference-runtime --tool sync", "capability profile"),
        ("--reference-runtime --profile driven.json", "cannot be driven"),
        ("--lock other.json", "no adapter for other"),
        ("--lock mcp@0.1", "mcp@2.0.0"),
        ("--lock mcp", "mcp@2.0.0"),
        ("--reference-runtime --profile mpc", "mcp, modelcontextprotocol-sdk"),
        ("--reference-runtime --probes --profile whole-contract", "leave out --probes"),
        ("--reference-runtime --evaluator revocation-agents-1", "no evaluator"),
    ],
)
def test_bad_options_are_refused_in_a_line(ace, ledger, options, words):
    (ace.cwd / "driven.json").write_text(json.dumps(PROFILE | {"ops": {"start": "driven"}}))
    package = {"name": "other", "version": "1", "sha256": ["0" * 64]}
    lock = {"sut": "other", "sut_version": "1", "packages": [package]}
    (ace.cwd / "other.json").write_text(json.dumps(lock))
    assert ace(*RUN, *options.split()).refused(words)
    assert api.list_runs(ledger) == []
