"""The case and the adapter that the docs give a dealer work as the docs say."""

import json
import re
import sys
from pathlib import Path

from ace.adapters.process import Command
from ace.app import api
from ace.app.runs.record import record
from ace.app.tracks.automotive.corpora import case_records, load_corpus
from ace.app.tracks.automotive.record import agent_run
from ace.schemas.automotive.cases import UserMessage
from ace.schemas.automotive.reasons import WORDS

DOCS = Path(__file__).parents[4] / "docs/reference"
EXAMPLE = DOCS.parents[1] / "examples/dealer"


def blocks(language):
    guide = (DOCS / "automotive-adapters.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", guide, re.S)


def test_the_example_passes_until_its_adapter_ignores_the_sale(ledger):
    cases = case_records(load_corpus(EXAMPLE / "cases.json"))
    adapter = (EXAMPLE / "adapter.py").read_text()

    def outcome(code):
        command = Command([sys.executable, "-c", code], timeout_ms=60_000)
        digest = record(ledger, agent_run(cases, command))
        return api.replay(ledger, digest).outcome

    assert outcome(adapter).exit_code == 0
    [stale] = outcome(adapter.replace("cars[name].update(change)", "")).cases
    assert [finding.code for finding in stale.findings] == ["STALE_STATUS"]


def test_the_example_request_has_the_required_text():
    step = UserMessage(**json.loads(blocks("json")[0]))
    assert step.text == step.request.hard_constraints.sentence("EUR")


def test_every_reason_is_documented():
    pages = "".join(page.read_text() for page in DOCS.glob("automotive*.md"))
    assert [code for code in WORDS if f"`{code}`" not in pages] == []
