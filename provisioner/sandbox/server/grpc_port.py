"""Pub/Sub over gRPC."""

import functools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import grpc
from google.protobuf import json_format
from google.rpc import error_details_pb2, status_pb2

from provisioner.sandbox.server import routes
from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.cloud import SandboxCloud
from provisioner.sandbox.server.protos import Message, pb
from provisioner.sandbox.server.status import ApiError
from provisioner.sandbox.services import streaming

# A waiting pull holds a thread. Threads start only when all the others are busy.
_THREADS = 2000
_OPTIONS = [
    ("grpc.max_receive_message_length", 32 * 2**20),
    # With this on, another sandbox could be given the same port, and half of this one's calls.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
]


def listen(cloud: SandboxCloud, tokenless: str) -> tuple[grpc.Server, int]:
    server = grpc.server(ThreadPoolExecutor(_THREADS), handlers=[_Handlers(cloud, tokenless)], options=_OPTIONS)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    return server, port


class _Handlers(grpc.GenericRpcHandler):
    def __init__(self, cloud: SandboxCloud, tokenless: str) -> None:
        self._cloud, self._tokenless = cloud, tokenless
        self._handlers: dict[str, Any] = {
            path: grpc.unary_unary_rpc_method_handler(
                functools.partial(self._unary, method), method.request.FromString, _serialized
            )
            for path, method in routes.GRPC.items()
        }
        self._handlers["/google.pubsub.v1.Subscriber/StreamingPull"] = grpc.stream_stream_rpc_method_handler(
            self._stream, pb.StreamingPullRequest.FromString, _serialized
        )

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        return self._handlers.get(handler_call_details.method)

    def _unary(self, method: routes.Method, request: Message, context: grpc.ServicerContext) -> Message:
        call = self._call(method.name, getattr(*method.holder(request)), context)
        try:
            return call.run(lambda: method.handler(call, request))
        except ApiError as error:
            _abort(context, error)

    def _stream(self, requests: Iterator[Message], context: grpc.ServicerContext) -> Iterator[Message]:
        first = next(requests, None)
        if first is not None:
            try:
                yield from streaming.pull(self._call("StreamingPull", first.subscription, context), first, requests)
            except ApiError as error:
                _abort(context, error)

    def _call(self, method: str, resource: str, context: grpc.ServicerContext) -> Call:
        metadata = {key: str(value) for key, value in context.invocation_metadata()}
        return Call(
            self._cloud,
            "pubsub",
            method,
            resource,
            token=metadata.get("authorization", "").partition(" ")[2],
            member=self._tokenless,
            quota_project=metadata.get("x-goog-user-project", ""),
            user_agent=metadata.get("user-agent", ""),
            deadline=time.monotonic() + context.time_remaining(),
            is_active=context.is_active,
        )


def _serialized(message: Message) -> bytes:
    return bytes(message.SerializeToString())


def _abort(context: grpc.ServicerContext, error: ApiError) -> NoReturn:
    code = grpc.StatusCode[error.status]
    if error.details:
        status = status_pb2.Status(code=code.value[0], message=str(error))
        for detail in error.details:
            kind = getattr(error_details_pb2, detail["@type"].rpartition(".")[2])
            status.details.add().Pack(json_format.ParseDict(detail, kind(), ignore_unknown_fields=True))
        context.set_trailing_metadata((("grpc-status-details-bin", status.SerializeToString()),))
    context.abort(code, str(error))
