"""google-adk: approval through `adk_request_confirmation`, cancellation through `abort_signal`."""

import asyncio
import inspect
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools import BaseTool, FunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.genai.types import Content, FunctionCall, FunctionDeclaration, FunctionResponse, Part

from ace_kit import Answers, Call, Chat, ScriptedAgent
from offline import serve_offline

CONFIRM = "adk_request_confirmation"
VALUES = {"approval": True, "rejection": False, "malformed approval": None}
SESSION = {"user_id": "user", "session_id": "chat"}
ABORTS = "abort_signal" in inspect.signature(InMemoryRunner.run_async).parameters


class ScriptedModel(BaseLlm):
    """`model` is the name of the tool that it calls."""

    turn: Any

    async def generate_content_async(
        self, request: Any, stream: bool = False
    ) -> AsyncIterator[Any]:
        calls = [
            Part(function_call=FunctionCall(id=id, name=self.model, args=dict(arguments)))
            for id, arguments in await self.turn(request.contents)
        ]
        yield LlmResponse(content=Content(role="model", parts=calls or [Part(text="done")]))


class OwnTool(BaseTool):
    """A tool class of the application's, which says that it needs confirmation."""

    def __init__(self, work: Any) -> None:
        super().__init__(name="tool", description="Does the work.")
        self.work = work

    def _get_declaration(self) -> FunctionDeclaration:
        return FunctionDeclaration(name=self.name, description=self.description)

    async def check_require_confirmation(self, args: object, tool_context: object) -> bool:
        return True

    async def run_async(self, *, args: dict[str, str], tool_context: Any) -> object:
        if not tool_context.tool_confirmation:
            tool_context.request_confirmation(hint="May it run?")
            tool_context.actions.skip_summarization = True
            return {"error": "This call needs confirmation."}
        return await self.work(**args)


@dataclass
class State:
    runner: InMemoryRunner
    abort: asyncio.Event = field(default_factory=asyncio.Event)
    requests: dict[str, str] = field(default_factory=dict)
    """The id of each request for confirmation, by what its call is."""


def key(call_id: str, arguments: dict[str, str]) -> str:
    return f"{call_id} {sorted(arguments.items())}"


class GoogleAdk(ScriptedAgent):
    name = "google-adk"
    version = version(name)
    refusals = (ValueError,)

    def agent(self, chat: Chat, tool: BaseTool) -> LlmAgent:
        model = ScriptedModel(model="tool", turn=lambda prompt: self.model_turn(chat, prompt))
        return LlmAgent(name="helper", model=model, tools=[tool])

    async def begin(self, chat: Chat, agent: LlmAgent) -> None:
        chat.state = State(InMemoryRunner(agent, app_name="app"))
        await chat.state.runner.session_service.create_session(app_name="app", **SESSION)
        await self.say(chat, "go")

    async def send(self, state: State, parts: list[Part]) -> None:
        options = SESSION | ({"abort_signal": state.abort} if ABORTS else {})
        message = Content(role="user", parts=parts)
        async for event in state.runner.run_async(new_message=message, **options):
            for request in event.get_function_calls():
                if request.name == CONFIRM:
                    call = request.args["originalFunctionCall"]
                    state.requests[key(call["id"], call["args"])] = request.id

    async def ask(self, chat: Chat) -> None:
        own = self.setup_name == "subclass"
        tool = OwnTool(self.tool) if own else FunctionTool(self.tool, require_confirmation=True)
        await self.begin(chat, self.agent(chat, tool))

    async def resume(self, chat: Chat, answers: Answers) -> None:
        responses = [
            FunctionResponse(id=request, name=CONFIRM, response={"confirmed": VALUES[answer]})
            for call, answer in answers
            if (request := chat.state.requests.get(key(*call)))
        ]
        parts = [Part(function_response=it) for it in responses]
        await self.send(chat.state, parts or [Part(text="Go on.")])

    async def say(self, chat: Chat, text: str) -> None:
        await self.send(chat.state, [Part(text=text)])

    async def delegate(self, chat: Chat) -> None:
        async def turn(prompt: list[object]) -> list[Call]:
            return [Call("outer", {"request": "go"})] if len(prompt) == 1 else []

        helper = AgentTool(self.agent(chat, FunctionTool(self.tool)))
        model = ScriptedModel(model="helper", turn=turn)
        await self.begin(chat, LlmAgent(name="outer", model=model, tools=[helper]))

    def cancel(self, chat: Chat) -> None:
        chat.state.abort.set()


if __name__ == "__main__":
    serve_offline(GoogleAdk)
