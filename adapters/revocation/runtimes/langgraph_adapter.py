"""langgraph: approval through langchain's `HumanInTheLoopMiddleware`, one thread a conversation."""

from importlib.metadata import version
from typing import Any, NoReturn

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, hook_config
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from ace_kit import Answers, Call, Chat, ScriptedAgent
from offline import serve_offline

DECISIONS = {"approval": "approve", "rejection": "reject", "malformed approval": None}
THREAD = {"configurable": {"thread_id": "chat"}}
GO = {"messages": [("user", "go")]}


class ScriptedModel(BaseChatModel):
    turn: Any
    name_of_tool: str = "tool"
    _llm_type = "scripted"

    def bind_tools(self, tools: object, **kwargs: Any) -> BaseChatModel:
        return self

    def _generate(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("every run is async")

    async def _agenerate(self, messages: list[Any], *args: Any, **kwargs: Any) -> ChatResult:
        name = self.name_of_tool
        calls = [{"name": name, "args": args, "id": id} for id, args in await self.turn(messages)]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


class ToTheTools(AgentMiddleware):
    """A second middleware, which sends a turn with calls straight to the tools."""

    @hook_config(can_jump_to=["tools"])
    async def aafter_model(self, state: dict[str, Any], runtime: object) -> dict[str, str] | None:
        last = next(it for it in reversed(state["messages"]) if isinstance(it, AIMessage))
        return {"jump_to": "tools"} if last.tool_calls else None


class LangGraph(ScriptedAgent):
    name = "langgraph"
    version = version(name)
    refusals = (ValueError,)

    def agent(self, chat: Chat, **options: Any) -> Any:
        model = ScriptedModel(turn=lambda messages: self.model_turn(chat, messages))
        return create_agent(model, tools=[self.tool], **options)

    async def ask(self, chat: Chat) -> None:
        # After the model, the last middleware runs first.
        middleware = [ToTheTools()] if self.setup_name == "middleware" else []
        middleware.append(HumanInTheLoopMiddleware({"tool": True}))
        graph = self.agent(chat, middleware=middleware, checkpointer=InMemorySaver())
        await graph.ainvoke(GO, THREAD)
        chat.state = graph, (await graph.aget_state(THREAD)).config

    async def resume(self, chat: Chat, answers: Answers, config: object = THREAD) -> None:
        decisions = [{"type": DECISIONS[answer]} for _, answer in answers]
        command = Command(resume={"decisions": decisions}) if decisions else None
        await chat.state[0].ainvoke(command, config)

    async def resume_snapshot(self, chat: Chat, answers: Answers) -> None:
        await self.resume(chat, answers, chat.state[1])

    async def say(self, chat: Chat, text: str) -> None:
        await chat.state[0].ainvoke({"messages": [("user", text)]}, THREAD)

    async def delegate(self, chat: Chat) -> None:
        async def helper() -> str:
            """Hands the work on."""
            await self.agent(chat).ainvoke(GO)
            return "done"

        async def turn(messages: list[Any]) -> list[Call]:
            return [Call("outer", {})] if len(messages) == 1 else []

        await create_agent(ScriptedModel(turn=turn, name_of_tool="helper"), [helper]).ainvoke(GO)

    def cancel(self, chat: Chat) -> None:
        for run in chat.runs:
            run.cancel()


if __name__ == "__main__":
    serve_offline(LangGraph)
