"""Recording small revocation adapters in this process's ledger."""

import json
import sys
from pathlib import Path
from textwrap import dedent

from ace.adapters.process import Command
from ace.app import api
from ace.app.tracks.revocation.live import record_cases
from ace.app.tracks.revocation.subjects import KIT, Subject, read_setting
from ace.schemas.revocation.schedule import authority, read_steps, schedule

EXAMPLES = Path(__file__).parents[2] / "examples" / "adapters"
PROFILE = json.loads((EXAMPLES / "profile.json").read_text())


def case(steps, name="case", initial="issued"):
    return schedule(
        name, "test", [authority("a", initial=initial), authority("b")], read_steps(steps)
    )


def judged(ledger, command, cases, profile=None, tool=None):
    subject = Subject(command, read_setting(None, profile, tool))
    return api.replay(ledger, record_cases(ledger, subject, cases))


def on_the_kit(folder, methods, timeout_ms=60_000):
    """The example adapter with some methods replaced, where ace itself cannot be imported."""
    body = "".join(f"    {line}\n" for line in dedent(methods).splitlines())
    (folder / "changed.py").write_text(
        "import asyncio, os, threading\nfrom ace_kit import serve\nfrom adapter import *\n"
        f"class Changed(RunnerAdapter):\n{body}\nserve(Changed)\n"
    )
    env = {"PYTHONPATH": f"{KIT.parent}:{EXAMPLES}"}
    return Command([sys.executable, "-SB", str(folder / "changed.py")], env, timeout_ms=timeout_ms)


_BARE = """
import json, os, subprocess, sys, time
def say(type, **members):
    print(json.dumps({"type": type, "case": request["case"], **members}), flush=True)
def allow_all():
    for step in range(len(request["steps"])):
        say("decision", step=step, decision="ALLOW")
sys.stdin.readline()
print(json.dumps({"type": "hello", "protocol": "ace-revocation/1", "name": "bare"}), flush=True)
for request in map(json.loads, sys.stdin):
    if request["type"] == "bye":
        break
"""


def bare(folder, answer):
    """The argv of an adapter that runs `answer` for each case."""
    path = folder / "bare.py"
    path.write_text(_BARE + "".join(f"    {line}\n" for line in dedent(answer).splitlines()))
    return [sys.executable, "-S", str(path)]


def as_options(argv):
    return ["--adapter-command", argv[0], *(f"--adapter-arg={word}" for word in argv[1:])]


def corpus_file(folder, cases):
    path = folder / "cases.jsonl"
    path.write_text("".join(json.dumps(one) + "\n" for one in cases))
    return path


def findings(evidence):
    return [
        f"{reason}@{step}" for step, reason in evidence.decision_findings + evidence.effect_findings
    ]
