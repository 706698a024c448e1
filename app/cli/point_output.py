"""What `ace sweep` and `ace mcp` share: their timeout, and their result for people."""

from dataclasses import replace
from typing import Any

import click

from ace.app.cli.evaluation import Evaluation
from ace.app.cli.outcome_output import print_guarantees
from ace.app.cli.terminal import print_text
from ace.app.tracks.track import Recording
from ace.replay.calls.point_text import point_text
from ace.replay.evaluator import Judged
from ace.schemas.calls.points import SWEEP, TIMEOUT_MS

timeout_option = click.option(
    "--timeout-ms",
    type=click.IntRange(1, 86_400_000),
    default=TIMEOUT_MS,
    metavar="MS",
    help=f"The time allowed for one run or call, with all its work. By default {TIMEOUT_MS}.",
)


def conclude(evaluation: Evaluation, recording: Recording) -> int:
    def opening(judged: Judged[Any]) -> None:
        print_guarantees(judged.account)
        print_text(point_text(judged))

    # An MCP tool's bare name could be taken for something else.
    own = recording.opened.settings["name"] if recording.opened.source == SWEEP else None
    return replace(evaluation, opening=opening, name=evaluation.name or own).conclude(
        evaluation.record(recording)
    )
