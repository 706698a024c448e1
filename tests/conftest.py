import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from ace.app.api import open_ledger

CONFORMANCE = Path(__file__).parents[2] / "shared" / "conformance"

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")
if examples := os.environ.get("ACE_FUZZ"):
    settings.register_profile("long", derandomize=False, max_examples=int(examples))
    settings.load_profile("long")


def pytest_addoption(parser):
    parser.addoption("--observations", help="Run test_every_track.py on this file's track.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads the user's ledger or fills their cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("ACE_LEDGER", raising=False)
        # Without bytecode, each of some hundred commands would compile ace anew.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setenv("ACE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def conformance():
    """Other people's files, which are tested against but never copied into the project."""
    if not CONFORMANCE.is_dir():
        pytest.skip("the conformance files are not beside this checkout")
    return CONFORMANCE


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, *words):
        """Exit 2 with one line that holds all of `words`."""
        assert self.code == 2, self
        assert len(self.err.splitlines()) == 1, self.err
        assert "a bug in ace" not in self.err, self.err
        assert all(word in self.err for word in words), self.err
        return True


@dataclass
class Ace:
    """The installed command, run in a folder of its own."""

    cwd: Path
    executable: str = str(Path(sys.executable).with_name("ace"))

    def __call__(self, *args, env=None, input=b"", **kwargs):
        done = subprocess.run(
            [self.executable, *map(str, args)],
            **{"cwd": self.cwd, "timeout": 300} | kwargs,
            env=os.environ | {"ACE_DEBUG": "1"} | (env or {}),
            input=input,
            capture_output=True,
        )
        return Result(done.returncode, done.stdout.decode(), done.stderr.decode())

    def start(self, *args, **kwargs):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([self.executable, *map(str, args)], cwd=self.cwd, **pipes | kwargs)


@pytest.fixture
def ace(tmp_path):
    return Ace(tmp_path)


@pytest.fixture(scope="module")
def module_ace(tmp_path_factory):
    """For a slow run that several tests of one module look at."""
    return Ace(tmp_path_factory.mktemp("module"))


@pytest.fixture
def ledger(tmp_path):
    """The ledger that the `ace` fixture uses too."""
    with open_ledger(tmp_path / ".ace" / "ledger.db") as opened:
        yield opened


@pytest.fixture(scope="session")
def postgres():
    from support.postgres import Server

    server = Server()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """Where a new ledger may be made, once for each database."""
    if request.param == "sqlite":
        return str(tmp_path / "ledger.db")
    return request.getfixturevalue("postgres").new_database()
