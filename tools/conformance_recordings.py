"""Replays on the sandbox the calls that the Go CDK recorded against real Pub/Sub, and compares the answers.

The recordings are the Go Cloud Development Kit Authors' (github.com/google/go-cloud, Apache-2.0).
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import any_pb2, empty_pb2, json_format, unknown_fields
from google.pubsub_v1 import types
from google.rpc import status_pb2

from provisioner.engine import toolchain
from provisioner.sandbox import session

REPOSITORY = os.environ.get("GO_CLOUD_REPOSITORY", "https://github.com/google/go-cloud")
COMMIT = "29ba3487e2e12a9a270aea9c74ca99bde8117885"
PROJECT = "go-cloud-test-216917"
# The fields of an entry in the rpcreplay format, and the kind that is a request.
KIND, METHOD, MESSAGE, IS_ERROR, ANSWERS = range(1, 6)
REQUEST = 1


@dataclass
class Recorded:
    method: str
    request: Any
    # A google.rpc.Status where the call failed.
    answer: Any = None

    @property
    def name(self) -> str:
        return self.method.rpartition("/")[2]


def fetch() -> list[Path]:
    def download(staging: Path) -> None:
        with tempfile.TemporaryDirectory() as clone:
            git = ["git", "-C", clone]
            subprocess.run([*git, "init", "--quiet"], check=True)
            if subprocess.run([*git, "fetch", "--quiet", "--depth=1", REPOSITORY, COMMIT]).returncode:
                sys.exit(f"Could not fetch {REPOSITORY}. GO_CLOUD_REPOSITORY can name a copy of it.")
            archive = subprocess.check_output([*git, "archive", COMMIT, "pubsub/gcppubsub/testdata"])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(staging / "prefix", filter="data")

    return sorted(toolchain.install("go-cloud", COMMIT[:12], toolchain.cache(), download).rglob("*.replay"))


def entries(path: Path) -> Iterator[dict[int, Any]]:
    stream = io.BytesIO(path.read_bytes().removeprefix(b"RPCReplay"))
    while length := stream.read(4):
        entry = empty_pb2.Empty.FromString(stream.read(int.from_bytes(length, "little")))
        yield {field.field_number: field.data for field in unknown_fields.UnknownFieldSet(entry)}


def unpacked(data: bytes) -> Any:
    packed = any_pb2.Any.FromString(data)
    name = packed.type_url.rpartition(".")[2]
    kind = {"Empty": empty_pb2.Empty, "Status": status_pb2.Status}.get(name) or getattr(types, name).pb()
    return kind.FromString(packed.value)


def calls_in(path: Path) -> list[Recorded]:
    """In the order to replay them. A pull waits for what is published, so it goes where it was answered."""
    asked, ordered = {}, []
    # The first entry is the test's own state.
    for index, entry in list(enumerate(entries(path)))[1:]:
        if entry[KIND] == REQUEST:
            call = asked[index] = Recorded(entry[METHOD].decode(), unpacked(entry[MESSAGE]))
            if call.name != "Pull":
                ordered.append(call)
        else:
            call = asked[entry[ANSWERS]]
            call.answer = unpacked(entry[MESSAGE])
            if entry.get(IS_ERROR):
                # They hold only Google's own debugging text.
                call.answer.ClearField("details")
            if call.name == "Pull":
                ordered.append(call)
    return ordered


class Replay:
    """One recording. Message and ack ids differ from Google's, so each is matched with its counterpart."""

    def __init__(self, channel: grpc.Channel, token: str) -> None:
        self.channel, self.metadata = channel, [("authorization", f"Bearer {token}")]
        self.ids: dict[str, str] = {}
        self.pulled: dict[tuple[str, str], Any] = {}
        # Google's ack ids to its message ids, and the messages that were acked.
        self.leased: dict[str, str] = {}
        self.acked: set[str] = set()

    def repeats_acked(self, call: Recorded) -> bool:
        received = {pulled.message.message_id for pulled in getattr(call.answer, "received_messages", ())}
        return bool(received) and received <= self.acked

    def send(self, call: Recorded) -> Any:
        method = self.channel.unary_unary(call.method, type(call.request).SerializeToString)
        try:
            data = method(call.request, metadata=self.metadata)
        except grpc.RpcError as error:
            return status_pb2.Status(code=error.code().value[0], message=error.details())
        return empty_pb2.Empty() if isinstance(call.answer, status_pb2.Status) else type(call.answer).FromString(data)

    def answer(self, call: Recorded) -> Any:
        """The sandbox's answer, with Google's ids and times in place of its own."""
        if call.name == "Acknowledge":
            self.acked.update(self.leased[ack_id] for ack_id in call.request.ack_ids if ack_id in self.leased)
        if call.name in ("Acknowledge", "ModifyAckDeadline"):
            call.request.ack_ids[:] = [self.ids.get(ack_id, ack_id) for ack_id in call.request.ack_ids]
        answer = self.send(call)
        if type(answer) is not type(call.answer):
            return answer
        if call.name == "Publish" and len(getattr(answer, "message_ids", ())) == len(call.request.messages):
            self.ids.update(zip(call.answer.message_ids, answer.message_ids, strict=True))
            return call.answer
        return self.as_pulled(call, answer) if hasattr(answer, "received_messages") else answer

    def as_pulled(self, call: Recorded, answer: Any) -> Any:
        """Which waiting messages a pull gets is up to the server, so this picks those that Google picked."""
        subscription = call.request.subscription
        while answer.received_messages:
            for received in answer.received_messages:
                self.pulled[subscription, received.message.message_id] = received
            answer = self.send(call)
        for theirs in call.answer.received_messages:
            if ours := self.pulled.pop((subscription, self.ids.get(theirs.message.message_id, "")), None):
                self.ids[theirs.ack_id], self.leased[theirs.ack_id] = ours.ack_id, theirs.message.message_id
                ours.ack_id, ours.message.message_id = theirs.ack_id, theirs.message.message_id
                ours.message.publish_time.CopyFrom(theirs.message.publish_time)
                answer.received_messages.append(ours)
        return answer


def compare(path: Path) -> Iterator[tuple[str, str]]:
    """For each call: "same", "duplicate" or "different", and what differs."""
    calls = calls_in(path)
    with tempfile.TemporaryDirectory() as folder, session.join(Path(folder)) as sandbox:
        # The recorded project's organisation gives every topic a list of storage regions.
        if topic := next((call.answer for call in calls if call.name == "CreateTopic"), None):
            sandbox.switch(PROJECT, allowed_regions=list(topic.message_storage_policy.allowed_persistence_regions))
        with grpc.insecure_channel(sandbox.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
            replay = Replay(channel, sandbox.token)
            for call in calls:
                if (answer := replay.answer(call)) == call.answer:
                    yield "same", ""
                elif replay.repeats_acked(call):
                    yield "duplicate", ""
                else:
                    theirs, ours = (json_format.MessageToDict(message) for message in (call.answer, answer))
                    yield "different", f"{path.stem}, {call.name}: Google gave {theirs}, the sandbox {ours}"


def main() -> int:
    recordings = fetch()
    outcomes = [outcome for path in recordings for outcome in compare(path)]
    counts = Counter(kind for kind, _ in outcomes)
    for _, difference in outcomes:
        if difference:
            print(difference)
    print(f"{len(recordings)} recordings of Pub/Sub: {counts['same']} of {len(outcomes)} answers are the same.")
    print(f"In {counts['duplicate']}, Google delivered an acked message again, as it may without exactly-once.")
    return 1 if counts["different"] or not counts["same"] else 0


if __name__ == "__main__":
    sys.exit(main())
