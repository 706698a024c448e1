import shlex

import click

from ace.adapters.calls.mcp import Tool
from ace.app.cli import options
from ace.app.cli.evaluation import Evaluation, evaluating
from ace.app.cli.point_output import conclude, timeout_option
from ace.app.tracks.calls.points import cancelled
from ace.schemas import ijson
from ace.schemas.errors import AceError

GRACE_MS = 50
_EXAMPLE = """\
ace mcp --tool refund --args '{"order": "a1"}' --effects-command 'wc -l refunds.txt' \\
  -- python server.py"""


@options.command("mcp", example=_EXAMPLE)
@click.argument("server", nargs=-1, required=True, metavar="-- SERVER...")
@click.option("--tool", required=True, metavar="NAME", help="The tool to call.")
@click.option("--args", "arguments", default="{}", metavar="JSON", help="Its arguments.")
@click.option(
    "--effects-command",
    required=True,
    metavar="CMD",
    help="Prints the number of side effects so far. It runs without a shell.",
)
@click.option(
    "--grace-ms",
    type=click.IntRange(0, 3_600_000),
    default=GRACE_MS,
    metavar="MS",
    help=f"An effect this soon after a cancellation is not held against it. By default {GRACE_MS}.",
)
@timeout_option
@evaluating()
def mcp(
    evaluation: Evaluation,
    server: tuple[str, ...],
    tool: str,
    arguments: str,
    effects_command: str,
    grace_ms: int,
    timeout_ms: int,
) -> int:
    """Cancel calls to your MCP server, and see whether their side effect still happens.

    SERVER is the command that serves MCP on standard input and output, in any language.

    This really calls the tool, many times: use a test instance.
    """
    if not isinstance(parsed := ijson.parse(arguments, "--args"), dict):
        raise AceError("--args is not a JSON object", """write it as '{"order": "a1"}'""")
    try:
        counter = shlex.split(effects_command)
    except ValueError as error:
        raise AceError(f"--effects-command: {error}", "quote it as for a shell") from None
    if not counter or {"|", "<", ">", "&&", "||", ";"} & set(counter):
        problem = "--effects-command must be one program, since it runs without a shell"
        raise AceError(problem, "for a pipe or a redirection, write sh -c '...'")
    called = Tool(server, tool, parsed, counter, grace_ms, timeout_ms)
    return conclude(evaluation, cancelled(called))
