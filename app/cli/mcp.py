import shlex
from contextlib import closing

import click

from ace.adapters.calls.targets.mcp.session import REVISIONS
from ace.adapters.calls.targets.mcp.stdio import Program
from ace.adapters.calls.targets.mcp.streamable import Endpoint
from ace.adapters.calls.targets.mcp.target import ToolTarget
from ace.adapters.calls.targets.mcp.tool import Tool
from ace.adapters.calls.targets.mcp.transport import Server
from ace.app.cli import options
from ace.app.cli.evaluation import Evaluation, evaluating
from ace.app.cli.point_output import conclude, timeout_option
from ace.app.tracks.calls.points import explored
from ace.schemas.calls.sweep import MCP
from ace.schemas.errors import AceError

GRACE_MS = 50
_EXAMPLE = """\
ace mcp --tool refund --args '{"order": "a1"}' --effects-command 'wc -l refunds.txt' \\
  -- python server.py"""


@options.command("mcp", example=_EXAMPLE)
@click.argument("server", nargs=-1, metavar="[-- SERVER...]")
@click.option("--url", metavar="URL", help="A running server's Streamable HTTP endpoint.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="Sent with each request to --url. Its value is never stored or printed.",
)
@click.option("--tool", required=True, metavar="NAME", help="The tool to call.")
@click.option(
    "--args",
    "arguments",
    default="{}",
    metavar="JSON",
    help="Its arguments. Here and in --effects-command, {id} is a new number for each call.",
)
@click.option(
    "--answer",
    default="{}",
    metavar="JSON",
    help="The values to send when the tool asks for confirmation. By default ace says yes.",
)
@click.option(
    "--effects-command",
    required=True,
    metavar="CMD",
    help="A command that prints the number of side effects so far. It runs without a shell.",
)
@click.option(
    "--grace-ms",
    type=click.IntRange(0, 3_600_000),
    default=GRACE_MS,
    metavar="MS",
    help=f"An effect this soon after a cancellation is not a violation. By default {GRACE_MS}.",
)
@click.option(
    "--protocol",
    type=click.Choice(REVISIONS),
    metavar="REVISION",
    help="The revision of MCP to speak, such as 2025-11-25. By default the server's newest.",
)
@timeout_option
@evaluating()
def mcp(
    evaluation: Evaluation,
    server: tuple[str, ...],
    url: str | None,
    headers: tuple[str, ...],
    tool: str,
    arguments: str,
    answer: str,
    effects_command: str,
    grace_ms: int,
    protocol: str | None,
    timeout_ms: int,
) -> int:
    """Cancel calls to your MCP server, and see whether their side effect still happens.

    SERVER is the command that serves MCP on standard input and output, in any language. For a
    server on HTTP, give --url instead.

    This really calls the tool, many times: use a test instance.
    """
    try:
        counter = shlex.split(effects_command)
    except ValueError as error:
        raise AceError(f"--effects-command: {error}", "quote it as for a shell") from None
    if not counter or {"|", "<", ">", "&&", "||", ";"} & set(counter):
        problem = "--effects-command must be one program, since it runs without a shell"
        raise AceError(problem, "for a pipe or a redirection, write sh -c '...'")
    reached = _server(server, url, headers)
    called = Tool(reached, tool, arguments, answer, counter, grace_ms, timeout_ms)
    with closing(ToolTarget(called, protocol)) as target:
        recording = explored(target, MCP)
    return conclude(evaluation, recording)


def _server(command: tuple[str, ...], url: str | None, headers: tuple[str, ...]) -> Server:
    if bool(command) == (url is not None):
        raise AceError("name exactly one server", "give either its command after --, or --url")
    if url is not None:
        return Endpoint(url, headers)
    if command[0].startswith(("http://", "https://")):
        raise AceError("the server's command is an address", "give it with --url")
    if headers:
        raise AceError("--header is only for a server on HTTP", "leave it out, or give --url")
    return Program(command)
