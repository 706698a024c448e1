from dataclasses import asdict

from ace.app import api
from ace.app.cli import options
from ace.app.cli.terminal import print_json, print_table, say
from ace.app.evidence.audit import origin_text
from ace.schemas.events import RECORDING


@options.command("runs", example="ace runs --json")
@options.json_option
@options.ledger_option
def runs(as_json: bool) -> None:
    """List the runs in the ledger, the latest last."""
    with api.open_ledger(options.ledger_location()) as ledger:
        found = api.list_runs(ledger)
        forgotten = list(ledger.journal().forgotten.values())
    if as_json:
        print_json({"runs": list(map(asdict, found)), "forgotten": list(map(asdict, forgotten))})
    elif not found:
        say(f"No runs in {ledger.name} yet. Add one with `ace replay --observations FILE`.")
    else:
        rows = [
            (
                (run.digest or run.stream)[:12],
                run.names,
                run.contract,
                run.mode,
                _cases(run),
                run.time,
                origin_text(run.origin),
            )
            for run in found
        ]
        print_table(("run", "names", "contract", "mode", "cases", "time", ""), rows)


def _cases(run: api.RunInfo) -> str:
    if run.contract == RECORDING:
        return "-" if run.digest else "open"
    return "interrupted" if run.cases is None else str(run.cases)
