"""The options that name a user's adapter, the same in every track."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from ace.adapters.process import Command
from ace.app.cli.options import stacked
from ace.schemas.errors import AceError


@dataclass(frozen=True)
class AdapterOptions:
    executable: str | None
    arguments: Sequence[str]
    env: dict[str, str]
    timeout_ms: int
    resume: str | None

    def command(self, reference_flag: str, reference: Sequence[str] | None) -> Command:
        """The user's adapter, or the `reference` if its flag was given. There is no default."""
        if (self.executable is None) == (reference is None):
            raise click.UsageError(f"Give exactly one of {reference_flag} and --adapter-command.")
        argv = reference if self.executable is None else [self.executable, *self.arguments]
        return self.running(argv or ())

    def running(self, argv: Sequence[str]) -> Command:
        return Command(argv, self.env, timeout_ms=self.timeout_ms, private=self.env)


_RESUME = click.option("--resume", metavar="RUN", help="Finish this interrupted run.")


def adapter_options(
    timeout_ms: int = 10_000, role: str = "adapter", *, resumable: bool = True
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Passes the command an `adapter: AdapterOptions`."""

    timed = "the hello and for each case" if role == "adapter" else "its start"

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def gathered(
            *,
            executable: str | None,
            arguments: tuple[str, ...],
            variables: tuple[str, ...],
            timeout_ms: int,
            resume: str | None = None,
            **others: Any,
        ) -> Any:
            if arguments and executable is None:
                raise click.UsageError(f"--{role}-arg needs --{role}-command.")
            adapter = AdapterOptions(
                executable, arguments, passed_on(variables), timeout_ms, resume
            )
            return function(adapter=adapter, **others)

        return stacked(
            click.option(
                f"--{role}-command",
                "executable",
                metavar="EXE",
                help=f"Your {role}'s program. It is started without a shell.",
            ),
            click.option(
                f"--{role}-arg",
                "arguments",
                metavar="ARG",
                multiple=True,
                help="An argument for it, taken as it is. May be repeated.",
            ),
            click.option(
                f"--{role}-env",
                "variables",
                metavar="NAME[=VALUE]",
                multiple=True,
                help="An environment variable to pass on to it. May be repeated.",
            ),
            click.option(
                "--timeout-ms",
                type=click.IntRange(1, 10**9),
                default=timeout_ms,
                metavar="N",
                help=f"The time allowed for {timed}. By default {timeout_ms}.",
            ),
            *([_RESUME] if resumable else []),
        )(gathered)

    return decorate


def passed_on(variables: Sequence[str]) -> dict[str, str]:
    env = {}
    for variable in variables:
        name, given, value = variable.partition("=")
        if not given and name not in os.environ:
            raise AceError(
                f"the environment has no {name} to pass on", "set it, or write NAME=VALUE"
            )
        env[name] = value if given else os.environ[name]
    return env
