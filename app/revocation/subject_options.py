"""The options that say who is recorded, the same for every verb that starts an adapter."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ace.adapters.pinning.installing import Place
from ace.adapters.process import Command
from ace.adapters.revocation import reference
from ace.app.baseline_check import verify_baseline
from ace.app.cli import options
from ace.app.cli.adapter_options import AdapterOptions, adapter_options
from ace.app.cli.pin_options import pin_options
from ace.app.revocation.subjects import (
    Setting,
    Subject,
    pinned_subject,
    read_setting,
    shipped_command,
)
from ace.schemas.pins import Pin
from ace.schemas.revocation.agents import TOOL_KINDS, ToolKind
from ace.schemas.revocation.capabilities import WHOLE_CONTRACT

log = logging.getLogger(__name__)

_probes_option = click.option(
    "--probes",
    is_flag=True,
    help="Have it send probes to cross-check. Cases that probes cannot show are left out.",
)


@dataclass(frozen=True)
class Choice:
    """A subject whose pin, if it has one, is not installed yet."""

    subject: Subject
    place: Place
    verify_baseline: bool
    resume: str | None
    probes: bool
    """The reference runtime reports in observation format 3."""

    @property
    def setting(self) -> Setting:
        return self.subject.setting

    @contextmanager
    def installed(self) -> Iterator[Subject]:
        pin, lock = self.setting.pin, self.setting.lock_path
        if not (pin and lock):
            yield self.subject
            return
        with self.place.installed(pin, lock) as sut:
            if self.verify_baseline:
                log.info("%s: %s", pin.identity, verify_baseline(pin, sut))
            yield pinned_subject(self.setting, sut, self.subject.command)


def choice_options(*, searching: bool) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Passes the command a `choice: Choice`.

    A search cannot be resumed, and tries steps that the reference runtime's probes cannot show.
    """
    return partial(_with_choice, searching)


def _with_choice(searching: bool, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def gathered(
        *,
        reference_runtime: bool,
        fault: str | None,
        adapter: AdapterOptions,
        lock: Path | None,
        profile: Path | None,
        tool: ToolKind | None,
        place: Place,
        verify_baseline: bool,
        probes: bool = False,
        **others: Any,
    ) -> Any:
        if (fault or probes) and not reference_runtime:
            flag = "--fault" if fault else "--probes"
            raise click.UsageError(f"{flag} needs --reference-runtime.")
        if lock and reference_runtime:
            raise click.UsageError("The reference runtime is not the one that --lock pins.")
        if not lock and (verify_baseline or place != Place()):
            flags = "--sut-source, --work, --keep-envs and --verify-baseline"
            raise click.UsageError(f"{flags} need --lock.")
        if fault in reference.AGENT_FAULTS:
            profile = profile or Path(WHOLE_CONTRACT)
        setting = read_setting(lock, profile, tool)
        if setting.pin:
            command = pinned_command(setting.pin, adapter)
        else:
            argv = reference.argv(fault, probes=probes) if reference_runtime else None
            command = adapter.command("--reference-runtime", argv)
        subject = Subject(command, setting, self_test=reference_runtime)
        choice = Choice(subject, place, verify_baseline, adapter.resume, probes)
        return function(choice=choice, **others)

    return options.stacked(
        click.option("--reference-runtime", is_flag=True, help="Record ace's own reference."),
        click.option(
            "--fault",
            type=click.Choice(list(reference.VARIANTS)),
            metavar="NAME",
            help="Plant this fault in it, such as commit_bypass.",
        ),
        *([] if searching else [_probes_option]),
        adapter_options(resumable=not searching),
        click.option(
            "--lock",
            type=options.FILE,
            help="Run in this pin's environment: a lock, or a shipped one such as mcp@2.0.0.",
        ),
        click.option(
            "--profile",
            type=options.FILE,
            help="What the runtime can be held to: a profile, or a shipped one such as mcp.",
        ),
        click.option(
            "--tool", type=click.Choice(TOOL_KINDS), help="Another kind of tool than the profile's."
        ),
        pin_options,
        click.option(
            "--verify-baseline", is_flag=True, help="First run the pinned commit's own tests."
        ),
    )(gathered)


def pinned_command(pin: Pin, adapter: AdapterOptions) -> Command:
    """The user's adapter, or else the one that ships for the pin."""
    if adapter.executable:
        argv = [adapter.executable, *adapter.arguments]
        return adapter.running(argv)
    command = shipped_command(pin)
    if click.get_current_context().get_parameter_source("timeout_ms") != ParameterSource.DEFAULT:
        command = replace(command, timeout_ms=adapter.timeout_ms)
    return replace(command, env={**adapter.env, **command.env}, private=adapter.env)
