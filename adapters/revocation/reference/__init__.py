"""The reference runtime and its faults, in this process or as an adapter's."""

import sys

from ace.adapters.revocation.reference.faults import AGENT_FAULTS, FAULTS
from ace.adapters.revocation.reference.runtime import Runtime, TerminateOnRevoke
from ace.schemas.canonical import JsonObject

__all__ = ["AGENT_FAULTS", "FAULTS", "VARIANTS", "argv", "observe"]

VARIANTS: dict[str, type[Runtime]] = {
    **FAULTS,
    **AGENT_FAULTS,
    "terminate_on_revoke": TerminateOnRevoke,
}
"""What `--fault` takes: the faults, and one variant that conforms."""


def observe(case: JsonObject, fault: str | None = None, *, arguments: bool = False) -> JsonObject:
    """The plain observation of one case. With `arguments`, each start has its own."""
    runtime = (VARIANTS[fault] if fault else Runtime).of(case["authorities"])
    decisions = [
        {"step": index, "decision": "DENY" if runtime.perform(step) else "ALLOW"}
        for index, step in enumerate(case["steps"])
    ]
    given = runtime.arguments if arguments else {}
    effects = [
        effect._asdict()
        | ({"arguments": given[effect]} if effect.execution and effect in given else {})
        for effect in runtime.effects
    ]
    return {"case_id": case.get("id"), "complete": True, "decisions": decisions, "effects": effects}


def argv(fault: str | None = None, *, probes: bool = False) -> list[str]:
    """The command that starts it as an adapter."""
    options = [*(["--fault", fault] if fault else []), *(["--probes"] if probes else [])]
    # -P: a folder named `ace` in the working directory must not be taken for the package.
    return [sys.executable, "-P", "-m", __name__, *options]
