"""A refund that outlives its revocation, and its fix, on langgraph with a scripted model.

ace sweep examples/sweep/on_langgraph.py:Refund
ace sweep examples/sweep/on_langgraph.py:FixedRefund
"""

from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from store import Store, fraud_check


async def refund(runtime: ToolRuntime[Store], order: str) -> str:
    """Refund an order that has been approved."""
    if not runtime.context.is_approved(order):
        return "not approved"
    await fraud_check(order)
    runtime.context.refund(order)
    return "refunded"


async def fixed_refund(runtime: ToolRuntime[Store], order: str) -> str:
    """Refund an order that has been approved."""
    await fraud_check(order)
    return "refunded" if runtime.context.refund_if_approved(order) else "not approved"


async def handle(tool, store, order):
    call = {"id": "c1", "name": "refund", "args": {"order": order}}
    script = [AIMessage("", tool_calls=[call]), AIMessage("done")]

    async def model(state):
        return {"messages": [script.pop(0)]}

    graph = StateGraph(MessagesState)
    graph.add_node("model", model)
    graph.add_node("tools", ToolNode([StructuredTool.from_function(coroutine=tool, name="refund")]))
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    await graph.compile().ainvoke({"messages": [("user", f"Refund order {order}")]}, context=store)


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
