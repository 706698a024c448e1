"""Checkouts and patches, on local git repositories."""

import hashlib
import json
import pickle
import sys

import pytest

from ace.adapters.pinning.checkouts import mirror
from ace.adapters.pinning.installing import copied, installed
from ace.adapters.pinning.patching import PatchFailed
from ace.adapters.pinning.tools import run_tool
from ace.app.runs.own_tests import verify_baseline
from ace.schemas.errors import AceError
from ace.schemas.pins import Patch, parse_pin
from support.pins import diff, git, git_repository

GUARD = "ALLOW = False\n"
FILES = {"guard.py": GUARD, "other.py": GUARD, "package.json": '{"version": "1.0.0"}'}
OPEN = diff("guard.py", GUARD, "ALLOW = True\n")
ZERO = "0" * 40


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "toy"


@pytest.fixture
def lock(repository):
    return git_repository(repository, FILES)


def guard(lock, **how):
    with installed(parse_pin(lock, "lock"), **how) as sut:
        return (sut.root / "guard.py").read_text()


def test_a_checkout_is_the_pinned_commit_detached_and_then_gone(lock, repository):
    git_repository(repository, {"guard.py": "LATER = 1\n"})
    with installed(parse_pin(lock, "lock")) as sut:
        assert (sut.root / "guard.py").read_text() == GUARD
        assert git(sut.root, "remote") == git(sut.root, "branch", "--show-current") == ""
    assert not sut.root.exists()


def test_a_url_is_mirrored_and_a_path_starts_at_the_lock(lock, repository, tmp_path):
    remote = lock | {"sut_repository": repository.as_uri()}
    assert guard(remote) == guard(lock | {"sut_repository": "toy"}, base=tmp_path) == GUARD
    later = git_repository(repository, {"guard.py": "LATER = 1\n"})
    assert guard(later | {"sut_repository": repository.as_uri()}) == "LATER = 1\n"
    repository.rename(tmp_path / "moved")
    assert guard(remote) == guard(lock, source=str(tmp_path / "moved")) == GUARD


def test_a_commit_on_no_branch_is_fetched_by_name(lock, repository):
    git(repository, "checkout", "--quiet", "--detach")
    loose = git_repository(repository, {"guard.py": "LOOSE = 1\n"})
    assert guard(loose | {"sut_repository": repository.as_uri()}) == "LOOSE = 1\n"
    assert mirror(repository.as_uri(), "HEAD")[1] == loose["sut_commit"]
    with pytest.raises(AceError, match="has no commit"):
        guard(lock | {"sut_repository": repository.as_uri(), "sut_commit": "1" * 40})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sut_commit": ZERO}, "has no commit"),
        ({"sut_commit": "main"}, "/sut_commit"),
        ({"sut_tree": ZERO}, "the tree is"),
        ({"sut_version": "2.0.0"}, "the version in package.json is 1.0.0"),
        ({"sut_package_lock_sha256": "0" * 64}, "package-lock.json is missing"),
        ({"sut_tag": {"name": "v1.0.0", "object": ZERO}}, "tag v1.0.0 is missing"),
        (
            {"runtime_test_gates": {"a": {"manifest": "guard.py", "manifest_sha256": "0" * 64}}},
            "the SHA-256 of guard.py",
        ),
        ({"follow_upstream": True}, "/follow_upstream"),
        ({"sut_repository": "nowhere"}, "not the top of a git repository"),
        ({"build_command": ["false"]}, "the build failed"),
        ({"build_command": ["cp", "package.json", "other.py"]}, "installing it changed other.py"),
    ],
)
def test_whatever_differs_from_the_lock_is_refused(lock, changes, words):
    with pytest.raises(AceError, match=words):
        guard(lock | changes)


def test_a_tag_must_be_the_locked_object_and_point_at_the_commit(lock, repository):
    def tagged(name):
        git(repository, "tag", "--annotate", name, "--message", name)
        return lock | {"sut_tag": {"name": name, "object": git(repository, "rev-parse", name)}}

    assert guard(tagged("v1.0.0")) == GUARD
    git_repository(repository, {"more.py": ""})
    with pytest.raises(AceError, match="the commit of later"):
        guard(tagged("later"))


def test_a_dirty_tree_is_exit_2_and_no_run(ace, ledger, lock, repository, tmp_path):
    (tmp_path / "lock.json").write_text(json.dumps(lock))
    (repository / "guard.py").write_text("ALLOW = True\n")
    done = ace("revocation", "run-adapter", "--lock", "lock.json", "--adapter-command", "true")
    assert done.refused("the tree is dirty", "guard.py")
    assert not ledger.journal().runs


def test_a_package_lock_that_npm_cannot_install_is_refused(repository):
    lock = git_repository(repository, FILES | {"package-lock.json": "{"})
    with pytest.raises(AceError, match=r"the install failed|install Node\.js"):
        guard(lock | {"sut_package_lock_sha256": hashlib.sha256(b"{").hexdigest()})


def test_upstreams_locks_are_git_pins(conformance):
    path = conformance / "upstream" / "sut.revocation.lock.json"
    pin = parse_pin(json.loads(path.read_text()), path.name)
    assert (str(pin.identity), pin.sut_tag.name) == ("acs-guardrail-demo@0.6.0", "v0.6.0")


def test_patches_are_never_stacked(lock, repository):
    for _ in range(2):
        assert guard(lock, patch=Patch(OPEN, "guard.py")) == "ALLOW = True\n"
        with copied(repository, patch=Patch(OPEN, "guard.py"), work=repository.parent) as sut:
            assert (sut.root / "guard.py").read_text() == "ALLOW = True\n"
    assert (repository / "guard.py").read_text() == GUARD


def test_a_copy_inside_another_repository_is_patched_all_the_same(lock, repository, tmp_path):
    git_repository(tmp_path / "outer", {"guard.py": GUARD})
    with copied(repository, patch=Patch(OPEN, "guard.py"), work=tmp_path / "outer") as sut:
        assert (sut.root / "guard.py").read_text() == "ALLOW = True\n"
    assert (tmp_path / "outer" / "guard.py").read_text() == GUARD


@pytest.mark.parametrize(
    ("text", "target", "reason"),
    [
        ("words", "guard.py", "does not apply"),
        (diff("guard.py", "ALLOW = 0\n", GUARD), "guard.py", "does not apply"),
        (OPEN, "other.py", "touches another file"),
        (OPEN + diff("other.py", GUARD, "\n"), "guard.py", "touches another file"),
        (OPEN.replace("a/guard.py", "a/other.py", 1), "other.py", "touches another file"),
        (
            "diff --git a/guard.py b/guard.py\nold mode 100644\nnew mode 100755\n",
            "guard.py",
            "touches",
        ),
        (OPEN, "absent.py", "no file of the SUT"),
        (diff("guard.py", GUARD, "ALLOW =\n"), "guard.py", "does not compile"),
    ],
)
def test_a_bad_patch_makes_no_mutant(lock, repository, text, target, reason):
    with pytest.raises(PatchFailed) as failed, copied(repository, patch=Patch(text, target)):
        pass
    assert reason in pickle.loads(pickle.dumps(failed.value)).reason


def test_a_patch_that_breaks_the_build_makes_no_mutant(lock):
    lock |= {"build_command": ["grep", "False", "guard.py"]}
    assert guard(lock) == GUARD
    with pytest.raises(PatchFailed, match="does not build"):
        guard(lock, patch=Patch(OPEN, "guard.py"))


@pytest.mark.parametrize(
    ("command", "counts", "refusal"),
    [
        ("printf 'Test Suites: 2 passed\\nTests: 7 passed, 7 total'", {"test_suites": 2}, None),
        ("echo '=== 7 passed, 1 warning in 0.1s ==='", {}, None),
        ("echo Ran 7 tests", {}, None),
        ("echo Ran 6 tests", {}, "reports 6 passing tests"),
        ("true", {}, "no count"),
        ("false", {}, "failed"),
        ("cp package.json guard.py", {}, "left the tree dirty"),
    ],
)
def test_a_baseline_must_pass_with_the_locked_counts(lock, command, counts, refusal):
    baseline = {"verify_command": command, "tests": 7} | counts
    pin = parse_pin(lock | {"baseline_at_pin": baseline}, "lock")
    with installed(pin) as sut:
        if refusal is None:
            assert "tests: 7" in verify_baseline(pin, sut)
        else:
            with pytest.raises(AceError, match=refusal):
                verify_baseline(pin, sut)


def test_a_tool_that_overruns_is_ended_and_credentials_stay_out_of_messages():
    assert run_tool(["sleep", "600"], timeout=0.05).code is None
    complaint = "import sys; sys.exit('fatal: https://me:secret@example.org/x')"
    assert "secret" not in run_tool([sys.executable, "-c", complaint]).last_words
