from dataclasses import asdict

import click

from ace.app import api
from ace.app.cli import options
from ace.app.cli.terminal import print_json, say


@options.command("forget", example='ace forget 3f9a12c4 --reason "it caught an API key"')
@click.argument("run")
@click.option("--reason", required=True, help="Why. The journal keeps this for good.")
@options.json_option
@options.ledger_option
def forget(run: str, reason: str, as_json: bool) -> None:
    """Erase a run and its reports from the ledger and its files. This cannot be undone.

    The journal keeps the run's digest, its names and the reason. Archives and bundles that were
    made of it are not touched.
    """
    with api.open_ledger(options.ledger_location()) as ledger:
        erased = api.forget(ledger, run, reason)
    if as_json:
        print_json(asdict(erased))
    else:
        say(f"Forgot run {erased.run}: {erased.reason}")
