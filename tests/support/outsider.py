"""Checks an archive from its reference page alone, with the libraries of others, not ours."""

import json
import zipfile
from base64 import b64decode
from hashlib import sha256

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pymerkle import InmemoryTree


def check(path, public_key_line):
    """The origin of each log in the zip. Raises if anything is wrong."""
    name, key_id, encoded = public_key_line.strip().split("+", 2)
    typed_key = b64decode(encoded)
    assert sha256(name.encode() + b"\n" + typed_key).hexdigest()[:8] == key_id
    key = Ed25519PublicKey.from_public_bytes(typed_key[1:])
    with zipfile.ZipFile(path) as zipped:
        files = {member: zipped.read(member) for member in zipped.namelist()}

    envelope = json.loads(files.pop("attestation.json"))
    kind, body = envelope["payloadType"].encode(), b64decode(envelope["payload"])
    signed = b" ".join([b"DSSEv1", b"%d" % len(kind), kind, b"%d" % len(body), body])
    key.verify(b64decode(envelope["signatures"][0]["sig"]), signed)
    statement = json.loads(body)
    assert kind == b"application/vnd.in-toto+json"
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    subjects = {one["name"]: one["digest"]["sha256"] for one in statement["subject"]}
    assert subjects == {member: sha256(data).hexdigest() for member, data in files.items()}

    origins = []
    for folder in (member[: -len("/checkpoint")] for member in files if "checkpoint" in member):
        text, signature_line = files[f"{folder}/checkpoint"].decode().split("\n\n")
        dash, signer, signature = signature_line.split()
        assert (dash, signer, b64decode(signature)[:4].hex()) == ("\u2014", name, key_id)
        key.verify(b64decode(signature)[4:], f"{text}\n".encode())
        origin, size, root = text.split("\n")
        assert (int(size), b64decode(root)) == _tree_head(files[f"{folder}/events.jsonl"])
        if folder != "journal":
            assert origin == f"ace/run/{b64decode(root).hex()}" == f"ace/run/{folder[5:]}"
        origins.append(origin)
    return origins


def _tree_head(log):
    *lines, rest = log.split(b"\n")
    assert rest == b""
    tree, prev = InmemoryTree(algorithm="sha256"), "0" * 64
    for seq, line in enumerate(lines):
        event = json.loads(line)
        assert (rfc8785.dumps(event), event["seq"], event["prev"]) == (line, seq, prev)
        prev = sha256(b"\0" + line).hexdigest()
        tree.append_entry(line)
    return len(lines), tree.get_root()
