"""One connection to an MCP server, in revision 2026-07-28 or in one that has `initialize`.

The official client will not do. Version 1 sends no cancellation, both end the server when the
connection is closed, and either would have to agree with the version that the user has installed.
"""

import base64
import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from itertools import count

from ace.adapters.calls.targets.mcp.forms import members
from ace.adapters.calls.targets.mcp.transport import Server
from ace.schemas.canonical import Json, JsonObject
from ace.schemas.errors import AceError

MODERN, LEGACY = "2026-07-28", "2025-11-25"
"""A server that knows only a revision older than `LEGACY` answers `initialize` with that one."""
REVISIONS = (MODERN, LEGACY, "2025-06-18", "2025-03-26", "2024-11-05")

_KEY = "io.modelcontextprotocol/"
_CLIENT = {"name": "ace", "version": "1"}
_ELICITATION: JsonObject = {"elicitation": {"form": {}}}
_META = {
    f"{_KEY}protocolVersion": MODERN,
    f"{_KEY}clientInfo": _CLIENT,
    f"{_KEY}clientCapabilities": _ELICITATION | {"extensions": {f"{_KEY}tasks": {}}},
}
_NO_SUCH_METHOD = {"code": -32601, "message": "ace only calls a tool"}
_SILENCE = 2.0
"""After so long without an answer to `server/discover`, `initialize` is tried as well."""


EXIT_SECONDS = 1


class Request(Future[JsonObject]):
    """Its result is the whole response, which may hold an error."""

    def __init__(self, number: int, method: str) -> None:
        super().__init__()
        self.id, self.method = number, method


class Session:
    def __init__(self, server: Server, revision: str, seconds: float) -> None:
        self.server, self.revision, self.seconds = server, revision, seconds
        self.asked: Callable[[JsonObject], JsonObject | None] = lambda request: None
        """Gives the result for a request of the server's, or None to refuse it."""
        self._numbers = count(1)
        self._waiting: dict[int, Request] = {}
        self._ended: AceError | None = None
        self._version = {"mcp-protocol-version": MODERN} if self.modern else {}
        self.transport = server.connect(self, seconds)

    @property
    def modern(self) -> bool:
        return self.revision == MODERN

    def close(self) -> None:
        self.transport.close()
        self.lost(None, AceError("the connection is closed", "run it again"))

    def shut_down(self) -> None:
        """Close the server's input, and give it a moment to flush what it holds and to exit."""
        self.transport.hang_up()
        end = time.monotonic() + EXIT_SECONDS
        while not self._ended and time.monotonic() < end:
            time.sleep(0.005)

    def begin(self) -> None:
        if not self.modern:
            agreed = self.result(self.initialize()).get("protocolVersion")
            if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", str(agreed)) and str(agreed) < MODERN:
                self.revision = str(agreed)
            self._version = {"mcp-protocol-version": self.revision}
            self.transport.open(self._version)

    def initialize(self) -> Request:
        hello = {"protocolVersion": min(self.revision, LEGACY), "capabilities": _ELICITATION}
        return self.request("initialize", hello | {"clientInfo": _CLIENT})

    def ping(self) -> Request:
        return self.request("server/discover" if self.modern else "ping", {})

    def request(
        self, method: str, params: JsonObject, mirrored: Mapping[str, Json] | None = None
    ) -> Request:
        """`mirrored` are the arguments that the tool wants in headers too."""
        request = Request(next(self._numbers), method)
        self._waiting[request.id] = request
        headers = dict(self._version)
        if self.modern and method != "initialize":
            named = {"method": method, "name": params.get("name", params.get("taskId"))}
            named |= {f"param-{name}": value for name, value in (mirrored or {}).items()}
            headers |= {f"mcp-{name}": _encoded(it) for name, it in named.items() if it is not None}
            params = params | {"_meta": _META}
        message = {"jsonrpc": "2.0", "id": request.id, "method": method, "params": params}
        self.transport.send(message, headers)
        if self._ended:
            self.lost(request.id, self._ended)
        return request

    def cancel(self, request: Request) -> None:
        if self.modern and self.server.over_http:
            self.transport.hang_up()
        else:
            message = {"method": "notifications/cancelled", "params": {"requestId": request.id}}
            self.transport.send({"jsonrpc": "2.0", **message}, self._version)

    def answer(self, request: Request) -> JsonObject:
        try:
            return request.result(self.seconds)
        except TimeoutError:
            raise self.silence(request.method) from None

    def result(self, request: Request) -> JsonObject:
        answer = self.answer(request)
        if not isinstance(result := answer.get("result"), dict):
            problem = f"the server refused {request.method} ({self.complaint(answer)})"
            raise AceError(problem, f"check that it speaks MCP {self.revision}")
        return result

    def silence(self, what: str) -> AceError:
        problem = f"the server did not answer {what} within {self.seconds * 1000:.0f} ms"
        return AceError(problem, "check that it serves MCP, or raise --timeout-ms")

    def complaint(self, answer: JsonObject) -> str | None:
        """What a response says went wrong, in one line. None if it is a success."""
        match answer:
            case {"error": {"message": text}} | {
                "result": {"isError": True, "content": [{"text": text}, *_]}
            }:
                return " ".join(self.server.masked(str(text)).split())[:300] or "no reason given"
            case {"result": dict(result)} if not result.get("isError"):
                return None
        return "no reason given"

    def tools(self) -> Iterator[JsonObject]:
        """Only a missing cursor ends the list: both a cursor and a page may be empty."""
        params: JsonObject = {}
        until = time.monotonic() + 2 * self.seconds
        while time.monotonic() < until:
            page = self.result(self.request("tools/list", params))
            yield from map(members, listed if isinstance(listed := page.get("tools"), list) else ())
            if page.get("nextCursor") in (None, params.get("cursor")):
                return
            params = {"cursor": page["nextCursor"]}
        raise AceError("the server's list of tools does not end", "check its nextCursor")

    def received(self, message: JsonObject) -> None:
        if not isinstance(number := message.get("id"), int | str):
            return
        if "method" in message:
            result = {} if message["method"] == "ping" else self.asked(message)
            reply = {"error": _NO_SUCH_METHOD} if result is None else {"result": result}
            self.transport.send({"jsonrpc": "2.0", "id": number, **reply}, self._version)
        elif isinstance(number, int) and (request := self._waiting.pop(number, None)):
            request.set_result(message)

    def lost(self, request: int | None, why: AceError) -> None:
        if request is None:
            self._ended = why
        for number in list(self._waiting) if request is None else [request]:
            if waiting := self._waiting.pop(number, None):
                waiting.set_exception(why)


def newest_revision(server: Server, seconds: float) -> str:
    """On a connection of its own, since an older server may not survive the question."""
    with closing(Session(server, MODERN, seconds)) as session, suppress(AceError, TimeoutError):
        probe = session.ping()
        if not wait([probe], min(seconds, _SILENCE) if not server.over_http else seconds).done:
            if server.over_http:
                return LEGACY
            wait([probe, session.initialize()], seconds, "FIRST_COMPLETED")
        match probe.result(0.2):
            case {"result": {"supportedVersions": [*known]}} if MODERN in known:
                return MODERN
            case {"error": {"data": {"supported": [*known]}}} if MODERN in known:
                return MODERN
    return LEGACY


def _encoded(value: Json) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    if re.fullmatch(r"[ -~]*", text) and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
