"""An RFC 3161 authority: `openssl ts` behind a server on loopback."""

import re
import subprocess
import threading
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509 import ExtendedKeyUsageOID as Usage

CONFIG = """
[tsa]
default_tsa = ours
[ours]
serial = serial
signer_cert = tsa.pem
certs = between.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = {digests}
ess_cert_id_alg = sha256
"""


def certify(folder, file, name, issuer, *, years, usage=None):
    """Write FILE.pem and FILE.key. With a `usage` it is a leaf, and without an issuer a root."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    issuer_name, issuer_key = issuer or (subject, key)
    start, end = (datetime(year, 1, 1) for year in years)
    builder = x509.CertificateBuilder(
        issuer_name, subject, key.public_key(), x509.random_serial_number(), start, end
    ).add_extension(x509.BasicConstraints(ca=not usage, path_length=None), critical=True)
    if usage:
        builder = builder.add_extension(x509.ExtendedKeyUsage([usage]), critical=True)
    certificate = builder.sign(issuer_key, hashes.SHA256())
    (folder / f"{file}.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / f"{file}.key").write_bytes(private)
    return subject, key


class Authority:
    """Its certificate is two steps from its root, and its tokens carry the step between."""

    def __init__(self, folder, digests="sha256", years=(2020, 2120), usage=Usage.TIME_STAMPING):
        folder.mkdir(exist_ok=True)
        self.folder, self.root, self.leaf = folder, folder / "root.pem", folder / "tsa.pem"
        (folder / "tsa.cnf").write_text(CONFIG.format(digests=digests))
        root = certify(folder, "root", "root.example", None, years=years)
        between = certify(folder, "between", "between.example", root, years=years)
        certify(folder, "tsa", "clock.example", between, years=years, usage=usage)

    def openssl(self, words):
        command = ["openssl", *words.split()]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True).stdout

    def reply(self, query):
        (self.folder / "query").write_bytes(query)
        return self.openssl("ts -reply -config tsa.cnf -queryfile query")

    def resigned(self, reply, time):
        """Another authority's reply, as this one would have given it at `time`."""
        (self.folder / "reply").write_bytes(reply)
        self.openssl("ts -reply -in reply -token_out -out token")
        info = self.openssl("cms -verify -noverify -inform DER -in token")
        (self.folder / "info").write_bytes(re.sub(rb"\d{14}Z", time.encode(), info))
        body = bytes.fromhex("3003020100") + self.openssl(
            "cms -sign -cades -binary -nodetach -in info -econtent_type id-smime-ct-TSTInfo"
            " -signer tsa.pem -inkey tsa.key -certfile between.pem -outform DER"
        )
        return b"\x30\x82" + len(body).to_bytes(2) + body


@contextmanager
def serving(answer):
    """Yields a URL and the requests that reach it, each as its headers and its body.

    `answer` gives a body, the pieces of one, a status, or None to hang up.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            query = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append((self.headers, query))
            body = answer(query)
            if body is not None:
                self.send_response(body if isinstance(body, int) else 200)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                if not isinstance(body, int):
                    self.wfile.writelines([body] if isinstance(body, bytes) else body)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/tsa", requests
        finally:
            server.shutdown()
