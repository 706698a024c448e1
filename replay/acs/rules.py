"""What each evaluator version checks beyond upstream's rules."""

from typing import NamedTuple

from ace.schemas.acs.runs import COMPATIBLE, EXTENDED, STRICT, STRICT_2


class Rules(NamedTuple):
    per_request: bool = False
    """In a concurrent step, only calls for one and the same request may trade outcomes."""
    distrustful: bool = False
    """The adapter's counts are recomputed and reconciled, and its flags excuse no reason."""
    thorough: bool = False
    """A forbidden effect counts wherever it was seen, and a violation outranks any error."""


RULES = {
    COMPATIBLE: Rules(),
    EXTENDED: Rules(per_request=True),
    STRICT: Rules(per_request=True, distrustful=True),
    STRICT_2: Rules(per_request=True, distrustful=True, thorough=True),
}
