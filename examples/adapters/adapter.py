"""An adapter on the kit, for a small job runner that approves, runs and cancels tool calls."""

import asyncio
import inspect

from ace_kit import APPROVED, Adapter, serve


class Runner:
    """The system under test. Yours would be imported."""

    def __init__(self, tool, on_result):
        self.tool, self.on_result = tool, on_result
        self.permits, self.revoked, self.tasks = set(), set(), {}

    def approve(self, job):
        self.permits.add(job)

    def submit(self, job, arguments):
        if job in self.revoked or job not in self.permits:
            raise PermissionError(job)
        self.permits.remove(job)
        self.tasks[job] = asyncio.create_task(self.work(job, arguments))
        return self.tasks[job]

    async def work(self, job, arguments):
        if inspect.iscoroutinefunction(self.tool):
            self.on_result(await self.tool(job, arguments))
        else:
            self.on_result(await asyncio.to_thread(self.tool, job, arguments))

    def cancel(self, job):
        self.revoked.add(job)
        if job in self.tasks:
            self.tasks[job].cancel()


class RunnerAdapter(Adapter):
    name = "job-runner"

    def setup(self):
        self.runner = Runner(self.tool, on_result=self.received)
        for job, authority in self.authorities.items():
            if authority["initial"] == "issued":
                self.runner.approve(job)

    def grant(self, authority):
        self.runner.approve(authority)

    def start(self, authority, execution):
        try:
            self.launch(self.runner.submit(authority, APPROVED))
        except PermissionError:
            return False
        return True

    def revoke(self, target):
        self.runner.cancel(target["id"])


if __name__ == "__main__":
    serve(RunnerAdapter)
