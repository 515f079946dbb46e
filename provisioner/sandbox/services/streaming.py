"""Serves StreamingPull. One thread reads the client's acks while the call's own thread sends messages."""

import contextlib
import threading
from collections.abc import Iterator

import grpc

from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.protos import Message, pb
from provisioner.sandbox.server.queue import INVALID
from provisioner.sandbox.server.status import ApiError, invalid
from provisioner.sandbox.services import common, delivery

# Clients refuse a response over 4 MB unless told otherwise.
_RESPONSE_BYTES = 3 * 10**6
_UNLIMITED = 2**62


def pull(call: Call, first: Message, requests: Iterator[Message]) -> Iterator[Message]:
    stream = call.run(lambda: _OpenPull(call, first))
    threading.Thread(target=stream.listen, args=[requests], daemon=True).start()
    while call.is_active():
        with call.cloud.transaction():
            responses, ended = stream.next_responses(), stream.ended
        yield from responses
        if ended and not stream.replies:
            return


class _OpenPull:
    def __init__(self, call: Call, first: Message) -> None:
        self._call = call
        self._subscription, _ = delivery.pullable(call)
        common.check_range("stream_ack_deadline_seconds", first.stream_ack_deadline_seconds, 10, 600)
        self._seconds = first.stream_ack_deadline_seconds
        self._most = _limit(first.max_outstanding_messages)
        self._room = _limit(first.max_outstanding_bytes)
        self._answers_pings = getattr(first, "protocol_version", 0) > 0
        self._leases: dict[int, int] = {}
        self._error: ApiError | None = None
        self.replies: list[Message] = []
        self.ended = False
        self._apply(first)

    def listen(self, requests: Iterator[Message]) -> None:
        try:
            with contextlib.suppress(grpc.RpcError):
                for request in requests:
                    with self._call.cloud.transaction():
                        self._apply(request)
        except ApiError as error:
            self._error = error
        with self._call.cloud.lock:
            self.ended = True
            self._call.broker.signal(self._subscription).notify_all()

    def next_responses(self) -> list[Message]:
        """Return what there is to send. If that is nothing, it first waits a little."""
        if self._error:
            raise self._error
        responses, self.replies = self.replies, []
        if self.ended:
            return responses
        self._subscription, queue = delivery.pullable(self._call)
        held = []
        for number, lease in self._leases.items():
            entry = queue.entries.get(number)
            if entry and entry.lease == lease:
                held.append(entry)
        count = min(self._most - len(held), delivery.MOST_MESSAGES)
        room = min(self._room - sum(entry.size for entry in held), _RESPONSE_BYTES)
        taken = []
        if count > 0 and room > 0:
            taken = queue.take(count, room, self._call.now + self._seconds)
        if (self._most, self._room) != (_UNLIMITED, _UNLIMITED):
            self._leases = {entry.id: entry.lease for entry in held + taken}
        if taken:
            responses.append(self._response())
            delivery.deliver(self._call, responses[-1], self._subscription, taken, "streaming_pull")
            outcome = {"response_class": "success", "response_code": "success"}
            self._call.count("subscription/streaming_pull_response_count", 1, **outcome)
        elif not responses:
            delivery.wait(self._call, self._subscription, queue, 1)
        return responses

    def _apply(self, request: Message) -> None:
        call = self._call
        self._subscription, queue = delivery.pullable(call)
        if len(request.modify_deadline_ack_ids) != len(request.modify_deadline_seconds):
            raise invalid("modify_deadline_seconds and modify_deadline_ack_ids must be of the same length.")
        if request.stream_ack_deadline_seconds:
            common.check_range("stream_ack_deadline_seconds", request.stream_ack_deadline_seconds, 10, 600)
            self._seconds = request.stream_ack_deadline_seconds
        ack_ids = [*request.ack_ids, *request.modify_deadline_ack_ids]
        if ack_ids:
            delivery.check_ack_ids(ack_ids, request)
        if request.ack_ids:
            delivery.charge(call, "acknowledge", request.ByteSize())
        elif ack_ids:
            delivery.charge(call, "modify_ack_deadline", request.ByteSize())
        extensions: dict[int, list[str]] = {}
        for ack_id, seconds in zip(request.modify_deadline_ack_ids, request.modify_deadline_seconds, strict=True):
            common.check_range("modify_deadline_seconds", seconds, 0, 600)
            extensions.setdefault(seconds, []).append(ack_id)
        reply = self._response()
        _report(reply.acknowledge_confirmation, request.ack_ids, queue.acknowledge(request.ack_ids, call.now))
        for seconds, extended in extensions.items():
            _report(reply.modify_ack_deadline_confirmation, extended, queue.extend(extended, seconds, call.now))
        is_ping = not ack_ids
        exactly_once = self._subscription.settings.enable_exactly_once_delivery
        if (is_ping and self._answers_pings) or (ack_ids and exactly_once):
            self.replies.append(reply)
        call.broker.signal(self._subscription).notify_all()

    def _response(self) -> Message:
        settings = self._subscription.settings
        properties = {
            "exactly_once_delivery_enabled": settings.enable_exactly_once_delivery,
            "message_ordering_enabled": settings.enable_message_ordering,
        }
        return pb.StreamingPullResponse(subscription_properties=properties)


def _limit(given: int) -> int:
    if given <= 0:
        return _UNLIMITED
    return given


def _report(confirmation: Message, ack_ids: list[str], refused: dict[str, str]) -> None:
    for ack_id in ack_ids:
        if ack_id not in refused:
            confirmation.ack_ids.append(ack_id)
        elif refused[ack_id] == INVALID:
            confirmation.invalid_ack_ids.append(ack_id)
        else:
            confirmation.unordered_ack_ids.append(ack_id)
