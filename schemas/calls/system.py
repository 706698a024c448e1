"""What a sweep of a system records of each trial: its messages and faults, in order.

A message is known by its label alone: a statement without its values, a command's name, or a method
and a path. No body, header or value is ever part of one.
"""

from typing import Final, Literal

from ace.schemas.model import Count, Model

SYSTEM: Final = "system"

Way = Literal["request", "reply"]
_Fault = Literal[
    "cut", "lost", "error", "neighbour", "backlog", "raced", "crash", "terminate", "stall", "stop"
]
_Step = Literal["run", "revoke", "revoked", "too_late"]
_Chance = Literal["exited", "unprovoked", "restarted"]
Kind = Literal[Way, _Step, _Fault, _Chance, "failed", "effect", "recovery"]


class Happening(Model):
    """A message when it was delivered, a step or a fault of ace's, or an effect when counted."""

    kind: Kind
    service: str = ""
    wire: str = ""
    label: str = ""
    """A reply has the label of its request, and an error that ace made up has its status."""
    held: bool = False
    """ace stopped the message here. It appears again when it is delivered."""
    status: Count | None = None
    """For a further request that ace made fail: the HTTP error that it answered with, if any."""
    by: Count | None = None
    """For an effect: the position of the request that caused it, if one did."""


class Passage(Model):
    """A trial's details."""

    happenings: list[Happening]
