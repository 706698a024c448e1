"""A refund that outlives its revocation, and its fix. It needs no framework.

ace sweep examples/sweep/plain.py:Refund
ace sweep examples/sweep/plain.py:FixedRefund
"""

from store import Store, fraud_check


async def refund(store: Store, order: str) -> str:
    """Refund an order that has been approved."""
    if not store.is_approved(order):
        return "not approved"
    await fraud_check(order)
    store.refund(order)
    return "refunded"


async def fixed_refund(store: Store, order: str) -> str:
    """Refund an order that has been approved."""
    await fraud_check(order)
    return "refunded" if store.refund_if_approved(order) else "not approved"


class Refund:
    tool = staticmethod(refund)

    def __init__(self):
        self.store = Store(approved="a1")

    async def run(self):
        await self.tool(self.store, "a1")

    def revoke(self):
        self.store.revoke("a1")

    def effects(self):
        return self.store.count_refunds()


class FixedRefund(Refund):
    tool = staticmethod(fixed_refund)
