"""HMAC-SHA256 for envelopes and Ed25519 for capabilities and grants, both over RFC 8785 JSON."""

import base64
import hmac
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from ace.schemas.canonical import canonical
from ace.schemas.errors import AceError

from .messages import GuardError, Message, fits


class SignatureInvalidError(GuardError):
    pass


def _unsigned(message: Message) -> Message:
    return {name: member for name, member in message.items() if name != "signature"}


def _signature(algorithm: str, key_id: str, value: bytes) -> Message:
    return {"algorithm": algorithm, "key_id": key_id, "value": base64.b64encode(value).decode()}


class EnvelopeSigner:
    """Each session has a key of its own, derived from one secret."""

    def __init__(self, root_secret: bytes, key_id: str) -> None:
        self._root_secret = root_secret
        self._key_id = key_id
        self._keys: dict[str, bytes] = {}

    def sign(self, envelope: Message, session_id: str, part: str = "params") -> Message:
        signature = self._signature(envelope, session_id, part)
        return envelope | {part: envelope[part] | {"signature": signature}}

    def verify(self, envelope: Message) -> None:
        given = envelope["params"].get("signature")
        right = self._signature(envelope, envelope["params"]["metadata"]["session_id"], "params")
        if not fits(given, right | {"value": str}):
            raise SignatureInvalidError("SIGNATURE_MALFORMED")
        if not hmac.compare_digest(given["value"].encode(), right["value"].encode()):
            raise SignatureInvalidError("SIGNATURE_INVALID")

    def _signature(self, envelope: Message, session_id: str, part: str) -> Message:
        if session_id not in self._keys:
            derivation = HKDF(SHA256(), 32, salt=None, info=session_id.encode())
            self._keys[session_id] = derivation.derive(self._root_secret)
        signed = canonical(envelope | {part: _unsigned(envelope[part])})
        mac = hmac.digest(self._keys[session_id], signed, "sha256")
        return _signature("HMAC-SHA256", self._key_id, mac)


@dataclass(frozen=True)
class TrustedKey:
    key_id: str
    key: Ed25519PublicKey

    @property
    def signature_shape(self) -> Message:
        return {"algorithm": "Ed25519", "key_id": self.key_id, "value": str}

    def signed(self, message: Message) -> bool:
        text = message["signature"]["value"]
        try:
            value = base64.b64decode(text, validate=True)
            self.key.verify(value, canonical(_unsigned(message)))
        except (ValueError, AceError, InvalidSignature):
            return False
        # Base64 has several spellings of one value, and only one of them is the signature.
        return bool(base64.b64encode(value).decode() == text)


class Issuer:
    """Signs capabilities or grants. The guard is given only its `trusted` half."""

    def __init__(self, key_id: str) -> None:
        self._key = Ed25519PrivateKey.generate()
        self.trusted = TrustedKey(key_id, self._key.public_key())

    def sign(self, message: Message) -> Message:
        value = self._key.sign(canonical(message))
        return message | {"signature": _signature("Ed25519", self.trusted.key_id, value)}
