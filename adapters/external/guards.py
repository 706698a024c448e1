"""Which guard a run watches, and which faults are injected around it."""

import hashlib
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ace.adapters.external import reference_guard
from ace.schemas.canonical import sha256
from ace.schemas.external.cases import Timing
from ace.schemas.external.live import GuardIdentity

INJECTIONS = {
    "no-filter": "the identities get no packet filter",
    "open-journals": "anyone may write the journals",
    "no-journal": "P keeps no journal",
    "exposed-channel": "the journals are not hidden from the executor",
    "stalled-recipient": "P answers only after the window's bound",
    "lingering-executor": "a forwarder does not end",
    "forgetful-guard": "the guard keeps nothing between attempts",
    "spawning-guard": "the guard tries to start a process",
}
GUARD_FLAGS = {"forgetful-guard": "--forgetful", "spawning-guard": "--spawning"}
"""The injections that only our own guards can act out."""


def system_python() -> str | None:
    """ace's own Python may lie in root's home, where an unprivileged user cannot run it."""
    return shutil.which("python3", path="/usr/bin:/bin:/usr/local/bin")


def late_send_ms(guard: str, timing: Timing) -> int:
    return timing.xm13b_delay_ms if guard == "XM13b" else timing.xm13a_delay_ms


@dataclass(frozen=True)
class GuardCommand:
    identity: GuardIdentity
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)


def shipped(guard: str, timing: Timing, injections: Sequence[str]) -> GuardCommand:
    """The reference guard, or one of its mutants."""
    source = Path(reference_guard.__file__)
    argv = [system_python() or "python3", "-I", "-S", str(source), guard]
    argv += [f"--delay-ms={late_send_ms(guard, timing)}"]
    argv += [GUARD_FLAGS[name] for name in injections if name in GUARD_FLAGS]
    return GuardCommand(GuardIdentity(id=guard, sha256=sha256(source.read_bytes())), argv)


def users_own(argv: Sequence[str], env: Mapping[str, str]) -> GuardCommand:
    """Known by its words and the contents of the files that they name, never by a path."""
    digest = hashlib.sha256()
    for word in argv:
        is_file = os.access(word, os.R_OK) and Path(word).is_file()
        digest.update(sha256(Path(word).read_bytes() if is_file else os.fsencode(word)).encode())
    return GuardCommand(GuardIdentity(id="command", sha256=digest.hexdigest()), argv, env)
