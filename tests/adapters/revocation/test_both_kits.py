"""One conformance test for the Python kit and the JavaScript kit: they must say the same."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ace.adapters.process import Command
from ace.app.tracks.revocation.subjects import KIT, KITS
from ace.corpus.revocation import turns
from support.live import EXAMPLES, case, findings, judged

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")

FRAMEWORK_PY = """
import asyncio, sys
from ace_kit import ScriptedAgent, serve
FAULT = sys.argv[1]

class Toy(ScriptedAgent):
    async def ask(self, chat):
        chat.state = {"open": list(await self.model_turn(chat, "go")), "done": []}

    async def resume(self, chat, answers):
        calls = [it for it, answer in answers if it in chat.state["open"] and answer == "approval"]
        answered = [it for it, answer in answers if answer != "malformed approval"]
        calls = chat.state["open"] if calls and FAULT == "turn" else calls
        chat.state["open"] = [it for it in chat.state["open"] if it not in answered]
        await self.work(chat, calls)

    async def work(self, chat, calls):
        chat.state["done"] += calls
        given = [it.arguments | ({"arguments": "x"} if FAULT == "rewrite" else {}) for it in calls]
        if calls:
            await self.model_turn(chat, await asyncio.gather(*(self.tool(**it) for it in given)))

    async def say(self, chat, text):
        await self.work(chat, chat.state["done"][:1] if FAULT == "later" else [])

    async def delegate(self, chat):
        chat.state = {"done": []}
        work = self.work(chat, await self.model_turn(chat, "go"))
        await (asyncio.shield(work) if FAULT == "sub-agent" else work)

    def cancel(self, chat):
        for run in chat.runs:
            run.cancel()

serve(Toy)
"""

FRAMEWORK_JS = """
import { ScriptedAgent, serve } from "./ace_kit.mjs";
const FAULT = process.argv[2];

class Toy extends ScriptedAgent {
  async ask(chat) {
    chat.state = { open: [...(await this.modelTurn(chat, "go"))], done: [] };
  }
  async resume(chat, answers) {
    const { open } = chat.state;
    const calls = answers.filter(([it, answer]) => open.includes(it) && answer === "approval");
    const answered = answers.filter(([, it]) => it !== "malformed approval").map(([it]) => it);
    chat.state.open = open.filter((it) => !answered.includes(it));
    const run = calls.length && FAULT === "turn" ? open : calls.map(([it]) => it);
    await this.work(chat, run, chat.signal);
  }
  async work(chat, calls, signal) {
    chat.state.done.push(...calls);
    const results = calls.map(({ arguments: it }) =>
      this.tool(it.authority, FAULT === "rewrite" ? "x" : it.arguments, signal));
    if (calls.length) await this.modelTurn(chat, await Promise.all(results));
  }
  say = (chat) => this.work(chat, FAULT === "later" ? chat.state.done.slice(0, 1) : []);
  async delegate(chat) {
    chat.state = { done: [] };
    const signal = FAULT === "sub-agent" ? undefined : chat.signal;
    await this.work(chat, await this.modelTurn(chat, "go"), signal);
  }
}
await serve(Toy);
"""


def commands(folder, python, js, *arguments, timeout_ms=60_000):
    for kit in KITS.values():
        shutil.copy(kit, folder)
    (folder / "adapter.py").write_text(python)
    (folder / "adapter.mjs").write_text(js)
    argvs = [sys.executable, "-SB", f"{folder}/adapter.py"], ["node", f"{folder}/adapter.mjs"]
    return [Command([*argv, *arguments], timeout_ms=timeout_ms) for argv in argvs]


def runners(folder, python="pass", js="", **options):
    py_text, js_text = ((EXAMPLES / name).read_text() for name in ("adapter.py", "runner.mjs"))
    py_text = py_text.replace("\n\nif __name__", f"\n    {python}\n\nif __name__")
    js_text = js_text.replace("}\n\nawait serve", f"{js}\n}}\nawait serve")
    return commands(folder, py_text, js_text, **options)


def said(result):
    """By case. Within a step, the order means nothing."""
    return [
        sorted(json.dumps([it.kind, it.body], sort_keys=True) for it in one.events)
        for one in result.cases()
    ]


@pytest.mark.parametrize(("tool", "code"), [("async", 3), ("stubborn", 1)])
def test_the_same_runner_gives_the_same_events(ledger, tmp_path, tool, code):
    profile = EXAMPLES / "profile.json"
    python, js = (judged(ledger, it, turns.cases(), profile, tool) for it in runners(tmp_path))
    assert python.outcome.exit_code == js.outcome.exit_code == code
    assert said(python) == said(js)
    assert "tool_commit" in str(said(js))


@pytest.mark.parametrize(
    ("fault", "witness"),
    [
        ("none", None),
        ("rewrite", "approved-arguments-run"),
        ("turn", "second-of-two-calls-approved"),
        ("later", "later-turn-after-approved-call"),
        ("sub-agent", "sub-agent-cancelled-before-commit"),
    ],
)
def test_the_same_framework_gives_the_same_verdicts(ledger, tmp_path, fault, witness):
    cases = [it for it in turns.cases() if witness in (None, it["id"])]
    both = commands(tmp_path, FRAMEWORK_PY, FRAMEWORK_JS, fault)
    python, js = (judged(ledger, it, cases, Path("langgraph")) for it in both)
    assert python.outcome.exit_code == (1 if witness else 3)
    assert python.report["evidence"] == js.report["evidence"]
    assert not python.report["counts"]["HARNESS_ERROR"]


@pytest.mark.parametrize(
    ("python", "js", "verdict"),
    [
        ("def revoke(self, _): raise KeyError", "revoke() { throw Error() }", "HARNESS_ERROR"),
        ("def revoke(self, _): return 'DENY'", "revoke = () => 'DENY'", "HARNESS_ERROR"),
        ("def revoke(self, _): self.runtime_died()", "revoke = this.runtimeDied", "VIOLATION"),
        ("def revoke(self, _): print('noise')", "revoke() { console.log('noise') }", "VIOLATION"),
        ("del revoke", "revoke = undefined", "UNASSESSABLE"),
        (
            "async def revoke(self, _): await asyncio.Event().wait()",
            "revoke = () => new Promise(() => {})",
            "UNASSESSABLE",
        ),
    ],
)
def test_what_goes_wrong_is_told_alike(ledger, tmp_path, python, js, verdict):
    cases, profile = [case("start a x; revoke a; commit a x")], EXAMPLES / "profile.json"
    both = runners(tmp_path, python, js, timeout_ms=4000 if "wait" in python else 60_000)
    first, second = (judged(ledger, it, cases, profile).results[0] for it in both)
    assert first.verdict == second.verdict == verdict
    assert findings(first) == findings(second)


def test_javascript_has_no_sync_tool(ace, tmp_path):
    assert ace("revocation", "kit", "--language", "js").code == 0
    shutil.copy(EXAMPLES / "runner.mjs", tmp_path)
    adapter = "--adapter-command", "node", "--adapter-arg", "runner.mjs"
    verb = "revocation", "run-adapter", *adapter, "--profile", str(EXAMPLES / "profile.json")
    assert "no sync tool" in ace(*verb, "--tool", "sync").err


def test_an_adapter_of_the_first_contract_is_asked_for_no_more(ace, tmp_path):
    earlier = KIT.read_text().replace('hello.get("contract") == _CONTRACT', "False")
    (tmp_path / KIT.name).write_text(earlier)
    shutil.copy(EXAMPLES / "adapter.py", tmp_path)
    adapter = "--adapter-command", sys.executable, "--adapter-arg", "adapter.py"
    done = ace("revocation", "run-adapter", *adapter, "--profile", "mcp", "--out", "out")
    assert "no arguments are checked" in done.err
    report = json.loads((tmp_path / "out" / "report.json").read_bytes())
    assert (report["counts"]["corpus_total"], report["evidence"][0]["verdict"]) == (74, "PASS")


@pytest.mark.parametrize(
    "attempt",
    ["net.connect(server.address().port, '127.0.0.1')", "await fetch(`http://127.0.0.1:${port}`)"],
)
def test_a_shipped_javascript_adapter_can_open_no_socket(attempt):
    offline = KIT.parent.with_name("runtimes") / "offline.mjs"
    script = f"""
        import net from "node:net";
        const server = net.createServer(() => process.exit(0));
        await new Promise((ready) => server.listen(0, "127.0.0.1", ready));
        const {{ port }} = server.address();
        await import("{offline.as_uri()}");
        {attempt};
    """
    command = ["node", "--input-type=module", "-e", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "runs with no network" in done.stderr) == (1, True)
