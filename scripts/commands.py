"""Writes docs/reference/commands.md from the commands themselves."""

from collections import Counter
from pathlib import Path

import click

from ace.app.cli.evaluation import evaluating
from ace.app.cli.main import SECTIONS, ace

PAGE = Path(__file__).parents[1] / "docs/reference/commands.md"
INTRODUCTION = """\
# Commands

`python scripts/commands.py` writes this page. `ace COMMAND --help` has more, with examples, and
explains the options of each track's verbs. See also [what commands share](conventions.md).
"""
ROOT = click.Context(ace)


def options(command: click.Command) -> list[tuple[str, str]]:
    """Each option's spelling, with its help."""
    records = [one.get_help_record(ROOT) for one in command.params if isinstance(one, click.Option)]
    return [
        (spelling, text.removesuffix("  [required]")) for spelling, text in filter(None, records)
    ]


JUDGING = options(click.command()(evaluating()(lambda: 0)))


def entry(name: str, command: click.Command, *, explain: bool, known: set[tuple[str, str]]) -> str:
    """A synopsis and a summary. With `explain`, options that are not `known` follow in a list."""
    own = [one for one in options(command) if not one[0].startswith("--ledger ")]
    judges = set(JUDGING) <= set(options(command))
    own = [one for one in own if not (judges and one in JUDGING)]
    listed = [one for one in own if explain and one not in known]
    words = [
        *(piece for one in command.params for piece in one.get_usage_pieces(ROOT)),
        *(spelling.split()[0] for spelling, text in own if (spelling, text) not in listed),
        *["[JUDGING]"] * judges,
    ]
    summary = " ".join((command.help or "").split("\n\n")[0].split())
    lines = [f"- `{' '.join(['ace', name, *words])}`: {summary}"]
    return "\n".join(lines + [f"  - `{spelling}`: {text}" for spelling, text in listed])


def page() -> str:
    commands = {name: ace.get_command(ROOT, name) for names in SECTIONS.values() for name in names}
    uses = Counter(one for command in commands.values() for one in options(command))
    shared = [one for one, count in uses.items() if count > 1 and one not in JUDGING]
    parts = [
        INTRODUCTION,
        "## Shared options\n\n`[JUDGING]` stands for these:\n",
        *(f"- `{spelling}`: {text}" for spelling, text in JUDGING),
        "\nSeveral commands also take these:\n",
        *(f"- `{spelling}`: {text}" for spelling, text in shared),
    ]
    for title, names in SECTIONS.items():
        parts.append(f"\n## {title}")
        for index, name in enumerate(names):
            if isinstance(command := commands[name], click.Group):
                parts.append(f"\n### ace {name}\n")
                parts += [
                    entry(f"{name} {verb}", one, explain=False, known=set())
                    for verb, one in sorted(command.commands.items())
                ]
            else:
                text = entry(name, command, explain=True, known={*shared, *JUDGING})
                parts.append(text if index else f"\n{text}")
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
