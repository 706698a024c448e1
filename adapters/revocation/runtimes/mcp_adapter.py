"""mcp: a client and a server over in-memory streams, one connection a session.

A call is revoked by cancelling the client's `call_tool`, and a session by closing its connection.
"""

import asyncio
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import anyio
import mcp
from mcp.shared.memory import create_client_server_memory_streams

from ace_kit import APPROVED, Adapter
from offline import serve_offline

# The two major versions name the same things differently.
Server = getattr(mcp.server, "MCPServer", None) or mcp.server.FastMCP
ProtocolError = getattr(mcp, "MCPError", None) or mcp.McpError
CLOSED = (ProtocolError, anyio.ClosedResourceError, anyio.BrokenResourceError)

Session = tuple[str, str]


class Mcp(Adapter):
    name = "mcp"
    version = version(name)

    async def setup(self) -> None:
        self.clients: dict[Session, mcp.ClientSession] = {}
        self.closing: set[Session] = set()
        self.calls: dict[str, list[asyncio.Future[None]]] = {name: [] for name in self.authorities}
        sessions = dict.fromkeys(map(self.session_of, self.authorities))
        self.connections = [asyncio.create_task(self.connect(session)) for session in sessions]
        await self.until(lambda: len(self.clients) == len(sessions))

    def session_of(self, authority: str) -> Session:
        return self.authorities[authority]["tenant"], self.authorities[authority]["session"]

    async def connect(self, session: Session) -> None:
        async with create_client_server_memory_streams() as (near, far):
            serving = asyncio.create_task(self.run_server(far))
            async with mcp.ClientSession(*near) as client:
                await client.initialize()
                self.clients[session] = client
                self.changed()
                await self.until(lambda: session in self.closing)
            await near[1].aclose()
            # A closed client can leave its callers waiting for an answer that has no way to come.
            for authority, calls in self.calls.items():
                for call in calls if self.session_of(authority) == session else ():
                    call.cancel()
            await serving

    async def run_server(self, streams: tuple[Any, Any]) -> None:
        server = Server("runtime", log_level="CRITICAL")
        server.add_tool(self.tool)
        core = getattr(server, "_lowlevel_server", None) or server._mcp_server
        try:
            await core.run(*streams, core.create_initialization_options())
        except Exception:
            self.runtime_died()

    def start(self, authority: str, execution: str) -> None:
        self.calls[authority].append(self.launch(self.call(authority)))

    async def call(self, authority: str) -> None:
        client = self.clients[self.session_of(authority)]
        arguments = {"authority": authority, "arguments": APPROVED}
        with suppress(*CLOSED):
            self.received(await client.call_tool("tool", arguments))

    def revoke(self, target: dict[str, str]) -> None:
        for authority in self.members(target):
            if self.calls[authority] or target["scope"] == "session":
                self.note("sent", f"cancellation of {authority}")
        if target["scope"] == "session":
            self.closing.add((target["tenant"], target["session"]))
            self.changed()
        else:
            for call in self.calls[target["id"]]:
                call.cancel()


if __name__ == "__main__":
    serve_offline(Mcp)
