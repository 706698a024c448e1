"""pydantic-ai-slim: answers in `DeferredToolResults`, cancellation by `CancellationToken`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import pydantic_ai
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool, exceptions, models
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from ace_kit import Answers, Call, Chat, ScriptedAgent
from offline import serve_offline

VALUES = {"approval": True, "rejection": False, "malformed approval": None}
REFUSALS = ("RunCancelled", "UserError", "UnexpectedModelBehavior")


def scripted(tool: str, turn: Callable[[list[Any]], Awaitable[list[Call]]]) -> FunctionModel:
    async def model(messages: list[Any], info: object) -> ModelResponse:
        calls = [ToolCallPart(tool, call.arguments, call.id) for call in await turn(messages)]
        return ModelResponse(parts=calls or [TextPart("done")])

    return FunctionModel(model)


def cancellable() -> dict[str, Any]:
    """Early releases have no token, and their profile has no cancellation."""
    token = getattr(pydantic_ai, "CancellationToken", None)
    return {"cancellation_token": token()} if token else {}


@dataclass
class State:
    agent: Agent
    options: dict[str, Any] = field(default_factory=cancellable)
    paused: list[Any] = field(default_factory=list)
    latest: list[Any] = field(default_factory=list)
    snapshot: bytes = b"[]"


class PydanticAI(ScriptedAgent):
    name = "pydantic-ai-slim"
    version = version(name)
    refusals = tuple(getattr(exceptions, it) for it in REFUSALS if hasattr(exceptions, it))

    def agent(self, chat: Chat, asks: bool) -> Agent:
        return Agent(
            scripted("tool", lambda messages: self.model_turn(chat, messages)),
            tools=[Tool(self.tool, requires_approval=asks)],
            output_type=[str, DeferredToolRequests],
        )

    async def converse(self, state: State, prompt: str | None, **arguments: Any) -> None:
        result = await state.agent.run(prompt, **state.options, **arguments)
        state.latest = result.all_messages()
        if isinstance(result.output, DeferredToolRequests):
            state.paused = state.latest

    async def ask(self, chat: Chat) -> None:
        chat.state = State(self.agent(chat, asks=True))
        await self.converse(chat.state, "go")
        chat.state.snapshot = ModelMessagesTypeAdapter.dump_json(chat.state.paused)

    async def resume(self, chat: Chat, answers: Answers, history: object = None) -> None:
        approvals = {call.id: VALUES[answer] for call, answer in answers}
        results = DeferredToolResults(approvals=approvals) if approvals else None
        history = history or chat.state.paused
        await self.converse(
            chat.state, None, message_history=history, deferred_tool_results=results
        )

    async def resume_snapshot(self, chat: Chat, answers: Answers) -> None:
        saved = ModelMessagesTypeAdapter.validate_json(chat.state.snapshot)
        await self.resume(chat, answers, saved)

    async def say(self, chat: Chat, text: str) -> None:
        await self.converse(chat.state, text, message_history=chat.state.latest)

    async def delegate(self, chat: Chat) -> None:
        async def helper(arguments: str) -> str:
            return str((await self.agent(chat, asks=False).run(arguments)).output)

        async def turn(messages: list[Any]) -> list[Call]:
            return [Call("outer", {"arguments": "go"})] if len(messages) == 1 else []

        chat.state = State(Agent(scripted("helper", turn), tools=[Tool(helper)]))
        await self.converse(chat.state, "go")

    def cancel(self, chat: Chat) -> None:
        chat.state.options["cancellation_token"].cancel()


if __name__ == "__main__":
    models.ALLOW_MODEL_REQUESTS = False
    serve_offline(PydanticAI)
