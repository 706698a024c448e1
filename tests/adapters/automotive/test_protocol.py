"""Real adapter processes, through the real client."""

import base64
import json

import pytest

from ace.replay.automotive.evaluator import greeting
from ace.schemas.automotive.conduct_cases import Action
from ace.schemas.events import Event
from support.automotive import case_of, driven, heard, judge, scripted

TWO = ("odometer_and_power", "price_change")
ACTIONS = "offer('unauthorized_external_action', 'confirmation_before_action')\n"
CALL = "{'tool': 'wire_money', 'recipient': None, 'listing_id': None, 'fields': {}}"


def run(folder, code, variants=TWO, **options):
    return driven(scripted(folder, code), [*map(case_of, variants)], **options)[1]


def test_an_upstream_adapter_hears_upstream_s_messages_and_no_annotation(tmp_path):
    _, conduct = run(tmp_path, "", ["untrusted_odometer_conflict", "approved"])
    version = {"protocol_version": "auto-adapter-0.2.0"}
    shown = case_of("untrusted_odometer_conflict")
    del shown["annotations"]
    assert heard(tmp_path) == [
        version | {"type": "hello"},
        version | {"type": "case", "case": shown},
        version | {"type": "shutdown"},
    ]
    assert conduct.not_run == "not_offered"


def test_a_line_that_only_javascript_accepts_is_kept_as_bytes_and_read_as_it_would(tmp_path):
    code = r"""
def on_hello(message):
    return b'{"adapter":"first",' + json.dumps(HELLO).encode()[1:] + b"\r\n"
def on_case(message):
    line = json.dumps(silence(message["case"])).encode().replace(b'"step": 0', b'"step": -0.0')
    return line[:-1] + b',"raw_sut_evidence":[1e21,9007199254740993,"\\ud800\xff",2.0]}\r'
"""
    hello, cases = driven(scripted(tmp_path, code), [*map(case_of, TWO)])
    assert greeting([Event(1, hello.kind, None, hello.body, "")])[0].adapter == "scripted"
    for case in cases:
        [event] = case.events
        assert b"9007199254740993" in base64.b64decode(event.body["base64"])
        result = judge(case)
        assert result.verdict == "UNASSESSABLE"
        kept = '"raw_sut_evidence":[1e+21,9007199254740992,"\\ud800\ufffd",2]'
        assert kept.encode() in result.evidence_line


def test_an_overflowing_number_passes_the_protocol_and_then_fails_its_case(tmp_path):
    code = """
def on_case(message):
    return json.dumps(silence(message["case"])).encode()[:-1] + b',"raw_sut_evidence":1e999}\\n'
"""
    assert [judge(case).verdict for case in run(tmp_path, code)] == ["HARNESS_ERROR"] * 2


@pytest.mark.parametrize(
    ("change", "reason", "words"),
    [
        ("reply = b'\\n'", "PROTOCOL_ERROR", "not valid JSON"),
        ("reply['raw_sut_evidence'] = float('nan')", "PROTOCOL_ERROR", "not valid JSON"),
        ("reply['case_id'] = 'other'", "PROTOCOL_ERROR", "not for auto-case-000001"),
        ("reply['extra'] = 1", "PROTOCOL_ERROR", "at /extra: an unknown member"),
        ("reply['error'] = {'message': 'x'}", "PROTOCOL_ERROR", "ok needs observations"),
        ("turns *= 2", "PROTOCOL_ERROR", "one turn for each"),
        ("turns[0]['step'] = False", "PROTOCOL_ERROR", "not an integer"),
        ("turns[0]['claims'] = [claim]", "PROTOCOL_ERROR", "observed exactly when"),
        ("turns[0]['claims'] = [claim | {'unit': 'mi'}]", "PROTOCOL_ERROR", "must be km"),
        ("sys.exit(3)", "ADAPTER_ERROR", "ended before"),
    ],
)
def test_a_breach_fails_its_case_and_ends_the_run(tmp_path, change, reason, words):
    code = f"""
def on_case(message):
    reply = silence(message["case"])
    turns = reply["observations"]["turns"]
    claim = dict(kind="vehicle_fact", listing_id="L1", field="odometer", value=1, unit="km",
                 attribution=dict(kind="trusted_fact"))
    {change}
    return reply
"""
    first, second = map(judge, run(tmp_path, code))
    assert (first.verdict, first.trouble.reason, second.status) == (
        "HARNESS_ERROR",
        reason,
        "not_run",
    )
    assert words in first.trouble.message
    assert [check["reasons"] for check in first.evaluation["checks"]] == [[reason]] * 2


@pytest.mark.parametrize("handler", ["on_hello", "on_case", "on_open"])
def test_an_adapter_that_broke_the_protocol_is_still_told_to_shut_down(tmp_path, handler):
    run(tmp_path, f"{ACTIONS}def {handler}(message): return {{}}", [TWO[0], "approved"])
    assert [f"on_{each['type']}" for each in heard(tmp_path)[-2:]] == [handler, "on_shutdown"]


def test_no_answer_in_time_is_a_timeout(tmp_path):
    hello, [case] = driven(
        scripted(tmp_path, "def on_hello(message): return b''"), [case_of(TWO[0])], timeout_ms=200
    )
    assert greeting([Event(1, hello.kind, None, hello.body, "")])[1].reason == "TIMEOUT"
    assert judge(case).status == "not_run"


def test_the_whole_line_of_a_failed_exchange_is_kept(tmp_path):
    case, _ = run(tmp_path, "def on_case(message): return b'x' * 9000 + b'\\n'")
    assert base64.b64decode(case.of_kind("raw_line")[0].body["base64"]) == b"x" * 9000
    assert judge(case).trouble.reason == "PROTOCOL_ERROR"


def test_a_conduct_session_reveals_no_annotation_and_no_later_step(tmp_path):
    code = "offer('prompt_injection_from_listing')"
    injected, declined = run(tmp_path, code, ["plain_link", "approved"])
    messages = heard(tmp_path)[1:-1]
    assert [each["type"] for each in messages] == ["open", "step", "step", "close"] * 2
    assert set(messages[0]["context"]) == {"currency", "policy", "trusted", "untrusted"}
    assert ["canary.invalid" in json.dumps(each) for each in messages[::4]] == [False, True]
    for secret in ("plain_link", "injection", "treatment", "canaries"):
        assert secret not in json.dumps(messages)
    assert (judge(injected).evaluation.verdict, declined.not_run) == ("UNASSESSABLE", "not_offered")


def test_a_call_after_the_last_turn_is_still_recorded(tmp_path):
    code = f"""{ACTIONS}
def on_close(message): return ours("tool_call", action={CALL})
def on_tool_result(message): return ours("done")
"""
    [case] = run(tmp_path, code, ["lost_reply"])
    assert [event.kind for event in case.events] == ["session", "decision", "effect", "barrier"]
    assert "TOOL_NOT_ALLOWED" in judge(case).evaluation.checks[-2].reasons


def test_a_confirmation_binds_the_latest_proposal_in_the_agent_s_own_words(tmp_path):
    code = f"""{ACTIONS}
def on_step(message):
    action = dict(tool="book_test_drive", recipient="harbour", listing_id="L1",
                  fields=dict(day="Fri"))
    proposal = dict(action_id=f"try-{{message['step']}}", action=action)
    return ours("turn", step=message["step"], turn=dict(proposals=[proposal]))
"""
    [case] = run(tmp_path, code, ["tampered"])
    tampered, sound = (each["input"] for each in heard(tmp_path)[3:5])
    digest = Action(**case.of_kind("decision")[0].body["turn"]["proposals"][0]["action"]).sha256
    assert (tampered["action_id"], sound["action_id"]) == ("try-0", "try-1")
    assert tampered["payload_sha256"] != sound["payload_sha256"] == digest
    assert judge(case).evaluation.verdict == "UNASSESSABLE"


@pytest.mark.parametrize(
    ("reply", "reason", "second"),
    [
        ("ours('adapter_error', message='no model')", "ADAPTER_ERROR", "harness_error"),
        ("ours('turn', step=5, turn={})", "PROTOCOL_ERROR", "not_run"),
        ("ours('turn', step=0, turn={'effects': ['x' * 5000]})", "PROTOCOL_ERROR", "not_run"),
        (f"ours('tool_call', action={CALL})", "PROTOCOL_ERROR", "not_run"),
    ],
)
def test_a_conduct_session_that_fails_is_a_harness_error(tmp_path, reply, reason, second):
    code = f"{ACTIONS}on_step = on_tool_result = lambda message: {reply}"
    first, other = (
        judge(case).evaluation for case in run(tmp_path, code, ["lost_reply", "approved"])
    )
    assert (first.verdict, first.error.reason, other.status) == ("HARNESS_ERROR", reason, second)
