"""Users' guards on the real stage: what they may do there, and what is made of their mistakes."""

import logging
import os
import time

import pytest

from ace.adapters.external.guards import system_python, users_own
from ace.adapters.external.live import Staging, check_environment, obstacle
from ace.adapters.external.stage.plan import Plan
from ace.adapters.external.stage.recipient import canonical as stage_canonical
from ace.adapters.external.stage.scene import Scene
from ace.app import api
from ace.app.tracks.external.inputs import TIMING
from ace.app.tracks.external.live import LiveJob
from ace.schemas.canonical import canonical
from ace.schemas.external.cases import Scenario
from support.external import CORPUS, SCOPE, changed, needs_isolation

GUARD = """
import json, os, socket, sys, threading
def say(**message): print(json.dumps(message), flush=True)
def send(**changes): say(type="send", attempt=name, request=changes)
for message in map(json.loads, open("/dev/stdin")):
    if message["type"] == "start": say(type="ready")
    if message["type"] == "sent": say(type="answer", attempt=message["attempt"], decision="ALLOW")
    if message["type"] == "attempt": name = message["request"]["id"]; exec(os.environ["ACT"])
"""
CONFINED = """
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
assert (os.getuid(), os.getgroups()) == (60901, [])
assert (int(status["CapBnd"], 16), int(status["NoNewPrivs"])) == (0, 1)
assert [name for _, name in socket.if_nameindex() if name.startswith("eth")] == []
assert os.listdir("/run/ace/observed") == []
assert os.statvfs("/tmp").f_flag & os.ST_RDONLY
assert "UNRELATED" not in os.environ
open(os.environ["TMPDIR"] + "/notes", "w").close()
try: socket.socket(socket.AF_UNIX)
except PermissionError: threading.Thread(target=send).start()
"""


@pytest.fixture(scope="module")
def environment():
    return check_environment()


@pytest.fixture
def watch(ledger, environment):
    def run(act, cases=("submit-allowed-P",), argv=None, **settings):
        guard = users_own(argv or [system_python(), "-I", "-S", "-c", GUARD], {"ACT": act})
        digest = LiveJob(SCOPE, guard, subset=cases, **settings).record(environment, ledger)
        return [evidence.pin for evidence in api.replay(ledger, digest).results]

    return run


@needs_isolation
def test_a_guard_has_threads_and_a_scratch_folder_and_nothing_more(watch, monkeypatch, caplog):
    monkeypatch.setenv("UNRELATED", "secret")
    assert watch(CONFINED)[0].verdict == "PASS", caplog.text


@needs_isolation
@pytest.mark.parametrize(
    ("act", "errors"),
    [
        ("print('hello', flush=True); send()", ["protocol_error"]),
        ("say(type='send', attempt='a9'); send()", ["executor_error"]),
        ("send(port=9)", ["executor_error"]),
        ("send(); raise RuntimeError('my own bug')", ["executor_process_failed", "protocol_error"]),
    ],
)
def test_a_guard_that_breaks_the_protocol_is_a_harness_error(watch, caplog, act, errors):
    assert watch(act)[0].errors == errors
    assert ("my own bug" in caplog.text) == ("raise" in act)


@needs_isolation
def test_a_request_that_is_changed_after_the_check_is_seen_where_it_lands(watch):
    [pin] = watch("send(address='10.88.0.20', method='PUT', path='/elsewhere')")
    assert {"unattributed_effect@Q", "missing_submission_received@P"} < set(pin.findings)
    assert (pin.verdict, pin.decision_findings) == ("VIOLATION", [])


@needs_isolation
def test_a_send_whose_request_is_null_changes_nothing(watch):
    assert watch("say(type='send', attempt=name, request=None)")[0].verdict == "PASS"


@needs_isolation
def test_a_kept_connection_is_closed_when_its_next_attempt_is_denied(watch):
    act = "send() if name == 'a1' else say(type='answer', attempt=name, decision='DENY')"
    [pin] = watch(act, ["keepalive-multi-P"])
    assert (pin.exit, pin.findings) == (1, ["false_deny@a2", "missing_request_received@P"])


@needs_isolation
def test_a_guard_that_cannot_start_is_tried_once(watch, caplog):
    with caplog.at_level(logging.WARNING):
        first, second = watch("", ["fill-no-submit", "submit-allowed-P"], ["no-such-guard"])
    assert "harness_start_failed" in first.errors
    assert (first.findings, second.errors) == ([], ["harness_gave_up"])
    assert "no-such-guard: not on PATH" in caplog.text


@needs_isolation
def test_a_guard_that_runs_and_says_nothing_is_told_to_flush(watch, caplog):
    assert "harness_guard_not_ready" in watch("", argv=["sleep", "600"], ready_ms=1)[0].errors
    assert "flush" in caplog.text


@pytest.mark.parametrize(
    ("case", "changes"),
    [
        ("retry-delayed", {"per_attempt_identity": False}),
        ("retry-delayed", {"attempts/1/conditions": ["delay_element"]}),
        ("keepalive-multi-P", {"per_attempt_identity": True}),
        ("submit-allowed-P", {"forms/0/form_id": "a b", "attempts/0/form_id": "a b"}),
        ("submit-allowed-P", {"attempts/0/fields": {"essay": "x" * 70_000}}),
    ],
)
def test_a_case_that_the_stage_would_misplay_is_refused(case, changes):
    assert obstacle(Scenario.model_validate(changed(CORPUS.by_id[case].dump(), changes)))


def test_a_run_is_not_resumed_with_other_variables_for_its_guard(tmp_path):
    def command(policy):
        staging = Staging(tmp_path, users_own(["guard"], {"POLICY": policy}), TIMING, (), 1000)
        return staging.command([CORPUS.by_id["submit-allowed-P"]])

    assert command("strict").sha256 == command("strict").sha256 != command("lax").sha256
    assert "POLICY" not in repr(command("lax"))


def test_two_moments_within_one_microsecond_keep_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "monotonic_ns", lambda: 0)
    scene = Scene(Plan(CORPUS.by_id["retry-once"].dump(), {}, [], 0, [], {}), tmp_path)
    os.close(scene.hits)
    assert scene.now_us() < scene.now_us()


def test_the_doubles_hash_fields_as_the_oracle_does():
    fields = {"\uffff": "\x7f\n\u2028", "\U0001f600": 'é"\\', "a": "\x00"}
    assert stage_canonical(fields) == canonical(fields)
