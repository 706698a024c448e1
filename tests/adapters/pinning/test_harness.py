"""Another ace is installed from a wheel, a folder or a git URL. A stand-in keeps that quick."""

import subprocess

import pytest

from ace.adapters.pinning.harness import harness_environment
from ace.schemas.errors import AceError
from support.pins import git_repository, make_wheel, only_wheels_in

PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """import pathlib, zipfile

def build_wheel(folder, *_, **__):
    name, info = "other-9-py3-none-any.whl", "other-9.dist-info"
    with zipfile.ZipFile(pathlib.Path(folder, name), "w") as wheel:
        wheel.write("other.py")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: other\\nVersion: 9\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\\nace = other:main\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name
"""


def saying(word):
    return {"other.py": f"def main():\n    print({word!r})\n"}


def said(reference):
    return subprocess.check_output([harness_environment(str(reference))], text=True).strip()


@pytest.fixture(autouse=True)
def no_index(monkeypatch, tmp_path):
    for name, value in only_wheels_in(tmp_path).items():
        monkeypatch.setenv(name, value)


def test_a_wheel_is_installed_once(tmp_path, monkeypatch):
    make_wheel(tmp_path, "ace-ledger", "9", saying("wheel"), script="ace = other:main")
    [wheel] = tmp_path.glob("*.whl")
    assert said(wheel) == "wheel"
    monkeypatch.setenv("PIP_REQUIRE_HASHES", "1")  # A second install would fail.
    assert said(wheel) == "wheel"


def test_a_git_url_gives_its_revision_and_a_folder_what_is_in_it_now(tmp_path):
    folder = tmp_path / "other"
    project = {"pyproject.toml": PROJECT, "backend.py": BACKEND}
    first = git_repository(folder, project | saying("first"))["sut_commit"]
    git_repository(folder, saying("second"))
    (folder / "other.py").write_text(saying("edited")["other.py"])
    assert said(f"git+{folder.as_uri()}@{first}") == "first"
    assert said(folder) == "edited"
    with pytest.raises(AceError, match="no such revision"):
        said(f"{folder.as_uri()}@nowhere")


def test_anything_else_is_refused(tmp_path):
    with pytest.raises(AceError, match="not a build of ace"):
        said(tmp_path)
