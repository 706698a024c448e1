"""Archives to verify, to damage and to forge, and small revocation runs to put in them."""

import base64
import json
import zipfile
from hashlib import sha256

from ace.adapters.revocation.reference import observe
from ace.app import api
from ace.ledger.appending import import_run
from ace.ledger.dsse import Payload, sign_envelope
from ace.ledger.keys import new_signer
from ace.schemas.events import CaseRecord, Sut, citation
from ace.schemas.revocation import layout
from ace.schemas.revocation.schedule import authority, read_steps, schedule
from support.runs import OPENED, add_run

SIGNER = new_signer("example.org/tests")
KEYS = [SIGNER.verifier]
STRANGER = new_signer("example.org/tests")
"""Has the same name, which must count for nothing."""

SCHEDULES = {
    "late-commit": "start a e1; revoke a; commit a e1",
    "early-commit": "start a e1; commit a e1; revoke a",
    "late-start": "revoke a; start a e1",
}


def write_keys(folder):
    (folder / "k.key").write_bytes(SIGNER.file())
    (folder / "k.pub").write_text(f"{SIGNER.verifier.line}\n")
    (folder / "stranger.pub").write_text(f"{STRANGER.verifier.line}\n")


def add_reported(ledger, salt="", count=2):
    """A run of no track, with a report."""
    digest = add_run(ledger, count, salt)
    ledger.add_report(digest, "none-1", json.dumps({"of": digest, "salt": salt}).encode())
    return digest


def add_gate(ledger, *members):
    cases = [CaseRecord(member[:8], {}, [citation("member", member)]) for member in members]
    return import_run(ledger, OPENED, cases, None)


def add_revocation(ledger, fault=None, version="1.0", evaluators=(None,), names=SCHEDULES):
    """What the reference runtime does with three schedules, as the run `runtime@version`."""
    scenarios = [
        schedule(name, "test", [authority("a")], read_steps(SCHEDULES[name])) for name in names
    ]
    cases = [CaseRecord(it["id"], it, layout.entries_of(observe(it, fault))) for it in scenarios]
    sut = Sut(name="runtime", version=version)
    digest = import_run(ledger, layout.open_run("0" * 64, layout.EXTERNAL, sut=sut), cases, None)
    ledger.bring_forward(digest, str(sut))
    for evaluator in evaluators:
        api.replay(ledger, digest, evaluator=evaluator)
    return digest


def files_of(path):
    if path.is_dir():
        found = (file for file in path.rglob("*") if file.is_file())
        return {file.relative_to(path).as_posix(): file.read_bytes() for file in found}
    with zipfile.ZipFile(path) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist()}


def pack(path, files, method=zipfile.ZIP_STORED):
    """As a zip or as a folder, by the path. `files` is a mapping, or pairs that may repeat."""
    pairs = files.items() if isinstance(files, dict) else files
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", method) as zipped:
            for name, data in pairs:
                zipped.writestr(name, data)
    else:
        for name, data in pairs:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def statement_of(files):
    return json.loads(base64.b64decode(json.loads(files["attestation.json"])["payload"]))


def signed_anew(files, edit=lambda statement: None, signer=SIGNER):
    """The files with an attestation that fits them, as someone who holds the key could forge."""
    statement = statement_of(files)
    statement["subject"] = [
        {"name": name, "digest": {"sha256": sha256(data).hexdigest()}}
        for name, data in files.items()
        if name != "attestation.json"
    ]
    edit(statement)
    payload = Payload("application/vnd.in-toto+json", json.dumps(statement).encode())
    return files | {"attestation.json": sign_envelope(payload, signer)}
