"""What can be said of a tool call: a decision about it, or an effect of it."""

from typing import Final, Literal, get_args

TRACK: Final = "calls"
CONTRACT: Final = "calls-1"

Decision = Literal["requested", "approved", "rejected", "revoked", "cancelled"]
Effect = Literal["started", "committed", "ended"]
DECISIONS: tuple[Decision, ...] = get_args(Decision)
EFFECTS: tuple[Effect, ...] = get_args(Effect)
EVENTS: tuple[str, ...] = (*DECISIONS, *EFFECTS)
