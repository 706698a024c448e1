from pathlib import Path

import click

from ace.app import api
from ace.app.cli import options
from ace.app.cli.key_options import ask_passphrase, signer_option, timestamp_option
from ace.app.files.writer import write_file


@options.command("checkpoint", example="ace checkpoint --key evidence.key --out today.checkpoint")
@signer_option
@click.option("--out", type=options.FILE, default="-", help="Write it to this new file.")
@timestamp_option
@options.ledger_option
def checkpoint(key: Path, out: Path, timestamp: str | None) -> None:
    """Print a signed checkpoint of the journal.

    Keep it where the ledger's writers cannot reach. `ace verify --since` then shows whether the
    ledger was rolled back or rewritten afterwards.
    """
    signer = api.read_signer(key, ask_passphrase)
    with api.open_ledger(options.ledger_location()) as ledger:
        write_file(out, [api.checkpoint(ledger, signer, timestamp=timestamp)], new=True)
