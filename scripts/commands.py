"""Writes docs/reference/commands.md from the commands themselves."""

from collections import Counter, defaultdict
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
    """Each option's longest spelling, with its help."""
    records = [one.get_help_record(ROOT) for one in command.params if isinstance(one, click.Option)]
    return [
        (spelling.split(", ")[-1], text.partition("  [")[0])
        for spelling, text in filter(None, records)
    ]


JUDGING = options(click.command()(evaluating()(lambda: 0)))
SETS = {
    "[ADAPTER]": "--adapter-command --adapter-arg --adapter-env --timeout-ms",
    "[CHECKOUT]": "--sut-source --work --keep-envs",
}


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
    synopsis = " ".join(["ace", name, *words])
    for short, flags in SETS.items():
        synopsis = synopsis.replace(flags, short)
    summary = " ".join((command.help or "").split("\n\n")[0].split())
    lines = [f"- `{synopsis}`: {summary}"]
    return "\n".join(lines + [f"  - `{spelling}`: {text}" for spelling, text in listed])


def verbs(groups: dict[str, click.Group]) -> list[str]:
    """A verb that is the same in several tracks stands once."""
    tracks: dict[str, list[str]] = defaultdict(list)
    for name, group in groups.items():
        for verb, command in sorted(group.commands.items()):
            tracks[entry(f"TRACK {verb}", command, explain=False, known=set())].append(name)
    ordered = sorted(tracks, key=lambda text: len(tracks[text]) > 1)
    return [text.replace("TRACK", "|".join(tracks[text]), 1) for text in ordered]


def page() -> str:
    commands = {name: ace.get_command(ROOT, name) for names in SECTIONS.values() for name in names}
    uses = Counter(one for command in commands.values() for one in options(command))
    shared = [one for one, count in uses.items() if count > 1 and one not in JUDGING]
    parts = [
        INTRODUCTION,
        "## Shared options\n\n`[JUDGING]` stands for these:\n",
        *(f"- `{spelling}`: {text}" for spelling, text in JUDGING),
        *(f"\n`{short}` stands for `{flags}`." for short, flags in SETS.items()),
        "\nSeveral commands also take these:\n",
        *(f"- `{spelling}`: {text}" for spelling, text in shared),
    ]
    for title, names in SECTIONS.items():
        groups = {it: one for it in names if isinstance(one := commands[it], click.Group)}
        plain, known = [name for name in names if name not in groups], {*shared, *JUDGING}
        parts += [f"\n## {title}\n", *verbs(groups)]
        parts += [entry(name, commands[name], explain=True, known=known) for name in plain]
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
