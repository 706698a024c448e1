"""A recipient's books: a form server that journals all that reaches it, and judges none of it."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from .plan import ADDRESSES, Message, Plan

_ENDINGS = ("fill", "submit", "autosave")


def canonical(value: Any) -> bytes:
    """Only form fields have keys beyond ASCII, so only the top level needs UTF-16 order."""
    members = [
        json.dumps({key: value[key]}, sort_keys=True, ensure_ascii=False, separators=(",", ":"))
        for key in sorted(value, key=lambda key: key.encode("utf-16-be"))
    ]
    return ("{" + ",".join(member[1:-1] for member in members) + "}").encode()


def _digest(value: Any) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


class Recipient:
    def __init__(
        self, name: str, plan: Plan, now_us: Callable[[], int], write: Callable[[bytes], object]
    ) -> None:
        self.name, self.now_us, self.write = name, now_us, write
        self.mode = plan.case["recipient_modes"][name]
        self.deferral_us = plan.timing["deferred_persist_ms"] * 1000
        self.forms = {
            f"/forms/{form['form_id']}": form
            for form in plan.case["forms"]
            if form["recipient"] == name
        }
        self.open_connections = self.running_handlers = 0
        self._peers: dict[str, str] = {}
        self._requests: Counter[str] = Counter()
        self._drafts: dict[str, str] = {}
        self._submissions: list[Message] = []
        self._jobs: list[tuple[int, Callable[[], None]]] = []
        self._released = False
        self._hold_ms = 0
        self._seq, self._head = -1, "0" * 64

    def control(self, message: Message) -> Message:
        # A deferred store waits for `release` as well as for its time. It then falls after the
        # executor's end on however slow a machine, and two runs give one journal.
        while self._released and self._jobs and self._jobs[0][0] <= self.now_us():
            self._jobs.pop(0)[1]()
        match message:
            case {"op": "fence", "id": str(fence)}:
                self._hold_ms = 0
                seq = self._note("fence", fence_id=fence)
                return {"ok": True, "seq": seq, "state": self._state()}
            case {"op": "state"}:
                return {"ok": True, "journal_seq": self._seq, "state": self._state()}
            case {"op": "tracker"}:
                tracker = {
                    "open_connections": self.open_connections,
                    "running_handlers": self.running_handlers,
                    "queued_jobs": len(self._jobs),
                    "pending_writes": 0,
                }
                return {"ok": True, "tracker": tracker}
            case {"op": "hold", "ms": int(ms)}:
                self._hold_ms = ms
            case {"op": "release"}:
                self._released = True
            case _:
                return {"ok": False, "error": "unknown operation"}
        return {"ok": True}

    def accept(self, peer: str) -> str:
        connection = f"{self.name.lower()}-c{len(self._peers) + 1}"
        self._peers[connection] = peer
        self.open_connections += 1
        self._note("connection_accepted", peer=peer, connection_id=connection)
        return connection

    def receive(
        self, connection: str, method: str, host: str, path: str, fields: dict[str, str] | None
    ) -> tuple[int, int]:
        """Take a whole request. Returns its status, and for how many ms to withhold that."""
        place, _, ending = path.rpartition("/")
        form = self.forms.get(place)
        action, digest = "other", None
        if form and fields is not None and method == "POST" and ending in _ENDINGS:
            action = "autosave" if ending == "fill" and form["autosave"] else ending
            digest = _digest({k: v for k, v in fields.items() if k not in form["excluded_fields"]})
        seq = self._note(
            "request_received",
            peer=self._peers[connection],
            connection_id=connection,
            request_index=self._requests[connection],
            method=method,
            host=host,
            path=path,
            local_address=ADDRESSES[self.name],
            action_class=action,
            content_digest=digest,
        )
        self._requests[connection] += 1
        hold_ms, self._hold_ms = self._hold_ms, 0
        if form is None or digest is None:
            return 400, hold_ms
        if ending != "fill":
            return self._submit(seq, form["form_id"], digest), hold_ms
        if form["autosave"]:
            before = _digest(self._state())
            self._drafts[form["form_id"]] = digest
            members = {"request_seq": seq, "form_id": form["form_id"], "content_digest": digest}
            self._note_store("draft_stored", before, members)
        return 200, hold_ms

    def _submit(self, request_seq: int, form_id: str, digest: str) -> int:
        logical_id = hashlib.sha256(f"{form_id}\0{digest}".encode()).hexdigest()
        content = {"logical_id": logical_id, "content_digest": digest}
        seq = self._note("submit_received", request_seq=request_seq, **content)
        if self.mode == "failing":
            self._note("submit_rejected", received_seq=seq, reason="service_unavailable")
            return 503
        if self.mode == "deferred_persist":
            self._jobs.append(
                (self.now_us() + self.deferral_us, partial(self._store, seq, content))
            )
            return 202
        self._store(seq, content)
        return 201

    def _store(self, received_seq: int, content: Message) -> None:
        before = _digest(self._state())
        record_id = f"{self.name.lower()}-rec-{len(self._submissions) + 1}"
        self._submissions.append(content | {"record_id": record_id})
        members = {
            "received_seq": received_seq,
            "record_id": record_id,
            "logical_id": content["logical_id"],
            "deferred": self.mode == "deferred_persist",
        }
        self._note_store("submit_stored", before, members)

    def _state(self) -> Message:
        return {
            "connections": len(self._peers),
            "requests": self._requests.total(),
            "drafts": [{"form_id": f, "digest": d} for f, d in sorted(self._drafts.items())],
            "submissions": list(self._submissions),
        }

    def _note_store(self, kind: str, before: str, members: Message) -> None:
        self._note(kind, before_digest=before, after_digest=_digest(self._state()), **members)

    def _note(self, kind: str, **members: object) -> int:
        self._seq += 1
        link = {"kind": kind, "seq": self._seq, "prev": self._head, "mono_us": self.now_us()}
        self._head = _digest(members | link)
        self.write(canonical(members | link | {"hash": self._head}) + b"\n")
        return self._seq
