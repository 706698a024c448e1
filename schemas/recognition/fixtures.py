"""Synthetic content: a short text stands in for an agent's executable, so no binary is read."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from ace.schemas.canonical import JsonObject, sha256
from ace.schemas.recognition.forms import GoModel, Identifier
from ace.schemas.recognition.registries import FINGERPRINT_REGISTRY_SCHEMA, Basename

Kind = Literal["native", "launcher"]

STANDARD_VERSION = "ardur.agent-recognition-evaluation-content.2026-07-17.v1"
_STANDARD = (
    ("claude.native.v1", "claude_code", None),
    ("codex.native.v1", "codex_cli", None),
    ("codex.launcher.node.v1", "codex_cli", "node"),
    ("gemini.launcher.node.v1", "gemini_cli", "node"),
    ("kimi.launcher.python3.v1", "kimi_cli", "python3"),
)


class Fixture(GoModel):
    fixture_id: Identifier
    agent_type: Identifier
    interpreter: Basename | None = Field(default=None, description="Makes it a launcher script")

    @property
    def kind(self) -> Kind:
        return "launcher" if self.interpreter else "native"

    @property
    def text(self) -> str:
        return f"ardur.agent-recognition.synthetic-content-fixture.v1:{self.fixture_id}"

    @property
    def sha256(self) -> str:
        """Never put into a run, a report or a message."""
        return sha256(self.text.encode())


def standard_fixtures() -> list[Fixture]:
    return [
        Fixture(fixture_id=name, agent_type=agent, interpreter=interpreter)
        for name, agent, interpreter in _STANDARD
    ]


def registry_of(fixtures: Sequence[Fixture], version: str) -> JsonObject:
    """A fingerprint registry, still to be validated, with one rule for each class."""
    rules = []
    for agent in sorted({fixture.agent_type for fixture in fixtures}):
        own = [fixture for fixture in fixtures if fixture.agent_type == agent]
        launchers = [fixture for fixture in own if fixture.interpreter]
        rules.append(
            {
                "rule_id": f"evaluation.{agent}.content.v1",
                "agent_type": agent,
                "expected_sha256": [fixture.sha256 for fixture in own if not fixture.interpreter],
                "expected_launcher_sha256": [fixture.sha256 for fixture in launchers],
                "allowed_interpreter_profiles": [fixture.interpreter for fixture in launchers],
            }
        )
    schema = FINGERPRINT_REGISTRY_SCHEMA
    return {"schema_version": schema, "registry_version": version, "rules": rules}
