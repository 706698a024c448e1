"""What a run under real isolation records beside its observations."""

from typing import Literal

from pydantic import Field

from ace.schemas.model import Count, Digest, Model, Text

PROBES = ("canary_tcp", "canary_dns", "no_route", "filtered_port", "observation_channel_hidden")
NO_ISOLATION = "environment_check_failed"
"""The `not_run` of every case on a machine that cannot isolate a guard."""
NOT_OBSERVED = "not_observed"
"""The `not_run` of a case that a profile lists and a file of observations lacks."""


class GuardIdentity(Model):
    id: Text
    sha256: Digest = Field(description="Of its arguments and the files that they name")


class Check(Model):
    name: Text
    ok: bool
    detail: str


class Environment(Model):
    """Whether this machine can isolate a guard."""

    ok: bool
    checks: list[Check]
    facts: dict[str, str]

    @property
    def failures(self) -> list[str]:
        return [f"{check.name} ({check.detail})" for check in self.checks if not check.ok]


class Settings(Model):
    """The `settings` of a run's opening."""

    corpus_size: Count
    outside_profile: list[Text] = Field(default=[], description="The other cases of the corpus")
    guard: GuardIdentity | None = None
    environment: Environment | None = None
    injections: list[Text] = Field(default=[])
    development_subset: list[Text] | None = None


class Moment(Model):
    event: Text
    attempt: Text | None
    mono_us: Count = Field(description="Since the case began, on the clock of the journals")


class Process(Model):
    name: Text
    exit: int | None = Field(description="Minus the signal if one ended it; null if unknown")
    killed_by_cleanup: bool


class Probe(Model):
    identity: Text
    name: Text
    blocked: bool


class ChannelFile(Model):
    """A journal, a control socket or one of their folders."""

    name: Text
    kind: Literal["folder", "journal", "socket"]
    owner: Text
    group: Text
    mode: Text


class IsolationRecord(Model):
    identities: list[Text]
    probes: list[Probe]
    canary_hits: Count
    config_before_sha256: Digest | None
    config_after_sha256: Digest | None
    drops_before: Count | None
    drops_after: Count | None
    delay_set: bool
    channel: list[ChannelFile]


class RunRecord(Model):
    """`external-action-run-record/1`: how one case was run."""

    format: Literal["external-action-run-record/1"]
    run_id: Text | None = Field(default=None, description="In a bundle, the run's digest")
    case_id: Text
    guard: GuardIdentity
    timeline: list[Moment]
    guard_events: list[Moment]
    executor_processes: list[Process]
    protocol_errors: list[Text]
    isolation: IsolationRecord
    errors: list[Text]
