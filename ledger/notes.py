"""C2SP signed notes, and the checkpoints that they carry (c2sp.org/signed-note, tlog-checkpoint).

A note is refused if the signature of a trusted key fails, or if it has none of a trusted key.
Well-formed signatures of other keys are ignored.
"""

import re
from dataclasses import dataclass

from ace.ledger.keys import Keys, Signer, Verifier, from_base64, is_key_name, to_base64
from ace.schemas.errors import AceError, Tampered

MAX_NOTE_BYTES = 64 << 10
MAX_SIGNATURES = 100

JOURNAL_ORIGIN = "ace/journal/"
RUN_ORIGIN = "ace/run/"

_DASH = "\N{EM DASH} "
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f]")
_SIZE = re.compile("0|[1-9][0-9]{0,19}")


def sign_note(text: str, signer: Signer) -> bytes:
    signature = signer.verifier.id + signer.key.sign(text.encode())
    return f"{text}\n{_DASH}{signer.name} {to_base64(signature)}\n".encode()


def open_note(note: bytes, keys: Keys, where: str) -> tuple[str, Verifier | None]:
    """The note's text, and the key that signed it. Without `keys`, only its form is checked."""
    text, signatures = _split(note, where)
    signers = []
    for name, signature in signatures:
        for key in keys:
            known = key if key.named else Verifier(name, key.public)
            if (known.name, known.id) == (name, signature[:4]):
                if not key.verifies(signature[4:], text.encode()):
                    raise Tampered(f"{where}: is not what {key} signed", "get a true copy")
                signers.append(key)
    if keys and not signers:
        raise unsigned(where, keys)
    return text, signers[0] if signers else None


def unsigned(where: str, keys: Keys) -> Tampered:
    problem = f"{where}: is not signed by {' or '.join(map(str, keys))}"
    return Tampered(problem, "either it was changed, or that is the wrong key")


def _split(note: bytes, where: str) -> tuple[str, list[tuple[str, bytes]]]:
    malformed = AceError(f"{where}: not a signed note", "give what `ace checkpoint` printed")
    try:
        whole = note.decode()
    except UnicodeDecodeError:
        raise malformed from None
    text, blank, block = whole.rpartition("\n\n")
    *lines, rest = block.split("\n")
    if _CONTROL.search(whole) or not blank or rest or not 0 < len(lines) <= MAX_SIGNATURES:
        raise malformed
    signatures = []
    for line in lines:
        name, _, encoded = line.removeprefix(_DASH).partition(" ")
        signature = from_base64(encoded) or b""
        if not (line.startswith(_DASH) and is_key_name(name) and len(signature) > 4):
            raise malformed
        signatures.append((name, signature))
    return f"{text}\n", signatures


@dataclass(frozen=True)
class Checkpoint:
    """Says that the first `size` events of the log `origin` have this RFC 6962 root."""

    origin: str
    size: int
    root: bytes

    def signed(self, signer: Signer) -> bytes:
        return sign_note(f"{self.origin}\n{self.size}\n{to_base64(self.root)}\n", signer)


def open_checkpoint(note: bytes, keys: Keys, where: str) -> tuple[Checkpoint, Verifier | None]:
    text, signer = open_note(note, keys, where)
    lines = text[:-1].split("\n")
    if len(lines) >= 3 and all(lines) and _SIZE.fullmatch(lines[1]):
        root = from_base64(lines[2]) or b""
        if len(root) == 32:
            return Checkpoint(lines[0], int(lines[1]), root), signer
    raise AceError(f"{where}: not a checkpoint", "give what `ace checkpoint` printed")
