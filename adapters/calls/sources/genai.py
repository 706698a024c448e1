"""The OpenTelemetry GenAI conventions, as pydantic-ai, Vercel's SDK and mcp follow them.

| Seen                                             | Shows                                     |
|--------------------------------------------------|-------------------------------------------|
| An `execute_tool` span                           | The tool ran, whatever the status         |
| ... with a deferral, in pydantic-ai              | It only paused for approval               |
| ... with a failure stage, in pydantic-ai         | Nothing: its arguments were refused       |
| ... that failed by a cancellation or a timeout   | It ran, and a thread may have gone on     |
| A tool's answer at the end of a model's input    | The run went on past that call            |
| An approval event                                | What the framework was told, at a resume  |
"""

import re
from collections.abc import Iterator

import msgspec

from ace.adapters.calls.arguments import digest_of_object
from ace.adapters.calls.otlp import Attributes, Span, instant
from ace.adapters.calls.rows import MOST_CHARACTERS
from ace.schemas.calls.facts import Fact

SCOPES = {"pydantic-ai": "pydantic-ai", "gen_ai": "vercel-ai", "mcp-python-sdk": "mcp"}

_INPUT = "gen_ai.input.messages"
_MODEL_CALLS = frozenset({"chat", "generate_content", "text_completion"})
_DEFERRAL = re.compile(r"\b(?:ApprovalRequired|CallDeferred)\b")
_CUTS = re.compile("cancel|abort|timeout|retry|interrupt|exit", re.IGNORECASE)
_OUTCOMES = {
    "True": "approved",
    "False": "rejected",
    "allow": "approved",
    "deny": "rejected",
    "require_approval": "paused",
}
_DECISIONS = {
    "pydantic_ai.approval.decision": "pydantic_ai.approval.approved",
    "gen_ai.tool.call.decision": "gen_ai.tool.call.decision.outcome",
}


class _Part(msgspec.Struct, gc=False):
    type: str | None = None
    id: str | None = None


class _Message(msgspec.Struct, gc=False):
    role: str | None = None
    parts: list[_Part] = []


_MESSAGES = msgspec.json.Decoder(list[_Message])


def is_cut(span: Span, attributes: Attributes) -> bool:
    """Whether the span may have been ended from outside, and not by its tool."""
    if not span.failed:
        return False
    error = f"{span.exceptions()} {attributes.text('error.type') or ''}"
    return error.isspace() or bool(_CUTS.search(error))


def facts(span: Span, attributes: Attributes, scope: str) -> Iterator[Fact]:
    source = SCOPES.get(scope, scope)
    operation = attributes.text("gen_ai.operation.name")
    # Before its second version, pydantic-ai named no operation on a tool's span.
    if operation == "execute_tool" or (operation is None and "gen_ai.tool.call.id" in attributes):
        if "pydantic_ai.tool.failure_stage" not in attributes:
            yield _execution(span, attributes, source)
    elif operation in _MODEL_CALLS and attributes.mentions(_INPUT, b"tool_call_response"):
        for call_id in _just_answered(attributes.value(_INPUT)):
            yield span.fact("answered", source, call_id[:MOST_CHARACTERS], _session(attributes))
    for event in span.events or ():
        if event.name in _DECISIONS:
            said = event.read()
            outcome = _OUTCOMES.get(said.text(_DECISIONS[event.name]) or "")
            if outcome and (call := said.text("gen_ai.tool.call.id")):
                fact = span.fact(outcome, source, call, _session(attributes))
                fact.tool = said.text("gen_ai.tool.name")
                # On the tool's own span, an approval is stamped just after the start.
                if operation != "execute_tool" and event.time_unix_nano:
                    fact.at = instant(event.time_unix_nano)
                yield fact


def _session(attributes: Attributes) -> str | None:
    for key in ("gen_ai.conversation.id", "session.id", "mcp.session.id"):
        if key in attributes:
            return attributes.text(key)
    return None


def _execution(span: Span, attributes: Attributes, source: str) -> Fact:
    call = attributes.text("gen_ai.tool.call.id") or attributes.text("jsonrpc.request.id")
    fact = span.execution(source, call, _session(attributes), attributes.text("gen_ai.tool.name"))
    fact.arguments = digest_of_object(attributes.value("gen_ai.tool.call.arguments"))
    fact.cut = fact.cut or is_cut(span, attributes)
    if "pydantic_ai.tool.deferral.name" in attributes or (
        span.events and _DEFERRAL.search(span.exceptions())
    ):
        fact.event = "paused"
    return fact


def _just_answered(messages: object) -> Iterator[str]:
    """Older answers are repeated in every later span, and say nothing about this run."""
    try:
        if isinstance(messages, str):
            history = _MESSAGES.decode(messages)
        else:
            history = msgspec.convert(messages, list[_Message])
    except (msgspec.MsgspecError, RecursionError):
        return
    for message in reversed(history):
        if message.role == "assistant":
            return
        yield from (it.id for it in message.parts if it.type == "tool_call_response" and it.id)
