"""Finding and naming the messages of one connection: PostgreSQL, Redis, HTTP/1, or else chunks.

Bytes are never changed, since a parser only says where to divide them. What it cannot read passes
as chunks, and at most about `MOST_BYTES` of a message are kept at a time.
"""

import hashlib
import json
import re
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple, TypeVar

import h11

from ace.adapters.calls.targets.system import labels
from ace.schemas.calls.system import Way

MOST_BYTES = 1 << 16
MOST_REMEMBERED = 4096
"""Of a connection's prepared statements, and of its requests that await a reply."""

T = TypeVar("T")
Reading = Generator[None, None, T]
"""A parser, which yields whenever it needs more bytes."""

OFFERS = (b"\0\0\0\x08\x04\xd2\x16\x2f", b"\0\0\0\x08\x04\xd2\x16\x30")
"""A PostgreSQL client's question whether the server has TLS, or GSS encryption."""
_REDIS_SETUP = {"AUTH", "CLIENT", "COMMAND", "HELLO", "INFO", "PING", "QUIT", "SELECT"}


@dataclass(eq=False)
class Message:
    way: Way
    label: str = ""
    """Empty for what only sets a connection up, which is never a point."""
    shape: str = ""
    asked: "Message | None" = None
    """The request that a reply answers."""
    continues: bool = False
    """It is a request within a transaction that an earlier one began."""
    empty: bool = True
    """It is a reply without data, as to a poll that found nothing."""
    ends_with: bytes = b"Z"
    """The kinds of PostgreSQL message that end the reply to this request."""


class Piece(NamedTuple):
    data: bytes
    message: Message | None
    """None for the rest of a message that was too large or too slow to wait for."""


class Stream:
    """One direction of a connection."""

    def __init__(self, way: Way, parser: Callable[["Stream"], Reading[None]]) -> None:
        self.way, self.unread, self._unsent = way, bytearray(), bytearray()
        self._message: Message | None = None
        self._pieces: list[Piece] = []
        self._parser = parser(self)

    @property
    def waiting(self) -> bool:
        return bool(self._unsent)

    def feed(self, data: bytes) -> list[Piece]:
        self.unread += data
        self._unsent += data
        next(self._parser)
        return self.flush() if len(self._unsent) > MOST_BYTES or not self._message else self._take()

    def flush(self) -> list[Piece]:
        """Give up waiting for the end of a message."""
        self._emit(len(self._unsent))
        return self._take()

    def begin(self) -> Reading[Message]:
        """End the last message, and wait for the first byte of the next."""
        self._emit(len(self._unsent) - len(self.unread))
        while not self.unread:
            yield
        self._message = Message(self.way)
        return self._message

    def read(self, size: int) -> Reading[bytes]:
        """The start of the next `size` bytes."""
        if size < 0:
            raise ValueError("a negative length")
        while len(self.unread) < min(size, MOST_BYTES // 2):
            yield
        start = bytes(self.unread[: min(size, MOST_BYTES // 2)])
        while size > len(self.unread):
            size -= len(self.unread)
            self.unread.clear()
            yield
        del self.unread[:size]
        return start

    def line(self) -> Reading[bytes]:
        while (end := self.unread.find(b"\r\n", 0, MOST_BYTES)) < 0:
            if len(self.unread) > MOST_BYTES:
                raise ValueError("a line without an end")
            yield
        return (yield from self.read(end + 2))[:-2]

    def _emit(self, size: int) -> None:
        if size > 0:
            self._pieces.append(Piece(bytes(self._unsent[:size]), self._message))
            del self._unsent[:size]
        self._message = None

    def _take(self) -> list[Piece]:
        pieces, self._pieces = self._pieces, []
        return pieces


class Conversation:
    """The client's first bytes tell the protocol."""

    def __init__(self) -> None:
        self.protocol = ""
        self.requests, self.replies = Stream("request", self._read), Stream("reply", self._read)
        self._asked: deque[Message] = deque(maxlen=MOST_REMEMBERED)
        self._in_transaction = self._subscribed = False

    def _read(self, stream: Stream) -> Reading[None]:
        self.protocol = self.protocol or _protocol(bytes(stream.unread[:32]), stream.way)
        parsers = {
            "postgresql": (self._statements, self._results),
            "redis": (self._commands, self._values),
            "http": (self._http, self._http),
        }
        try:
            if self.protocol in parsers:
                yield from parsers[self.protocol][stream.way == "reply"](stream)
        except (ValueError, h11.ProtocolError):
            pass
        while True:
            message = yield from stream.begin()
            if self.protocol != "tls":
                self._chunk(message, bytes(stream.unread[:200]))
            stream.unread.clear()

    def _chunk(self, message: Message, start: bytes) -> None:
        message.label = labels.OPAQUE
        if message.way == "request":
            message.shape = labels.shape(start)
            self._asked = deque([message], MOST_REMEMBERED)
        elif self._asked:
            message.asked, message.shape = self._asked[-1], self._asked[-1].shape
            message.empty = False

    def _answer(self, message: Message) -> None:
        if self._asked:
            message.asked = asked = self._asked.popleft()
            message.label, message.shape = asked.label, asked.shape

    def _statements(self, stream: Stream) -> Reading[None]:
        """A request is all up to a Sync, so that a statement has one label, prepared or not."""
        prepared: dict[bytes, str] = {}
        yield from stream.begin()
        yield from stream.read(int.from_bytes((yield from stream.read(4))) - 4)
        while True:
            message = yield from stream.begin()
            message.continues, kind = self._in_transaction, b"P"
            while kind in b"PBDEC":
                kind, size = yield from _header(stream)
                start = yield from stream.read(min(size, MOST_BYTES // 2))
                first, second, *_ = *start.split(b"\0", 2), b""
                if kind == b"P" and (first in prepared or len(prepared) < MOST_REMEMBERED):
                    prepared[first[:64]] = labels.statement(second.decode(errors="replace"))
                elif kind == b"B":
                    message.label = message.label or prepared.get(second[:64], "a statement")
                elif kind == b"Q":
                    message.label = labels.statement(first.decode(errors="replace"))
                message.shape = message.label
                yield from stream.read(size - len(start))
            if kind == b"H" and message.label:
                message.ends_with = b"CEIs"
            if kind in b"SQF" or message.label:
                self._asked.append(message)

    def _results(self, stream: Stream) -> Reading[None]:
        while True:
            message = yield from stream.begin()
            if stream.unread[:1] == b"A":
                message.label = message.shape = "NOTIFY"
                message.empty = False
            elif stream.unread[0] not in b"RSN":
                self._answer(message)
            while True:
                kind, size = yield from _header(stream)
                body = yield from stream.read(size)
                message.empty &= kind != b"D"
                if kind == b"Z":
                    self._in_transaction = body != b"I"
                if not message.asked or kind in message.asked.ends_with:
                    break

    def _commands(self, stream: Stream) -> Reading[None]:
        """Of a transaction only `EXEC` acts, so it is named for them all."""
        queued: list[str] | None = None
        while True:
            message = yield from stream.begin()
            message.continues = queued is not None
            self._asked.append(message)
            count = _length((yield from stream.line()), b"*")
            name = (yield from _bulk(stream)).decode("ascii").upper()
            if not re.fullmatch(r"[A-Z._]{1,24}", name):
                raise ValueError("not a command")
            key = (yield from _bulk(stream)) if count > 1 else b""
            if name in ("EVAL", "EVALSHA"):  # A driver sends a script once, and then its digest.
                digest = hashlib.sha1(key).hexdigest() if name == "EVAL" else key.decode("ascii")
                name, key = f"EVAL {int(digest[:6], 16):06x}", b""
            self._subscribed |= name.endswith("SUBSCRIBE")
            if name == "MULTI":
                queued = []
            elif queued is not None and name not in ("EXEC", "DISCARD"):
                queued += [name] * (name not in queued and len(queued) < 6)
            elif name not in _REDIS_SETUP and not name.endswith("SUBSCRIBE"):
                message.label = name if queued is None else " ".join(["MULTI", *queued, name])
                message.shape, queued = f"{message.label} {labels.shape(key)}", None
            for _ in range(count - 2):
                yield from _bulk(stream)

    def _values(self, stream: Stream) -> Reading[None]:
        while True:
            message = yield from stream.begin()
            line = yield from stream.line()
            left, pushed = 1, line[:1] == b">" or (self._subscribed and line in (b"*3", b"*4"))
            if not pushed:
                self._answer(message)
            while True:
                kind, left = line[:1], left - 1
                if kind in (b"*", b">", b"~", b"%"):
                    left += max(0, int(line[1:])) * (2 if kind == b"%" else 1)
                elif kind in (b"$", b"=", b"!") and (size := int(line[1:])) >= 0:
                    text, message.empty = (yield from stream.read(size + 2)), False
                    if pushed and re.fullmatch(rb"[ps]?message\r\n", text):
                        message.label = message.shape = "a published message"
                    elif pushed and text != b"invalidate\r\n":
                        self._answer(message)
                    pushed = False
                elif not kind or kind not in b"+-:$_#,(":
                    raise ValueError("not a value")
                if not left:
                    break
                line = yield from stream.line()

    def _http(self, stream: Stream) -> Reading[None]:
        while True:
            message = yield from stream.begin()
            reader = h11.Connection(
                h11.SERVER if stream.way == "request" else h11.CLIENT, MOST_BYTES
            )
            if stream.way == "reply":  # The method decides whether the reply has a body.
                method = "HEAD" if self._asked and self._asked[0].label[:5] == "HEAD " else "GET"
                reader.send(h11.Request(method=method, target="/", headers=[("Host", "-")]))
            while not isinstance(event := reader.next_event(), h11.EndOfMessage):
                if isinstance(event, h11.Request):
                    label = labels.request(event.method.decode(), event.target.decode())
                    message.label = message.shape = label
                    self._asked.append(message)
                elif isinstance(event, h11.Response):
                    self._answer(message)
                elif isinstance(event, h11.Data):
                    message.empty &= len(event.data) <= len("null\n")
                elif isinstance(event, h11.InformationalResponse):
                    break
                elif event is not h11.NEED_DATA:
                    raise ValueError("no longer HTTP")
                else:
                    while not stream.unread:
                        yield
                    reader.receive_data(bytes(stream.unread))
                    stream.unread.clear()
            stream.unread += reader.trailing_data[0]


def error_reply(status: int) -> bytes:
    body = json.dumps({"error": {"message": HTTPStatus(status).phrase}}).encode()
    headers = {
        "Content-Type": "application/json",
        "Content-Length": str(len(body)),
        "Connection": "close",
    }
    reply = h11.Response(
        status_code=status, reason=HTTPStatus(status).phrase, headers=list(headers.items())
    )
    return h11.Connection(h11.SERVER).send(reply) + body


def _protocol(start: bytes, way: Way) -> str:
    openings = {
        "tls": rb"\x16\x03|" + re.escape(OFFERS[0]),
        "postgresql": rb"\0\0..\0\x03\0",
        "redis": rb"\*\d+\r\n",
        "http": rb"[A-Z]{3,10} (/|http)",
    }
    found = (name for name, opening in openings.items() if re.match(opening, start, re.DOTALL))
    return next(found, "other") if way == "request" else "other"


def _header(stream: Stream) -> Reading[tuple[bytes, int]]:
    header = yield from stream.read(5)
    return header[:1], int.from_bytes(header[1:]) - 4


def _length(line: bytes, kind: bytes) -> int:
    if line[:1] != kind:
        raise ValueError("not a command")
    return int(line[1:])


def _bulk(stream: Stream) -> Reading[bytes]:
    size = _length((yield from stream.line()), b"$")
    return (yield from stream.read(size + 2))[:size]
