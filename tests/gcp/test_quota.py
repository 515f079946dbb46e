"""A connection keeps its admin calls within Pub/Sub's quota."""

from types import SimpleNamespace

import pytest

from provisioner.cloud import Cloud, transport
from provisioner.sandbox import session
from provisioner.target import sandbox_target


def test_admin_calls_past_the_burst_wait_their_turn(tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr(transport, "time", SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append))
    with session.join(tmp_path) as sandbox:
        cloud = Cloud(sandbox_target(sandbox), "acme-prod", "us-central1")
        topic = cloud.publisher.create_topic(name="projects/acme-prod/topics/orders")
        for _ in range(2199):
            cloud.publisher.get_topic(topic=topic.name)
    # After 2,000 calls at once, 40 a second may follow.
    assert sum(pauses) == pytest.approx(5)
