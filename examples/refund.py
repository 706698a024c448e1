import asyncio


class Refund:
    approved, refunds = True, 0

    async def run(self):  # your application
        if self.approved:
            await asyncio.sleep(0.01)  # a fraud check
            self.refunds += 1

    def revoke(self):  # your way to withdraw the approval
        self.approved = False

    def effects(self):  # how many side effects have happened
        return self.refunds
