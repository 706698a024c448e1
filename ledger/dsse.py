"""DSSE envelopes (github.com/secure-systems-lab/dsse), signed with Ed25519."""

from typing import Annotated, NamedTuple

from pydantic import Field

from ace.ledger.keys import Keys, Signer, Verifier, from_base64, to_base64
from ace.ledger.notes import MAX_SIGNATURES, unsigned
from ace.schemas import ijson
from ace.schemas.canonical import canonical, sha256
from ace.schemas.errors import AceError, Tampered
from ace.schemas.model import OpenModel, validated

_URL_SAFE = str.maketrans("-_", "+/")
_REMEDY = "get a true copy"


class _Signature(OpenModel):
    sig: str


class _Envelope(OpenModel):
    payload: str
    payload_type: str = Field(alias="payloadType")
    signatures: Annotated[list[_Signature], Field(max_length=MAX_SIGNATURES)]


class Payload(NamedTuple):
    type: str
    body: bytes

    @property
    def pae(self) -> bytes:
        """The pre-authentication encoding: the bytes that are signed."""
        kind = self.type.encode()
        return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(self.body), self.body)


def sign_envelope(payload: Payload, signer: Signer) -> bytes:
    # The `keyid` is a hint that is not signed and that ace never reads. securesystemslib demands
    # one, and this is the id that it gives a key.
    public = {"public": signer.verifier.public.hex()}
    keyid = sha256(canonical({"keytype": "ed25519", "keyval": public, "scheme": "ed25519"}))
    signatures = [{"keyid": keyid, "sig": to_base64(signer.key.sign(payload.pae))}]
    return canonical(
        {"payload": to_base64(payload.body), "payloadType": payload.type, "signatures": signatures}
    )


def open_envelope(data: bytes, keys: Keys, where: str) -> tuple[Payload, Verifier | None]:
    """The payload, and the key that signed it. Without `keys`, only the form is checked."""
    try:
        envelope = validated(_Envelope, ijson.parse(data, where), where)
    except AceError as error:
        raise Tampered(error.problem, _REMEDY) from None
    body = _decoded(envelope.payload)
    if body is None:
        raise Tampered(f"{where}: the payload is not base64", _REMEDY)
    payload = Payload(envelope.payload_type, body)
    if not keys:
        return payload, None
    signed = payload.pae
    for signature in envelope.signatures:
        for key in keys:
            if key.verifies(_decoded(signature.sig) or b"", signed):
                return payload, key
    raise unsigned(where, keys)


def _decoded(text: str) -> bytes | None:
    """Either alphabet, but not a mix of the two."""
    if "+" not in text and "/" not in text:
        text = text.translate(_URL_SAFE)
    return from_base64(text + "=" * (-len(text) % 4) if "=" not in text else text)
