"""A signature never makes evidence look better than it is, and a name means one run."""

import base64
import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from ace.app import api
from ace.app.cli.audit import _run_json
from ace.app.pages.audit import audit_page
from ace.app.runs import history
from ace.app.tracks.registry import track
from ace.app.tracks.track import Track, Version
from ace.ledger.keys import new_signer
from ace.schemas.errors import AceError, Tampered
from support.archives import (
    KEYS,
    SIGNER,
    add_revocation,
    files_of,
    pack,
    statement_of,
    write_keys,
)
from support.revocation_recordings import STRICT, UPSTREAM

PIN = "openai-agents@0.21.0"


@pytest.fixture
def run(ledger, tmp_path):
    """A failing run of the ledger, which is also in `a.zip`."""
    write_keys(tmp_path)
    digest = add_revocation(ledger, "commit_bypass")
    api.archive(ledger, [digest], SIGNER, tmp_path / "a.zip")
    return digest


def test_a_backdated_archive_is_not_signed_anew(run, ledger, tmp_path):
    files = files_of(tmp_path / "a.zip")
    statement, envelope = statement_of(files), json.loads(files["attestation.json"])
    statement["predicate"]["runs"][0]["sealed"] = "2020-01-01T00:00:00Z"
    envelope["payload"] = base64.b64encode(json.dumps(statement).encode()).decode()
    forged = pack(tmp_path / "forged", files | {"attestation.json": json.dumps(envelope).encode()})
    for source in (forged, f"{forged}::latest", f"{forged}::{run[:8]}"):
        with pytest.raises(AceError, match="--old-key"):
            api.archive(ledger, [source], SIGNER, tmp_path / "b.zip")
        with pytest.raises(Tampered, match="is not signed by"):
            api.archive(ledger, [source], SIGNER, tmp_path / "b.zip", keys=KEYS)
    assert not (tmp_path / "b.zip").exists()


def test_a_report_that_the_events_do_not_give_is_not_signed(run, ledger, tmp_path):
    good = api.replay(ledger, add_revocation(ledger, version="2.0"))
    api.replay(ledger, run, out=tmp_path / "bundle")
    (tmp_path / "bundle" / "report.json").write_bytes(good.report_bytes)
    ledger.add_report(run, good.evaluator.version, good.report_bytes)
    for sources in ([tmp_path / "bundle"], [run], None):
        with pytest.raises(Tampered, match="not the report that the events give"):
            api.archive(ledger, sources, SIGNER, tmp_path / "b.zip")
    assert not (tmp_path / "b.zip").exists()


def test_every_signer_stays_with_a_run(ace, run, tmp_path):
    second, third = new_signer("second"), new_signer("third")
    signers = [str(key.verifier) for key in (SIGNER, second, third)]
    with api.throwaway_ledger() as theirs:
        api.restore(theirs, tmp_path / "a.zip", KEYS)
        api.archive(theirs, ["latest"], second, tmp_path / "b.zip")
        api.archive(theirs, [tmp_path / "b.zip"], third, tmp_path / "c.zip", keys=[second.verifier])
    (tmp_path / "third.pub").write_text(third.verifier.line)
    audit = ("audit", "c.zip", "--key", "third.pub")
    assert ace(*audit, "--json").json["runs"][0]["origin"] == signers[:2]
    assert f"restored from {signers[0]}, by way of {signers[1]}" in ace(*audit).out
    with api.open_ledger(tmp_path / "last.db") as last:
        api.restore(last, tmp_path / "c.zip", [third.verifier])
        assert list(api.list_runs(last)[0].origin) == signers
    assert f"restored from {signers[0]}" in ace("runs", "--ledger", "last.db").out


def test_a_name_of_two_runs_is_refused_by_every_command_with_both_spellings(run, ledger, tmp_path):
    ledger.bring_forward(run, PIN)
    for command in (
        api.replay,
        api.verify,
        api.restore,
        lambda *arguments: api.audit(ledger, [PIN]),
        lambda *arguments: api.forget(*arguments, "why"),
        lambda *arguments: api.diff(*arguments, run),
        lambda *arguments: api.archive(ledger, [PIN], SIGNER, tmp_path / "b.zip"),
    ):
        with pytest.raises(AceError, match=f"write {run[:12]} or history:{PIN}"):
            command(ledger, PIN)
    assert api.replay(ledger, run[:12]).digest == run != api.replay(ledger, f"history:{PIN}").digest


def test_a_name_of_one_run_in_two_places_is_no_ambiguity(ledger):
    assert api.restore(ledger, PIN).restored
    assert api.verify(ledger, PIN).intact
    assert api.replay(ledger, PIN).digest == api.replay(ledger, history.PREFIX + PIN).digest


def test_a_name_shadows_neither_a_folder_nor_a_digest(run, ledger, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    api.replay(ledger, run, out="nightly")
    ledger.bring_forward(run, "nightly")
    assert api.replay(ledger, "nightly").digest == run
    other = add_revocation(ledger, version="2.0")
    for name in ("nightly", run[:8]):
        ledger.bring_forward(other, name)
    api.archive(ledger, None, SIGNER, "all.zip")
    for word, spelling in [
        ("nightly", "./nightly"),
        (run[:8], run[:12]),
        (f"all.zip::{run[:8]}", f"all.zip::{run[:12]}"),
    ]:
        with pytest.raises(AceError, match=f"{other[:12]} or {re.escape(spelling)}"):
            api.replay(ledger, word)
        assert api.replay(ledger, spelling).digest == run


def test_a_key_for_ones_own_archive_does_not_accuse_a_shipped_pin(run, ledger, tmp_path):
    assert api.diff(ledger, tmp_path / "a.zip", PIN, KEYS).different
    assert api.audit(ledger, [tmp_path / "a.zip", PIN], KEYS).exit_code == 0
    assert not api.verify(ledger, PIN, KEYS).intact


def test_an_audit_lists_what_was_erased(ace, run, ledger, tmp_path):
    add_revocation(ledger, version="2.0")
    api.forget(ledger, run, "to <tidy> up")
    api.archive(ledger, None, SIGNER, tmp_path / "all.zip")
    for source in ([], ["all.zip", "--key", "k.pub"]):
        audit = ace("audit", *source, "--html", "page.html")
        assert audit.code == 0
        assert re.search(rf"run {run[:12]} was forgotten on \S+ \(to <tidy> up\)", audit.out)
        page = (tmp_path / "page.html").read_text()
        assert re.search(rf"run {run[:12]} was forgotten on \S+ \(to &lt;tidy&gt; up\)", page)


def test_an_audit_says_which_stored_verdicts_the_default_would_change(ledger, monkeypatch):
    leaky = add_revocation(ledger, "commit_bypass", evaluators=(UPSTREAM,))
    add_revocation(ledger, version="2.0", evaluators=(UPSTREAM,))
    upstream = track("revocation").version(ledger.sealed(leaky).opened.contract, UPSTREAM)

    class Lenient(upstream.evaluator):
        @classmethod
        def outcome(cls, report):
            found = super().outcome(report)
            return replace(found, cases=[replace(case, verdict="PASS") for case in found.cases])

    real = Track.version
    default = Version(STRICT, Lenient, upstream.contracts)
    monkeypatch.setattr(
        Track,
        "version",
        lambda self, contract, name=None: (
            real(self, contract, name) if name == UPSTREAM else default
        ),
    )
    audit = api.audit(ledger)
    changed, same = (_run_json(run)["default_changes"] for run in audit.runs)
    assert (audit.exit_code, changed["cases"], same) == (0, ["late-commit"], None)
    [notice] = audit.notices
    assert f"{leaky[:12]} was judged by {UPSTREAM}; today's default, {STRICT}, gives" in notice
    assert b"another verdict for 1 case, such as late-commit" in audit_page(audit)


@pytest.mark.parametrize("change", ["none", "litter", "report", "signature", "added", "missing"])
def test_the_check_without_ace_fails_as_a_script(run, tmp_path, change):
    manual = (Path(__file__).parents[2] / "docs/reference" / "archives.md").read_text()
    script = re.search(r"without ace\n.*?```sh\n(.*?)```", manual, re.S)[1]
    files = files_of(tmp_path / "a.zip")
    report = next(name for name in files if "/reports/" in name)
    envelope = json.loads(files["attestation.json"])
    envelope["signatures"][0]["sig"] = base64.b64encode(bytes(64)).decode()
    changed = {
        "none": files,
        "litter": files | {"__MACOSX/._README.txt": b"", "runs/.DS_Store": b""},
        "report": files | {report: files[report].replace(b"VIOLATION", b"PASS")},
        "signature": files | {"attestation.json": json.dumps(envelope).encode()},
        "added": files | {"more": b""},
        "missing": {"more" if name == report else name: data for name, data in files.items()},
    }
    pack(tmp_path / "evidence.zip", changed[change])
    (tmp_path / "evidence.pub").write_text(f"{SIGNER.verifier.line}\n")
    done = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode == 0) == (change in ("none", "litter")), done
