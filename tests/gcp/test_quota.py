"""A connection keeps its admin calls within Pub/Sub's quota."""

from types import SimpleNamespace

import pytest

from provisioner.cloud import Cloud, transport
from provisioner.engine.changes import Change
from provisioner.lifecycle import quota
from provisioner.sandbox import session
from provisioner.target import sandbox_target


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, []),
        ({"_quota_project_id": "acme-prod"}, [61]),
        ({"service_account_email": "auditor@acme-ops.iam.gserviceaccount.com"}, [61]),
    ],
)
def test_calls_that_are_charged_to_one_project_wait_their_turn(tmp_path, monkeypatch, attributes, expected):
    pauses = []
    monkeypatch.setattr(transport, "time", SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append))
    assert transport.ADMIN_CALLS_A_MINUTE < 6000
    monkeypatch.setattr(transport, "ADMIN_CALLS_A_MINUTE", 10)
    with session.join(tmp_path) as sandbox:
        target = sandbox_target(sandbox)
        credentials = target.credentials()
        vars(credentials).update(attributes)
        clouds = [Cloud(target, project, None, credentials) for project in ("acme-prod", "acme-dev")]
        for cloud in clouds * 10:
            cloud.publisher.list_topics(project=f"projects/{cloud.project}")
        assert pauses == expected
        clouds[0].publisher.list_topics(project="projects/acme-prod")
    assert pauses == [*expected, 61]


def test_terraforms_calls_and_label_writes_count_too(tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr(transport, "time", SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append))
    monkeypatch.setattr(transport, "ADMIN_CALLS_A_MINUTE", 11)
    plan = {
        "resource_changes": [
            {"type": "google_pubsub_topic", "change": {"before": {"name": "orders"}}},
            {"type": "google_pubsub_subscription", "change": {"before": None}},
            {"type": "google_service_account", "change": {"before": {"account_id": "orders-cdc"}}},
        ]
    }
    with session.join(tmp_path) as sandbox:
        job = SimpleNamespace(cloud=Cloud(sandbox_target(sandbox), "acme-prod", None))
        quota.count_plan(job, plan)
        for kind in ("pubsub_subscription", "pubsub_subscription_iam_member", "service_account_iam_member"):
            quota.count_change(job, Change("address", "", f"google_{kind}", "create", {}, {}))
        job.cloud.rest("GET", "pubsub", "v1/projects/acme-prod/topics")
        assert pauses == []
        job.cloud.rest("GET", "pubsub", "v1/projects/acme-prod/topics")
    assert pauses == [61]
