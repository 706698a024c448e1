"""The command as a newcomer meets it."""

import gzip
import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress

import click
import jsonschema
import pytest

from ace.app import api
from ace.app.cli.main import ace as top
from ace.app.tracks.registry import tracks
from ace.schemas.model import adapter_for
from support.databases import edit_block, unguarded
from support.recordings import write_recording

EVALUATING = {"--out", "--json", "--junit", "--baseline", "--evaluator", "--jobs", "--ledger"}


def commands(command=top, path=()):
    yield path, command
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(None, name), (*path, name))


def flags(command):
    return {flag for parameter in command.params for flag in parameter.opts}


def on_a_terminal(ace, *args, env=None, code=None):
    """All that a user would see, escapes included."""
    ours, theirs = pty.openpty()
    program = [sys.executable, "-c", code] if code else [ace.executable]
    plain = {"PATH": os.environ["PATH"], "TERM": "xterm", "LANG": "C.UTF-8"}
    streams = {"stdout": theirs, "stderr": theirs, "env": plain | (env or {})}
    with subprocess.Popen([*program, *map(str, args)], cwd=ace.cwd, **streams):
        os.close(theirs)
        seen = b""
        with suppress(OSError):
            while piece := os.read(ours, 65536):
                seen += piece
    os.close(ours)
    return seen.decode()


def test_help_imports_no_database_code(ace):
    result = ace("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.code == 0
    assert "ace.app.cli.main" in result.err
    assert not any(name in result.err for name in ("sqlalchemy", "alembic", "sqlite", "ace.ledger"))


def test_every_command_has_an_example_that_it_would_take():
    known = dict(commands())
    for path, command in known.items():
        assert command.help, path
        assert "Example:" in command.get_help(click.Context(command)), path
        for line in command.example.replace("\\\n", "").splitlines():
            words = shlex.split(line.partition(" > ")[0])
            words = words[words.index("ace") + 1 :]
            used = max((key for key in known if tuple(words[: len(key)]) == key), key=len)
            parser = known[used].make_parser(click.Context(known[used]))
            parser.parse_args(words[len(used) :])


def test_every_evaluating_command_takes_the_same_flags():
    evaluating = {path: flags(c) for path, c in commands() if "--no-record" in flags(c)}
    groups = {"replay", "revocation", "acs", "auto", "external", "recognition"}
    groups |= {"sweep", "mcp", "check"}
    assert {path[0] for path in evaluating} == groups
    assert all(found >= EVALUATING for found in evaluating.values())


def test_mistakes_get_one_line_and_a_suggestion(ace):
    files = write_recording(ace.cwd)
    assert ace("replay", *files, "--name", "nightly").code == 0
    assert ace("repaly").refused("Did you mean replay?")
    assert ace("show", "nightyl").refused("did you mean nightly?")
    assert ace("show", "latest", "--case", "randm-0-17").refused("did you mean random-0-17?")
    assert ace("replay", "latest", "--json", "--json").refused("more than once")
    assert ace("replay", "latest", "--evaluator", "strict").refused("revocation-strict-1")
    assert ace("replay", *files, "--out", ace.cwd).refused("already exists")


def test_looking_creates_no_ledger(ace):
    assert ace("runs", "--json").json["runs"] == []
    assert ace("verify").refused("there is no ledger")
    assert ace("replay", *write_recording(ace.cwd), "--no-record").code == 0
    assert not (ace.cwd / ".ace").exists()


def test_a_bug_of_ours_is_exit_2_and_no_traceback(ace):
    broken = "import ace.app.api as api, ace.app.cli.main as m; api.list_runs = None; m.main()"
    done = subprocess.run([sys.executable, "-c", broken, "runs"], cwd=ace.cwd, capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"a bug in ace" in done.stderr


def test_a_closed_pipe_is_quiet_and_changes_no_exit_code(ace):
    files = write_recording(ace.cwd, 300, "commit_bypass")
    for args, code in ((["replay", *files], 1), (["export", "latest"], 0), (["--help"], 0)):
        reader, writer = os.pipe()
        os.close(reader)
        process = ace.start(*args, stdout=writer)
        os.close(writer)
        assert (process.communicate()[1], process.returncode) == (b"", code)


def test_colour_and_progress_show_on_a_terminal_only(ace):
    files = write_recording(ace.cwd, 100, "commit_bypass")
    piped = ace("replay", *files)
    assert ("\x1b" in piped.out, piped.err) == (False, "")
    assert "\x1b[" not in on_a_terminal(ace, "show", "latest", env={"NO_COLOR": "1"})
    eager = (
        "import ace.app.workers.progress as p, ace.app.cli.main as m; p.QUIET_SECONDS = 0; m.main()"
    )
    seen = on_a_terminal(ace, "replay", "latest", code=eager)
    assert "Judging" in seen
    assert "\x1b[1;31mbroken" in seen


def test_escapes_and_markup_in_a_case_id_stay_text_on_a_terminal(ace):
    nasty = "\x1b]0;owned\x07[bold]\r\x9b2J"
    files = write_recording(ace.cwd, 30, "stale_permit", rename=lambda name: name + nasty)
    wide = {"COLUMNS": "300", "NO_COLOR": "1"}
    for args in (["replay", *files], ["show", "latest", "--case", f"random-0-1{nasty}"]):
        seen = on_a_terminal(ace, *args, env=wide)
        assert r"\x1b]0;owned\x07[bold]\r\x9b2J" in seen
        assert seen.replace("\r\n", "").isprintable()


def test_the_shell_completes_commands_and_flags(ace):
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        return ace(env={"_ACE_COMPLETE": "bash_complete"} | words).out.split()

    assert "complete" in ace(env={"_ACE_COMPLETE": "bash_source"}).out
    assert complete("ace rep") == ["plain,replay"]
    assert complete("ace revocation evaluate --obs") == ["plain,--observations"]


def test_every_format_has_a_valid_schema(ace, ledger):
    for shape in (shape for track in tracks() for shape in track.schemas.values()):
        jsonschema.Draft202012Validator.check_schema(adapter_for(shape).json_schema())
    assert ace("replay", *write_recording(ace.cwd, 3), "--out", "bundle").code == 0
    validator = jsonschema.Draft202012Validator(ace("schema", "event").json)
    events = [json.loads(line) for line in (ace.cwd / "bundle/events.jsonl").open()]
    assert all(map(validator.is_valid, events))
    assert not validator.is_valid(events[0] | {"time": 0})
    assert [e.body for e in api.iter_events(ledger, "latest")] == [e["body"] for e in events]


def test_digests_depend_on_no_seed_locale_time_zone_or_file_name(ace):
    _, observations, *corpus = write_recording(ace.cwd, 30, "commit_bypass", rename="ä{}".format)
    clean = ace("replay", "--observations", observations, *corpus, "--json").json
    shuffled = json.dumps(json.loads(observations.read_text())[::-1], indent=2)
    saved = gzip.compress(shuffled.replace("\n", "\r\n").encode("utf-16"))
    elsewhere = {
        "PYTHONHASHSEED": "7",
        "LC_ALL": "POSIX",
        "PYTHONUTF8": "0",
        "TZ": "Asia/Kathmandu",
    }
    args = ["replay", "--observations", "-", *corpus, "--json", "--no-record"]
    assert ace(*args, env=elsewhere, input=saved).json == clean
    assert ace("export", "latest").out == observations.read_text()


@pytest.mark.parametrize("place", ["ledger", "bundle"])
def test_changed_evidence_is_named_and_never_judged(ace, place):
    digest = ace("replay", *write_recording(ace.cwd), "--json", "--out", "bundle").json["run"]
    assert (ace.cwd / ".ace/.gitignore").read_text() == "*\n"

    def flip(lines):
        return [lines[0], lines[1].replace(b'"step":0', b'"step":1'), *lines[2:]]

    if place == "ledger":
        with unguarded(ace.cwd / ".ace/ledger.db") as sql:
            edit_block(sql, digest, 1, flip)
        verified = ace("verify")
        assert (verified.code, f"run {digest[:12]}, event 2:" in verified.out) == (1, True)
    else:
        first, *rest = (log := ace.cwd / "bundle/events.jsonl").read_bytes().splitlines(True)
        log.write_bytes(b"".join([first, *flip(rest)]))
    replayed = ace("replay", digest if place == "ledger" else "bundle")
    assert (replayed.code, replayed.out, "event 2:" in replayed.err) == (2, "", True)


def test_a_slip_costs_no_evidence_and_a_cut_off_log_gives_nothing(ace, ledger):
    assert ace("replay", *write_recording(ace.cwd, 3), "--out", "bundle").code == 0
    assert ace("export", "latest", "--out", ".ace/ledger.db").refused("is a ledger")
    assert ace("replay", "latest", "--no-record", "--evaluator", "revocation-strict-1").code == 0
    assert [len(run.reports) for run in api.list_runs(ledger)] == [1]
    log = ace.cwd / "bundle/events.jsonl"
    log.write_bytes(b"".join(log.read_bytes().splitlines(True)[:-1]))
    for use in (api.export_observations, api.replay):
        with pytest.raises(api.AceError, match="has no seal after 3 cases"):
            use(ledger, log.parent)
    report = json.loads((ace.cwd / "bundle/report.json").read_bytes())
    report["evidence"][0]["case_id"] = [1]
    (ace.cwd / "damaged.json").write_text(json.dumps(report))
    assert ace("diff", "latest", "damaged.json").refused(
        "damaged.json: a damaged revocation report"
    )


def test_cases_that_one_failure_ended_are_not_all_listed(ace):
    done = ace("revocation", "run-adapter", "--adapter-command", "false", "--no-record")
    assert done.out.count("not_run") == 3
    assert "38 more cases; `ace show --all` lists them" in done.out


def test_an_option_without_its_value_points_to_its_own_commands_help(ace):
    assert ace("external", "evaluate", "--out").refused("`ace external evaluate --help`")
