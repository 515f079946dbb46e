import json
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import fields

import grpc
import pytest
from google import pubsub_v1

from provisioner.sandbox.server.switches import LIKE_GOOGLE, Switches
from provisioner.sandbox.session import SandboxError
from tests.sandbox.project import BOTH_FLAGS, STRANGER, Project, refused, texts
from tests.support import ROOT, until

FUTURE = "2200-01-01T00:00:00Z"
NUMBERS = list("123456")


@pytest.fixture
def stream(project):
    project.stream(**BOTH_FLAGS)
    project.publish(*NUMBERS, key="a")
    return project


def test_ignore_ordering(stream):
    stream.switch(ignore_ordering=True)
    assert stream.call("GET", stream.subscription)["enableMessageOrdering"]
    assert texts(stream.pull()) != NUMBERS


def test_disorder_after_nack(stream):
    stream.switch(disorder_after_nack=True)
    received = stream.pull()
    assert texts(received) == NUMBERS
    stream.nack(received)
    assert texts(stream.pull()) == NUMBERS[::-1]


def test_accept_stale_acks(stream):
    stream.switch(accept_stale_acks=True)
    stale = stream.pull()
    stream.sandbox.expire_leases(stream.id)
    assert texts(stream.pull()) == NUMBERS
    stream.ack(stale)


def test_redeliver_acked(stream):
    stream.switch(redeliver_acked=True)
    stream.ack(stream.pull())
    assert texts(stream.pull()) == NUMBERS


def test_ignore_seek(stream):
    stream.switch(ignore_seek=True)
    stream.seek(time=FUTURE)
    assert stream.unacked() == 6


def test_a_delayed_seek_spares_what_is_published_meanwhile(stream):
    stream.switch(seek_delay=600)
    stream.seek(time=FUTURE)
    stream.publish("later", key="a")
    assert stream.unacked() == 7
    stream.advance(600)
    assert texts(stream.pull()) == ["later"]


def test_iam_delay_holds_back_grants_and_removals(stream):
    stream.switch(iam_delay=600)
    assert stream.grant(stream.topic, "roles/pubsub.publisher", STRANGER)["bindings"]
    with refused("PERMISSION_DENIED"):
        stream.publish("x", member=STRANGER)
    stream.advance(600)
    stream.revoke_all(stream.topic)
    stream.publish("x", member=STRANGER)
    stream.advance(600)
    with refused("PERMISSION_DENIED"):
        stream.publish("x", member=STRANGER)


def test_account_delay(stream):
    stream.switch(account_delay=600)
    path, member = stream.account()
    with refused("NOT_FOUND"):
        stream.call("GET", path)
    with refused("INVALID_ARGUMENT", "does not exist"):
        stream.grant(stream.topic, "roles/pubsub.publisher", member)
    stream.advance(600)
    assert stream.call("GET", path)


def test_fail_skips_counts_and_is_logged(stream):
    stream.switch(fail=[{"method": "Publish", "status": "RESOURCE_EXHAUSTED", "skip": 1, "count": 2, "applied": True}])
    stream.publish("x")
    for _ in range(2):
        with pytest.raises(SandboxError) as caught:
            stream.publish("x")
        assert caught.value.code == 429
    stream.publish("x")
    assert stream.unacked() == 10
    statuses = [call["status"] for call in stream.sandbox.calls(stream.id) if call["method"] == "Publish"]
    assert statuses == ["OK", "OK", "RESOURCE_EXHAUSTED", "RESOURCE_EXHAUSTED", "OK"]


def test_a_rate_of_failure_repeats_with_its_seed(project):
    def outcomes():
        project.switch(fail=[{"rate": 0.5}])
        with ThreadPoolExecutor(1) as pool:
            return [pool.submit(project.call, "GET", project.manager).exception() is None for _ in range(12)]

    first = outcomes()
    assert set(first) == {True, False}
    assert outcomes() == first


def test_page_size(project):
    project.switch(page_size=1)
    for name in ("one", "two"):
        project.call("PUT", f"{project.path}/topics/{name}", {})
    first = project.call("GET", f"{project.path}/topics")
    second = project.call("GET", f"{project.path}/topics?pageToken={first['nextPageToken']}")
    assert (len(first["topics"]), second) == (1, {"topics": [{"name": f"{project.path}/topics/two"}]})


def test_missing_tests_empty(project):
    call = "POST", f"{project.topic}:testIamPermissions", {"permissions": ["pubsub.topics.get"]}
    with refused("NOT_FOUND"):
        project.call(*call)
    project.switch(missing_tests_empty=True)
    assert project.call(*call) == {}


def test_organisation_policies_bind_one_project(project):
    path, _ = project.account()
    project.switch(forbid_keys=True)
    with refused("FAILED_PRECONDITION", "Key creation is not allowed"):
        project.call("POST", f"{path}/keys")
    project.switch(service_perimeter=True)
    with refused("PERMISSION_DENIED", "vpcServiceControlsUniqueIdentifier"):
        project.stream()
    assert Project(project.sandbox).stream()


def test_latency(project):
    project.switch(latency=0.2)
    start = time.monotonic()
    project.call("GET", project.manager)
    assert time.monotonic() - start >= 0.2


def test_stalled_publishes_block_nothing_else(stream):
    stream.switch(stall_publishes=True)
    with ThreadPoolExecutor(20) as pool:
        publishes = [pool.submit(stream.publish, "x") for _ in range(20)]
        finished, _ = wait(publishes, timeout=0.2)
        unacked = stream.unacked()
        stream.switch(stall_publishes=None)
    assert (finished, unacked, stream.unacked()) == (set(), 6, 26)


def test_hundreds_of_held_pulls_starve_nothing_and_each_wakes_for_a_message(project):
    project.stream(ackDeadlineSeconds=600)
    project.switch(hold_pulls=True)
    request = pubsub_v1.PullRequest(subscription=project.subscription, max_messages=1)
    metadata = [("authorization", f"Bearer {project.sandbox.token}")]
    with grpc.insecure_channel(project.sandbox.grpc_address) as channel:
        path = "/google.pubsub.v1.Subscriber/Pull"
        pull = channel.unary_unary(path, pubsub_v1.PullRequest.serialize, pubsub_v1.PullResponse.deserialize)
        pulls = [pull.future(request, metadata=metadata) for _ in range(200)]
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            pull(request, metadata=metadata, timeout=0.3)
        project.publish(*map(str, range(201)))
        until(lambda: all(held.done() for held in pulls))
    assert len({held.result().received_messages[0].message.data for held in pulls}) == 200


def test_the_manual_lists_every_switch():
    manual = (ROOT / "docs" / "sandbox.md").read_text(encoding="utf-8")
    first_cells = "".join(line.split("|")[1] for line in manual.splitlines() if line.startswith("| `"))
    assert [switch.name for switch in fields(Switches) if f"`{switch.name}`" not in first_cells] == []
    assert [name for name, value in LIKE_GOOGLE.items() if f"{name}={json.dumps(value)}" not in manual] == []
