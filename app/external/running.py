"""Recording a guard under real isolation."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ace.adapters.external import cgroups
from ace.adapters.external.guards import GuardCommand, shipped
from ace.adapters.external.live import Staging, check_environment, obstacle
from ace.app.external.inputs import (
    LIVE_PROFILE,
    Scope,
    default_scope,
    load_corpus,
    load_scope,
    with_controls,
)
from ace.app.recording import record, record_live
from ace.app.sources import suggest
from ace.app.tracks import Recording
from ace.ledger.ledger import Ledger
from ace.schemas.errors import AceError
from ace.schemas.events import CaseRecord
from ace.schemas.external.cases import Scenario
from ace.schemas.external.live import NO_ISOLATION, Environment

log = logging.getLogger(__name__)

READY_MS = 10_000


def live_scope(corpus_path: Path | None, profile_path: Path | None) -> Scope:
    corpus = load_corpus(corpus_path)
    if profile_path:
        return load_scope(corpus, profile_path)
    return with_controls(default_scope(corpus, LIVE_PROFILE), corpus.name)


def checked_environment() -> Environment:
    environment = check_environment()
    if not environment.ok:
        log.warning("no isolation, so no guard is run. Failed: %s", "; ".join(environment.failures))
    return environment


@dataclass(frozen=True)
class LiveJob:
    """One run to be made. `guard` is the name of one of ours, or a user's command."""

    scope: Scope
    guard: str | GuardCommand
    injections: Sequence[str] = ()
    subset: Sequence[str] | None = None
    ready_ms: int = READY_MS
    resume: str | None = None
    resumable: bool = False

    def cases(self) -> list[Scenario]:
        listed = self.scope.profile.cases
        for name in self.subset or ():
            if name not in listed:
                remedy = suggest(name, listed, f"use some of: {', '.join(listed)}")
                raise AceError(f"the profile has no case {name}", remedy)
        cases = [
            self.scope.corpus.cases[name] for name in listed if name in (self.subset or listed)
        ]
        for case in cases:
            if why := obstacle(case):
                raise AceError(f"{self.scope.corpus.name}: {case.id} cannot be run live", why)
        return cases

    def record(self, ledger: Ledger, environment: Environment | None = None) -> str:
        """Without isolation nothing is started, and every case is recorded as not run."""
        cases, timing = self.cases(), self.scope.profile.timing
        environment = environment or checked_environment()
        guard = self.guard
        if isinstance(guard, str):
            guard = shipped(guard, timing, self.injections)
        whole = len(cases) == len(self.scope.profile.cases)
        opened = self.scope.opened(
            "local_doubles",
            self_test=isinstance(self.guard, str),
            guard=guard.identity,
            environment=environment,
            injections=list(self.injections),
            development_subset=None if whole else [case.id for case in cases],
        )
        records = [CaseRecord(case.id, case.dump()) for case in cases]
        if not environment.ok or not (mount := cgroups.find_mount()):
            unrun = [replace(case, not_run=NO_ISOLATION) for case in records]
            return record(ledger, Recording(opened, unrun))
        with cgroups.own_cgroup(mount) as cgroup:
            staging = Staging(cgroup, guard, timing, self.injections, self.ready_ms)
            command = staging.command(cases)
            return record_live(
                ledger, opened, command, staging, records, self.resume, resumable=self.resumable
            )
