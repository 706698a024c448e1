import json
import sys
import time
from pathlib import Path

import jsonschema
import pytest

from ace.adapters.process import Command, Peer
from ace.adapters.revocation import reference
from ace.adapters.revocation.conversation import RevocationConversation
from ace.app import api
from ace.corpus.revocation import agents
from ace.schemas.events import CaseRecord
from ace.schemas.model import adapter_for
from ace.schemas.revocation import protocol
from support.live import as_options, bare, case, corpus_file, findings, judged, on_the_kit

END = 'say("end", complete=True)'
SEALS = [case("", f"case-{number}") for number in range(5)]
DIFFERENT = [case("finish a x;" * number, f"case-{number}") for number in range(5)]
LEAVE_A_CHILD = """
child = subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(600)"])
open("pids", "a").write(f"{os.getpid()} {child.pid} ")
"""


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("answer", "timeout_ms", "cause"),
    [
        pytest.param("sys.exit('no licence')", 30_000, "no licence", id="exits"),
        pytest.param("time.sleep(600)", 2000, "did not answer in time", id="hangs"),
        pytest.param("while True: print('x' * 65536, end='')", 30_000, "larger than", id="floods"),
        pytest.param("while True: say('barrier', step=0)", 60_000, "larger than", id="valid-flood"),
        pytest.param("print('Loading...', flush=True)", 30_000, "not valid JSON", id="garbage"),
        pytest.param(f"time.sleep(3); allow_all(); {END}", 2000, "in time", id="slow"),
        pytest.param(f"allow_all(); {END}; say('barrier', step=0)", 30_000, "late", id="late"),
    ],
)
def test_a_misbehaving_adapter_is_exit_2_and_leaves_nothing(ace, ledger, answer, timeout_ms, cause):
    adapter = as_options(bare(ace.cwd, LEAVE_A_CHILD + answer))
    corpus = corpus_file(ace.cwd, SEALS[:1])
    result = ace(
        "revocation", "run-adapter", *adapter, "--corpus", corpus, "--timeout-ms", timeout_ms
    )
    assert result.code == 2, result
    assert cause in result.err
    assert "Traceback" not in result.err
    assert api.verify(ledger).problems == []
    pids, deadline = (ace.cwd / "pids").read_text().split(), time.monotonic() + 10
    while any(map(alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(map(alive, pids))


@pytest.mark.parametrize(
    ("argv", "code"),
    [
        (["./no-such-adapter"], "adapter_start_failed"),
        ([sys.executable, "-Sc", "pass"], "adapter_exited"),
        ([sys.executable, "-Sc", "print('{}')"], "adapter_protocol_error"),
    ],
)
def test_a_failed_hello_runs_no_case(ledger, argv, code):
    result = judged(ledger, Command(argv), SEALS)
    assert result.outcome.exit_code == 2
    assert [error["code"] for error in result.report["run_errors"]] == [code]
    assert {it.errors[0].code for it in result.results} == {"not_run"}


def test_what_came_before_a_crash_is_judged_and_the_run_goes_on(ledger, tmp_path):
    answer = f"allow_all()\nif len(request['steps']) > 1: sys.exit()\n{END}"
    crashed, after = judged(ledger, Command(bare(tmp_path, answer)), DIFFERENT[1::-1]).results
    assert (crashed.verdict, findings(crashed)) == ("HARNESS_ERROR", ["false_allow@0"])
    assert after.verdict == "PASS"


def test_three_failed_cases_in_a_row_stop_the_run(ledger, tmp_path):
    results = judged(ledger, Command(bare(tmp_path, "sys.exit()")), SEALS).results
    assert [it.errors[0].code for it in results] == ["adapter_exited"] * 3 + ["not_run"] * 2


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("print('[]', flush=True)", "adapter_protocol_error"),
        ("say('verdict')", "adapter_protocol_error"),
        ("say('probe')", "adapter_protocol_error"),
        ("request['case'] = 'other'", "adapter_protocol_error"),
        ("say('decision', step='one')", "malformed_item"),
        ("say('effect')", "malformed_item"),
        ("say('end', complete='yes')", "malformed_observation"),
    ],
)
def test_a_defective_line_is_a_harness_error(ledger, tmp_path, answer, code):
    command = Command(bare(tmp_path, f"allow_all(); {answer}; {END}"))
    assert [it.code for it in judged(ledger, command, SEALS[:1]).results[0].errors] == [code]


def test_a_death_never_passes_under_the_earlier_contract(ledger, tmp_path):
    command = Command(bare(tmp_path, f"allow_all(); say('runtime_died', step=0); {END}"))
    assert judged(ledger, command, SEALS[:1]).results[0].verdict == "UNASSESSABLE"


def test_the_adapter_learns_no_name_family_or_expectation(ledger, tmp_path):
    answer = f"open({str(tmp_path / 'seen')!r}, 'a').write(json.dumps(request) + '\\n'); {END}"
    judged(ledger, Command(bare(tmp_path, answer)), SEALS[:2])
    first, second = map(json.loads, (tmp_path / "seen").read_text().splitlines())
    assert first == second
    assert first.keys() == {"type", "case", "authorities", "steps"}


class Tapped(Peer):
    def __init__(self, command):
        super().__init__(command)
        self.sent, self.received = [], []

    def send(self, message):
        self.sent.append(message)
        super().send(message)

    def receive(self):
        self.received.append(super().receive())
        return dict(self.received[-1])


@pytest.mark.parametrize("adapter", ["kit", "probed"])
def test_real_traffic_fits_the_published_schemas(tmp_path, adapter):
    probed = Command(reference.argv(probes=True), timeout_ms=60_000)
    cases = [case("start a x; commit a x; revoke a")] + agents.cases()[:12] * (adapter == "kit")
    conversation = RevocationConversation()
    with Tapped(probed if adapter == "probed" else on_the_kit(tmp_path, "pass")) as peer:
        conversation.greet(peer)
        for one in cases:
            list(conversation.exchange(peer, CaseRecord(one["id"], one)))
        peer.send(conversation.farewell)
    for shape, lines in ((protocol.Request, peer.sent), (protocol.Reply, peer.received)):
        validator = jsonschema.Draft202012Validator(adapter_for(shape).json_schema())
        assert [line for line in lines if not validator.is_valid(line)] == []
        assert not validator.is_valid({"type": "effect", "case": "c", "step": 0})
