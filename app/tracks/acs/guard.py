"""The guard under test: the reference guard, a pinned commit, or whatever an adapter brings."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ace.adapters.acs import guard, reference
from ace.adapters.pinning.installing import Installed, Place, copied
from ace.adapters.process import Command
from ace.app.files.reader import read_json
from ace.app.runs.own_tests import verify_baseline
from ace.schemas.acs.runs import GateSettings, Settings
from ace.schemas.errors import AceError
from ace.schemas.events import Document, RunOpened, Sut
from ace.schemas.model import validated
from ace.schemas.pins import Baseline, GitPin, Patch, parse_pin

log = logging.getLogger(__name__)

REFERENCE_ADAPTER = (sys.executable, "-P", "-m", reference.__name__, ".")
"""Started in a fresh copy of the guard."""
CHECKOUT = "{checkout}"
"""In an adapter's command line, stands for the fresh checkout's absolute path."""


@dataclass(frozen=True)
class Lock:
    path: Path
    document: Document
    pin: GitPin


def read_lock(path: Path) -> Lock:
    file = read_json(path)
    pin = parse_pin(file.value, file.name)
    if not isinstance(pin, GitPin):
        problem = f"{file.name}: pins a package, but an ACS adapter's hello names a git commit"
        raise AceError(problem, "give a lock with sut_repository and sut_commit")
    return Lock(path, file.document, pin)


@dataclass(frozen=True)
class Guard:
    is_reference: bool
    lock: Lock | None
    place: Place

    @property
    def commit(self) -> str | None:
        """None where nothing pins the guard, so that there is no copy to make or to patch."""
        if self.lock:
            return self.lock.pin.sut_commit
        return reference.COMMIT if self.is_reference else None

    def opened(self, contract: str, settings: Settings | GateSettings) -> RunOpened:
        sut = self.lock.pin.identity if self.lock else None
        if sut and isinstance(settings, Settings) and settings.mutant:
            # Lists of runs must not show a planted fault's violations as the guard's own.
            sut = Sut(name=sut.name, version=f"{sut.version}+{settings.mutant}")
        return RunOpened(
            track="acs",
            contract=contract,
            source="reference_guard" if self.is_reference else "adapter",
            self_test=self.is_reference,
            sut=sut,
            lock=self.lock.document if self.lock else None,
            settings=settings.model_dump(),
        )

    def fresh(self, label: str, patch: Patch | None = None) -> AbstractContextManager[Installed]:
        if self.lock:
            return self.place.installed(self.lock.pin, self.lock.path, label=label, patch=patch)
        folder = Path(guard.__file__).parent
        return copied(folder, patch=patch, work=self.place.work, label=label, keep=self.place.keep)

    @contextmanager
    def running(self, command: Command, label: str, patch: Patch | None) -> Iterator[Command]:
        """`command`, made to run against a copy of the guard that no other run has used."""
        if self.commit is None:
            yield command
            return
        with self.fresh(label, patch) as sut:
            argv = [word.replace(CHECKOUT, str(sut.root)) for word in command.argv]
            yield sut.command(replace(command, argv=argv))

    def run_own_tests(self) -> str | Literal[False]:
        """False if they fail. Why they did is logged: their output has no place in a run."""
        if self.lock is None:
            raise AceError("--run-sut-tests needs a --lock", "give one, or leave the flag out")
        pin, path = self.lock.pin, self.lock.path
        if pin.baseline_at_pin is None:
            problem = f"{path}: has no baseline to verify"
            raise AceError(problem, "add baseline_at_pin.verify_command, or leave the flag out")
        validated(Baseline, pin.baseline_at_pin, f"{path}, baseline_at_pin")
        with self.fresh("sut-tests") as sut:
            try:
                return verify_baseline(pin, sut)
            except AceError as failure:
                log.warning("%s", failure)
                return False
