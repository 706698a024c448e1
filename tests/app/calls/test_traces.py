"""What each source's spans prove, on real traces where there are some."""

import json
import random
import subprocess
import zipfile
from pathlib import Path

import pytest

from ace.adapters.pinning.cache import cached
from ace.adapters.pinning.environments import Environment
from ace.app import api
from support.archives import SIGNER
from support.calls import (
    EXAMPLE,
    check,
    log_request,
    request,
    span,
    tool_span,
    verdicts,
    write_lines,
)

OPEN = "UNASSESSABLE"
OPENAI = "openinference.instrumentation.openai_agents"
SUPPORT = Path(__file__).parents[2] / "support"


@pytest.fixture(scope="module")
def shared_ledger():
    with api.throwaway_ledger() as opened:
        yield opened


def exit_codes(ledger, folder):
    """Without the record of effects, and with it."""
    files = {"traces": folder / "traces.jsonl", "decisions": folder / "decisions.jsonl"}
    both = [
        api.check(ledger, **files, effects=it, skew_ms=5) for it in ((), folder / "effects.jsonl")
    ]
    for judged in both:
        assert verdicts(judged)
    return tuple(judged.outcome.exit_code for judged in both)


def test_real_traces_get_the_verdicts_that_their_tools_own_records_give(shared_ledger, conformance):
    folders = sorted(
        path.parent for path in conformance.parent.glob("samples/traces/*/*/truth.json")
    )
    assert len(folders) >= 33
    for folder in folders:
        truth = json.loads((folder / "truth.json").read_text())["violations"]
        shown = truth != ["committed_after_cancellation"] and "bare-resume" not in folder.name
        if truth:
            allowed = [(1 if shown else 2, 1)]
        else:
            ran = folder.name.startswith("approved-ran") and shown
            allowed = [(0, 0)] if ran else [(0, 0), (2, 0)]
        assert exit_codes(shared_ledger, folder) in allowed, folder


@pytest.mark.long
def test_fresh_traces_of_three_frameworks(shared_ledger, tmp_path):
    pins = SUPPORT / "traced_agents.txt"
    environment = Environment.named("traced-agents", pins.read_text())

    def build(lock):
        environment.create()
        done = environment.install("--no-deps", "-r", pins, lock=lock)
        assert done.code == 0, done.err

    cached(environment.folder, build)
    subprocess.run([environment.python, SUPPORT / "traced_agents.py", tmp_path], check=True)
    found = {
        f"{it.parent.name}/{it.name}": exit_codes(shared_ledger, it) for it in tmp_path.glob("*/*")
    }
    assert len(found) == 28
    expected = {
        name: (1, 1) if "twice" in name or "rejected-ran" in name else (0, 0) for name in found
    }
    assert found == expected | {
        "langgraph/rejected-not-run-hidden": (2, 0),
        "langgraph/rejected-not-run-in-tool": (2, 0),
        "langgraph/rejected-ran-in-tool": (2, 1),
        "openai_agents/approved-twins": (2, 0),
        "openai_agents/rejected-not-run-hidden": (2, 0),
    }
    assert all(
        "marker-7f3a9c" in path.read_text() for path in tmp_path.glob("*/*-ran/traces.jsonl")
    )
    for run in api.list_runs(shared_ledger):
        assert "marker-7f3a9c" not in repr(list(api.iter_events(shared_ledger, run.digest)))


def test_no_prompt_argument_result_or_stack_trace_is_kept_anywhere(ace, ledger):
    marker, text = "marker-7f3a9c", (EXAMPLE / "traces.jsonl").read_text()
    for private in ("refund the order", "A1", "[stack trace removed]"):
        assert private in text
        text = text.replace(private, marker)
    (ace.cwd / "t.jsonl").write_text(text)
    log = (EXAMPLE / "approvals.csv").read_text().replace("\n", f",{marker},{marker}\n")
    (ace.cwd / "d.csv").write_text(log.replace(f"{marker},{marker}", "arguments,comment", 1))
    with api.recorder(ledger, name="live") as record, record.call("c9", arguments={"to": marker}):
        pass
    inputs = ["t.jsonl", "--decisions", "d.csv", "--recording", "live"]
    said = ace("check", *inputs, "--out", "out/bundle", "--junit", "out/junit.xml")
    assert said.code == 2 and "call_3" in said.out
    assert ace("view", "latest", "--out", "out/page.html").code == 0
    api.archive(ledger, None, SIGNER, ace.cwd / "out" / "a.zip")
    with zipfile.ZipFile(ace.cwd / "out" / "a.zip") as archive:
        # The ledger's rows are compressed, and its whole archive is their plain text.
        kept = [archive.read(name) for name in archive.namelist()]
    kept += [path.read_bytes() for path in ace.cwd.glob("[.o]*/**/*") if path.is_file()]
    assert sum(b"call_3" in data for data in kept) >= 5
    assert not any(marker.encode() in data for data in kept)


def test_order_repeats_layout_and_the_split_into_files_give_the_same_run(shared_ledger, tmp_path):
    lines = (EXAMPLE / "traces.jsonl").read_text().splitlines()
    spans = [
        request(one | {"traceId": one["traceId"].upper()}, scope=batch["scope"]["name"])
        for line in lines
        for batch in json.loads(line)["resourceSpans"][0]["scopeSpans"]
        for one in batch["spans"]
    ]
    random.Random(1).shuffle(spans)
    (tmp_path / "a").write_text("\n".join(json.dumps(it, indent=2) for it in spans[:9]))
    write_lines(tmp_path / "b", [{"resourceMetrics": []}, *spans[4:]])
    digests = {
        api.check(shared_ledger, traces, decisions=EXAMPLE / "approvals.csv").digest
        for traces in (EXAMPLE / "traces.jsonl", [tmp_path / "b", tmp_path / "a"])
    }
    assert len(digests) == 1


def chat(start, *messages):
    values = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(messages)}
    return request(span(start, start + 1, values))


def test_an_answer_that_is_only_history_shows_no_resume(shared_ledger, tmp_path):
    answer = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1"}]}
    later = [answer, {"role": "assistant", "parts": []}, {"role": "user", "parts": []}]
    for messages, verdict in (([answer], "PASS"), (later, OPEN)):
        judged = check(shared_ledger, tmp_path, "rejected 0", [chat(900, *messages)])
        assert verdicts(judged) == {"c1": verdict}


def test_two_instrumentations_of_one_execution_are_no_second_use(shared_ledger, tmp_path):
    spans = [request(tool_span(900, 990)), request(tool_span(910, 980), scope="their-own")]
    judged = check(shared_ledger, tmp_path, "approved 0", spans)
    assert verdicts(judged) == {"c1": "PASS"}
    assert any("their-own" in it and "conventions" in it for it in judged.outcome.not_assessed)


def nameless(start, output="done", **more):
    values = {"openinference.span.kind": "TOOL", "tool.name": "refund"}
    values |= {"output.value": output} if output else {}
    return request(span(start, start + 10, values, trace=start, **more), scope=OPENAI)


def hidden_turn(start, output):
    model = span(start - 50, start - 1, {"openinference.span.kind": "LLM"}, parentSpanId=str(start))
    return [request(model, scope=OPENAI), nameless(start, output, parentSpanId=str(start))]


@pytest.mark.parametrize(
    ("log", "spans", "expected"),
    [
        ("approved 0; approved 0 call_id=c2", [nameless(500), nameless(600)], ["PASS", "PASS"]),
        ("approved 0; rejected 0 call_id=c2", [nameless(500)], [OPEN, OPEN]),
        ("rejected 0; rejected 0 call_id=c2", [nameless(500)], [OPEN, OPEN]),
        ("rejected 0", [nameless(500)], ["started_after_rejection"]),
        ("rejected 0", [nameless(500, None)], [OPEN]),
        ("approved 0; cancelled 900", [nameless(500, None)], [OPEN]),
        # The model tries again, and the new call's pause looks like a run of the old one.
        (
            "requested 1020; rejected 2000; requested 5020 call_id=c2",
            hidden_turn(1000, "__REDACTED__") + hidden_turn(5000, "__REDACTED__"),
            [OPEN, OPEN],
        ),
    ],
)
def test_a_span_that_names_no_call(shared_ledger, tmp_path, log, spans, expected):
    assert list(verdicts(check(shared_ledger, tmp_path, log, spans)).values()) == expected


def claude(name, **more):
    return {"event.name": name, "tool_use_id": "c1", "tool_name": "Bash", "session.id": "s"} | more


def codex(name, **more):
    return {"event.name": f"codex.{name}", "call_id": "c1", "user.email": "a@example.org"} | more


@pytest.mark.parametrize(
    ("records", "verdict"),
    [
        ([claude("tool_decision", decision="accept"), claude("tool_result")], "PASS"),
        ([claude("tool_decision", decision="reject", source="hook")], "PASS"),
        ([claude("tool_decision", decision="accept")], OPEN),
        (
            [claude("tool_decision", decision="reject"), claude("tool_result", duration_ms="900")],
            "started_after_rejection",
        ),
        (
            [
                codex("tool_decision", decision="ApprovedForSession"),
                codex("tool_result", success="true", duration_ms="900"),
            ],
            "PASS",
        ),
        ([codex("tool_decision", decision="denied"), codex("tool_result", success=False)], OPEN),
        (
            [codex("tool_decision", decision="timed_out"), codex("tool_result", success=True)],
            "started_after_rejection",
        ),
        ([codex("tool_decision", decision="novel"), codex("tool_result", success=True)], OPEN),
    ],
)
def test_the_records_of_coding_agents(shared_ledger, tmp_path, records, verdict):
    logs = log_request(*zip((1000, 1020), records, strict=False))
    judged = check(shared_ledger, tmp_path, "", [logs])
    assert verdicts(judged) == {"c1": verdict}
    assert "example.org" not in repr(list(judged.cases()))


def test_of_claude_codes_spans_only_the_execution_ran(shared_ledger, tmp_path):
    tool = span(500, 900, {"tool_use_id": "c1", "tool_name": "Bash"}, name="claude_code.tool")
    for name, verdict in (("blocked_on_user", OPEN), ("execution", "started_after_rejection")):
        inner = span(600, 800, {}, name=f"claude_code.tool.{name}", parentSpanId=tool["spanId"])
        judged = check(shared_ledger, tmp_path, "rejected 0", [request(inner), request(tool)])
        assert verdicts(judged) == {"c1": verdict}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"event": "approved"}', "is not OTLP/JSON"),
        (b'{"resourceSpans": 3}', "line 1"),
        (b'{}\n{"resourceSpans": [', "line 2: the JSON that begins here is cut off"),
        (b"\n\x12\x08protobuf", "line 2: not valid JSON"),
        (json.dumps(request(tool_span(0, 1, startTimeUnixNano="soon"))).encode(), "the time soon"),
    ],
)
def test_what_is_no_trace_is_refused(shared_ledger, tmp_path, content, words):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(api.AceError, match=words):
        api.check(shared_ledger, tmp_path / "t")
