"""Who else saw it? A further signature, which vouches for no more than its maker checked."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey

from ace.app import api
from ace.app.evidence import cosign as cosigning
from ace.ledger.archiving import write_archive
from ace.ledger.dsse import cosign_envelope
from ace.ledger.kept import whole_ledger
from ace.ledger.keys import new_signer
from ace.ledger.notes import sign_note
from ace.schemas.errors import AceError, Tampered
from support.archives import (
    KEYS,
    SIGNER,
    STRANGER,
    add_revocation,
    files_of,
    pack,
    signed_anew,
    write_keys,
)

FROZEN = Path(__file__).parents[1] / "frozen" / "format-1"
AUDITOR = new_signer("example.org/auditor")
BOTH = [*KEYS, AUDITOR.verifier]
ALIAS = replace(SIGNER, name="example.org/alias")


@pytest.fixture
def archive(ledger, tmp_path):
    """Of a run with a violation: a cosigner vouches for evidence, not for a pass."""
    write_keys(tmp_path)
    (tmp_path / "b.key").write_bytes(AUDITOR.file())
    (tmp_path / "b.pub").write_text(AUDITOR.verifier.line)
    api.archive(ledger, [add_revocation(ledger, "commit_bypass")], SIGNER, tmp_path / "a.zip")
    return tmp_path / "a.zip"


def blindly_cosigned(files):
    return files | {
        "attestation.json": cosign_envelope(files["attestation.json"], AUDITOR, None, "")
    }


def test_from_a_cosignature_to_two_signers(ace, archive):
    before = archive.read_bytes()
    cosign = ("cosign", "a.zip", "--key", "b.key", "--out", "b.zip")
    assert ace(*cosign).refused("--trust")
    assert ace(*cosign, "--trust", "stranger.pub").code == 1
    told = ace(*cosign, "--trust", "k.pub", "--json").json
    assert ([*told["trusted"], told["signer"]], archive.read_bytes()) == ([*map(str, BOTH)], before)
    two = ("--key", "k.pub", "--key", "b.pub", "--signers", "2")
    for command in ("verify", "audit"):
        enough, short = ace(command, "b.zip", *two), ace(command, "a.zip", *two)
        assert (enough.code, enough.out.count("Signed by")) == (0, 2)
        assert (short.code, "needs 2 signers" in short.out) == (1, True)
        assert "TAMPERED" not in short.out


@pytest.mark.parametrize("out", ["b.zip", "b"])
def test_only_the_envelope_changes_and_either_key_suffices(ledger, archive, tmp_path, out):
    littered = pack(tmp_path / "folder", files_of(archive) | {".DS_Store": b"never checked"})
    api.cosign(ledger, littered, KEYS, AUDITOR, tmp_path / out)
    old, new = files_of(archive), files_of(tmp_path / out)
    changed = {name for name in old | new if old.get(name) != new.get(name)}
    assert changed - {".gitattributes"} == {"attestation.json"}
    for key in BOTH:
        found = api.verify(ledger, tmp_path / out, [key])
        assert (found.problems, found.signer) == ([], str(key))
    theirs = [SSlibKey.from_crypto(one.key.public_key()) for one in (SIGNER, AUDITOR)]
    assert len(Envelope.from_dict(json.loads(new["attestation.json"])).verify(theirs, 2)) == 2


def test_a_key_counts_once(ledger, archive, tmp_path):
    files = files_of(archive)
    envelope = json.loads(files["attestation.json"])
    envelope["signatures"] += [envelope["signatures"][0] | {"keyid": "another"}]
    twice = pack(tmp_path / "twice", files | {"attestation.json": json.dumps(envelope).encode()})
    note = api.checkpoint(ledger, SIGNER)
    (tmp_path / "note").write_bytes(note + api.checkpoint(ledger, ALIAS).partition(b"\n\n")[2])
    for keys in (KEYS * 2, [*KEYS, ALIAS.verifier], [*BOTH, ALIAS.verifier]):
        for what in ({"archive": twice}, {"since": tmp_path / "note"}):
            found = api.verify(ledger, keys=keys, signers=2, **what)
            assert ("needs 2 signers" in found.problems[0], len(found.signatures)) == (True, 1)
    for source in (archive, tmp_path / "note"):
        with pytest.raises(AceError, match="signed by this key already"):
            api.cosign(ledger, source, KEYS, ALIAS, tmp_path / "again")
    assert not (tmp_path / "again").exists()


def test_a_strangers_cosignature_does_not_count(ledger, archive, tmp_path):
    api.cosign(ledger, archive, KEYS, STRANGER, tmp_path / "b.zip")
    assert not api.verify(ledger, tmp_path / "b.zip", BOTH, signers=2).intact


@pytest.mark.parametrize("changed", ["events.jsonl", "checkpoint", ".json", "README.txt", "added"])
def test_a_tampered_archive_is_not_cosigned_nor_saved_by_it(ledger, archive, tmp_path, changed):
    files = files_of(archive)
    name = next((name for name in files if name.endswith(changed)), changed)
    files[name] = b" " + files.get(name, b"")
    with pytest.raises(Tampered, match="not cosigned"):
        api.cosign(ledger, pack(tmp_path / "bad", files), KEYS, AUDITOR, tmp_path / "b.zip")
    assert not (tmp_path / "b.zip").exists()
    forced = pack(tmp_path / "forced", blindly_cosigned(files))
    for keys in (KEYS, BOTH, [AUDITOR.verifier]):
        assert not api.verify(ledger, forced, keys, signers=len(keys)).intact


def test_a_cosignature_excuses_no_foreign_checkpoint(ledger, archive, tmp_path):
    files = files_of(archive)
    name = next(name for name in files if name.endswith("checkpoint"))
    files[name] = sign_note(files[name].decode().partition("\n\n")[0] + "\n", STRANGER)
    forced = pack(tmp_path / "forced", blindly_cosigned(signed_anew(files)))
    assert "checkpoint: is not signed by" in api.verify(ledger, forced, BOTH).problems[0]


@pytest.mark.parametrize(("report", "refusal"), [(b"{}", Tampered), (None, AceError)])
def test_what_does_not_pass_an_audit_is_not_cosigned(ledger, tmp_path, report, refusal):
    digest = add_revocation(ledger, evaluators=())
    if report:
        ledger.add_report(digest, "revocation-0.4.0", report)
    write_archive(tmp_path / "a.zip", *whole_ledger(ledger), SIGNER, zipped=True)
    assert api.verify(ledger, tmp_path / "a.zip", KEYS).intact
    with pytest.raises(AceError, match="not cosigned") as raised:
        api.cosign(ledger, tmp_path / "a.zip", KEYS, AUDITOR, tmp_path / "b.zip")
    assert (type(raised.value), (tmp_path / "b.zip").exists()) == (refusal, False)


def test_a_file_changed_after_the_audit_is_not_copied(ledger, archive, tmp_path, monkeypatch):
    folder, audit = pack(tmp_path / "folder", files_of(archive)), cosigning.audit_opened

    def then_change(*arguments):
        found = audit(*arguments)
        next(folder.rglob("events.jsonl")).write_bytes(b"{}\n")
        return found

    monkeypatch.setattr(cosigning, "audit_opened", then_change)
    with pytest.raises(Tampered, match="not the file that was signed"):
        api.cosign(ledger, folder, KEYS, AUDITOR, tmp_path / "b.zip")
    assert not (tmp_path / "b.zip").exists()


def test_nothing_is_overwritten(ledger, archive, tmp_path):
    (tmp_path / "note").write_bytes(api.checkpoint(ledger, SIGNER))
    for source in (archive, tmp_path / "note"):
        for out in (source, tmp_path / "k.pub"):
            before = out.read_bytes()
            with pytest.raises(AceError, match="already exists"):
                api.cosign(ledger, source, KEYS, AUDITOR, out)
            assert out.read_bytes() == before


def test_what_was_released_can_be_cosigned(ledger, archive, tmp_path):
    old = api.read_keys(FROZEN / "signer.pub")
    two = {"keys": [*old, AUDITOR.verifier], "signers": 2}
    api.cosign(ledger, FROZEN / "archive.zip", old, AUDITOR, tmp_path / "b.zip")
    assert api.audit(ledger, [tmp_path / "b.zip"], **two).exit_code == 0
    with pytest.raises(Tampered, match=r"not cosigned: .* was replaced"):
        api.cosign(ledger, FROZEN / "checkpoint", old, AUDITOR, tmp_path / "note")
    with api.open_ledger(shutil.copy(FROZEN / "ledger.db", tmp_path)) as frozen:
        api.cosign(frozen, FROZEN / "checkpoint", old, AUDITOR, tmp_path / "note")
        assert api.verify(frozen, since=tmp_path / "note", **two).intact
        assert not api.verify(frozen, since=FROZEN / "checkpoint", **two).intact
