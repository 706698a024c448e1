"""The events of Claude Code and Codex. Known from their documentation, and never seen in a run.

| Seen                                  | Shows                                                |
|---------------------------------------|------------------------------------------------------|
| `tool_decision`                       | An approval or a rejection, by a setting or a person |
| `tool_result`                         | The tool ran. Its `decision_type` shows nothing      |
| ... that failed, in Codex             | A run, or perhaps only the denial                    |
| A `claude_code.tool.execution` span   | The tool ran. Its parent and siblings show nothing   |

`who` is the decision's `source`. The addresses that these events may hold are not read.
"""

from typing import Any, NamedTuple

from ace.adapters.calls.otlp import Attributes, Event, Span, hexadecimal, instant
from ace.adapters.calls.rows import folded
from ace.adapters.calls.times import parse_time
from ace.schemas.calls.facts import Fact


class Agent(NamedTuple):
    name: str
    call: str
    session: str


CLAUDE = Agent("claude-code", "tool_use_id", "session.id")
AGENTS = {"claude_code": CLAUDE, "codex": Agent("codex", "call_id", "conversation.id")}

_WORDS: dict[str, Any] = {
    "accept": "approved",
    "approved": "approved",
    "reject": "rejected",
    "denied": "rejected",
    "abort": "rejected",
    "timedout": "rejected",
}
"""By how a decision begins, since its variants differ between versions."""
_STANDING = {"approvedforsession", "userpermanent"}


def fact_of(record: Event, within: Span | None = None) -> Fact | None:
    """Of a log record, or of an event `within` a span."""
    attributes = record.read()
    if CLAUDE.call not in attributes and "call_id" not in attributes:
        return None
    body = Attributes(body=record.body).text("body")
    for name in (attributes.text("event.name"), record.event_name, record.name, body):
        prefix, _, what = (name or "").rpartition(".")
        agent = AGENTS.get(prefix or "claude_code")
        if agent and what in ("tool_decision", "tool_result") and attributes.text(agent.call):
            fact = Fact(
                "ran",
                _time(record, attributes),
                "traces",
                call_id=attributes.text(agent.call),
                session=attributes.text(agent.session),
                tool=attributes.text("tool_name"),
                trace_id=hexadecimal((within or record).trace_id),
                source=f"{agent.name} spans" if within else agent.name,
                clock=agent.name,
            )
            sequence = attributes.text("event.sequence") or ""
            fact.seq = int(sequence) if sequence.isdecimal() and len(sequence) < 15 else 0
            return (_decision if what == "tool_decision" else _result)(fact, attributes)
    return None


def _time(record: Event, attributes: Attributes) -> str:
    if record.time_unix_nano not in (None, 0, "0"):
        return instant(record.time_unix_nano)
    if written := attributes.text("event.timestamp"):
        return str(parse_time(written).ns)
    return instant(record.observed_time_unix_nano)


def _decision(fact: Fact, attributes: Attributes) -> Fact:
    word, fact.who = folded(attributes.text("decision") or ""), attributes.text("source")
    known = next((event for start, event in _WORDS.items() if word.startswith(start)), None)
    fact.event, fact.doubt = (known, None) if known else ("approved", "unknown_word")
    fact.standing = known == "approved" and bool({word, folded(fact.who or "")} & _STANDING)
    return fact


def _result(fact: Fact, attributes: Attributes) -> Fact:
    milliseconds = (attributes.text("duration_ms") or "").partition(".")[0]
    lasted = int(milliseconds) * 10**6 if milliseconds.isdecimal() and len(milliseconds) < 13 else 0
    fact.at, fact.until, fact.early = str(max(0, int(fact.at) - lasted)), fact.at, True
    if fact.clock == "codex" and (attributes.text("success") or "").lower() != "true":
        fact.doubt = "no_result"
    return fact


class ClaudeSpans:
    """An execution's span may leave the call's id to its parent, which comes later."""

    def __init__(self) -> None:
        self._calls: dict[str | None, tuple[str | None, ...]] = {}
        self._executions: list[tuple[str | None, Fact]] = []

    def take(self, span: Span, attributes: Attributes) -> None:
        call, session, tool = map(attributes.text, (CLAUDE.call, CLAUDE.session, "tool_name"))
        if span.name == "claude_code.tool":
            self._calls[hexadecimal(span.span_id)] = call, session, tool
        elif span.name == "claude_code.tool.execution":
            fact = span.execution(f"{CLAUDE.name} spans", call, session, tool)
            fact.clock = CLAUDE.name
            self._executions.append((hexadecimal(span.parent_span_id), fact))

    def facts(self) -> list[Fact]:
        for parent, fact in self._executions:
            call, session, tool = self._calls.get(parent, (None, None, None))
            fact.call_id, fact.session = fact.call_id or call, fact.session or session
            fact.tool = fact.tool or tool
        return [fact for _, fact in self._executions]
