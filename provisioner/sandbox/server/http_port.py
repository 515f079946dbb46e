"""Serves every API over REST. As the proxy and metadata server of sandbox runs, it refuses what is bound elsewhere."""

import contextlib
import json
import re
import socket
import socketserver
import threading
import traceback
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from google.protobuf import json_format

from provisioner.sandbox.server import grpc_port, routes
from provisioner.sandbox.server.admission import SERVICES
from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.cloud import SandboxCloud
from provisioner.sandbox.server.status import ApiError, invalid, unimplemented
from provisioner.sandbox.server.store import Json
from provisioner.sandbox.tokens import TOKEN_HOST

_LARGEST_BODY = 64 * 2**20
_LONGEST_LINE = 99
_SYSTEM_PARAMETERS = {"alt", "$alt", "prettyPrint", "$prettyPrint"}
_PREFIXES = {*SERVICES, "oauth2", "sandbox"}


class Ports(socketserver.ThreadingTCPServer):
    """Opens a REST and a gRPC port on loopback. Callers without a token act as `tokenless`, or are refused."""

    daemon_threads = True
    request_queue_size = 4096

    def __init__(self, cloud: SandboxCloud, tokenless: str = "") -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.cloud, self.tokenless = cloud, tokenless
        self._grpc, self.grpc_port = grpc_port.listen(cloud, tokenless)
        self.addresses = {
            "http_url": f"http://127.0.0.1:{self.server_address[1]}",
            "grpc_address": f"127.0.0.1:{self.grpc_port}",
        }
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._grpc.stop(0)
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Ports
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            # PUBSUB_EMULATOR_HOST names one port, and clients bring either protocol to it.
            if self.connection.recv(3, socket.MSG_PEEK | socket.MSG_WAITALL) == b"PRI":
                _relay(self.connection, self.server.grpc_port)
            else:
                super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """The call log replaces this one."""

    def do_GET(self) -> None:
        try:
            self._send(self._answer())
        except ApiError as error:
            self._send(routes.Raw(json.dumps(error.envelope()).encode(), error.code))

    do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = do_GET

    def _answer(self) -> Json | routes.Raw:
        content, url = self._content(), urlsplit(self.path)
        if self.command == "CONNECT" or url.netloc not in ("", TOKEN_HOST) or "Metadata-Flavor" in self.headers:
            raise ApiError("PERMISSION_DENIED", "A sandbox run reaches nothing outside this machine.")
        path = unquote(url.path).removeprefix("/")
        service, _, rest = path.partition("/")
        if service in _PREFIXES:
            path = rest
        else:
            # Clients of Pub/Sub's emulator send no prefix, and nor do Cloud Storage's uploads and downloads.
            service = "pubsub" if service == "v1" else "storage"
        found = routes.find(service, self.command, path)
        if found is None:
            raise unimplemented(f"{self.command} {url.path}")
        method, resource = found
        call = Call(
            self.server.cloud,
            service,
            method.name,
            resource,
            token=self.headers.get("Authorization", "").partition(" ")[2],
            member=self.server.tokenless,
            quota_project=self.headers.get("X-Goog-User-Project", ""),
            user_agent=self.headers.get("User-Agent", ""),
            is_active=self._is_connected,
            parameters=parse_qsl(url.query),
            content=content,
            content_type=self.headers.get("Content-Type", ""),
        )
        try:
            if service != "oauth2" and not path.startswith("upload/"):
                call.body = {**json.loads(content.strip() or "{}")}
            if service == "logging":
                # This API names the project in the body, where the others name it in the path.
                call.resource = next(iter(call.body.get("resourceNames", ())), "")
            answer: Json | routes.Raw
            if method.request:
                answer = _transcode(call, method)
            else:
                answer = call.run(lambda: method.handler(call))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, json_format.ParseError) as error:
            # JSON handlers read their bodies unchecked, so a body of the wrong shape surfaces here.
            traceback.print_exc()
            raise invalid(f"Invalid JSON payload received. {error}") from error
        if method.name == "OpenPorts":
            return self._hold_ports(call.body["member"])
        return answer

    def _hold_ports(self, member: str) -> Json:
        """Open ports that last as long as this connection does, so they close even if the client is killed."""
        with contextlib.closing(Ports(self.server.cloud, member)) as ports:
            self._send(ports.addresses)
            self.connection.recv(1)
        raise ConnectionAbortedError

    def _content(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(self._length(self.headers.get("Content-Length", "0"), 10, _LARGEST_BODY))
        content = bytearray()
        while size := self._length(self.rfile.readline(_LONGEST_LINE), 16, _LARGEST_BODY - len(content)):
            content += self.rfile.read(size)
            self.rfile.readline(_LONGEST_LINE)
        self.rfile.readline(_LONGEST_LINE)
        return bytes(content)

    def _length(self, text: str | bytes, base: int, most: int) -> int:
        with contextlib.suppress(ValueError):
            if 0 <= (size := int(text, base)) <= most:
                return size
        self.close_connection = True
        raise invalid(f"The request's length is not valid, or is over {_LARGEST_BODY} bytes.")

    def _is_connected(self) -> bool:
        try:
            return bool(self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def _send(self, answer: Json | routes.Raw) -> None:
        raw = answer if isinstance(answer, routes.Raw) else routes.Raw(json.dumps(answer).encode())
        self.send_response(raw.code)
        headers = {"Content-Type": "application/json; charset=UTF-8", "Content-Length": str(len(raw.content))}
        for name, value in (headers | dict(raw.headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(raw.content)


def _transcode(call: Call, method: routes.Method) -> Json:
    """Run a gRPC method from its REST form."""
    fields: Json = call.body
    if method.body:
        fields = {method.body: call.body}
    for name, value in call.query.items():
        outer, _, inner = name.rpartition(".")
        if outer:
            fields.setdefault(outer, {})[inner] = value
        elif name not in _SYSTEM_PARAMETERS:
            fields[name] = value
    if isinstance(mask := fields.get("updateMask"), str):
        fields["updateMask"] = re.sub("_([a-z])", lambda match: match[1].upper(), mask)
    request = json_format.ParseDict(fields, method.request())
    setattr(*method.holder(request), call.resource)
    response = call.run(lambda: method.handler(call, request))
    return json_format.MessageToDict(response, use_integers_for_enums="enum-encoding=int" in call.query.get("$alt", ""))


def _relay(client: socket.socket, port: int) -> None:
    def pump(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(2**18):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    with socket.create_connection(("127.0.0.1", port)) as server:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=pump, args=(server, client), daemon=True)
        back.start()
        pump(client, server)
        back.join()
