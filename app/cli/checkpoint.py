from pathlib import Path

from ace.app import api
from ace.app.cli import options
from ace.app.cli.key_options import ask_passphrase, signer_option
from ace.app.cli.terminal import print_bytes


@options.command("checkpoint", example="ace checkpoint --key evidence.key > today.checkpoint")
@signer_option
@options.ledger_option
def checkpoint(key: Path) -> None:
    """Print a signed checkpoint of the journal.

    Keep it where the ledger's writers cannot reach. `ace verify --since` then shows whether the
    ledger was rolled back or rewritten afterwards.
    """
    signer = api.read_signer(key, ask_passphrase)
    with api.open_ledger(options.ledger_location()) as ledger:
        print_bytes(api.checkpoint(ledger, signer))
