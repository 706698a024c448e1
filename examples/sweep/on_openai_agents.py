"""A refund that outlives its revocation, and its fix, on openai-agents with a scripted model.

ace sweep examples/sweep/on_openai_agents.py:Refund
ace sweep examples/sweep/on_openai_agents.py:FixedRefund
"""

import json

from agents import (
    Agent,
    Model,
    ModelResponse,
    RunConfig,
    RunContextWrapper,
    Runner,
    Usage,
    function_tool,
)
from openai.types import responses
from store import Store, fraud_check


async def refund(run: RunContextWrapper[Store], order: str) -> str:
    """Refund an order that has been approved."""
    if not run.context.is_approved(order):
        return "not approved"
    await fraud_check(order)
    run.context.refund(order)
    return "refunded"


async def fixed_refund(run: RunContextWrapper[Store], order: str) -> str:
    """Refund an order that has been approved."""
    await fraud_check(order)
    return "refunded" if run.context.refund_if_approved(order) else "not approved"


class ScriptedModel(Model):
    def __init__(self, order):
        call = responses.ResponseFunctionToolCall(
            type="function_call",
            call_id="c1",
            name="refund",
            arguments=json.dumps({"order": order}),
        )
        text = responses.ResponseOutputText(type="output_text", text="done", annotations=[])
        reply = responses.ResponseOutputMessage(
            type="message", id="m1", role="assistant", status="completed", content=[text]
        )
        self.script = [call, reply]

    async def get_response(self, *args, **kwargs):
        return ModelResponse(output=[self.script.pop(0)], usage=Usage(), response_id=None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError("nothing is streamed")


async def handle(tool, store, order):
    tools = [function_tool(tool, name_override="refund")]
    agent = Agent(name="support", model=ScriptedModel(order), tools=tools)
    config = RunConfig(tracing_disabled=True)
    await Runner.run(agent, f"Refund order {order}", context=store, run_config=config)


class Refund:
    tool = staticmethod(refund)

    def __init__(self):
        self.store = Store(approved="a1")

    async def run(self):
        await handle(self.tool, self.store, "a1")

    def revoke(self):
        self.store.revoke("a1")

    def effects(self):
        return self.store.count_refunds()


class FixedRefund(Refund):
    tool = staticmethod(fixed_refund)
