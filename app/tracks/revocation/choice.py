"""From a user's options to whom they mean: their adapter, a shipped one, or the reference."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ace.adapters.pinning.installing import Place
from ace.adapters.process import Command, ExchangeFailed, Peer
from ace.adapters.revocation import reference
from ace.adapters.revocation.conversation import RevocationConversation
from ace.app.runs import own_tests
from ace.app.tracks.revocation.subjects import (
    Setting,
    Subject,
    pinned_subject,
    read_setting,
    shipped_command,
)
from ace.app.tracks.track import Adapter
from ace.schemas.errors import AceError
from ace.schemas.pins import Pin
from ace.schemas.revocation import turns
from ace.schemas.revocation.agents import ToolKind
from ace.schemas.revocation.capabilities import WHOLE_CONTRACT

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """A subject whose pin, if it has one, is not installed yet."""

    subject: Subject
    place: Place
    verify_baseline: bool
    users_adapter: bool

    @property
    def setting(self) -> Setting:
        return self.subject.setting

    @contextmanager
    def installed(self) -> Iterator[Subject]:
        pin, lock = self.setting.pin, self.setting.lock_path
        if not (pin and lock):
            yield self._suited(self.subject)
            return
        with self.place.installed(pin, lock) as sut:
            if self.verify_baseline:
                log.info("%s: %s", pin.identity, own_tests.verify_baseline(pin, sut))
            yield self._suited(pinned_subject(self.setting, sut, self.subject.command))

    def _suited(self, subject: Subject) -> Subject:
        """A profile of ace's asks a user's adapter only for the contract that it knows."""
        if not (self.users_adapter and subject.setting.by_name) or _knows_turns(subject):
            return subject
        if subject.capabilities and subject.capabilities.setup:
            problem = f"the adapter does not know {turns.CONTRACT}, which a set-up needs"
            raise AceError(problem, "write the kit again with `ace revocation kit`")
        log.warning("the adapter does not know %s, so no arguments are checked", turns.CONTRACT)
        return replace(subject, setting=subject.setting.under_first_contract())


def _knows_turns(subject: Subject) -> bool:
    """One that gives no hello is taken to, and its run shows the failure."""
    conversation = RevocationConversation(asking={"contract": turns.CONTRACT})
    try:
        peer = Peer(subject.command)
        try:
            return "contract" in conversation.greet(peer)
        finally:
            peer.kill()
    except ExchangeFailed:
        return True


def choose(
    adapter: Adapter,
    lock: Path | None = None,
    profile: Path | None = None,
    tool: ToolKind | None = None,
    setup: str | None = None,
    fault: str | None = None,
    probes: bool = False,
    place: Place | None = None,
    verify_baseline: bool = False,
) -> Choice:
    """With neither a program nor a lock, the reference runtime."""
    own = not (adapter.argv or lock)
    if (fault or probes) and not own:
        flag = "--fault" if fault else "--probes"
        raise AceError(f"{flag} needs --reference-runtime", "leave it out")
    if not lock and (verify_baseline or place not in (None, Place())):
        flags = "--sut-source, --work, --keep-envs and --verify-baseline"
        raise AceError(f"{flags} need --lock", "name one, or leave them out")
    if fault in reference.AGENT_FAULTS:
        profile = profile or Path(WHOLE_CONTRACT)
    setting = read_setting(lock, profile, tool, setup)
    if setting.pin:
        command = pinned_command(setting.pin, adapter)
    else:
        command = adapter.command(reference.argv(fault, probes=probes))
    subject = Subject(command, setting, self_test=own)
    return Choice(subject, place or Place(), verify_baseline, bool(adapter.argv))


def pinned_command(pin: Pin, adapter: Adapter) -> Command:
    """The user's adapter, or else the one that ships for the pin."""
    if adapter.argv:
        return adapter.command()
    shipped = shipped_command(pin)
    command = adapter.command(shipped.argv, shipped.timeout_ms)
    return replace(command, env={**adapter.env, **shipped.env})
