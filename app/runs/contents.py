"""What a run holds: its events, and its observations."""

from collections.abc import Iterator
from pathlib import Path

from ace.app.runs.sources import open_source
from ace.app.tracks import registry
from ace.ledger.keys import Keys
from ace.ledger.ledger import Ledger
from ace.schemas.errors import AceError
from ace.schemas.events import Event


def iter_events(ledger: Ledger, source: str | Path, keys: Keys = ()) -> Iterator[Event]:
    """Every event of a run. The whole run is verified before the first is yielded."""
    run = open_source(ledger, source, keys)
    run.verify()
    return run.events()


def export_observations(ledger: Ledger, source: str | Path, keys: Keys = ()) -> Iterator[bytes]:
    """A run's observations in the canonical form of their format, in pieces."""
    run = open_source(ledger, source, keys)
    walk = run.verify()
    walk.require_seal()
    if (form := registry.track(walk.opened.track).observations) is None:
        problem = f"the {walk.opened.track} track has no file of observations"
        raise AceError(problem, "pass on its bundle (`ace replay RUN --out DIR`) or an archive")
    return form.write(walk.opened, run.items())
