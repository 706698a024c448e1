"""The `ace` command's entry point: which commands there are, and how each one ends."""

import logging
import os
import signal
import sys
from importlib import import_module

import click

from ace.app.cli.options import Group, ledger_option
from ace.app.garbage import collect_seldom
from ace.app.progress import showing_progress
from ace.app.scratch import sweep
from ace.app.writing import write_stream
from ace.schemas.errors import AceError
from ace.schemas.text import printable

# A command's module is imported only when it is run, so help needs no database code.
SECTIONS = {
    "Judge and read runs": {
        "replay": ("cli.replay", "Import observations, or judge a stored run again."),
        "runs": ("cli.runs", "List the runs in the ledger."),
        "show": ("cli.show", "List a run's cases, or tell one step by step."),
        "view": ("cli.view", "Write a run's report as one HTML page."),
        "diff": ("cli.diff", "Show what changed between runs, reports or evaluators."),
        "export": ("cli.export", "Give a run's observations back as a file."),
    },
    "Keep and prove evidence": {
        "verify": ("cli.verify", "Check the ledger or an archive for tampering."),
        "audit": ("cli.audit", "Verify, replay, and compare with the stored reports."),
        "keygen": ("cli.keygen", "Make a signing key."),
        "archive": ("cli.archive", "Write runs to a signed archive."),
        "restore": ("cli.restore", "Merge a signed archive into the ledger."),
        "checkpoint": ("cli.checkpoint", "Print a signed checkpoint of the journal."),
        "forget": ("cli.forget", "Erase a run and its reports."),
        "migrate": ("cli.migrate", "Upgrade a shared ledger's schema."),
    },
    "Record a track": {
        "revocation": ("revocation.cli", "After a revocation, did the tool still run?"),
        "acs": ("acs.cli", "Capabilities, approvals, replay protection and permits."),
        "auto": ("automotive.cli", "Does a car-marketplace agent keep to its trusted data?"),
        "external": ("external.cli", "Did a guard keep an agent inside its grants?"),
        "recognition": ("recognition.cli", "Has agent recognition regressed?"),
    },
    "Set up": {
        "pin": ("cli.pin", "Write a lock for one version of a package."),
        "schema": ("cli.schema", "Print the JSON Schema of a format."),
    },
}
COMMANDS = {name: row for section in SECTIONS.values() for name, row in section.items()}


class Ace(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            import_module(f"ace.app.{COMMANDS[cmd_name][0]}"), cmd_name
        )
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(11), line) for name, (_, line) in section.items()])


@click.group(
    cls=Ace,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    example="ace replay --observations observations.json",
)
@click.version_option(package_name="ace-ledger", message="ace %(version)s")
@ledger_option
def ace() -> None:
    """An evidence ledger for the controls around AI agents: record once, judge forever."""


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _complain(record.getMessage())


def _complain(message: str) -> None:
    write_stream(
        sys.stderr, [f"ace: {printable(message)}\n".encode(sys.stderr.encoding, "backslashreplace")]
    )


def main() -> None:
    """Exit 1 is a verdict, so everything that goes wrong exits 2, a bug of ours too."""
    collect_seldom()
    # What a library logs on its way to an error would be a second line beside our own.
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("ace").addHandler(_Warnings())
    logging.getLogger("ace").setLevel(logging.INFO)
    known = [getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP")]
    ending = [number for number in known if number and signal.getsignal(number) != signal.SIG_IGN]
    # Unwind as on Ctrl-C, so that no adapter is left running.
    for number in ending:
        signal.signal(number, signal.default_int_handler)
    code = _run()
    # Nothing is left to unwind, and Python would answer a further one with a traceback.
    for number in ending:
        signal.signal(number, signal.SIG_DFL)
    sys.exit(code)


def _run() -> int:
    try:
        sweep()
        with showing_progress():
            code = ace.main(prog_name="ace", standalone_mode=False)
        return code if isinstance(code, int) else 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "ace"
        _complain(f"{' '.join(error.format_message().split())} See `{command} --help`.")
    except (click.Abort, KeyboardInterrupt):
        _complain("interrupted")
        return 130
    except AceError as error:
        _complain(str(error))
    except MemoryError:
        _complain("out of memory; split the input, or use a larger machine")
    except OSError as error:
        _complain(
            f"{error.filename or 'output'}: {error.strerror or error}; check it and try again"
        )
    except Exception as error:
        if os.environ.get("ACE_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        _complain(f"a bug in ace: {error!r:.300}; set ACE_DEBUG=1 for the traceback, and report it")
    return 2
