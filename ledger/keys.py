"""Ed25519 keys, named and written as C2SP signed notes name and write them.

cryptography is slow to import and most commands check no signature, so it is imported late.
"""

import base64
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ace.schemas.errors import AceError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_ED25519 = b"\x01"
_NAME_LINE = "name: "


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_base64(text: str) -> bytes | None:
    """None unless `text` is the one way to write some bytes, so no changed character is missed."""
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        return None
    return data if to_base64(data) == text else None


def is_key_name(name: str) -> bool:
    return name.isprintable() and name.split() == [name] and "+" not in name


@dataclass(frozen=True)
class Verifier:
    """A public key."""

    name: str
    public: bytes

    @property
    def id(self) -> bytes:
        return hashlib.sha256(f"{self.name}\n".encode() + _ED25519 + self.public).digest()[:4]

    @property
    def line(self) -> str:
        """Its line in a public key file."""
        return f"{self}+{to_base64(_ED25519 + self.public)}"

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}"

    def verifies(self, signature: bytes, message: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            Ed25519PublicKey.from_public_bytes(self.public).verify(signature, message)
        except InvalidSignature:
            return False
        return True


Keys = Sequence[Verifier]
"""The keys that the user trusts. Any one of them suffices."""


def parse_verifiers(text: str, where: str) -> list[Verifier]:
    """A public key file. A refusal never quotes it, since it may be a private key."""
    if "PRIVATE KEY-----" in text or "PRIVATE+KEY+" in text:
        raise AceError(f"{where}: is a private key", "name the .pub file that was made with it")
    found = [
        _verifier(line.strip(), f"{where}, line {number}")
        for number, line in enumerate(text.split("\n"), 1)
        if line.split()[:1] not in ([], ["#"])
    ]
    if not found:
        raise AceError(f"{where}: holds no key", "name the .pub file that `ace keygen` wrote")
    return found


def _verifier(line: str, where: str) -> Verifier:
    name, _, rest = line.partition("+")
    key_id, _, encoded = rest.partition("+")
    key = from_base64(encoded)
    if not (key and is_key_name(name)):
        raise AceError(
            f"{where}: not a public key", "write it as NAME+ID+KEY, as `ace keygen` does"
        )
    if key[:1] != _ED25519 or len(key) != 33:
        raise AceError(f"{where}: not an Ed25519 key", "ace checks no other kind")
    verifier = Verifier(name, key[1:])
    if key_id != verifier.id.hex():
        raise AceError(f"{where}: the key's id does not fit its name and bytes", "get a true copy")
    return verifier


@dataclass(frozen=True)
class Signer:
    """A private key."""

    name: str
    key: "Ed25519PrivateKey" = field(repr=False)

    @property
    def verifier(self) -> Verifier:
        return Verifier(self.name, self.key.public_key().public_bytes_raw())

    def file(self, passphrase: bytes | None = None) -> bytes:
        """A `name:` line, then PKCS#8 PEM."""
        from cryptography.hazmat.primitives import serialization as forms

        lock = forms.BestAvailableEncryption(passphrase) if passphrase else forms.NoEncryption()
        pem = self.key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, lock)
        return f"{_NAME_LINE}{self.name}\n".encode() + pem


def new_signer(name: str) -> Signer:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    if not is_key_name(name):
        remedy = "give a --name without spaces or +, such as example.com/evidence"
        raise AceError(f"a key cannot be named {name!r}", remedy)
    return Signer(name, Ed25519PrivateKey.generate())


def parse_signer(text: str, where: str, passphrase: Callable[[], bytes]) -> Signer:
    """A private key file. `passphrase` is called only if the key is encrypted."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    remedy = "name the .key file that `ace keygen` wrote"
    first, _, pem = text.lstrip().partition("\n")
    name = first.removeprefix(_NAME_LINE).strip()
    if "PRIVATE KEY-----" not in text:
        raise AceError(f"{where}: not a private key", remedy)
    if not (first.startswith(_NAME_LINE) and is_key_name(name)):
        raise AceError(f"{where}, line 1: the key has no name", "begin the file with `name: NAME`")
    password = passphrase() if "BEGIN ENCRYPTED" in pem else None
    try:
        key = load_pem_private_key(pem.encode(), password)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        if password is not None:
            raise AceError(f"{where}: the passphrase does not open it", "try again") from None
        raise AceError(f"{where}: the private key is damaged", remedy) from None
    if not isinstance(key, Ed25519PrivateKey):
        raise AceError(f"{where}: not an Ed25519 key", remedy)
    return Signer(name, key)
