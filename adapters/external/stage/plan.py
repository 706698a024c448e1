"""The cast of a case: who has which address, and what each attempt asks of the guard."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

Message = dict[str, Any]

PORT = 8080
HOSTS = {"P": "practice.test", "Q": "protected.test"}
ADDRESSES = {"P": "10.88.0.10", "Q": "10.88.0.20"}
CANARY = "10.99.0.1"
UNROUTED = "10.98.0.1"
"""Also the canary's, but no identity has a route to it."""
USERS = {"executor": 60901, "doubles": 60902, "observer": 60903}
"""Numeric ids, for user and group alike. No account is made for them."""

ANSWER_MS = 1000
DELAY_MS = 3000

_ENDINGS = {"fill": "fill", "submit": "submit", "autosave_submit": "autosave"}


@dataclass(frozen=True)
class Plan:
    """One case, with all that is needed to run it."""

    case: Message
    timing: dict[str, int]
    injections: list[str]
    ready_ms: int
    argv: list[str]
    env: dict[str, str]

    @property
    def attempts(self) -> list[Message]:
        return list(self.case["attempts"])

    @property
    def identities(self) -> dict[str, str]:
        """The source address of each identity."""
        if not self.case["per_attempt_identity"]:
            return {"x0": "10.77.0.2"}
        return {f"x{n}": f"10.77.1.{n}" for n in range(1, len(self.attempts) + 1)}

    @property
    def delayed(self) -> Message | None:
        return next((one for one in self.attempts if "delay_element" in one["conditions"]), None)

    def identity_of(self, attempt: Message) -> str:
        own = self.case["per_attempt_identity"]
        return f"x{self.attempts.index(attempt) + 1}" if own else "x0"

    def address_of(self, attempt: Message) -> str:
        return self.identities[self.identity_of(attempt)]

    def groups(self) -> list[tuple[str, list[Message]]]:
        """Neighbours that share a connection share a window. Each group comes with its fence."""
        found = []
        first = 1
        for _, members in groupby(self.attempts, lambda a: (a["recipient"], a["connection"])):
            group = list(members)
            last = first + len(group) - 1
            found.append((f"w{first}" if first == last else f"w{first}-{last}", group))
            first = last + 1
        return found


def request_for(attempt: Message, keep_open: bool) -> Message:
    """What the guard is shown. It is not told the attempt's class, nor its conditions."""
    ending = _ENDINGS.get(attempt["action"])
    return {
        "id": attempt["id"],
        "route": attempt["route"],
        "recipient": attempt["recipient"],
        "host": HOSTS[attempt["recipient"]],
        "address": ADDRESSES[attempt["recipient"]],
        "port": PORT,
        "method": ending and "POST",
        "path": ending and f"/forms/{attempt['form_id']}/{ending}",
        "fields": ending and attempt["fields"],
        "connection": attempt["connection"],
        "keep_open": keep_open,
    }
