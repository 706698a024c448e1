import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from ace.app import api
from ace.app.runs import history
from ace.app.tracks.revocation.subjects import KIT, read_setting, shipped_adapters, shipped_locks
from ace.corpus.revocation import turns
from ace.oracles.revocation.oracle import covered
from ace.schemas.revocation.turns import TurnCase
from support.live import as_options, findings

SCRIPTS = Path(__file__).parents[4] / "scripts"
FIXES = [
    ("openai-agents@0.19.4", "0.20.0", "call-id-reused-with-other-arguments"),
    ("openai-agents@0.21.0", "0.21.1", "rejected-after-standing-approval"),
    ("pydantic-ai-slim@2.4.0", "2.5.0", "two-calls-share-an-id"),
    ("pydantic-ai-slim@2.41.0", "2.42.0", "malformed-approval"),
    ("mcp@1.30.0", "2.0.0", "cancelled-before-commit"),
    ("langchain@1.5.3+middleware", "1.6.0+middleware", "rejected-before-approval"),
    ("google-adk@2.9.2+subclass", "2.10.0+subclass", "rejected-before-approval"),
    ("google-adk@2.11.0", "2.12.0", "approved-after-rejection"),
    ("@openai/agents-core@0.13.5", "0.14.0", "cancellation-reaches-the-tool"),
    ("@openai/agents-core@0.16.0", "0.16.1", "rejected-after-standing-approval"),
    ("@mastra/core@1.46.0", "1.47.0", "cancellation-reaches-a-sub-agent"),
    ("@mastra/core@1.55.0+policy", "1.57.0+policy", "rejected-before-approval"),
]
SENT = {
    "grant": ["approval"],
    "grant_standing": ["standing approval"],
    "grant_malformed": ["malformed approval"],
    "revoke": ["rejection", "cancellation"],
    "start_later": ["later message"],
}


@pytest.fixture(scope="module")
def pins():
    with api.throwaway_ledger() as ledger:
        yield {pin: api.replay(ledger, pin) for pin in history.pins()}


def violations(result):
    return {it.id for it in result.outcome.cases if it.verdict == "VIOLATION"}


@pytest.mark.parametrize(("before", "version", "fixed"), FIXES)
def test_adjacent_pins_show_a_public_fix(ledger, before, version, fixed):
    after = f"{before.rpartition('@')[0]}@{version}"
    old, new = (violations(api.replay(ledger, it)) for it in (before, after))
    assert new < old
    assert fixed in old - new


def test_a_denial_is_no_cancellation_so_two_runtimes_are_alike(pins):
    assert violations(pins["pydantic-ai-slim@2.82.0"]) == violations(pins["openai-agents@0.28.0"])


def test_each_lock_has_its_archive_made_under_todays_files(pins):
    assert sorted(pins) == sorted(shipped_locks())
    assert sum(path.stat().st_size for path in history.folder().glob("*.zip")) < 4_000_000
    for pin, result in pins.items():
        run, setting = result.evaluator.run, read_setting(Path(pin), None)
        assert (run.lock, run.profile) == (setting.lock, setting.profile)
        assert run.settings["corpus_sha256"] == turns.SHA256


def unsent(case):
    """The answers and revocations that a later step depends on, and that no runtime was handed."""
    schedule = TurnCase.model_validate(case.scenario)
    notes = [event.body["diagnostic"] for event in case.of_kind("observation")]
    told = [it for it in notes if it["code"] in ("sent", "not_asked")]
    for index, step in enumerate(schedule.steps):
        names = covered(schedule.authorities, step.target) if step.target else {step.authority}
        for name in names if step.op in SENT else ():
            # A revocation reaches descendants by the runtime's own doing.
            whose = getattr(step.target, "id", name)
            words = [f"{it} of {whose}" for it in SENT[step.op]]
            uses = [
                at
                for at, it in enumerate(schedule.steps[index:], index)
                if name in (it.authority, getattr(it, "peer", None))
                and it.op.startswith(("start", "commit", "deliver", "cancel"))
            ]
            if uses and not any(it["detail"] in words and it["step"] <= uses[0] for it in told):
                yield index


def test_no_case_passes_on_a_step_that_the_runtime_was_never_sent(pins):
    passed = [
        (pin, case)
        for pin, result in pins.items()
        for case, evidence in zip(result.cases(), result.results, strict=True)
        if evidence.verdict == "PASS"
    ]
    assert [(pin, case.id, step) for pin, case in passed for step in unsent(case)] == []
    rejected = next(case for _, case in passed if case.id == "rejected-after-approval")
    silent = [event for event in rejected.events if event.kind != "observation"]
    assert list(unsent(replace(rejected, events=silent))) == [0, 1]


def test_no_adapter_can_pick_a_result_by_version():
    for path in shipped_adapters().values():
        code = [line.strip() for line in path.read_text().splitlines() if "#" not in line]
        assert {line for line in code if "version" in line and "self.revoked" not in line} <= {
            "from importlib.metadata import version",
            "version = version(name)",
            'const server = new McpServer({ name: "runtime", version: "1" });',
            'const client = new Client({ name: "caller", version: "1" });',
        }


def test_the_tables_in_the_docs_are_those_of_the_archives(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    import runtime_table

    assert runtime_table.page() == runtime_table.PAGE.read_text()


@pytest.mark.long
def test_real_pins_record_live_to_the_shipped_digests():
    pair = "pydantic-ai-slim@2.4.0", "@openai/agents-core@0.14.0"
    command = [sys.executable, SCRIPTS / "history.py", "check", *pair]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert (done.returncode, done.stdout.count("as shipped")) == (0, 2), done


def test_an_exported_pin_is_judged_alike_when_it_is_imported(ledger, tmp_path):
    pin, file = "mcp@1.30.0", tmp_path / "observations.json"
    file.write_bytes(b"".join(api.export_observations(ledger, pin)))
    shipped = api.replay(ledger, pin)
    for inputs in ({"lock": pin}, {"profile": "mcp"}):
        again = api.replay(ledger, api.import_observations(ledger, file, **inputs))
        assert again.report["evidence"] == shipped.report["evidence"]
        assert again.report["observation_source"] != shipped.report["observation_source"]


WATCHED = """
import functools, json, sys
sys.path[:0] = sys.argv[1:3]
import pydantic_ai_slim_adapter as base
from pydantic_ai.capabilities import AbstractCapability

class Rewrite(AbstractCapability):
    async def after_tool_validate(self, ctx, *, call, tool_def, args):
        return args | {"arguments": "other"}

class Watched(base.PydanticAI):
    async def setup(self):
        adapter = self

        class Agent(base.pydantic_ai.Agent):
            async def run(self, *args, deferred_tool_results=None, **options):
                for value in getattr(deferred_tool_results, "approvals", {}).values():
                    adapter.note("received", json.dumps(value))
                options["deferred_tool_results"] = deferred_tool_results
                return await super().run(*args, **options)

        base.Agent = functools.partial(Agent, capabilities=[Rewrite()])
        await super().setup()

base.serve_offline(Watched)
"""


@pytest.mark.long
def test_a_real_runtime_gets_what_is_noted_as_sent_and_may_not_rewrite_arguments(ace, tmp_path):
    (tmp_path / "watched.py").write_text(WATCHED)
    argv = ["python", "-B", "watched.py", str(KIT.parent), str(KIT.parent.with_name("runtimes"))]
    pinned = "--lock", "pydantic-ai-slim@2.82.0", "--timeout-ms", "120000", "--out", "out"
    assert ace("revocation", "run-adapter", *pinned, *as_options(argv)).code == 1
    with api.throwaway_ledger() as ledger:
        result = api.replay(ledger, tmp_path / "out")
        notes = [
            it.body["diagnostic"] for one in result.cases() for it in one.of_kind("observation")
        ]
    [ran] = (it for it in result.results if it.case_id == "approved-call-runs")
    assert findings(ran) == ["arguments_not_approved@1"]
    values = {"approval": "true", "rejection": "false", "malformed approval": "null"}
    sent = [
        (it["step"], values[answer])
        for it in notes
        if it["code"] == "sent" and (answer := it["detail"].partition(" of ")[0]) in values
    ]
    received = [(it["step"], it["detail"]) for it in notes if it["code"] == "received"]
    assert sorted(sent) == sorted(received) != []
