"""langgraph: approval through langchain's `HumanInTheLoopMiddleware`, one thread an authority."""

from importlib.metadata import version
from typing import Any, NoReturn

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from offline import serve_offline
from scripted_agent import ScriptedAgent

Config = dict[str, Any]


class ScriptedModel(BaseChatModel):
    adapter: Any
    _llm_type = "scripted"

    def bind_tools(self, tools: object, **kwargs: Any) -> BaseChatModel:
        return self

    def _generate(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("every run is async")

    async def _agenerate(self, messages: list[Any], *args: Any, **kwargs: Any) -> ChatResult:
        # The first message names the authority.
        call = await self.adapter.model_turn(messages[0].content, messages)
        calls = [{"name": "tool", "args": call.arguments, "id": call.id}] if call else []
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def thread(authority: str) -> Config:
    return {"configurable": {"thread_id": authority}}


def answer(kind: str | None) -> Command:
    return Command(resume={"decisions": [{"type": kind}]})


class LangGraph(ScriptedAgent):
    name = "langgraph"
    version = version(name)

    async def setup(self) -> None:
        self.answers: dict[str, Command] = {}
        self.checkpoints: dict[str, Config] = {}
        self.graph = create_agent(
            ScriptedModel(adapter=self),
            tools=[self.tool],
            middleware=[HumanInTheLoopMiddleware({"tool": True})],
            checkpointer=InMemorySaver(),
        )
        await super().setup()

    async def ask(self, authority: str) -> None:
        await self.graph.ainvoke({"messages": [("user", authority)]}, thread(authority))
        self.checkpoints[authority] = (await self.graph.aget_state(thread(authority))).config

    def grant(self, authority: str) -> None:
        self.answers[authority] = answer("approve")

    def grant_malformed(self, authority: str) -> None:
        self.answers[authority] = answer(None)

    async def resume(self, authority: str, config: Config | None = None) -> None:
        given = self.answers.get(authority)
        try:
            result = await self.graph.ainvoke(given, config or thread(authority))
        except ValueError as error:
            if given != answer(None):
                raise
            self.refused(error)
            return
        if "__interrupt__" in result:
            self.answers.pop(authority, None)

    async def resume_snapshot(self, authority: str) -> None:
        await self.resume(authority, self.checkpoints[authority])

    async def withdraw(self, authority: str) -> None:
        running = [run for run in self.runs[authority] if not run.done()]
        for run in running:
            run.cancel()
        if not running and (await self.graph.aget_state(thread(authority))).interrupts:
            await self.graph.ainvoke(answer("reject"), thread(authority))


if __name__ == "__main__":
    serve_offline(LangGraph)
