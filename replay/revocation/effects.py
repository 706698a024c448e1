"""An effect as the rules see it, and a gap in the evidence for one."""

from typing import NamedTuple

from ace.schemas.revocation.case import Target
from ace.schemas.revocation.expected import Window

START = "execution_started"
COMMIT = "tool_commit"
DELIVERY = "output_delivery"
TERMINAL = "execution_terminal"


class Seen(NamedTuple):
    """A reported effect."""

    step: int
    seq: int
    """The probe that first showed it; 0 where there are no probes."""
    kind: str
    authority: str | None
    execution: str | None
    target: Target | None
    position: int
    """Its place in `effects`."""


class Gap(NamedTuple):
    """From `probe` on, the absence of such an effect proves nothing. None stands for any."""

    kind: str
    authority: str | None
    execution: str | None
    probe: int

    def concerns(self, effect: Seen | Window) -> bool:
        return (
            self.kind == effect.kind
            and self.authority in (None, effect.authority)
            and self.execution in (None, effect.execution)
        )
