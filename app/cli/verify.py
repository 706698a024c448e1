from dataclasses import asdict

from ace.app import api
from ace.app.cli import options
from ace.app.cli.terminal import print_json, say
from ace.ledger.verifying import verify_ledger
from ace.schemas.text import plural


@options.command("verify", example="ace verify")
@options.json_option
@options.ledger_option
def verify(as_json: bool) -> int:
    """Check every chain and report in the ledger.

    Exit 0 when it is intact, 1 when it was tampered with, 2 when that could not be told.
    """
    with api.open_ledger(options.ledger_location()) as ledger:
        found = verify_ledger(ledger)
    code = 1 if found.problems else 0
    if as_json:
        print_json(asdict(found) | {"intact": not code, "exit_code": code})
    elif found.problems:
        say(*(f"TAMPERED {problem}" for problem in found.problems))
    else:
        runs, events = plural(len(found.runs), "run"), plural(found.events, "event")
        say(f"Intact: {ledger.name} holds {runs}, {events} and {plural(found.reports, 'report')}.")
        for stream in found.interrupted:
            say(f"Run {stream[:12]} is interrupted, and intact as far as it goes.")
    return code
