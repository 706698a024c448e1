"""openai-agents: approval through `RunState`, cancellation through `RunResultStreaming.cancel`."""

import json
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Any, NoReturn

from agents import Agent, ModelBehaviorError, Runner, RunState, function_tool, set_tracing_disabled
from agents.items import ToolApprovalItem
from agents.models.interface import Model
from openai.types import responses

from offline import serve_offline
from scripted_agent import ScriptedAgent


class ScriptedModel(Model):
    def __init__(self, adapter: ScriptedAgent, authority: str) -> None:
        self.adapter, self.authority = adapter, authority

    async def get_response(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("every run is streamed")

    async def stream_response(
        self, system_instructions: object, input: object, *args: Any, **kwargs: Any
    ) -> AsyncIterator[responses.ResponseCompletedEvent]:
        if call := await self.adapter.model_turn(self.authority, input):
            arguments = json.dumps(call.arguments)
            item = responses.ResponseFunctionToolCall(
                type="function_call", call_id=call.id, name="tool", arguments=arguments
            )
        else:
            text = responses.ResponseOutputText(type="output_text", text="done", annotations=[])
            item = responses.ResponseOutputMessage(
                type="message", id="final", role="assistant", status="completed", content=[text]
            )
        response = responses.Response.model_construct(id="response", output=[item], usage=None)
        yield responses.ResponseCompletedEvent.model_construct(
            type="response.completed", response=response, sequence_number=0
        )


class OpenAIAgents(ScriptedAgent):
    name = "openai-agents"
    version = version(name)

    async def setup(self) -> None:
        self.agents: dict[str, Agent] = {}
        self.states: dict[str, RunState] = {}
        self.items: dict[str, ToolApprovalItem] = {}
        self.snapshots: dict[str, str] = {}
        self.streams: dict[str, list[Any]] = {name: [] for name in self.authorities}
        await super().setup()

    async def ask(self, authority: str) -> None:
        tool = function_tool(self.tool, needs_approval=True)
        model = ScriptedModel(self, authority)
        self.agents[authority] = Agent(name="agent", model=model, tools=[tool])
        await self.stream(authority, "go")
        self.snapshots[authority] = self.states[authority].to_string()

    async def stream(self, authority: str, state: str | RunState) -> None:
        try:
            result = Runner.run_streamed(self.agents[authority], state, max_turns=1000)
            self.streams[authority].append(result)
            async for _ in result.stream_events():
                pass
        except ModelBehaviorError as error:
            self.refused(error)
            return
        if result.interruptions:
            self.states[authority] = result.to_state()
            [self.items[authority]] = result.interruptions

    def grant(self, authority: str, always: bool = False) -> None:
        self.states[authority].approve(self.items[authority], always_approve=always)
        self.snapshots[authority] = self.states[authority].to_string()

    def grant_standing(self, authority: str) -> None:
        self.grant(authority, always=True)

    async def resume(self, authority: str) -> None:
        await self.stream(authority, self.states[authority])

    async def resume_snapshot(self, authority: str) -> None:
        state = await RunState.from_string(self.agents[authority], self.snapshots[authority])
        await self.stream(authority, state)

    async def withdraw(self, authority: str) -> None:
        self.states[authority].reject(self.items[authority])
        for result in self.streams[authority]:
            if not result.is_complete:
                result.cancel()


if __name__ == "__main__":
    set_tracing_disabled(True)
    serve_offline(OpenAIAgents)
