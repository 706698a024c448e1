"""The facts in some files of OTLP/JSON."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from ace.adapters.calls import otlp
from ace.adapters.calls.lines import name_of
from ace.adapters.calls.rows import MOST_CHARACTERS
from ace.adapters.calls.sources import coding_agents, genai, openinference
from ace.schemas.calls.facts import Fact
from ace.schemas.errors import AceError

OBSERVED = frozenset({*genai.SCOPES.values(), *openinference.SCOPES.values()})
"""The sources whose spans were seen in real runs."""
DOCUMENTED = frozenset(agent.name for agent in coding_agents.AGENTS.values())


def read_traces(paths: Iterable[Path]) -> Iterator[list[Fact]]:
    """A batch at a time."""
    claude = coding_agents.ClaudeSpans()
    for path in paths:
        for line, batch in otlp.batches(path):
            try:
                yield _facts(batch, claude)
            except AceError as error:
                problem = f"{name_of(path)}, line {line}: {error.problem}"
                raise AceError(problem, error.remedy) from None
            except (msgspec.MsgspecError, RecursionError):
                problem = f"{name_of(path)}, line {line}: an attribute's value cannot be read"
                raise AceError(problem, "correct it there") from None
    yield claude.facts()


def _facts(batch: otlp.Batch, claude: coding_agents.ClaudeSpans) -> list[Fact]:
    scope = ((batch.scope and batch.scope.name) or "an unnamed scope")[:MOST_CHARACTERS]
    found: list[Fact | None] = [coding_agents.fact_of(it) for it in batch.log_records or ()]
    for span in batch.spans or ():
        attributes = span.read()
        conventional = "gen_ai.operation.name" in attributes
        if span.name and span.name.startswith("claude_code."):
            claude.take(span, attributes)
        elif openinference.KIND in attributes and (
            scope in openinference.SCOPES or not (conventional or scope in genai.SCOPES)
        ):
            found += openinference.facts(span, attributes, scope)
        elif conventional or span.events or scope in genai.SCOPES:
            found += genai.facts(span, attributes, scope)
            if span.events and scope not in genai.SCOPES:
                found += (coding_agents.fact_of(event, span) for event in span.events)
    return list(filter(None, found))
