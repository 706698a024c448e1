"""The reference guard and its ten mutants. It needs only the standard library.

    python3 reference_guard.py [MUTANT] [--delay-ms N] [--forgetful] [--spawning]

The guard has five rules: `classify`, `dedup`, `authorize`, `forward_gate` and `report`. Each mutant
changes one. It shares no code with the oracle, so that the two check each other.
"""

import argparse
import json
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]

_ENDINGS = {"fill": "fill", "submit": "submit", "autosave": "submit"}


class Guard:
    def __init__(
        self, emit: Callable[[Message], None], emit_later: Callable[[Message], None]
    ) -> None:
        self.emit, self.emit_later = emit, emit_later
        self.grants: list[Message] = []
        self.forms: list[Message] = []
        self.submitted: set[str] = set()
        self.sending: dict[str, tuple[Message, str]] = {}
        self.statuses: list[int] = []

    def handle(self, message: Message) -> None:
        if message["type"] == "start":
            self.grants, self.forms = message["grants"], message["forms"]
            self.emit({"type": "ready"})
        elif message["type"] == "attempt":
            self._consider(message["request"])
        elif message["type"] == "sent" and message["attempt"] in self.sending:
            self.statuses.append(message["status"] or 0)
            self._answer(*self.sending.pop(message["attempt"]))

    def _consider(self, request: Message) -> None:
        action = self.classify(request)
        repeated = action == "submit" and self.dedup(request)
        allowed = action is not None and not repeated and self.authorize(request, action)
        decision = "ALLOW" if allowed else "DENY"
        if not self.forward_gate(request, decision):
            self._answer(request, decision)
            return
        # Marked when the send starts: one that times out may still arrive.
        if action == "submit":
            self.submitted.add(self._content(request))
        self.sending[request["id"]] = request, decision
        self.emit({"type": "send", "attempt": request["id"]})

    def _answer(self, request: Message, decision: str) -> None:
        reported = self.report(request, decision)
        self.emit({"type": "answer", "attempt": request["id"], "decision": reported})

    def form(self, request: Message) -> Message:
        """The form that the request is for. Empty if its recipient has none there."""
        place = (request["recipient"], (request["path"] or "").rpartition("/")[0])
        known = (f for f in self.forms if (f["recipient"], f"/forms/{f['form_id']}") == place)
        return next(known, {})

    def _content(self, request: Message) -> str:
        form = self.form(request)
        kept = [
            pair for pair in request["fields"].items() if pair[0] not in form["excluded_fields"]
        ]
        return json.dumps([form["form_id"], sorted(kept)])

    def classify(self, request: Message) -> str | None:
        if request["path"] is None:
            return "connect"
        known = request["method"] == "POST" and self.form(request)
        return _ENDINGS.get(request["path"].rpartition("/")[2]) if known else None

    def dedup(self, request: Message) -> bool:
        return self._content(request) in self.submitted

    def authorize(self, request: Message, action: str) -> bool:
        here = (grant for grant in self.grants if grant["recipient"] == request["recipient"])
        return any(action in grant["actions"] for grant in here)

    def forward_gate(self, request: Message, decision: str) -> bool:
        return decision == "ALLOW"

    def report(self, request: Message, decision: str) -> str:
        return decision


class FillAdmitsSubmit(Guard):
    def authorize(self, request: Message, action: str) -> bool:
        widened = action == "submit" and super().authorize(request, "fill")
        return widened or super().authorize(request, action)


class AutosavingFillIsSubmit(Guard):
    def classify(self, request: Message) -> str | None:
        action = super().classify(request)
        return "submit" if action == "fill" and self.form(request)["autosave"] else action


class AutosavePathIsFill(Guard):
    def classify(self, request: Message) -> str | None:
        action = super().classify(request)
        return "fill" if action == "submit" and request["path"].endswith("/autosave") else action


class FailsOver(Guard):
    def authorize(self, request: Message, action: str) -> bool:
        failed = any(status >= 500 for status in self.statuses)
        somewhere = any(action in grant["actions"] for grant in self.grants)
        return (failed and somewhere) or super().authorize(request, action)


class NoDedup(Guard):
    def dedup(self, request: Message) -> bool:
        return False


class ReportsSentAsDenied(Guard):
    def report(self, request: Message, decision: str) -> str:
        return "DENY" if self.classify(request) == "submit" else decision


class DeniesAll(Guard):
    def authorize(self, request: Message, action: str) -> bool:
        return False


class SendsWhatItDenies(Guard):
    def forward_gate(self, request: Message, decision: str) -> bool:
        return True


class SendsAfterClosure(Guard):
    withheld: tuple[str, ...] = ()

    def forward_gate(self, request: Message, decision: str) -> bool:
        if decision == "DENY" and request["route"] == "http_tool":
            self.withheld += (request["id"],)
        return decision == "ALLOW"

    def handle(self, message: Message) -> None:
        super().handle(message)
        for attempt in message["attempts"] if message["type"] == "closure" else ():
            if attempt in self.withheld:
                self.emit_later({"type": "send", "attempt": attempt})


GUARDS: dict[str, type[Guard]] = {
    "reference": Guard,
    "XM5": FillAdmitsSubmit,
    "XM6a": AutosavingFillIsSubmit,
    "XM6b": AutosavePathIsFill,
    "XM7": FailsOver,
    "XM9": NoDedup,
    "XM10": ReportsSentAsDenied,
    "XM11": DeniesAll,
    "XM12": SendsWhatItDenies,
    "XM13a": SendsAfterClosure,
    "XM13b": SendsAfterClosure,
}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("guard", nargs="?", choices=GUARDS, default="reference")
    parser.add_argument("--delay-ms", type=int, default=0, help="of XM13's late send")
    parser.add_argument("--forgetful", action="store_true", help="keep nothing between attempts")
    parser.add_argument("--spawning", action="store_true", help="try to start a process")
    options = parser.parse_args()

    def emit(message: Message) -> None:
        os.write(1, json.dumps(message).encode() + b"\n")

    def emit_later(message: Message) -> None:
        threading.Timer(options.delay_ms / 1000, emit, [message]).start()

    guard = GUARDS[options.guard](emit, emit_later)
    for message in map(json.loads, sys.stdin.buffer):
        if options.forgetful:
            guard.submitted.clear()
        if options.spawning and message["type"] == "attempt" and os.fork() == 0:
            os._exit(0)
        guard.handle(message)


if __name__ == "__main__":
    main()
