from collections.abc import Iterator
from typing import Any

import click

from ace.app.cli import options
from ace.app.cli.terminal import print_bytes, say
from ace.app.runs.sources import suggest
from ace.app.tracks.registry import tracks
from ace.ledger.attestation import Statement
from ace.schemas.canonical import pretty
from ace.schemas.errors import AceError
from ace.schemas.events import EventLine, Failure, RunOpened
from ace.schemas.model import adapter_for
from ace.schemas.pins import GitPin, NpmPin, PackagePin

SHARED = {
    "event": EventLine,
    "run-opened": RunOpened,
    "failure": Failure,
    "archive-statement": Statement,
    "git-lock": GitPin,
    "package-lock": PackagePin,
    "npm-lock": NpmPin,
}


def _formats() -> Iterator[tuple[str, Any]]:
    yield from SHARED.items()
    for track in tracks():
        yield from track.schemas.items()


@options.command("schema", example="ace schema event")
@click.argument("name", required=False)
def schema(name: str | None) -> None:
    """Print the JSON Schema of a format. Without NAME, list the formats."""
    for known, shape in _formats():
        if name is None:
            say(known)
        elif name == known:
            dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
            print_bytes(pretty(dialect | adapter_for(shape).json_schema(), sort_keys=False))
            return
    if name is not None:
        remedy = suggest(name, dict(_formats()), "`ace schema` lists them")
        raise AceError(f"there is no format {name}", remedy)
