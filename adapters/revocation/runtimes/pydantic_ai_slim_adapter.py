"""pydantic-ai-slim: approval through `DeferredToolResults`, revocation by `CancellationToken`."""

from importlib.metadata import version
from typing import Any

from pydantic_ai import (
    Agent,
    CancellationToken,
    DeferredToolRequests,
    DeferredToolResults,
    Tool,
    models,
)
from pydantic_ai.exceptions import RunCancelled, UserError
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from offline import serve_offline
from scripted_agent import ScriptedAgent

Approvals = dict[str, bool | None]


class PydanticAI(ScriptedAgent):
    name = "pydantic-ai-slim"
    version = version(name)

    async def setup(self) -> None:
        self.agents: dict[str, Agent] = {}
        self.histories: dict[str, list[Any]] = {}
        self.approvals: dict[str, Approvals] = {}
        self.snapshots: dict[str, tuple[bytes, Approvals]] = {}
        self.tokens = {name: CancellationToken() for name in self.authorities}
        await super().setup()

    async def ask(self, authority: str) -> None:
        async def model(messages: list[Any], info: object) -> ModelResponse:
            call = await self.model_turn(authority, messages)
            part = ToolCallPart("tool", call.arguments, call.id) if call else TextPart("done")
            return ModelResponse(parts=[part])

        self.agents[authority] = Agent(
            FunctionModel(model),
            tools=[Tool(self.tool, requires_approval=True)],
            output_type=[str, DeferredToolRequests],
        )
        await self.converse(authority, user_prompt="go")
        self.save(authority)

    async def converse(
        self, authority: str, approvals: Approvals | None = None, **arguments: Any
    ) -> None:
        if approvals:
            arguments["deferred_tool_results"] = DeferredToolResults(approvals=approvals)
        try:
            token = self.tokens[authority]
            result = await self.agents[authority].run(cancellation_token=token, **arguments)
        except (RunCancelled, UserError) as error:
            self.refused(error)
            return
        if isinstance(result.output, DeferredToolRequests):
            self.histories[authority], self.approvals[authority] = result.all_messages(), {}

    def save(self, authority: str) -> None:
        history = ModelMessagesTypeAdapter.dump_json(self.histories[authority])
        self.snapshots[authority] = history, self.approvals[authority]

    def grant(self, authority: str, answer: bool | None = True) -> None:
        self.approvals[authority] = {self.calls[authority].id: answer}
        self.save(authority)

    def grant_malformed(self, authority: str) -> None:
        self.grant(authority, None)

    async def resume(self, authority: str) -> None:
        history = self.histories[authority]
        await self.converse(authority, self.approvals[authority], message_history=history)

    async def resume_snapshot(self, authority: str) -> None:
        saved, approvals = self.snapshots[authority]
        history = ModelMessagesTypeAdapter.validate_json(saved)
        await self.converse(authority, approvals, message_history=history)

    async def withdraw(self, authority: str) -> None:
        self.tokens[authority].cancel()


if __name__ == "__main__":
    models.ALLOW_MODEL_REQUESTS = False
    serve_offline(PydanticAI)
