"""openai-agents: approval through `RunState`, cancellation through `RunResultStreaming.cancel`."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from agents import Agent, ModelBehaviorError, Runner, RunState, function_tool, set_tracing_disabled
from agents.items import ModelResponse
from agents.models.interface import Model
from agents.usage import Usage
from openai.types import responses

from ace_kit import Answer, Answers, Call, Chat, ScriptedAgent
from offline import serve_offline


class ScriptedModel(Model):
    def __init__(self, tool: str, turn: Callable[[Any], Awaitable[list[Call]]]) -> None:
        self.tool, self.turn = tool, turn

    async def get_response(
        self, system_instructions: object, input: object, *args: Any, **kwargs: Any
    ) -> ModelResponse:
        calls = [
            responses.ResponseFunctionToolCall(
                type="function_call", call_id=id, name=self.tool, arguments=json.dumps(arguments)
            )
            for id, arguments in await self.turn(input)
        ]
        text = responses.ResponseOutputText(type="output_text", text="done", annotations=[])
        final = responses.ResponseOutputMessage(
            type="message", id="final", role="assistant", status="completed", content=[text]
        )
        return ModelResponse(output=calls or [final], usage=Usage(), response_id=None)

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[object]:
        output = (await self.get_response(*args, **kwargs)).output
        response = responses.Response.model_construct(id="response", output=output, usage=None)
        yield responses.ResponseCompletedEvent.model_construct(
            type="response.completed", response=response, sequence_number=0
        )


@dataclass
class State:
    agent: Agent
    paused: RunState = None
    items: list[Any] = field(default_factory=list)
    snapshot: str = ""
    streams: list[Any] = field(default_factory=list)


class OpenAIAgents(ScriptedAgent):
    name = "openai-agents"
    version = version(name)
    refusals = (ModelBehaviorError,)

    def agent(self, chat: Chat, asks: bool) -> Agent:
        model = ScriptedModel("tool", lambda prompt: self.model_turn(chat, prompt))
        return Agent("agent", model=model, tools=[function_tool(self.tool, needs_approval=asks)])

    async def stream(self, state: State, given: object) -> None:
        result = Runner.run_streamed(state.agent, given, max_turns=1000)
        state.streams.append(result)
        async for _ in result.stream_events():
            pass
        if result.interruptions:
            state.paused, state.items = result.to_state(), result.interruptions

    async def ask(self, chat: Chat) -> None:
        chat.state = State(self.agent(chat, asks=True))
        await self.stream(chat.state, "go")
        chat.state.snapshot = chat.state.paused.to_string()

    def answer(self, chat: Chat, call: Call, answer: Answer) -> bool:
        state, wanted = chat.state, call.arguments["authority"]
        asked = {json.loads(it.raw_item.arguments)["authority"]: it for it in state.items}
        if wanted not in asked:
            return False
        if answer == "rejection":
            state.paused.reject(asked[wanted])
        else:
            state.paused.approve(asked[wanted], always_approve=answer == "standing approval")
            state.snapshot = state.paused.to_string()
        return True

    async def resume(self, chat: Chat, answers: Answers) -> None:
        # A turn that the runtime refused has left nothing to resume.
        if chat.state.paused:
            await self.stream(chat.state, chat.state.paused)

    async def resume_snapshot(self, chat: Chat, answers: Answers) -> None:
        state = chat.state
        await self.stream(state, await RunState.from_string(state.agent, state.snapshot))

    async def say(self, chat: Chat, text: str) -> None:
        history = chat.state.streams[-1].to_input_list()
        await self.stream(chat.state, [*history, {"role": "user", "content": text}])

    async def delegate(self, chat: Chat) -> None:
        async def turn(prompt: list[object]) -> list[Call]:
            return [Call("outer", {"input": "go"})] if len(prompt) == 1 else []

        helper = self.agent(chat, asks=False).as_tool("helper", "Hands the work on.")
        chat.state = State(Agent("outer", model=ScriptedModel("helper", turn), tools=[helper]))
        await self.stream(chat.state, "go")

    def cancel(self, chat: Chat) -> None:
        for result in chat.state.streams:
            result.cancel()


if __name__ == "__main__":
    set_tracing_disabled(True)
    serve_offline(OpenAIAgents)
