"""A refund that outlives its revocation, and its fix, on pydantic-ai with a scripted model.

ace sweep examples/sweep/on_pydantic_ai.py:Refund
ace sweep examples/sweep/on_pydantic_ai.py:FixedRefund
"""

from pydantic_ai import Agent, RunContext, Tool
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from store import Store, fraud_check


async def refund(context: RunContext[Store], order: str) -> str:
    """Refund an order that has been approved."""
    if not context.deps.is_approved(order):
        return "not approved"
    await fraud_check(order)
    context.deps.refund(order)
    return "refunded"


async def fixed_refund(context: RunContext[Store], order: str) -> str:
    """Refund an order that has been approved."""
    await fraud_check(order)
    return "refunded" if context.deps.refund_if_approved(order) else "not approved"


async def handle(tool, store, order):
    script = [ToolCallPart("refund", {"order": order}), TextPart("done")]

    async def model(messages, info):
        return ModelResponse(parts=[script.pop(0)])

    agent = Agent(FunctionModel(model), deps_type=Store, tools=[Tool(tool, name="refund")])
    await agent.run(f"Refund order {order}", deps=store)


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
