"""Nothing is overwritten by a race, and nothing outlasts a kill."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ace.app import api
from ace.app.evidence import archive as archiving
from ace.app.files import keys as signing
from ace.app.files.writer import write_file
from ace.app.runs import bundles
from ace.schemas.errors import AceError
from support.archives import SIGNER, add_revocation, files_of


@pytest.mark.parametrize("what", ["a.zip", "folder", "bundle", "key", "no links"])
def test_of_two_writers_the_later_is_refused(ledger, tmp_path, monkeypatch, what):
    runs = [add_revocation(ledger, version=version) for version in "12"]
    out, first = tmp_path / "out" / what, {}
    module, step, write = {
        "bundle": (bundles, "judge", lambda run: api.replay(ledger, run, out=out)),
        "key": (signing, "_create", lambda run: api.keygen(run, out)),
    }.get(what, (archiving, "write_archive", lambda run: api.archive(ledger, [run], SIGNER, out)))
    if what == "no links":
        out = out.with_suffix(".zip")
        monkeypatch.setattr(Path, "hardlink_to", lambda *_: os.link("", ""))
    real = getattr(module, step)

    def overtaken(*args, **kwargs):
        monkeypatch.setattr(module, step, real)
        write(runs[0])
        first.update({k: v for k, v in files_of(out.parent).items() if ".part" not in k})
        return real(*args, **kwargs)

    monkeypatch.setattr(module, step, overtaken)
    with pytest.raises(AceError, match="already exists"):
        write(runs[1])
    assert files_of(out.parent) == first != {}


def test_a_new_file_takes_no_others_place(tmp_path):
    def overtaken():
        (tmp_path / "file").write_text("first")
        yield b"second"

    with pytest.raises(AceError, match="already exists"):
        write_file(tmp_path / "file", overtaken(), new=True)
    assert files_of(tmp_path) == {"file": b"first"}


AT_WORK = """
import pathlib, sys
from ace.app import api
from ace.app.files.writer import staged
with api.throwaway_ledger() as ledger, staged(pathlib.Path("out/a.zip")) as stage:
    ledger.database.migrate()
    stage.write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


def test_the_next_command_removes_what_a_killed_one_left_and_nothing_else(ace, tmp_path):
    temporary, out, mine = (tmp_path / name for name in ("tmp", "out", "mine"))
    for folder in (temporary, mine):
        folder.mkdir()
    (mine / "kept").touch()
    (temporary / f"ace-{'0' * 16}.part").symlink_to(mine)
    env = {"TMPDIR": str(temporary)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    argv = [sys.executable, "-P", "-c", AT_WORK]

    def left():
        assert ace("schema", env=env).code == 0
        return len(os.listdir(temporary)), len(os.listdir(out))  # noqa: PTH208

    with subprocess.Popen(argv, cwd=tmp_path, env=os.environ | env, **pipes) as process:
        process.stdout.readline()
        assert left() == (3, 1)
        process.kill()
    assert (left(), (mine / "kept").exists()) == ((1, 0), True)
