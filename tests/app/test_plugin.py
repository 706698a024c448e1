"""A track of another package, installed beside ace, and the API that drives any track."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from ace.adapters.revocation import reference
from ace.app import api
from ace.app.tracks.registry import track, tracks
from ace.corpus.revocation import designed
from ace.schemas.canonical import json_lines

PROJECT = Path(__file__).parents[2]
EXAMPLE = PROJECT / "examples" / "track"
REPLAY = ("replay", "--observations", EXAMPLE / "observations.json")


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    source = shutil.copytree(EXAMPLE, folder / "source")
    install = ["pip", "install", "--quiet", "--target", folder / "site", source]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    return {"PYTHONPATH": str(folder / "site")}


def variant(toy, tmp_path, name, *edits, more=""):
    """The toy under another name, with its source edited."""
    site = shutil.copytree(toy["PYTHONPATH"], tmp_path / "site")
    for path in (site / "ace_budget.py", *site.glob("*/entry_points.txt")):
        text = path.read_text().replace('"budget",\n', f'"{name}",\n')
        text = text.replace("budget =", f"{name} =") if path.suffix == ".txt" else text + more
        for old, new in edits:
            text = text.replace(old, new)
        path.write_text(text)
    return {"PYTHONPATH": str(site)}


def test_the_toy_passes_the_tests_of_every_track(toy):
    tests = ["tests/app/test_every_track.py", "--observations", EXAMPLE / "observations.json"]
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            *tests,
            "-k",
            "observations",
        ],
        cwd=PROJECT,
        env=os.environ | toy,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def test_its_run_is_told_and_is_kept_safe_where_it_is_not_installed(ace, toy):
    assert ace(*REPLAY, env=toy).code == 1
    assert "330 in all" in ace("show", "latest", "--case", "site-visit", env=toy).out
    assert ace(*REPLAY).refused("any track's observations")
    assert ace("show", "latest").refused("the track budget is not installed")
    assert ace("verify").code == ace("keygen", "--name", "example.com/k", "--out", "k").code == 0
    assert ace("archive", "latest", "--key", "k.key", "--out", "a.zip").code == 0
    assert ace("restore", "a.zip", "--key", "k.pub", "--ledger", "new.db").code == 0
    unjudged = ace("audit", "--ledger", "new.db")
    assert (unjudged.code, "budget is not installed" in unjudged.out + unjudged.err) == (2, True)
    assert ace("audit", "--ledger", "new.db", env=toy).code == 0


def test_a_repeated_name_is_refused(ace, toy, tmp_path):
    twin = variant(toy, tmp_path / "1", "acs")
    assert ace("acs", "--help", env=twin).refused("two tracks are named acs")
    thief = variant(toy, tmp_path / "2", "budget", ("budget-1", "auto-0.2.0"))
    assert ace(*REPLAY, env=thief).refused("both have an evaluator auto-0.2.0")
    twice = variant(toy, tmp_path / "3", "budget", ("[CONTRACT])]", "[CONTRACT])] * 2"))
    assert ace(*REPLAY, env=twice).refused("two evaluators named budget-1")


def test_its_commands_join_ace_s(ace, toy, tmp_path):
    group = 'import click\n@click.command(help="Say hello.")\ndef hello():\n    print("hello")\n'
    env = variant(
        toy, tmp_path, "budget", ("schemas=", 'commands="ace_budget:hello", schemas='), more=group
    )
    assert "Say hello." in ace("--help", env=env).out
    assert ace("budget", env=env).out == "hello\n"


def test_our_tracks_share_no_evaluator_name():
    names = Counter(name for it in tracks() for name in {one.name for one in it.evaluators})
    assert max(names.values()) == 1


def test_a_command_loads_only_the_track_that_it_needs(ace, tmp_path):
    assert ace("recognition", "evaluate").code == 0
    loaded = ace("show", "latest", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    assert "ace.replay.recognition" in loaded
    assert "ace.replay.revocation" not in loaded


@pytest.mark.parametrize("name", ["revocation", "automotive", "recognition"])
def test_the_api_records_the_run_that_the_command_does(ace, ledger, name):
    command = {
        "revocation": ["revocation", "run-adapter", "--reference-runtime"],
        "automotive": ["auto", "evaluate", "--reference-agent"],
        "recognition": ["recognition", "evaluate"],
    }[name]
    assert api.record_adapter(ledger, name) == ace(*command, "--no-record", "--json").json["run"]


def test_the_api_takes_a_user_s_program_and_observations_as_values(ledger, tmp_path):
    cases = list(designed.cases())[:12]
    (corpus := tmp_path / "cases.jsonl").write_bytes(json_lines(cases))
    live = api.record_adapter(
        ledger, "revocation", reference.argv("stale_permit"), corpus=str(corpus)
    )
    seen = [reference.observe(case, "stale_permit") for case in cases]
    (path := tmp_path / "seen.json").write_text(json.dumps(seen))
    imported = api.import_observations(ledger, seen, corpus=corpus)
    assert imported == api.import_observations(ledger, path, corpus=corpus)
    outcomes = [api.replay(ledger, digest).outcome for digest in (live, imported)]
    assert (outcomes[0].cases, outcomes[0].exit_code) == (outcomes[1].cases, 1)
    with pytest.raises(api.AceError, match="not JSON"):
        api.import_observations(ledger, [{"case_id": object()}], corpus=corpus)
    assert len(track("revocation").corpus.load(corpus).by_id) == 12
