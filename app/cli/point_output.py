"""What `ace sweep` and `ace mcp` share: their timeout, and their result for people."""

from typing import Any

import click

from ace.app.cli.evaluation import Evaluation
from ace.app.cli.terminal import print_text, say
from ace.app.tracks.track import Recording
from ace.replay.calls.account import account
from ace.replay.evaluator import Judged
from ace.schemas.calls.points import TIMEOUT_MS

timeout_option = click.option(
    "--timeout-ms",
    type=click.IntRange(1, 86_400_000),
    default=TIMEOUT_MS,
    metavar="MS",
    help=f"The time allowed for one run or call, with all its work. By default {TIMEOUT_MS}.",
)


def conclude(evaluation: Evaluation, recording: Recording) -> int:
    def show(judged: Judged[Any]) -> None:
        print_text(account(judged))
        say("", f"run     {judged.digest}")
        if not evaluation.baseline:
            say("", f"Exit {judged.outcome.exit_code}: {judged.outcome.exit_meaning}")

    return evaluation.conclude(evaluation.record(recording), show)
