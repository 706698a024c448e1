from ace.app import api
from ace.app.cli import options
from ace.app.cli.terminal import say
from ace.ledger.tables import REVISIONS


@options.command("migrate", example="ace migrate --ledger postgresql://ace@db.example/ledger")
@options.ledger_option
def migrate() -> None:
    """Bring a ledger's schema up to this version of ace.

    A SQLite ledger upgrades itself. A server's is upgraded only by this command, because older
    versions of ace cannot open it afterwards.
    """
    with api.open_ledger(options.ledger_location()) as ledger:
        before = ledger.database.migrate()
    newest = REVISIONS[-1]
    done = {None: "created with", newest: "already has"}.get(before, f"upgraded from {before} to")
    say(f"{ledger.name}: {done} schema {newest}.")
