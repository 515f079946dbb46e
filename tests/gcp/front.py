"""A local HTTPS proxy that answers for Google's host names from the sandbox, and forwards nothing anywhere else.

With it, the real `gcp` target runs unchanged: its own host names, TLS, login and Terraform environment.
"""

import asyncio
import datetime
import json
import re
import ssl
import threading
from contextlib import contextmanager, suppress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# These are written out, and not taken from the product, so that a wrong host name is refused.
SERVICES = {
    "bigquery.googleapis.com": "bigquery",
    "cloudbilling.googleapis.com": "cloudbilling",
    "cloudkms.googleapis.com": "cloudkms",
    "cloudresourcemanager.googleapis.com": "cloudresourcemanager",
    "iam.googleapis.com": "iam",
    "iamcredentials.googleapis.com": "iamcredentials",
    "logging.googleapis.com": "logging",
    "monitoring.googleapis.com": "monitoring",
    "oauth2.googleapis.com": "oauth2",
    "pubsub.googleapis.com": "pubsub",
    "serviceusage.googleapis.com": "serviceusage",
    "storage.googleapis.com": "storage",
    "us-central1-pubsub.googleapis.com": "pubsub",
}
LOGIN = {"type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": "the-operator"}


class Front:
    def __init__(self, sandbox, folder):
        self.sandbox = sandbox
        self.folder = folder
        self.port = None
        # Each host that a client reached over TLS, with the protocol that it spoke.
        self.reached = set()
        self._tls = _server_context(folder)
        (folder / "login.json").write_text(json.dumps(LOGIN))

    @property
    def environment(self):
        proxy = f"http://127.0.0.1:{self.port}"
        certificate = str(self.folder / "certificate.pem")
        return {
            "HTTPS_PROXY": proxy,
            "grpc_proxy": proxy,
            "SSL_CERT_FILE": certificate,
            "REQUESTS_CA_BUNDLE": certificate,
            "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": certificate,
            "GOOGLE_APPLICATION_CREDENTIALS": str(self.folder / "login.json"),
        }

    async def serve(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await self._tunnel(reader, writer)
        writer.close()

    async def _tunnel(self, reader, writer):
        request = await reader.readuntil(b"\r\n\r\n")
        verb, address, _ = request.decode().split(" ", 2)
        host = address.removesuffix(":443")
        if verb != "CONNECT" or host not in SERVICES:
            writer.write(b"HTTP/1.1 403 No such host\r\n\r\n")
            return
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await writer.start_tls(self._tls)
        is_grpc = writer.get_extra_info("ssl_object").selected_alpn_protocol() == "h2"
        self.reached.add((host, "grpc" if is_grpc else "rest"))

        # The sandbox's HTTP port takes both protocols.
        port = int(self.sandbox.http_url.rpartition(":")[2])
        answers, to_sandbox = await asyncio.open_connection("127.0.0.1", port)
        answering = asyncio.create_task(_copy(answers, writer))
        try:
            if is_grpc:
                await _copy(reader, to_sandbox)
            while not is_grpc:
                await self._forward_request(SERVICES[host], reader, writer, to_sandbox)
        finally:
            answering.cancel()
            to_sandbox.close()

    async def _forward_request(self, service, reader, writer, to_sandbox):
        head = await reader.readuntil(b"\r\n\r\n")
        body = await _read_body(head, reader)
        if service == "oauth2" and b"refresh_token=the-operator" in body:
            token = json.dumps({"access_token": self.sandbox.token, "expires_in": 3600, "token_type": "Bearer"})
            headers = f"Content-Type: application/json\r\nContent-Length: {len(token)}"
            writer.write(f"HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{token}".encode())
            return
        to_sandbox.write(head.replace(b" /", f" /{service}/".encode(), 1) + body)


@contextmanager
def serving(sandbox, folder):
    front = Front(sandbox, folder)
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(front.serve, "127.0.0.1", 0))
    front.port = server.sockets[0].getsockname()[1]
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield front
    finally:
        loop.call_soon_threadsafe(server.close)


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()


async def _read_body(head, reader):
    if length := re.search(rb"(?im)^content-length: *(\d+)", head):
        return await reader.readexactly(int(length[1]))
    if not re.search(rb"(?im)^transfer-encoding: *chunked", head):
        return b""
    body = b""
    while True:
        size_line = await reader.readline()
        size = int(size_line, 16)
        body += size_line + await reader.readexactly(size + 2)
        if size == 0:
            return body


def _server_context(folder):
    """Makes a certificate that is its own authority, and that only the processes of one test trust."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=sandbox")
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, SERVICES)), critical=False)
    certificate = builder.sign(key, hashes.SHA256())

    pem = serialization.Encoding.PEM
    (folder / "certificate.pem").write_bytes(certificate.public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "key.pem").write_bytes(private)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "certificate.pem", folder / "key.pem")
    # REST clients take the first, and gRPC offers only the second.
    context.set_alpn_protocols(["http/1.1", "h2"])
    return context
