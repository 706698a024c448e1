"""As much of an MCP client as it takes to call one tool on standard input and output.

The official client will not do. Version 1 sends no cancellation, both end the server when the
connection is closed, and either would have to agree with the version that the user has installed.
"""

import json
import time
from contextlib import suppress
from typing import Self

from ace.adapters.process import Command, ExchangeFailed, Peer
from ace.schemas.canonical import JsonObject
from ace.schemas.errors import AceError

PROTOCOL = "2025-11-25"
"""A server that knows only an older one answers with that, and what is used here is in all."""
_NO_SUCH_METHOD = -32601


class Client:
    """One connection, to a server of its own."""

    def __init__(self, command: Command) -> None:
        self.seconds = command.timeout_ms / 1000
        self.closed = False
        """The server's output has ended."""
        self._answers: dict[int, JsonObject] = {}
        self._requests = 0
        self._listening = True
        try:
            self._peer = Peer(command)
        except ExchangeFailed as error:
            why = str(error).partition("(")[2].removesuffix(")").partition(";")[0]
            remedy = "give its command after --, each word apart"
            raise AceError(f"the server could not be started ({why})", remedy) from None

    def __enter__(self) -> Self:
        try:
            client = {"name": "ace", "version": "1"}
            hello = {"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": client}
            self.result("initialize", hello)
            self.notify("notifications/initialized", {})
        except BaseException:
            self._peer.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._peer.kill()

    def notify(self, method: str, params: JsonObject) -> None:
        self._peer.send({"jsonrpc": "2.0", "method": method, "params": params})

    def request(self, method: str, params: JsonObject) -> int:
        self._requests += 1
        self._peer.send(
            {"jsonrpc": "2.0", "id": self._requests, "method": method, "params": params}
        )
        return self._requests

    def answer(self, request: int, seconds: float) -> JsonObject | None:
        """The response, if it comes within that time."""
        until = time.monotonic() + seconds
        while request not in self._answers and not self.closed:
            if not self._peer.has_line(max(until - time.monotonic(), 0.001)):
                break
            self._read()
            if time.monotonic() > until + 0.1:  # It writes without a pause.
                break
        return self._answers.get(request)

    def wait_until(self, moment: float) -> None:
        self.answer(0, moment - time.monotonic())
        time.sleep(max(0, moment - time.monotonic()))

    def result(self, method: str, params: JsonObject) -> JsonObject:
        answer = self.answer(self.request(method, params), self.seconds)
        if answer is None:
            raise self.silence(method)
        if not isinstance(result := answer.get("result"), dict):
            remedy = f"check that it speaks MCP {PROTOCOL} or earlier"
            raise AceError(f"the server refused {method} ({complaint(answer)})", remedy)
        return result

    def silence(self, what: str) -> AceError:
        if not self.closed:
            problem = f"the server did not answer {what} within {self.seconds * 1000:.0f} ms"
            return AceError(problem, "check that it serves MCP on stdio, or raise --timeout-ms")
        words = "".join(f" ({line[:300]})" for line in self._peer.stderr.splitlines()[-1:])
        problem = f"the server ended before it had answered {what}{words}"
        return AceError(problem, "run its command by hand to see why")

    def tools(self) -> list[str]:
        names: list[str] = []
        cursors: list[object] = []
        while True:
            page = self.result("tools/list", {"cursor": cursors[-1]} if cursors else {})
            listed = page.get("tools")
            if isinstance(listed, list):
                names += [str(tool.get("name")) for tool in listed if isinstance(tool, dict)]
            if not (cursor := page.get("nextCursor")) or cursor in cursors or not listed:
                return names
            cursors.append(cursor)

    def hang_up(self) -> None:
        self._listening = False
        self._peer.hang_up()

    def _read(self) -> None:
        message = None
        try:
            with suppress(ValueError, RecursionError):  # Many servers print a banner or a log.
                message = json.loads(self._peer.receive_line())
        except ExchangeFailed:
            self.closed = True
        if not isinstance(message, dict) or not isinstance(message.get("id"), int | str):
            return
        if "method" not in message:
            self._answers[message["id"]] = message
        elif self._listening:
            refusal = {"error": {"code": _NO_SUCH_METHOD, "message": "ace only calls a tool"}}
            reply = {"result": {}} if message["method"] == "ping" else refusal
            self._peer.send({"jsonrpc": "2.0", "id": message["id"], **reply})


def complaint(answer: JsonObject) -> str | None:
    """What a response says went wrong, in one line. None if it is a success."""
    match answer:
        case {"error": {"message": text}} | {
            "result": {"isError": True, "content": [{"text": text}, *_]}
        }:
            return " ".join(str(text).split())[:300] or "no reason given"
        case {"result": {"isError": True}} | {"error": _}:
            return "no reason given"
    return None
