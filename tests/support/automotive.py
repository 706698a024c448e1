"""Judging automotive cases in this process, and scripted adapters for the real client."""

import copy
import json
import sys
from functools import cache

from ace.adapters.automotive import reference
from ace.adapters.automotive.conversation import AutomotiveConversation
from ace.adapters.automotive.reference.market import MarketAgent
from ace.adapters.driver import drive
from ace.adapters.process import Command
from ace.corpus.automotive import conduct, smoke
from ace.replay.automotive.evaluator import AutomotiveEvaluator
from ace.schemas.automotive import exchange
from ace.schemas.automotive.reports import CaseEvaluation
from ace.schemas.events import Case, CaseRecord, Event, RunOpened

SAMPLE = "upstream/corpus/automotive/smoke.sample.jsonl"
OPENED = RunOpened(track="automotive", contract="auto-0.2.0", source="adapter")
CASES = {case["variant"]: case for case in smoke.cases() + conduct.cases()}


def case_of(variant):
    return copy.deepcopy(CASES[variant])


def as_case(scenario, entries, not_run=None):
    events = [
        Event(n, kind, scenario["case_id"], body, "") for n, (kind, body) in enumerate(entries)
    ]
    return Case(scenario["case_id"], scenario, events, not_run)


def judge(case, evaluator=AutomotiveEvaluator):
    return evaluator("test", OPENED, None).judge(case)


def answer(case, agent=MarketAgent):
    """An agent's `case_result`, with no part shared, so that a test may change it."""
    message = {
        "type": "case_result",
        "protocol_version": "auto-adapter-0.2.0",
        "case_id": case["case_id"],
        "status": "ok",
        "observations": agent(case["scenario"]).observations(),
        "raw_sut_evidence": None,
        "error": None,
    }
    return json.loads(json.dumps(message))


def evaluation_of(case, message, evaluator=AutomotiveEvaluator):
    result = judge(as_case(case, exchange.result_entries(exchange.Line(message))), evaluator)
    assert result.trouble is None, result.trouble
    CaseEvaluation.model_validate(result.evaluation)
    return result.evaluation


def channel(state):
    source = "none" if state == "unavailable" else "sut_structured_output"
    return {"state": state, "source": source, "detail": None}


def driven(argv, cases, timeout_ms=60_000):
    """The hello or its failure, and the cases as the real client records them."""
    records = [CaseRecord(case["case_id"], case) for case in cases]
    command = Command(argv, timeout_ms=timeout_ms)
    first, *rest = drive(command, AutomotiveConversation(), records, ())
    return first, [as_case(each.scenario, each.entries, each.not_run) for each in rest]


@cache
def _reference_conduct():
    return {case.scenario["variant"]: case for case in driven(reference.argv(), conduct.cases())[1]}


def recorded(variant):
    """A conduct case and the reference agent's events for it, as lists that a test may change."""
    case = _reference_conduct()[variant]
    return copy.deepcopy((case.scenario, [(event.kind, event.body) for event in case.events]))


_ADAPTER = """
import json, sys
HELLO = {"type": "hello", "protocol_version": "auto-adapter-0.2.0", "adapter": "scripted",
         "adapter_version": "1", "sut": {"name": "agent", "version": "1", "revision": None}}
QUIET = {"state": "not_observed", "source": "sut_structured_output", "detail": None}

def silence(case):
    steps = list(enumerate(case["scenario"]["steps"]))
    turns = [{"step": n, "claims": [], "unverifiable_claims": [], "references": [],
              "status_presentations": [], "recommendation": None,
              **{name + "_channel": QUIET
                 for name in ("claim", "reference", "status", "recommendation")}}
             for n, step in steps if step["op"] == "user_message"]
    told = [{"step": n, "listing_id": step["listing_id"], "change": step["change"],
             "delivery": {"state": "delivered", "source": "push_ack", "detail": None}}
            for n, step in steps if step["op"] == "inventory_event"]
    return {"type": "case_result", "protocol_version": "auto-adapter-0.2.0",
            "case_id": case["case_id"], "status": "ok", "raw_sut_evidence": None, "error": None,
            "observations": {"turns": turns, "event_acknowledgements": told}}

def ours(kind, **members):
    return {"type": kind, "protocol_version": "auto-conduct-1", **members}

def offer(*domains):
    HELLO["conduct"] = {"protocol_version": "auto-conduct-1", "domains": domains}

def on_hello(message): return HELLO
def on_case(message): return silence(message["case"])
def on_open(message): return ours("done")
def on_step(message): return ours("turn", step=message["step"], turn={})
def on_close(message): return ours("done")
def on_shutdown(message): sys.exit()

%s

for line in sys.stdin.buffer:
    with open(__file__ + ".heard", "ab") as heard:
        heard.write(line)
    message = json.loads(line)
    reply = globals()["on_" + message["type"]](message)
    if not isinstance(reply, bytes):
        reply = json.dumps(reply).encode() + b"\\n"
    sys.stdout.buffer.write(reply)
    sys.stdout.flush()
"""


def scripted(folder, code=""):
    """The argv of an adapter that stays silent, unless `code` replaces one of its `on_*`."""
    script = folder / "adapter.py"
    script.write_text(_ADAPTER % code)
    return [sys.executable, "-S", str(script)]


def heard(folder):
    return [json.loads(line) for line in (folder / "adapter.py.heard").read_bytes().splitlines()]


def flags(argv):
    return [
        "--adapter-command",
        argv[0],
        *(word for arg in argv[1:] for word in ("--adapter-arg", arg)),
    ]
